"""Drains and returns nodes for a person. It only records the request, and repair carries that out."""

import shlex
from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from sentinel_aggregator.config.clusters import Cluster
from sentinel_aggregator.fleet.attempt_log import put
from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.fleet.limits import rooms
from sentinel_aggregator.fleet.view import FleetView
from sentinel_aggregator.incidents import lifecycle
from sentinel_aggregator.ingest import own_findings
from sentinel_aggregator.operations.node_actions import known
from sentinel_shared.drains import ASKED, HANDED_BACK, Draining, Returning
from sentinel_shared.errors import Refusal
from sentinel_shared.findings import Statement, Step, Verdict
from sentinel_shared.hostlist import compress
from sentinel_shared.incidents import Closing, FleetFinding, IncidentState
from sentinel_shared.nodes import NodeRecord
from sentinel_shared.observations import Stamp
from sentinel_shared.repair import Mode
from sentinel_shared.secrets.records import masked
from sentinel_shared.vocabulary import REPORTED, REQUESTED, Action, Blame, Origin, Part, Source

MAX_NODES = 2000  # in one request, which ingest waits for

Policies = Mapping[str, Cluster]


def drain(fleet: Fleet, clusters: Policies, by: str, asked: Draining) -> list[NodeRecord]:
    """A node that a person has drained already stays in that incident, which gets the reason as a note."""
    if not (reason := " ".join(asked.reason.split())):
        raise Refusal("say why the nodes are drained, so that the next person knows")
    nodes = _chosen(fleet, asked)
    earlier = {node.name: own for node in nodes if (own := _drain_of(fleet, node))}
    # The report of a fault replaces an earlier drain, with no moment in service between them.
    replaced = [
        earlier.pop(name)
        for name, one in list(earlier.items())
        if asked.faulty not in (None, one.part) or one.judgement.rule == HANDED_BACK
    ]
    new = [node for node in nodes if node.name not in earlier]
    if not asked.beyond_limit:
        _require_room(fleet, clusters, [node for node in new if not (node.drained or _is_held(fleet, node))])
    _hand_over(fleet, clusters, by, nodes, asked)
    lifecycle.end_drains(fleet, replaced, Closing(fleet.now, f"Drained anew: {reason}", by))
    _open(fleet, by, new, reason, asked.faulty, ASKED)
    for incident in map(fleet.incidents.__getitem__, sorted({one.incident for one in earlier.values()})):
        last = fleet.just_said(incident, by)
        if not (last and last.text.endswith(reason)):
            names = compress(name for name, one in earlier.items() if one.incident == incident.id)
            fleet.log("note", f"Also wants {names} drained: {reason}", incident, by)
    return nodes


def bring_back(fleet: Fleet, clusters: Policies, by: str, asked: Returning) -> list[NodeRecord]:
    """Ends people's drains. It never ends a fault that was measured, and a repeated call does nothing."""
    nodes = _chosen(fleet, asked)
    drains = {node.name: own for node in nodes if (own := _drain_of(fleet, node))}
    ours = {name: one for name, one in drains.items() if one.judgement.rule != HANDED_BACK}
    others = [node for node in nodes if node.name not in drains]
    for node in others:
        if fault := next((one for one in fleet.open_on(node.origin, node.name) if one.judgement.drain), None):
            raise Refusal(
                f"a fault keeps {node.name} out ({fault.title}), so nothing was returned; "
                f"repair it, then run `sentinel resolve {fault.incident} --did ACTION`"
            )
    foreign = [node for node in nodes if node.drained and not _is_held(fleet, node)]
    if not asked.take_over and (theirs := [node for node in foreign if node.name not in drains]):
        assert theirs[0].drained
        raise Refusal(
            f"someone else drained {compress(node.name for node in theirs)[:300]} "
            f"({theirs[0].drained.reason}), so nothing was returned; "
            "if that drain is finished with, hand it to us with --take-over"
        )
    _hand_over(fleet, clusters, by, foreign, asked)
    note = " ".join(asked.note.split())
    text = f"Asked for the return{f' after {asked.did}' if asked.did else ''}. {note}".strip()
    lifecycle.end_drains(fleet, ours.values(), Closing(fleet.now, text, by, asked.did))
    if asked.take_over:
        _open(
            fleet,
            by,
            [node for node in foreign if not _drain_of(fleet, node)],
            note or "their work is finished",
            None,
            HANDED_BACK,
        )
    for node in nodes:
        for attempt in fleet.ledger.unfinished(node.origin, node.name):
            if attempt.by_person and attempt.declined:
                put(fleet, replace(attempt, declined=None))
    return nodes


