"""The graph's child process. It runs the tasks that its parent sends, and exits when the parent does."""

import fcntl
import gc
import os
import select
import shutil
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from sentinel_aggregator.knowledge.graph import Graph, stamp
from sentinel_aggregator.knowledge.link import FOLDER, STAMP


def opened(home: Path) -> Graph:
    """Opens the graph, or recreates it if its stamp is missing or outdated. The stamp is written last."""
    folder, marker = home / FOLDER, home / STAMP
    if folder.is_dir() and marker.is_file() and marker.read_bytes() == stamp().encode():
        return Graph(folder)
    marker.unlink(missing_ok=True)
    if folder.is_dir() and not folder.is_symlink():
        shutil.rmtree(folder)
    folder.unlink(missing_ok=True)
    graph = Graph(folder)
    marker.write_text(stamp())
    return graph


def serve(home: Path, parent: Connection) -> None:
    graph = None
    while True:
        task, given, named = parent.recv()
        try:
            graph = graph or opened(home)
            answer = task(graph, *given, **named)
        except Exception as error:
            # After any error, remove the stamp, so that the graph is rebuilt from the store.
            (home / STAMP).unlink(missing_ok=True)
            parent.send((f"{type(error).__name__}: {error}"[:500], None))
            return
        parent.send((None, answer))


def exit_with_parent(parent: Connection) -> None:
    """Exits when the parent does, even during a rebuild, when nothing else reads the connection."""
    watch = select.poll()
    watch.register(parent.fileno(), select.POLLHUP)
    watch.poll()
    os._exit(0)


def main() -> None:
    home = Path(sys.argv[1])
    parent = Connection(os.dup(sys.stdin.fileno()))
    threading.Thread(target=exit_with_parent, args=(parent,), daemon=True).start()
    # Collect garbage rarely: a rebuild makes millions of objects, and no reference cycles.
    gc.set_threshold(100_000)
    os.nice(5)  # a rebuild must not take a core from ingest
    with (home / "graph.lock").open("w") as lock:
        # The child of an aggregator that was killed may still be in its last statement.
        fcntl.flock(lock, fcntl.LOCK_EX)
        with suppress(EOFError, ConnectionError):
            serve(home, parent)
        # Exit with the lock held, so that the next child never finds the engine's own lock still taken.
        os._exit(0)


if __name__ == "__main__":
    main()
