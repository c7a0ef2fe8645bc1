"""What every throwaway server has: a scratch folder, a loopback port and one child process."""

import itertools
import os
import random
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from abc import ABC, abstractmethod
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, Self

from support.waiting import wait_until

HOST = "127.0.0.1"

# Every password starts with this, so that one search of any output finds a leak.
PASSWORD_MARK = "s3cr3t"


def _own_ports() -> Iterator[int]:
    """A port stays unbound until its server starts, so each pytest worker has a band to itself."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw7").removeprefix("gw"))
    band = list(range(20000 + worker % 8, 32000, 8))
    random.SystemRandom().shuffle(band)
    return itertools.cycle(band)


_PORTS = _own_ports()


def new_password() -> str:
    return PASSWORD_MARK + secrets.token_hex(8)


def free_port() -> int:
    """A port below the ephemeral range, so no client takes it while its server is restarting."""
    while True:
        port = next(_PORTS)
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
        return port


class Server(ABC):
    """A context manager: entering creates and starts the server, leaving removes every trace."""

    stop_signal: signal.Signals
    crash_signal: signal.Signals
    folder: Path

    def __init__(self) -> None:
        self.port = free_port()
        self.password = new_password()
        self._process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def _initialise(self) -> None:
        """Fills the empty scratch folder."""

    @abstractmethod
    def _command(self) -> list[str]:
        """The command that runs the server in the foreground."""

    @abstractmethod
    def _answers(self) -> bool:
        """Whether the server accepts queries yet."""

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="tailrace-server-"))
        try:
            self._initialise()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(crash=True)
        shutil.rmtree(self.folder)

    def start(self) -> None:
        log_path = self.folder / "server.log"
        with log_path.open("ab") as log:
            process = self._process = subprocess.Popen(
                self._command(),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

        def ready() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"the server exited:\n{log_path.read_text()[-4000:]}")
            return self._answers()

        wait_until(ready, f"{type(self).__name__} to start")

    def stop(self, crash: bool = False) -> None:
        if self._process:
            self._process.send_signal(self.crash_signal if crash else self.stop_signal)
            self._process.wait(timeout=60)
            self._process = None

    @contextmanager
    def down(self, crash: bool = False) -> Iterator[None]:
        """Keeps the server stopped for the length of a block."""
        self.stop(crash)
        try:
            yield
        finally:
            self.start()
