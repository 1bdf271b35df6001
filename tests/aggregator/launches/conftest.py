import pytest

from sentinel_aggregator.ingest.core import Core
from sentinel_aggregator.store.database import Store
from support.centre import RULES, START
from support.launching import Desk


@pytest.fixture
def core():
    return Core(Store(None), RULES, {}, START)


@pytest.fixture
def desk(core):
    return Desk(core)
