"""`sentinel acceptance`, `waiting` and `waive`, and the same on the pages. No policy runs here."""

import json
from contextlib import closing

import pytest
from msgspec.structs import replace

from sentinel_aggregator.auth.enrolment import Purpose
from sentinel_aggregator.config import clusters
from sentinel_shared.repair import Mode
from support.served import HOSTILE, Site, words

ACCEPTING = clusters.Cluster(
    clusters.Slurm(), mode=Mode.ASK, tests=clusters.Tests(acceptance=clusters.Acceptance())
)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("clearance"))
    site.settings = replace(site.settings, clusters={"default": ACCEPTING})
    for name in ("new1", "new2", "broken", "old"):
        site.node(name)
    site.node("elsewhere", cluster="other")
    with closing(site.core.store), site.http, site.server:
        site.start()
        yield site


@pytest.fixture
def sentinel(sentinel):
    return lambda *arguments, **options: " ".join(sentinel(*arguments, **options).split())


def test_held_nodes_show_everywhere_until_a_person_waives_their_tests(site, sentinel):
    available = site.get("/fleet")["gpus_available"]
    sentinel("acceptance", "new[1-2]", "--hold")
    assert site.get("/fleet")["gpus_available"] == available - 6
    assert "new[1-2] acceptance" in sentinel("fleet") and "Not yet accepted" in sentinel("node", "new1")
    assert [one["nodes"] for one in json.loads(sentinel("waiting", "-w", "new1", "--json"))["items"]] == [
        "new1"
    ]
    assert "not yet accepted" in words(site.page("/")) and "Waive the tests of new1" in site.page(
        "/nodes/new1"
    )

    viewer = {"authorization": f"Bearer {site.token('guest', Purpose.VIEWER)}"}
    assert "Waive" not in site.http.get("/nodes/new1", headers=viewer).text
    for path in ("/api/v1/waivers", "/api/v1/acceptance"):
        assert site.http.post(path, json={"nodes": "new1", "reason": "x"}, headers=viewer).status_code == 403

    assert site.submit("/waivers", nodes="new1", reason=HOSTILE, origin="live").status_code == 303
    assert "<script>alert" not in site.page("/nodes/new1")
    report = sentinel("acceptance", "new[1-2],old", "--report")
    assert "Not accepted: new2 Let through: new1" in report and "old:" not in report
    assert "Waived the tests of new2." in sentinel("waive", "new[1-2]", "--reason", "Needed.")
    assert site.get("/fleet")["gpus_available"] == available


def test_what_cannot_be_done_is_refused_with_its_cause(site, sentinel):
    sentinel("acceptance", "broken", "--hold")
    site.fault("broken")
    assert "a fault drains broken" in sentinel("waive", "broken", "--reason", "Needed.", status=2)
    assert "[clusters.other.tests.acceptance]" in sentinel("acceptance", "elsewhere", "--hold", status=2)
    assert "no such node: typo" in sentinel("acceptance", "old,typo", "--hold", status=2)
    assert "has been held" in sentinel("acceptance", "old", "--report", status=2)
