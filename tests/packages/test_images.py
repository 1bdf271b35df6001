"""Runs each image of `make images`, unpacked, as its own user and with nothing of this machine's."""

import json
import os
import signal
import stat
import subprocess
import tarfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from sentinel_simulator.standin.host import eventually
from sentinel_simulator.standin.journal import JournalFiles, entry

pytestmark = pytest.mark.packages

CHART = Path(__file__).parents[2] / "packaging/helm/node-sentinel"
XID = "NVRM: Xid (PCI:0000:3b:00): 79, pid=1, name=a, GPU has fallen off the bus."
ASK = "from urllib.request import urlopen; print(urlopen('http://127.0.0.1:7432').status)"


class Image:
    def __init__(self, archive, root):
        self.root = root
        root.mkdir()
        with tarfile.open(archive) as outer:

            def blob(one):
                return outer.extractfile(f"blobs/{one['digest'].replace(':', '/')}").read()

            manifest = json.loads(blob(json.load(outer.extractfile("index.json"))["manifests"][0]))
            self.config = json.loads(blob(manifest["config"]))["config"]
            for layer in manifest["layers"]:
                subprocess.run(["tar", "-xz", "--numeric-owner", "-C", root], input=blob(layer), check=True)
        self.user = self.config["User"].partition(":")[0]
        self.environment = dict(one.split("=", 1) for one in self.config["Env"])
        for name in ("proc", "dev"):
            (root / name).mkdir(exist_ok=True)
        for name in ("null", "urandom"):
            os.mknod(root / "dev" / name, stat.S_IFCHR, Path("/dev", name).stat().st_rdev)
            (root / "dev" / name).chmod(0o666)

    @contextmanager
    def running(self, user, *command):
        alone = ("unshare", "--net", "--pid", "--fork", f"--mount-proc={self.root}/proc")
        script = f'ip link set lo up; exec /usr/sbin/chroot --userspec={user}:{user} {self.root} "$@"'
        environment = {"PATH": f"{self.environment['PATH']}:/usr/sbin", "SENTINEL_HEALTH_PORT": "7432"}
        with subprocess.Popen([*alone, "sh", "-ec", script, "-", *command], env=environment) as process:
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
            self.pid = int(eventually(children.read_text))
            try:
                yield
            finally:
                # Killing `unshare` would not do: a child that changes its user is not told of its parent's death.
                with suppress(ProcessLookupError):
                    os.kill(self.pid, signal.SIGKILL)
        assert not Path(f"/proc/{self.pid}").exists()

    def run(self, *command):
        line = ["nsenter", "-t", str(self.pid), "-n", "-m", "-p", "-r", "-w", *command]
        return subprocess.run(line, env=self.environment, stdout=subprocess.PIPE, text=True).stdout

    def wait_until_ready(self, role):
        eventually(lambda: self.run(f"/usr/lib/sentinel-{role}/bin/python3", "-c", ASK) == "200\n", 120)


def test_the_agent_gives_up_root_and_reads_the_journal(built, tmp_path):
    image = Image(built("node-sentinel-agent-*.oci.tar"), tmp_path / "root")
    root, machine = image.root, "0123456789abcdef" * 2
    assert sum(one.lstat().st_size for one in root.rglob("*")) < 100e6
    assert f"fsGroup: {image.user}" in (CHART / "templates/agent.yaml").read_text()
    (root / "etc/machine-id").write_text(machine)
    journal = JournalFiles(root / "var/log/journal" / machine)
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip().replace("-", "")
    # The second is long enough to be compressed.
    journal.write(entry("Linux version 6.8.0", boot), entry(XID + " " * 600, boot))
    os.chown(journal.folder / "system.journal", 0, 190)
    (journal.folder / "system.journal").chmod(0o640)
    state = root / "var/lib/sentinel-agent"
    (state / "audit.log").touch()
    for left_by_a_package in (state, state / "audit.log"):
        os.chown(left_by_a_package, 998, 998)
    with image.running(0, "sentinel-pod", "agent"):
        image.wait_until_ready("agent")
        eventually(lambda: "Xid 79" in image.run("sentinel-agent", "status"))
        rows = Path(f"/proc/{image.pid}/status").read_text().splitlines()
        status = {name: value.split() for name, _, value in (row.partition(":") for row in rows)}
        assert (status["Uid"], status["Groups"], status["NoNewPrivs"]) == ([image.user] * 4, ["190"], ["1"])
        assert {int(value[0], 16) for name, value in status.items() if name.startswith("Cap")} == {0}
        assert image.run("stat", "-f", "-c", "%n", "/") == "/\n"
    assert (state / "audit.log").stat().st_uid == int(image.user)
    control = (root / "dev/nvidiactl").stat()
    assert (control.st_rdev, control.st_mode) == (os.makedev(195, 255), stat.S_IFCHR | 0o666)


def test_the_aggregator_serves_its_fleet(built, tmp_path):
    image = Image(built("node-sentinel-aggregator-*.oci.tar"), tmp_path / "root")
    assert f"runAsUser: {image.user}" in (CHART / "templates/aggregator.yaml").read_text()
    python = "/usr/lib/sentinel-aggregator/bin/python3"
    with image.running(image.user, *image.config["Cmd"]):
        image.wait_until_ready("aggregator")
        assert json.loads(image.run("sentinel", "nodes", "--json"))["items"] == []
        needs = "import ssl, zoneinfo, psycopg, surrealdb; zoneinfo.ZoneInfo('Asia/Tokyo');"
        assert int(
            image.run(python, "-c", f"{needs} print(len(ssl.create_default_context().get_ca_certs()))")
        )
