"""The thresholds of the fleet rules, from the rules package and a site's `fleet/` folder."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

from msgspec import Meta

from sentinel_shared.documents import Strict, typed
from sentinel_shared.durations import Duration
from sentinel_shared.errors import Refusal
from sentinel_shared.findings import Name
from sentinel_shared.rule_schema import Text
from sentinel_shared.rulebook import BUILT_IN, FLEET_FOLDER, Rulebook
from sentinel_shared.specs import Specs
from sentinel_shared.vocabulary import Blame, Part
from sentinel_shared.yaml_files import read_yaml

T = TypeVar("T")
Positive = Annotated[float, Meta(gt=0)]
Several = Annotated[int, Meta(ge=2)]


class Incidents(Strict, frozen=True):
    join_within: Duration
    probation: Duration
    silent_after: Duration
    regroup_within: Duration
    imported_for: Duration
    remember_for: Duration


class JobFailure(Strict, frozen=True):
    span: Duration
    tolerance: Duration
    classes: frozenset[Name]
    review_from: Several


class Family(Strict, frozen=True):
    id: Name
    classes: tuple[Name, ...]
    happened: Text
    blame: Blame
    check: Text
    # Set for a fault in a server that nodes depend on. It says what to do if only one node has it.
    alone: Text | None = None


class SharedCause(Strict, frozen=True):
    span: Duration
    at_least: Several
    by_chance_per_day: Positive
    base_rate: Positive
    families: tuple[Family, ...]


class VersionPattern(Strict, frozen=True):
    span: Duration
    at_least: Several
    ratio: Positive
    by_chance: Positive


class WatchList(Strict, frozen=True):
    episode_gap: Duration
    half_life: Duration
    at_least: Positive


class LikeNodes(Strict, frozen=True):
    few_share: Annotated[float, Meta(ge=0, le=1)]
    few_nodes: Annotated[int, Meta(ge=1)]
    settle: Duration
    roll_out: Duration


class TestRuns(Strict, frozen=True):
    of_like_nodes: Annotated[float, Meta(ge=0, lt=1)]
    like_nodes: Several
    of_past: Annotated[float, Meta(ge=0, lt=1)]
    past: Annotated[int, Meta(ge=1)]
    wait_for_others: Duration


class Explanation(Strict, frozen=True):
    faults: frozenset[str]
    errors: frozenset[Name]


class JobAnswer(Strict, frozen=True):
    stops: frozenset[Name]
    explains: tuple[Explanation, ...]
    slows: frozenset[str]
    needs: dict[Name, Part]
    unproven: frozenset[Name] = frozenset()


class Repeats(Strict, frozen=True):
    span: Duration
    users: Several
    by_chance: Positive
    by_chance_in_cluster: Positive
    base_rate: Annotated[float, Meta(gt=0, lt=1)]
    alike: Annotated[int, Meta(ge=1)]
    may_be_node: frozenset[Name]


class FleetRules:
    def __init__(self, site: Path | None = None, specs: Specs | None = None) -> None:
        self.specs = specs or Specs()
        self.book = Rulebook(site)
        self._site = {path.stem: path for path in (site / FLEET_FOLDER).glob("[!.]*.y*ml")} if site else {}
        self.incidents = self._load("incidents", Incidents)
        self.job_failure = self._load("job_failure", JobFailure)
        self.job_answer = self._load("job_answer", JobAnswer)
        self.repeat_suspect = self._load("repeat_suspect", Repeats)
        self.shared_cause = self._load("shared_cause", SharedCause)
        self.version_pattern = self._load("version_pattern", VersionPattern)
        self.like_nodes = self._load("like_nodes", LikeNodes)
        self.test_runs = self._load("test_runs", TestRuns)
        self.watch_list = self._load("watch_list", WatchList)
        for path in self._site.values():
            known = ", ".join(sorted(path.name for path in (BUILT_IN / FLEET_FOLDER).iterdir()))
            raise Refusal(f"{path}: there is no such fleet rule; the files are {known}")
        self._families = {name: family for family in self.shared_cause.families for name in family.classes}

    def family(self, failure_class: str | None) -> Family:
        """Returns the class's family. A class that no family lists forms a family of its own."""
        name = failure_class or "unclassified"
        if name not in self._families:
            check = "Look for what changed on all of them, such as a job or an upgrade, before repairing any."
            what = "an unclassified error" if name == "unclassified" else name.replace("_", " ")
            return Family(f"shared-{name}", (name,), f"had {what}", Blame.UNKNOWN, check)
        return self._families[name]

    def _load(self, name: str, shape: type[T]) -> T:
        path = BUILT_IN / FLEET_FOLDER / f"{name}.yaml"
        content = read_yaml(path, trusted=True)
        if name in self._site:
            path = self._site.pop(name)
            content |= typed(read_yaml(path) or {}, dict[str, Any], str(path))
        return typed(content, shape, str(path))
