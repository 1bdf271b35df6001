"""Calls the aggregator's HTTP API, and turns its failures into messages."""

import getpass
import os
import re
import ssl
from argparse import Namespace
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

import httpx
import msgspec

from sentinel_shared import local_login
from sentinel_shared.api import MAX_PAGE, PREFIX, Page
from sentinel_shared.documents import read_text
from sentinel_shared.errors import Refusal
from sentinel_shared.transport import is_cleartext, is_loopback

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:7431"


def _user() -> str:
    """The name to record for the host's shared token. It is empty if the user has none, as in a container."""
    try:
        return re.sub(r"[^\w.@-]", "", os.environ.get("SUDO_USER") or getpass.getuser(), flags=re.ASCII)
    except (KeyError, OSError):
        return ""


def default_url() -> str:
    return local_login.default_address() or DEFAULT_URL


def segment(name: str) -> str:
    """Makes what a person typed one part of a route's path."""
    return quote(name, safe="", errors="replace")


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username:
            return
    except ValueError:
        pass
    raise Refusal(
        "the aggregator's address must be like https://sentinel.example.org:7431, with no user name"
    )


class Connection:
    def __init__(self, arguments: Namespace) -> None:
        self.url = (arguments.url or os.environ.get("SENTINEL_URL") or default_url()).rstrip("/")
        _check_url(self.url)
        token = (
            read_text(arguments.token_file) if arguments.token_file else os.environ.get("SENTINEL_TOKEN", "")
        ).strip()
        self._local_token: Path | None = None
        if not token and not arguments.token_file:
            self._local_token = local_login.token_file_for(self.url)
            token = read_text(self._local_token).strip() if self._local_token else ""
        allowed = arguments.allow_cleartext or os.environ.get("SENTINEL_ALLOW_CLEARTEXT") == "1"
        if token and is_cleartext(self.url) and not allowed:
            raise Refusal(
                f"your token would reach {self.url} unencrypted; use an https address, or, if you "
                "trust that network, pass --allow-cleartext or set SENTINEL_ALLOW_CLEARTEXT=1"
            )
        if not (token.isascii() and token.isprintable()):
            raise Refusal(
                "that is not a token; it is one word, as `sentinel-aggregator tokens create` prints it"
            )
        self._headers = {"content-type": "application/json", "x-sentinel-user": _user()}
        if token:
            self._headers["authorization"] = f"Bearer {token}"
        # Use the system's certificate authorities, which include a site's private one.
        trust = self.url.startswith("https") and ssl.create_default_context()
        # Bypass proxies for loopback, because a proxy would carry the token over the network.
        proxied = not is_loopback(urlsplit(self.url).hostname)
        self._http = httpx.Client(timeout=30, verify=trust, trust_env=proxied)

    def get(self, shape: type[T], path: str, **query: Any) -> T:
        return self.send(shape, "GET", path, None, **query)

    def post(self, shape: type[T], path: str, body: object) -> T:
        return self.send(shape, "POST", path, body)

    def pages(self, shape: type[T], path: str, most: int, **query: Any) -> Page[T]:
        """Up to `most` items, however many pages that takes."""
        items: list[T] = []
        paged: Any = Page
        while True:
            page = self.get(
                paged[shape], path, offset=len(items), limit=min(most - len(items), MAX_PAGE), **query
            )
            items += page.items
            if page.next is None or len(items) >= most:
                return Page(items, page.next, page.total)

    def send(self, shape: type[T], method: str, path: str, body: object, **query: Any) -> T:
        try:
            return msgspec.json.decode(self.content(method, path, body, **query), type=shape)
        except msgspec.DecodeError as error:
            raise Refusal(
                f"{self.url} does not answer as this version of the aggregator does: {error}"
            ) from None

    def lines(self, path: str, **query: Any) -> list[str]:
        return self.content("GET", path, **query).decode(errors="replace").splitlines()

    def content(self, method: str, path: str, body: object = None, **query: Any) -> bytes:
        try:
            response = self._http.request(
                method,
                self.url + PREFIX + path,
                params={name: value for name, value in query.items() if value is not None},
                content=None if body is None else msgspec.json.encode(body),
                headers=self._headers,
            )
        except UnicodeError:
            raise Refusal("an argument is not valid UTF-8; check your terminal's encoding") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            advice = "name its authority in SSL_CERT_FILE" if untrusted else "start it, or set SENTINEL_URL"
            raise Refusal(f"cannot reach the aggregator at {self.url} ({error}); {advice}") from None
        if response.is_success:
            return response.content
        try:
            reason = response.json()["error"]
        except (ValueError, KeyError, TypeError):
            reason = f"{self.url} answered with HTTP {response.status_code}"
        raise Refusal(f"{reason}; {self._how_to_log_in()}" if response.status_code == 401 else reason)

    def _how_to_log_in(self) -> str:
        if self._local_token:
            return f"for a new one, delete {self._local_token} and restart the aggregator"
        if "authorization" in self._headers:
            return "`sentinel-aggregator tokens create --role` makes a new one"
        return "put it in SENTINEL_TOKEN, or run this with sudo on the aggregator's host"
