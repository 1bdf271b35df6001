"""Calls the aggregator's HTTP API, and turns its failures into messages."""

import getpass
import os
import re
import ssl
from argparse import Namespace
from typing import Any, TypeVar

import httpx
import msgspec

from sentinel_shared import local_login
from sentinel_shared.api import MAX_PAGE, PREFIX, Page
from sentinel_shared.documents import read_text
from sentinel_shared.errors import Refusal

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:7431"


def _user() -> str:
    """Who is using the host's shared token. In a container, the user may have no name."""
    try:
        return re.sub(r"[^\w.@-]", "", os.environ.get("SUDO_USER") or getpass.getuser(), flags=re.ASCII)
    except (KeyError, OSError):
        return ""


class Connection:
    def __init__(self, arguments: Namespace) -> None:
        self.url = (arguments.url or os.environ.get("SENTINEL_URL") or DEFAULT_URL).rstrip("/")
        token = (
            read_text(arguments.token_file) if arguments.token_file else os.environ.get("SENTINEL_TOKEN", "")
        ).strip()
        if not token and (found := local_login.token_file_for(self.url)):
            token = read_text(found).strip()
        if not (token.isascii() and token.isprintable()):
            raise Refusal(
                "that is not a token; it is one word, as `sentinel-aggregator tokens create` prints it"
            )
        self._headers = {"content-type": "application/json", "x-sentinel-user": _user()}
        if token:
            self._headers["authorization"] = f"Bearer {token}"
        # The system's own authorities, where a site's private one will be.
        trust = self.url.startswith("https") and ssl.create_default_context()
        self._http = httpx.Client(timeout=30, verify=trust)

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
        raise Refusal(f"{reason}; put it in SENTINEL_TOKEN" if response.status_code == 401 else reason)
