"""Turns a launch record into graph cases: one for each failure that it hit or had a fix for. No I/O."""

from collections.abc import Iterator

from sentinel_aggregator.launches.history import TargetHistory, counted_failures
from sentinel_shared.failures import LaunchEffects
from sentinel_shared.knowledge import (
    ARTIFACT,
    CASES_PER_LAUNCH,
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
from sentinel_shared.launch.kinds import effects_of, title_of
from sentinel_shared.launch.options import format_fix
from sentinel_shared.launch.records import LaunchRecord, LaunchResult, LaunchTarget

_OUTCOMES = {LaunchResult.HELD: Outcome.HELD, LaunchResult.FAILED: Outcome.DID_NOT_CLEAR}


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


def cases_of(record: LaunchRecord, past: TargetHistory) -> list[Case]:
    launch = record.launch
    met = {failure.name: failure for _, failure in counted_failures(launch, past.book)}
    carried = [one.remedy.failure for one in record.trials if one.remedy.failure in past.sightings]
    avoided = {name: past.latest(name).failure for name in carried if name not in met}
    failures = list((avoided | met).values())[:CASES_PER_LAUNCH] if launch.target.artifact else []
    signals = tuple(Signal(LAUNCH_PREFIX + one.name, title_of(one, past.book)) for one in failures)
    context, traits = context_of(launch.target), {"gpus": str(launch.topology.gpus)}
    return [
        Case(
            launch_case(record.id, place),
            # Only the first case lists the signals, so that co-occurrence counts each launch once.
            FailureSignature(
                record.origin, signal.name, signal.title, () if place else signals, context, traits
            ),
            record.node,
            record.at,
            tuple(
                FixTried(format_fix(one.remedy.fix), _OUTCOMES.get(one.result, Outcome.UNKNOWN), one.seconds)
                for one in record.trials
                if one.remedy.failure == failure.name
            ),
            min(launch.topology.gpus, 1_000_000),
            tuple(_constraints(effects_of(failure, past.book), context)) if failure.name in met else (),
            avoided=failure.name not in met,
        )
        for place, (failure, signal) in enumerate(zip(failures, signals, strict=True))
    ]


def _constraints(effects: LaunchEffects, context: Context) -> Iterator[Constraint]:
    """Constraints apply to this model only, because others of its family may not share them."""
    artifact = ARTIFACT, context[ARTIFACT]
    if effects.requires:
        yield Constraint(artifact, Relation.REQUIRES, (REQUIREMENT, effects.requires))
    if (part := effects.incompatible_with) and part in context:
        yield Constraint(artifact, Relation.INCOMPATIBLE_WITH, (part, context[part]))
