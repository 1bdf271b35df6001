"""The API's routes for attempts, and for stopping and starting automation."""

import time
from collections.abc import Callable

from litestar import Router
from litestar.di import NamedDependency
from litestar.params import FromPath, JSONBody
from litestar.response import File

from sentinel_aggregator.core import Core
from sentinel_aggregator.fleet import Fleet
from sentinel_aggregator.queries import attempts
from sentinel_aggregator.queries.filters import Filter, Missing
from sentinel_aggregator.repair import controls
from sentinel_aggregator.repair.commands import kept_output
from sentinel_aggregator.settings import Settings
from sentinel_aggregator.web.access import Visitor
from sentinel_aggregator.web.api import read, write
from sentinel_shared import api
from sentinel_shared.repair import Attempt, Automation

_BYTES = "application/octet-stream"


@read("/attempts", summary="Attempts: unfinished ones by urgency, or with `state=all` every one")
def attempt_list(core: NamedDependency[Core], wanted: NamedDependency[Filter]) -> api.Page[Attempt]:
    return attempts.attempts(core, wanted, time.time())


@read("/attempts/{number:int}", summary="One attempt: its plan, approval, deeds and result")
def attempt(core: NamedDependency[Core], number: FromPath[int]) -> Attempt:
    return attempts.attempt(core, number)


@read(
    "/attempts/{number:int}/output/{step:str}", summary="All that a site command printed", media_type=_BYTES
)
def output(
    core: NamedDependency[Core],
    settings: NamedDependency[Settings],
    number: FromPath[int],
    step: FromPath[str],
) -> File:
    kept = {one.stage.name.lower(): one.kept for one in attempts.attempt(core, number).deeds if one.kept}
    if step not in kept:
        raise Missing(
            f"attempt {number} ran no command for {step[:40]!r}; it has {', '.join(kept) or 'none'}"
        )
    path = kept_output(settings.home, kept[step])
    if not path.is_file():
        raise Missing("that output has expired, or is on the aggregator that ran the command")
    with path.open("rb") as file:
        suffix = ".gz" if file.read(2) == b"\x1f\x8b" else ".txt"
    return File(path, filename=f"attempt-{number}-{step}{suffix}", media_type=_BYTES)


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
    return _change(core, settings, lambda fleet: controls.stop(fleet, visitor.name, data.note))


@write("/automation/start", summary="Turn automation on, after a stop or a restore")
def start(
    core: NamedDependency[Core],
    settings: NamedDependency[Settings],
    visitor: NamedDependency[Visitor],
    data: JSONBody[api.Remark],
) -> Automation:
    return _change(core, settings, lambda fleet: controls.start(fleet, visitor.name, data.note))


@write("/automation/reset", summary="Reset a cluster's breaker")
def reset(
    core: NamedDependency[Core],
    settings: NamedDependency[Settings],
    visitor: NamedDependency[Visitor],
    data: JSONBody[api.Resetting],
) -> Automation:
    return _change(core, settings, lambda fleet: controls.reset_breaker(fleet, visitor.name, data))


def _change(core: Core, settings: Settings, operation: Callable[[Fleet], None]) -> Automation:
    with core.writing(time.time()) as fleet:
        operation(fleet)
    return attempts.automation(core, settings.clusters, time.time())


def router() -> Router:
    return Router(api.PREFIX, route_handlers=[attempt_list, attempt, output, automation, stop, start, reset])
