"""The Unix socket in the state folder, through which commands reach the daemon. One JSON line each way."""

import os
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from sentinel_agent.base.control_messages import Answer, Denied, Order, Report
from sentinel_shared.errors import Refusal

TIMEOUT = 5.0
_NAME = "agent.sock"
_MAX_ORDER = 8192
_MAX_CALLERS = 64


class NoAnswer(Refusal):
    """There is a daemon, but we cannot talk to it."""


@contextmanager
def address_in(folder: Path, name: str = _NAME) -> Iterator[str]:
    """A socket's path may have only 107 bytes, so it is reached through its folder's descriptor."""
    fd = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{fd}/{name}"
    finally:
        os.close(fd)


def user_of(line: socket.socket) -> int:
    """The kernel's word, not the caller's."""
    return int(struct.unpack("iII", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1])


def ask(folder: Path, order: Order) -> Answer | None:
    """None if no daemon is running."""
    with socket.socket(socket.AF_UNIX) as line:
        line.settimeout(TIMEOUT)
        try:
            with address_in(folder) as address:
                line.connect(address)
            line.sendall(msgspec.json.encode(order) + b"\n")
            with line.makefile("rb") as reply:
                answer: Answer = msgspec.json.decode(reply.read(), type=Answer)
        except (FileNotFoundError, ConnectionRefusedError):
            return None
        except (OSError, msgspec.DecodeError) as error:
            raise NoAnswer(f"the daemon does not answer on {folder / _NAME}: {error}") from None
    if isinstance(answer, Denied):
        raise Refusal(answer.reason)
    return answer


class _Caller(Struct):
    since: float
    heard: bytes = b""
    unsent: bytes | None = None


class Control:
    """It never blocks, so a caller that stalls holds up nobody."""

    def __init__(self, folder: Path, obey: Callable[[Order], Answer]) -> None:
        self._path, self._obey = folder / _NAME, obey
        self._callers: dict[socket.socket, _Caller] = {}
        self._path.unlink(missing_ok=True)
        self._listener = socket.socket(socket.AF_UNIX)
        with address_in(folder) as address:
            self._listener.bind(address)
        self._path.chmod(0o666)
        self._listener.listen(_MAX_CALLERS)
        self._listener.setblocking(False)

    def waits(self) -> tuple[list[int], list[int]]:
        """The descriptors to wait on, for reading and for writing."""
        reading = [line.fileno() for line, caller in self._callers.items() if caller.unsent is None]
        writing = [line.fileno() for line, caller in self._callers.items() if caller.unsent is not None]
        return [self._listener.fileno(), *reading], writing

    def serve(self, uptime: float) -> None:
        with suppress(OSError):
            line, _ = self._listener.accept()
            line.setblocking(False)
            self._callers[line] = _Caller(uptime)
        for line, caller in list(self._callers.items()):
            try:
                done = self._talk(line, caller)
            except BlockingIOError:
                done = False
            except OSError:
                done = True
            if done or uptime - caller.since > TIMEOUT or len(self._callers) > _MAX_CALLERS:
                del self._callers[line]
                line.close()

    def close(self) -> None:
        for line in (self._listener, *self._callers):
            line.close()
        with suppress(OSError):
            self._path.unlink()

    def _talk(self, line: socket.socket, caller: _Caller) -> bool:
        if caller.unsent is None:
            chunk = line.recv(_MAX_ORDER)
            caller.heard += chunk
            if not caller.heard.endswith(b"\n"):
                return not chunk or len(caller.heard) > _MAX_ORDER
            caller.unsent = msgspec.json.encode(self._answer(line, caller.heard))
        caller.unsent = caller.unsent[line.send(caller.unsent) :]
        return not caller.unsent

    def _answer(self, line: socket.socket, text: bytes) -> Answer:
        try:
            order: Order = msgspec.json.decode(text, type=Order)
        except (ValueError, RecursionError) as error:
            return Denied(f"the daemon does not understand that ({error}); restart it after an upgrade")
        if not isinstance(order, Report) and user_of(line) not in (0, os.geteuid()):
            return Denied("only root and the agent's own user may do that; use sudo")
        try:
            return self._obey(order)
        except Refusal as error:
            return Denied(str(error))
