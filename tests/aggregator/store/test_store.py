"""The store on SQLite and, under `make test-system`, on a real PostgreSQL."""

import threading
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from msgspec.structs import replace
from sqlalchemy import event
from sqlalchemy.exc import OperationalError

from sentinel_aggregator.app import backup
from sentinel_aggregator.auth.enrolment import DEFAULT_CLUSTER, Key
from sentinel_aggregator.config.postgres import Postgres
from sentinel_aggregator.knowledge.learning import Learner
from sentinel_aggregator.operations import incident_actions, job_records
from sentinel_aggregator.queries import incidents, nodes, overview
from sentinel_aggregator.queries.filters import Filter, Missing
from sentinel_aggregator.store import expiry, tables
from sentinel_aggregator.store.database import Store
from sentinel_shared import api, wire
from sentinel_shared.documents import typed
from sentinel_shared.errors import Refusal
from sentinel_shared.vocabulary import Action
from sentinel_shared.why import EndedJob, JobFiles
from support.centre import DAY, Centre
from support.run_fleet import RunFleet


def lived_in(store):
    centre = Centre(256, store)
    centre.crowd.live_through(centre.core, centre.now - 40 * DAY, 40)
    centre.wait(60)
    centre.fail(7)
    number = centre.incidents()[0].id
    centre.change(number, incident_actions.add_note, "naïve \0 'quoted' 100%")
    centre.change(number, incident_actions.resolve, api.Resolving(Action.REBOOT_NODE))
    centre.wait(3 * DAY)
    with closing(Learner(centre.core)) as learner:
        learner.catch_up(centre.now)
    centre.core.expire(centre.now - 20 * DAY)
    return centre


def exported(store):
    return list(backup.export(store))[1:-1]


def unmarked(lines):
    return [line for line in lines if f'"key": "{backup.RESTORED}"' not in line]


def test_the_migrations_make_the_tables_that_the_code_uses(store):
    with store.engine.connect() as connection:
        # The search index differs between the databases, and has tests of its own.
        options = {"include_name": lambda name, *_: not (name or "").startswith("search_")}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), tables.metadata) == []


def test_a_copy_has_every_table_but_the_lease():
    among_the_windows = {tables.bundles, tables.superseded}
    assert set(backup._SHAPES) | among_the_windows == set(tables.metadata.tables.values()) - {tables.lease}


@pytest.mark.system
def test_the_same_history_gives_the_same_records_and_answers_on_both(postgres):
    with closing(Store(Postgres(postgres.database()))) as shared:
        centres = lived_in(Store(None)), lived_in(shared)
        assert exported(centres[0].core.store) == exported(shared)
        for centre in centres:
            centre.restart()
        for question in (
            lambda core, now: (
                incidents.incidents(core, Filter(state="all", nodes=frozenset({"gpu00008"})), now).items
            ),
            lambda core, now: incidents.detail(core, 1, now),
            lambda core, now: nodes.node_detail(core, "gpu00008", None, now),
            lambda core, now: overview.handover(core, Filter(), now - 5 * DAY, now),
        ):
            first, second = (question(centre.core, centre.now) for centre in centres)
            assert first and first == second


def test_a_store_survives_a_copy_an_export_and_a_backup_whole_and_is_marked_as_restored(store, tmp_path):
    old = lived_in(Store(None)).core.store
    assert backup.copy(old, store) == len(exported(old)) > 300
    backup.back_up(store, tmp_path / "backup")
    imported = Store(None)
    backup.import_rows(imported, (line.encode() for line in backup.export(store)), "export")
    for copy in (store, Store(tmp_path / "backup" / "store.db"), imported):
        assert unmarked(exported(copy)) == exported(old) != exported(copy)
    with pytest.raises(Refusal, match="already holds records"):
        backup.copy(old, store)


def test_runs_results_and_jobs_survive_an_export(store):
    fleet = RunFleet(2)
    fleet.fail("silent-corruption", 1)
    fleet.ask()
    key = Key("gpu0001", "gpu0001", DEFAULT_CLUSTER, 0, simulated=True)
    ended = EndedJob("7", "na\u00efve \0", "ann", "FAILED", key.name, None, fleet.now, "6_1", JobFiles())
    job_records.from_epilog(fleet.centre.core, {}, key, ended, fleet.now)
    old = fleet.centre.core.store
    backup.import_rows(store, map(str.encode, backup.export(old)), "export")
    for table in (tables.runs, tables.results, tables.jobs):
        assert store.records(table, backup._SHAPES[table]) == old.records(table, backup._SHAPES[table]) != []
    expiry.results(store, threading.Lock(), fleet.now + 1)
    assert store.records(tables.results, backup._SHAPES[tables.results]) == []


def test_an_export_that_is_cut_short_leaves_nothing(store):
    lines = [line.encode() for line in backup.export(Centre().core.store)]
    with pytest.raises(Refusal, match="cut short"):
        backup.import_rows(store, lines[:-1], "export")
    assert exported(store) == []


@pytest.mark.parametrize(
    "uuid", ["GPU-\0", "GPU-" + "".join(map(chr, range(0x4E00, 0x5E00)))], ids=["nul", "long"]
)
def test_text_that_postgres_cannot_index_is_stored_and_found(store, uuid):
    centre = Centre(store=store)
    beat = centre.crowd.heartbeat(0)
    assert isinstance(centre.beat(0, gpus=(replace(beat.gpus[0], uuid=uuid), *beat.gpus[1:])), wire.Ack)
    assert nodes.gpu_detail(centre.core, uuid, None, centre.now).timeline
    with pytest.raises(Missing):
        nodes.gpu_detail(centre.core, "\0", None, centre.now)


def test_an_outage_refuses_windows_marks_no_node_silent_and_shows_until_it_is_over(store):
    centre = Centre(store=store)
    centre.beat(0, interval=30)
    window = centre.crowd.window(1, "off-bus", centre.now)

    def fail(*_):
        raise OperationalError("", None, Exception("disk is full"))

    event.listen(store.engine, "before_cursor_execute", fail)
    centre.now += 3600
    assert isinstance(centre.send(window), wire.Refused)
    assert centre.core.parts["store"].detail == "its disk is full; free some space"
    event.remove(store.engine, "before_cursor_execute", fail)
    centre.core.tick(centre.now)
    assert centre.send(window).stored == 1
    assert (centre.states()["gpu00001"], centre.core.parts) == ("healthy", {})


@pytest.mark.parametrize(
    "url", ["postgresql://sentinel:secret@db/fleet", "postgresql://db/fleet?password=secret"]
)
def test_a_password_in_the_url_is_refused_and_not_repeated(url):
    with pytest.raises(Refusal, match="use `password_file`") as refusal:
        typed({"url": url}, Postgres, "settings")
    assert "secret" not in str(refusal.value)
