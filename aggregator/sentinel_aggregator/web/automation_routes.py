"""The API routes and the forms that stop and start automation, and reset a breaker."""

import time
from collections.abc import Callable
from typing import Any

from litestar import Response, Router
from litestar.di import NamedDependency
from litestar.params import FromPath, JSONBody

from sentinel_aggregator.core import Core
from sentinel_aggregator.fleet import Fleet
from sentinel_aggregator.queries import attempts
from sentinel_aggregator.queries.filters import Missing
from sentinel_aggregator.repair import switches
from sentinel_aggregator.settings import Settings
from sentinel_aggregator.web.access import Visitor
from sentinel_aggregator.web.api import read, write
from sentinel_aggregator.web.forms import filled_in, see_other, submit
from sentinel_shared import api
from sentinel_shared.api import Remark, Resetting
from sentinel_shared.repair import Automation


@read("/automation", summary="Whether automation is on, and each cluster's policy, scheduler and limits")
def automation(core: NamedDependency[Core], settings: NamedDependency[Settings]) -> Automation:
    return attempts.automation(core, settings.clusters, time.time())


@write("/automation/stop", summary="Stop all automation, in every cluster")
def stop(
    core: NamedDependency[Core],
    settings: NamedDependency[Settings],
    visitor: NamedDependency[Visitor],
    data: JSONBody[api.Remark],
) -> Automation:
    return _change(core, settings, lambda fleet: switches.stop(fleet, visitor.name, data.note))


@write("/automation/start", summary="Turn automation on, after a stop or a restore")
def start(
    core: NamedDependency[Core],
    settings: NamedDependency[Settings],
    visitor: NamedDependency[Visitor],
    data: JSONBody[api.Remark],
) -> Automation:
    return _change(core, settings, lambda fleet: switches.start(fleet, visitor.name, data.note))


@write("/automation/reset", summary="Reset a cluster's breaker")
def reset(
    core: NamedDependency[Core],
    settings: NamedDependency[Settings],
    visitor: NamedDependency[Visitor],
    data: JSONBody[api.Resetting],
) -> Automation:
    return _change(core, settings, lambda fleet: switches.reset_breaker(fleet, visitor.name, data))


def _change(core: Core, settings: Settings, operation: Callable[[Fleet], None]) -> Automation:
    with core.writing(time.time()) as fleet:
        operation(fleet)
    return attempts.automation(core, settings.clusters, time.time())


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
            switches.reset_breaker(fleet, visitor.name, filled_in(typed, Resetting))
        else:
            operation = switches.stop if deed == "stop" else switches.start
            operation(fleet, visitor.name, filled_in(typed, Remark).note)
    return see_other("/attempts")


def router() -> Router:
    forms = Router("/", route_handlers=[switch], include_in_schema=False)
    return Router(
        "/", route_handlers=[Router(api.PREFIX, route_handlers=[automation, stop, start, reset]), forms]
    )
