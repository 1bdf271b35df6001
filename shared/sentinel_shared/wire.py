"""The messages between agent and aggregator: msgpack, one to a frame, each request with one reply."""

from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from sentinel_shared.expected import Expected
from sentinel_shared.findings import FindingId
from sentinel_shared.heartbeat import Heartbeat
from sentinel_shared.hostlist import NodeName
from sentinel_shared.observations import Count, Stamp
from sentinel_shared.pods import PodName
from sentinel_shared.profiles import Standard
from sentinel_shared.speed.records import SpeedReply, SpeedReport

T = TypeVar("T")

FORMAT = 1
MAX_MESSAGE = 1 << 20
MAX_WINDOW = 512 << 10
MAX_WINDOWS = 100  # in one message
MAX_LAUNCH_REQUEST = 128 << 10
MAX_POD_TOKEN = 16 << 10

CurveKey = Annotated[str, Meta(pattern=r"\A[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}\Z")]


class Unreadable(Exception):
    """A message that cannot be used. `reason` is one of a few fixed words, for counting."""

    def __init__(self, reason: str, detail: str, request: int = 0) -> None:
        super().__init__(detail)
        self.reason, self.request = reason, request


class _Message(Struct, frozen=True, kw_only=True, tag_field="kind"):
    version: int = FORMAT
    # Chosen by the sender of a request, and repeated in its reply.
    request: Count = 0


class Windows(_Message, frozen=True, kw_only=True, tag="windows"):
    """A batch of windows. Each is decoded separately, so that a bad window does not affect the others."""

    sent: Stamp
    windows: Annotated[list[Raw], Meta(max_length=MAX_WINDOWS)]
    # A fault that drains is among these windows or waits behind them, so the message is answered first.
    drain: bool = False


class Beat(_Message, frozen=True, kw_only=True, tag="heartbeat"):
    sent: Stamp
    heartbeat: Heartbeat
    speed: SpeedReport | None = None


class Join(_Message, frozen=True, kw_only=True, tag="join"):
    """Asks to enrol the key of this connection for a node."""

    node: NodeName
    token: Annotated[str, Meta(max_length=200)]


class PodJoin(_Message, frozen=True, kw_only=True, tag="pod-join"):
    """As `Join`, with a pod's service account token, which that cluster's Kubernetes must vouch for."""

    node: NodeName
    cluster: NodeName
    token: Annotated[str, Meta(min_length=1, max_length=MAX_POD_TOKEN)]


class LaunchRequest(_Message, frozen=True, kw_only=True, tag="errand"):
    """A request from `sentinel-launch`. The agent adds the user's name, and forwards the body unread."""

    user: Annotated[str, Meta(min_length=1, max_length=253)]
    body: Annotated[bytes, Meta(max_length=MAX_LAUNCH_REQUEST)]


class Resolution(Struct, frozen=True):
    """Tells the agent that a person has resolved a finding which the node still lists as open."""

    finding: FindingId
    by: str
    text: str
    # The occurrences at the time of resolution. If the fault has recurred since, the finding stays open.
    occurrences: Count | None = None


class Ack(_Message, frozen=True, kw_only=True, tag="ack"):
    """Sent after the commit. Nothing in the request needs sending again, bad windows included."""

    # Changes at each start of the aggregator, whose store may have been restored and lost acknowledged data.
    epoch: str
    stored: Count = 0
    # The reason for each window that was rejected for good.
    bad: tuple[str, ...] = ()
    resolved: tuple[Resolution, ...] = ()
    # The node's expected hardware, if the heartbeat reported a different one.
    expected: Expected | None = None
    # The answer to a `LaunchRequest`.
    answer: bytes = b""
    # What the node is held to, if the heartbeat had the digest of something else.
    standard: Standard | None = None
    speed: SpeedReply | None = None
    # The `Report.run` of each report in the heartbeat that need not be sent again.
    collected: tuple[str, ...] = ()
    # By finding that the heartbeat lists as open, the pods that it hit.
    pods: dict[str, tuple[PodName, ...]] = {}

    @property
    def instructs(self) -> bool:
        return bool(self.resolved or self.expected or self.standard or self.collected or self.pods)


class Refused(_Message, frozen=True, kw_only=True, tag="refused"):
    """Nothing was stored. The sender keeps what it sent, and tries again later."""

    reason: str
    # Set if the sender's key is the cause: it can still be enrolled, or it must be replaced.
    key: Literal["unknown", "spent"] | None = None


Request = Windows | Beat | Join
Reply = Ack | Refused


class _Envelope(Struct):
    version: int
    request: Count = 0


_ENVELOPES = msgspec.msgpack.Decoder(_Envelope)
_REQUESTS: msgspec.msgpack.Decoder[Request] = msgspec.msgpack.Decoder(Request)
_REPLIES: msgspec.msgpack.Decoder[Reply] = msgspec.msgpack.Decoder(Reply)
_LAUNCH_REQUESTS = msgspec.msgpack.Decoder(LaunchRequest)
_POD_JOINS = msgspec.msgpack.Decoder(PodJoin)
# msgspec raises RecursionError for deep nesting, and UnicodeDecodeError for a string that is not UTF-8.
DECODE_ERRORS = (msgspec.DecodeError, RecursionError, UnicodeDecodeError)

encode = msgspec.msgpack.Encoder().encode


def decode_request(data: bytes) -> Request:
    return _decode(_REQUESTS, data)


def is_launch_request(data: bytes) -> bool:
    """Checks only the first field, after the map's one-byte header, since launch requests bypass the core."""
    return data.startswith(b"\xa4kind\xa6errand", 1)


def decode_launch_request(data: bytes) -> LaunchRequest:
    return _decode(_LAUNCH_REQUESTS, data)


def is_pod_join(data: bytes) -> bool:
    return data.startswith(b"\xa4kind\xa8pod-join", 1)


def decode_pod_join(data: bytes) -> PodJoin:
    return _decode(_POD_JOINS, data)


def launch_request_cost(size: int) -> float:
    """A launch request's cost against a rate limit: one, plus one for each 8 KiB."""
    return 1 + size / 8192


def decode_reply(data: bytes) -> Reply:
    """Decodes a reply of any version, because a newer aggregator answers in the agent's own format."""
    try:
        return _REPLIES.decode(data)
    except DECODE_ERRORS as error:
        raise Unreadable("malformed", f"the reply is malformed: {str(error)[:200]}") from None


def _decode(decoder: "msgspec.msgpack.Decoder[T]", data: bytes) -> T:
    request = _check(data)
    try:
        return decoder.decode(data)
    except DECODE_ERRORS as error:
        raise Unreadable("malformed", f"the message is malformed: {str(error)[:200]}", request) from None


def _check(data: bytes) -> int:
    if len(data) > MAX_MESSAGE:
        raise Unreadable("oversized", f"the message is larger than {MAX_MESSAGE >> 20} MiB")
    try:
        envelope = _ENVELOPES.decode(data)
    except DECODE_ERRORS as error:
        raise Unreadable("malformed", f"the message is malformed: {str(error)[:200]}") from None
    if not 1 <= envelope.version <= FORMAT:
        detail = f"this aggregator reads formats up to {FORMAT}, not {envelope.version}; upgrade it first"
        raise Unreadable("unknown-version", detail, envelope.request)
    return envelope.request
