"""Decodes the status words of NVLink Xids (74, and 144 to 150) with the catalog's tables."""

from functools import cache

from msgspec import Struct

from sentinel_shared.documents import typed
from sentinel_shared.rulebook import BUILT_IN
from sentinel_shared.yaml_files import read_yaml

_OLD_BITS, _NEW_BITS = 10, 7


class _Unit(Struct, frozen=True):
    unit: str
    xid: int
    old: int
    new: int
    status: dict[str, list[int]] = {}
    reason: dict[str, list[int]] = {}
    promoted: list[int] = []


@cache
def _registers() -> dict[str, dict[int, list[int]]]:
    path = BUILT_IN / "catalog/nvlink4.yaml"
    return typed(read_yaml(path, trusted=True), dict[str, dict[int, list[int]]], str(path))


@cache
def units() -> list[_Unit]:
    path = BUILT_IN / "catalog/nvlink5.yaml"
    return typed(read_yaml(path, trusted=True), list[_Unit], str(path))


def decode_registers(registers: list[int]) -> str | None:
    """Returns the gravest variant of Xid 74 that the set bits call for, or None if no bit is set."""
    unexplained = {
        (number, bit) for number, value in enumerate(registers, 1) for bit in range(32) if value >> bit & 1
    }
    found = []
    for variant, table in _registers().items():
        listed = {(number, bit) for number, bits in table.items() for bit in bits}
        if unexplained & listed:
            found.append(variant)
        unexplained -= listed
    if unexplained:
        found.append("unexpected")
    return next((variant for variant in _registers() if variant in found), None)


def decode_status(xid: int, info: int, status: int) -> str | None:
    """Looks up the variant of Xids 144 to 150 by two status words. Returns None if no row fits."""
    reason = info >> 20 & 0x3F
    for unit in units():
        for code, bits in ((unit.old, _OLD_BITS), (unit.new, _NEW_BITS)):
            if unit.xid != xid or info & ((1 << bits) - 1) != code:
                continue
            if unit.reason:
                return next((variant for variant, listed in unit.reason.items() if reason in listed), None)
            if reason:
                return None
            if status in unit.promoted and info >> bits & 1:
                return "reset"
            return next((variant for variant, listed in unit.status.items() if status in listed), None)
    return None
