"""Learning gives way to ingest."""

import time

from sentinel_aggregator.knowledge.service import pause_during_storm
from support.centre import Centre


def test_in_a_storm_learning_sleeps_fifty_times_as_long_as_it_worked_up_to_a_limit():
    centre = Centre()
    assert pause_during_storm(centre.core, time.thread_time() - 0.1) == 0
    with centre.core.reading(centre.now) as fleet:
        fleet.in_storm = True
    assert 5 <= pause_during_storm(centre.core, time.thread_time() - 0.1) < 6
    assert pause_during_storm(centre.core, time.thread_time() - 60) == 10
