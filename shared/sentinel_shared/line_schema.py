"""The `line` of a rule, which turns a kernel message into a signal. docs/rules.md explains each field."""

from typing import Annotated

from msgspec import Meta

from sentinel_shared.documents import Strict
from sentinel_shared.patterns import check_pattern, search

# The kernel spreads these faults over several lines, so the parser reads them in code.
OFF_BUS = "off-bus"
PCIE_CORRECTED, PCIE_NONFATAL = "pcie-corrected", "pcie-nonfatal"
PCIE_FATAL, PCIE_UNRECOVERED = "pcie-fatal", "pcie-unrecovered"
MULTILINE_SIGNALS = (OFF_BUS, PCIE_CORRECTED, PCIE_NONFATAL, PCIE_FATAL, PCIE_UNRECOVERED)


class LinePattern(Strict, frozen=True):
    """Matches a kernel message that contains `keyword` and in which `pattern` is found."""

    keyword: Annotated[str, Meta(min_length=3, max_length=100)]
    pattern: Annotated[str, Meta(min_length=1, max_length=1000)]

    def __post_init__(self) -> None:
        keyword = self.keyword
        if not (keyword.isascii() and keyword.isprintable()) or {'"', "\\"} & set(keyword):
            raise ValueError(
                "`keyword` must be printable ASCII with no double quote or backslash, because each form of "
                "log escapes those differently; choose another part of the message"
            )
        if unknown := check_pattern("pattern", self.pattern) - {"device"}:
            raise ValueError(f"`pattern` has a group named `{min(unknown)}`, but only `device` is read")

    def check_examples(self, lines: list[str]) -> None:
        """The pattern runs only where the keyword is found, so a wrong keyword would silence the rule."""
        if not lines:
            raise ValueError("a rule with `line` needs an example that gives a line which it matches")
        for line in lines:
            if self.keyword not in line and search(self.pattern, line) is not None:
                raise ValueError(f"`line.keyword` is not in this example, which `pattern` matches: {line}")
        if not any(self.keyword in line for line in lines):
            raise ValueError("`line.keyword` is in none of the examples; it is literal text, and case counts")
