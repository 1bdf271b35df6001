"""Decides which alerts are due, from the fleet and the time alone. It remembers nothing and sends nothing."""

from enum import StrEnum

from msgspec import Struct

from sentinel_aggregator.config.paging import Paging
from sentinel_aggregator.fleet.view import FleetView, is_fresh
from sentinel_aggregator.queries.incidents import in_maintenance
from sentinel_shared.durations import seconds
from sentinel_shared.incidents import Incident, IncidentState, Judgement, Kind, Severity
from sentinel_shared.vocabulary import Origin

WEIGHT = {severity: weight for weight, severity in enumerate(Severity)}
# In place of an incident's number, in an alert about the aggregator itself.
OWN = 0


class Alert(Struct, frozen=True, gc=False):
    """An incident as a pager gets it: with no log line, note or model text."""

    incident: int
    origin: Origin
    cluster: str
    kind: Kind
    severity: Severity
    title: str
    judgement: Judgement
    failure_class: str | None
    subject: str | None
    # The node whose finding speaks for it, and all that it reaches, a job's bystanders too.
    node: str
    nodes: str
    node_count: int
    device: str | None
    began: float


class Quiet(StrEnum):
    """Why an incident has no alert."""

    RESOLVED = "resolved"
    MERGED = "merged"
    ACKNOWLEDGED = "acknowledged"
    IN_REPAIR = "in_repair"
    SNOOZED = "snoozed"
    MAINTENANCE = "maintenance"
    NOT_LIVE = "not_live"
    HELD = "held"
    DOWNGRADED = "downgraded"  # to below what a destination takes


_BY_STATE = {
    IncidentState.ACKNOWLEDGED: Quiet.ACKNOWLEDGED,
    IncidentState.IN_REPAIR: Quiet.IN_REPAIR,
    IncidentState.MERGED: Quiet.MERGED,
}


def due(fleet: FleetView, paging: Paging, now: float, at_least: Severity = Severity.INFO) -> dict[int, Alert]:
    """By incident. Those of severity `page` wake someone."""
    alerts = {}
    for one in fleet.incidents.values():
        if one.state is IncidentState.OPEN:
            weight = severity(one, paging)
            if WEIGHT[weight] >= WEIGHT[at_least] and not quiet(fleet, one, paging, now):
                alerts[one.id] = _alert(one, weight)
    return alerts


def quiet(fleet: FleetView, incident: Incident, paging: Paging, now: float) -> Quiet | None:
    if incident.state is not IncidentState.OPEN:
        return _BY_STATE.get(incident.state, Quiet.RESOLVED)
    if incident.origin is Origin.IMPORTED or (incident.origin is Origin.SIMULATED and not paging.simulated):
        return Quiet.NOT_LIVE
    if now < (incident.snoozed_until or 0):
        return Quiet.SNOOZED
    if in_maintenance(fleet, incident):
        return Quiet.MAINTENANCE
    if incident.origin is not Origin.DRILL and is_fresh(fleet, incident, seconds(paging.hold), now):
        return Quiet.HELD
    return None


def severity(incident: Incident, paging: Paging) -> Severity:
    if incident.origin is Origin.DRILL:
        return Severity.PAGE
    by_action = paging.actions.get(incident.judgement.action, incident.severity)
    return paging.classes.get(incident.failure_class or "", by_action)


def _alert(one: Incident, weight: Severity) -> Alert:
    return Alert(
        one.id,
        one.origin,
        one.cluster,
        one.kind,
        weight,
        one.title,
        one.judgement,
        one.failure_class,
        one.subject,
        one.node,
        one.nodes,
        one.node_count,
        one.device,
        one.began,
    )
