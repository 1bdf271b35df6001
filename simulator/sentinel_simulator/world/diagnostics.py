"""Simulates the output and exit status of `dcgmi diag -r 3 -j` in DCGM 4."""

import json

from sentinel_aggregator.repair.commands import CommandResult
from sentinel_simulator.world.faults import Fault
from sentinel_simulator.world.machine import Machine

_ISOLATE, _TRIAGE, _CONFIG, _RESET = 2, 4, 5, 6
_EXIT_ISOLATE, _EXIT_OTHER = 205, 226
_PERSISTENCE_MODE = 29
_TESTS = {"Deployment": ("software",), "Hardware": ("memory", "diagnostic", "eud"), "Integration": ("pcie",)}
# For each `error_id`: the test that reports it, its severity and its category.
_ERRORS = {
    4: ("memory", _ISOLATE, 10),
    10: ("diagnostic", _TRIAGE, 9),
    12: ("diagnostic", _TRIAGE, 14),
    14: ("pcie", _ISOLATE, 11),
    _PERSISTENCE_MODE: ("software", _CONFIG, 3),
    46: ("pcie", _TRIAGE, 13),
    52: ("diagnostic", _ISOLATE, 10),
    80: ("software", _RESET, 10),
    103: ("memory", _TRIAGE, 10),
    109: ("pcie", _ISOLATE, 12),
    112: ("software", _CONFIG, 8),
    120: ("software", _ISOLATE, 13),
}
_OTHER = ("eud", _TRIAGE, 7)


def diagnose(machine: Machine) -> CommandResult:
    """A configuration error fails the first test, and DCGM then skips the others."""
    if machine.persistence_mode:
        errors = [(one.gpu, one.kind.error_id or 0, one.name or "a fault") for one in _found(machine)]
    else:
        errors = [(index, _PERSISTENCE_MODE, "persistence mode is off") for index in range(len(machine.gpus))]
    categories = [
        {"category": category, "tests": [_test(machine, name, errors) for name in names]}
        for category, names in _TESTS.items()
    ]
    entities = [{"entity_id": index, "serial_num": gpu.serial} for index, gpu in enumerate(machine.gpus)]
    report = {
        "DCGM Diagnostic": {"test_categories": categories},
        "entity_groups": [{"entities": entities, "entity_group": "GPU", "entity_group_id": 1}],
        "metadata": {"Driver Version Detected": machine.driver, "version": "SIMULATED"},
    }
    output = json.dumps(report, indent=1)
    isolate = any(_ERRORS.get(number, _OTHER)[1] == _ISOLATE for _, number, _ in errors)
    status = _EXIT_ISOLATE if isolate else _EXIT_OTHER if errors else 0
    return CommandResult(status=status, size=len(output), output=output)


def _found(machine: Machine) -> list[Fault]:
    if machine.diagnostics_miss:
        return []
    present = (one for one in machine.faults if one.repair_takes or one.since is not None)
    return [one for one in present if one.kind.drain_worthy and one.kind.error_id]


def _test(machine: Machine, name: str, errors: list[tuple[int, int, str]]) -> dict[str, object]:
    passed = "Pass" if machine.persistence_mode or name == "software" else "Skip"
    results: list[dict[str, object]] = []
    for index in range(len(machine.gpus)):
        warnings = [
            {
                "error_category": category,
                "error_id": number,
                "error_severity": severity,
                "warning": f"SIMULATED: {text}",
            }
            for gpu, number, text in errors
            for test, severity, category in [_ERRORS.get(number, _OTHER)]
            if (gpu, test) == (index, name)
        ]
        result = {"entity_group": "GPU", "entity_group_id": 1, "entity_id": index, "status": passed}
        results.append(result | {"status": "Fail", "warnings": warnings} if warnings else result)
    failed = any(result["status"] == "Fail" for result in results)
    return {"name": name, "results": results, "test_summary": {"status": "Fail" if failed else passed}}
