"""`sentinel why`, through the real API and Slurm back end, with a script in the place of sacct."""

import json
import time
from contextlib import closing

import pytest
from msgspec.structs import replace

from sentinel_aggregator.config.clusters import Cluster, Slurm
from sentinel_client.cli import main
from sentinel_shared import wire
from sentinel_shared.documents import File
from sentinel_shared.heartbeat import Heartbeat, SourceHealth, SourceState
from sentinel_shared.observations import Process, Stamp
from support import logs
from support.outputs import ECC, KV, launch, watchdog
from support.served import HOSTILE, Site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("why")
    for program, script in {"sacct": 'cat "$(dirname "$0")/runs"', "squeue": "true"}.items():
        (folder / program).write_text(f"#!/bin/sh\n{script}\n")
        (folder / program).chmod(0o755)
    site = Site(folder)
    site.settings = replace(site.settings, clusters={"east": Cluster(slurm=Slurm(programs=File(folder)))})
    site.folder = folder
    with closing(site.core.store), site.http, site.server:
        site.start()
        yield site


@pytest.fixture
def why(site, capsys):
    def ask(nodes, state="FAILED", log=None, ended=0, as_json=True, runs=None, job="7", status=0):
        now = int(time.time()) - ended
        row = f"7|{state}|{now - 3600}|{now}|{','.join(nodes)}|train\n"
        (site.folder / "runs").write_text(row if runs is None else runs)
        (site.folder / "log").write_text("\n".join(log or []))
        options = ["--json"] * as_json + ["--log", str(site.folder / "log")] * (log is not None)
        returned, printed = main(["why", job, "--url", site.url, *options]), capsys.readouterr()
        assert returned == status, printed.err
        if status or not as_json:
            return " ".join((printed.err or printed.out).split())
        return json.loads(printed.out)["runs"][-1]

    return ask


def ago(seconds):
    return {"first": Stamp(time.time() - seconds), "last": Stamp(time.time() - seconds)}


def test_yes_names_the_node_that_faulted_first_with_its_evidence(site, why):
    nodes = [site.node() for _ in range(3)]
    site.fault(nodes[0], 119, job="slurm:7", **ago(30))
    site.fault(nodes[2], job="slurm:7", **ago(600))
    for log in (None, [watchdog()]):
        run = why(nodes, log=log)
        assert (run["answer"], run["culprit"]) == ("yes", nodes[2])
    said = why(nodes, as_json=False)
    assert said.startswith(f"Yes, it was the hardware: {nodes[2]}.") and logs.xid(79) in said


def test_a_fault_that_cannot_be_tied_to_the_job_is_only_likely_and_another_jobs_is_none(site, why):
    unknown, early, others, later = (site.node() for _ in range(4))
    site.fault(unknown, **ago(20))
    site.fault(early, **ago(3000))
    site.fault(others, job="slurm:8", **ago(20))
    site.fault(later, job="slurm:7")
    answers = [why([node])["answer"] for node in (unknown, early, others)]
    assert answers == ["likely", "unknown", "no_sign"]
    assert why([later], ended=600)["answer"] == "no_sign"


def test_the_jobs_own_fault_or_mistake_is_a_no(site, why):
    node, broken = site.node(), site.node()
    site.fault(node, 13, processes=(Process(1, "python", job="slurm:7"),))
    site.fault(broken, job="slurm:7")
    assert why([node])["answer"] == "no"
    assert why([broken], log=launch(KV))["answer"] == "no"
    said = why([broken], log=launch(KV), as_json=False)
    assert "Lower --max-model-len to 28816" in said and "would not give this error" in said
    assert "Check its results" in why([broken], "COMPLETED", as_json=False)


def test_a_jobs_own_error_or_a_timeout_alone_is_no_yes(site, why):
    node = site.node()
    assert why([node], log=[ECC])["answer"] == "unknown"
    assert why([node], log=[watchdog()])["answer"] == "no_sign"
    assert why([node], "NODE_FAIL")["answer"] == "unknown"
    assert "shows no error" in why([node], log=["step 1"], as_json=False)


def test_a_node_that_was_not_watched_is_never_called_clean(site, why):
    blind, recovered, rebooted = (
        site.node(state=state) for state in (SourceState.BLIND, SourceState.BLIND, SourceState.OK)
    )
    seeing = Heartbeat(3600, "1.0", "abc", sources=(SourceHealth("nvml", SourceState.OK),))
    site.send(recovered, wire.Beat(sent=Stamp(time.time()), heartbeat=seeing))
    for boot in ("one", "two"):
        site.send(rebooted, wire.Beat(sent=Stamp(time.time(), 5, boot), heartbeat=seeing))
    run = why([blind, recovered, rebooted, "no-agent"], ended=60)
    assert run["answer"] == "unknown" and [one["node"] for one in run["suspects"]] == [rebooted]
    assert {one["node"]: one["why"] for one in run["unseen"]} == {
        blind: "it was blind",
        recovered: "it was blind",
        "no-agent": "no agent has reported from it",
    }


def test_each_run_of_a_requeued_job_has_its_own_answer(site, why):
    first, second, now = site.node(), site.node(), int(time.time())
    site.fault(first, job="slurm:7", **ago(1000))
    runs = (
        f"7|NODE_FAIL|{now - 2000}|{now - 990}|{first}|{HOSTILE}\n7|COMPLETED|{now - 900}|{now}|{second}|x\n"
    )
    said = why([], runs=runs, as_json=False)
    assert f"hardware: {first}. (run 1 of 2)" in said and "No, it was not the hardware. (run 2 of 2)" in said
    assert "\x1b" not in said


def test_what_cannot_be_answered_says_why(why):
    assert "does not know 7" in why([], runs="", status=2)
    assert "is not a Slurm job" in why([], job="7; reboot", status=2)
    assert why([], runs="7|PENDING|Unknown|Unknown|None assigned|x\n")["answer"] == "no"
