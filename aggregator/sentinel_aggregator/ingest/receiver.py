"""Applies a batch of messages from agents in one commit, triages the inbox, and isolates whatever fails."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.auth.enrolment import Key
from sentinel_aggregator.correlation.peers import Peers
from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.fleet.inbox import Arrival
from sentinel_aggregator.fleet.view import NodeId
from sentinel_aggregator.ingest import ingest, liveness, spec_review, speed_history
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.ingest.admission import Admission, Admitted, with_windows
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.batch import finding_key
from sentinel_aggregator.store.database import OUTAGES
from sentinel_shared import wire
from sentinel_shared.errors import Refusal
from sentinel_shared.incidents import FleetFinding
from sentinel_shared.nodes import NodeRecord
from sentinel_shared.pods import PodName
from sentinel_shared.repair import Stop
from sentinel_shared.speed.records import SpeedReply, SpeedReport
from sentinel_shared.vocabulary import Origin

log = logging.getLogger(__name__)

# A commit with more windows than one message can hold counts as a storm until the next tick.
_STORM = wire.MAX_WINDOWS
# An agent is told of this many pods, for each of this many findings.
_TOLD = 16
# The waiting windows in one commit. Faults wait for that commit, and a smaller one costs more for each.
_TRIAGED_AT_ONCE = 2000

# A finding's origin, node and id.
_Name = tuple[Origin, str, str]


class Receiver:
    def __init__(self, core: CoreWriter) -> None:
        self._core, self._admission = core, Admission(core.counts)
        self._keys, self._peers = enrolment.KnownKeys(core.store), Peers()

    def receive(
        self, messages: Sequence[tuple[str, bytes]], waits: Sequence[float], now: float, behind: bool
    ) -> list[wire.Reply]:
        keys = self._keys.including(sender for sender, _ in messages)
        checked = [
            self._admission.check(sender, keys.get(sender), data, now, waited)
            for (sender, data), waited in zip(messages, waits, strict=True)
        ]
        try:
            replies = self._apply(checked, now, behind)
        except OUTAGES:
            raise
        except Exception:
            log.exception("A batch of %d messages could not be stored", len(messages))
            replies = [self._apply_alone(one, now) for one in checked]
        self._count(checked, replies)
        return replies

    def _count(self, checked: list[Admitted | wire.Refused], replies: list[wire.Reply]) -> None:
        sent = stored = bad = 0
        for one, reply in zip(checked, replies, strict=True):
            if isinstance(reply, wire.Ack) and isinstance(one.request, wire.Windows):
                sent, stored, bad = (
                    sent + len(one.request.windows),
                    stored + reply.stored,
                    bad + len(reply.bad),
                )
        # Unary plus drops the zeros.
        self._core.counts.update(
            +Counter({"windows stored": stored, "windows bad": bad, "windows known": sent - stored - bad})
        )

    def triage_oldest(self, now: float) -> None:
        with self._core.reading(now) as fleet:
            arrivals = fleet.inbox.next_turn(_TRIAGED_AT_ONCE)
        self._triage_apart(arrivals, now)

    def _triage_apart(self, arrivals: list[Arrival], now: float) -> None:
        """Triages waiting windows, and bisects them to isolate any that fails. That one stays stored."""
        try:
            with self._core.writing(now) as fleet:
                fleet.in_storm |= len(arrivals) > _STORM
                self._triage(fleet, arrivals, self._stored(fleet, map(_name, arrivals)))
        except (*OUTAGES, OSError, MemoryError):  # these are not caused by a window
            raise
        except Exception:
            if len(arrivals) > 1:
                self._triage_apart(arrivals[: len(arrivals) // 2], now)
                self._triage_apart(arrivals[len(arrivals) // 2 :], now)
                return
            # If the error is not this window's, the commit fails too, and the window keeps its place.
            with self._core.writing(now) as fleet:
                member = arrivals[0].member
                fleet.inbox.remove(fleet.batch, arrivals[0])
                text = f"Window {member.window} ({member.title}) is stored, but could not be triaged."
                fleet.log("untriaged", text, fleet.nodes[member.origin, member.node])
            self._core.counts["windows bad"] += 1
            log.exception("Window %d of %s could not be triaged", member.window, member.node)

    def _triage(self, fleet: Fleet, arrivals: list[Arrival], stored: dict[str, FleetFinding]) -> None:
        for arrival in arrivals:
            fleet.inbox.remove(fleet.batch, arrival)
            ingest.triage(fleet, arrival, _before(fleet, _name(arrival), stored))

    def _stored(self, fleet: Fleet, names: Iterable[_Name]) -> dict[str, FleetFinding]:
        """Reads those of the findings that are in the store, and not in memory."""
        absent = {finding_key(*name) for name in names if name[2] not in fleet.on_node.get(name[:2], ())}
        return self._core.store.lookup(tables.findings, FleetFinding, absent)

    def _apply_alone(self, message: Admitted | wire.Refused, now: float) -> wire.Reply:
        """Retries one message of a failed batch, so that the message at fault does not block the others.

        The message is first tried without its windows. If that fails too, the windows are not the cause, and
        the agent is told to send them again.
        """
        if isinstance(message, wire.Refused):
            return message
        try:
            message = with_windows(message)
            for node in _nodes([message]):
                with self._core.reading(now) as fleet:
                    ahead = fleet.inbox.of_node(*node)
                if ahead:
                    self._triage_apart(ahead, now)
            reply = self._commit_alone(replace(message, windows=[]), now)
            if isinstance(reply, wire.Ack) and message.windows:
                stored, bad = self._apply_windows(message, now)
                return replace(reply, stored=stored, bad=(*reply.bad, *bad))
            return reply
        except OUTAGES:
            raise
        except Exception as error:
            self._core.counts["refused not-stored"] += 1
            reason = f"the aggregator could not store it ({type(error).__name__})"
            return wire.Refused(request=message.request.request, reason=reason)

    def _apply_windows(self, message: Admitted, now: float) -> tuple[int, list[str]]:
        """Bisects the windows to isolate those that fail. Returns the number stored, and the errors."""
        windows = message.windows
        try:
            reply = self._commit_alone(message, now)
            return reply.stored if isinstance(reply, wire.Ack) else 0, []
        except (*OUTAGES, OSError, MemoryError):  # these are not caused by a window
            raise
        except Exception as error:
            if len(windows) == 1:
                finding = windows[0][0].finding
                return 0, [f"finding {finding.id[:64]} of {finding.node} raised {type(error).__name__}"]
        halves = windows[: len(windows) // 2], windows[len(windows) // 2 :]
        first, second = (self._apply_windows(replace(message, windows=half), now) for half in halves)
        return first[0] + second[0], first[1] + second[1]

    def _commit_alone(self, message: Admitted, now: float) -> wire.Reply:
        with self._core.writing(now) as fleet:
            return self._answer_all(fleet, [message])[0]

    def _apply(
        self, checked: Sequence[Admitted | wire.Refused], now: float, behind: bool
    ) -> list[wire.Reply]:
        replies: dict[int, wire.Reply] = {}
        at_once: dict[int, Admitted] = {}
        # A sender's later messages go at once too, since they may revise the same finding.
        urgent, count = set(), 0
        with self._core.writing(now) as fleet:
            behind |= bool(fleet.inbox)
            for place, one in enumerate(checked):
                if isinstance(one, wire.Refused):
                    replies[place] = one
                    continue
                message = with_windows(one)
                count += len(message.windows)
                if behind and one.sender not in urgent and _can_wait(fleet, message):
                    replies[place] = self._queue(fleet, message)
                else:
                    at_once[place] = message
                    urgent.add(one.sender)
            fleet.in_storm |= count > _STORM
            replies.update(zip(at_once, self._answer_all(fleet, list(at_once.values())), strict=True))
        return [replies[place] for place in range(len(checked))]

    def _answer_all(self, fleet: Fleet, messages: list[Admitted]) -> list[wire.Reply]:
        """A window that does not join the inbox takes its node's waiting windows along, ahead of it."""
        names = [
            (window.origin, window.finding.node or "", window.finding.id)
            for one in messages
            for window, _ in one.windows
        ]
        names += (_name(one) for node in _nodes(messages) for one in fleet.inbox.of_node(*node))
        stored = self._stored(fleet, names)
        return [self._answer(fleet, one, stored) for one in messages]

    def _answer(self, fleet: Fleet, message: Admitted, stored: dict[str, FleetFinding]) -> wire.Reply:
        request, key = message.request, message.key
        if isinstance(request, wire.Join) or key is None:
            return self._join(fleet, message)
        if isinstance(request, wire.Beat):
            resolved = liveness.beat(
                fleet, _node(fleet, key, key.origins[0], key.name), request.heartbeat, request.sent
            )
            self._core.counts["heartbeats"] += 1
            node = fleet.nodes[key.origins[0], key.name]
            self._admission.remember(message, node.heartbeat or request.heartbeat)
            return wire.Ack(
                request=request.request,
                epoch=self._core.epoch,
                resolved=resolved,
                expected=liveness.correction(node),
                standard=spec_review.correction(fleet, node),
                speed=self._take_speed(fleet, node, request.speed) if request.speed else None,
                collected=fleet.runs.collected(node),
                pods=_pods_hit(fleet, node, request.heartbeat.open_findings),
            )
        taken = 0
        for window, raw in message.windows:
            node = _node(fleet, key, window.origin, window.finding.node or "")
            self._triage(fleet, fleet.inbox.of_node(window.origin, node.name), stored)
            before = _before(fleet, (window.origin, node.name, window.finding.id), stored)
            taken += ingest.take(fleet, node, window, raw, request.sent, before)
        return wire.Ack(request=request.request, epoch=self._core.epoch, stored=taken, bad=message.bad)

    def _queue(self, fleet: Fleet, message: Admitted) -> wire.Reply:
        request, key, taken = message.request, message.key, 0
        assert isinstance(request, wire.Windows) and key
        for window, raw in message.windows:
            taken += ingest.queue(
                fleet, _node(fleet, key, window.origin, key.name), window, raw, request.sent
            )
        return wire.Ack(request=request.request, epoch=self._core.epoch, stored=taken, bad=message.bad)

    def _take_speed(self, fleet: Fleet, node: NodeRecord, report: SpeedReport) -> SpeedReply:
        if report.history:
            speed_history.take(fleet, self._core.store, node, report.history)
        return SpeedReply(report.number, self._peers.of(fleet, node, report.pace))

    def _join(self, fleet: Fleet, message: Admitted) -> wire.Reply:
        request = message.request
        assert isinstance(request, wire.Join), "admission lets an unknown key do nothing else"
        try:
            key = enrolment.join(
                self._core.store,
                message.sender,
                message.key,
                request.node,
                request.token,
                fleet.now,
                retirement_of(fleet, request.node),
            )
        except Refusal as error:
            self._core.counts["refused join"] += 1
            return wire.Refused(request=request.request, reason=str(error))
        if key:
            note_enrolment(fleet, key)
        return wire.Ack(request=request.request, epoch=self._core.epoch)


