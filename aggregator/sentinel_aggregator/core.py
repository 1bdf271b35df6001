"""The aggregator's core. Sockets, the scheduler and the simulator only call `receive` and `tick`.

Invariants:
- There is one writer at a time, and a reply is made only after its commit.
- Memory never runs ahead of the store: if a step or its commit fails, the fleet is read back.
- One bad message or window costs only itself, and is counted.
"""

import logging
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from sentinel_aggregator import enrolment, ingest, lifecycle, liveness, settling
from sentinel_aggregator.admission import Admission, Admitted
from sentinel_aggregator.correlation import versions
from sentinel_aggregator.enrolment import Key
from sentinel_aggregator.fleet import Fleet
from sentinel_aggregator.fleet_rules import FleetRules
from sentinel_aggregator.inventory import Inventory
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.batch import Batch, expire_windows, finding_key
from sentinel_aggregator.store.database import OUTAGES, Store, why
from sentinel_shared import wire
from sentinel_shared.api import Pattern
from sentinel_shared.errors import Refusal
from sentinel_shared.heartbeat import SourceHealth, SourceState
from sentinel_shared.incidents import Member
from sentinel_shared.nodes import NodeRecord
from sentinel_shared.vocabulary import Origin

log = logging.getLogger(__name__)

# Ageing walks all that we hold, and nothing in it is due to the second.
_AGE_EVERY = 60.0
# More windows than one message can hold, in one commit. It counts as a storm until the next tick.
_STORM = wire.MAX_WINDOWS
_STORE = "store"


class Core:
    def __init__(self, store: Store, rules: FleetRules, inventory: Inventory, now: float) -> None:
        self.store, self.rules, self._inventory = store, rules, inventory
        self.epoch = secrets.token_hex(8)
        self.counts: Counter[str] = Counter()
        self._admission = Admission(self.counts)
        self._lock = threading.RLock()
        self._fleet: Fleet | None = Fleet(store, rules, inventory, now)
        self._aged = 0.0
        self.patterns: list[Pattern] = []
        # How each follower of the change log is doing, by its name. Each keeps its own entry.
        self.parts: dict[str, SourceHealth] = {}
        # Called after each commit, while `fleet.batch` still says what changed. Ingest waits for them.
        self.watchers: list[Callable[[Fleet], None]] = []

    @contextmanager
    def reading(self, now: float) -> Iterator[Fleet]:
        """The fleet as of the last commit. Ingest waits meanwhile, so copy what is needed and leave."""
        with self._lock:
            if self._fleet is None:
                self._fleet = Fleet(self.store, self.rules, self._inventory, now)
            yield self._fleet

    @contextmanager
    def writing(self, now: float) -> Iterator[Fleet]:
        with self.reading(now) as fleet:
            fleet.now = now
            try:
                yield fleet
                settling.settle(fleet, self.counts)
                if fleet.batch:
                    fleet.batch.commit(self.store, now)
                    for watcher in self.watchers:
                        watcher(fleet)
                    fleet.batch = Batch()
                    if self.parts.pop(_STORE, None):
                        log.info("The store works again")
            except BaseException as error:
                if isinstance(error, OUTAGES):
                    self._note_outage(error)
                if fleet.batch or not isinstance(error, Refusal):
                    self._fleet = None
                raise

    def use(self, rules: FleetRules, inventory: Inventory) -> None:
        with self._lock:
            self.rules, self._inventory, self._fleet = rules, inventory, None

    def start_afresh(self) -> None:
        """After a time in which we could hear nobody. Each node gets its full time again, as at a start."""
        with self._lock:
            self._fleet = None

    def receive(self, sender: str, data: bytes, now: float) -> bytes:
        """`sender` is the public key that the message came under."""
        return self.receive_all([(sender, data)], now)[0]

    def receive_all(self, messages: Sequence[tuple[str, bytes]], now: float) -> list[bytes]:
        """Many messages share one commit, which is what makes a storm cheap."""
        with self._lock:
            try:
                replies = self._receive(messages, now)
            except OUTAGES as error:
                self.start_afresh()
                self._note_outage(error)
                self.counts["refused not-stored"] += len(messages)
                replies = [wire.Refused(reason="the aggregator cannot write to its store")] * len(messages)
            return [wire.encode(reply) for reply in replies]

    def tick(self, now: float) -> None:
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
                more = settling.catch_up(fleet) and not fleet.hurried
        fleet.hurried = False

    def find_patterns(self, now: float) -> None:
        with self.reading(now) as fleet:
            nodes, faults = list(fleet.nodes.values()), list(fleet.all_faults())
        self.patterns = versions.patterns(self.rules.version_pattern, nodes, faults, now)

    def expire(self, before: float) -> None:
        """Drops windows superseded before then, a share at a time so that ingest goes on in between."""
        more = True
        while more:
            with self._lock:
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

    def _note_outage(self, error: Exception) -> None:
        if _STORE not in self.parts:
            log.error("The store fails, so agents keep what they have to send: %s", why(error))
        self.parts[_STORE] = SourceHealth(_STORE, SourceState.BLIND, why(error)[:1000])

    def _apply_alone(self, message: Admitted | wire.Refused, now: float) -> wire.Reply:
        """After a failed batch, so that whatever failed it does not hold up the others."""
        try:
            return self._apply([message], now)[0]
        except Exception as error:
            self.counts["refused not-stored"] += 1
            request = message.request.request if isinstance(message, Admitted) else message.request
            return wire.Refused(
                request=request, reason=f"the aggregator could not store it ({type(error).__name__})"
            )

    def _apply(self, checked: Sequence[Admitted | wire.Refused], now: float) -> list[wire.Reply]:
        with self.writing(now) as fleet:
            windows = [window for one in checked if isinstance(one, Admitted) for window, _ in one.windows]
            fleet.hurried |= len(windows) > _STORM
            names = {(window.origin, window.finding.node or "", window.finding.id) for window in windows}
            absent = [finding_key(*name) for name in names if name[2] not in fleet.on_node.get(name[:2], ())]
            stored = self.store.lookup(tables.findings, Member, absent)
            return [self._answer(fleet, one, stored) if isinstance(one, Admitted) else one for one in checked]

    def _answer(self, fleet: Fleet, message: Admitted, stored: dict[str, Member]) -> wire.Reply:
        request, key = message.request, message.key
        if isinstance(request, wire.Join) or key is None:
            return self._join(fleet, message)
        if isinstance(request, wire.Beat):
            resolved = liveness.beat(
                fleet, _node(fleet, key, key.origins[0], key.name), request.heartbeat, request.sent
            )
            self.counts["heartbeats"] += 1
            return wire.Ack(request=request.request, epoch=self.epoch, resolved=resolved)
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
        self.counts["windows stored"] += taken
        self.counts["windows known"] += len(message.windows) - taken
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
