"""A local web server that answers as a test tells it to."""

import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Seen(NamedTuple):
    method: str
    path: str
    headers: object
    body: bytes
    at: float


class Web(ThreadingHTTPServer):
    """`answer(request)` returns (status, headers, body), or None to hang up."""

    request_queue_size = 128  # A connection that finds the queue full is tried again only after a second.

    def __init__(self, answer=lambda request: (200, {}, b"")):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.seen = answer, []
        self.origin = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def play(self, *answers):
        """Give these in turn, and the last for ever."""
        self.seen.clear()
        self.answer = lambda request: answers[min(len(self.seen), len(answers)) - 1]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append(request := Seen(self.command, self.path, self.headers, body, time.monotonic()))
        if (answer := self.server.answer(request)) is None:
            self.close_connection = True
            return
        status, headers, body = answer
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass
