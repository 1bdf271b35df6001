"""The aggregator's core. Sockets, the scheduler and the simulator only call `receive` and `tick`.

Invariants:
- There is one writer at a time, and a reply is made only after its commit.
- Memory never runs ahead of the store: if a step or its commit fails, the fleet is read back.
- One bad message or window costs only itself, and is counted.
- A stop of automation is in force as soon as it is asked for, whether or not the store works.
"""

import logging
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.auth.enrolment import Key
from sentinel_aggregator.correlation import versions
from sentinel_aggregator.fleet import switches
from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.fleet.fleet_rules import FleetRules
from sentinel_aggregator.fleet.inventory import Inventory
from sentinel_aggregator.fleet.pending_stop import PendingStop
from sentinel_aggregator.incidents import lifecycle
from sentinel_aggregator.ingest import ingest, liveness, recompute
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.ingest.admission import Admission, Admitted
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.batch import Batch, expire_windows, finding_key
from sentinel_aggregator.store.database import OUTAGES, Store
from sentinel_shared import wire
from sentinel_shared.api import Pattern
from sentinel_shared.errors import Refusal
from sentinel_shared.heartbeat import SourceHealth, SourceState
from sentinel_shared.incidents import FleetFinding
from sentinel_shared.nodes import NodeRecord
from sentinel_shared.repair import Stop
from sentinel_shared.vocabulary import Origin

log = logging.getLogger(__name__)

# Ageing walks all that we hold, and nothing in it is due to the second.
_AGE_EVERY = 60.0
# More windows than one message can hold, in one commit. It counts as a storm until the next tick.
_STORM = wire.MAX_WINDOWS
_STORE = "store"
# Far more seconds than a busy process is late by, and fewer than a node may be quiet for.
_STALL = 15.0


