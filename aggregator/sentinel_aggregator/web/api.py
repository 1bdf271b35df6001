"""Version 1 of the HTTP API. Each route only calls a query or an operation."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple

from litestar import Response, Router, delete, get, post
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import ResponseSpec
from litestar.params import Body, FromPath, FromQuery, JSONBody
from litestar.status_codes import HTTP_200_OK
from msgspec.structs import replace

from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.operations import incident_actions, node_actions, proposals
from sentinel_aggregator.queries import incidents, nodes, overview, rma, specs, trends
from sentinel_aggregator.queries.filters import page
from sentinel_aggregator.queries.racks import by_rack
from sentinel_aggregator.web import downloads
from sentinel_aggregator.web.parameters import (
    FilterDep,
    ReaderDep,
    VisitorDep,
    WriterDep,
    span_since,
)
from sentinel_aggregator.web.privacy import shown_to
from sentinel_shared import api
from sentinel_shared.findings import Window
from sentinel_shared.incidents import FleetFinding, Incident
from sentinel_shared.node_types import NodeTypes, SpecProposal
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


class Operation(NamedTuple):
    """A change to an incident, offered both as an API route and as a form."""

    function: Callable[..., None]
    body: type[Any]
    # The one field of the body that `function` takes, or None if it takes the whole body.
    field: str | None
    summary: str


OPERATIONS = {
    "acknowledge": Operation(
        incident_actions.acknowledge, api.Remark, "note", "Acknowledge it, and stop paging"
    ),
    "assign": Operation(incident_actions.assign, api.Assignment, "to", "Assign it"),
    "snooze": Operation(
        incident_actions.snooze, api.Snooze, None, "Silence it until a time, unless it gets worse"
    ),
    "note": Operation(incident_actions.add_note, api.Remark, "note", "Add a note to its timeline"),
    "repair": Operation(incident_actions.start_repair, api.Remark, "note", "Say that its repair has begun"),
    "resolve": Operation(incident_actions.resolve, api.Resolving, None, "Resolve it, saying what was done"),
    "reopen": Operation(incident_actions.reopen, api.Remark, "note", "Reopen it, and hold its nodes"),
}


def operate(core: CoreWriter, number: int, name: str, by: str, body: object) -> Incident:
    function, _, field, _ = OPERATIONS[name]
    return incident_actions.change(
        core, number, function, by, getattr(body, field) if field else body, core.now()
    )


@read("/fleet", summary="The fleet at a glance")
def fleet(core: ReaderDep, wanted: FilterDep) -> api.FleetSummary:
    return overview.summary(core, wanted, core.now())


@read("/handover", summary="What changed, what is out, and what waits")
def handover(core: ReaderDep, wanted: FilterDep) -> api.Handover:
    now = core.now()
    return overview.handover(core, wanted, now - span_since(wanted, "12h", now), now)


@read("/trends", summary="Faults over time, and the watch list")
def fault_trends(core: ReaderDep, wanted: FilterDep) -> api.Trends:
    now = core.now()
    return trends.trends(core, wanted, span_since(wanted, "30d", now), now)


@read("/trends/incidents", summary="The incidents behind a count of the trends, named by `of`")
def counted(core: ReaderDep, wanted: FilterDep, of: FromQuery[str] = "") -> api.Page[Incident]:
    now = core.now()
    return trends.counted(core, wanted, span_since(wanted, "30d", now), of, now)


@read("/racks", summary="Node states by rack")
def racks(core: ReaderDep, wanted: FilterDep) -> api.Page[api.Rack]:
    return page(by_rack(core, wanted, core.now()), wanted.offset, wanted.limit)


@read("/specs", summary="The types of node, how they fare against their specs, and the odd ones out")
def node_types(core: ReaderDep, wanted: FilterDep) -> NodeTypes:
    return specs.node_types(core, wanted, core.now())


@read("/specs/proposal", summary="Specs that say what most like nodes have")
def proposed_specs(core: ReaderDep, wanted: FilterDep) -> SpecProposal:
    return specs.propose(core, wanted, core.now())


@read("/nodes", summary="Nodes, worst first")
def node_list(core: ReaderDep, wanted: FilterDep) -> api.Page[api.NodeRow]:
    return nodes.nodes(core, wanted, core.now())


@read("/nodes.csv", summary="All nodes that match, as CSV", media_type="text/csv")
def node_table(core: ReaderDep, wanted: FilterDep) -> Response[str]:
    listed = nodes.nodes(core, replace(wanted, offset=0, limit=api.MAX_ROWS), core.now())
    return downloads.attachment("nodes.csv", downloads.node_table(listed.items), "text/csv")


@read("/nodes/{name:str}", summary="One node and its history")
def node(core: ReaderDep, visitor: VisitorDep, wanted: FilterDep, name: FromPath[str]) -> api.NodeDetail:
    detail = nodes.node_detail(core, name, wanted.origin, core.now())
    return replace(detail, attempts=shown_to(visitor, detail.attempts))


@read("/nodes/{name:str}/incident", summary="The incident that a node's name stands for")
def node_incident(core: ReaderDep, wanted: FilterDep, name: FromPath[str]) -> Incident:
    return nodes.incident_of(core, name, wanted.origin, core.now())


@write("/retirements", summary="Retire nodes, and revoke their keys")
def retire(core: WriterDep, visitor: VisitorDep, data: JSONBody[api.Retiring]) -> list[str]:
    return node_actions.retire(core, visitor.name, data, core.now())


@read("/gpus/{name:str}", summary="One GPU, by UUID or serial number")
def gpu(core: ReaderDep, wanted: FilterDep, name: FromPath[str]) -> api.GpuDetail:
    return nodes.gpu_detail(core, name, wanted.origin, core.now())


@read("/gpus/{name:str}/report", summary="A plain-text report for the vendor", media_type="text/plain")
def report(core: ReaderDep, visitor: VisitorDep, wanted: FilterDep, name: FromPath[str]) -> Response[str]:
    text = rma.report(core, name, wanted.origin, core.now(), with_output=visitor.may_change)
    return downloads.attachment(f"gpu-report-{name}.txt", text, "text/plain")


@read("/incidents", summary="Incidents: unfinished ones by urgency, or by `state`")
def incident_list(core: ReaderDep, wanted: FilterDep) -> api.Page[Incident]:
    return incidents.incidents(core, wanted, core.now())


@read("/incidents.csv", summary="All incidents that match, as CSV", media_type="text/csv")
def incident_table(core: ReaderDep, wanted: FilterDep) -> Response[str]:
    listed = incidents.incidents(core, replace(wanted, offset=0, limit=api.MAX_ROWS), core.now())
    return downloads.attachment("incidents.csv", downloads.incident_table(listed.items), "text/csv")


@read("/incidents/{number:int}", summary="One incident, with verdict, evidence and timeline")
def incident(core: ReaderDep, visitor: VisitorDep, number: FromPath[int]) -> api.IncidentDetail:
    detail = incidents.detail(core, number, core.now())
    return replace(detail, attempts=shown_to(visitor, detail.attempts))


@read("/incidents/{number:int}/findings", summary="An incident's findings, gravest first")
def findings(core: ReaderDep, wanted: FilterDep, number: FromPath[int]) -> api.Page[FleetFinding]:
    return page(incidents.members(core, number, core.now()), wanted.offset, wanted.limit)


@read(
    "/findings/{kind:str}/{name:str}/{finding:str}", summary="A finding's last window, by origin, node and id"
)
def window(core: ReaderDep, kind: FromPath[Origin], name: FromPath[str], finding: FromPath[str]) -> Window:
    return incidents.window_to_follow(core, kind, name, finding)


def _operation_route(name: str) -> HTTPRouteHandler:
    def handler(core: WriterDep, visitor: VisitorDep, number: FromPath[int], data: Any) -> Incident:
        return operate(core, number, name, visitor.name, data)

    operation = OPERATIONS[name]
    # Litestar derives the request's schema from the annotation, and the operation id from the name.
    handler.__name__, handler.__annotations__["data"] = name, Annotated[operation.body, Body()]
    return write(f"/incidents/{{number:int}}/{name}", summary=operation.summary)(handler)


@write("/incidents/{number:int}/approve", summary="Approve the attempts or the proposal named in `seen`")
def approve(
    core: WriterDep, visitor: VisitorDep, number: FromPath[int], data: JSONBody[api.Approving]
) -> Incident:
    return proposals.approve_and_commit(core, number, visitor.name, data, core.now())


@write("/incidents/{number:int}/reject", summary="Say no to an action: to its attempts, or to its proposal")
def reject(
    core: WriterDep, visitor: VisitorDep, number: FromPath[int], data: JSONBody[api.Rejecting]
) -> Incident:
    return incident_actions.change(core, number, proposals.reject, visitor.name, data, core.now())


@read("/maintenance", summary="Maintenance that has yet to end")
def maintenance(core: ReaderDep, wanted: FilterDep) -> api.Page[Maintenance]:
    return page(overview.planned(core, wanted, core.now()), wanted.offset, wanted.limit)


@write("/maintenance", summary="Plan maintenance")
def plan(core: WriterDep, visitor: VisitorDep, data: JSONBody[api.Planning]) -> Maintenance:
    with core.writing(core.now()) as fleet:
        return node_actions.plan_maintenance(fleet, visitor.name, data)


@remove("/maintenance/{number:int}", summary="End maintenance now")
def end(core: WriterDep, visitor: VisitorDep, number: FromPath[int]) -> Maintenance:
    with core.writing(core.now()) as fleet:
        return node_actions.end_maintenance(fleet, visitor.name, number)


def router() -> Router:
    of_fleet = [fleet, handover, fault_trends, counted, racks, maintenance, plan, end]
    of_nodes = [node_list, node_table, node, node_incident, retire, gpu, report, node_types, proposed_specs]
    of_incidents = [incident_list, incident_table, incident, findings, window, approve, reject]
    generated = map(_operation_route, OPERATIONS)
    return Router(api.PREFIX, route_handlers=[*of_fleet, *of_nodes, *of_incidents, *generated])
