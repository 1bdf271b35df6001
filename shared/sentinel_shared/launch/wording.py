"""Formats preflight answers and memory figures, for both `sentinel-launch` and `sentinel kb`."""

from collections.abc import Iterator

from msgspec.structs import asdict

from sentinel_shared.describe import labelled
from sentinel_shared.launch.memory import Measurement, Prediction, Profile
from sentinel_shared.launch.options import format_fix
from sentinel_shared.launch.questions import KnownFailure, KnownFix, Preflight
from sentinel_shared.launch.records import LaunchTarget
from sentinel_shared.terminal import counted
from sentinel_shared.vocabulary import Origin

_FIGURES = {"non_torch": "non-torch", "kv_cache": "KV cache"}
_SOURCES = 8  # the most launches that a prediction lists


def format_target(target: LaunchTarget) -> str:
    parts = [
        target.artifact or "an unnamed model",
        target.revision and f"at {target.revision[:14]}",
        target.quantization not in ("", "none") and f"in {target.quantization}",
        target.gpu_model and f"on {target.gpu_model}",
        target.engine_version and f"with vLLM {target.engine_version}",
    ]
    return " ".join(part for part in parts if part)


def preflight(known: Preflight) -> Iterator[str]:
    mark = "SIMULATED: " if known.origin is Origin.SIMULATED else ""
    record = f"{known.booted:,} of {known.launches:,} started" if known.launches else "no launch is on record"
    yield f"{mark}{format_target(known.target)}: {record}."
    if known.provider_down:
        warning = "The last three launches from it ended in an outage, so none is retried until it answers."
        yield from labelled("Warning", f"{known.provider_down} seems to be down. {warning}")
    for needs in known.requirements:
        yield from labelled(
            "Needs", f"{needs}, as earlier launches of this model show. Only you can grant it."
        )
    for failure in known.failures:
        yield from known_failure(failure)
    for one in known.elsewhere:
        yield from labelled("Elsewhere", f"{one.name}, {counted(one.launches, 'time')} for {one.where}.")
    if known.fixes:
        yield from labelled("All fixes", format_fix({name: fix[name] for fix in known.fixes for name in fix}))
    if known.memory:
        yield from memory(known.memory)


def known_failure(failure: KnownFailure) -> Iterator[str]:
    title = f"{failure.title} [rule {failure.rule}]" if failure.rule else f'"{failure.title}" [quoted]'
    seen = f"{failure.name}, layer {failure.layer}, seen {counted(failure.launches, 'time')}"
    yield from labelled("Expect" if failure.expected else "Possible", f"{title} ({seen})")
    for fix in failure.fixes:
        yield from labelled("  Fix", _fix(fix))
    if failure.beside:
        yield from labelled(
            "  Also", ", ".join(f"{one.name} ({one.probability:.0%})" for one in failure.beside)
        )


def _fix(one: KnownFix) -> str:
    if not one.fix:
        return f"{one.text} [{one.source}]"
    record = [f"It {one.rate.spoken}" if one.rate.held or one.rate.failed else "It has no record"]
    if one.rate.held:
        record.append(
            f", on {counted(one.nodes, 'node')}; a start took {one.seconds:g} s, {one.gpu_hours:g} GPU-hours"
        )
    if one.unmet:
        record.append(f"; {counted(one.unmet, 'start')} with it did not meet the request")
    withheld = f" Not applied: {one.withheld}." if one.withheld else ""
    return f"{format_fix(one.fix)} [{one.source}]: {one.text} {''.join(record)}.{withheld}".replace(
        ":  ", ": "
    )


def memory(found: Measurement | Prediction) -> Iterator[str]:
    if isinstance(found, Measurement):
        yield from labelled(
            "Measured", f"{figures(found.profile)}, in launch {found.boot} with this exact fingerprint."
        )
        return
    spreads = (
        f"{_figure(name)} {one.median:.2f}"
        + (f" ({one.low:.2f} to {one.high:.2f} in {one.examples})" if one.examples > 1 else " (one example)")
        for name, one in found.figures.items()
    )
    more = len(found.boots) - _SOURCES
    ids = ", ".join(map(str, found.boots[:_SOURCES])) + (f" and {more} more" if more > 0 else "")
    yield from labelled("Predicted", f"GiB on each GPU: {', '.join(spreads)}.")
    yield from labelled(
        "",
        f"From launch{'es' * (len(found.boots) > 1)} {ids}."
        + (f" They differ from this in {', '.join(found.differ)}." if found.differ else "")
        + (f" Not compared: {', '.join(found.unknown)}." if found.unknown else ""),
    )


def figures(profile: Profile) -> str:
    given = [
        f"{_figure(name)} {value:.2f}" for name, value in asdict(profile.used).items() if value is not None
    ]
    return f"GiB on {profile.rank or 'an unknown rank'}: {', '.join(given) or 'no figure'}"


def _figure(name: str) -> str:
    return _FIGURES.get(name, name.replace("_", " "))
