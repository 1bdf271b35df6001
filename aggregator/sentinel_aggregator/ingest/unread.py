"""The messages that have left the socket and await an answer. One that may drain a node goes first."""

from itertools import islice

from msgspec import Struct

# The most messages and bytes in one commit. Larger batches make a storm cheaper but delay other work.
MAX_BATCH, MAX_BATCH_BYTES = 1000, 4 << 20
# An agent has at most two requests in flight, but many programs can share an importer's key. These are the
# messages of one key in a batch, and the messages and bytes that it may have waiting.
TURN, MAX_PER_SENDER, _MAX_SENDER_BYTES = 16, 256, 32 << 20
# Beyond this many bytes in all, messages stay in the socket's own queues.
_MAX_BYTES = 512 << 20
# `"drain": true` in msgpack. A sender that fakes it gains one turn in each batch, and no more.
_DRAINS = b"\xa5drain\xc3"


class Message(Struct, gc=False):
    # The route is for the reply, and the sender is the connection's key.
    route: bytes
    sender: str
    data: bytes
    # When it left the socket, by the monotonic clock.
    read: float


class Unread:
    def __init__(self) -> None:
        # By sender, in the order of their turns.
        self._messages: dict[str, list[Message]] = {}
        self._urgent: dict[str, None] = {}
        self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self._messages)

    @property
    def is_full(self) -> bool:
        return self._bytes >= _MAX_BYTES

    def add(self, message: Message) -> bool:
        """Returns False, and keeps nothing, if too much from that sender is waiting."""
        sender, data = message.sender, message.data
        waiting = self._messages.setdefault(sender, [])
        if waiting and (
            len(waiting) >= MAX_PER_SENDER or sum(len(one.data) for one in waiting) >= _MAX_SENDER_BYTES
        ):
            return False
        waiting.append(message)
        self._bytes += len(data)
        if _DRAINS in data:
            self._urgent[sender] = None
        return True

    def next_batch(self) -> list[Message]:
        """Urgent senders have a share of their own, so they cannot crowd out heartbeats."""
        return self._take(self._urgent) + self._take(self._messages)

    def _take(self, senders: dict[str, None] | dict[str, list[Message]]) -> list[Message]:
        taken: list[Message] = []
        before = self._bytes
        for sender in list(islice(senders, MAX_BATCH)):
            self._urgent.pop(sender, None)
            waiting = self._messages.pop(sender)
            for message in waiting[:TURN]:
                taken.append(message)
                self._bytes -= len(message.data)
            if len(waiting) > TURN:
                self._messages[sender] = waiting[TURN:]
            if len(taken) >= MAX_BATCH or before - self._bytes >= MAX_BATCH_BYTES:
                break
        return taken
