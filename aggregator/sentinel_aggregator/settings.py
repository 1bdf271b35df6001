"""The aggregator's settings. With no file, it runs on loopback with the defaults here."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from sentinel_shared.credentials import aggregator_home
from sentinel_shared.documents import read_toml
from sentinel_shared.durations import Duration

DEFAULT_FILE = Path("/etc/node-sentinel/aggregator.toml")
LOOPBACK = frozenset({"127.0.0.1", "::1", "localhost"})

Endpoint = Annotated[str, Meta(pattern=r"\Atcp://\S+:\d{1,5}\Z")]


class Web(Struct, frozen=True, forbid_unknown_fields=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535)] = 7431
    # The address that people use, as in https://sentinel.example.org. Alerts link to it.
    url: Annotated[str, Meta(pattern=r"\Ahttps?://[^/\s@]+/?\Z")] | None = None
    tls_certificate: str | None = None
    tls_key: str | None = None
    # Demand a login on loopback too, as on a machine that others share.
    login: bool = False

    def __post_init__(self) -> None:
        if bool(self.tls_certificate) != bool(self.tls_key):
            raise ValueError("`tls_certificate` and `tls_key` go together")
        if self.host not in LOOPBACK and not (self.url or "").startswith("https://"):
            raise ValueError(
                "beyond loopback, tokens need TLS: set `url` to an https address, "
                "served by `tls_certificate` or by a proxy"
            )

    @property
    def address(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return (self.url or f"{'https' if self.tls_key else 'http'}://{host}:{self.port}").rstrip("/")

    @property
    def names(self) -> set[str | None]:
        return {*LOOPBACK, self.host, urlsplit(self.address).hostname}

    @property
    def needs_login(self) -> bool:
        """Also on loopback if there is an outside address, since a proxy then brings others here."""
        return self.login or not self.names <= LOOPBACK


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    state: str = field(default_factory=lambda: str(aggregator_home()))
    listen: Endpoint = "tcp://127.0.0.1:7430"
    # Where agents reach this aggregator, if that is not where it listens. It goes into tokens and keys.
    advertise: tuple[Endpoint, ...] = ()
    rules: str | None = None
    inventory: str | None = None
    keep_superseded: Duration = "7d"
    web: Web = field(default_factory=Web)

    @property
    def home(self) -> Path:
        return Path(self.state)


def load(path: Path | None) -> Settings:
    """Paths in the file are relative to the file, never to the working directory."""
    if path is None and not DEFAULT_FILE.exists():
        return Settings()
    path = path or DEFAULT_FILE
    return _anchored(read_toml(path, Settings), path.absolute().parent)


def _anchored(settings: Settings, folder: Path) -> Settings:
    def anchor(name: str | None) -> str | None:
        return name and str(folder / Path(name).expanduser())

    web = replace(
        settings.web,
        tls_certificate=anchor(settings.web.tls_certificate),
        tls_key=anchor(settings.web.tls_key),
    )
    return replace(
        settings,
        web=web,
        state=anchor(settings.state),
        rules=anchor(settings.rules),
        inventory=anchor(settings.inventory),
    )
