"""The real daemon following units in real journal files."""

import pytest

from sentinel_shared.heartbeat import SourceState
from sentinel_simulator.standin.journal import entry
from support import logs
from support.outputs import BANNER, ECC, KV, TOO_LONG, launch

pytestmark = pytest.mark.system


def write(host, lines, unit="vllm.service", run="1"):
    fields = {"_TRANSPORT": "stdout", "_SYSTEMD_UNIT": unit, "_SYSTEMD_INVOCATION_ID": run}
    host.journal.write(*(entry(line, host.boot, fields=fields) for line in lines))


def counts(status):
    return {one.failure_class: one.occurrences for one in status.findings}


def test_each_failed_start_counts_once_across_a_kill_and_other_units_are_not_read(make_host):
    host = make_host(units=["vllm"])
    write(host, launch(TOO_LONG), run="before the install")
    host.start()
    write(host, launch(TOO_LONG), unit="other.service")
    write(host, launch(KV))
    (found,) = host.until(lambda status: status.findings).findings
    assert found.workload.numbers["fits"] == 28816 and found.processes[0].job == "unit:vllm.service"
    host.stop(kill=True)
    write(host, launch(KV), run="2")
    write(host, ["step"] * 3000 + [BANNER, ECC], run="3")
    host.start()
    status = host.until(lambda status: "ecc_uncorrectable" in counts(status))
    assert counts(status) == {"kv_cache_too_small": 2, "ecc_uncorrectable": 1}
    assert host.run("check", "--gate").returncode == 0


def test_a_units_error_joins_the_fault_and_its_copy_of_a_kernel_line_is_no_fault(make_host):
    host = make_host(units=["vllm.service"], shared_job="llama")
    host.start()
    write(host, [logs.xid(79), ECC])
    (asked,) = host.until(lambda status: status.findings).findings
    assert not asked.verdict.drain and asked.processes[0].job == "shared:llama"
    host.printk(logs.xid(48))
    (found,) = host.until(lambda status: status.findings[0].verdict.drain).findings
    assert found.xids == (48,) and ECC in found.evidence[-1].lines


def test_a_unit_that_floods_does_not_hold_up_a_fault(make_host):
    host = make_host(units=["vllm"])
    host.start()
    write(host, ["ValueError: x\r" * 3000] * 300 + [BANNER, ECC])
    host.printk(logs.xid(79))
    status = host.until(lambda status: "gpu_off_bus" in counts(status))
    assert not any(ECC in one.lines for found in status.findings for one in found.evidence)


def test_without_a_journal_the_units_are_shown_as_unread_and_the_node_is_not_blind(make_host):
    host = make_host(units=["vllm"], journal=False)
    host.start()
    states = {source.name: source.state for source in host.until().sources}
    assert states["units"] is SourceState.DEGRADED and SourceState.BLIND not in states.values()
