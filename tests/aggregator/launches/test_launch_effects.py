"""A site's rule alone gives a new kind of launch failure its consequences."""

import pytest

from sentinel_aggregator.store import tables
from sentinel_shared.errors import Refusal
from sentinel_shared.failures import Layer
from sentinel_shared.knowledge import Case, Relation
from sentinel_shared.launch.records import LaunchFailure
from support.launching import attempt, with_site_rule


def constraints(desk):
    cases = desk.core.store.records(tables.cases, Case)
    return [(one.relation, one.target) for case in cases for one in case.constraints]


@pytest.mark.parametrize(
    ("role", "down", "counted"),
    [("outage", True, False), ("bad_download", False, False), ("refused", False, True)],
)
def test_a_rule_says_what_its_failure_shows_about_the_provider(tmp_path, role, down, counted):
    desk, failure = with_site_rule(tmp_path, "mirror_failed", provider=role)
    for _ in range(3):
        desk.launch(attempt(failure), provider="mirror.example.org")
    known = desk.preflight(provider="mirror.example.org")
    assert (bool(known.provider_down), bool(known.failures)) == (down, counted)


def test_a_rule_says_what_the_model_needs_and_cannot_run_on(tmp_path):
    desk, failure = with_site_rule(tmp_path, "no_licence", requires="a licence", incompatible_with="gpu")
    desk.launch(attempt(failure))
    desk.launch(attempt(failure))
    assert desk.preflight().requirements == ["a licence"]
    assert set(constraints(desk)) == {
        (Relation.REQUIRES, ("requirement", "a licence")),
        (Relation.INCOMPATIBLE_WITH, ("gpu", "NVIDIA H100")),
    }


def test_a_failure_whose_own_rule_is_not_known_gets_the_effects_of_its_class(desk):
    desk.launch(attempt(LaunchFailure("unsupported_architecture", "no such model", Layer.LOAD, rule="gone")))
    assert constraints(desk) == [(Relation.INCOMPATIBLE_WITH, ("engine_version", "0.25.1"))]


def test_a_misspelt_effect_is_refused(tmp_path):
    with pytest.raises(Refusal, match=r"launch\.provider"):
        with_site_rule(tmp_path, "mirror_failed", provider="down")
