"""Steps against a plain mirror, and `nest` against SQL, against a mirror and against itself."""

from contextlib import contextmanager
from functools import partial
from typing import Iterator

from bench import workload
from bench.rig import Rig
from bench.speed import Case, Pair, Side
from support.memory import peak_mib_of_once
from support.postgres import Database
from support.sql import PostgresSql, Sql, SqliteSql
from support.workspaces import Workspace, feed, step, sync, target, view

NEST_LIMIT_MIB = 128
STORES = {"sqlite": "SQLite", "postgres": "PostgreSQL"}

# Every row is tested and rewritten, and stays as it was, so that both sides write the same.
_STEPS = (
    step("filter", "kept", ["orders"], expr="after.status != 'void' && after.amount >= 0"),
    step("map", "shaped", ["kept"], fields={"note": "=lower(after.note)", "paid": "=!!after.paid"}),
)

_TABLES = """
CREATE TABLE orders (id bigint PRIMARY KEY, customer_id int, status text, placed_at timestamptz);
CREATE TABLE lines (id bigint PRIMARY KEY, order_id bigint, sku text, quantity int,
    price numeric(10, 2));
INSERT INTO orders SELECT g, g % 5000, 'new', timestamptz '2026-01-01Z' + g * interval '1 second'
    FROM generate_series(0, {count} - 1) g;
INSERT INTO lines SELECT g, g / 5, 'sku-' || g % 9973, 1 + g % 7, g % 10000 / 100.0
    FROM generate_series(0, 5 * {count} - 1) g;
CREATE INDEX ON lines (order_id)
"""

# The changes are spread over the table. No two touch one order, so merging them gains nothing.
_CHURN = """
DO $$ BEGIN
    SET synchronous_commit = off;
    FOR i IN 0 .. {transactions} - 1 LOOP
        UPDATE lines SET quantity = quantity + 1 WHERE id = 5 * (3 * i * 7919::bigint % {count});
        INSERT INTO lines
            VALUES (5 * {count} + i, (3 * i + 1) * 7919::bigint % {count}, 'new', 1, 1);
        IF i % 2 = 0 THEN
            UPDATE orders SET status = 'paid' WHERE id = (3 * i + 2) * 7919::bigint % {count};
        ELSE
            DELETE FROM lines WHERE id = 5 * ((3 * i + 2) * 7919::bigint % {count});
        END IF;
        COMMIT;
    END LOOP;
END $$
"""

_IN_SQL = """
CREATE TABLE in_sql AS SELECT o.*, coalesce(
    jsonb_agg(to_jsonb(l) ORDER BY l.id) FILTER (WHERE l.id IS NOT NULL), '[]') AS lines
FROM orders o LEFT JOIN lines l ON l.order_id = o.id GROUP BY o.id
"""

_EMBED = {"from": "l", "on": {"order_id": "id"}, "as": "array", "path": "lines", "arrayKey": ["id"]}
_NEST = step("nest", "docs", {"o": "orders", "l": "lines"}, root={"from": "o", "embed": [_EMBED]})


@contextmanager
def steps(has_backlog: bool, rig: Rig, rows: int) -> Iterator[Pair]:
    with workload.orders(rig.source_server, rows) as source, rig.program() as program:
        with rig.postgres() as ours, rig.postgres() as plain, rig.pipeline(source, plain) as mirror:
            work = Workspace(program)
            work.write(feed("shop", source.address, "orders"), target("to", ours.address))
            work.define("shop", *_STEPS, serve=sync("shaped", "to"))
            if has_backlog:
                work.once()
                mirror.once()
                for destination in (ours, plain):
                    destination.query("VACUUM (FREEZE, ANALYZE) orders")
                workload.churn(source, rows)
            yield (
                Side(work.once, lambda: workload.check_equal(source, ours)),
                Side(mirror.once, lambda: workload.check_equal(source, plain)),
            )
            work.command("delete")


