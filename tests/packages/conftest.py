import shutil
from pathlib import Path

import pytest

from packages.machine import Root

DIST = Path(__file__).parents[2] / "dist"


@pytest.fixture(scope="session")
def built():
    """Finds the newest file of `make packages` that fits a pattern."""

    def find(pattern):
        found = sorted(DIST.glob(pattern), key=lambda path: path.stat().st_mtime)
        assert found, f"there is no dist/{pattern}; `make packages` builds it"
        return found[-1]

    return find


@pytest.fixture
def root(tmp_path):
    yield Root(tmp_path / "root")
    shutil.rmtree(tmp_path / "root")
