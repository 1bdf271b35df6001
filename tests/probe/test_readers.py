"""The site's checks, the NVMe health log, and the comparison of a chassis with its past."""

import json
import sys
import time

import psutil
import pytest

from sentinel_probe import chassis, checks, nvme
from sentinel_probe.settings import BmcSettings, Check, ProbeSettings, read_settings
from sentinel_shared.bmc.sensors import Group, Sensor, State, results_of
from sentinel_shared.errors import Refusal
from sentinel_shared.rulebook import Rulebook
from support.bmcs import PASSWORD, USER, redfish_mock, redfish_tree

BOOK = Rulebook()


def verdict(result):
    rule = BOOK.judge_of(result)
    return rule.id if rule else result.outcome


def shell(script, **settings):
    return checks.run("scratch", Check(("/bin/sh", "-c", script), **settings))


@pytest.mark.parametrize(
    ("script", "nagios", "nhc"),
    [
        ("exit 0", "passed", "passed"),
        ("exit 1", "result-failed", "result-critical"),
        ("exit 2", "result-critical", "result-critical"),
        ("exit 3", "could_not_run", "result-critical"),
        ("/no/such/command", "could_not_run", "could_not_run"),
        ("kill -9 $$", "could_not_run", "could_not_run"),
    ],
)
def test_an_exit_status_is_read_by_its_convention(script, nagios, nhc):
    assert [verdict(shell(script, convention=one)) for one in ("nagios", "nhc")] == [nagios, nhc]


@pytest.mark.parametrize("convention", ["nagios", "nhc"])
@pytest.mark.parametrize(
    ("interpreter", "body", "broken"),
    [
        ("/bin/sh", "echo checking\nif then (", True),
        ("/bin/bash", "echo checking\nif then (", True),
        ("/bin/bash", "echo 'no end", True),
        ("/bin/sh", ". /no/such/library.sh", True),
        (sys.executable, "import no_such_module", True),
        (sys.executable, "if:", True),
        (sys.executable, "import argparse; argparse.ArgumentParser().parse_args(['--misspelt'])", True),
        ("/bin/sh", "ls --misspelt", True),
        ("/bin/sh", "echo 'Usage: 99% of /scratch' >&2; exit 2", False),
        ("/bin/sh", "ls /no/such/scratch", False),
        ("/bin/sh", "sh -c 'if then (' helper; echo CRITICAL; exit 2", False),
        (sys.executable, "raise OSError(5, 'Input/output error')", False),
    ],
)
def test_a_mistake_in_a_script_says_nothing_about_the_node(tmp_path, interpreter, body, broken, convention):
    script = tmp_path / "check"
    script.write_text(f"#!{interpreter}\n{body}\n")
    script.chmod(0o700)
    result = checks.run("mine", Check((str(script),), convention=convention))
    assert result.outcome == ("could_not_run" if broken else "failed")
    assert result.reason.startswith("the script itself is broken") == broken


def test_a_check_that_hangs_is_killed_with_its_children_and_proves_nothing():
    result = shell("sleep 60 & echo $!; wait", deadline="0.2s")
    assert (result.outcome, result.reason) == ("could_not_run", "/bin/sh did not end within 0.2s")
    for _ in range(200):
        try:
            if psutil.Process(int(result.output)).status() == psutil.STATUS_ZOMBIE:
                return
        except psutil.NoSuchProcess:
            return
        time.sleep(0.01)
    pytest.fail("the check's child is still running")


def test_a_plugins_figures_become_readings_but_cannot_set_its_severity():
    result = shell("echo \"WARNING | load1=0.5;4;8 'free space'=12% critical=1\"; exit 1")
    assert result.readings == {"load1": 0.5, "free space": 12, "critical": 0}


def test_root_runs_nothing_that_others_can_change(tmp_path):
    script = tmp_path / "check"
    script.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    script.chmod(0o777)
    assert checks.run("mine", Check((str(script),))).outcome == "could_not_run"
    assert not (tmp_path / "ran").exists()
    with pytest.raises(Refusal, match="other than root"):
        read_settings(script)


