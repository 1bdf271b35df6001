"""A new parser of test output takes one file and one line in the registry."""

import runpy

import pytest

from sentinel_aggregator.app.cli import main
from sentinel_aggregator.config.clusters import CommandSettings, Diagnostics
from sentinel_aggregator.repair.commands import MAX_PARSED, SiteCommands
from sentinel_aggregator.repair.results import judged
from sentinel_shared.repair import Stage, StepRecord
from sentinel_shared.results.registry import PARSERS
from support.reporting import eventually

PARSER_FILE = r'''
"""Parses lines of a GPU, an outcome and a speed, separated by tabs."""

from sentinel_shared.results.record import TestOutcome, TestResult


def parse(output):
    rows = [line.split("\t") for line in output.splitlines() if line.startswith("GPU")]
    return [
        TestResult("burn", gpu, TestOutcome(outcome), {"tflops": float(speed)}) for gpu, outcome, speed in rows
    ] or None
'''
PASSED = "GPU 0\tpassed\t650\n"


@pytest.fixture(autouse=True)
def burn_parser(tmp_path, monkeypatch):
    (tmp_path / "burn.py").write_text(PARSER_FILE)
    monkeypatch.setitem(PARSERS, "burn", runpy.run_path(str(tmp_path / "burn.py"))["parse"])


def diagnose(folder, output, status=0):
    command = ("sh", "-c", f"cat; exit {status}")
    commands = SiteCommands(folder)
    commands.start("one", command, 30, output.encode())
    ran = eventually(lambda: not (ran := commands.ran("one")).running and ran)
    settings = CommandSettings(diagnostics=Diagnostics(command, fails_with=frozenset({7}), parser="burn"))
    return judged(StepRecord(Stage.DIAGNOSE, 0, "Run", command=command), ran, settings)


@pytest.mark.parametrize(
    ("output", "status", "ok", "convicts", "text"),
    [
        (PASSED, 0, True, False, "passed"),
        (PASSED + "GPU 1\tfailed\t90\n", 0, False, True, "burn failed"),
        (PASSED + "GPU 1\tskipped\t0\n", 0, False, False, "skipped every test of GPU 1"),
        (PASSED + "GPU 1\tcould_not_run\t0\n", 7, False, False, "burn could not run"),
        (PASSED, 7, False, False, "exit status 7"),
        ("Usage: burn\n", 0, False, False, "no report that the parser burn can read"),
        (PASSED + "GPU 1\tpas", 0, False, False, "cannot read its output (ValueError)"),
    ],
)
def test_the_named_parser_decides_the_result(tmp_path, output, status, ok, convicts, text):
    step = diagnose(tmp_path, output, status)
    assert (step.ok, step.convicts) == (ok, convicts)
    assert text in step.text


def test_output_that_is_too_long_to_parse_is_not_judged_by_its_end(tmp_path):
    step = diagnose(tmp_path, "GPU 1\tfailed\t90\n" + "\n" * MAX_PARSED + PASSED)
    assert (step.ok, step.convicts) == (False, False)
    assert "too much to parse" in step.text


def test_config_check_refuses_an_unknown_parser(tmp_path, capsys):
    def check(parser):
        table = f'[clusters.east.commands.diagnostics]\nrun = ["true"]\nparser = "{parser}"'
        (tmp_path / "settings.toml").write_text(f'state = "state"\n{table}')
        return main(["config", "check", "--config", str(tmp_path / "settings.toml")])

    assert (check("burn"), check("dcgm"), check("brun")) == (0, 0, 2)
    assert "no parser 'brun'; use one of: burn, dcgm" in capsys.readouterr().err
