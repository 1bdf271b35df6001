"""`sentinel kb preflight`, `boots`, `boot` and `hypotheses`: what the fleet knows about launches."""

from argparse import Namespace
from collections.abc import Iterator

from msgspec.structs import asdict

from sentinel_client.connection import Connection
from sentinel_client.options import add, of_origin, report, showing
from sentinel_client.views import mark
from sentinel_shared.api import Page
from sentinel_shared.describe import labelled
from sentinel_shared.durations import spoken, utc
from sentinel_shared.errors import Refusal
from sentinel_shared.launch import wording
from sentinel_shared.launch.options import format_fix
from sentinel_shared.launch.questions import Hypothesis, Preflight
from sentinel_shared.launch.records import LaunchAttempt, LaunchRecord, LaunchTarget
from sentinel_shared.terminal import Commands, aligned, counted, table


def add_commands(kb: Commands) -> None:
    asking = of_origin(add(kb, "preflight", "what is known about a launch, before it is made", _preflight))
    asking.add_argument("artifact", nargs="?", metavar="MODEL", help="as it is given to vLLM")
    asking.add_argument("--gpu-model", metavar="MODEL", help="its name, or words of it such as H100")
    asking.add_argument("--engine-version", metavar="VERSION", help="vLLM's, such as 0.11.0 or 0.11")
    asking.add_argument("--quantization", help="such as fp8, or none")
    asking.add_argument("--revision", help="a commit, or its beginning")
    asking.add_argument("--family", help="its config's model_type, to see failures of related models")
    asking.add_argument("--provider", metavar="HOST", help="default: huggingface.co")
    asking.add_argument(
        "--option",
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="of the launch: max-model-len=8192",
    )
    asking.add_argument(
        "--part", action="append", default=[], metavar="NAME=VALUE", help="of its execution fingerprint"
    )
    asking.add_argument("--like", type=int, metavar="ID", help="take all that is not given from this launch")
    boots = of_origin(add(kb, "boots", "list the records of launches, newest first", _launches))
    boots.add_argument("artifact", nargs="?", metavar="MODEL")
    one = showing(LaunchRecord, "/boots/{boot}", _detail)
    add(kb, "boot", "one launch: its attempts, trials, cost and memory", one).add_argument("boot", type=int)
    for listing in (
        boots,
        add(kb, "hypotheses", "the model's calls on launches; --json has the prompts", _hypotheses),
    ):
        listing.add_argument("--limit", type=int, default=20)


def _preflight(given: Namespace) -> None:
    connection = Connection(given)
    query = {
        name: value
        for name in (*LaunchTarget.__struct_fields__, "provider", "origin")
        if (value := getattr(given, name))
    }
    # Users give a flag without its dashes, because argparse would take it for an option of this command.
    options = [one if one[:1].isupper() or one[:2] == "--" else f"--{one}" for one in given.option]
    parts = given.part
    if given.like is not None:
        record = connection.get(LaunchRecord, f"/boots/{given.like}")
        launch = record.launch
        named = {name: value for name, value in query.items() if name in launch.execution}
        ranks = next(({"rank": one.rank} for one in launch.profiles if one.rank), {})
        parts = [*(f"{name}={value}" for name, value in (launch.execution | ranks | named).items()), *parts]
        if options:  # changed options invalidate that launch's hashes
            parts = [one for one in parts if not one.startswith(("options=", "engine_config="))]
        options = [*(f"{name}={value}" for name, value in launch.options.items()), *options]
        query = asdict(launch.target) | {"provider": launch.provider, "origin": record.origin} | query
    if not query.get("artifact"):
        raise Refusal("name a model, or a launch with --like")
    known = connection.get(Preflight, "/kb/preflight", option=options, part=parts, **query)
    report(given, known, wording.preflight)


def _launches(given: Namespace) -> None:
    page = Connection(given).pages(
        LaunchRecord, "/boots", given.limit, artifact=given.artifact, origin=given.origin
    )
    report(given, page, _table)


def _hypotheses(given: Namespace) -> None:
    report(given, Connection(given).pages(Hypothesis, "/hypotheses", given.limit), _calls)


def _outcome(attempt: LaunchAttempt) -> str:
    return f"{attempt.ending}: {attempt.failure.name}" if attempt.failure else attempt.ending


def _table(page: Page[LaunchRecord]) -> list[str]:
    rows = [
        [
            f"{mark(one.origin)}{one.id}",
            utc(one.at),
            one.node,
            one.user,
            str(len(one.launch.attempts)),
            _outcome(one.launch.attempts[-1]),
            wording.format_target(one.launch.target),
        ]
        for one in page.items
    ]
    return table(["LAUNCH", "AT", "NODE", "USER", "ATTEMPTS", "LAST", "WHAT"], rows)


def _detail(record: LaunchRecord) -> Iterator[str]:
    launch, cost, layout = record.launch, record.cost, record.launch.topology
    yield f"{mark(record.origin)}Launch {record.id}: {wording.format_target(launch.target)}"
    yield from labelled(
        "By", f"{record.user} on {record.node}, {utc(record.at)}. That user reported the rest."
    )
    yield from labelled("Family", launch.target.family or "not known")
    sizes = f"tensor {layout.tensor}, pipeline {layout.pipeline}, data {layout.data}"
    yield from labelled("Topology", f"{counted(layout.gpus, 'GPU')}: {sizes}")
    yield from labelled("Options", format_fix(launch.options) or "none")
    for place, attempt in enumerate(launch.attempts, 1):
        added = "".join(f", with {format_fix(one.fix)} [{one.source}]" for one in attempt.applied)
        took = (
            f"ready after {spoken(attempt.seconds)}" if attempt.ready else f"after {spoken(attempt.seconds)}"
        )
        yield from labelled(f"Attempt {place}", f"{_outcome(attempt)}; {took}{added}")
        yield from (f"{'':14}| {line}" for line in (attempt.failure.evidence if attempt.failure else ()))
        for way in attempt.unmet:
            yield from labelled("", f"The request was not met: {way}.")
    for trial in record.trials:
        remedy = trial.remedy
        yield from labelled(
            "Trial", f"{format_fix(remedy.fix)} for {remedy.failure} [{remedy.source}]: {trial.result}"
        )
    money = "" if cost.money is None else f", {cost.money:,.2f} {cost.currency}"
    yield from labelled("Cost", f"{spoken(cost.seconds)}, {cost.gpu_hours:.3f} GPU-hours{money}")
    if served := launch.concurrency:
        yield from labelled("Serves", f"{served.requests:g} requests of {served.tokens:,} tokens at once")
    for profile in launch.profiles:
        yield from labelled("Logged", wording.figures(profile))
    yield from ("", *aligned([[f"  {name}", value] for name, value in launch.execution.items()]))


def _calls(page: Page[Hypothesis]) -> Iterator[str]:
    for one in page.items:
        tokens = f"{one.prompt_tokens:,} + {one.answer_tokens:,} tokens, {one.seconds:.1f} s"
        yield f"{mark(one.origin)}{utc(one.at)}  {one.failure}, {wording.format_target(one.target)}"
        yield from labelled("Asked", f"{one.model}, by {one.user} on {one.node}; {tokens}")
        if remedy := one.suggestion.remedy:
            yield from labelled("Proposed", format_fix(remedy.fix))
        yield from labelled("Said", one.suggestion.text)
