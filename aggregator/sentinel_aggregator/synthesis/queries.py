"""Reads an incident's latest synthesis, or the reason why it has none, and the log of model calls."""

from typing import TypeVar

from sqlalchemy import ColumnElement, Table, func, select

from sentinel_aggregator.config.model import Model
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.queries.filters import Missing
from sentinel_aggregator.queries.incidents import find
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Store
from sentinel_aggregator.synthesis import selection
from sentinel_shared.api import Page
from sentinel_shared.synthesis import Latest, Synthesis

T = TypeVar("T")

PART = "model"

_TABLE = tables.syntheses


def latest(core: CoreReader, model: Model, number: int, now: float) -> Latest:
    with core.reading(now) as fleet:
        incident = find(core, fleet, number)
        excluded = selection.excluded(incident, model)
        current = None if excluded else selection.basis(fleet, incident)
    last = next(iter(core.store.records(_TABLE, Synthesis, _TABLE.c.incident == number, newest=1)), None)
    health = core.parts.get(PART)
    delay = f" {health.detail}" if health and health.detail else ""
    if not model.enabled:
        note = "" if last else "No model is set up. The `[model]` table of the settings names one."
    elif excluded:
        note = "" if last else excluded
    elif last is None:
        note = f"The incident waits its turn with the model.{delay}"
    elif last.failures:
        note = f"The model will be asked again.{delay}"
    elif last.basis != current:
        note = f"The incident has changed since this answer, so the model will be asked again.{delay}"
    else:
        note = ""
    return Latest(model.enabled, last, note)


def calls(core: CoreReader, incident: int | None, offset: int, limit: int) -> Page[Synthesis]:
    where = [] if incident is None else [_TABLE.c.incident == incident]
    return newest_first(core.store, _TABLE, Synthesis, where, offset, limit)


def newest_first(
    store: Store, table: Table, shape: type[T], where: list[ColumnElement[bool]], offset: int, limit: int
) -> Page[T]:
    chosen = select(table.c.id).where(*where).order_by(table.c.id.desc()).offset(offset).limit(limit)
    items = store.records(table, shape, table.c.id.in_(chosen), newest=limit)
    with store.engine.connect() as connection:
        total = connection.scalar(select(func.count()).select_from(table).where(*where)) or 0
    return Page(items, offset + limit if offset + limit < total else None, total)


def call(core: CoreReader, number: int) -> Synthesis:
    found = core.store.record(_TABLE, Synthesis, number) if 0 < number < 2**62 else None
    if not found:
        raise Missing(f"there is no call {number}; `sentinel model calls` lists them")
    return found
