"""Builds blueprints, and drives them and the daemon through the command line."""

import json
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import Any, Iterator

from support.paths import SHARED
from support.program import Program, Run
from support.server import HOST, free_port
from support.sql import Sql

Json = dict[str, Any]

PIPELINES_PAGE = SHARED / "seeds" / "000_41219ee7e075d2f3.txt"


def printed_sensor_mirror() -> str:
    """The text of the blueprint on that page."""
    page = PIPELINES_PAGE.read_text()
    start = page.index("{\n")
    return page[start : json.JSONDecoder().raw_decode(page, start)[1]]


def node(kind: str, **config: object) -> Json:
    return {"type": kind, "config": config}


def trigger(table: str, **config: object) -> Json:
    return node("TableTrigger", table=table, **config)


def sink(table: str, **config: object) -> Json:
    return node("TableSink", table=table, **config)


def calc(table: str) -> Json:
    return node("CalcColumns", table=table)


def keep(expr: str) -> Json:
    return node("Filter", expr=expr)


def field_map(*fields: Json, **config: object) -> Json:
    return node("FieldMap", fields=fields, **config)


def graph(name: str, nodes: dict[str, Json], *paths: str, **top: object) -> Json:
    """A path "a b c" wires rows from a to b to c, and "a.x b.y" wires those two ports."""
    edges = [
        {"from": a if "." in a else f"{a}.rows", "to": b if "." in b else f"{b}.in"}
        for path in paths
        for a, b in zip(path.split(), path.split()[1:])
    ]
    listed = [{"id": id} | each for id, each in nodes.items()]
    return {"version": 1, "name": name, "nodes": listed, "edges": edges, **top}


def chain(name: str, *nodes: Json, **top: object) -> Json:
    """The nodes in a row, with the ids n0, n1 and so on."""
    named = {f"n{place}": each for place, each in enumerate(nodes)}
    return graph(name, named, " ".join(named), **top)


def is_healthy(port: int) -> bool:
    connection = HTTPConnection(HOST, port, timeout=30)
    try:
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
    except ConnectionError:
        return False
    finally:
        connection.close()


@dataclass
class Site:
    """The program, and the database that holds both its store and the application's tables."""

    program: Program
    db: Sql

    def __post_init__(self) -> None:
        self.program.store = self.db.address

    def file(self, blueprint: Json | str) -> str:
        """Writes a blueprint, or the text of one, to a file that is named after it."""
        text = blueprint if isinstance(blueprint, str) else json.dumps(blueprint, indent=1)
        path = self.program.home / f"{json.loads(text)['name']}.json"
        path.write_text(text)
        return str(path)

    def report(self, *arguments: str, status: int = 0) -> Any:
        """What a command prints with --json."""
        return json.loads(self.program.run(*arguments, "--json", status=status).stdout)

    def publish(self, *blueprints: Json | str) -> Any:
        return self.report("publish", *map(self.file, blueprints))

    def once(self, *blueprints: Json | str, status: int = 0) -> Run:
        return self.program.run("run", *map(self.file, blueprints), "--once", status=status)

    def start_daemon(self, *flags: str, port: int | None = None) -> Run:
        return self.program.start("serve", "--listen", f"{HOST}:{port or free_port()}", *flags)

    def serve(self, *flags: str) -> Run:
        """A daemon that has got as far as answering."""
        port = free_port()
        run = self.start_daemon(*flags, port=port)
        run.wait_for(lambda: is_healthy(port), "the daemon to answer")
        return run

    @contextmanager
    def serving(self, *flags: str) -> Iterator[Run]:
        """Runs a block under a daemon, then stops it, which must succeed."""
        run = self.serve(*flags)
        yield run
        run.stop()

    def migrate(self) -> None:
        if not self.db.has("x_calc_columns"):
            self.program.run("status")

    def declare(self, table: str, **formulas: str) -> None:
        """Adds formulas, in place of any that have the same names."""
        self.migrate()
        names = ", ".join(f"'{name}'" for name in formulas)
        quoted = {name: formula.replace("'", "''") for name, formula in formulas.items()}
        rows = ", ".join(f"('{table}', '{name}', '{text}')" for name, text in quoted.items())
        self.db.execute(
            f"DELETE FROM x_calc_columns WHERE table_name = '{table}' AND name IN ({names});"
            f" INSERT INTO x_calc_columns (table_name, name, formula) VALUES {rows}"
        )

    def status(self, name: str) -> Json:
        status: Json = self.report("status", name)
        return status

    def wait_for_state(self, run: Run, name: str, *states: str) -> Json:
        def reached() -> Json:
            status = self.status(name)
            return status if status["state"] in states else {}

        return run.wait_for(reached, f"{name} to be {' or '.join(states)}", interval=0.1)

    def cursors(self) -> dict[str, tuple[int, str]]:
        """The epoch and cursor under each key."""
        rows = self.db.query("SELECT key, epoch, cursor FROM x_re_cursors")
        return {key: (epoch, cursor) for key, epoch, cursor in rows}

    def epochs(self) -> dict[str, int]:
        return {key: epoch for key, (epoch, _) in self.cursors().items()}

    def owners(self) -> dict[str, int]:
        """The process id of the owner of each pipeline that has one."""
        leases = self.db.query("SELECT key, owner FROM x_re_leases")
        return {key: int(owner.rpartition(":")[2]) for key, owner in leases if owner}
