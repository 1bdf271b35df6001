"""Takes the numbers from an error's message, works out others, and fills them into corrections.

Only numbers ever pass from a message into a correction, so a job's output cannot put words in a command.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from sentinel_shared.failures import Correction
from sentinel_shared.patterns import search

Number = int | float

PLACEHOLDER = re.compile(r"\{([a-z_]+)\}")
CALL = re.compile(r"([a-z_]+)\(([a-z_]+)(?:, *([a-z_]+))?\)")

_NUMBER = re.compile(r"[0-9]{1,15}(?:\.[0-9]{1,9})?")
_MAX_DIVIDED = 4096


def _divisors(number: Number) -> list[int]:
    whole = int(number) if number <= _MAX_DIVIDED else 0
    return [divisor for divisor in range(1, whole + 1) if whole % divisor == 0]


def _share(part: Number, whole: Number) -> float | None:
    """The ratio rounded down, less 0.01 of margin, since the figures are rounded and free memory varies."""
    hundredths = math.floor(100 * part / whole) - 1 if whole else 0
    return hundredths / 100 if 5 <= hundredths < 100 else None


# Each function with its number of arguments. A function returns None if it has no useful answer.
FUNCTIONS: dict[str, tuple[int, Callable[..., Number | str | None]]] = {
    "divisors": (1, lambda number: ", ".join(map(str, _divisors(number))) or None),
    "largest_divisor": (2, lambda of, most: max((one for one in _divisors(of) if one <= most), default=None)),
    "half": (1, lambda number: int(number) // 2 or None),
    "tenth": (1, lambda number: number / 10),
    "share": (2, _share),
}


def read_numbers(patterns: Iterable[str], texts: Sequence[str]) -> dict[str, Number]:
    numbers: dict[str, Number] = {}
    for pattern in patterns:
        found = next(filter(None, (search(pattern, text) for text in texts)), {})
        for name, digits in found.items():
            if _NUMBER.fullmatch(digits):
                value = float(digits)
                numbers.setdefault(name, int(value) if value.is_integer() else value)
    return numbers


def derive(calls: Mapping[str, str], numbers: Mapping[str, Number]) -> dict[str, Number | str]:
    values: dict[str, Number | str] = dict(numbers)
    for name, call in calls.items():
        function, *arguments = re.findall("[a-z_]+", call)
        if all(argument in numbers for argument in arguments):
            value = FUNCTIONS[function][1](*(numbers[argument] for argument in arguments))
            if value is not None:
                values[name] = value
    return values


def placeholders(correction: Correction) -> set[str]:
    texts = [correction.text, *correction.flags.values(), *correction.environment.values()]
    return {name for text in texts for name in PLACEHOLDER.findall(text or "")}


def fill(corrections: Iterable[Correction], values: Mapping[str, Number | str]) -> Iterator[Correction]:
    def filled(text: str) -> str:
        return PLACEHOLDER.sub(lambda found: str(values[found[1]]), text)

    for one in corrections:
        if placeholders(one) <= values.keys():
            yield replace(
                one,
                text=filled(one.text),
                flags={flag: value and filled(value) for flag, value in one.flags.items()},
                environment={name: filled(value) for name, value in one.environment.items()},
            )
