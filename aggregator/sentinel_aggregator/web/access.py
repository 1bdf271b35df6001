"""Who is asking, and whether they may: logins, roles, and the guards against other sites."""

import re
import time
from typing import Any
from urllib.parse import urlsplit

from litestar import Request
from litestar.exceptions import NotAuthorizedException, PermissionDeniedException
from msgspec import Struct

from sentinel_aggregator import enrolment
from sentinel_aggregator.enrolment import Purpose
from sentinel_aggregator.settings import Web
from sentinel_aggregator.store.database import Store

COOKIE = "sentinel_token"
USER_HEADER = "x-sentinel-user"

AnyRequest = Request[Any, Any, Any]

_READING = ("GET", "HEAD")
_PROXIED = ("forwarded", "x-forwarded-for", "x-real-ip")


class Visitor(Struct, frozen=True):
    name: str
    may_change: bool
    logged_in: bool


def check_site(request: AnyRequest, web: Web) -> None:
    """Refuses what another site's page made a browser send. Loopback is no protection against that."""
    host = request.headers.get("host", "")
    try:
        name = urlsplit(f"//{host}").hostname
    except ValueError:
        name = None
    # A page that rebinds its own name to our address still sends its own name.
    if name not in web.names:
        raise PermissionDeniedException(
            f"this aggregator is not called {host[:100]}; see the setting `web.url`"
        )
    if not web.needs_login and any(header in request.headers for header in _PROXIED):
        raise PermissionDeniedException("behind a proxy, set `web.url`, so that its visitors must log in")
    if request.method in _READING:
        return
    origin = request.headers.get("origin")
    ours = (None, f"http://{host}", f"https://{host}", web.address)
    if request.headers.get("sec-fetch-site") not in (None, "same-origin", "none") or origin not in ours:
        raise PermissionDeniedException("a change must come from this aggregator's own pages")


def identify(request: AnyRequest, web: Web, store: Store) -> Visitor:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    secret = secret.strip() if scheme.lower() == "bearer" else request.cookies.get(COOKIE, "")
    visitor = holder(store, secret) if secret else None
    if visitor is None and web.needs_login:
        raise NotAuthorizedException(
            "log in with a token; `sentinel-aggregator tokens create --role` makes one"
        )
    if visitor is None:
        # Anyone on this machine can claim any name, so the audit trail says that it is only a claim.
        claimed = re.sub(r"[^\w.@-]", "", request.headers.get(USER_HEADER, ""))[:64]
        visitor = Visitor(f"{claimed or 'someone'} (no login)", may_change=True, logged_in=False)
    return visitor


def check_role(request: AnyRequest, visitor: Visitor) -> None:
    if request.method not in _READING and not visitor.may_change:
        raise PermissionDeniedException(f"{visitor.name} is a viewer; changes take an operator's token")


def holder(store: Store, secret: str) -> Visitor | None:
    token = enrolment.find_token(store, secret, time.time())
    if token is None or token.purpose not in (Purpose.VIEWER, Purpose.OPERATOR):
        return None
    return Visitor(token.name, token.purpose is Purpose.OPERATOR, logged_in=True)
