"""Lets `scan` read what a node's tools and hardware tests print, alone or among other text."""

from collections import Counter
from collections.abc import Callable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from sentinel_agent.offline.reader import Context, Member, Reader, Summary
from sentinel_agent.offline.snapshots import judge_snapshot
from sentinel_agent.parsers.tools.ibstat import parse_ibstat
from sentinel_agent.parsers.tools.paste import outputs
from sentinel_agent.parsers.tools.smi_query import parse_query
from sentinel_agent.parsers.tools.smi_table import parse_table
from sentinel_agent.parsers.tools.snapshot import Snapshot
from sentinel_agent.triage.results import observation_of
from sentinel_shared.bmc import listings
from sentinel_shared.bmc.sensors import NONE_TURNS, Group
from sentinel_shared.findings import Finding
from sentinel_shared.observations import Notice
from sentinel_shared.results.node_report import FIGURES
from sentinel_shared.results.record import TestOutcome, TestResult
from sentinel_shared.results.registry import PARSERS
from sentinel_shared.secrets.text import hide_secrets
from sentinel_shared.terminal import counted

_MAX_NOTES, _MAX_LISTED = 16, 40
_MISMATCH = "Failed to initialize NVML"


class _Tool(Struct, frozen=True):
    kind: str
    name: str
    parse: Callable[[str], Snapshot | list[TestResult] | None]
    checked: str
    # Text with none of these, which are separated by semicolons, is not given to the parser.
    hints: str


_TOOLS = [
    _Tool(
        "nvidia-smi-query",
        "nvidia-smi -q",
        parse_query,
        "memory errors and repairs, heat, slowdowns, the fabric and lost GPUs, as far as it shows them",
        "NVSMI LOG;<nvidia_smi_log;Product Name;Remapped Rows;Remapping Failure;Retired Pages;Slowdown;"
        "ECC Errors;SRAM ;Recovery Action;Reset Required;CliqueId",
    ),
    _Tool(
        "nvidia-smi",
        "nvidia-smi",
        parse_table,
        "GPUs that do not answer, uncorrected ECC errors and links that are down, as far as it shows them",
        "MiB /;NVIDIA-SMI;ERR!;the device handle;Failed to initialize NVML;No devices were found;Link 0:",
    ),
    _Tool(
        "ibstat",
        "ibstat",
        parse_ibstat,
        "ports that should be up and are not",
        "Port 1:;port 1 status;ibpanic",
    ),
    _Tool(
        "ipmitool",
        "ipmitool",
        listings.parse,
        "faults of fans, supplies, sensors and the event log, as far as it shows them",
        "sserted; RPM;,RPM;degrees C;Volts;| ok;| ns;| discrete;,ok,;Power Supply",
    ),
    _Tool("dcgmi-diag", "dcgmi diag", PARSERS["dcgm"], "failed tests", 'Diagnostic"'),
    _Tool(
        "dcgmi-diag",
        "dcgmi diag",
        PARSERS["dcgm-table"],
        "failed tests",
        "| Pass;| Fail;| Skip;| GPU0:;| Diagnostic;diagnostic for group",
    ),
    _Tool(
        "nccl-tests",
        "nccl-tests",
        PARSERS["nccl-tests"],
        "wrong values",
        "# nThread;# Out of bounds;Test NCCL failure;Test CUDA failure",
    ),
    _Tool(
        "nvbandwidth",
        "nvbandwidth",
        PARSERS["nvbandwidth"],
        "wrong data and slow GPUs",
        "nvbandwidth;GPU(column)",
    ),
    _Tool(
        "gpu-burn",
        "gpu-burn",
        PARSERS["gpu-burn"],
        "wrong results and slow GPUs",
        "proc'd:;Burning for; GPUs:;: FAULTY",
    ),
    _Tool("perftest", "ib_write_bw", PARSERS["ib_write_bw"], "failed transfers", " BW Test;BW average["),
]


class _Run(Struct, frozen=True):
    tool: str
    input: str
    node: str | None
    results: list[TestResult]


