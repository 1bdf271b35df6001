"""The API's records as plain text for a terminal."""

import time
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from sentinel_shared import api
from sentinel_shared.clearance import Waiting
from sentinel_shared.describe import cited, describe, headline, labelled, labelled_each
from sentinel_shared.durations import spoken, utc
from sentinel_shared.health import named_gaps
from sentinel_shared.heartbeat import SourceState
from sentinel_shared.hostlist import compress
from sentinel_shared.incidents import ACTIVE, Change, FleetFinding, Incident, Kind
from sentinel_shared.knowledge import Advice
from sentinel_shared.node_types import Odd
from sentinel_shared.nodes import Maintenance
from sentinel_shared.repair import Attempt
from sentinel_shared.rmas import Rma
from sentinel_shared.run_views import Tested
from sentinel_shared.terminal import aligned, counted, cut, table
from sentinel_shared.vocabulary import Origin
from sentinel_shared.why import RepeatSuspect

MORE = "... and more; use --limit, or a filter"
_LISTED = 20
_NOT_BACK = "which starts when the node is back in service"


def mark(origin: Origin) -> str:
    return "" if origin is Origin.LIVE else f"[{origin.upper()}] "


def _ago(then: float | None) -> str:
    return spoken(time.time() - then) if then else "-"


def _paged(header: list[str], rows: list[list[str]], page: api.Page[api.T]) -> list[str]:
    lines = table(header, rows)
    if lines and page.next is not None:
        count = f"{page.total - len(page.items):,} " if page.total else ""
        lines.append(f"... and {count}more; use --limit, or a filter")
    return lines


def section(title: str, lines: Sequence[str]) -> Iterator[str]:
    if lines:
        yield from ("", title, *(f"  {line}" for line in lines))


def incidents(page: api.Page[Incident]) -> list[str]:
    rows = [
        [
            str(one.id),
            _ago(one.began),
            one.state
            + (
                f", snoozed until {utc(one.snoozed_until)[:16]} UTC"
                if one.snoozed_until and not one.closing
                else ""
            )
            + ", in maintenance" * one.in_maintenance
            + (f", with {cut(one.assignee, 20)}" if one.assignee and one.state in ACTIVE else "")
            + ", once back in service" * (one.state == "probation" and not one.probation_until),
            one.judgement.action,
            "drain" if one.judgement.drain and not one.closing else "",
            cut(one.nodes, 30)
            + f" and {counted(one.bystander_count, 'bystander')}" * bool(one.bystander_count),
            mark(one.origin) + cut(one.title, 70),
        ]
        for one in page.items
    ]
    return _paged(["ID", "AGE", "STATE", "ACTION", "", "NODES", "WHAT"], rows, page)


def declined(one: Attempt) -> str:
    if not one.declined:
        return ""
    verb = "Cancelled" if one.out else "Rejected"
    return f"{verb} by {one.declined.by}, {utc(one.declined.at or 0)}: {one.declined.text}"


def attempts(page: api.Page[Attempt]) -> list[str]:
    rows = [
        [
            str(one.id),
            _ago(one.proposed),
            one.node,
            one.action,
            str(one.incident),
            one.status,
            one.approved_by or "-",
            mark(one.origin) + cut(one.outcome or declined(one) or one.why or one.stage, 100),
        ]
        for one in page.items
    ]
    header = ["ID", "AGE", "NODE", "ACTION", "INCIDENT", "STATUS", "APPROVED BY", "WHERE IT STANDS"]
    return _paged(header, rows, page)


def nodes(page: api.Page[api.NodeRow]) -> list[str]:
    rows = [
        [
            one.name,
            one.state or one.absence or "no agent",
            _ago(one.since if one.state else None),
            _ago(one.out_since),
            one.labels.get("rack", "-"),
            str(one.gpus or "-"),
            one.driver or "-",
            str(one.incident or "-"),
            mark(one.origin) + cut(one.why or named_gaps(one.not_measured), 70),
        ]
        for one in page.items
    ]
    return _paged(
        ["NODE", "STATE", "FOR", "OUT FOR", "RACK", "GPUS", "DRIVER", "INCIDENT", "WHY"], rows, page
    )


