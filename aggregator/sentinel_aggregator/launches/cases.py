"""Makes the graph's cases of a boot: one for each failure that it met, or carried a fix for. No I/O."""

from collections.abc import Iterator

from sentinel_aggregator.launches.experience import Experience, counted_failures
from sentinel_shared.knowledge import (
    ARTIFACT,
    CASES_OF_A_BOOT,
    ENGINE,
    ENGINE_VERSION,
    GPU,
    LAUNCH_PREFIX,
    QUANTIZATION,
    REQUIREMENT,
    REVISION,
    Case,
    Constraint,
    Context,
    FailureSignature,
    FixTried,
    Outcome,
    Relation,
    Signal,
    launch_case,
)
from sentinel_shared.launch.kinds import REQUIREMENTS, title_of
from sentinel_shared.launch.options import spelt
from sentinel_shared.launch.records import LaunchFailure, LaunchRecord, LaunchResult, LaunchTarget

_OUTCOMES = {LaunchResult.HELD: Outcome.HELD, LaunchResult.FAILED: Outcome.DID_NOT_CLEAR}
# The part of a context that a class shows the artifact cannot run on as it is.
_INCOMPATIBLE = {"quantization_min_capability": GPU, "unsupported_architecture": ENGINE_VERSION}


def context_of(target: LaunchTarget) -> Context:
    parts = {
        ENGINE: "vllm",
        ARTIFACT: target.artifact,
        REVISION: target.revision,
        QUANTIZATION: target.quantization,
        ENGINE_VERSION: target.engine_version,
        GPU: target.gpu_model,
    }
    return {name: value for name, value in parts.items() if value}


def cases_of(boot: LaunchRecord, past: Experience) -> list[Case]:
    launch = boot.launch
    met = {failure.name: failure for _, failure in counted_failures(launch, past.book)}
    carried = [one.remedy.failure for one in boot.trials if one.remedy.failure in past.sightings]
    avoided = {name: past.latest(name).failure for name in carried if name not in met}
    failures = list((avoided | met).values())[:CASES_OF_A_BOOT] if launch.target.artifact else []
    signals = tuple(Signal(LAUNCH_PREFIX + one.name, title_of(one, past.book)) for one in failures)
    context, traits = context_of(launch.target), {"gpus": str(launch.topology.gpus)}
    return [
        Case(
            launch_case(boot.id, place),
            # The first case speaks for all of them, so that a launch counts once in what goes together.
            FailureSignature(
                boot.origin, signal.name, signal.title, () if place else signals, context, traits
            ),
            boot.node,
            boot.at,
            tuple(
                FixTried(spelt(one.remedy.fix), _OUTCOMES.get(one.result, Outcome.UNKNOWN), one.seconds)
                for one in boot.trials
                if one.remedy.failure == failure.name
            ),
            min(launch.topology.gpus, 1_000_000),
            tuple(_constraints(failure, context)) if failure.name in met else (),
            avoided=failure.name not in met,
        )
        for place, (failure, signal) in enumerate(zip(failures, signals, strict=True))
    ]


def _constraints(failure: LaunchFailure, context: Context) -> Iterator[Constraint]:
    """Always of the artifact itself. Its family may well need nothing of the kind."""
    artifact = ARTIFACT, context[ARTIFACT]
    if failure.name in REQUIREMENTS:
        yield Constraint(artifact, Relation.REQUIRES, (REQUIREMENT, REQUIREMENTS[failure.name]))
    if (part := _INCOMPATIBLE.get(failure.name, "")) in context:
        yield Constraint(artifact, Relation.INCOMPATIBLE_WITH, (part, context[part]))
