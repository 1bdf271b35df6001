"""The windows that are stored and acknowledged, and wait for triage. None of them is a fault of its node."""

from msgspec import Struct

from sentinel_aggregator.store import tables
from sentinel_aggregator.store.batch import Batch
from sentinel_aggregator.store.database import Store
from sentinel_shared.findings import FindingState
from sentinel_shared.incidents import FleetFinding
from sentinel_shared.vocabulary import Origin

# Beyond this many, no window waits. Triage clears them in seconds, and they take about 60 MB.
LIMIT = 100_000


class Arrival(Struct, frozen=True, gc=False):
    """All that triage needs of a window: the finding as it stood on arrival, in no incident yet."""

    member: FleetFinding
    state: FindingState


class InboxChange(Struct):
    """A row of the table `inbox`: what one commit added, and the windows that it took out."""

    added: list[Arrival]
    removed: list[int]


class InboxView:
    # By window, and so in order of arrival.
    _waiting: dict[int, Arrival]
    _of_node: dict[tuple[Origin, str], list[Arrival]]

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def is_full(self) -> bool:
        return len(self._waiting) >= LIMIT

    @property
    def oldest(self) -> FleetFinding | None:
        return next((one.member for one in self._waiting.values()), None)

    def has(self, origin: Origin, node: str) -> bool:
        return (origin, node) in self._of_node

    def of_node(self, origin: Origin, node: str) -> list[Arrival]:
        return list(self._of_node.get((origin, node), ()))

    def latest(self, origin: Origin, node: str, finding: str) -> FleetFinding | None:
        for arrival in reversed(self._of_node.get((origin, node), ())):
            if arrival.member.finding == finding:
                return arrival.member
        return None

    def next_turn(self, most: int) -> list[Arrival]:
        """The windows of the nodes that have waited longest. A node's windows cost less together."""
        turn: list[Arrival] = []
        for arrivals in self._of_node.values():
            turn += arrivals
            if len(turn) >= most:
                break
        return turn[:most]

    def lag(self, now: float) -> float:
        """The seconds for which the oldest window has waited."""
        return max(0.0, now - oldest.arrived) if (oldest := self.oldest) else 0.0


class Inbox(InboxView):
    def __init__(self, store: Store) -> None:
        self._waiting, self._of_node = {}, {}
        changes = store.records(tables.inbox, InboxChange)
        removed = {window for change in changes for window in change.removed}
        for arrival in (one for change in changes for one in change.added):
            if arrival.member.window not in removed:
                self._index(arrival)

    def add(self, batch: Batch, arrival: Arrival) -> None:
        self._index(arrival)
        batch.queued.append(arrival)

    def remove(self, batch: Batch, arrival: Arrival) -> None:
        member = arrival.member
        listed = self._of_node[member.origin, member.node]
        listed.remove(self._waiting.pop(member.window))
        if not listed:
            del self._of_node[member.origin, member.node]
        batch.dequeued.append(member.window)

    def _index(self, arrival: Arrival) -> None:
        member = arrival.member
        self._waiting[member.window] = arrival
        self._of_node.setdefault((member.origin, member.node), []).append(arrival)
