"""Writes boots to the store with their cases, and finds those that bear on a launch."""

from msgspec.structs import replace
from sqlalchemy import ColumnElement, select

from sentinel_aggregator.auth.enrolment import Key
from sentinel_aggregator.config.knowledge import Knowledge
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.knowledge.graph import digest
from sentinel_aggregator.launches.cases import cases_of
from sentinel_aggregator.launches.experience import Experience, counted_failures, is_same
from sentinel_aggregator.launches.trials import trials_of
from sentinel_aggregator.queries.filters import Missing
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Store, pack, upsert
from sentinel_aggregator.synthesis.queries import newest_first
from sentinel_shared.api import Page
from sentinel_shared.knowledge import CASES_OF_A_BOOT, Case, launch_case
from sentinel_shared.launch.kinds import OUTAGE
from sentinel_shared.launch.records import Cost, Launch, LaunchRecord, LaunchTarget
from sentinel_shared.vocabulary import Origin

# How many of each kind are read for one answer. Failed boots have their own share, so good ones hide none.
NEWEST = 150
OUTAGES_TO_OPEN = 3

_BOOTS = tables.boots


def key_of(*parts: str) -> str:
    return digest(ascii([*map(str, parts)]).encode())


def history(store: Store, origin: Origin, target: LaunchTarget) -> list[LaunchRecord]:
    """Boots of this artifact, oldest first: the newest anywhere, and the newest on this GPU and engine."""
    anywhere = _BOOTS.c.artifact == key_of(origin, target.artifact)
    here = _BOOTS.c.target == _target_key(origin, target)
    numbers: set[int] = set()
    with store.engine.connect() as connection:
        for where in (anywhere, anywhere & _BOOTS.c.failed, here, here & _BOOTS.c.failed):
            query = select(_BOOTS.c.id).where(where).order_by(_BOOTS.c.id.desc()).limit(NEWEST)
            numbers.update(connection.scalars(query))
    return sorted(store.lookup(_BOOTS, LaunchRecord, numbers).values(), key=lambda boot: boot.id)


def relatives(store: Store, origin: Origin, target: LaunchTarget) -> list[LaunchRecord]:
    """Failed boots of the family's other artifacts, with the same quantization, GPU and engine."""
    if not target.family:
        return []
    others = _BOOTS.c.artifact != key_of(origin, target.artifact)
    return store.records(
        _BOOTS, LaunchRecord, _BOOTS.c.family == _family_key(origin, target), others, newest=NEWEST
    )


def is_down(store: Store, origin: Origin, provider: str) -> bool:
    """Whether the last launches that showed anything about this provider all ended in an outage."""
    last = store.records(
        _BOOTS, LaunchRecord, _BOOTS.c.provider == key_of(origin, provider), newest=OUTAGES_TO_OPEN
    )
    return len(last) == OUTAGES_TO_OPEN and all(_ended_in_outage(boot.launch) for boot in last)


def record(core: CoreReader, key: Key, user: str, launch: Launch, now: float) -> None:
    """Only one thread may call it. The boot and its cases are one commit."""
    store, book, origin, target = core.store, core.rules.book, key.origins[0], launch.target
    # With the node and the user in it, so that nobody writes over another's record.
    name = key_of(origin, key.name, user, launch.id)
    before = next(iter(store.records(_BOOTS, LaunchRecord, _BOOTS.c.launch == name)), None)
    if before and before.launch.sequence >= launch.sequence:
        return
    number, at = (before.id, before.at) if before else (store.highest(_BOOTS) + 1, now)
    earlier = [one for one in history(store, origin, target) if one.id < number]
    past = Experience((one for one in earlier if is_same(target, one.launch.target)), book)
    seconds = sum(attempt.seconds for attempt in launch.attempts)
    cost = Cost(round(seconds, 3), round(seconds * launch.topology.gpus / 3600, 6))
    boot = LaunchRecord(number, origin, key.name, user, at, launch, cost, trials_of(launch, user, at, past))
    failed = any(counted_failures(launch, book))
    tells = launch.provider and (launch.provider_answered or _ended_in_outage(launch))
    row = {
        "id": number,
        "launch": name,
        "artifact": key_of(origin, target.artifact),
        "target": _target_key(origin, target),
        "failed": failed,
        "family": _family_key(origin, target) if failed else None,
        "provider": key_of(origin, launch.provider) if tells else None,
        "record": pack(boot),
    }
    cases = _changed(store, number, cases_of(boot, past))
    with core.reading(now):
        numbered = enumerate(cases, store.highest(tables.cases) + 1)
        rows = [{"id": place, "incident": case.incident, "record": pack(case)} for place, case in numbered]
        with store.engine.begin() as connection:
            upsert(connection, _BOOTS, [row])
            upsert(connection, tables.cases, rows)


def listed(
    store: Store, settings: Knowledge, origin: Origin, artifact: str, offset: int, limit: int
) -> Page[LaunchRecord]:
    """Newest first. Without an artifact, those of every origin."""
    where: list[ColumnElement[bool]] = [_BOOTS.c.artifact == key_of(origin, artifact)] if artifact else []
    boots = newest_first(store, _BOOTS, LaunchRecord, where, offset, limit)
    return replace(boots, items=[_priced(boot, settings) for boot in boots.items])


def one(store: Store, settings: Knowledge, number: int) -> LaunchRecord:
    boot = store.record(_BOOTS, LaunchRecord, number) if 0 < number < 2**62 else None
    if not boot:
        raise Missing(f"there is no boot {number}; `sentinel kb boots` lists them")
    return _priced(boot, settings)


def _priced(boot: LaunchRecord, settings: Knowledge) -> LaunchRecord:
    if (price := settings.gpu_hour_price) is None:
        return boot
    money = round(boot.cost.gpu_hours * price, 2)
    return replace(boot, cost=replace(boot.cost, money=money, currency=settings.currency))


def _changed(store: Store, boot: int, cases: list[Case]) -> list[Case]:
    """Against what an earlier record of the same launch left."""
    own = tables.cases.c.incident.between(launch_case(boot, 0), launch_case(boot, CASES_OF_A_BOOT - 1))
    written = {case.incident: case for case in store.records(tables.cases, Case, own)}
    standing = {number: replace(case, withdrawn=True) for number, case in written.items()}
    standing |= {case.incident: case for case in cases}
    return [case for number, case in standing.items() if case != written.get(number)]


def _ended_in_outage(launch: Launch) -> bool:
    failure = launch.attempts[-1].failure
    return failure is not None and failure.name == OUTAGE


def _target_key(origin: Origin, target: LaunchTarget) -> str:
    return key_of(origin, target.artifact, target.gpu_model, target.engine_version)


def _family_key(origin: Origin, target: LaunchTarget) -> str:
    return key_of(origin, target.family, target.quantization, target.gpu_model, target.engine_version)
