"""The probe's settings. docs/whole-node.md explains each."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from sentinel_shared.bmc.redfish_client import check_address
from sentinel_shared.documents import File, Strict, read_toml
from sentinel_shared.durations import Duration, seconds
from sentinel_shared.errors import Refusal
from sentinel_shared.programs import others_can_change
from sentinel_shared.vocabulary import Part

DEFAULT_FILE = Path("/etc/node-sentinel/probe.toml")
# The unit's TimeoutStartSec is above this.
LONGEST_DEADLINE = 300

CheckName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9._-]{0,63}\Z")]
Needed = Annotated[int, Meta(ge=1, le=256)]


class BmcSettings(Strict, frozen=True):
    enabled: bool = True
    # With neither address, ipmitool reads the node's own BMC.
    redfish: str | None = None
    ipmi: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9.:-]{0,252}\Z")] | None = None
    port: Annotated[int, Meta(ge=1, le=65535)] = 623
    user: str = ""
    password_file: File | None = None
    certificate: File | None = None
    ipmitool_options: tuple[str, ...] = ()
    supplies_needed: Needed | None = None
    fans_needed: Needed | None = None
    empty_fan_bays: tuple[str, ...] = ()
    # Walking a large BMC's Redfish tree can take two minutes.
    deadline: Duration = "3m"

    def __post_init__(self) -> None:
        _check_deadline(self.deadline)
        if self.redfish:
            check_address(self.redfish)
        if self.redfish and self.ipmi:
            raise ValueError("give `redfish` or `ipmi`, not both")


class Check(Strict, frozen=True):
    command: Annotated[tuple[str, ...], Meta(min_length=1)]
    convention: Literal["nagios", "nhc"] = "nagios"
    deadline: Duration = "30s"
    part: Part | None = None

    def __post_init__(self) -> None:
        _check_deadline(self.deadline)
        if not self.command[0].startswith("/") or "\0" in "".join(self.command):
            raise ValueError("`command` must start with an absolute path, because root runs it")


class ProbeSettings(Strict, frozen=True):
    state: str = "/var/lib/sentinel-probe"
    dev: str = "/dev"
    # The timer's period. Results count as stopped after three periods, plus the longest deadline.
    every: Duration = "2m"
    nvme: bool = True
    acs: bool = True
    bmc: BmcSettings = field(default_factory=BmcSettings)
    checks: Annotated[dict[CheckName, Check], Meta(max_length=64)] = {}

    def __post_init__(self) -> None:
        if not 0 < seconds(self.every) <= 86400:
            raise ValueError("`every` must be more than 0s and at most 24h")
        if not (self.state.startswith("/") and self.dev.startswith("/")):
            raise ValueError("`state` and `dev` must be absolute paths")

    @property
    def expires(self) -> float:
        deadlines = [self.bmc.deadline, *(check.deadline for check in self.checks.values())]
        return 3 * seconds(self.every) + max(map(seconds, deadlines))


def read_settings(path: Path | None) -> ProbeSettings:
    """A file that is named must exist. Without the default file, the default settings apply."""
    if path is None and not DEFAULT_FILE.exists():
        return ProbeSettings()
    path = path or DEFAULT_FILE
    if problem := others_can_change(path):
        raise Refusal(problem)
    return read_toml(path, ProbeSettings)


def _check_deadline(deadline: str) -> None:
    if not 0 < seconds(deadline) <= LONGEST_DEADLINE:
        raise ValueError(f"`deadline` must be more than 0s and at most {LONGEST_DEADLINE}s")
