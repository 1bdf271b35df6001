"""The two GPUs of a GB200 or GB300 board report one serial number."""

import time

import pytest
from msgspec.structs import replace

from sentinel_shared import wire
from sentinel_shared.api import PREFIX
from sentinel_shared.heartbeat import Heartbeat
from sentinel_shared.observations import Gpu, Stamp
from support import logs
from support.served import words


@pytest.fixture
def board(site):
    node = site.node()
    gpus = [Gpu(slot, f"GPU-{node}-{n}", f"board-{node}", "GB200") for n, slot in enumerate((logs.A, logs.B))]
    beat = Heartbeat(3600, "1.0", "abc", tuple(gpus), "580.95.05")
    site.send(node, wire.Beat(sent=Stamp(time.time()), heartbeat=beat))
    return node, *gpus


def fault(site, node, gpu, xid=79):
    return site.fault(node, xid, gpu=gpu, device=gpu.device, id=f"{xid:08}{gpu.device[5:7]:0>8}".lower())


def report(site, name):
    return words(site.http.get(f"{PREFIX}/gpus/{name}/report").raise_for_status().text)


@pytest.mark.parametrize("uuid_was_read", [True, False])
def test_a_serial_leads_to_the_gpu_that_has_the_fault(site, board, uuid_was_read):
    node, healthy, faulty = board
    fault(site, node, faulty if uuid_was_read else replace(faulty, uuid=None))
    found = site.get(f"/gpus/{faulty.serial}")
    assert (found["gpu"]["uuid"], len(found["faults"]), found["slot_faults"]) == (faulty.uuid, 1, [])
    assert f"UUID {faulty.uuid}" in words(site.page(f"/gpus/{faulty.serial}"))
    text = report(site, faulty.serial)
    assert f"UUID {faulty.uuid} VBIOS not known Slot {node} {faulty.device}" in text
    assert f"{healthy.uuid} at {healthy.device}, with 0 faults Faults 1 on this GPU" in text
    assert f"UUID {healthy.uuid}" not in text
    assert site.get(f"/gpus/{healthy.uuid}")["faults"] == []
    page = words(site.page(f"/gpus/{healthy.uuid}"))
    assert f"Same serial {faulty.uuid} at {faulty.device}, with 1 fault" in page


def test_each_of_two_faulty_gpus_keeps_its_own_faults(site, board):
    node, repaired, broken = board
    site.post(f"/incidents/{fault(site, node, repaired)}/resolve", did="REBOOT_NODE")
    fault(site, node, broken, xid=119)
    found = site.get(f"/gpus/{broken.serial}")
    assert [one["uuid"] for one in (found["gpu"], *found["faults"])] == [broken.uuid] * 2
    text = report(site, broken.serial)
    assert text.index(f"UUID {broken.uuid}") < text.index(f"UUID {repaired.uuid}")
    assert text.count("Faults 1 on this GPU") == 2


def test_the_gpus_of_a_board_that_was_taken_out_are_told_apart(site):
    node = site.node()
    for number, (slot, xid) in enumerate([(logs.A, 79), (logs.B, 119)]):
        fault(site, node, Gpu(slot, f"GPU-out-{number}", "board-out"), xid)
    found = site.get("/gpus/board-out")
    assert (found["node"], [one["uuid"] for one in found["faults"]]) == (None, [found["gpu"]["uuid"]])
