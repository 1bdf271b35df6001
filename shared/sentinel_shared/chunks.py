"""Reads a saved file of any size in chunks: decompresses it, and turns its text into UTF-8."""

import codecs
import importlib
import io
import re
import sys
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

from sentinel_shared.errors import Refusal

# This size fits the processor's cache, and is below the size at which malloc maps fresh pages.
CHUNK = 120 << 10
MAX_LINE = 1 << 20  # a longer line is read in pieces
MAX_LAYERS = 4  # of compression around one file

Chunks = Iterator[bytes]

ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
# The module that reads each format, by the format's first bytes. pzstd begins with a frame to skip.
_COMPRESSED = {
    re.compile(rb"\x1f\x8b"): "gzip",
    re.compile(rb"\xfd7zXZ"): "lzma",
    re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P)"): "bz2",
    re.compile(rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18"): ZSTD,
}
_NOT_TEXT = {
    b"LPKSHHRH": "it is a binary journal; pipe it through `journalctl -o json --file`",
    b"PK\x03\x04": "it is a zip archive or an office document; unpack it, or save it as text",
    b"%PDF-": "it is a PDF; save it as text",
    b"7z\xbc\xaf": "it is a 7z archive; unpack it first",
    b"Rar!\x1a": "it is a RAR archive; unpack it first",
    b"\x04\x22\x4d\x18": "it is compressed with LZ4; pipe it through `lz4cat`",
    b"\xff\xfe\0\0": "it is UTF-32; convert it with `iconv -f UTF-32 -t UTF-8`",
}
_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_WIDE, _NARROW = re.compile(rb"\0(?:[ -~]\0){8}"), re.compile(rb"[ -~]{40}")


class CutShort(Exception):
    """The compressed data is damaged. All lines before the damage have been returned."""


class ChunkFile(io.RawIOBase):
    """Chunks, for a library that wants a file."""

    def __init__(self, source: Chunks) -> None:
        self._source, self._rest = source, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        target, rest = memoryview(buffer), self._rest or memoryview(next(self._source, b""))
        size = min(len(target), len(rest))
        target[:size], self._rest = rest[:size], rest[size:]
        return size


def open_log(path: str) -> io.BufferedReader:
    """`-` is standard input."""
    return open(sys.stdin.fileno(), "rb", closefd=False) if path == "-" else Path(path).open("rb")


def chunks(file: io.BufferedReader) -> Chunks:
    return text(decompressed(read(file.read1)))


def read(take: Callable[[int], bytes]) -> Chunks:
    while chunk := take(CHUNK):
        yield chunk


def peek(source: Chunks, size: int) -> tuple[bytes, Chunks]:
    """Returns the first bytes, and all of the chunks again. Damage is raised only where it is reached."""
    first = b""
    try:
        while len(first) < size and (chunk := next(source, b"")):
            first += chunk
    except CutShort as error:
        source = _failing(error)
    return first[:size], chain([first] if first else [], source)


def _failing(error: Exception) -> Chunks:
    yield from ()
    raise error


def decompressed(source: Chunks, metered: Callable[[Chunks], Chunks] = iter) -> Chunks:
    """Removes each layer of compression. What comes out of a layer passes through `metered`."""
    for _ in range(MAX_LAYERS + 1):
        head, source = peek(source, 10)
        module = next((name for magic, name in _COMPRESSED.items() if magic.match(head)), None)
        if module is None:
            return source
        source = metered(_decompress(importlib.import_module(module).open(ChunkFile(source))))
    raise Refusal(f"it is compressed more than {MAX_LAYERS} times over; decompress it first")


def _decompress(stream: io.BufferedIOBase | IO[bytes]) -> Chunks:
    with stream:
        yield from undamaged(read(stream.read1))  # type: ignore[union-attr]


def undamaged(source: Chunks) -> Chunks:
    """Raises `CutShort` for a decompressor's error. Each library has several of its own, with no base."""
    try:
        yield from source
    except (CutShort, Refusal):
        raise
    except Exception as error:
        raise CutShort(str(error) or "the data ends early") from None


def text(source: Chunks) -> Chunks:
    """Yields UTF-8. PowerShell saves UTF-16, and appends it to a file of any encoding."""
    head, source = peek(source, 10)
    for start, advice in _NOT_TEXT.items():
        if head.startswith(start):
            raise Refusal(advice)
    decoder = codecs.getincrementaldecoder("utf-16")("replace") if head.startswith(_BOMS) else None
    wide = bool(decoder)
    for chunk in source:
        wide = wide or (b"\0" in chunk and b" \0" in chunk and bool(_WIDE.search(chunk)))
        if decoder and not _NARROW.search(chunk):
            chunk = decoder.decode(chunk).encode()
        elif wide:
            # Where UTF-16 is unmarked or mixed with UTF-8, its ASCII is what remains without the NULs.
            decoder, chunk = None, chunk.replace(b"\0", b"").replace(_BOMS[0], b"").replace(_BOMS[1], b"")
        if chunk:
            yield chunk
