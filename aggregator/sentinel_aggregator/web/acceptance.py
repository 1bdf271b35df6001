"""The API route and the form with which a person lowers what a node should have."""

from typing import Any

from litestar import Response, Router
from litestar.params import FromPath, JSONBody

from sentinel_aggregator.fleet import node_health
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.queries import nodes
from sentinel_aggregator.web.access import Visitor
from sentinel_aggregator.web.api import write
from sentinel_aggregator.web.forms import filled_in, see_other, submit
from sentinel_aggregator.web.parameters import FormDep, VisitorDep, WriterDep
from sentinel_aggregator.web.rendering import link
from sentinel_shared import api
from sentinel_shared.nodes import NodeRecord


@write("/nodes/{name:str}/accept", summary="Lower what a node should have, to levels that it has now")
def accept(
    core: WriterDep, visitor: VisitorDep, name: FromPath[str], data: JSONBody[api.Accepting]
) -> NodeRecord:
    return _accept(core, visitor, name, data)


@submit("/nodes/{name:str}/accept")
def accept_form(core: WriterDep, visitor: VisitorDep, name: FromPath[str], typed: FormDep) -> Response[Any]:
    fields: dict[str, Any] = {key: typed[key] for key in ("reason", "origin") if key in typed}
    levels = {key: value for key, value in typed.items() if key not in fields}
    node = _accept(core, visitor, name, filled_in({**fields, "levels": levels}, api.Accepting))
    return see_other(link("/nodes", name, origin=node.origin))


def _accept(core: CoreWriter, visitor: Visitor, name: str, asked: api.Accepting) -> NodeRecord:
    with core.writing(core.now()) as fleet:
        node_health.accept(
            fleet, nodes.find(fleet, name, asked.origin), visitor.name, asked.reason, asked.levels
        )
    with core.reading(core.now()) as fleet:
        return nodes.find(fleet, name, asked.origin)


def router() -> Router:
    forms = Router("/", route_handlers=[accept_form], include_in_schema=False)
    return Router("/", route_handlers=[Router(api.PREFIX, route_handlers=[accept]), forms])
