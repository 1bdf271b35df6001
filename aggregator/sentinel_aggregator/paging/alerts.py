"""Decides which alerts should be firing, from the fleet and the time alone. It keeps no state."""

import socket
from collections.abc import Iterator
from enum import StrEnum
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from sentinel_aggregator.config.paging import Paging
from sentinel_aggregator.fleet.view import SILENT, FleetView, is_fresh
from sentinel_aggregator.queries.attempts import approvals, stranded
from sentinel_aggregator.queries.incidents import in_maintenance
from sentinel_shared.durations import seconds
from sentinel_shared.incidents import FleetFinding, Incident, IncidentState, Judgement, Kind, Severity
from sentinel_shared.pods import PodName
from sentinel_shared.repair import Hold
from sentinel_shared.vocabulary import Action, Origin

WEIGHT = {severity: weight for weight, severity in enumerate(Severity)}
# The incident number of an alert about the aggregator itself: its failing store, or a test.
STORE_ALARM = 0
MAX_PODS = 8


class Alert(Struct, frozen=True, gc=False):
    """An incident as a receiver gets it, without log lines, notes or text from a model."""

    incident: int
    origin: Origin
    cluster: str
    kind: Kind
    severity: Severity
    title: str
    judgement: Judgement
    failure_class: str | None
    subject: str | None
    # `node` has the leading finding. `nodes` is every affected node, including the others of a failed job.
    node: str
    nodes: str
    node_count: int
    device: str | None
    began: float
    # The actions that await a person's approval.
    approvals: tuple[Action, ...] = ()
    # The first pods that the leading finding hit.
    pods: tuple[PodName, ...] = ()


class QuietReason(StrEnum):
    """Why an incident has no alert."""

    RESOLVED = "resolved"
    MERGED = "merged"
    ACKNOWLEDGED = "acknowledged"
    IN_REPAIR = "in_repair"
    SNOOZED = "snoozed"
    MAINTENANCE = "maintenance"
    NOT_LIVE = "not_live"
    HELD = "held"
    DOWNGRADED = "downgraded"  # the severity fell below the destination's `at_least`


_BY_STATE = {
    IncidentState.ACKNOWLEDGED: QuietReason.ACKNOWLEDGED,
    IncidentState.IN_REPAIR: QuietReason.IN_REPAIR,
    IncidentState.MERGED: QuietReason.MERGED,
}


def due(fleet: FleetView, paging: Paging, now: float, at_least: Severity = Severity.INFO) -> dict[int, Alert]:
    """The alerts that should be firing, by incident number."""
    alerts: dict[int, Alert] = {}
    waiting = approvals(fleet)
    opened = (one for one in fleet.incidents.values() if one.state is IncidentState.OPEN)
    for one in chain(opened, _failed_returns(fleet)):
        level = severity(one, paging)
        if WEIGHT[level] >= WEIGHT[at_least] and not quiet(fleet, one, paging, now):
            alerts.setdefault(one.id, _alert(fleet, one, level, waiting.get(one.id, ())))
    return alerts


def own_alert(origin: Origin, title: str, judgement: Judgement, failure_class: str, began: float) -> Alert:
    """An alert about the aggregator itself, which has no incident."""
    host = socket.gethostname()
    return Alert(
        incident=STORE_ALARM,
        origin=origin,
        cluster="",
        kind=Kind.SHARED,
        severity=Severity.PAGE,
        title=title,
        judgement=judgement,
        failure_class=failure_class,
        subject=f"aggregator={host}",
        node=host,
        nodes=host,
        node_count=0,
        device=None,
        began=began,
    )


def _failed_returns(fleet: FleetView) -> Iterator[Incident]:
    """A person's drain has no alert of its own, so nobody would hear that its nodes cannot come back."""
    for number in {one.incident for one in stranded(fleet) if one.by_person and one.held is not Hold.IN_HAND}:
        if one := fleet.incidents.get(number):
            verdict = replace(one.judgement, action=Action.NEEDS_HUMAN_REVIEW, drain=False)
            title = f"Cannot return to service. {one.title}"
            yield replace(one, state=IncidentState.OPEN, title=title, judgement=verdict)


def quiet(fleet: FleetView, incident: Incident, paging: Paging, now: float) -> QuietReason | None:
    if incident.state is not IncidentState.OPEN:
        return _BY_STATE.get(incident.state, QuietReason.RESOLVED)
    if incident.origin is Origin.IMPORTED or (incident.origin is Origin.SIMULATED and not paging.simulated):
        return QuietReason.NOT_LIVE
    if now < (incident.snoozed_until or 0):
        return QuietReason.SNOOZED
    if in_maintenance(fleet, incident):
        return QuietReason.MAINTENANCE
    if incident.origin is not Origin.DRILL and is_fresh(fleet, incident, _hold(fleet, incident, paging), now):
        return QuietReason.HELD
    return None


def severity(incident: Incident, paging: Paging) -> Severity:
    if incident.origin is Origin.DRILL:
        return Severity.PAGE
    by_action = paging.actions.get(incident.judgement.action, incident.severity)
    return paging.classes.get(incident.failure_class or "", by_action)


def _hold(fleet: FleetView, incident: Incident, paging: Paging) -> float:
    def may_have_left(one: FleetFinding) -> bool:
        machine = fleet.nodes[one.origin, one.node].machine
        return (
            one.failure_class == SILENT and not one.judgement.drain and bool(machine and machine.may_vanish)
        )

    leaves = all(map(may_have_left, fleet.members[incident.id].values()))
    return max(seconds(paging.hold), seconds(paging.hold_in_cloud) * leaves)


def _alert(fleet: FleetView, one: Incident, level: Severity, waiting: tuple[Action, ...]) -> Alert:
    lead = fleet.members[one.id].get((one.node, one.finding or ""))
    return Alert(
        one.id,
        one.origin,
        one.cluster,
        one.kind,
        level,
        one.title,
        one.judgement,
        one.failure_class,
        one.subject,
        one.node,
        one.nodes,
        one.node_count,
        one.device,
        one.began,
        waiting,
        lead.pods[:MAX_PODS] if lead else (),
    )
