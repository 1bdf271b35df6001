"""A failure as the classifier reads it from a job's output. The job wrote the text, so it is untrusted."""

from enum import IntEnum, StrEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

Fingerprint = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]
Flag = Annotated[str, Meta(pattern=r"\A--[a-z0-9][a-z0-9.-]{0,79}\Z")]
Variable = Annotated[str, Meta(pattern=r"\A[A-Z][A-Z0-9_]{0,79}\Z")]
Value = Annotated[str, Meta(max_length=200)]


class Layer(IntEnum):
    """How far a launch got. It is this project's label, not something that an engine prints."""

    CONFIG = 1
    LOAD = 2
    INIT = 3
    RUNTIME = 4
    TRANSIENT = 5


class Correction(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One way to fix a failure. A flag whose value is null takes no value."""

    text: Annotated[str, Meta(min_length=1, max_length=1000)]
    flags: dict[Flag, Value | None] = {}
    environment: dict[Variable, Value] = {}
    # Never applied automatically, however well it has worked: it runs foreign code, or needs more hardware.
    needs_person: bool = False


class Frame(Struct, frozen=True):
    file: str
    line: int
    function: str


class Failure(Struct, frozen=True, omit_defaults=True):
    """One failure, however many processes and lines reported it."""

    # The same for every occurrence of an error, since it leaves out pids, paths, addresses and sizes.
    fingerprint: Fingerprint
    # The error itself, without the log's prefixes.
    message: str
    # A few lines as they were logged.
    evidence: tuple[str, ...]
    # These three are null if no rule matches, except that `layer` is set if the log itself shows it.
    rule: str | None = None
    failure_class: str | None = None
    layer: Layer | None = None
    # Only a wrapper such as "Engine core initialization failed" was seen, and not its cause.
    cause_missing: bool = False
    numbers: dict[str, int | float] = {}
    # The best first, with the numbers filled in. Those whose numbers the message lacks are left out.
    corrections: tuple[Correction, ...] = ()
    # Of the traceback that ended in this error, the innermost last.
    frames: tuple[Frame, ...] = ()
    engine_version: str | None = None


class ProviderRole(StrEnum):
    """What a failure shows about the host that the model is downloaded from."""

    OUTAGE = "outage"
    BAD_DOWNLOAD = "bad_download"
    REFUSED = "refused"  # the provider answered, and denied access


class LaunchEffects(Struct, frozen=True, forbid_unknown_fields=True):
    """A rule's `output.launch`: what `sentinel-launch` and the knowledge base conclude from the failure."""

    provider: ProviderRole | None = None
    # Something that the model needs wherever it runs, in words for the user.
    requires: Annotated[str, Meta(min_length=1, max_length=200)] | None = None
    # The part of the launch's context that the model cannot run on.
    incompatible_with: Literal["gpu", "engine_version"] | None = None

    @property
    def blames_provider(self) -> bool:
        """Such a failure says nothing about the model, however often it happens."""
        return self.provider in (ProviderRole.OUTAGE, ProviderRole.BAD_DOWNLOAD)
