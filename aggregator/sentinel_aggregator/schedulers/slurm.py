"""Slurm, through its own commands. Their column formats are the same in every version; their JSON is not."""

import math
import os
import re
import subprocess
from pathlib import Path

from sentinel_aggregator.config.clusters import Slurm
from sentinel_aggregator.schedulers.names import SchedulerNames
from sentinel_aggregator.schedulers.scheduler import JobRun, SchedulerState, UnknownNode, Unreachable
from sentinel_shared import hostlist
from sentinel_shared.errors import Refusal

_JOB = re.compile(r"(?:slurm:)?([1-9][0-9]{0,9}(?:[_+][0-9]{1,10})?|s[0-9A-Z]{13})")
_APPENDED = re.compile(
    r"( : (reboot (issued|complete|timed out)|Not responding|Node unexpectedly rebooted))+\Z", re.IGNORECASE
)
# The reasons that Slurm 22.05 to 26.05 writes over an existing one. They are matched by text, because the
# recorded user is root or SlurmUser for many manual drains too, and when Slurm only appends. "Prolog error",
# "Not responding" and the like are not listed, because they never replace a reason.
_REWRITES = (
    # slurmd and slurmstepd drain a node as a person would.
    r"(Kill task failed|Job step not running)( \(JobId=[^()]*\))?",
    r"SlurmdSpoolDir is full|switch_g_job_postfini failed|Cannot collect energy data\.",
    # Where the reason holds these words already, 22.05 replaces it and does not append.
    r"reboot (issued|complete|timed out)",
    # From 23.02.7, a node that registers with less than it should have. Several may be joined.
    r"\S+ (count (reported lower than configured|too low) \(|type \(\S+\) reported but not configured).*",
    r"\S+ ((count|type) changed and jobs are using them|GRES core specification ).*",
    r"(Low (RealMemory|TmpDisk|CPUs|socket\*core\*thread count)|CoreSpec differ)(( \(reported:|, ).*)?",
    r"(Could not unpack gres data|Reported active features \(|RestrictedCoresPerGPU[=:]).*",
    r"Failed to (parse dynamic_conf nodeline|set topology ').*",
)
_REWRITTEN = re.compile("|".join(_REWRITES))
_FAIL = frozenset({"fail", "failing"})
# DOWN alone does not keep a node out: with ReturnToService=2 it ends when the node registers.
_KEPT_OUT = _FAIL | {"drain", "drained", "draining"}
# The states of a job that still has its nodes.
ON_A_NODE = ("RUNNING", "COMPLETING", "CONFIGURING", "SUSPENDED", "STOPPED")
_UNENDED = frozenset({"PENDING", "CONFIGURING", "RUNNING", "SUSPENDED", "STOPPED", "RESIZING"})


def state_of(state: str, reason: str) -> SchedulerState:
    """Parses sinfo's StateComplete and Reason columns."""
    flags = set(re.findall(r"[a-z_]+", state.lower()))
    reason = "" if reason.strip() == "none" else _APPENDED.sub("", reason.strip())
    out, rebooting = bool(flags & {"down", *_KEPT_OUT}), any(one.startswith("reboot") for one in flags)
    unmarked = out and not flags & (_FAIL if rebooting else _KEPT_OUT)
    rewritten, lost = bool(_REWRITTEN.fullmatch(reason)), unmarked and reason == "Not responding"
    return SchedulerState(out, reason, rebooting, unmarked=unmarked, rewritten=rewritten, unresponsive=lost)


