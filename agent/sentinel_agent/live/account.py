"""What the agent says about itself: to `status` and `check` on the node, and in its heartbeat."""

from sentinel_agent.live.agent import Agent
from sentinel_agent.live.orders import Status, UplinkStatus
from sentinel_agent.sources.nvml.messages import GpuState
from sentinel_shared import __version__
from sentinel_shared.durations import utc
from sentinel_shared.findings import FindingState
from sentinel_shared.heartbeat import Heartbeat, SourceHealth, SourceState
from sentinel_shared.vocabulary import PASSING

MAX_JOBS = 256


def sources(agent: Agent) -> list[SourceHealth]:
    polled = [agent.inventory.health(), agent.polling.host.health()]
    if pause := agent.pause:
        detail = f"until {utc(pause.until)}, by {pause.by}" + (f": {pause.reason}" if pause.reason else "")
        polled = [SourceHealth(source.name, SourceState.PAUSED, detail[:1000]) for source in polled]
    units = [agent.following.health(agent.clock())] if agent.following else []
    return [agent.log.health(agent.clock()), *polled, *units, agent.keeper.health(), agent.rules.health()]


def reads_clean(agent: Agent) -> bool:
    gpus, gauges = agent.inventory.gpus(), agent.memory.node.gauges
    devices = ["", *(one.gpu.device for one in gpus)]
    return (
        bool(gpus)
        and all(one.state is GpuState.OK for one in gpus)
        and len(gpus) >= (agent.settings.gpus or 0)
        and all(device in gauges and gauges[device].clean for device in devices)
        and not any(gauges[port].streaks and not gauges[port].clean for port in _ports(agent))
    )


def status(agent: Agent, uplink: UplinkStatus, daemon: int | None) -> Status:
    standing = agent.engine.findings()
    return Status(
        node=agent.name,
        version=__version__,
        rules_hash=agent.rules.book.hash,
        driver=agent.memory.node.driver,
        daemon=daemon,
        polled=agent.polled,
        pause=agent.pause,
        gpus=agent.inventory.gpus(),
        findings=[finding for finding in standing if finding.state is FindingState.OPEN],
        history=[finding for finding in standing if finding.state is FindingState.HISTORY],
        drills=[window.finding for window in agent.memory.drills],
        suspicions=_suspicions(agent) if agent.polled else [],
        reads_clean=reads_clean(agent),
        sources=sources(agent),
        uplink=uplink,
        rejected=agent.memory.rejected,
    )


def heartbeat(agent: Agent, uplink: UplinkStatus, interval: float) -> Heartbeat:
    memory = agent.memory
    open_findings = [draft.id for draft in memory.node.drafts.values() if not draft.historic]
    open_findings += (error.id for error in memory.node.job_errors if error.told)
    return Heartbeat(
        interval,
        __version__,
        agent.rules.book.hash,
        gpus=tuple(one.gpu for one in agent.inventory.gpus() if one.state is not GpuState.MISSING)[:64],
        driver=memory.node.driver,
        labels=agent.settings.labels,
        sources=tuple(sources(agent)),
        open_findings=(*open_findings, *(window.finding.id for window in memory.drills)),
        reads_clean=reads_clean(agent),
        jobs=tuple(sorted(agent.jobs)[:MAX_JOBS]),
        paused_until=agent.pause.until if agent.pause else None,
        backlog=uplink.backlog,
        dropped=uplink.dropped,
        rejected=memory.rejected + uplink.bad,
    )


def _ports(agent: Agent) -> list[str]:
    return [port for port in agent.memory.known.ports if port in agent.memory.node.gauges]


def _suspicions(agent: Agent) -> list[str]:
    book, node = agent.rules.book, agent.memory.node
    current = {"", *_ports(agent), *(one.gpu.device for one in agent.inventory.gpus() if one.readings)}
    found = {
        (tally.signal, tally.device or "") for one in node.drafts.values() for tally in one.tallies.values()
    }
    return [
        f"{book.name_of(rule)} ({device or 'host'})"
        for device, gauge in node.gauges.items()
        for rule in gauge.streaks
        if device in current and (rule, device) not in found and book.meaning(rule).action not in PASSING
    ]
