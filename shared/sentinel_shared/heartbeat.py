"""What a node says about itself between findings. The aggregator keeps only the last."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from sentinel_shared.findings import FindingId
from sentinel_shared.observations import Count, Gpu, Time

Word = Annotated[str, Meta(max_length=253)]
Labels = Annotated[dict[Word, Word], Meta(max_length=32)]


class SourceState(StrEnum):
    OK = "ok"
    DEGRADED = "degraded"  # it reads, but has lost something, such as a stretch of the journal
    BLIND = "blind"
    PAUSED = "paused"


class SourceHealth(Struct, frozen=True, omit_defaults=True):
    name: Word
    state: SourceState
    detail: Annotated[str, Meta(max_length=1000)] = ""


class Heartbeat(Struct, frozen=True, omit_defaults=True):
    # The next one is due within this many seconds. An agent that is shutting down asks for longer.
    interval: Annotated[float, Meta(gt=0, le=86400)]
    agent_version: Word
    rules_hash: Word
    gpus: Annotated[tuple[Gpu, ...], Meta(max_length=64)] = ()
    driver: Word | None = None
    labels: Labels = {}
    sources: Annotated[tuple[SourceHealth, ...], Meta(max_length=32)] = ()
    open_findings: tuple[FindingId, ...] = ()
    # True once every GPU has been read in this boot, and no reading shows a fault.
    reads_clean: bool = False
    # Jobs that have used a GPU since the last heartbeat, written as in `Process.job`.
    jobs: Annotated[tuple[Word, ...], Meta(max_length=256)] = ()
    paused_until: Time | None = None
    # Windows that wait to be sent, windows that the spool had to drop, and records that could not be read.
    backlog: Count = 0
    dropped: Count = 0
    rejected: Count = 0
