"""`sentinel-agent pause`, `resume`, `resolve`, `accept` and `drill`."""

import getpass
import os
import time
from argparse import Namespace
from collections.abc import Callable

from sentinel_agent.base.control_messages import (
    Accept,
    Done,
    Drill,
    PauseFor,
    Report,
    Resolve,
    Resume,
    Status,
)
from sentinel_agent.base.settings import AgentSettings, read_settings
from sentinel_agent.base.state_folder import StateFolder
from sentinel_agent.daemon.control import ask
from sentinel_shared.durations import seconds
from sentinel_shared.errors import Refusal
from sentinel_shared.terminal import show, show_json

LONGEST_PAUSE = "7d"
MAX_REASON = 500
_DELIVERY = 10.0


def pause(arguments: Namespace) -> None:
    settings = read_settings(arguments.config)
    span, timeout = _span(arguments.span), _span(arguments.timeout)
    if not 0 < span <= seconds(LONGEST_PAUSE):
        raise Refusal(f"a pause lasts more than 0s and at most {LONGEST_PAUSE}")
    done = _send(settings, PauseFor(span, _who(), _reason(arguments.reason)))
    if not StateFolder(settings.state).gpus_let_go(timeout):
        raise Refusal(
            f"{done.text} But after {arguments.timeout} the agent's reader still holds the GPUs:"
            " it is stuck in the driver. A reset would fail too, so reboot."
        )
    _report(arguments, done, "The agent has released the GPUs.")


def resume(arguments: Namespace) -> None:
    settings = read_settings(arguments.config)
    devices = () if arguments.devices is None else tuple(map(str.strip, arguments.devices.split(",")))
    if devices and not arguments.after_reset:
        raise Refusal("-i names the GPUs that were reset, so it needs --after-reset")
    done = _send(settings, Resume(_who(), arguments.after_reset, devices))
    # Wait for a poll, so that a `check` run next sees the GPUs as they are now.
    _await(settings, lambda status: status.polled, seconds(settings.deadline))
    _report(arguments, done)


def resolve(arguments: Namespace) -> None:
    if not arguments.reason.strip() or not arguments.finding:
        raise Refusal("name the finding, and say with --reason what was done")
    request = Resolve(arguments.finding[:64], _who(), _reason(arguments.reason))
    _report(arguments, _send(read_settings(arguments.config), request))


def accept(arguments: Namespace) -> None:
    if not arguments.reason.strip():
        raise Refusal("say with --reason why the node is meant to have less")
    request = Accept(_who(), _reason(arguments.reason), arguments.device and _valid(arguments.device)[:253])
    _report(arguments, _send(read_settings(arguments.config), request))


def drill(arguments: Namespace) -> int:
    settings = read_settings(arguments.config)
    before = _await(settings, lambda status: True, 0)
    if before is None:
        raise Refusal("the daemon is not running, so a real fault would reach nobody; start it first")
    done = _send(settings, Drill(_who()))
    enrolled = StateFolder(settings.state).key.exists()
    after = _await(settings, lambda status: not status.uplink.backlog, _DELIVERY if enrolled else 0) or before
    delivered = after is not before and not after.uplink.backlog and after.uplink.bad == before.uplink.bad
    why = after.uplink.last_bad if after.uplink.bad > before.uplink.bad else after.uplink.detail
    outcome = "The aggregator has stored it." if delivered else f"It has not reached the aggregator: {why}."
    _report(arguments, done, outcome, delivered=delivered)
    return 0 if delivered else 1


def _send(settings: AgentSettings, request: PauseFor | Resume | Resolve | Accept | Drill) -> Done:
    if isinstance(answer := ask(StateFolder(settings.state).folder, request), Done):
        return answer
    from sentinel_agent.commands.without_daemon import change

    return change(settings, request)


def _await(settings: AgentSettings, holds: Callable[[Status], bool], timeout: float) -> Status | None:
    """Polls the daemon's status until the condition holds or time runs out. None if there is no daemon."""
    deadline = time.monotonic() + timeout
    while isinstance(status := ask(StateFolder(settings.state).folder, Report()), Status):
        if holds(status) or time.monotonic() >= deadline:
            return status
        time.sleep(0.05)
    return None


def _report(arguments: Namespace, done: Done, more: str = "", **facts: bool) -> None:
    text = f"{done.text} {more}".strip()
    if arguments.json:
        show_json({"text": text, "finding": done.finding, **facts})
    else:
        show([text])


def _who() -> str:
    """The name for the audit log. It is trusted, since only root and the agent's user make changes."""
    try:
        return _valid(os.environ.get("SUDO_USER") or getpass.getuser())[:64]
    except (KeyError, OSError):
        return f"uid {os.getuid()}"


def _reason(text: str) -> str:
    if len(text) > MAX_REASON:
        raise Refusal(f"a reason may have at most {MAX_REASON} characters")
    return _valid(text.strip())


def _valid(text: str) -> str:
    """An argument that is not UTF-8 arrives with surrogates, which no message can carry."""
    return os.fsencode(text).decode(errors="replace")


def _span(text: str) -> float:
    try:
        return seconds(text)
    except ValueError as error:
        raise Refusal(str(error)) from None
