"""The API's answer to "was it the hardware?"."""

from typing import Annotated

from litestar import Router
from litestar.di import NamedDependency
from litestar.params import QueryParameter

from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.queries.filters import Filter
from sentinel_aggregator.queries.why import why
from sentinel_aggregator.web.api import read
from sentinel_shared.api import PREFIX
from sentinel_shared.vocabulary import Origin
from sentinel_shared.why import Why


@read("/why", summary="Whether a Slurm job or a pod failed of the hardware, with the evidence")
def answer(
    core: NamedDependency[CoreReader],
    settings: NamedDependency[AggregatorSettings],
    wanted: NamedDependency[Filter],
    job: Annotated[str, QueryParameter(max_length=400)],
) -> Why:
    return why(core, settings.clusters, job, wanted.cluster, wanted.origin or Origin.LIVE, core.now())


def router() -> Router:
    return Router(PREFIX, route_handlers=[answer])
