"""A pseudo-terminal, to see what a person at a terminal sees."""

import os
import pty
import termios
import threading
from contextlib import contextmanager, suppress
from typing import Callable, Iterator

from support.program import Run


@contextmanager
def on_terminal(start: Callable[[int], Run], typed: str = "") -> Iterator[Run]:
    """Starts a run on a terminal. All that it shows there becomes its `stderr`."""
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (40, 160))
    run = start(device)
    os.close(device)
    os.write(screen, typed.encode())

    def record() -> None:
        # Reading fails once the process has gone.
        with run.stderr_path.open("ab", buffering=0) as log, suppress(OSError):
            while data := os.read(screen, 65536):
                log.write(data)

    recorder = threading.Thread(target=record)
    recorder.start()
    try:
        yield run
    finally:
        run.discard()
        recorder.join()
        os.close(screen)
