"""Parses the date formats that logs use, and records whether each gave a zone and a year."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from sentinel_shared.observations import Dating

_TIME = r"\d\d?:\d\d:\d\d"
_MONTH = r"(?:[^\W\d_]{3,9}\.?|\d\d?[月월])"
# Three groups: the date with its whole seconds, their fraction, and what follows (a zone or a year).
FORMS = (
    rf"(\d{{4}}-\d\d-\d\d[T ]{_TIME})(?:[.,](\d+))?(Z| ?[+-]\d\d:?\d\d| [A-Z]{{2,4}}T\b| UTC\b| [+-]\d\d\b)?",
    rf"(?<!\w)({_MONTH} +\d\d? +{_TIME})(?:\.(\d+))?( \d{{4}}(?=\]| ))?",
    r"(?<![\w.,])(\d{10})\.(\d{6})()(?= )",
)

_MONTHS = (
    "jan janv ene gen sty led tammi янв січ oca",
    "feb fév févr fev lut úno helmi фев лют şub",
    "mar mär mars mrt bře maalis már márc мар бер",
    "apr avr avril abr kwi dub huhti ápr апр кві nis",
    "may mai mag mei maj kvě touko máj мая май тра",
    "jun juin giu cze čen kesä jún июн чер haz",
    "jul juil lug lip čec heinä júl июл лип tem",
    "aug août ago sie srp elo авг сер ağu",
    "sep sept set wrz zář syys szept сен вер eyl",
    "oct okt ott out paź říj loka окт жов eki",
    "nov lis marras ноя лис kas",
    "dec déc dez des dic gru pro joulu дек гру ara",
)
_NUMBERS = {name: number for number, names in enumerate(_MONTHS, 1) for name in names.split()}


@lru_cache(maxsize=4096)
def read_date(date: str, suffix: str, now: float) -> tuple[float, Dating] | None:
    """Returns None for a date that does not exist, or a month name in an unknown language."""
    try:
        moment, dating = _read(date, suffix.strip(), now)
    except (ValueError, KeyError):
        return None
    return (moment, dating) if 0 <= moment < 9e9 else None


def _read(date: str, suffix: str, now: float) -> tuple[float, Dating]:
    if date.isdecimal():
        return float(date), Dating.UTC
    if date[4] == "-":
        zone = "Z" if suffix in ("UTC", "GMT") else suffix if suffix[:1] in "Z+-" else ""
        return datetime.fromisoformat(date + (zone or "Z")).timestamp(), Dating.UTC if zone else Dating.LOCAL
    name, day, hour, minute, second = re.split(r"[ :]+", date)
    name = name.rstrip(".").lower()
    month = int(name[:-1]) if name[0].isdecimal() else _NUMBERS.get(name) or _NUMBERS[name[:3]]
    rest = month, int(day), int(hour), int(minute), int(second)
    if suffix:
        return datetime(int(suffix), *rest, tzinfo=UTC).timestamp(), Dating.LOCAL
    # The log's zone can be up to 14 hours ahead of UTC.
    latest = datetime.fromtimestamp(now, UTC) + timedelta(days=1)
    year = latest.year - (rest[:2] > (latest.month, latest.day))
    if rest[:2] == (2, 29):
        year -= year % 4
    return datetime(year, *rest, tzinfo=UTC).timestamp(), Dating.YEARLESS
