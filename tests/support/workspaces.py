"""Builds workspaces, and drives them through the command line."""

import json
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator

import yaml

from support.program import Program, Run

Json = dict[str, Any]

_CONNECTORS = {"postgresql": "postgres", "clickhouse+https": "clickhouse"}


def resource(kind: str, id: str, **fields: object) -> Json:
    return {"version": "tapstate/v1", "kind": kind, "id": id, **fields}


def target(id: str, address: str, **fields: object) -> Json:
    scheme = address.partition(":")[0]
    connector = _CONNECTORS.get(scheme, scheme)
    return resource("source", id, connector=connector, config={"url": address}, **fields)


def feed(id: str, address: str, *tables: str | Json, mode: str = "cdc") -> Json:
    """A source that is read. With no tables it has them all."""
    return target(id, address, mode=mode) | ({"tables": list(tables)} if tables else {})


def step(kind: str, id: str, inputs: object, **body: object) -> Json:
    return {"id": id, "from": inputs, "type": kind, **body}


def sync(inputs: object, *targets: str, **settings: object) -> Json:
    """A pipeline's `serve`."""
    return {"from": inputs, "sync": [{"source": each, **settings} for each in targets]}


def view(id: str, input: str, primary_key: object = "id", **settings: object) -> Json:
    return {"id": id, "from": input, "primary_key": primary_key, **settings}


@dataclass
class Workspace:
    program: Program
    name: str = "flow"  # of its pipeline

    @property
    def folder(self) -> Path:
        return self.program.home / "work"

    def write(self, *resources: Json) -> None:
        """Each goes in a file that is named after it, in place of what was there."""
        self.folder.mkdir(exist_ok=True)
        for each in resources:
            text = yaml.safe_dump(json.loads(json.dumps(each)), sort_keys=False)
            (self.folder / f"{each['id']}.tap.yml").write_text(text)

    def define(self, source: object, *transforms: Json, **fields: object) -> None:
        """Writes the pipeline."""
        steps = {"transforms": transforms} if transforms else {}
        self.write(resource("pipeline", self.name, source=source, **steps, **fields))

    def publish(self, *flags: str, status: int = 0) -> Run:
        return self.program.run("publish", str(self.folder), *flags, status=status)

    def start(self, *flags: str) -> Run:
        return self.program.start("run", str(self.folder), *flags)

    def once(self, status: int = 0) -> Run:
        return self.start("--once").expect_exit(status)

    @contextmanager
    def streaming(self) -> Iterator[Run]:
        """Runs a block while the pipeline streams, then stops it, which must succeed."""
        run = self.start()
        self.wait_for_state(run, "streaming")
        yield run
        run.stop()

    def command(self, name: str, *arguments: str, status: int = 0) -> Run:
        """Runs a command that takes the pipeline's id."""
        return self.program.run(name, self.name, *arguments, status=status)

    def report(self, name: str, *arguments: str, status: int = 0) -> Any:
        """What such a command prints with --json."""
        return json.loads(self.command(name, *arguments, "--json", status=status).stdout)

    def status(self) -> Json:
        status: Json = self.report("status")
        return status

    def wait_for_state(self, run: Run, state: str) -> Json:
        def reached() -> Json:
            # Unlike `status ID`, the list succeeds before the pipeline is stored.
            listed = json.loads(self.program.run("status", "--json").stdout)
            return next((s for s in listed if (s["id"], s["state"]) == (self.name, state)), {})

        return run.wait_for(reached, f"the state {state}", interval=0.1)
