"""Runs the command as if we were not there: its output, its signals and its exit status are its own.

Invariants:
- A signal is passed on at once, also while whoever reads our output has stalled.
- Every byte is passed on before it is looked at, and nothing that looks at it can stop it.
- The child does not outlive us, even if we are killed.
"""

import ctypes
import os
import resource
import select
import signal
import subprocess
import termios
import threading
import time
import tty
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

STOPS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT}
PASSED_ON = STOPS | {signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
MAX_LINE = 1 << 16

_PR_SET_PDEATHSIG, _SI_KERNEL = 1, 0x80
# A process that the child left behind may hold its output open. It is heard this long, or until it pauses.
_LINGER, _PAUSE = 2.0, 0.2
# More than a pipe or a terminal holds, so that a slow reader loses nothing of the child's own.
_LAST_READS = 32


class Runner:
    """From its making on, signals wait for `run` or `pause`. Make it before any thread."""

    def __init__(self) -> None:
        # Ignored, as under nohup, stays ignored.
        self._heard = {one for one in PASSED_ON if signal.getsignal(one) is not signal.SIG_IGN}
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*self._heard, signal.SIGCHLD})
        # The signal that asked the launch to stop.
        self.stopped: int | None = None

    def run(
        self, command: Sequence[str], environment: Mapping[str, str], on_line: Callable[[str], None]
    ) -> int:
        """The status, negative for a signal. One thread at a time calls `on_line`. Raises `OSError`."""
        targets = [1] if os.path.sameopenfile(1, 2) else [1, 2]
        ends = [_channel(target) for target in targets]
        parent, prctl = os.getpid(), ctypes.CDLL(None).prctl

        def prepare() -> None:
            prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
            if os.getppid() != parent:
                os._exit(1)
            signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

        try:
            # Descriptors that we inherited, such as an MPI launcher's, are the child's too.
            child = subprocess.Popen(
                command,
                env=environment,
                stdout=ends[0][1],
                stderr=ends[-1][1],
                preexec_fn=prepare,
                close_fds=False,
            )
        finally:
            for _, theirs in ends:
                os.close(theirs)
        ended, turn = threading.Event(), threading.Lock()
        pumps = [
            threading.Thread(target=_pump, args=(ours, target, ended, turn, on_line), daemon=True)
            for (ours, _), target in zip(ends, targets, strict=True)
        ]
        for pump in pumps:
            pump.start()
        while child.poll() is None:
            heard = signal.sigwaitinfo({*self._heard, signal.SIGCHLD})
            self._note(heard.si_signo)
            # A terminal sends its Ctrl-C to the child as well, and a second one would force it to quit.
            typed = heard.si_code == _SI_KERNEL and heard.si_signo in (signal.SIGINT, signal.SIGQUIT)
            if heard.si_signo != signal.SIGCHLD and not typed:
                child.send_signal(heard.si_signo)
        ended.set()
        # If the reader has stalled, only another signal ends the wait for it.
        for pump in pumps:
            pump.join(_LINGER)
            while pump.is_alive() and not self._wait(0.05):
                pass
        self._wait(0)
        return child.returncode

    def pause(self, seconds: float) -> bool:
        """False if the launch has been asked to stop."""
        deadline = time.monotonic() + seconds
        while not self.stopped and not self._wait(max(deadline - time.monotonic(), 0)):
            if time.monotonic() >= deadline:
                break
        return not self.stopped

    def _wait(self, seconds: float) -> bool:
        heard = signal.sigtimedwait(self._heard, seconds)
        return heard is not None and self._note(heard.si_signo)

    def _note(self, number: int) -> bool:
        if number in STOPS:
            self.stopped = number
        return number in STOPS


def leave_as(status: int) -> NoReturn:
    """A child that a signal ended is told from one that exited, so we end by the same signal."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        os.kill(os.getpid(), -status)
    # A container's first process survives that.
    os._exit(shell_status(status))


def shell_status(status: int) -> int:
    return 128 - status if status < 0 else status


def _channel(target: int) -> tuple[int, int]:
    """A terminal for a terminal, so that colours and progress bars stay as they are."""
    if not os.isatty(target):
        return os.pipe()
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    termios.tcsetwinsize(theirs, termios.tcgetwinsize(target))
    return ours, theirs


def _pump(
    source: int, target: int, ended: threading.Event, turn: threading.Lock, on_line: Callable[[str], None]
) -> None:
    rest, deadline, reads_left = b"", None, _LAST_READS
    waiting = select.poll()
    waiting.register(source, select.POLLIN)
    while reads_left > 0 or deadline is None or time.monotonic() < deadline:
        if ended.is_set():
            deadline, reads_left = deadline or time.monotonic() + _LINGER, reads_left - 1
        if not waiting.poll(1000 * _PAUSE):
            if deadline:
                break
            continue
        try:
            chunk = os.read(source, 1 << 16)
        except OSError:  # how a terminal says that it has closed
            break
        if not chunk or not _write(target, chunk):
            break
        # A progress bar's line never ends, and what does not fit is of no use to anyone here.
        *lines, rest = (rest + chunk).replace(b"\r", b"\n").split(b"\n")
        rest = rest[:MAX_LINE]
        _look(lines, turn, on_line)
    os.close(source)
    _look([rest], turn, on_line)


def _write(target: int, chunk: bytes) -> bool:
    """False if the reader has gone, which the child then finds out as it would have."""
    while chunk:
        try:
            chunk = chunk[os.write(target, chunk) :]
        except BlockingIOError:
            select.select([], [target], [])
        except OSError as error:
            return not isinstance(error, BrokenPipeError)
    return True


def _look(lines: list[bytes], turn: threading.Lock, on_line: Callable[[str], None]) -> None:
    with turn:
        for line in filter(None, lines):
            try:  # noqa: SIM105  (for every line, and `suppress` is several times slower)
                on_line(line[:MAX_LINE].decode(errors="replace"))
            except Exception:
                pass
