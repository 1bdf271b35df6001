"""Runs a function at a fixed interval on a thread of its own."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def every(
    seconds: float,
    work: Callable[[], object],
    name: str,
    interrupt: Callable[[], object] = lambda: None,
    timeout: float | None = None,
) -> Iterator[None]:
    """Calls `work` while the block runs. On exit, calls `interrupt` and waits up to `timeout` for `work`."""
    done = threading.Event()

    def loop() -> None:
        while not done.wait(seconds):
            work()

    thread = threading.Thread(target=loop, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        interrupt()
        thread.join(timeout)
