"""The real daemon and commands, on a host whose kernel log is a file and which has no NVML."""

import json
import os
import resource
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from sentinel_shared.heartbeat import SourceState
from sentinel_shared.vocabulary import Action
from sentinel_simulator.standin.host import TIMEOUT

pytestmark = pytest.mark.system

LOST = "NVRM: Xid (PCI:0000:17:00): 79, pid=7, name=\x1b[2Jpy, GPU has fallen off the bus."


def source(status, name):
    return next(one for one in status.sources if one.name == name)


def lines(status):
    return sum(evidence.count for finding in status.findings for evidence in finding.evidence)


def test_blind_is_unknown_and_only_a_drain_verdict_shuts_the_gate(host):
    host.start()
    assert source(host.until(), "nvml").detail.startswith("no library")
    assert (host.run("check").returncode, host.run("check", "--gate").returncode) == (3, 0)
    host.printk("NVRM: Xid (PCI:0000:17:00): cut off", LOST)
    [finding] = host.until(lambda status: status.findings and status.rejected == 1).findings
    gate = host.run("check", "--gate")
    assert (gate.returncode, gate.stdout.count("\n")) == (2, 1)
    shown = host.run("status").stdout + host.run("status", finding.id[:4]).stdout
    assert "sudo systemctl reboot" in shown and "\\x1b[2Jpy" in shown
    assert "\x1b" not in shown + host.log.read_text()
    assert not psutil.Process(host.process.pid).net_connections("inet")


def test_with_no_daemon_the_commands_look_and_act_by_themselves(host):
    host.start()
    host.stop()
    host.printk(LOST)
    assert "The daemon is not running" in host.run("status").stdout
    [finding] = json.loads(host.run("status", "--json").stdout)["findings"]
    assert host.run("drill").returncode == 2
    host.environment["SUDO_USER"] = "operator"
    assert host.run("resolve", finding["id"][:8], "--reason", "reseated").returncode == 0
    entry = json.loads((host.state / "audit.log").read_text())
    assert (entry["order"]["by"], entry["order"]["reason"]) == ("operator", "reseated")
    assert host.run("pause", "--for", "1h").returncode == 0
    host.start()
    status = host.until()
    assert (status.findings, source(status, "nvml").state) == ([], SourceState.PAUSED)


def test_faults_from_before_the_install_are_history_unless_the_boot_is_young(host):
    host.printk(LOST)
    host.start()
    assert ([len(host.until().history), len(host.until().findings)]) == [1, 0]
    host.stop()
    for path in host.state.glob("agent.db*"):
        path.unlink()
    host.put("rules/policy.yaml", "grace_after_boot: 9999d\n")
    host.start()
    assert len(host.until().findings) == 1


def test_a_damaged_state_file_clears_no_fault_of_this_boot(host):
    host.start()
    host.printk(LOST)
    [before] = host.until(lambda status: status.findings).findings
    host.stop()
    (host.state / "agent.db").write_bytes(b"\xa5" * 9000)
    host.start()
    assert [finding.id for finding in host.until().findings] == [before.id]
    assert "damaged" in source(host.until(), "state").detail


def test_triage_goes_on_when_nothing_can_be_written_and_a_restart_then_doubles_nothing(host):
    host.start()
    host.stop()
    host.start()
    resource.prlimit(host.process.pid, resource.RLIMIT_FSIZE, (0, 0))
    host.printk(LOST)
    status = host.until(lambda status: status.findings)
    assert "in memory only" in source(status, "state").detail
    assert status.uplink.backlog == 1
    host.stop(kill=True)
    host.start()
    assert lines(host.until()) == 1


def test_a_start_on_a_disk_that_cannot_be_written_remembers_earlier_boots(host):
    host.start()
    host.printk(LOST)
    host.until(lines)
    host.reboot()
    host.start(prefix=("sh", "-c", 'ulimit -f 0; exec "$@"', "sh"))
    status = host.until()
    assert (len(status.findings), status.uplink.backlog) == (1, 1)
    assert "in memory only" in source(status, "state").detail


def test_sighup_reloads_the_rules_and_keeps_the_old_if_the_new_are_bad(host):
    host.start()
    host.printk(LOST)
    host.put("rules/site.yaml", "rules: [{id: xid-79, action: OPEN_RMA, reason: ours, source: ours}]")
    host.process.send_signal(signal.SIGHUP)
    host.until(lambda status: [one.verdict.action for one in status.findings] == [Action.OPEN_RMA])
    host.put("rules/site.yaml", "rules: [{id: xid-79, acton: NONE}]")
    host.process.send_signal(signal.SIGHUP)
    status = host.until(lambda status: source(status, "rules").state is SourceState.DEGRADED)
    assert "acton" in source(status, "rules").detail
    assert status.findings[0].verdict.action is Action.OPEN_RMA


def test_systemd_hears_of_readiness_life_and_the_end(host):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0sentinel-test-{os.getpid()}")
        systemd.settimeout(TIMEOUT)
        host.environment |= {"NOTIFY_SOCKET": f"@sentinel-test-{os.getpid()}", "WATCHDOG_USEC": "400000"}
        host.start(wait=False)
        for wanted in (b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1", b"STOPPING=1"):
            if wanted == b"STOPPING=1":
                host.process.terminate()
            while systemd.recv(1000) != wanted:
                pass
    assert host.process.wait() == 0


def test_a_second_daemon_is_refused_and_a_stalled_caller_holds_nobody_up(host, monkeypatch):
    host.start()
    monkeypatch.chdir(host.state)
    with socket.socket(socket.AF_UNIX) as stalled, socket.socket(socket.AF_UNIX) as confused:
        stalled.connect("agent.sock")
        confused.connect("agent.sock")
        confused.sendall(b"hello\n")
        assert b"does not understand" in confused.recv(1000)
        assert host.until().daemon == host.process.pid
    second = host.run("run")
    assert (second.returncode, "another sentinel-agent" in second.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["pause", "--for", "10"], "not a span of time"),
        (["pause", "--for", "30d"], "at most 7d"),
        (["resume", "-i", "0"], "--after-reset"),
        (["resume", "--after-reset", "-i", "0000:99:00.0"], "no GPU"),
        (["resolve", "ffff", "--reason", "done"], "no open finding"),
        (["enroll", "nsj1.cut"], "not a whole join token"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(host, arguments, named):
    result = host.run(*arguments)
    assert (result.returncode, named in result.stderr) == (2, True)


def test_the_daemon_does_without_openssl(host):
    host.start()
    assert not [one.path for one in psutil.Process(host.process.pid).memory_maps() if "_hashlib" in one.path]


@pytest.mark.parametrize(
    ("module", "unused"),
    [("commands.status", "yaml"), ("commands.run", "html"), ("sources.nvml.child", "subprocess")],
)
def test_a_start_loads_no_library_that_it_does_not_need(module, unused):
    code = f"import sys, sentinel_agent.{module}; print(*sys.modules)"
    assert unused not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
