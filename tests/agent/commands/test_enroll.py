"""How `enroll` takes its token, and which names it will not offer."""

import io
import json
import os

import pytest
import zmq

from sentinel_agent.commands import enroll
from sentinel_agent.commands.cli import main
from sentinel_shared import credentials, wire

TOKEN = credentials.JoinToken(("tcp://127.0.0.1:1",), zmq.curve_keypair()[0].decode(), "secret").text()


@pytest.fixture
def offered(monkeypatch):
    requests = []

    class Welcoming:
        def __init__(self, key):
            self.ask = lambda request, timeout: requests.append(request)
            self.close = lambda: None

    monkeypatch.setattr(enroll, "Channel", Welcoming)
    return requests


@pytest.fixture
def piped(tmp_path, monkeypatch):
    def run(content, host="gpu-a01.example.org", settings=""):
        (tmp_path / "agent.toml").write_text(f"state = {json.dumps(str(tmp_path))}\n{settings}")
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
        monkeypatch.setattr(os, "uname", lambda: os.uname_result(("Linux", host, "", "", "")))
        return main(["enroll", "--token-file", "-", "--config", str(tmp_path / "agent.toml")])

    return run


@pytest.mark.parametrize(
    "text",
    [TOKEN, f"\ufeff{TOKEN}\r\n", f'"{TOKEN[:40]}\n  {TOKEN[40:]}"\n'],
    ids=["bare", "windows", "wrapped"],
)
def test_a_token_may_come_on_standard_input(piped, offered, text):
    assert piped(text.encode()) == 0
    assert offered == [wire.Join(node="gpu-a01", token="secret")]


@pytest.mark.parametrize(
    "content", [b"", b"\xff" * 100, b"A" * (1 << 20)], ids=["empty", "binary", "endless"]
)
def test_other_input_is_refused_before_a_key_is_made(piped, offered, capsys, tmp_path, content):
    assert piped(content) == 2
    assert "not a whole join token" in capsys.readouterr().err
    assert not offered and not list(tmp_path.glob("node.*"))


def test_a_host_with_no_name_yet_does_not_enrol_as_localhost(piped, offered, capsys):
    assert piped(TOKEN.encode(), host="localhost.localdomain") == 2
    assert "no name yet" in capsys.readouterr().err
    assert piped(TOKEN.encode(), host="localhost", settings='node = "localhost"') == 0
    assert [request.node for request in offered] == ["localhost"]


def test_the_aggregators_own_user_finds_the_services_state_and_others_have_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 996)
    monkeypatch.setattr(credentials, "_SERVICE_HOME", tmp_path / "service")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert credentials.aggregator_home() == tmp_path / "sentinel-aggregator"
    (tmp_path / "service").mkdir()
    assert credentials.aggregator_home() == tmp_path / "service"
