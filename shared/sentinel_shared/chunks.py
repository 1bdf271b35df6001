"""Reads a saved log of any size in chunks, plain or gzipped, and refuses other formats with advice."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from sentinel_shared.errors import Refusal

# This size fits the processor's cache, and is below the size at which malloc maps fresh pages.
CHUNK = 120 << 10
MAX_LINE = 1 << 20  # a longer line is read in pieces

_NOT_TEXT = {
    (b"\xff\xfe", b"\xfe\xff"): "it is UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`",
    (b"LPKSHHRH",): "it is a binary journal; pipe it through `journalctl -o json --file`",
    (b"\xfd7zXZ",): "it is compressed with xz; pipe it through `xzcat`",
    (b"\x28\xb5\x2f\xfd",): "it is compressed with zstd; pipe it through `zstdcat`",
    (b"BZh9", b"BZh1"): "it is compressed with bzip2; pipe it through `bzcat`",
    (b"PK\x03\x04",): "it is a zip archive or an office document; unpack it, or save it as text",
    (b"%PDF-",): "it is a PDF; save it as text",
    (b"\x1f\x8b",): "it is compressed twice; pipe it through `zcat`",
}


class CutShort(Exception):
    """The compressed data is damaged. All lines before the damage have been returned."""


def open_log(path: str) -> io.BufferedReader:
    """`-` is standard input."""
    return open(sys.stdin.fileno(), "rb", closefd=False) if path == "-" else Path(path).open("rb")


def chunks(file: io.BufferedReader) -> Iterator[bytes]:
    stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    try:
        chunk = stream.read1(CHUNK)
        for starts, advice in _NOT_TEXT.items():
            if chunk.startswith(starts):
                raise Refusal(advice)
        while chunk:
            yield chunk
            chunk = stream.read1(CHUNK)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise CutShort(str(error)) from None
