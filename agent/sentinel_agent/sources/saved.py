"""Finds the few lines that matter in a saved log of any size, at the speed of a search."""

import gzip
import io
import zlib
from collections.abc import Callable, Generator, Iterator

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from sentinel_agent.parsers.saved_log import LOG_KEYWORDS, RULE
from sentinel_shared.errors import Refusal

# Fits the processor's cache, and stays under the size at which malloc maps fresh pages for each read.
CHUNK = 120 << 10
MAX_LINE = 1 << 20  # a longer line is read in pieces
_MAX_RECORD = 64 << 10

_SEARCH = BytesAhoCorasick(
    [word.encode() for word in LOG_KEYWORDS], MatchKind.LeftmostFirst, Implementation.DFA
)
_RULE = RULE.encode()
# A line that starts so belongs to the one above: a continuation, or a relative time from `dmesg -H`.
_DEPENDENT = (b" ", b"\t", b"[  +", b"[ +")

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
    """The compressed data is damaged. All lines before the damage have been given."""


def relevant_lines(file: io.BufferedReader, progress: Callable[[], None]) -> Iterator[str]:
    """Lines with a keyword, each after the line that it depends on, if any."""
    stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    carried = b""
    try:
        chunk = stream.read1(CHUNK)
        for starts, advice in _NOT_TEXT.items():
            if chunk.startswith(starts):
                raise Refusal(advice)
        while chunk:
            data = carried + chunk
            cut = yield from _search(data, _last_record(data))
            carried = data[cut:]
            progress()
            chunk = stream.read1(CHUNK)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        yield from _search(carried, len(carried))
        raise CutShort(str(error)) from None
    yield from _search(carried, len(carried))


def _last_record(data: bytes) -> int:
    """Where the last record starts. It may go on in the next chunk, so it is carried over."""
    end = data.rfind(b"\n") + 1
    if len(data) - end > MAX_LINE:
        return max(data.rfind(b"\r"), data.rfind(b"\0"), len(data) - _MAX_RECORD)
    start = end
    for _ in range(2):  # a heading of hosts takes two lines more than its first
        start = data.rfind(b"\n", 0, max(start - 1, 0)) + 1
    start = _parent(data, start, 0)
    return start if end - start < _MAX_RECORD else end


def _parent(data: bytes, start: int, floor: int) -> int:
    floor = max(floor, start - _MAX_RECORD)
    while start > floor and data.startswith(_DEPENDENT, start):
        start = data.rfind(b"\n", 0, start - 1) + 1
    return start


def _search(data: bytes, cut: int) -> Generator[str, None, int]:
    """Gives the records that start before `cut`, and returns where the next search must begin."""
    done = 0
    for _, hit, _ in _SEARCH.find_matches_as_indexes(data):
        if hit < done:
            continue
        if hit >= cut:
            break
        start, end = data.rfind(b"\n", 0, hit) + 1, _end(data, hit)
        line = data[start:end]
        if line.startswith(_DEPENDENT) and (parent := _parent(data, start, done)) >= done and parent < start:
            heading = data[parent : _end(data, parent)]
            if heading.strip(b"\xef\xbb\xbf\r") == b"{" and (closing := data.find(b"\n}", hit)) > 0:
                line, end = b" ".join(data[parent : closing + 2].splitlines()), closing + 2
            else:
                yield heading.decode(errors="replace")
        elif line.startswith(_RULE):
            # A heading of hosts counts only if a second rule closes it.
            hosts = _end(data, end + 1)
            if not data.startswith(_RULE, hosts + 1):
                done = end
                continue
            line, end = line.rstrip() + data[end + 1 : hosts], _end(data, hosts + 1)
        done = end
        yield line.decode(errors="replace")
    return max(done, cut)


def _end(data: bytes, position: int) -> int:
    end = data.find(b"\n", position)
    return len(data) if end < 0 else end
