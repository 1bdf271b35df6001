"""Runs the command transparently: its output, signals and exit status pass through unchanged.

Invariants:
- A signal is forwarded at once, even while the reader of our output has stalled.
- Every byte is forwarded before it is parsed, and a parsing error cannot stop the output.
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
FORWARDED = STOPS | {signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
MAX_LINE = 1 << 16

_PR_SET_PDEATHSIG, _SI_KERNEL = 1, 0x80
# A leftover process may hold the output open. It is read for _LINGER seconds, or until a _PAUSE of silence.
_LINGER, _PAUSE = 2.0, 0.2
# After the child exits, allow at least this many reads, which empty a pipe even if our reader is slow.
_LAST_READS = 32


class Runner:
    """Blocks signals, which `run` and `pause` then handle. Create it before starting any thread."""

    def __init__(self) -> None:
        # A signal that is ignored, as under nohup, stays ignored.
        self._handled = {one for one in FORWARDED if signal.getsignal(one) is not signal.SIG_IGN}
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*self._handled, signal.SIGCHLD})
        # The signal that asked the launch to stop.
        self.stopped: int | None = None

    def run(
        self, command: Sequence[str], environment: Mapping[str, str], on_line: Callable[[str], None]
    ) -> int:
        """Returns the status, negative for a signal. Calls to `on_line` never overlap. Raises `OSError`."""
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
        ended, lock = threading.Event(), threading.Lock()
        pumps = [
            threading.Thread(target=_pump, args=(ours, target, ended, lock, on_line), daemon=True)
            for (ours, _), target in zip(ends, targets, strict=True)
        ]
        for pump in pumps:
            pump.start()
        while child.poll() is None:
            received = signal.sigwaitinfo({*self._handled, signal.SIGCHLD})
            self._note(received.si_signo)
            # A terminal sends its Ctrl-C to the child as well, and a second one would force it to quit.
            typed = received.si_code == _SI_KERNEL and received.si_signo in (signal.SIGINT, signal.SIGQUIT)
            if received.si_signo != signal.SIGCHLD and not typed:
                child.send_signal(received.si_signo)
        ended.set()
        # If the reader has stalled, only another signal ends the wait for it.
        for pump in pumps:
            pump.join(_LINGER)
            while pump.is_alive() and not self._wait(0.05):
                pass
        self._wait(0)
        return child.returncode

    def pause(self, seconds: float) -> bool:
        """Sleeps, and returns False if the launch has been asked to stop."""
        deadline = time.monotonic() + seconds
        while not self.stopped and not self._wait(max(deadline - time.monotonic(), 0)):
            if time.monotonic() >= deadline:
                break
        return not self.stopped

    def _wait(self, seconds: float) -> bool:
        received = signal.sigtimedwait(self._handled, seconds)
        return received is not None and self._note(received.si_signo)

    def _note(self, number: int) -> bool:
        if number in STOPS:
            self.stopped = number
        return number in STOPS


def exit_like(status: int) -> NoReturn:
    """Exits as the child did. If a signal ended it, raises the same signal, which a parent can detect."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        os.kill(os.getpid(), -status)
    # A container's first process ignores that signal, so it exits with the shell's status.
    os._exit(shell_status(status))


def shell_status(status: int) -> int:
    return 128 - status if status < 0 else status


def _channel(target: int) -> tuple[int, int]:
    """Opens a pipe, or a pseudo-terminal if `target` is a terminal, to keep colours and progress bars."""
    if not os.isatty(target):
        return os.pipe()
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    termios.tcsetwinsize(theirs, termios.tcgetwinsize(target))
    return ours, theirs


def _pump(
    source: int, target: int, ended: threading.Event, lock: threading.Lock, on_line: Callable[[str], None]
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
        except OSError:  # a pseudo-terminal raises this when it closes
            break
        if not chunk or not _write(target, chunk):
            break
        # A progress bar never ends its line, so split at carriage returns and bound the remainder.
        *lines, rest = (rest + chunk).replace(b"\r", b"\n").split(b"\n")
        rest = rest[:MAX_LINE]
        _parse_lines(lines, lock, on_line)
    os.close(source)
    _parse_lines([rest], lock, on_line)


def _write(target: int, chunk: bytes) -> bool:
    """Returns False if the reader has gone. The pipe is then closed, so the child finds out too."""
    while chunk:
        try:
            chunk = chunk[os.write(target, chunk) :]
        except BlockingIOError:
            select.select([], [target], [])
        except OSError as error:
            return not isinstance(error, BrokenPipeError)
    return True


def _parse_lines(lines: list[bytes], lock: threading.Lock, on_line: Callable[[str], None]) -> None:
    with lock:
        for line in filter(None, lines):
            try:  # noqa: SIM105  (for every line, and `suppress` is several times slower)
                on_line(line[:MAX_LINE].decode(errors="replace"))
            except Exception:
                pass
