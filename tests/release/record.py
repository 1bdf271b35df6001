"""Runs a release's own agent and aggregator, and keeps what they wrote and said as fixtures.

    .venv/bin/python tests/release/record.py 877214b

It needs that commit in the clone, a C compiler and Slurm (.ci/system-packages and .ci/schedulers).
The GPUs are stand-ins. This script uses the release's own modules, so it follows that release's names.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import zmq
from sentinel_simulator.processes import Aggregator, command
from sentinel_simulator.schedulers.slurm import Slurm

from sentinel_simulator import processes
from sentinel_simulator.standin.gpus import Row, build, slot
from sentinel_simulator.standin.host import Host, eventually

HERE = Path(__file__).absolute().parent
PACKAGES = ("rules", "shared", "agent", "aggregator", "simulator")
SETTINGS = """
[clusters.default]
mode = "automatic"
slurm.conf = "{conf}"
waits.look = "0.1s"
limits.out = {{percent = 100}}
limits.out_in_rack = {{percent = 100}}
commands.evidence.run = ["echo", "the report of {{node}}"]
"""
BODIES = {
    31: "pid=811, name=python3, Ch 00000008, intr 00000000. MMU Fault: ENGINE GRAPHICS",
    54: "Auxiliary power is not connected to the GPU board",
    79: "GPU has fallen off the bus.",
    119: "Timeout after 6s of waiting for RPC response from GPU1 GSP!",
}


def xid(code: int, gpu: int) -> str:
    return f"NVRM: Xid (PCI:{slot(gpu)}): {code}, {BODIES[code]}"


def main(commit: str) -> None:
    """Runs this script again, with the release's packages ahead of the working tree's."""
    with tempfile.TemporaryDirectory() as source:
        archive = subprocess.check_output(["git", "archive", commit, *PACKAGES], cwd=HERE.parent.parent)
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
        path = os.pathsep.join(f"{source}/{package}" for package in PACKAGES)
        line = [sys.executable, __file__, commit, source]
        subprocess.run(line, env=os.environ | {"PYTHONPATH": path}, check=True)


def record(work: Path, out: Path) -> None:
    library = build(work / "library")
    (work / "slurm").mkdir()
    with (
        Slurm(work / "slurm", ["gpu1", "gpu2"]) as slurm,
        Aggregator(work / "centre", SETTINGS.format(conf=slurm.conf)) as centre,
        Host(work / "gpu1", library, journal=False, node="gpu1", poll="0.2s", heartbeat="1s") as first,
        Host(work / "gpu2", library, journal=False, node="gpu2", poll="0.2s", heartbeat="1s") as second,
    ):
        tokens = {"join": centre.admin("tokens", "create", "--name", "throwaway-join")["token"]}
        for role in ("viewer", "operator"):
            tokens[role] = centre.admin("tokens", "create", "--role", role, "--name", f"throwaway-{role}")[
                "token"
            ]
        for host in (first, second):
            host.run("enroll", tokens["join"]).check_returncode()
            host.start()
        eventually(lambda: centre.get("/fleet")["states"]["healthy"] == 2)
        repair(centre, slurm, first)
        wait_for_a_job(centre, slurm, second)
        administer(centre, first)
        first.stop()
        said = {"throwaway_tokens": tokens, "aggregator": ask_aggregator(centre)}
        centre.stop()
        export = [command("sentinel-aggregator"), "export", "--config", str(centre.config)]
        (out / "export.jsonl.gz").write_bytes(gzip.compress(subprocess.check_output(export), mtime=0))
        pack(centre.state, out / "aggregator-state.tar.gz")

        second.printk(xid(54, 5))
        second.until(lambda status: len(status.findings) == 2 and status.uplink.backlog)
        said["agent"] = json.loads(second.run("status", "--json").stdout)
        second.stop()
        pack(second.state, out / "agent-state.tar.gz")
        messages = overhear(centre, second, tokens["join"])
        (out / "wire.msgpack.gz").write_bytes(gzip.compress(msgspec.msgpack.encode(messages), mtime=0))
        said["worn"] = wear(second)
    (out / "said.json.gz").write_bytes(gzip.compress(json.dumps(said, indent=1).encode(), mtime=0))


def attempt_is(centre: Aggregator, node: str, **wanted: str) -> Any:
    def probe() -> Any:
        attempts = centre.get("/attempts", state="all")["items"]
        return next((one for one in attempts if ({"node": node} | wanted).items() <= one.items()), None)

    return eventually(probe)


def repair(centre: Aggregator, slurm: Slurm, host: Host) -> None:
    """One fault goes from the drain to probation, and a person resolves a job's own fault."""
    host.printk(xid(31, 0))
    [incident] = eventually(lambda: centre.get("/incidents")["items"])
    centre.post(f"/incidents/{incident['id']}/resolve", did="CHECK_APPLICATION", note="the job's own bug")
    host.until(lambda status: not status.findings)
    host.printk(xid(79, 1))
    eventually(lambda: slurm.reboots)
    host.reboot()
    host.start()
    slurm.boot("gpu1")
    attempt_is(centre, "gpu1", stage="probation")


