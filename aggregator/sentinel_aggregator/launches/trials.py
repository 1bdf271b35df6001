"""Decides which fixes a launch put to the test, whoever applied them, and how each fared. No I/O."""

from collections.abc import Iterator, Mapping

from sentinel_aggregator.launches.experience import Experience, counted_failures
from sentinel_shared.launch.options import is_plain, spelt
from sentinel_shared.launch.records import Launch, LaunchAttempt, LaunchRemedy, LaunchResult, Trial
from sentinel_shared.vocabulary import Source

MAX_TRIALS = 16
# A launch this soon after the same user's failed one is taken for an answer to it.
ANSWERS_WITHIN = 86400.0


def trials_of(launch: Launch, user: str, at: float, past: Experience) -> tuple[Trial, ...]:
    """`past` holds the earlier boots of its target."""
    remedies = [one for attempt in launch.attempts for one in attempt.applied]
    changed, overrides = _by_hand(launch, user, at, past)
    remedies += [*changed, *_carried(launch, past)]
    trials: dict[tuple[str, str], Trial] = {}
    for remedy in filter(lambda one: is_plain(one.fix), remedies):
        carrying = [one for one in launch.attempts if _within(remedy.fix, launch.options_of(one))]
        if carrying:
            result = _result(remedy, carrying, past, overrides and remedy in changed)
            trials.setdefault(
                (remedy.failure, spelt(remedy.fix)), Trial(remedy, result, carrying[-1].seconds)
            )
    return tuple(trials.values())[:MAX_TRIALS]


def _within(fix: Mapping[str, str], options: Mapping[str, str]) -> bool:
    return fix.items() <= options.items()


def _by_hand(launch: Launch, user: str, at: float, past: Experience) -> tuple[list[LaunchRemedy], bool]:
    """What the user added since first meeting a failure, and whether that gave up what they had asked."""
    name, first = None, None
    for boot in reversed([one for one in past.boots if one.user == user and at - one.at <= ANSWERS_WITHIN]):
        last = dict(counted_failures(boot.launch, past.book)).get(len(boot.launch.attempts) - 1)
        if last is None and not boot.launch.attempts[-1].ready:
            continue  # an outage or a stop says nothing either way
        if last is None or name not in (None, last.name):
            break
        name = last.name
        if boot.launch.options.keys() <= launch.options.keys():
            first = boot.launch
    if name is None or first is None:
        return [], False
    before = first.options_of(first.attempts[-1])
    added = {option: value for option, value in launch.options.items() if before.get(option) != value}
    overrides = not added.keys().isdisjoint(first.options)
    # Beside a fix that is known already, what else was added is not shown to matter.
    fix = next((one for one in past.fixes(name) if _within(one, added)), added)
    return [LaunchRemedy(name, fix, Source.HUMAN)] if fix else [], overrides


def _carried(launch: Launch, past: Experience) -> Iterator[LaunchRemedy]:
    """Known fixes that the user typed. They count if the failure came anyway, or would have without them."""
    met = {failure.name for _, failure in counted_failures(launch, past.book)}
    for name in past.sightings:
        for fix in filter(lambda one: _within(one, launch.options), past.fixes(name)):
            without = {option: value for option, value in launch.options.items() if option not in fix}
            if name in met or past.expects(name, without):
                yield LaunchRemedy(name, fix, Source.HUMAN)


def _result(
    remedy: LaunchRemedy, carrying: list[LaunchAttempt], past: Experience, overrides: bool
) -> LaunchResult:
    if any(one.failure and one.failure.name == remedy.failure for one in carrying):
        return LaunchResult.FAILED
    last, takes = carrying[-1], past.takes(remedy.failure)
    # A failure that comes while serving is cured only by serving for longer than it ever took.
    if not last.ready or (takes is not None and last.served <= takes):
        return LaunchResult.OPEN
    return LaunchResult.UNMET if last.unmet or overrides else LaunchResult.HELD
