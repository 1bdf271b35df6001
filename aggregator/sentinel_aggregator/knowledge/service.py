"""Runs the learner in a thread of the aggregator. `Learner.catch_up` does the same work with no thread."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from apscheduler.schedulers.base import BaseScheduler
from sqlalchemy.exc import SQLAlchemyError

from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.ingest.access import CoreReader, CoreWriter
from sentinel_aggregator.knowledge.base import KnowledgeBase
from sentinel_aggregator.knowledge.learning import Learner
from sentinel_aggregator.knowledge.link import GraphProcess, GraphUnavailable
from sentinel_shared.backoff import Backoff
from sentinel_shared.durations import seconds
from sentinel_shared.heartbeat import SourceHealth, SourceState
from sentinel_shared.terminal import counted

log = logging.getLogger(__name__)

PART = "graph"
# The pause between reads of the change log, and the longest that it grows to after failures.
_PAUSE, _LONGEST_PAUSE = 0.25, 60.0
# In a storm, learning gets this share of the CPU time. It never stops, because a storm can last long.
_SHARE_IN_A_STORM, _LONGEST_REST = 0.02, 10.0


def pause_during_storm(core: CoreReader, began: float) -> float:
    """Returns how long to sleep, after work that began at this `thread_time`, so that ingest keeps up."""
    worked = time.thread_time() - began
    # While the store is down the fleet cannot be read, and ingest is not busy either.
    with suppress(SQLAlchemyError), core.reading(core.now()) as fleet:
        if fleet.in_storm:
            return min(worked / _SHARE_IN_A_STORM, _LONGEST_REST)
    return 0.0


@contextmanager
def running(
    core: CoreWriter, settings: AggregatorSettings, scheduler: BaseScheduler
) -> Iterator[KnowledgeBase]:
    site = Path(settings.rules) if settings.rules else None
    learner = Learner(core, settings.knowledge, GraphProcess(settings.home), site)

    def report(trouble: str | None) -> None:
        skipped = learner.graph.progress.skipped + core.counts["cases skipped"]
        lost = f"{counted(skipped, 'record')} could not be read as a case" if skipped else ""
        state = SourceState.BLIND if trouble else SourceState.DEGRADED if lost else SourceState.OK
        core.parts[PART] = SourceHealth(PART, state, (trouble or lost)[:1000])

    def follow() -> None:
        pause, failures = 0.0, 0
        while not stop.wait(pause):
            try:
                began = time.thread_time()
                more = learner.step(core.now())
                pause, failures = max(0.0 if more else _PAUSE, pause_during_storm(core, began)), 0
                report(None)
            except Exception as error:
                if not stop.is_set():
                    log.error(
                        "Learning is held up: %s", error, exc_info=not isinstance(error, GraphUnavailable)
                    )
                report(f"{error}")
                pause, failures = Backoff(_PAUSE, _LONGEST_PAUSE).pause(failures), failures + 1

    def review() -> None:
        with suppress(GraphUnavailable):  # it is reported already, and the next round tries again
            learner.review(core.now())

    stop = threading.Event()
    learner.graph.on_trouble = report
    report(learner.graph.trouble)
    scheduler.add_job(review, "interval", seconds=seconds(settings.knowledge.rules_every), name="candidates")
    thread = threading.Thread(target=follow, name="learning", daemon=True)
    thread.start()
    try:
        yield learner.base
    finally:
        stop.set()
        learner.close()
        thread.join()
