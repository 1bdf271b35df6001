"""The pages of attempts, and the forms that stop and start automation."""

import time
from typing import Any

from litestar import Response, Router
from litestar.di import NamedDependency
from litestar.params import FromPath

from sentinel_aggregator.core import Core
from sentinel_aggregator.queries import attempts
from sentinel_aggregator.queries.filters import Filter, Missing
from sentinel_aggregator.repair import controls
from sentinel_aggregator.settings import Settings
from sentinel_aggregator.web.access import AnyRequest, Visitor
from sentinel_aggregator.web.forms import filled_in, see_other, submit
from sentinel_aggregator.web.pages import choices, marked, view
from sentinel_aggregator.web.rendering import render
from sentinel_shared.api import Remark, Resetting


@view("/attempts")
def attempt_list(
    request: AnyRequest,
    core: NamedDependency[Core],
    settings: NamedDependency[Settings],
    wanted: NamedDependency[Filter],
) -> Response[str]:
    listed = attempts.attempts(core, wanted, time.time())
    automation = attempts.automation(core, settings.clusters, time.time())
    origin = marked(wanted, (one.origin for one in automation.clusters))
    context = {"listed": listed, "wanted": wanted, "automation": automation, **choices(core)}
    return render(request, "attempts", 200, origin=origin, **context)


@view("/attempts/{number:int}")
def attempt(request: AnyRequest, core: NamedDependency[Core], number: FromPath[int]) -> Response[str]:
    one = attempts.attempt(core, number)
    return render(request, "attempt", origin=one.origin, one=one)


@submit("/automation/{deed:str}")
def switch(
    core: NamedDependency[Core],
    visitor: NamedDependency[Visitor],
    deed: FromPath[str],
    typed: NamedDependency[dict[str, str]],
) -> Response[Any]:
    if deed not in ("stop", "start", "reset"):
        raise Missing("automation takes stop, start and reset")
    with core.writing(time.time()) as fleet:
        if deed == "reset":
            controls.reset_breaker(fleet, visitor.name, filled_in(typed, Resetting))
        else:
            operation = controls.stop if deed == "stop" else controls.start
            operation(fleet, visitor.name, filled_in(typed, Remark).note)
    return see_other("/attempts")


def router() -> Router:
    return Router("/", route_handlers=[attempt_list, attempt, switch], include_in_schema=False)
