"""Summarizes the readings around a fault by their first, last, lowest and highest values."""

from collections.abc import Sequence

from sentinel_shared.findings import Series


def of_gpu(series: Series) -> str:
    """A reading that was never taken is left out, so that the model does not take it for zero."""
    spans = [f"{name} {_trend(values)}" for name in series.readings if (values := _measured(series, name))]
    return (
        f"Last {len(series.times)} polls of {series.device}: {'; '.join(spans) or 'nothing could be read'}."
    )


def of_siblings(siblings: Sequence[Series]) -> str:
    spans = []
    for name in dict.fromkeys(name for one in siblings for name in one.readings):
        peaks = {one.device: values for one in siblings if (values := _measured(one, name))}
        if peaks:
            highest = max(peaks, key=lambda device: max(peaks[device]))
            low, high = min(map(min, peaks.values())), max(peaks[highest])
            span = (
                _number(low) if low == high else f"{_number(low)} to {_number(high)} (highest on {highest})"
            )
            spans.append(f"{name} {span}")
    return f"The node's {len(siblings)} other GPUs: {'; '.join(spans) or 'not read'}."


def _measured(series: Series, name: str) -> list[float]:
    return [value for value in series.readings.get(name, ()) if value is not None]


def _trend(values: Sequence[float]) -> str:
    low, high = min(values), max(values)
    if low == high:
        return _number(low)
    return f"first {_number(values[0])}, last {_number(values[-1])}" + "".join(
        f", {word} {_number(value)}"
        for word, value in (("min", low), ("max", high))
        if value not in (values[0], values[-1])
    )


def _number(value: float) -> str:
    return f"{value:.0f}"
