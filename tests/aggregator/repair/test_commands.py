"""Site commands as real processes, and the settings that name them."""

import gzip
import sys

import psutil
import pytest

from sentinel_aggregator.app.settings import load
from sentinel_aggregator.config.clusters import Command
from sentinel_aggregator.repair import runner
from sentinel_aggregator.repair.commands import (
    CommandResult,
    SiteCommands,
    filled,
    kept_output,
    safe_argument,
)
from sentinel_shared.errors import Refusal
from support.reporting import eventually


def run(home, *command, timeout=30, given=b""):
    SiteCommands(home).start("one", command, timeout, given)
    # Another instance, as after a restart.
    return eventually(lambda: not (ran := SiteCommands(home).ran("one")).running and ran)


def test_a_commands_status_and_output_are_kept_and_no_shell_sees_its_arguments(tmp_path):
    script = "import sys; print(sys.argv[1], input()); sys.exit('it \\x1b[2Jfailed')"
    ran = run(tmp_path, sys.executable, "-c", script, "$(touch x); *", given=b"the attempt")
    assert (ran.status, ran.output, ran.size) == (1, "$(touch x); * the attempt", 26)
    assert "failed" in ran.errors and "\x1b" not in ran.errors


def test_a_binary_report_is_kept_whole_and_is_not_shown_as_text(tmp_path):
    report = gzip.compress(bytes(range(256)) * 99)
    assert run(tmp_path, "cat", given=report) == CommandResult(status=0, size=len(report))
    assert kept_output(tmp_path, "one").read_bytes() == report
    SiteCommands(tmp_path).expire(before=0)
    assert kept_output(tmp_path, "one").exists()
    SiteCommands(tmp_path).expire(before=2**40)
    assert SiteCommands(tmp_path).ran("one") == CommandResult()


def test_a_command_that_times_out_is_killed_with_its_children(tmp_path):
    ran = run(tmp_path, "sh", "-c", "sleep 60 & echo $!; wait", timeout=0.5)
    assert (ran.status, ran.trouble) == (None, "it was stopped: it took more than 0.5 s")

    def is_gone():
        try:
            return psutil.Process(int(ran.output)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(is_gone, 10)


def test_a_command_that_leaves_a_child_running_has_still_ended(tmp_path):
    ran = run(tmp_path, "sh", "-c", "sleep 20 & echo $!", timeout=10)
    psutil.Process(int(ran.output)).kill()
    assert ran.status == 0


def test_a_missing_program_is_reported(tmp_path):
    assert run(tmp_path, "/no/such/program").trouble == "it cannot be run: No such file or directory"


def test_the_result_is_unknown_if_the_runner_is_killed(tmp_path):
    assert run(tmp_path, "sh", "-c", "kill -9 $PPID") == CommandResult()


def test_a_flood_of_output_is_cut_off(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "MAX_KEPT", 1 << 20)
    (tmp_path / runner.INPUT).touch()
    assert runner.run(tmp_path, 30, ["yes"]) == (None, "it was stopped: it printed more than 1 MiB")


@pytest.mark.parametrize(
    "value", ["-oProxyCommand=x", "a b", "a;b", "$(x)", "a\n", "../a", "{node}", "", None]
)
def test_what_a_node_reports_reaches_a_command_only_as_one_plain_word(value):
    command = Command(("ssh", "{node}", "reset -i {device}.0"))
    assert filled(command, {"node": "gpu-1", "device": safe_argument(value)}) == (
        "ssh",
        "gpu-1",
        "reset -i unknown.0",
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('mode = "automatic"', "needs a `slurm` or `kubernetes` table"),
        ('actions = {RESET_GPU = "ask"}', "needs a `slurm` or `kubernetes` table"),
        ('mode = "auto"', "auto"),
        ("slurm = {}\nkubernetes = {}", "not both"),
        ('actions = {MONITOR = "ask"}', "asks nothing of a node"),
        ('commands.reset.run = "ssh {node} reset"', "commands.reset.run"),
        ('commands.reset.run = ["ssh", "{host}"]', "no field {host}"),
        ('commands.reset.run = ["{node}"]', "name of a program"),
        ("limits.out = {percent = 5, least = 9, most = 2}", "less than `least`"),
        ('limits.repairs_within = "60d"', "at most 30d"),
        ('names = {a = "x", b = "x"}', "the same name"),
        ('waits.look = "0s"', "more than zero"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "settings.toml").write_text(f"[clusters.east]\n{text}\n")
    with pytest.raises(Refusal) as refused:
        load(tmp_path / "settings.toml")
    assert cause in str(refused.value)
