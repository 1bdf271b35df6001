"""A state folder that has lost its key or its store, or whose store is damaged."""

import shutil
import signal
import sqlite3
from contextlib import closing

import pytest
import zmq

from sentinel_aggregator.app import backup, cli, lost_state, service
from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.auth.enrolment import Key, Purpose, Token
from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.fleet.ledger import Ledger
from sentinel_aggregator.paging.alarm import Alarm
from sentinel_aggregator.paging.notices import AlertEvent
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Damaged, Store
from sentinel_shared.documents import File
from sentinel_shared.errors import Refusal
from sentinel_shared.secrets.text import hide_secrets
from sentinel_simulator.standin.processes import Aggregator
from support.paging import paging_settings

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with Aggregator(tmp_path_factory.mktemp("used")) as aggregator:
        pass
    with closing(Store(aggregator.state / "store.db")) as store:
        enrolment.add_keys(store, [Key("its key", "gpu-01", "east", 0)])
        enrolment.create_token(store, Token("joining", Purpose.JOIN, 0))
    return aggregator.state


@pytest.fixture
def used(original, tmp_path, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    shutil.copytree(original, tmp_path / "state")
    return AggregatorSettings(File(str(tmp_path / "state")))


def refusal(settings):
    with pytest.raises(Refusal) as raised, service.started(settings):
        pass
    assert "\n" not in str(raised.value)
    return str(raised.value)


def check(settings):
    with closing(service.open_store(settings)) as store:
        lost_state.check(store, settings)


def zero_root_page(path, table):
    with closing(sqlite3.connect(path)) as database:
        (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table]).fetchone()
        (size,) = database.execute("PRAGMA page_size").fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))


@pytest.mark.parametrize("named", [True, False], ids=["store names its key", "store does not"])
def test_a_lost_or_changed_key_is_refused_until_it_is_back(used, named):
    if not named:
        with closing(service.open_store(used)) as store:
            store.delete(tables.followers, "identity")
    path = used.home / "server.key"
    key = path.read_bytes()
    path.unlink()
    assert "server.key is missing" in refusal(used) and not path.exists()
    path.write_bytes(zmq.curve_keypair()[1])
    assert "is not the key that agents trust: copy server.key from" in refusal(used)
    path.write_bytes(key)
    check(used)


def test_a_key_that_looks_like_a_secret_is_still_known_after_an_export(tmp_path):
    settings = AggregatorSettings(File(str(tmp_path)))
    (tmp_path / "server.key").write_text("&@AWBw8!{Lk^y*fUCO)W5[$U80E{E=)ys-7{hga*")
    public = enrolment.server_keys(settings)[0]
    assert hide_secrets(public) != public
    with closing(Store(None)) as store, closing(Store(None)) as copy:
        lost_state.remember(store, settings)
        backup.import_rows(copy, map(str.encode, backup.export(store)), "export")
        assert [lost_state.pinned(one, settings) for one in (store, copy)] == [public, public]


def test_an_import_needs_its_key(used, tmp_path):
    new = AggregatorSettings(File(str(tmp_path / "new")))
    with closing(service.open_store(used)) as source, closing(service.open_store(new)) as target:
        backup.copy(source, target)
    assert "server.key is missing" in refusal(new)
    shutil.copy(used.home / "server.key", new.home)
    check(new)


@pytest.mark.parametrize("lose", [lambda path: path.write_bytes(b""), lambda path: path.unlink()])
def test_an_emptied_store_is_refused_at_every_start_until_a_person_starts_afresh(used, lose):
    lose(used.home / "store.db")
    for _ in range(2):
        assert "is empty, but" in refusal(used)
    with closing(service.open_store(used)) as store:
        lost_state.start_afresh(store, used, 1)
        assert Ledger(store).stopped
    check(used)


def test_starting_afresh_with_a_new_key_lets_nodes_enrol_again(used):
    with closing(service.open_store(used)) as store:
        with pytest.raises(Refusal, match="nothing is lost"):
            lost_state.start_afresh(store, used, 1)
        (used.home / "server.key").unlink()
        lost_state.start_afresh(store, used, 1)
        secret = enrolment.create_token(store, Token("joining", Purpose.JOIN, 0))
        assert enrolment.join(store, "a new key", None, "gpu-01", secret, 2)
    check(used)


@pytest.mark.parametrize("table", ["windows", "changes", "keys", "cases"])
def test_a_damaged_page_is_refused_with_the_way_out(used, table):
    zero_root_page(used.home / "store.db", table)
    assert "is damaged" in (said := refusal(used)) and "restore a backup" in said


def test_a_store_that_was_cut_short_is_refused_with_the_way_out(used):
    path = used.home / "store.db"
    path.write_bytes(path.read_bytes()[:10_000])
    assert "restore a backup" in refusal(used)


def test_damage_that_is_met_later_stays_reported_though_other_writes_work(used):
    zero_root_page(used.home / "store.db", "cases")
    with closing(service.open_store(used)) as store:
        with pytest.raises(Damaged):
            store.highest(tables.cases)
        store.probe()
        assert "is damaged" in store.trouble


def test_the_commands_make_no_new_key_unasked_and_name_a_damaged_store(used, tmp_path, capsys):
    (tmp_path / "settings.toml").write_text('state = "state"')

    def run(*words):
        return cli.main([*words, "--config", str(tmp_path / "settings.toml")]), capsys.readouterr().err

    (used.home / "server.key").unlink()
    assert "server.key is missing" in run("tokens", "create")[1]
    assert run("start-afresh")[0] == run("tokens", "create")[0] == 0
    zero_root_page(used.home / "store.db", "keys")
    status, said = run("keys", "list")
    assert status == 2 and "restore a backup" in said and len(said.splitlines()) == 1


@pytest.mark.parametrize(
    ("lost", "line"),
    [("server.key", line) for line in ("backup copy", "config check")]
    + [
        ("store.db", line)
        for line in ("backup copy", "config check", "export", "keys list", "tokens list", "tokens revoke x")
    ],
)
def test_a_command_refuses_lost_state(used, tmp_path, monkeypatch, capsys, lost, line):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "settings.toml").write_text('state = "state"')
    (used.home / lost).unlink()
    (used.home / "store.db").touch()
    assert cli.main([*line.split(), "--config", "settings.toml"]) == 2
    said = capsys.readouterr()
    assert "start-afresh" in said.err and not said.out and not (tmp_path / "copy").exists()


def test_the_first_start_after_each_restore_sends_the_all_clear_and_no_page(used, tmp_path):
    paging, source = paging_settings(alertmanagers={"main": {"url": "http://127.0.0.1:9"}}), used
    for name in ("first", "second"):
        restored = AggregatorSettings(File(str(tmp_path / name)), paging=paging)
        with closing(service.open_store(source)) as store:
            backup.back_up(store, restored.home)
        for expected in ([AlertEvent.ENDED], []):
            alarm = Alarm(restored, lambda: 1.0)
            with closing(service.open_store(restored)) as store:
                alarm.end_after_restore(store)
            alarm.look()
            notices, standing = alarm.due("main")
            assert [one.event for one in notices] == expected and not standing
            for notice in notices:
                alarm.taken("main", notice)
        source = restored
