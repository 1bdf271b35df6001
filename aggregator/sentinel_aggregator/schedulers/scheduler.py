"""What we ask of a scheduler. Nodes go by the names that their agents report; a back end maps them."""

from typing import Protocol

from msgspec import Struct


class Unreachable(Exception):
    """The scheduler is down, is slow or refuses us. A change that ends in this may still have been made."""


class UnknownNode(Exception):
    """The scheduler has no such node, or the name is not one that may be passed to it."""


class SchedulerState(Struct, frozen=True):
    """A node as its scheduler has it."""

    out: bool
    # As it was given, without what the scheduler appends. It may outlast the drain.
    reason: str = ""
    rebooting: bool = False
    # Whether any of the marks that go with our drain is on it, such as a taint, and whether any is missing.
    marked: bool = False
    unmarked: bool = False
    # The scheduler itself wrote the reason, over any that was there, as when it cannot kill a job's step.
    rewritten: bool = False


class JobRun(Struct, frozen=True):
    """One run of a job. `job` is written as in `Process.job`: `slurm:ID` or `pod:UID`."""

    job: str
    name: str
    state: str
    nodes: tuple[str, ...]
    # None until it has begun, and until it has ended.
    start: float | None
    end: float | None


class Scheduler(Protocol):
    """Every call ends within its time limit, and may raise `Unreachable`. Any thread may call."""

    reboots: bool
    evicts: bool

    def runs(self, job: str) -> list[JobRun]:
        """Where and when a job ran, oldest first; none if it is not known. It only reads.

        `job` is a Slurm id (`123`, `123_4`, `slurm:123`) or a pod (`NAMESPACE/NAME`, `pod:UID`).
        Any other text raises `Refusal`.
        """

    def standing(self, node: str) -> SchedulerState: ...

    def out(self) -> dict[str, str]:
        """Every node that is out, with its reason."""

    def jobs(self, node: str) -> list[str]:
        """What must end before the node can be repaired."""

    def drain(self, node: str, reason: str) -> None:
        """Reads first, and leaves alone a node that is out for another reason."""

    def reclaim(self, node: str, was: str, reason: str) -> None:
        """If the node is still out for the reason `was`, gives it ours, and every mark of our drain."""

    def evict(self, node: str) -> None:
        """Only if `evicts`. Asks its jobs to leave, as far as their owners allow."""

    def reboot(self, node: str) -> None:
        """Only if `reboots`. The node stays out, however long the reboot takes."""

    def resume(self, node: str, reason: str) -> None:
        """Undoes what `drain` did with this reason, and nothing that anyone else did."""

    def close(self) -> None: ...
