"""`sentinel why` with a real Slurm, agent and aggregator. The GPUs are stand-ins."""

import json
import shlex
import tempfile
import time
from pathlib import Path

import pytest

from sentinel_simulator.standin.gpus import slot
from sentinel_simulator.standin.host import eventually
from sentinel_simulator.standin.slurm import Slurm
from support.looping import looping, toml
from support.outputs import ILLEGAL, KV

pytestmark = pytest.mark.system


def test_one_job_fails_by_its_own_mistake_and_the_next_by_a_lost_gpu(make_host, tmp_path):
    host = make_host(heartbeat="1s")
    with (
        tempfile.TemporaryDirectory() as folder,
        Slurm(Path(folder), ["gpu1"]) as slurm,
        looping(tmp_path / "centre", host, "gpu1", "observe", toml(".slurm", conf=str(slurm.conf))) as loop,
    ):

        def begin(error, flag):
            script = (
                f"until [ -e {flag} ]; do sleep 0.1; done; echo {shlex.quote(error)} > {flag}.out; exit 1"
            )
            return slurm.submit("gpu1", script)

        def why(job, flag):
            flag.touch()
            eventually(lambda: slurm.job_state(job) == "FAILED")
            (run,) = json.loads(loop.sentinel("why", job, "--json", "--log", f"{flag}.out"))["runs"]
            return run

        # Slurm's times are whole seconds, and the node must have been enrolled before the job began.
        time.sleep(1)
        run = why(begin(KV, tmp_path / "first"), tmp_path / "first")
        assert (run["answer"], run["unseen"], run["failure"]["numbers"]["fits"]) == ("no", [], 28816)

        job = begin(ILLEGAL, tmp_path / "second")
        host.add_process(4242, "python3", f"/system.slice/slurmstepd.scope/job_{job}/step_batch")
        host.printk(f"NVRM: Xid (PCI:{slot(1)}): 79, pid=4242, name=python3, GPU has fallen off the bus.")
        eventually(lambda: loop.centre.get("/incidents")["items"])
        run = why(job, tmp_path / "second")
        assert (run["answer"], run["culprit"]) == ("yes", "stand-in")
        assert loop.sentinel("why", job).startswith(b"Yes, it was the hardware: stand-in.")
