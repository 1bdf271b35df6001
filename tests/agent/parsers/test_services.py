"""The lines that only `scan` reads: systemd's, smartd's and mcelog's, and a link's drops."""

import json

import pytest

from sentinel_agent.parsers.kernel import KernelParser
from sentinel_shared.line_schema import Writer
from support.logs import BOOK, xid
from support.saved import reported, write

FAILED = "nvidia-fabricmanager.service: Failed with result 'exit-code'."
FAILING = "Device: /dev/sdb [SAT], FAILED SMART self-check. BACK UP DATA NOW!"
UNCORRECTED = "STATUS bd80000000100134 MCGSTATUS 7"
DOWN = "mlx5_core 0000:9b:00.0 eth2: Link down"
FAULTS = [
    ("systemd", FAILED, "fabric-manager-failed"),
    ("smartd", FAILING, "smartd-failing"),
    ("mcelog", UNCORRECTED, "mcelog-uncorrected"),
]


@pytest.fixture
def scanned(tmp_path):
    return lambda lines: reported(*write(tmp_path, {"syslog": lines}))


def syslog(*messages):
    return [f"Mar 02 10:00:{second:02} gpu-01 {message}" for second, message in enumerate(messages)]


def rules(report):
    return [one["rule"] for one in report["findings"]]


def entry(program, message, user):
    fields = {"_TRANSPORT": "syslog", "_HOSTNAME": "gpu-01", "SYSLOG_IDENTIFIER": program, "_UID": user}
    return json.dumps(fields | {"MESSAGE": message})


@pytest.mark.parametrize(("program", "message", "rule"), FAULTS)
def test_a_services_fault_is_found_in_each_form_of_log_and_drains_nothing(scanned, program, message, rule):
    for line in (
        *syslog(f"{program}[1]: {message}", f"{program}: {message}"),
        f"<27>1 2026-03-02T10:00:00Z gpu-01 {program} 1 - - {message}",
        entry(program, message, "0"),
    ):
        report = scanned([line])
        assert (rules(report), report["findings"][0]["node"], report["drain"]) == ([rule], "gpu-01", False)
        assert (report["inputs"][0]["kinds"], report["driver_lines"]) == (["system-log"], 0)


@pytest.mark.parametrize(("program", "message", "rule"), FAULTS)
def test_the_same_line_from_a_user_is_no_fault(scanned, program, message, rule):
    forged = syslog(f"python3[7]: {message}", f"python3[7]: {program}[1]: {message}")
    assert rules(scanned(forged)) == rules(scanned([entry(program, message, "1000")])) == []


def test_a_services_fault_behind_an_unknown_prefix_is_not_called_clean(scanned):
    report = scanned(syslog("kernel: usb 1-1: new device", f"daemon.crit smartd[912]: {FAILING}"))
    assert (report["outcome"], report["rejected"]) == ("not-understood", 1)


def test_a_services_line_cannot_pass_for_the_kernels(scanned):
    panic = "Kernel panic - not syncing: Fatal local machine check"
    assert rules(scanned([*syslog(f"mcelog: {panic}", f"smartd[7]: {panic}"), f" {xid(79)}"])) == []


@pytest.mark.parametrize(
    ("cause", "service"),
    [
        ("kernel: mce: [Hardware Error]: CPU 3: Machine Check: 0 Bank 1: bd80000000100134", 2),
        ("kernel: critical medium error, dev sdb, sector 81920 op 0x0:(READ) flags 0x0", 1),
        ("nv-fabricmanager[9]: driver interface version 570.86 don't match with driver version 570.124", 0),
    ],
)
def test_a_fault_that_two_programs_log_is_one_finding(scanned, cause, service):
    program, message, _ = FAULTS[service]
    (alone,) = scanned(syslog(cause))["findings"]
    for lines in (syslog(cause, f"{program}[1]: {message}"), syslog(f"{program}[1]: {message}", cause)):
        (finding,) = scanned(lines)["findings"]
        assert (finding["action"], len(finding["evidence"])) == (alone["action"], 2)


@pytest.mark.parametrize(
    "message",
    [
        DOWN,
        "igb 0000:00:14.0 eth2: igb: eth2 NIC Link is Down",
        "ixgbe 0000:03:00.0: eth2: NIC Link is Down",
        "e1000e: eth2 NIC Link is Down",
        "tg3 0000:01:00.0 eth2: Link is down",
    ],
)
def test_a_link_that_keeps_dropping_is_a_ticket(scanned, message):
    (finding,) = scanned(syslog(*[f"kernel: {message}"] * 5))["findings"]
    assert (finding["rule"], finding["device"], finding["drain"]) == ("link-flapping", "eth2", False)
    assert finding["evidence"][0]["count"] == 5


def test_drops_do_not_add_up_across_boots_days_or_ports(scanned):
    assert rules(scanned(syslog(*["kernel: Linux version 6.8.0", f"kernel: {DOWN}"] * 6))) == []
    assert rules(scanned([f"Mar {day} 10:00:00 gpu-01 kernel: {DOWN}" for day in range(10, 22, 2)])) == []
    assert rules(scanned(syslog(*(f"kernel: {DOWN.replace('eth2', f'eth{n}')}" for n in range(6))))) == []


def test_the_live_agent_leaves_a_links_drops_to_the_ports_counters():
    parser = KernelParser()
    assert not any(parser.read(DOWN, BOOK.lines, at, Writer.KERNEL) for at in range(1000, 1010))
