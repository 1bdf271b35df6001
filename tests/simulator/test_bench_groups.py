"""The benchmark of searches judges by the truth, and would notice a search that is wrong."""

import pytest

from sentinel_aggregator.runs import pair_evidence
from sentinel_simulator.bench.groups import SEED, SETTINGS, Setting, score
from sentinel_simulator.bench.pair_fleet import Noise


def test_a_conviction_after_the_rounds_allowed_is_a_miss():
    found = [score(Setting("steady", 1, bad=2, rounds=rounds), "1", 128)[0].all_found for rounds in (2, 4)]
    assert found == [False, True]


def test_a_good_node_that_is_convicted_is_counted(monkeypatch):
    noisy = Setting("noisy", 1, noise=Noise(crashes=0.1))
    assert not score(noisy, "1", 128)[0].good_convicted
    monkeypatch.setattr(pair_evidence, "ODDS", 0.01)
    monkeypatch.setattr(pair_evidence.PairEvidence, "unproven_switch", lambda *_: None)
    assert score(noisy, "1", 128)[0].good_convicted


@pytest.mark.simulation
@pytest.mark.parametrize("number", [47, 59, 97])
def test_no_node_is_convicted_for_what_a_switch_without_labels_could_explain(number):
    (setting,) = (one for one in SETTINGS if one.knows == "names")
    assert not score(setting, f"{SEED} {number}")[0].good_convicted
