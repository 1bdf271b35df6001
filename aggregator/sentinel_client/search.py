"""`sentinel search`."""

from collections.abc import Iterator

from sentinel_client import options, views
from sentinel_shared.durations import utc
from sentinel_shared.search import Found
from sentinel_shared.terminal import Commands, counted


def add_commands(commands: Commands) -> None:
    show = options.showing(
        Found, "/search", _view, lambda given: options.query_of(given) | {"limit": given.limit}
    )
    parser = options.add(commands, "search", "find incidents, nodes, serials, jobs, tickets and notes", show)
    options.timed(options.filtered(parser, limit=20))


def _view(found: Found) -> list[str]:
    # The first section has nothing to be set apart from.
    return list(_sections(found))[1:]


def _sections(found: Found) -> Iterator[str]:
    gpus = [
        f"{views.mark(one.origin)}{one.gpu.serial or '-'}  {one.gpu.uuid or '-'}  "
        f"on {one.node} {one.gpu.device}"
        for one in found.gpus
    ]
    notes = [
        f"{utc(one.at)}  {one.node or f'#{one.incident}'}  {one.by or one.source}: "
        f"{views.mark(one.origin) if one.origin else ''}{' '.join(one.text.split())}"
        for one in found.notes.items
    ]
    notes += [views.MORE] * bool(found.notes.next)
    yield from views.section(counted(len(gpus), "GPU"), gpus)
    rmas = views.rmas(found.rmas.items) if found.rmas.items else []
    rmas += [views.MORE] * bool(found.rmas.next)
    yield from views.section(counted(found.rmas.total or 0, "RMA"), rmas)
    yield from views.section(
        counted(found.incidents.total or 0, "incident"), views.incidents(found.incidents)
    )
    yield from views.section(counted(found.nodes.total or 0, "node"), views.nodes(found.nodes))
    yield from views.section(counted(found.notes.total or 0, "note"), notes)
