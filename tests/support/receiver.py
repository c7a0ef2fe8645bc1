"""A receiver of webhooks, which keeps each request."""

import json
import ssl
import threading
import time
from contextlib import contextmanager
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Callable, Iterator, NamedTuple

from support.server import HOST

PATH = "/hooks/t0ken-in-the-path"


class Request(NamedTuple):
    time: float
    path: str
    headers: Message
    body: bytes
    status: int


class Receiver(ThreadingHTTPServer):
    def __init__(self, tls: ssl.SSLContext | None, port: int) -> None:
        super().__init__((HOST, port), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self.server_port}{PATH}"
        self.requests: list[Request] = []
        self.answer: Callable[[bytes], tuple[int, dict[str, str]]] = lambda body: (200, {})

    def taken(self) -> list[bytes]:
        return [request.body for request in self.requests if request.status == 200]

    def changes(self) -> list[Any]:
        return [change for body in self.taken() for change in json.loads(body)["changes"]]

    def ids(self) -> list[Any]:
        return [change["row"]["id"] for change in self.changes()]


class Handler(BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        size = int(self.headers["Content-Length"])
        body = self.rfile.read(size)
        if len(body) < size:  # its sender was killed
            return
        status, headers = self.server.answer(body)
        request = Request(time.monotonic(), self.path, self.headers, body, status)
        self.server.requests.append(request)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


@contextmanager
def receiving(tls: ssl.SSLContext | None = None, port: int = 0) -> Iterator[Receiver]:
    with Receiver(tls, port) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()
