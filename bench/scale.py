"""Our time per row against our own: at ten times the rows, and with the rows in 500 tables."""

from contextlib import contextmanager
from functools import partial
from typing import Callable, ContextManager, Iterator

from bench import workload
from bench.rig import Rig
from bench.speed import Case, Pair, Side
from support.destinations.base import DatabaseDestination

Destination = Callable[[Rig], ContextManager[DatabaseDestination]]

GROWTH = 10
TABLES = 500

# The workload's small transactions, on each table in turn. A table has the ids of one remainder.
_SPREAD = """
CREATE PROCEDURE spread(tables int, row_count bigint) LANGUAGE plpgsql AS $$ BEGIN
    FOR t IN 0 .. tables - 1 LOOP
        EXECUTE format('CREATE TABLE t%s (LIKE orders INCLUDING ALL)', t);
        EXECUTE format('INSERT INTO t%s SELECT r.* FROM generate_series($1, $2, $3) g,'
                       ' order_rows(g, g) r', t) USING t::bigint, row_count - 1, tables::bigint;
        EXECUTE format($f$CREATE FUNCTION churn%1$s(new bigint, a bigint, b bigint, deletes bool)
            RETURNS void LANGUAGE plpgsql AS 'BEGIN
            INSERT INTO t%1$s SELECT * FROM order_rows(new, new);
            UPDATE t%1$s SET status = ''active'', amount = amount + 1 WHERE id = a;
            IF deletes THEN DELETE FROM t%1$s WHERE id = b;
            ELSE UPDATE t%1$s SET paid = NOT paid WHERE id = b; END IF; END'$f$, t);
    END LOOP;
END $$;
CREATE PROCEDURE churn_spread(tables int, row_count bigint) LANGUAGE plpgsql AS $$ BEGIN
    SET synchronous_commit = off;
    SET enable_seqscan = off;
    FOR n IN 0 .. row_count / 10 - 1 LOOP
        EXECUTE format('SELECT churn%s($1, $2, $3, $4)', n % tables) USING row_count + n,
            (n / tables * 2) * 7919::bigint % (row_count / tables) * tables + n % tables,
            (n / tables * 2 + 1) * 7919::bigint % (row_count / tables) * tables + n % tables,
            n % 2 = 1;
        COMMIT;
    END LOOP;
END $$
"""


@contextmanager
def _side(rig: Rig, into: Destination, is_backlog: bool, rows: int, tables: int) -> Iterator[Side]:
    with workload.orders(rig.source_server, 0) as source, into(rig) as target:
        source.execute(_SPREAD, f"CALL spread({tables}, {rows})", "VACUUM (FREEZE, ANALYZE)")
        with rig.pipeline(source, target) as pipeline:
            pipeline.name = f"r{rows}t{tables}"
            if is_backlog:
                pipeline.once()
            names = [f"t{number}" for number in range(tables)]

            def churn() -> None:
                # A slot reads the log of its whole server, and the other side's is no work of ours.
                for _ in range(2):
                    source.value("SELECT txid_current()")
                    source.execute("CHECKPOINT")
                    pipeline.once()
                source.execute(f"CALL churn_spread({tables}, {rows})")

            yield Side(
                pipeline.once,
                lambda: workload.check_equal(source, target, names),
                before=churn if is_backlog else None,
            )


@contextmanager
def _pair(into: Destination, is_backlog: bool, grows: bool, rig: Rig, rows: int) -> Iterator[Pair]:
    tables = min(TABLES, rows // 100)
    base = rows // 5 if grows else rows
    changed = (base * GROWTH, 1) if grows else (base, tables)
    with _side(rig, into, is_backlog, *changed) as ours, _side(
        rig, into, is_backlog, base, 1
    ) as peer:
        yield ours, peer


def _cases() -> Iterator[tuple[str, Case]]:
    for name, into in (("PostgreSQL", Rig.postgres), ("ClickHouse", Rig.clickhouse)):
        for work in ("Copy", "Backlog"):
            id, pair = f"{work}-{name}".lower(), partial(_pair, into, work == "Backlog")
            grown, spread = partial(pair, True), partial(pair, False)
            label = f"{work} to {name}"
            yield f"growth-{id}", Case(
                f"{label}, a tenth of ten times the rows", "ourselves", 0.83, grown, GROWTH
            )
            yield f"spread-{id}", Case(f"{label}, over {TABLES} tables", "over one", 0.5, spread)


CASES = dict(_cases())
