"""The aggregator's settings. With no file, it runs on loopback with the defaults here."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field

from sentinel_aggregator.knowledge.settings import Knowledge
from sentinel_aggregator.paging.settings import Paging
from sentinel_aggregator.repair.settings import Cluster
from sentinel_aggregator.store.engines import Postgres
from sentinel_aggregator.synthesis.settings import Model
from sentinel_shared.credentials import aggregator_home
from sentinel_shared.documents import File, read_toml
from sentinel_shared.durations import Duration
from sentinel_shared.hostlist import NodeName

DEFAULT_FILE = Path("/etc/node-sentinel/aggregator.toml")
LOOPBACK = frozenset({"127.0.0.1", "::1", "localhost"})

Endpoint = Annotated[str, Meta(pattern=r"\Atcp://\S+:\d{1,5}\Z")]


class Web(Struct, frozen=True, forbid_unknown_fields=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535)] = 7431
    # The address that people use, as in https://sentinel.example.org. Alerts link to it.
    url: Annotated[str, Meta(pattern=r"\Ahttps?://[^/\s@]+/?\Z")] | None = None
    tls_certificate: File | None = None
    tls_key: File | None = None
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
    state: File = field(default_factory=lambda: File(str(aggregator_home())))
    listen: Endpoint = "tcp://127.0.0.1:7430"
    # Where agents reach this aggregator, if that is not where it listens. It goes into tokens and keys.
    advertise: tuple[Endpoint, ...] = ()
    rules: File | None = None
    inventory: File | None = None
    keep_superseded: Duration = "7d"
    postgres: Postgres | None = None
    web: Web = field(default_factory=Web)
    paging: Paging = field(default_factory=Paging)
    knowledge: Knowledge = field(default_factory=Knowledge)
    model: Model = field(default_factory=Model)
    clusters: dict[NodeName, Cluster] = {}

    def __post_init__(self) -> None:
        if lacking := [name for name, one in self.clusters.items() if one.acts and not one.scheduler]:
            raise ValueError(f"`clusters.{lacking[0]}` may act, so it needs a table `slurm` or `kubernetes`")

    @property
    def home(self) -> Path:
        return Path(self.state)


def load(path: Path | None) -> Settings:
    if path is None and not DEFAULT_FILE.exists():
        return Settings()
    return read_toml(path or DEFAULT_FILE, Settings)
