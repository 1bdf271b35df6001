"""Posts to a destination, and says what went wrong without its address, which may be a secret."""

import ssl
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

import httpx

from sentinel_aggregator.config.endpoints import read_secret
from sentinel_aggregator.config.paging import Destination
from sentinel_shared import __version__
from sentinel_shared.durations import seconds
from sentinel_shared.transport import is_loopback


class Undelivered(Exception):
    def __init__(self, text: str, status: int | None = None) -> None:
        super().__init__(text)
        self.status = status


class Poster:
    def __init__(self, destination: Destination) -> None:
        self._timeout = destination.timeout
        self._offset: float | None = None
        headers = {"content-type": "application/json", "user-agent": f"node-sentinel/{__version__}"}
        if destination.authorization_file:
            headers["authorization"] = read_secret(destination.authorization_file)
        # The system's own authorities, where a site's private one will be.
        trust = destination.url.startswith("https") and ssl.create_default_context()
        # A proxy would carry a local destination's secret over the network.
        proxied = not is_loopback(urlsplit(destination.url).hostname)
        self._http = httpx.Client(
            headers=headers, timeout=seconds(destination.timeout), verify=trust, trust_env=proxied
        )

    def its_time(self) -> float | None:
        """The destination's clock, by the Date of its last answer. It is up to a second or two behind."""
        return None if self._offset is None else time.monotonic() + self._offset

    def post(self, url: str, body: bytes, headers: dict[str, str] | None = None) -> None:
        """A redirect is not followed: it would carry the alert and its credentials elsewhere."""
        try:
            with self._http.stream("POST", url, content=body, headers=headers) as response:
                # Reading a short reply keeps the connection for the next post. A long one is left unread.
                for _ in zip(range(4), response.iter_raw(), strict=False):
                    pass
        except httpx.TimeoutException:
            raise Undelivered(f"it did not answer within {self._timeout}") from None
        except httpx.HTTPError as error:
            raise Undelivered(f"it cannot be reached ({str(error)[:200]})") from None
        with suppress(KeyError, ValueError):
            self._offset = parsedate_to_datetime(response.headers["date"]).timestamp() - time.monotonic()
        if not response.is_success:
            raise Undelivered(f"it answered with HTTP {response.status_code}", response.status_code)

    def close(self) -> None:
        self._http.close()