class SlurmScheduler:
    reboots, evicts = True, False

    def __init__(self, settings: Slurm, names: SchedulerNames, timeout: float) -> None:
        self._programs, self._names, self._timeout = settings.programs, names, timeout
        # These would filter what the commands print, and could hide a job from us.
        filters = ("SINFO_", "SQUEUE_", "SACCT_")
        self._environment = {key: value for key, value in os.environ.items() if not key.startswith(filters)}
        self._environment["SLURM_TIME_FORMAT"] = "%s"
        if settings.conf:
            self._environment["SLURM_CONF"] = settings.conf

    def runs(self, job: str) -> list[JobRun]:
        if not (found := _JOB.fullmatch(job)):
            raise Refusal(
                f"{job[:80]!r} is not a Slurm job; give its number, such as 48213 or 48213_7, or its SLUID"
            )
        chosen = f"--jobs={found[1]}"
        # Ask both: accounting keeps every run but is optional and lags, and the controller soon forgets.
        columns = "--format=JobIDRaw,State,Start,End,NodeList,User,JobName"
        past, trouble = self._runs(
            "accounting storage is disabled", "sacct", "-nPX", "--duplicates", "--allusers", chosen, columns
        )
        present, failure = self._runs(
            "Invalid job id", "squeue", "-ah", "--states=all", chosen, "--format=%A|%T|%S|%e|%N|%u|%j"
        )
        if (error := failure or trouble) and not (past or present):
            raise error
        starts = {one.job: one.start for one in present}
        earlier = [one for one in past if one.job not in starts or (one.end and one.start != starts[one.job])]
        return sorted(earlier + present, key=lambda one: one.start or math.inf)

    def node_state(self, node: str) -> SchedulerState:
        name = self._names.theirs(node)
        if row := self._sinfo(f"--nodes={name}").get(name):
            return state_of(*row)
        raise UnknownNode(f"Slurm has no node {name} in any partition")

    def out(self) -> dict[str, str]:
        states = {self._names.ours(name): state_of(*row) for name, row in self._sinfo().items()}
        return {name: one.reason for name, one in states.items() if one.out}

    def jobs(self, node: str) -> list[str]:
        nodes = f"--nodelist={self._names.theirs(node)}"
        states = f"--states={','.join(ON_A_NODE)}"
        return [f"slurm:{line.strip()}" for line in self._run("squeue", "-ah", nodes, states, "--format=%A")]

    def drain(self, node: str, reason: str) -> None:
        # Check first, because a drain silently overwrites the reason and Slurm has no compare-and-set.
        if not self.node_state(node).out:
            self._update(node, "State=DRAIN", f"Reason={reason}")

    def reclaim(self, node: str, was: str, reason: str) -> None:
        node_state = self.node_state(node)
        if node_state.out and node_state.reason == was:
            self._update(node, "State=FAIL" if node_state.rebooting else "State=DRAIN", f"Reason={reason}")

    def evict(self, node: str) -> None:
        """Slurm can only kill a job, so jobs run to their end."""

    def reboot(self, node: str) -> None:
        node_state = self.node_state(node)
        if not node_state.out:
            raise Unreachable(f"{node} has just been resumed, so it was not rebooted")
        # When a reboot outlasts ResumeTimeout, Slurm 22.05 and 23.02 clear DRAIN. They leave FAIL, which
        # keeps jobs off in the same way. This also drops what an earlier reboot appended to the reason.
        self._update(node, "State=FAIL", f"Reason={node_state.reason}")
        # With ASAP or nextstate, Slurm would itself return the node, before we have verified it.
        self._run("scontrol", "reboot", self._names.theirs(node))

    def resume(self, node: str, reason: str) -> None:
        node_state = self.node_state(node)
        if node_state.out and node_state.reason == reason:
            self._update(node, "State=RESUME")

    def close(self) -> None:
        """There is no connection to close."""

    def _sinfo(self, *options: str) -> dict[str, list[str]]:
        """Returns each node's state and reason, by Slurm's name. The reason is last, as it may hold a `|`."""
        lines = self._run("sinfo", "-ahN", *options, "--Format=NodeList:|,StateComplete:|,Reason:")
        return {row[0]: row[1:] for line in lines if len(row := line.split("|", 2)) == 3}

    def _update(self, node: str, *changes: str) -> None:
        self._run("scontrol", "update", f"NodeName={self._names.theirs(node)}", *changes)

    def _runs(self, harmless: str, *command: str) -> tuple[list[JobRun], Unreachable | None]:
        try:
            lines = self._run(*command)
        except Unreachable as error:
            return [], None if harmless in str(error) else error
        return [self._job_run(*row) for line in lines if len(row := line.split("|", 6)) == 7], None

    def _job_run(
        self, job: str, state: str, start: str, end: str, nodes: str, user: str, name: str
    ) -> JobRun:
        state = state.partition(" ")[0]  # "CANCELLED by 1000"
        placed = hostlist.expand(nodes) if nodes and not nodes.startswith(("None", "(")) else []
        # Until a job begins and ends, the times that Slurm gives are forecasts.
        began = float(start) if placed and start.isdecimal() else None
        ended = float(end) if state not in _UNENDED and end.isdecimal() else None
        return JobRun(f"slurm:{job}", name, state, tuple(map(self._names.ours, placed)), began, ended, user)

    def _run(self, program: str, *arguments: str) -> list[str]:
        try:
            done = subprocess.run(
                [Path(self._programs or "", program), *arguments],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self._timeout,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise Unreachable(f"{program} gave no answer within {self._timeout:g} s") from None
        except OSError as error:
            raise Unreachable(f"{program} cannot be run: {error.strerror}") from None
        if done.returncode:
            said = " ".join((done.stderr or done.stdout).decode(errors="replace").split())
            raise Unreachable(f"{program} failed: {said[-500:]}")
        return [line for line in done.stdout.decode(errors="replace").split("\n") if line.strip()]
