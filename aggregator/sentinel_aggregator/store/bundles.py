"""Keeps a storm's windows compressed, many to a row. A row for each is most of what storing them costs."""

from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from itertools import islice

from msgspec import msgpack
from sqlalchemy import Connection, delete, select, update

from sentinel_aggregator.store.tables import bundles
from sentinel_shared.chunks import ZSTD

# The windows in one bundle. Reading one of them reads them all.
_SIZE = 100

_zstd = import_module(ZSTD)
_BUNDLES = msgpack.Decoder(dict[int, bytes])


def rows(windows: Mapping[int, bytes]) -> Iterator[dict[str, object]]:
    """The windows' numbers must ascend, and follow those of every earlier bundle."""
    items = iter(windows.items())
    while some := dict(islice(items, _SIZE)):
        yield {"id": max(some), "record": _packed(some)}


def find(connection: Connection, numbers: Iterable[int]) -> Iterator[tuple[int, bytes]]:
    for _, bundle, found in _holding(connection, numbers):
        yield from ((number, bundle[number]) for number in found)


def drop(connection: Connection, numbers: Iterable[int]) -> None:
    for key, bundle, found in _holding(connection, numbers):
        if rest := {number: raw for number, raw in bundle.items() if number not in found}:
            connection.execute(update(bundles).where(bundles.c.id == key).values(record=_packed(rest)))
        else:
            connection.execute(delete(bundles).where(bundles.c.id == key))


def every(connection: Connection) -> Iterator[tuple[int, bytes]]:
    for record in connection.scalars(select(bundles.c.record).order_by(bundles.c.id)):
        yield from _unpacked(record).items()


def _holding(
    connection: Connection, numbers: Iterable[int]
) -> Iterator[tuple[int, dict[int, bytes], list[int]]]:
    """Yields the key and windows of each bundle that holds any of these numbers, and those that it holds."""
    left = sorted(numbers, reverse=True)
    while left:
        following = select(bundles).where(bundles.c.id >= left[-1]).order_by(bundles.c.id).limit(1)
        if not (row := connection.execute(following).first()):
            return
        bundle, found = _unpacked(row.record), []
        while left and left[-1] <= row.id:
            if (number := left.pop()) in bundle:
                found.append(number)
        if found:
            yield row.id, bundle, found


def _packed(windows: Mapping[int, bytes]) -> bytes:
    record: bytes = _zstd.compress(msgpack.encode(windows), level=1)
    return record


def _unpacked(record: bytes) -> dict[int, bytes]:
    return _BUNDLES.decode(_zstd.decompress(record))
