"""Checks the URLs of other services in the settings, and reads the secrets that go with them."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from sentinel_shared.documents import read_text
from sentinel_shared.errors import Refusal
from sentinel_shared.transport import is_cleartext

Url = Annotated[str, Meta(pattern=r"\Ahttps?://[!-~]+\Z")]


def check_url(url: str, secret_setting: str) -> None:
    parts = urlsplit(url)
    if "@" in parts.netloc:
        raise ValueError(f"`url` must hold no password, since settings are shown; use `{secret_setting}`")
    if not parts.hostname or parts.port == 0:
        raise ValueError("`url` needs a host, and a port from 1 to 65535 if it has one")


def check_encrypted(url: str, secret_setting: str, allow_cleartext: bool) -> None:
    """Refuses to send the secret of `secret_setting` to `url` unencrypted, unless the site allows it."""
    if is_cleartext(url) and not allow_cleartext:
        raise ValueError(
            f"a secret in `{secret_setting}` would cross the network unencrypted; "
            "use an https `url`, or set `allow_cleartext = true` if you trust that network"
        )


def read_secret(path: str) -> str:
    """Reads and validates a secret. An HTTP library would quote a malformed one in its error message."""
    secret = read_text(Path(path)).strip()
    if not (secret and secret.isascii() and secret.isprintable()):
        raise Refusal(f"{path}: a secret is one line of ASCII text")
    return secret
