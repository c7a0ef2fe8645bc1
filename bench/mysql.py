"""The cases with MariaDB as the source: the `orders` workload in its dialect, and its peers."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from typing import Iterator

from bench import memory
from bench.rig import Rig
from bench.speed import Case, Pair, Side
from support import oracle
from support.destinations.base import DatabaseDestination
from support.destinations.clickhouse import ClickHouseDestination
from support.destinations.postgres import PostgresDestination
from support.memory import peak_mib_of_once
from support.mysql import MySqlDatabase
from support.server import HOST

_TABLE = """
CREATE TABLE orders (
    id bigint PRIMARY KEY, customer_id int NOT NULL, status varchar(20) NOT NULL,
    amount decimal(12, 2), placed_at timestamp(6) NULL, paid boolean, score double, note text)
"""

_ROW = """g, g % 50000, elt(1 + g % 4, 'new', 'active', 'shipped', 'closed'), g % 100000 / 100,
    TIMESTAMP '2026-01-01 00:00:00' + INTERVAL g SECOND, g % 2 = 0, g * 0.37e0,
    concat(md5(g), md5(-g))"""

_CHURN = """
BEGIN NOT ATOMIC
    FOR t IN 0 .. {transactions} - 1 DO
        START TRANSACTION;
        INSERT INTO orders SELECT {row} FROM (SELECT {rows} + t + 1 AS g) AS one;
        UPDATE orders SET status = 'active', amount = amount + 1
        WHERE id = 1 + 2 * t * 7919 % {rows};
        IF t % 2 = 0 THEN
            UPDATE orders SET paid = NOT paid WHERE id = 1 + (2 * t + 1) * 7919 % {rows};
        ELSE
            DELETE FROM orders WHERE id = 1 + (2 * t + 1) * 7919 % {rows};
        END IF;
        COMMIT;
    END FOR;
END
"""

# The row count and a sum over each row's MD5, as in workload.py. MariaDB cannot show a float's
# bits, so each server says whether the score is exactly what it was made from.
_MARIADB_FINGERPRINT = """
SELECT count(*), sum(CAST(conv(left(md5(concat_ws('|', id, customer_id, status, round(amount * 100),
    round(unix_timestamp(placed_at) * 1000000), paid, score = id * 0.37e0, note)), 8), 16, 10)
    AS UNSIGNED))
FROM orders
"""
_POSTGRES_FINGERPRINT = """
SELECT count(*), sum(('x' || left(md5(concat_ws('|', id, customer_id, status,
    (amount * 100)::bigint, (extract(epoch FROM placed_at) * 1000000)::bigint, paid,
    (score = id * 0.37::float8)::int, note)), 8))::bit(32)::bigint)
FROM orders
"""
_CLICKHOUSE_FINGERPRINT = """\
SELECT count(), sum(reinterpretAsUInt32(reverse(substring(MD5(concatWithSeparator('|', id,
    customer_id, status, toInt64(amount * 100), toUnixTimestamp64Micro(placed_at), paid,
    score = id * 0.37, note)), 1, 4))))
FROM {}
"""

# It makes the same table as we do, with a reader and a writer for each core.
_PGLOADER_SCRIPT = """
LOAD DATABASE FROM {source} INTO {target}
WITH create tables, create indexes, reset no sequences, no foreign keys,
     workers = {workers}, concurrency = {cores}, multiple readers per thread,
     rows per range = 50000, prefetch rows = 10000
SET PostgreSQL PARAMETERS maintenance_work_mem = '256MB'
CAST type tinyint to smallint drop typemod, type int to integer drop typemod
ALTER SCHEMA '{database}' RENAME TO 'public';
"""


def _fill(source: MySqlDatabase, rows: int) -> None:
    numbers = f"(SELECT CAST(seq AS SIGNED) AS g FROM seq_1_to_{rows}) AS numbers"
    source.execute(f"INSERT INTO orders SELECT {_ROW} FROM {numbers}")


def _settle(source: MySqlDatabase) -> None:
    """Writes out the table's pages and starts a new binlog, so that no timed run pays for them."""
    source.execute("ANALYZE TABLE orders", "FLUSH TABLES orders FOR EXPORT", "UNLOCK TABLES")
    source.server.purge_binlogs()


