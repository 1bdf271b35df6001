"""How questions reach the graph: in a child process for the service, or in this one for the simulator."""

import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from sentinel_aggregator.knowledge.graph import Graph
from sentinel_shared.errors import Refusal

P = ParamSpec("P")
T = TypeVar("T")

FOLDER, STAMP = "graph", "graph.stamp"
ASK_WITHIN = 3.0
# The child counts as hung after this many seconds without an answer. Its longest task takes under a minute.
_HUNG_AFTER = 600.0


class GraphUnavailable(Refusal):
    """The graph is down, rebuilding or past its deadline. Ask again later."""


class GraphLink(Protocol):
    @property
    def is_up(self) -> bool: ...

    def ask(self, task: Callable[Concatenate[Graph, P], T], *given: P.args, **named: P.kwargs) -> T:
        """Runs a query within a deadline. Any thread may call it."""

    def work(self, task: Callable[Concatenate[Graph, P], T], *given: P.args, **named: P.kwargs) -> T:
        """Runs a task for the single writer. Starts the graph if necessary, and waits much longer."""

    def restart(self) -> None:
        """Makes the next `work` call reopen the same graph."""

    def discard(self) -> None:
        """Makes the next `work` call start with an empty graph."""

    def close(self) -> None: ...


class InProcess:
    """A graph in a temporary folder of this process, for use by one thread.

    `mem://` is not used, because that engine refuses to insert a row that the same transaction deleted.
    """

    def __init__(self) -> None:
        self._open: tuple[Graph, TemporaryDirectory[str]] | None = None

    @property
    def is_up(self) -> bool:
        return self._open is not None

    def ask(self, task: Callable[Concatenate[Graph, P], T], *given: P.args, **named: P.kwargs) -> T:
        if not self._open:
            home = TemporaryDirectory(prefix="sentinel-graph-", ignore_cleanup_errors=True)
            self._open = Graph(Path(home.name, FOLDER), durable=False), home
        return task(self._open[0], *given, **named)

    work = ask

    def restart(self) -> None:
        """There is no process to restart."""

    def close(self) -> None:
        if self._open:
            (graph, home), self._open = self._open, None
            graph.close()
            home.cleanup()

    discard = close


class GraphProcess:
    """A graph in a child process, because the engine holds the GIL during a query and may crash."""

    def __init__(self, home: Path, within: float = ASK_WITHIN) -> None:
        self._home, self._within = home, within
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._closed = False
        # True while the answer to a query that timed out has yet to be read and discarded.
        self._answer_pending = False

    @property
    def is_up(self) -> bool:
        """False if the graph's folder was deleted, because the process would write to deleted files."""
        running = self._running
        return running is not None and running[0].poll() is None and (self._home / FOLDER).exists()

    @property
    def pid(self) -> int | None:
        return self._running[0].pid if self._running else None

    def ask(self, task: Callable[Concatenate[Graph, P], T], *given: P.args, **named: P.kwargs) -> T:
        deadline = time.monotonic() + self._within
        if not self._lock.acquire(timeout=self._within):
            raise GraphUnavailable("the graph is busy; try again shortly")
        try:
            answer: T = self._exchange((task, given, named), deadline)
            return answer
        finally:
            self._lock.release()

    def work(self, task: Callable[Concatenate[Graph, P], T], *given: P.args, **named: P.kwargs) -> T:
        with self._lock:
            if not self._running and not self._closed:
                self._start()
            try:
                answer: T = self._exchange((task, given, named), time.monotonic() + _HUNG_AFTER)
                return answer
            except GraphUnavailable:
                self._stop()
                raise

    def restart(self) -> None:
        with self._lock:
            self._stop()

    def discard(self) -> None:
        with self._lock:
            self._stop()
            (self._home / STAMP).unlink(missing_ok=True)

    def close(self) -> None:
        """Kills the process, which is safe at any moment and releases any caller that awaits an answer."""
        self._closed = True
        if running := self._running:
            running[0].kill()
        with self._lock:
            self._stop()

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            # -P, so that a stray file in the working directory is never imported.
            command = [sys.executable, "-P", "-m", f"{__package__}.child", str(self._home.absolute())]
            process = subprocess.Popen(command, stdin=theirs.fileno(), process_group=0)
            self._running, self._answer_pending = (process, Connection(ours.detach())), False

    def _stop(self) -> None:
        if self._running:
            (process, connection), self._running = self._running, None
            process.kill()
            process.wait()
            connection.close()

    def _exchange(self, request: object, deadline: float) -> Any:
        if not self._running:
            raise GraphUnavailable("the graph's process is not running; it restarts automatically")
        connection = self._running[1]
        try:
            if self._answer_pending:
                self._receive(connection, deadline)
            connection.send(request)
            self._answer_pending = True
            error, answer = self._receive(connection, deadline)
        except (EOFError, OSError):
            raise GraphUnavailable("the graph's process has ended; it restarts automatically") from None
        if error:
            raise GraphUnavailable(f"the graph is damaged, and is rebuilt automatically ({error})")
        return answer

    def _receive(self, connection: Connection, deadline: float) -> Any:
        if not connection.poll(max(deadline - time.monotonic(), 0)):
            raise GraphUnavailable("the graph did not answer in time; try again shortly")
        self._answer_pending = False
        return connection.recv()
