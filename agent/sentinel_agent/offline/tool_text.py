"""Keeps the text in which the output of tools is looked for: a small file whole, and parts of a large one."""

from collections.abc import Iterable

from sentinel_agent.sources.saved import search_for
from sentinel_shared.errors import Refusal

MAX_TEXT = 8 << 20
# In bytes: how much is kept on each side of a hint.
_AROUND = 16 << 10


class ToolText:
    def __init__(self, hints: Iterable[str]) -> None:
        self._hints = hints
        self._kept = bytearray()
        self._large = False
        # The latest chunk, how much of it has been kept or passed, and how much of the next is to be kept.
        self._before, self._done, self._until = memoryview(b""), 0, 0

    def add(self, data: bytes, end: int) -> None:
        """Takes the whole lines in `data[:end]`."""
        lines: bytes | bytearray = data
        if not self._large:
            self._kept += memoryview(data)[:end]
            if len(self._kept) <= MAX_TEXT:
                return
            self._large, self._search = True, search_for(self._hints)
            lines, end, self._kept = self._kept, len(self._kept), bytearray()
        if len(self._kept) <= MAX_TEXT:
            self._keep_near_hints(lines, end)

    def text(self) -> str:
        if len(self._kept) > MAX_TEXT:
            raise Refusal(
                f"over {MAX_TEXT >> 20} MiB of it looks like the output of tools, such as nvidia-smi's, "
                "and that was not judged; scan it in smaller files"
            )
        return self._kept.decode(errors="replace")

    def _keep_near_hints(self, data: bytes | bytearray, end: int) -> None:
        hints = [at for _, at, _ in self._search.find_matches_as_indexes(data) if at < end]
        if hints and hints[0] < _AROUND:
            skipped = bytes(self._before[self._done :])
            self._kept += skipped[_line_start(skipped, len(skipped) - _AROUND) :]
        spans = [(0, self._until)] * (self._until > 0) + [(at - _AROUND, at + _AROUND) for at in hints]
        done = until = 0
        for start, until in spans:
            if done < min(until, end):
                stop = data.find(b"\n", until, end) + 1 or end
                self._kept += data[_line_start(data, start) if start > done else done : stop]
                done = stop
        self._before, self._done, self._until = memoryview(data)[:end], done, until - end


def _line_start(data: bytes | bytearray, at: int) -> int:
    return data.rfind(b"\n", 0, max(at, 0)) + 1
