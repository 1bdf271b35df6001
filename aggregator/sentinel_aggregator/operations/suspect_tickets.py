"""Keeps a ticket open for each node that several users' jobs fail on, so that on-call hears of it."""

from msgspec.structs import replace

from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.fleet.view import SUSPECT
from sentinel_aggregator.ingest import own_findings
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.queries.suspects import suspects
from sentinel_shared.findings import Statement, Step, Verdict
from sentinel_shared.incidents import Closing
from sentinel_shared.nodes import NodeRecord
from sentinel_shared.observations import Stamp
from sentinel_shared.vocabulary import Action, Blame, Source
from sentinel_shared.why import RepeatSuspect

_RULE = "repeat-suspect"


def review(core: CoreWriter, now: float) -> None:
    listed = {(one.origin, one.node): one for one in suspects(core, now)}
    with core.writing(now) as fleet:
        told = set()
        members = (one for own in fleet.on_node.values() for one in own.values())
        for member in [one for one in members if one.failure_class == SUSPECT]:
            name, closing = (member.origin, member.node), member.closing
            if name not in listed:
                if not closing:
                    ended = Closing(fleet.now, "The node is no longer listed as a suspect.")
                    fleet.put_member(replace(member, closing=ended))
            # Once a person has resolved the ticket, only a later failure opens another.
            elif not closing or (closing.by and closing.at >= listed[name].last):
                told.add(name)
        for name, suspect in listed.items():
            if name not in told and (node := fleet.nodes.get(name)):
                _open(fleet, node, suspect)


def _open(fleet: Fleet, node: NodeRecord, suspect: RepeatSuspect) -> None:
    text = f"By jobs' reports alone, {suspect.why}. That proves no fault, so the node stays in service."
    reason = Statement(text, Source.RULE, _RULE)
    steps = (
        Step("See which jobs failed, and whether automation tests the node.", "sentinel suspects"),
        Step(
            "If it does not, test the node. A pass or a failure settles this.", f"sentinel test {node.name}"
        ),
    )
    verdict = Verdict(
        Action.NEEDS_HUMAN_REVIEW, False, Blame.UNKNOWN, 0.5, Source.RULE, _RULE, (reason,), steps
    )
    title = "Several users' jobs fail on the node"
    name = own_findings.opened(fleet, node, title, SUSPECT, verdict, Stamp(fleet.now))
    # No agent lists this finding, and `raised` keeps the node's heartbeats from closing it for that.
    fleet.put_member(replace(fleet.on_node[node.origin, node.name][name], raised=reason))
