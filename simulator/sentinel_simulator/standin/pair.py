"""An active and a standby aggregator on one PostgreSQL database."""

import json
import shutil
from pathlib import Path

from sentinel_aggregator.app import settings
from sentinel_aggregator.auth import enrolment
from sentinel_simulator.standin.processes import Aggregator


def pair(folder: Path, url: str, lease: str | None = None, more: str = "") -> tuple[Aggregator, Aggregator]:
    """Configures both aggregators to advertise both addresses, and starts neither."""
    table = f'{more}\n[postgres]\nurl = "{url}"\n' + (f'lease = "{lease}"' if lease else "")
    first, second = (Aggregator(folder / name, table) for name in ("first", "second"))
    for one in (first, second):
        advertised = json.dumps([first.endpoint, second.endpoint])
        one.config.write_text(f"advertise = {advertised}\n{one.config.read_text()}")
        one.state.mkdir(mode=0o700)
    enrolment.server_keys(settings.load(first.config))
    shutil.copy(first.state / "server.key", second.state)
    return first, second
