import pytest

from sentinel_agent.parsers.saved_log import Account, SavedLog
from sentinel_agent.triage import state
from sentinel_agent.triage.engine import Engine
from sentinel_shared.observations import Sample, Stamp
from sentinel_shared.readings import Reading
from support.logs import BOOK, DAY, HOUR, LOAD, START, A, B, C, at, only, recovery, sxid, triage, verdict, xid


def test_a_cascade_is_one_finding_on_the_gpu_that_failed():
    finding = only(
        [
            at(0, xid(79, B)),
            at(1, recovery(2, A)),
            at(1, recovery(2, C)),
            at(2, xid(45, A)),
            at(12, sxid(20034)),
            at(12, sxid(20034, "0000:c6:00")),
        ]
    )
    assert (finding.device, finding.xids, finding.sxids) == (B, (45, 79, 154), (20034,))
    assert (finding.verdict.action, finding.verdict.blame, finding.occurrences) == (
        "REBOOT_NODE",
        "hardware",
        1,
    )


@pytest.mark.parametrize(
    "consequence", [xid(45, B), recovery(2, B), sxid(20034), "NVRM: failed [NV_ERR_GPU_IS_LOST] (0x0F)"]
)
def test_a_cause_absorbs_a_consequence_that_was_printed_first(consequence):
    assert only([at(0, consequence), at(3, xid(79))]).device == A


def test_an_absorbed_finding_ends_with_merged_into_and_ids_do_not_follow_the_rule():
    engine = Engine(BOOK, live=True)
    log = SavedLog("log", None, START, Account(), engine.observe, BOOK.lines)
    log.read(at(0, xid(45, B)))
    (early,) = engine.changes()
    log.read(at(1, xid(119)))
    cause, absorbed = engine.changes()
    log.read(at(2, xid(79)))
    (revised,) = engine.changes()
    assert (absorbed.id, absorbed.state, absorbed.merged_into) == (early.id, "merged", cause.id)
    assert (revised.id, cause.verdict.rule, revised.verdict.rule) == (cause.id, "xid-119", "gpu-off-bus")


def test_a_flood_is_one_finding_with_a_count():
    finding = only([at(number / 100, xid(95, name="python3", pid=number)) for number in range(5000)])
    assert (finding.occurrences, finding.evidence[0].count) == (1, 5000)
    assert len(finding.evidence[0].lines) == state.MAX_LINES + 1
    assert finding.evidence[0].lines[-1].startswith("2026-03-02T10:00:49.99")


def test_every_gpu_that_asks_for_a_reset_is_in_the_command():
    steps = only([at(0, xid(119)), at(1, recovery(1, B))]).verdict.steps
    assert any(f"--gpu-reset -i {A}.0,{B}.0" in (step.command or "") for step in steps)


def test_a_symptom_raises_the_action_and_the_cause_keeps_the_blame():
    finding = only([at(0, xid(48)), at(1, recovery(2))])
    assert (finding.verdict.action, finding.verdict.blame, finding.failure_class) == (
        "REBOOT_NODE",
        "hardware",
        "memory_uncorrectable",
    )


def test_a_request_can_be_withdrawn_and_made_again():
    assert verdict([at(0, recovery(3)), at(5, recovery(0))]) == ("NONE", False)
    assert verdict([at(0, recovery(3)), at(5, recovery(0)), at(9, recovery(3))]) == ("RESET_GPU", True)
    assert verdict([at(0, xid(48)), at(1, recovery(1)), at(5, recovery(0))]) == ("RESET_GPU", True)


def test_init_failures_after_an_api_mismatch_are_software():
    failed = [at(9, f"NVRM: GPU {gpu}.0: RmInitAdapter failed! (0x62:0x40:1860)") for gpu in (A, B)]
    finding = only([at(0, "NVRM: API mismatch: the client has the version 550.90.07, but"), *failed])
    assert (finding.verdict.action, finding.verdict.blame) == ("FIX_HOST_SOFTWARE", "host_software")


