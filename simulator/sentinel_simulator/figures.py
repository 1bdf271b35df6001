"""A measured figure beside its target."""

from collections.abc import Sequence

from msgspec import Struct

from sentinel_shared.terminal import aligned


class Figure(Struct, frozen=True):
    name: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""

    @property
    def met(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"


def table(figures: Sequence[Figure]) -> list[str]:
    rows = [["FIGURE", "MEASURED", "TARGET", "", ""]]
    for figure in figures:
        bounds = {"at least": figure.at_least, "at most": figure.at_most}
        target = ", ".join(f"{word} {number(bound)}" for word, bound in bounds.items() if bound is not None)
        verdict = ("met" if figure.met else "MISSED") if target else ""
        rows.append([figure.name, f"{number(figure.value)} {figure.unit}", target, verdict, figure.note])
    return aligned(rows)


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(int(share * len(values)), len(values) - 1)]
