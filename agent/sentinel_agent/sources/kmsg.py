"""Reads the kernel's ring buffer, for hosts and containers that have no journal."""

import os
import re
from collections import deque
from collections.abc import Iterator

from sentinel_agent.base.log_position import Position
from sentinel_agent.sources.clock import Moment
from sentinel_agent.sources.lines import KernelLine, LogUnavailable, OnGap

_RECORD = re.compile(rb"(\d{1,4}),(\d{1,19}),(\d{1,16})[^;]*;(.*)")
_READ_SIZE = 16384  # the device refuses a buffer that its record does not fit in
_MAX_DRIFT = 1.0


class Kmsg:
    name = "kmsg"

    def __init__(self, path: str, position: Position, now: Moment, on_gap: OnGap) -> None:
        try:
            self._fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            hint = "; reading it takes CAP_SYSLOG" if isinstance(error, PermissionError) else ""
            raise LogUnavailable(f"{path}: {error.strerror}{hint}") from None
        self._position, self._on_gap = position, on_gap
        self._records: deque[bytes] = deque()
        self._partial = b""
        self._caught_up = False
        self.behind = True
        if position.boot != now.boot:
            # On a first install, messages that the buffer has already dropped do not count as a gap.
            expected = None if position.boot is None else -1
            position.begin(now.boot)
            position.sequence = expected
        # If the journal was the source until now, skip the messages that it has already delivered.
        self._skip_until = position.uptime if position.cursor else -1.0

    def has_news(self) -> bool:
        while not self._records:
            try:
                chunk = os.read(self._fd, _READ_SIZE)
            except BlockingIOError:
                return False
            except BrokenPipeError:
                # The kernel overwrote unread records. The next sequence number shows how many.
                continue
            if not chunk:
                return False
            *whole, rest = (self._partial + chunk).split(b"\n")
            self._partial = rest[:_READ_SIZE]
            self._records.extend(whole)
        return True

    def read(self, limit: int, now: Moment) -> Iterator[KernelLine]:
        position = self._position
        for _ in range(limit):
            if not self.has_news():
                self.behind, self._caught_up, position.uptime = False, True, now.uptime
                return
            # Lines that do not match are a record's `KEY=value` metadata.
            if not (found := _RECORD.match(self._records.popleft())):
                continue
            sequence, uptime = int(found[2]), int(found[3]) / 1e6
            if position.sequence is not None and position.cursor is None:
                if sequence <= position.sequence:
                    continue
                if lost := sequence - position.sequence - 1:
                    self._on_gap(f"the kernel overwrote {lost:,} of its messages before they were read")
            if uptime <= self._skip_until and not self._caught_up:
                position.sequence = sequence
                continue
            # The kernel's log clock drifts from the agent's, so a new line gets the current time.
            if uptime > now.uptime + _MAX_DRIFT or (self._caught_up and uptime < now.uptime - _MAX_DRIFT):
                uptime = now.uptime
            position.sequence, position.cursor, position.uptime = sequence, None, uptime
            # Facility 0 is the kernel. A process wrote any other record.
            if int(found[1]) >> 3 == 0:
                at = Moment(max(now.wall - now.uptime + uptime, 0), uptime, now.boot)
                yield KernelLine(found[4].decode(errors="replace"), at)
        self.behind = True

    def close(self) -> None:
        os.close(self._fd)
