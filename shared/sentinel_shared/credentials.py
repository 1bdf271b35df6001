"""Key files and join tokens: what a sender needs to find the aggregator and to prove who it is."""

import base64
import os
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from sentinel_shared.documents import read_text, write_atomically
from sentinel_shared.errors import Refusal
from sentinel_shared.wire import DECODE_ERRORS, CurveKey

Endpoints = Annotated[tuple[Annotated[str, Meta(pattern=r"\Atcp://\S+:\d{1,5}\Z")], ...], Meta(min_length=1)]

LOCAL_IMPORTER = "importer.key"
_SERVICE_HOME = Path("/var/lib/sentinel-aggregator")
_TOKEN_PREFIX = "nsj1."


class Credentials(Struct, frozen=True):
    """A key file. `name` is the node that owns the key, or the importer's name."""

    name: str
    endpoints: Endpoints
    server_key: CurveKey
    public_key: CurveKey
    secret_key: CurveKey


class JoinToken(Struct, frozen=True, array_like=True):
    """A token for enrolling. It carries the aggregator's public key, so a node cannot join an impostor."""

    endpoints: Endpoints
    server_key: CurveKey
    secret: str

    def text(self) -> str:
        return _TOKEN_PREFIX + base64.urlsafe_b64encode(msgspec.msgpack.encode(self)).decode().rstrip("=")

    @classmethod
    def parse(cls, text: str) -> "JoinToken":
        packed = "".join(text.split()).strip("'\"").removeprefix(_TOKEN_PREFIX)
        try:
            return msgspec.msgpack.decode(base64.urlsafe_b64decode(packed + "=="), type=cls)
        except (ValueError, *DECODE_ERRORS):
            raise Refusal(
                "that is not a whole join token; `sentinel-aggregator tokens create` makes one"
            ) from None


def aggregator_home() -> Path:
    """Where an aggregator with no settings keeps its state. Root and the service's user share one."""
    if os.geteuid() == 0 or os.access(_SERVICE_HOME, os.W_OK):
        return _SERVICE_HOME
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "sentinel-aggregator"


def read_credentials(path: Path) -> Credentials:
    try:
        return msgspec.json.decode(read_text(path), type=Credentials)
    except DECODE_ERRORS as error:
        raise Refusal(f"{path}: not a key file: {error}") from None


def write_secret(path: Path, content: bytes) -> None:
    write_atomically(path, content, 0o600)
