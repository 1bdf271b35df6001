"""The record of downtime, judged by when the nodes really were out."""

import pytest
from msgspec.structs import replace
from sqlalchemy import delete

from sentinel_aggregator.fleet.downtime_book import entries
from sentinel_aggregator.operations import incident_actions, node_actions
from sentinel_aggregator.queries import nodes, outages, overview, trends
from sentinel_aggregator.queries.filters import Filter
from sentinel_aggregator.store import tables
from sentinel_shared import api
from sentinel_shared.vocabulary import Action, Origin
from sentinel_simulator.bench.crowd import cleared
from sentinel_simulator.world.faults import Cure
from support.automated import AutomatedFleet
from support.centre import DAY, HOUR, START, Centre

ALL = Filter()


@pytest.fixture
def centre():
    return Centre(4)


def listed(core, end, start=0):
    return outages.histories(core, ALL, Origin.SIMULATED, (start, end))[0].outages


def hours(outage):
    found = {}
    for one in outage.spells:
        found[one.out.cause] = found.get(one.out.cause, 0) + (one.end - one.start) / HOUR
    return {cause: round(total, 1) for cause, total in found.items()}


def summary(centre):
    return overview.summary(centre.core, ALL, centre.now)


def maintain(centre, node, span):
    with centre.core.writing(centre.now) as fleet:
        node_actions.plan_maintenance(fleet, "ann", api.Planning(node, span, "Firmware"))


def retire(centre, node):
    with centre.core.writing(centre.now) as fleet:
        node_actions.mark_retired(fleet, "ann", api.Retiring(node))


def test_retiring_a_failed_node_keeps_its_lost_hours_and_is_no_repair(centre):
    centre.fail(0)
    centre.wait(10 * HOUR)
    assert summary(centre).gpu_hours_lost_month == 80
    retire(centre, "gpu00001")
    centre.now += 5 * HOUR
    centre.restart()
    assert (summary(centre).gpu_hours_lost_month, summary(centre).gpus) == (80, 24)
    assert trends.trends(centre.core, ALL, DAY, centre.now).time_to_repair == []
    assert centre.incidents("all")[0].state == "resolved"


def test_a_silent_node_loses_its_hours_from_its_last_heartbeat(centre):
    centre.beat(0, interval=30)
    centre.now += 2 * HOUR
    centre.core.tick(centre.now)
    assert (summary(centre).gpu_hours_lost_day, summary(centre).gpus_available) == (16, 24)
    centre.wait(HOUR)
    (outage,) = listed(centre.core, centre.now + 1)
    assert (hours(outage), outage.failed, outage.incidents) == ({"silent": 3}, False, [1])


def test_a_gpu_that_is_off_the_bus_still_counts_as_lost(centre):
    centre.fail(0)
    centre.beat(0, gpus=centre.crowd.heartbeat(0).gpus[1:], expected=None)
    centre.now += HOUR
    assert (summary(centre).gpus, summary(centre).gpu_hours_lost_day) == (32, 8)


def test_maintenance_does_not_start_a_failure_anew(centre):
    centre.fail(0)
    centre.wait(5 * HOUR)
    maintain(centre, "gpu00001", "1h")
    centre.wait(2 * HOUR)
    row = nodes.nodes(centre.core, ALL, centre.now).items[0]
    assert (row.state, row.since, row.out_since) == ("failed", START, START)
    assert [hours(one) for one in listed(centre.core, centre.now)] == [{"fault": 7}]


def test_two_faults_of_one_outage_are_one_failure_and_one_fault_in_the_trends(centre):
    centre.fail(0)
    centre.fail(0, "gsp-timeout")
    centre.fail(1, "job")
    centre.wait(HOUR)
    assert [one.failed for one in listed(centre.core, centre.now)] == [True]
    found = trends.trends(centre.core, ALL, DAY, centre.now)
    assert (found.faults, sum(one.faults for one in found.others), len(centre.incidents("all"))) == (1, 1, 2)
    assert [
        one.id for one in trends.counted(centre.core, ALL, DAY, "class=gpu_off_bus", centre.now).items
    ] == [1]


def test_a_fault_that_had_ended_when_it_arrived_is_counted(centre):
    centre.now += 6 * HOUR
    centre.send(cleared(centre.crowd.window(0, "off-bus", START + HOUR), START + 3 * HOUR))
    (outage,) = listed(centre.core, centre.now)
    assert (hours(outage), outage.to_detect, outage.to_repair) == ({"fault": 2}, 5 * HOUR, 2 * HOUR)


def test_late_news_changes_no_day_that_has_ended(centre):
    first = centre.fail(0)
    centre.now += DAY + HOUR
    before = listed(centre.core, START + DAY)
    centre.send(cleared(first, START + HOUR))
    centre.fail(1, ago=5 * HOUR)
    assert listed(centre.core, START + DAY) == before
    today = listed(centre.core, centre.now, START + DAY)
    assert [(hours(one), one.to_repair) for one in today] == [({"fault": 0}, HOUR), ({"fault": 1}, None)]


