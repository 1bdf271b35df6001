"""Keeps the record of one launch as its attempts go, and sends it to the agent."""

import secrets
import threading
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from sentinel_launch.boot_log import BootLog
from sentinel_launch.child import shell_status
from sentinel_launch.identity import Setting
from sentinel_launch.link import AgentLink
from sentinel_shared.errors import Refusal
from sentinel_shared.failures import Failure
from sentinel_shared.launch.kinds import GATED
from sentinel_shared.launch.records import (
    MAX_EVIDENCE,
    MAX_LINE,
    Launch,
    LaunchAttempt,
    LaunchEnding,
    LaunchFailure,
    LaunchRemedy,
)
from sentinel_shared.rulebook import Rulebook

_ESTIMATES = "VLLM_MEMORY_PROFILER_ESTIMATE_CUDAGRAPHS"


class LaunchJournal:
    """`begin`, `read` for each line, and `end`, once for each attempt."""

    def __init__(
        self,
        setting: Setting,
        book: Rulebook,
        link: AgentLink,
        min_concurrency: float | None,
        say: Callable[[str], None],
    ) -> None:
        self._setting, self._book, self._link, self._say = setting, book, link, say
        self._min_concurrency = min_concurrency
        self._id, self._sequence = secrets.token_hex(16), 0
        self.attempts: list[LaunchAttempt] = []
        self.record: Launch | None = None
        self._applied: tuple[LaunchRemedy, ...] = ()
        self._began, self._ready_after = 0.0, 0.0
        self._announcing: threading.Thread | None = None
        # Why the last record did not reach the aggregator, if it did not.
        self.trouble: str | None = None
        self.log = self._new_log()

    def begin(self, applied: Sequence[LaunchRemedy]) -> None:
        self.log, self._applied = self._new_log(), tuple(applied)
        self._began, self._announcing = time.monotonic(), None

    def read(self, line: str) -> None:
        self.log.read(line)
        if not self._announcing and self.log.classifier.ready:
            self._ready_after = time.monotonic() - self._began
            # A server may run for weeks, and be killed with us. Its output must not wait for the agent.
            self._announcing = threading.Thread(target=self._announce, daemon=True)
            self._announcing.start()

    def end(self, status: int, stopped: bool) -> LaunchAttempt:
        ran, ready = time.monotonic() - self._began, self._announcing is not None
        if self._announcing:
            self._announcing.join()
        found = self.log.classifier.failure()
        # vLLM's server can exit 0 when its engine dies, and can hang until stopped when a worker has failed.
        died = found is not None and self._setting.request.serves
        failed = bool(found and found.rule and not ready) if stopped else status != 0 or died
        attempt = replace(
            self._serving()
            if ready
            else LaunchAttempt(LaunchEnding.SERVING, False, round(ran, 3), applied=self._applied),
            ending=LaunchEnding.FAILED
            if failed
            else LaunchEnding.STOPPED
            if stopped
            else LaunchEnding.FINISHED,
            served=round(ran - self._ready_after, 3) if ready else 0.0,
            status=shell_status(status),
            failure=self._failure(found, status) if failed else None,
        )
        self.attempts.append(attempt)
        self._send(self.attempts)
        return attempt

    def _new_log(self) -> BootLog:
        setting = self._setting
        return BootLog(
            self._book, setting.request.secrets, setting.packages.vllm, setting.artifact(None).provider
        )

    def _serving(self) -> LaunchAttempt:
        unmet = tuple(self._setting.unmet(self.log, self._min_concurrency))
        return LaunchAttempt(
            LaunchEnding.SERVING, True, round(self._ready_after, 3), applied=self._applied, unmet=unmet
        )

    def _announce(self) -> None:
        attempt = self._serving()
        for way in attempt.unmet:
            self._say(f"The engine is ready, but {way}. No fix is credited with this boot.")
        self._send([*self.attempts, attempt])

    def _failure(self, found: Failure | None, status: int) -> LaunchFailure:
        masked, reached = self._setting.request.secrets.masked, self.log.reached
        if found is None:
            how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            return LaunchFailure(
                "no-error", f"It {how}, and its output shows no error.", reached, cause_missing=True
            )
        return LaunchFailure(
            found.failure_class or found.fingerprint,
            masked(found.message, MAX_LINE),
            found.layer or reached,
            found.fingerprint,
            found.rule,
            tuple(masked(line, MAX_LINE) for line in found.evidence[:MAX_EVIDENCE]),
            dict([(name, value) for name, value in found.numbers.items() if value < 1e12][:16]),
            found.cause_missing,
        )

    def _send(self, attempts: Sequence[LaunchAttempt]) -> None:
        setting, log, last = self._setting, self.log, attempts[-1]
        self._sequence += 1
        artifact = setting.artifact(log)
        target, topology = setting.target(artifact, log), setting.topology(log)
        launch = Launch(self._id, self._sequence, target, setting.request.options, tuple(attempts), topology)
        options = launch.options_of(last)
        sizes = {"DP": topology.data, "PP": topology.pipeline, "TP": topology.tensor}
        self.record = replace(
            launch,
            provider=setting.word(artifact.provider),
            provider_answered=log.provider_answered or bool(last.failure and last.failure.name == GATED),
            concurrency=log.concurrency,
            execution=setting.execution(target, options, log),
            profiles=log.memory.profiles(sizes, options.get(_ESTIMATES) != "0"),
        )
        try:
            sent = self._link.report(self.record)
            self.trouble = (
                None if sent else "The agent keeps this launch's record until the aggregator answers."
            )
        except Refusal as error:
            self.trouble = f"This launch is not recorded: {error}."