def _can_wait(fleet: Fleet, message: Admitted) -> bool:
    if not (message.windows and message.key) or message.key.importer or fleet.inbox.is_full:
        return False
    return all(ingest.can_wait(fleet, window) for window, _ in message.windows)


def _nodes(messages: Iterable[Admitted]) -> set[NodeId]:
    return {(window.origin, window.finding.node or "") for one in messages for window, _ in one.windows}


def _name(arrival: Arrival) -> _Name:
    return arrival.member.origin, arrival.member.node, arrival.member.finding


def _before(fleet: Fleet, name: _Name, stored: dict[str, FleetFinding]) -> FleetFinding | None:
    if member := fleet.on_node[name[:2]].get(name[2]):
        return member
    key = finding_key(*name)
    return fleet.batch.members.get(key) or stored.get(key)


def _pods_hit(fleet: Fleet, node: NodeRecord, findings: Sequence[str]) -> dict[str, tuple[PodName, ...]]:
    members = fleet.on_node.get((node.origin, node.name), {})
    hit = [members[one] for one in findings if one in members and members[one].pods]
    return {one.finding: one.pods[:_TOLD] for one in hit[:_TOLD]}


def retirement_of(fleet: Fleet, name: str) -> Stop | None:
    node = fleet.nodes.get((Origin.LIVE, name))
    return node.retirement if node else None


def note_enrolment(fleet: Fleet, key: Key, more: str = "") -> None:
    text = f"The node enrolled in cluster {key.cluster} with a new key.{more}"
    fleet.log("enrolled", text, _node(fleet, key, Origin.LIVE, key.name))


def _node(fleet: Fleet, key: Key, origin: Origin, name: str) -> NodeRecord:
    node = fleet.nodes.get((origin, name))
    if node is None or (node.cluster != key.cluster and not key.importer):
        node = replace(node, cluster=key.cluster) if node else NodeRecord(origin, name, key.cluster)
        fleet.put_node(node)
    return node