class Core(CoreWriter):
    def __init__(
        self,
        store: Store,
        rules: FleetRules,
        inventory: Inventory,
        now: float,
        clock: Callable[[], float] | None = None,
        pending: PendingStop | None = None,
    ) -> None:
        """A `clock` dates every step in place of the caller's time, which may have jumped."""
        self.store, self.rules, self._inventory = store, rules, inventory
        self._clock, self._looked = clock, now
        self.pending = pending or PendingStop(None)
        self.epoch = secrets.token_hex(8)
        self.counts: Counter[str] = Counter()
        self._admission = Admission(self.counts)
        self.lock = threading.RLock()
        self._fleet = Fleet(store, rules, inventory, now)
        # Whether the fleet must be read back, and whether nodes may have gone unheard through our fault.
        self._stale = self._deaf = False
        self._aged, self._stopped = 0.0, self._fleet.ledger.switches.stopped
        self.patterns: list[Pattern] = []
        self.parts: dict[str, SourceHealth] = {}
        # Called after each commit, while `fleet.batch` still says what changed. Ingest waits for them.
        self.watchers: list[Callable[[Fleet], None]] = []

    def now(self) -> float:
        return (self._clock or time.time)()

    @contextmanager
    def reading(self, now: float) -> Iterator[Fleet]:
        with self.lock:
            if self._clock:
                now = self._clock()
                if abs(now - self._looked) > _STALL:
                    self.start_afresh()
            if self._stale:
                fleet = Fleet(self.store, self.rules, self._inventory, now)
                if not self._deaf:
                    fleet.keep_deadlines(self._fleet)
                self._fleet, self._stale, self._deaf = fleet, False, False
            self._looked = self._clock() if self._clock else now
            self._fleet.ledger.unstored = self.pending.shown
            yield self._fleet

    @contextmanager
    def writing(self, now: float) -> Iterator[Fleet]:
        with self.reading(now) as fleet:
            fleet.now = self._looked
            try:
                self._commit_stop(fleet)
                yield fleet
                self._commit(fleet)
            except BaseException as error:
                if isinstance(error, OUTAGES):
                    self._note_outage(error)
                if fleet.batch or not isinstance(error, Refusal):
                    self._stale = True
                raise

    @contextmanager
    def transaction(self) -> Iterator[Store]:
        with self.lock:
            yield self.store

    def use(self, rules: FleetRules, inventory: Inventory) -> None:
        with self.lock:
            self.rules, self._inventory, self._stale = rules, inventory, True

    def start_afresh(self) -> None:
        """After a time in which we could hear nobody. Each node gets its full time again, as at a start."""
        with self.lock:
            self._stale = self._deaf = True

    def correct_dates(self) -> None:
        """After the clock has followed a lasting correction."""
        self.start_afresh()
        with suppress(*OUTAGES), self.writing(self.now()) as fleet:
            fleet.pull_back_dates()

    def check_store(self) -> None:
        """Tries a store that has failed, and raises if it still does."""
        with self.lock:
            try:
                if self.store.failure:
                    self.store.probe()
            finally:
                self._show_store()

    @property
    def stopped(self) -> Stop | None:
        """The stop as it was last known, for when the fleet cannot be read."""
        return self._stopped or self.pending.shown

    def stop_automation(self, by: str, note: str) -> None:
        self.pending.ask(switches.stop_by(by, note, self.now()))
        self.store_stop()

    def store_stop(self) -> None:
        """Tries to store a stop that waits. Every later write tries again."""
        with suppress(*OUTAGES), self.writing(self.now()):
            pass

    def receive(self, sender: str, data: bytes, now: float) -> bytes:
        """`sender` is the public key that the message came under."""
        return self.receive_all([(sender, data)], now)[0]

    def receive_all(self, messages: Sequence[tuple[str, bytes]], now: float) -> list[bytes]:
        """Many messages share one commit, which is what makes a storm cheap."""
        with self.lock:
            try:
                replies = self._receive(messages, now)
            except OUTAGES as error:
                self._note_outage(error)
                self.counts["refused not-stored"] += len(messages)
                replies = [wire.Refused(reason="the aggregator cannot write to its store")] * len(messages)
            return [wire.encode(reply) for reply in replies]

    def tick(self, now: float) -> None:
        with suppress(*OUTAGES):
            self.check_store()
        with self.writing(now) as fleet:
            liveness.note_silences(fleet)
            liveness.note_maintenance(fleet)
            if not 0 <= now - self._aged < _AGE_EVERY:
                self._aged = now
                lifecycle.age(fleet)
                liveness.forget_jobs(fleet)
        # A storm gets one share at each tick. Otherwise there is time for all, and ingest goes on in between.
        more = True
        while more:
            with self.writing(now) as fleet:
                more = recompute.catch_up(fleet) and not fleet.hurried
        fleet.hurried = False

    def find_patterns(self, now: float) -> None:
        with self.reading(now) as fleet:
            nodes, faults = list(fleet.nodes.values()), list(fleet.all_faults())
        self.patterns = versions.patterns(self.rules.version_pattern, nodes, faults, now)

    def expire(self, before: float) -> None:
        """Drops windows superseded before then, a share at a time so that ingest goes on in between."""
        more = True
        while more:
            with self.lock:
                more = expire_windows(self.store, before)

    def _receive(self, messages: Sequence[tuple[str, bytes]], now: float) -> list[wire.Reply]:
        # Read for every batch, so that a key revoked by another process stops at once.
        keys = self.store.lookup(tables.keys, Key, {sender for sender, _ in messages})
        checked = [self._admission.check(sender, keys.get(sender), data, now) for sender, data in messages]
        try:
            return self._apply(checked, now)
        except OUTAGES:
            raise
        except Exception:
            log.exception("A batch of %d messages could not be stored", len(messages))
            return [self._apply_alone(one, now) for one in checked]

    def _commit(self, fleet: Fleet) -> None:
        recompute.settle(fleet, self.counts)
        if fleet.batch:
            fleet.batch.commit(self.store, fleet.now)
            self._stopped = fleet.ledger.switches.stopped
            for watcher in self.watchers:
                watcher(fleet)
            fleet.batch, self.store.failure = Batch(), None
            self._show_store()

    def _commit_stop(self, fleet: Fleet) -> None:
        """In a commit of its own, before any other change, so that a later start is not undone by it."""
        if self.pending.stop and not self.store.failure:
            switches.record_stop(fleet, self.pending.stop)
            self._commit(fleet)
            self.pending.stored()
            fleet.ledger.unstored = None

    def _note_outage(self, error: Exception) -> None:
        self.start_afresh()
        self.store.note_failure(error)
        self._show_store()

    def _show_store(self) -> None:
        if trouble := self.store.trouble:
            if _STORE not in self.parts:
                log.error("The store fails, so agents keep what they have to send: %s", trouble)
            self.parts[_STORE] = SourceHealth(_STORE, SourceState.BLIND, trouble)
        elif self.parts.pop(_STORE, None):
            log.info("The store works again")

    def _apply_alone(self, message: Admitted | wire.Refused, now: float) -> wire.Reply:
        """After a failed batch, so that whatever failed it does not hold up the others.

        A message is tried without its windows first. If that fails, they are not to blame and are sent again.
        """
        if isinstance(message, wire.Refused):
            return message
        try:
            (reply,) = self._apply([replace(message, windows=[])], now)
            if isinstance(reply, wire.Ack) and message.windows:
                stored, bad = self._apply_windows(message, now)
                return replace(reply, stored=stored, bad=(*reply.bad, *bad))
            return reply
        except OUTAGES:
            raise
        except Exception as error:
            self.counts["refused not-stored"] += 1
            reason = f"the aggregator could not store it ({type(error).__name__})"
            return wire.Refused(request=message.request.request, reason=reason)

    def _apply_windows(self, message: Admitted, now: float) -> tuple[int, list[str]]:
        """Halves what fails until the windows at fault are alone. Returns how many are new, and the bad."""
        windows = message.windows
        try:
            (reply,) = self._apply([message], now)
            return reply.stored if isinstance(reply, wire.Ack) else 0, []
        except (*OUTAGES, OSError, MemoryError):  # no window is to blame for these
            raise
        except Exception as error:
            if len(windows) == 1:
                self.counts["windows bad"] += 1
                finding = windows[0][0].finding
                return 0, [f"finding {finding.id[:64]} of {finding.node} raised {type(error).__name__}"]
        halves = windows[: len(windows) // 2], windows[len(windows) // 2 :]
        first, second = (self._apply_windows(replace(message, windows=half), now) for half in halves)
        return first[0] + second[0], first[1] + second[1]

    def _apply(self, checked: Sequence[Admitted | wire.Refused], now: float) -> list[wire.Reply]:
        with self.writing(now) as fleet:
            windows = [window for one in checked if isinstance(one, Admitted) for window, _ in one.windows]
            fleet.hurried |= len(windows) > _STORM
            names = {(window.origin, window.finding.node or "", window.finding.id) for window in windows}
            absent = [finding_key(*name) for name in names if name[2] not in fleet.on_node.get(name[:2], ())]
            stored = self.store.lookup(tables.findings, FleetFinding, absent)
            replies = [
                self._answer(fleet, one, stored) if isinstance(one, Admitted) else one for one in checked
            ]
        taken = sum(one.stored for one in replies if isinstance(one, wire.Ack))
        self.counts["windows stored"] += taken
        self.counts["windows known"] += len(windows) - taken
        return replies

    def _answer(self, fleet: Fleet, message: Admitted, stored: dict[str, FleetFinding]) -> wire.Reply:
        request, key = message.request, message.key
        if isinstance(request, wire.Join) or key is None:
            return self._join(fleet, message)
        if isinstance(request, wire.Beat):
            resolved = liveness.beat(
                fleet, _node(fleet, key, key.origins[0], key.name), request.heartbeat, request.sent
            )
            self.counts["heartbeats"] += 1
            expected = liveness.correction(fleet.nodes[key.origins[0], key.name])
            return wire.Ack(request=request.request, epoch=self.epoch, resolved=resolved, expected=expected)
        taken = 0
        for window, raw in message.windows:
            node = _node(fleet, key, window.origin, window.finding.node or "")
            name = finding_key(window.origin, node.name, window.finding.id)
            before = (
                fleet.on_node[window.origin, node.name].get(window.finding.id)
                or fleet.batch.members.get(name)
                or stored.get(name)
            )
            taken += ingest.take(fleet, node, window, raw, request.sent, before)
        return wire.Ack(request=request.request, epoch=self.epoch, stored=taken, bad=message.bad)

    def _join(self, fleet: Fleet, message: Admitted) -> wire.Reply:
        request = message.request
        assert isinstance(request, wire.Join), "admission lets an unknown key do nothing else"
        try:
            key = enrolment.join(
                self.store, message.sender, message.key, request.node, request.token, fleet.now
            )
        except Refusal as error:
            self.counts["refused join"] += 1
            return wire.Refused(request=request.request, reason=str(error))
        if key:
            fleet.log(
                "enrolled",
                f"It enrolled in cluster {key.cluster} with a new key.",
                _node(fleet, key, Origin.LIVE, key.name),
            )
        return wire.Ack(request=request.request, epoch=self.epoch)


def _node(fleet: Fleet, key: Key, origin: Origin, name: str) -> NodeRecord:
    node = fleet.nodes.get((origin, name))
    if node is None or (node.cluster != key.cluster and not key.importer):
        node = replace(node, cluster=key.cluster) if node else NodeRecord(origin, name, key.cluster)
        fleet.put_node(node)
    return node