def odd_ones(listed: Sequence[Odd]) -> list[str]:
    rows = [[cut(one.nodes, 40), one.has, one.expected, one.outcome] for one in listed]
    return table(["NODES", "HAVE", "BUT", "OUTCOME"], rows)


def fleet(summary: api.FleetSummary, narrowed: bool = False) -> Iterator[str]:
    for part in summary.parts:
        if part.state is not SourceState.OK:
            state = "not working" if part.state is SourceState.BLIND else part.state
            detail = part.detail or ""
            yield f"The aggregator's {part.name} is {state}. {detail[:1].upper()}{detail[1:]}"
    if summary.never_seen:
        names = cut(summary.never_seen_nodes, 200)
        yield f"Expected, but never seen: {names} (sentinel nodes --state never_seen)"
    if not summary.origins:
        yield "No node has reported yet. To add one:"
        yield "  here:     sentinel-aggregator tokens create > token"
        yield "  on it:    sudo sentinel-agent enroll --token-file token"
        yield "Or send a saved log: sentinel-agent scan --send FILE"
        return
    states = ", ".join(f"{count:,} {state}" for state, count in summary.states.items() if count)
    yield f"{mark(summary.origin)}Nodes: {states or 'none with an agent or an open finding'}"
    if gaps := ", ".join(f"{part.label} on {count:,}" for part, count in summary.not_measured.items()):
        yield f"{mark(summary.origin)}Not measured on healthy nodes: {gaps}"
    if summary.gpus:
        lost = (
            f"{summary.gpu_hours_lost_day:,.0f} GPU-hours lost in 24 h, "
            f"{summary.gpu_hours_lost_month:,.0f} in 30 d"
        )
        yield f"{mark(summary.origin)}GPUs: {summary.gpus_available:,} of {summary.gpus:,} available; {lost}"
    calm = "Nothing." if summary.verdict.startswith("Nothing") else f"No incident, but {summary.verdict}."
    calm = "No open incident matches. Without a filter, this shows the whole fleet." if narrowed else calm
    asking = [f"An approval waits: sentinel review {number}" for number in summary.approvals[:_LISTED]]
    asking += ["... and more; see `sentinel attempts`"] * bool(summary.approvals[_LISTED:])
    yield from section("Needs a person now", [*incidents(summary.needs_person), *asking] or [calm])
    yield from section("Also unfinished", incidents(summary.others))
    yield from section("Waiting for tests", waiting(summary.waiting))
    yield from section("Suspects", suspects(summary.suspects))
    yield from section("Odd ones out", odd_ones(summary.odd))
    yield from section("Patterns", [cited(one.statement) for one in summary.patterns])
    drift = [
        f"{one.cluster}: {one.what} {one.value} on {cut(one.nodes, 60)}; most have {one.usual}"
        for one in summary.drift
    ]
    yield from section("Drift", drift)


def waiting(listed: Sequence[Waiting]) -> list[str]:
    rows = [
        [
            cut(one.nodes, 40),
            one.wait.purpose,
            _ago(one.wait.since),
            mark(one.origin) + "Needs a person. " * one.wait.needs_person + one.wait.text,
        ]
        for one in listed
    ]
    return table(["NODES", "FOR", "AGE", "WHERE IT STANDS"], rows)


def suspects(listed: Sequence[RepeatSuspect]) -> list[str]:
    return [
        f"{mark(one.origin)}{one.node}: {one.why}; {', '.join(one.jobs[:5])} [rule repeat-suspect]"
        + f" {one.test}" * bool(one.test)
        for one in listed
    ]


