"""Reads text and TOML with errors that name the file, field and cause, and writes files atomically."""

import copy
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from sentinel_shared.errors import Refusal

T = TypeVar("T")

MAX_BYTES = 8 << 20
_KEYS_TRIED = 256


class File(str):
    """A path in a settings file. It is relative to that file, never to the working directory."""


def read_text(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise Refusal(f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Refusal(f"{path}: not UTF-8 text (at byte {error.start}); save it as UTF-8") from None


def write_atomically(path: Path, content: bytes, mode: int) -> None:
    """Replaces the file in one step, so that a reader or a crash finds either the old or the new content."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, mode)
        with os.fdopen(fd, "wb") as file:
            os.fchmod(fd, mode)
            file.write(content)
            file.flush()
            os.fsync(fd)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def pasted(text: str, tabs: bool) -> str:
    """Names a hard-to-see character or fence that pasting from a web page or a chat left in the file."""
    signs = {"^```": "a Markdown fence", "\u00a0": "a no-break space", "\r.": "a lone carriage return"}
    signs |= {"^ *\t": "a tab in its indentation"} if tabs else {}
    for number, line in enumerate(text.split("\n"), 1):
        if sign := next((name for form, name in signs.items() if re.search(form, line)), None):
            return f"; line {number} has {sign}"
    return ""


def read_toml(path: Path, shape: type[T]) -> T:
    text = read_text(path)
    try:
        content = msgspec.toml.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Refusal(f"{path}: not valid TOML: {error}{pasted(text, tabs=False)}") from None

    def beside(_: type, name: object) -> File:
        if not isinstance(name, str) or not name:
            raise ValueError("expected a path")
        return File(path.absolute().parent / os.path.expanduser(name))  # noqa: PTH111

    return typed(content, shape, str(path), beside)


def typed(content: object, shape: type[T], where: str, hook: Callable[[type, Any], Any] | None = None) -> T:
    try:
        return msgspec.convert(content, shape, dec_hook=hook)
    except msgspec.ValidationError as error:
        cause, _, field = str(error).partition(" - at `$")
        field = _with_keys(field, content, partial(_fails_alike, shape=shape, hook=hook, error=error))
        cause = re.sub(
            r"^Object (contains|missing)", lambda m: "has an" if m[1] == "contains" else "lacks the", cause
        )
        if "[smhd]" in cause:
            cause = "expected a span of time, such as 90s, 10m, 24h or 30d"
        raise Refusal(": ".join(filter(None, [where, field.strip(".`"), cause]))) from None


def _with_keys(field: str, content: Any, fails: Callable[[object], bool]) -> str:
    """msgspec writes `[...]` for a key that the user chose. This finds each, by trying the entries alone."""
    path, found, rest = field.partition("[...]")
    named, table = "", (whole := copy.deepcopy(content) if found else None)
    while found:
        for name in filter(None, path.split(".")):
            table = table.get(name) if isinstance(table, dict) else None
        if not isinstance(table, dict):
            break
        for key, value in list(table.items())[:_KEYS_TRIED]:
            table.clear()
            table[key] = value
            if fails(whole):
                break
        else:
            break
        named, table = f"{named}{path}.{key}", value
        path, found, rest = rest.partition("[...]")
    return named + path + found + rest


def _fails_alike(
    content: object, shape: type, hook: Callable[[type, Any], Any] | None, error: Exception
) -> bool:
    try:
        msgspec.convert(content, shape, dec_hook=hook)
    except msgspec.ValidationError as other:
        return str(other) == str(error)
    return False


class Strict(Struct, frozen=True, forbid_unknown_fields=True):
    """A misspelt key is an error, never a silent default."""
