"""Runs commands when there is no daemon, by reading the GPUs once or changing the saved state directly."""

import select
import sqlite3
from contextlib import ExitStack, closing

import msgspec
from msgspec.structs import replace

from sentinel_agent.base.control_messages import Done, PauseFor, Status, UplinkStatus
from sentinel_agent.base.settings import AgentSettings
from sentinel_agent.base.state_folder import StateFolder
from sentinel_agent.daemon import reports
from sentinel_agent.daemon.control_handlers import ChangeRequest, handle_change
from sentinel_agent.delivery.spool import Spool
from sentinel_agent.delivery.spool_fallback import FallbackSpool
from sentinel_agent.monitor.agent import Agent
from sentinel_agent.monitor.rules import Rules
from sentinel_agent.monitor.source_set import SourceSet
from sentinel_agent.sources.clock import host_clock
from sentinel_shared.durations import seconds
from sentinel_shared.errors import Refusal
from sentinel_shared.findings import Finding, FindingState, Window
from sentinel_shared.terminal import explain


def _discard(text: str) -> None:
    """Discards the agent's log messages, because the command prints its own result."""


def read_once(settings: AgentSettings) -> Status:
    """Reads the saved state, the newer log lines and one poll. It saves nothing, so no line is consumed."""
    clock, fallback_spool = host_clock(settings.proc), FallbackSpool(None, settings.spool_mb << 20, _discard)
    backlog, lost, notes = 0, False, []
    try:
        backlog = fallback_spool.borrow(StateFolder(settings.state).spool)
    except (OSError, sqlite3.Error) as error:
        notes.append(f"the saved state cannot be read ({explain(error)})")
        # Treat this boot's faults as live, as the daemon that saved the state did.
        lost = True
    # Stretch the poll interval, so that the single round can take until its deadline.
    patient = replace(settings, poll=settings.deadline)
    with closing(
        Agent(SourceSet(patient), clock, Rules(settings.rule_folder), fallback_spool, _discard)
    ) as agent:
        agent.polling.only_round = True
        if lost and not fallback_spool.damaged:
            agent.memory.history_until = replace(clock(), uptime=0.0)
        deadline = clock().uptime + seconds(settings.deadline)
        while True:
            wait, left = agent.step(), deadline - clock().uptime
            if agent.rounds or left <= 0 or (agent.pause and not agent.log.behind):
                break
            fd = agent.polling.nvml.fd
            select.select([] if fd is None else [fd], [], [], min(wait, left))
        if not (agent.polled or agent.pause):
            notes.append(f"the GPUs did not answer within {settings.deadline}")
        uplink = UplinkStatus(False, "nothing is sent while the daemon is not running", backlog)
        status = reports.status(agent, uplink, None)
        return replace(status, notes=notes, history=_history(fallback_spool, clock().boot) or status.history)


def _history(fallback_spool: FallbackSpool, boot: str) -> list[Finding]:
    """This boot's faults from before the install. A daemon would report them to the aggregator instead."""
    windows = (
        msgspec.msgpack.decode(content, type=Window) for _, _, content in fallback_spool.use(Spool.latest)
    )
    findings = (window.finding for window in windows)
    return [one for one in findings if one.state is FindingState.HISTORY and one.last.boot == boot]


def change(settings: AgentSettings, request: ChangeRequest) -> Done:
    state, clock, rules = StateFolder(settings.state), host_clock(settings.proc), Rules(settings.rule_folder)
    with ExitStack() as stack:
        with state.as_owner():
            stack.enter_context(state.locked(timeout=2))
            fallback_spool = FallbackSpool(state.spool, settings.spool_mb << 20, _discard)
        agent = stack.enter_context(
            closing(Agent(SourceSet(settings), clock, rules, fallback_spool, _discard))
        )
        # Read the kernel log first, so that earlier faults are ordered before the change. No GPU is polled.
        while not agent.kernel_feed.caught_up:
            agent.kernel_feed.listen(clock())
        with state.as_owner():
            done = handle_change(agent, request)
        if not fallback_spool.durable and not isinstance(request, PauseFor):
            raise Refusal(f"that could not be saved: the state is {fallback_spool.health().detail}")
        return done
