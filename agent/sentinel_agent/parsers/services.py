"""Finds the message of a service whose lines the rules read, and tells which service wrote it."""

import re

from sentinel_agent.parsers import fabric_manager
from sentinel_shared.line_schema import Writer

PROGRAMS = {
    "systemd": Writer.SYSTEMD,
    "systemd-networkd": Writer.SYSTEMD,
    "smartd": Writer.SMARTD,
    "mcelog": Writer.MCELOG,
}
# As traditional syslog and RFC 5424 name a program.
_TAG = re.compile(rf"(?<!\S)({'|'.join(PROGRAMS)})(?:(?:\[\d+\])?:| (?:\d+|-) - -) +")
_MAX_PREFIX = 400


def split(line: str) -> tuple[str, str, Writer] | None:
    """Returns the prefix, rewritten as it would be for the kernel, the message, and its writer."""
    if found := fabric_manager.split(line):
        return *found, Writer.FABRIC_MANAGER
    tag = _TAG.search(line, 0, _MAX_PREFIX)
    # After `kernel: `, a service's name is part of the kernel's own message.
    if tag and "kernel: " not in (prefix := line[: tag.start()]):
        return f"{prefix}kernel: ", line[tag.end() :], PROGRAMS[tag[1]]
    return None
