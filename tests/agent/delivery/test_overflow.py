"""A node with more findings than its spool or its engine can hold."""

import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from sentinel_agent.triage.state import MAX_FINDINGS, MAX_TALLIES
from sentinel_simulator.standin.host import Host, eventually
from sentinel_simulator.standin.processes import Aggregator
from support.logs import A, B, at, triage, xid


def harmless(count):
    return [xid(31, f"{domain + 1:04x}:17:00") for domain in range(count)]


def test_at_the_limit_a_harmless_finding_gives_way_to_one_that_drains(host):
    host.start()
    host.printk(*harmless(MAX_FINDINGS + 1), xid(79, A))
    status = host.until(lambda status: any(one.verdict.drain for one in status.findings))
    assert (len(status.findings), status.rejected) == (MAX_FINDINGS, 1)
    assert host.run("check", "--gate").returncode == 2


def test_a_scan_at_the_limit_reports_the_fault_and_what_gave_way():
    report = triage([at(0, line) for line in (*harmless(MAX_FINDINGS), xid(79, A), xid(119, B))])
    actions = Counter(one.verdict.action for one in report.findings)
    assert actions == {"REBOOT_NODE": 1, "RESET_GPU": 1, "CHECK_APPLICATION": MAX_FINDINGS}


@pytest.mark.system
def test_open_findings_that_a_full_spool_dropped_reach_the_aggregator(tmp_path):
    (tmp_path / "libnvidia-ml.so.1").touch()
    with (
        Host(tmp_path / "host", library=tmp_path, journal=False, poll="0.2s", spool_mb=1) as host,
        Aggregator(tmp_path / "centre") as centre,
    ):
        host.start()
        host.printk(xid(79, A), *harmless(239))
        assert host.until(lambda status: len(status.findings) == 240).uplink.dropped
        host.run("enroll", centre.admin("tokens", "create")["token"]).check_returncode()
        host.until(lambda status: status.uplink.connected)
        with closing(sqlite3.connect(centre.state / "store.db")) as store:
            eventually(lambda: store.execute("SELECT count(*) FROM findings").fetchall() == [(240,)], 20)
        assert centre.get("/nodes/stand-in")["row"]["state"] == "failed"


def test_a_finding_that_is_full_of_unknown_codes_still_takes_the_line_that_drains():
    unknown = [xid(code, A, "unheard of") for code in range(500, 501 + MAX_TALLIES)]
    report = triage([at(0, line) for line in (*unknown, xid(79, A))])
    assert (report.findings[0].verdict.action, report.account.rejected) == ("REBOOT_NODE", 1)
