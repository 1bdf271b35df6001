"""A reentrant lock that goes to a thread which already waits, and not back to the one that just held it."""

import threading


class FairLock:
    """With `threading.RLock`, a thread that works in chunks takes the lock again before any other wakes."""

    def __init__(self) -> None:
        # The next thread holds `_next` while it waits for `_held`.
        self._next, self._held = threading.Lock(), threading.Lock()
        self._owner: int | None = None
        self._depth = 0

    def __enter__(self) -> None:
        if self._owner != threading.get_ident():
            with self._next:
                self._held.acquire()
            self._owner = threading.get_ident()
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._owner = None
            self._held.release()
