from collections.abc import Iterator
from contextlib import contextmanager

from sentinel_aggregator.core import Core
from sentinel_aggregator.knowledge.base import KnowledgeBase
from sentinel_aggregator.settings import Settings


@contextmanager
def running(core: Core, settings: Settings, base: KnowledgeBase) -> Iterator[None]:
    yield
