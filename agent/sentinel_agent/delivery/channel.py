"""One encrypted connection to the aggregator, on which only the last request awaits its reply."""

import random
import secrets

import zmq
from msgspec.structs import replace

from sentinel_shared import wire
from sentinel_shared.credentials import Credentials
from sentinel_shared.errors import Refusal

# A connection is renewed after some number of replies in this range. At the aggregator, ZeroMQ's queues
# would otherwise grow by 57 kB for each, as messages touch more of their pages.
REPLIES = 60, 180


class Channel:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._attempts = 0
        self._request = secrets.randbits(48)
        self._replies_left = random.randint(*REPLIES)
        self.socket = self._connect()

    @property
    def endpoint(self) -> str:
        endpoints = self._credentials.endpoints
        return endpoints[self._attempts % len(endpoints)]

    @property
    def route(self) -> Credentials:
        """Credentials for a second channel to the same endpoint."""
        return replace(self._credentials, endpoints=(self.endpoint,))

    def send(self, request: wire.Request | wire.LaunchRequest | wire.PodJoin) -> bool:
        """Returns False if there is no connection. Nothing is queued, so `sent` is never stale on arrival."""
        self._request += 1
        try:
            self.socket.send(wire.encode(replace(request, request=self._request)), zmq.NOBLOCK)
        except zmq.Again:
            return False
        return True

    def reply(self, timeout: float = 0) -> wire.Reply | None:
        """The reply to the last request, if it has come. Replies to earlier ones are dropped."""
        while self.socket.poll(int(timeout * 1000)):
            try:
                reply = wire.decode_reply(self.socket.recv())
            except wire.Unreadable as error:
                return wire.Refused(reason=str(error))
            if reply.request in (self._request, 0):
                return reply
        return None

    def ask(self, request: wire.Request | wire.LaunchRequest, timeout: float) -> wire.Reply:
        """Wait for an answer, trying each endpoint once."""
        for _ in self._credentials.endpoints:
            connected = self.socket.poll(int(timeout * 1000), zmq.POLLOUT)
            if connected and self.send(request) and (reply := self.reply(timeout)):
                return reply
            self.reconnect()
        endpoints = " or ".join(self._credentials.endpoints)
        raise Refusal(
            f"no answer from {endpoints}: is the aggregator running, and is this key or token its own?"
        )

    def reconnect(self) -> None:
        """Opens a new socket to the next endpoint. ZeroMQ never retries after a failed handshake."""
        self.close()
        self._attempts += 1
        self.socket = self._connect()

    def count_reply(self) -> None:
        """Renews the connection if it is due. No request may be in flight."""
        self._replies_left -= 1
        if not self._replies_left:
            self.close()
            self._replies_left, self.socket = random.randint(*REPLIES), self._connect()

    def close(self) -> None:
        self.socket.close(linger=0)

    def _connect(self) -> "zmq.Socket[bytes]":
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        socket.curve_serverkey = self._credentials.server_key.encode()
        socket.curve_publickey = self._credentials.public_key.encode()
        socket.curve_secretkey = self._credentials.secret_key.encode()
        socket.immediate = True
        socket.ipv6 = "[" in self.endpoint
        socket.maxmsgsize = wire.MAX_MESSAGE
        socket.reconnect_ivl, socket.reconnect_ivl_max = 500, 10_000
        try:
            socket.connect(self.endpoint)
        except zmq.ZMQError as error:
            socket.close()
            raise Refusal(f"cannot connect to {self.endpoint}: {error}") from None
        return socket
