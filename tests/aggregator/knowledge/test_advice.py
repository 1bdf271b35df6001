"""How the graph advises, from a node's log lines to the incident's verdict."""

from sentinel_aggregator.knowledge import casebook
from sentinel_aggregator.knowledge.learning import Learner
from sentinel_aggregator.operations import incident_actions, proposals
from sentinel_shared.api import Approving, Rejecting
from sentinel_shared.vocabulary import Action, Origin, Source

RESET, REBOOT = Action.RESET_GPU, Action.REBOOT_NODE


def action(site, *signals, **made_of):
    return site.incident(site.node(**made_of).log(*signals)).judgement.action


def proposed(site, *signals, **made_of):
    return [one.action for one in site.incident(site.node(**made_of).log(*signals)).proposals]


def test_a_rule_comes_first_and_its_fix_is_shown_with_its_record_here(site):
    site.cure(1, "xid-119")
    site.cure(4, "xid-119", by="reboot")
    site.cure(2, "xid-119", driver="550.54.15")
    number = site.node().log("xid-119")
    incident = site.incident(number)
    assert (incident.judgement.action, incident.judgement.source, incident.proposals) == (
        RESET,
        Source.CATALOG,
        (),
    )
    assert site.said(number) == (
        "RESET_GPU held 1 of 1 time (95% interval 21% to 100%) for xid-119 on NVIDIA H100 with driver 570.124.06."
    )


def test_a_fix_that_has_always_failed_here_gives_way_to_the_next_rung(site):
    site.fail(2, "xid-119")
    node = site.node()
    number = node.log("xid-119")
    assert site.incident(number).judgement.action is RESET
    site.fail(1, "xid-119")
    incident = site.incident(number)
    assert (incident.judgement.action, incident.judgement.source) == (REBOOT, Source.GRAPH)
    assert "RESET_GPU held 0 of 3 times" in incident.statements[0].text
    assert "RESET_GPU held 0 of 3 times" in site.said(number)
    node.reboot()
    assert site.incident(number).closing.did is REBOOT


def test_failures_in_another_context_or_origin_move_nothing(site):
    site.fail(3, "xid-119")
    assert action(site, "xid-119", driver="550.54.15") is RESET
    assert action(site, "xid-119", origin=Origin.SIMULATED) is RESET
    assert action(site, "xid-120") is RESET
    imported = site.node(origin=Origin.IMPORTED).log("xid-119")
    assert site.incident(imported).judgement.action is RESET
    assert "held 0 of 3" in site.said(imported)


def test_the_ladder_passes_every_rung_that_fails(site):
    site.fail(3, "xid-119", by="reboot")
    assert action(site, "xid-119") is RESET
    site.fail(3, "xid-119")
    assert action(site, "xid-119") is Action.RUN_DIAGNOSTICS


def test_mixed_results_say_what_separates_and_keep_the_fix_only_for_cases_like_the_successes(site):
    site.cure(3, "xid-119", vbios="96.00.2")
    site.fail(3, "xid-119", vbios="96.00.1")
    lucky = site.node(vbios="96.00.2").log("xid-119")
    assert site.incident(lucky).judgement.action is RESET
    assert "It held 3 of 3 with vbios 96.00.2; 0 of 3 with vbios 96.00.1." in site.said(lucky)
    assert "looks like the successes" in site.said(lucky)
    assert action(site, "xid-119", vbios="96.00.1") is REBOOT
    assert action(site, "xid-119", vbios="96.00.3") is RESET


def test_mixed_results_that_nothing_separates_leave_a_rule_standing_and_propose_nothing(site):
    for signal in ("xid-119", "xid-999"):
        site.cure(2, signal)
        site.fail(3, signal)
    number = site.node().log("xid-119")
    assert site.incident(number).judgement.action is RESET
    assert "Nothing known separates" in site.said(number)
    assert proposed(site, "xid-999") == []


def test_one_lucky_success_does_not_keep_a_fix_for_good(site):
    site.cure(1, "xid-119")
    for _ in range(20):
        node = site.node()
        node.log("xid-119")
        node.reset()
        node.log("xid-119")
        node.resolve(node.log(), Action.NEEDS_HUMAN_REVIEW)
    assert action(site, "xid-119") is REBOOT


def test_an_incident_that_came_while_the_aggregator_was_down_is_advised_at_its_start(site):
    site.fail(3, "xid-119")
    number = site.node().log("xid-119")
    casebook.follow(site.core, site.now)  # the cursor has passed it, and then the process is killed
    site.learner.close()
    site.learner = Learner(site.core)
    assert site.incident(number).judgement.action is REBOOT


def test_with_no_rule_a_mixed_fix_is_proposed_only_for_cases_like_the_successes(site):
    site.cure(3, "xid-999", vbios="96.00.2")
    site.fail(2, "xid-999", vbios="96.00.1")
    assert proposed(site, "xid-999", vbios="96.00.2") == [RESET]
    assert proposed(site, "xid-999", vbios="96.00.1") == proposed(site, "xid-999", vbios="96.00.3") == []


def test_with_no_rule_similar_cases_support_a_proposal_that_waits_for_a_person(site):
    site.cure(1, "xid-999", by="reboot", driver="550.54.15")
    number = site.node().log("xid-999")
    assert site.incident(number).proposals == ()
    site.cure(1, "xid-999", by="reboot", driver="535.86.10")
    incident = site.incident(number)
    (proposal,) = incident.proposals
    assert (proposal.action, proposal.statement.source) == (REBOOT, Source.GRAPH)
    assert "Similarity suggests" in proposal.statement.text
    assert (incident.judgement.action, incident.judgement.drain) == (Action.NEEDS_HUMAN_REVIEW, False)
    assert proposed(site, "xid-998") == []
    incident_actions.change(
        site.core,
        number,
        proposals.approve,
        "on-call",
        Approving(REBOOT, seen=("graph-REBOOT_NODE",)),
        site.now,
    )
    assert site.incident(number).judgement.source is Source.HUMAN


def test_a_rejected_proposal_is_not_made_again_and_is_no_failed_fix(site):
    site.cure(2, "xid-999", by="reboot")
    number = site.node().log("xid-999")
    assert site.incident(number).proposals
    incident_actions.change(
        site.core, number, proposals.reject, "on-call", Rejecting("a test rig", REBOOT), site.now
    )
    site.cure(1, "xid-999", by="reboot")
    advice = site.base.advice(number, site.now)
    assert (site.incident(number).proposals, advice.proposal) == ((), None)
    assert "A person rejected REBOOT_NODE" in advice.statements[0].text
    assert [(one.rate.held, one.rate.failed) for one in advice.fixes] == [(3, 0)]
    assert proposed(site, "xid-999") == [REBOOT]


def test_a_proposal_is_withdrawn_once_its_fix_has_failed_here(site):
    site.cure(4, "xid-999", driver="550.54.15")
    number = site.node().log("xid-999")
    assert site.incident(number).proposals
    site.fail(1, "xid-999")
    assert site.incident(number).proposals == ()


def test_advice_says_when_there_is_no_evidence(site):
    assert "there is no evidence" in site.said(site.node().log("xid-999"))
    site.cure(1, "xid-48")
    assert "there is no evidence" in site.said(site.node().log("xid-998"))
    assert "There is no evidence on RESET_GPU for xid-119" in site.said(site.node().log("xid-119"))
