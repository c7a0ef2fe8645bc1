"""The CSV cases: `import` against psql's \\copy, and its memory as the file grows."""

import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Iterator

from bench.rig import Rig
from bench.speed import Case, Pair, Side
from support.blueprints import Site, chain, node, sink
from support.sql import PostgresSql

GROWTH = 10  # of the file, for the memory case
GROWTH_LIMIT = 1.25  # of the peak meanwhile

_ORDERS = """
SELECT g::bigint AS id, g::bigint * 7919 % 100000 AS customer,
       (ARRAY['new', 'paid', 'shipped'])[g % 3 + 1] AS status,
       round(g::bigint * 31 % 1000000 / 100.0, 2) AS amount,
       timestamp '2026-01-01' + g * interval '1.5 s' AS placed, g % 7 = 0 AS gift,
       CASE g % 10 WHEN 0 THEN NULL WHEN 1 THEN 'Say "hello", then ' || g ELSE md5(g::text)
       END AS note
FROM generate_series(1, {rows}) g
"""


def _psql(db: PostgresSql, command: str) -> None:
    psql = str(db.database.server.programs / "psql")
    subprocess.run([psql, "-Xq", "-v", "ON_ERROR_STOP=1", "-c", command, db.address], check=True)


@contextmanager
def _orders_file(rig: Rig, rows: int) -> Iterator[tuple[Site, PostgresSql, Path]]:
    with rig.postgres_store() as db, rig.program() as program:
        site, file = Site(program, db), program.home / "orders.csv"
        site.migrate()
        db.execute(f"CREATE VIEW orders AS {_ORDERS.format(rows=rows)}")
        spelt = "SELECT id, customer, status, amount, placed, gift::text, note FROM orders"
        _psql(db, f"\\copy ({spelt}) TO '{file}' CSV HEADER")
        yield site, db, file


def _check(db: PostgresSql, table: str) -> None:
    checksum = "SELECT count(*), sum(hashtextextended(t::text, 0)) FROM {} t"
    if db.query(checksum.format(table)) != db.query(checksum.format("orders")):
        raise AssertionError(f"{table} differs from the file")


@contextmanager
def into_postgres(by_blueprint: bool, rig: Rig, rows: int) -> Iterator[Pair]:
    """We find the dialect and the types, and make the table. The peer is given them."""
    with _orders_file(rig, rows) as (site, db, file):
        db.execute("CREATE TABLE peer AS TABLE orders WITH NO DATA")
        blueprint = site.file(chain("load", node("CsvSource", path=file.name), sink("ours")))
        command = ["run", blueprint, "--once"] if by_blueprint else ["import", str(file), "ours"]
        yield (
            Side(lambda: site.program.run(*command), lambda: _check(db, "ours")),
            Side(
                lambda: _psql(db, f"\\copy peer FROM '{file}' CSV HEADER"),
                lambda: _check(db, "peer"),
            ),
        )


CASES = {
    name: Case(f"{work} of CSV into PostgreSQL", "`\\copy`", 0.7, partial(into_postgres, is_node))
    for name, work, is_node in (
        ("csv-import", "`import`", False),
        ("csv-blueprint", "A blueprint's run", True),
    )
}


def peak_mib(rig: Rig, rows: int) -> float:
    with _orders_file(rig, rows) as (site, db, file):
        report = file.with_name("peak-kib")
        site.program.launcher = ["/usr/bin/time", "--quiet", "--format=%M", f"--output={report}"]
        site.program.run("import", str(file), "ours")
        _check(db, "ours")
        return int(report.read_text()) / 1024
