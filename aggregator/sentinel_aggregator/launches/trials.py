"""Works out which fixes a launch tested, whoever applied them, and the result of each. No I/O."""

from collections.abc import Iterator, Mapping

from sentinel_aggregator.launches.history import TargetHistory, counted_failures
from sentinel_shared.launch.options import format_fix, is_plain
from sentinel_shared.launch.records import Launch, LaunchAttempt, LaunchRemedy, LaunchResult, Trial
from sentinel_shared.vocabulary import Source

MAX_TRIALS = 16
# A launch within this many seconds of the same user's failed launch counts as an attempt to fix it.
ANSWERS_WITHIN = 86400.0


def trials_of(launch: Launch, user: str, at: float, past: TargetHistory) -> tuple[Trial, ...]:
    """`past` holds the earlier launches of the same target."""
    remedies = [one for attempt in launch.attempts for one in attempt.applied]
    changed, overrides = _manual_fixes(launch, user, at, past)
    remedies += [*changed, *_typed_fixes(launch, past)]
    trials: dict[tuple[str, str], Trial] = {}
    for remedy in filter(lambda one: is_plain(one.fix), remedies):
        carrying = [one for one in launch.attempts if _within(remedy.fix, launch.options_of(one))]
        if carrying:
            result = _result(remedy, carrying, past, overrides and remedy in changed)
            trials.setdefault(
                (remedy.failure, format_fix(remedy.fix)), Trial(remedy, result, carrying[-1].seconds)
            )
    return tuple(trials.values())[:MAX_TRIALS]


def _within(fix: Mapping[str, str], options: Mapping[str, str]) -> bool:
    return fix.items() <= options.items()


def _manual_fixes(
    launch: Launch, user: str, at: float, past: TargetHistory
) -> tuple[list[LaunchRemedy], bool]:
    """The options that the user added since a failure began, and whether they replaced any earlier ones."""
    name, first = None, None
    for record in reversed(
        [one for one in past.records if one.user == user and at - one.at <= ANSWERS_WITHIN]
    ):
        last = dict(counted_failures(record.launch, past.book)).get(len(record.launch.attempts) - 1)
        if last is None and not record.launch.attempts[-1].ready:
            continue  # an outage or a stop is no evidence either way
        if last is None or name not in (None, last.name):
            break
        name = last.name
        if record.launch.options.keys() <= launch.options.keys():
            first = record.launch
    if name is None or first is None:
        return [], False
    before = first.options_of(first.attempts[-1])
    added = {option: value for option, value in launch.options.items() if before.get(option) != value}
    overrides = not added.keys().isdisjoint(first.options)
    # If the added options include a known fix, only that fix gets the credit.
    fix = next((one for one in past.fixes(name) if _within(one, added)), added)
    return [LaunchRemedy(name, fix, Source.HUMAN)] if fix else [], overrides


def _typed_fixes(launch: Launch, past: TargetHistory) -> Iterator[LaunchRemedy]:
    """Known fixes that the user typed. Each counts if its failure occurred, or was expected without it."""
    met = {failure.name for _, failure in counted_failures(launch, past.book)}
    for name in past.sightings:
        for fix in filter(lambda one: _within(one, launch.options), past.fixes(name)):
            without = {option: value for option, value in launch.options.items() if option not in fix}
            if name in met or past.expects(name, without):
                yield LaunchRemedy(name, fix, Source.HUMAN)


def _result(
    remedy: LaunchRemedy, carrying: list[LaunchAttempt], past: TargetHistory, overrides: bool
) -> LaunchResult:
    if any(one.failure and one.failure.name == remedy.failure for one in carrying):
        return LaunchResult.FAILED
    last, time_to_failure = carrying[-1], past.time_to_failure(remedy.failure)
    # For a failure that occurs while serving, a fix must outlast the longest time that it took to occur.
    if not last.ready or (time_to_failure is not None and last.served <= time_to_failure):
        return LaunchResult.OPEN
    return LaunchResult.UNMET if last.unmet or overrides else LaunchResult.HELD
