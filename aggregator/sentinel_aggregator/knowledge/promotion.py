"""Keeps the candidate rules in the store: the periodic review, and what a person does with one."""

import threading
from pathlib import Path

from msgspec.structs import replace

from sentinel_aggregator.config.knowledge import Knowledge
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.knowledge import candidates, questions, rates, rule_folder
from sentinel_aggregator.knowledge.projector import Projector
from sentinel_aggregator.knowledge.questions import Subject
from sentinel_aggregator.queries.filters import Missing
from sentinel_aggregator.queries.incidents import find
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import pack
from sentinel_shared.errors import Refusal
from sentinel_shared.knowledge import (
    Candidate,
    CandidateCheck,
    CandidateState,
    Case,
    FixRecord,
    Rate,
    RuleFolder,
    boot_of,
)
from sentinel_shared.nodes import NodeRecord
from sentinel_shared.vocabulary import Origin, Source

_OPEN = (CandidateState.PROPOSED, CandidateState.LAPSED)
_ORDER = (CandidateState.FLAGGED, CandidateState.PROPOSED, CandidateState.ACCEPTED, CandidateState.LAPSED)


class Promotion:
    def __init__(self, core: CoreWriter, graph: Projector, settings: Knowledge, site: Path | None) -> None:
        self._core, self._graph, self._settings, self._site = core, graph, settings, site
        # This lock keeps the periodic review from overwriting a person's decision.
        self._deciding = threading.Lock()

    def listed(self) -> list[Candidate]:
        """Returns every candidate, starting with those that wait for a person."""
        stored = self._core.store.records(tables.candidates, Candidate)
        return sorted(stored, key=lambda one: (*_ORDER, one.state).index(one.state))

    def one(self, name: str) -> Candidate:
        found = self._core.store.record(tables.candidates, Candidate, name)
        if not found:
            raise Missing(f"there is no candidate rule {name[:100]}; `sentinel rules list` shows them")
        return found

    def review(self, now: float) -> None:
        bar, book = self._settings, self._core.rules.book
        strong: list[Subject] = self._graph.ask([], questions.strong, bar.rule_successes, bar.rule_failures)
        subjects = {candidates.name_of(one): one for one in strong if candidates.is_news(one, book)}
        subjects |= {one.id: candidates.subject_of(one) for one in self.listed()}
        for name, subject in sorted(subjects.items()):
            with self._deciding:
                before = self._core.store.record(tables.candidates, Candidate, name)
                if before is None or before.state in _OPEN:
                    self._redraft(subject, before, now)
                elif before.state is CandidateState.ACCEPTED:
                    self._flag_if_failing(before, now)

    def check(self, name: str) -> CandidateCheck:
        """Checks a candidate against the current cases, not those that it was drafted from."""
        candidate, stored = self.one(name), self.listed()
        weakness, _, _ = self._evaluate(candidates.subject_of(candidate))
        problems = [f"{weakness}."] if weakness else []
        others = [one for one in rule_folder.in_force(stored, candidate.origin) if one.id != name]
        problems += [
            f"{one.id} already decides this fingerprint in this context; retire it first."
            for one in others
            if (one.fingerprint, one.context) == (candidate.fingerprint, candidate.context)
        ]
        try:
            book = rule_folder.load(rule_folder.files(self._site, [*others, candidate], stored))
        except Refusal as error:
            return CandidateCheck(name, [*problems, f"The rule folder would not load: {error}."], [])
        return CandidateCheck(name, problems, list(rule_folder.cautions(candidate, book)))

    def accept(self, name: str, by: str, note: str, now: float) -> Candidate:
        """Accepting a flagged rule again keeps it in spite of its failures so far."""
        with self._deciding:
            candidate = self.one(name)
            if candidate.state is CandidateState.ACCEPTED:
                raise Refusal(f"{name} is already accepted")
            if candidate.state is not CandidateState.FLAGGED and (problems := self.check(name).problems):
                raise Refusal(f"{name} cannot be accepted: {' '.join(problems)}")
            # Record the current rate, so that only a further failure flags the rule.
            candidate = replace(candidate, rate=self._evaluate(candidates.subject_of(candidate))[1])
            return self._decide(candidate, CandidateState.ACCEPTED, now, by, f"Accepted. {note}")

    def reject(self, name: str, by: str, reason: str, now: float) -> Candidate:
        with self._deciding:
            candidate = self.one(name)
            if candidate.state in candidates.IN_FORCE:
                raise Refusal(f"{name} has been accepted; retire it to take it out")
            last = candidate.history[-1]
            if (last.state, last.by, last.text) == (
                CandidateState.REJECTED,
                by,
                f"Rejected: {reason}".strip(),
            ):
                return candidate
            return self._decide(candidate, CandidateState.REJECTED, now, by, f"Rejected: {reason}")

    def retire(self, name: str, by: str, note: str, now: float) -> Candidate:
        with self._deciding:
            candidate = self.one(name)
            if candidate.state is CandidateState.RETIRED:
                raise Refusal(f"{name} is already retired")
            return self._decide(candidate, CandidateState.RETIRED, now, by, f"Retired. {note}")

    def folder(self, origin: Origin) -> RuleFolder:
        stored = self.listed()
        rules = rule_folder.in_force(stored, origin)
        files = rule_folder.files(self._site, rules, stored)
        flagged = [one.id for one in rules if one.state is CandidateState.FLAGGED]
        return RuleFolder(origin, files, rule_folder.load(files).hash, flagged)

    def _evaluate(self, subject: Subject) -> tuple[str | None, Rate, list[Case]]:
        records: list[FixRecord] = self._graph.ask(
            [], questions.fixes, subject.origin, subject.fingerprint, [subject.context]
        )
        proofs = self._proofs(subject, held=True)
        rate = next((one.rate for one in records if one.fix == subject.fix), rates.rate(0, 0))
        weakness = candidates.weakness(subject, records, proofs, self._core.rules.book, self._settings)
        return weakness, rate, proofs

    def _proofs(self, subject: Subject, held: bool) -> list[Case]:
        return self._graph.ask([], questions.proofs, subject, held)

    def _redraft(self, subject: Subject, before: Candidate | None, now: float) -> None:
        weakness, rate, proofs = self._evaluate(subject)
        if weakness:
            if before and before.state is CandidateState.PROPOSED:
                self._decide(replace(before, rate=rate), CandidateState.LAPSED, now, None, f"{weakness}.")
            return
        fresh = candidates.draft(subject, rate, proofs, self._core.rules.book)
        fresh = replace(fresh, history=before.history if before else ())
        if before is None or before.state is CandidateState.LAPSED:
            self._decide(fresh, CandidateState.PROPOSED, now, None, f"{subject.fix} {rate.spoken}.")
        elif fresh != before:
            self._put(fresh)

    def _flag_if_failing(self, rule: Candidate, now: float) -> None:
        subject = candidates.subject_of(rule)
        _, rate, _ = self._evaluate(subject)
        if rate.failed > max(rule.rate.failed, self._settings.rule_failures):
            failed = self._proofs(subject, held=False)[0]
            within = f"boot {boot_of(failed)}" if rule.fix else f"incident {failed.incident}"
            text = f"{subject.fix} failed on {failed.node} in {within}, and {rate.spoken}."
            self._decide(replace(rule, rate=rate), CandidateState.FLAGGED, now, None, text, failed.incident)

    def _decide(
        self,
        candidate: Candidate,
        state: CandidateState,
        now: float,
        by: str | None,
        text: str,
        incident: int | None = None,
    ) -> Candidate:
        """Changes a candidate's state, and logs that on the incident or node that supplied the evidence."""
        candidate = candidates.moved(candidate, state, now, by, text.strip())
        with self._core.writing(now) as fleet:
            proof = candidate.proofs[0]
            about = (
                find(self._core, fleet, incident or proof.incident)
                if proof.incident
                else NodeRecord(candidate.origin, proof.node, "")
            )
            self._put(candidate)
            said = f"Candidate rule {candidate.id} is {state}: {text.strip()}"
            fleet.log(f"rule-{state}", said, about, by, source=Source.GRAPH)
        return candidate

    def _put(self, candidate: Candidate) -> None:
        with self._core.transaction() as store:
            store.put(tables.candidates, key=candidate.id, record=pack(candidate))
