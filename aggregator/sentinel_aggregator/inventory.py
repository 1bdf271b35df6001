"""Reads a site's inventory: a CSV file with a `node` column, and a column for each label."""

import csv
import io
from pathlib import Path

from sentinel_shared import hostlist
from sentinel_shared.documents import read_text
from sentinel_shared.errors import Refusal

Inventory = dict[str, dict[str, str]]


def read_inventory(path: Path) -> Inventory:
    try:
        return _labels(*_table(read_text(path)))
    except (csv.Error, ValueError) as error:
        raise Refusal(f"{path}: {error}") from None


def _table(text: str) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header, wherever it is and whichever separator it uses, and the numbered rows below it."""
    for separator in ",;\t":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        for position, (_, row) in enumerate(rows):
            header = [cell.lower() for cell in row]
            if "node" in header and len(header) > 1:
                return header, rows[position + 1 :]
    raise ValueError("no header row with a `node` column and at least one label, such as `node,rack`")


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
