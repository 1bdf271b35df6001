"""Reads a site's inventory: a CSV file with a `node` column, and a column for each label."""

import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from sentinel_shared import hostlist
from sentinel_shared.documents import read_text
from sentinel_shared.errors import Refusal
from sentinel_shared.terminal import counted

Inventory = dict[str, dict[str, str]]

_MOST_CHARACTERS = 200


class Mismatch(Struct, frozen=True):
    """Where the inventory and the enrolled nodes differ. A misspelt name leaves a node with no rack."""

    not_enrolled: list[str]
    not_listed: list[str]
    # Maps a name in the inventory to the enrolled name that differs from it only in case or domain.
    near: dict[str, str]

    def lines(self) -> Iterator[str]:
        if self.not_enrolled:
            count = counted(len(self.not_enrolled), "name")
            yield f"No enrolled node matches {count} in the inventory: {_listed(self.not_enrolled)}."
        if self.not_listed:
            count = counted(len(self.not_listed), "enrolled node")
            yield f"The inventory has no row for {count}: {_listed(self.not_listed)}."
        for written, enrolled in list(self.near.items())[:3]:
            yield f"If the inventory's {written} is the node {enrolled}, write it as {enrolled}."


def compare(inventory: Inventory, enrolled: set[str]) -> Mismatch:
    not_enrolled, not_listed = sorted(inventory.keys() - enrolled), sorted(enrolled - inventory.keys())
    by_stem = {_stem(name): name for name in not_listed}
    near = {name: by_stem[_stem(name)] for name in not_enrolled if _stem(name) in by_stem}
    return Mismatch(not_enrolled, not_listed, near)


def _stem(name: str) -> str:
    return name.partition(".")[0].lower()


def _listed(names: Iterable[str]) -> str:
    text = hostlist.compress(names)
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}.."


def read_inventory(path: Path) -> Inventory:
    try:
        return _labels(*_table(read_text(path)))
    except (csv.Error, ValueError) as error:
        raise Refusal(f"{path}: {error}") from None


def _table(text: str) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """Finds the header row and its separator. Returns the header, and the rows below with line numbers."""
    # Each line is parsed alone, so that an unclosed quote cannot swallow the rows below it.
    lines = [line.rstrip("\n") + "\n" for line in io.StringIO(text, newline=None)]
    for separator in ",;\t":
        rows = [
            (number, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
            for number, line in enumerate(lines, 1)
        ]
        for position, (_, row) in enumerate(rows):
            header = [cell.strip().lower() for cell in row]
            if "node" in header and len(header) > 1:
                return header, [(number, _cells(number, row)) for number, row in rows[position:]][1:]
    raise ValueError("no header row with a `node` column and at least one label, such as `node,rack`")


def _cells(line: int, row: list[str]) -> list[str]:
    if row and row[-1].endswith("\n") and not row[0].startswith("#"):
        raise ValueError(f"line {line}: a quote is not closed; a cell must end on its own line")
    return [cell.strip() for cell in row]


def _labels(header: list[str], rows: list[tuple[int, list[str]]]) -> Inventory:
    if twice := next((name for name in header if name and header.count(name) > 1), None):
        raise ValueError(f"the column `{twice}` is there twice")
    inventory: Inventory = {}
    for line, row in rows:
        if not any(row) or row[0].startswith("#") or [cell.lower() for cell in row] == header:
            continue
        labels = {name: cell for name, cell in zip(header, row, strict=False) if name and cell}
        if "node" not in labels:
            raise ValueError(f"line {line}: it names no node")
        if any(row[len(header) :]):
            raise ValueError(
                f"line {line}: its cells do not fit the header; quote a host list that has commas"
            )
        try:
            nodes = hostlist.expand(labels.pop("node"))
        except Refusal as error:
            raise ValueError(f"line {line}: {error}") from None
        for node in nodes:
            known = inventory.setdefault(node, {})
            if clash := next(
                (name for name in labels if known.get(name, labels[name]) != labels[name]), None
            ):
                raise ValueError(f"line {line}: {node} already has the {clash} {known[clash]}")
            known.update(labels)
    return inventory
