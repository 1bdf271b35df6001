"""A job's errors in a live engine: how they join, are revised, and end."""

import pytest

from sentinel_agent.triage.engine import Engine
from sentinel_shared.findings import Ending, FindingState
from sentinel_shared.observations import Gpu, Notice, Observation, Process, Sample, Stamp
from sentinel_shared.readings import Reading
from support.logs import BOOK, START, A, B
from support.outputs import ECC, ILLEGAL, KV, NEW, WRAPPER, classify

UNIT = "unit:vllm.service"


class Live:
    def __init__(self):
        self.engine = Engine(BOOK, live=True)

    def stamp(self, second):
        return Stamp(START + second, 1000 + second, "boot")

    def poll(self, second, **jobs):
        for device in (A, B):
            running = (Process(1, job=jobs["a" if device == A else "b"]),) if jobs else ()
            readings = {Reading.TEMPERATURE_C: 40}
            self.engine.sample(
                Sample(self.stamp(second), readings, device, "n", Gpu(device), processes=running)
            )
        self.engine.sample(Sample(self.stamp(second), {}, None, "n"))

    def kernel(self, second, signal, device=A):
        self.engine.observe(Observation(signal, self.stamp(second), signal, device, "n"))

    def job(self, second, line, run="1"):
        failure, process = classify(BOOK, [line]), Process(job=UNIT)
        self.engine.observe(
            Observation("", self.stamp(second), "", None, "n", process, place=run, failure=failure)
        )

    def news(self):
        return {one.failure_class: one for one in self.engine.changes()}


@pytest.fixture
def live():
    return Live()


def test_an_error_that_was_told_first_merges_once_and_ends_with_its_fault(live):
    live.job(0, ECC)
    assert live.news()["ecc_uncorrectable"].state is FindingState.OPEN
    live.kernel(1, "xid-48")
    news = live.news()
    assert news["ecc_uncorrectable"].merged_into == news["memory_uncorrectable"].id
    live.kernel(2, "xid-48")
    assert list(live.news()) == ["memory_uncorrectable"]
    live.kernel(60, Notice.RESET)
    live.poll(70)
    (ended,) = live.engine.changes()
    assert ended.state is FindingState.CLEARED and ended.evidence[-1].lines == (ECC,)
    assert not live.engine.findings()


@pytest.mark.parametrize(("device", "findings"), [(A, 1), (B, 2)])
def test_only_a_fault_on_the_jobs_own_gpus_explains_its_error(live, device, findings):
    live.poll(0, a=UNIT, b="slurm:7")
    live.kernel(1, "xid-79", device)
    live.job(2, ILLEGAL)
    assert len(live.engine.findings()) == findings


def test_the_cause_takes_the_place_of_a_wrapper_that_came_first(live):
    live.job(0, WRAPPER)
    (first,) = live.engine.changes()
    live.job(0, KV)
    live.job(5, WRAPPER, run="after the agent restarted")
    (then,) = live.engine.changes()
    assert (then.id, then.failure_class, then.occurrences) == (first.id, "kv_cache_too_small", 1)


def test_a_restart_loop_is_one_finding(live):
    for run in range(200):
        live.job(10 * run, KV, str(run))
    assert [one.occurrences for one in live.engine.findings()] == [200]


def test_an_error_ends_with_time_or_by_a_person(live):
    for run, line in enumerate((KV, NEW, ECC)):
        live.job(0, line, str(run))
    live.poll(1900)
    assert live.news()["kv_cache_too_small"].state is FindingState.CLEARED
    ecc = next(one for one in live.engine.findings() if one.failure_class)
    assert live.engine.resolve("n", ecc.id, Ending("Looked.", live.stamp(2000), by="ana"))
    assert live.news()["ecc_uncorrectable"].ending.by == "ana"
    live.poll(86500)
    assert not live.engine.findings()
