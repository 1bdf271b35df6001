from collections import Counter

from msgspec.structs import replace

from sentinel_aggregator.web import plots, rack_map
from sentinel_shared.api import Rack
from sentinel_shared.findings import Series, Window
from sentinel_shared.nodes import NodeState
from sentinel_shared.observations import Stamp
from sentinel_shared.readings import Reading
from sentinel_shared.vocabulary import Origin
from support import logs

FINDING = logs.only([logs.at(0, logs.xid(79))])


def plotted(*values, fault=20, reading=Reading.TEMPERATURE_C):
    series = Series(logs.A, tuple(range(0, 10 * len(values), 10)), {reading: values})
    return plots.of_window(Window(replace(FINDING, first=Stamp(fault)), 1, Origin.LIVE, series=(series,)))


def racks(count, **troubled):
    well = Counter({NodeState.HEALTHY: 16})
    return [Rack("a", f"r{n}", well + Counter(troubled.get(f"r{n}", ())), []) for n in range(count)]


def test_a_reading_that_was_not_taken_is_a_gap_not_a_zero():
    (plot,) = plotted(60, None, 70)
    assert plot.lines[0].path == f"M{plots.LEFT}.0 {plots.BOTTOM}.0h0M{plots.RIGHT}.0 {plots.TOP}.0h0"
    assert (plot.low, plot.high, plot.own, plot.siblings, plot.fault) == (
        "60",
        "70",
        "70 °C",
        None,
        plots.RIGHT,
    )


def test_readings_that_are_no_numbers_make_no_plot():
    assert plotted(None, float("nan"), float("inf")) == []


def test_a_count_starts_at_zero_and_one_poll_is_enough():
    (plot,) = plotted(25_000, fault=0, reading=Reading.ECC_CORRECTED)
    assert (plot.low, plot.high, plot.own) == ("0", "25k", "25,000")


def test_polls_from_long_before_are_left_out_and_a_steady_reading_is_told_apart():
    series = Series(logs.A, (0, 86400, 86410), {Reading.TEMPERATURE_C: (30, 60, 60)})
    (plot,) = plots.of_window(Window(FINDING, 1, Origin.LIVE, series=(series,)))
    assert (plot.start, plot.flat, plotted(60, 61)[0].flat) == (86400, True, False)


def test_a_fault_far_from_the_polls_is_not_marked():
    assert plotted(60, 61, fault=86400)[0].fault is None


def test_a_large_fleet_is_drawn_by_rack_with_the_worst_named_first():
    drawn = rack_map.lay_out(racks(1024, r5=[NodeState.DEGRADED] * 3, r900=[NodeState.FAILED]))
    assert not drawn.by_node and len(drawn.clusters["a"]) == 1024
    assert [(tile.rack.name, tile.states) for tile in drawn.worst] == [
        ("r900", "1 failed, 16 healthy"),
        ("r5", "3 degraded, 16 healthy"),
    ]


def test_a_rack_that_is_largely_down_stands_out_from_one_with_a_fault():
    drawn = rack_map.lay_out(racks(3, r1=[NodeState.FAILED], r2=[NodeState.SILENT] * 8))
    assert [tile.widespread for tile in drawn.clusters["a"]] == [False, False, True]


def test_with_too_many_racks_only_healthy_ones_are_left_out():
    drawn = rack_map.lay_out(racks(4096, r4000=[NodeState.SILENT]))
    assert [tile.rack.name for tile in drawn.clusters["a"]] == ["r4000"] and drawn.left_out == 4095
