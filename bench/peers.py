"""The tools that we are measured against, each with its fastest settings for the same result."""

import os
import subprocess
from contextlib import contextmanager
from typing import Iterator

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