@contextmanager
def _orders(rig: Rig) -> Iterator[MySqlDatabase]:
    with rig.mariadb_server.database() as source:
        source.execute(_TABLE)
        yield source


def _check_equal(source: MySqlDatabase, destination: DatabaseDestination) -> None:
    destination.default_schema = source.name
    if isinstance(destination, PostgresDestination):
        found = destination.query(_POSTGRES_FINGERPRINT)
    elif isinstance(destination, ClickHouseDestination):
        found = destination.query(_CLICKHOUSE_FINGERPRINT.format(destination.current("orders")))
    else:
        return oracle.assert_mirrored(source, destination)
    if found != (expected := source.query(_MARIADB_FINGERPRINT)):
        raise AssertionError(f"rows and checksum are {found}, but the source has {expected}")


def _pgloader(source: MySqlDatabase, target: PostgresDestination) -> None:
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory(prefix="tailrace-bench-") as folder:
        with open(f"{folder}/orders.load", "w") as script:
            script.write(
                _PGLOADER_SCRIPT.format(
                    source=source.address,
                    target=target.address,
                    database=source.name,
                    cores=cores,
                    workers=2 * cores,
                )
            )
        command = ["pgloader", "--quiet", "--on-error-stop", "--root-dir", folder, script.name]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"pgloader failed:\n{done.stdout}{done.stderr}")


def _print_binlog(source: MySqlDatabase, file: str, output: int) -> bytes:
    command = ["mariadb-binlog", "--no-defaults", "-v", "--read-from-remote-server"]
    command += ["--base64-output=DECODE-ROWS", "--to-last-log", f"--user={source.user}"]
    command += [f"--host={HOST}", f"--port={source.port}", file]
    env = os.environ | {"MYSQL_PWD": source.password}
    return subprocess.run(command, env=env, stdout=output, check=True).stdout


@contextmanager
def copy_to_postgres(rig: Rig, rows: int) -> Iterator[Pair]:
    with _orders(rig) as source, rig.postgres() as ours, rig.postgres() as theirs:
        _fill(source, rows)
        _settle(source)
        with rig.pipeline(source, ours) as pipeline:
            peer = Side(lambda: _pgloader(source, theirs), lambda: _check_equal(source, theirs))
            yield Side(pipeline.once, lambda: _check_equal(source, ours)), peer


@contextmanager
def backlog_to_clickhouse(rig: Rig, rows: int) -> Iterator[Pair]:
    with _orders(rig) as source, rig.clickhouse() as ours, rig.pipeline(source, ours) as pipeline:
        _fill(source, rows)
        _settle(source)
        pipeline.once()
        (file,) = source.server.binlogs()
        with source.server.configured(sync_binlog=0, innodb_flush_log_at_trx_commit=0):
            source.execute(_CHURN.format(transactions=rows // 10, rows=rows, row=_ROW))
        source.execute("FLUSH TABLES orders FOR EXPORT", "UNLOCK TABLES")

        def check_printed() -> None:
            inserts = _print_binlog(source, file, subprocess.PIPE).count(b"### INSERT INTO")
            if inserts != rows // 10:
                raise AssertionError(f"mariadb-binlog printed {inserts} of {rows // 10} inserts")

        peer = Side(lambda: _print_binlog(source, file, subprocess.DEVNULL), check_printed)
        yield Side(pipeline.once, lambda: _check_equal(source, ours)), peer


def peak_mib(rig: Rig, destination_name: str, rows: int) -> float:
    with _orders(rig) as source, memory.DESTINATIONS[destination_name](rig) as target:
        with rig.pipeline(source, target) as pipeline:
            pipeline.once()
            _fill(source, rows)
            peak = peak_mib_of_once(pipeline)
            _check_equal(source, target)
    return peak


CASES = {
    "mysql-copy-postgres": Case("MariaDB's copy to PostgreSQL", "pgloader", 1.5, copy_to_postgres),
    "mysql-backlog-clickhouse": Case(
        "MariaDB's backlog to ClickHouse",
        "`mariadb-binlog -v` to /dev/null",
        1.0,
        backlog_to_clickhouse,
    ),
}