def incident(detail: api.IncidentDetail, added: Sequence[str] = ()) -> Iterator[str]:
    """`added` holds the lines from the graph and the model."""
    one = detail.incident
    yield f"{mark(one.origin)}Incident {one.id}: {one.title}"
    facts = [
        one.state,
        one.merged_into and f"into incident {one.merged_into}",
        one.assignee and f"with {one.assignee}",
        one.snoozed_until and f"snoozed until {utc(one.snoozed_until)}",
        one.state == "probation"
        and (f"until {utc(one.probation_until)}" if one.probation_until else _NOT_BACK),
        one.relapse_of and f"a relapse of incident {one.relapse_of}",
        detail.in_maintenance and "in maintenance",
    ]
    yield from labelled("State", ", ".join(str(fact) for fact in facts if fact))
    yield from labelled_each(
        "Notes", (f"{note.by}, {utc(note.at)}: {note.text}" for note in detail.notes[-_LISTED:])
    )
    reach = {
        "Cluster": one.cluster,
        "Culprit": one.culprit,
        "Nodes": detail.affected if one.node_count > 1 or one.kind is not Kind.NODE else "",
        "Bystander": detail.bystanders,
        "Jobs": ", ".join(detail.named_jobs),
        "Suspects": "; ".join(f"{suspect.node} ({suspect.why})" for suspect in one.suspects),
        "Not seen": compress(one.unseen),
    }
    yield from (line for label, text in reach.items() if text for line in labelled(label, text))
    if detail.window and detail.verdict:
        yield from describe(replace(detail.window.finding, verdict=detail.verdict))
    for proposal in one.proposals if one.state in ACTIVE else ():
        sure = f"{proposal.action}, confidence {proposal.confidence:.2f}"
        yield from labelled("Proposed", f"{sure}: {cited(proposal.statement)}")
        yield from labelled("", f"To make it the verdict: sentinel approve {one.id} {proposal.action}")
        yield from labelled("", f"To say no: sentinel reject {one.id} {proposal.action} --reason WHY")
    for rejection in one.rejected:
        said = f"{rejection.action}, by {rejection.by}, {utc(rejection.at)}: {rejection.reason}"
        yield from labelled("Rejected", said)
    yield from added
    yield from section("Attempts", attempts(api.Page(detail.attempts[:_LISTED], None)))
    if any(attempt.out and not attempt.by_person for attempt in detail.attempts):
        yield "  Automation has drained it. If you drain or resume it yourself, it is yours to return."
    for action in sorted({attempt.action for attempt in detail.attempts if attempt.awaits_approval}):
        yield f"  To see it and go ahead: sentinel approve {one.id} {action}"
        yield f"  To say no: sentinel reject {one.id} {action} --reason WHY"
    if len(detail.findings.items) > 1:
        shown = faults(detail.findings.items[:_LISTED])
        rest = (detail.findings.total or 0) - _LISTED
        yield from section(
            "Findings, each with its own verdict", [*shown, *[f"... and {rest:,} more"] * (rest > 0)]
        )
    yield from section("RMAs", rmas(detail.rmas))
    yield from section("Timeline", timeline(detail.timeline[-_LISTED:]))


def advice(given: Advice) -> list[str]:
    """A summary for `sentinel show`. `sentinel kb advice` shows the records behind it."""
    return labelled_each("Cases", map(cited, given.statements))


def faults(members: Sequence[FleetFinding]) -> list[str]:
    return aligned(
        [
            [
                utc(one.at),
                one.node,
                one.device or "-",
                headline(one.judgement.action, one.judgement.drain),
                "ended" if one.closing else "open",
                one.title,
            ]
            for one in members
        ]
    )


def rmas(listed: Sequence[Rma]) -> list[str]:
    rows = [
        [
            f"{mark(one.origin)}{one.id}",
            one.state,
            spoken(one.age(time.time())),
            one.node,
            one.what,
            one.old.serial or one.old.identity or "-",
            (one.new and (one.new.serial or one.new.identity)) or "-",
            one.vendor_number or "-",
            f"Came back in {one.came_back.node}" if one.came_back else one.next_step,
        ]
        for one in listed
    ]
    return table(["RMA", "STATE", "AGE", "NODE", "PART", "OLD", "NEW", "VENDOR'S NUMBER", "NEXT"], rows)


def timeline(changes: Sequence[Change]) -> list[str]:
    return aligned(
        [[utc(one.at), f"[{' '.join(filter(None, [one.source, one.by]))}]", one.text] for one in changes]
    )


