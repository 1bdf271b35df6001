"""Ranks findings by urgency. A store or queue that is full drops the least urgent first."""

from enum import IntEnum

from sentinel_shared.vocabulary import NEEDS_NO_REPAIR, Action


class Need(IntEnum):
    NOTHING = 0
    ACTION = 1
    DRAIN = 2


def need(action: Action, drain: bool) -> Need:
    return Need.DRAIN if drain else Need.NOTHING if action in NEEDS_NO_REPAIR else Need.ACTION
