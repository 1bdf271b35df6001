"""The socket through which `sentinel-launch` reaches the aggregator. Any user of the node may call it.

Invariants:
- It shares nothing with triage: it has its own socket, threads, files and connection. Idle, it never wakes.
- What a caller sends is passed on unread, under the name that the kernel gives for the caller.
- Size, rate, time and callers are bounded for each user, so that one cannot shut out the others.
"""

import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from sentinel_agent.daemon.control import address_in, user_of
from sentinel_agent.daemon.outbox import LaunchOutbox
from sentinel_agent.delivery.channel import Channel
from sentinel_agent.sources.owners import user_name
from sentinel_shared import wire
from sentinel_shared.allowance import Allowance
from sentinel_shared.credentials import Credentials
from sentinel_shared.errors import Refusal
from sentinel_shared.terminal import explain

# A folder of its own, so that a container can be given it without the node's key.
FOLDER, SOCKET = "launch", "socket"
MAX_CALL = wire.MAX_ERRAND + 256
MAX_CALLERS, MAX_CALLERS_EACH = 48, 16
# In units of `wire.errand_cost`, of which a launch takes about five.
RATE, BURST = 0.25, 400.0
# Seconds for a caller to say it all, and for the aggregator to answer.
TIMEOUT = 2.0
# Between two accepts, so that a flood of connections cannot keep the interpreter from triage.
_BREATH = 0.002


class RelayCall(Struct, frozen=True):
    """With a `launch` it is that launch's record, which is kept until the aggregator has it."""

    body: Annotated[bytes, Meta(max_length=wire.MAX_ERRAND)]
    launch: Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")] | None = None


class Relayed(Struct, frozen=True):
    answer: bytes = b""
    # A record that the agent has taken, and could not yet pass on.
    waits: bool = False
    refused: str | None = None


def read_to_end(line: socket.socket, most: int, patience: float) -> bytes:
    deadline, heard = time.monotonic() + patience, bytearray()
    while len(heard) <= most:
        line.settimeout(max(deadline - time.monotonic(), 0.001))
        if not (chunk := line.recv(1 << 16)):
            return bytes(heard)
        heard += chunk
        if time.monotonic() > deadline:
            raise TimeoutError("timed out")
    raise Refusal(f"a message may have at most {most >> 10} KiB")


class Relay:
    def __init__(self, state: Path, route: Callable[[], Credentials | None]) -> None:
        self._route, self._path = route, state / FOLDER / SOCKET
        self._outbox = LaunchOutbox(state / "boots")
        self._allowance: Allowance[int] = Allowance(RATE, BURST, remembered=1024)
        self._callers: Counter[int] = Counter()
        self._counting, self._delivering = threading.Lock(), threading.Lock()
        self._path.parent.mkdir(exist_ok=True)
        self._path.parent.chmod(0o755)
        self._path.unlink(missing_ok=True)
        self._listener = socket.socket(socket.AF_UNIX)
        with address_in(self._path.parent, SOCKET) as address:
            self._listener.bind(address)
        self._path.chmod(0o666)
        self._listener.listen(MAX_CALLERS)
        _start(self._listen)

    def nudge(self) -> None:
        """Starts on the records that wait, if the aggregator can be reached. It returns at once."""
        if self._outbox and self._route() and not self._delivering.locked():
            _start(self._deliver)

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        with suppress(OSError):
            self._path.unlink()

    def _listen(self) -> None:
        while self._listener.fileno() >= 0:
            with suppress(OSError):
                line, _ = self._listener.accept()
                user = user_of(line)
                with self._counting:
                    room = self._callers[user] < MAX_CALLERS_EACH and self._callers.total() < MAX_CALLERS
                    if room and _start(self._serve, line, user):
                        self._callers[user] += 1
                    else:
                        line.close()
            time.sleep(_BREATH)

    def _serve(self, line: socket.socket, user: int) -> None:
        try:
            with line, suppress(OSError):
                try:
                    relayed = self._relay(user, read_to_end(line, MAX_CALL, TIMEOUT))
                except (Refusal, OSError, *wire.DECODE_ERRORS) as error:
                    relayed = Relayed(refused=explain(error)[:300])
                line.settimeout(TIMEOUT)
                line.sendall(msgspec.msgpack.encode(relayed))
        finally:
            with self._counting:
                self._callers -= Counter([user])

    def _relay(self, user: int, data: bytes) -> Relayed:
        with self._counting:
            if not self._allowance.spend(user, wire.errand_cost(len(data)), time.monotonic()):
                raise Refusal("you have launched too often on this node; it passes in a minute")
        call = msgspec.msgpack.decode(data, type=RelayCall)
        if call.launch is None:
            ack = self._ask(user, call.body)
            return Relayed(ack.answer, refused=ack.bad[0] if ack.bad else None)
        name = self._outbox.keep(user, call.launch, call.body)
        # Its next question should find this record there.
        sent = self._route() and _start(self._deliver) and self._outbox.has_left(name, TIMEOUT)
        return Relayed(waits=not sent)

    def _ask(self, user: int, body: bytes) -> wire.Ack:
        if (route := self._route()) is None:
            raise Refusal("the agent has no connection to the aggregator")
        with closing(Channel(route)) as channel:
            reply = channel.ask(wire.LaunchRequest(user=user_name(user), body=body), TIMEOUT)
        if isinstance(reply, wire.Refused):
            raise Refusal(reply.reason)
        return reply

    def _deliver(self) -> None:
        """In order, since a launch is compared with the one before it. After a refusal, `nudge` resumes."""
        while self._outbox and self._delivering.acquire(blocking=False):
            try:
                if waiting := self._outbox.oldest():
                    name, user, body = waiting
                    self._ask(user, body)
                    self._outbox.delivered(name, body)
            except Refusal:
                return
            finally:
                self._delivering.release()


def _start(work: Callable[..., None], *given: object) -> bool:
    try:
        threading.Thread(target=work, args=given, name="launch", daemon=True).start()
    except RuntimeError:  # the unit's limit on tasks
        return False
    return True
