from collections.abc import Iterator
from contextlib import contextmanager

from apscheduler.schedulers.base import BaseScheduler

from sentinel_aggregator.core import Core
from sentinel_aggregator.settings import Settings


@contextmanager
def running(core: Core, settings: Settings, scheduler: BaseScheduler) -> Iterator[None]:
    yield