def maintenance(windows: Sequence[Maintenance]) -> list[str]:
    rows = [
        [
            str(one.id),
            utc(one.start),
            utc(one.end),
            compress(one.nodes),
            one.by,
            mark(one.origin) + one.reason,
        ]
        for one in windows
    ]
    return table(["ID", "FROM", "UNTIL", "NODES", "BY", "REASON"], rows)


def node(detail: api.NodeDetail) -> Iterator[str]:
    row, beat = detail.row, detail.record.heartbeat
    state = (
        "retired"
        if detail.record.retired
        else row.state or ("never seen" if row.absence == "never seen" else "known only from saved logs")
    )
    why = row.why or named_gaps(row.not_measured)
    yield f"{mark(row.origin)}{row.name}: {state}" + (f" ({why})" if why else "")
    yield from labelled(
        "Labels",
        " ".join(f"{name}={value}" for name, value in {"cluster": row.cluster, **row.labels}.items()),
    )
    if row.out and row.out_since:
        yield from labelled("Out", f"since {utc(row.out_since)}; now: {row.out.label}")
    if (held := detail.record.acceptance) and held.ended:
        yield from labelled("Burn-in", f"{utc(held.ended)}: {held.outcome}")
    if beat:
        heard = f"heard {_ago(row.heard)} ago" if row.heard else "not heard since the aggregator started"
        yield from labelled(
            "Agent",
            f"{beat.agent_version}, rules {beat.rules_hash}; {heard}; clock "
            f"{-detail.record.clock_offset:+z.1f} s",
        )
        yield from labelled(
            "Spool",
            f"{beat.backlog:,} waiting, {beat.dropped:,} dropped; "
            f"{counted(beat.rejected, 'record')} rejected",
        )
        yield from labelled("Jobs", ", ".join(detail.record.named_jobs))
        hit = dict.fromkeys(pod.text for one in detail.faults if not one.closing for pod in one.pods)
        yield from labelled_each("Pods hit", list(hit)[:_LISTED])
        if health := detail.record.health:
            yield from labelled("Health", health.condition.replace("_", " "))
            parts = [[one.part.label, one.condition.label, cut(one.why, 100)] for one in detail.parts]
            yield from section("Parts", aligned(parts))
            doubts = dict.fromkeys((one.condition.label, one.text, one.rule or "") for one in health.doubts)
            yield from section("Why it is not clean", aligned([list(one) for one in doubts]))
        absent = [[gpu.device, gpu.uuid or "-", gpu.serial or "-"] for gpu in detail.record.absent.values()]
        yield from section("GPUs that it had, and are not seen now", aligned(absent))
        yield from section("Sources", aligned([[one.name, one.state, one.detail] for one in beat.sources]))
        facts = [[name, text] for name, text in beat.facts.items() if " " not in name]
        yield from section("What it has", aligned(facts))
        gpus = [[gpu.device, gpu.model or "-", gpu.uuid or "-", gpu.serial or "-"] for gpu in beat.gpus]
        yield from section(f"GPUs (driver {beat.driver or 'not known'})", aligned(gpus))
    yield from section("Suspect", suspects([detail.suspect] if detail.suspect else []))
    yield from section("Watch list", watch_list([detail.watched] if detail.watched else []))
    yield from section("RMAs", rmas(detail.rmas[:_LISTED]))
    yield from section("Maintenance", maintenance(detail.maintenance))
    yield from section("Incidents", incidents(api.Page(detail.incidents[:_LISTED], None)))
    yield from section("Attempts", attempts(api.Page(detail.attempts[:_LISTED], None)))
    yield from section("Tests", _tests(detail.tests[:_LISTED]))
    yield from section("Timeline", timeline(detail.timeline[:_LISTED][::-1]))


