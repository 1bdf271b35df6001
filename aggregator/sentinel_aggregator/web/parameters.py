"""The parameters of routes: injected dependencies, the query's filter, spans and form fields."""

import re
from typing import Annotated
from urllib.parse import parse_qsl

from litestar.di import NamedDependency
from litestar.params import FromQuery, QueryParameter

from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.ingest.access import CoreControl, CoreReader, CoreWriter
from sentinel_aggregator.knowledge.base import KnowledgeBase
from sentinel_aggregator.queries.filters import Filter
from sentinel_aggregator.web.access import AnyRequest, Visitor
from sentinel_shared import hostlist
from sentinel_shared.api import MAX_PAGE
from sentinel_shared.durations import seconds
from sentinel_shared.errors import Refusal
from sentinel_shared.vocabulary import Origin

MAX_SPAN = "366d"

_HOSTLIST = re.compile(r"[\w.-]+[\[,][\w.,\[\]-]+")

# The dependencies that `app.application` provides to every route, each under a fixed parameter name.
ReaderDep = NamedDependency[CoreReader]
WriterDep = NamedDependency[CoreWriter]
ControlDep = NamedDependency[CoreControl]
SettingsDep = NamedDependency[AggregatorSettings]
KnowledgeDep = NamedDependency[KnowledgeBase]
VisitorDep = NamedDependency[Visitor]
FilterDep = NamedDependency[Filter]
FormDep = NamedDependency[dict[str, str]]


def wanted_from_query(
    origin: Annotated[str, QueryParameter(description="live, imported, drill or simulated")] = "",
    cluster: FromQuery[str] = "",
    state_name: Annotated[
        str, QueryParameter(name="state", description="Of a node or an incident; for incidents also `all`")
    ] = "",
    q: Annotated[
        str, QueryParameter(max_length=500, description="Words that must all appear, or a host list")
    ] = "",
    nodes: Annotated[str, QueryParameter(description="A Slurm-style host list, such as gpu[01-16]")] = "",
    label: Annotated[str, QueryParameter(description="Such as rack=r12")] = "",
    offset: Annotated[int, QueryParameter(ge=0, le=10_000_000)] = 0,
    limit: Annotated[int, QueryParameter(ge=1, le=MAX_PAGE)] = 100,
) -> Filter:
    if origin and origin not in set(Origin):
        raise Refusal(f"an origin is one of {', '.join(Origin)}")
    if label and "=" not in label:
        raise Refusal("a label is written like rack=r12")
    if _HOSTLIST.fullmatch(q.strip()) and not nodes:
        q, nodes = "", q
    name, _, value = label.partition("=")
    return Filter(
        origin=Origin(origin) if origin else None,
        cluster=cluster or None,
        state=state_name or None,
        words=tuple(q.lower().split()),
        nodes=frozenset(hostlist.expand(nodes)) if nodes else None,
        label=(name, value) if label else None,
        offset=offset,
        limit=limit,
    )


async def typed_in_form(request: AnyRequest) -> dict[str, str]:
    fields = parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True)
    return {name: value.replace("\r\n", "\n") for name, value in fields}


def span_of(duration: str) -> float:
    try:
        span = seconds(duration)
    except ValueError as error:
        raise Refusal(str(error)) from None
    if span > seconds(MAX_SPAN):
        raise Refusal(f"the longest span is {MAX_SPAN}")
    return span
