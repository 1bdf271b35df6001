"""Builds a run's failure from its reports: the first cause, where it arose, and what followed from it."""

import re
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from sentinel_shared.failures import Consequence, Failure, Spread
from sentinel_shared.output_schema import Role
from sentinel_shared.secrets.text import hide_secrets
from sentinel_shared.vocabulary import Blame
from sentinel_shared.workload.matching import Error, failure_of
from sentinel_shared.workload.ordering import first_cause, is_consequence
from sentinel_shared.workload.ranks import LineOrigin, RankMap, is_address, short_name
from sentinel_shared.workload.reports import Report, moment

MAX_EVIDENCE = 8
MAX_CONSEQUENCES = 8
MAX_SUSPECTS = 16
# Sites name a host's other interfaces so: `gpu-m02-ib0`.
_INTERFACE = re.compile(r"[-.](?:ib|eth|bond|hsn|roce)\d*$")


def conclude(
    reports: list[Report], earlier: list[Report], ranks: RankMap, version: str | None
) -> tuple[Failure, Error] | None:
    """`earlier` are the reports from before the job made progress again. They stand if nothing new failed."""
    root, before = first_cause(reports), first_cause(earlier)
    if before and (root is None or is_consequence(root)):
        root, reports, before = before, earlier + reports, None
    if root is None:
        return None
    others = [one for one in reports if one is not root and one.match.name != root.match.name]
    # How the scheduler ended the job is always shown, however much else went wrong.
    others.sort(key=lambda one: one.match.role is not Role.STOP)
    told = dict.fromkeys(_consequence(one, ranks) for one in others if _is_telling(one))
    spread = _spread(root, others, ranks)
    # A word that was taken for a host could be a token, and names are not masked later.
    spread = replace(
        spread,
        host=spread.host if _is_plain(spread.host or "") else None,
        suspect_hosts=tuple(filter(_is_plain, spread.suspect_hosts)),
        consequences=tuple(told)[:MAX_CONSEQUENCES],
        earlier=before and _title(before),
    )
    return failure_of(root.match, _evidence(root, others), version, spread), root.match.error


def _is_plain(host: str) -> bool:
    return hide_secrets(host) == host


def _evidence(root: Report, others: list[Report]) -> list[str]:
    error = root.match.error
    rest = error.texts[1:4] if error.typed or error.line.prefixed or root.match.role is Role.EXIT else []
    lines = [error.line.raw, *rest, *root.lines.values(), *(one.match.error.line.raw for one in others)]
    # A line can appear both as a continuation and as an error of its own; keep the longer form.
    lines = [one for one in lines if not any(one != other and other.endswith(one) for other in lines)]
    unlike = {re.sub(r"\d+", "", line): line for line in reversed(lines)}
    return [line for line in dict.fromkeys(lines) if line in unlike.values()][:MAX_EVIDENCE]


def _title(report: Report) -> str:
    """A title goes into a rule's statement, so it never quotes the job."""
    rule = report.match.rule
    return (rule.name or rule.id) if rule else "An error that no rule knows"


def _is_telling(report: Report) -> bool:
    return report.match.role is not Role.WRAPPER and not report.match.error.warning


def _consequence(report: Report, ranks: RankMap) -> Consequence:
    rule = report.match.rule
    return Consequence(_title(report), rule.id if rule else None, len(_ranks(report, ranks)))


def _ranks(report: Report, ranks: RankMap) -> set[int]:
    return {rank for origin in report.origins if (rank := ranks.rank_of(origin)) is not None}


def _hosts(report: Report, ranks: RankMap) -> list[str]:
    return _distinct(filter(None, map(ranks.host_of, report.origins)))


def _distinct(hosts: Iterable[str]) -> list[str]:
    firsts: dict[str, str] = {}
    for host in hosts:
        firsts.setdefault(short_name(host), host)
    return list(firsts.values())


