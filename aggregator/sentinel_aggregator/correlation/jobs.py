"""Decides whether a job that failed on many nodes failed because of a node, itself, or something unknown."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from sentinel_aggregator.fleet.coverage import POLL_LAG, why_unwatched
from sentinel_aggregator.fleet.view import SILENT, FleetView, JobId
from sentinel_shared.durations import seconds, spoken
from sentinel_shared.findings import Statement
from sentinel_shared.hostlist import compress
from sentinel_shared.incidents import FleetFinding, Incident, Judgement, Kind, Suspect
from sentinel_shared.terminal import counted
from sentinel_shared.vocabulary import Action, Blame, Source, ends_jobs

RULE = "job-failure"
MAX_SUSPECTS = 20
MAX_UNSEEN = 1000

_JOB_ACTIONS = (Action.RESTART_JOB, Action.CHECK_APPLICATION)
LINK_CLASSES = ("network_port", "link_errors", "nvlink_failure", "switch_port_failure")
_UNKNOWN = Judgement(Action.NEEDS_HUMAN_REVIEW, False, Blame.UNKNOWN, 0, Source.RULE, RULE)


def failed_job(fleet: FleetView, member: FleetFinding) -> str | None:
    """Returns the job's id if the finding shows only that a job failed, and otherwise None."""
    verdict, jobs = member.judgement, member.workloads
    if member.from_job and len(jobs) == 1 and not verdict.drain:
        return jobs[0]
    if len(jobs) != 1 or verdict.drain or verdict.blame is Blame.HARDWARE:
        return None
    only_job_failed = (
        verdict.action in _JOB_ACTIONS or member.failure_class in fleet.rules.job_failure.classes
    )
    return jobs[0] if only_job_failed else None


def incident_of(fleet: FleetView, member: FleetFinding, job: str) -> Incident | None:
    span = seconds(fleet.rules.job_failure.span)
    for other in reversed(fleet.of_job.get((fleet.scope(member.origin, member.node), job), {}).values()):
        if abs(other.at - member.at) <= span and other.finding != member.finding and failed_job(fleet, other):
            return fleet.incidents[other.incident]
    return None


def culprits(fleet: FleetView, job: JobId) -> Iterator[tuple[Incident, FleetFinding]]:
    """Yields each incident of the job that a hardware fault explains, with the earliest such fault."""
    rule = fleet.rules.job_failure
    began: dict[int, float] = defaultdict(lambda: float("inf"))
    faults = []
    for member in fleet.of_job.get(job, {}).values():
        if fleet.incidents[member.incident].kind is Kind.JOB:
            if _could_be_caused_by_node(fleet, member):
                began[member.incident] = min(began[member.incident], member.at)
        elif _ends_jobs(member):
            faults.append(member)
    for number, first in began.items():
        before = [
            one for one in faults if first - seconds(rule.span) <= one.at <= first + seconds(rule.tolerance)
        ]
        if before:
            yield fleet.incidents[number], min(before, key=lambda fault: fault.at)


def name_culprit(incident: Incident, own: list[FleetFinding], bystanders: list[FleetFinding]) -> Incident:
    jobs = {member.workloads[0] for member in bystanders}
    culprit = min(
        (member for member in own if not jobs.isdisjoint(member.job_ids)),
        key=lambda one: one.at,
        default=own[0],
    )
    lead = spoken(min(member.at for member in bystanders) - culprit.at)
    others = {member.node for member in bystanders} - {culprit.node}
    text = (
        f"{culprit.node} had this fault {lead} before the first error of job "
        f"{', '.join(sorted(jobs)[:5])}, so it is the culprit."
    )
    if others:
        text += (
            f" The job's {counted(len(others), 'other node')} with errors need nothing; run the job again."
        )
    return replace(
        incident, culprit=culprit.node, statements=(*incident.statements, Statement(text, Source.RULE, RULE))
    )


