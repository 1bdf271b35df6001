"""The totals and the racks take short cuts, which must agree with a count of the listed nodes."""

from collections import Counter, defaultdict

import pytest

from sentinel_aggregator.operations import node_actions
from sentinel_aggregator.queries import nodes, overview, racks
from sentinel_aggregator.queries.filters import Filter
from sentinel_shared import api
from sentinel_shared.nodes import NodeState
from support.centre import Centre


@pytest.fixture(scope="module")
def centre():
    centre = Centre(
        inventory={"gpu00009": {"rack": ""}, "gpu00010": {"rack": "moved"}, "spare": {"rack": "x"}}
    )
    beat = centre.crowd.heartbeat(0)
    centre.beat(1, labels={})
    centre.beat(2, labels={"rack": "alone"})
    centre.beat(3, labels={"rack": "emptied"})
    centre.beat(4, gpus=centre.crowd.heartbeat(4).gpus[:5])
    centre.beat(5, sources=beat.sources[:-1])
    for node in (1, 2, 3, 20):
        centre.fail(node)
    node_actions.retire(centre.core, "on-call", api.Retiring("gpu00004", reason="Sold."), centre.now)
    return centre


@pytest.mark.parametrize(
    "asked",
    [
        {},
        {"cluster": "default"},
        {"cluster": "other"},
        {"label": ("rack", "x")},
        {"label": ("rack", "alone")},
    ],
)
def test_the_totals_and_racks_are_those_of_the_listed_nodes(centre, monkeypatch, asked):
    monkeypatch.setattr(racks, "MAX_DRAWN", 4)
    wanted = Filter(**asked)
    every = nodes.nodes(centre.core, wanted, centre.now).items
    rows = [one for one in every if one.state]
    by_rack = defaultdict(Counter)
    for one in rows:
        by_rack[one.labels.get("rack", "")][one.state] += 1
    assert {one.name: one.states for one in racks.by_rack(centre.core, wanted, centre.now)} == by_rack
    found = overview.summary(centre.core, wanted, centre.now)
    assert +Counter(found.states) == Counter(one.state for one in rows)
    assert found.gpus == sum(one.gpus for one in rows)
    assert found.gpus_available == sum(one.gpus for one in rows if not one.out)
    assert found.never_seen == len(every) - len(rows)
    healthy = (one for one in rows if one.state is NodeState.HEALTHY)
    assert found.not_measured == Counter(part for one in healthy for part in one.not_measured)
