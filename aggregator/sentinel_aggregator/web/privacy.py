"""Restricts to operators the arguments and the output of site commands."""

from litestar.exceptions import PermissionDeniedException

from sentinel_aggregator.queries.attempts import without_commands
from sentinel_aggregator.web.access import Visitor
from sentinel_shared.repair import Attempt


def shown_to(visitor: Visitor, attempts: list[Attempt]) -> list[Attempt]:
    return attempts if visitor.may_change else [without_commands(one) for one in attempts]


def require_operator(visitor: Visitor) -> None:
    if not visitor.may_change:
        raise PermissionDeniedException(
            f"{visitor.name} is a viewer; site commands and their output take an operator's token"
        )
