"""Makes requests of one BMC's Redfish service, and of nothing else, within one deadline."""

import base64
import http.client
import socket
import ssl
import threading
import time
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec

from sentinel_shared.bmc.sensors import BmcError, BmcSilent
from sentinel_shared.transport import is_cleartext

MAX_BYTES, MAX_REQUESTS = 8 << 20, 2000

Resource = dict[str, Any]


def check_address(url: str) -> None:
    """Raises a ValueError for an address that is malformed, or would send the password in the clear."""
    parts = urlsplit(url)
    if parts.scheme not in ("https", "http") or not parts.hostname or parts.username or parts.port == 0:
        raise ValueError("a Redfish address looks like https://HOST, with no user or password in it")
    if is_cleartext(url):
        raise ValueError("a Redfish address needs https, or the password would travel in the clear")


class RedfishClient:
    def __init__(
        self, url: str, deadline: float, user: str = "", password: str = "", certificate: str | None = None
    ) -> None:
        """`deadline` is for all requests together. `certificate` is the BMC's own, or its authority's."""
        check_address(url)
        parts = urlsplit(url)
        self._url, self._deadline, self._ends, self._requests = url, deadline, time.monotonic() + deadline, 0
        self._headers = {"Accept": "application/json", "Content-Type": "application/json"}
        if user:
            self._headers["Authorization"] = (
                "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
            )
        self._line = http.client.HTTPConnection(parts.netloc)
        if parts.scheme == "https":
            try:
                context = ssl.create_default_context(cafile=certificate)
            except OSError as error:
                raise BmcError(f"{certificate} cannot be read as a certificate: {error}") from None
            if certificate:
                # A BMC's certificate seldom names the address that it is reached at.
                context.check_hostname = False
                context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
            self._line = http.client.HTTPSConnection(parts.netloc, context=context)

    def get(self, path: str) -> Resource:
        """Returns an empty resource for a link that leads nowhere, which real BMCs have."""
        status, body = self.request("GET", path)
        if status == 404:
            return {}
        if status != 200:
            hint = "; check the user and the password" if status in (401, 403) else ""
            raise BmcError(f"{self._url} answered {status} for {path[:200]}{hint}")
        try:
            return msgspec.json.decode(body, type=Resource)
        except (ValueError, RecursionError):
            raise BmcError(f"{self._url} did not answer with a JSON object for {path[:200]}") from None

    def request(self, method: str, path: str, content: Resource | None = None) -> tuple[int, bytes]:
        """Follows no redirect, so the password goes only to the given address."""
        self._requests += 1
        if not path.startswith("/redfish/") or self._requests > MAX_REQUESTS:
            raise BmcError(f"{self._url} links outside /redfish/, or to over {MAX_REQUESTS} resources")
        target = quote(path.partition("#")[0], safe="/?=&$%:~,+@")
        try:
            try:
                return self._exchange(method, target, content)
            except (ConnectionResetError, BrokenPipeError):
                if method != "GET":
                    raise
                # A BMC may close a connection between two requests.
                self.close()
                return self._exchange(method, target, content)
        except (OSError, http.client.HTTPException) as error:
            self.close()
            if time.monotonic() >= self._ends:
                raise BmcSilent(f"{self._url} did not answer within {self._deadline:.3g}s") from None
            kind = BmcError if isinstance(error, ssl.SSLError | socket.gaierror) else BmcSilent
            raise kind(f"{self._url} cannot be reached: {error}"[:300]) from None

    def close(self) -> None:
        self._line.close()

    def _exchange(self, method: str, target: str, content: Resource | None) -> tuple[int, bytes]:
        left = self._ends - time.monotonic()
        if left <= 0:
            raise TimeoutError
        if self._line.sock is None:
            self._line.timeout = left
            self._line.connect()
        # A socket's timeout is for each read, so an answer that trickles in would never reach it.
        watchdog = threading.Timer(left, _hang_up, [self._line.sock])
        watchdog.start()
        try:
            sent = None if content is None else msgspec.json.encode(content)
            self._line.request(method, target, sent, self._headers)
            with self._line.getresponse() as reply:
                body = reply.read(MAX_BYTES + 1)
        finally:
            watchdog.cancel()
        if time.monotonic() >= self._ends:
            raise TimeoutError
        if len(body) > MAX_BYTES:
            self.close()
            raise BmcError(f"{self._url} sent more than {MAX_BYTES >> 20} MiB for {target[:200]}")
        return reply.status, body


def _hang_up(line: socket.socket) -> None:
    with suppress(OSError):
        line.shutdown(socket.SHUT_RDWR)
