"""A watch fires in the range that it states, and a watch that can never fire is refused."""

import pytest

from sentinel_agent.triage.engine import Engine
from sentinel_shared.errors import Refusal
from sentinel_shared.observations import Sample, Stamp
from sentinel_shared.rulebook import Rulebook

VERDICT = "action: DRAIN_NODE, drain: true, blame: hardware, confidence: 1, reason: Too narrow., source: site"


def with_watch(folder, watch):
    (folder / "site.yaml").write_text(f"rules: [{{id: narrow, watch: {{{watch}}}, {VERDICT}}}]")
    return Rulebook(folder)


def test_a_watch_with_only_an_upper_bound_fires_at_or_below_it(tmp_path):
    book = with_watch(tmp_path, "reading: pcie_width, at_most: 8")
    for width, rules in ((16, []), (8, ["narrow"]), (0, ["narrow"])):
        engine = Engine(book, live=True)
        engine.sample(Sample(Stamp(1.8e9, 1000, "boot"), {"pcie_width": width}, "0000:17:00", "n"))
        assert [finding.verdict.rule for finding in engine.findings()] == rules


@pytest.mark.parametrize(
    ("watch", "error"),
    [
        ("reading: pcie_width", "needs `at_least`, `at_most` or both"),
        ("reading: pcie_width, at_least: 9, at_most: 8", "`at_least` is above `at_most`"),
        ("reading: pcie_width, at_least: .nan", "finite"),
        ("reading: pcie_width, at_most: -.inf", "finite"),
        ("reading: pcie_width, minus: pcie_width, at_least: 1", "always 0"),
        ("reading: pcie_replays, measure: rise, at_most: -1", "never below 0"),
        ("reading: remap_failed, at_least: 2", "always 0 or 1"),
        ("reading: port_up, at_most: 0, only_while: utilization", "no device has"),
        ("reading: pcie_widht, at_most: 8", "no reading `pcie_widht`; did you mean `pcie_width`"),
        ("reading: pcie_width, at_most: 8, only_while: xyz", "no reading `xyz`; the readings are .*mig"),
    ],
)
def test_a_watch_that_can_never_fire_is_refused(tmp_path, watch, error):
    with pytest.raises(Refusal, match=f"rule narrow: watch: .*{error}"):
        with_watch(tmp_path, watch)
