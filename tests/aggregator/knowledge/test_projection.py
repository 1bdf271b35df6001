"""The graph is a projection: whatever happens to it or its process, the same answers come back."""

import os
import random
import shutil
import signal
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import psutil
import pytest
from msgspec.structs import replace

from sentinel_aggregator.knowledge import questions
from sentinel_aggregator.knowledge.link import FOLDER, STAMP, GraphProcess, GraphUnavailable, InProcess
from sentinel_aggregator.knowledge.projector import Projector
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Store
from sentinel_shared.vocabulary import Origin
from sentinel_simulator.bench.graph import store_cases, varied_cases

pytestmark = pytest.mark.system

CASES = list(varied_cases(60))


def answers(graph):
    origin, found = Origin.SIMULATED, [graph.ask(None, questions.strong, 1, 0)]
    found[0].sort(key=repr)
    found += [graph.ask(None, questions.proofs, one, True) for one in found[0][:5]]
    for failure in (case.failure for case in CASES[:5]):
        found += [
            graph.ask(None, questions.together, origin, failure.fingerprint),
            graph.ask(None, questions.breaks, origin, {}),
            graph.ask(None, questions.breaks, origin, failure.context),
            graph.ask(None, questions.precedent, failure, 0),
        ]
    return found


def afresh(cases):
    with closing(Store(None)) as store, closing(InProcess()) as link:
        store_cases(store, cases)
        graph = Projector(store, link)
        graph.catch_up()
        return answers(graph)


def kill(process):
    with suppress(psutil.NoSuchProcess):  # a large batch ends with a fresh process
        process.kill()


def recover(graph):
    for _ in range(5):
        with suppress(GraphUnavailable):
            return graph.catch_up()
    raise AssertionError(graph.trouble)


@pytest.fixture(scope="module")
def expected():
    return afresh(CASES)


@pytest.fixture
def graph(tmp_path):
    with closing(Store(tmp_path / "store.db")) as store, closing(GraphProcess(tmp_path, within=30)) as child:
        store_cases(store, CASES)
        yield Projector(store, child)


def test_incremental_projection_equals_a_rebuild_from_all_or_only_the_last_revisions():
    others = [replace(case, incident=case.incident // 2 + 1) for case in varied_cases(40, seed=5)]
    written = [*others, *CASES, *(replace(case, withdrawn=True) for case in CASES[50:])]
    with closing(Store(None)) as store, closing(InProcess()) as link:
        graph = Projector(store, link)
        for start in range(0, len(written), 3):
            store_cases(store, written[start : start + 3])
            graph.catch_up()
        assert answers(graph) == afresh(written) == afresh(CASES[:50])
        assert graph.ask(None, questions.breaks, Origin.SIMULATED, {}).cases == 50
        branch = graph.ask(None, questions.breaks, Origin.SIMULATED, {"gpu_model": "H100", "driver": "570"})
        failures = [case.failure for case in CASES[:50]]
        assert len(branch.matched) > 1
        assert {(one.fingerprint, one.title): one.cases for one in branch.failures} == Counter(
            (one.fingerprint, one.title)
            for one in failures
            if "H100" in one.context["gpu_model"] and one.context["driver"].startswith("570.")
        )


def test_an_unreadable_record_is_skipped_and_the_rest_are_projected(expected):
    with closing(Store(None)) as store, closing(InProcess()) as link:
        store.put(tables.cases, id=1, incident=900, record=b"\xc1")
        store_cases(store, [*CASES, replace(CASES[0], gpus=2**62)])
        graph = Projector(store, link)
        graph.catch_up()
        assert (graph.progress.skipped, answers(graph)) == (2, expected)


def missing(home):
    shutil.rmtree(home / FOLDER)


def damaged(home):
    for path in (home / FOLDER).rglob("*"):
        if path.is_file():
            path.write_bytes(random.Random(1).randbytes(max(path.stat().st_size, 64)))


def cut_short(home):
    for path in (home / FOLDER).rglob("*"):
        if path.is_file():
            os.truncate(path, path.stat().st_size // 2)


def older(home):
    (home / STAMP).write_text("0 an older schema")
    (home / FOLDER / "left-over").touch()


@pytest.mark.parametrize("harm", [missing, damaged, older, pytest.param(cut_short, marks=pytest.mark.system)])
def test_a_damaged_graph_is_rebuilt_automatically(graph, tmp_path, expected, harm):
    graph.catch_up()
    graph.link.restart()
    harm(tmp_path)
    recover(graph)
    assert answers(graph) == expected
    assert not (tmp_path / FOLDER / "left-over").exists()


@pytest.mark.system
def test_a_graph_that_is_ahead_of_a_restored_store_is_rebuilt(graph):
    graph.catch_up()
    with closing(Store(None)) as restored:
        store_cases(restored, CASES[:30])
        again = Projector(restored, graph.link)
        again.catch_up()
        assert answers(again) == afresh(CASES[:30])


def test_a_frozen_graph_misses_its_deadline_and_its_late_answer_goes_to_nobody(tmp_path):
    with closing(GraphProcess(tmp_path, within=0.2)) as child:
        child.work(questions.together, Origin.LIVE, "xid-1")
        os.kill(child.pid, signal.SIGSTOP)
        with pytest.raises(GraphUnavailable, match="in time"):
            child.ask(questions.together, Origin.LIVE, "xid-2")
        os.kill(child.pid, signal.SIGCONT)
        assert child.work(questions.together, Origin.LIVE, "xid-3").fingerprint == "xid-3"


@pytest.mark.parametrize(
    ("kills", "batch"),
    [(2, 40), pytest.param(12, 40, marks=pytest.mark.system), pytest.param(2, 300, marks=pytest.mark.system)],
)
def test_kill_9_during_projection_loses_and_doubles_nothing(graph, kills, batch):
    cases, chance, interrupted = varied_cases(100_000), random.Random(kills), 0
    written = [next(cases) for _ in CASES]
    graph.catch_up()
    while interrupted < kills:
        written += [next(cases) for _ in range(batch)]
        store_cases(graph._store, written[-batch:])
        killer = threading.Timer(chance.uniform(0, batch / 500), kill, [psutil.Process(graph.link.pid)])
        killer.start()
        try:
            graph.catch_up()
            killer.cancel()
        except GraphUnavailable:
            interrupted += 1
            with pytest.raises(GraphUnavailable):
                answers(graph)
        killer.join()
        time.sleep(0.02)  # for a kill that came just after the batch to take effect
        recover(graph)
    assert graph.ask(None, questions.breaks, Origin.SIMULATED, {}).cases == len(written)
    assert answers(graph) == afresh(written)
