"""The pages of attempts."""

import time

from litestar import Response, Router
from litestar.di import NamedDependency
from litestar.params import FromPath

from sentinel_aggregator.core import Core
from sentinel_aggregator.queries import attempts
from sentinel_aggregator.queries.filters import Filter
from sentinel_aggregator.settings import Settings
from sentinel_aggregator.web.access import AnyRequest
from sentinel_aggregator.web.pages import choices, marked, view
from sentinel_aggregator.web.rendering import render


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


def router() -> Router:
    return Router("/", route_handlers=[attempt_list, attempt], include_in_schema=False)