def gpu(detail: api.GpuDetail) -> Iterator[str]:
    one = detail.gpu
    yield f"{mark(detail.origin)}{one.model or 'GPU'} {one.uuid}, serial {one.serial or 'not known'}"
    for twin in detail.twins:
        other = f"{twin.gpu.uuid or 'a GPU'} at {twin.gpu.device}"
        yield f"Same serial: {other}, with {counted(twin.faults, 'fault')}"
    slot = f"{detail.node or detail.last_node} {one.device}" + ", where it no longer answers" * detail.absent
    yield f"In {slot}" if detail.node else f"No longer fitted; it was in {slot}"
    yield from section("RMAs", rmas(detail.rmas))
    if detail.speed:
        yield f"Speed: {detail.speed.summary}"
        yield from section("Changes of speed, newest first", detail.speed.events)
    yield from section("Its faults, in any slot", faults(detail.faults) or ["None."])
    yield from section("What else it logged, which called for no repair", faults(detail.events))
    yield from section("Faults of other GPUs in this slot", faults(detail.slot_faults))
    yield from section("Its tests, in any slot", _tests(detail.tests[:_LISTED]))
    yield from section("Moves", timeline(detail.timeline[::-1]))


def _tests(listed: Sequence[Tested]) -> list[str]:
    rows = [
        [
            str(one.run),
            utc(one.at),
            one.suite,
            f"{one.node} {one.device or ''}",
            one.outcome,
            cut(one.text, 100),
        ]
        for one in listed
    ]
    return table(["RUN", "WHEN", "SUITE", "WHERE", "OUTCOME", "WHY"], rows)


def watch_list(watched: Sequence[api.Watched]) -> list[str]:
    rows = [
        [one.node, f"{one.score:.2f}", str(one.episodes), _ago(one.last), ", ".join(one.classes)]
        for one in watched
    ]
    return table(["NODE", "SCORE", "EPISODES", "LAST", "CLASSES"], rows)


def trends(found: api.Trends) -> Iterator[str]:
    yield f"{mark(found.origin)}{counted(found.faults, 'fault')} since {utc(found.since)}"
    if found.others:
        others = ", ".join(f"{one.faults:,} where {one.name}" for one in found.others)
        yield f"A fault is an incident that called for work on a node. The other incidents: {others}."
    for title, tallies in {
        "class": found.by_class,
        "model": found.by_model,
        "driver": found.by_driver,
        "rack": found.by_rack,
    }.items():
        rows = [
            [one.name, f"{one.faults:,}", f"on {counted(one.nodes, 'node')}" if one.nodes else ""]
            for one in tallies[:_LISTED]
        ]
        rest = [f"... and {len(tallies) - _LISTED:,} more; --json has them all"] * (len(tallies) > _LISTED)
        yield from section(f"By {title}", [*aligned(rows), *rest])
    repairs = [
        [
            one.failure_class,
            f"{one.repaired} repaired",
            f"median {one.median_hours} h",
            f"9 in 10 within {one.p90_hours} h",
        ]
        for one in found.time_to_repair
    ]
    yield from section("Time to repair", aligned(repairs))
    yield from section("Patterns", [cited(one.statement) for one in found.patterns])
    yield from section("Watch list (history alone never drains)", watch_list(found.watch_list))


def handover(shift: api.Handover) -> Iterator[str]:
    yield (
        f"{mark(shift.origin)}Since {utc(shift.since)}: {counted(shift.began.total or 0, 'incident')} "
        f"began, and {shift.ended.total or 0:,} ended."
    )
    drained = f": {shift.out.total or 0:,}, of which {shift.drained:,} known to be drained in the scheduler"
    yield from section("To know first", [one.text for one in shift.reminders])
    yield from section("Waiting for you", incidents(shift.waiting) or ["Nothing."])
    yield from section(f"Nodes that are out{drained * bool(shift.out.total)}", nodes(shift.out) or ["None."])
    yield from section("Began", incidents(shift.began))
    yield from section("Ended", incidents(shift.ended))
    notes = [
        [utc(one.at), f"incident {one.incident}", one.by or "", mark(one.origin or Origin.LIVE) + one.text]
        for one in shift.notes
    ]
    earlier = shift.notes_total - len(notes)
    yield from section(
        "What people did", [*[f"... {earlier:,} earlier; use --limit"] * (earlier > 0), *aligned(notes)]
    )
    yield from section("Maintenance", maintenance(shift.maintenance))
