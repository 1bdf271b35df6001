"""A site's file of specs: one TOML table for each type of node. docs/specs.md explains each key."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from sentinel_shared import hostlist
from sentinel_shared.documents import Strict, read_toml, typed
from sentinel_shared.errors import Refusal
from sentinel_shared.profiles import PORTS, TRAITS, Amount, Floors, Need, Standard, Text, fits

MAX_SPECS = 256
_IOMMU = ("off", "passthrough", "translated")

Pattern = Annotated[str, Meta(min_length=1, max_length=253)]
Patterns = Pattern | Annotated[tuple[Pattern, ...], Meta(min_length=1, max_length=16)]
ByModel = Annotated[dict[Annotated[str, Meta(max_length=200)], Patterns], Meta(max_length=16)]


class Match(Strict, frozen=True, omit_defaults=True, dict=True):
    """The nodes of a type. Every condition that is given must hold, so an empty one takes every node."""

    gpu_model: Pattern | None = None
    product: Pattern | None = None
    nodes: Annotated[str, Meta(min_length=1)] | None = None
    labels: dict[Text, Text] = {}

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(hostlist.expand(self.nodes or ""))

    def takes(self, node: str, labels: Mapping[str, str], gpu_model: str, product: str) -> bool:
        return (
            (self.nodes is None or node in self.names)
            and self.labels.items() <= labels.items()
            and (self.gpu_model is None or fits(gpu_model, self.gpu_model))
            and (self.product is None or fits(product, self.product))
        )

    def covers(self, other: "Match") -> bool:
        """True if this is sure to take every node that the other takes."""
        return (
            (self.nodes is None or (other.nodes is not None and other.names <= self.names))
            and self.labels.items() <= other.labels.items()
            and self.gpu_model in (None, other.gpu_model)
            and self.product in (None, other.product)
        )


class Spec(Strict, frozen=True, omit_defaults=True):
    match: Match = field(default_factory=Match)
    gpus: Amount | None = None
    nvlinks: Amount | None = None
    pcie_width: Literal[1, 2, 4, 8, 12, 16, 32] | None = None
    pcie_generation: Annotated[int, Meta(ge=1, le=9)] | None = None
    # How many ports are up at each rate in Gb/s.
    ports: Annotated[dict[str, Annotated[int, Meta(ge=0, le=64)]], Meta(max_length=8)] = {}
    cpus: Amount | None = None
    memory_gib: Amount | None = None
    nvme_drives: Amount | None = None
    driver: Patterns | None = None
    kernel: Patterns | None = None
    ofed: Patterns | None = None
    nic_firmware: ByModel = {}
    peermem: Literal["loaded", "not loaded"] | None = None
    iommu: Patterns | None = None
    vbios: Patterns | None = None
    bios: Patterns | None = None
    disk_firmware: ByModel = {}
    cpu_model: Patterns | None = None
    floors: Floors = {}

    def __post_init__(self) -> None:
        if wrong := [rate for rate in self.ports if not re.fullmatch("[1-9][0-9]{0,4}", rate)]:
            raise ValueError(f"`ports` counts by rate in Gb/s, as in `{{400 = 8}}`; `{wrong[0]}` is no rate")
        for pattern in _listed(self.iommu or ()):
            if not any(fits(mode, pattern) for mode in _IOMMU):
                raise ValueError(f"`iommu` cannot be {pattern!r}; it is one of {', '.join(_IOMMU)}")
        for need in self.needs():
            for pattern in need.allowed:
                if not re.fullmatch(r">= *[^<>=,*\s]+|[^<>=!~^][^<>]*", pattern):
                    raise ValueError(
                        f"`{need.trait}` cannot be {pattern!r}; write a text, a text with `*`, "
                        "`>=VERSION`, or a list of those"
                    )

    def needs(self) -> Iterator[Need]:
        for name in TRAITS:
            value = getattr(self, name)
            if name == PORTS:
                # A faster port can stand in for a slower one, so each need counts the faster ports too.
                for rate in value:
                    least = sum(count for other, count in value.items() if int(other) >= int(rate))
                    yield Need(f"{PORTS}.{rate}", least)
            elif isinstance(value, dict):
                yield from (Need(f"{name}.{model}", allowed=_listed(one)) for model, one in value.items())
            elif isinstance(value, int):
                yield Need(name, value)
            elif value:
                yield Need(name, allowed=_listed(value))


class Specs:
    """A node is of the first type that matches it."""

    def __init__(self, by_name: Mapping[str, Spec] | None = None) -> None:
        self.by_name = dict(by_name or {})
        self._standards = [
            (spec.match, Standard(name, tuple(spec.needs()), spec.floors))
            for name, spec in self.by_name.items()
        ]

    def of(self, node: str, labels: Mapping[str, str], gpu_model: str, product: str) -> Standard | None:
        for match, standard in self._standards:
            if match.takes(node, labels, gpu_model, product):
                return standard
        return None


def read_specs(path: Path | str | None) -> Specs:
    return specs_from(read_toml(Path(path), dict[str, Any]), str(path)) if path else Specs()


def specs_from(tables: Mapping[str, Any], where: str) -> Specs:
    if len(tables) > MAX_SPECS:
        raise Refusal(f"{where}: more than {MAX_SPECS} specs")
    specs = {name: _spec(name, table, f"{where}: {name[:80]}") for name, table in tables.items()}
    for (first, wide), (later, narrow) in combinations(specs.items(), 2):
        if wide.match.covers(narrow.match):
            raise Refusal(
                f"{where}: {later}: `{first}` comes first and takes all of its nodes; "
                "put the narrower type first, or give each a `match`"
            )
    return Specs(specs)


def _spec(name: str, table: object, where: str) -> Spec:
    if not isinstance(table, dict):
        raise Refusal(f"{where}: a key belongs under the name of a type of node, such as `[h100]`")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,79}", name):
        raise Refusal(f"{where}: name a spec with up to 80 letters, digits, `_` and `-`")
    _check_keys(table, Spec.__struct_fields__, where)
    if isinstance(table.get("match"), dict):
        _check_keys(table["match"], Match.__struct_fields__, f"{where}: match")
    if numbers := [
        key for key in ("driver", "kernel", "ofed", "bios") if isinstance(table.get(key), int | float)
    ]:
        raise Refusal(f'{where}: {numbers[0]}: put a version in quotes, as in ">=570.124.06"')
    spec = typed(table, Spec, where)
    try:
        _ = spec.match.names
    except Refusal as error:
        raise Refusal(f"{where}: match.nodes: {error}") from None
    return spec


def _check_keys(table: Mapping[str, object], known: tuple[str, ...], where: str) -> None:
    for key in table:
        if key not in known:
            # Only a mistake needs difflib, so an idle agent does not load it.
            from difflib import get_close_matches

            similar = get_close_matches(str(key), known, n=1)
            hint = f"did you mean `{similar[0]}`?" if similar else f"the keys are {', '.join(known)}"
            raise Refusal(f"{where}: there is no key `{str(key)[:80]}`; {hint}")


def _listed(patterns: str | tuple[str, ...]) -> tuple[str, ...]:
    return (patterns,) if isinstance(patterns, str) else patterns
