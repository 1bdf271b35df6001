from contextlib import ExitStack

import pytest

from sentinel_simulator.standin.gpus import build
from sentinel_simulator.standin.host import Host


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return build(tmp_path_factory.mktemp("library"))


@pytest.fixture
def make_host(tmp_path, library):
    """A host with real journal files and eight stand-in GPUs, polled fifty times as fast as usual."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            Host(tmp_path / "host", library, **{"poll": "0.2s", **settings})
        )


@pytest.fixture
def host(make_host):
    return make_host()
