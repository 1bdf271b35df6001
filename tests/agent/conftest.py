import pytest

from sentinel_shared.rulebook import Rulebook
from sentinel_simulator.standin.host import Host


@pytest.fixture(scope="session")
def book():
    return Rulebook()


@pytest.fixture
def host(tmp_path):
    """A host with a kernel log and no NVML. An empty library hides the real one, if this machine has it."""
    (tmp_path / "libnvidia-ml.so.1").touch()
    with Host(tmp_path / "host", library=tmp_path, journal=False, poll="0.2s", heartbeat="0.3s") as host:
        yield host
