"""The `line` of a rule, which turns a logged message into a signal. docs/rules.md explains each field."""

from enum import StrEnum
from functools import cached_property
from typing import Annotated

from msgspec import Meta

from sentinel_shared.documents import Strict
from sentinel_shared.patterns import check_pattern, search

# The kernel spreads these faults over several lines, so the parser reads them in code.
OFF_BUS = "off-bus"
PCIE_CORRECTED, PCIE_NONFATAL = "pcie-corrected", "pcie-nonfatal"
PCIE_FATAL, PCIE_UNRECOVERED = "pcie-fatal", "pcie-unrecovered"
MULTILINE_SIGNALS = (OFF_BUS, PCIE_CORRECTED, PCIE_NONFATAL, PCIE_FATAL, PCIE_UNRECOVERED)

Keyword = Annotated[str, Meta(min_length=3, max_length=100)]
Pattern = Annotated[str, Meta(min_length=1, max_length=1000)]


class Writer(StrEnum):
    KERNEL = "kernel"
    FABRIC_MANAGER = "fabric-manager"
    # Only saved logs are read for these. The live agent asks the services, the drives and the kernel.
    SYSTEMD = "systemd"
    SMARTD = "smartd"
    MCELOG = "mcelog"


class LinePattern(Strict, frozen=True, dict=True):
    """Matches a message that contains a keyword and in which `pattern` is found."""

    keyword: Keyword | Annotated[tuple[Keyword, ...], Meta(min_length=1, max_length=16)]
    pattern: Pattern
    writer: Writer = Writer.KERNEL
    # For a report of several lines: its first line, and a line that is no longer part of it.
    begins: Pattern | None = None
    until: Pattern | None = None
    # The rule does not match a loop device, a network volume or a pod's volume.
    own_disk: bool = False
    # The rules whose fault is over when this line is logged.
    clears: tuple[str, ...] = ()
    # The fault logs no recovery, and is over once its line has stopped.
    passes: bool = False
    # How many such lines one device must log within a day and a boot before any of them counts.
    repeats: Annotated[int, Meta(ge=1, le=100)] = 1
    # The live agent has a better source for the same fault, and ignores the line.
    saved_only: bool = False

    def __post_init__(self) -> None:
        for keyword in self.keywords:
            if not (keyword.isascii() and keyword.isprintable()) or {'"', "\\"} & set(keyword):
                raise ValueError(
                    "`keyword` must be printable ASCII with no double quote or backslash, because each form "
                    "of log escapes those differently; choose another part of the message"
                )
        groups = check_pattern("pattern", self.pattern)
        if unknown := groups - {"device", "count"}:
            raise ValueError(
                f"`pattern` has a group named `{min(unknown)}`, but only `device` and `count` are read"
            )
        if check_pattern("begins", self.begins or "") | check_pattern("until", self.until or ""):
            raise ValueError("only `pattern` can have a named group")
        if self.until and not self.begins:
            raise ValueError("`until` ends what `begins` began, so it needs `begins`")
        if self.own_disk and "device" not in groups:
            raise ValueError("`own_disk` needs a group named `device` in `pattern`")

    @cached_property
    def keywords(self) -> tuple[str, ...]:
        return (self.keyword,) if isinstance(self.keyword, str) else self.keyword

    def has_keyword(self, text: str) -> bool:
        return any(map(text.__contains__, self.keywords))

    def check_examples(self, lines: list[str]) -> None:
        """The pattern runs only where a keyword is found, so a wrong keyword would silence the rule."""
        if not lines:
            raise ValueError("a rule with `line` needs an example that gives a line which it matches")
        for line in lines:
            if not self.has_keyword(line) and search(self.pattern, line) is not None:
                raise ValueError(f"`line.keyword` is not in this example, which `pattern` matches: {line}")
        if not any(map(self.has_keyword, lines)):
            raise ValueError("`line.keyword` is in none of the examples; it is literal text, and case counts")


class LineRules(dict[str, LinePattern]):
    """The `line` of each rule in force, by the signal that it gives, in order of precedence."""

    @cached_property
    def by_keyword(self) -> dict[str, list[tuple[int, str]]]:
        """The place and the signal of each rule that has the keyword."""
        found: dict[str, list[tuple[int, str]]] = {}
        for place, (signal, rule) in enumerate(self.items()):
            for keyword in rule.keywords:
                found.setdefault(keyword, []).append((place, signal))
        return found

    def candidates(self, text: str) -> list[str]:
        """Returns the signals of the rules that have a keyword in the text, in order of precedence."""
        index = self.by_keyword
        found = {one for word in filter(text.__contains__, index) for one in index[word]}
        return [signal for _, signal in sorted(found)]
