"""Which alerts are due."""

import pytest
from msgspec.structs import replace

from sentinel_agent.monitor import drill
from sentinel_agent.sources.clock import Moment
from sentinel_aggregator.config.paging import Paging
from sentinel_aggregator.operations import incident_actions, node_actions
from sentinel_aggregator.paging import alerts, wording
from sentinel_shared.api import Planning, Resolving, Snooze
from sentinel_shared.incidents import Kind, Severity
from sentinel_shared.vocabulary import Action, Origin
from support import logs
from support.reporting import JOBS_OWN, OFF_BUS, UNKNOWN, Centre, windows

CONTAINED = logs.xid(94, body="Contained: SM (0x1). RST: No, D-RST: No")


@pytest.fixture
def centre():
    return Centre()


def due(centre, **settings):
    with centre.core.reading(centre.now) as fleet:
        return alerts.due(fleet, Paging(**{"hold": "0s"} | settings), centre.now)


def severities(centre, **settings):
    return [alert.severity for alert in due(centre, **settings).values()]


@pytest.mark.parametrize(
    ("line", "severity"), [(OFF_BUS, "page"), (UNKNOWN, "ticket"), (JOBS_OWN, "info"), (CONTAINED, "info")]
)
def test_only_what_drains_pages(centre, line, severity):
    centre.fault("gpu-01", line)
    assert severities(centre) == [severity]


def test_many_lines_on_many_gpus_are_one_alert(centre):
    number = centre.fault("gpu-01", OFF_BUS, logs.xid(79, logs.B), logs.xid(45), logs.recovery(2))
    assert list(due(centre)) == [number]


def test_a_rack_pages_once_though_its_nodes_report_one_by_one(centre):
    for node in range(32):
        centre.beat(f"gpu-{node:02}", rack=f"r{node // 8}")
    seen = {}
    for node in range(8):
        centre.fault(f"gpu-{node:02}", OFF_BUS)
        centre.wait(4)
        seen |= due(centre, hold="20s")
    (alert,) = seen.values()
    assert (alert.kind, alert.subject, alert.node_count) == (Kind.SHARED, "rack=r0", 8)


def test_nodes_whose_rack_was_left_empty_share_no_rack(centre):
    for node in range(64):
        centre.beat(f"gpu-{node:02}", rack=f"r{node // 8}" if node > 3 else "")
    for node in range(4):
        centre.fault(f"gpu-{node:02}", OFF_BUS)
    assert "rack=" not in [alert.subject for alert in due(centre).values()]


def test_new_findings_do_not_prolong_the_hold_and_nor_does_a_clock_set_back(centre):
    number = centre.fault("gpu-01", OFF_BUS)
    centre.wait(19)
    assert centre.fault("gpu-01", logs.xid(79, logs.B)) == number
    assert not due(centre, hold="20s")
    centre.wait(1)
    assert list(due(centre, hold="20s")) == [number]
    centre.now -= 3600
    assert list(due(centre, hold="20s")) == [number]


@pytest.mark.parametrize(
    ("operation", "asked", "reason"),
    [
        (incident_actions.acknowledge, "", "acknowledged"),
        (incident_actions.start_repair, "", "in_repair"),
        (incident_actions.snooze, Snooze(duration="1h"), "snoozed"),
        (incident_actions.resolve, Resolving(Action.REBOOT_NODE), "resolved"),
    ],
)
def test_a_person_stops_the_paging(centre, operation, asked, reason):
    incident = centre.do(centre.fault("gpu-01", OFF_BUS), operation, asked)
    assert not due(centre)
    with centre.core.reading(centre.now) as fleet:
        assert alerts.quiet(fleet, incident, Paging(), centre.now) == reason


def test_an_incident_pages_again_when_its_snooze_ends(centre):
    centre.do(centre.fault("gpu-01", OFF_BUS), incident_actions.snooze, Snooze(duration="1h"))
    centre.now += 3600
    assert severities(centre) == ["page"]


def test_an_acknowledged_incident_pages_again_when_it_gets_worse(centre):
    centre.do(centre.fault("gpu-01", UNKNOWN), incident_actions.acknowledge)
    centre.fault("gpu-01", logs.xid(79, logs.B))
    assert severities(centre) == ["page"]


def test_maintenance_is_quiet_until_it_ends(centre):
    centre.beat("gpu-01")
    with centre.core.writing(centre.now) as fleet:
        node_actions.plan_maintenance(fleet, "on-call", Planning("gpu-01", "1h", "firmware"))
    centre.fault("gpu-01", OFF_BUS)
    centre.wait(3599)
    assert not due(centre)
    centre.wait(2)
    assert severities(centre) == ["page"]


def test_a_site_chooses_by_action_and_a_class_wins(centre):
    centre.fault("gpu-01", OFF_BUS)
    actions = {Action.REBOOT_NODE: Severity.TICKET}
    assert severities(centre, actions=actions) == ["ticket"]
    assert severities(centre, actions=actions, classes={"gpu_off_bus": Severity.INFO}) == ["info"]


def test_a_saved_log_never_alerts_whatever_the_settings(centre):
    centre.fault("gpu-01", OFF_BUS, origin=Origin.IMPORTED)
    assert not due(centre, simulated=True, classes={"gpu_off_bus": Severity.PAGE})


def test_a_simulated_fault_alerts_only_when_asked_and_is_marked(centre):
    centre.fault("gpu-01", OFF_BUS, origin=Origin.SIMULATED)
    assert not due(centre)
    (alert,) = due(centre, simulated=True).values()
    assert wording.summary(alert).startswith("SIMULATED: REBOOT_NODE, drain now")


def test_a_drill_pages_at_once_and_is_marked(centre):
    centre.report([drill.begin("gpu-01", "on-call", Moment(centre.now, 100.0, "boot"))])
    (alert,) = due(centre, hold="1h", actions={Action.NEEDS_HUMAN_REVIEW: Severity.INFO}).values()
    assert alert.severity is Severity.PAGE
    assert wording.summary(alert) == "DRILL: nothing is wrong with this node (gpu-01)"


def test_a_nodes_words_stay_text(centre):
    (window,) = windows("gpu-01", [OFF_BUS], centre.now)
    title = "<!channel> @all <b>[here](x)\x1b[2J\n\u202e"
    centre.report([replace(window, finding=replace(window.finding, title=title))])
    (alert,) = due(centre).values()
    summary = wording.summary(alert)
    assert "channel" in summary and "](" not in summary and not set(summary) & set("<>@\x1b\n\u202e")
