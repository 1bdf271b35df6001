"""Loads the aggregator's settings file."""

from pathlib import Path

from sentinel_aggregator.config import settings
from sentinel_aggregator.config.settings import AggregatorSettings


def settings_type() -> type[AggregatorSettings]:
    return AggregatorSettings


def load(path: Path | None) -> AggregatorSettings:
    return settings.load(path)
