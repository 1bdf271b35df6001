import pytest

from sentinel_simulator.bench import faults

pytestmark = pytest.mark.system


def test_a_short_campaign_of_kills_and_outages_loses_nothing_and_doubles_nothing():
    counts = {figure.name: figure.value for figure in faults.run(quick=True) if figure.at_most is not None}
    assert list(counts.values()) == [0, 0, 0, 0], counts
