"""Runs the web application on a thread of its own."""

import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.config.settings import AggregatorSettings, Web
from sentinel_aggregator.ingest.access import CoreControl
from sentinel_aggregator.knowledge.base import KnowledgeBase
from sentinel_aggregator.web.app import application
from sentinel_aggregator.web.logins import Logins
from sentinel_shared import local_login
from sentinel_shared.errors import Refusal


def check_certificate(web: Web) -> None:
    if web.tls_certificate:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(web.tls_certificate, web.tls_key, "")
        except OSError as error:
            raise Refusal(f"cannot use web.tls_certificate and web.tls_key: {error}") from None


@contextmanager
def serving(core: CoreControl, settings: AggregatorSettings, base: KnowledgeBase) -> Iterator[None]:
    web = settings.web
    check_certificate(web)
    enrolment.keep_local_token(core.store, settings, core.now())
    app = application(core, settings, base)
    app.state.logins = logins = Logins(core.store, core.now)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        limit_concurrency=200,
        timeout_graceful_shutdown=2,
        ssl_certfile=web.tls_certificate,
        ssl_keyfile=web.tls_key,
    )
    config.load()
    try:
        bound = socket.create_server(
            (web.host, web.port), family=socket.AF_INET6 if ":" in web.host else socket.AF_INET
        )
    except OSError as error:
        raise Refusal(
            f"cannot serve on {web.host}:{web.port}: {error.strerror}; see the setting `web.port`"
        ) from None
    # Connections inherit this. Without it, a reply's last piece waits 40 ms for an acknowledgement.
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([bound],), name="web", daemon=True)
    thread.start()
    try:
        with local_login.listening(settings.home, web.port), logins.refreshed():
            yield
    finally:
        server.should_exit = True
        thread.join(5)
        bound.close()
