"""Decides whether hardware made a job fail, from what is known about the job's runs. There is no I/O here."""

from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from sentinel_shared.durations import seconds, spoken, utc
from sentinel_shared.failure_verdict import verdict_on
from sentinel_shared.failures import Failure
from sentinel_shared.findings import Evidence, Statement, Verdict
from sentinel_shared.hostlist import compress
from sentinel_shared.incidents import FleetFinding, Suspect
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.vocabulary import Blame, Origin, Source, ends_jobs

RULE = "why"
SUCCEEDED = ("COMPLETED", "Succeeded")


class WhyAnswer(StrEnum):
    YES = "yes"
    LIKELY = "likely"
    UNKNOWN = "unknown"
    NO_SIGN = "no_sign"  # the nodes were watched and showed no fault, but no other cause is known
    NO = "no"


class Whose(StrEnum):
    """Which jobs were using the GPU that a finding is on."""

    THIS_JOB = "this_job"
    OTHER_JOBS = "other_jobs"
    NOT_KNOWN = "not_known"


class Sighting(Struct, frozen=True):
    """A finding on one of a run's nodes that began during the run, or was still open when the run began."""

    member: FleetFinding
    whose: Whose
    # When the fault was last seen, on the aggregator's clock.
    last: float
    evidence: tuple[Evidence, ...] = ()
    workload: Failure | None = None


class Run(Struct, frozen=True):
    job: str
    name: str
    state: str
    nodes: tuple[str, ...]
    start: float | None
    end: float | None
    # The most severe findings in order of time, and the number left out.
    sightings: tuple[Sighting, ...] = ()
    more: int = 0
    suspects: tuple[Suspect, ...] = ()
    # The nodes that were not watched for the whole run, each with the reason.
    unseen: tuple[Suspect, ...] = ()
    answer: WhyAnswer = WhyAnswer.UNKNOWN
    culprit: str | None = None
    reasons: tuple[Statement, ...] = ()
    # The error in the job's own output, and the verdict on that alone.
    failure: Failure | None = None
    verdict: Verdict | None = None


class Why(Struct, frozen=True):
    """The answer for each run of a job, oldest first. A requeued job has several runs."""

    cluster: str
    origin: Origin
    runs: tuple[Run, ...]


def conclude(book: Rulebook, run: Run, failure: Failure | None = None) -> Run:
    """Answers for one run. Without a `failure` from the job's log, uses one that an agent saw."""
    reported = (one.workload for one in run.sightings if one.whose is Whose.THIS_JOB)
    failure = failure or next(filter(None, reported), None)
    run = replace(run, failure=failure, verdict=failure and verdict_on(book, failure))
    faults = [one for one in run.sightings if not one.workload and one.whose is not Whose.OTHER_JOBS]
    fatal = [one for one in faults if _could_end(book, one.member, None)]
    causes = (
        [one for one in faults if failure and _could_end(book, one.member, failure)] if failure else fatal
    )
    causes = [one for one in causes if one.member.judgement.blame is not Blame.APPLICATION]
    if run.start is None:
        answer, texts = WhyAnswer.NO, [f"The job never ran on a node: the scheduler has it as {run.state}."]
    elif run.state in SUCCEEDED and not failure:
        answer, texts = WhyAnswer.NO, [f"The job did not fail: the scheduler has it as {run.state}."]
        texts += [f"Even so, {_describe(run, one)}. Check its results." for one in fatal[:1]]
    elif causes:
        return _blame(book, run, causes)
    else:
        answer, texts = _without_cause(run, faults)
        texts += [f"{_describe(run, one)}, which would not give this error." for one in fatal[:1]]
    return _answered(run, answer, texts)


def _could_end(book: Rulebook, member: FleetFinding, failure: Failure | None) -> bool:
    verdict = member.judgement
    facts = member.failure_class, verdict.action, verdict.drain, verdict.blame
    if failure is None:
        return ends_jobs(*facts)
    return any(cause.fits(*facts) for cause in book.causes_of(failure.failure_class))


