"""Builds the record of one launch from its attempts, and sends it to the agent."""

import secrets
import threading
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from sentinel_launch.child import shell_status
from sentinel_launch.engine_log import EngineLog
from sentinel_launch.identity import LaunchContext
from sentinel_launch.link import AgentLink
from sentinel_shared.errors import Refusal
from sentinel_shared.failures import Failure, ProviderRole
from sentinel_shared.launch.kinds import effects_of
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
    """For each attempt, call `begin`, then `read` for each line of output, and then `end`."""

    def __init__(
        self,
        context: LaunchContext,
        book: Rulebook,
        link: AgentLink,
        min_concurrency: float | None,
        say: Callable[[str], None],
    ) -> None:
        self._context, self._book, self._link, self._say = context, book, link, say
        self._min_concurrency = min_concurrency
        self._id, self._sequence = secrets.token_hex(16), 0
        self.attempts: list[LaunchAttempt] = []
        self.record: Launch | None = None
        self._applied: tuple[LaunchRemedy, ...] = ()
        self._began, self._ready_after = 0.0, 0.0
        self._announcing: threading.Thread | None = None
        # Why the last record did not reach the aggregator, if it did not.
        self.delivery_problem: str | None = None
        self.log = self._new_log()

    def begin(self, applied: Sequence[LaunchRemedy]) -> None:
        self.log, self._applied = self._new_log(), tuple(applied)
        self._began, self._announcing = time.monotonic(), None

    def read(self, line: str) -> None:
        self.log.read(line)
        if not self._announcing and self.log.classifier.ready:
            self._ready_after = time.monotonic() - self._began
            # Report now, since a server may run for weeks. A thread does it, so that output is not delayed.
            self._announcing = threading.Thread(target=self._announce, daemon=True)
            self._announcing.start()

    def end(self, status: int, stopped: bool) -> LaunchAttempt:
        ran, ready = time.monotonic() - self._began, self._announcing is not None
        if self._announcing:
            self._announcing.join()
        found = self.log.classifier.failure()
        # vLLM's server can exit 0 when its engine dies, and can hang until stopped when a worker has failed.
        died = found is not None and self._context.request.serves
        failed = bool(found and found.rule and not ready) if stopped else status != 0 or died
        ending = LaunchEnding.FAILED if failed else LaunchEnding.STOPPED if stopped else LaunchEnding.FINISHED
        attempt = replace(
            self._serving() if ready else LaunchAttempt(ending, False, round(ran, 3), applied=self._applied),
            ending=ending,
            served=round(ran - self._ready_after, 3) if ready else 0.0,
            status=shell_status(status),
            failure=self._failure(found, status) if failed else None,
        )
        self.attempts.append(attempt)
        self._send(self.attempts)
        return attempt

    def _new_log(self) -> EngineLog:
        context = self._context
        return EngineLog(
            self._book, context.request.secrets, context.packages.vllm, context.artifact(None).provider
        )

    def _serving(self) -> LaunchAttempt:
        unmet = tuple(self._context.unmet(self.log, self._min_concurrency))
        return LaunchAttempt(
            LaunchEnding.SERVING, True, round(self._ready_after, 3), applied=self._applied, unmet=unmet
        )

    def _announce(self) -> None:
        attempt = self._serving()
        for way in attempt.unmet:
            self._say(f"The engine is ready, but {way}. No fix is credited with this launch.")
        self._send([*self.attempts, attempt])

    def _failure(self, found: Failure | None, status: int) -> LaunchFailure:
        masked, reached = self._context.request.secrets.masked, self.log.reached
        if found is None:
            how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            return LaunchFailure(
                "no-error", f"The command {how}, and its output shows no error.", reached, cause_missing=True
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
        context, log, last = self._context, self.log, attempts[-1]
        self._sequence += 1
        artifact = context.artifact(log)
        target, topology = context.target(artifact, log), context.topology(log)
        launch = Launch(self._id, self._sequence, target, context.request.options, tuple(attempts), topology)
        options = launch.options_of(last)
        sizes = {"DP": topology.data, "PP": topology.pipeline, "TP": topology.tensor}
        refused = last.failure and effects_of(last.failure, self._book).provider is ProviderRole.REFUSED
        self.record = replace(
            launch,
            provider=context.sanitized(artifact.provider),
            provider_answered=log.provider_answered or bool(refused),
            concurrency=log.concurrency,
            execution=context.execution(target, options, log),
            profiles=log.memory.profiles(sizes, options.get(_ESTIMATES) != "0"),
        )
        try:
            sent = self._link.report(self.record)
            self.delivery_problem = (
                None if sent else "The agent keeps this launch's record until the aggregator answers."
            )
        except Refusal as error:
            self.delivery_problem = f"This launch is not recorded: {error}."
