"""A person's answer to what the graph or the model proposes."""

import time

from sentinel_aggregator.operations import proposals
from sentinel_client.cli import main
from sentinel_shared.api import PREFIX
from sentinel_shared.findings import Statement
from sentinel_shared.incidents import Proposal
from sentinel_shared.vocabulary import Action, Source
from support.served import HOSTILE, words

RESET = Action.RESET_GPU


def propose(site, number, source, action):
    with site.core.writing(time.time()) as fleet:
        return proposals.propose(fleet, number, source, Proposal(action, 0.6, Statement("So.", source)))


def test_the_model_s_button_records_the_model_s_proposal_once_and_the_incident_still_needs_a_person(site):
    number = site.proposed()
    propose(site, number, Source.GRAPH, RESET)
    site.post(f"/incidents/{number}/acknowledge")
    page = site.page(f"/incidents/{number}/review?action={RESET}&source=model")
    assert "seen-model-RESET_GPU" in page and "seen-graph" not in page
    for _ in range(2):
        answer = site.submit(
            f"/incidents/{number}/review/approve?action={RESET}", **{"seen-model-RESET_GPU": "on"}
        )
        assert answer.status_code == 303
    detail = site.get(f"/incidents/{number}")
    (approved,) = (one["text"] for one in detail["timeline"] if one["kind"] == "approved")
    assert "which the model proposed" in approved and detail["incident"]["judgement"]["confidence"] == 0.8
    assert number in [one["id"] for one in site.get("/fleet")["needs_person"]["items"]]


def test_a_proposal_that_was_replaced_is_not_approved(site):
    number = site.proposed()
    propose(site, number, Source.MODEL, Action.REBOOT_NODE)
    propose(site, number, Source.GRAPH, RESET)
    body = {"action": RESET, "seen": ["model-RESET_GPU"]}
    answer = site.http.post(f"{PREFIX}/incidents/{number}/approve", json=body)
    assert answer.status_code == 400 and "the model proposes REBOOT_NODE" in answer.json()["error"]
    assert site.incident(number)["approved"] is None


def test_a_rejected_action_is_shown_with_its_reason_and_is_not_proposed_again(site, capsys, monkeypatch):
    number = site.proposed()
    path = f"/incidents/{number}/review/reject?action={RESET}"
    assert "give a reason" in site.submit(path, reason="").text
    for _ in range(2):
        assert site.submit(path, reason=HOSTILE).status_code == 303
    assert not any(propose(site, number, source, RESET) for source in (Source.MODEL, Source.GRAPH))
    assert propose(site, number, Source.MODEL, Action.REBOOT_NODE)
    detail = site.get(f"/incidents/{number}")
    assert [one["kind"] for one in detail["timeline"]].count("rejected") == 1
    assert detail["incident"]["state"] == "open"
    page = site.page(f"/incidents/{number}")
    assert "The proposal of RESET_GPU was rejected by someone" in words(page) and "<script>alert" not in page
    monkeypatch.setenv("SENTINEL_TOKEN", site.token("late"))
    assert main(["show", str(number), "--url", site.url]) == 0
    assert "Rejected  RESET_GPU, by someone" in capsys.readouterr().out
    assert main(["approve", str(number), RESET, "--seen", "model-RESET_GPU", "--url", site.url]) == 2
    assert "rejected it on" in capsys.readouterr().err
