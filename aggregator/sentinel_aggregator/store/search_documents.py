"""What a search can find in each kind of record."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from msgspec import Struct

from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Store
from sentinel_aggregator.store.search_queue import is_note
from sentinel_shared.incidents import Change, FleetFinding, Incident
from sentinel_shared.pieces import Gone
from sentinel_shared.repair import Attempt


class Subject(StrEnum):
    """What a document leads to. One with `Document.incident` leads there too."""

    INCIDENT = "incident"
    NODE = "node"
    NOTE = "note"


class Document(NamedTuple):
    subject: Subject
    fields: Iterable[object]
    incident: int | None = None
    # Only an incident's own document, and a note's, has a time.
    at: float | None = None
    cluster: str | None = None


class _Codes(Struct):
    xids: tuple[int, ...] = ()
    sxids: tuple[int, ...] = ()


class _Window(Struct):
    """The part of a window that a search needs, which is far quicker to read."""

    finding: _Codes


class _Gpu(Struct):
    uuid: str | None = None
    serial: str | None = None
    model: str | None = None
    vbios: str | None = None


class _Beat(Struct):
    driver: str | None = None
    jobs: tuple[str, ...] = ()
    gpus: tuple[_Gpu, ...] = ()
    identities: dict[str, str] = {}


class _Node(Struct):
    """Likewise the part of a node's record."""

    name: str
    heartbeat: _Beat | None = None
    absent: dict[str, _Gpu] = {}
    gone: dict[str, Gone] = {}


Documents = Iterator[tuple[object, Document]]


def _incidents(store: Store, records: Mapping[int, Incident]) -> Documents:
    for number, one in records.items():
        verdict = one.judgement
        fields = f"#{number}", one.title, one.subject, one.node, one.assignee, verdict.action, verdict.rule
        yield number, Document(Subject.INCIDENT, fields, number, one.began, one.cluster)
        if one.merged_into:
            yield f"{number}/merged", Document(Subject.INCIDENT, [f"#{number}"], one.merged_into)


def _findings(store: Store, records: Mapping[str, FleetFinding]) -> Documents:
    windows = store.lookup(tables.windows, _Window, {one.window for one in records.values()})
    for key, one in records.items():
        codes = windows[one.window].finding if one.window in windows else _Codes()
        fields = (
            *(one.title, one.failure_class, one.judgement.rule, one.node, one.device),
            *(one.uuid, one.serial, one.model, one.driver, one.vbios, *one.jobs),
            *(text for pod in one.pods for text in (pod.text, *pod.owners)),
            *(f"Xid {code}" for code in codes.xids),
            *(f"SXid {code}" for code in codes.sxids),
        )
        yield key, Document(Subject.INCIDENT, fields, one.incident or None)


def _changes(store: Store, records: Mapping[int, Change]) -> Documents:
    for position, one in records.items():
        # An RMA is listed itself, so its entries only lead to its incident.
        subject = Subject.INCIDENT if one.kind == "rma" else Subject.NOTE
        if is_note(one):
            yield (
                position,
                Document(subject, (one.text, one.by, one.node, one.uuid), one.incident, one.at),
            )


def _attempts(store: Store, records: Mapping[int, Attempt]) -> Documents:
    for number, one in records.items():
        yield number, Document(Subject.INCIDENT, [one.ticket], one.incident)


def _nodes(store: Store, records: Mapping[str, _Node]) -> Documents:
    for key, one in records.items():
        beat = one.heartbeat
        gpus = *(beat.gpus if beat else ()), *one.absent.values()
        fields = (
            one.name,
            *((beat.driver, *beat.jobs) if beat else ()),
            *(text for gpu in gpus for text in (gpu.uuid, gpu.serial, gpu.model, gpu.vbios)),
            *(beat.identities.values() if beat else ()),
            *(text for name, gone in one.gone.items() for text in (name, gone.piece.serial)),
        )
        yield key, Document(Subject.NODE, fields)


# For each table: the shape of its records, and their documents.
SOURCES: dict[str, tuple[type[Any], Callable[[Store, Any], Documents]]] = {
    tables.incidents.name: (Incident, _incidents),
    tables.findings.name: (FleetFinding, _findings),
    tables.changes.name: (Change, _changes),
    tables.attempts.name: (Attempt, _attempts),
    tables.nodes.name: (_Node, _nodes),
}
