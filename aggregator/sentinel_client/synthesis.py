"""`sentinel model`: what the model made of an incident, and the record of every call."""

from argparse import Namespace
from collections.abc import Iterator

from sentinel_client.connection import Connection
from sentinel_client.options import add, report
from sentinel_shared.api import Page
from sentinel_shared.describe import labelled
from sentinel_shared.durations import utc
from sentinel_shared.synthesis import Latest, Synthesis
from sentinel_shared.terminal import Commands, aligned, printable
from sentinel_shared.vocabulary import Origin


def add_commands(commands: Commands) -> None:
    model = commands.group("model", "what the model says, and its audit trail")
    add(model, "show", "its last word on an incident", _show).add_argument("incident", type=int)
    calls = add(model, "calls", "list calls to it, newest first", _calls)
    calls.add_argument("--incident", type=int)
    calls.add_argument("--limit", type=int, default=20)
    add(model, "audit", "one call's exact prompt and reply", _audit).add_argument("call", type=int)


def fetch(connection: Connection, incident: int) -> Latest:
    return connection.get(Latest, f"/incidents/{incident}/synthesis")


def view(latest: Latest) -> Iterator[str]:
    """In the layout of `sentinel show`."""
    if one := latest.synthesis:
        yield from labelled("Model", f"{_mark(one)}{one.why} [model {one.model}; call {one.id}]")
        if answer := one.answer:
            yield from labelled("Summary", f"{answer.summary} [model]")
            yield from labelled("Cause", f"{answer.likely_cause} [model]")
            yield from labelled("Suggests", f"{one.action}; confidence {answer.confidence:.2f} [model]")
            for position, check in enumerate(answer.next_checks):
                yield from labelled("" if position else "Check", f"{position + 1}. {check} [model]")
            for position, cited in enumerate(one.cited):
                text = f"{cited.id} {cited.text} [{cited.source or 'quoted'}]"
                yield from labelled("" if position else "Cites", text)
    if latest.note:
        yield from labelled("" if one else "Model", latest.note)


def _mark(one: Synthesis) -> str:
    return "" if one.origin is Origin.LIVE else f"[{one.origin.upper()}] "


def _table(page: Page[Synthesis]) -> list[str]:
    rows = [
        [
            str(one.id),
            utc(one.at),
            f"{_mark(one)}{one.incident}",
            one.result,
            one.action or ", ".join(one.breaches),
            f"{'~' * one.estimated}{one.prompt_tokens:,} + {one.answer_tokens:,}",
            f"{one.seconds:.1f}",
        ]
        for one in page.items
    ]
    return aligned([["CALL", "AT", "INCIDENT", "RESULT", "", "TOKENS", "SECONDS"], *rows]) if rows else []


def _transcript(one: Synthesis) -> Iterator[str]:
    yield from _table(Page([one], None))
    yield f"{one.model}: {one.why}"
    for title, text in (("System", one.prompt.system), ("User", one.prompt.user), ("Reply", one.reply)):
        # The bar keeps a reply from passing for a section of ours.
        yield from ("", title, *(f"  | {printable(line)}" for line in text.split("\n")))


def _show(given: Namespace) -> None:
    report(given, fetch(Connection(given), given.incident), view)


def _calls(given: Namespace) -> None:
    page = Connection(given).pages(Synthesis, "/syntheses", given.limit, incident=given.incident)
    report(given, page, _table)


def _audit(given: Namespace) -> None:
    report(given, Connection(given).get(Synthesis, f"/syntheses/{given.call}"), _transcript)
