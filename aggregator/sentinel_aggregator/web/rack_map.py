"""Chooses how to draw the racks, so that the map can be read at any size of fleet."""

from collections import defaultdict

from msgspec import Struct

from sentinel_shared.api import Rack
from sentinel_shared.nodes import NodeState

MAX_NAMED = 12  # nodes that are drawn with their names
MAX_WORST = 6
MAX_TILES = 1024

_STATES = list(NodeState)  # worst first
_TROUBLE = _STATES[:-1]


class Tile(Struct, frozen=True, gc=False):
    rack: Rack
    worst: NodeState
    size: int
    # Such as `2 failed, 14 healthy`.
    states: str
    # A quarter of its nodes or more are not healthy, so the rack itself may be the cause.
    widespread: bool


class RackMap(Struct, frozen=True):
    by_node: bool
    named: bool
    clusters: dict[str, list[Tile]]
    # When each tile is a whole rack: the racks to look at first, and the number of racks not drawn.
    worst: list[Tile]
    left_out: int


def lay_out(racks: list[Rack]) -> RackMap:
    tiles = [_tile(rack) for rack in racks]
    by_node = all(rack.nodes for rack in racks)
    troubled = [tile for tile in tiles if tile.worst is not NodeState.HEALTHY]
    troubled.sort(key=lambda tile: [-tile.rack.states.get(state, 0) for state in _TROUBLE])
    drawn = tiles if len(tiles) <= MAX_TILES else troubled[:MAX_TILES]
    clusters = defaultdict(list)
    for tile in drawn:
        clusters[tile.rack.cluster].append(tile)
    return RackMap(
        by_node=by_node,
        named=sum(tile.size for tile in tiles) <= MAX_NAMED,
        clusters=clusters,
        worst=[] if by_node else troubled[:MAX_WORST],
        left_out=len(tiles) - len(drawn),
    )


def _tile(rack: Rack) -> Tile:
    present = [state for state in _STATES if state in rack.states]
    states = ", ".join([f"{rack.states[state]:,} {state}" for state in present])
    size = sum(rack.states.values())
    return Tile(rack, present[0], size, states, 4 * (size - rack.states.get(NodeState.HEALTHY, 0)) >= size)
