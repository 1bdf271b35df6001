"""`scan` on what nvidia-smi, ibstat, ipmitool and the hardware tests print."""

import re

import pytest

from sentinel_agent.offline.report import outcome
from sentinel_shared.chunks import CHUNK
from support.logs import C
from support.tool_outputs import (
    dcgm_table,
    decided,
    gpu_burn,
    ib_write_bw,
    ibstat,
    nccl,
    nvbandwidth,
    query,
    scanned,
    table,
)

UP, SPARE = ("Active", "LinkUp", 7, "InfiniBand"), ("Down", "Polling", 65535, "InfiniBand")
UNUSED = ("Down", "Disabled", 0, "Ethernet")
DEAD = table("ERR!", "ERR!", "ERR!  ERR! ERR!    ERR! / ERR!", "ERR!")
NO_HANDLE = "Unable to determine the device handle for "
USB = "[    5.000000] usb 1-1: new high-speed USB device number 2\n"
FAN = "FAN3 | 400.000 | RPM | cr | 300.000 | 500.000 | 700.000 | 25300.000 | 25400.000 | 25500.000\n"


def links(*counts):
    return "".join(
        f"GPU {number}: NVIDIA H100 (UUID: GPU-{number})\n"
        + "".join(f"\t Link {link}: {'26.562 GB/s' if link < up else '<inactive>'}\n" for link in range(18))
        for number, up in enumerate(counts)
    )


def dcgm(message):
    return dcgm_table(("PCIe", "Fail - GPU: 1"), ("Warning", message))


HEALTHY = [
    query(),
    query(width="8x"),
    query(mig="Enabled", fabric="In Progress"),
    query(watts="Unknown Error"),
    query(brake="Active") + query() * 3,
    table(),
    table(cells="ERR!   29C    P0   ERR! / 250W"),
    links(18, 18, 18, 0),
    "No devices were found",
    f"{NO_HANDLE}GPU 0000:3D:00.0: Insufficient Permissions",
    ibstat(UP, UP, UP, UNUSED, UNUSED),
    ibstat(UP, SPARE, UP, SPARE),
    ibstat(("Down", "LinkUp", 7, "InfiniBand")),
    FAN.replace("| cr", "| ok"),
    dcgm_table(("PCIe", "Pass - All"), ("EUD Test", "Skip - All")),
    gpu_burn(),
    nccl(),
    nvbandwidth(),
    ib_write_bw(),
]
FAULTS = [
    (query(failed="Yes"), "remap-failed", C, True),
    (query(pending="Yes"), "remap-pending", C, False),
    (query(threshold="Yes"), "sram-threshold", C, True),
    (query(parity=1), "ecc-uncorrected-standing", C, True),
    (query(brake="Active"), "power-brake", C, True),
    (query(brake="Active") * 4, "power-brake", C, True),
    (query(heat="90 C", margin="-3 C"), "gpu-hot", C, True),
    (query(recovery="Reset"), "recovery-reset", C, True),
    (query(recovery="Reboot"), "recovery-reboot", C, True),
    (query(heat="GPU requires reset"), "recovery-reset", C, True),
    (query(heat="GPU is lost"), "gpu-unreachable", C, True),
    (query(**dict.fromkeys(("heat", "watts", "busy"), "Unknown Error")), "gpu-unreadable", C, True),
    (query(fabric="In Progress"), "fabric-not-joined", C, True),
    (query(bandwidth="Degraded"), "fabric-degraded", C, True),
    (query(width="8x", busy="99 %"), "pcie-narrow", C, True),
    ("Remapping Failure Occurred : No\nRemapping Failure Occurred : Yes\n" * 2, "remap-failed", None, True),
    (DEAD, "gpu-unreadable", C, True),
    (table(ecc="2"), "ecc-uncorrected-standing", C, True),
    (f"{NO_HANDLE}GPU0000:3D:00.0: Unknown Error", "gpu-unreadable", C, True),
    (f"{NO_HANDLE}GPU2: 0000:3D:00.0: GPU is lost.  Reboot the system", "gpu-unreachable", C, True),
    ("Failed to initialize NVML: Driver/library version mismatch", "library-mismatch", None, True),
    ("NVIDIA-SMI has failed because it couldn't communicate", "driver-not-loaded", None, False),
    (links(18, 12, 18), "nvlink-down", "GPU 1", True),
    (ibstat(("Down", "Polling", 7, "InfiniBand")), "ib-port-down", "mlx5_0/1", True),
    (ibstat(UP, UP, SPARE, UP, UNUSED), "ib-port-down", "mlx5_2/1", True),
    (dcgm("Found 3 faulty memory elements on GPU 1"), "dcgm-hardware", "GPU 1", True),
    (dcgm("GPU 1's NvLink link 4 is currently down"), "dcgm-nvlink", "GPU 1", True),
    (dcgm("Detected more than 8 PCIe replays per minute for GPU 1"), "dcgm-pcie", "GPU 1", True),
    (dcgm("GPU 1 had memory errors and row remappings are pending"), "dcgm-needs-reset", "GPU 1", False),
    (dcgm("There were thermal violations totaling 0.0 seconds"), "dcgm-slow", "GPU 1", False),
    (dcgm("Persistence mode for GPU 1 is disabled."), "dcgm-set-up", "GPU 1", False),
    (dcgm("Something new"), "dcgm-unclear", "GPU 1", False),
    (gpu_burn(verdicts=("OK", "FAULTY", "OK")), "burn-wrong", "GPU 1", True),
    (gpu_burn(speeds=(50000, 25000, 50000)), "slower-than-siblings", "GPU 1", False),
    (nvbandwidth(last=26), "slower-than-siblings", "GPU 2", False),
    (nccl(wrong=7), "collective-wrong", None, True),
    (nccl(wrong=7, hosts=("gpu-01", "gpu-02")), "collective-wrong-somewhere", None, False),
    (ib_write_bw(end=" Failed status 12: wr_id 0\n"), "rdma-transfer-failed", "mlx5_3", False),
]
PASTED = {
    "a prompt": lambda text: f"(base) ops@gpu-01:~$ sudo tool\n{text}\n[root@gpu-01 ~]# ",
    "quoted": lambda text: re.sub("(?m)^", "> ", text).replace("\n", "\r\n"),
    "unindented": lambda text: re.sub("(?m)^[ \t]+", "", text).replace("  ", " \xa0"),
    "a pod's log": lambda text: re.sub("(?m)^", "2026-03-02T10:00:00.5Z stdout F ", text),
    "pdsh": lambda text: re.sub("(?m)^", "gpu-01: ", text),
}


