"""`sentinel why` and `sentinel suspects`. Files are read locally, and only masked findings are sent."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from sentinel_client import pod_logs
from sentinel_client.connection import Connection
from sentinel_client.options import add, of_origin, query_of, report
from sentinel_client.views import mark, suspects
from sentinel_shared.api import MAX_ROWS
from sentinel_shared.describe import cited, describe_failure, headline, labelled, labelled_each, quoted
from sentinel_shared.durations import utc
from sentinel_shared.errors import Refusal
from sentinel_shared.failures import Retry
from sentinel_shared.hostlist import compress
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.terminal import Commands, counted
from sentinel_shared.why import JobFiles, RepeatSuspect, Run, Sighting, Submission, Submitting, Whose, Why

MAX_SHOWN = 10

_WHOSE = {Whose.THIS_JOB: "; this job's", Whose.OTHER_JOBS: "; another job's", Whose.NOT_KNOWN: ""}
# 2 is every command's status for an error.
_STATUS = {Retry.YES: 0, Retry.ELSEWHERE: 0, Retry.NO: 1, Retry.UNKNOWN: 3}


def add_commands(commands: Commands) -> None:
    parser = of_origin(add(commands, "why", "whether a node made a job fail or slowed it", _why))
    parser.add_argument(
        "job",
        metavar="JOB",
        help="a Slurm job's number or SLUID; or NAMESPACE/POD, NAMESPACE/job/NAME or NAMESPACE/jobset/NAME",
    )
    parser.add_argument(
        "--log",
        action="append",
        metavar="PATH",
        help="the job's output or dumps, as a file or a folder; may be repeated; - is standard input",
    )
    parser.add_argument("--pod-logs", action="store_true", help="read its pods' logs, with your own kubectl")
    parser.add_argument("--no-keep", action="store_true", help="do not keep the findings in --log for others")
    parser.add_argument("--rules", type=Path, metavar="FOLDER", help="a site's own rules, for --log")
    parser.add_argument("--cluster", help="needed only if several know the job")
    parser.add_argument(
        "--retry",
        action="store_true",
        help="print the nodes to exclude, and exit 0 to run the job again, 1 not to, or 3 if unsure",
    )
    listing = of_origin(add(commands, "suspects", "nodes that several users' jobs fail on", _suspects))
    listing.add_argument("--cluster")


def _why(given: Namespace) -> int:
    connection, query = (
        Connection(given),
        {"job": given.job, "cluster": given.cluster, "origin": given.origin},
    )
    files = _with_pod_logs(given, connection.get(Why, "/why", **query)) if given.pod_logs else None
    if files := files or (given.log and _read(given, given.log)):
        why = connection.send(Why, "POST", "/why", Submitting(files, not given.no_keep), **query)
    else:
        why = connection.get(Why, "/why", **query)
    if not given.retry:
        report(given, why, _view)
        return 0
    if len({run.job for run in why.runs if not run.pods}) > 1:
        raise Refusal(f"{given.job} has several tasks; name one, as in {given.job}_1")
    last = next((run for run in reversed(why.runs) if run.start is not None), None)
    report(given, why, lambda _: [compress(last.exclude if last else ())])
    return _STATUS[last.retry if last else Retry.UNKNOWN]


def _with_pod_logs(given: Namespace, why: Why) -> JobFiles:
    from sentinel_shared.workload.job_files import as_gaps

    pods = next((run.pods for run in reversed(why.runs) if run.start is not None), ())
    if not pods:
        raise Refusal(f"{given.job} has no pod that has started, so --pod-logs has nothing to read")
    with TemporaryDirectory() as folder:
        paths, problems = pod_logs.fetch(pods, Path(folder))
        paths += given.log or []
        files = _read(given, paths) if paths else JobFiles()
    return replace(files, gaps=as_gaps([*problems, *files.gaps]))


def _read(given: Namespace, paths: list[str]) -> JobFiles:
    from sentinel_shared.workload.job_files import read_files

    files = read_files(Rulebook(given.rules), paths)
    if files.gaps and not files.outputs and not files.dumps:
        raise Refusal("; ".join(files.gaps))
    return files


def _suspects(given: Namespace) -> None:
    page = Connection(given).pages(RepeatSuspect, "/suspects", MAX_ROWS, **query_of(given))
    report(given, page, lambda listed: suspects(listed.items) or ["No node is a suspect."])


def _view(why: Why) -> Iterator[str]:
    for number, run in enumerate(why.runs, 1):
        which = f" (run {number} of {len(why.runs)})" * (len(why.runs) > 1)
        yield from [""] * (number > 1)
        yield f"{mark(why.origin)}{run.headline}.{which}"
        yield from _run(run, why.cluster)


def _run(run: Run, cluster: str) -> Iterator[str]:
    whose = f" of {run.user}" if run.user else ""
    yield from labelled("Job", f"{run.job} ({run.name}){whose} in {cluster}: {run.state} [scheduler]")
    if run.start is not None:
        since = f"from {utc(run.start)} to" if run.start_known else "until"
        until = "now" if run.end is None else utc(run.end)
        yield from labelled("Ran", f"on {compress(run.nodes)}, {since} {until} [scheduler]")
    pods = sorted(run.pods, key=lambda one: one.node != run.culprit)[:MAX_SHOWN]
    yield from labelled_each("Pods", (f"{one.text} on {one.node}: {one.state}" for one in pods if one.node))
    yield from labelled_each("Why", map(cited, run.reasons))
    if run.start is not None:
        yield from labelled("Retry", run.advice)
    if run.failure and run.verdict:
        said: Iterable[str] = map(cited, run.verdict.reasons)
        yield from labelled_each("Output", ["The job's own error [quoted]"] if run.culprit else said)
        yield from quoted(run.failure.evidence[:3])
        yield from describe_failure(run.failure)
        steps = enumerate(() if run.culprit else run.verdict.steps, 1)
        yield from labelled_each("Do", (f"{number}. {step.text}" for number, step in steps))
    yield from labelled_each("Read", map(_submission, run.submissions))
    slowed = (f"{one.node}: {one.text}" for one in run.slowdowns[:MAX_SHOWN])
    yield from labelled_each("Slowed", slowed)
    shown = sorted(
        run.sightings, key=lambda one: (one.member.node != run.culprit, one.whose is Whose.OTHER_JOBS)
    )
    for position, sighting in enumerate(shown[:MAX_SHOWN]):
        yield from labelled("" if position else "Findings", _sighting(sighting))
        yield from quoted(line for evidence in sighting.evidence[:2] for line in evidence.lines[:1])
    if more := run.more + len(shown[MAX_SHOWN:]):
        yield from labelled("", f"And {more:,} more.")
    yield from labelled_each("Unseen", run.not_seen(MAX_SHOWN))


def _submission(one: Submission) -> str:
    files = one.files
    read = f"{counted(files.outputs, 'file')} of output and {counted(files.dumps, 'dump')}"
    found = files.failure.message[:200] if files.failure else "no error"
    return f"{read}, at {utc(one.at)}: {found} [{one.sender} {one.by}]"


def _sighting(sighting: Sighting) -> str:
    member, verdict = sighting.member, sighting.member.judgement
    place = " ".join(filter(None, [member.node, member.device]))
    return (
        f"{utc(member.at)} {place}: {member.title}; {headline(verdict.action, verdict.drain)}"
        f"{_WHOSE[sighting.whose]}; incident {member.incident} [{verdict.source} {verdict.rule}]"
    )
