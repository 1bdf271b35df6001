"""A loss of the agent's state that is noticed only after a reboot."""

import json

import pytest

from sentinel_simulator.standin.host import Host
from support.logs import A, B, C, xid


@pytest.mark.system
def test_faults_since_the_agent_last_ran_are_live_and_older_boots_stay_history(tmp_path):
    (tmp_path / "libnvidia-ml.so.1").touch()
    with Host(tmp_path / "host", library=tmp_path, poll="0.2s") as host:
        host.printk(xid(79, C))
        host.reboot()
        host.start()
        host.stop()
        host.printk(xid(79, A))
        host.reboot()
        host.printk(xid(119, B))
        host.reboot()
        (host.state / "agent.db").write_bytes(b"")
        look = json.loads(host.run("status", "--json").stdout)
        assert {one["device"] for one in look["findings"]} == {A, B}
        assert {one["name"]: one["state"] for one in look["sources"]}["state"] == "degraded"
        host.start()
        assert {one.device for one in host.until().findings} == {A, B}
