"""The `[paging]` table. With no destination in it, nothing is sent."""

from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from sentinel_aggregator.config.endpoints import Url, check_encrypted, check_url
from sentinel_shared.documents import File
from sentinel_shared.durations import Duration, seconds
from sentinel_shared.findings import Name
from sentinel_shared.incidents import Severity
from sentinel_shared.secrets.text import hide_secrets
from sentinel_shared.vocabulary import Action

OWN_LABELS = frozenset({"alertname", "incident", "cluster", "severity", "origin", "kind", "node", "subject"})

LabelName = Annotated[str, Meta(pattern=r"\A[a-zA-Z][a-zA-Z0-9_]*\Z")]


class Destination(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    url: Url
    # It holds the whole value of the Authorization header.
    authorization_file: File | None = None
    # Lets a secret in `authorization_file` or `url` cross a network unencrypted.
    allow_cleartext: bool = False
    # Many sites send all alerts to one pager, so a job's own errors go out only where they are asked for.
    at_least: Severity = Severity.TICKET
    timeout: Duration = "10s"

    def __post_init__(self) -> None:
        check_url(self.url, "authorization_file")
        if self.authorization_file:
            check_encrypted(self.url, "authorization_file", self.allow_cleartext)
        if hide_secrets(self.url) != self.url:
            check_encrypted(self.url, "url", self.allow_cleartext)
        if not seconds(self.timeout):
            raise ValueError("`timeout` must be more than zero")


class Alertmanager(Destination, frozen=True, kw_only=True):
    labels: dict[LabelName, str] = {}
    # An Alertmanager forgets its alerts when it restarts.
    repost: Duration = "1m"

    def __post_init__(self) -> None:
        super().__post_init__()
        if taken := OWN_LABELS & self.labels.keys():
            raise ValueError(f"every alert has its own label `{min(taken)}`; choose another name")
        if not 1 <= seconds(self.repost) <= 600:
            raise ValueError("`repost` must be from 1s to 10m")


class Webhook(Destination, frozen=True, kw_only=True):
    secret_file: File

    def __post_init__(self) -> None:
        super().__post_init__()
        # Many receivers take the address itself as the credential, and its form does not show that.
        parts = urlsplit(self.url)
        if parts.path.strip("/") or parts.query:
            check_encrypted(self.url, "url", self.allow_cleartext)


class Paging(Struct, frozen=True, forbid_unknown_fields=True):
    alertmanagers: dict[Name, Alertmanager] = {}
    webhooks: dict[Name, Webhook] = {}
    # A rack's nodes report within a poll or a heartbeat of each other, and then become one incident.
    hold: Duration = "20s"
    # In place of the incident's own severity. A class wins over an action.
    classes: dict[Name, Severity] = {}
    actions: dict[Action, Severity] = {}
    simulated: bool = False

    def __post_init__(self) -> None:
        if twice := self.alertmanagers.keys() & self.webhooks.keys():
            raise ValueError(f"`{min(twice)}` names both an Alertmanager and a webhook")

    @property
    def destinations(self) -> dict[str, Alertmanager | Webhook]:
        return {**self.alertmanagers, **self.webhooks}