def wait_for_a_job(centre: Aggregator, slurm: Slurm, host: Host) -> None:
    slurm.submit("gpu2", "sleep 600")
    host.printk(xid(119, 2))
    number = attempt_is(centre, "gpu2", held="jobs")["incident"]
    centre.post(f"/incidents/{number}/acknowledge", note="seen, café ☕")
    centre.post(f"/incidents/{number}/assign", to="on-call")


def administer(centre: Aggregator, host: Host) -> None:
    log = host.folder / "kern.log"
    log.write_text(f"2025-03-02T10:00:00+00:00 gpu9 kernel: {xid(79, 4)}\n")
    scan = [command("sentinel-agent"), "scan", "--send", "--key", str(centre.importer_key), log.name]
    subprocess.run(scan, check=True, stdout=subprocess.DEVNULL, cwd=log.parent)
    importer = [command("sentinel-aggregator"), "keys", "importer", "revoked", "--config", str(centre.config)]
    subprocess.run(importer, check=True, stdout=subprocess.DEVNULL)
    centre.admin("keys", "revoke", "revoked")
    # It begins in 2100, so that the tests do not depend on the date.
    centre.post("/maintenance", nodes="gpu1", start=4102444800, duration="8h", reason="recabling")
    centre.post("/automation/stop", note="for the upgrade")


def ask_aggregator(centre: Aggregator) -> dict[str, Any]:
    incidents = centre.get("/incidents", state="all")["items"]
    attempts = centre.get("/attempts", state="all")["items"]
    return {
        "incidents": [centre.get(f"/incidents/{one['id']}") for one in incidents],
        "attempts": attempts,
        "evidence": centre.http.get("/api/v1/attempts/1/output/evidence").raise_for_status().text,
        "maintenance": centre.get("/maintenance"),
        "stopped": centre.get("/automation")["stopped"],
        "keys": centre.admin("keys", "list"),
        "tokens": centre.admin("tokens", "list"),
    }


def overhear(centre: Aggregator, host: Host, token: str) -> dict[str, bytes]:
    """The first message of each kind that the agent sends, taken in the stopped aggregator's place."""
    messages: dict[str, bytes] = {}
    with zmq.Context() as context, context.socket(zmq.ROUTER) as socket:
        socket.curve_server, socket.curve_secretkey = True, (centre.state / "server.key").read_bytes().strip()
        socket.rcvtimeo, socket.linger = 60_000, 0
        socket.bind(centre.endpoint)
        host.start()
        enroll = [command("sentinel-agent"), "enroll", token, "--config", str(host.config)]
        with subprocess.Popen(enroll, stdout=subprocess.DEVNULL):
            while len(messages) < 3:
                sender, data = socket.recv_multipart()
                request = msgspec.msgpack.decode(data)
                messages.setdefault(request["kind"], data)
                ack = {"kind": "ack", "request": request["request"], "epoch": "overheard"}
                socket.send_multipart([sender, msgspec.msgpack.encode(ack)])
    host.stop()
    return messages


def wear(host: Host) -> list[tuple[str, str | None]]:
    """What the agent finds against its baselines, when a PCIe link narrows and a GPU goes while it is off."""
    host.reboot()
    host.gpus.set(3, Row.WIDTH, 8)
    host.gpus.set(3, Row.UTILIZATION, 90)
    host.gpus.set(7, Row.PRESENT, 0)
    host.start()

    def signals(status: Any) -> list[tuple[str, str | None]]:
        found = [one for one in status.findings if one.first.boot == host.boot]
        return [(evidence.signal, evidence.device) for one in found for evidence in one.evidence]

    return signals(host.until(lambda status: len(signals(status)) >= 2))


def pack(folder: Path, archive: Path) -> None:
    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return member

    with tarfile.open(archive, "w:gz") as tar:
        tar.add(folder, ".", filter=anonymous)


@contextmanager
def folders(commit: str) -> Iterator[tuple[Path, Path]]:
    """The fixtures are replaced only when all of them have been made."""
    with tempfile.TemporaryDirectory() as work, tempfile.TemporaryDirectory() as out:
        yield Path(work), Path(out)
        Path(out).chmod(0o755)
        shutil.copytree(out, HERE / commit, dirs_exist_ok=True)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        main(sys.argv[1])
    else:
        assert processes.__file__.startswith(sys.argv[2]), "the working tree's code is in the way"
        with folders(sys.argv[1]) as made:
            record(*made)