def test_entries_from_a_clock_that_ran_ahead_come_back_with_it(centre):
    centre.now += 400 * DAY
    centre.fail(0)
    centre.now = START + HOUR
    with centre.core.writing(centre.now) as fleet:
        fleet.pull_back_dates()
    centre.now += HOUR
    assert summary(centre).gpu_hours_lost_day == listed(centre.core, centre.now)[0].gpu_hours == 8


def test_a_drain_by_others_is_shown_counted_and_left_alone():
    fleet = AutomatedFleet()
    fleet.wait(5)
    fleet.scheduler.by_hand(fleet.machine, "bad cable, password=hunter2secret")
    fleet.wait(120)
    core = fleet.centre.core
    shift = overview.handover(core, ALL, 0, fleet.now)
    (row,) = shift.out.items
    assert (row.state, row.out, shift.drained) == ("healthy", "drained", 1)
    assert "bad cable" in row.why and "hunter2secret" not in repr(entries(core.store, 0, fleet.now))
    assert (overview.summary(core, ALL, fleet.now).gpus_available, fleet.machine.in_service) == (8, False)
    fleet.scheduler.by_hand(fleet.machine, None)
    fleet.wait(5)
    (outage,) = listed(core, fleet.now)
    assert (hours(outage), bool(outage.ended), outage.failed) == ({"drained": 2}, True, False)


def test_our_repair_lasts_until_the_machine_is_back_in_service():
    fleet, back = AutomatedFleet(), []
    fleet.scheduler.on_resume = lambda _: back.append(fleet.now)
    fleet.wait(5)
    struck = fleet.now
    fleet.fail(then=120)
    (outage,) = listed(fleet.centre.core, fleet.now)
    assert (outage.began, outage.ended) == pytest.approx((struck, *back), abs=5)
    assert outage.to_repair + outage.to_return == pytest.approx(back[0] - struck, abs=5)
    assert "drained" not in hours(outage)


def test_a_store_without_the_record_gets_the_history_that_it_would_have_written():
    centre = Centre(5)
    centre.wait(HOUR)
    centre.fail(0)
    centre.fail(1, "double-bit")
    maintain(centre, "gpu00003", "2h")
    centre.beat(3, interval=30)
    centre.now += 120
    centre.core.tick(centre.now)
    centre.wait(2 * HOUR - 120)
    centre.change(1, incident_actions.resolve, api.Resolving(Action.REBOOT_NODE))
    centre.wait(HOUR)
    centre.fail(0)
    centre.wait(DAY)
    retire(centre, "gpu00002")
    centre.now += HOUR

    def told():
        found = listed(centre.core, centre.now)
        return [replace(one, spells=[hours(one), one.incidents]) for one in found], summary(centre)

    written = told()
    with centre.core.store.engine.begin() as connection:
        connection.execute(delete(tables.downtime))
    for _ in range(2):
        centre.restart()
        centre.core.tick(centre.now)
        assert told()[0] == written[0] and told()[1].gpu_hours_lost_month == written[1].gpu_hours_lost_month
    assert [(one.relapse, one.retired) for one in written[0][:3]] == [(0, 0), (1, 0), (0, 1)]
    assert len(written[0]) == 5


@pytest.mark.parametrize("kind", ["gsp-timeout", "hot"])
def test_a_racks_shared_fault_is_no_relapse_of_another_kind_of_repair(kind):
    centre = Centre(64)
    centre.fail(0, "double-bit")
    centre.change(1, incident_actions.resolve, api.Resolving(Action.RESET_GPU))
    centre.now += HOUR
    for node in range(8):
        window = centre.crowd.window(node, "gsp-timeout", centre.now)
        changes = {"failure_class": "overheating"} if kind == "hot" else {}
        centre.send(replace(window, finding=replace(window.finding, **changes)))
    found = sorted((one.kind, one.state, one.relapse_of) for one in centre.incidents("all"))
    assert found == [("node", "probation", None), ("shared", "open", None)]
    assert not any(one.relapse for one in listed(centre.core, centre.now + 1))


def test_a_gpu_that_stays_dead_after_a_reboot_is_counted_once():
    fleet = AutomatedFleet(mode="observe")
    fleet.wait(5)
    fleet.fail(then=30, vanishes=True, hidden_by=Cure.REPAIR)
    fleet.world.reboot(fleet.machine)
    fleet.wait(90)
    core = fleet.centre.core
    assert len(fleet.machine.listed()) == 7
    assert trends.trends(core, ALL, DAY, fleet.now).faults == 1
    assert [(one.failed, round(one.gpu_hours)) for one in listed(core, fleet.now)] == [(True, 16)]
