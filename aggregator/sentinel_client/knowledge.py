"""`sentinel kb`, which queries past cases, and `sentinel rules`, which manages the rules learnt from them."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import Any

from sentinel_client import knowledge_launches
from sentinel_client import knowledge_views as views
from sentinel_client.approvals import reason_option
from sentinel_client.connection import Connection, segment
from sentinel_client.knowledge_export import write_folder
from sentinel_client.options import add, of_incident, of_origin, report, showing
from sentinel_client.views import mark
from sentinel_shared import api, knowledge
from sentinel_shared.knowledge import Candidate, CandidateState
from sentinel_shared.terminal import Commands, counted

_ALL = 1_000_000


def add_commands(commands: Commands) -> None:
    kb = commands.group("kb", "ask what past cases show")
    together = showing(knowledge.Together, "/kb/together", views.together, _query)
    _about(_on_hardware(add(kb, "together", "what else breaks when this does, and in which order", together)))
    cases = showing(list[knowledge.Case], "/kb/cases", views.cases, _query)
    _about(_in_context(add(kb, "cases", "the cases behind a fix's record", cases))).add_argument(
        "fix", help="such as RESET_GPU"
    )
    breaks = showing(knowledge.Breaks, "/kb/breaks", views.breaks, _query)
    _in_context(add(kb, "breaks", "what breaks on a GPU model with a driver", breaks))
    fixes = showing(knowledge.Fixes, "/kb/fixes", views.fixes, _query)
    priced = _about(_in_context(add(kb, "fixes", "which fix worked, how often, and at what cost", fixes)))
    priced.add_argument("--price", type=float, help="of a GPU-hour (default: the aggregator's setting)")
    similar = showing(list[knowledge.Similar], "/incidents/{incident}/similar", views.similar)
    of_incident(add(kb, "similar", "the past cases most like an incident", similar))
    advice = showing(knowledge.Advice, "/incidents/{incident}/advice", views.advice)
    of_incident(add(kb, "advice", "what past cases say about an incident", advice))
    knowledge_launches.add_commands(kb)

    rules = commands.group("rules", "candidate rules that past cases support")
    of_origin(add(rules, "list", "list candidates and accepted rules", _list))
    add(rules, "explain", "one candidate: its record, proofs and file", _explain).add_argument("id")
    check = add(rules, "check", "check that it loads and still holds; exits 1 if not", _check)
    check.add_argument("id", nargs="?", help="default: all that are proposed or accepted")
    for name, summary in (
        ("accept", "put it in the rule folder"),
        ("retire", "take it out of the rule folder"),
    ):
        decide = add(rules, name, summary, partial(_decide, name))
        decide.add_argument("id")
        decide.add_argument("--note", default="")
    reason_option(add(rules, "reject", "turn it down, with a reason", _reject)).add_argument("id")
    export = of_origin(add(rules, "export", "write the site's rule folder, for the agents", _export))
    export.add_argument("folder", type=Path)


def _about(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("fingerprint", help="such as xid-79, or 79")
    return parser


def _on_hardware(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--gpu-model", metavar="MODEL", help="its name, or words of it such as H100")
    parser.add_argument("--driver", metavar="VERSION", help="such as 570.124.06, or 570")
    return of_origin(parser)


def _in_context(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--model", help="ask about launches of this model, in place of the fleet's faults")
    return _on_hardware(parser)


def _query(given: Namespace) -> dict[str, Any]:
    names = ("origin", "fingerprint", "gpu_model", "driver", "price", "fix")
    model = getattr(given, "model", None)
    return {name: getattr(given, name, None) for name in names} | {"part": model and f"artifact={model}"}


def _path(name: str) -> str:
    return f"/candidates/{segment(name)}"


def _list(given: Namespace) -> None:
    report(given, Connection(given).pages(Candidate, "/candidates", _ALL, **_query(given)), views.candidates)


def _explain(given: Namespace) -> None:
    report(given, Connection(given).get(Candidate, _path(given.id)), views.candidate)


def _check(given: Namespace) -> int:
    connection = Connection(given)
    over = (CandidateState.LAPSED, CandidateState.RETIRED, CandidateState.REJECTED)
    listed = [] if given.id else connection.pages(Candidate, "/candidates", _ALL).items
    names = [given.id] if given.id else [one.id for one in listed if one.state not in over]
    checks = [connection.get(knowledge.CandidateCheck, f"{_path(name)}/check") for name in names]
    report(given, checks, lambda found: (line for one in found for line in views.check(one)))
    return int(any(one.problems for one in checks))


def _decide(route: str, given: Namespace) -> None:
    decided = Connection(given).post(Candidate, f"{_path(given.id)}/{route}", api.Remark(given.note))
    then = "To apply this on agents, copy the output of `sentinel rules export` to them."
    report(given, decided, lambda one: [f"{mark(one.origin)}{one.id} is {one.state}. {then}"])


def _reject(given: Namespace) -> None:
    rejected = Connection(given).post(Candidate, f"{_path(given.id)}/reject", api.Declining(given.reason))
    report(given, rejected, lambda one: [f"{mark(one.origin)}{one.id} is {one.state}."])


def _export(given: Namespace) -> None:
    exported = Connection(given).get(knowledge.RuleFolder, "/rule-folder", **_query(given))
    removed = write_folder(given.folder, exported)
    lines = [
        f"{mark(exported.origin)}Wrote {counted(len(exported.files), 'file')} to {given.folder}. "
        f"Agents that have them report the rule hash {exported.hash}.",
        *(f"Removed {name}." for name in removed),
        *(
            f"{name} is flagged: its fix has failed. Retire it, or accept it again."
            for name in exported.flagged
        ),
    ]
    summary = {"origin": exported.origin, "hash": exported.hash, "flagged": exported.flagged}
    report(given, summary | {"files": sorted(exported.files), "removed": removed}, lambda _: lines)
