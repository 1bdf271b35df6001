"""An error in processing one window does not affect the other windows."""

import pytest

from sentinel_aggregator.ingest import ingest, recompute
from sentinel_shared import wire
from support.centre import RULES, Centre


@pytest.fixture
def poisoned(monkeypatch):
    """A centre, and 22 windows of which the eighth raises when it is half processed."""
    centre, take = Centre(), ingest.take
    windows = [centre.crowd.window(0, "off-bus", centre.now - ago) for ago in range(22)]

    def failing(fleet, node, window, *rest):
        taken = take(fleet, node, window, *rest)
        if window.finding.id == windows[7].finding.id:
            raise KeyError("a mistake of ours")
        return taken

    monkeypatch.setattr(ingest, "take", failing)
    return centre, windows


def test_a_window_that_raises_is_named_and_the_rest_are_stored(poisoned):
    centre, windows = poisoned
    ack = centre.send(*windows)
    assert ack.stored == centre.core.counts["windows stored"] == 21
    assert len(ack.bad) == centre.core.counts["windows bad"] == 1 and windows[7].finding.id in ack.bad[0]
    centre.restart()
    with centre.core.reading(centre.now) as fleet:
        stored = fleet.on_node[windows[0].origin, "gpu00001"].keys()
    assert stored == {one.finding.id for one in windows} - {windows[7].finding.id}


def test_reloading_the_fleet_hides_no_silence(poisoned):
    centre, windows = poisoned
    centre.beat(1, interval=30)
    for _ in range(10):
        centre.now += 30
        centre.send(windows[7])
        centre.core.use(RULES, {})
        centre.core.tick(centre.now)
    assert centre.states()["gpu00002"] == "silent"


def test_an_error_that_no_window_caused_leaves_them_all_with_the_agent(monkeypatch):
    centre = Centre()
    monkeypatch.setattr(recompute, "settle", lambda *_: 1 / 0)
    assert isinstance(centre.send(centre.crowd.window(0, "off-bus", centre.now)), wire.Refused)
