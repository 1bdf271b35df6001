"""The aggregator's core. Sockets, the scheduler and the simulator only call `receive` and `tick`.

Invariants:
- There is one writer at a time, and a reply is made only after its commit.
- A window that could affect its node is triaged in that commit. Only the others can wait in the inbox.
- Memory never runs ahead of the store: if a step or its commit fails, the fleet is read back.
- One bad message or window costs only itself, and is counted.
- A stop of automation is in force as soon as it is asked for, whether or not the store works.
"""

import logging
import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from sentinel_aggregator.correlation import versions
from sentinel_aggregator.fleet import downtime, past_downtime, switches
from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.fleet.fleet_rules import FleetRules
from sentinel_aggregator.fleet.inbox import InboxView
from sentinel_aggregator.fleet.inventory import Inventory
from sentinel_aggregator.fleet.job_book import JobBook
from sentinel_aggregator.fleet.pending_stop import PendingStop
from sentinel_aggregator.fleet.view import Scope
from sentinel_aggregator.incidents import lifecycle
from sentinel_aggregator.ingest import liveness, recompute, run_approvals, spec_review
from sentinel_aggregator.ingest.access import CoreControl
from sentinel_aggregator.ingest.fair_lock import FairLock
from sentinel_aggregator.ingest.receiver import Receiver
from sentinel_aggregator.store import expiry
from sentinel_aggregator.store.batch import Batch
from sentinel_aggregator.store.database import OUTAGES, Store
from sentinel_shared import wire
from sentinel_shared.api import Pattern
from sentinel_shared.durations import seconds, spoken
from sentinel_shared.errors import Refusal
from sentinel_shared.heartbeat import SourceHealth, SourceState
from sentinel_shared.repair import Stop
from sentinel_shared.terminal import counted

log = logging.getLogger(__name__)

# Ageing visits every incident in memory and needs no precision, so it runs only this often.
_AGE_EVERY = 60.0
_STORE, _TRIAGE = "store", "triage"
# A gap of this many seconds means that the process was frozen. It is shorter than a heartbeat timeout.
_STALL = 15.0


