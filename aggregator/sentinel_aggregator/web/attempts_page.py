"""The pages of attempts."""

from typing import Any

from litestar import Response, Router
from litestar.params import FromPath

from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.operations import approvals
from sentinel_aggregator.queries import attempts
from sentinel_aggregator.queries.switches import automation_history
from sentinel_aggregator.web import review_page
from sentinel_aggregator.web.access import AnyRequest
from sentinel_aggregator.web.forms import filled_in, see_other, submit
from sentinel_aggregator.web.pages import choices, marked, view
from sentinel_aggregator.web.parameters import (
    FilterDep,
    FormDep,
    ReaderDep,
    SettingsDep,
    VisitorDep,
    WriterDep,
)
from sentinel_aggregator.web.privacy import shown_to
from sentinel_aggregator.web.rendering import render
from sentinel_shared.api import Declining
from sentinel_shared.errors import Refusal


@view("/attempts")
def attempt_list(
    request: AnyRequest, core: ReaderDep, settings: SettingsDep, wanted: FilterDep
) -> Response[str]:
    listed = attempts.attempts(core, wanted, core.now())
    automation = attempts.automation(core, settings.clusters, core.now())
    origin = marked(wanted, (one.origin for one in automation.clusters))
    history = automation_history(core, settings.clusters, core.now())
    context = {"listed": listed, "wanted": wanted, "automation": automation, **choices(core)}
    return render(request, "attempts", 200, origin=origin, history=history, **context)


@view("/attempts/{number:int}")
def attempt(request: AnyRequest, core: ReaderDep, number: FromPath[int]) -> Response[str]:
    return _attempt_page(request, core, number)


@submit("/attempts/{number:int}/cancel")
def cancel(
    request: AnyRequest, core: WriterDep, visitor: VisitorDep, number: FromPath[int], typed: FormDep
) -> Response[Any]:
    try:
        approvals.cancel(core, number, visitor.name, filled_in(typed, Declining).reason, core.now())
    except Refusal as error:
        return _attempt_page(request, core, number, status=400, refusal=str(error), typed=typed)
    return see_other(f"/attempts/{number}")


def _attempt_page(request: AnyRequest, core: CoreReader, number: int, **context: Any) -> Response[str]:
    (one,) = shown_to(request.state.visitor, [attempts.attempt(core, number)])
    return render(request, "attempt", origin=one.origin, one=one, **context)


def router() -> Router:
    handlers = [attempt_list, attempt, cancel, review_page.show, review_page.decide]
    return Router("/", route_handlers=handlers, include_in_schema=False)
