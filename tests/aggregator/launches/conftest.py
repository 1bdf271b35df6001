import pytest

from centre import RULES, START
from launching import Desk
from sentinel_aggregator.core import Core
from sentinel_aggregator.store.database import Store


@pytest.fixture
def core():
    return Core(Store(None), RULES, {}, START)


@pytest.fixture
def desk(core):
    return Desk(core)
