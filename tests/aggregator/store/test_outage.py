"""Stopping automation, and paging, while the store fails."""

from contextlib import contextmanager

import pytest
from sqlalchemy import event
from sqlalchemy.exc import OperationalError

from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.fleet.ledger import Ledger
from sentinel_aggregator.fleet.pending_stop import PendingStop
from sentinel_aggregator.ingest.core import Core
from sentinel_aggregator.paging.alarm import CALM, Alarm
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Store
from sentinel_shared.api import PREFIX
from sentinel_shared.documents import File
from sentinel_shared.incidents import Change
from support.centre import RULES, Centre
from support.paging import paging_settings
from support.served import served, words


@contextmanager
def failing(store, reads=False):
    def fail(_connection, _cursor, statement, *_):
        if reads or not statement.startswith("SELECT"):
            raise OperationalError("", None, Exception("database or disk is full"))

    event.listen(store.engine, "before_cursor_execute", fail)
    try:
        yield
    finally:
        event.remove(store.engine, "before_cursor_execute", fail)


def switched(store):
    return [one.text for one in store.records(tables.changes, Change) if one.kind == "automation"]


@pytest.mark.parametrize("reads", [False, True], ids=["unwritable", "unreadable"])
def test_a_stop_is_accepted_and_shown_while_other_changes_name_the_full_disk(tmp_path, reads):
    with served(tmp_path) as site:
        number = site.fault()
        with failing(site.core.store, reads):
            refused = site.http.post(f"{PREFIX}/incidents/{number}/acknowledge", json={})
            assert refused.status_code == 503 and "disk is full" in refused.text
            assert "Stop all automation" in words(site.page("/attempts", 503 if reads else 200))
            site.submit("/automation/stop", note="a bad rule")
            assert "a bad rule" in site.post("/automation/stop", note="me too")["stopped"]["text"]
            assert "a bad rule" in words(site.page("/attempts", 503 if reads else 200))
            assert site.http.post(f"{PREFIX}/automation/start", json={}).status_code == 503
        site.core.tick(site.core.now())
        assert Ledger(site.core.store).stopped.text.endswith("stopped it: a bad rule")
        assert site.post("/automation/start")["stopped"] is None
        site.core.tick(site.core.now())
        assert switched(site.core.store) == ["Stopped all automation. a bad rule", "Turned automation on."]


def test_a_repeated_stop_start_or_reset_does_nothing(tmp_path):
    with served(tmp_path) as site:
        site.node(cluster="east")
        first = site.post("/automation/stop", note="a bad rule")
        assert site.post("/automation/stop", note="me too") == first
        for _ in range(2):
            site.post("/automation/start")
            site.post("/automation/reset", cluster="east")
        assert len(switched(site.core.store)) == 2
        assert site.http.post(f"{PREFIX}/automation/reset", json={"cluster": "eest"}).status_code == 400


def test_a_stop_survives_a_restart_and_is_applied_once(tmp_path):
    centre = Centre()
    store = centre.core.store

    def start():
        return Core(store, RULES, {}, centre.now, pending=PendingStop(tmp_path))

    with failing(store):
        start().stop_automation("ana", "a bad rule")
        core = start()
        with core.reading(centre.now) as fleet:
            assert fleet.ledger.stopped.by == "ana"
    core.tick(centre.now)
    assert Ledger(store).stopped.by == "ana" and start().pending.stop is None


def test_an_empty_stop_file_stops_automation_and_a_standby_hands_it_to_the_active_one(tmp_path):
    (tmp_path / "stop").touch()
    centre = Centre()
    PendingStop(tmp_path).hand_over(centre.core.store)
    centre.core.pending.take_over(centre.core.store)
    centre.core.tick(centre.now)
    assert Ledger(centre.core.store).stopped and not (tmp_path / "stop").exists()


class Watch:
    def __init__(self, home):
        paging = paging_settings(alertmanagers={"main": {"url": "http://127.0.0.1:1"}}, hold="20s")
        self.settings, self.store, self.now = (
            AggregatorSettings(File(str(home)), paging=paging),
            Store(None),
            1e9,
        )
        self.restart()

    def restart(self):
        self.alarm = Alarm(self.settings, lambda: self.now)
        self.alarm.store = self.store

    def run(self, span, failure=None):
        """Returns what the destination was told meanwhile."""
        self.store.failure, told = failure, []
        for _ in range(int(span)):
            self.now += 1
            self.alarm.look()
            for notice in self.alarm.due("main")[0]:
                self.alarm.taken("main", notice)
                told.append(notice.event)
        return told


def test_an_outage_pages_once_through_flapping_and_restarts_and_a_blip_does_not(tmp_path):
    watch = Watch(tmp_path)
    assert watch.run(5, "full") + watch.run(60) == []
    assert [event for _ in range(9) for event in watch.run(3, "full") + watch.run(5)] == ["firing"]
    watch.restart()
    assert watch.run(60, "full") == []
    watch.restart()
    assert watch.run(CALM + 5) == ["ended"]
    watch.restart()
    assert watch.run(60) == [] and watch.run(30, "full") == ["firing"]
