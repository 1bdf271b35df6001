"""The socket that agents connect to. The listener passes messages to the core and sends its replies."""

import contextlib
import os
import resource
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial

import zmq
from zmq.utils import z85

from sentinel_aggregator.ingest.core import Core
from sentinel_aggregator.ingest.unread import MAX_BATCH, TURN, Message, Unread
from sentinel_shared import wire
from sentinel_shared.errors import Refusal

# Seconds between the starts of two commits. Heartbeats that share one cost far less than each alone.
_GATHER = 0.01
# Reading this many messages takes about 0.1 s.
_READ_AT_ONCE = 8000
# A batch of this many messages shows that they come faster than they are triaged.
_CROWDED = 200
# File descriptors reserved for the store, the web server and its clients.
SPARE_FILES = 256
_FLOOD = wire.encode(wire.Refused(reason="too many messages of this key await an answer; slow down"))
_NOBLOCK, _MORE = int(zmq.NOBLOCK), int(zmq.SNDMORE)

# Takes the sender's key, a request and a thread-safe reply function. The handler must not block.
Handler = Callable[[str, bytes, Callable[[bytes], None]], None]


def raise_file_limit() -> int:
    """Returns how many agents fit. Each needs a file descriptor, and ZeroMQ spins when none is left."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    return hard - SPARE_FILES


class Listener:
    def __init__(self, core: Core, endpoint: str, secret_key: str) -> None:
        self._core = core
        self.on_launch_request: Handler | None = None
        self.on_pod_join: Handler | None = None
        self._replies: deque[tuple[bytes, bytes]] = deque()
        self._unread = Unread()
        self._wake = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._context = zmq.Context()
        self._handshakes = self._context.socket(zmq.REP)
        self._handshakes.bind("inproc://zeromq.zap.01")
        self._agents = self._context.socket(zmq.ROUTER)
        self._agents.curve_server, self._agents.curve_secretkey = True, secret_key.encode()
        self._agents.zap_domain, self._agents.zap_enforce_domain = b"fleet", 1
        self._agents.backlog, self._agents.ipv6 = 4096, "[" in endpoint
        # ZeroMQ silently drops the connection for a larger frame. Up to this size, we can refuse and count
        # it.
        self._agents.maxmsgsize = 2 * wire.MAX_MESSAGE
        self._agents.rcvhwm, self._agents.sndhwm = TURN, 2 * TURN
        self._agents.tcp_keepalive, self._agents.tcp_keepalive_idle = 1, 300
        try:
            self._agents.bind(endpoint)
        except zmq.ZMQError as error:
            self._context.destroy(linger=0)
            raise Refusal(
                f"cannot listen on {endpoint}: {zmq.strerror(error.errno or 0)}; see the setting `listen`"
            ) from None

    def run(self, stop: threading.Event) -> None:
        poller = zmq.Poller()
        poller.register(self._handshakes, zmq.POLLIN)
        poller.register(self._agents, zmq.POLLIN)
        poller.register(self._wake, zmq.POLLIN)
        core, backlog = self._core, False
        try:
            while not stop.is_set():
                ready = poller.poll(0 if backlog or self._unread else 200)
                began, behind = time.monotonic(), False
                if ready or self._unread:
                    self._answer_handshakes()
                    behind = self._serve()
                    self._send_queued_replies()
                # While messages keep coming, the tick still gives the inbox a turn.
                if not behind or core.inbox.is_full:
                    backlog = core.triage(core.now())
                if not (behind or backlog):
                    stop.wait(began + _GATHER - time.monotonic())
        finally:
            self._context.destroy(linger=0)

    def _answer_handshakes(self) -> None:
        """Accepts any CURVE key, so that a node can enrol or learn why not. Each message carries its key."""
        with contextlib.suppress(zmq.Again):
            for _ in range(MAX_BATCH):
                request = self._handshakes.recv_multipart(zmq.NOBLOCK)
                verdict = (
                    [b"200", b"", z85.encode(request[6])] if request[5] == b"CURVE" else [b"400", b"", b""]
                )
                self._handshakes.send_multipart([b"1.0", request[1], *verdict, b""])

    def _serve(self) -> bool:
        """Answers one batch of messages. Returns True if intake is behind."""
        behind = self._read()
        if batch := self._unread.next_batch():
            behind |= bool(self._unread) or len(batch) >= _CROWDED
            messages, read = [(one.sender, one.data) for one in batch], [one.read for one in batch]
            replies = self._core.receive_all(messages, self._core.now(), behind, read)
            for one, reply in zip(batch, replies, strict=True):
                self._send(one.route, reply)
        return behind

    def _read(self) -> bool:
        """Empties the socket, where a fault would have to wait its turn. Returns True if some are left."""
        with contextlib.suppress(zmq.Again):
            for _ in range(_READ_AT_ONCE):
                route, sender, data = self._receive()
                if self.on_launch_request and wire.is_launch_request(data):
                    self.on_launch_request(sender, data, partial(self._reply_later, route))
                elif self.on_pod_join and wire.is_pod_join(data):
                    self.on_pod_join(sender, data, partial(self._reply_later, route))
                elif not self._unread.add(Message(route, sender, data, time.monotonic())):
                    self._core.counts["refused flood"] += 1
                    self._send(route, _FLOOD)
                if self._unread.is_full:
                    break
            return True
        return False

    def _receive(self) -> tuple[bytes, str, bytes]:
        """Returns the route, the sender's key and the message. pyzmq's multipart calls cost twice as much."""
        route = self._agents.recv(_NOBLOCK)
        frame = self._agents.recv(copy=False)
        sender, data = str(frame.get("User-Id")), frame.bytes
        # Our messages have one frame. Any other is treated as empty, and so is refused.
        while frame.more:
            frame, data = self._agents.recv(copy=False), b""
        return route, sender, data

    def _send(self, route: bytes, reply: bytes) -> None:
        self._agents.send(route, _MORE)
        self._agents.send(reply)

    def _reply_later(self, route: bytes, reply: bytes) -> None:
        """Queues a reply for the listener's thread, because ZeroMQ sockets are not thread-safe."""
        self._replies.append((route, reply))
        os.eventfd_write(self._wake, 1)

    def _send_queued_replies(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.eventfd_read(self._wake)
        while self._replies:
            self._send(*self._replies.popleft())
