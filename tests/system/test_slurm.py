"""Against a real slurmctld with real jobs. The GPUs are stand-ins, and a reboot restarts the node's daemons."""

import gzip
import json
import shutil
import signal
import time

import pytest

from sentinel_aggregator.config import clusters
from sentinel_aggregator.schedulers.backends import scheduler_of
from sentinel_aggregator.schedulers.scheduler import SchedulerState, UnknownNode, Unreachable
from sentinel_shared.documents import File
from sentinel_shared.errors import Refusal
from sentinel_simulator.standin.host import eventually
from support.looping import OFF_BUS, looping, toml

pytestmark = pytest.mark.system

OURS = "node-sentinel: gpu_off_bus https://sentinel.example.org/incidents/12"

# Wraps a program. If a file names this call, it kills the aggregator before or after making it.
KILLER = """#!/bin/sh
kill_if() {{
    [ -e "{folder}/$1" ] || return 1
    for _ in $(seq 600); do [ -e "{folder}/pid" ] && break; sleep 0.1; done
    kill -9 "$(cat "{folder}/pid")"
    rm "{folder}/$1"
}}
case "$*" in *State=DRAIN*) step=drain;; *State=RESUME*) step=resume;; *State=FAIL*) step=fail;;
    reboot*) step=reboot;; *) step=evidence;; esac
kill_if "before-$step" && exit 1
echo "$step" >> "{folder}/calls"
{program} "$@" || exit
kill_if "after-$step"
exit 0
"""


def backend(slurm, **more):
    return scheduler_of(clusters.Cluster(slurm=clusters.Slurm(conf=File(str(slurm.conf))), **more))


def until_told(flag):
    return f"until [ -e {flag} ]; do sleep 0.1; done"


def test_a_repair_completes_though_the_aggregator_is_killed_at_every_step(slurm, make_host, tmp_path):
    host, programs = make_host(heartbeat="1s"), tmp_path / "programs"
    programs.mkdir()
    for name, program in {
        "scontrol": shutil.which("scontrol"),
        "report": "printf 'the report' | gzip; :",
    }.items():
        (programs / name).write_text(KILLER.format(folder=programs, program=program))
        (programs / name).chmod(0o700)
    for name in ("sinfo", "squeue"):
        (programs / name).symlink_to(shutil.which(name))
    for step in (
        "before-drain",
        "after-drain",
        "after-evidence",
        "after-reboot",
        "before-resume",
        "after-resume",
    ):
        (programs / step).touch()
    tables = [
        toml(".slurm", conf=str(slurm.conf), programs=str(programs)),
        toml(".commands.evidence", run=[str(programs / "report"), "{node}"]),
    ]
    with looping(tmp_path / "centre", host, "gpu1", "automatic", *tables) as loop:
        centre = loop.centre

        def tell_pid():
            (programs / "new").write_text(str(centre.process.pid))
            (programs / "new").rename(programs / "pid")

        def revive(after=None):
            if after:
                assert centre.process.wait(60) == -signal.SIGKILL
                eventually(lambda: not (programs / after).exists())
            centre.stop(kill=True)
            (programs / "pid").unlink()
            centre.start()
            tell_pid()

        tell_pid()
        job = slurm.submit("gpu1", until_told(tmp_path / "finish"))
        host.printk(OFF_BUS)
        revive("before-drain")
        revive("after-drain")
        waiting = loop.until(held="jobs")
        assert f"slurm:{job}" in waiting["why"]
        assert slurm.state("gpu1") == f"allocated+drain|node-sentinel: gpu_off_bus {centre.url}/incidents/1"
        revive()
        assert slurm.job_state(job) == "RUNNING"
        (tmp_path / "finish").touch()
        revive("after-evidence")
        revive("after-reboot")
        assert slurm.job_state(job) == "COMPLETED"
        eventually(lambda: slurm.reboots)
        loop.until(stage="reboot", held="not_back")
        host.reboot()
        host.start()
        loop.until(stage="verify", why="The scheduler has it down for a reboot.")
        revive()
        slurm.boot("gpu1")
        revive("before-resume")
        revive("after-resume")
        done = loop.until(stage="probation")

        assert (programs / "calls").read_text().split() == ["drain", "evidence", "fail", "reboot", "resume"]
        assert (slurm.reboots, len(loop.attempts())) == (1, 1)
        assert [(deed["stage"], deed["ok"]) for deed in done["deeds"]] == [
            (stage, True) for stage in ("drain", "collect evidence", "reboot", "return to service")
        ]
        assert gzip.decompress(loop.sentinel("attempt", "1", "--output", "evidence")) == b"the report"
        assert centre.get("/incidents/1")["incident"]["state"] == "probation"
    again = slurm.submit("gpu1", "true")
    eventually(lambda: slurm.job_state(again) == "COMPLETED")


