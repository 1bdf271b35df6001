"""`sentinel why`: whether hardware caused a job to fail. A job's log is read locally, and never sent."""

import io
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from sentinel_client.connection import Connection
from sentinel_client.options import add, of_origin, report
from sentinel_client.views import mark
from sentinel_shared.chunks import MAX_LINE, CutShort, chunks, open_log
from sentinel_shared.describe import cited, describe_failure, headline, labelled, labelled_each, quoted
from sentinel_shared.durations import utc
from sentinel_shared.errors import Refusal
from sentinel_shared.failures import Failure
from sentinel_shared.findings import Statement
from sentinel_shared.hostlist import compress
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.terminal import Commands, printable
from sentinel_shared.vocabulary import Source
from sentinel_shared.why import RULE, Run, Sighting, Whose, Why, WhyAnswer, conclude
from sentinel_shared.workload.lines import unpack
from sentinel_shared.workload.sieve import Sieve

MAX_SHOWN = 10

_ANSWERS = {
    WhyAnswer.YES: "Yes, it was the hardware",
    WhyAnswer.LIKELY: "Probably the hardware",
    WhyAnswer.UNKNOWN: "We cannot tell whether it was the hardware",
    WhyAnswer.NO_SIGN: "No sign that it was the hardware",
    WhyAnswer.NO: "No, it was not the hardware",
}
_WHOSE = {Whose.THIS_JOB: "; this job's", Whose.OTHER_JOBS: "; another job's", Whose.NOT_KNOWN: ""}


def add_command(commands: Commands) -> None:
    parser = of_origin(add(commands, "why", "whether hardware caused a job to fail", _why))
    parser.add_argument("job", metavar="JOB", help="a Slurm job's number, or a pod as NAMESPACE/NAME or UID")
    parser.add_argument("--log", metavar="FILE", help="the job's own output; - is standard input")
    parser.add_argument("--rules", type=Path, metavar="FOLDER", help="a site's own rules, for --log")
    parser.add_argument("--cluster", help="needed only if several know the job")


def _why(given: Namespace) -> None:
    book = Rulebook(given.rules) if given.log else None
    failure = _read_log(book, given.log) if book else None
    why = Connection(given).get(Why, "/why", job=given.job, cluster=given.cluster, origin=given.origin)
    if book and why.runs:
        if len({run.job for run in why.runs}) > 1:
            raise Refusal(f"{given.job} has several tasks, and a log is of one; name it, as in {given.job}_1")
        # A job that is requeued writes its log anew, so the log is of the last run that began.
        runs = list(why.runs)
        last = max((place for place, run in enumerate(runs) if run.start is not None), default=-1)
        run = conclude(book, runs[last], failure)
        nothing = Statement("The job's log shows no error that we can read.", Source.RULE, RULE)
        runs[last] = run if failure else replace(run, reasons=(*run.reasons, nothing))
        why = replace(why, runs=tuple(runs))
    report(given, why, _view)


def _read_log(book: Rulebook, path: str) -> Failure | None:
    """Returns the failure of the last launch in the log."""
    from sentinel_shared.workload.classifier import Classifier

    classifier, sieve = Classifier(book), Sieve(book)
    with open_log(path) as file:
        try:
            for line in (one for data in _whole_lines(file) for it in sieve.sift(data) for one in unpack(it)):
                if classifier.is_over(line):
                    classifier = Classifier(book)
                classifier.take(line)
        except CutShort as error:
            print(printable(f"{path} is damaged, and was read only up to there: {error}"), file=sys.stderr)
        except Refusal as error:
            raise Refusal(f"{path}: {error}") from None
    return classifier.failure()


def _whole_lines(file: io.BufferedReader) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks(file):
        data = rest + chunk
        end = len(data) if len(rest) > MAX_LINE else data.rfind(b"\n") + 1
        yield data[:end]
        rest = data[end:]
    yield rest


def _view(why: Why) -> Iterator[str]:
    for number, run in enumerate(why.runs, 1):
        which = f" (run {number} of {len(why.runs)})" * (len(why.runs) > 1)
        yield from [""] * (number > 1)
        yield f"{mark(why.origin)}{_ANSWERS[run.answer]}{f': {run.culprit}' if run.culprit else ''}.{which}"
        yield from _run(run, why.cluster)


def _run(run: Run, cluster: str) -> Iterator[str]:
    yield from labelled("Job", f"{run.job} ({run.name}) in {cluster}: {run.state} [scheduler]")
    if run.start is not None:
        until = "now" if run.end is None else utc(run.end)
        yield from labelled("Ran", f"on {compress(run.nodes)}, from {utc(run.start)} to {until} [scheduler]")
    yield from labelled_each("Why", map(cited, run.reasons))
    if run.failure and run.verdict:
        said = "The job's own error [quoted]" if run.culprit else cited(run.verdict.reasons[0])
        yield from labelled("Output", said)
        yield from quoted(run.failure.evidence[:3])
        yield from describe_failure(run.failure)
        steps = enumerate(() if run.culprit else run.verdict.steps, 1)
        yield from labelled_each("Do", (f"{number}. {step.text}" for number, step in steps))
    shown = sorted(
        run.sightings, key=lambda one: (one.member.node != run.culprit, one.whose is Whose.OTHER_JOBS)
    )
    for position, sighting in enumerate(shown[:MAX_SHOWN]):
        yield from labelled("" if position else "Findings", _sighting(sighting))
        yield from quoted(line for evidence in sighting.evidence[:2] for line in evidence.lines[:1])
    if more := run.more + len(shown[MAX_SHOWN:]):
        yield from labelled("", f"And {more:,} more.")
    yield from labelled_each("Unseen", (f"{one.node}: {one.why}" for one in run.unseen[:MAX_SHOWN]))


def _sighting(sighting: Sighting) -> str:
    member, verdict = sighting.member, sighting.member.judgement
    place = " ".join(filter(None, [member.node, member.device]))
    return (
        f"{utc(member.at)} {place}: {member.title}; {headline(verdict.action, verdict.drain)}"
        f"{_WHOSE[sighting.whose]}; incident {member.incident} [{verdict.source} {verdict.rule}]"
    )
