"""A real PostgreSQL server of our own on loopback, for tests and benchmarks."""

import os
import pwd
import shutil
import subprocess
import tempfile
from itertools import count
from pathlib import Path
from typing import Self

from sentinel_shared.errors import Refusal
from sentinel_simulator.standin.processes import free_ports


def programs() -> Path:
    """Finds the folder of the server's programs, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        raise Refusal("PostgreSQL's server programs are missing; .ci/postgres installs them")
    return Path(found).resolve().parent


class PostgresServer:
    def __init__(self) -> None:
        self._programs, [self.port] = programs(), free_ports(1)
        # The server refuses to run as root.
        self._user = None if os.geteuid() else pwd.getpwnam("nobody").pw_uid
        self._folder, self._names = Path(tempfile.mkdtemp(prefix="sentinel-postgres-")), count()
        os.chown(self._folder, self._user or -1, -1)

    def __enter__(self) -> Self:
        self.run(
            "initdb", "--no-sync", "--auth=trust", "--encoding=UTF8", "--no-locale", "-U", "admin", "data"
        )
        self.start()
        self.sql("CREATE ROLE sentinel LOGIN")
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self._folder)

    def start(self) -> None:
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self.run("pg_ctl", "start", "--wait", "-D", "data", "-l", "log", "-o", options)

    def crash(self) -> None:
        """Stops the server without a checkpoint, so that it must recover from its log."""
        self.run("pg_ctl", "stop", "--wait", "-D", "data", "--mode=immediate")

    def database(self) -> str:
        """Creates a database with English collation and an unprivileged owner, and returns its URL."""
        name = f"fleet{next(self._names)}"
        english = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US-u-ka-shifted'"
        self.sql(f"CREATE DATABASE {name} OWNER sentinel {english}")
        return f"postgresql://sentinel@127.0.0.1:{self.port}/{name}"

    def sql(self, statement: str, url: str | None = None) -> None:
        self.run("psql", "-X", "-c", statement, url or f"postgresql://admin@127.0.0.1:{self.port}/postgres")

    def run(self, program: str, *arguments: str) -> None:
        line = [str(self._programs / program), *arguments]
        done = subprocess.run(line, cwd=self._folder, user=self._user, capture_output=True, text=True)
        if done.returncode:
            raise Refusal(f"{program} failed: {done.stderr.strip()}")