@pytest.mark.parametrize(
    ("gap", "action", "rule"),
    [
        (60, "REBOOT_NODE", "gpu-off-bus"),
        (23 * HOUR, "RUN_DIAGNOSTICS", "gpu-off-bus-again"),
        (9 * DAY, "RUN_DIAGNOSTICS", "ladder"),
        (31 * DAY, "REBOOT_NODE", "gpu-off-bus"),
    ],
)
def test_a_second_loss_from_the_bus(gap, action, rule):
    found = only([at(0, xid(79)), at(gap, xid(79))]).verdict
    assert (found.action, found.rule) == (action, rule)


def test_chatter_from_a_lost_gpu_neither_hides_a_second_loss_nor_makes_one():
    chatter = [
        at(second, "NVRM: failed [NV_ERR_GPU_IS_LOST] (0x0F)") for second in (*range(60, 3600, 60), 9000)
    ]
    assert only([at(0, xid(79)), *chatter]).occurrences == 1
    assert only([at(0, xid(79)), *chatter[:-1], at(3600, xid(79))]).occurrences == 2


def test_a_fault_that_needs_a_reset_is_one_occurrence_until_it_gets_one():
    finding = only([at(hours * HOUR, xid(119)) for hours in range(200)])
    assert (finding.occurrences, finding.verdict.action) == (1, "RESET_GPU")


@pytest.mark.parametrize(
    ("returns", "action"), [(1, "REBOOT_NODE"), (2, "RUN_DIAGNOSTICS"), (70, "RUN_DIAGNOSTICS")]
)
def test_a_fault_that_returns_climbs_the_ladder_and_never_loops(returns, action):
    finding = only(
        [line for n in range(returns + 1) for line in (at(n * HOUR, LOAD), at(n * HOUR + 600, xid(119)))]
    )
    assert (finding.verdict.action, finding.verdict.rule, finding.occurrences) == (
        action,
        "ladder",
        returns + 1,
    )


@pytest.mark.parametrize(
    "lines",
    [
        [f"[9000.0] {xid(119)}", f"[700.0] {xid(119)}"],
        [at(0, f"[9000.0] {xid(119)}"), at(HOUR, f"[700.0] {xid(119)}")],
        [at(0, f"[100.0] {xid(119)}"), at(DAY, f"[7000.0] {xid(119)}")],
        [at(0, xid(119)), "-- Boot 0123456789abcdef0123456789abcdef --", at(HOUR, xid(119))],
        [at(0, xid(119)), at(900, "Linux version 6.1.0-31-amd64"), at(HOUR, xid(119))],
        [xid(119), LOAD, xid(119)],
    ],
)
def test_each_sign_of_a_reboot(lines):
    assert verdict(lines) == ("REBOOT_NODE", True)


def test_a_different_fault_after_a_reboot_is_no_return():
    report = triage(
        [at(0, xid(119)), at(1, recovery(1)), at(600, LOAD), at(HOUR, xid(48)), at(HOUR, recovery(1))]
    )
    assert [finding.verdict.action for finding in report.findings] == ["RESET_GPU", "RESET_GPU"]


def test_a_job_that_keeps_faulting_never_climbs():
    finding = only(
        [line for n in range(80) for line in (at(n * HOUR, LOAD), at(n * HOUR + 9, xid(31, name="train")))]
    )
    assert (finding.verdict.action, finding.occurrences) == ("CHECK_APPLICATION", 80)


def test_a_new_gpu_does_not_inherit_the_old_ones_history():
    def fitted(second, number):
        return at(second, f"NVRM: GPU at PCI:{A}: GPU-00000000-0000-4000-8000-00000000000{number}")

    report = triage(
        [fitted(0, 1), at(0, xid(79)), at(HOUR, LOAD), fitted(2 * HOUR, 2), at(2 * HOUR, xid(79))]
    )
    assert sorted((one.gpu.uuid[-1], one.verdict.action) for one in report.findings) == [
        ("1", "REBOOT_NODE"),
        ("2", "REBOOT_NODE"),
    ]


