"""What the commands do when there is no daemon: take one look, or change the saved state themselves."""

import select
import sqlite3
from contextlib import ExitStack, closing

import msgspec
from msgspec.structs import replace

from sentinel_agent.base.control_messages import Done, PauseFor, Status, UplinkStatus
from sentinel_agent.base.settings import AgentSettings
from sentinel_agent.base.state_folder import StateFolder
from sentinel_agent.daemon import reports
from sentinel_agent.daemon.control_handlers import Change, carry_out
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


def _quietly(text: str) -> None:
    """A command prints its own result."""


def look(settings: AgentSettings) -> Status:
    """The saved state, the log since, and one poll. Nothing is saved, so the daemon will miss nothing."""
    clock, fallback_spool, notes = (
        host_clock(settings.proc),
        FallbackSpool(None, settings.spool_mb << 20, _quietly),
        [],
    )
    backlog, lost = 0, False
    try:
        backlog = fallback_spool.borrow(StateFolder(settings.state).spool)
    except (OSError, sqlite3.Error) as error:
        notes.append(f"the saved state cannot be read ({explain(error)})")
        # So this boot's faults are live, as they were for the daemon that saved it.
        lost = True
    # With a longer interval, the one round stays open until its deadline.
    patient = replace(settings, poll=settings.deadline)
    with closing(
        Agent(SourceSet(patient), clock, Rules(settings.rule_folder), fallback_spool, _quietly)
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
    """A daemon would send these to the aggregator and be done. Here, nobody else will tell of them."""
    windows = (
        msgspec.msgpack.decode(content, type=Window) for _, _, content in fallback_spool.use(Spool.latest)
    )
    findings = (window.finding for window in windows)
    return [one for one in findings if one.state is FindingState.HISTORY and one.last.boot == boot]


def change(settings: AgentSettings, order: Change) -> Done:
    home, clock, rules = StateFolder(settings.state), host_clock(settings.proc), Rules(settings.rule_folder)
    with ExitStack() as stack:
        with home.as_owner():
            stack.enter_context(home.locked(patience=2))
            fallback_spool = FallbackSpool(home.spool, settings.spool_mb << 20, _quietly)
        agent = stack.enter_context(
            closing(Agent(SourceSet(settings), clock, rules, fallback_spool, _quietly))
        )
        # What the kernel logged before the order must come before it. The GPUs are left alone.
        while not agent.kernel_feed.caught_up:
            agent.kernel_feed.listen(clock())
        with home.as_owner():
            done = carry_out(agent, order)
        if not fallback_spool.durable and not isinstance(order, PauseFor):
            raise Refusal(f"that could not be saved: the state is {fallback_spool.health().detail}")
        return done
