"""Cases become rules."""

import pytest

from sentinel_agent.triage.engine import Engine
from sentinel_aggregator.knowledge import rule_folder
from sentinel_aggregator.knowledge.learning import Learner
from sentinel_aggregator.store import tables
from sentinel_client.knowledge_export import write_folder
from sentinel_shared.errors import Refusal
from sentinel_shared.incidents import Change
from sentinel_shared.knowledge import CandidateState, RuleFolder
from sentinel_shared.observations import Gpu, Observation, Sample, Stamp
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.vocabulary import Action, Origin

DAY = 86400


def verdict(book, signal, model="NVIDIA H100", driver="570.124.06"):
    engine, device = Engine(book), "0000:17:00"
    engine.sample(Sample(Stamp(uptime=900), {}, device, "gpu", Gpu(device, model=model), driver))
    engine.observe(Observation(signal, Stamp(uptime=1000), "a line", device, "gpu"))
    return engine.findings()[0].verdict


def accepted(site, **made_of):
    site.cure(5, "xid-999", by="reboot", **made_of)
    (candidate,) = site.base.candidates()
    return site.base.accept(candidate.id, "on-call", "seen enough", site.now)


def test_the_fifth_success_makes_a_candidate_with_its_proofs(site):
    numbers = site.cure(4, "xid-999", by="reboot")
    assert site.base.candidates() == []
    numbers += site.cure(1, "xid-999", by="reboot")
    (candidate,) = site.base.candidates()
    assert (candidate.state, candidate.action) == (CandidateState.PROPOSED, Action.REBOOT_NODE)
    assert [proof.incident for proof in candidate.proofs] == numbers[::-1]
    assert site.base.export().files == {}


def test_a_rejected_candidate_stays_rejected_and_a_rule_in_force_is_retired_instead(site):
    site.cure(5, "xid-999", by="reboot")
    (candidate,) = site.base.candidates()
    for _ in range(2):
        site.base.reject(candidate.id, "on-call", "a firmware bug, fixed since", site.now)
    site.cure(1, "xid-999", by="reboot")
    (rejected,) = site.base.candidates()
    assert [(one.state, one.by, one.text) for one in rejected.history[1:]] == [
        (CandidateState.REJECTED, "on-call", "Rejected: a firmware bug, fixed since")
    ]
    assert site.base.export().files == {}
    site.base.accept(candidate.id, "lead", "", site.now)
    with pytest.raises(Refusal, match="retire it"):
        site.base.reject(candidate.id, "on-call", "no", site.now)


def test_successes_on_too_few_nodes_make_no_candidate(make_site):
    site = make_site(rule_successes=3, rule_nodes=2)
    node = site.node()
    for _ in range(3):
        node.log("xid-999")
        node.reboot()
        site.wait(31 * DAY)
    assert site.base.fixes("999", {}).fixes[0].rate.held == 3
    assert site.base.candidates() == []
    site.cure(1, "xid-999", by="reboot")
    assert len(site.base.candidates()) == 1


def test_a_known_or_needlessly_grave_fix_makes_no_candidate(site):
    site.cure(5, "xid-119")
    site.cure(5, "xid-119", by="reboot")
    assert site.base.candidates() == []


def test_an_accepted_rule_changes_the_agents_verdict_in_its_own_context_only(site, tmp_path):
    model = 'H100 (a.b) "#: {x}\n- id: injected'
    rule = accepted(site, model=model)
    exported = site.base.export()
    write_folder(tmp_path, exported)
    book = Rulebook(tmp_path)
    assert book.hash == exported.hash and book.rules.keys() - Rulebook().rules.keys() == {rule.id}
    found = verdict(book, "xid-999", model)
    assert (found.action, found.drain, found.rule) == (Action.REBOOT_NODE, True, rule.id)
    others = [(model + " NVL", "570.124.06"), (model, "570.124.061"), (model, "570x124.06"), (None, None)]
    assert {verdict(book, "xid-999", *other).action for other in others} == {Action.NEEDS_HUMAN_REVIEW}


def test_acceptance_is_audited(site):
    rule = accepted(site)
    assert [(one.state, one.by) for one in rule.history] == [("proposed", None), ("accepted", "on-call")]
    (change,) = site.core.store.records(tables.changes, Change, tables.changes.c.by == "on-call")
    assert rule.id in change.text and "seen enough" in change.text
    with pytest.raises(Refusal, match="already accepted"):
        site.base.accept(rule.id, "on-call", "", site.now)


def test_a_candidate_lapses_on_a_failure_and_cannot_be_accepted(site):
    site.cure(5, "xid-999", by="reboot")
    site.fail(1, "xid-999", by="reboot")
    (candidate,) = site.base.candidates()
    assert candidate.state is CandidateState.LAPSED
    with pytest.raises(Refusal, match="held 5 of 6"):
        site.base.accept(candidate.id, "on-call", "", site.now)


def test_a_rule_whose_fix_stops_working_is_flagged_until_a_person_decides(site):
    rule = accepted(site)
    site.fail(1, "xid-999", by="reboot")
    assert "failed on gpu06" in site.base.candidate(rule.id).history[-1].text
    assert site.base.export().flagged == [rule.id]
    site.base.accept(rule.id, "on-call", "that node had a loose riser", site.now)
    site.cure(1, "xid-999", by="reboot")
    assert site.base.candidate(rule.id).state is CandidateState.ACCEPTED
    site.fail(1, "xid-999", by="reboot")
    assert site.base.candidate(rule.id).state is CandidateState.FLAGGED
    assert site.base.candidate(rule.id).yaml == rule.yaml
    site.base.retire(rule.id, "on-call", "", site.now)
    assert site.base.export().files == {}


def test_a_simulated_rule_is_marked_and_stays_out_of_a_real_fleets_folder(site):
    rule = accepted(site, origin=Origin.SIMULATED)
    assert site.base.export().files == {}
    book = rule_folder.load(site.base.export(Origin.SIMULATED).files)
    assert rule.id.startswith("simulated-")
    assert verdict(book, "xid-999").reasons[0].text.startswith("SIMULATED")


def test_an_export_holds_the_sites_files_and_can_be_carried_back_to_the_aggregator(site, tmp_path):
    rule = accepted(site)
    (tmp_path / "policy.yaml").write_text("quiet: 4m\n")
    site.learner.close()
    learner = site.learner = Learner(site.core, site=tmp_path)
    learner.catch_up(site.now)
    write_folder(tmp_path, learner.base.export())
    assert sorted(learner.base.export().files) == [f"learned/{rule.id}.yaml", "policy.yaml"]
    learner.base.retire(rule.id, "on-call", "", site.now)
    assert write_folder(tmp_path, learner.base.export()) == [f"learned/{rule.id}.yaml"]
    (tmp_path / "broken.yaml").write_text("rules: [{id: mine}]\n")
    assert "broken.yaml: rule mine" in learner.base.check(rule.id).problems[0]


@pytest.mark.parametrize("name", ["mine.yaml", "../outside.yaml"])
def test_an_export_never_writes_over_a_persons_file_or_outside_its_folder(tmp_path, name):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/mine.yaml").write_text("mine")
    with pytest.raises(Refusal):
        write_folder(tmp_path / "rules", RuleFolder(Origin.LIVE, {"a.yaml": "", name: "theirs"}, "", []))
    assert [path.read_text() for path in tmp_path.rglob("*.yaml")] == ["mine"]
