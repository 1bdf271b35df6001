"""Ranks findings by what they ask of their node. Whatever is short of room gives up the lowest first."""

from enum import IntEnum

from sentinel_shared.vocabulary import PASSING, Action


class Need(IntEnum):
    NOTHING = 0
    ACTION = 1
    DRAIN = 2


def need(action: Action, drain: bool) -> Need:
    return Need.DRAIN if drain else Need.NOTHING if action in PASSING else Need.ACTION
