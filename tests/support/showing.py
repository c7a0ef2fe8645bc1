"""Runs the program for someone who is watching."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator


def say(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}", flush=True)


class Shell:
    """Shows each command as it would be typed, and lets it write to the screen."""

    def __init__(self, binary: Path, folder: Path, password: str) -> None:
        self._binary, self._folder = binary.resolve(), folder
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("TAILRACE_", "PG"))}
        self._env = inherited | {"XDG_STATE_HOME": str(folder), "PGPASSWORD": password}

    @contextmanager
    def started(self, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
        print("$ tailrace", *arguments, flush=True)
        command = [str(self._binary), *arguments]
        with subprocess.Popen(command, cwd=self._folder, env=self._env) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, *arguments: str) -> None:
        with self.started(*arguments) as process:
            if process.wait() != 0:
                sys.exit(f"The demo failed: tailrace exited with status {process.returncode}.")
