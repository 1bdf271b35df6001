"""Decides what the boots of one target show: which failures count, and which to expect. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from sentinel_shared.launch.kinds import PROVIDERS_FAULT, corrections_of, is_transient, rule_of
from sentinel_shared.launch.options import LAYOUT, is_plain, read_fix, spelt
from sentinel_shared.launch.records import (
    Launch,
    LaunchAttempt,
    LaunchFailure,
    LaunchRecord,
    LaunchTarget,
    Trial,
)
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.vocabulary import Blame

_Options = frozenset[tuple[str, str]]
_NODES_FAULT = (Blame.HARDWARE, Blame.HOST_SOFTWARE)


class LaunchSighting(Struct, frozen=True):
    """`order` is its boot's id and its attempt's place."""

    order: tuple[int, int]
    attempt: LaunchAttempt
    failure: LaunchFailure


def counted_failures(launch: Launch, book: Rulebook) -> Iterator[tuple[int, LaunchFailure]]:
    """Those that say something about the model, each with its attempt's place."""
    before = None
    for place, attempt in enumerate(launch.attempts):
        failure = attempt.failure
        if failure and not failure.cause_missing and failure.name not in PROVIDERS_FAULT:
            rule = rule_of(failure, book)
            passing = is_transient(failure, book) and failure.name != before
            if not passing and not (rule and rule.blame in _NODES_FAULT):
                yield place, failure
        before = failure.name if failure else None


def is_same(asked: LaunchTarget, seen: LaunchTarget) -> bool:
    """Revision and quantization are known only once the model has been downloaded."""
    loose = ((asked.revision, seen.revision), (asked.quantization, seen.quantization))
    exact = [(one.artifact, one.engine_version, one.gpu_model) for one in (asked, seen)]
    return exact[0] == exact[1] and all(one == other or not (one and other) for one, other in loose)


class Experience:
    def __init__(self, boots: Iterable[LaunchRecord], book: Rulebook) -> None:
        self.boots, self.book = sorted(boots, key=lambda boot: boot.id), book
        # By a failure's name: the newest sighting with each set of options, and the trials of each fix.
        self.sightings: dict[str, dict[_Options, LaunchSighting]] = {}
        self.trials: dict[str, dict[str, list[tuple[LaunchRecord, Trial]]]] = defaultdict(
            lambda: defaultdict(list)
        )
        # The boots that met it, and those that met it or carried a fix for it.
        self.met: dict[str, set[int]] = defaultdict(set)
        self.had: dict[str, set[int]] = defaultdict(set)
        self._ready: dict[_Options, list[tuple[int, LaunchAttempt]]] = defaultdict(list)
        self._fixes: dict[str, list[dict[str, str]]] = {}
        for boot in self.boots:
            self._add(boot)

    def latest(self, name: str) -> LaunchSighting:
        return max(self.sightings[name].values(), key=lambda one: one.order)

    def fixes(self, name: str) -> list[dict[str, str]]:
        """All that have been tried for it, and all that its rule puts forward."""
        if name not in self._fixes:
            ruled = [
                spelt(one.fix)
                for one in corrections_of(self.latest(name).failure, self.book)
                if is_plain(one.fix)
            ]
            self._fixes[name] = [read_fix(text) for text in dict.fromkeys([*self.trials[name], *ruled])]
        return self._fixes[name]

    def expects(self, name: str, options: Mapping[str, str]) -> bool:
        """It came with these options or fewer, the rest are no answer to it, and none booted so since."""
        answers = {option for fix in self.fixes(name) for option in fix}.union(LAYOUT)
        asked = frozenset(options.items())
        return any(
            seen <= asked
            and not any(option in answers for option, _ in asked - seen)
            and not any(_outlives(boot, attempt, sighting) for boot, attempt in self._ready.get(asked, ()))
            for seen, sighting in self.sightings[name].items()
        )

    def takes(self, name: str) -> float | None:
        """The longest that an engine served before it failed so. None if it fails before it is ready."""
        seen = [one.attempt for one in self.sightings.get(name, {}).values()]
        return max((one.served for one in seen if one.ready), default=None)

    def _add(self, boot: LaunchRecord) -> None:
        launch = boot.launch
        options = [frozenset(launch.options_of(attempt).items()) for attempt in launch.attempts]
        for place, failure in counted_failures(launch, self.book):
            sighting = LaunchSighting((boot.id, place), launch.attempts[place], failure)
            self.sightings.setdefault(failure.name, {})[options[place]] = sighting
            self.met[failure.name].add(boot.id)
            self.had[failure.name].add(boot.id)
        for given, attempt in zip(options, launch.attempts, strict=True):
            if attempt.ready:
                self._ready[given].append((boot.id, attempt))
        for trial in boot.trials:
            self.trials[trial.remedy.failure][spelt(trial.remedy.fix)].append((boot, trial))
            self.had[trial.remedy.failure].add(boot.id)


def _outlives(boot: int, attempt: LaunchAttempt, sighting: LaunchSighting) -> bool:
    return boot > sighting.order[0] and not attempt.failure and attempt.served >= sighting.attempt.served
