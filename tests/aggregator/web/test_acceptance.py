"""A node's health, and accepting that it has less, in the page, the API and the client."""

import time

import pytest

from sentinel_client.cli import main
from sentinel_shared import wire
from sentinel_shared.expected import Expected
from sentinel_shared.heartbeat import Condition, Doubt, Heartbeat
from sentinel_shared.observations import Stamp
from support.served import gpus_of, words

LINKS, PORT, WIDTH = "0000:17:00 nvlinks_up", "mlx5_1/1 port_up", "0000:17:00 pcie_width"
LEVELS = {LINKS: 18, PORT: 1, WIDTH: 16}
DOUBTS = (
    Doubt(Condition.FAULTY, "nvlinks_up is 16 of 18", "0000:17:00", "nvlink-down", (LINKS, 16)),
    Doubt(Condition.FAULTY, "port_up is 0 of 1", "mlx5_1/1", "ib-port-down", (PORT, 0)),
    Doubt(
        Condition.NOT_MEASURED, "pcie_width is 8 of 16 while idle", "0000:17:00", "pcie-narrow", (WIDTH, 8)
    ),
)


def node_with(site, doubts):
    name = site.node()
    beat = Heartbeat(
        3600, "1.0", "abc", gpus_of(name), doubts=doubts, expected=Expected({"gpus": 3} | LEVELS)
    )
    site.send(name, wire.Beat(sent=Stamp(time.time()), heartbeat=beat))
    return name


def expected(site, name):
    levels = site.get(f"/nodes/{name}")["record"]["expected"]["levels"]
    return [levels.get(one) for one in LEVELS]


@pytest.mark.parametrize(("doubts", "state"), [(DOUBTS, "degraded"), (DOUBTS[2:], "blind"), ((), "healthy")])
def test_a_node_is_healthy_only_with_no_doubt(site, doubts, state):
    name = node_with(site, doubts)
    row, page = site.get(f"/nodes/{name}")["row"], words(site.page(f"/nodes/{name}"))
    assert row["state"] == state
    assert all(one.text in row["why"] and one.text in page for one in doubts)


def test_the_form_accepts_only_what_was_ticked_and_only_once(site):
    name = node_with(site, DOUBTS)
    assert site.submit(f"/nodes/{name}/accept", reason="unplugged", origin="live").status_code == 400
    for _ in range(2):
        assert site.submit(f"/nodes/{name}/accept", reason="unplugged", **{PORT: "0.0"}).status_code == 303
    assert expected(site, name) == [18, None, 16]
    assert words(site.page(f"/nodes/{name}")).count("(port_up is 0 of 1): unplugged") == 1


def test_the_api_refuses_a_level_that_the_node_does_not_show(site):
    name = node_with(site, DOUBTS)
    answer = site.http.post(f"/api/v1/nodes/{name}/accept", json={"reason": "x", "levels": {LINKS: 2}})
    assert (answer.status_code, expected(site, name)) == (400, [18, 1, 16])


def test_the_client_accepts_faults_and_not_what_is_only_unmeasured(site, monkeypatch, capsys):
    name = node_with(site, DOUBTS)
    monkeypatch.setenv("SENTINEL_URL", site.url)
    monkeypatch.setenv("SENTINEL_TOKEN", site.secret)
    assert main(["accept", name, "--reason", "unplugged", "--device", "mlx5_9/1"]) == 2
    assert main(["accept", name, "--reason", "unplugged", "--device", "mlx5_1/1"]) == 0
    assert expected(site, name) == [18, None, 16]
    assert main(["node", name]) == 0
    assert "nvlinks_up is 16 of 18" in capsys.readouterr().out
    assert main(["accept", name, "--reason", "a bridge was removed"]) == 0
    assert expected(site, name) == [16, None, 16]
