"""Judges the JSON that `dcgmi diag -j` prints, in the forms of DCGM 3.0 to 4.

The exit status cannot do this: 226 stands for faulty memory, and also for persistence mode being off.
The error ids are those of `dcgmlib/dcgm_errors.h` in https://github.com/NVIDIA/DCGM.
"""

import json
import re
from collections.abc import Iterator
from enum import Enum, auto

import msgspec
from msgspec import Struct

from sentinel_shared.terminal import printable

_TOP = re.compile(r'"DCGM (?:GPU )?Diagnostic"\s*:\s*')
# The checks of the host's software, which load no GPU.
_DEPLOYMENT = "Deployment"
_MAX_LINES, _MAX_LINE = 16, 300


class DcgmCause(Enum):
    HARDWARE = auto()
    # Hardware too, unless the fabric is not set up, which fails the same tests.
    LINK = auto()
    FABRIC = auto()
    SET_UP = auto()
    UNCLEAR = auto()


_CAUSES: tuple[tuple[DcgmCause, str, tuple[int, ...]], ...] = (
    (DcgmCause.HARDWARE, "faulty memory or arithmetic", (4, 7, 8, 52, 57, 58, 79, 80, 103, 111, 118, 132)),
    (DcgmCause.HARDWARE, "PCIe errors", (3, 98, 104, 107, 113, 114)),
    (DcgmCause.HARDWARE, "a failure of NVIDIA's extended diagnostics", (95,)),
    (DcgmCause.HARDWARE, "a GPU off the bus", (120,)),
    (DcgmCause.LINK, "NVLink errors", (13, 14, 15, 70, 71, 115, 116, 119, 121)),
    (DcgmCause.LINK, "corrupt copies between GPUs", (86, 87)),
    (DcgmCause.FABRIC, "Fabric Manager not ready", (108, 112, 123)),
    (DcgmCause.FABRIC, "IMEX not ready", (122,)),
    (DcgmCause.SET_UP, "persistence mode off", (29,)),
    (DcgmCause.SET_UP, "a missing or unusable library", (22, 24)),
    (DcgmCause.SET_UP, "the nouveau driver", (23,)),
    (DcgmCause.SET_UP, "a GPU in use", (25, 56)),
    (DcgmCause.SET_UP, "CUDA variables in the environment", (28,)),
    (DcgmCause.SET_UP, "missing permissions", (18, 96, 124)),
    (DcgmCause.SET_UP, "ECC off", (55,)),
    (DcgmCause.SET_UP, "a low power limit", (72,)),
    (DcgmCause.SET_UP, "extended diagnostics that could not run", (89, 90, 91, 92, 93)),
    (DcgmCause.UNCLEAR, "an aborted test", (47,)),
    (DcgmCause.UNCLEAR, "a GPU that needs a reset", (6, 81, 83, 84, 85, 125, 126, 127, 128)),
    (DcgmCause.UNCLEAR, "an Xid", (101, 109)),
    (DcgmCause.UNCLEAR, "the wrong number of GPUs", (20,)),
    (DcgmCause.UNCLEAR, "a slow or narrow PCIe link", (45, 46)),
    (DcgmCause.UNCLEAR, "a slow or hot GPU", (10, 12, 30, 31, 40, 41, 42, 43, 50, 62, 63, 110)),
)
_BY_ID = {code: (cause, words) for cause, words, codes in _CAUSES for code in codes}


class _Error(Struct):
    error_id: int | None = None
    warning: str = ""
    # DCGM 3.3 has the text under this key in the deployment tests.
    warnings: str = ""


class _Result(Struct):
    status: str = ""
    entity_group: str = "GPU"
    entity_id: int | None = None
    gpu_id: int | str | None = None
    gpu_ids: str = ""
    # Up to DCGM 3.2 there is one text, with its id beside it.
    warnings: list[_Error] | str = ""
    error_id: int | None = None

    @property
    def devices(self) -> list[str]:
        one = self.gpu_id if self.entity_id is None else self.entity_id
        numbers = re.findall(r"\d+", self.gpu_ids if one is None else str(one))
        return [f"{self.entity_group} {number}" for number in numbers]

    @property
    def errors(self) -> list[_Error]:
        if isinstance(self.warnings, str):
            return [_Error(self.error_id, self.warnings)]
        return self.warnings or [_Error()]


