"""Runs the real commands as real processes on loopback, for the demo, the benchmarks and the tests."""

import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import httpx

from sentinel_shared import local_login
from sentinel_shared.api import PREFIX
from sentinel_shared.credentials import LOCAL_IMPORTER
from sentinel_shared.errors import Refusal

ACTIVE, STANDING_BY = "Listening for agents", "Standing by"
_START_WITHIN = 90


def command(name: str) -> str:
    """Returns the path of a Node Sentinel command in the current Python environment."""
    return str(Path(sys.executable).with_name(name))


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


class Aggregator:
    """Runs `sentinel-aggregator serve`, with its state and settings in a folder."""

    def __init__(self, folder: Path, settings: str = "", web: str = "", web_port: int | None = None) -> None:
        agents, spare = free_ports(2)
        self.endpoint, self.url = f"tcp://127.0.0.1:{agents}", f"http://127.0.0.1:{web_port or spare}"
        self.config, self.log = folder / "aggregator.toml", folder / "aggregator.log"
        self.state = folder / "state"
        self.importer_key = self.state / LOCAL_IMPORTER
        folder.mkdir(parents=True, exist_ok=True)
        lines = ['state = "state"', f'listen = "{self.endpoint}"', settings]
        self.config.write_text("\n".join([*lines, "[web]", f"port = {web_port or spare}", web]))
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False, auth=self._log_in)
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self.http.close()

    @property
    def token(self) -> str:
        """The operator token that the aggregator wrote at its first start."""
        return (self.state / local_login.TOKEN_FILE).read_text().strip()

    def _log_in(self, request: httpx.Request) -> httpx.Request:
        with suppress(FileNotFoundError):
            request.headers.setdefault("authorization", f"Bearer {self.token}")
        return request

    @property
    def is_active(self) -> bool:
        return bool(self.process and self.process.poll() is None) and ACTIVE in self.log.read_text()

    def start(self, until: str = ACTIVE) -> None:
        with self.log.open("wb") as log:
            arguments = [command("sentinel-aggregator"), "serve", "--config", str(self.config)]
            self.process = subprocess.Popen(arguments, stdout=log, stderr=log, start_new_session=True)
        self.wait_for(until)

    def wait_for(self, words: str) -> None:
        """Waits until the aggregator's log contains the words."""
        assert self.process
        deadline = time.monotonic() + _START_WITHIN
        while words not in self.log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop(kill=True)
                raise Refusal(f"the aggregator did not start: {self.log.read_text().strip()[-2000:]}")
            time.sleep(0.05)

    def stop(self, kill: bool = False) -> None:
        if self.process:
            (self.process.kill if kill else self.process.terminate)()
            self.process.wait()
            local_login.state_link(self.http.base_url.port or 0).unlink(missing_ok=True)

    def admin(self, *arguments: str) -> Any:
        """Runs an administration command, and returns its JSON."""
        line = [command("sentinel-aggregator"), *arguments, "--json", "--config", str(self.config)]
        return json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)

    def get(self, path: str, **query: str | int) -> Any:
        return self.http.get(PREFIX + path, params=query).raise_for_status().json()

    def post(self, path: str, **body: object) -> Any:
        return self.http.post(PREFIX + path, json=body).raise_for_status().json()
