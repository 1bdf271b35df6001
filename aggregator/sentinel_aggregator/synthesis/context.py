"""Collects everything that is known about an incident. The model's evidence is chosen from it."""

import logging
import re
from typing import Protocol

from msgspec import Struct

from sentinel_aggregator.fleet import node_health
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.queries import incidents, runs, suspects
from sentinel_aggregator.synthesis import selection
from sentinel_shared.api import IncidentDetail
from sentinel_shared.errors import Refusal
from sentinel_shared.health import Health
from sentinel_shared.incidents import ACTIVE, FleetFinding
from sentinel_shared.knowledge import Advice
from sentinel_shared.run_views import Tested
from sentinel_shared.why import RepeatSuspect

log = logging.getLogger(__name__)


# A saved log may call its host by another name than the fleet does.
_LOGGED_HOST = re.compile(r"(?<!\S)([A-Za-z][\w.-]{0,252}) kernel:")


class AdviceSource(Protocol):
    """The one method of the knowledge base that the model's evidence needs."""

    def advice(self, incident: int, now: float) -> Advice: ...


class IncidentContext(Struct, frozen=True):
    detail: IncidentDetail
    basis: str
    # None while the graph is down.
    advice: Advice | None
    # The node's faults in other incidents, newest first.
    earlier: list[FleetFinding]
    # Other nodes of the cluster that have an active incident with the same title.
    same_fault: list[str]
    # Every known name, used for masking and to detect a host that the model invents.
    hosts: frozenset[str]
    users: frozenset[str]
    # The node's current health by its readings. None for a node with no agent.
    readings: Health | None = None
    # The node's test runs, newest first.
    tests: list[Tested] = []
    # Set if several users' jobs fail on the node, more than its share.
    suspect: RepeatSuspect | None = None


def gather(core: CoreReader, base: AdviceSource | None, number: int, now: float) -> IncidentContext:
    with core.reading(now) as fleet:
        detail = incidents.detail(core, number, now)
        incident = detail.incident
        basis = selection.basis(fleet, incident) if number in fleet.incidents else ""
        faults = list(fleet.faults.get((incident.origin, incident.node), {}).values())
        node = fleet.nodes.get((incident.origin, incident.node))
        names, others = frozenset(fleet.names), list(fleet.incidents.values())
    same = incident.title, incident.origin, incident.cluster
    same_fault = {
        one.node for one in others if (one.title, one.origin, one.cluster) == same and one.state in ACTIVE
    }
    processes = (*detail.window.finding.processes, *detail.window.running) if detail.window else ()
    lines = [line for one in detail.window.finding.evidence for line in one.lines] if detail.window else []
    people = [name for one in detail.timeline if one.by for name in _names(one.by)]
    # Whole names only: a namespace by itself is often a common word, such as `gpu`.
    pods = [
        name
        for one in detail.pods
        for name in (
            f"{one.namespace}/{one.name}",
            one.workload,
            *(it.replace("/", " ") for it in one.owners),
        )
    ]
    repeats = {(one.origin, one.node): one for one in suspects.suspects(core, now)}
    return IncidentContext(
        detail=detail,
        basis=basis,
        advice=_advice(base, number, now) if base else None,
        earlier=sorted((one for one in faults if one.incident != number), key=lambda one: -one.at),
        same_fault=sorted(same_fault - {incident.node}),
        hosts=names.union(_LOGGED_HOST.findall("\n".join(lines))),
        users=frozenset(filter(None, [*(one.user for one in processes), *people, *pods])),
        readings=node_health.by_readings(node) if node and node.heartbeat else None,
        tests=runs.of_node(core, incident.origin, incident.node),
        suspect=repeats.get((incident.origin, incident.node)),
    )


def _names(by: str) -> list[str]:
    """Splits a change's author into the person and their token, as in `ada (local-head-3f2a)`."""
    return by.removesuffix(" (no login)").removesuffix(")").split(" (")


def _advice(base: AdviceSource, number: int, now: float) -> Advice | None:
    try:
        return base.advice(number, now)
    except Refusal:
        return None
    except Exception:
        log.exception("The graph failed on incident %d, so the model is asked without it", number)
        return None
