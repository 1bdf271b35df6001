import pytest

from support.served import served


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Shared by a module's tests, each of which makes the nodes that it changes."""
    with served(tmp_path_factory.mktemp("site")) as running:
        yield running
