"""Runs the model's worker on a thread of its own, if the settings name a model."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sentinel_aggregator.config.model import Model
from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.knowledge.base import KnowledgeBase
from sentinel_aggregator.synthesis import loading
from sentinel_aggregator.synthesis.consultation import ModelCall
from sentinel_aggregator.synthesis.prompt import ModelQuestion
from sentinel_aggregator.synthesis.queries import PART
from sentinel_aggregator.synthesis.worker import Worker
from sentinel_shared.errors import Refusal
from sentinel_shared.heartbeat import SourceHealth, SourceState
from sentinel_shared.terminal import explain

log = logging.getLogger(__name__)

# Seconds to wait when no call is due, and after an internal failure such as a full disk.
_IDLE, _AFTER_FAILURE = 0.5, 10.0

# Lower-priority work for the model, run only while no incident waits. It returns True if it did any.
BackgroundWork = Callable[[Callable[[ModelQuestion], ModelCall]], bool]


def check(model: Model) -> None:
    """Checks that the key can be read and the provider can be created. It does not call the model."""
    if model.enabled:
        loading.load(model)


@contextmanager
def running(
    core: CoreWriter,
    settings: AggregatorSettings,
    base: KnowledgeBase,
    aside: BackgroundWork = lambda _: False,
) -> Iterator[None]:
    stop = threading.Event()
    if settings.model.enabled:
        threading.Thread(
            target=_work, args=(core, settings.model, base, aside, stop), name=PART, daemon=True
        ).start()
    try:
        yield
    finally:
        # Shutdown does not wait for a call in progress. The call is repeated after the next start.
        stop.set()


def _work(
    core: CoreWriter, model: Model, base: KnowledgeBase, aside: BackgroundWork, stop: threading.Event
) -> None:
    """The provider is created on this thread, so that a slow or broken one cannot delay the start."""
    worker, last = None, ""
    while not stop.is_set():
        try:
            worker = worker or Worker(core, model, base, core.now)
            if not (worker.step() or aside(worker.call_aside)):
                stop.wait(_IDLE)
        except Exception as error:
            expected = isinstance(error, (Refusal, OSError))
            cause = explain(error) if expected else type(error).__name__
            if cause != last and not stop.is_set():
                log.error("The model is not being asked: %s", cause, exc_info=not expected)
            last = cause
            detail = f"The model is not being asked: {cause[:900]}"
            core.parts[PART] = SourceHealth(PART, SourceState.DEGRADED, detail)
            stop.wait(_AFTER_FAILURE)
