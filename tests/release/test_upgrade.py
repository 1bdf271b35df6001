"""What commit 877214b wrote opens whole. Expected values are that commit's own answers; see README.md."""

import gzip
import json
import subprocess
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from sentinel_agent.delivery.channel import Channel
from sentinel_aggregator.app import cli
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import FILE_NAME, Store
from sentinel_shared.credentials import read_credentials
from sentinel_shared.downtime import Entry
from sentinel_simulator.standin.gpus import Row, build
from sentinel_simulator.standin.host import Host, eventually
from sentinel_simulator.standin.processes import Aggregator
from support.kept import assert_kept, pick

RELEASE = Path(__file__).with_name("877214b")


def read(name):
    return gzip.decompress((RELEASE / f"{name}.gz").read_bytes())


SAID = json.loads(read("said.json"))
CENTRE, AGENT, TOKENS = SAID["aggregator"], SAID["agent"], SAID["throwaway_tokens"]
OPEN = {one["id"] for one in AGENT["findings"]}


def unpack(name, folder):
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-x", "--no-same-owner", "-C", folder], input=read(f"{name}.tar"), check=True)


def rows(export):
    found = (json.loads(line) for line in export.splitlines())
    return {
        (row["table"], row.get("id") or row.get("position") or row["key"]): row
        for row in found
        if "table" in row
    }


def administer(centre, *arguments):
    assert cli.main([*arguments, "--config", str(centre.config)]) == 0


def import_export(centre):
    """As the manual says: import, and copy server.key."""
    old = centre.state.with_name("old")
    unpack("aggregator-state", old)
    (old / "export.jsonl").write_bytes(read("export.jsonl"))
    centre.state.mkdir(mode=0o700)
    (old / "server.key").rename(centre.state / "server.key")
    administer(centre, "import", str(old / "export.jsonl"))


def old_node(folder, centre, library):
    """The node has rebooted, because its old boot's uptimes mean nothing on this machine."""
    host = Host(folder, library, journal=False, node="gpu2", poll="0.2s")
    unpack("agent-state", host.state)
    key = host.state / "node.key"
    if centre:
        key.write_text(json.dumps(json.loads(key.read_text()) | {"endpoints": [centre.endpoint]}))
    else:
        key.unlink()
    return host


def assert_has_its_downtime(centre):
    """gpu1 was out from its fault until our attempt returned it, and gpu2 has been out since its fault."""
    began = {one["incident"]["id"]: one["incident"]["began"] for one in CENTRE["incidents"]}
    (returned,) = (one["deeds"][-1]["ended"] for one in CENTRE["attempts"] if one["node"] == "gpu1")
    with closing(Store(centre.state / FILE_NAME)) as store:
        first = [one for one in store.records(tables.downtime, Entry) if one.node == "gpu1" and one.failure]
    assert (first[0].at, first[0].out.incident, first[0].gpus) == (began[2], 2, 8)
    assert (first[-1].at, first[-1].out) == (returned, None)
    assert centre.get("/nodes/gpu2")["row"]["out_since"] == began[3]


def assert_finds_what_it_held(centre):
    for old in CENTRE["incidents"]:
        number, origin = old["incident"]["id"], old["incident"]["origin"]
        known = [one[name] for one in old["findings"]["items"] for name in ("title", "node", "serial")]
        for text in filter(None, [*known, *(one["text"] for one in old["timeline"] if one["by"])]):
            found = centre.get("/search", q='"{}"'.format(text.replace('"', " ")), origin=origin)["incidents"]
            assert number in [one["id"] for one in found["items"]], text
    assert [one["name"] for one in centre.get("/search", q="gpu2", origin="live")["nodes"]["items"]] == [
        "gpu2"
    ]


def assert_serves_what_it_held(centre):
    """Only what does not change with time is compared: a probation ends, and old windows are dropped."""
    for old in CENTRE["incidents"]:
        incident = old["incident"]
        new = centre.get(f"/incidents/{incident['id']}")
        lasting = ("origin", "title", "judgement", "began", "node", "device", "finding", "assignee")
        state = ("state",) * (incident["state"] == "acknowledged")
        assert_kept(pick(incident, *lasting, *state), new["incident"])
        assert_kept(pick(old, "window", "findings"), new)
        assert {one["text"] for one in old["timeline"]} <= {one["text"] for one in new["timeline"]}
    attempts = {one["id"]: one for one in centre.get("/attempts", state="all")["items"]}
    for old in CENTRE["attempts"]:
        assert_kept(pick(old, "key", "node", "incident", "action", "plan"), attempts[old["id"]])
        assert_kept(old["deeds"], attempts[old["id"]]["deeds"][: len(old["deeds"])])
    assert_has_its_downtime(centre)
    assert_finds_what_it_held(centre)
    assert_kept(CENTRE["maintenance"], centre.get("/maintenance"))
    assert_kept(CENTRE["stopped"], centre.get("/automation")["stopped"])

    def note_as(role):
        headers = {"authorization": f"Bearer {TOKENS[role]}"}
        return centre.http.post("/api/v1/incidents/1/note", json={"note": role}, headers=headers).status_code

    assert (note_as("viewer"), note_as("operator")) == (403, 200)


