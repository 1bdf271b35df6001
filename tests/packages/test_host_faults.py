"""Real faults under a real kernel, from the packaged agent in its sandbox to the aggregator.

The test prints no kernel line. QEMU fails a device, or a command damages or freezes a file system.
"""

import json
import time
from contextlib import closing

import pytest

from packages import hardware
from packages.hardware import BAD_SECTOR, DRIVES, FANS, address_of, port_of
from packages.machine import PATIENCE, Guest, take_steps
from sentinel_shared.api import PREFIX

pytestmark = pytest.mark.guest

# The agent then reads the host every 18 seconds, in place of every minute.
POLL = 3
# A fast guest loses its drive within the usual grace, and the finding would wait for that to end.
POLICY = "grace_after_boot: 1m"
DISK = "/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_"


def test_each_fault_of_the_host_reaches_the_aggregator(root, built, tmp_path):
    for role in ("agent", "aggregator"):
        root.run(f"dpkg -i {root.add(built(f'node-sentinel-{role}_*.deb'))}")
    # Emulation on a busy machine is too slow for the units' deadlines.
    root.run(f"""
        cd /etc/node-sentinel; mkdir -p rules; echo '{POLICY}' >rules/policy.yaml
        printf '%s\\n' 'poll = "{POLL}s"' 'rules = "/etc/node-sentinel/rules"' >agent.toml
        sentinel-aggregator tokens create >/root/token
        systemctl disable sentinel-agent
        mkdir /etc/systemd/system/sentinel-.service.d; cd /etc/systemd/system/sentinel-.service.d
        printf '%s\\n' [Service] TimeoutStartSec={PATIENCE} WatchdogSec={PATIENCE} >slow.conf
    """)
    with closing(Guest(root, tmp_path, hardware.arguments(tmp_path))) as guest:
        # A cause takes in the symptoms that came just before it, so the lesser faults come first.
        take_steps(
            *(guest, set_up, stay_healthy, hang_a_task, lose_a_block, fail_a_link, damage_a_file_system),
            *(unplug_a_drive, kill_a_drive, hang_home, hand_in_a_result, wait_for_the_probe),
        )


def set_up(guest):
    """The guest is its own file server, with the kernel's NFS server and client."""
    guest.until(f"ls /dev/ipmi0 {' '.join(DISK + drive for drive in DRIVES)}", PATIENCE)
    guest.run(f"""
        for fan in $(seq {FANS}); do ipmitool raw 0x04 0x30 $fan 0x01 54; done
        mkdir -p /scratch /data /srv/home /var/lib/nfs; touch /etc/exports /var/lib/nfs/{{etab,rmtab}}
        mkfs.ext4 -qF -e remount-ro {DISK}scratch 64M; mount {DISK}scratch /scratch; mkdir /scratch/run
        mkfs.xfs -q {DISK}dying; mount {DISK}dying /data
        modprobe -a nfsd nfsv4; mount -t nfsd nfsd /proc/fs/nfsd; mount -t tmpfs none /srv/home
        exportfs -o rw,fsid=0,insecure 127.0.0.1:/srv/home; rpc.mountd -N 3
        cd /proc/fs/nfsd; echo '-3 +4' >versions; echo 'tcp 2049' >portlist; echo 1 >threads
        mount -t nfs4 -o addr=127.0.0.1,clientaddr=127.0.0.1,vers=4.2,timeo=100 files01:/ /home
    """)
    guest.until("systemctl is-active sentinel-aggregator", PATIENCE)
    guest.run("systemctl start sentinel-agent; sentinel-agent enroll --token-file /root/token")
    guest.run("systemctl enable --now sentinel-probe.timer")
    guest.connected()


def stay_healthy(guest):
    guest.until("journalctl -u sentinel-agent | grep ' bmc: ok'", PATIENCE)
    time.sleep(13 * POLL)
    status = guest.json("sentinel-agent status")
    working = {row["name"]: row.get("detail") for row in status["sources"] if row["state"] == "ok"}
    assert working["disks"] == "5 NVMe drives, 0 md arrays"
    assert working["pcie"] == "the paths to 5 devices"
    assert working["mounts"] == "3 local file systems, 1 file server"
    assert working["timesync"] == "the clock is not synchronised"
    assert working["nvme-health"] == "5 results"
    node = guest.node()
    assert status["findings"] == node["incidents"] == []
    assert {"disks", "chassis"} <= {one["part"] for one in node["parts"] if one["condition"] == "clean"}

    inside = f"nsenter -m -t {guest.show('sentinel-agent', 'MainPID')}"
    assert "Read-only file system" in guest.run(f"! {inside} touch /home/new 2>&1")
    assert guest.run(f"{inside} ls -A /root") == ""
    # smartctl stands in where nvme-cli is missing.
    without = "unshare -m sh -c 'mount --bind /dev/null /usr/sbin/nvme; sentinel-probe run --dry-run'"
    assert guest.run(f"{without} | grep nvme-health | grep -c passed") == "5"


