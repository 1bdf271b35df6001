"""A real HTTP server on loopback that keeps what is posted to it, and answers as a test tells it to."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Post(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """`answer` takes a post, and gives a status, a body and headers. `taken` holds the posts that got a 2xx."""

    def __init__(self, answer=None):
        self.posts, self.taken, self.status = [], [], 200
        self.answer = answer or (lambda _: (self.status, b"", {}))
        self._closed = threading.Event()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                headers = {name.lower(): value for name, value in self.headers.items()}
                post = Post(self.path, headers, self.rfile.read(int(headers["content-length"])))
                receiver.posts.append(post)
                status, body, extra = receiver.answer(post)
                if status < 300:
                    receiver.taken.append(post)
                with suppress(OSError):
                    self.send_response(status)
                    for name, value in {"content-type": "application/json", **extra}.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.writelines([body] if isinstance(body, bytes) else body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def hang(self, _):
        self._closed.wait()
        return 500, b"", {}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()


def answer(**changes):
    """A model's answer that keeps the contract, whatever the incident."""
    return {
        "summary": "The GPU reported a fault.",
        "likely_cause": "Its firmware stopped.",
        "evidence": ["E1"],
        "action": "RESET_GPU",
        "confidence": 0.9,
        "next_checks": ["Read the GPU again after the reset."],
    } | changes


def completion(content, finish="stop", usage=(900, 100)):
    """An OpenAI-compatible endpoint's response."""
    text = content if isinstance(content, str) else json.dumps(content)
    body = {
        "choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish}]
    }
    if usage:
        body["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return 200, json.dumps(body).encode(), {}


def saying(**changes):
    return lambda _: completion(answer(**changes))