class _Test(Struct):
    name: str = ""
    results: list[_Result] = []
    # It repeats the results' errors, and adds those that belong to no one GPU.
    test_summary: _Result | None = None


class _Category(Struct):
    category: str = ""
    tests: list[_Test] = []


class _Run(Struct):
    test_categories: list[_Category] = []
    runtime_error: str = ""


class DcgmJudgement(Struct, frozen=True):
    """`text` is in our own words, since viewers read it. DCGM's words are in `details`."""

    text: str
    passed: bool = False
    convicts: bool = False
    details: str = ""


def judge(output: str) -> DcgmJudgement | None:
    """None if there is no report in it. Text around a report, such as a login banner, is ignored."""
    try:
        runs = list(_runs(output))
    except (ValueError, RecursionError):
        return DcgmJudgement("DCGM's report is cut short or cannot be read")
    if not runs:
        return None
    if failed := _failures(runs):
        return failed
    if trouble := [run.runtime_error for run in runs if run.runtime_error]:
        return DcgmJudgement("DCGM could not run its tests", details=_details(trouble))
    return _coverage(runs)


def _runs(output: str) -> Iterator[_Run]:
    """With `--iterations` there are several."""
    for found in _TOP.finditer(output):
        yield msgspec.convert(json.JSONDecoder().raw_decode(output, found.end())[0], _Run)


def _tests(runs: list[_Run]) -> Iterator[tuple[str, _Test]]:
    return ((group.category, test) for run in runs for group in run.test_categories for test in group.tests)


def _failures(runs: list[_Run]) -> DcgmJudgement | None:
    found: dict[str, DcgmCause] = {}
    lines = []
    for _, test in _tests(runs):
        said: set[int | None] = set()
        for result in filter(None, [*test.results, test.test_summary]):
            for error in result.errors:
                cause, words = _BY_ID.get(
                    error.error_id or 0, (DcgmCause.UNCLEAR, "a failure of unknown cause")
                )
                status, text = result.status.lower(), error.warning or error.warnings
                if status == "warn" and cause in (DcgmCause.HARDWARE, DcgmCause.LINK):
                    cause, words = DcgmCause.UNCLEAR, f"a warning of {words}"
                elif status in ("pass", "warn", "skip", "not run"):
                    continue
                if result is test.test_summary and said and (not error.error_id or error.error_id in said):
                    continue
                said.add(error.error_id)
                found[f"{words} (DCGM error {error.error_id})" if error.error_id else words] = cause
                lines.append(f"{', '.join([test.name, *result.devices])}: {text or words}")
    if not found:
        return None
    causes = set(found.values())
    convicts = DcgmCause.HARDWARE in causes or (DcgmCause.LINK in causes and DcgmCause.FABRIC not in causes)
    if convicts:
        opening = "they found"
    elif causes & {DcgmCause.SET_UP, DcgmCause.FABRIC}:
        opening = "the node is not set up for them, as they found"
    else:
        opening = "they did not pass, and prove no hardware fault, as they found"
    return DcgmJudgement(f"{opening} {', '.join(found)}", convicts=convicts, details=_details(lines))


def _coverage(runs: list[_Run]) -> DcgmJudgement:
    """A skipped test is no error to DCGM. Each GPU must have passed one that loads it, if any was planned."""
    loading = [test for category, test in _tests(runs) if category != _DEPLOYMENT]
    results = [result for test in loading or [test for _, test in _tests(runs)] for result in test.results]
    ran = [result for result in results if result.status.lower() in ("pass", "warn")]
    if not ran:
        return DcgmJudgement("DCGM skipped every test of the GPUs, so nothing was tested")
    planned = {device for result in results if result.entity_group == "GPU" for device in result.devices}
    if untested := planned - {device for result in ran for device in result.devices}:
        return DcgmJudgement(f"DCGM skipped every test of {', '.join(sorted(untested)[:_MAX_LINES])}")
    skipped = len(results) - len(ran)
    return DcgmJudgement(
        f"passed, with {skipped} of {len(results)} results skipped" if skipped else "passed", True
    )


def _details(lines: list[str]) -> str:
    return "\n".join(printable(" ".join(line.split())[:_MAX_LINE]) for line in lines[:_MAX_LINES])
