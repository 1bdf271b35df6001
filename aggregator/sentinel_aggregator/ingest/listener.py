"""The socket that agents connect to. It only carries messages to the core, and replies back."""

import contextlib
import os
import resource
import threading
from collections import deque
from collections.abc import Callable
from functools import partial

import zmq
from zmq.utils import z85

from sentinel_aggregator.ingest.core import Core
from sentinel_shared import wire
from sentinel_shared.errors import Refusal

# Messages and bytes in one commit. More makes a storm cheaper, and everything else wait longer.
MAX_BATCH, MAX_BATCH_BYTES = 500, 2 << 20
# The store, the web server and its visitors need file descriptors too.
SPARE_FILES = 256

# Takes a sender's key, its errand, and the way to reply, which any thread may call. It must not wait.
Errands = Callable[[str, bytes, Callable[[bytes], None]], None]


def raise_file_limit() -> int:
    """Each agent takes a descriptor, and ZeroMQ spins when there are none. Returns how many agents fit."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    return hard - SPARE_FILES


class Listener:
    def __init__(self, core: Core, endpoint: str, secret_key: str) -> None:
        self._core = core
        self.errands: Errands | None = None
        self._replies: deque[tuple[bytes, bytes]] = deque()
        self._wake = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._context = zmq.Context()
        self._handshakes = self._context.socket(zmq.REP)
        self._handshakes.bind("inproc://zeromq.zap.01")
        self._agents = self._context.socket(zmq.ROUTER)
        self._agents.curve_server, self._agents.curve_secretkey = True, secret_key.encode()
        self._agents.zap_domain, self._agents.zap_enforce_domain = b"fleet", 1
        self._agents.backlog, self._agents.ipv6 = 4096, "[" in endpoint
        # A frame beyond this drops its connection unannounced. Below it, we can refuse and count.
        self._agents.maxmsgsize = 2 * wire.MAX_MESSAGE
        # An agent has one request in flight, so a longer queue would only serve a flood.
        self._agents.rcvhwm = self._agents.sndhwm = 16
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
        try:
            while not stop.is_set():
                if poller.poll(200):
                    self._admit()
                    self._serve()
                    self._return_errands()
        finally:
            self._context.destroy(linger=0)

    def _admit(self) -> None:
        """Any key may connect, so that it can join or be told why not. Each message is tied to its key."""
        with contextlib.suppress(zmq.Again):
            for _ in range(MAX_BATCH):
                request = self._handshakes.recv_multipart(zmq.NOBLOCK)
                verdict = (
                    [b"200", b"", z85.encode(request[6])] if request[5] == b"CURVE" else [b"400", b"", b""]
                )
                self._handshakes.send_multipart([b"1.0", request[1], *verdict, b""])

    def _serve(self) -> None:
        routes, size = [], 0
        messages: list[tuple[str, bytes]] = []
        with contextlib.suppress(zmq.Again):
            for _ in range(MAX_BATCH):
                route, *frames = self._agents.recv_multipart(zmq.NOBLOCK, copy=False)
                # More than one frame is no message of ours, and is refused as an empty one would be.
                data = frames[0].bytes if len(frames) == 1 else b""
                sender = str(frames[0].get("User-Id"))
                if self.errands and wire.is_errand(data):
                    self.errands(sender, data, partial(self._reply_later, route.bytes))
                else:
                    routes.append(route)
                    messages.append((sender, data))
                if (size := size + len(data)) >= MAX_BATCH_BYTES:
                    break
        if messages:
            for route, reply in zip(routes, self._core.receive_all(messages, self._core.now()), strict=True):
                self._agents.send_multipart([route, reply])

    def _reply_later(self, route: bytes, reply: bytes) -> None:
        """A ZeroMQ socket is one thread's alone."""
        self._replies.append((route, reply))
        os.eventfd_write(self._wake, 1)

    def _return_errands(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.eventfd_read(self._wake)
        while self._replies:
            self._agents.send_multipart(self._replies.popleft())
