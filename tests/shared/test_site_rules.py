import re

import pytest

from sentinel_agent.offline import examples
from sentinel_shared.errors import Refusal
from sentinel_shared.patterns import search
from sentinel_shared.rulebook import Rulebook
from support.logs import BOOK, HOUR, LOAD, at, only, xid

WHY = "reason: Our vendor says so., source: ticket 12"
NEW = f"id: mine, signals: [xid-999], action: RESET_GPU, drain: true, blame: hardware, confidence: 0.5, {WHY}"


@pytest.fixture
def site(tmp_path):
    def load(text, name="site.yaml"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return Rulebook(tmp_path)

    return load


def test_an_override_changes_only_what_it_names(site):
    book = site(f"rules: [{{id: xid-63, drain: true, {WHY}}}]")
    found = only(xid(63), book=book).verdict
    assert (found.action, found.drain, found.source, found.reasons[0].reference) == (
        "RESET_GPU",
        True,
        "rule",
        "ticket 12",
    )
    assert book.hash != BOOK.hash == Rulebook().hash


def test_overriding_a_code_reaches_its_decoded_variants_and_beats_a_built_in_rule(site):
    book = site(
        f"rules: [{{id: xid-48, action: REBOOT_NODE, {WHY}}}, {{id: xid-79, action: OPEN_RMA, {WHY}}}]"
    )
    assert only(xid(48), book=book).verdict.action == "REBOOT_NODE"
    assert only(xid(79), book=book).verdict.action == "OPEN_RMA"


def test_a_site_can_give_a_new_code_a_meaning_and_disable_a_rule(site):
    book = site(f"rules: [{{{NEW}}}, {{id: page-faults-under-two-jobs, disabled: true}}]")
    assert only(xid(999), book=book).verdict.rule == "mine"
    assert only([at(0, xid(31, name="a")), at(HOUR, xid(31, name="b"))], book=book).verdict.rule == "xid-31"


def test_a_rule_can_ask_what_happened_after_a_reset(site):
    book = site(
        f"rules: [{{id: twice, signals: [xid-48], when: {{returns: {{at_least: 1}}}}, action: OPEN_RMA, drain: true, blame: hardware, confidence: 0.9, {WHY}}}]"
    )
    assert only([at(0, xid(48)), at(HOUR, xid(48))], book=book).verdict.action == "RESET_GPU"
    assert only([at(0, xid(48)), at(600, LOAD), at(HOUR, xid(48))], book=book).verdict.action == "OPEN_RMA"


def test_a_site_can_narrow_the_vocabulary_and_attach_runbooks(site):
    book = site(
        "substitute: {RESET_GPU: REBOOT_NODE}\nrunbooks: {firmware_failure: 'https://wiki.example.org/gsp'}",
        "policy.yaml",
    )
    found = only(xid(119), book=book).verdict
    assert (found.action, found.runbook) == ("REBOOT_NODE", "https://wiki.example.org/gsp")
    assert not any("gpu-reset" in (step.command or "") for step in found.steps)


def test_a_sites_own_examples_are_run(site):
    book = site(f"rules: [{{{NEW}, examples: [{{given: ['{xid(31)}']}}]}}]")
    assert list(examples.failures(book)) == ["rule mine: example 1: it should decide; decided by xid-31"]


def test_a_watch_may_give_only_an_upper_bound(site):
    polls = "[{at: 1000, readings: {pcie_width: 8}}]"
    watch = NEW.replace("signals: [xid-999]", "watch: {reading: pcie_width, at_most: 8}")
    assert not list(examples.failures(site(f"rules: [{{{watch}, examples: [{{given: {polls}}}]}}]")))


@pytest.mark.parametrize(
    "text", ["NVIDIA H100-SXM5 (80GB) #1 & ~é", "NVIDIA H100", "aab", "b", "C:\\Z", "a{,2}"]
)
@pytest.mark.parametrize(
    "pattern",
    [rf"\A{re.escape('NVIDIA H100-SXM5 (80GB) #1 & ~é')}\Z", r"H100\Z", "^a{,2}b", r"\\Z", r"a\{,2}"],
)
def test_patterns_in_pythons_spelling_match_as_they_do_in_python(pattern, text):
    assert (search(pattern, text) is not None) == bool(re.search(pattern, text))


def test_a_file_from_windows_reads_the_same(site):
    assert site(f"\ufeffrules:\r\n  - {{{NEW}}}\r\n").hash == site(f"rules:\n  - {{{NEW}}}\n").hash


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"rules: [{{{NEW}, drian: true}}]", "rule mine: has an unknown field `drian`"),
        (
            f"rules: [{{{NEW.replace('RESET_GPU', 'RESET')}}}]",
            "rule mine: action: Invalid enum value 'RESET'",
        ),
        (f"rules: [{{{NEW.replace('0.5', '50')}}}]", "rule mine: confidence: Expected `float` <= 1"),
        (
            f"rules: [{{{NEW.replace('xid-999', 'xid_79')}}}]",
            "rule mine: signals: there is no signal `xid_79`",
        ),
        (
            f"rules: [{{{NEW}, when: {{occurrences: {{within: a day}}}}}}]",
            "when.occurrences.within: expected a span of time",
        ),
        (f"rules: [{{{NEW}, when: {{driver: '('}}}}]", "`driver` is not a regular expression"),
        (f"rules: [{{{NEW}}}, {{{NEW}}}]", "rule mine: id: already used"),
        (f"rules: [{{{NEW}, drain: false}}]", "line 1: `drain` is given twice"),
        ("rules: [{id: xid-63, drain: true}]", "needs its own `reason` and `source`"),
        (f"rules: [{{id: xid-63, action: REBOOT_NODE, {WHY}}}]", "needs `drain: true`"),
        ("rules: [{id: gpu-of-bus, disabled: true}]", "lacks the required field `action`"),
        ("rule: []", "unknown field `rule`"),
        ("- id: mine", "Expected `object`, got `array`"),
        ("rules:\n\t- id: x", "line 2"),
        ("a: &a [1]\nb: *a", "aliases are not supported"),
        pytest.param("[" * 40 + "]" * 40, "nested deeper than", id="deep"),
        pytest.param("[" * 100_000, "nest", id="very deep"),
        ("rules: []".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_rule_is_refused_with_file_field_and_cause(site, text, said):
    with pytest.raises(Refusal) as refusal:
        site(text)
    assert "site.yaml: " in str(refusal.value)
    assert said in str(refusal.value)
