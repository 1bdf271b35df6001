"""Finds the lines that matter in a saved log of any size with one keyword search, and skips the rest."""

from collections.abc import Callable, Generator, Iterable, Iterator
from functools import lru_cache
from operator import itemgetter

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from sentinel_agent.parsers import volumes
from sentinel_agent.parsers.job_log import JOB_HINTS
from sentinel_agent.parsers.kernel import KEYWORDS
from sentinel_agent.parsers.saved_log import HOST_DIVIDER, LOG_KEYWORDS
from sentinel_shared.chunks import CHUNK, MAX_LINE, CutShort
from sentinel_shared.line_schema import LineRules

_MAX_RECORD = 64 << 10
_EDGE = 1 << 10

FIXED_KEYWORDS = (*LOG_KEYWORDS, *JOB_HINTS)
_FIRST_HINT, _OF_RULE = len(LOG_KEYWORDS), -1
# The library searches for up to 64 words with SIMD, about ten times faster than for more. So the rules'
# keywords are searched in groups, unless there are so many groups that one slow pass is quicker.
_GROUP, _MAX_GROUPS = 60, 8
# A full group stops at many places that only resemble a word, so three small ones are quicker.
_SMALL_GROUP = 20
# For words with few distinct first bytes, the library picks a search that is far slower on common letters.
# These four words, which are not UTF-8, keep it from doing so.
_PADDING = [bytes([byte]) * 8 for byte in range(0xF8, 0xFC)]
_HINTS = [hint.encode() for hint in JOB_HINTS]
_DIVIDER = HOST_DIVIDER.encode()
# A line with one of these starts depends on the line above: a continuation, or a `dmesg -H` offset.
_DEPENDENT = (b" ", b"\t", b"[  +", b"[ +")
_MAY_DEPEND = frozenset(start[:1] for start in (*_DEPENDENT, _DIVIDER))

# A callback that gets each chunk, the end of its last whole line, and the offsets of its job hints.
OnChunk = Callable[[bytes, int, list[int]], None]


def _automaton(words: Iterable[bytes]) -> BytesAhoCorasick:
    return BytesAhoCorasick(list(words), MatchKind.LeftmostFirst, Implementation.DFA)


def search_for(words: Iterable[str]) -> BytesAhoCorasick:
    """Is fast for up to 60 words, and fastest if each has four letters or more."""
    return _automaton([*map(str.encode, words), *_PADDING])


_SEARCH = _automaton(word.encode() for word in FIXED_KEYWORDS)
# How syslog, the journal and `dmesg`, with an uptime or a weekday, mark a line of the kernel's.
_KERNELS = _automaton(
    [b"kernel: ", b"kern  :", *(b"\n[%c" % first for first in b" 123456789MTWFS"), *_PADDING]
)


@lru_cache(maxsize=1)
def _rule_searches(keywords: frozenset[str]) -> list[BytesAhoCorasick]:
    # A line with a keyword that contains one of the parser's is found already.
    words = sorted(word.encode() for word in keywords if not any(known in word for known in KEYWORDS))
    if len(words) > _GROUP * _MAX_GROUPS:
        return [_automaton(words)]
    size = _SMALL_GROUP if len(words) <= _GROUP else _GROUP
    return [_automaton([*words[at : at + size], *_PADDING]) for at in range(0, len(words), size)]


def _is_from_ranks(data: bytes) -> bool:
    """True for a full chunk that begins and ends in the lines of a job's ranks, with no kernel's between."""
    ranked = len(data) >= CHUNK and b"[rank" in data[:_EDGE] and b"[rank" in data[-_EDGE:]
    return ranked and not _KERNELS.find_matches_as_indexes(data)


def _hits(data: bytes, searches: list[BytesAhoCorasick]) -> list[tuple[int, int, int]]:
    """Returns the index, start and end of each match, in order. A rule's keyword has the index `_OF_RULE`."""
    hits = _SEARCH.find_matches_as_indexes(data)
    if not hits and _is_from_ranks(data):
        return hits
    more = [(_OF_RULE, *hit[1:]) for search in searches for hit in search.find_matches_as_indexes(data)]
    return sorted(hits + more, key=itemgetter(1)) if more else hits


def relevant_lines(source: Iterable[bytes], rules: LineRules, on_chunk: OnChunk) -> Iterator[str]:
    """Yields each line that has a keyword, preceded by the line that it depends on, if there is one."""
    searches = _rule_searches(frozenset([*rules.by_keyword, *volumes.KEYWORDS]))
    carried, damage = b"", None
    try:
        for chunk in source:
            data = carried + chunk
            # A web page turns spaces into no-break spaces, which would hide every keyword that has one.
            if b"\xa0" in chunk:
                data = data.replace(b"\xc2\xa0", b" ")
            cut, hints = yield from _search(data, _last_record(data), searches)
            carried = data[cut:]
            on_chunk(data, cut, hints)
    except CutShort as error:
        damage = error
    cut, hints = yield from _search(carried, len(carried), searches)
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
    data: bytes, cut: int, searches: list[BytesAhoCorasick]
) -> Generator[str, None, tuple[int, list[int]]]:
    """Yields the records that start before `cut`. Returns where the next search begins, and the hints."""
    done, hints = 0, []
    for index, hit, _ in _hits(data, searches):
        if hit < done:
            continue
        if hit >= cut:
            break
        if index >= _FIRST_HINT:
            hints.append(hit)
            continue
        start, end = data.rfind(b"\n", 0, hit) + 1, data.find(b"\n", hit)
        if end < 0:
            end = len(data)
        line = data[start:end]
        # A job can print a rule's keyword too, and that must not hide the job's own error.
        if index == _OF_RULE and any(map(line.__contains__, _HINTS)):
            hints.append(hit)
        if line[:1] not in _MAY_DEPEND:
            pass
        elif (
            line.startswith(_DEPENDENT) and (parent := _parent(data, start, done)) >= done and parent < start
        ):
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