class ToolOutput(Reader):
    hints = tuple(hint for tool in _TOOLS for hint in tool.hints.split(";"))

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._runs: list[_Run] = []

    def read_text(self, member: Member, text: str) -> None:
        spaced = text.replace("\xa0", " ")
        tools = [tool for tool in _TOOLS if any(hint in spaced for hint in tool.hints.split(";"))]
        notes: list[str] = []
        losses: list[str] = []
        for output in outputs(text) if tools else ():
            node = output.host or member.node
            log = f"{member.log} ({hide_secrets(output.origin)[:100]})" if output.origin else member.log
            host = f"{output.host}: " * bool(output.host)
            for tool in tools:
                found = tool.parse(output.text)
                if isinstance(found, Snapshot) and (found.devices or found.notes or found.losses):
                    judge_snapshot(self.context.engine, found, member.stamp, node, log)
                    notes += (host + note for note in found.notes)
                    losses += (host + loss for loss in found.losses)
                elif isinstance(found, list):
                    self._judge(found, member, node, log)
                    losses += [f"{host}{tool.name} did not test all that it should"] * self._has_gap(found)
                    self._runs += [_Run(tool.name, member.name, node, list(map(_hidden, found)))] * bool(
                        found
                    )
                else:
                    continue
                member.recognised(tool.kind, f"the output of `{tool.name}`", tool.checked)
        member.problems += list(dict.fromkeys(notes))[:_MAX_NOTES]
        for loss in list(dict.fromkeys(losses))[:_MAX_NOTES]:
            member.cut_short(loss)

    def revise(self, findings: list[Finding]) -> list[Finding]:
        """An error of nvidia-smi is also one that jobs print, and is reported only as the node's."""
        own = {(one.node, one.log) for one in findings if one.verdict.rule == "library-mismatch"}
        return [
            one
            for one in findings
            if not (one.workload and _MISMATCH in one.workload.message and (one.node, one.log) in own)
        ]

    def summary(self) -> Summary | None:
        lines = [line for run in self._runs for line in _described(run)]
        shown = lines[:_MAX_LISTED] + ["More results are in --json."] * (len(lines) > _MAX_LISTED)
        return Summary("results", self._runs, shown) if lines else None

    def _has_gap(self, results: list[TestResult]) -> bool:
        """A test that broke off with no verdict proves nothing. A BMC's listing always has unread sensors."""
        return any(
            one.outcome is TestOutcome.COULD_NOT_RUN
            and (one.test not in tuple(Group) or one.reason == NONE_TURNS)
            and not self.context.engine.book.judge_of(one)
            for one in results
        )

    def _judge(self, results: list[TestResult], member: Member, node: str | None, log: str) -> None:
        """One fault often fails several of a tool's tests on a device, and makes only one finding."""
        engine, judged = self.context.engine, set()
        for result in results:
            seen = observation_of(engine.book, result, member.stamp, node, log)
            if seen and seen.signal != Notice.PASSED and (seen.signal, seen.device) not in judged:
                judged.add((seen.signal, seen.device))
                engine.observe(seen)


def _hidden(result: TestResult) -> TestResult:
    return replace(result, output=hide_secrets(result.output[:2000]))


def _described(run: _Run) -> Iterator[str]:
    counts = Counter(result.outcome for result in run.results)
    tally = ", ".join(f"{counts[one]} {one.replace('_', ' ')}" for one in TestOutcome if counts[one])
    where = f" on {run.node}" if run.node else ""
    yield f"{run.tool}{where}, {counted(len(run.results), 'result')}: {tally}."
    # Most tests that could not run have no finding, and a pass can say what it left out.
    unclear = (one for one in run.results if one.reason and one.outcome is not TestOutcome.FAILED)
    yield from dict.fromkeys(f"  {one.test}: {one.reason}" for one in unclear)
    if skipped := dict.fromkeys(one.test for one in run.results if one.outcome is TestOutcome.SKIPPED):
        yield f"  Not tested: {', '.join(skipped)}"
    figures: dict[tuple[str, str], list[float]] = {}
    for one in run.results:
        for name in one.readings.keys() & FIGURES.keys():
            figures.setdefault((one.test, name), []).append(one.readings[name])
    for (test, name), values in figures.items():
        ends = dict.fromkeys(f"{one:g}" for one in (min(values), max(values)))
        yield f"  {test}: {' to '.join(ends)} {FIGURES[name]}"
