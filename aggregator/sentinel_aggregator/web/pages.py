"""The read-only pages. Each calls the same queries as the API, and renders their records."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from litestar import Response, Router, get
from litestar.params import FromPath, FromQuery
from litestar.response import Redirect
from msgspec.structs import replace

from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.knowledge.base import KnowledgeBase
from sentinel_aggregator.queries import incidents, nodes, overview, racks, trends
from sentinel_aggregator.queries.drains import standing, standings
from sentinel_aggregator.queries.filters import Filter, Missing, page
from sentinel_aggregator.web import incident_advice, rack_map
from sentinel_aggregator.web.access import AnyRequest
from sentinel_aggregator.web.parameters import FilterDep, KnowledgeDep, ReaderDep, SettingsDep, span_since
from sentinel_aggregator.web.rendering import ASSETS, asset, link, render
from sentinel_shared.vocabulary import Origin

# The length of each list on the fleet page, which links to the full lists.
_AT_A_GLANCE = 12

view = partial(get, sync_to_thread=True)


@view("/")
def fleet(request: AnyRequest, core: ReaderDep, wanted: FilterDep) -> Response[Any]:
    if request.query_params.get("q", "").strip():
        return Redirect(link("/search", **request.query_params))
    now, wanted = core.now(), replace(wanted, offset=0, limit=_AT_A_GLANCE)
    summary, roster = overview.with_roster(core, wanted, now)
    laid_out = rack_map.lay_out(racks.of_roster(roster, wanted, summary.origin))
    return render(request, "fleet", origin=summary.origin, summary=summary, map=laid_out)


@view("/incidents")
def incident_list(request: AnyRequest, core: ReaderDep, wanted: FilterDep) -> Response[str]:
    listed = incidents.incidents(core, wanted, core.now())
    origin = marked(wanted, (one.origin for one in listed.items))
    return render(request, "incidents", origin=origin, listed=listed, wanted=wanted, **choices(core))


@view("/incidents/{number:int}")
def incident(
    request: AnyRequest, core: ReaderDep, settings: SettingsDep, base: KnowledgeDep, number: FromPath[int]
) -> Response[str]:
    return incident_page(request, core, settings, base, number)


def incident_page(
    request: AnyRequest,
    core: CoreReader,
    settings: AggregatorSettings,
    base: KnowledgeBase,
    number: int,
    **context: Any,
) -> Response[str]:
    detail = incidents.detail(core, number, core.now())
    # Browsers send `empty` for a script's request. That is a background refresh, which can wait longer.
    updating = request.headers.get("sec-fetch-dest") == "empty"
    added = incident_advice.gather(
        core,
        settings,
        base,
        number,
        incident_advice.REFRESH_TIMEOUT if updating else incident_advice.LOAD_TIMEOUT,
    )
    return render(
        request, "incident", origin=detail.incident.origin, detail=detail, assistance=added, **context
    )


@view("/incidents/{number:int}/findings")
def findings(request: AnyRequest, core: ReaderDep, wanted: FilterDep, number: FromPath[int]) -> Response[str]:
    listed = page(incidents.members(core, number, core.now()), wanted.offset, wanted.limit)
    origin = marked(wanted, (one.origin for one in listed.items))
    with core.reading(core.now()) as held:
        whole = incidents.find(core, held, number)
    context: dict[str, Any] = {"number": number, "incident": whole, "listed": listed, "wanted": wanted}
    return render(request, "findings", origin=origin, **context)


@view("/findings/{kind:str}/{name:str}/{finding:str}")
def window(
    request: AnyRequest, core: ReaderDep, kind: FromPath[Origin], name: FromPath[str], finding: FromPath[str]
) -> Response[str]:
    window = incidents.window_to_follow(core, kind, name, finding)
    return render(request, "finding", origin=kind, window=window)


@view("/nodes")
def node_list(request: AnyRequest, core: ReaderDep, wanted: FilterDep) -> Response[str]:
    listed = nodes.nodes(core, wanted, core.now())
    origin = marked(wanted, (one.origin for one in listed.items))
    return render(request, "nodes", origin=origin, listed=listed, wanted=wanted, **choices(core))


@view("/nodes/{name:str}")
def node(request: AnyRequest, core: ReaderDep, wanted: FilterDep, name: FromPath[str]) -> Response[str]:
    detail = nodes.node_detail(core, name, wanted.origin, core.now())
    with core.reading(core.now()) as held:
        stands = standing(held, detail.record)
    return render(request, "node", origin=detail.row.origin, detail=detail, stands=stands)


@view("/gpus/{name:str}")
def gpu(request: AnyRequest, core: ReaderDep, wanted: FilterDep, name: FromPath[str]) -> Response[str]:
    detail = nodes.gpu_detail(core, name, wanted.origin, core.now())
    return render(request, "gpu", origin=detail.origin, detail=detail, name=name)


@view("/trends")
def fault_trends(request: AnyRequest, core: ReaderDep, wanted: FilterDep) -> Response[str]:
    now = core.now()
    found = trends.trends(core, wanted, span_since(wanted, "30d", now), now)
    return render(request, "trends", origin=found.origin, trends=found, **choices(core))


@view("/trends/incidents")
def counted(
    request: AnyRequest, core: ReaderDep, wanted: FilterDep, of: FromQuery[str] = ""
) -> Response[str]:
    now = core.now()
    span = span_since(wanted, "30d", now)
    listed = trends.counted(core, wanted, span, of, now)
    origin = marked(wanted, (one.origin for one in listed.items))
    return render(request, "counted", origin=origin, listed=listed, wanted=wanted, since=now - span, of=of)


@view("/handover")
def handover(request: AnyRequest, core: ReaderDep, wanted: FilterDep) -> Response[str]:
    now = core.now()
    shift = overview.handover(core, wanted, now - span_since(wanted, "12h", now), now)
    return render(request, "handover", origin=shift.origin, shift=shift, wanted=wanted, **choices(core))


@view("/maintenance")
def maintenance(request: AnyRequest, core: ReaderDep) -> Response[str]:
    return maintenance_page(request, core)


def maintenance_page(request: AnyRequest, core: CoreReader, **context: Any) -> Response[str]:
    now = core.now()
    planned, (origins, _) = overview.planned(core, Filter(), now), overview.scopes(core, now)
    origin = marked(Filter(), origins)
    context = {"again": {}, "drained": standings(core, Filter(), now)} | context
    return render(request, "maintenance", origin=origin, planned=planned, **context)


@get("/static/{name:str}", sync_to_thread=False, opt={"public": True})
def static(name: FromPath[str]) -> Response[bytes]:
    if name not in ASSETS:
        raise Missing(f"there is no file {name}")
    return Response(asset(name), media_type=ASSETS[name], headers={"cache-control": "max-age=31536000"})


def marked(wanted: Filter, origins: Iterable[Origin]) -> Origin | None:
    """Returns the origin for the page's banner if all rows share it. Mixed lists mark each row instead."""
    present = set(origins)
    return present.pop() if len(present) == 1 else wanted.origin


def choices(core: CoreReader) -> dict[str, Any]:
    origins, clusters = overview.scopes(core, core.now())
    return {"origins": origins, "clusters": clusters}


def router() -> Router:
    of_incidents = [incident_list, incident, findings, window]
    of_fleet = [fleet, node_list, node, gpu, fault_trends, counted, handover, maintenance]
    return Router("/", route_handlers=[*of_incidents, *of_fleet, static], include_in_schema=False)
