"""The API routes and the forms that stop and start automation, and reset a breaker."""

from collections.abc import Callable
from typing import Any

from litestar import Response, Router
from litestar.params import FromPath, JSONBody

from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.fleet import switches
from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.ingest.access import CoreControl
from sentinel_aggregator.queries import attempts
from sentinel_aggregator.queries.filters import Missing
from sentinel_aggregator.store.database import OUTAGES
from sentinel_aggregator.web.api import read, write
from sentinel_aggregator.web.forms import filled_in, see_other, submit
from sentinel_aggregator.web.parameters import ControlDep, FormDep, SettingsDep, VisitorDep
from sentinel_shared import api
from sentinel_shared.api import Remark, Resetting
from sentinel_shared.repair import Automation


@read("/automation", summary="Whether automation is on, and each cluster's policy, scheduler and limits")
def automation(core: ControlDep, settings: SettingsDep) -> Automation:
    return _state(core, settings)


@write("/automation/stop", summary="Stop all automation, in every cluster")
def stop(
    core: ControlDep, settings: SettingsDep, visitor: VisitorDep, data: JSONBody[api.Remark]
) -> Automation:
    core.stop_automation(visitor.name, data.note)
    return _state(core, settings)


@write("/automation/start", summary="Turn automation on, after a stop or a restore")
def start(
    core: ControlDep, settings: SettingsDep, visitor: VisitorDep, data: JSONBody[api.Remark]
) -> Automation:
    return _change(core, settings, lambda fleet: switches.start(fleet, visitor.name, data.note))


@write("/automation/reset", summary="Reset a cluster's breaker")
def reset(
    core: ControlDep, settings: SettingsDep, visitor: VisitorDep, data: JSONBody[api.Resetting]
) -> Automation:
    return _change(core, settings, lambda fleet: switches.reset_breaker(fleet, visitor.name, data))


def _change(
    core: CoreControl, settings: AggregatorSettings, operation: Callable[[Fleet], None]
) -> Automation:
    core.check_store()
    with core.writing(core.now()) as fleet:
        operation(fleet)
    return _state(core, settings)


def _state(core: CoreControl, settings: AggregatorSettings) -> Automation:
    try:
        return attempts.automation(core, settings.clusters, core.now())
    except OUTAGES:
        if not core.stopped:
            raise
        return Automation(core.stopped, [], 0)


@submit("/automation/{operation:str}")
def switch(
    core: ControlDep, settings: SettingsDep, visitor: VisitorDep, operation: FromPath[str], typed: FormDep
) -> Response[Any]:
    if operation == "stop":
        core.stop_automation(visitor.name, filled_in(typed, Remark).note)
    elif operation == "start":
        note = filled_in(typed, Remark).note
        _change(core, settings, lambda fleet: switches.start(fleet, visitor.name, note))
    elif operation == "reset":
        asked = filled_in(typed, Resetting)
        _change(core, settings, lambda fleet: switches.reset_breaker(fleet, visitor.name, asked))
    else:
        raise Missing("automation takes stop, start and reset")
    return see_other("/attempts")


def router() -> Router:
    forms = Router("/", route_handlers=[switch], include_in_schema=False)
    return Router(
        "/", route_handlers=[Router(api.PREFIX, route_handlers=[automation, stop, start, reset]), forms]
    )
