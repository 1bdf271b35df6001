"""The socket through which `sentinel-launch` reaches the aggregator. Any user of the node may call it.

Invariants:
- The relay has its own socket, threads, files and connection, apart from triage. It never wakes when idle.
- A caller's message is forwarded unread, under the user name that the kernel reports for the caller.
- Size, rate, time and connections are bounded for each user, so that one cannot shut out the others.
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

from sentinel_agent.daemon.control import listen_at, user_of
from sentinel_agent.daemon.outbox import LaunchOutbox
from sentinel_agent.delivery.channel import Channel
from sentinel_agent.sources.owners import user_name
from sentinel_shared import wire
from sentinel_shared.allowance import RateLimiter
from sentinel_shared.credentials import Credentials
from sentinel_shared.errors import Refusal
from sentinel_shared.terminal import explain

# A folder of its own, so that a container can be given it without the node's key.
FOLDER, SOCKET = "launch", "socket"
MAX_CALL = wire.MAX_LAUNCH_REQUEST + 256
MAX_CALLERS, MAX_CALLERS_EACH = 48, 16
# The rate limit for one user, in units of a launch request's cost. A launch spends about five.
RATE, BURST = 0.25, 400.0
# Seconds for a caller to send its message, and for the aggregator to answer.
TIMEOUT = 2.0
# Seconds between accepts, so that a flood of connections cannot starve triage.
_ACCEPT_PAUSE = 0.002


class RelayCall(Struct, frozen=True):
    """If `launch` is set, `body` is that launch's record, and is kept until the aggregator has it."""

    body: Annotated[bytes, Meta(max_length=wire.MAX_LAUNCH_REQUEST)]
    launch: Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")] | None = None


class Relayed(Struct, frozen=True):
    answer: bytes = b""
    # True if the agent has queued the record, and could not yet deliver it.
    waits: bool = False
    refused: str | None = None


def read_to_end(connection: socket.socket, most: int, timeout: float) -> bytes:
    deadline, received = time.monotonic() + timeout, bytearray()
    while len(received) <= most:
        connection.settimeout(max(deadline - time.monotonic(), 0.001))
        if not (chunk := connection.recv(1 << 16)):
            return bytes(received)
        received += chunk
        if time.monotonic() > deadline:
            raise TimeoutError("timed out")
    raise Refusal(f"a message may have at most {most >> 10} KiB")


class Relay:
    def __init__(self, state: Path, route: Callable[[], Credentials | None]) -> None:
        self._route, self._path = route, state / FOLDER / SOCKET
        self._outbox = LaunchOutbox(state / "boots")
        self._allowance: RateLimiter[int] = RateLimiter(RATE, BURST, remembered=1024)
        self._callers: Counter[int] = Counter()
        self._counting, self._delivering = threading.Lock(), threading.Lock()
        self._path.parent.mkdir(exist_ok=True)
        self._path.parent.chmod(0o755)
        self._listener = listen_at(self._path, MAX_CALLERS)
        _start(self._listen)

    def nudge(self) -> None:
        """Starts delivering queued records in the background, if the aggregator can be reached."""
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
                connection, _ = self._listener.accept()
                user = user_of(connection)
                with self._counting:
                    room = self._callers[user] < MAX_CALLERS_EACH and self._callers.total() < MAX_CALLERS
                    if room and _start(self._serve, connection, user):
                        self._callers[user] += 1
                    else:
                        connection.close()
            time.sleep(_ACCEPT_PAUSE)

    def _serve(self, connection: socket.socket, user: int) -> None:
        try:
            with connection, suppress(OSError):
                try:
                    relayed = self._relay(user, read_to_end(connection, MAX_CALL, TIMEOUT))
                except (Refusal, OSError, *wire.DECODE_ERRORS) as error:
                    relayed = Relayed(refused=explain(error)[:300])
                connection.settimeout(TIMEOUT)
                connection.sendall(msgspec.msgpack.encode(relayed))
        finally:
            with self._counting:
                self._callers -= Counter([user])

    def _relay(self, user: int, data: bytes) -> Relayed:
        with self._counting:
            if not self._allowance.spend(user, wire.launch_request_cost(len(data)), time.monotonic()):
                raise Refusal("you have launched too often on this node; try again in a minute")
        call = msgspec.msgpack.decode(data, type=RelayCall)
        if call.launch is None:
            ack = self._ask(user, call.body)
            return Relayed(ack.answer, refused=ack.bad[0] if ack.bad else None)
        name = self._outbox.keep(user, call.launch, call.body)
        # Wait for delivery, so that the answer to the launch's next question takes this record into account.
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
        """Sends records in order, since each is compared with earlier ones. It stops at a refusal."""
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
