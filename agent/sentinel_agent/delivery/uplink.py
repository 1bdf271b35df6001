"""Delivers the spool and the heartbeat to the aggregator, without ever waiting for it."""

import random
from collections.abc import Callable
from pathlib import Path

import zmq
from msgspec import Raw

from sentinel_agent.base.control_messages import UplinkStatus
from sentinel_agent.delivery.channel import Channel
from sentinel_agent.delivery.self_enrolment import SelfEnrolment
from sentinel_agent.delivery.spool import Spool
from sentinel_agent.delivery.spool_fallback import FallbackSpool
from sentinel_agent.sources.clock import Moment
from sentinel_shared import wire
from sentinel_shared.backoff import Backoff
from sentinel_shared.credentials import Credentials, read_credentials
from sentinel_shared.errors import Refusal
from sentinel_shared.terminal import explain

TIMEOUT = 10.0
BACKOFF = Backoff(1.0, 30.0)
NOT_ENROLLED = "not enrolled; `sentinel-agent enroll` joins an aggregator"


class Uplink:
    def __init__(
        self,
        key: Path,
        node: str,
        fallback_spool: FallbackSpool,
        say: Callable[[str], None],
        enrolment: SelfEnrolment | None = None,
    ) -> None:
        self._enrolment = enrolment
        # Whether the key must be enrolled before anything else is sent.
        self._joining = False
        self._key, self._node, self._fallback_spool, self._say = key, node, fallback_spool, say
        self._key_seen: object = None
        self._channel: Channel | None = None
        self._connected, self._detail = False, NOT_ENROLLED
        self._bad, self._last_bad = 0, ""
        # The uptime at which the current request was first tried, and whether it has been sent.
        self._trying: float | None = None
        self._in_flight = False
        # The positions of the windows in flight, with their spool, since the spool can be replaced.
        self._batch: tuple[Spool, list[int]] | None = None
        self._last_was_beat = False
        self._fault_waits = False
        self._retry_at, self._retries = 0.0, 0
        self.windows_wait = True
        self.beat_due: float | None = None

    @property
    def fd(self) -> int | None:
        """Readable when the connection has come up, or a reply has come."""
        return int(self._channel.socket.fileno()) if self._channel and self._trying is not None else None

    @property
    def settled(self) -> bool:
        """True if nothing is left that could be sent now."""
        return not self._connected or not (self._in_flight or self.windows_wait or self.beat_due is not None)

    def route(self) -> Credentials | None:
        """Credentials for the endpoint in use, or None if it is not answering. This is thread-safe."""
        channel = self._channel
        return channel.route if channel and self._connected else None

    def status(self) -> UplinkStatus:
        backlog, dropped = self._fallback_spool.use(Spool.backlog), self._fallback_spool.dropped()
        return UplinkStatus(self._connected, self._detail, backlog, dropped, self._bad, self._last_bad)

    def check_key(self, uptime: float) -> None:
        """Loads the node's key if `enroll` has changed it since the last call."""
        if self._enrolment:
            self._check_own_key(self._enrolment, uptime)
            return
        try:
            stat = self._key.stat()
            seen: object = (stat.st_ino, stat.st_ctime_ns)
        except OSError:
            seen = None
        if seen == self._key_seen:
            return
        self.close()
        self._key_seen, self._retry_at = seen, 0.0
        try:
            credentials = read_credentials(self._key)
            if credentials.name != self._node:
                raise Refusal(
                    f"the key belongs to {credentials.name}, and this is {self._node};"
                    " set `node` in the settings, or run `sentinel-agent enroll --new-key`"
                )
            self._connect(credentials, uptime)
        except (OSError, Refusal) as error:
            self._set(False, explain(error) if seen else NOT_ENROLLED)

    def step(self, now: Moment, heartbeat: Callable[[], wire.Beat | None]) -> list[wire.Ack]:
        """Sends and receives, and returns the acks to act on. `heartbeat` returns None if none is ready."""
        channel = self._channel
        self._hurry_a_fault(now)
        if channel is None or now.uptime < self._retry_at:
            return []
        acks: list[wire.Ack] = []
        # ZeroMQ's descriptor is edge-triggered, so check for the reply after each send, before sleeping.
        while (self._in_flight or self._send(channel, now, heartbeat)) and (reply := channel.reply()):
            self._trying, self._in_flight = None, False
            if isinstance(reply, wire.Refused):
                self._refused(channel, reply, now)
                break
            if self._joining:
                self._joining, self.beat_due = False, now.uptime
                self._say(f"uplink: enrolled {self._node}")
                continue
            self._acknowledged(reply, now)
            channel.count_reply()
            self._set(True, f"connected to {channel.endpoint}")
            if reply.instructs or reply.speed:
                acks.append(reply)
        if self._trying is not None and now.uptime - self._trying > TIMEOUT:
            self._back_off(now, f"no answer from {channel.endpoint}: it is down, or does not know this key")
            channel.reconnect()
        return acks

    def close(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel, self._trying, self._in_flight = None, None, False

    def _hurry_a_fault(self, now: Moment) -> None:
        """A new fault waits neither for a pause to end nor for an answer, which is slow in a storm.

        The request in flight is given up, and what it carried is sent again.
        """
        known, self._fault_waits = self._fault_waits, self._fallback_spool.use(lambda one: one.fault_waits)
        if known or not self._fault_waits or self._joining:
            return
        if self._in_flight and self._last_was_beat:
            self.beat_due = now.uptime
        self._in_flight, self._retry_at = False, 0.0
        # Windows go next, even if a heartbeat is overdue.
        self.windows_wait = self._last_was_beat = True

    def _check_own_key(self, enrolment: SelfEnrolment, uptime: float) -> None:
        try:
            credentials = enrolment.credentials()
            if credentials != self._key_seen:
                self.close()
                self._connect(credentials, uptime)
                self._key_seen, self._retry_at = credentials, 0.0
        except Refusal as error:
            self._set(False, str(error))

    def _connect(self, credentials: Credentials, uptime: float) -> None:
        self._channel = Channel(credentials)
        self._connected, self._detail = False, f"connecting to {self._channel.endpoint}"
        self.beat_due = self.beat_due or uptime

    def _refused(self, channel: Channel, reply: wire.Refused, now: Moment) -> None:
        if not (self._enrolment and reply.key):
            self._back_off(now, f"refused by {channel.endpoint}: {reply.reason}")
            return
        self._joining = True
        self._back_off(now, f"enrolling at {channel.endpoint}")
        if reply.key == "spent":
            self._enrolment.discard_key()
            self.close()

    def _join(self, channel: Channel, enrolment: SelfEnrolment, now: Moment) -> bool:
        try:
            self._in_flight = channel.send(enrolment.request())
        except Refusal as error:
            self._back_off(now, str(error))
        return self._in_flight

    def _send(self, channel: Channel, now: Moment, heartbeat: Callable[[], wire.Beat | None]) -> bool:
        if not self.windows_wait and self.beat_due is None:
            return False
        if self._trying is None:
            self._trying = now.uptime
        if not channel.socket.poll(0, zmq.POLLOUT):
            return False
        if self._enrolment and self._joining:
            return self._join(channel, self._enrolment, now)
        spool, batch = self._fallback_spool.use(
            lambda spool: (spool, spool.waiting() if self.windows_wait else {})
        )
        self.windows_wait = bool(batch)
        # Windows go first, so that a heartbeat lists no finding that the aggregator has not been sent.
        overdue = self.beat_due is not None and now.uptime - self.beat_due > TIMEOUT
        request: wire.Request
        if batch and (self._last_was_beat or not overdue):
            request = wire.Windows(
                sent=now.stamp, windows=[*map(Raw, batch.values())], drain=spool.fault_waits
            )
        elif self.beat_due is not None and (beat := heartbeat()):
            request = beat
        else:
            self._trying, self._last_was_beat = None, True
            return False
        self._in_flight = channel.send(request)
        if self._in_flight:
            self._last_was_beat = isinstance(request, wire.Beat)
            self._batch = None if self._last_was_beat else (spool, list(batch))
            self.beat_due = None if self._last_was_beat else self.beat_due
        return self._in_flight

    def _acknowledged(self, ack: wire.Ack, now: Moment) -> None:
        def record(spool: Spool) -> None:
            spool.note_epoch(ack.epoch)
            if self._batch and self._batch[0] is spool:
                spool.acknowledge(self._batch[1], now.wall)
            self._fault_waits = spool.fault_waits

        self._fallback_spool.use(record)
        self.windows_wait, self._retries = True, 0
        for reason in ack.bad:
            self._bad, self._last_bad = self._bad + 1, reason
            self._say(f"uplink: the aggregator cannot store a window: {reason}")

    def _back_off(self, now: Moment, why: str) -> None:
        """Waits a random share of the pause, so that a whole fleet does not reconnect at once."""
        self._set(False, why)
        self._trying, self._in_flight = None, False
        self._retry_at = now.uptime + BACKOFF.pause(self._retries) * random.uniform(0.5, 1)
        self._retries += 1
        if self.beat_due is None:
            self.beat_due = now.uptime

    def _set(self, connected: bool, detail: str) -> None:
        if detail != self._detail:
            self._say(f"uplink: {detail}")
        self._connected, self._detail = connected, detail
