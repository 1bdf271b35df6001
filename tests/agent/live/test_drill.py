from contextlib import closing

import msgspec
import psutil

from sentinel_agent.live import drill
from sentinel_agent.live.agent import Agent
from sentinel_agent.live.keeper import Keeper
from sentinel_agent.live.obey import obey
from sentinel_agent.live.orders import Drill, PauseFor
from sentinel_agent.live.rules import Rules
from sentinel_agent.live.senses import Senses
from sentinel_agent.settings import read_settings
from sentinel_agent.sources.clock import Moment
from sentinel_agent.spool import Spool
from sentinel_shared.findings import Window


def test_a_drill_ends_by_itself_even_across_a_restart_and_leaves_no_history(host, monkeypatch):
    monkeypatch.setattr(psutil, "PROCFS_PATH", "/proc")
    settings, rules = read_settings(host.config), Rules(None)
    host.state.mkdir()

    def started(uptime):
        keeper = Keeper(host.state / "agent.db", 1 << 20, print)
        return closing(
            Agent(Senses(settings), lambda: Moment(1e9 + uptime, uptime, host.boot), rules, keeper, print)
        )

    with started(1000) as agent:
        # So that no step starts a child.
        obey(agent, PauseFor(9000, "root", ""))
        obey(agent, Drill("root"))
    with started(1000 + drill.LASTS) as agent:
        agent.step()
        sent = [msgspec.msgpack.decode(one, type=Window) for one in agent.keeper.use(Spool.waiting).values()]
        assert (agent.memory.drills, agent.memory.node.history) == ([], {})
    assert [(one.origin, one.finding.state, one.finding.verdict.drain) for one in sent] == [
        ("drill", "open", False),
        ("drill", "cleared", False),
    ]
