"""Applies the rules' watches to a sample, and turns those that hold into observations."""

from collections.abc import Iterator

from sentinel_agent.triage import doubts
from sentinel_agent.triage.state import MAX_POLLS, Gauge
from sentinel_shared.durations import seconds
from sentinel_shared.observations import Observation, Sample
from sentinel_shared.readings import Reading
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.vocabulary import PASSING
from sentinel_shared.watch_schema import Measure, Watch

# The readings that a window plots.
SERIES: tuple[str, ...] = (
    Reading.TEMPERATURE_C,
    Reading.MEMORY_TEMPERATURE_C,
    Reading.POWER_W,
    Reading.ECC_CORRECTED,
    Reading.ECC_UNCORRECTED,
    Reading.PCIE_REPLAYS,
    Reading.NVLINK_ERRORS,
    Reading.NVLINKS_UP,
)


def watch(book: Rulebook, gauge: Gauge, sample: Sample, now: float) -> Iterator[Observation]:
    booting = sample.stamp.uptime is not None and sample.stamp.uptime < seconds(book.policy.grace_after_boot)
    if gauge.boot != sample.stamp.boot:
        # Some counters restart at a boot and some do not, so its first poll is only a baseline.
        gauge.boot, gauge.streaks, gauge.readings, gauge.reached = sample.stamp.boot, {}, {}, set()
    gauge.doubts = [] if sample.readings else doubts.unread(sample)
    for rule in book.watches:
        wanted = rule.watch
        if wanted is None:
            continue
        if wanted.reading not in sample.readings:
            gauge.normal_since.pop(rule.id, None)
        amount = _measure(wanted, gauge, sample, now) if wanted.reading in sample.readings else None
        if amount is None:
            if rule.action not in PASSING and (doubt := doubts.unjudged(book, rule, gauge, sample)):
                gauge.doubts.append(doubt)
            continue
        if not wanted.holds(amount):
            gauge.streaks.pop(rule.id, None)
            if wanted.clears:
                gauge.normal_since.setdefault(rule.id, now)
            if wanted.measure is Measure.DROP:
                gauge.reached.add(wanted.reading)
            continue
        gauge.normal_since.pop(rule.id, None)
        gauge.reached.discard(wanted.reading)
        starting = booting and wanted.grace
        if rule.action not in PASSING:
            gauge.doubts.append(doubts.out_of_range(book, rule, gauge, sample, starting))
        gauge.streaks[rule.id] = 0 if starting else gauge.streaks.get(rule.id, 0) + 1
        if gauge.streaks[rule.id] >= wanted.polls:
            raw = _spell_out(wanted, gauge, sample, amount)
            yield Observation(
                rule.id,
                sample.stamp,
                raw,
                sample.device,
                sample.node,
                detail=sample.details.get(wanted.reading),
            )
    _remember(gauge, sample, now)


def _measure(wanted: Watch, gauge: Gauge, sample: Sample, now: float) -> float | None:
    """None where the readings cannot say: that is neither a fault nor the absence of one."""
    value = sample.readings[wanted.reading]
    if wanted.measure is Measure.DROP:
        amount = gauge.highest.get(wanted.reading, value) - value
        gauge.highest[wanted.reading] = max(value, value + amount)
        # A link that has its full width is sound, whether or not it is under load.
        if amount <= 0 and not wanted.minus:
            return 0
    elif wanted.measure is Measure.VALUE:
        amount = value
    else:
        before = gauge.readings.get(wanted.reading)
        if before is None:
            return None
        amount = value - before if value >= before else value
        if wanted.measure is Measure.PER_MINUTE:
            amount *= 60 / max(now - gauge.at, 1)
    if wanted.only_while and not sample.readings.get(wanted.only_while):
        return None
    if wanted.minus:
        return amount - sample.readings[wanted.minus] if wanted.minus in sample.readings else None
    return amount


def _spell_out(wanted: Watch, gauge: Gauge, sample: Sample, amount: float) -> str:
    text = f"{wanted.reading} is {_number(sample.readings[wanted.reading])}"
    if wanted.minus:
        return f"{text}, and {wanted.minus} is {_number(sample.readings[wanted.minus])}"
    return (
        text
        + {
            Measure.VALUE: "",
            Measure.RISE: f": {amount:,.0f} new since the last poll",
            Measure.PER_MINUTE: f", rising by {amount:,.0f} a minute",
            Measure.DROP: f", down from {_number(gauge.highest.get(wanted.reading, 0))}",
        }[wanted.measure]
    )


def _number(value: float) -> str:
    """Keeps the decimals of a small value, such as a voltage."""
    return f"{value:.4g}" if abs(value) < 100 else f"{value:,.0f}"


def _remember(gauge: Gauge, sample: Sample, now: float) -> None:
    gauge.at, gauge.running = now, sample.processes
    gauge.readings.update(sample.readings)
    plotted = {name: sample.readings[name] for name in SERIES if name in sample.readings}
    if plotted and sample.stamp.wall is not None:
        gauge.polls.append((sample.stamp.wall, plotted))
        del gauge.polls[:-MAX_POLLS]
