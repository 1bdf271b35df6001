"""Decides whether to accept a message, from its sender's key, its content and the sender's rate."""

import re
from collections import Counter
from contextlib import suppress
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from sentinel_aggregator.auth.enrolment import Key
from sentinel_aggregator.store.windows import whole, without_readings
from sentinel_shared import hostlist, wire
from sentinel_shared.allowance import RateLimiter
from sentinel_shared.findings import Window
from sentinel_shared.heartbeat import Heartbeat
from sentinel_shared.observations import Count, Stamp
from sentinel_shared.secrets.records import masked
from sentinel_shared.speed.records import SpeedReport
from sentinel_shared.vocabulary import BY_PERSON, Origin

# The windows or messages per second allowed from one node, and the burst allowed after a quiet period. An
# agent with a flood of errors sends a few per minute; the burst lets it clear a backlog.
RATE, BURST = 20.0, 2000.0
# Larger allowances: an importer reports for many nodes, and all unenrolled keys share one allowance.
IMPORTER_SCALE = UNENROLLED_SCALE = 100

# A shorter wait, in seconds, is no more than the network adds.
_NOTICEABLE = 0.05

_BEAT = b"\xa4kind\xa9heartbeat"
_NODE = re.compile(hostlist.NAME)


class Admitted(Struct, frozen=True):
    sender: str
    key: Key | None
    request: wire.Request
    # Each window without its readings, and the bytes to store.
    windows: list[tuple[Window, bytes]] = []
    bad: tuple[str, ...] = ()
    # The hash of a heartbeat's bytes.
    digest: int | None = None


class _UnreadBeat(Struct, tag_field="kind", tag="heartbeat", forbid_unknown_fields=True):
    """A `wire.Beat` whose heartbeat is left as bytes. Decoding that is most of what a quiet fleet costs."""

    version: Annotated[int, Meta(ge=1, le=wire.FORMAT)]
    sent: Stamp
    heartbeat: msgspec.Raw
    request: Count = 0
    speed: SpeedReport | None = None


_UNREAD_BEATS = msgspec.msgpack.Decoder(_UnreadBeat)


class Admission:
    def __init__(self, counts: Counter[str]) -> None:
        self._counts = counts
        self._allowance: RateLimiter[str | None] = RateLimiter(RATE, BURST)
        # By sender: the hash of the bytes of its last heartbeat, and that heartbeat.
        self._beats: dict[str, tuple[int | None, Heartbeat]] = {}

    def remember(self, message: Admitted, heartbeat: Heartbeat) -> None:
        """Takes the fleet's copy of the message's heartbeat, to use while the node sends the same bytes."""
        self._beats[message.sender] = message.digest, heartbeat

    def check(
        self, sender: str, key: Key | None, data: bytes, now: float, waited: float
    ) -> Admitted | wire.Refused:
        try:
            request, digest = self._decode(sender, data)
        except wire.Unreadable as error:
            return self._refuse(error.reason, str(error), error.request)
        cost = max(len(request.windows), 1) if isinstance(request, wire.Windows) else 1
        # A revoked key must not spend the allowance of the key that has taken over its name.
        if not self._within_rate(key if key and not key.revoked else None, cost, now):
            return self._refuse("flood", f"more than {RATE:.0f} windows a second; slow down", request.request)
        if isinstance(request, wire.Join):
            return Admitted(sender, key, request)
        if key is None or key.revoked:
            why, option = ("was revoked", " --new-key") if key else ("is not enrolled", "")
            text = f"this key {why}; run `sentinel-agent enroll{option}` with a join token"
            return replace(self._refuse("key", text, request.request), key="spent" if key else "unknown")
        if waited > _NOTICEABLE:
            request = replace(request, sent=_later(request.sent, waited))
        if isinstance(request, wire.Beat):
            if key.importer:
                return self._refuse("key", "an importer's key cannot send heartbeats", request.request)
            return Admitted(sender, key, request, digest=digest)
        return Admitted(sender, key, request)

    def _decode(self, sender: str, data: bytes) -> tuple[wire.Request, int | None]:
        digest = None
        if data.startswith(_BEAT, 1) and len(data) <= wire.MAX_MESSAGE:
            with suppress(*wire.DECODE_ERRORS):  # the whole decoding below says what is wrong
                beat = _UNREAD_BEATS.decode(data)
                digest, last = hash(bytes(beat.heartbeat)), self._beats.get(sender)
                if last and last[0] == digest:
                    same = wire.Beat(
                        request=beat.request, sent=beat.sent, heartbeat=last[1], speed=beat.speed
                    )
                    return same, digest
        return wire.decode_request(data), digest

    def _within_rate(self, key: Key | None, cost: int, now: float) -> bool:
        scale = UNENROLLED_SCALE if key is None else IMPORTER_SCALE if key.importer else 1
        return self._allowance.spend(key.name if key else None, cost / scale, now)

    def _refuse(self, reason: str, text: str, request: int) -> wire.Refused:
        self._counts[f"refused {reason}"] += 1
        return wire.Refused(request=request, reason=text)


def with_windows(message: Admitted) -> Admitted:
    """Reads the message's windows. They are large, so this waits until they are about to be used."""
    request, key, windows, bad = message.request, message.key, [], []
    if not (key and isinstance(request, wire.Windows)):
        return message
    for raw in request.windows:
        try:
            sent = _read(key, raw)
            # Mask again, because an older agent recognises fewer kinds of secrets.
            window = masked(sent)
            windows.append((window, bytes(raw) if window is sent else wire.encode(masked(whole(raw)))))
        except (ValueError, *wire.DECODE_ERRORS) as error:
            bad.append(str(error)[:200])
    return Admitted(message.sender, key, request, windows, tuple(bad))


def _later(sent: Stamp, waited: float) -> Stamp:
    """The node's clock at present. Without this, a wait here would postdate its faults and look like skew."""
    wall, uptime = (None if one is None else one + waited for one in (sent.wall, sent.uptime))
    return Stamp(wall, uptime, sent.boot, sent.dating)


def _read(key: Key, raw: msgspec.Raw) -> Window:
    if len(raw) > wire.MAX_WINDOW:
        raise ValueError(f"the window is larger than {wire.MAX_WINDOW >> 10} KiB")
    window = without_readings(raw)
    node = window.finding.node or ""
    if window.origin not in key.origins:
        raise ValueError(f"the key of {key.name} cannot send {window.origin} records")
    if not (_NODE.fullmatch(node) if key.importer else node == key.name):
        raise ValueError(f"the key of {key.name} cannot speak for {node[:80]!r}")
    if window.finding.failure_class in BY_PERSON:
        raise ValueError("only a person can ask for that drain")
    if window.origin is Origin.DRILL and window.finding.verdict.drain:
        raise ValueError("a drill never drains")
    return window
