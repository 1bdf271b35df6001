"""Times a rebuild of the graph at 100,000 cases, and each query through the graph's child process."""

import random
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path

import psutil

from sentinel_aggregator.knowledge import questions
from sentinel_aggregator.knowledge.link import FOLDER, GraphProcess
from sentinel_aggregator.knowledge.projector import Projector
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import FILE_NAME, Store, pack, upsert
from sentinel_shared.knowledge import (
    DRIVER,
    GPU_MODEL,
    Case,
    Constraint,
    FailureSignature,
    FixTried,
    Outcome,
    Relation,
    Signal,
)
from sentinel_shared.vocabulary import LADDER, Action, Origin
from sentinel_simulator.figures import Figure, percentile

CASES, QUICK_CASES = 100_000, 10_000
QUERY_MS, REBUILD_S = 50, 120

_FINGERPRINTS = [f"xid-{code}" for code in range(1, 151)]
_MODELS = ["H100 80GB HBM3", "A100-SXM4-80GB", "H200", "B200", "L40S", "H100 PCIe", "A10", "GH200 480GB"]
_DRIVERS = [
    f"{branch}.{release}.06" for branch in (570, 550, 535, 580) for release in (124, 86, 54, 133, 158)
]
_NODES = 16_384


def varied_cases(count: int, seed: int = 1) -> Iterator[Case]:
    """Generates skewed cases: one fingerprint has a sixth of them, and the contexts have a long tail."""
    chance = random.Random(seed)
    zipf = list(accumulate(1 / rank for rank in range(1, len(_FINGERPRINTS) + 1)))

    def skewed(values: list[str]) -> str:
        return chance.choices(values, cum_weights=zipf[: len(values)])[0]

    for number in range(1, count + 1):
        names = dict.fromkeys(skewed(_FINGERPRINTS) for _ in range(chance.randint(1, 4)))
        times = [0.0, *sorted(round(chance.expovariate(0.1), 3) for _ in names)]
        signals = tuple(
            Signal(name, f"The title of {name}", at) for name, at in zip(names, times, strict=False)
        )
        model, driver = f"NVIDIA {skewed(_MODELS)}", skewed(_DRIVERS)
        traits = {"cluster": f"cluster-{chance.randrange(4)}", "vbios": f"96.00.{chance.randrange(6)}"}
        context = {GPU_MODEL: model, DRIVER: driver}
        failure = FailureSignature(
            Origin.SIMULATED, signals[0].name, signals[0].title, signals, context, traits
        )
        attempts, constraints = list(_attempts(chance)), []
        if attempts[-1].fix == Action.FIX_HOST_SOFTWARE:
            constraints = [
                Constraint((GPU_MODEL, model), Relation.INCOMPATIBLE_WITH, (DRIVER, driver)),
                Constraint((GPU_MODEL, model), Relation.REQUIRES, (DRIVER, skewed(_DRIVERS))),
            ]
        node = f"gpu{chance.randrange(_NODES):05}"
        yield Case(number, failure, node, 1.7e9 + number * 300, tuple(attempts), 8, tuple(constraints))


def _attempts(chance: random.Random) -> Iterator[FixTried]:
    for fix in [Action.FIX_HOST_SOFTWARE] if chance.random() < 0.01 else LADDER[chance.randrange(2) :]:
        held = chance.random() < 0.75
        yield FixTried(fix.value, Outcome.HELD if held else Outcome.RELAPSED, chance.randrange(60, 7200))
        if held:
            return


def store_cases(store: Store, cases: list[Case]) -> None:
    first = store.highest(tables.cases) + 1
    rows = [
        {"id": key, "incident": one.incident, "record": pack(one)} for key, one in enumerate(cases, first)
    ]
    with store.engine.begin() as connection:
        upsert(connection, tables.cases, rows)


def run(quick: bool) -> list[Figure]:
    count = QUICK_CASES if quick else CASES
    *cases, late = varied_cases(count + 1)
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        store, child = Store(home / FILE_NAME), GraphProcess(home, within=60)
        try:
            store_cases(store, cases)
            graph = Projector(store, child)
            rebuild = _timed(graph.catch_up) / 1000
            figures = [
                Figure("rebuild", rebuild, "s", at_most=REBUILD_S * count / CASES, note=f"{count:,} cases"),
                *_questions(child, random.Random(2).sample(cases, 50 if quick else 200)),
            ]
            store_cases(store, [late])
            size = sum(path.stat().st_size for path in (home / FOLDER).rglob("*") if path.is_file())
            return [
                *figures,
                Figure("one more case", _timed(graph.catch_up), "ms"),
                Figure("search for candidates", _timed(partial(child.ask, questions.strong, 5, 0)), "ms"),
                Figure("the child's memory", psutil.Process(child.pid).memory_info().rss / 1e6, "MB"),
                Figure("on disk", size / 1e6, "MB"),
            ]
        finally:
            child.close()
            store.close()


def _questions(child: GraphProcess, sample: list[Case]) -> Iterator[Figure]:
    """Subjects are drawn from the cases, so the largest fingerprints and contexts are asked about most."""
    origin = Origin.SIMULATED

    def by_words(failure: FailureSignature) -> dict[str, str]:
        return {GPU_MODEL: failure.context[GPU_MODEL].split()[1], DRIVER: failure.context[DRIVER][:3]}

    asked: dict[str, Callable[[FailureSignature], object]] = {
        "what else breaks": lambda one: child.ask(questions.together, origin, one.fingerprint),
        "what breaks here": lambda one: child.ask(questions.breaks, origin, one.context),
        "what breaks here, by branch": lambda one: child.ask(questions.breaks, origin, by_words(one)),
        "which fix worked": lambda one: child.ask(questions.fixes_like, origin, one.fingerprint, one.context),
        "which fix worked, anywhere": lambda one: child.ask(
            questions.fixes_like, origin, one.fingerprint, {}
        ),
        "similar cases": lambda one: child.ask(questions.similar, one, 0),
        "advice for an incident": lambda one: child.ask(questions.precedent, one, 0),
    }
    for name, ask in asked.items():
        times = [_timed(partial(ask, case.failure)) for case in sample]
        note = f"median {percentile(times, 0.5):.1f} ms, worst {max(times):.1f} ms, of {len(times)}"
        yield Figure(f"{name}, p95", percentile(times, 0.95), "ms", at_most=QUERY_MS, note=note)


def _timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000