@pytest.mark.parametrize("text", HEALTHY, ids=range(len(HEALTHY)))
def test_healthy_output_is_recognised_and_raises_nothing(text):
    report = scanned(text)
    assert report.findings == [] and report.members[0].contents


@pytest.mark.parametrize(("text", "rule", "device", "drain"), FAULTS, ids=[fault[1] for fault in FAULTS])
def test_a_fault_is_judged_alike_however_it_is_pasted(text, rule, device, drain):
    forms = {"clean": text} | {name: paste(text) for name, paste in PASTED.items()}
    assert {name: decided(form) for name, form in forms.items()} == {
        name: [(rule, device, drain)] for name in forms
    }


def test_a_mismatch_amid_a_jobs_output_drains_nothing():
    report = scanned("Starting the container\nFailed to initialize NVML: Driver/library version mismatch\n")
    assert [one.verdict.drain for one in report.findings] == [False]


def test_a_bug_report_is_judged_section_by_section():
    rule = "_" * 44
    sections = [
        f"/usr/bin/nvidia-smi --query\n\n{query(failed='Yes')}",
        f"/usr/sbin/ibstat\n\n{ibstat(UP, UP, SPARE)}",
    ]
    text = f"\n{rule}\n\n".join([f"{rule}\n\nStart of NVIDIA bug report log file.\n", *sections, ""])
    assert decided(text) == [("remap-failed", C, True), ("ib-port-down", "mlx5_2/1", True)]


