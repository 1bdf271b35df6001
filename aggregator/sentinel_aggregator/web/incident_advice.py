"""Gathers the graph's and the model's advice for an incident's page. Neither can delay or break the page."""

import logging
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct

from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.knowledge.base import KnowledgeBase
from sentinel_aggregator.synthesis import queries
from sentinel_shared.errors import Refusal
from sentinel_shared.knowledge import Advice
from sentinel_shared.synthesis import Latest

log = logging.getLogger(__name__)

# Seconds to wait for the graph: when a person loads the page, and when an open page refreshes itself.
LOAD_TIMEOUT, REFRESH_TIMEOUT = 0.15, 2.0

_pool = ThreadPoolExecutor(4, "incident-advice")


class IncidentAdvice(Struct, frozen=True):
    advice: Advice | None
    why_no_advice: str
    model: Latest


def gather(
    core: CoreReader, settings: AggregatorSettings, base: KnowledgeBase, number: int, timeout: float
) -> IncidentAdvice:
    now = core.now()
    asked = _pool.submit(base.advice, number, now)
    try:
        model = queries.latest(core, settings.model, number, now)
    except Exception:
        log.exception("The synthesis of incident %d could not be read", number)
        model = Latest(settings.model.enabled, None, "Its answer could not be read; the log says why.")
    try:
        return IncidentAdvice(asked.result(timeout), "", model)
    except TimeoutError:
        asked.cancel()
        return IncidentAdvice(None, "the graph has not answered yet", model)
    except Refusal as error:
        return IncidentAdvice(None, str(error), model)
    except Exception:
        log.exception("The graph failed on incident %d", number)
        return IncidentAdvice(None, "the graph failed; the log says why", model)
