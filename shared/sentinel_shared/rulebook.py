"""Loads the rules in force: the catalog, the built-in rules and a site's own, each overriding the last."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

import sentinel_rules
from sentinel_shared.catalog import catalog_rules, unknown_code_rule
from sentinel_shared.documents import typed
from sentinel_shared.errors import Refusal
from sentinel_shared.failures import Failure
from sentinel_shared.line_schema import MULTILINE_SIGNALS, LineRules
from sentinel_shared.observations import Notice, code_of, is_code
from sentinel_shared.results.record import TestOutcome, TestResult
from sentinel_shared.rule_schema import Cause, FailureClass, Policy, Rule
from sentinel_shared.vocabulary import RANK, SILENT, Part, Source
from sentinel_shared.yaml_files import read_yaml

BUILT_IN = Path(sentinel_rules.__file__).parent
_MAX_KINDS_OF_DEVICE = 256
POLICY_FILE = "policy.yaml"
FLEET_FOLDER = "fleet"  # read by the aggregator alone
UNKNOWN_FAILURE, CAUSE_MISSING = "unknown-failure", "cause-not-in-log"

_plain_class = lru_cache(maxsize=1024)(FailureClass)


class Rulebook:
    """Looks up a signal's unconditional rule, and the conditional rules that may replace it."""

    def __init__(self, site: Path | None = None) -> None:
        self.classes: dict[str, FailureClass] = {}
        self.rules = {rule.id: rule for rule in catalog_rules(BUILT_IN / "catalog")}
        self._catalog = dict(self.rules)
        self._files: dict[str, Path] = {}
        self._inherited: set[str] = set()
        policy = read_yaml(BUILT_IN / POLICY_FILE, trusted=True)
        self.policy = typed(policy, Policy, POLICY_FILE)
        for folder in ("node", "workload"):
            for path in sorted((BUILT_IN / folder).glob("*.yaml")):
                self._add_file(path, read_yaml(path, trusted=True))
        if site:
            self._add_site(site, policy)
        self._index()

    def meaning(self, signal: str) -> Rule:
        """Returns the signal's unconditional rule. An unknown code gets a rule that asks for a review."""
        known = self._meanings.get(signal) or self._meanings.get(signal.partition(".")[0])
        return known or unknown_code_rule(signal)

    def conditional(self, signal: str) -> list[Rule]:
        code, dot, _ = signal.partition(".")
        return self._conditional.get(signal, []) + (self._conditional.get(code, []) if dot else [])

    def rule_for(self, failure: Failure) -> Rule:
        """Returns a job failure's rule, or the fallback if no rule knows it or its rule was removed."""
        known = self.rules.get(failure.rule or "")
        if known and known.output and not known.disabled:
            return known
        return self.rules[CAUSE_MISSING if failure.cause_missing else UNKNOWN_FAILURE]

    def judge_of(self, result: TestResult) -> Rule | None:
        """Returns the rule that judges a result: the gravest that names its test, or else any other."""
        judges = self._judges(result.test, result.outcome)
        return next((rule for rule in judges if rule.result and rule.result.matches(result)), None)

    def name_of(self, signal: str) -> str:
        entry = self._catalog.get(signal) or self._catalog.get(signal.partition(".")[0])
        rule = entry or self.meaning(signal)
        return rule.name or rule.id

    def class_of(self, rule: Rule) -> FailureClass:
        """Returns the rule's failure class. A rule that names none is a class of its own."""
        name = rule.failure_class or rule.id
        return self.classes.get(name) or _plain_class(name)

    def watches_of(self, readings: frozenset[str]) -> list[Rule]:
        """Returns the rules that watch any of these. Devices of one kind share the answer."""
        if readings not in self._watching:
            if len(self._watching) >= _MAX_KINDS_OF_DEVICE:
                self._watching.clear()
            self._watching[readings] = [
                one for one in self.watches if one.watch and one.watch.reading in readings
            ]
        return self._watching[readings]

    def are_one_fault(self, one: Rule, other: Rule) -> bool:
        """True if the two rules' signals, on one device, belong in one finding however far apart they are."""
        first, second = self.class_of(one), self.class_of(other)
        return first.name == second.name or first.name in second.same_as or second.name in first.same_as

    def part_of(self, rule: Rule) -> Part | None:
        """Returns the part of a rule's class. With none, an Xid is in the GPUs and an SXid in NVLink."""
        if part := self.class_of(rule).part:
            return part
        for signal in (rule.id, *rule.signals):
            for family, part in (("xid", Part.GPUS), ("sxid", Part.NVLINK)):
                if code_of(signal, family) is not None:
                    return part
        return None

    def is_of_host(self, rule: Rule) -> bool:
        return self.is_host_class(self.class_of(rule).name)

    def is_host_class(self, name: str | None) -> bool:
        """True for a fault in a part that a GPU's reset or the driver's reload does nothing for."""
        known = self.classes.get(name or "")
        if known is None:
            return name == SILENT
        return known.of_host or known.part in (Part.NETWORK, Part.MEMORY_CPU, Part.DISKS, Part.CHASSIS)

    def source_of(self, rule: Rule) -> Source:
        return Source.RULE if rule.id in self._files or rule.id in self._inherited else Source.CATALOG

    def causes_of(self, failure_class: str | None) -> tuple[Cause, ...]:
        """The faults that could explain a job's error. Any fatal one could explain an unknown error."""
        if failure_class is None:
            return (Cause("fatal", "job"),)
        return self.classes[failure_class].follows if failure_class in self.classes else ()

    @cached_property
    def from_site(self) -> set[str]:
        """The ids of the rules that a site has added or changed."""
        own = {name for name, path in self._files.items() if not path.is_relative_to(BUILT_IN)}
        return own | {name for name in self._inherited if name.partition(".")[0] in own}

    @property
    def has_site_phrases(self) -> bool:
        return any(rule.id in self.from_site and rule.output and rule.output.phrases for rule in self.outputs)

    @cached_property
    def hash(self) -> str:
        """A hash that is equal on two hosts exactly when they have the same rules and policy."""
        rules = [replace(rule, examples=()) for rule in self.rules.values()]
        content = msgspec.msgpack.encode([rules, self.classes, self.policy], order="deterministic")
        return hashlib.sha256(content).hexdigest()[:12]

    def _add_site(self, folder: Path, policy: dict[str, Any]) -> None:
        if not folder.is_dir():
            raise Refusal(f"{folder}: no such rule folder")
        for path in sorted(folder.rglob("*")):
            hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
            if hidden or path.parent == folder / FLEET_FOLDER or path.suffix.lower() not in (".yaml", ".yml"):
                continue
            content = typed(read_yaml(path) or {}, dict[str, Any], str(path))
            if path.stem == "policy":
                self.policy = typed(policy | content, Policy, str(path))
            else:
                self._add_file(path, content)

    def _add_file(self, path: Path, content: dict[str, Any]) -> None:
        listed = typed(content.pop("rules", None) or [], list[dict[str, Any]], f"{path}: rules")
        if content:
            known = self.classes.get(str(content.get("failure_class")))
            family = typed(msgspec.to_builtins(known or {}) | content, FailureClass, str(path))
            self.classes[family.name] = family
        for position, fields in enumerate(listed, 1):
            name = str(fields.get("id", f"number {position}"))
            earlier = self._files.get(name)
            if earlier and earlier.is_relative_to(BUILT_IN) == path.is_relative_to(BUILT_IN):
                raise Refusal(f"{path}: rule {name}: id: already used in {earlier}")
            if content:
                fields = {"failure_class": content["failure_class"]} | fields
            self._add_rule(path, name, fields)
            if is_code(name):
                # An override of a code also applies to its decoded variants, unless they have their own.
                for variant in [key for key in self._catalog if key.startswith(f"{name}.")]:
                    if variant not in self._files:
                        self._add_rule(path, variant, fields | {"id": variant})
                        self._inherited.add(variant)
                        del self._files[variant]

    def _add_rule(self, path: Path, name: str, fields: dict[str, Any]) -> None:
        where, gives_line = f"{path}: rule {name}", "line" in fields
        if overridden := self.rules.pop(name, None):
            if fields.keys() & {"action", "drain", "blame"} and not {"reason", "source"} <= fields.keys():
                raise Refusal(f"{where}: a changed verdict needs its own `reason` and `source`")
            stale = {"steps": (), "examples": ()} if "action" in fields else {}
            before = msgspec.to_builtins(overridden)
            if overridden.output and isinstance(fields.get("output"), dict):
                fields = fields | {"output": before["output"] | fields["output"]}
                stale["examples"] = ()
            if overridden.line and isinstance(fields.get("line"), dict):
                fields = fields | {"line": before["line"] | fields["line"]}
            fields = before | stale | fields
        elif is_code(name):
            fields = {"signals": [name]} | fields
        self.rules[name] = typed(fields, Rule, where)
        self._files[name] = path
        if self.rules[name].result and (name in set(Notice) or is_code(name.partition(".")[0])):
            raise Refusal(f"{where}: id: a rule with `result` cannot take the name of this built-in signal")
        if gives_line:
            _check_line(self.rules[name], where)

    def _index(self) -> None:
        active = [rule for rule in self.rules.values() if not rule.disabled]
        self.watches = [rule for rule in active if rule.watch]
        self._watching: dict[frozenset[str], list[Rule]] = {}
        self.outputs = [rule for rule in active if rule.output]
        self._meanings = {
            rule.id: rule for rule in self.rules.values() if rule.watch or rule.line or rule.result
        }
        self._conditional: dict[str, list[Rule]] = defaultdict(list)
        for rule in active:
            for signal in rule.signals:
                if rule.when:
                    self._conditional[signal].append(rule)
                else:
                    self._meanings[signal] = rule
        self._check_names(active)
        results = sorted((rule for rule in active if rule.result), key=self._fit, reverse=True)
        # Each heartbeat judges every timer's last results again, and nearly all of them have passed.
        self._judges = lru_cache(1024)(partial(_judges, results))
        # A kernel line gives the signal of the first rule that matches, so the gravest rule comes first.
        gravest = sorted((rule for rule in active if rule.line), key=self._precedence, reverse=True)
        self.lines = LineRules({rule.id: rule.line for rule in gravest if rule.line})

    def _fit(self, rule: Rule) -> tuple[bool, tuple[bool, int, bool], int]:
        assert rule.result
        return bool(rule.result.test), self._precedence(rule), len(rule.result.conditions)

    def _precedence(self, rule: Rule) -> tuple[bool, int, bool]:
        meaning = self.meaning(rule.id)
        return meaning.drain, RANK[meaning.action], rule.id in self.from_site

    def _check_names(self, rules: Iterable[Rule]) -> None:
        """Refuses a rule that names a signal which nothing produces, because it would never fire."""
        for rule in rules:
            if rule.id not in self._files:
                continue
            where = f"{self._files[rule.id]}: rule {rule.id}"
            named = {"signals": rule.signals, "line.clears": rule.line.clears if rule.line else ()}
            if rule.when:
                named["when.together_with"] = rule.when.together_with
                named["when.nearby.signals"] = rule.when.nearby.signals if rule.when.nearby else ()
            for field, signals in named.items():
                for signal in signals:
                    if not self._is_signal(signal):
                        raise Refusal(f"{where}: {field}: there is no signal `{signal}`")

    def _is_signal(self, signal: str) -> bool:
        rule = self.rules.get(signal)
        if rule and (rule.watch or rule.line or rule.result):
            return True
        return is_code(signal) or signal in self._catalog or signal in MULTILINE_SIGNALS


def _check_line(rule: Rule, where: str) -> None:
    if rule.line is None:
        return
    # The id becomes a signal, and the engine would take `boot` for a reboot or `xid-79` for that Xid.
    if rule.id in set(Notice) or is_code(rule.id.partition(".")[0]):
        raise Refusal(f"{where}: id: a rule with `line` cannot take the name of this built-in signal")
    given = [line for example in rule.examples if example.decides for line in example.given]
    try:
        rule.line.check_examples([line for line in given if isinstance(line, str)])
    except ValueError as error:
        raise Refusal(f"{where}: {error}") from None


def _judges(rules: list[Rule], test: str, outcome: TestOutcome) -> list[Rule]:
    return [one for one in rules if one.result and outcome in one.result.outcomes and one.result.names(test)]