def test_a_finding_quotes_the_tool_and_names_the_gpu():
    [finding] = scanned(query(failed="Yes")).findings
    assert finding.evidence[0].lines == ("Remapping Failure Occurred        : Yes",)
    assert (finding.gpu.serial, finding.driver, finding.node) == ("165000000003D", "570.124.06", None)


def test_one_paste_holds_several_tools_and_hosts():
    findings = scanned(
        f"ops@gpu-01:~$ nvidia-smi\n{table()}ops@gpu-01:~$ sudo ipmitool sensor\n{FAN}"
        f"[ops@gpu-02 ~]$ nvidia-smi\n{DEAD}ops@login:~$ ssh gpu-03 nvidia-smi -q\n{query(pending='Yes')}"
    ).findings
    assert {(one.node, one.part) for one in findings} == {
        ("gpu-01", "chassis"),
        ("gpu-02", "gpus"),
        (None, "gpus"),
    }


def test_what_cannot_be_judged_is_said():
    report = scanned(ibstat(UP, UNUSED) + query(width="8x") + gpu_burn(("0", "0  (DIED!)", "0")))
    problems = "\n".join(report.members[0].problems)
    assert "mlx5_1/1" in problems and "has 8 PCIe lanes" in problems
    assert "  gpu-burn: its process for this GPU died" in report.summaries[-1].lines


PASSED = dcgm_table(("GPU Memory", "Pass - All"), ("Diagnostic", "Pass - All"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (PASSED, "no-fault"),
        (PASSED[:-100], "not-understood"),
        (ibstat(UP, UP), "no-fault"),
        (
            ibstat(UP, UP) + "ibpanic: [812] main: stat of IB device 'mlx5_2' failed: Success\n",
            "not-understood",
        ),
        (ibstat(UP, UP, UNUSED), "no-fault"),
        (ibstat(SPARE, SPARE, SPARE), "not-understood"),
        (ibstat(UP, UP, UP).replace("Rate: 400", "Rate: 100", 1), "not-understood"),
        ("No devices were found", "not-understood"),
        ("Failed to initialize NVML: Unknown Error", "not-understood"),
        (links(0, 0, 0, 0), "no-fault"),
        (links(18, 18, 18, 0), "not-understood"),
        (
            links(18, 18, 18) + "GPU 3: NVIDIA H100 (UUID: GPU-3)\n"
            "NVML: Unable to retrieve NVLink information as all links are inActive\n",
            "not-understood",
        ),
        ("Power Supply 1 | 0x00 | ok\nFAN1 | 5000 RPM | ok\n", "no-fault"),
        ("FAN1 | 5000 RPM | ok\nFAN2 | 0 RPM | ok\n", "fault"),
        ("FAN1 | 0 RPM | ok\nFAN2 | 0 RPM | ok\n", "not-understood"),
    ],
)
def test_a_tool_that_broke_off_does_not_show_a_sound_node(text, expected):
    assert outcome(scanned(text)) == expected


@pytest.fixture
def filler(monkeypatch):
    """Enough of a sound kernel's log to make a file large."""
    monkeypatch.setattr("sentinel_agent.offline.tool_text.MAX_TEXT", 200_000)
    return USB * 4000


@pytest.mark.parametrize("text", [FAN, DEAD, links(18, 18, 12), nccl(wrong=3), ibstat(UP, UP, UP, SPARE)])
def test_a_tools_output_is_judged_the_same_anywhere_in_a_large_file(filler, text):
    # This many lines put the output across the end of the second chunk.
    across = USB * (2 * CHUNK // len(USB) - 2)
    assert decided(text)
    for large in (text + filler, filler + text, across + text + filler):
        assert decided(large) == decided(text)


def test_a_large_log_with_no_tools_output_is_complete(filler):
    report = scanned(filler)
    assert (outcome(report), report.members[0].problems) == ("no-fault", [])


def test_more_output_of_tools_than_can_be_judged_is_not_called_sound(filler):
    report = scanned(USB + "FAN1 | 5000 RPM | ok\n" * 10_000 + FAN)
    assert outcome(report) == "not-understood"
    (problem,) = report.members[0].problems
    assert "was not judged" in problem
