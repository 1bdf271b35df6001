"""The `[postgres]` table."""

from typing import Annotated
from urllib.parse import parse_qs, urlsplit

from msgspec import Meta

from sentinel_shared.documents import File, Strict
from sentinel_shared.durations import Duration, seconds


class Postgres(Strict, frozen=True):
    url: Annotated[str, Meta(pattern=r"\Apostgres(ql)?://[!-~]*\Z")]
    password_file: File | None = None
    # Shorter than an agent's 10 s timeout, so that the standby has taken over when the agent retries.
    lease: Duration = "8s"

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        if parts.password or "password" in parse_qs(parts.query):
            raise ValueError("`url` must hold no password, since settings are shown; use `password_file`")
        if not 2 <= seconds(self.lease) <= 300:
            raise ValueError("`lease` must be from 2s to 5m")

    def __str__(self) -> str:
        return self.url
