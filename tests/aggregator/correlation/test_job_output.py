"""How the aggregator correlates errors in jobs' own output."""

import pytest
from msgspec.structs import replace

from sentinel_shared.findings import Window
from sentinel_shared.incidents import Kind, Severity
from sentinel_shared.nodes import NodeState
from sentinel_shared.observations import Process, Stamp
from sentinel_shared.vocabulary import Action, Blame, Origin
from support import logs
from support.outputs import ECC, KV, NEW, scanned, watchdog
from support.reporting import OFF_BUS, Centre

JOB = Process(job="shared:llama")


@pytest.fixture
def centre():
    centre = Centre()
    for number in range(8):
        centre.beat(f"n{number}")
    return centre


def tell(centre, node, line, process=JOB, **verdict):
    (found,) = scanned([line], node=node).findings
    stamp = Stamp(centre.now)
    found = replace(
        found, first=stamp, last=stamp, processes=(process,), verdict=replace(found.verdict, **verdict)
    )
    return centre.incident(centre.report([Window(found, 1, Origin.LIVE)]))


def test_timeouts_on_other_nodes_join_the_node_that_faulted_first(centre):
    first = centre.fault("n3", OFF_BUS, running=(JOB,))
    centre.wait(600)
    centre.fault("n5", logs.xid(119), running=(JOB,))
    tell(centre, "n0", watchdog())
    incident = tell(centre, "n1", watchdog())
    assert (incident.id, incident.culprit, incident.bystander_count) == (first, "n3", 2)
    assert incident.judgement.blame is Blame.HARDWARE


def test_timeouts_alone_prove_nothing(centre):
    tell(centre, "n0", watchdog())
    incident = tell(centre, "n1", watchdog())
    assert (incident.kind, incident.node_count, incident.culprit) == (Kind.JOB, 2, None)
    assert (incident.judgement.blame, incident.judgement.drain) == (Blame.UNKNOWN, False)


def test_a_fault_does_not_take_the_blame_for_a_launchs_own_mistake(centre):
    fault = centre.fault("n3", OFF_BUS, running=(JOB,))
    assert tell(centre, "n0", KV).id != fault


def test_a_job_that_blames_the_hardware_opens_a_ticket_and_drains_nothing(centre):
    tell(centre, "n0", watchdog())
    incident = tell(centre, "n2", ECC)
    assert (incident.node, incident.severity, incident.judgement.drain) == ("n2", Severity.TICKET, False)
    assert "No node confirms it" in incident.statements[0].text


@pytest.mark.parametrize("line", [ECC, NEW])
def test_no_number_of_jobs_drains_a_node_even_if_its_agent_asks(centre, line):
    unit = Process(job="unit:vllm.service")
    for number in range(8):
        incident = tell(centre, f"n{number}", line, unit, action=Action.REBOOT_NODE, drain=True)
        assert (incident.judgement.action, incident.judgement.drain) == (Action.NEEDS_HUMAN_REVIEW, False)
    with centre.core.reading(centre.now) as fleet:
        assert NodeState.FAILED not in {node.state for node in fleet.nodes.values()}
        assert not list(fleet.all_faults())
