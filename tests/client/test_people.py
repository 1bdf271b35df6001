"""Nodes' names, reopening, the all-clear, and what people write, through the command, the API and the pages."""

import time

import pytest
from msgspec.structs import replace

from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.auth.enrolment import Purpose, Token
from sentinel_aggregator.incidents import lifecycle
from sentinel_aggregator.queries import attempts
from sentinel_shared import wire
from sentinel_shared.vocabulary import Origin
from support.served import HOSTILE, rules, served


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with served(tmp_path_factory.mktemp("site")) as running:
        yield running


def notes(site, number):
    return [one["text"] for one in site.get(f"/incidents/{number}")["notes"]]


def join(site, key, node, token):
    request = wire.encode(wire.Join(node=node, token=token))
    return wire.decode_reply(site.core.receive(key, request, time.time()))


def join_token(site, name):
    return enrolment.create_token(site.core.store, Token(name, Purpose.JOIN, time.time()))


def test_the_all_clear_waits_for_every_expected_node(site, sentinel):
    site.node("seen1")
    assert "Nothing needs a person" in site.page("/")
    site.core.use(rules(), {"seen1": {"rack": "r1"}, "listed1": {"rack": "r1"}})
    assert isinstance(join(site, "new key", "enrolled1", join_token(site, "first")), wire.Ack)
    assert "2 expected nodes never reported" in site.page("/")
    assert "never seen: enrolled1,listed1" in sentinel("fleet")
    assert sentinel("nodes", "--state", "never_seen", "--hostlist") == "enrolled1,listed1\n"
    assert "never seen" in sentinel("nodes", "listed1")
    assert "has never enrolled" in sentinel("node", "listed1") and "never seen" in site.page("/nodes/listed1")
    for command in (["show"], ["rma", "open"]):
        assert "only a name in the inventory" in sentinel(*command, "listed1", status=2)
    sentinel("retire", "enrolled1", "--reason", "Never delivered.")
    site.core.use(rules(), {})
    assert "Nothing needs a person" in site.page("/")


def test_the_page_leads_to_an_approval_in_an_acknowledged_incident(tmp_path, monkeypatch):
    with served(tmp_path) as site:
        number = site.fault()
        site.post(f"/incidents/{number}/acknowledge")
        monkeypatch.setattr(attempts, "approvals", lambda fleet: {number: ()})
        page = site.page("/")
        assert "<h1>1 approval waits</h1>" in page and f'waits in <a href="/incidents/{number}">' in page
        assert site.get("/fleet")["approvals"] == [number]


def test_a_search_gives_no_all_clear(site, sentinel):
    node = site.incident(site.fault())["node"]
    assert "Nothing needs" not in site.page(f"/search?q=SN-{node}-0") + site.page("/?nodes=no-such-thing")
    assert "Nothing." not in sentinel("fleet", "no-such-thing")


def test_a_retired_node_is_not_healthy_and_an_old_token_does_not_bring_it_back(site, sentinel):
    node, old = site.node(), join_token(site, "old")
    assert site.http.post("/api/v1/retirements", json={"nodes": node}).status_code == 400
    sentinel("retire", node, "--reason", "Sold.")
    listed = sentinel("nodes", "--state", "retired", "-w", node)
    assert (
        "retired" in listed
        and "Sold." in listed
        and "healthy" not in listed + sentinel("node", node).splitlines()[0]
    )
    assert "sentinel retire --undo" in join(site, "key 1", node, old).reason
    assert isinstance(join(site, "key 2", node, join_token(site, "new")), wire.Ack)
    other = site.node()
    sentinel("retire", other, "--reason", "A mistake.")
    sentinel("retire", other, "--undo")
    assert isinstance(join(site, "key 3", other, old), wire.Ack)


def test_the_incident_of_a_silent_node_cannot_be_resolved(site, sentinel):
    node = site.node()
    with site.core.writing(time.time()) as fleet:
        fleet.due[Origin.LIVE, node] = 0
    site.core.tick(time.time())
    assert "nothing has been heard" in sentinel("resolve", node, "--did", "NONE", status=2)


def test_a_name_stands_for_the_one_open_incident_or_the_latest(site, sentinel):
    number = site.fault()
    node = site.incident(number)["node"]
    sentinel("ack", node)
    sentinel("resolve", node, "--did", "REBOOT_NODE")
    assert sentinel("show", node) == sentinel("show", f"#{number}")
    sentinel("reopen", node, "--note", "It is still slow.")
    assert (site.incident(number)["state"], notes(site, number)) == (
        "in_repair",
        ["Reopened. It is still slow."],
    )
    sentinel("drain", node, "--reason", "To look at it.", "--wait", "0s", status=1)
    assert "has 2 open incidents" in sentinel("ack", node, status=2)
    assert "has had no incident" in sentinel("ack", site.node(), status=2)
    assert "neither" in sentinel("ack", "../x", status=2)


def test_one_name_does_not_resolve_an_incident_of_many(site, sentinel):
    nodes = [site.node(cluster="many") for _ in range(2)]
    site.post("/drains", nodes=",".join(nodes), reason=HOSTILE, beyond_limit=True)
    assert "give its number" in sentinel("resolve", nodes[0], "--did", "NONE", status=2)
    assert "\x1b" not in sentinel("drains") + sentinel("show", nodes[0])
    assert "<script>alert" not in site.page("/maintenance") + site.page(f"/nodes/{nodes[0]}")


def test_a_note_follows_its_incident_through_merges(site, sentinel):
    first, second, third = site.fault(), site.fault(), site.fault()
    sentinel("note", first, "do NOT reboot")
    for old, new in ((first, second), (second, third)):
        with site.core.writing(time.time()) as fleet:
            fleet.put_incident(replace(fleet.incidents[new], began=fleet.incidents[old].began))
            lifecycle.merge(fleet, fleet.incidents[old], fleet.incidents[new], "they are alike")
    assert notes(site, third) == [f"do NOT reboot (on incident {first})"]
    assert "do NOT reboot" in sentinel("show", third) and "do NOT reboot" in site.page(f"/incidents/{third}")


@pytest.mark.parametrize(
    ("operation", "fields"),
    [
        ("note", {"note": "Seen."}),
        ("acknowledge", {"note": "Seen."}),
        ("repair", {"note": "Seen."}),
        ("assign", {"to": "ann"}),
        ("snooze", {"duration": "1h"}),
        ("resolve", {"did": "NONE", "note": "Seen."}),
    ],
)
def test_a_double_tap_works_once_and_says_so_twice(site, operation, fields):
    number = site.fault()
    assert [site.submit(f"/incidents/{number}/{operation}", **fields).status_code for _ in range(2)] == [
        303,
        303,
    ]
    assert sum(bool(one["by"]) for one in site.get(f"/incidents/{number}")["timeline"]) == 1


def test_a_double_tap_plans_and_ends_one_maintenance(site):
    asked = {"nodes": site.node(), "duration": "1h", "reason": "Fans."}
    (number,) = {site.post("/maintenance", **asked)["id"] for _ in range(2)}
    assert [site.submit(f"/maintenance/{number}/end").status_code for _ in range(2)] == [303, 303]
