import pytest

from centre import HOUR, Centre
from sentinel_aggregator.pace import Pace


@pytest.mark.parametrize("jump", [HOUR, -HOUR])
def test_a_jump_of_the_clock_marks_no_node_silent_and_hides_no_later_silence(jump):
    centre = Centre()
    centre.beat(0, interval=30)
    pace = Pace(centre.core.start_afresh, lambda: centre.now)
    centre.now += jump
    centre.core.tick(pace.now())
    assert centre.states()["gpu00001"] == "healthy"
    for _ in range(60):
        centre.now += 10
        centre.core.tick(pace.now())
    assert centre.states()["gpu00001"] == "silent"
