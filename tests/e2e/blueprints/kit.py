"""What the blueprint tests share: a plain table, two blueprints on it, and comparisons in SQL."""

import json
import signal
from collections import Counter

import pytest

from kit.faults import frozen
from support.blueprints import chain, graph, sink, trigger
from support.sql import series
from support.waiting import longest_wait, wait_until


def on(*stores):
    return pytest.mark.parametrize("db", stores, indirect=True)


on_postgres, on_sqlite = on("postgres"), on("sqlite")

ITEMS = "(id integer PRIMARY KEY, label text, n integer)"
ALL_ITEMS = "SELECT id, label, n FROM items"
SHORT_LEASE = ("--lease-ttl", "2s")
# So long that nothing which a test waits for can be the work of a lease's expiry or renewal.
LONG_LEASE = ("--lease-ttl", "3600s")


def named(*names):
    """A sink's `columns`."""
    return [{"name": name} for name in names]


MIRROR = chain("mirror", trigger("items"), sink("mirrored"))
WITNESS = chain("witness", trigger("items"), sink("witnessed"))


def audited(table="items", name="audited", watch=None, top=None, **config):
    """Keeps `mirrored` equal to a table, and appends the id of each write to `ledger`.

    The ledger shows what the mirror would hide: a change that was repeated, or lost and then made
    good by a later change or copy.
    """
    nodes = {
        "in": trigger(table, **(watch or {})),
        "mirror": sink("mirrored", **config),
        "ledger": sink("ledger", mode="append", columns=named("id"), **config),
    }
    return graph(name, nodes, "in mirror", "in ledger", **(top or {}))


AUDITED = audited()


def ledger(db):
    return sorted(db.column("SELECT id FROM ledger"))


def ids(db, table):
    return sorted(db.column(f"SELECT id FROM {table}"))


def span(first, last):
    return list(range(first, last + 1))


def insert_items(first, last=None, table="items"):
    return f"INSERT INTO {table} SELECT g, 'item ' || g, g FROM {series(first, last or first)}"


def create_items(db, rows=10, table="items"):
    db.execute(f"CREATE TABLE {table} {ITEMS}; {insert_items(1, rows, table)}")


def change_items(db, table="items"):
    """An insert, an update, a key change and a delete, each in its own transaction."""
    highest, lowest = (f"(SELECT {end}(id) FROM {table})" for end in ("max", "min"))
    db.execute(
        f"INSERT INTO {table} (id, label, n) VALUES ({highest} + 1, 'new', 1)",
        f"UPDATE {table} SET n = n + 1 WHERE id = {highest} - 1",
        f"UPDATE {table} SET id = {highest} + 1 WHERE id = {lowest}",
        f"DELETE FROM {table} WHERE id = {lowest}",
    )


def empty(db, table):
    """The statement that empties a table at a stroke."""
    return f"TRUNCATE {table}" if db.is_postgres else f"DELETE FROM {table}"


def in_block(db, statements):
    """PostgreSQL takes savepoints only after a BEGIN, which `execute` sends to SQLite itself."""
    return f"BEGIN; {statements}; COMMIT" if db.is_postgres else statements


def feeds(db):
    return sorted(name for name in db.names("table") if name.startswith(("x_rev_", "x_seq_")))


def waiting_entries(db):
    """Besides its entries, each feed holds one row that describes it."""
    return sum(db.count(feed) - 1 for feed in feeds(db))


def difference(db, table, expected, columns="*", source=None):
    """How a table differs, as a multiset, from some rows or the answer to a query."""
    if not db.has(table):
        return f"there is no table {table}"
    wanted = Counter((source or db).query(expected) if isinstance(expected, str) else expected)
    held = Counter(db.query(f"SELECT {columns} FROM {table}"))
    missing, extra = wanted - held, held - wanted
    if missing or extra:
        return (
            f"{table} lacks {missing.total()} of {wanted.total()} rows: {list(missing)[:5]},"
            f" and has {extra.total()} too many: {list(extra)[:5]}"
        )
    return None


def assert_holds(db, table, expected=ALL_ITEMS, columns="*", source=None):
    __tracebackhide__ = True
    if found := difference(db, table, expected, columns, source):
        raise AssertionError(found)


def wait_until_holds(run, db, table, expected=ALL_ITEMS, columns="*", source=None):
    __tracebackhide__ = True
    comparison = (db, table, expected, columns, source)
    try:
        run.wait_for(lambda: not difference(*comparison), f"{table} to catch up")
    except TimeoutError:
        assert_holds(*comparison)  # says what differs
        raise


def crash_at(site, blueprint, point, visit=1):
    """Runs a blueprint until it kills itself at a fault point, which it must reach."""
    with site.program.environment(TAILRACE_CRASH_AT=f"{point}:{visit}"):
        run = site.program.start("run", site.file(blueprint), "--once")
    run.expect_exit(-signal.SIGKILL, timeout=longest_wait())


def daemon_frozen_at(site, point, *flags):
    return frozen(site.program, point, lambda: site.start_daemon(*flags))


def owned_by(site, run):
    return {name for name, pid in site.owners().items() if pid == run.process.pid}


def add_bucket(site, name, table, definition, kind="fixed"):
    """By SQL, in place of any of that name."""
    site.migrate()
    text = definition if isinstance(definition, str) else json.dumps(definition)
    site.db.execute(
        f"DELETE FROM x_buckets WHERE name = '{name}';"
        " INSERT INTO x_buckets (name, table_name, type, definition)"
        f" VALUES ('{name}', '{table}', '{kind}', '{text}')"
    )


def wait_until_shared(site, count, *daemons):
    """Until these daemons own that many pipelines, and none has two more than another."""

    def even():
        for daemon in daemons:
            daemon.expect_alive()
        owned = Counter(site.owners().values())
        shares = [owned[daemon.process.pid] for daemon in daemons]
        return sum(shares) == count and max(shares) - min(shares) <= 1

    wait_until(even, f"{len(daemons)} daemons to share {count} pipelines", interval=0.05)
