"""The `sentinel` command line. It can do everything that the web pages can, through the same API."""

from collections.abc import Sequence

from sentinel_client import (
    acceptance,
    approvals,
    attempts,
    clearance,
    drains,
    fleet,
    incidents,
    knowledge,
    nodes,
    reports,
    rmas,
    runs,
    search,
    specs,
    synthesis,
    why,
)
from sentinel_shared.terminal import Commands

# In the order of `--help`.
_SUBJECTS = (
    *(fleet, incidents, approvals, nodes, drains, search, why, reports),
    *(attempts, runs, clearance, specs, acceptance, rmas, knowledge, synthesis),
)


def main(argv: Sequence[str] | None = None) -> int:
    commands = Commands.program("sentinel", "See and handle the GPU faults of a fleet.")
    for subject in _SUBJECTS:
        subject.add_commands(commands)
    return commands.run(argv)
