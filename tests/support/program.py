"""Runs the program as a user would, in a home of its own, and keeps all that it prints."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, Iterator, Sequence, TypeVar

from support.server import PASSWORD_MARK
from support.waiting import wait_until

T = TypeVar("T")

# Reports go to standard error, since gcc's UBSan ignores log_path when ASan is linked too.
_SANITIZER_REPORT = re.compile(r"(Address|Leak|Thread|UndefinedBehavior)Sanitizer|runtime error:")
_SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "detect_stack_use_after_return=1:quarantine_size_mb=64",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": "second_deadlock_stack=1:atexit_sleep_ms=0",
}


class Run:
    """One process. Its output goes to files, which outlive it even if it is killed."""

    def __init__(
        self, command: Sequence[str], env: dict[str, str], log_stem: Path, terminal: int | None
    ) -> None:
        self.command = command
        self.stdout_path = log_stem.with_suffix(".stdout")
        self.stderr_path = log_stem.with_suffix(".stderr")
        with self.stdout_path.open("ab") as stdout, self.stderr_path.open("ab") as stderr:
            self.process = subprocess.Popen(
                command,
                env=env,
                cwd=env["HOME"],
                stdin=subprocess.DEVNULL if terminal is None else terminal,
                stdout=stdout if terminal is None else terminal,
                stderr=stderr if terminal is None else terminal,
                start_new_session=True,
            )

    @property
    def stdout(self) -> str:
        return self.stdout_path.read_bytes().decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_path.read_bytes().decode(errors="replace")

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def expect_exit(self, status: int, timeout: float | None = None) -> "Run":
        found = self.process.wait(timeout)
        if found != status:
            raise AssertionError(f"exit status {found}, not {status}:\n{self.stderr[-4000:]}")
        return self

    def expect_alive(self) -> None:
        if not self.alive:
            status = self.process.returncode
            raise AssertionError(f"exited early with status {status}:\n{self.stderr[-4000:]}")

    def wait_for(self, condition: Callable[[], T], what: str, interval: float = 0.05) -> T:
        """Waits for something that this process must bring about, so fails at once if it exits."""

        def check() -> T:
            self.expect_alive()
            return condition()

        return wait_until(check, what, interval=interval)

    def stop(self, number: signal.Signals = signal.SIGTERM) -> None:
        """Asks the process to stop, which must succeed."""
        self.expect_alive()
        self.process.send_signal(number)
        self.expect_exit(0, timeout=60)

    @property
    def frozen(self) -> bool:
        """Whether it is stopped, as by SIGSTOP."""
        return self.kernel_status("State").startswith("T")

    def kernel_status(self, name: str) -> str:
        """A field of /proc/PID/status."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return dict(line.split(":", 1) for line in lines)[name].strip()

    def kill(self) -> None:
        """kill -9, of a process that must still be running."""
        self.expect_alive()
        self.discard()

    def discard(self) -> None:
        if self.alive:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


class Program:
    """A context manager that leaves no process behind."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary = binary.resolve()
        self.home = folder / "home"
        self.state = self.home / "state" / "tailrace"
        self.store: str | None = None  # the value of --db
        self.launcher: list[str] = []  # a command that runs the program, such as time(1)
        self.runs: list[Run] = []
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "XDG_STATE_HOME": str(self.state.parent),
            "LANG": "C.UTF-8",
            "TERM": "xterm",
            **_SANITIZER_OPTIONS,
        }
        self._logs = folder / "logs"
        self._logs.mkdir(parents=True)
        self.home.mkdir(exist_ok=True)

    def __enter__(self) -> "Program":
        return self

    def __exit__(self, *_: object) -> None:
        for run in self.runs:
            run.discard()

    @contextmanager
    def environment(self, **variables: str) -> Iterator[None]:
        """For the processes that a block starts."""
        self.env.update(variables)
        try:
            yield
        finally:
            for name in variables:
                del self.env[name]

    def start(self, *arguments: str, terminal: int | None = None) -> Run:
        store = ["--db", self.store] if self.store else []
        command = [*self.launcher, str(self.binary), *store, *arguments]
        self.runs.append(Run(command, self.env, self._logs / str(len(self.runs)), terminal))
        return self.runs[-1]

    def run(self, *arguments: str, status: int = 0) -> Run:
        return self.start(*arguments).expect_exit(status)

    def misconduct(self) -> list[str]:
        """What no run may do, however it ended: trip a sanitizer, or give away a password."""
        found = []
        for run in self.runs:
            if _SANITIZER_REPORT.search(run.stderr):
                found.append(f"a sanitizer report:\n{run.stderr[-20000:]}")
        for path in (*self._logs.iterdir(), *self.state.rglob("*")):
            if path.is_file() and PASSWORD_MARK.encode() in path.read_bytes():
                found.append(f"a password in clear in {path}")
        return found
