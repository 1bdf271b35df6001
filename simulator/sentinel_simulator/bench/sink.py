"""A web server that accepts every request: a stand-in for a pager, and for an empty model server."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_ANSWER = (
    b'{"choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "{}"}}]}'
)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(_ANSWER)))
        self.end_headers()
        self.wfile.write(_ANSWER)

    def log_message(self, *_: object) -> None:
        """Requests are not logged."""


@contextmanager
def everything_on(folder: Path) -> Iterator[str]:
    """Runs the server, and yields settings that use it as Alertmanager, webhook and model."""
    secret = folder / "webhook.secret"
    secret.write_text("a secret that is only for the benchmark")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f'url = "http://127.0.0.1:{server.server_port}"'
        try:
            yield "\n".join(
                [
                    "paging.simulated = true",
                    f"paging.alertmanagers.main = {{{url}}}",
                    f'paging.webhooks.hook = {{{url}, secret_file = "{secret}"}}',
                    f'model = {{{url}, name = "none"}}',
                ]
            )
        finally:
            server.shutdown()
