"""Loads the settings file. Paging receivers add their tables here, because config/ may not import them."""

from pathlib import Path
from pkgutil import resolve_name
from types import GenericAlias
from typing import Any, cast

from msgspec import defstruct, field
from msgspec.structs import asdict

from sentinel_aggregator.config.paging import Paging
from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.paging import receivers
from sentinel_shared.documents import read_toml
from sentinel_shared.findings import Name
from sentinel_shared.local_login import SETTINGS_FILE


def settings_type() -> type[AggregatorSettings]:
    """`AggregatorSettings`, with a table under `[paging]` for each registered receiver."""
    tables: list[tuple[str, Any, Any]] = [
        (table, GenericAlias(dict, (Name, resolve_name(f"{receivers.__name__}.{where}"))), {})
        for table, where in receivers.RECEIVERS.items()
    ]
    paging = defstruct("Paging", tables, bases=(Paging,))
    fields = [("paging", paging, field(default_factory=paging))]
    return cast(type[AggregatorSettings], defstruct("Settings", fields, bases=(AggregatorSettings,)))


def load(path: Path | None) -> AggregatorSettings:
    shape = settings_type()
    loaded = read_toml(path or SETTINGS_FILE, shape) if path or SETTINGS_FILE.exists() else shape()
    # Litestar validates the settings that it passes to a route, and rejects an instance of a subclass.
    return AggregatorSettings(**asdict(loaded))
