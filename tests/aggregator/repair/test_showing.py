"""Attempts on the pages, in the API and in `sentinel`, with the real service of repair behind them."""

import json
import sys

import pytest
from apscheduler.schedulers.background import BackgroundScheduler
from msgspec.structs import replace

from reporting import eventually
from sentinel_aggregator.enrolment import Purpose
from sentinel_aggregator.repair import service
from sentinel_aggregator.repair.scheduler import Standing, Unreachable
from sentinel_aggregator.repair.settings import Cluster
from sentinel_client.cli import main
from sentinel_shared.documents import typed
from sentinel_shared.vocabulary import Origin
from served import HOSTILE, served, words

POLICY = {
    "mode": "ask",
    "slurm": {},
    "waits": {"look": "0.05s"},
    "limits": {"out": {"percent": 100}, "drains": {"percent": 0}},
    "commands": {
        "evidence": {"run": [sys.executable, "-c", "import sys; print(*sys.argv[1:])", "{node}", HOSTILE]}
    },
}


class Scheduler:
    reboots = evicts = down = False

    def __init__(self):
        self.reasons = {}

    def ping(self):
        if self.down:
            raise Unreachable("connection refused")

    def standing(self, node):
        self.ping()
        return Standing(node in self.reasons, self.reasons.get(node, ""))

    def jobs(self, node):
        return []

    def drain(self, node, reason):
        self.reasons[node] = reason

    def close(self):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch, capsys):
    scheduler = Scheduler()
    monkeypatch.setattr(service, "scheduler_of", lambda _: scheduler)
    with served(tmp_path) as site:
        site.server.close()
        site.settings = replace(site.settings, clusters={"east": typed(POLICY, Cluster, "the policy")})
        site.start()

        def sentinel(*arguments, status=0):
            assert main([*arguments, "--url", site.url]) == status
            said = capsys.readouterr()
            return said.out + said.err

        site.scheduler, site.sentinel = scheduler, sentinel
        with service.running(site.core, site.settings, site.base, BackgroundScheduler()):
            yield site


def held(site, number, hold):
    def probe():
        return next(
            (one for one in site.get("/attempts")["items"] if (one["id"], one["held"]) == (number, hold)),
            None,
        )

    return eventually(probe, 30)


def test_an_attempt_is_shown_from_its_proposal_to_what_holds_it_back(site):
    first, second = (site.node(cluster="east") for _ in range(2))
    incident = site.fault(first)
    held(site, 1, "ask")
    assert f"sentinel approve {incident} REBOOT_NODE" in site.sentinel("attempt", "1")
    assert f"Approve REBOOT_NODE on {first}" in words(site.page(f"/incidents/{incident}"))
    assert "not proposed for gpu-999" in site.sentinel(
        "approve", "1", "REBOOT_NODE", "-w", "gpu-999", status=2
    )
    assert site.submit(f"/incidents/{incident}/approve", action="REBOOT_NODE", nodes=first).status_code == 303
    held(site, 1, "no_command")
    for said in (site.sentinel("attempt", "1"), words(site.page("/attempts/1"))):
        assert all(
            one in said
            for one in ("by someone (no login)", "Collect evidence: done.", "has no `commands.reboot`")
        )
        assert "\x1b" not in said and "\u202e" not in said
    assert "<script>alert" not in site.page("/attempts/1")
    assert site.sentinel("attempt", "1", "--output", "evidence") == f"{first} {HOSTILE}\n"
    assert "ran no command for 'ticket'" in site.sentinel("attempt", "1", "--output", "ticket", status=2)
    assert "there is no attempt 9" in site.sentinel("attempt", "9", status=2)
    for said in (
        site.sentinel("attempts"),
        site.sentinel("node", first),
        words(site.page(f"/nodes/{first}")),
    ):
        assert "needs a person" in said

    site.sentinel("automation", "stop", "--note", "a bad rule")
    other = site.fault(second, xid=119)
    held(site, 2, "ask")
    site.sentinel("approve", str(other), "RESET_GPU")
    assert "a bad rule" in held(site, 2, "stopped")["why"]
    assert "Automation is stopped." in words(site.page("/attempts"))
    site.scheduler.down = True
    site.submit("/automation/start")
    held(site, 2, "scheduler_down")
    eventually(lambda: "Slurm of cluster east does not answer" in site.sentinel("automation", "status"))
    site.scheduler.down = False
    held(site, 2, "breaker")
    assert "Reset the breaker" in words(site.page("/attempts"))
    assert "no breaker has tripped" in site.sentinel("automation", "reset", "west", status=2)
    assert (
        json.loads(site.sentinel("automation", "reset", "east", "--json"))["clusters"][0]["breaker"] is None
    )
    held(site, 2, "no_command")
    assert [one["id"] for one in site.get("/attempts", state="all", limit=1, offset=1)["items"]] == [1]
    assert [one["id"] for one in site.get("/attempts", q=f"incident-{other}.")["items"]] == [2]


def test_simulated_records_never_reach_a_real_scheduler_and_a_viewer_stops_nothing(site):
    site.fault(site.node(origin=Origin.SIMULATED, cluster="east"), origin=Origin.SIMULATED)
    held(site, 1, "observe")
    assert "[SIMULATED]" in site.sentinel("attempts")
    viewer = {"authorization": f"Bearer {site.token('guest', Purpose.VIEWER)}"}
    assert site.http.post("/api/v1/automation/stop", json={}, headers=viewer).status_code == 403
    assert site.get("/automation")["stopped"] is None
