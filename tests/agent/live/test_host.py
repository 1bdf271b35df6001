import os
import time

import psutil
import pytest

from sentinel_agent.settings import read_settings
from sentinel_agent.sources.clock import Moment
from sentinel_agent.sources.host import Host
from sentinel_agent.sources.owners import Owners, job_in, user_name
from sentinel_shared.heartbeat import SourceState
from sentinel_shared.observations import Process, Reading
from sentinel_simulator.standin.host import eventually

POD = "0a1b2c3d-1111-2222-3333-444455556666"


@pytest.fixture
def owners(host, monkeypatch):
    monkeypatch.setattr(psutil, "PROCFS_PATH", "/proc")
    return Owners(str(host.folder / "proc"))


def facts(host):
    source = Host(read_settings(host.config))
    source.begin(0)
    return eventually(lambda: source.collect(0))


@pytest.mark.parametrize(
    ("cgroups", "job"),
    [
        ("0::/system.slice/slurmstepd.scope/job_812/step_0/user/task_3\n", "slurm:812"),
        ("0::/system.slice/gpu1_slurmstepd.scope/job_9/step_batch\n", "slurm:9"),
        ("5:pids:/system.slice/slurmd.service\n4:devices:/slurm/uid_1000/job_77/step_0\n", "slurm:77"),
        (
            f"0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{POD.replace('-', '_')}.slice/cri-containerd-ab.scope\n",
            f"pod:{POD}",
        ),
        (f"3:memory:/kubepods/besteffort/pod{POD}/abcdef\n", f"pod:{POD}"),
        ("0::/system.slice/vllm.service\n", "unit:vllm.service"),
        ("0::/\n", None),
    ],
)
def test_a_cgroup_names_its_job(cgroups, job):
    assert job_in(cgroups) == job


def test_an_owner_is_remembered_for_a_poll_after_its_process_has_gone(host, owners):
    host.add_process(77, "python", "/system.slice/slurmstepd.scope/job_5/step_0")
    whole = Process(77, "python", user_name(os.getuid()), "slurm:5")
    assert owners.running(77) == whole
    host.end_process(77)
    owners.age()
    assert owners.complete(Process(77), Moment(time.time(), 1, "boot")) == whole
    owners.age()
    owners.age()
    assert owners.running(77) == Process(77)


def test_a_process_that_began_after_the_line_is_not_its_owner(host, owners):
    host.add_process(77, "innocent")
    assert owners.complete(Process(77, "python"), Moment(1000, 1, "boot")) == Process(77, "python")


def test_ports_are_read_but_not_virtual_functions(host):
    host.add_port("mlx5_0", downs=3)
    host.add_port("mlx5_1", up=False)
    host.add_port("mlx5_9")
    host.put("sys/class/infiniband/mlx5_9/device/physfn", "")
    assert facts(host).ports == {
        "mlx5_0/1": {Reading.PORT_UP: 1, Reading.PORT_DOWNS: 3},
        "mlx5_1/1": {Reading.PORT_UP: 0, Reading.PORT_DOWNS: 0},
    }


@pytest.mark.usefixtures("owners")
def test_fabric_manager_is_judged_only_with_switches_and_a_view_of_the_hosts_processes(host):
    assert facts(host).fabric_manager_down is None
    host.put("sys/bus/pci/drivers/nvidia-nvswitch/0000:05:00.0", "")
    assert facts(host).fabric_manager_down is True
    host.put("proc/2/comm", "sh\n")
    assert facts(host).fabric_manager_down is None
    host.add_process(900, "nv-fabricmanage")
    assert facts(host).fabric_manager_down is False


def test_a_read_that_blocks_makes_the_source_blind_and_holds_nobody_up(host):
    host.add_port("mlx5_0")
    state = host.folder / "sys/class/infiniband/mlx5_0/ports/1/state"
    state.unlink()
    os.mkfifo(state)
    source = Host(read_settings(host.config))
    source.begin(0)
    assert source.collect(60) is None
    assert (source.health().state, "does not return" in source.health().detail) == (SourceState.BLIND, True)
    state.write_text("4: ACTIVE\n")
    assert eventually(lambda: source.collect(60)).ports["mlx5_0/1"][Reading.PORT_UP] == 1
