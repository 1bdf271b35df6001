"""The suites of `sentinel-test`: which tests each runs, for how long, and which parts each test covers."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal, get_args

from msgspec import Meta

import sentinel_rules
from sentinel_shared.documents import Strict, read_toml
from sentinel_shared.durations import Duration, seconds
from sentinel_shared.errors import Refusal
from sentinel_shared.results.registry import parser_named
from sentinel_shared.runs import SuiteName
from sentinel_shared.vocabulary import Part

_TestName = SuiteName
Own = Literal[
    "matmul", "bit-exact", "memory", "host-copy", "peer-copy", "all-reduce", "host-memory", "all-reduce-nodes"
]
Tool = Literal["dcgmi", "all_reduce_perf", "nvbandwidth", "gpu_burn", "ib_write_bw"]
# The only test that needs more than one node.
BETWEEN_NODES = "all-reduce-nodes"
LONGEST = 7 * 86400


class Test(Strict, frozen=True):
    __test__ = False

    runs: Own | Tool | Literal["command"]
    parts: Annotated[tuple[Part, ...], Meta(min_length=1)]
    # Added to a tool's command line. For `command` they are the whole of it, and `parser` reads its output.
    arguments: tuple[str, ...] = ()
    parser: str | None = None

    def __post_init__(self) -> None:
        if "\0" in "".join(self.arguments) or (self.own and self.arguments):
            raise ValueError("only a tool or a command takes `arguments`, and they cannot hold a NUL")
        if (self.runs == "command") != bool(self.parser):
            raise ValueError('`runs = "command"` needs a `parser`, and no other test takes one')
        if self.parser:
            parser_named(self.parser)
            if not "".join(self.arguments[:1]).startswith("/"):
                raise ValueError("the `arguments` of a command must start with its absolute path")

    @property
    def own(self) -> bool:
        return self.runs in get_args(Own)


class Suite(Strict, frozen=True):
    limit: Duration
    # The time for each test, in the order of running.
    tests: Annotated[dict[_TestName, Duration], Meta(min_length=1, max_length=64)]
    about: str = ""

    def __post_init__(self) -> None:
        times = list(map(seconds, self.tests.values()))
        if not (all(times) and sum(times) < self.seconds <= LONGEST):
            raise ValueError("each test needs some time, and `limit` must be above their sum and at most 7d")

    @property
    def seconds(self) -> float:
        return seconds(self.limit)


class Suites(Strict, frozen=True):
    tests: dict[_TestName, Test] = {}
    suites: dict[SuiteName, Suite] = {}

    def has_figure(self, name: str) -> bool:
        """Whether a floor of this name can apply. A tool's results begin with the tool's name."""
        tools = (word for one in self.tests.values() for word in (one.runs, one.parser))
        return name.removeprefix("cpu ").partition(" ")[0] in {*self.tests, *tools}

    def named(self, name: str) -> Suite:
        if name not in self.suites:
            raise Refusal(f"there is no suite {name[:80]!r}; use one of: {', '.join(self.suites)}")
        return self.suites[name]

    def fitting(self, name: str, parts: Collection[Part] = ()) -> dict[str, float]:
        """Returns the seconds for each of a suite's tests that covers one of the parts, or for all."""
        return {
            test: seconds(time)
            for test, time in self.named(name).tests.items()
            if not parts or set(parts) & set(self.tests[test].parts)
        }

    def covered(self, name: str) -> set[Part]:
        return {part for test in self.named(name).tests for part in self.tests[test].parts}


def read_suites(site: Path | None = None) -> Suites:
    """A site's test or suite replaces the built-in one of the same name."""
    own = read_toml(Path(sentinel_rules.__file__).with_name("suites.toml"), Suites)
    added = read_toml(site, Suites) if site else Suites()
    found = Suites(own.tests | added.tests, own.suites | added.suites)
    for name, suite in found.suites.items():
        if unknown := sorted(suite.tests.keys() - found.tests.keys()):
            raise Refusal(f"{site}: suites.{name}: there is no test {unknown[0]!r}")
    return found
