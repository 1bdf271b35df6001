"""The model's part of the HTTP API."""

from typing import Annotated

from litestar import Router
from litestar.params import FromPath, QueryParameter

from sentinel_aggregator.synthesis import queries
from sentinel_aggregator.web.api import read
from sentinel_aggregator.web.parameters import FilterDep, ReaderDep, SettingsDep
from sentinel_shared.api import PREFIX, Page
from sentinel_shared.synthesis import Latest, Synthesis


@read(
    "/incidents/{number:int}/synthesis",
    summary="The model's latest analysis of the incident, or why there is none",
)
def synthesis(core: ReaderDep, settings: SettingsDep, number: FromPath[int]) -> Latest:
    return queries.latest(core, settings.model, number, core.now())


@read("/syntheses", summary="Calls to the model, newest first")
def calls(
    core: ReaderDep,
    wanted: FilterDep,
    incident: Annotated[int | None, QueryParameter(ge=1, le=2**62)] = None,
) -> Page[Synthesis]:
    return queries.calls(core, incident, wanted.offset, wanted.limit)


@read("/syntheses/{number:int}", summary="One call: its exact prompt, reply, tokens and time")
def call(core: ReaderDep, number: FromPath[int]) -> Synthesis:
    return queries.call(core, number)


def router() -> Router:
    return Router(PREFIX, route_handlers=[synthesis, calls, call])
