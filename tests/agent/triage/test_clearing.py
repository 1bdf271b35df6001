"""The engine's live paths: a finding clears when its cause provably has, and not before."""

import msgspec
import pytest

from sentinel_agent.triage.engine import Engine
from sentinel_agent.triage.state import Node
from sentinel_shared.findings import Ending, FindingState, Remedy
from sentinel_shared.observations import Gpu, Notice, Observation, Sample, Stamp
from sentinel_shared.readings import Reading
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.vocabulary import Action

GPU, OTHER = "0000:17:00", "0000:2a:00"
HEALTHY = {"temperature_c": 40, "gpu_lost": 0, "reset_required": 0, "remap_pending": 0}


class Story:
    def __init__(self, book):
        self.engine = Engine(book, live=True)
        self.boot, self.uptime, self.wall = 1, 1000.0, 1_800_000_000.0
        self.uuid = "GPU-a"
        self.ended = []

    def wait(self, span=1.0):
        self.uptime += span
        self.wall += span
        return Stamp(self.wall, self.uptime, f"boot{self.boot}")

    def reboot(self):
        self.boot, self.uptime, self.wall = self.boot + 1, 700.0, self.wall + 900

    def log(self, signal, device=GPU, historic=False):
        self.engine.observe(Observation(signal, self.wait(), signal, device, "n", historic=historic))

    def poll(self, times=1, blind=False, host=None, without=(), **changed):
        for _ in range(times):
            stamp = self.wait(10)
            for device, uuid, readings in ((GPU, self.uuid, HEALTHY | changed), (OTHER, "GPU-z", HEALTHY)):
                taken = {name: value for name, value in readings.items() if name not in without}
                if not blind:
                    self.engine.sample(Sample(stamp, taken, device, "n", Gpu(device, uuid)))
            own = {} if blind else {Reading.GPUS_MISSING: 0, Reading.NVML_HUNG: 0}
            self.engine.sample(Sample(stamp, own | (host or {}), None, "n"))
            self.ended += [finding for finding in self.engine.changes() if finding.ending]

    @property
    def actions(self):
        return [finding.verdict.action for finding in self.engine.findings()]


@pytest.fixture
def story(book):
    story = Story(book)
    story.poll()
    return story


def test_clean_readings_alone_clear_nothing(story):
    story.log("xid-119")
    story.poll(400)
    assert story.actions == [Action.RESET_GPU]


def test_a_reset_clears_only_the_gpu_that_had_it(story):
    story.log("xid-119")
    story.log(Notice.RESET, OTHER)
    story.poll()
    assert story.actions == [Action.RESET_GPU]
    story.log(Notice.RESET)
    story.poll()
    assert story.actions == []
    assert [one.ending.remedy for one in story.ended] == [Remedy.RESET]


def test_a_loss_from_the_bus_takes_a_boot_and_a_reading(story):
    story.log("xid-79")
    story.log(Notice.RESET)
    story.poll()
    story.reboot()
    story.poll(blind=True)
    assert story.actions == [Action.REBOOT_NODE]
    story.poll()
    assert story.actions == []


def test_a_gpu_that_is_still_lost_after_boots_stays_open_and_climbs_the_ladder(story):
    story.log("xid-79")
    for _ in range(2):
        story.reboot()
        story.poll(gpu_lost=1)
    assert story.ended == []
    assert Action.RUN_DIAGNOSTICS in story.actions


def test_a_fault_that_returns_after_clearing_climbs_the_ladder(story):
    story.log("xid-119")
    story.log(Notice.RESET)
    story.poll(100)
    story.log("xid-119")
    assert story.actions == [Action.REBOOT_NODE]


def test_a_lowered_flag_shows_a_reset_that_nobody_reported(story):
    story.poll(reset_required=1)
    assert story.actions == [Action.RESET_GPU]
    story.poll()
    assert story.actions == []


def test_a_flag_that_a_boot_lowered_does_not_clear_a_fault_of_the_new_boot(story):
    story.poll(remap_pending=1)
    story.reboot()
    story.log("xid-119")
    story.poll()
    assert [finding.xids for finding in story.engine.findings()] == [(119,)]


def test_a_reading_that_showed_the_fault_must_be_read_again(story):
    story.poll(remap_pending=1)
    story.log(Notice.RESET)
    story.poll(without=["remap_pending"])
    assert story.actions == [Action.RESET_GPU]
    story.poll()
    assert story.actions == []


def test_a_hang_clears_after_minutes_of_answers_but_not_of_blindness(story):
    story.poll(4, host={Reading.NVML_HUNG: 1})
    story.poll()
    story.poll(30, blind=True)
    assert story.actions == [Action.REBOOT_NODE]
    story.poll(20)
    assert story.actions == []