class Nested:
    """Orders of five lines each, and a pipeline that nests them into a view."""

    def __init__(self, source: Database, work: Workspace, store: Sql, count: int) -> None:
        self.source, self.work, self.store, self.count = source, work, store, count

    def churn(self, transactions: int) -> None:
        self.source.execute(
            _CHURN.format(count=self.count, transactions=transactions), "CHECKPOINT"
        )

    def check(self) -> None:
        """Sums that depend on which document each line is in."""
        each = "json_array_elements" if self.store.is_postgres else "json_each"
        found = self.store.query(
            "SELECT count(*), sum((d.id % 97) * CAST(l.value ->> 'quantity' AS int)),"
            " count(*) FILTER (WHERE status = 'paid')"
            f" FROM documents d, {each}(d.lines) l"
        )
        wanted = self.source.query(
            "SELECT count(*), sum((o.id % 97) * quantity), count(*) FILTER (WHERE status = 'paid')"
            " FROM orders o JOIN lines l ON l.order_id = o.id"
        )
        if found != wanted:
            raise AssertionError(f"the view's sums are {found}, but the source has {wanted}")


@contextmanager
def _nested(rig: Rig, store_name: str, count: int) -> Iterator[Nested]:
    with rig.source_server.database() as source, rig.postgres() as home, rig.program() as program:
        source.execute(_TABLES.format(count=count), "VACUUM (FREEZE, ANALYZE) orders, lines")
        store: Sql = SqliteSql(program.state / "tailrace.db")
        if store_name == "postgres":
            program.store, store = home.address, PostgresSql(home.database)
        work = Workspace(program, f"orders{count}")
        work.write(feed("shop", source.address, "orders", "lines"))
        work.define("shop", _NEST, view=view("documents", "docs"))
        yield Nested(source, work, store, count)
        work.command("delete")


def _expect_count(database: Database, table: str, count: int) -> None:
    if (found := database.value(f"SELECT count(*) FROM {table}")) != count:
        raise AssertionError(f"{table} has {found} rows, not {count}")


@contextmanager
def nest_build(store: str, rig: Rig, rows: int) -> Iterator[Pair]:
    with _nested(rig, store, rows // 10) as nested:
        yield (
            Side(nested.work.once, nested.check),
            Side(
                lambda: nested.source.execute(_IN_SQL),
                lambda: _expect_count(nested.source, "in_sql", nested.count),
            ),
        )


@contextmanager
def nest_backlog(store: str, rig: Rig, rows: int) -> Iterator[Pair]:
    with _nested(rig, store, rows // 10) as nested, rig.postgres() as plain:
        with rig.pipeline(nested.source, plain) as mirror:
            nested.work.once()
            mirror.once()
            plain.query("VACUUM (FREEZE, ANALYZE)")
            nested.churn(rows * 3 // 100)
            lines = nested.source.value("SELECT count(*) FROM lines")
            yield (
                Side(nested.work.once, nested.check),
                Side(mirror.once, lambda: _expect_count(plain.database, "lines", lines)),
            )


@contextmanager
def nest_growth(store: str, rig: Rig, rows: int) -> Iterator[Pair]:
    # A slot reads the log of its whole server, so both are built before either has a backlog.
    with _nested(rig, store, rows) as large, _nested(rig, store, rows // 10) as small:
        for nested in (large, small, large, small):
            nested.work.once()
        for nested in (large, small):
            nested.churn(rows * 3 // 100)
        yield Side(large.work.once, large.check), Side(small.work.once, small.check)


def nest_peak_mib(rig: Rig, store: str, lines: int) -> float:
    """Over the first build and a backlog."""
    with _nested(rig, store, lines // 5) as nested:
        built = peak_mib_of_once(nested.work)
        nested.churn(min(nested.count * 3 // 10, 30_000))
        drained = peak_mib_of_once(nested.work)
        nested.check()
    return max(built, drained)


CASES = {
    "steps-copy": Case(
        "Copy through `filter` and `map`", "a plain mirror", 0.9, partial(steps, False)
    ),
    "steps-backlog": Case("Backlog through the same", "a plain mirror", 0.9, partial(steps, True)),
}
for _store, _name in STORES.items():
    CASES |= {
        f"nest-build-{_store}": Case(
            f"`nest` built in {_name}", "one `jsonb_agg` query", 0.25, partial(nest_build, _store)
        ),
        f"nest-backlog-{_store}": Case(
            f"Its backlog in {_name}", "a plain mirror", 0.2, partial(nest_backlog, _store)
        ),
        f"nest-growth-{_store}": Case(
            f"That at ten times the size, in {_name}", "itself", 0.67, partial(nest_growth, _store)
        ),
    }
