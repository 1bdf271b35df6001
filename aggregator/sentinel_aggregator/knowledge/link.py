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
# The child is taken to hang if it is silent for this long. Its longest task takes under a minute.
_HUNG_AFTER = 600.0


class GraphUnavailable(Refusal):
    """The graph is down, rebuilding or past its deadline. Ask again later."""


class GraphLink(Protocol):
    @property
    def is_up(self) -> bool: ...

    def ask(self, task: Callable[Concatenate[Graph, P], T], *given: P.args, **named: P.kwargs) -> T:
        """For anyone, within a deadline."""

    def work(self, task: Callable[Concatenate[Graph, P], T], *given: P.args, **named: P.kwargs) -> T:
        """For the one writer, who starts the graph if need be and waits for as long as it takes."""

    def restart(self) -> None:
        """The next work finds the same graph, freshly opened."""

    def discard(self) -> None:
        """The next work finds an empty graph."""

    def close(self) -> None: ...


class InProcess:
    """For one thread, in a folder that goes when it does.

    Not `mem://`: that engine refuses to insert a row which the same transaction has deleted.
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
        """It has no process of its own."""

    def close(self) -> None:
        if self._open:
            (graph, home), self._open = self._open, None
            graph.close()
            home.cleanup()

    discard = close


class Child:
    """The engine holds the interpreter's lock through a query, and may crash. Neither must reach ingest."""

    def __init__(self, home: Path, within: float = ASK_WITHIN) -> None:
        self._home, self._within = home, within
        self._turn = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._closed = False
        # An answer is still to come for a question whose asker gave up.
        self._owed = False

    @property
    def is_up(self) -> bool:
        """Not if its folder was deleted: it would go on writing to files that are gone."""
        running = self._running
        return running is not None and running[0].poll() is None and (self._home / FOLDER).exists()

    @property
    def pid(self) -> int | None:
        return self._running[0].pid if self._running else None

    def ask(self, task: Callable[Concatenate[Graph, P], T], *given: P.args, **named: P.kwargs) -> T:
        deadline = time.monotonic() + self._within
        if not self._turn.acquire(timeout=self._within):
            raise GraphUnavailable("the graph is busy; try again shortly")
        try:
            answer: T = self._exchange((task, given, named), deadline)
            return answer
        finally:
            self._turn.release()

    def work(self, task: Callable[Concatenate[Graph, P], T], *given: P.args, **named: P.kwargs) -> T:
        with self._turn:
            if not self._running and not self._closed:
                self._start()
            try:
                answer: T = self._exchange((task, given, named), time.monotonic() + _HUNG_AFTER)
                return answer
            except GraphUnavailable:
                self._stop()
                raise

    def restart(self) -> None:
        with self._turn:
            self._stop()

    def discard(self) -> None:
        with self._turn:
            self._stop()
            (self._home / STAMP).unlink(missing_ok=True)

    def close(self) -> None:
        """A kill is safe at any moment, and it frees whoever is waiting for an answer."""
        self._closed = True
        if running := self._running:
            running[0].kill()
        with self._turn:
            self._stop()

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            # -P, so that a stray file in the working directory is never imported.
            command = [sys.executable, "-P", "-m", f"{__package__}.child", str(self._home.absolute())]
            process = subprocess.Popen(command, stdin=theirs.fileno(), process_group=0)
            self._running, self._owed = (process, Connection(ours.detach())), False

    def _stop(self) -> None:
        if self._running:
            (process, connection), self._running = self._running, None
            process.kill()
            process.wait()
            connection.close()

    def _exchange(self, request: object, deadline: float) -> Any:
        if not self._running:
            raise GraphUnavailable("the graph's process is not running; it is started again by itself")
        connection = self._running[1]
        try:
            if self._owed:
                self._receive(connection, deadline)
            connection.send(request)
            self._owed = True
            error, answer = self._receive(connection, deadline)
        except (EOFError, OSError):
            raise GraphUnavailable("the graph's process has ended; it is started again by itself") from None
        if error:
            raise GraphUnavailable(f"the graph is damaged, and is rebuilt by itself ({error})")
        return answer

    def _receive(self, connection: Connection, deadline: float) -> Any:
        if not connection.poll(max(deadline - time.monotonic(), 0)):
            raise GraphUnavailable("the graph did not answer in time; try again shortly")
        self._owed = False
        return connection.recv()