def _chosen(fleet: FleetView, asked: Draining | Returning) -> list[NodeRecord]:
    origin, names = known(fleet, asked.nodes, asked.origin)
    nodes = [fleet.nodes[origin, name] for name in dict.fromkeys(names)]
    if len(nodes) > MAX_NODES:
        raise Refusal(f"one request takes at most {MAX_NODES:,} nodes")
    if origin not in (Origin.LIVE, Origin.SIMULATED):
        raise Refusal(f"{origin} nodes are not in any scheduler")
    if retired := [node.name for node in nodes if node.retired]:
        raise Refusal(f"{compress(retired)[:300]} was retired")
    return nodes


def _drain_of(fleet: FleetView, node: NodeRecord) -> FleetFinding | None:
    return next((one for one in fleet.open_on(node.origin, node.name) if one.by_person), None)


def _is_held(fleet: FleetView, node: NodeRecord) -> bool:
    return any(one.out for one in fleet.ledger.unfinished(node.origin, node.name))


def _require_room(fleet: FleetView, clusters: Policies, nodes: list[NodeRecord]) -> None:
    """Refuses more nodes than may be out at once, because the host list may have a typo."""
    for (origin, cluster), count in Counter((node.origin, node.cluster) for node in nodes).items():
        limit = max(rooms(fleet, origin, cluster, clusters.get(cluster, Cluster()), fleet.now)[0].limit, 1)
        if count > limit:
            raise Refusal(
                f"that is {count:,} nodes, and cluster {cluster} allows {limit:,} out at once, so nothing "
                "was drained; if you mean them all, add --beyond-limit"
            )


def _hand_over(
    fleet: Fleet, clusters: Policies, by: str, nodes: list[NodeRecord], asked: Draining | Returning
) -> None:
    """Checks every node before it changes any."""
    handed = [(node, node.drained) for node in nodes if asked.take_over and node.drained]
    for node, theirs in handed:
        if clusters.get(node.cluster, Cluster()).mode_of_drain(Action.DRAIN_NODE) is Mode.OBSERVE:
            raise Refusal(f"cluster {node.cluster} is only observed, so we cannot take over its drains")
        if asked.seen not in (None, theirs.reason):
            raise Refusal(
                f"the drain of {node.name} has changed since you looked; it is now: {theirs.reason}"
            )
    for node, theirs in handed:
        if not theirs.handed_by:
            fleet.put_node(replace(node, drained=replace(theirs, handed_by=by)))
            fleet.log("handed", f"Handed us the drain that someone else made: {theirs.reason}", node, by)


def _open(fleet: Fleet, by: str, nodes: list[NodeRecord], reason: str, part: Part | None, rule: str) -> None:
    """Opens one incident in each cluster. The person holds it, so that automation repairs nothing there."""
    what = f"Faulty {part.label}, says {by}" if part else f"Drained by {by}"
    what = f"Handed over by {by}" if rule == HANDED_BACK else what
    said = masked(Statement(f"{what}: {reason}", Source.HUMAN, rule))
    blame = {None: Blame.UNKNOWN, Part.SOFTWARE: Blame.HOST_SOFTWARE}.get(part, Blame.HARDWARE)
    opened: dict[int, list[str]] = {}
    for name in [(node.origin, node.name) for node in nodes]:
        steps = (Step("When the work is done, bring it back.", f"sentinel return {shlex.quote(name[1])}"),)
        verdict = Verdict(Action.DRAIN_NODE, True, blame, 1, Source.HUMAN, rule, (said,), steps)
        node, kind = fleet.nodes[name], REPORTED if part else REQUESTED
        finding = own_findings.opened(
            fleet, node, said.text, kind, verdict, Stamp(fleet.now, boot=node.boot), part
        )
        opened.setdefault(fleet.on_node[name][finding].incident, []).append(node.name)
    for number, names in opened.items():
        held = replace(fleet.incidents[number], state=IncidentState.IN_REPAIR, assignee=by, taken=fleet.now)
        verb = "take over and return" if rule == HANDED_BACK else "drain"
        fleet.log("opened", f"Asked to {verb} {compress(names)}: {reason}", fleet.put_incident(held), by)
