"""The interface by which a kind of input plugs into `scan`."""

from typing import Protocol

from msgspec import Struct, field

from sentinel_agent.parsers.saved_log import Account
from sentinel_agent.triage.engine import Engine
from sentinel_shared.findings import Finding
from sentinel_shared.observations import Stamp

HEAD = 8 << 10
MAX_CLAIMED = 256 << 20


class Content(Struct, frozen=True):
    """Something that a reader recognised in an input, and what it checked there."""

    kind: str  # a stable name for scripts, such as `kernel-log`
    title: str  # such as "the kernel's log"
    checked: str  # what was looked for, such as "ECC errors and remapped rows on 8 GPUs"


class Member(Struct):
    """One input: a file, a member of an archive, or a section of a bug report."""

    name: str  # the path, which continues through archives: `logs.tgz/gpu-a01/dmesg.txt`
    node: str | None  # the host for records that name none
    log: str  # keeps the findings of an unnamed host together; rotated logs share it
    head: bytes = b""  # the first `HEAD` bytes, decompressed
    section: str | None = None  # in a bug report, the command or the file that the section holds
    stamp: Stamp = field(default_factory=Stamp)  # when it was saved, if it says so
    # A member with no contents is reported as not understood.
    contents: list[Content] = []
    problems: list[str] = []
    losses: list[str] = []  # the problems for which a part of it went unchecked
    is_text: bool = False  # it was offered to the readers' streams

    def cut_short(self, why: str) -> None:
        if why not in self.losses:
            self.problems.append(why)
            self.losses.append(why)

    def recognised(self, kind: str, title: str, checked: str) -> None:
        if (content := Content(kind, title, checked)) not in self.contents:
            self.contents.append(content)


class Summary(Struct, frozen=True):
    """What a reader adds to the report beside findings: a key of the JSON, and a paragraph of the text."""

    key: str
    value: object
    lines: list[str]


class Context(Struct, frozen=True):
    """What the readers of one scan share."""

    engine: Engine
    now: float
    account: Account
    # The paths as the user gave them.
    paths: tuple[str, ...] = ()
    # The files of each job's output, and the ranks' hosts in them. It is filled when that reader finishes.
    outputs: list[tuple[list[Member], dict[int, str]]] = []


class Stream(Protocol):
    def sift(self, data: bytes, end: int, hints: list[int]) -> None:
        """Takes whole lines of UTF-8 in `data[:end]`, with the offsets at which `JOB_HINTS` occur."""

    def finish(self) -> None:
        """The member has ended."""


class Reader:
    """Reads one kind of input. A scan makes one of each, which overrides only the methods that it needs.

    A `Refusal` from a method that takes a member is reported as that member's problem, and the scan goes on.
    """

    # `read_text` finds nothing in text that has none of these.
    hints: tuple[str, ...] = ()

    def __init__(self, context: Context) -> None:
        self.context = context

    def claims(self, member: Member) -> bool:
        """True if the member's head shows a format that is this reader's alone. No other reader sees it."""
        return False

    def read_claimed(self, member: Member, data: bytes) -> None:
        """Takes the bytes of a claimed member, of at most `MAX_CLAIMED`."""

    def stream(self, member: Member) -> Stream | None:
        """Returns what takes the text of an unclaimed member, of any size. A bug report is not offered."""
        return None

    def read_text(self, member: Member, text: str) -> None:
        """Takes an unclaimed member, or a bug report's section; of a large one, the lines near `hints`."""

    def finish(self) -> None:
        """All members have been read, so what spans several of them can be judged."""

    def revise(self, findings: list[Finding]) -> list[Finding]:
        """Adds to the engine's findings, or replaces some, after every reader has finished."""
        return findings

    def summary(self) -> Summary | None:
        return None