def _blame(book: Rulebook, run: Run, causes: list[Sighting]) -> Run:
    start, reach = run.start or 0, seconds(book.policy.job_error_after)
    # A fault that cannot be tied to the job counts only if the job ended soon after it.
    near = [one for one in causes if run.end is None or run.end - one.last <= reach or one.member.at < start]
    own = [one for one in causes if one.whose is Whose.THIS_JOB and one.last >= start]
    during = [one for one in near if one.member.at >= start]
    first = min(own or during or near or causes, key=lambda one: one.member.at)
    member, texts = first.member, [f"{_describe(run, first)}."]
    if later := {one.member.node for one in causes if one.member.at > member.at} - {member.node}:
        texts.append(f"That fault came first; {compress(later)} faulted later.")
    if member.judgement.blame is Blame.HOST_SOFTWARE:
        answer = WhyAnswer.NO
        texts.append(
            "That explains the job's error, and is the node's software, not its hardware or the job."
        )
    elif own:
        answer = WhyAnswer.YES if member.judgement.blame is Blame.HARDWARE else WhyAnswer.LIKELY
        texts.append("The job was on that GPU.")
    elif near:
        answer = WhyAnswer.LIKELY
        texts.append("Nothing shows whether the job was on that GPU.")
    else:
        texts.append("Nothing shows that the job was on that GPU, and it ran on long after.")
        return _answered(run, WhyAnswer.UNKNOWN, texts)
    return _answered(replace(run, culprit=member.node), answer, texts)


def _without_cause(run: Run, faults: list[Sighting]) -> tuple[WhyAnswer, list[str]]:
    verdict = run.verdict
    own = [
        one
        for one in faults
        if one.whose is Whose.THIS_JOB and one.member.judgement.blame is Blame.APPLICATION
    ]
    doubts = [f"{one.node} is a suspect: {one.why}." for one in run.suspects[:3]]
    if run.unseen:
        doubts.append(f"We could not see {compress(one.node for one in run.unseen)} for all of it.")
    if run.state == "NODE_FAIL":
        doubts.append("The scheduler says that a node failed.")
    if verdict and verdict.blame is Blame.HARDWARE:
        return WhyAnswer.UNKNOWN, ["The job's output blames the hardware, and no node confirms it.", *doubts]
    if verdict and verdict.blame is not Blame.UNKNOWN and not (doubts and verdict.confidence < 0.7):
        blame = verdict.blame.replace("_", " ")
        return WhyAnswer.NO, [f"The job's own output shows the cause, which lies with the {blame}.", *doubts]
    if doubts:
        return WhyAnswer.UNKNOWN, ["No node reported a fault that explains it.", *doubts]
    if own:
        return WhyAnswer.NO, [f"{_describe(run, own[0])}, which is the job's own doing."]
    return WhyAnswer.NO_SIGN, [
        "Its nodes were watched throughout, and none reported a fault that explains it."
    ]


def _describe(run: Run, sighting: Sighting) -> str:
    member = sighting.member
    if member.at < (run.start or 0):
        when = f"since {spoken((run.start or 0) - member.at)} before the job began"
    elif run.end is None:
        when = f"at {utc(member.at)}, and the job has not ended"
    else:
        side = "before" if member.at <= run.end else "after"
        when = f"{spoken(abs(run.end - member.at))} {side} the job ended"
    place = " ".join(filter(None, [member.node, member.device]))
    return f"{place} had a fault ({member.title}) {when}"


def _answered(run: Run, answer: WhyAnswer, texts: list[str]) -> Run:
    culprit = run.culprit if answer in (WhyAnswer.YES, WhyAnswer.LIKELY) else None
    reasons = tuple(Statement(text, Source.RULE, RULE) for text in texts)
    return replace(run, answer=answer, culprit=culprit, reasons=reasons)