def open_on_node(centre):
    return {one["finding"] for one in centre.get("/nodes/gpu2")["faults"] if not one["closing"]}


@pytest.mark.parametrize("kind", ["store", "export", pytest.param("postgres", marks=pytest.mark.system)])
def test_every_stored_record_is_read_as_it_was_written(kind, tmp_path, capsys, request):
    database = kind == "postgres" and request.getfixturevalue("postgres").database()
    centre = Aggregator(tmp_path, f'postgres.url = "{database}"' if database else "")
    if kind == "store":
        unpack("aggregator-state", centre.state)
    else:
        import_export(centre)
    capsys.readouterr()
    administer(centre, "export")
    old, new = rows(read("export.jsonl")), rows(capsys.readouterr().out)
    kept = {"incidents", "findings", "windows", "attempts", "changes", "keys", "tokens", "maintenance"}
    assert kept <= {table for table, _ in old}
    assert_kept(old, new)
    for listing in ("keys", "tokens"):
        administer(centre, listing, "list", "--json")
        assert_kept(CENTRE[listing], json.loads(capsys.readouterr().out))


def test_the_store_is_served_and_the_agent_delivers_what_it_had_not_sent(tmp_path):
    centre = Aggregator(tmp_path / "centre")
    unpack("aggregator-state", centre.state)
    # An empty library hides the real one, so no reading can clear a finding.
    (tmp_path / "libnvidia-ml.so.1").touch()
    with centre, old_node(tmp_path / "node", centre, tmp_path) as host:
        assert_serves_what_it_held(centre)
        assert centre.http.get("/api/v1/attempts/1/output/evidence").text == CENTRE["evidence"]

        look = json.loads(host.run("status", "--json").stdout)
        assert (look["level"], look["uplink"]["backlog"]) == (AGENT["level"], AGENT["uplink"]["backlog"])
        assert len(OPEN - open_on_node(centre)) == AGENT["uplink"]["backlog"] == 1
        host.start()
        status = json.loads(msgspec.json.encode(host.until()))
        assert {one["name"]: one["state"] for one in status["sources"]}["state"] == "ok"
        assert_kept([pick(one, "gpu") for one in AGENT["gpus"]], status["gpus"])
        found = {one["id"]: one for one in status["findings"]}
        for old in AGENT["findings"]:
            assert_kept(pick(old, "device", "first", "last", "occurrences", "evidence"), found[old["id"]])
            assert_kept(pick(old["verdict"], "action", "drain", "rule"), found[old["id"]]["verdict"])
        eventually(lambda: open_on_node(centre) >= OPEN)


def test_an_imported_export_is_served_and_an_old_agents_messages_are_taken(tmp_path):
    centre = Aggregator(tmp_path / "centre")
    import_export(centre)
    messages = msgspec.msgpack.decode(read("wire.msgpack"))
    with centre, old_node(tmp_path / "node", centre, None) as host:
        assert_serves_what_it_held(centre)
        assert not open_on_node(centre) >= OPEN
        with closing(Channel(read_credentials(host.state / "node.key"))) as channel:
            channel.socket.sndtimeo = channel.socket.rcvtimeo = 30_000
            for kind in ("join", "windows", "heartbeat"):
                channel.socket.send(messages[kind])
                reply = msgspec.msgpack.decode(channel.socket.recv())
                asked = msgspec.msgpack.decode(messages[kind])
                assert_kept({"kind": "ack", "request": asked["request"], "bad": []}, reply)
                assert isinstance(reply["epoch"], str)
        assert open_on_node(centre) >= OPEN
        assert_kept(asked["heartbeat"], centre.get("/nodes/gpu2")["record"]["heartbeat"])


@pytest.mark.system
def test_the_agents_baselines_still_catch_a_narrow_link_and_a_missing_gpu(tmp_path):
    with old_node(tmp_path / "node", None, build(tmp_path / "library")) as host:
        host.gpus.set(3, Row.WIDTH, 8)
        host.gpus.set(3, Row.UTILIZATION, 90)
        host.gpus.set(7, Row.PRESENT, 0)
        host.start()

        def signals(status):
            return {(one.signal, one.device) for finding in status.findings for one in finding.evidence}

        assert SAID["worn"]
        host.until(lambda status: signals(status) >= {*map(tuple, SAID["worn"])})
