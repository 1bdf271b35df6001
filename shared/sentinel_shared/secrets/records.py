"""Masks the secrets in all the text of a record, whatever its type, so that a new field is covered too."""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any, TypeVar

import yaml
from msgspec import Struct, inspect
from msgspec.structs import replace

from sentinel_shared.secrets.names import is_secret
from sentinel_shared.secrets.text import MASK, find_secrets, hide_secrets

T = TypeVar("T")

# These fields are never masked: identifiers, and commands and links from the site's settings and rules. None
# holds a job's output, and masking one would change what is matched, run or opened.
_EXACT = frozenset(
    {"id", "key", "node", "nodes", "cluster", "labels", "job", "jobs", "subject", "fingerprint", "signal"}
    | {"device", "uuid", "serial", "identity", "boot", "rule", "basis", "schema"}
    | {"command", "kept", "ticket", "runbook", "reference"}
    # A public key is random text, and about 1 in 500 looks as if it held a secret.
    | {"server_key", "public_key"}
)
# Fields that a model wrote. A model can repeat a secret from its prompt without the name that marked it.
_FROM_MODEL = ("reply", "answer", "suggestion", "why")
_SHORTEST_REPEATED = 6
# Titles, reasons and names repeat from one record to the next, so the result is kept for text this short.
_SHORT = 300


def masked(record: T) -> T:
    """Returns the same record if it holds no secret, and otherwise a masked copy that is still valid."""
    result: T = record if _is_clean(record) else _masked(record, None, ())
    return result


def _is_clean(record: object) -> bool:
    """Nearly every record is clean, and this walk is several times quicker than the one that copies."""
    values: list[Any] = [record]
    for value in values:
        if not value:
            continue
        kind: type = type(value)
        if kind is str and len(value) <= _SHORT:
            if not _is_clean_text(value):
                return False
        elif kind is tuple:
            values += value
        elif texts := _texts(kind):
            values.append(texts(value))
        elif _masked(value, None, ()) is not value:
            return False
    return True


@lru_cache(maxsize=4096)
def _is_clean_text(text: str) -> bool:
    return not any(find_secrets(text))


@cache
def _texts(kind: type) -> Callable[[Any], Any] | None:
    """Reads the fields of a struct that can hold text. None if its text cannot be judged field by field."""
    names = [name for name, _ in _text_fields(kind)] if issubclass(kind, Struct) else []
    return attrgetter(*names) if names and {"yaml", *_FROM_MODEL}.isdisjoint(names) else None


def _masked(value: Any, most: int | None, known: tuple[str, ...]) -> Any:
    if type(value) is str:
        hidden = hide_secrets(value)
        for secret in known:
            hidden = hidden.replace(secret, MASK)
        return value if hidden == value else hidden[:most]
    if isinstance(value, Struct):
        return _struct(value, known)
    if isinstance(value, list | tuple):
        items = [_masked(item, most, known) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else type(value)(items)
    if isinstance(value, dict):
        entries = {key: _entry(key, item, most, known) for key, item in value.items()}
        return value if all(entries[key] is item for key, item in value.items()) else entries
    return value


def _struct(record: Struct, known: tuple[str, ...]) -> Struct:
    changes = {}
    for name, most in _text_fields(type(record)):
        if old := getattr(record, name):
            repeated = _prompted(record) if name in _FROM_MODEL else ()
            new = _rule_file(old) if name == "yaml" else _masked(old, most, known + repeated)
            if new is not old:
                changes[name] = new
    return replace(record, **changes) if changes else record


def _entry(key: object, value: Any, most: int | None, known: tuple[str, ...]) -> Any:
    if key in _EXACT:
        return value
    is_option = isinstance(key, str) and (key.startswith("--") or key.isupper())
    if is_option and isinstance(value, str) and value != MASK and is_secret(str(key), value):
        return MASK
    return _masked(value, most, known)


def _prompted(record: Struct) -> tuple[str, ...]:
    """The secrets in the prompt of a call to the model, the longest first."""
    text: str = getattr(getattr(record, "prompt", None), "user", "")
    found = {text[start:end] for start, end in find_secrets(text) if end - start >= _SHORTEST_REPEATED}
    return tuple(sorted(found - {MASK}, key=lambda secret: (-len(secret), secret)))


def _rule_file(text: str) -> str:
    """YAML folds lines and doubles quotes, so its values are masked and it is written again."""
    try:
        content = yaml.safe_load(text)
    except yaml.YAMLError:
        return hide_secrets(text)
    if (hidden := masked(content)) is content:
        return text
    comments = "".join(line for line in text.splitlines(keepends=True) if line.startswith("#"))
    return comments + yaml.safe_dump(hidden, sort_keys=False, width=100)


@cache
def _text_fields(shape: type[Struct]) -> list[tuple[str, int | None]]:
    """The fields that can hold text, each with its maximum length, since a mask can outgrow its secret."""
    described = inspect.type_info(shape)
    assert isinstance(described, inspect.StructType)
    limits = {one.name: list(_limits(one.type)) for one in described.fields if one.name not in _EXACT}
    return [(name, min(filter(None, found), default=None)) for name, found in limits.items() if found]


def _is_textless(field: inspect.Field) -> bool:
    """Does not look into the structs of a field, so that a type which contains itself ends the search."""
    return field.name in _EXACT or not list(_limits(field.type, inside=True))


def _limits(kind: inspect.Type, inside: bool = False) -> Iterator[int | None]:
    """Yields the maximum length, or None, of each place in this type that can hold text."""
    match kind:
        # A name of a fixed form would be invalid with a mask in it.
        case inspect.StrType(max_length=most, pattern=form) if not form or re.search(form, MASK):
            yield most
        case inspect.StructType(fields=fields) if not inside and all(map(_is_textless, fields)):
            pass
        case inspect.StructType() | inspect.AnyType():
            yield None
        case inspect.CollectionType(item_type=inner) | inspect.DictType(value_type=inner):
            yield from _limits(inner, inside)
        case inspect.Metadata(type=inner):
            yield from _limits(inner, inside)
        case inspect.UnionType(types=several) | inspect.TupleType(item_types=several):
            for inner in several:
                yield from _limits(inner, inside)
