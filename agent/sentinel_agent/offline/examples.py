"""Runs the examples in rules through the same readers and engine as `scan` and the live agent."""

from collections.abc import Iterator
from contextlib import suppress

from sentinel_agent.parsers import services
from sentinel_agent.parsers.job_log import JobLog
from sentinel_agent.parsers.kernel import KernelParser, messages
from sentinel_agent.parsers.prefix import is_kernel_line, message_start
from sentinel_agent.parsers.saved_log import Account, SavedLog
from sentinel_agent.parsers.xid import Malformed
from sentinel_agent.triage.engine import Engine
from sentinel_agent.triage.results import observation_of
from sentinel_shared.findings import Finding
from sentinel_shared.line_schema import Writer
from sentinel_shared.observations import Gpu, Sample, Stamp
from sentinel_shared.rule_schema import Example, Rule
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.watch_schema import Poll

_NODE = "example"
_NOW = 1_800_000_000.0
_POLL_STEP, _RESULTS_AT = 10, 100_000
_NOT_LIVE = (
    "no line gives this rule's signal: `line.pattern` must match the kernel's message without the log's "
    "prefix, and an Xid or a graver rule must not take the line first"
)


def findings_of(book: Rulebook, example: Example) -> list[Finding]:
    engine = Engine(book)
    log = SavedLog(_NODE, _NODE, _NOW, Account(), engine.observe, book.lines)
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
    for position, result in enumerate(example.results):
        if seen := observation_of(book, result, Stamp(uptime=_RESULTS_AT + position), _NODE):
            engine.observe(seen)
    return engine.findings()


def failures(book: Rulebook) -> Iterator[str]:
    for rule in book.rules.values():
        for number, example in enumerate(() if rule.disabled else rule.examples, 1):
            deciders = [finding.verdict.rule for finding in findings_of(book, example)]
            # A built-in example has not failed if a site's rule decides it instead.
            overruled = rule.id not in book.from_site and not book.from_site.isdisjoint(deciders)
            if (rule.id in deciders) != example.decides and not overruled:
                wanted = "should" if example.decides else "should not"
                actual = ", ".join(deciders) or "no rule"
                hint = _hint(book, rule, example) if example.decides else ""
                yield f"rule {rule.id}: example {number}: it {wanted} decide; decided by {actual}{hint}"
            elif rule.line and example.decides and not overruled and not _fires_live(book, rule, example):
                yield f"rule {rule.id}: example {number}: {_NOT_LIVE}"


def _lines(example: Example) -> list[str]:
    return [given for given in example.given if isinstance(given, str)]


def _fires_live(book: Rulebook, rule: Rule, example: Example) -> bool:
    """The live agent gets each kernel message whole, with no prefix."""
    parser = KernelParser()
    for line in _lines(example):
        service = services.split(line)
        writer = service[2] if service else None if rule.line and rule.line.saved_only else Writer.KERNEL
        for message in messages(service[1] if service else line[message_start(line) :]):
            with suppress(Malformed):
                fact = parser.read(message, book.lines, writer=writer)
                if fact and fact.signal in (rule.id, *rule.signals):
                    return True
    return False


def _hint(book: Rulebook, rule: Rule, example: Example) -> str:
    if rule.line and not _fires_live(book, rule, example):
        return f"; {_NOT_LIVE}"
    if rule.output and any(is_kernel_line(one) or "NVRM: " in one for one in _lines(example)):
        return "; `output` matches only a job's output, so use `line` for a kernel message"
    return ""
