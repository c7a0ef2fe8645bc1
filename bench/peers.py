"""The tools that we are measured against, each with its fastest settings for the same result."""

import os
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from typing import Iterator

from support.clickhouse import ClickHouseError, ClickHouseServer
from support.destinations.clickhouse import ClickHouseDestination
from support.postgres import Database
from support.server import HOST
from support.tables import describe
from support.waiting import wait_until


def _poll(database: Database, sql: str) -> None:
    """Returns within 5 ms of the query having a row; one cheap query on one connection."""
    with database.session() as cursor:

        def answered() -> bool:
            cursor.execute(sql)
            return cursor.rowcount > 0

        wait_until(answered, sql, timeout=3600, interval=0.005)


def wait_for_last_order(source: Database, target: Database) -> None:
    _poll(target, f"SELECT FROM orders WHERE id = {source.value('SELECT max(id) FROM orders')}")


class Subscription:
    """PostgreSQL's built-in logical replication, in binary, with its asynchronous commits."""

    def __init__(self, source: Database, target: Database) -> None:
        self._source, self._target = source, target

    def copy(self) -> None:
        self._target.execute(
            f"CREATE SUBSCRIPTION peer CONNECTION '{self._source.address}' PUBLICATION peer"
            " WITH (binary = true)"
        )
        # 'f' is the first state in which the rows are committed; the handover is not charged.
        _poll(self._target, "SELECT FROM pg_subscription_rel WHERE srsubstate IN ('f', 's', 'r')")

    def wait_until_streaming(self) -> None:
        _poll(self._target, "SELECT FROM pg_subscription_rel WHERE srsubstate = 'r'")

    def pause(self) -> None:
        self.wait_until_streaming()
        self._target.execute("ALTER SUBSCRIPTION peer DISABLE")
        _poll(self._source, "SELECT FROM pg_replication_slots HAVING NOT bool_or(active)")

    def drain(self, last_id: int) -> None:
        """Runs until the row that the last transaction inserted has arrived."""
        self._target.execute("ALTER SUBSCRIPTION peer ENABLE")
        _poll(self._target, f"SELECT FROM orders WHERE id = {last_id}")


@contextmanager
def subscription(
    source: Database, target: Database, name: str = "orders"
) -> Iterator[Subscription]:
    table = describe(source, "public", name)
    columns = ", ".join(f"{column.name} {column.declared}" for column in table.columns)
    target.execute(f"CREATE TABLE {name} ({columns}, PRIMARY KEY ({', '.join(table.key)}))")
    source.execute(f"CREATE PUBLICATION peer FOR TABLE {name}")
    try:
        yield Subscription(source, target)
    finally:
        target.execute("DROP SUBSCRIPTION IF EXISTS peer")
        source.execute("DROP PUBLICATION peer")


def copy_by_table_function(source: Database, target: ClickHouseDestination) -> None:
    target.query(
        "INSERT INTO public_orders SELECT *, 'snapshot', 0, 0, now64(6) FROM postgresql("
        f"'{HOST}:{source.port}', '{source.name}', 'orders', '{source.user}', '{source.password}')"
        f" SETTINGS max_insert_threads = {os.cpu_count()}, optimize_on_insert = 0,"
        " session_timezone = 'UTC'"
    )


def copy_by_pgcopydb(source: Database, target: Database) -> None:
    """With the table split over a job for each core, and its key built afterwards."""
    cores = os.cpu_count() or 1
    part_kb = source.value("SELECT pg_table_size('orders')") // 1024 // cores + 1
    with tempfile.TemporaryDirectory(prefix="tailrace-bench-") as folder:
        command = ["pgcopydb", "clone", "--source", source.address, "--target", target.address]
        command += f"--dir {folder}/work --table-jobs {cores} --index-jobs {cores}".split()
        command += f"--split-tables-larger-than {part_kb}kB --skip-large-objects".split()
        done = subprocess.run([*command, "--skip-extensions"], capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)


class Materialized:
    """ClickHouse's MaterializedPostgreSQL. It is held back by refusing it the function it polls."""

    _PEEK = "EXECUTE ON FUNCTION pg_logical_slot_peek_binary_changes"

    def __init__(self, source: Database, server: ClickHouseServer) -> None:
        self._source, self._server = source, server

    def _wait_for(self, last_id: int) -> None:
        def arrived() -> bytes:
            with suppress(ClickHouseError):  # the table appears once it is copied
                return self._server.execute(f"SELECT 1 FROM peer.orders WHERE id = {last_id}")
            return b""

        wait_until(arrived, "MaterializedPostgreSQL", timeout=3600, interval=0.05)

    def copy(self) -> None:
        login = self._source.new_role("REPLICATION")
        self._source.execute(
            f"GRANT CREATE ON DATABASE {login.name} TO {login.user}",
            f"ALTER TABLE orders OWNER TO {login.user}",
        )
        self._server.execute(
            f"CREATE DATABASE peer ENGINE = MaterializedPostgreSQL('{HOST}:{login.port}',"
            f" '{login.name}', '{login.user}', '{login.password}')"
            " SETTINGS materialized_postgresql_tables_list = 'orders',"
            " materialized_postgresql_backoff_min_ms = 20,"
            " materialized_postgresql_backoff_max_ms = 200"
        )
        self._wait_for(self._source.value("SELECT max(id) FROM orders"))
        self._source.execute(f"REVOKE {self._PEEK} FROM PUBLIC")

    def drain(self, last_id: int) -> None:
        self._source.execute(f"GRANT {self._PEEK} TO PUBLIC")
        self._wait_for(last_id)


@contextmanager
def materialized(source: Database, server: ClickHouseServer) -> Iterator[Materialized]:
    try:
        yield Materialized(source, server)
    finally:
        server.execute("DROP DATABASE IF EXISTS peer SYNC")


def create_slot(source: Database) -> None:
    source.execute(
        "CREATE PUBLICATION peer FOR TABLE orders",
        "SELECT pg_create_logical_replication_slot('peer', 'pgoutput')",
    )


def receive_and_discard(source: Database, end: str) -> None:
    """pg_recvlogical reads the slot up to a position, and delivers nothing anywhere."""
    command = [str(source.server.programs / "pg_recvlogical"), f"--dbname={source.address}"]
    command += f"--slot=peer --start --no-loop --endpos={end}".split()
    command += "--file=/dev/null --fsync-interval=0".split()
    command += "-o proto_version=1 -o publication_names=peer -o binary=true".split()
    subprocess.run(command, check=True)


def check_received(source: Database, end: str) -> None:
    reached = "SELECT FROM pg_replication_slots WHERE slot_name = 'peer'"
    reached += " AND confirmed_flush_lsn >= %s"
    wait_until(lambda: source.query(reached, end), "pg_recvlogical to confirm the backlog")