@pytest.mark.parametrize(
    ("warning", "used", "wanted"),
    [(0, 3, "passed"), (1, 3, "nvme-warning"), (2, 3, "nvme-temperature-warning"), (6, 3, "nvme-warning"), (8, 3, "nvme-read-only"), (0, 100, "nvme-worn-out")],
)  # fmt: skip
def test_a_drives_log_is_judged_alike_from_each_program(warning, used, wanted):
    forms = [
        {"critical_warning": warning, "percent_used": used, "media_errors": "0"},
        {"critical_warning": {"value": warning, "available_spare": 0}, "percent_used": used},
        {"nvme_smart_health_information_log": {"critical_warning": warning, "percentage_used": used}},
    ]
    assert {verdict(nvme.judge("nvme0", json.dumps(form))) for form in forms} == {wanted}


def test_a_drive_that_gives_no_log_is_not_a_pass(tmp_path, monkeypatch):
    (tmp_path / "class/nvme/nvme0").mkdir(parents=True)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "nvme-cli" in nvme.report(str(tmp_path), str(tmp_path)).absent
    (tmp_path / "nvme").symlink_to("/bin/false")
    assert [one.outcome for one in nvme.report(str(tmp_path), str(tmp_path)).results] == ["could_not_run"]


def outcomes(*runs):
    """Each run gives the states of the fans, with None for one that the BMC does not list."""
    known, found = [], []
    for states in runs:
        now = [Sensor(Group.FANS, f"FAN{n}", State(one), "") for n, one in enumerate(states) if one]
        sensors = chassis.compare(known, now)
        known = [one for one in sensors if one.state is not State.ABSENT]
        found.append(results_of(sensors)[0].outcome)
    return found


@pytest.mark.parametrize("gone", ["absent", None])
def test_a_fan_that_goes_has_failed_but_an_empty_socket_has_not(gone):
    both, one = ("ok", "ok"), ("ok", gone)
    assert outcomes(one, one, one) == ["passed"] * 3
    assert outcomes(both, one, one, one, both) == ["passed", "passed", "failed", "failed", "passed"]
    assert outcomes(("ok", "failed"), one, one) == ["failed"] * 3


def test_fans_that_only_stand_still_open_a_ticket_and_never_drain():
    fans = [Sensor(Group.FANS, f"FAN{n}", State.STOPPED if n else State.OK, "") for n in range(6)]
    assert BOOK.judge_of(results_of(fans, {Group.FANS: 5})[0]).id == "fan-failed"
    assert outcomes(("ok", "ok"), ("stopped", "stopped")) == ["passed", "could_not_run"]


def test_naming_an_empty_fan_bay_ends_its_ticket(tmp_path):
    tree, known, found = redfish_tree(), chassis.Remembered(), []
    tree["Chassis/Old/Thermal"]["Fans"][1]["Reading"] = 0
    with redfish_mock(tree) as url:
        (tmp_path / "password").write_text(PASSWORD)
        for empty in ((), ("Fan 2",)):
            bmc = BmcSettings(
                redfish=url, user=USER, password_file=str(tmp_path / "password"), empty_fan_bays=empty
            )
            settings = ProbeSettings(bmc=bmc, state=str(tmp_path), dev=str(tmp_path))
            results = chassis.reports(settings, known, "boot", 1000)[0].results
            found += [one.outcome for one in results if one.test == "fans"]
    assert found == ["failed", "passed"]


def test_a_bmc_that_restarts_fails_no_fan_and_mends_none():
    both, none = ("ok", "ok"), ("absent", "absent")
    assert outcomes(both, none, none, both) == ["passed", "could_not_run", "could_not_run", "passed"]
    assert "passed" not in outcomes(("ok", "failed"), none, ("ok", "absent"))


def test_root_runs_nothing_by_way_of_a_folder_or_a_script_that_others_can_change(tmp_path):
    (folder := tmp_path / "open").mkdir()
    (script := folder / "check").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    script.chmod(0o755)
    (link := tmp_path / "link").symlink_to(script)
    commands = [(str(script),), (str(link),), ("/bin/sh", "-e", str(script))]
    folder.chmod(0o777)
    assert {checks.run("mine", Check(one)).reason.split()[0] for one in commands} == {str(folder)}
    assert not (tmp_path / "ran").exists()
    folder.chmod(0o1777)
    assert {checks.run("mine", Check(one)).outcome for one in commands} == {"passed"}


def test_a_mistake_in_the_settings_names_its_check(tmp_path):
    path = tmp_path / "probe.toml"
    path.write_text('[checks.good]\ncommand = ["/bin/true"]\n[checks.scratch]\ncommand = ["true"]\n')
    with pytest.raises(Refusal, match=r"checks\.scratch: `command` must start"):
        read_settings(path)
