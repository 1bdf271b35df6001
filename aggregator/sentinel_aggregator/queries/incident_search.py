"""Finds incidents by their words, nodes, labels and time, in the same way whatever their state."""

from typing import Any

from sqlalchemy import ColumnElement, Select, func, null, select, union_all

from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.queries import node_search
from sentinel_aggregator.queries.filters import Filter, page
from sentinel_aggregator.store import search_index, tables
from sentinel_aggregator.store.batch import node_key
from sentinel_aggregator.store.search_documents import Subject
from sentinel_aggregator.store.search_queue import documents
from sentinel_shared.api import Page
from sentinel_shared.incidents import Incident, IncidentState
from sentinel_shared.vocabulary import Origin

_TABLE = tables.incidents


def newest(core: CoreReader, wanted: Filter, now: float) -> Page[Incident]:
    """Lists stored incidents, newest first. Only a narrowed list is counted."""
    state = _TABLE.c.state
    where = [state == wanted.state if wanted.state not in (None, "all") else state != IncidentState.MERGED]
    query = _selected(core, wanted, now).where(*where).order_by(_TABLE.c.id.desc())
    total = func.count().over() if wanted.narrows else null()
    with core.store.engine.connect() as connection:
        rows = connection.execute(query.add_columns(total).limit(wanted.offset + wanted.limit + 1)).all()
    shown = page([number for number, _ in rows], wanted.offset, wanted.limit)
    found = core.store.lookup(_TABLE, Incident, shown.items)
    return Page([found[number] for number in shown.items], shown.next, rows[0][1] if rows else 0)


def numbers(core: CoreReader, wanted: Filter, now: float, *also: ColumnElement[bool]) -> set[int]:
    """The incidents that match, leaving their state aside."""
    query = _selected(core, wanted, now).where(*also)
    with core.store.engine.connect() as connection:
        return set(connection.scalars(query))


def _selected(core: CoreReader, wanted: Filter, now: float) -> Select[Any]:
    store, number = core.store, _TABLE.c.id
    where = [_TABLE.c.origin == wanted.origin] if wanted.origin else []
    own = [documents.c.cluster == wanted.cluster] if wanted.cluster else []
    own += wanted.within(documents.c.at)
    if own or wanted.words:
        search_index.require_current(store)
    if own:
        # Only an incident's own document has a cluster.
        where.append(number.in_(select(documents.c.incident).where(documents.c.cluster.is_not(None), *own)))
    if wanted.nodes is not None or wanted.label:
        keys = [node_key(*one) for one in _nodes(core, wanted, now)]
        where.append(number.in_(search_index.incidents_on(store, keys)))
    for term in wanted.terms:
        # A node's own document leads to no incident, and a GPU's model is in every one.
        having = [
            select(documents.c.incident).where(search_index.having(store, term, subject=subject))
            for subject in Subject
            if subject is not Subject.NODE
        ]
        if labelled := node_search.labelled(core, term, now):
            having.append(search_index.incidents_on(store, (node_key(*one) for one in labelled)))
        where.append(number.in_(union_all(*having)))
    return select(number).where(*where)


def _nodes(core: CoreReader, wanted: Filter, now: float) -> list[tuple[Origin, str]]:
    with core.reading(now) as fleet:
        if wanted.nodes is None:
            labels = dict(fleet.labels)
        else:
            named = ((origin, name) for origin in Origin for name in wanted.nodes)
            labels = {one: fleet.labels[one] for one in named if one in fleet.labels}
    return [one for one, has in labels.items() if wanted.has_label(has)]
