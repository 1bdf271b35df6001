"""Version 1 of the HTTP API. Each route only calls a query or an operation."""

from functools import partial

from litestar import Response, Router, delete, get, post
from litestar.di import NamedDependency
from litestar.openapi import ResponseSpec
from litestar.params import FromPath, FromQuery, JSONBody
from litestar.status_codes import HTTP_200_OK
from msgspec.structs import replace

from sentinel_aggregator.ingest.access import CoreReader, CoreWriter
from sentinel_aggregator.operations import desk, operations, proposals
from sentinel_aggregator.queries import incidents, nodes, overview, rma, trends
from sentinel_aggregator.queries.filters import Filter, page
from sentinel_aggregator.web import downloads
from sentinel_aggregator.web.access import Visitor
from sentinel_aggregator.web.parameters import span_of
from sentinel_aggregator.web.privacy import shown_to
from sentinel_shared import api
from sentinel_shared.findings import Window
from sentinel_shared.incidents import FleetFinding, Incident
from sentinel_shared.nodes import Maintenance
from sentinel_shared.vocabulary import Origin

_PROBLEMS = {
    status: ResponseSpec(api.Problem, generate_examples=False, description=text)
    for status, text in {
        400: "It cannot be used as asked",
        401: "It needs a token",
        403: "It is not allowed",
        404: "There is no such thing",
    }.items()
}

# The queries wait for the core's lock and for the store, so none may run on the event loop.
read = partial(get, sync_to_thread=True, responses=_PROBLEMS)
write = partial(post, sync_to_thread=True, responses=_PROBLEMS, status_code=HTTP_200_OK)
remove = partial(delete, sync_to_thread=True, responses=_PROBLEMS, status_code=HTTP_200_OK)


@read("/fleet", summary="The fleet at a glance")
def fleet(core: NamedDependency[CoreReader], wanted: NamedDependency[Filter]) -> api.FleetSummary:
    return overview.summary(core, wanted, core.now())


@read("/handover", summary="What changed, what is out, and what waits")
def handover(
    core: NamedDependency[CoreReader], wanted: NamedDependency[Filter], since: FromQuery[str] = "12h"
) -> api.Handover:
    return overview.handover(core, wanted, core.now() - span_of(since), core.now())


@read("/trends", summary="Faults over time, and the watch list")
def fault_trends(
    core: NamedDependency[CoreReader], wanted: NamedDependency[Filter], since: FromQuery[str] = "30d"
) -> api.Trends:
    return trends.trends(core, wanted, span_of(since), core.now())


@read("/racks", summary="Node states by rack")
def racks(core: NamedDependency[CoreReader], wanted: NamedDependency[Filter]) -> api.Page[api.Rack]:
    return page(nodes.racks(core, wanted, core.now()), wanted.offset, wanted.limit)


@read("/nodes", summary="Nodes, worst first")
def node_list(core: NamedDependency[CoreReader], wanted: NamedDependency[Filter]) -> api.Page[api.NodeRow]:
    return nodes.nodes(core, wanted, core.now())


@read("/nodes.csv", summary="All nodes that match, as CSV", media_type="text/csv")
def node_table(core: NamedDependency[CoreReader], wanted: NamedDependency[Filter]) -> Response[str]:
    listed = nodes.nodes(core, replace(wanted, offset=0, limit=api.MAX_ROWS), core.now())
    return downloads.attachment("nodes.csv", downloads.node_table(listed.items), "text/csv")


@read("/nodes/{name:str}", summary="One node and its history")
def node(
    core: NamedDependency[CoreReader],
    visitor: NamedDependency[Visitor],
    wanted: NamedDependency[Filter],
    name: FromPath[str],
) -> api.NodeDetail:
    detail = nodes.node_detail(core, name, wanted.origin, core.now())
    return replace(detail, attempts=shown_to(visitor, detail.attempts))


@write("/retirements", summary="Retire nodes, and revoke their keys")
def retire(
    core: NamedDependency[CoreWriter], visitor: NamedDependency[Visitor], data: JSONBody[api.Retiring]
) -> list[str]:
    return desk.retire(core, visitor.name, data, core.now())


@read("/gpus/{name:str}", summary="One GPU, by UUID or serial number")
def gpu(
    core: NamedDependency[CoreReader], wanted: NamedDependency[Filter], name: FromPath[str]
) -> api.GpuDetail:
    return nodes.gpu_detail(core, name, wanted.origin, core.now())


@read("/gpus/{name:str}/report", summary="A plain-text report for the vendor", media_type="text/plain")
def report(
    core: NamedDependency[CoreReader],
    visitor: NamedDependency[Visitor],
    wanted: NamedDependency[Filter],
    name: FromPath[str],
) -> Response[str]:
    text = rma.report(core, name, wanted.origin, core.now(), with_output=visitor.may_change)
    return downloads.attachment(f"gpu-report-{name}.txt", text, "text/plain")


@read("/incidents", summary="Incidents: unfinished ones by urgency, or by `state`")
def incident_list(core: NamedDependency[CoreReader], wanted: NamedDependency[Filter]) -> api.Page[Incident]:
    return incidents.incidents(core, wanted, core.now())


@read("/incidents.csv", summary="All incidents that match, as CSV", media_type="text/csv")
def incident_table(core: NamedDependency[CoreReader], wanted: NamedDependency[Filter]) -> Response[str]:
    listed = incidents.incidents(core, replace(wanted, offset=0, limit=api.MAX_ROWS), core.now())
    return downloads.attachment("incidents.csv", downloads.incident_table(listed.items), "text/csv")


