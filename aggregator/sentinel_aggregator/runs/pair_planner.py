"""Plans a search for bad nodes by pairs: the results so far go in, and the next round or a verdict comes out.

It has no I/O and keeps nothing between calls, so a search goes on from its stored results after a restart.
No node runs twice in a round.
"""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence

from sentinel_aggregator.runs import pair_verdicts
from sentinel_aggregator.runs.pair_evidence import LEAST_BAD_RUNS, MOST_UNLABELLED, PairEvidence
from sentinel_aggregator.runs.pair_trials import Search, has_result, trials_of
from sentinel_shared.runs import Conclusion, Group, Round

MAX_ROUNDS = 30
# A fault that shows in 30% of runs stays hidden through this many in 1.4% of searches.
PATIENCE = 12
# The rounds after those in which weak suspects are still followed.
_FOLLOW_UP = 10
# A node that has gone wrong in all of this many runs, and has no case against it, has nothing more to show.
_ENOUGH = 8
# How many other nodes of a suspect's switch run in one round.
_WITNESSES = 8
# A node is left out after this many runs in a row without a result, and the search ends after as many rounds.
_MISSES = 3
# Pairs of proven nodes in each round, which show whether the round itself was sound.
_CONTROLS = 2
_MOST_BORROWED = 16
# How many candidates are looked at for each node's partner.
_CHOICE = 24


def plan(search: Search, groups: Sequence[Group], max_rounds: int = MAX_ROUNDS) -> Round | Conclusion:
    evidence = PairEvidence(search, trials_of(search, groups))
    done = max((one.round for one in groups), default=0)
    fruitful = max((one.round for one in evidence.all.trials), default=0)
    goes_on = done < max_rounds and done - fruitful < _MISSES
    pairs = _Pairing(evidence, groups, done).pairs() if goes_on else []
    return Round(tuple(pairs)) if pairs else pair_verdicts.conclude(evidence, groups)


