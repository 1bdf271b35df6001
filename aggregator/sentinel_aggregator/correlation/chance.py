"""Tail probabilities: how unlikely a count of faults is if faults are independent."""

import math


def log_poisson_tail(count: int, expected: float) -> float:
    """The log of an upper bound on the chance of `count` or more. The bound is tight for small chances."""
    if count <= expected:
        return 0.0
    exactly = count * math.log(expected) - expected - math.lgamma(count + 1)
    # Each further term is at most expected / (count + 1) of the one before.
    return min(0.0, exactly - math.log1p(-expected / (count + 1)))


def hypergeometric_tail(hits: int, drawn: int, marked: int, population: int) -> float:
    """The chance that `hits` or more of those drawn are marked: Fisher's exact test, one-sided."""
    whole = _log_choose(population, drawn)
    possible = range(max(hits, drawn - (population - marked)), min(drawn, marked) + 1)
    return sum(
        math.exp(_log_choose(marked, k) + _log_choose(population - marked, drawn - k) - whole)
        for k in possible
    )


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
