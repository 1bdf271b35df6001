"""Stores launch records with their graph cases, and finds the records that are relevant to a launch."""

from msgspec.structs import replace
from sqlalchemy import ColumnElement, select

from sentinel_aggregator.auth.enrolment import Key
from sentinel_aggregator.config.knowledge import Knowledge
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.knowledge.graph import digest
from sentinel_aggregator.launches.cases import cases_of
from sentinel_aggregator.launches.history import TargetHistory, counted_failures, is_same
from sentinel_aggregator.launches.trials import trials_of
from sentinel_aggregator.queries.filters import Missing
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Store, pack, upsert
from sentinel_aggregator.synthesis.queries import newest_first
from sentinel_shared.api import Page
from sentinel_shared.failures import ProviderRole
from sentinel_shared.knowledge import CASES_PER_LAUNCH, Case, launch_case
from sentinel_shared.launch.kinds import effects_of
from sentinel_shared.launch.records import Cost, Launch, LaunchRecord, LaunchTarget
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.vocabulary import Origin

# The most records that each query reads. Failed launches are queried apart, so successes cannot hide them.
NEWEST = 150
OUTAGES_TO_OPEN = 3

_LAUNCHES = tables.boots


def key_of(*parts: str) -> str:
    return digest(ascii([*map(str, parts)]).encode())


def history(store: Store, origin: Origin, target: LaunchTarget) -> list[LaunchRecord]:
    """This model's recent launches, oldest first: those anywhere, and those on this GPU and engine."""
    anywhere = _LAUNCHES.c.artifact == key_of(origin, target.artifact)
    here = _LAUNCHES.c.target == _target_key(origin, target)
    numbers: set[int] = set()
    with store.engine.connect() as connection:
        for where in (anywhere, anywhere & _LAUNCHES.c.failed, here, here & _LAUNCHES.c.failed):
            query = select(_LAUNCHES.c.id).where(where).order_by(_LAUNCHES.c.id.desc()).limit(NEWEST)
            numbers.update(connection.scalars(query))
    return sorted(store.lookup(_LAUNCHES, LaunchRecord, numbers).values(), key=lambda record: record.id)


def same_target(store: Store, origin: Origin, target: LaunchTarget) -> list[LaunchRecord]:
    return [one for one in history(store, origin, target) if is_same(target, one.launch.target)]


def relatives(store: Store, origin: Origin, target: LaunchTarget) -> list[LaunchRecord]:
    """Failed launches of other models of this family, with the same quantization, GPU and engine."""
    if not target.family:
        return []
    others = _LAUNCHES.c.artifact != key_of(origin, target.artifact)
    return store.records(
        _LAUNCHES, LaunchRecord, _LAUNCHES.c.family == _family_key(origin, target), others, newest=NEWEST
    )


def is_down(store: Store, origin: Origin, provider: str, book: Rulebook) -> bool:
    """Whether the last launches that tested this provider all ended in an outage."""
    last = store.records(
        _LAUNCHES, LaunchRecord, _LAUNCHES.c.provider == key_of(origin, provider), newest=OUTAGES_TO_OPEN
    )
    return len(last) == OUTAGES_TO_OPEN and all(_ended_in_outage(one.launch, book) for one in last)


def save(core: CoreWriter, key: Key, user: str, launch: Launch, now: float) -> None:
    """Writes the record and its cases in one commit. Only one thread may call this."""
    store, book, origin, target = core.store, core.rules.book, key.origins[0], launch.target
    # The key includes the node and the user, so that nobody can overwrite another's record.
    name = key_of(origin, key.name, user, launch.id)
    before = next(iter(store.records(_LAUNCHES, LaunchRecord, _LAUNCHES.c.launch == name)), None)
    if before and before.launch.sequence >= launch.sequence:
        return
    number, at = (before.id, before.at) if before else (store.highest(_LAUNCHES) + 1, now)
    past = TargetHistory((one for one in same_target(store, origin, target) if one.id < number), book)
    seconds = sum(attempt.seconds for attempt in launch.attempts)
    cost = Cost(round(seconds, 3), round(seconds * launch.topology.gpus / 3600, 6))
    record = LaunchRecord(number, origin, key.name, user, at, launch, cost, trials_of(launch, user, at, past))
    failed = any(counted_failures(launch, book))
    tested_provider = launch.provider and (launch.provider_answered or _ended_in_outage(launch, book))
    row = {
        "id": number,
        "launch": name,
        "artifact": key_of(origin, target.artifact),
        "target": _target_key(origin, target),
        "failed": failed,
        "family": _family_key(origin, target) if failed else None,
        "provider": key_of(origin, launch.provider) if tested_provider else None,
        "record": pack(record),
    }
    cases = _changed(store, number, cases_of(record, past))
    with core.transaction():
        numbered = enumerate(cases, store.highest(tables.cases) + 1)
        rows = [{"id": place, "incident": case.incident, "record": pack(case)} for place, case in numbered]
        with store.engine.begin() as connection:
            upsert(connection, _LAUNCHES, [row])
            upsert(connection, tables.cases, rows)


def listed(
    store: Store, settings: Knowledge, origin: Origin, artifact: str, offset: int, limit: int
) -> Page[LaunchRecord]:
    """Lists launches, newest first. `origin` is ignored unless an artifact is given."""
    where: list[ColumnElement[bool]] = [_LAUNCHES.c.artifact == key_of(origin, artifact)] if artifact else []
    records = newest_first(store, _LAUNCHES, LaunchRecord, where, offset, limit)
    return replace(records, items=[_priced(record, settings) for record in records.items])


def one(store: Store, settings: Knowledge, number: int) -> LaunchRecord:
    record = store.record(_LAUNCHES, LaunchRecord, number) if 0 < number < 2**62 else None
    if not record:
        raise Missing(f"there is no launch {number}; `sentinel kb boots` lists them")
    return _priced(record, settings)


def _priced(record: LaunchRecord, settings: Knowledge) -> LaunchRecord:
    if (price := settings.gpu_hour_price) is None:
        return record
    money = round(record.cost.gpu_hours * price, 2)
    return replace(record, cost=replace(record.cost, money=money, currency=settings.currency))


def _changed(store: Store, record_id: int, cases: list[Case]) -> list[Case]:
    """The cases that differ from those of this launch's earlier record, including withdrawn ones."""
    first, last = launch_case(record_id, 0), launch_case(record_id, CASES_PER_LAUNCH - 1)
    own = tables.cases.c.incident.between(first, last)
    written = {case.incident: case for case in store.records(tables.cases, Case, own)}
    current = {number: replace(case, withdrawn=True) for number, case in written.items()}
    current |= {case.incident: case for case in cases}
    return [case for number, case in current.items() if case != written.get(number)]


def _ended_in_outage(launch: Launch, book: Rulebook) -> bool:
    failure = launch.attempts[-1].failure
    return failure is not None and effects_of(failure, book).provider is ProviderRole.OUTAGE


def _target_key(origin: Origin, target: LaunchTarget) -> str:
    return key_of(origin, target.artifact, target.gpu_model, target.engine_version)


def _family_key(origin: Origin, target: LaunchTarget) -> str:
    return key_of(origin, target.family, target.quantization, target.gpu_model, target.engine_version)
