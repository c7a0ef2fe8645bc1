"""What the console costs: its list among many pipelines, and its polling beside a backlog."""

import json
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from typing import Any, Iterator

from bench import peers, workload
from bench.blueprints import STORES, Store
from bench.rig import Rig
from bench.speed import Case, Pair, Side, on_orders
from support.api import Daemon
from support.background import repeating
from support.blueprints import Site, chain, sink, trigger
from support.postgres import Database
from support.server import HOST

FEW = 10
# What the two busiest pages ask for. They do so every 2 and 1.5 seconds; this, every second.
POLLED = ["pipelines", "cursors?limit=10", "leases?limit=10", "formulas"]
POLLED += ["pipelines/{}", "pipelines/{}/graph", "pipelines/{}/samples"]


def _get(connection: HTTPConnection, headers: dict[str, str], path: str) -> bytes:
    connection.request("GET", f"/v1/{path}", headers=headers)
    response = connection.getresponse()
    body = response.read()
    if response.status != 200:
        raise AssertionError(f"{path}: {body!r}")
    return body


@contextmanager
def _listing(rig: Rig, store: Store, count: int, requests: int) -> Iterator[Side]:
    with store(rig) as db, rig.program() as program:
        site = Site(program, db)
        db.execute("CREATE TABLE t (id integer PRIMARY KEY); CREATE TABLE s (id integer)")
        site.publish(*(chain(f"b{i}", trigger("t"), sink("s")) for i in range(count)))
        daemon = Daemon(program)
        client = daemon.token("pipelines:read")
        ready = f'tailrace_pipelines{{state="streaming"}} {count}\n'
        daemon.run.wait_for(lambda: ready in client.send("GET", "/metrics").text, "all to run", 1)
        pages: list[Any] = []

        def work() -> None:
            with closing(HTTPConnection(HOST, daemon.port)) as connection:
                pages.extend(_get(connection, client.headers, "pipelines") for _ in range(requests))

        def check() -> None:
            page = json.loads(pages[-1])
            if (page["total"], len(page["items"])) != (count, min(count, 20)):
                raise AssertionError(f"that is no first page of {count} pipelines")

        yield Side(work, check)
        daemon.run.stop()


@contextmanager
def list_pipelines(store: Store, rig: Rig, rows: int) -> Iterator[Pair]:
    count = max(rows // 1000, FEW)
    with _listing(rig, store, count, count) as many, _listing(rig, store, FEW, count) as few:
        yield many, few


@contextmanager
def _served(rig: Rig, source: Database, is_watched: bool) -> Iterator[Side]:
    with rig.postgres() as target, rig.pipeline(source, target) as pipeline:
        pipeline.name = "watched" if is_watched else "unwatched"
        pipeline.once()
        target.query("VACUUM (FREEZE, ANALYZE) orders")
        token = pipeline.program.run("token", "create", "--scope", "pipelines:read").stdout.strip()

        def work() -> None:
            daemon = Daemon(pipeline.program)

            def poll() -> None:
                with closing(HTTPConnection(HOST, daemon.port)) as connection:
                    for path in POLLED:
                        _get(
                            connection, {"Authorization": f"Bearer {token}"}, path.format("watched")
                        )

            with ExitStack() as stack:
                if is_watched:
                    stack.enter_context(repeating(poll, pause=1))
                peers.wait_for_last_order(source, target.database)
            daemon.run.kill()

        yield Side(work, lambda: workload.check_equal(source, target))


@contextmanager
def watch_backlog(rig: Rig, source: Database, rows: int) -> Iterator[Pair]:
    with _served(rig, source, True) as watched, _served(rig, source, False) as unwatched:
        workload.churn(source, rows)
        yield watched, unwatched


CASES = {
    f"list-{name.lower()}": Case(
        f"The API's list of 1,000 pipelines in {name}",
        "of 10",
        0.33,
        partial(list_pipelines, store),
    )
    for name, store in STORES.items()
} | {"console": on_orders("Backlog with the console open", "without", 0.95, watch_backlog)}
