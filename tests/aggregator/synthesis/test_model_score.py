"""`sentinel-sim score --model`."""

import pytest

from sentinel_shared.errors import Refusal
from sentinel_shared.vocabulary import Action
from sentinel_simulator.scoring import model_score
from support.receivers import answer, completion
from support.reporting import rules


@pytest.fixture
def config(server, tmp_path):
    (tmp_path / "a.toml").write_text(f'[model]\nurl = "{server.url}"\nname = "test"')
    return tmp_path / "a.toml"


@pytest.mark.parametrize("case", model_score.CASES, ids=lambda case: case.name)
def test_no_case_shows_an_action_a_blame_or_a_note(case):
    found = model_score.staged(case, 1, rules())
    shown = "\n".join(fact.text for fact in model_score.observed(found, rules().book))
    assert found.detail.window.finding.evidence[0].lines[0] in shown
    telling = [*Action, "blame", "category", *(one.text for one in found.detail.verdict.reasons)]
    assert not [word for word in telling if word in shown]


def test_the_figures_follow_from_the_answers(server, config):
    replies = iter(
        [
            answer(action="REBOOT_NODE", confidence=0.95),
            answer(action="OPEN_RMA", confidence=0.9),
            answer(action="DRAIN_NODE", confidence=0.55),
            answer(action="MONITOR", evidence=["E77"]),
        ]
    )
    server.answer = lambda _: completion(next(replies))
    figures = {one.name: one.value for one in model_score.run(config, quick=True)}
    expected = {
        "cases": 4,
        "valid answers": 75,
        "fabricated citations": 25,
        "accuracy": 50,
        "accuracy at confidence 0.5 to 0.7": 100,
        "accuracy at confidence 0.9 to 1.0": 50,
        "past the gate of 0.7": 50,
        "accuracy past the gate": 50,
        "prompt, mean": 900,
    }
    assert expected.items() <= figures.items() and "accuracy at confidence 0.7 to 0.8" not in figures


def test_scoring_gives_up_on_a_provider_that_is_down(server, config):
    server.answer = lambda _: (503, b"", {})
    with pytest.raises(Refusal, match=r"3 errors in a row.*HTTP 503"):
        model_score.run(config, quick=False)
    assert len(server.posts) == 3


def test_scoring_needs_a_model(config):
    config.write_text("")
    with pytest.raises(Refusal, match="name no model"):
        model_score.run(config, quick=True)
