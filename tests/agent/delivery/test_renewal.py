"""An agent renews its connection now and then, and nobody notices."""

import select
from contextlib import closing

from msgspec import json
from msgspec.structs import replace

from sentinel_agent.delivery import channel
from sentinel_agent.delivery.spool_fallback import FallbackSpool
from sentinel_agent.delivery.uplink import Uplink
from sentinel_agent.sources.clock import Moment
from sentinel_shared import wire
from sentinel_shared.credentials import write_secret
from sentinel_simulator.bench.crowd import Crowd
from support.listening import listening


def test_a_renewal_keeps_the_endpoint_and_loses_no_heartbeat(tmp_path, monkeypatch):
    monkeypatch.setattr(channel, "REPLIES", (2, 2))
    opened, connect, said, now = [], channel.Channel._connect, [], Moment(1e9, 5, "boot")
    monkeypatch.setattr(
        channel.Channel, "_connect", lambda self: opened.append(self.endpoint) or connect(self)
    )
    beat = wire.Beat(sent=now.stamp, heartbeat=Crowd(1).heartbeat(0))
    with (
        listening(tmp_path) as (core, route),
        closing(
            Uplink(tmp_path / "key", route.name, FallbackSpool(None, 1 << 20, print), said.append)
        ) as uplink,
    ):
        write_secret(
            tmp_path / "key", json.encode(replace(route, endpoints=(*route.endpoints, "tcp://127.0.0.1:1")))
        )
        uplink.check_key(now.uptime)
        for _ in range(7):
            uplink.beat_due = now.uptime
            uplink.step(now, lambda: beat)
            while uplink.fd is not None:
                assert select.select([uplink.fd], [], [], 30)[0], "the daemon would sleep through this"
                uplink.step(now, lambda: beat)
        assert core.counts["heartbeats"] == 7
    assert opened == [route.endpoints[0]] * 4 and said == [f"uplink: connected to {route.endpoints[0]}"]
