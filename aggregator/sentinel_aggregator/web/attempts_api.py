"""The API's routes for attempts."""

import time

from litestar import Router
from litestar.di import NamedDependency
from litestar.params import FromPath
from litestar.response import File

from sentinel_aggregator.core import Core
from sentinel_aggregator.queries import attempts
from sentinel_aggregator.queries.filters import Filter, Missing
from sentinel_aggregator.repair.commands import kept_output
from sentinel_aggregator.settings import Settings
from sentinel_aggregator.web.api import read
from sentinel_shared import api
from sentinel_shared.repair import Attempt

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


def router() -> Router:
    return Router(api.PREFIX, route_handlers=[attempt_list, attempt, output])
