"""A loopback TCP proxy that can stall, slow down or cut traffic, and can terminate TLS."""

import math
import socket
import ssl
import threading
import time
from contextlib import suppress
from select import select

from support.server import HOST, free_port


class Proxy:
    """A context manager. Its attributes may be changed while it runs."""

    def __init__(self, server_port: int, tls: ssl.SSLContext | None = None) -> None:
        self.port = free_port()
        self.allowance = math.inf  # bytes to pass on, in either direction, before stalling
        self.bytes_per_second = math.inf  # for each connection
        self.stalled = threading.Event()
        self.requests = bytearray()  # with TLS, all that clients sent, decrypted
        self._server_port = server_port
        self._tls = tls
        self._lock = threading.Lock()
        self._generation = 0  # a connection ends when this changes
        self._listener = socket.create_server((HOST, self.port))

    def __enter__(self) -> "Proxy":
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def reroute(self, address: str) -> str:
        """The server's address, changed to lead through this proxy."""
        return address.replace(f"{HOST}:{self._server_port}/", f"{HOST}:{self.port}/")

    def release(self) -> None:
        with self._lock:
            self.allowance = self.bytes_per_second = math.inf
            self.stalled.clear()

    def cut(self) -> None:
        """Closes the open connections, losing what they have not passed on."""
        self._generation += 1

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        generation = self._generation
        with suppress(OSError):
            if self._tls:
                client = self._tls.wrap_socket(client, server_side=True)
            with client, socket.create_connection((HOST, self._server_port)) as server:
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._relay(client, server, generation)

    def _relay(self, client: socket.socket, server: socket.socket, generation: int) -> None:
        while generation == self._generation:
            for sender in select([client, server], [], [], 0.05)[0]:
                # Larger than a TLS record, so that none is left half read where select is blind.
                data = sender.recv(65536)
                if not data:
                    return
                while not self._take(len(data)):
                    if generation != self._generation:
                        return
                    time.sleep(0.01)
                if self._tls and sender is client:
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