def assess(fleet: FleetView, incident: Incident, members: list[FleetFinding]) -> Incident:
    """Gives the verdict on a job's failure that has no culprit node. The verdict never drains."""
    job = incident.subject or ""
    name = next((pod.text for one in members for pod in one.pods if pod.job == job), job)
    suspects = tuple(_suspects(fleet, incident, job))
    unseen = tuple(_unwatched_nodes(fleet, incident, job))
    if incident.node_count < fleet.rules.job_failure.review_from and not suspects:
        return replace(incident, title=f"{incident.title}, in job {name}", suspects=(), unseen=unseen)
    own = [
        member
        for member in members
        if member.judgement.blame is Blame.APPLICATION
        or (member.from_job and member.judgement.blame is not Blame.UNKNOWN)
    ]
    if own:
        first = min(own, key=lambda member: (member.judgement.blame is not Blame.HARDWARE, member.at))
        text = (
            f"The job has faults of its own, first on {first.node} "
            f"({first.title}), and no hardware fault came before them."
            if first.judgement.blame is Blame.APPLICATION
            else f"The job's output points to {first.node} first ({first.title}). No node confirms it."
        )
        incident = replace(
            incident, judgement=first.judgement, node=first.node, finding=first.finding, device=first.device
        )
    else:
        text = (
            "Nothing shows a fault of the job's own, and no node that we can see had a "
            "hardware fault first. Cancelling a job looks the same."
        )
        incident = replace(incident, judgement=_UNKNOWN)
    if suspects:
        text += f" The first suspect is {suspects[0].node}: {suspects[0].why}."
    if unseen:
        text += f" We could not see {compress(unseen[:50])}."
    title = f"Job {name} failed on {counted(incident.node_count, 'node')}"
    return replace(
        incident,
        title=title,
        suspects=suspects,
        unseen=unseen,
        statements=(Statement(text, Source.RULE, RULE),),
    )


def _ends_jobs(member: FleetFinding) -> bool:
    verdict = member.judgement
    return not member.from_job and ends_jobs(
        member.failure_class, verdict.action, verdict.drain, verdict.blame
    )


def _could_be_caused_by_node(fleet: FleetView, member: FleetFinding) -> bool:
    """Whether a node's fault could have caused this error. A mistake in a job's options has no such cause."""
    return not member.from_job or bool(fleet.rules.book.causes_of(member.failure_class))


def _nodes(fleet: FleetView, incident: Incident, job: str) -> list[str]:
    since = incident.began - seconds(fleet.rules.job_failure.span)
    seen = fleet.job_nodes.get(((incident.origin, incident.cluster), job), {})
    return sorted(node for node, last in seen.items() if last >= since)


def _suspects(fleet: FleetView, incident: Incident, job: str) -> list[Suspect]:
    """Ranks suspects: silence first, then a reboot, a lost link and any other fault; then by time."""
    rule, first = fleet.rules.job_failure, incident.began
    earliest, latest = first - seconds(rule.span), first + seconds(rule.tolerance)
    found: list[tuple[int, float, str, str]] = []
    for node in _nodes(fleet, incident, job):
        record = fleet.nodes[incident.origin, node]
        # A node boots minutes after it went down, so also check when it was last heard before the boot.
        if (
            record.booted
            and earliest <= record.booted <= first + seconds(rule.span)
            and record.last_boot_heard
            and earliest <= record.last_boot_heard <= latest
        ):
            found.append((1, record.last_boot_heard, node, "it rebooted"))
        for member in fleet.on_node.get((incident.origin, node), {}).values():
            if (
                not earliest <= member.at <= latest + POLL_LAG * (member.failure_class != SILENT)
                or member.incident == incident.id
            ):
                continue
            if member.failure_class == SILENT:
                found.append((0, member.at, node, "it went silent"))
            elif member.failure_class in LINK_CLASSES:
                found.append((2, member.at, node, f"it lost a link ({member.title})"))
            elif member.judgement.drain and not member.by_person:
                found.append((3, member.at, node, f"it had a fault ({member.title})"))
    ranked: dict[str, Suspect] = {}
    for _, at, node, what in sorted(found):
        when = f"{spoken(abs(first - at))} {'before' if at <= first else 'after'}"
        ranked.setdefault(node, Suspect(node, f"{what}, about {when} the job's first error"))
    # Keep earlier suspects, because the job's list of nodes is forgotten after a while and at a restart.
    kept = [suspect for suspect in incident.suspects if suspect.node not in ranked]
    return [*ranked.values(), *kept][:MAX_SUSPECTS]


def _unwatched_nodes(fleet: FleetView, incident: Incident, job: str) -> list[str]:
    """The job's nodes that were unwatched at any time since the failure, until the rule's span has passed."""
    recent = fleet.now <= incident.latest + seconds(fleet.rules.job_failure.span)
    nodes = _nodes(fleet, incident, job) if recent else []
    unwatched = (node for node in nodes if why_unwatched(fleet.nodes[incident.origin, node], fleet.now))
    return sorted({*incident.unseen, *unwatched})[:MAX_UNSEEN]
