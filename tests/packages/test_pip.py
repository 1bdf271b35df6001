"""Installs by pip, in environments of their own, and runs from a folder that holds nothing of ours."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.parse import quote

import pytest

from sentinel_simulator.standin import processes
from support.logs import at, xid

pytestmark = pytest.mark.packages

SOURCE = Path(__file__).parents[2]


def install(folder, requirement):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python", "install", "--quiet"]
    subprocess.run([*pip, "--no-compile", "-c", SOURCE / "requirements.txt", requirement], check=True)
    (folder / "kern.log").write_text(at(0, xid(79)) + "\n")
    return folder / "venv/bin"


def run(*line):
    return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_wheel_has_every_file_of_every_package(built):
    tracked = run("git", "-C", SOURCE, "ls-files", "*/sentinel_*/*").split()
    wanted = {name.partition("/")[2] for name in tracked if not name.startswith("tests/")}
    assert {"sentinel_rules/catalog/xid.yaml", "sentinel_aggregator/knowledge/schema.surql"} <= wanted
    with zipfile.ZipFile(built("*.whl")) as wheel:
        assert wanted - set(wheel.namelist()) == set()


def test_the_wheel_triages_a_log_with_no_extra(built, tmp_path, monkeypatch):
    commands = install(tmp_path, built("*.whl"))
    monkeypatch.chdir(tmp_path)
    assert (
        json.loads(run(commands / "sentinel-agent", "scan", "--json", "kern.log"))["action"] == "REBOOT_NODE"
    )
    run(commands / "sentinel-launch", "--help")


def test_from_a_git_url_a_log_goes_all_the_way_to_the_fleet_view(tmp_path, monkeypatch):
    commands = install(tmp_path, f"node-sentinel[aggregator] @ git+file://localhost{quote(str(SOURCE))}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(processes, "command", lambda name: commands / name)
    with processes.Aggregator(tmp_path / "centre") as centre:
        run(commands / "sentinel-agent", "scan", "--send", "--key", centre.importer_key, "kern.log")
        assert "REBOOT_NODE" in run(
            commands / "sentinel", "node", "gpu-01", "--origin", "imported", "--url", centre.url
        )
        assert "REBOOT_NODE" in centre.http.get("/incidents/1").raise_for_status().text
        centre.http.get("/static/sentinel.css").raise_for_status()
