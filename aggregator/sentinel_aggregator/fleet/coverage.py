"""Decides whether a node was watched during a span of time, for `sentinel why` and job incidents alike."""

from collections.abc import Iterable

from sentinel_shared.durations import utc
from sentinel_shared.incidents import Change
from sentinel_shared.nodes import NodeRecord, NodeState

# A fault that only polling finds is reported up to this many seconds after it happened.
POLL_LAG = 60
UNWATCHED = (NodeState.BLIND, NodeState.SILENT, NodeState.MAINTENANCE)


def why_unwatched(node: NodeRecord | None, end: float, changes: Iterable[Change] = ()) -> str | None:
    """Returns why a fault on the node could have gone unreported, or None if the node was watched.

    `changes` are the node's changes since the span began, oldest first. Without them, only the node's
    current state is judged.
    """
    if node is None or node.heartbeat is None:
        return "no agent has reported from it"
    states: list[NodeState | None] = []
    for change in changes:
        if change.old_state:
            states.append(change.old_state)
            if change.at > end:
                break
    else:
        states.append(node.state)
    if state := next((one for one in states if one in UNWATCHED), None):
        return "it was in maintenance" if state is NodeState.MAINTENANCE else f"it was {state}"
    if node.heard is not None and node.heard < end - node.heartbeat.interval - POLL_LAG:
        return f"it was last heard at {utc(node.heard)}"
    return None
