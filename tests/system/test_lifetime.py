"""A node's life: faults, resets, reboots, swaps, outages and kills."""

import random
import shutil
import time

import msgspec
import psutil
import pytest

from sentinel_shared.findings import Window
from sentinel_shared.vocabulary import Action
from sentinel_simulator.standin.gpus import Row, slot
from sentinel_simulator.standin.host import eventually
from sentinel_simulator.standin.journal import entry
from sentinel_simulator.standin.processes import Aggregator

pytestmark = pytest.mark.system


def timeout(gpu):
    return f"NVRM: Xid (PCI:{slot(gpu)}): 119, pid=77, name=python, Timeout after 6s of waiting for RPC response from GPU0 GSP!"


def actions(status):
    return [finding.verdict.action for finding in status.findings]


def holds_library(process):
    try:
        return any("libnvidia-ml" in mapping.path for mapping in process.memory_maps())
    except (psutil.NoSuchProcess, psutil.AccessDenied):
        return False


@pytest.fixture
def centre(tmp_path, host):
    with Aggregator(tmp_path / "centre") as centre:
        host.run("enroll", centre.admin("tokens", "create")["token"]).check_returncode()
        yield centre


def stored(centre):
    faults = centre.get("/nodes/stand-in")["faults"]
    return [
        msgspec.convert(centre.get(f"/findings/live/stand-in/{one['finding']}"), Window) for one in faults
    ]


def test_the_steps_of_a_reset_work_and_a_return_climbs_the_ladder(host):
    host.start()
    host.printk(timeout(1))
    host.until(actions)
    [child] = psutil.Process(host.process.pid).children()
    assert holds_library(child)
    host.run("pause", "--for", "10m").check_returncode()
    assert not holds_library(child)
    host.stop(kill=True)
    calls = host.gpus.get(0, Row.REFUSED_CALLS)
    assert "paused until" in host.run("check").stdout
    host.start()
    assert (host.until().pause is not None, host.gpus.get(0, Row.REFUSED_CALLS)) == (True, calls)
    host.run("resume", "--after-reset", "-i", f"{slot(1)}.0").check_returncode()
    assert host.run("check").returncode == 0
    host.printk(timeout(1))
    assert actions(host.until(actions)) == [Action.REBOOT_NODE]


def test_a_pause_ends_by_itself_and_shuts_no_gate(host):
    host.start()
    host.run("pause", "--for", "1h").check_returncode()
    assert (host.run("check").returncode, host.run("check", "--gate").returncode) == (3, 0)
    host.run("pause", "--for", "0.5s").check_returncode()
    assert host.until(lambda status: status.reads_clean).pause is None


def test_a_boots_last_line_is_reported_and_cleared_and_a_fault_before_the_start_is_found(host, centre):
    host.start()
    host.stop()
    host.printk(f"NVRM: Xid (PCI:{slot(0)}): 79, GPU has fallen off the bus.")
    host.reboot()
    host.printk(timeout(3))
    host.start()
    host.until(lambda status: status.uplink.connected and not status.uplink.backlog)
    assert {(one.finding.xids, one.finding.state) for one in stored(centre)} == {
        ((79,), "cleared"),
        ((119,), "open"),
    }


def test_a_finding_that_needs_a_person_outlasts_a_boot_but_not_a_swap(host):
    host.start()
    host.gpus.set(2, Row.TEMPERATURE, 95)
    host.until(actions)
    host.reboot()
    host.gpus.set(2, Row.TEMPERATURE, 40)
    host.start()
    assert actions(host.until()) == [Action.DRAIN_NODE]
    host.reboot()
    host.gpus.set(2, Row.SERIAL, 2002)
    host.start()
    assert actions(host.until()) == []


def test_the_host_names_the_job_and_watches_ports_and_fabric_manager(host):
    host.add_port("mlx5_0")
    host.add_port("mlx5_1", up=False)
    host.put("sys/bus/pci/drivers/nvidia-nvswitch/0000:05:00.0", "")
    host.add_process(900, "nv-fabricmanage")
    host.add_process(77, "python", "/system.slice/slurmstepd.scope/job_812/step_0")
    host.start()
    host.printk(timeout(0))
    assert host.until(actions).findings[0].processes[0].job == "slurm:812"
    host.add_port("mlx5_0", up=False)
    host.end_process(900)
    found = {
        (one.verdict.rule, one.device) for one in host.until(lambda now: len(now.findings) == 3).findings
    }
    assert found == {("xid-119", slot(0)), ("ib-port-down", "mlx5_0/1"), ("fabric-manager-down", None)}


def test_an_aggregator_restored_from_a_backup_gets_back_what_it_lost(host, centre, tmp_path):
    centre.stop()
    shutil.copytree(centre.state, tmp_path / "backup")
    host.start()
    host.printk(timeout(0))
    assert host.until(actions).uplink.backlog == 1
    centre.start()
    host.until(lambda status: not status.uplink.backlog)
    centre.stop(kill=True)
    shutil.rmtree(centre.state)
    (tmp_path / "backup").rename(centre.state)
    centre.start()
    host.stop()
    host.start()
    assert [one.finding.xids for one in eventually(lambda: stored(centre))] == [(119,)]


def test_kills_at_random_moments_lose_nothing_and_double_nothing(host, centre):
    seed = random.randrange(1 << 32)
    print("seed", seed)
    chance, logged = random.Random(seed), dict.fromkeys(map(slot, range(8)), 0)
    host.start()
    host.stop()

    def log_for(span):
        deadline = time.monotonic() + span
        while time.monotonic() < deadline:
            gpu, count = chance.randrange(8), chance.choice((1, 1, 5, 300))
            host.journal.stream(entry(timeout(gpu), host.boot) * count)
            logged[slot(gpu)] += count
            time.sleep(0.02)

    for _ in range(16):
        host.start(wait=False)
        log_for(chance.uniform(0.1, 1.8))
        host.stop(kill=True)
    host.journal.close()
    host.start()

    def counted():
        return sorted(
            (one.finding.device, one.finding.evidence[0].count, one.finding.occurrences)
            for one in stored(centre)
        )

    wanted = [(device, count, 1) for device, count in sorted(logged.items()) if count]
    status = host.until(
        lambda now: sum(one.evidence[0].count for one in now.findings) >= sum(logged.values())
    )
    assert sorted((one.device, one.evidence[0].count, one.occurrences) for one in status.findings) == wanted
    # A growing count is sent at longer and longer intervals, and a clean stop sends the last.
    host.until(lambda now: now.uplink.connected)
    host.stop()
    assert counted() == wanted
