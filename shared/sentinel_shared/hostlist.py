"""Node names, and Slurm-style lists of them such as `gpu[001-004,009],login1`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, islice, product
from math import prod
from typing import Annotated

from msgspec import Meta

from sentinel_shared.errors import Refusal

NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}"
MAX_NODES = 65_536

NodeName = Annotated[str, Meta(pattern=rf"\A{NAME}\Z")]


def node_name(text: str) -> str:
    if not re.fullmatch(NAME, text):
        raise Refusal(f"{text[:80]!r} is not a node name: use letters, digits, `.`, `_` and `-`")
    return text


def expand(hostlist: str) -> list[str]:
    parts = re.findall(r"(?:[^,\s\[]|\[[^\]]*\]?)+", hostlist)
    names = list(islice((node_name(name) for part in parts for name in _expand(part)), MAX_NODES + 1))
    _limit(len(names))
    return list(dict.fromkeys(names))


def _expand(part: str) -> Iterator[str]:
    # The pieces alternate between plain text and the contents of brackets.
    pieces = re.split(r"\[([^\[\]]*)\]", part)
    brackets = [[_span(span) for span in piece.split(",")] for piece in pieces[1::2]]
    _limit(prod(sum(len(numbers) for numbers, _ in spans) for spans in brackets))
    choices = [[piece] for piece in pieces]
    choices[1::2] = (
        [f"{number:0{width}}" for numbers, width in spans for number in numbers] for spans in brackets
    )
    return map("".join, product(*choices))


def _span(text: str) -> tuple[range, int]:
    """Returns a range's numbers, and the width that they are padded to."""
    ends = re.fullmatch(r"\s*([0-9]{1,9})(?:-([0-9]{1,9}))?\s*", text)
    if not ends or int(ends[2] or ends[1]) < int(ends[1]):
        raise Refusal(f"{text[:40]!r} is not a range; write it like gpu[001-004,009]")
    return range(int(ends[1]), int(ends[2] or ends[1]) + 1), len(ends[1])


def _limit(count: int) -> None:
    if count > MAX_NODES:
        raise Refusal(f"the host list names more than {MAX_NODES:,} nodes")


def compress(names: Iterable[str]) -> str:
    numbers: dict[tuple[str, int], list[int]] = defaultdict(list)
    for name in set(names):
        stem = name[: max(len(name.rstrip("0123456789")), len(name) - 9)]
        numbers[stem, len(name) - len(stem)].append(int(name[len(stem) :] or 0))
    parts = []
    for (stem, width), listed in sorted(numbers.items()):
        spans = []
        for _, pairs in groupby(enumerate(sorted(listed)), lambda pair: pair[1] - pair[0]):
            run = [f"{number:0{width}}" for _, number in pairs]
            spans.append(run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}")
        parts.append(f"{stem}[{','.join(spans)}]" if len(listed) > 1 else stem + spans[0] * bool(width))
    return ",".join(parts)
