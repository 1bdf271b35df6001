"""The model's part of the HTTP API."""

from typing import Annotated

from litestar import Router
from litestar.di import NamedDependency
from litestar.params import FromPath, QueryParameter

from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.queries.filters import Filter
from sentinel_aggregator.synthesis import queries
from sentinel_aggregator.web.api import read
from sentinel_shared.api import PREFIX, Page
from sentinel_shared.synthesis import Latest, Synthesis


@read("/incidents/{number:int}/synthesis", summary="The model's last word on it, or why there is none")
def synthesis(
    core: NamedDependency[CoreReader], settings: NamedDependency[AggregatorSettings], number: FromPath[int]
) -> Latest:
    return queries.latest(core, settings.model, number, core.now())


@read("/syntheses", summary="Calls to the model, newest first")
def calls(
    core: NamedDependency[CoreReader],
    wanted: NamedDependency[Filter],
    incident: Annotated[int | None, QueryParameter(ge=1, le=2**62)] = None,
) -> Page[Synthesis]:
    return queries.calls(core, incident, wanted.offset, wanted.limit)


@read("/syntheses/{number:int}", summary="One call: its exact prompt, reply, tokens and time")
def call(core: NamedDependency[CoreReader], number: FromPath[int]) -> Synthesis:
    return queries.call(core, number)


def router() -> Router:
    return Router(PREFIX, route_handlers=[synthesis, calls, call])