@pytest.mark.slow
def test_no_job_starts_on_a_node_whose_reboots_are_slow_until_it_is_verified(slurm, make_host, tmp_path):
    host, report = make_host(heartbeat="1s"), tmp_path / "report"
    passed = {"category": "Hardware", "tests": [{"name": "memory", "results": [{"status": "Pass"}]}]}
    tables = [
        toml(".slurm", conf=str(slurm.conf)),
        toml(".commands.diagnostics", run=["sh", "-c", f"{until_told(report)}; cat {report}"]),
    ]
    with looping(tmp_path / "centre", host, "gpu1", "automatic", *tables) as loop:
        running = slurm.submit("gpu1", until_told(tmp_path / "finish"))
        host.printk(OFF_BUS)
        ours = loop.until(held="jobs")["reason"]
        waiting = slurm.queue("gpu1", "true")

        # This is the request that slurmstepd makes when it cannot kill a step.
        slurm.run("scontrol", "update", "NodeName=gpu1", "State=DRAIN", "Reason=Kill task failed")
        eventually(lambda: slurm.state("gpu1") == f"allocated+drain|{ours}")
        (tmp_path / "finish").touch()
        eventually(lambda: slurm.reboots)
        assert slurm.job_state(running) == "COMPLETED"

        # The aggregator is dead from here until after the boot, so only Slurm can keep the job off.
        loop.until(held="not_back")
        loop.centre.stop(kill=True)
        slurm.daemons.stop("gpu1")
        eventually(lambda: "reboot timed out" in slurm.state("gpu1"), 150)
        slurm.stop_controller()
        slurm.start_controller()
        slurm.boot("gpu1")
        eventually(lambda: not slurm.state("gpu1").startswith(("down", "unknown")))
        # Slurm has gone through its queue once a later job has run.
        slurm.submit("gpu2", "true", "--nice=100")
        assert slurm.job_state(waiting) == "PENDING"

        # The fault outlasts the first reboot, so the ladder calls for a second.
        host.reboot()
        host.printk(OFF_BUS)
        host.start()
        eventually(lambda: host.run("check").returncode == 2)
        loop.centre.start()
        eventually(lambda: slurm.reboots == 2)
        assert slurm.state("gpu1").endswith(f"|{ours} : reboot issued")
        host.reboot()
        host.start()
        slurm.boot("gpu1")
        loop.until(stage="diagnose", held="running")
        assert slurm.job_state(waiting) == "PENDING"
        (tmp_path / "draft").write_text(json.dumps({"DCGM Diagnostic": {"test_categories": [passed]}}))
        (tmp_path / "draft").rename(report)
        eventually(lambda: slurm.job_state(waiting) == "COMPLETED")
        assert "overruled" not in [one["result"] for one in loop.attempts()]


def test_slurms_own_reason_is_replaced_only_while_it_still_stands(slurm):
    ours = backend(slurm)
    ours.drain("gpu1", OURS)
    for count in (1, 2):
        # Slurm never ends a reboot that was requested in the same second as the boot before it.
        time.sleep(1.1 * (count - 1))
        slurm.run("scontrol", "reboot", "gpu1")
        eventually(lambda count=count: slurm.reboots == count)
        assert ours.node_state("gpu1").unmarked
        slurm.boot("gpu1")
        eventually(lambda: not ours.node_state("gpu1").rebooting)
    # Later versions of Slurm leave the reason.
    standing = ours.node_state("gpu1")
    assert (standing.reason, standing.rewritten) in [("reboot issued", True), (OURS, False)]
    ours.reclaim("gpu1", standing.reason, OURS)
    assert slurm.state("gpu1") == f"idle+drain|{OURS}"
    slurm.run("scontrol", "update", "NodeName=gpu1", "State=DRAIN", "Reason=cabling")
    ours.reclaim("gpu1", "reboot issued", OURS)
    ours.reclaim("gpu2", "", OURS)
    assert [slurm.state(node) for node in slurm.nodes] == ["idle+drain|cabling", "idle|none"]
    assert ours.out() == {"gpu1": "cabling"}


@pytest.mark.parametrize("slurm", [0], indirect=True, ids=["ReturnToService=0"])
def test_the_slurm_back_end_reads_jobs_keeps_manual_drains_and_reports_an_outage(slurm, tmp_path):
    ours = backend(slurm, names={"first.example.org": "gpu1"}, waits=clusters.Waits(scheduler="2s"))
    began = time.time()
    job = slurm.submit("gpu[1-2]", until_told(tmp_path / "finish"), "--nodes=2", "--job-name=a|b")
    [run] = ours.runs(f"slurm:{job}")
    assert (run.name, run.state, run.nodes, run.end) == (
        "a|b",
        "RUNNING",
        ("first.example.org", "gpu2"),
        None,
    )
    assert began - 1 <= run.start <= time.time()
    assert ours.jobs("first.example.org") == [f"slurm:{job}"]
    (tmp_path / "finish").touch()
    eventually(lambda: not ours.jobs("gpu2"))
    [run] = ours.runs(job)
    assert (run.state, run.start <= run.end <= time.time()) == ("COMPLETED", True)
    assert ours.runs("4821") == []
    with pytest.raises(Refusal):
        ours.runs("1 --help")

    slurm.run("scontrol", "update", "NodeName=gpu2", "State=DRAIN", "Reason=cabling | do not touch")
    ours.drain("gpu2", OURS)
    ours.resume("gpu2", OURS)
    assert ours.node_state("gpu2") == SchedulerState(True, "cabling | do not touch")

    # A reboot that Slurm did not ask for makes the node down as well. It is still ours to return.
    ours.drain("first.example.org", OURS)
    time.sleep(1)
    slurm.boot("gpu1")
    eventually(lambda: slurm.state("gpu1").startswith("down"))
    assert ours.node_state("first.example.org") == SchedulerState(True, OURS)
    ours.resume("first.example.org", OURS)
    assert not ours.node_state("first.example.org").out

    for name in ("ALL", "all", "gpu[1-2]", "gpu1,gpu2", "gpu3", "gpu1"):
        with pytest.raises(UnknownNode):
            ours.drain(name, OURS)
    controller = slurm.daemons.running["slurmctld"]
    controller.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(Unreachable, match="no answer within 2 s"):
            ours.node_state("gpu2")
    finally:
        controller.send_signal(signal.SIGCONT)