class _Pairing:
    def __init__(self, evidence: PairEvidence, groups: Sequence[Group], done: int) -> None:
        self.evidence, self.search, self.done = evidence, evidence.search, done
        self.random = random.Random(f"{self.search.seed} {done}")
        self.met: dict[str, list[str]] = defaultdict(list)
        self.asked = set(self.search.nodes)
        misses: dict[str, float] = defaultdict(float)
        for group in groups:
            one, other = group.nodes
            self.met[one].append(other)
            self.met[other].append(one)
            if not has_result(group):
                # A borrowed partner is the likelier cause, because it gives way to any job.
                for node in group.nodes:
                    misses[node] += 1 if self.asked.issuperset(group.nodes) else 0.5
            elif misses:
                misses.pop(one, None)
                misses.pop(other, None)
        explained = {node for one in evidence.blamed for node in self.search.members[one.labels[0]]}
        out = {node for node, count in misses.items() if count >= _MISSES or node not in self.asked}
        self.usable = (self.asked | self.search.spares) - self.search.gone - out - explained
        self.usable -= evidence.guilty.keys()
        building = {node for node, case in evidence.cases.items() if case.varied} - evidence.crowd
        self.spent = {
            node for node in evidence.rest.steady - building if len(evidence.all.runs[node]) >= _ENOUGH
        }
        self.found = bool(evidence.guilty or evidence.blamed or evidence.crowd or self.spent & self.asked)

    def pairs(self) -> list[tuple[str, ...]]:
        evidence, rest = self.evidence, self.evidence.rest
        suspects, witnesses, others = self._suspects(), self._witnesses(), self._others()
        if not (suspects or witnesses or others):
            return []
        # A borrowed node that has only failed is tried again, since its partners' runs depend on it.
        suspects |= (rest.never_passed & self.usable) - self.spent
        waiting = sorted(self._shuffled(suspects), key=lambda node: -len(rest.bad.get(node, ())))
        if len(self.usable) == 3 and self.done % 2 == 0 and waiting and len(rest.bad.get(waiting[0], ())) > 1:
            # Three nodes make one pair, so the control takes a round of its own.
            return [tuple(sorted(self.usable - {waiting[0]}))]
        waiting += self._shuffled(witnesses - suspects)
        others -= suspects
        passed = self._shuffled((rest.runs.keys() - rest.never_passed - suspects) & self.usable)
        proven = sorted(passed, key=lambda one: (one in evidence.shielded, one in witnesses, one in rest.bad))
        fresh = self._shuffled(self.usable - self.asked - self.met.keys() - witnesses)[:_MOST_BORROWED]
        pairs: list[tuple[str, ...]] = []
        left = []
        for node in waiting:
            if node in proven:
                proven.remove(node)
            elif node in passed:
                continue
            # The last two of several proven nodes are kept for a control.
            pool = [] if len(proven) == 2 and len(pairs) > 1 else proven
            if pool or fresh:
                pairs.append((node, self._partner(node, pool, fresh, apart=True)))
            else:
                left.append(node)
        taken = {node for pair in pairs for node in pair}
        proven = [node for node in proven if node not in others]
        pairs += self._among(self._shuffled({*others, *left} - taken), proven, fresh)
        while pairs and len(proven) > 1 and len(pairs) < len(waiting) + _CONTROLS:
            pairs.append((proven.pop(0), proven.pop(0)))
        return pairs

    def _among(self, nodes: list[str], proven: list[str], fresh: list[str]) -> list[tuple[str, ...]]:
        """Pairs nodes with one another. The odd one has run the most, and takes any partner that is left."""
        left = sorted(nodes, key=lambda node: len(self.met[node]))
        odd = left.pop() if len(left) % 2 else None
        pairs: list[tuple[str, ...]] = []
        while left:
            node = left.pop(0)
            pairs.append((node, self._partner(node, left, [])))
        if odd and (proven or fresh):
            pairs.append((odd, self._partner(odd, proven, fresh)))
        return pairs

    def _suspects(self) -> set[str]:
        """The nodes that get a proven partner."""
        evidence = self.evidence
        # A node that has also passed needs ever stronger evidence to be followed, and the strongest once the
        # failure is explained.
        lateness = 1 if self.found or self._closing_in() else (self.done - PATIENCE) / _FOLLOW_UP
        least = evidence.size ** min(max(lateness, 0), 1)
        followed = {node for node, case in evidence.cases.items() if case.odds >= least}
        if self.found:
            followed = {node for node in followed if len(evidence.cases[node].bad) > 1} - evidence.shielded
        return (
            ((evidence.rest.never_passed | followed) & self.asked & self.usable) - self.spent - evidence.crowd
        )

    def _others(self) -> set[str]:
        """The nodes that run with one another."""
        asked, focused = self.asked & self.usable, self.found or self._closing_in()
        if self.done < PATIENCE and (not focused or self._switch_may_hide()):
            return asked - self.spent
        return asked - self.evidence.rest.runs.keys()

    def _witnesses(self) -> set[str]:
        """The nodes that run to show whether a switch works, or is to blame."""
        evidence = self.evidence
        steady = (evidence.rest.steady & self.asked) - evidence.shielded - evidence.crowd
        cases = [case for node, case in evidence.cases.items() if node in steady]
        labels = {evidence.unproven_switch(case) for case in cases if len(case.bad) > 1}
        labels.update(label for node, label in evidence.unwitnessed.items() if node in self.asked)
        if self.done < PATIENCE and not (evidence.blamed or evidence.crowd):
            labels.update(label for label in evidence.doubted if label.name)
        nodes = set()
        for label in sorted(filter(None, labels)) if self.done < PATIENCE + _FOLLOW_UP else ():
            nodes.update(self._shuffled(evidence.witnesses(label) & self.usable)[:_WITNESSES])
        return nodes

    def _closing_in(self) -> bool:
        """Whether a node has gone wrong with two partners, so that the next round may settle the search."""
        return self.done == LEAST_BAD_RUNS - 1 and any(
            node in self.evidence.rest.steady and len(case.bad) > 1
            for node, case in self.evidence.cases.items()
        )

    def _switch_may_hide(self) -> bool:
        """Without labels, a switch that spoils only some runs leaves many failures unexplained."""
        evidence = self.evidence
        return not evidence.crowd and any(
            not self.search.has_switch(node) and evidence.rest.symptoms[case.symptom] >= MOST_UNLABELLED
            for node, case in evidence.guilty.items()
        )

    def _partner(self, node: str, pool: list[str], fresh: list[str], apart: bool = False) -> str:
        """Takes a partner that the node has not met, if possible one with no label in common."""
        labels, best, lowest = self.search.labels, None, (0, 0)
        for other in pool[:_CHOICE]:
            cost = (self.met[node].count(other), len(labels[node] & labels[other]) if apart else 0)
            if best is None or cost < lowest:
                best, lowest = other, cost
            if lowest == (0, 0):
                break
        if best is None or (lowest[0] and fresh):
            return fresh.pop()
        pool.remove(best)
        return best

    def _shuffled(self, nodes: Iterable[str]) -> list[str]:
        listed = sorted(nodes)
        self.random.shuffle(listed)
        return listed