def test_a_bug_report_tells_one_fault_on_four_clocks_and_it_is_one_fault():
    sections = [
        [
            "2026-03-02T18:00:00+08:00 gpu-01 kernel: [5.0] {0}",
            "2026-03-02T19:00:00+08:00 gpu-01 kernel: [3605.0] {1}",
        ],
        ["Mar 02 18:00:00 gpu-01 kernel: {0}", "Mar 02 19:00:00 gpu-01 kernel: {1}"],
        ["[Mon Mar  2 18:01:21 2026] {0}", "[Mon Mar  2 19:01:21 2026] {1}"],
        ["[5.0] {0}", "[3605.0] {1}"],
    ]
    finding = only([line.format(LOAD, xid(79)) for section in sections for line in section * 2])
    assert (finding.node, finding.occurrences, finding.verdict.action) == ("gpu-01", 1, "REBOOT_NODE")


def test_rotated_files_give_the_same_finding_in_either_order():
    old, new = [at(0, xid(119)), at(HOUR, LOAD)], [at(DAY, xid(119))]
    forward, backward = only(old, new), only(new, old)
    for finding in (forward, backward):
        assert (finding.verdict.action, finding.first.wall, finding.last.wall) == (
            "REBOOT_NODE",
            START,
            START + DAY,
        )


def test_a_log_with_no_year_spans_new_year():
    lines = [f"Dec 31 23:00:00 gpu-01 kernel: {xid(79)}", f"Jan  1 01:00:00 gpu-01 kernel: {xid(79)}"]
    assert only(lines).verdict.rule == "gpu-off-bus-again"


def test_xid_13_alone_blames_the_job_and_never_drains():
    finding = only([at(n * HOUR, xid(13, name="train")) for n in range(20)])
    assert (finding.verdict.action, finding.verdict.drain, finding.verdict.blame) == (
        "CHECK_APPLICATION",
        False,
        "application",
    )


@pytest.mark.parametrize("later", [5, 1800])
def test_xid_13_after_double_bit_errors_and_heat_is_hardware_with_all_three_as_evidence(later):
    engine = Engine(BOOK)
    for second, errors, heat in ((0, 0, 60), (10, 17, 104)):
        readings = {
            Reading.ECC_UNCORRECTED: errors,
            Reading.TEMPERATURE_C: heat,
            Reading.TEMPERATURE_LIMIT_C: 89,
        }
        engine.sample(Sample(Stamp(START + second), readings, A, "gpu-01"))
    SavedLog("log", None, START, Account(), engine.observe, BOOK.lines).read(at(10 + later, xid(13)))
    (finding,) = [one for one in engine.findings() if one.xids == (13,)]
    assert (finding.verdict.drain, finding.verdict.blame) == (True, "hardware")
    lines = " ".join(line for evidence in finding.evidence for line in evidence.lines)
    assert all(text in lines for text in ("17 new", "temperature_c is 104", "Warp Exception"))


def test_xid_13_takes_its_job_from_the_43_after_it():
    lines = [
        line
        for n, job in enumerate(["train", "serve"])
        for line in (at(n * HOUR, xid(13)), at(n * HOUR, xid(43, name=job)))
    ]
    assert only(lines).verdict.rule == "exception-in-one-place"


def test_page_faults_under_many_jobs_on_many_gpus_are_the_jobs():
    report = triage(
        [
            at(n * HOUR + offset, xid(31, gpu, name=f"job{n}"))
            for n in range(4)
            for offset, gpu in enumerate((A, B))
        ]
    )
    assert {(one.verdict.action, one.verdict.blame) for one in report.findings} == {
        ("CHECK_APPLICATION", "application")
    }


def test_findings_that_drain_come_first():
    report = triage([at(0, xid(31)), at(HOUR, xid(63, B)), at(2 * HOUR, xid(54, C))])
    assert [one.verdict.action for one in report.findings] == ["DRAIN_NODE", "RESET_GPU", "CHECK_APPLICATION"]


def test_beyond_the_limit_on_findings_lines_are_rejected_and_not_lost_in_silence():
    report = triage([at(0, xid(79, f"{domain:04x}:17:00")) for domain in range(state.MAX_FINDINGS + 5)])
    assert (len(report.findings), report.account.rejected) == (state.MAX_FINDINGS, 5)
