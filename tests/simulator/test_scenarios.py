import pytest

from sentinel_simulator.cli import main
from sentinel_simulator.scenario import play

FAULT = "about: One fault.\nsteps:\n  - {at: 5m, do: fault, nodes: gpu0002, kind: off-bus}\n"


@pytest.mark.parametrize("name", play.names())
@pytest.mark.simulation
def test_a_built_in_scenario_holds(name):
    assert play.play(name).failures == []


def test_an_expectation_that_fails_says_how_and_exits_1(tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text(
        FAULT + "  - {at: 9m, do: expect, incidents: [{action: RESET_GPU}], pages: 0, states: {failed: ''}}"
    )
    assert main(["run", str(tmp_path / "mine.yaml")]) == 1
    said = capsys.readouterr().out
    assert all(
        words in said
        for words in ("action is REBOOT_NODE, not RESET_GPU", "1 pages, not 0", "are gpu0002, not none")
    )


def test_a_scenario_fails_if_a_faulty_node_is_returned_whatever_it_expects(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        """
        about: A mistaken rule calls a failed power supply harmless.
        automation: {mode: automatic}
        rules: [{id: power-brake, action: MONITOR, drain: false, reason: A mistake., source: nobody}]
        steps:
          - {at: 5m, do: fault, nodes: gpu0002, kind: power-supply}
          - {at: 10m, do: fault, nodes: gpu0002, kind: off-bus, gpu: 5}
          - {at: 1h, do: expect, out: ""}
        """
    )
    [failure] = play.play(str(tmp_path / "mine.yaml")).failures
    assert failure.endswith("`return to service` was done to gpu0002 while it had power-supply on GPU 3")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FAULT, "could never fail"),
        (FAULT + "  - {at: 9m, do: expect, page: 1}", "steps[1]: has an unknown field `page`"),
        (FAULT.replace("off-bus", "of-bus") + "  - {at: 9m, do: expect}", "there is no fault `of-bus`"),
        (
            FAULT.replace("gpu0002", "gpu2") + "  - {at: 9m, do: expect}",
            "there is no gpu2 in this fleet, which is gpu[0001-0008]",
        ),
    ],
)
def test_a_bad_scenario_is_refused_with_the_cause(tmp_path, capsys, text, cause):
    (tmp_path / "mine.yaml").write_text(text)
    assert main(["run", str(tmp_path / "mine.yaml")]) == 2
    assert cause in capsys.readouterr().err
