import gzip

import pytest

from support.logs import HOUR, LOAD, START, A, B, xid
from support.saved import bug_report, copied, reported, tar, write
from support.tool_outputs import query

DMESG = ["[    0.000000] Linux version 6.8.0", f"[    9.000000] {LOAD}"]
CURRENT, BEFORE = "journalctl -b -0", "journalctl -b -1"


def line(time, message, host="gpu-01"):
    return f"Mar 02 {time} {host} kernel: {message}"


def scanned(folder, content):
    return reported(*write(folder, {"nvidia-bug-report.log": content}))


BOOT = line("10:00:00", LOAD)


def test_an_event_in_every_copy_counts_once(tmp_path):
    logs = {
        "/var/log/kern.log": [line("11:00:01", f"[ 3590.000000] {xid(31)}")],
        CURRENT: [BOOT, line("11:00:00", xid(31))],
    }
    (finding,) = scanned(tmp_path, bug_report(logs, [*DMESG, f"[ 3590.000000] {xid(31)}"]))["findings"]
    assert (finding["occurrences"], finding["evidence"][0]["count"]) == (1, 1)
    assert finding["first"] == {"wall": START + HOUR, "dating": "local"}


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r", b"  \n"])
def test_lines_that_only_one_copy_has_are_judged_together(tmp_path, end):
    logs = {BEFORE: [line("08:00:00", LOAD), line("09:00:00", xid(79))], CURRENT: [BOOT]}
    content = bug_report(logs, [*DMESG, f"[ 3609.000000] {xid(79)}"]).replace(b"\n", end)
    (finding,) = scanned(tmp_path, content)["findings"]
    assert (finding["action"], finding["occurrences"]) == ("RUN_DIAGNOSTICS", 2)
    assert (finding["last"]["wall"], finding["booted_since"]) == (START + HOUR, None)


def test_copies_in_different_zones_are_put_on_one_clock(tmp_path):
    zoned = [f"2026-03-02T{hour}:00:00+00:00 gpu-01 kernel: {xid(31)}" for hour in (12, 16)]
    logs = {"/var/log/kern.log": zoned, CURRENT: [BOOT, line("11:00:00", xid(31))]}
    report = scanned(tmp_path, bug_report(logs, DMESG))
    assert report["findings"][0]["occurrences"] == 2
    assert "2026-03-02 12:00:00 UTC to 2026-03-02 16:00:00 UTC" in report["text"]
    assert "local times taken as UTC-05:00" in report["text"]


def test_the_installers_log_and_an_old_name_make_no_other_host(tmp_path):
    quoted = [
        "ERROR: NVRM: GPU 0000:3d:00.0: RmInitAdapter failed! (0x23:0x65:1426)",
        f"[ 77.000000] {xid(48, B)}",
    ]
    installer = copied("/var/log/nvidia-installer.log", quoted, "2026-01-05 09:00:00.000000000 -0500")
    logs = {BEFORE: [line("08:00:00", LOAD, "ubuntu")], CURRENT: [BOOT, line("11:00:00", xid(31), "ubuntu")]}
    report = scanned(tmp_path, bug_report(logs, DMESG, installer))
    found = [(one["node"], one["device"], one["current"]) for one in report["findings"]]
    assert found == [("gpu-01", A, True), ("gpu-01", B, False)]


@pytest.mark.parametrize("pack", [b"".join, lambda reports: tar(*zip("ab", reports, strict=True))])
def test_reports_that_are_packed_together_stay_apart(tmp_path, pack):
    dmesg = [*DMESG, f"[ 500.000000] {xid(79)}"]
    reports = [gzip.compress(bug_report({}, dmesg, host=host)) for host in ("gpu-01", "gpu-02")]
    found = scanned(tmp_path, pack(reports))["findings"]
    assert [(one["node"], one["action"]) for one in found] == [
        ("gpu-01", "REBOOT_NODE"),
        ("gpu-02", "REBOOT_NODE"),
    ]


def test_a_report_with_no_end_or_no_kernel_log_is_not_called_clean(tmp_path):
    whole = bug_report({CURRENT: [BOOT]}, DMESG)
    assert scanned(tmp_path, whole)["outcome"] == "no-fault"
    for content, why in (
        (whole[: whole.index(b"dmesg:")], "lacks its end"),
        (bug_report({CURRENT: [BOOT]}, []), "as root"),
    ):
        report = scanned(tmp_path, content)
        assert (report["action"], why in report["text"]) == ("NEEDS_HUMAN_REVIEW", True)


def test_a_tools_output_is_judged_in_a_large_section(tmp_path, monkeypatch):
    monkeypatch.setattr("sentinel_agent.offline.tool_text.MAX_TEXT", 50_000)
    section = [
        "/usr/bin/nvidia-smi --query",
        "",
        *query(failed="Yes").splitlines(),
        *["Memory : 1 MHz"] * 5000,
    ]
    (finding,) = scanned(tmp_path, bug_report({}, DMESG, section))["findings"]
    assert (finding["device"], finding["drain"]) == ("0000:3d:00", True)
