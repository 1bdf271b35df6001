import csv
import io
import json
import os
import socket
import subprocess

import pytest

from sentinel_aggregator.auth.enrolment import Purpose
from sentinel_shared.heartbeat import SourceHealth, SourceState
from sentinel_shared.vocabulary import Origin
from sentinel_simulator.standin.processes import Aggregator, command
from support import logs
from support.served import served


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with served(tmp_path_factory.mktemp("site")) as running:
        yield running


def readings_of(number, node):
    return [
        ("fleet", node),
        ("incidents", "-w", node),
        ("show", number),
        ("show", number, "--node", node),
        ("nodes", "-w", node),
        ("node", node),
        ("gpu", f"GPU-{node}-0"),
        ("handover",),
    ]


def test_every_reading_names_the_fault_marks_simulation_and_has_json(site, sentinel):
    one = site.incident(site.fault(origin=Origin.SIMULATED))
    for arguments in readings_of(one["id"], one["node"]):
        text = sentinel(*arguments)
        assert one["title"] in text and "[SIMULATED]" in text, arguments
        assert one["title"] in json.dumps(json.loads(sentinel(*arguments, "--json"))), arguments
    assert "gpu_off_bus" in sentinel("trends", "--origin", "simulated")
    assert "SIMULATED" in sentinel("gpu", f"SN-{one['node']}-0", "--report")


def test_hostile_text_cannot_steer_the_terminal(site, sentinel):
    one = site.incident(site.hostile())
    report, table = ("gpu", f"GPU-{one['node']}-0", "--report"), ("incidents", "--csv")
    for arguments in (*readings_of(one["id"], one["node"]), report, table, ("show", one["id"], "--json")):
        text = sentinel(*arguments)
        assert "<script>" in text and text.replace("\n", "").isprintable(), arguments


def test_the_life_of_an_incident(site, sentinel):
    number = site.proposed("A reset cured this before.")
    shown = " ".join(sentinel("show", number).split())
    assert "RESET_GPU, confidence 0.80: A reset cured this before. [model]" in shown
    assert f"sentinel approve {number} RESET_GPU" in shown
    assert "the graph is rebuilding" in shown and "No model is set up" in shown
    assert "the model proposes RESET_GPU" in sentinel(
        "approve", number, "OPEN_RMA", "--seen", "model-OPEN_RMA", status=2
    )
    assert "acknowledged" in sentinel("ack", number, "--note", "looking")
    approved = sentinel("approve", number, "reset_gpu", "--seen", "model-RESET_GPU", "--json")
    assert json.loads(approved)["judgement"]["source"] == "human"
    assert json.loads(sentinel("assign", number, "hardware", "--json"))["assignee"] == "hardware"
    assert "snoozed" in sentinel("snooze", number, "--for", "4h")
    assert "must end between now" in sentinel("snooze", number, "--until", "2001-01-01 09:00", status=2)
    sentinel("note", number, "riser", "reseated")
    assert "in_repair" in sentinel("repair", number)
    assert "probation" in sentinel("resolve", number, "--did", "reset_gpu")
    assert "riser reseated" in sentinel("handover", "--since", "1h")
    assert "already ended" in sentinel("ack", number, status=2)


def test_host_lists_maintenance_and_retirement(site, sentinel):
    for index in (1, 2, 3):
        site.node(f"m{index}")
    planned = json.loads(
        sentinel("maintenance", "add", "m[1-2]", "--for", "2h", "--reason", "fans", "--json")
    )
    assert sentinel("nodes", "--state", "maintenance", "--hostlist") == "m[1-2]\n"
    assert "fans" in sentinel("maintenance", "list")
    sentinel("maintenance", "end", planned["id"])
    assert sentinel("retire", "m[2-3]", "--reason", "Sold.") == "Retired m[2-3].\n"
    table = csv.DictReader(io.StringIO(sentinel("nodes", "-w", "m[1-3]", "--csv")))
    assert [(row["node"], row["state"]) for row in table] == [("m1", "healthy")]


def test_an_empty_host_list_prints_nothing_that_a_script_could_take_for_a_node(sentinel):
    assert sentinel("nodes", "absent", "--hostlist").strip() == ""


def test_the_fleet_names_a_part_that_is_not_well(site, sentinel):
    site.core.parts["paging"] = SourceHealth("paging", SourceState.DEGRADED, "The webhook answers 500.")
    assert "paging is degraded. The webhook answers 500." in sentinel("fleet")


def test_a_token_file_decides_the_role(site, sentinel, tmp_path):
    (tmp_path / "token").write_text(site.token("wall", Purpose.VIEWER) + "\n")
    assert "wall is a viewer" in sentinel("ack", site.fault(), "--token-file", tmp_path / "token", status=2)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("show", "99999"), "there is no incident 99999"),
        (("node", "a b?c"), "there is no node a b?c"),
        (("nodes", "-w", "gpu[3-1]"), "is not a range"),
        (("nodes", "--csv", "--json"), "cannot be combined"),
        (("incidents", "--limit", "0"), "limit"),
        (("note", "1", "\udcff"), "not valid UTF-8"),
        (("fleet", "\udcff"), "not valid UTF-8"),
        (("node", "\udcff"), "there is no node"),
    ],
)
def test_bad_input_gets_one_line(sentinel, arguments, said):
    text = sentinel(*arguments, status=2)
    assert said in text and text.count("\n") == 1


def test_an_aggregator_that_is_down_is_named(sentinel):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert f"cannot reach the aggregator at {url}" in sentinel("fleet", "--url", url, status=2)


@pytest.mark.system
def test_the_installed_command_against_a_running_aggregator(tmp_path):
    (tmp_path / "kern.log").write_text(logs.at(0, logs.xid(79)) + "\n")
    with Aggregator(tmp_path) as aggregator:
        scan = [
            command("sentinel-agent"),
            "scan",
            "--send",
            "--key",
            aggregator.importer_key,
            tmp_path / "kern.log",
        ]
        subprocess.run(scan, check=True, capture_output=True)
        environment = os.environ | {"SENTINEL_URL": aggregator.url}
        shown = subprocess.check_output([command("sentinel"), "show", "1"], env=environment, text=True)
        assert shown.startswith("[IMPORTED] Incident 1") and "REBOOT_NODE" in shown
        assert "<title>[IMPORTED]" in aggregator.http.get("/incidents/1").text
