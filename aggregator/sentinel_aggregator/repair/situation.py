"""All that a decision on an attempt goes by, and the moves that it can come to."""

import math
from enum import Enum, auto

from msgspec import Struct

from sentinel_aggregator.config.clusters import Cluster, Command
from sentinel_aggregator.correlation import jobs
from sentinel_aggregator.fleet import node_health
from sentinel_aggregator.fleet.limits import RACK, Room, rooms
from sentinel_aggregator.fleet.view import FleetView, is_fault
from sentinel_aggregator.repair.commands import CommandResult
from sentinel_aggregator.schedulers.scheduler import Scheduler, SchedulerState
from sentinel_shared.health import Health
from sentinel_shared.incidents import FleetFinding, Incident
from sentinel_shared.nodes import NodeRecord
from sentinel_shared.repair import Attempt, AttemptResult, Hold, Mode, Stage, StepRecord, Stop
from sentinel_shared.vocabulary import Action, Origin

NEVER = math.inf


class Blocked(Struct, frozen=True):
    """After `patience` seconds of it, a person is needed."""

    hold: Hold
    why: str
    patience: float = 0.0
    # What it is about, such as who holds the node. An approval lifts the hold only for this subject.
    subject: str = ""
    # The step that the gate refused.
    step: Stage | None = None


class Ask(Enum):
    """Something outside must be asked before there can be a decision."""

    STANDING = auto()
    JOBS = auto()
    COMMAND = auto()
    GRAPH = auto()


class Begin(Struct, frozen=True):
    """Write a deed down, and do it. With no command, the scheduler does."""

    stage: Stage
    text: str
    command: Command | None = None


class End(Struct, frozen=True):
    """The deed that was in flight has ended so. With None, it turns out never to have been done."""

    deed: StepRecord | None


class Proceed(Struct, frozen=True):
    """To this stage, or else to the next of the plan."""

    stage: Stage | None = None


class Finish(Struct, frozen=True):
    result: AttemptResult
    text: str
    # The verdict that the fault has earned by it.
    climb: Action | None = None


class Trip(Struct, frozen=True):
    why: str


class DiagnosticsPassed(Struct, frozen=True):
    """Diagnostics have passed, which ends the finding."""


class DiagnosticsFailed(Struct, frozen=True):
    """Diagnostics before a return have failed, which opens a finding."""

    test: StepRecord


class Rest(Struct, frozen=True):
    """Nothing is to be done until the attempt's incident or node changes."""


Move = Blocked | Ask | Begin | End | Proceed | Finish | Trip | DiagnosticsPassed | DiagnosticsFailed | Rest


class Seen(Struct, frozen=True):
    """The answers from outside since the last deed. None is not asked yet."""

    standing: SchedulerState | None = None
    jobs: list[str] | None = None
    # Why the scheduler gave none, or refused a deed.
    trouble: Blocked | None = None
    ran: CommandResult | None = None
    # What the graph holds against the fix; True if nothing.
    graph: Blocked | bool | None = None
    # The stages whose deed we have just asked the scheduler for.
    asked: frozenset[Stage] = frozenset()


class Situation(Struct, frozen=True):
    now: float
    attempt: Attempt
    policy: Cluster
    seen: Seen
    node: NodeRecord
    # Its finding, open or not, as long as the fleet holds it; and the gravest open one of its node.
    own: FleetFinding | None
    lead: FleetFinding | None
    incident: Incident | None
    # The node's other attempts, and all its faults.
    earlier: list[Attempt]
    faults: list[FleetFinding]
    # The incidents by which a person holds the node.
    held_by: list[Incident]
    # How the node is, and how it is by its readings alone.
    health: Health
    readings: Health
    in_maintenance: bool
    stopped: Stop | None
    breaker: Stop | None
    out: Room
    out_in_rack: Room | None
    drains: Room
    # What the scheduler can do.
    reboots: bool
    evicts: bool
    substitute: dict[Action, Action]
    # The step that the gate is checking.
    step: Stage = Stage.DRAIN

    @property
    def fault(self) -> FleetFinding | None:
        """Its finding, if that is still open."""
        return self.own if self.own and not self.own.closing else None


def lead_of(fleet: FleetView, origin: Origin, node: str, idle_too: bool = True) -> FleetFinding | None:
    """The gravest finding that asks for a drain, or for a reset when idle.

    A silence, a job's failure, a drill and a saved log ask for neither.
    """
    wanting = [
        one
        for one in fleet.open_on(origin, node)
        if is_fault(one)
        and not jobs.failed_job(fleet, one)
        and (one.judgement.drain or (idle_too and one.judgement.action is Action.RESET_GPU))
    ]
    if origin not in (Origin.LIVE, Origin.SIMULATED) or fleet.nodes[origin, node].retired:
        return None
    return max(wanting, key=lambda one: (one.judgement.gravity, not one.symptom, -one.at), default=None)


def holds(fleet: FleetView, origin: Origin, node: str) -> list[Incident]:
    """A person who has one incident of a node holds the whole node, unless it only lost a job."""
    held = {
        incident.id: incident
        for member in fleet.on_node.get((origin, node), {}).values()
        if (incident := fleet.incidents[member.incident]).holder
        and (incident.nodes == node or not jobs.failed_job(fleet, member))
    }
    return [held[number] for number in sorted(held)]


def survey(
    fleet: FleetView, attempt: Attempt, policy: Cluster, scheduler: Scheduler | None, seen: Seen
) -> Situation:
    name, scope, ledger = (attempt.origin, attempt.node), (attempt.origin, attempt.cluster), fleet.ledger
    own = fleet.on_node.get(name, {}).get(attempt.finding)
    out, drains = rooms(fleet, *scope, policy, fleet.now)
    if attempt.node in ledger.lost[scope]:
        # To take over a node that is out already takes no room.
        out = Room(0, out.limit)
    in_rack = None
    if attempt.rack:
        limit = policy.limits.out_in_rack.of(fleet.label_sizes[scope][RACK, attempt.rack])
        in_rack = Room(ledger.out[*scope, attempt.rack], limit)
    # A reset that can wait keeps a node out only if we can do it at once.
    resets = policy.commands.reset is not None and policy.mode_of(Action.RESET_GPU) is Mode.AUTOMATIC
    return Situation(
        now=fleet.now,
        attempt=attempt,
        policy=policy,
        seen=seen,
        node=fleet.nodes[name],
        own=own,
        lead=lead_of(fleet, *name, idle_too=resets or not (attempt.out and attempt.urgent)),
        incident=fleet.incidents.get(own.incident) if own else None,
        earlier=[one for one in ledger.of_node(*name) if one.id != attempt.id],
        faults=list(fleet.faults.get(name, {}).values()),
        held_by=holds(fleet, *name),
        health=node_health.of(fleet, fleet.nodes[name]),
        readings=node_health.by_readings(fleet.nodes[name]),
        in_maintenance=fleet.in_maintenance(*name, fleet.now),
        stopped=ledger.stopped,
        breaker=ledger.breaker(*scope).tripped,
        out=out,
        out_in_rack=in_rack,
        drains=drains,
        reboots=bool(scheduler and scheduler.reboots),
        evicts=bool(scheduler and scheduler.evicts),
        substitute=dict(fleet.rules.book.policy.substitute),
    )
