"""The bucket cases: throughput, and what the size of the fleet costs."""

import json
import subprocess
from contextlib import contextmanager
from functools import partial
from typing import Iterator

from bench.rig import Rig
from bench.speed import Case, Pair, Side
from support.blueprints import Site, chain, node, trigger
from support.sql import PostgresSql

_BLUEPRINT = chain("checks", trigger("samples"), node("BucketChecks", table="samples"))
_DEFINITION = {"cols": {"v": {"lo": 0, "hi": 65}}, "open_after": 3, "close_after": 3}
# Each entity is out of range for 4 samples in 200, at a time of its own.
_PERIOD, _BREACHES = 200, 4


def _expected_incidents(rows: int, entities: int) -> int:
    count = 0
    for entity in range(min(rows, entities)):
        is_open, against = False, 0
        for turn in range(len(range(entity, rows, entities))):
            is_breach = (turn + entity) % _PERIOD < _BREACHES
            against = 0 if is_breach == is_open else against + 1
            if against == 3:
                is_open, against, count = not is_open, 0, count + 1
    return count


@contextmanager
def _checked(rig: Rig, rows: int, entities: int, by_feed: bool) -> Iterator[tuple[Side, Site]]:
    with rig.postgres_store() as db, rig.program() as program:
        site = Site(program, db)
        site.migrate()
        db.execute(
            "CREATE TABLE samples"
            " (entity text, ts timestamptz, v float8, PRIMARY KEY (entity, ts))",
            "INSERT INTO x_buckets (name, table_name, definition)"
            f" VALUES ('hot', 'samples', '{json.dumps(_DEFINITION)}')",
        )
        if by_feed:
            site.once(_BLUEPRINT)
        entity, turn = f"(g % {entities})", f"(g / {entities})"
        db.execute(
            f"INSERT INTO samples SELECT 'bus-' || {entity}, to_timestamp(1700000000 + {turn}),"
            f" g % 977 / 16.0 + 70 * (({turn} + {entity}) % {_PERIOD} < {_BREACHES})::int"
            f" FROM generate_series(0, {rows - 1}) g",
            "VACUUM (FREEZE, ANALYZE) samples",
        )

        def check() -> None:
            found = db.count("bucket_incidents") if db.has("bucket_incidents") else 0
            if found != (expected := _expected_incidents(rows, entities)):
                raise AssertionError(f"there are {found} incidents, not {expected}")

        yield Side(lambda: site.once(_BLUEPRINT), check), site


@contextmanager
def against_copy(by_feed: bool, rig: Rig, rows: int) -> Iterator[Pair]:
    with _checked(rig, rows, 100, by_feed) as (ours, site):
        assert isinstance(site.db, PostgresSql)
        psql = str(site.db.database.server.programs / "psql")
        path = site.program.home / "samples.tsv"
        command = [psql, "-XqAt", "-o", str(path), "-c", "COPY samples TO STDOUT", site.db.address]

        def check() -> None:
            if (found := path.read_bytes().count(b"\n")) != rows:
                raise AssertionError(f"COPY gave {found} rows, not {rows}")

        yield ours, Side(lambda: subprocess.run(command, check=True), check)


@contextmanager
def large_fleet(rig: Rig, rows: int) -> Iterator[Pair]:
    with _checked(rig, rows, 100_000, True) as (large, _):
        with _checked(rig, rows, 100, True) as (small, _):
            yield large, small


CASES = {
    "buckets-copy": Case(
        "Buckets, rows already there", "`COPY … TO`", 0.33, partial(against_copy, False)
    ),
    "buckets-feed": Case(
        "Buckets, rows through the feed", "`COPY … TO`", 0.33, partial(against_copy, True)
    ),
    "buckets-fleet": Case("Buckets, 100,000 entities", "100 entities", 0.67, large_fleet),
}
