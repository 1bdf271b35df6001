"""Works out from the past launches of one target which failures count, and which to expect. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from sentinel_shared.launch.kinds import corrections_of, effects_of, is_transient, rule_of
from sentinel_shared.launch.options import LAYOUT, format_fix, is_plain, read_fix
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
_NODE_BLAMES = (Blame.HARDWARE, Blame.HOST_SOFTWARE)


class LaunchSighting(Struct, frozen=True):
    """One occurrence of a failure. `order` is the launch record's id and the attempt's index."""

    order: tuple[int, int]
    attempt: LaunchAttempt
    failure: LaunchFailure


def counted_failures(launch: Launch, book: Rulebook) -> Iterator[tuple[int, LaunchFailure]]:
    """Yields the failures that say something about the model, each with its attempt's index."""
    before = None
    for place, attempt in enumerate(launch.attempts):
        failure = attempt.failure
        if failure and not failure.cause_missing and not effects_of(failure, book).blames_provider:
            rule = rule_of(failure, book)
            transient = is_transient(failure, book) and failure.name != before
            if not transient and not (rule and rule.blame in _NODE_BLAMES):
                yield place, failure
        before = failure.name if failure else None


def is_same(asked: LaunchTarget, seen: LaunchTarget) -> bool:
    """An empty revision or quantization matches any, since both are unknown until the download."""
    loose = ((asked.revision, seen.revision), (asked.quantization, seen.quantization))
    exact = [(one.artifact, one.engine_version, one.gpu_model) for one in (asked, seen)]
    return exact[0] == exact[1] and all(one == other or not (one and other) for one, other in loose)


class TargetHistory:
    def __init__(self, records: Iterable[LaunchRecord], book: Rulebook) -> None:
        self.records, self.book = sorted(records, key=lambda record: record.id), book
        # By a failure's name: the newest sighting with each set of options, and the trials of each fix.
        self.sightings: dict[str, dict[_Options, LaunchSighting]] = {}
        self.trials: dict[str, dict[str, list[tuple[LaunchRecord, Trial]]]] = defaultdict(
            lambda: defaultdict(list)
        )
        # Record ids by failure: `met` has the launches that hit it, and `had` adds those with a fix for it.
        self.met: dict[str, set[int]] = defaultdict(set)
        self.had: dict[str, set[int]] = defaultdict(set)
        self._ready: dict[_Options, list[tuple[int, LaunchAttempt]]] = defaultdict(list)
        self._fixes: dict[str, list[dict[str, str]]] = {}
        for record in self.records:
            self._add(record)

    def latest(self, name: str) -> LaunchSighting:
        return max(self.sightings[name].values(), key=lambda one: one.order)

    def fixes(self, name: str) -> list[dict[str, str]]:
        """Every fix that has been tried for this failure, and every fix that its rule suggests."""
        if name not in self._fixes:
            ruled = [
                format_fix(one.fix)
                for one in corrections_of(self.latest(name).failure, self.book)
                if is_plain(one.fix)
            ]
            self._fixes[name] = [read_fix(text) for text in dict.fromkeys([*self.trials[name], *ruled])]
        return self._fixes[name]

    def expects(self, name: str, options: Mapping[str, str]) -> bool:
        """True if the failure was seen with these options or a subset of them.

        The extra options must not be a fix for it, and no launch with these options may have worked since.
        """
        answers = {option for fix in self.fixes(name) for option in fix}.union(LAYOUT)
        asked = frozenset(options.items())
        return any(
            seen <= asked
            and not any(option in answers for option, _ in asked - seen)
            and not any(
                _outlives(record, attempt, sighting) for record, attempt in self._ready.get(asked, ())
            )
            for seen, sighting in self.sightings[name].items()
        )

    def time_to_failure(self, name: str) -> float | None:
        """The longest that an engine served before this failure, or None if it only occurs at startup."""
        seen = [one.attempt for one in self.sightings.get(name, {}).values()]
        return max((one.served for one in seen if one.ready), default=None)

    def _add(self, record: LaunchRecord) -> None:
        launch = record.launch
        options = [frozenset(launch.options_of(attempt).items()) for attempt in launch.attempts]
        for place, failure in counted_failures(launch, self.book):
            sighting = LaunchSighting((record.id, place), launch.attempts[place], failure)
            self.sightings.setdefault(failure.name, {})[options[place]] = sighting
            self.met[failure.name].add(record.id)
            self.had[failure.name].add(record.id)
        for given, attempt in zip(options, launch.attempts, strict=True):
            if attempt.ready:
                self._ready[given].append((record.id, attempt))
        for trial in record.trials:
            self.trials[trial.remedy.failure][format_fix(trial.remedy.fix)].append((record, trial))
            self.had[trial.remedy.failure].add(record.id)


def _outlives(record_id: int, attempt: LaunchAttempt, sighting: LaunchSighting) -> bool:
    return record_id > sighting.order[0] and not attempt.failure and attempt.served >= sighting.attempt.served
