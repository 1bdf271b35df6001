"""Runs tests as Slurm jobs, in a reservation that only the aggregator's user can use.

Slurm starts no job on a drained node, even in a reservation. So the drain is lifted, under a reservation
that does not expire, until the job starts. The job's first step drains the node again, so that this does
not depend on the aggregator being alive.
"""

import getpass
import math
import re
import shlex
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Set

from sentinel_aggregator.config.clusters import Slurm, Tests
from sentinel_aggregator.schedulers.launcher import PREFIX, JobSight, JobState, NodeSight, Sight, TestJob
from sentinel_aggregator.schedulers.names import SchedulerNames
from sentinel_aggregator.schedulers.scheduler import Unreachable
from sentinel_aggregator.schedulers.slurm import ON_A_NODE, SlurmScheduler, state_of
from sentinel_shared import hostlist

# A job inherits the environment of sbatch, and the aggregator's may hold secrets.
_PASSED_ON = ("PATH", "HOME", "LD_LIBRARY_PATH", "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_TIME_FORMAT")
# MAINT also keeps off the jobs of reservations that overlap ours.
_FLAGS = "MAINT,IGNORE_JOBS,STATIC_ALLOC"
_RANK, _FIRST = "@rank@", "@first@"


class SlurmLauncher(SlurmScheduler):
    lifts_drains = True

    def __init__(self, settings: Slurm, tests: Tests, names: SchedulerNames, timeout: float) -> None:
        super().__init__(settings, names, timeout)
        self._tests, self._user = tests, getpass.getuser()
        self._environment = {key: text for key, text in self._environment.items() if key in _PASSED_ON}

    def look(self, token: str, nodes: Collection[str], seconds: float) -> Sight:
        reserved: set[str] = set()
        claimed: dict[str, str] = {}
        for one in self._reservations():
            name, start = one["ReservationName"], one.get("StartTime", "")
            soon = one.get("State") == "ACTIVE" or (start.isdecimal() and int(start) < time.time() + seconds)
            if name == PREFIX + token:
                reserved = self._ours(one["Nodes"])
            elif soon and not self._is_for_admins(one):
                claimed |= dict.fromkeys(self._ours(one["Nodes"]), name)
        # Jobs are read first, so that a job's start never comes with an older state of its nodes.
        jobs = self._jobs(token)
        return Sight(reserved, self._nodes(nodes, claimed) if nodes else {}, jobs)

    def reserve(self, token: str, nodes: Set[str], had: Set[str]) -> None:
        name = f"ReservationName={PREFIX}{token}"
        if not nodes:
            self._run("scontrol", "delete", name)
        elif had:
            self._run("scontrol", "update", name, f"Nodes={self._list(nodes)}")
        else:
            terms = ("StartTime=now", "Duration=UNLIMITED", f"Users={self._user}", f"Flags={_FLAGS}")
            self._run("scontrol", "create", name, f"Nodes={self._list(nodes)}", *terms)

    def submit(self, job: TestJob) -> None:
        """The job is held, and only the id that the store has recorded is released."""
        self._run(
            "sbatch",
            *(f"--partition={self._partitions(job.nodes)}", "--mem=0", "--chdir=/", "--output=/dev/null"),
            *self._tests.options,
            *("--hold", "--no-requeue", "--exclusive", f"--time={math.ceil(job.seconds / 60)}"),
            *(f"--job-name={PREFIX}{job.tag}", f"--reservation={PREFIX}{job.token}"),
            *(f"--nodes={len(job.nodes)}", f"--nodelist={self._list(job.nodes)}"),
            f"--wrap={self._script(job)}",
        )

    def start(self, job: TestJob) -> None:
        self._run("scontrol", "release", str(job.id))
        for node, reason in job.drains.items():
            # The job may have started since the last look, and drained the node again. A second resume
            # would mark the node as not responding, and srun would then wait for over a minute.
            if (seen := self.node_state(node)).out and seen.reason == reason and not self.jobs(node):
                self._update(node, "State=RESUME")

    def restore(self, job: TestJob) -> None:
        for node, reason in job.drains.items():
            self.drain(node, reason or "none")

    def remove(self, job: TestJob) -> None:
        self._run("scancel", f"--user={self._user}", f"--name={PREFIX}{job.tag}")

    def tokens(self) -> set[str]:
        names = (one["ReservationName"] for one in self._reservations())
        return {name.removeprefix(PREFIX) for name in names if name.startswith(PREFIX)}

    def _script(self, job: TestJob) -> str:
        lines = [f'PATH={shlex.quote(self._programs)}:"$PATH"'] if self._programs else []
        for node, reason in job.drains.items():
            name, why = self._names.theirs(node), shlex.quote(f"Reason={reason or 'none'}")
            drained = f"sinfo -ahN --nodes={name} --Format=StateComplete: | grep -Eq 'drain|fail'"
            lines.append(f"{drained} || scontrol update NodeName={name} State=DRAIN {why}")
        lines.append('first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)')
        lines.append('first=$(sinfo -ahN --nodes="$first" --format=%o | head -n 1)')
        sudo = ["sudo", "-n"] * (self._tests.sudo and self._user != "root")
        words = shlex.join([*sudo, *self._tests.command, *job.arguments(_RANK, _FIRST)])
        task = "exec " + words.replace(_RANK, '"$SLURM_NODEID"').replace(_FIRST, '"$1"')
        # Every node must report, so one task's failure does not end the others.
        srun = "exec srun --ntasks-per-node=1 --whole --cpu-bind=none --kill-on-bad-exit=0 --wait=0"
        return "\n".join([*lines, f'{srun} /bin/sh -c {shlex.quote(task)} sh "$first"'])

    def _reservations(self) -> list[dict[str, str]]:
        lines = self._run("scontrol", "--oneliner", "show", "reservation")
        return [dict(re.findall(r"(\w+)=(\S*)", one)) for one in lines if one.startswith("ReservationName=")]

    def _is_for_admins(self, reservation: dict[str, str]) -> bool:
        others = {reservation.get(name, "(null)") for name in ("Accounts", "Groups")} - {"(null)"}
        return not others and set(reservation.get("Users", "").split(",")) <= {"root", self._user}

    def _jobs(self, token: str) -> dict[str, JobSight]:
        columns = "--Format=JobID:|,State:|,exit_code:|,Reason:|,Name:"
        lines = self._run("squeue", "-ah", "--states=all", f"--user={self._user}", "--sort=-i", columns)
        jobs: dict[str, JobSight] = {}
        # An sbatch that timed out can leave two jobs of one name. The first stands, and the second is held.
        for number, state, status, reason, name in (
            row for one in lines if len(row := one.split("|", 4)) == 5
        ):
            if not (tag := name.strip().removeprefix(PREFIX)).startswith(f"{token}-"):
                continue
            if state == "PENDING":
                jobs[tag] = JobSight(number, JobState.PENDING, reason)
            elif state in ON_A_NODE:
                jobs[tag] = JobSight(number, JobState.RUNNING)
            else:
                code = int(status) >> 8 if status.isdecimal() else 0
                twin = tag in jobs and jobs[tag].state is not JobState.GONE
                jobs[tag] = JobSight(
                    number,
                    JobState.ENDED if twin else JobState.GONE,
                    state + f" with status {code}" * bool(code),
                )
        return jobs

    def _nodes(self, nodes: Collection[str], claimed: dict[str, str]) -> dict[str, NodeSight]:
        listed = self._sinfo(f"--nodes={self._list(nodes)}")
        rows = {self._names.ours(name): row for name, row in listed.items()}
        chosen = f"--nodelist={self._list(rows)}", f"--states={','.join(ON_A_NODE)}"
        used = self._run("squeue", "-ah", *chosen, "--format=%N") if rows else []
        busy = {node for line in used for node in self._ours(line.strip())}
        found = {}
        for node, (state, reason) in rows.items():
            seen, unusable = state_of(state, reason), ""
            # A node that is down may be switched off, and only DRAIN and FAIL are put back afterwards.
            if seen.rebooting or re.search(r"\bdown|power|not_respond|inval", state):
                unusable = f"Slurm has it as {state}"
            elif node in claimed:
                unusable = f"reservation {claimed[node]} has it for its users"
            found[node] = NodeSight(seen.out, seen.reason, node in busy, unusable)
        return found

    def _partitions(self, nodes: tuple[str, ...]) -> str:
        members = defaultdict(set)
        for line in self._run("sinfo", "-ahN", f"--nodes={self._list(nodes)}", "--format=%N %R"):
            members[line.split()[1]].add(line.split()[0])
        if not (common := [name for name, listed in members.items() if len(listed) == len(nodes)]):
            raise Unreachable("the nodes have no partition in common")
        return ",".join(common)

    def _list(self, nodes: Iterable[str]) -> str:
        return hostlist.compress(sorted(map(self._names.theirs, nodes)))

    def _ours(self, listed: str) -> set[str]:
        return set() if listed.startswith("(") else set(map(self._names.ours, hostlist.expand(listed)))