def hang_a_task(guest):
    """The detector first ends the sleep of two minutes that it may be in."""
    guest.run("""
        cd /proc/sys/kernel; echo 1 >hung_task_warnings; echo 20 >hung_task_timeout_secs
        fsfreeze --freeze /scratch; touch /scratch/run/log &>/dev/null &
    """)
    arrives(guest, "task-hung", None, "blocked for more than", drain=False)
    guest.run("fsfreeze --unfreeze /scratch")


def lose_a_block(guest):
    guest.run(f"! dd if={DISK}worn of=/dev/null iflag=direct skip={BAD_SECTOR} count=1")
    arrives(guest, "disk-medium-error", name_of(guest, "worn"), f"sector {BAD_SECTOR}", drain=False)


def fail_a_link(guest):
    """The port's line and its counter make one finding, on the drive behind it."""
    guest.qemu("human-monitor-command", **{"command-line": "pcie_aer_inject_error noisy-port DLP"})
    device = address_of("noisy").removesuffix(".0")
    arrives(guest, "pcie-fatal-counted", device, f"{port_of('noisy')}: PCIe Bus Error", drain=True)


def damage_a_file_system(guest):
    guest.run(f"""
        sync; debugfs -w -R 'clri /run' {DISK}scratch; echo 3 >/proc/sys/vm/drop_caches
        ! ls /scratch/run
    """)
    assert "Read-only file system" in guest.run("! touch /scratch/new 2>&1")
    words = ("Remounting filesystem read-only", "mounts.read_only is 1")
    arrives(guest, "filesystem-stopped|mount-read-only", "/scratch", *words, drain=True)


def unplug_a_drive(guest):
    guest.qemu("device_del", id="unplugged")
    arrives(guest, "nvme-missing", None, "disks.nvme_count", drain=False)


def kill_a_drive(guest):
    """With its command register cleared, the root port passes nothing on, as when a drive has died.

    The errors of the file system on it join the drive's finding.
    """
    name = name_of(guest, "dying")
    guest.run(f"""
        echo 3000 >/sys/block/$(basename $(realpath {DISK}dying))/queue/io_timeout
        echo 10 >/sys/module/nvme_core/parameters/admin_timeout
        printf '\\0\\0' | dd of=/sys/bus/pci/devices/{port_of("dying")}/config bs=2 seek=2 conv=notrunc
        ! dd if={DISK}dying of=/dev/null iflag=direct count=1
    """)
    guest.run("! touch /data/new")
    arrives(guest, "nvme-gone", name, "timeout, reset controller", "XFS (", drain=True)


def hang_home(guest):
    """The agent can also be restarted meanwhile, although systemd sets up its view of /home."""
    guest.run("echo 0 >/proc/fs/nfsd/threads")
    arrives(
        guest, "mount-hung|nfs-not-responding", "files01", "no answer from files01:/ on /home", drain=False
    )
    guest.run("systemctl restart sentinel-agent")
    guest.connected()


def hand_in_a_result(guest):
    report = "sentinel-agent report scratch-speed"
    guest.run(f"! setpriv --reuid nobody --regid nogroup --clear-groups {report} critical")
    guest.run(f"{report} failed --part disks --reading mbps=40 --reason 'below 200 MB/s'")
    arrives(guest, "result-failed", None, "below 200 MB/s", drain=False)
    guest.run(f"{report} passed --part disks")
    guest.until("journalctl -u sentinel-agent | grep 'A check of the node failed.*cleared'")
    guest.connected()
    assert all(one.get("closing") for one in guest.node()["faults"] if one["failure_class"] == "failed_check")


def wait_for_the_probe(guest):
    """Only its timer starts it. The BMC logs an uncorrectable memory error, and a drive turns unreliable."""
    guest.run("ipmitool raw 0x0a 0x44 0 0 2 0 0 0 0 0x20 0 4 0x0c 0x53 0x6f 1 0xff 0xff")
    guest.qemu("qom-set", path="/machine/peripheral/worn", property="smart_critical_warning", value=4)
    arrives(guest, "nvme-warning", name_of(guest, "worn"), drain=False)
    arrives(guest, "bmc-memory-error", "event-log", "Uncorrectable ECC", drain=False)
    assert guest.show("sentinel-probe", "Result") == "success"


def name_of(guest, drive):
    return guest.run(f"ls /sys/bus/pci/devices/{address_of(drive)}/nvme")


def arrives(guest, rules, device, *words, drain):
    """Waits for an incident by one of the rules on this device, with these words in its evidence."""
    deadline = time.monotonic() + PATIENCE / 2
    while True:
        # Faults that come close together share an incident, which is named after only one of them.
        node = guest.node()
        incidents = [*node["incidents"], *(one for one in node["faults"] if one["incident"])]
        for one in incidents:
            if one.get("device") == device and one["judgement"]["rule"] in rules.split("|"):
                window = json.dumps(guest.get(f"{PREFIX}/findings/live/gpu-a01/{one['finding']}"))
                if all(word in window for word in words):
                    assert one["judgement"]["drain"] == drain
                    return
        seen = [(one["judgement"]["rule"], one.get("device")) for one in incidents]
        assert time.monotonic() < deadline, (
            f"no {rules} on {device} in {seen}:\n{guest.run('dmesg | tail -n 40')}"
        )
        time.sleep(2)
