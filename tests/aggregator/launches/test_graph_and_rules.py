"""Launches in the graph, and the rules that they put forward."""

from contextlib import closing

import pytest
from msgspec.structs import replace

from sentinel_aggregator.knowledge import rule_folder
from sentinel_aggregator.knowledge.learning import Learner
from sentinel_shared.failures import Layer
from sentinel_shared.knowledge import CandidateState, Relation
from sentinel_shared.launch.records import LaunchFailure
from support.launching import CACHE, EAGER, NEW, SHORT, Desk, attempt
from support.outputs import classify

LINE = "RuntimeError: the {fused} kernel refused: # stream capture at 0x7f00"


@pytest.fixture
def learner(core):
    with closing(Learner(core)) as learner:
        yield learner


def learn(desk, learner):
    desk.now += 60
    learner.catch_up(desk.now)
    return learner.base


def prove(desk, failure, fix, times):
    desk.launch(attempt(failure))
    for number in range(times):
        desk.launch(attempt(applied=[(failure, fix)]), node=f"node-{number % 3}")


def test_the_graph_answers_of_launches_only_when_asked_about_them(desk, learner):
    remote = LaunchFailure("trust_remote_code", "custom code", Layer.LOAD, rule="trust-remote-code")
    desk.launch(attempt(remote))
    prove(desk, NEW, EAGER, 2)
    desk.launch(attempt(CACHE, [(NEW, EAGER)]), attempt(applied=[(NEW, EAGER), (CACHE, SHORT)]))
    base, name = learn(desk, learner), f"launch-{NEW.name}"
    assert (
        base.breaks({}).cases,
        base.breaks({"gpu_model": "H100"}).cases,
        base.breaks({"artifact": "org"}).cases,
    ) == (0, 0, 0)
    breaks = base.breaks({"artifact": "org/model", "gpu_model": "H100"})
    assert [one.cases for one in breaks.failures] == [1, 1, 1]
    (needs,) = [one.constraint for one in breaks.constraints]
    assert (needs.subject, needs.relation) == (("artifact", "org/model"), Relation.REQUIRES)
    assert [(one.fix, one.rate.held, one.seconds) for one in base.fixes(name, {}).fixes] == [
        ("--enforce-eager", 3, 90)
    ]
    assert [(one.fingerprint, one.probability) for one in base.together(name).companions] == [
        ("launch-kv_cache_too_small", 0.25)
    ]


def test_a_proved_fix_becomes_a_rule_that_applies_for_all_until_it_fails(core, learner):
    desk, fix = Desk(core), {"NCCL_P2P_DISABLE": "1", "--max-num-seqs": "64"}
    found = classify(core.rules.book, [LINE])
    failure = replace(NEW, name=found.fingerprint, fingerprint=found.fingerprint, message=found.message)
    prove(desk, failure, fix, 4)
    assert learn(desk, learner).candidates() == []
    desk.launch(attempt(applied=[(failure, fix)]))
    (candidate,) = learn(desk, learner).candidates()
    assert ([one.boot for one in candidate.proofs], desk.plan(user="bo")) == ([6, 5, 4, 3, 2], [])

    learner.base.accept(candidate.id, "on-call", "", desk.now)
    assert desk.plan(user="bo") == [fix]
    book = rule_folder.load(learner.base.export().files)
    (correction,) = classify(book, [LINE], "0.25.1").corrections
    assert correction.flags | correction.environment == fix and "org/model on NVIDIA H100" in correction.text
    assert classify(book, [LINE], "0.25.1").failure_class is None, "its name must stay its fingerprint"
    assert classify(book, [LINE], "0.35.0").rule is None

    desk.launch(attempt(failure, [(failure, fix)]))
    flagged = learn(desk, learner).candidate(candidate.id)
    assert (flagged.state, "in boot 7" in flagged.history[-1].text) == (CandidateState.FLAGGED, True)


def test_a_known_class_or_remote_code_makes_no_rule(desk, learner):
    prove(desk, CACHE, SHORT, 5)
    prove(desk, NEW, {"--trust-remote-code": ""}, 5)
    assert learn(desk, learner).candidates() == []