@read("/incidents/{number:int}", summary="One incident, with verdict, evidence and timeline")
def incident(
    core: NamedDependency[CoreReader], visitor: NamedDependency[Visitor], number: FromPath[int]
) -> api.IncidentDetail:
    detail = incidents.detail(core, number, core.now())
    return replace(detail, attempts=shown_to(visitor, detail.attempts))


@read("/incidents/{number:int}/findings", summary="An incident's findings, gravest first")
def findings(
    core: NamedDependency[CoreReader], wanted: NamedDependency[Filter], number: FromPath[int]
) -> api.Page[FleetFinding]:
    return page(incidents.members(core, number, core.now()), wanted.offset, wanted.limit)


@read(
    "/findings/{kind:str}/{name:str}/{finding:str}", summary="A finding's last window, by origin, node and id"
)
def window(
    core: NamedDependency[CoreReader], kind: FromPath[Origin], name: FromPath[str], finding: FromPath[str]
) -> Window:
    return incidents.window_of(core, kind, name, finding)


@write("/incidents/{number:int}/acknowledge", summary="Take it in hand, which stops its paging")
def acknowledge(
    core: NamedDependency[CoreWriter],
    visitor: NamedDependency[Visitor],
    number: FromPath[int],
    data: JSONBody[api.Remark],
) -> Incident:
    return desk.change(core, number, operations.acknowledge, visitor.name, data.note, core.now())


@write("/incidents/{number:int}/assign", summary="Assign it")
def assign(
    core: NamedDependency[CoreWriter],
    visitor: NamedDependency[Visitor],
    number: FromPath[int],
    data: JSONBody[api.Assignment],
) -> Incident:
    return desk.change(core, number, operations.assign, visitor.name, data.to, core.now())


@write("/incidents/{number:int}/snooze", summary="Silence it until a time, unless it gets worse")
def snooze(
    core: NamedDependency[CoreWriter],
    visitor: NamedDependency[Visitor],
    number: FromPath[int],
    data: JSONBody[api.Snooze],
) -> Incident:
    return desk.change(core, number, operations.snooze, visitor.name, data, core.now())


@write("/incidents/{number:int}/note", summary="Add a note to its timeline")
def note(
    core: NamedDependency[CoreWriter],
    visitor: NamedDependency[Visitor],
    number: FromPath[int],
    data: JSONBody[api.Remark],
) -> Incident:
    return desk.change(core, number, operations.add_note, visitor.name, data.note, core.now())


@write("/incidents/{number:int}/repair", summary="Say that its repair has begun")
def repair(
    core: NamedDependency[CoreWriter],
    visitor: NamedDependency[Visitor],
    number: FromPath[int],
    data: JSONBody[api.Remark],
) -> Incident:
    return desk.change(core, number, operations.start_repair, visitor.name, data.note, core.now())


@write("/incidents/{number:int}/resolve", summary="Resolve it, saying what was done")
def resolve(
    core: NamedDependency[CoreWriter],
    visitor: NamedDependency[Visitor],
    number: FromPath[int],
    data: JSONBody[api.Resolving],
) -> Incident:
    return desk.change(core, number, operations.resolve, visitor.name, data, core.now())


@write("/incidents/{number:int}/approve", summary="Approve the attempts or the proposal named in `seen`")
def approve(
    core: NamedDependency[CoreWriter],
    visitor: NamedDependency[Visitor],
    number: FromPath[int],
    data: JSONBody[api.Approving],
) -> Incident:
    return desk.approve(core, number, visitor.name, data, core.now())


@write("/incidents/{number:int}/reject", summary="Say no to an action: to its attempts, or to its proposal")
def reject(
    core: NamedDependency[CoreWriter],
    visitor: NamedDependency[Visitor],
    number: FromPath[int],
    data: JSONBody[api.Rejecting],
) -> Incident:
    return desk.change(core, number, proposals.reject, visitor.name, data, core.now())


@read("/maintenance", summary="Maintenance that has yet to end")
def maintenance(core: NamedDependency[CoreReader], wanted: NamedDependency[Filter]) -> api.Page[Maintenance]:
    return page(overview.planned(core, core.now()), wanted.offset, wanted.limit)


@write("/maintenance", summary="Plan maintenance")
def plan(
    core: NamedDependency[CoreWriter], visitor: NamedDependency[Visitor], data: JSONBody[api.Planning]
) -> Maintenance:
    with core.writing(core.now()) as held:
        return operations.plan_maintenance(held, visitor.name, data)


@remove("/maintenance/{number:int}", summary="End maintenance now")
def end(
    core: NamedDependency[CoreWriter], visitor: NamedDependency[Visitor], number: FromPath[int]
) -> Maintenance:
    with core.writing(core.now()) as held:
        return operations.end_maintenance(held, visitor.name, number)


def router() -> Router:
    of_fleet = [
        fleet,
        handover,
        fault_trends,
        racks,
        node_list,
        node_table,
        node,
        retire,
        gpu,
        report,
        maintenance,
        plan,
        end,
    ]
    of_incidents = [
        incident_list,
        incident_table,
        incident,
        findings,
        window,
        acknowledge,
        assign,
        snooze,
        note,
        repair,
        resolve,
        approve,
        reject,
    ]
    return Router(api.PREFIX, route_handlers=[*of_fleet, *of_incidents])
