"""Keeps PostgreSQL's password and the store's records from crossing a network unencrypted."""

from collections.abc import Mapping
from typing import Any

from sentinel_shared.transport import is_loopback


def required_tls(given: Mapping[str, Any], environment: Mapping[str, str]) -> dict[str, str]:
    """Returns extra libpq options that require TLS, because libpq's default falls back to clear text."""

    def option(name: str) -> str:
        return str(given.get(name) or environment.get(f"PG{name.upper()}", ""))

    # With `sslrootcert=system`, libpq's default is already `verify-full`.
    if option("sslmode") or option("sslrootcert") == "system":
        return {}
    hosts = (option("hostaddr") or option("host")).split(",")
    local = all(not host or host.startswith(("/", "@")) or is_loopback(host) for host in hosts)
    return {} if local else {"sslmode": "require"}
