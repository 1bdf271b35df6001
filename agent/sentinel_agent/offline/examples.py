"""Runs the examples that rules carry through the real parser and engine."""

from collections.abc import Iterator

from sentinel_agent.parsers.job_log import JobLog
from sentinel_agent.parsers.saved_log import Account, SavedLog
from sentinel_agent.triage.engine import Engine
from sentinel_shared.findings import Finding
from sentinel_shared.observations import Gpu, Sample, Stamp
from sentinel_shared.rule_schema import Example
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.watch_schema import Poll

_NODE = "example"
_NOW = 1_800_000_000.0
_POLL_STEP = 10


def findings_of(book: Rulebook, example: Example) -> list[Finding]:
    engine = Engine(book)
    log = SavedLog(_NODE, _NODE, _NOW, Account(), engine.observe)
    jobs = JobLog(book, _NODE, _NODE, _NOW, Account(), engine.observe)
    for given in example.given:
        if isinstance(given, Poll):
            gpu = Gpu(given.device, model=given.model) if given.device and given.model else None
            for poll in range(given.polls):
                engine.sample(
                    Sample(
                        Stamp(uptime=given.at + poll * _POLL_STEP), given.readings, given.device, _NODE, gpu
                    )
                )
        else:
            log.read(given)
            text = f"{given}\n".encode(errors="replace")
            jobs.sift(text, len(text), [0])
    jobs.finish()
    return engine.findings()


def failures(book: Rulebook) -> Iterator[str]:
    for rule in book.rules.values():
        for number, example in enumerate(() if rule.disabled else rule.examples, 1):
            deciders = [finding.verdict.rule for finding in findings_of(book, example)]
            # A site's rule is meant to take the place of ours.
            overruled = rule.id not in book.from_site and not book.from_site.isdisjoint(deciders)
            if (rule.id in deciders) != example.decides and not overruled:
                wanted = "should" if example.decides else "should not"
                actual = ", ".join(deciders) or "no rule"
                yield f"rule {rule.id}: example {number}: it {wanted} decide; decided by {actual}"
