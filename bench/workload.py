"""The `orders` workload, and the check that a destination holds exactly its rows."""

from contextlib import contextmanager
from typing import Iterator, Sequence

from support import oracle
from support.clickhouse import ClickHouseServer
from support.destinations.base import DatabaseDestination
from support.destinations.clickhouse import ClickHouseDestination
from support.destinations.iceberg import IcebergDestination
from support.destinations.postgres import PostgresDestination
from support.paths import SHARED
from support.postgres import Database, PostgresServer

SCRIPT = SHARED / "bench" / "workload.sql"

# The row count and a sum over each row's MD5. The servers compute it many times faster than the
# oracle reads rows. Floats go in as their bits, and the two queries build the same text.
_POSTGRES_FINGERPRINT = """
SELECT count(*), sum(('x' || left(md5(concat_ws('|', id, customer_id, status,
    (amount * 100)::bigint, (extract(epoch FROM placed_at) * 1000000)::bigint, paid::int,
    encode(float8send(score), 'hex'), note)), 8))::bit(32)::bigint)
FROM {}
"""
_CLICKHOUSE_FINGERPRINT = """\
SELECT count(), sum(reinterpretAsUInt32(reverse(substring(MD5(concatWithSeparator('|', id,
    customer_id, status, toInt64(amount * 100), toUnixTimestamp64Micro(placed_at), toUInt8(paid),
    lower(hex(reverse(reinterpretAsFixedString(score)))), note)), 1, 4))))
FROM {}
"""


@contextmanager
def orders(server: PostgresServer, rows: int) -> Iterator[Database]:
    """A database whose table is filled and vacuumed, so its first reader has no more to do."""
    with server.database() as source:
        source.execute(SCRIPT.read_text(), f"CALL fill({rows})", "VACUUM (FREEZE, ANALYZE) orders")
        yield source


def churn(source: Database, rows: int, changes: int = 3) -> None:
    """Commits three changes for every ten rows, in transactions of so many."""
    changes = min(changes, rows // 10 * 3)
    source.execute(f"CALL churn({rows}, {rows // 10 * 3 // changes}, {changes})", "CHECKPOINT")


def _union(relations: Sequence[str]) -> str:
    return f"({' UNION ALL '.join(f'SELECT * FROM {each}' for each in relations)}) AS whole"


def check_equal(
    source: Database, destination: DatabaseDestination, tables: Sequence[str] = ("orders",)
) -> None:
    fingerprint = _POSTGRES_FINGERPRINT.format(_union(tables))
    if isinstance(destination, PostgresDestination):
        found = destination.query(fingerprint)
    elif isinstance(destination, (ClickHouseDestination, IcebergDestination)):
        current = _union([destination.current(table) for table in tables])
        [row] = destination.query(_CLICKHOUSE_FINGERPRINT.format(current))
        found = [tuple(map(int, row))]
    else:
        return oracle.assert_mirrored(source, destination)
    if found != (expected := source.query(fingerprint)):
        raise AssertionError(f"rows and checksum are {found}, but the source has {expected}")


def check_materialized(source: Database, server: ClickHouseServer) -> None:
    current = "peer.orders SETTINGS session_timezone = 'UTC'"
    found = [tuple(map(int, server.execute(_CLICKHOUSE_FINGERPRINT.format(current)).split()))]
    if found != (expected := source.query(_POSTGRES_FINGERPRINT.format("orders"))):
        raise AssertionError(f"rows and checksum are {found}, but the source has {expected}")
