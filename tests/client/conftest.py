import pytest

from sentinel_client.cli import main


@pytest.fixture
def sentinel(site, capsys, monkeypatch):
    """Runs the command against the module's `site`, checks its status, and returns its output or its error."""
    monkeypatch.setenv("SENTINEL_URL", site.url)
    monkeypatch.delenv("SENTINEL_TOKEN", raising=False)

    def run(*arguments, status=0):
        returned, printed = main([*map(str, arguments)]), capsys.readouterr()
        assert returned == status, printed.err
        return printed.err if status == 2 else printed.out + printed.err

    return run