class Core(CoreControl):
    def __init__(
        self,
        store: Store,
        rules: FleetRules,
        inventory: Inventory,
        now: float,
        clock: Callable[[], float] | None = None,
        pending: PendingStop | None = None,
    ) -> None:
        """If `clock` is given, it replaces the `now` that callers pass, which may have jumped."""
        self.store, self.rules, self._inventory = store, rules, inventory
        self._clock, self._last_access = clock, now
        self.pending = pending or PendingStop(None)
        self.epoch = secrets.token_hex(8)
        self.counts: Counter[str] = Counter()
        self._receiver = Receiver(self)
        self.lock = FairLock()
        self._fleet = self._load(now)
        # Whether the fleet must be reloaded from the store, and whether heartbeats may have been missed here.
        self._stale = self._missed_heartbeats = False
        self._aged, self._stopped = 0.0, self._fleet.ledger.switches.stopped
        self.jobs = JobBook(store)
        self.clusters = {}
        self.patterns: list[Pattern] = []
        self.ask_scheduler: Callable[[Scope], None] = lambda scope: None
        self.parts: dict[str, SourceHealth] = {}
        # Called after each commit, while `fleet.batch` still lists the changes. Ingest waits for these calls.
        self.watchers: list[Callable[[Fleet], None]] = []
        self._report_backlog(self._fleet)

    def now(self) -> float:
        return (self._clock or time.time)()

    @contextmanager
    def reading(self, now: float) -> Iterator[Fleet]:
        with self.lock:
            if self._clock:
                now = self._clock()
                if abs(now - self._last_access) > _STALL:
                    self._reset_deadlines()
            if self._stale:
                fleet = self._load(now)
                if not self._missed_heartbeats:
                    fleet.keep_deadlines(self._fleet)
                self._fleet, self._stale, self._missed_heartbeats = fleet, False, False
            self._last_access = self._clock() if self._clock else now
            self._fleet.ledger.unstored = self.pending.shown
            yield self._fleet

    @contextmanager
    def writing(self, now: float) -> Iterator[Fleet]:
        with self.reading(now) as fleet:
            fleet.now = self._last_access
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

    def _reset_deadlines(self) -> None:
        """Reloads the fleet with new heartbeat deadlines, after a time when none could be received."""
        with self.lock:
            self._stale = self._missed_heartbeats = True

    def correct_dates(self) -> None:
        """Corrects stored dates after the clock has followed a lasting jump."""
        self._reset_deadlines()
        with suppress(*OUTAGES), self.writing(self.now()) as fleet:
            fleet.pull_back_dates()

    def check_store(self) -> None:
        with self.lock:
            try:
                if self.store.failure:
                    self.store.probe()
            finally:
                self._report_store_health()

    @property
    def stopped(self) -> Stop | None:
        return self._stopped or self.pending.shown

    def stop_automation(self, by: str, note: str) -> None:
        self.pending.ask(switches.stop_by(by, note, self.now()))
        self.store_stop()

    def store_stop(self) -> None:
        """Tries to store a pending stop. If that fails, every later write tries again."""
        with suppress(*OUTAGES), self.writing(self.now()):
            pass

    def receive(self, sender: str, data: bytes, now: float) -> bytes:
        """Handles one message and returns the reply. `sender` is the public key of the connection."""
        return self.receive_all([(sender, data)], now)[0]

    def receive_all(
        self,
        messages: Sequence[tuple[str, bytes]],
        now: float,
        behind: bool = False,
        read: Sequence[float] = (),
    ) -> list[bytes]:
        """Handles many messages in one commit. If the caller is `behind`, what can wait joins the inbox.

        `read` is when each message arrived, by the monotonic clock, if they have had to wait.
        """
        with self.lock:
            began = time.monotonic()
            waits = [began - one for one in read] or [0.0] * len(messages)
            try:
                replies = self._receiver.receive(messages, waits, now, behind)
            except OUTAGES as error:
                self._note_outage(error)
                self.counts["refused not-stored"] += len(messages)
                replies = [wire.Refused(reason="the aggregator cannot write to its store")] * len(messages)
            return [wire.encode(reply) for reply in replies]

    @property
    def inbox(self) -> InboxView:
        """For its size alone, which can be read without the lock and while the store fails."""
        return self._fleet.inbox

    def triage(self, now: float) -> bool:
        """Triages the oldest windows of the inbox. Returns True if more can be triaged at once."""
        if not self.inbox or self.store.failure:
            return False
        with self.lock:
            try:
                self._receiver.triage_oldest(now)
            except Exception:
                log.exception("The waiting windows could not be triaged, and are kept")
                return False
        return bool(self.inbox)

    def tick(self, now: float) -> None:
        with suppress(*OUTAGES):
            self.check_store()
        self.triage(now)
        with self.writing(now) as fleet:
            liveness.note_silences(fleet)
            liveness.note_maintenance(fleet)
            with recompute.isolated(self.counts):
                spec_review.review(fleet)
            if not 0 <= now - self._aged < _AGE_EVERY:
                self._aged = now
                lifecycle.advance_timers(fleet)
                liveness.note_lasting_silences(fleet)
                liveness.forget_jobs(fleet)
                with recompute.isolated(self.counts):
                    run_approvals.review(fleet)
        # In a storm, compute one chunk of deferred summaries per tick. Otherwise compute all, chunk by chunk.
        more = True
        while more:
            with self.writing(now) as fleet:
                more = recompute.catch_up(fleet) and not fleet.in_storm
        fleet.in_storm = bool(fleet.inbox)

    def find_patterns(self, now: float) -> None:
        with self.reading(now) as fleet:
            nodes, faults = list(fleet.nodes.values()), list(fleet.all_faults())
        self.patterns = versions.patterns(self.rules.version_pattern, nodes, faults, now)

    def expire(self, before: float) -> None:
        """Deletes windows superseded before that time and old speeds and results, a chunk at a time."""
        now = self._fleet.now
        expiry.windows(self.store, self.lock, before)
        expiry.speeds(self.store, self.lock, now)
        expiry.results(self.store, self.lock, now - seconds(self.rules.incidents.remember_for))

    def _load(self, now: float) -> Fleet:
        fleet = Fleet(self.store, self.rules, self._inventory, now)
        past_downtime.fill(fleet, self.store)
        return fleet

    def _commit(self, fleet: Fleet) -> None:
        recompute.settle(fleet, self.counts)
        downtime.record(fleet)
        fleet.note_inbox()
        if fleet.batch:
            fleet.batch.commit(self.store, fleet.now)
            self._stopped = fleet.ledger.switches.stopped
            for watcher in self.watchers:
                watcher(fleet)
            fleet.batch, self.store.failure = Batch(), None
            self._report_backlog(fleet)
            self._report_store_health()

    def _commit_stop(self, fleet: Fleet) -> None:
        """Commits a pending stop before any other change, so that the stop cannot undo a later start."""
        if self.pending.stop and not self.store.failure:
            switches.record_stop(fleet, self.pending.stop)
            self._commit(fleet)
            self.pending.stored()
            fleet.ledger.unstored = None

    def _note_outage(self, error: Exception) -> None:
        self._reset_deadlines()
        self.store.note_failure(error)
        self._report_store_health()

    def _report_backlog(self, fleet: Fleet) -> None:
        if not fleet.inbox:
            self.parts.pop(_TRIAGE, None)
            return
        text = (
            f"It is {counted(len(fleet.inbox), 'window')} and {spoken(fleet.inbox.lag(fleet.now))} behind,"
            " with jobs' own errors and harmless events. Faults of nodes do not wait."
        )
        if fleet.inbox.is_full:
            text += " The backlog is full, so more such windows wait on their nodes."
        self.parts[_TRIAGE] = SourceHealth(_TRIAGE, SourceState.DEGRADED, text)

    def _report_store_health(self) -> None:
        if trouble := self.store.trouble:
            if _STORE not in self.parts:
                log.error("The store fails, so agents keep their unsent findings: %s", trouble)
            self.parts[_STORE] = SourceHealth(_STORE, SourceState.BLIND, trouble)
        elif self.parts.pop(_STORE, None):
            log.info("The store works again")
