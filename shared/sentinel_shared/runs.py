"""The records of test runs. A run is rounds of groups of nodes, and each group is one scheduler job."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from sentinel_shared.observations import Gpu
from sentinel_shared.repair import Hold
from sentinel_shared.results.record import TestOutcome, TestResult
from sentinel_shared.vocabulary import Origin, Part

MAX_NODES = 4096

SuiteName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9._-]{0,39}\Z")]


class Purpose(StrEnum):
    ASKED = "asked"
    FIND = "find"
    ACCEPTANCE = "acceptance"
    RETURN = "return"
    SUSPECT = "suspect"
    SWEEP = "sweep"


class GroupStage(StrEnum):
    WAITING = "waiting"  # nothing has been asked of the scheduler
    RESERVED = "reserved"  # no new job of a user starts on the nodes; those that run may end
    SUBMITTING = "submitting"  # a job that cannot start yet may exist
    STARTING = "starting"  # the job's id is recorded, and only that job may start
    RUNNING = "running"
    ENDING = "ending"  # the job is being removed, and the drains are being checked
    REPORTING = "reporting"  # the job is gone, and the agents have yet to pass on its results
    DONE = "done"


class Group(Struct, frozen=True, omit_defaults=True):
    """Nodes that are tested together. Each stage is recorded before the scheduler hears of it."""

    round: int
    nodes: tuple[str, ...]
    stage: GroupStage = GroupStage.WAITING
    since: float = 0.0
    held: Hold | None = None
    # Why it waits or, once it is done, why it has no result.
    why: str = ""
    job: str | None = None
    # The reason of each node that was drained. `opened` is True while those drains may be lifted.
    drains: dict[str, str] = {}
    opened: bool = False
    began: float | None = None
    ended: float | None = None
    # The nodes whose results have arrived, and the worst outcome among those that are root's.
    reported: tuple[str, ...] = ()
    outcome: TestOutcome | None = None
    # The lowest value of each figure on any device of the group, by `TEST READING`. Higher is better.
    figures: dict[str, float] = {}
    # For a single node, the median of each figure in its own earlier runs.
    past: dict[str, float] = {}
    # The tests with a result that a rule finds fault with, and the others that passed.
    symptoms: tuple[str, ...] = ()
    passed: tuple[str, ...] = ()
    parts_passed: tuple[Part, ...] = ()

    @property
    def done(self) -> bool:
        return self.stage is GroupStage.DONE

    @property
    def awaits_approval(self) -> bool:
        return self.held in (Hold.ASK, Hold.IN_HAND, Hold.FOREIGN_DRAIN)


class NodeOutcome(StrEnum):
    FAILED = "failed"
    SLOW = "slow"
    SHARED = "shared cause"  # it failed as most nodes did, or behind a bad switch, which proves nothing of it
    NOT_TESTED = "not tested"
    NOT_REPRODUCED = "not reproduced"
    PASSED = "passed"


class NodeVerdict(Struct, frozen=True, omit_defaults=True):
    """What a run says of one node. A planner's FAILED or SLOW drains the node if `convicts`."""

    outcome: NodeOutcome
    text: str
    convicts: bool = False


class Round(Struct, frozen=True):
    """A planner's next groups. Groups that share a node run one after the other."""

    groups: tuple[tuple[str, ...], ...]
    story: tuple[str, ...] = ()


class Conclusion(Struct, frozen=True):
    """How a run ends. Each of `shared` states a cause outside the nodes, such as a switch."""

    text: str
    verdicts: dict[str, NodeVerdict] = {}
    shared: tuple[str, ...] = ()
    story: tuple[str, ...] = ()


class RunRequest(Struct, frozen=True, omit_defaults=True):
    nodes: tuple[str, ...]
    suite: SuiteName = "quick"
    purpose: Purpose = Purpose.ASKED
    # What the run is for, such as a job or an incident.
    note: str = ""
    # Takes no node that has a job, and leaves it untested.
    only_idle: bool = False
    # Runs only the suite's tests of these parts.
    parts: tuple[Part, ...] = ()


class Run(Struct, frozen=True, omit_defaults=True):
    id: int
    # Names the run's jobs and reports. Unlike the id, it is not given out again after a restore.
    token: str
    origin: Origin
    cluster: str
    request: RunRequest
    asked: float
    # None if automation asked.
    by: str | None = None
    approved_by: str | None = None
    # The holds of people on its nodes that the approval has lifted.
    lifted: tuple[str, ...] = ()
    cancelled_by: str | None = None
    groups: tuple[Group, ...] = ()
    # The nodes that the scheduler may be keeping for this run.
    reserved: tuple[str, ...] = ()
    # How many of them would otherwise be in service.
    taken: int = 0
    verdicts: dict[str, NodeVerdict] = {}
    shared: tuple[str, ...] = ()
    # What each round of a planner showed, in words.
    story: tuple[str, ...] = ()
    # Set once nothing is left to test. The run ends when it has also given its nodes back.
    conclusion: str = ""
    ended: float | None = None
    # Why the last call to the scheduler failed.
    trouble: str = ""

    @property
    def rounds(self) -> int:
        return self.groups[-1].round if self.groups else 0

    def tag(self, index: int) -> str:
        """Names the job and the reports of one group."""
        return f"{self.token}-{index}"

    @property
    def awaits_approval(self) -> bool:
        return not self.cancelled_by and any(one.awaits_approval for one in self.groups)

    @property
    def status(self) -> str:
        if self.cancelled_by:
            return "cancelled" if self.ended else "cancelling"
        if self.ended:
            return "finished"
        if any(one.stage not in (GroupStage.WAITING, GroupStage.DONE) for one in self.groups):
            return "under way"
        return "awaits approval" if self.awaits_approval else "waiting"


class NodeResults(Struct, frozen=True, omit_defaults=True):
    """What one node reported for one group of a run, with the GPUs that were in its slots."""

    id: int
    run: int
    origin: Origin
    node: str
    at: float
    suite: str
    # Equal for like nodes that ran the same suite in groups of the same size.
    kind: str
    results: tuple[TestResult, ...]
    gpus: tuple[Gpu, ...] = ()
    partners: tuple[str, ...] = ()
    # True if root did not run the test. The results then prove nothing.
    unproven: bool = False
    # As in `Group`. Empty if the results are unproven.
    figures: dict[str, float] = {}
