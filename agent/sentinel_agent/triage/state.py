"""What the engine remembers about a node. All of it is bounded, and all of it can be saved."""

from msgspec import Struct

from sentinel_agent.triage.timeline import Mark, Timeline
from sentinel_shared.failures import Failure
from sentinel_shared.findings import Finding
from sentinel_shared.heartbeat import Doubt
from sentinel_shared.matcher import Occurrence
from sentinel_shared.observations import Gpu, Process, Stamp

MAX_FINDINGS = 256  # open on one node
MAX_TALLIES = 128  # signal and device pairs in one finding
MAX_OCCURRENCES = 64  # of one failure class on one device
MAX_LINES = 3  # raw lines kept for each tally, beside its last
MAX_NAMES = 8  # details, processes, jobs and places kept
MAX_POLLS = 12  # in a series
MAX_JOB_ERRORS = 64  # open on one node


class Tally(Struct):
    """The observations of one signal on one device."""

    signal: str
    device: str | None
    first: Stamp
    last: Stamp
    last_line: str = ""
    count: int = 0
    clock: str = ""
    at: float = 0.0
    lines: list[str] = []
    details: list[str] = []
    # The history that it adds to. A consequence adds to none, so only causes can be said to return.
    history: str | None = None
    withdrawn: bool = False


class Draft(Struct):
    """A finding that is still gathering observations. `lead` is the signal that best names the fault."""

    id: str
    device: str | None
    lead: str
    clock: str
    opened: float
    at: float
    historic: bool
    tallies: dict[str, Tally] = {}
    processes: list[Process] = []
    running: tuple[Process, ...] = ()
    # The driver that it happened under, kept when the node moves on to another.
    driver: str | None = None
    # Occurrences that no longer fit in the history.
    forgotten: int = 0


class JobError(Struct):
    """One failure in one job's own output, and how often it came. It is kept apart from the drafts, so
    that nothing which a job prints can count in a rule, move a clock or crowd out a fault."""

    id: str
    failure: Failure
    first: Stamp
    last: Stamp
    # The last run that it came in. Reading on can show that this run failed of something else.
    run: str | None
    occurrences: int = 1
    process: Process | None = None
    # The GPUs that the job was seen on.
    devices: list[str] = []
    # Whether it has been handed out as a finding of its own.
    told: bool = False


class Gauge(Struct):
    """What a device's readings have been."""

    at: float = 0.0
    boot: str | None = None
    readings: dict[str, float] = {}
    # What the slot should read. It outlasts boots, swaps and resolves; only a person's order lowers it.
    highest: dict[str, float] = {}
    # Those of them that the device was last measured to reach, in this boot.
    reached: set[str] = set()
    # For each watch that holds: for how many polls in a row. For each that has stopped holding: since when.
    streaks: dict[str, int] = {}
    normal_since: dict[str, float] = {}
    # Why its last poll was not clean. None until it has been polled.
    doubts: list[Doubt] | None = None
    polls: list[tuple[float, dict[str, float]]] = []
    running: tuple[Process, ...] = ()


class Node(Struct):
    name: str | None
    log: str | None
    timeline: Timeline
    drafts: dict[str, Draft] = {}
    # For each signal and device, the draft that it last went to. It holds until the next remedy.
    recent: dict[str, str] = {}
    recent_after: Mark | None = None
    # Bursts of each failure class on each device. They outlive their findings.
    history: dict[str, list[Occurrence]] = {}
    gpus: dict[str, Gpu] = {}
    gauges: dict[str, Gauge] = {}
    driver: str | None = None
    job_errors: list[JobError] = []
    # Findings that take no more observations, until they have been handed out.
    ended: list[Finding] = []
    # As `Expected.orders` and `Heartbeat.state_id`.
    orders: int = 0
    state_id: str | None = None


def key(name: str, device: str | None) -> str:
    return f"{name} {device}"
