"""A real slurmctld, and a slurmd for each node, on this machine. Jobs really run; a reboot is a restart."""

import getpass
import os
import secrets
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from sentinel_simulator.standin.daemons import Daemons, program
from sentinel_simulator.standin.host import eventually
from sentinel_simulator.standin.processes import free_ports

_CONF = """\
ClusterName=sentinel
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={port}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
RebootProgram={folder}/reboot
ReturnToService={return_to_service}
MessageTimeout=5
{nodes}
PartitionName=all Nodes=ALL Default=YES State=UP
"""


class Slurm:
    def __init__(self, folder: Path, nodes: Sequence[str], return_to_service: int = 2) -> None:
        """The folder's path must be short enough for the sockets in it.

        `ReturnToService=2` is the hardest case, because Slurm then returns a node to service most readily.
        """
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.nodes, self.daemons = folder, nodes, Daemons(folder)
        self.conf, self._reboots = folder / "slurm.conf", folder / "reboots"
        port, *ports = free_ports(len(nodes) + 1)
        listed = (
            f"NodeName={name} NodeHostname=localhost NodeAddr=127.0.0.1 Port={one} CPUs=1"
            for name, one in zip(nodes, ports, strict=True)
        )
        values = {"port": port, "user": getpass.getuser(), "folder": folder, "nodes": "\n".join(listed)}
        self.conf.write_text(_CONF.format(**values, return_to_service=return_to_service))
        self._reboots.write_text("")
        (folder / "reboot").write_text(f"#!/bin/sh\necho asked >> '{self._reboots}'\n")
        (folder / "reboot").chmod(0o700)

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self.daemons.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.run("scancel", "--me")
            eventually(lambda: not self.run("squeue", "-h"), 20)
        finally:
            self.daemons.stop()

    @property
    def reboots(self) -> int:
        """How often a slurmd has been told to reboot its node."""
        return len(self._reboots.read_text().split())

    def run(self, name: str, *arguments: str) -> str:
        environment = os.environ | {"SLURM_CONF": str(self.conf)}
        done = subprocess.run(
            [program(name), *arguments], env=environment, cwd=self.folder, stdout=subprocess.PIPE, check=True
        )
        return done.stdout.decode().strip()

    def queue(self, node: str, script: str, *options: str) -> str:
        """Submits a job, and returns its number without waiting."""
        return self.run("sbatch", "--parsable", f"--nodelist={node}", f"--wrap={script}", *options)

    def submit(self, node: str, script: str, *options: str) -> str:
        """Submits a job, and returns its number once it runs."""
        job = self.queue(node, script, *options)
        eventually(lambda: self.job_state(job) != "PENDING")
        return job

    def job_state(self, job: str) -> str:
        return self.run("squeue", "-h", "--states=all", f"--jobs={job}", "--format=%T")

    def state(self, node: str) -> str:
        """Returns the node's state and reason, such as `idle+drain|cabling`."""
        return self.run("sinfo", "-hN", f"--nodes={node}", "--Format=StateComplete:|,Reason:")

    def start_controller(self) -> None:
        self.daemons.start("slurmctld", "slurmctld", "-D", "-f", self.conf)

    def stop_controller(self) -> None:
        """Stops slurmctld cleanly, so that it saves its state. After a kill, finished jobs can come back."""
        self.daemons.running["slurmctld"].terminate()
        self.daemons.running["slurmctld"].wait()

    def boot(self, node: str) -> None:
        if node in self.daemons.running:
            self.daemons.stop(node)
        self.daemons.start(node, "slurmd", "-D", "-b", "-N", node, "-f", self.conf)

    def _start(self) -> None:
        folder = self.folder
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(secrets.token_bytes(128))
        files = (f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed"))
        self.daemons.start(
            "munged", "munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files
        )
        eventually((folder / "munge.socket").exists)
        self.start_controller()
        for node in self.nodes:
            self.daemons.start(node, "slurmd", "-D", "-N", node, "-f", self.conf)
        eventually(self._is_ready)

    def _is_ready(self) -> bool:
        self.daemons.check()
        return all(self.state(node) == "idle|none" for node in self.nodes)
