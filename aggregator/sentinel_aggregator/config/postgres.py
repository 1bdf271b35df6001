"""The `[postgres]` table."""

from typing import Annotated
from urllib.parse import parse_qs, urlsplit

from msgspec import Meta, Struct

from sentinel_shared.documents import File
from sentinel_shared.durations import Duration, seconds


class Postgres(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[postgres]` table."""

    url: Annotated[str, Meta(pattern=r"\Apostgres(ql)?://[!-~]*\Z")]
    password_file: File | None = None
    # Less than the 10 s that an agent waits for an answer, so that it finds the standby at its first try.
    lease: Duration = "8s"

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        if parts.password or "password" in parse_qs(parts.query):
            raise ValueError("`url` must hold no password, since settings are shown; use `password_file`")
        if not 2 <= seconds(self.lease) <= 300:
            raise ValueError("`lease` must be from 2s to 5m")

    def __str__(self) -> str:
        return self.url
