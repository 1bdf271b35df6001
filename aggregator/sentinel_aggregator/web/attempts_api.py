"""The API's routes for attempts, and for what a person sees before and after approving them."""

from litestar import Router
from litestar.params import FromPath, FromQuery, JSONBody
from litestar.response import File
from msgspec.structs import replace

from sentinel_aggregator.operations import approvals, reviews
from sentinel_aggregator.queries import attempts
from sentinel_aggregator.queries.filters import Missing
from sentinel_aggregator.queries.switches import automation_history
from sentinel_aggregator.repair.commands import kept_output
from sentinel_aggregator.web.api import read, write
from sentinel_aggregator.web.parameters import FilterDep, ReaderDep, SettingsDep, VisitorDep, WriterDep
from sentinel_aggregator.web.privacy import require_operator, shown_to
from sentinel_shared import api
from sentinel_shared.approvals import AutomationHistory, Review
from sentinel_shared.repair import Attempt
from sentinel_shared.vocabulary import Action

_BYTES = "application/octet-stream"


@read("/attempts", summary="Attempts: unfinished ones by urgency, or with `state=all` every one")
def attempt_list(core: ReaderDep, visitor: VisitorDep, wanted: FilterDep) -> api.Page[Attempt]:
    listed = attempts.attempts(core, wanted, core.now())
    return replace(listed, items=shown_to(visitor, listed.items))


@read("/attempts/{number:int}", summary="One attempt: its plan, approval, steps and result")
def attempt(core: ReaderDep, visitor: VisitorDep, number: FromPath[int]) -> Attempt:
    return shown_to(visitor, [attempts.attempt(core, number)])[0]


@write("/attempts/{number:int}/cancel", summary="Do nothing more; a drained node stays drained")
def cancel(
    core: WriterDep, visitor: VisitorDep, number: FromPath[int], data: JSONBody[api.Declining]
) -> Attempt:
    return approvals.cancel(core, number, visitor.name, data.reason, core.now())


@read("/incidents/{number:int}/review", summary="What can be approved, with its commands, jobs and names")
def review(
    core: ReaderDep,
    settings: SettingsDep,
    visitor: VisitorDep,
    number: FromPath[int],
    action: FromQuery[Action | None] = None,
    nodes: FromQuery[str] = "",
) -> Review:
    require_operator(visitor)
    return reviews.review(core, settings.clusters, number, action, nodes)


@read("/automation/history", summary="Stops, starts and resets, and the drains that tripped a breaker")
def history(core: ReaderDep, settings: SettingsDep) -> AutomationHistory:
    return automation_history(core, settings.clusters, core.now())


@read(
    "/attempts/{number:int}/output/{step:str}", summary="All that a site command printed", media_type=_BYTES
)
def output(
    core: ReaderDep, settings: SettingsDep, visitor: VisitorDep, number: FromPath[int], step: FromPath[str]
) -> File:
    require_operator(visitor)
    kept = {one.stage.name.lower(): one.kept for one in attempts.attempt(core, number).deeds if one.kept}
    if step not in kept:
        raise Missing(
            f"attempt {number} ran no command for {step[:40]!r}; it has {', '.join(kept) or 'none'}"
        )
    path = kept_output(settings.home, kept[step])
    if not path.is_file():
        raise Missing("that output has expired, or is on the aggregator that ran the command")
    with path.open("rb") as file:
        suffix = ".gz" if file.read(2) == b"\x1f\x8b" else ".txt"
    return File(path, filename=f"attempt-{number}-{step}{suffix}", media_type=_BYTES)


def router() -> Router:
    return Router(api.PREFIX, route_handlers=[attempt_list, attempt, cancel, review, history, output])
