"""Logging in and out of the pages. The browser keeps the token itself, so revoking it ends the login."""

import re
from typing import Annotated, Any

from litestar import Response, Router
from litestar.datastructures import Cookie
from litestar.params import QueryParameter

from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.web import access
from sentinel_aggregator.web.access import AnyRequest
from sentinel_aggregator.web.forms import see_other, submit
from sentinel_aggregator.web.pages import view
from sentinel_aggregator.web.parameters import FormDep, SettingsDep
from sentinel_aggregator.web.rendering import render

# The cookie lasts this long, so that someone paged at night does not have to find their token first.
_REMEMBER = 30 * 86400


@view("/login")
def ask(request: AnyRequest, back: Annotated[str, QueryParameter(name="next")] = "/") -> Response[str]:
    return render(request, "login", back=local_path(back))


@submit("/login")
def log_in(request: AnyRequest, settings: SettingsDep, typed: FormDep) -> Response[Any]:
    secret, back = typed.get("token", "").strip(), local_path(typed.get("next", "/"))
    if access.holder(request, secret) is None:
        return render(request, "login", 401, back=back, refusal="that token is unknown, revoked or expired")
    return see_other(back, cookies=[_cookie(settings, secret, _REMEMBER)])


@submit("/logout")
def log_out(settings: SettingsDep) -> Response[Any]:
    return see_other("/login", cookies=[_cookie(settings, "", 0)])


def _cookie(settings: AggregatorSettings, value: str, age: int) -> Cookie:
    # Lax, not strict, so that the link in an alert opens logged in.
    secure = settings.web.address.startswith("https://")
    name = access.cookie_name(settings.web.address)
    return Cookie(name, value=value, max_age=age, secure=secure, httponly=True, samesite="lax")


def link(address: str, secret: str) -> str:
    """A link that logs a browser in; see static/login.js."""
    return f"{address}/login#token={secret}"


def local_path(address: str) -> str:
    """Returns a local path unchanged and `/` otherwise, so that a login cannot redirect to another site."""
    return address if re.fullmatch(r"/(?!/)[\w/?=&%+.~,:@\[\]-]*", address, re.ASCII) else "/"


def router() -> Router:
    return Router("/", route_handlers=[ask, log_in, log_out], opt={"public": True}, include_in_schema=False)
