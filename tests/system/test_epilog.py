"""The shipped epilog under a real Slurm, with a real agent's key and a real aggregator."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from sentinel_simulator.standin.host import eventually
from sentinel_simulator.standin.processes import command
from sentinel_simulator.standin.slurm import Slurm
from support.dumps import files_of, hung, write
from support.looping import looping, toml

pytestmark = pytest.mark.system

SOURCE = Path(__file__).parents[2]
NOBODY = ("--uid=nobody", "--gid=65534")
SECRET = "hf_" + "Ab1c" * 9


@pytest.fixture
def folder():
    """Holds the script beside the command, as the package does."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        shutil.copy(SOURCE / "packaging/slurm/sentinel-epilog", folder)
        (folder / "work").mkdir()
        (folder / "work").chmod(0o777)
        yield folder


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def slurm_with_epilog(folder, nodes, *arguments):
    slurm = Slurm(folder, nodes)
    script(folder / "epilog", f"exec {folder}/sentinel-epilog {' '.join(map(str, arguments))}")
    slurm.conf.write_text(f"{slurm.conf.read_text()}Epilog={folder}/epilog\n")
    return slurm


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run another user's job")
def test_each_failed_job_is_read_with_its_users_rights_and_the_manuals_script_retries(
    make_host, folder, tmp_path
):
    host, work = make_host(heartbeat="1s"), folder / "work"
    (folder / "sentinel-agent").symlink_to(command("sentinel-agent"))
    (folder / "private").write_text(
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"
    )
    (folder / "private").chmod(0o600)
    write(work / "saved", files_of(hung(5)))
    with (
        slurm_with_epilog(folder, ["gpu1", "gpu2"], "--config", host.config) as slurm,
        looping(tmp_path / "centre", host, "gpu1", "observe", toml(".slurm", conf=str(slurm.conf))) as loop,
    ):

        def submit(text, *options):
            return slurm.queue("gpu1", text, f"--chdir={work}", *NOBODY, *options)

        def runs(job):
            return loop.centre.get("/why", job=job)["runs"]

        def reported(job):
            return eventually(lambda: next((run for run in runs(job) if run["submissions"]), None), 90)

        raised = (
            f"echo '  File \"train.py\", line 9, in <module>'; echo 'TypeError: bad token {SECRET}'; exit 1"
        )
        own = submit(raised, "--output=%x-%5j-%N.log", "--job-name=a [b]")
        linked = submit(f"ln -sf {folder}/private slurm-$SLURM_JOB_ID.out; exit 1")
        hang = submit("mkdir dumps; cp -r saved dumps/$SLURM_JOB_ID; exit 1", "--array=3")
        requeued = submit("echo 'srun: error: Node failure on gpu1'; touch began; sleep 60")
        eventually((work / "began").exists, 60)
        slurm.run("scontrol", "requeuehold", requeued)

        run = reported(requeued)
        slurm.run("scancel", requeued)
        assert (run["state"], run["retry"], run["exclude"]) == ("REQUEUED", "elsewhere", ["gpu1"])
        run = reported(own)
        assert (run["user"], run["state"], run["retry"]) == ("nobody", "FAILED", "no")
        assert run["failure"]["message"].startswith("TypeError") and SECRET not in json.dumps(run)
        run = reported(linked)
        assert run["failure"] is None and any("Permission denied" in text for text in run["gaps"])
        assert reported(f"{hang}_3")["failure"]["spread"]["rank"] == 5

        (manual,) = re.findall(
            r"```sh\n(#!/bin/sh\n# retry.*?)```", (SOURCE / "docs/jobs.md").read_text(), re.S
        )
        script(
            work / "train.sh",
            "[ $SLURMD_NODENAME = gpu2 ] || { echo 'srun: error: Node failure on gpu1'; exit 1; }",
        )
        given = {"SLURM_CONF": str(slurm.conf), "SENTINEL_URL": loop.centre.url}
        given["PATH"] = f"{Path(command('sentinel')).parent}:{os.environ['PATH']}"
        subprocess.run(
            ["sh", "-c", manual, "sh", "train.sh"], cwd=work, env=os.environ | given, check=True, timeout=120
        )
        assert slurm.run(
            "squeue", "-h", "--states=all", "--name=train.sh", "--sort=i", "--format=%N %T"
        ).split()[::2] == ["gpu1", "gpu2"]

        eventually(lambda: not slurm.run("squeue", "-h"))
        slurm.stop_controller()
        try:
            assert runs(own)[0]["failure"]["message"].startswith("TypeError")
        finally:
            slurm.start_controller()


def test_a_missing_failing_or_hung_command_neither_drains_the_node_nor_holds_it(folder):
    with slurm_with_epilog(folder, ["gpu1"]) as slurm:
        for text in (None, "exit 1", f"touch {folder}/hung; while [ -e {folder}/hung ]; do sleep 0.2; done"):
            if text:
                script(folder / "sentinel-agent", text)
            job = slurm.queue("gpu1", "exit 3")
            eventually(lambda job=job: slurm.job_state(job) == "FAILED")
            eventually(lambda: slurm.state("gpu1") == "idle|none")
        eventually((folder / "hung").exists)
