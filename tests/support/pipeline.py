"""One named pipeline from a source to a destination, driven through the command line."""

import json
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Iterator

from support import oracle
from support.destinations.base import Destination
from support.destinations.json_lines import JsonLinesDestination
from support.program import Program, Run


@dataclass
class Pipeline:
    program: Program
    source: oracle.Source
    destination: Destination
    name: str = "mirror"

    # Set these to reach either side by another route or login than the oracle's.
    source_address: str | None = None
    destination_address: str | None = None

    def _definition(self) -> list[str]:
        source = self.source_address or self.source.address
        destination = self.destination_address or self.destination.address
        return [source, destination, "--name", self.name]

    def start(self, *flags: str, terminal: int | None = None) -> Run:
        run = self.program.start("replicate", *self._definition(), *flags, terminal=terminal)
        if isinstance(self.destination, JsonLinesDestination):
            self.destination.outputs.append(run.stdout_path)
        return run

    def once(self, *flags: str, status: int = 0) -> Run:
        return self.start("--once", *flags).expect_exit(status)

    def sync(self, *flags: str) -> Run:
        """Catches up, after which every table must equal its source."""
        run = self.once(*flags)
        self.assert_mirrored()
        return run

    @contextmanager
    def streaming(self, *flags: str) -> Iterator[Run]:
        """Runs a block while the pipeline streams, then stops it, which must succeed."""
        run = self.start(*flags)
        self.wait_for_state(run, "streaming")
        yield run
        run.stop()

    def check(self, *flags: str, status: int = 0) -> Run:
        return self.program.run("check", *self._definition(), *flags, status=status)

    def command(self, name: str, *arguments: str, status: int = 0) -> Run:
        """Runs a command that takes the pipeline's id."""
        return self.program.run(name, self.name, *arguments, status=status)

    def report(self, name: str, *arguments: str, status: int = 0) -> Any:
        """What such a command prints with --json."""
        return json.loads(self.command(name, *arguments, "--json", status=status).stdout)

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = self.report("status")
        return status

    def wait_for_state(self, run: Run, state: str) -> dict[str, Any]:
        def reached() -> dict[str, Any]:
            # Unlike `status ID`, the list succeeds before the pipeline is stored.
            listed = json.loads(self.program.run("status", "--json").stdout)
            return next((s for s in listed if (s["id"], s["state"]) == (self.name, state)), {})

        return run.wait_for(reached, f"the state {state}", interval=0.1)

    def assert_mirrored(self, *tables: str) -> None:
        oracle.assert_mirrored(self.source, self.destination, *tables)

    def wait_until_mirrored(self, run: Run, *tables: str) -> None:
        def equal() -> bool:
            return not oracle.differences(self.source, self.destination, *tables)

        try:
            run.wait_for(equal, "the destination to catch up", interval=0.2)
        except TimeoutError:
            self.assert_mirrored(*tables)  # says what differs
            raise
