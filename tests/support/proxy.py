"""A loopback TCP proxy that can stall, slow, cut or tamper with traffic, and terminate TLS."""

import math
import re
import socket
import ssl
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from select import select
from typing import Callable

from support.server import HOST, free_port


@dataclass
class Trap:
    """Catches one request. Unless it `passes`, the client's connection is then closed."""

    trigger: bytes
    fate: Callable[[bytes, socket.socket, socket.socket], object]  # request, client, server
    passes: bool = False
    sprung: threading.Event = field(default_factory=threading.Event)


def _whole_request(start: bytes, client: socket.socket) -> bytes:
    """Reads the rest of an HTTP request. Any other kind is taken to be whole already."""
    head, _, body = start.partition(b"\r\n\r\n")
    length = re.search(rb"(?i)\r\ncontent-length: (\d+)", head)
    left = int(length[1]) - len(body) if length else 0
    while left > 0 and (more := client.recv(left)):
        start, left = start + more, left - len(more)
    return start


def _exchange(server: socket.socket, request: bytes) -> bytes:
    """The start of the server's reply, which is empty if the server has hung up."""
    with suppress(ConnectionError):
        server.sendall(request)
        return server.recv(65536)
    return b""


class Proxy:
    """A context manager. Its attributes may be changed while it runs."""

    def __init__(self, server_port: int, tls: ssl.SSLContext | None = None) -> None:
        self.port = free_port()
        self.allowance = math.inf  # bytes to pass on, in either direction, before stalling
        self.bytes_per_second = math.inf  # for each connection
        self.stalled = threading.Event()
        self.requests = bytearray()  # with TLS or `recording`, all that clients sent
        self.recording = False
        self.refusing = False  # closes new connections at once
        self.server_port = server_port
        self._tls = tls
        self._lock = threading.Lock()
        self._generation = 0  # a connection ends when this changes
        self._opened = self._silenced = 0  # connections, in the order of their opening
        self._traps: list[Trap] = []
        self._delayed: list[tuple[socket.socket, bytes]] = []
        self._listener = socket.create_server((HOST, self.port))

    def __enter__(self) -> "Proxy":
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()
        for server, _request in self._delayed:
            server.close()

    def reroute(self, address: str) -> str:
        """The server's address, changed to lead through this proxy."""
        return address.replace(f"{HOST}:{self.server_port}/", f"{HOST}:{self.port}/")

    def release(self) -> None:
        with self._lock:
            self.allowance = self.bytes_per_second = math.inf
            self.stalled.clear()

    def cut(self) -> None:
        """Closes the open connections, losing what they have not passed on."""
        self._generation += 1

    def silence(self) -> None:
        """The open connections pass nothing more, and neither end is told. New ones work."""
        self._silenced = self._opened

    def swallow_reply(self, trigger: bytes, instead: bytes = b"") -> Trap:
        """The server carries out the next request that holds these bytes, but nobody hears so."""

        def fate(request: bytes, client: socket.socket, server: socket.socket) -> None:
            _exchange(server, request)
            client.sendall(instead)

        return self._set(Trap(trigger, fate))

    def before(self, trigger: bytes, action: Callable[[], object]) -> Trap:
        """The next such request waits for the action, and then goes on as if nothing happened."""
        return self._set(Trap(trigger, lambda *_: action(), passes=True))

    def answer(self, trigger: bytes, reply: bytes) -> Trap:
        """The next such request gets this reply, and never reaches the server."""
        return self._set(Trap(trigger, lambda _, client, __: client.sendall(reply)))

    def delay(self, trigger: bytes) -> Trap:
        """The next such request is kept, with its link to the server, for `deliver_late`."""
        return self._set(
            Trap(trigger, lambda request, _, server: self._delayed.append((server.dup(), request)))
        )

    def deliver_late(self) -> bytes:
        """Sends the oldest delayed request, and returns the start of the reply."""
        server, request = self._delayed.pop(0)
        with server:
            return _exchange(server, request)

    def _set(self, trap: Trap) -> Trap:
        with self._lock:
            self._traps.append(trap)
        return trap

    def _spring(self, data: bytes, client: socket.socket, server: socket.socket) -> bytes:
        """What to pass on, which is nothing if a trap has ended the connection."""
        with self._lock:
            trap = next((trap for trap in self._traps if trap.trigger in data), None)
            if trap is None:
                return data
            self._traps.remove(trap)
        request = _whole_request(data, client)
        trap.fate(request, client, server)
        trap.sprung.set()
        return request if trap.passes else b""

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                # Read first, so that a cut which follows a refusal spares no connection.
                generation = self._generation
                if self.refusing:
                    client.close()
                    continue
                self._opened += 1
                arguments = [client, self._opened, generation]
                threading.Thread(target=self._serve, args=arguments, daemon=True).start()

    def _serve(self, client: socket.socket, number: int, generation: int) -> None:
        with suppress(OSError):
            if self._tls:
                client = self._tls.wrap_socket(client, server_side=True)
            with client, socket.create_connection((HOST, self.server_port)) as server:
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._relay(client, server, generation, number)

    def _relay(
        self, client: socket.socket, server: socket.socket, generation: int, number: int
    ) -> None:
        while generation == self._generation:
            for sender in select([client, server], [], [], 0.05)[0]:
                # Larger than a TLS record, so that none is left half read where select is blind.
                data = sender.recv(65536)
                while number <= self._silenced and generation == self._generation:
                    time.sleep(0.01)
                if not data or generation != self._generation:
                    return
                if sender is client and not (data := self._spring(data, client, server)):
                    return
                while not self._take(len(data)):
                    if generation != self._generation:
                        return
                    time.sleep(0.01)
                if (self._tls or self.recording) and sender is client:
                    self.requests += data
                (server if sender is client else client).sendall(data)
                time.sleep(len(data) / self.bytes_per_second)

    def _take(self, size: int) -> bool:
        with self._lock:
            if self.allowance <= 0:
                self.stalled.set()
                return False
            self.allowance -= size
            return True