def _spread(root: Report, others: list[Report], ranks: RankMap) -> Spread:
    found, hosts = root.match, _hosts(root, ranks)
    spread = Spread(ranks=len(_ranks(root, ranks)), hosts=len(hosts), world=ranks.world)
    if root.named:
        return replace(spread, host=root.named)
    if len(root.gone) == 1:
        return replace(spread, rank=root.gone[0], host=ranks.host_of(LineOrigin(root.gone[0])))
    if root.gone:
        return _with_silent(spread, root.gone[:MAX_SUSPECTS], ranks)
    if root.peers:
        return _at_peer(spread, root, hosts, ranks)
    if found.role is Role.SYMPTOM and found.blame is Blame.UNKNOWN:
        return _at_silent(spread, [root, *(one for one in others if one.match.role is Role.BYSTANDER)], ranks)
    if found.role in (Role.BYSTANDER, Role.STOP) or (found.role is Role.WRAPPER and not found.rule):
        return spread
    if found.rule and found.rule.output and not found.rule.output.reporter:
        return spread
    origin = _origin(root, others, ranks)
    host = ranks.host_of(origin)
    if len(hosts) > 1:
        dated = found.error.first_on_node and moment(found.error) is not None and not root.tied
        if not (dated or found.blame is Blame.HARDWARE):
            # The same error on several hosts points to the job, and not to the one that printed it first.
            return spread
        spread = replace(spread, suspect_hosts=tuple(hosts[:MAX_SUSPECTS]) * (found.blame is Blame.HARDWARE))
    return replace(spread, rank=ranks.rank_of(origin), local_rank=origin.local, task=origin.task, host=host)


def _origin(root: Report, others: list[Report], ranks: RankMap) -> LineOrigin:
    """The process of the error. Where its line does not say, the launcher's account of who exited does."""
    origin = root.match.error.origin
    if ranks.host_of(origin):
        return origin
    if origin.rank is None and (placed := next(filter(ranks.host_of, root.origins), None)):
        return placed
    exits = [one for one in others if one.match.role in (Role.EXIT, Role.WRAPPER)]
    hosts = _distinct(host for one in exits for host in _hosts(one, ranks))
    if len(hosts) != 1:
        return origin
    firsts = [one.match.error.origin for one in exits if one.match.error.first_on_node]
    if origin.rank is None and len(firsts) == 1 and origin.local in (None, firsts[0].local):
        return firsts[0]
    # A launcher that named ranks, and not this one, spoke for another node.
    return origin if origin.rank is not None and firsts else replace(origin, host=hosts[0])


def _at_peer(spread: Spread, root: Report, hosts: list[str], ranks: RankMap) -> Spread:
    """Both ends of a link are suspects, until most of the hosts that complain name the same peer."""
    known = {*hosts, *ranks.hosts().values()}
    accusers: dict[str, set[str]] = defaultdict(set)
    for peer, origin in root.peers:
        names = [peer] if is_address(peer) else [peer, short := short_name(peer), _INTERFACE.sub("", short)]
        name = next((one for one in names if one in known), names[-1])
        if name != "localhost" and not name.startswith("127."):
            accusers[name] |= {ranks.host_of(origin) or name} - {name}
    peers = sorted(accusers, key=lambda name: len(accusers[name]), reverse=True)
    counts = [len(accusers[name]) for name in peers] + [0, 0]
    if counts[0] > 1 and counts[0] >= 2 * counts[1]:
        return replace(spread, host=peers[0])
    # The host that only saw a connection close is a bystander.
    ends = peers if root.match.role is Role.BYSTANDER else list(dict.fromkeys([*peers, *hosts]))
    return replace(spread, suspect_hosts=tuple(ends) if len(ends) <= MAX_SUSPECTS else ())


def _at_silent(spread: Spread, waiting: list[Report], ranks: RankMap) -> Spread:
    """Names the few ranks that did not time out. If many did not, the output is more likely incomplete."""
    heard = set().union(*(_ranks(one, ranks) for one in waiting))
    world = max(ranks.world, max(ranks.hosts(), default=-1) + 1, max(heard, default=-1) + 1)
    if not heard or not 0 < world - len(heard) <= min(max(world // 4, 1), MAX_SUSPECTS):
        return spread
    return _with_silent(spread, tuple(rank for rank in range(world) if rank not in heard), ranks)


def _with_silent(spread: Spread, silent: tuple[int, ...], ranks: RankMap) -> Spread:
    hosts = dict.fromkeys(filter(None, (ranks.host_of(LineOrigin(rank)) for rank in silent)))
    return replace(spread, silent_ranks=silent, suspect_hosts=tuple(hosts))
