"""The running aggregator, assembled in one place: core, listener, periodic work and web server."""

import fcntl
import gc
import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from apscheduler.schedulers.background import BackgroundScheduler
from msgspec.structs import replace

from sentinel_aggregator import enrolment
from sentinel_aggregator.core import Core
from sentinel_aggregator.fleet_rules import FleetRules
from sentinel_aggregator.inventory import Inventory, read_inventory
from sentinel_aggregator.knowledge import service as knowledge
from sentinel_aggregator.launches import service as launches
from sentinel_aggregator.listener import Listener, raise_file_limit
from sentinel_aggregator.pace import Pace
from sentinel_aggregator.paging import service as paging
from sentinel_aggregator.repair import service as repair
from sentinel_aggregator.settings import Settings
from sentinel_aggregator.standby import Seat
from sentinel_aggregator.store.database import FILE_NAME, OUTAGES, Store
from sentinel_aggregator.store.lease import STANDBY
from sentinel_aggregator.synthesis import service as synthesis
from sentinel_aggregator.web.server import serving
from sentinel_shared.credentials import LOCAL_IMPORTER, read_credentials, write_secret
from sentinel_shared.durations import seconds
from sentinel_shared.errors import Refusal
from sentinel_shared.notify import Notifier
from sentinel_shared.terminal import explain

log = logging.getLogger(__name__)


class _StoppedInStandby(Exception):
    pass


def open_store(settings: Settings) -> Store:
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return Store(settings.postgres or settings.home / FILE_NAME)


def site_files(settings: Settings) -> tuple[FleetRules, Inventory]:
    rules = FleetRules(Path(settings.rules) if settings.rules else None)
    return rules, read_inventory(Path(settings.inventory)) if settings.inventory else {}


@contextmanager
def sole_writer(settings: Settings) -> Iterator[None]:
    with (settings.home / "lock").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refusal(f"another aggregator is using {settings.home}") from None
        yield


def serve(settings: Settings) -> None:
    with suppress(_StoppedInStandby), started(settings) as (_, listener, stop):
        log.info("Listening for agents on %s; the fleet is at %s", settings.listen, settings.web.address)
        listener.run(stop)


@contextmanager
def started(settings: Settings) -> Iterator[tuple[Core, Listener, threading.Event]]:
    """All runs but the listener. The event is set by a signal to stop."""
    site_files(settings)  # so that a standby refuses bad ones now, not when it is needed
    store = open_store(settings)
    stop, systemd = threading.Event(), Notifier()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with ExitStack() as running:
        running.callback(store.close)
        running.enter_context(sole_writer(settings))
        seat = running.enter_context(_seated(store, settings, stop, systemd))
        core = Core(store, *site_files(settings), time.time())
        _check_file_limit(core)
        _keep_local_importer(store, settings)
        listener = Listener(core, settings.listen, enrolment.server_keys(settings)[1])
        scheduler = running.enter_context(_scheduling(core, settings, seat, systemd))
        running.enter_context(paging.running(core, settings, scheduler))
        base = running.enter_context(knowledge.running(core, settings, scheduler))
        running.enter_context(repair.running(core, settings, base, scheduler))
        puzzles = running.enter_context(launches.running(core, settings, listener))
        running.enter_context(synthesis.running(core, settings, base, puzzles))
        running.enter_context(serving(core, settings, base))
        scheduler.start()
        running.callback(scheduler.shutdown)
        signal.signal(
            signal.SIGHUP, lambda *_: threading.Thread(target=_reload, args=(core, settings)).start()
        )
        # Most of what lives now lives for good. Collections that walk it all would stall ingest.
        gc.freeze()
        gc.set_threshold(50_000, 20, 100)
        systemd.send("READY=1\nSTATUS=Active")
        yield core, listener, stop


@contextmanager
def _seated(
    store: Store, settings: Settings, stop: threading.Event, systemd: Notifier
) -> Iterator[Seat | None]:
    """Stands by until the store is ours to write. SQLite is never shared, so there it always is."""
    if not settings.postgres:
        yield None
        return
    key = enrolment.server_keys(settings)[0]
    seat = Seat(store, settings.home, key, seconds(settings.postgres.lease), stop)
    if not seat.wait(lambda state: systemd.send(f"READY=1\nWATCHDOG=1\nSTATUS={state}")):
        raise _StoppedInStandby
    with seat.held():
        yield seat


@contextmanager
def _scheduling(
    core: Core, settings: Settings, seat: Seat | None, systemd: Notifier
) -> Iterator[BackgroundScheduler]:
    def after_a_jump() -> None:
        core.start_afresh()
        for job in scheduler.get_jobs():
            job.modify(next_run_time=datetime.now(UTC))

    def tick() -> None:
        if seat and seat.standby:
            core.parts[STANDBY] = seat.standby
        else:
            core.parts.pop(STANDBY, None)
        # A store that fails is reported by the core, and a restart would not mend it.
        with suppress(*OUTAGES):
            core.tick(pace.now())
        systemd.feed_watchdog(time.monotonic())

    # By default a job that is a second late is skipped, and under load many are.
    scheduler = BackgroundScheduler(
        timezone="UTC", job_defaults={"misfire_grace_time": None, "coalesce": True}
    )
    scheduler.add_job(tick, "interval", seconds=2, name="tick")
    scheduler.add_job(
        lambda: core.find_patterns(time.time()),
        "interval",
        minutes=1,
        name="patterns",
        next_run_time=datetime.now(UTC),
    )
    keep = seconds(settings.keep_superseded)
    scheduler.add_job(lambda: core.expire(time.time() - keep), "interval", minutes=10, name="expiry")
    pace = Pace(after_a_jump)
    with pace.kept():
        yield scheduler


def _reload(core: Core, settings: Settings) -> None:
    try:
        core.use(*site_files(settings))
        log.info("Reloaded the rules and the inventory")
    except (Refusal, OSError) as error:
        log.error("Keeping the old rules and inventory: %s", explain(error))


def _check_file_limit(core: Core) -> None:
    room = raise_file_limit()
    with core.reading(time.time()) as fleet:
        if len(fleet.due) > room:
            log.error(
                "The limit on open files leaves room for %d of %d agents; raise LimitNOFILE",
                room,
                len(fleet.due),
            )


def _keep_local_importer(store: Store, settings: Settings) -> None:
    """So that `scan --send` works on this machine with no set-up. Revoking that key is respected."""
    path = settings.home / LOCAL_IMPORTER
    if path.exists():
        credentials = replace(read_credentials(path), endpoints=enrolment.endpoints(settings))
    else:
        credentials = enrolment.new_importer(
            store, settings, "local-importer", enrolment.DEFAULT_CLUSTER, time.time()
        )
    write_secret(path, msgspec.json.encode(credentials))
