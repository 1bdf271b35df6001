"""Says what a site command's ending means: it worked, it found that the hardware fails, or neither."""

import re

from msgspec.structs import replace

from sentinel_aggregator.config.clusters import FIELD, Command, CommandSettings, Diagnostics, Reset
from sentinel_aggregator.repair.commands import MAX_PARSED, CommandResult
from sentinel_shared.repair import Stage, StepRecord
from sentinel_shared.results.registry import parser_named
from sentinel_shared.results.summary import RunSummary, summarize

_DCGMI = re.compile(r"\bdcgmi\s+diag\b")


def judged(deed: StepRecord, ran: CommandResult, commands: CommandSettings) -> StepRecord:
    """The deed, with all that its command's ending says."""
    output = "\n".join(filter(None, [ran.output, ran.errors]))
    deed = replace(deed, status=ran.status, size=ran.size, output=output)
    if ran.status is None:
        how = ran.trouble or "how the command ended is not known"
        return replace(deed, ok=False if ran.trouble else None, text=f"{deed.text}: {how}.")
    how = f"exit status {ran.status}" if ran.status else "done"
    if deed.stage is Stage.DIAGNOSE and (run := _parsed(deed, ran, commands.diagnostics)):
        how = f"no test failed, but it ended with {how}" if run.passed and ran.status else run.text
        return replace(
            deed,
            ok=run.passed and not ran.status,
            convicts=run.convicts,
            text=f"{deed.text}: {how}.",
            output=run.details or output,
        )
    convicts = ran.status in _fails_with(deed, commands)
    return replace(deed, ok=not ran.status, convicts=convicts, text=f"{deed.text}: {how}.")


def _parsed(deed: StepRecord, ran: CommandResult, settings: Diagnostics | None) -> RunSummary | None:
    """Returns None if the exit status decides: no parser is named, and the command is not DCGM's."""
    name = getattr(settings, "parser", None)
    if name and ran.size > MAX_PARSED:
        return RunSummary(f"it printed more than {MAX_PARSED >> 20} MiB, which is too much to parse")
    parse = parser_named(name or "dcgm")
    try:
        results = parse(ran.whole or ran.output)
    except Exception as error:  # a parser's bug must not stall the attempt, or pass the node
        return RunSummary(f"the parser {name or 'dcgm'} cannot read its output ({type(error).__name__})")
    if results is not None:
        return summarize(results)
    if _DCGMI.search(" ".join(deed.command)):
        return RunSummary(
            f"exit status {ran.status}, with no JSON report to judge by (`dcgmi diag` needs -j)"
        )
    return (
        RunSummary(f"exit status {ran.status}, with no report that the parser {name} can read")
        if name
        else None
    )


def _fails_with(deed: StepRecord, commands: CommandSettings) -> frozenset[int]:
    """Of the command that ran. If the settings have changed since, no status convicts."""
    testing = {Stage.RESET: (commands.reset, commands.reset_all), Stage.DIAGNOSE: (commands.diagnostics,)}
    named = (one for one in testing.get(deed.stage, ()) if isinstance(one, Reset | Diagnostics))
    ran = [one.fails_with for one in named if _is_from(deed.command, one)]
    return frozenset.intersection(*ran) if ran else frozenset()


def _is_from(words: tuple[str, ...], command: Command) -> bool:
    patterns = [r"\S+".join(map(re.escape, FIELD.split(one)[::2])) for one in command.run]
    return len(words) == len(patterns) and all(map(re.fullmatch, patterns, words))