def test_a_swap_ends_the_finding_and_the_new_gpu_has_no_history(story):
    story.log("xid-119")
    story.reboot()
    story.uuid = "GPU-b"
    story.poll()
    assert [(one.ending.remedy, one.gpu.uuid) for one in story.ended] == [(Remedy.SWAP, "GPU-a")]
    story.log("xid-119")
    assert story.actions == [Action.RESET_GPU]


def test_a_jobs_own_fault_ends_by_going_quiet(story):
    story.log("xid-31")
    story.poll(170)
    assert story.actions == [Action.CHECK_APPLICATION]
    story.poll(20)
    assert story.actions == []


@pytest.mark.parametrize(("lost", "state"), [(0, FindingState.HISTORY), (1, FindingState.OPEN)])
def test_a_fault_from_before_the_install_is_history_unless_a_reading_confirms_it(book, lost, state):
    story = Story(book)
    story.log("xid-79", historic=True)
    story.poll(gpu_lost=lost)
    assert [(one.xids, one.state) for one in story.ended + story.engine.findings()] == [((79,), state)]


def test_a_reading_that_is_still_bad_reopens_what_was_resolved(story):
    story.poll(remap_failed=1)
    [finding] = story.engine.findings()
    assert story.engine.resolve("n", finding.id, Ending("done", story.wait(), Remedy.REPAIR, "root"))
    story.poll(remap_failed=1)
    assert story.actions == [Action.OPEN_RMA]
    assert story.engine.findings()[0].id != finding.id


def test_a_resolve_does_not_lower_the_links_that_a_slot_should_have(story):
    story.poll(nvlinks_up=18)
    story.poll(3, nvlinks_up=12)
    first = story.engine.findings()[0].id
    story.engine.resolve("n", first, Ending("reseated", story.wait()))
    story.poll(nvlinks_up=12)
    assert [(one.id != first, one.verdict.drain) for one in story.engine.findings()] == [(True, True)]


def test_a_new_gpu_is_held_to_the_links_of_its_slot(story):
    story.poll(nvlinks_up=18)
    story.uuid = "GPU-b"
    story.poll(3, nvlinks_up=16)
    assert story.actions == [Action.RESET_GPU]


def test_a_narrow_link_clears_only_at_its_full_width(story):
    story.poll(pcie_width=16, utilization=90)
    story.poll(6, pcie_width=8, utilization=90)
    story.reboot()
    story.poll(9, pcie_width=8, utilization=0)
    assert story.actions == [Action.REBOOT_NODE]
    story.poll(pcie_width=16, utilization=0)
    assert story.actions == []


def test_a_link_that_narrows_when_idle_keeps_no_other_finding_open(story):
    story.poll(pcie_width=16, utilization=90)
    story.log("xid-79")
    story.reboot()
    story.poll(pcie_width=8, utilization=0)
    assert story.actions == []


def test_a_counter_that_falls_has_restarted(story):
    story.poll(nvlink_recoveries=5)
    story.poll(nvlink_recoveries=0)
    assert story.actions == []
    story.poll(nvlink_recoveries=1)
    assert story.actions == [Action.MONITOR]


def test_saved_state_gives_the_same_findings(story, book):
    story.log("xid-119")
    story.poll(remap_pending=1)
    nodes = msgspec.msgpack.decode(msgspec.msgpack.encode(story.engine.nodes), type=dict[str, Node])
    assert Engine(book, live=True, nodes=nodes).findings() == story.engine.findings()


def test_a_finding_outlives_the_removal_of_its_rule(book, tmp_path):
    (tmp_path / "site.yaml").write_text(
        "rules:\n- {id: warm, watch: {reading: temperature_c, at_least: 60}, action: DRAIN_NODE, drain: true,"
        " blame: environment, confidence: 1, reason: warm, source: site}"
    )
    story = Story(Rulebook(tmp_path))
    story.poll(temperature_c=70)
    story.engine.use(book)
    story.poll()
    assert story.actions == [Action.NEEDS_HUMAN_REVIEW]


def test_links_that_trained_after_a_boot_are_no_doubt_under_mig(story):
    story.poll(nvlinks_up=18)
    story.reboot()
    story.uptime = 30
    story.poll(nvlinks_up=0)
    story.poll(mig=1)
    assert story.engine.nodes["n"].gauges[GPU].doubts == []


def test_a_line_that_is_read_just_after_the_poll_that_it_explains_joins_that_finding(story):
    story.poll(gpu_lost=1)
    story.engine.observe(Observation("xid-79", story.wait(-0.05), "Xid 79", GPU, "n"))
    assert [finding.xids for finding in story.engine.findings()] == [(79,)]
