"""The speed cases. Each prepares both sides on the same source data, for one pair of runs."""

from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Callable, ContextManager, Iterator

from bench import peers, workload
from bench.rig import Rig
from support.destinations.base import DatabaseDestination
from support.postgres import Database
from support.tables import describe


@dataclass(frozen=True)
class Side:
    work: Callable[[], object]  # timed
    check: Callable[[], None]  # raises unless the result is right
    before: Callable[[], object] | None = None  # just before it, and not timed


Pair = tuple[Side, Side]  # ours, then the peer's


def _mirroring(work: Callable[[], object], source: Database, target: DatabaseDestination) -> Side:
    return Side(work, lambda: workload.check_equal(source, target))


@contextmanager
def copy_to_postgres(rig: Rig, source: Database, rows: int) -> Iterator[Pair]:
    with rig.postgres() as ours, rig.postgres() as theirs, rig.pipeline(source, ours) as pipeline:
        with peers.subscription(source, theirs.database) as peer:
            yield _mirroring(pipeline.once, source, ours), _mirroring(peer.copy, source, theirs)


@contextmanager
def copy_beside_pgcopydb(rig: Rig, source: Database, rows: int) -> Iterator[Pair]:
    with rig.postgres() as ours, rig.postgres() as theirs, rig.pipeline(source, ours) as pipeline:
        peer = _mirroring(lambda: peers.copy_by_pgcopydb(source, theirs.database), source, theirs)
        yield _mirroring(pipeline.once, source, ours), peer


@contextmanager
def copy_to_clickhouse(rig: Rig, source: Database, rows: int) -> Iterator[Pair]:
    with rig.clickhouse() as ours, rig.clickhouse() as theirs:
        with rig.pipeline(source, ours) as pipeline:
            theirs.create_table(describe(source, "public", "orders"))
            peer = _mirroring(lambda: peers.copy_by_table_function(source, theirs), source, theirs)
            yield _mirroring(pipeline.once, source, ours), peer


@contextmanager
def backlog_to_postgres(rig: Rig, source: Database, rows: int, changes: int = 3) -> Iterator[Pair]:
    with rig.postgres() as ours, rig.postgres() as theirs, rig.pipeline(source, ours) as pipeline:
        with peers.subscription(source, theirs.database) as peer:
            pipeline.once()
            peer.copy()
            peer.pause()
            for target in (ours, theirs):
                target.query("VACUUM (FREEZE, ANALYZE) orders")
            workload.churn(source, rows, changes)
            last_id = source.value("SELECT max(id) FROM orders")
            yield _mirroring(pipeline.once, source, ours), _mirroring(
                lambda: peer.drain(last_id), source, theirs
            )


@contextmanager
def backlog_to_clickhouse(rig: Rig, source: Database, rows: int) -> Iterator[Pair]:
    with rig.clickhouse() as ours, rig.pipeline(source, ours) as pipeline:
        pipeline.once()
        peers.create_slot(source)
        workload.churn(source, rows)
        end = source.value("SELECT pg_current_wal_flush_lsn()")
        yield _mirroring(pipeline.once, source, ours), Side(
            lambda: peers.receive_and_discard(source, end),
            lambda: peers.check_received(source, end),
        )


@contextmanager
def backlog_beside_materialized(rig: Rig, source: Database, rows: int) -> Iterator[Pair]:
    server = rig.clickhouse_server
    with rig.clickhouse() as ours, rig.pipeline(source, ours) as pipeline:
        with peers.materialized(source, server) as peer:
            peer.copy()
            pipeline.once()
            workload.churn(source, rows)
            last_id = source.value("SELECT max(id) FROM orders")
            yield _mirroring(pipeline.once, source, ours), Side(
                lambda: peer.drain(last_id), lambda: workload.check_materialized(source, server)
            )


@contextmanager
def verify_against_copy(
    destination: Callable[[Rig], ContextManager[DatabaseDestination]],
    rig: Rig,
    source: Database,
    rows: int,
) -> Iterator[Pair]:
    """Verifies a mirror that was made beforehand. The peer copies the same rows to a new one."""
    reports: list[dict[str, Any]] = []

    def check() -> None:
        [table] = reports[0]["tables"]
        if (table["source_rows"], table["destination_rows"]) != (rows, rows):
            raise AssertionError(f"verify did not read {rows} rows on each side: {table}")

    with destination(rig) as old, rig.pipeline(source, old) as verified:
        with destination(rig) as new, rig.pipeline(source, new) as copied:
            copied.name = "peer"
            verified.once()
            yield Side(lambda: reports.append(verified.report("verify")), check), _mirroring(
                copied.once, source, new
            )


@dataclass(frozen=True)
class Case:
    work: str
    peer: str
    target: float | None  # the peer's time over ours
    prepare: Callable[[Rig, int], ContextManager[Pair]]
    scale: int = 1  # how many times the peer's work ours is; our time is divided by that


def on_orders(
    work: str,
    peer: str,
    target: float,
    prepare: Callable[[Rig, Database, int], ContextManager[Pair]],
) -> Case:
    @contextmanager
    def with_source(rig: Rig, rows: int) -> Iterator[Pair]:
        with workload.orders(rig.source_server, rows) as source, prepare(rig, source, rows) as pair:
            yield pair

    return Case(work, peer, target, with_source)


CASES = {
    "copy-postgres": on_orders(
        "Copy to PostgreSQL", "built-in subscription", 1.7, copy_to_postgres
    ),
    "copy-pgcopydb": on_orders("Copy to PostgreSQL", "pgcopydb", 1.3, copy_beside_pgcopydb),
    "copy-clickhouse": on_orders("Copy to ClickHouse", "`postgresql()`", 2.0, copy_to_clickhouse),
    "backlog-postgres": on_orders(
        "Backlog to PostgreSQL", "built-in subscription", 1.7, backlog_to_postgres
    ),
    "bulk-postgres": on_orders(
        "Bulk backlog to PostgreSQL",
        "built-in subscription",
        1.15,
        partial(backlog_to_postgres, changes=999),
    ),
    "backlog-clickhouse": on_orders(
        "Backlog to ClickHouse", "`pg_recvlogical` to /dev/null", 2.0, backlog_to_clickhouse
    ),
    "backlog-materialized": on_orders(
        "Backlog to ClickHouse", "MaterializedPostgreSQL", 2.0, backlog_beside_materialized
    ),
    "verify-postgres": on_orders(
        "Verify PostgreSQL", "our own copy", 1.0, partial(verify_against_copy, Rig.postgres)
    ),
    "verify-clickhouse": on_orders(
        "Verify ClickHouse", "our own copy", 1.0, partial(verify_against_copy, Rig.clickhouse)
    ),
    "verify-sqlite": on_orders(
        "Verify SQLite", "our own copy", 1.0, partial(verify_against_copy, Rig.sqlite)
    ),
}


def run_pair(rig: Rig, case: Case, rows: int, ours_first: bool) -> tuple[float, float]:
    """Our seconds and the peer's."""
    with case.prepare(rig, rows) as (ours, peer):
        order = (ours, peer) if ours_first else (peer, ours)
        seconds = {}
        for side in order:
            if side.before:
                side.before()
            seconds[side] = rig.seconds(side.work)
        for side in order:
            side.check()
    return seconds[ours] / case.scale, seconds[peer]
