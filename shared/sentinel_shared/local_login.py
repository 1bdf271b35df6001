"""How `sentinel` finds the operator's token of an aggregator on the same host.

The state folder holds the token and a list of the aggregator's addresses. The aggregator locks the list
while it listens, because any local user can take its port while it is stopped.
"""

import fcntl
import os
import tempfile
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from sentinel_shared.credentials import aggregator_home, write_secret

SETTINGS_FILE = Path("/etc/node-sentinel/aggregator.toml")
TOKEN_FILE = "operator.token"
_ADDRESSES = "addresses"


def record_addresses(home: Path, addresses: Sequence[str]) -> None:
    """`sentinel` uses the first by default. An unchanged list is not written, since the disk may be full."""
    if _addresses(home) != list(addresses):
        write_secret(home / _ADDRESSES, "".join(f"{one}\n" for one in addresses).encode())


@contextmanager
def listening(home: Path, port: int) -> Iterator[None]:
    """Tells `sentinel` that the recorded addresses reach the aggregator. Enter it once the port is bound."""
    link = state_link(port)
    with (home / _ADDRESSES).open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        with suppress(OSError):
            link.unlink(missing_ok=True)
            link.symlink_to(home.absolute())
        try:
            yield
        finally:
            with suppress(OSError):
                link.unlink()


def state_link(port: int) -> Path:
    """A link to the state folder of an aggregator that this user runs, such as the demo."""
    return Path(tempfile.gettempdir(), f"node-sentinel-{os.geteuid()}-{port}")


def default_address() -> str | None:
    return next(iter(_addresses(_host_home())), None)


def token_file_for(url: str) -> Path | None:
    """The token's file, only if the aggregator that wrote it is the one that answers at `url`."""
    for home in _homes(urlsplit(url).port):
        # Over TLS, the certificate proves who answers.
        if url in _addresses(home) and (url.startswith("https://") or _is_listening(home)):
            return home / TOKEN_FILE
    return None


def _homes(port: int | None) -> list[Path]:
    with suppress(OSError):
        if port and state_link(port).lstat().st_uid == os.geteuid():
            return [state_link(port).readlink(), _host_home()]
    return [_host_home()]


def _host_home() -> Path:
    with suppress(OSError, ValueError, KeyError, TypeError):
        state: str = tomllib.loads(SETTINGS_FILE.read_text("utf-8-sig"))["state"]
        return SETTINGS_FILE.parent / Path(state).expanduser()
    return aggregator_home()


def _addresses(home: Path) -> list[str]:
    try:
        return (home / _ADDRESSES).read_text().split()
    except (OSError, UnicodeError):
        return []


def _is_listening(home: Path) -> bool:
    with (home / _ADDRESSES).open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
