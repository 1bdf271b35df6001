"""Runs a stand-in node in the foreground, and passes other commands to it through a Unix socket.

The node's key is written straight into the aggregator's store, as one that can send only SIMULATED records.
The aggregator enforces that, so nothing that the node sends can reach a real scheduler. A join token would
give it a live key.
"""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec
import zmq
from msgspec import Struct
from msgspec.structs import replace

from sentinel_agent.daemon.control import address_in
from sentinel_shared.credentials import Credentials, write_secret
from sentinel_shared.errors import Refusal
from sentinel_shared.hostlist import node_name
from sentinel_shared.terminal import show
from sentinel_simulator.standin import gpus
from sentinel_simulator.standin.host import TIMEOUT
from sentinel_simulator.standin.node import AGENT, StandInNode
from sentinel_simulator.world.faults import Cure

_SOCKET = "node.sock"
_UPDATE_EVERY = 0.2


class Break(Struct, tag=True):
    fault: str
    gpu: int


class Reboot(Struct, tag=True):
    cure: Cure


class _Reply(Struct):
    text: str
    refused: bool = False


def serve(name: str, config: Path | None) -> None:
    """Runs until a signal arrives, then revokes the node's key and deletes its files."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    with _own_folder(name) as folder:
        node = StandInNode(folder / "host", name, gpus.build(folder / "library"))
        with (
            _simulated_key(name, config) as key,
            node.host as host,
            socket.socket(socket.AF_UNIX) as listener,
        ):
            with address_in(folder, _SOCKET) as address:
                listener.bind(address)
            listener.listen()
            listener.settimeout(_UPDATE_EVERY)
            host.state.mkdir(mode=0o700)
            write_secret(host.state / "node.key", msgspec.json.encode(key))
            host.start(wait=False)
            try:
                host.until(lambda status: status.polled)
                show(
                    [
                        f"The SIMULATED node {name} is running, and reports to {', '.join(key.endpoints)}.",
                        f"From another terminal: sentinel-sim node break {name} off-bus",
                        "Ctrl-C stops the node.",
                    ]
                )
                sys.stdout.flush()
                while not stop.is_set():
                    if node.machine.up:
                        host.check_running()
                    node.update()
                    _answer(listener, node)
            except RuntimeError as error:
                # Ctrl-C reaches the agent too, which may be the first to stop.
                if not stop.is_set():
                    raise Refusal(str(error)) from None
            host.stop()


def ask(name: str, request: Break | Reboot) -> str:
    with _connect(name) as line, line.makefile("rb") as replies:
        line.sendall(msgspec.json.encode(request) + b"\n")
        if not (data := replies.read()):
            raise Refusal(f"{name} stopped before it answered")
    reply = msgspec.json.decode(data, type=_Reply)
    if reply.refused:
        raise Refusal(reply.text)
    return reply.text


def run_agent(name: str, arguments: Sequence[str]) -> int:
    """Runs a `sentinel-agent` command with the node's settings and its stand-in GPUs."""
    _connect(name).close()
    if "enroll" in arguments[:1]:
        raise Refusal("a stand-in node is enrolled when it starts, and never takes a real node's key")
    folder = _folder(name)
    stand_ins = {"NVML_STAND_IN": str(folder / "host/gpus"), "LD_LIBRARY_PATH": str(folder / "library")}
    line = [*AGENT, *(arguments or ["status"]), "--config", str(folder / "host/agent.toml")]
    # The agent's advice includes commands that drain a node by name.
    print(f"{name} is SIMULATED. Do not run its suggested commands on a real host.", file=sys.stderr)
    return subprocess.run(line, env=os.environ | stand_ins).returncode


def _answer(listener: socket.socket, node: StandInNode) -> None:
    """Serves one caller, if one comes soon. A caller that leaves early costs only its own request."""
    with suppress(TimeoutError, ConnectionError, msgspec.DecodeError), listener.accept()[0] as line:
        line.settimeout(5)
        with line.makefile("rb") as requests:
            request = msgspec.json.decode(requests.readline(), type=Break | Reboot)
        try:
            if isinstance(request, Break):
                reply = _Reply(node.inject(request.fault, request.gpu))
            else:
                reply = _Reply(node.reboot(request.cure))
        except Refusal as error:
            reply = _Reply(str(error), refused=True)
        line.sendall(msgspec.json.encode(reply))


def _connect(name: str) -> socket.socket:
    line = socket.socket(socket.AF_UNIX)
    line.settimeout(2 * TIMEOUT)
    try:
        with address_in(_folder(name), _SOCKET) as address:
            line.connect(address)
    except (FileNotFoundError, ConnectionRefusedError):
        line.close()
        raise Refusal(
            f"no stand-in node {name} is running for this user; `sentinel-sim node start {name}` starts one"
        ) from None
    return line


def _folder(name: str) -> Path:
    folder = Path(tempfile.gettempdir(), f"sentinel-node-{os.getuid()}-{node_name(name)}")
    # The name is predictable, and the agent loads a library from this folder.
    with suppress(FileNotFoundError):
        if folder.lstat().st_uid != os.getuid():
            raise Refusal(f"{folder} belongs to another user; choose another name, or set TMPDIR")
    return folder


@contextmanager
def _own_folder(name: str) -> Iterator[Path]:
    """Creates and locks the node's folder, and clears whatever a node that was killed left in it."""
    _folder(name).mkdir(mode=0o700, exist_ok=True)
    folder = _folder(name)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refusal(f"{name} is already running; Ctrl-C in its terminal stops it") from None
        try:
            shutil.rmtree(folder / "host", ignore_errors=True)
            (folder / _SOCKET).unlink(missing_ok=True)
            yield folder
        finally:
            shutil.rmtree(folder)


@contextmanager
def _simulated_key(name: str, config: Path | None) -> Iterator[Credentials]:
    # These take a second to import, which the commands that only talk to a running node are spared.
    from sentinel_aggregator.app import service, settings
    from sentinel_aggregator.auth import enrolment
    from sentinel_aggregator.store.database import FILE_NAME

    chosen = settings.load(config)
    if not (
        (chosen.home / "server.key").exists() and (chosen.postgres or (chosen.home / FILE_NAME).exists())
    ):
        raise Refusal(
            f"no aggregator has its state in {chosen.home}; start `sentinel-aggregator serve` first, "
            "or pass its own --config, as its user"
        )
    public, secret = (half.decode() for half in zmq.curve_keypair())
    key = enrolment.Key(public, name, enrolment.DEFAULT_CLUSTER, time.time(), simulated=True)
    with service.store_errors(chosen), closing(service.open_store(chosen)) as store:
        if not all(other.simulated for other in enrolment.keys_of(store, name)):
            raise Refusal(f"{name} is the name of a real node or an importer; choose another name")
        # A node that was killed could not revoke its own key.
        enrolment.revoke(store, name, time.time())
        enrolment.add_keys(store, [key])
    try:
        yield Credentials(name, enrolment.endpoints(chosen), enrolment.server_keys(chosen)[0], public, secret)
    finally:
        with service.store_errors(chosen), closing(service.open_store(chosen)) as store:
            enrolment.add_keys(store, [replace(key, revoked=time.time())])
