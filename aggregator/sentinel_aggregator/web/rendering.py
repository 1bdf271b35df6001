"""Turns records into HTML: the template environment, the words that pages use, and their links."""

import hashlib
import shlex
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from litestar import MediaType, Response
from markupsafe import Markup

from sentinel_aggregator.web import plots
from sentinel_aggregator.web.access import AnyRequest
from sentinel_shared import describe
from sentinel_shared.api import PREFIX
from sentinel_shared.durations import spoken, utc, when
from sentinel_shared.hostlist import compress
from sentinel_shared.incidents import ACTIVE, IncidentState
from sentinel_shared.nodes import NodeState
from sentinel_shared.terminal import counted, printable
from sentinel_shared.vocabulary import Action, Origin

ASSETS = {
    "sentinel.css": "text/css",
    "sentinel.js": "text/javascript",
    "login.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}

_ORDERS: dict[str, str] = {
    Action.NONE: "Nothing to do",
    Action.MONITOR: "Watch for a repeat",
    Action.RESTART_JOB: "Run the job again",
    Action.CHECK_APPLICATION: "Check the application",
    Action.NEEDS_HUMAN_REVIEW: "Review the evidence",
    Action.FIX_HOST_SOFTWARE: "Fix the host software",
    Action.DRAIN_NODE: "Inspect the node",
    Action.RESET_GPU: "Reset the GPU",
    Action.REBOOT_NODE: "Reboot the node",
    Action.RUN_DIAGNOSTICS: "Run diagnostics",
    Action.OPEN_RMA: "Open an RMA",
}


def render(request: AnyRequest, template: str, status: int = 200, **context: Any) -> Response[str]:
    """`origin` in the context marks the whole page, if it is not live."""
    query = {name: value for name, value in request.query_params.items() if value}
    shared = {
        "now": request.app.state.now(),
        "visitor": request.state.get("visitor"),
        "path": request.url.path,
        "query": query,
        # What stays chosen from page to page.
        "scope": {name: query[name] for name in ("origin", "cluster") if name in query},
        "origin": None,
        "refusal": None,
        "typed": {},
    }
    html = _environment().get_template(f"{template}.html").render(shared | context)
    return Response(html, status_code=status, media_type=MediaType.HTML)


@cache
def asset(name: str) -> bytes:
    return (files(__package__) / "static" / name).read_bytes()


def link(path: str, /, *parts: object, **query: object) -> str:
    """Each part is one segment of the path, whatever it holds."""
    given = {name: value for name, value in query.items() if value not in (None, "", 0)}
    address = "/".join([path, *(quote(str(part), safe="") for part in parts)])
    return f"{address}?{urlencode(given)}" if given else address


def order(action: str, drain: bool = False, nodes: int = 1) -> str:
    """An action in words. A past case may name a fix that is none of ours."""
    words = _ORDERS.get(action, action)
    if nodes > 1:
        words = words.replace("the node", "the nodes").replace("the GPU", "the GPUs")
    return f"Drain now, then {words[0].lower()}{words[1:]}" if drain else words


@cache
def _asset_link(name: str) -> str:
    """The address changes with the content, so a browser can keep it for good."""
    return link("/static", name, v=hashlib.sha256(asset(name)).hexdigest()[:10])


def _visible(value: object) -> object:
    """Escaping stops markup, but not the marks that hide or reorder text, as in a command to copy."""
    if isinstance(value, str) and not isinstance(value, Markup) and not value.isprintable():
        return "\n".join(map(printable, value.split("\n")))
    return value


def _commands(text: str) -> list[str]:
    """A step's lines are copied one by one, since they may be alternatives."""
    return [text] if "\\\n" in text else [line for line in text.split("\n") if line.strip()]


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        commands=_commands,
        compress=compress,
        counted=counted,
        iso=lambda wall: datetime.fromtimestamp(wall, UTC).isoformat(timespec="seconds"),
        number=lambda value: f"{value:,.0f}",
        percent=lambda share: f"{share:.0%}",
        shell=shlex.join,
        spoken=spoken,
        utc=utc,
        when=when,
        who=describe.who,
        words=lambda name: name.replace("_", " "),
    )
    environment.globals.update(
        ACTIVE=ACTIVE,
        API=PREFIX,
        Action=Action,
        IncidentState=IncidentState,
        NodeState=NodeState,
        Origin=Origin,
        asset=_asset_link,
        link=link,
        order=order,
        plots=plots.of_window,
    )
    return environment
