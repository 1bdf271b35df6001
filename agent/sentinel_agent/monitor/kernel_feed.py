"""Feeds the engine with the kernel's and Fabric Manager's messages, and NVML's Xids that have no line."""

from collections.abc import Callable

from msgspec.structs import replace

from sentinel_agent.monitor import aliases, xid_dedup
from sentinel_agent.monitor.memory import Memory
from sentinel_agent.monitor.source_set import SourceSet
from sentinel_agent.parsers.kernel import MAX_RAW, KernelParser, messages
from sentinel_agent.parsers.xid import MessageFact
from sentinel_agent.sources.clock import Moment
from sentinel_agent.sources.kernel_log import KernelLog
from sentinel_agent.triage.engine import Engine
from sentinel_shared.durations import seconds
from sentinel_shared.observations import Notice, Observation, Stamp


class KernelFeed:
    def __init__(
        self,
        log: KernelLog,
        memory: Memory,
        engine: Engine,
        source_set: SourceSet,
        reject: Callable[[Exception, str], None],
    ) -> None:
        self._log, self._memory, self._engine = log, memory, engine
        self._owners, self._reject = source_set.owners, reject
        self._parser = KernelParser(source_set.is_attached)
        self._fabric_log = source_set.fabric_log
        # True once the backlog that was there at the start has been read, or cannot be.
        self.caught_up = False

    def listen(self, now: Moment) -> bool:
        """Reads the next batch of lines. Returns True if there is new state to save."""
        memory, log = self._memory, self._log
        changed = False
        lines = log.read(now)
        if self._fabric_log and not log.behind:
            lines += self._fabric_log.read(memory.fabric_log, now)
        for line in lines:
            for message in messages(line.text):
                try:
                    if fact := self._parser.read(
                        message, self._engine.book.lines, line.at.uptime, line.writer
                    ):
                        changed = True
                        self._observe(fact, message, line.at, now)
                except Exception as error:
                    changed = True
                    self._reject(error, message)
        if not log.behind or (lines and lines[-1].at.boot == now.boot and self._is_recent(lines[-1].at, now)):
            self.caught_up = True
        if log.behind:
            return changed
        if memory.history_until and not log.blind:
            memory.history_until, changed = None, True
        for seen in xid_dedup.events_without_line(memory.heard, now, 0 if log.blind else xid_dedup.WAIT):
            changed = True
            try:
                self._engine.observe(replace(seen, node=memory.node.name))
            except Exception as error:
                self._reject(error, seen.raw)
        return changed

    def _is_recent(self, at: Moment, now: Moment) -> bool:
        """Nearly current counts as caught up, so that an endless flood cannot delay the polls for ever."""
        return now.uptime - at.uptime < seconds(self._engine.book.policy.quiet) / 10

    def _observe(self, fact: MessageFact, message: str, at: Moment, now: Moment) -> None:
        memory = self._memory
        # The boot banner is redundant here, because every live line carries its boot id.
        if fact.signal == Notice.BOOT or xid_dedup.is_duplicate(memory.heard, fact.signal, fact.device, at):
            return
        if self._is_needless(fact):
            return
        stamp, process, historic = at.stamp, fact.process, self._is_history(at, now)
        boots = memory.node.timeline.boots
        if at.boot == now.boot:
            process = process and self._owners.complete(process, at)
        elif now.boot in boots and at.boot not in boots:
            # This line of an earlier boot arrived late. With its boot id, the engine would see a reboot.
            stamp, historic = Stamp(at.wall), True
        raw = message[:MAX_RAW]
        self._engine.observe(
            Observation(
                fact.signal,
                stamp,
                raw,
                self._device(fact, at),
                memory.node.name,
                process,
                fact.detail,
                fact.place,
                gpu=fact.gpu,
                historic=historic,
                count=fact.count,
            )
        )

    def _device(self, fact: MessageFact, at: Moment) -> str | None:
        """Devices are named anew at each boot, so the aliases hold only in the boot of the last poll."""
        polled = self._memory.node.gauges.get("")
        if fact.device is None or polled is None or polled.boot != at.boot:
            return fact.device
        return aliases.device_of(self._engine.book, self._memory.known.aliases, fact.signal, fact.device)

    def _is_needless(self, fact: MessageFact) -> bool:
        """Fabric Manager's failure to start is no fault on a host that does not need it."""
        rule = self._engine.book.rules.get(fact.signal)
        fails_to_start = rule and rule.failure_class == "fabric_down"
        return bool(fails_to_start and self._fabric_log and not self._fabric_log.is_needed())

    def _is_history(self, at: Moment, now: Moment) -> bool:
        installed = self._memory.history_until
        if installed is None:
            return False
        if at.boot != installed.boot:
            return at.boot != now.boot
        # A diskless node is a first install at every boot, and a fault can come before the agent does.
        young = installed.uptime < seconds(self._engine.book.policy.grace_after_boot)
        return at.uptime < installed.uptime and not young
