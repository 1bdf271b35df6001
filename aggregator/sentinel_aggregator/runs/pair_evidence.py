"""Weighs the runs of pairs: which labels the failures follow, and which nodes they convict.

A run counts against a node only if its partner is proven, which means that the partner has run with another
node and not shown the symptom. No node is convicted while a label that it carries is in doubt.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sentinel_aggregator.runs.pair_trials import COMPUTE, Label, Search, Symptom, Trial, spoilt_rounds

# A node is convicted when a fault explains its runs this many times better than chance does, for each node
# searched. That keeps the share of searches that convict a good node under one in this many.
ODDS = 100
# A small search is held to the odds of this many nodes, since it has few runs to measure chance by.
_LEAST_NODES = 50
LEAST_BAD_RUNS = 3
# The shares of runs in which a steady fault and an intermittent one show.
_FAULT_RATES = (0.95, 0.3)
# Before any result, about 1 run in 20 is taken to go wrong by chance: a beta prior worth 5 runs.
_PRIOR_BAD, _PRIOR_GOOD = 0.25, 5.0
# The log of the likelihood ratio at which a label is in doubt, or a node stands out from its switch.
_CLEAR = 6.0
# More bad nodes than this, or than a quarter of all, probably share a switch that no label names.
MOST_UNLABELLED = 8


class NodeCase(Struct, frozen=True):
    """The evidence against one node, for the symptom that weighs most."""

    node: str
    symptom: Symptom
    bad: tuple[Trial, ...]
    runs: int
    # The same symptom in the runs of other nodes.
    others_bad: int
    others: int
    odds: float

    @property
    def varied(self) -> bool:
        """Whether the symptom would remain without any one partner, whose fault or cable it could be."""
        partners = Counter(one.partner(self.node) for one in self.bad)
        return len(self.bad) >= LEAST_BAD_RUNS and len(self.bad) - max(partners.values()) >= 2


class LabelBlame(Struct, frozen=True):
    """How the runs through a label compare with the rest. Labels with the same runs share one."""

    labels: tuple[Label, ...]
    bad: frozenset[Trial]
    runs: int
    others_bad: int
    others: int
    # True if pairs with both nodes inside are left out, as they went better.
    crossing: bool
    weight: float


class Tally:
    """Runs by node, and the counts of their symptoms."""

    def __init__(self, trials: Iterable[Trial]) -> None:
        self.trials = list(trials)
        self.runs: dict[str, list[Trial]] = defaultdict(list)
        self.bad: dict[str, list[Trial]] = defaultdict(list)
        self.symptoms: Counter[Symptom] = Counter()
        for trial in self.trials:
            for node in trial.nodes:
                self.runs[node].append(trial)
            if trial.symptoms:
                self.symptoms.update(trial.symptoms)
                for node in trial.nodes:
                    self.bad[node].append(trial)
        self.runs, self.bad = dict(self.runs), dict(self.bad)
        self.never_passed = {node for node, bad in self.bad.items() if len(bad) == len(self.runs[node])}
        self.steady = {node for node in self.never_passed if len(self.runs[node]) > 1}

    def of(self, nodes: Iterable[str]) -> set[Trial]:
        return {trial for node in nodes for trial in self.runs.get(node, ())}

    def without(self, trials: set[Trial]) -> "Tally":
        return Tally(one for one in self.trials if one not in trials) if trials else self

    def proves(self, partner: str, node: str, symptom: Symptom) -> bool:
        return any(symptom not in one.symptoms and node not in one.nodes for one in self.runs[partner])


class PairEvidence:
    def __init__(self, search: Search, trials: Sequence[Trial]) -> None:
        self.search, self.size = search, max(len(search.nodes), _LEAST_NODES)
        self.spoilt = spoilt_rounds(search, trials)
        self.all = Tally(one for one in trials if one.round not in self.spoilt)
        # The runs that no blamed label and no guilty node explains.
        self.rest = self.all
        self.blamed: list[LabelBlame] = []
        self.doubted: set[Label] = set()
        self.guilty: dict[str, NodeCase] = {}
        self._weigh_labels()
        self.shielded = {node for label in self.doubted for node in search.members[label]}
        self.cases = self._weigh_nodes()
        self.repeaters = self._repeaters()
        self.crowd = self._crowd()
        accused = [case for node, case in self.guilty.items() if node not in self.crowd | self.shielded]
        # Guilty nodes whose switch has yet to be shown to work, with that switch.
        self.unwitnessed = {case.node: label for case in accused if (label := self.unproven_switch(case))}
        self.convicted = {case.node for case in accused} - self.unwitnessed.keys()

    def _weigh_labels(self) -> None:
        search = self.search
        counts = Counter(label for node in self.all.bad for label in search.labels[node])
        labels = [label for label, count in counts.items() if count > 1]
        blames = self._blames(labels)
        self.doubted = {one.labels[0] for one in blames} | set(filter(self._mostly_fails, labels))
        needed = _CLEAR + math.log(len({one for node in search.nodes for one in search.labels[node]}) + 1)
        while blames and (top := blames[0]).weight >= needed:
            inside = search.members[top.labels[0]]
            # One round could be a burst of other traffic, and where most nodes fail, any label would do.
            passing = len({one.round for one in top.bad}) == 1
            if passing or 2 * len(self.rest.steady - inside) > len(self.rest.runs.keys() - inside):
                return
            self.blamed.append(replace(top, labels=self._alike(top)))
            self.doubted.update(self.blamed[-1].labels)
            self.rest = self.rest.without(self.rest.of(inside))
            blames = self._blames(one.labels[0] for one in blames[1:])

    def _alike(self, blame: LabelBlame) -> tuple[Label, ...]:
        """Adds the labels that the same runs went through, as the two ends of a bad link."""
        search, [label] = self.search, blame.labels

        def through(one: Label) -> set[Trial]:
            runs = self.rest.of(search.members[one])
            return {run for run in runs if one in search.crossed(run)} if blame.crossing else runs

        first = min(blame.bad, key=lambda one: (one.round, one.nodes))
        others = {one for node in first.nodes for one in search.labels[node] if one.name} - {label}
        return label, *sorted(one for one in others if through(one) == through(label))

    def _mostly_fails(self, label: Label) -> bool:
        """Whether half of the label's nodes never pass, while not all of the search is inside it."""
        tested = self.search.members[label] & self.rest.runs.keys()
        steady = len(tested & self.rest.steady)
        many = steady == len(tested) == 2 or steady >= max(3, len(tested) / 2)
        return many and len(tested) < len(self.rest.runs)

    def _blames(self, labels: Iterable[Label]) -> list[LabelBlame]:
        found = [one for label in labels if (one := self._blame(label)) and one.weight >= _CLEAR]
        # A run of names is a guess, so a real label that explains nearly as much comes first.
        return sorted(found, key=lambda one: (-one.weight * (1 if one.labels[0].name else 0.8), one.labels))

    def _blame(self, label: Label) -> LabelBlame | None:
        tally = self.rest
        inside = self.search.members[label] & tally.runs.keys()
        marked = inside & tally.bad.keys()
        if not self._mostly_fails(label):
            # A few bad nodes must not put their switch in doubt, so the worst are left out.
            ranked = sorted(marked - tally.steady, key=lambda node: (-len(tally.bad[node]), node))
            marked = set(ranked[max(1, len(inside) // 8) :])
        if len(marked) < 2:
            return None
        through = tally.of(inside)
        left_out = tally.of((inside & tally.bad.keys()) - marked) - tally.of(marked)
        counted = through - left_out
        own = Counter(symptom for one in through if one.symptoms for symptom in one.symptoms)
        best = None
        for crossing in (False, True):
            runs = [one for one in counted if not inside.issuperset(one.nodes)] if crossing else list(counted)
            troubled = [one for one in runs if one.symptoms]
            # When only crossing runs are weighed, the runs inside the label are among the others.
            within = counted.difference(runs)
            others = len(tally.trials) - len(through) + len(within)
            for symptom in sorted(own):
                bad = [one for one in troubled if symptom in one.symptoms]
                if len(bad) < LEAST_BAD_RUNS or sum(any(n in one.nodes for one in bad) for n in marked) < 2:
                    continue
                others_bad = tally.symptoms[symptom] - own[symptom]
                others_bad += sum(symptom in one.symptoms for one in within)
                weight = _excess(len(bad), len(runs), others_bad, others)
                if not best or weight > best.weight:
                    best = LabelBlame(
                        (label,), frozenset(bad), len(runs), others_bad, others, crossing, weight
                    )
        return best

    def _weigh_nodes(self) -> dict[str, NodeCase]:
        """Convicts the worst nodes first, since their runs then stop counting against their partners."""
        needed = ODDS * self.size
        while True:
            apart = self.rest.of(self.rest.steady)
            chance = self.rest.symptoms - Counter(symptom for one in apart for symptom in one.symptoms)
            found = (self._case(node, apart, chance) for node in self.rest.bad)
            cases = {one.node: one for one in found if one}
            explained: set[Trial] = set()
            for case in sorted(cases.values(), key=lambda one: (-one.odds, one.node)):
                alone = explained.isdisjoint(case.bad) or case.node in self.rest.steady
                if case.odds >= needed and case.varied and alone:
                    self.guilty[case.node] = case
                    explained.update(self.rest.runs[case.node])
            if not explained:
                return cases
            self.rest = self.rest.without(explained)

    def _case(self, node: str, apart: set[Trial], chance: Counter[Symptom]) -> NodeCase | None:
        tally, best = self.rest, None
        runs = tally.runs[node]
        own = [one for one in runs if one not in apart]
        others = len(tally.trials) - len(apart) - len(own)
        for symptom in sorted({symptom for one in tally.bad[node] for symptom in one.symptoms}, reverse=True):
            shown = [one for one in runs if symptom in one.symptoms]
            bad = [one for one in shown if self.all.proves(one.partner(node), node, symptom)]
            if len(bad) >= 2 and len(shown) == len(runs):
                # Two bad nodes can meet before either is known, and that run is the first sign of both.
                bad = [one for one in shown if one in bad or one is shown[0]]
            good = len(runs) - len(shown)
            others_bad = chance[symptom] - sum(symptom in one.symptoms for one in own)
            odds = _odds(len(bad), good, others_bad, others)
            if bad and (not best or odds > best.odds):
                best = NodeCase(node, symptom, tuple(bad), len(bad) + good, others_bad, others, odds)
        return best

    def _repeaters(self) -> set[str]:
        """The nodes that went wrong several times, when each bad run is put down to the worse of its pair."""
        found, taken = set(self.guilty), set[Trial]()
        for case in sorted(self.cases.values(), key=lambda one: (-one.odds, one.node)):
            if len(set(case.bad) - taken) >= LEAST_BAD_RUNS:
                found.add(case.node)
                taken.update(case.bad)
        return found

    def _crowd(self) -> set[str]:
        """Finds nodes that go wrong in such numbers that one cause is likelier than many."""
        nodes = self.repeaters - self.shielded
        failing = self.repeaters | self.rest.steady
        if len(failing) > 2 and 2 * len(failing) >= len(self.all.runs) and nodes:
            return nodes
        unlabelled = {node for node in nodes if not self.search.has_switch(node)}
        most = min(MOST_UNLABELLED, max(2, len(self.all.runs) // 4))
        if len(unlabelled) > most:
            return unlabelled
        # Nodes that fail with nearly everyone, yet pass with each other, share a way out to the others.
        failing = {node for node, case in self.guilty.items() if len(case.bad) >= 0.75 * case.runs}
        passes = (one for one in self.all.of(failing) if not one.symptoms and failing.issuperset(one.nodes))
        return {node for one in passes for node in one.nodes}

    def unproven_switch(self, case: NodeCase) -> Label | None:
        """Returns a switch of the node whose other nodes have not yet done clearly better than it has."""
        if case.symptom[0] == COMPUTE:
            return None
        for label in sorted(one for one in self.search.labels[case.node] if one.is_switch):
            mates = self.search.members[label] - {case.node}
            runs = self.rest.of(mates - self.rest.steady) - self.rest.of([case.node])
            if sum(one.partner(case.node) in mates for one in case.bad) < 2:
                runs = {one for one in runs if label in self.search.crossed(one)}
            bad = sum(case.symptom in one.symptoms for one in runs)
            # Neighbouring names are only a guess, so neighbours that cannot be tested are not waited for.
            can_tell = mates if label.name else bad or self.witnesses(label)
            if can_tell and _excess(len(case.bad), case.runs, bad, len(runs)) < _CLEAR:
                return label
            # The switch is also in question if its other nodes go wrong more often than nodes elsewhere.
            elsewhere = self.rest.symptoms[case.symptom] - bad, len(self.rest.trials) - len(runs)
            if bad >= LEAST_BAD_RUNS and _excess(bad, len(runs), *elsewhere) >= _CLEAR / 2:
                return label
        return None

    def witnesses(self, label: Label) -> set[str]:
        """The nodes that can show whether a switch works."""
        search = self.search
        usable = {one for one in search.members[label] if one in search.spares or one in search.nodes}
        return usable - search.gone - self.guilty.keys() - self.rest.steady


def _odds(bad: int, good: int, others_bad: int, others: int) -> float:
    """How much likelier the runs are with a fault than at the rate of other nodes, which is uncertain."""
    alpha, beta = _PRIOR_BAD + others_bad, _PRIOR_GOOD + others - others_bad
    by_chance = _log_beta(alpha + bad, beta + good) - _log_beta(alpha, beta)
    by_fault = max(bad * math.log(rate) + good * math.log1p(-rate) for rate in _FAULT_RATES)
    return math.exp(min(by_fault - by_chance, 100))


def _log_beta(alpha: float, beta: float) -> float:
    return math.lgamma(alpha) + math.lgamma(beta) - math.lgamma(alpha + beta)


def _excess(bad: int, runs: int, others_bad: int, others: int) -> float:
    """The log of the likelihood ratio for a higher rate than the others have: a one-sided G-test."""
    if bad * others <= others_bad * runs:
        return 0.0
    return _fit(bad, runs) + _fit(others_bad, others) - _fit(bad + others_bad, runs + others)


def _fit(bad: int, runs: int) -> float:
    return sum(count * math.log(count / runs) for count in (bad, runs - bad) if count)
