"""The servers that a benchmark runs on, all with fsync on, and the clock."""

import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Callable, Iterator

from support.clickhouse import ClickHouseServer
from support.destinations.base import DatabaseDestination
from support.destinations.clickhouse import ClickHouseDestination
from support.destinations.postgres import PostgresDestination
from support.destinations.sqlite import SqliteDestination
from support.mysql import MARIADB, MySqlServer
from support.oracle import Source
from support.pipeline import Pipeline
from support.postgres import PostgresServer, find_programs
from support.program import Program
from support.sql import PostgresSql, SqliteSql
from support.waiting import wait_until

SETTINGS = {
    # Maintenance would otherwise fall into one side's time or the other's by chance.
    "autovacuum": "off",
    "max_wal_size": "8GB",
    # By default a subscription's worker can wait five seconds to be launched.
    "wal_retrieve_retry_interval": "10ms",
}
MARIADB_SETTINGS = {
    "sync_binlog": "1",
    "default_time_zone": "+00:00",  # pgloader takes a TIMESTAMP as the server prints it
    "innodb_buffer_pool_size": "1G",
    "innodb_log_file_size": "512M",
}


@dataclass
class Rig:
    binary: Path
    source_server: PostgresServer
    destination_server: PostgresServer
    clickhouse_server: ClickHouseServer
    servers: ExitStack

    @cached_property
    def mariadb_server(self) -> MySqlServer:
        """Started by the first case that needs it."""
        return self.servers.enter_context(MySqlServer(MARIADB, **MARIADB_SETTINGS))

    @contextmanager
    def postgres(self) -> Iterator[PostgresDestination]:
        with self.destination_server.database() as database:
            yield PostgresDestination(database)

    @contextmanager
    def clickhouse(self) -> Iterator[ClickHouseDestination]:
        with self.clickhouse_server.database() as database:
            yield ClickHouseDestination(self.clickhouse_server, database)

    @contextmanager
    def sqlite(self) -> Iterator[SqliteDestination]:
        with tempfile.TemporaryDirectory(prefix="tailrace-bench-") as folder:
            yield SqliteDestination(Path(folder, "mirror.db"))

    @contextmanager
    def postgres_store(self) -> Iterator[PostgresSql]:
        with self.source_server.database() as database:
            yield PostgresSql(database)

    @contextmanager
    def sqlite_store(self) -> Iterator[SqliteSql]:
        with self.sqlite() as destination:
            yield SqliteSql(destination.path)

    @contextmanager
    def program(self) -> Iterator[Program]:
        with tempfile.TemporaryDirectory(prefix="tailrace-bench-") as folder:
            with Program(self.binary, Path(folder)) as program:
                yield program

    @contextmanager
    def pipeline(self, source: Source, destination: DatabaseDestination) -> Iterator[Pipeline]:
        with self.program() as program:
            pipeline = Pipeline(program, source, destination)
            yield pipeline
            program.run("delete", pipeline.name)

    def seconds(self, work: Callable[[], object]) -> float:
        """Times work, having first let the servers finish what earlier work left them."""
        for server in (self.source_server, self.destination_server):
            server.admin.execute("CHECKPOINT")
        merges = "SELECT 1 FROM system.merges"
        wait_until(lambda: not self.clickhouse_server.execute(merges), "merges to end", 600)
        began = time.perf_counter()
        work()
        return time.perf_counter() - began


@contextmanager
def start_rig(binary: Path) -> Iterator[Rig]:
    with ExitStack() as stack:
        yield Rig(
            binary,
            stack.enter_context(PostgresServer(find_programs(), **SETTINGS)),
            stack.enter_context(PostgresServer(find_programs(), **SETTINGS)),
            stack.enter_context(ClickHouseServer()),
            stack,
        )
