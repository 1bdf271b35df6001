"""Finds the lines that matter in a saved log of any size with one keyword search, and skips the rest."""

import io
from collections.abc import Callable, Generator, Iterator
from functools import lru_cache

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from sentinel_agent.parsers.kernel import KEYWORDS, LineRules
from sentinel_agent.parsers.saved_log import HOST_DIVIDER, LOG_KEYWORDS
from sentinel_shared.chunks import MAX_LINE, CutShort, chunks

_MAX_RECORD = 64 << 10

# Searching for every phrase of the workload rules is ten times slower, so that is done only near one of
# these hints. Every traceback, line of vLLM's and error of CUDA's or NCCL's has one.
_JOB_HINTS = (
    *("Error: ", "Traceback (", ", line ", ".py:", "CUDA", "NCCL"),
    *("what():", "Segmentation fault", "kill event"),
)
_DIVIDER = HOST_DIVIDER.encode()
# A line with one of these starts depends on the line above: a continuation, or a `dmesg -H` offset.
_DEPENDENT = (b" ", b"\t", b"[  +", b"[ +")

# A callback that gets each chunk, the end of its last whole line, and the offsets of its job hints.
OnChunk = Callable[[bytes, int, list[int]], None]


@lru_cache(maxsize=4)
def _automaton(keywords: tuple[str, ...]) -> tuple[BytesAhoCorasick, int]:
    """Returns one search for all keywords and job hints, and the index of the first hint."""
    own = [word for word in keywords if not any(known in word for known in KEYWORDS)]
    # Matches do not overlap, so a keyword that begins inside a hint is also listed with the hint's start.
    overlaps = [
        hint[:at] + word
        for word in own
        for hint in _JOB_HINTS
        for at in range(1, len(hint))
        if word.startswith(hint[at:]) or hint.startswith(word, at)
    ]
    words = [word.encode() for word in (*LOG_KEYWORDS, *own, *overlaps, *_JOB_HINTS)]
    return BytesAhoCorasick(words, MatchKind.LeftmostFirst, Implementation.DFA), len(words) - len(_JOB_HINTS)


def relevant_lines(file: io.BufferedReader, rules: LineRules, on_chunk: OnChunk) -> Iterator[str]:
    """Yields each line that has a keyword, preceded by the line that it depends on, if there is one."""
    automaton = _automaton(tuple(rule.keyword for rule in rules.values()))
    carried, damage = b"", None
    try:
        for chunk in chunks(file):
            data = carried + chunk
            cut, hints = yield from _search(data, _last_record(data), *automaton)
            carried = data[cut:]
            on_chunk(data, cut, hints)
    except CutShort as error:
        damage = error
    cut, hints = yield from _search(carried, len(carried), *automaton)
    on_chunk(carried, cut, hints)
    if damage:
        raise damage


def _last_record(data: bytes) -> int:
    """Returns where the last record starts. That record may continue in the next chunk."""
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


def _search(
    data: bytes, cut: int, automaton: BytesAhoCorasick, first_hint: int
) -> Generator[str, None, tuple[int, list[int]]]:
    """Yields the records that start before `cut`. Returns where the next search begins, and the hints."""
    done, hints = 0, []
    for index, hit, _ in automaton.find_matches_as_indexes(data):
        if hit < done:
            continue
        if hit >= cut:
            break
        if index >= first_hint:
            hints.append(hit)
            continue
        start, end = data.rfind(b"\n", 0, hit) + 1, _end(data, hit)
        line = data[start:end]
        # A job can print a rule's keyword too, and that must not hide the job's own error.
        if index >= len(LOG_KEYWORDS) and any(hint.encode() in line for hint in _JOB_HINTS):
            hints.append(hit)
        if line.startswith(_DEPENDENT) and (parent := _parent(data, start, done)) >= done and parent < start:
            heading = data[parent : _end(data, parent)]
            if heading.strip(b"\xef\xbb\xbf\r") == b"{" and (closing := data.find(b"\n}", hit)) > 0:
                line, end = b" ".join(data[parent : closing + 2].splitlines()), closing + 2
            else:
                yield heading.decode(errors="replace")
        elif line.startswith(_DIVIDER):
            # A heading of hosts counts only if a second divider closes it.
            hosts = _end(data, end + 1)
            if not data.startswith(_DIVIDER, hosts + 1):
                done = end
                continue
            line, end = line.rstrip() + data[end + 1 : hosts], _end(data, hosts + 1)
        done = end
        yield line.decode(errors="replace")
    return max(done, cut), hints


def _end(data: bytes, position: int) -> int:
    end = data.find(b"\n", position)
    return len(data) if end < 0 else end
