"""A Debian system to install the packages in: as a chroot, and booted under QEMU's software emulation."""

import base64
import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

from sentinel_shared.api import PREFIX

IMAGE = Path(__file__).parents[2] / ".venv/guest"
TOKEN = "/var/lib/sentinel-aggregator/operator.token"
# For one command. Emulated on a busy machine, starting the aggregator can take minutes.
PATIENCE = 600
# Where programs load at the same address each time, QEMU need not translate them again.
_FASTER = "norandmaps mitigations=off init_on_alloc=0 apparmor=0 audit=0"


class Root:
    """A copy of the system, not booted, as an image builder has it. Commands run in it with no network."""

    def __init__(self, folder):
        self.folder = folder
        subprocess.run(["cp", "-a", IMAGE / "root", folder], check=True)

    def add(self, path):
        shutil.copy(path, self.folder / "mnt")
        return f"/mnt/{path.name}"

    def run(self, script):
        alone = ("unshare", "--net", "--pid", "--fork", "--mount-proc", f"--root={self.folder}")
        done = subprocess.run(
            [*alone, "bash", "-eo", "pipefail", "-c", script],
            env={"PATH": "/usr/sbin:/usr/bin"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, f"`{script}` gave {done.returncode}:\n{done.stdout}"
        return done.stdout.strip()


class Guest:
    """A root, booted. `hardware` is more arguments for QEMU."""

    def __init__(self, root, scratch, hardware=()):
        self._console, self._disk = scratch / "console.log", scratch / "disk.img"
        mkfs = shutil.which("mkfs.ext4", path=f"{os.environ['PATH']}:/usr/sbin")
        subprocess.run([mkfs, "-q", "-O", "^has_journal", "-d", root.folder, self._disk, "3G"], check=True)
        (self._line, serial), (self._monitor, monitor) = _connection(), _connection()
        with serial, monitor:
            self._process = subprocess.Popen(
                [
                    *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-smp", "1", "-m", "2048"),
                    *("-machine", "q35", "-nodefaults", "-display", "none", "-nic", "none"),
                    *("-serial", f"file:{self._console}"),
                    *("-chardev", f"socket,id=test,fd={serial.fileno()}", "-serial", "chardev:test"),
                    *("-chardev", f"socket,id=qmp,fd={monitor.fileno()}", "-mon", "qmp,mode=control"),
                    *("-drive", f"if=virtio,format=raw,cache=unsafe,file={self._disk}"),
                    *("-kernel", IMAGE / "vmlinuz", "-initrd", IMAGE / "initrd"),
                    *("-append", f"root=/dev/vda rootwait rw console=ttyS0 quiet {_FASTER}", *hardware),
                ],
                pass_fds=[serial.fileno(), monitor.fileno()],
            )
        self.qemu("qmp_capabilities")

    def close(self):
        self._process.kill()
        self._process.wait()
        self._line.close()
        self._monitor.close()
        self._disk.unlink()

    def qemu(self, command, **arguments):
        print(json.dumps({"execute": command, "arguments": arguments}), file=self._monitor, flush=True)
        while "return" not in (answer := json.loads(self._monitor.readline())):
            assert "error" not in answer, answer
        return answer["return"]

    def wait_for_boot(self):
        while self._read() != "ready":
            pass

    def reboot(self):
        self._send("systemctl reboot")
        self.wait_for_boot()

    def attempt(self, script):
        self._send(script)
        code, _, output = self._read().partition(" ")
        return int(code), base64.b64decode(output).decode(errors="replace").strip()

    def run(self, script):
        code, output = self.attempt(script)
        assert code == 0, f"`{script}` gave {code}:\n{output}\n{self._logs()}"
        return output

    def json(self, command):
        return json.loads(self.run(f"{command} --json"))

    def until(self, script, patience=240):
        deadline = time.monotonic() + patience
        while (last := self.attempt(script))[0]:
            assert time.monotonic() < deadline, f"`{script}` never held:\n{last[1]}\n{self._logs()}"
            time.sleep(1)

    def show(self, unit, name):
        return self.run(f"systemctl show --value -p {name} {unit}")

    def connected(self):
        """Waits until the aggregator has acknowledged all that the agent holds."""
        self.until("sentinel-agent status | grep -E '^uplink .* connected to .*; 0 windows waiting'")

    def node(self):
        """The guest, as its aggregator has it."""
        return self.get(f"{PREFIX}/nodes/gpu-a01")

    def get(self, path, token=TOKEN):
        return json.loads(self.run(request(path, token)).partition("\r\n\r\n")[2])

    def _send(self, script):
        print(base64.b64encode(script.encode()).decode(), file=self._line, flush=True)

    def _read(self):
        try:
            if line := self._line.readline():
                return line.strip()
        except TimeoutError:
            pass
        raise AssertionError(
            f"the guest does not answer:\n{self._console.read_text(errors='replace')[-4000:]}"
        )

    def _logs(self):
        return self.attempt("journalctl -n 60 -o short-monotonic -u 'sentinel-*'")[1]


def request(path, token=TOKEN):
    """The shell asks, because each start of `sentinel` takes the guest seconds."""
    head = f"GET {path} HTTP/1.0\\r\\nHost: 127.0.0.1:7431\\r\\nAuthorization: Bearer %s\\r\\n\\r\\n"
    return f"exec 3<>/dev/tcp/127.0.0.1/7431; printf '{head}' $(cat {token}) >&3; cat <&3"


def take_steps(guest, *steps):
    guest.wait_for_boot()
    for step in steps:
        began = time.monotonic()
        note = step(guest) or ""
        print(f"{step.__name__:20} {time.monotonic() - began:4.0f} s  {note}", flush=True)


def _connection():
    """Returns our end as a file, and QEMU's end as a socket."""
    ours, theirs = socket.socketpair()
    ours.settimeout(PATIENCE)
    with ours:
        return ours.makefile("rw"), theirs
