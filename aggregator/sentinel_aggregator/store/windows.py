"""Reads windows. Their readings are most of the cost of that, so intake leaves them unread."""

from contextlib import suppress

import msgspec
from msgspec import Raw, Struct

from sentinel_shared.findings import Finding, Window
from sentinel_shared.observations import Count, Process
from sentinel_shared.vocabulary import Origin
from sentinel_shared.wire import DECODE_ERRORS

_ABSENT = Raw()


class _Brief(Struct, forbid_unknown_fields=True, gc=False):
    """A window with its numbers left as bytes. One with any other field is read whole, to be masked whole."""

    finding: Finding
    revision: Count
    origin: Origin
    running: tuple[Process, ...] = ()
    same_class: Raw = _ABSENT
    series: Raw = _ABSENT
    before: Raw = _ABSENT
    after: Raw = _ABSENT


_BRIEFS, _WINDOWS = msgspec.msgpack.Decoder(_Brief), msgspec.msgpack.Decoder(Window)


def without_readings(raw: bytes | Raw) -> Window:
    try:
        brief = _BRIEFS.decode(raw)
    except DECODE_ERRORS:
        return _WINDOWS.decode(raw)
    return Window(brief.finding, brief.revision, brief.origin, running=brief.running)


def whole(raw: bytes | Raw) -> Window:
    """Readings that cannot be read are left out, and do not cost the finding."""
    with suppress(*DECODE_ERRORS):
        return _WINDOWS.decode(raw)
    return without_readings(raw)
