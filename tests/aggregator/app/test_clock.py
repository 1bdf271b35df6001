"""Jumps of the system's clock, and pauses of the aggregator's process."""

import pytest

from sentinel_aggregator.app.clock import LASTING, SteadyClock
from sentinel_aggregator.fleet.ledger import DrainBreaker
from sentinel_aggregator.ingest.core import Core
from sentinel_aggregator.operations import incident_actions
from sentinel_shared.api import Resolving
from sentinel_shared.vocabulary import Action, Origin
from support.centre import DAY, HOUR, RULES, Centre


class Timed(Centre):
    """`now` is the system's clock, and `true` is the real time."""

    def __init__(self, home):
        super().__init__()
        self.home, self.true = home, self.now
        self.restart()

    def restart(self):
        self.clock = SteadyClock(self.home, lambda: self.now, lambda: self.true - 1e9)
        self.clock.save()
        self.core = Core(self.core.store, RULES, {}, self.clock.now(), self.clock.now)

    def run(self, span, step=10):
        for _ in range(int(span / step)):
            self.now, self.true = self.now + step, self.true + step
            self.clock.compare(lambda: None, self.core.correct_dates)
            self.core.tick(self.now)


@pytest.mark.parametrize("jump", [30 * DAY, 8 * HOUR, -30 * DAY])
@pytest.mark.parametrize("restart", [False, True])
def test_a_jump_that_is_reverted_leaves_no_trace(tmp_path, jump, restart):
    centre = Timed(tmp_path)
    centre.fail(0)
    centre.change(1, incident_actions.resolve, Resolving(Action.REBOOT_NODE))
    centre.now += jump
    if restart:
        centre.restart()
    centre.run(600)
    centre.fail(9, "gsp-timeout")
    opened = centre.true
    centre.now -= jump
    centre.run(2 * LASTING)
    assert centre.detail(1).incident.state == "probation"
    assert centre.detail(2).incident.began == pytest.approx(opened, abs=1, rel=0)
    assert centre.clock.now() == centre.true


@pytest.mark.parametrize("jump", [HOUR, -HOUR])
def test_a_lasting_correction_is_followed_blames_no_node_and_hides_no_later_silence(tmp_path, jump):
    centre = Timed(tmp_path)
    centre.fail(9)
    with centre.core.writing(centre.now) as fleet:
        fleet.ledger.set_breaker(fleet.batch, Origin.LIVE, "east", DrainBreaker(None, fleet.now))
    centre.now += jump
    centre.run(LASTING)
    assert centre.clock.now() == centre.true
    centre.beat(0, interval=30)
    centre.run(20)
    assert centre.clock.now() == centre.now
    assert centre.states()["gpu00001"] == "healthy"
    assert centre.detail(1).incident.began <= centre.now
    with centre.core.reading(centre.now) as fleet:
        assert fleet.ledger.breaker(Origin.LIVE, "east").reset <= centre.now
    centre.run(600)
    assert centre.states()["gpu00001"] == "silent"


def test_a_small_step_is_followed_at_once(tmp_path):
    centre = Timed(tmp_path)
    centre.now += 1
    centre.run(10)
    assert centre.clock.now() == centre.now


def test_a_frozen_aggregator_marks_no_node_silent(tmp_path):
    centre = Timed(tmp_path)
    centre.beat(0, interval=30)
    centre.run(HOUR, step=HOUR)
    assert centre.states()["gpu00001"] == "healthy"
