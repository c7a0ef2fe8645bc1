"""Applications that write to the source for the length of a block."""

import io
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import psycopg2
import pymysql

from support.background import repeating
from support.paths import SHARED
from support.waiting import wait_until

_CONFLICTS = (psycopg2.IntegrityError, psycopg2.extensions.TransactionRollbackError)
_MYSQL_DEADLOCK = 1213


@contextmanager
def random_writers(source, rng, weighted_statements, writers=2, reconnect=False):
    """Commits, and sometimes rolls back, random runs of the statements.

    Each statement gets {a} and {b}, two keys of which a few are hot, and {n}, any number.
    A COPY FROM STDIN is sent twenty numbers.
    With `reconnect` the writers outlast a restart of the source.
    """
    weights, statements = zip(*weighted_statements)
    commits = []

    def transaction(cursor, rng):
        def key():
            return rng.randint(1, 5 if rng.random() < 0.4 else 200)

        try:
            cursor.execute("BEGIN")
            for statement in rng.choices(statements, weights, k=rng.randint(1, 6)):
                sql = statement.format(a=key(), b=key(), n=rng.randrange(10**6))
                if rng.random() < 0.1:
                    sql = (
                        f"SAVEPOINT s; {sql}; {rng.choice(['ROLLBACK TO', 'RELEASE SAVEPOINT'])} s"
                    )
                if "FROM STDIN" in sql:
                    cursor.copy_expert(sql, io.StringIO("".join(f"{n}\n" for n in range(20))))
                else:
                    cursor.execute(sql)
                    while isinstance(cursor, pymysql.cursors.Cursor) and cursor.nextset():
                        pass
            if rng.random() < 0.05:
                cursor.execute("ROLLBACK")
            else:
                cursor.execute("COMMIT")
                commits.append(True)
        except (*_CONFLICTS, pymysql.IntegrityError):
            cursor.execute("ROLLBACK")
        except pymysql.OperationalError as error:
            if error.args[0] != _MYSQL_DEADLOCK:
                raise

    def writer(connection, rng):
        cursor = None

        def step():
            nonlocal cursor
            try:
                cursor = cursor or connection.enter_context(source.session())
                transaction(cursor, rng)
            except psycopg2.Error:
                if not reconnect or (cursor and not cursor.connection.closed):
                    raise
                connection.close()
                cursor = None

        return step

    with ExitStack() as stack:
        connections = [stack.enter_context(ExitStack()) for _ in range(writers)]
        steps = [writer(connection, random.Random(rng.random())) for connection in connections]
        with repeating(*steps, pause=0.005):
            yield
            wait_until(lambda: len(commits) >= 100, "the workload to commit 100 transactions")


# Later changes can mask a lost one, except in `ledger`, which is only ever added to. It has no
# key either, so a transaction that is applied twice shows there too.
MIXED_TABLES = """
CREATE TABLE docs (id int PRIMARY KEY, n int, body text);
ALTER TABLE docs ALTER body SET STORAGE EXTERNAL;
INSERT INTO docs SELECT g, 0, repeat(md5(g::text), 100) FROM generate_series(1, 150) g;

CREATE TABLE bag (colour int, shape text);
ALTER TABLE bag REPLICA IDENTITY FULL;
INSERT INTO bag SELECT nullif(g % 4, 0), 'round' FROM generate_series(1, 100) g;

CREATE TABLE zones (id int, zone int, n int, PRIMARY KEY (id, zone)) PARTITION BY LIST (zone);
CREATE TABLE zone_0 PARTITION OF zones FOR VALUES IN (0);
CREATE TABLE zone_1 PARTITION OF zones FOR VALUES IN (1);
INSERT INTO zones SELECT g, g % 2, 0 FROM generate_series(1, 200) g;

CREATE TABLE scratch (id int PRIMARY KEY, n int);

CREATE TABLE ledger (id bigserial, n int);
ALTER TABLE ledger REPLICA IDENTITY FULL;
INSERT INTO ledger (n) SELECT generate_series(1, 20000);
"""

MIXED_STATEMENTS = [
    (15, "UPDATE docs SET n = n + 1 WHERE id = {a}"),
    (4, "UPDATE docs SET body = repeat(md5('{n}'), {n} % 150) WHERE id = {a}"),
    (8, "INSERT INTO docs VALUES ({a}, 0, repeat(md5('{n}'), 100)) ON CONFLICT DO NOTHING"),
    (4, "DELETE FROM docs WHERE id = {a}"),
    (4, "UPDATE docs SET id = {b} WHERE id = {a} AND NOT EXISTS (SELECT FROM docs WHERE id = {b})"),
    (
        4,
        "UPDATE docs SET id = -{a} WHERE id = {a}; UPDATE docs SET id = {a} WHERE id = {b};"
        " UPDATE docs SET id = {b} WHERE id = -{a}",
    ),
    (6, "INSERT INTO bag SELECT nullif({n} % 4, 0), 'round' FROM generate_series(1, 2)"),
    (6, "DELETE FROM bag WHERE ctid = (SELECT ctid FROM bag OFFSET {a} LIMIT 1)"),
    (
        6,
        "UPDATE bag SET colour = nullif({n} % 4, 0)"
        " WHERE ctid = (SELECT ctid FROM bag OFFSET {a} LIMIT 1)",
    ),
    (6, "UPDATE zones SET zone = 1 - zone, n = n + 1 WHERE id = {a}"),
    (6, "INSERT INTO scratch VALUES ({a}, {n}) ON CONFLICT (id) DO UPDATE SET n = {n}"),
    (0.3, "TRUNCATE scratch"),
    (15, "INSERT INTO ledger (n) VALUES ({n})"),
]


def insert_out_of_log_order(source, table, key):
    """Leaves a row whose insert was logged before a delete of its key, but committed after it."""
    insert = f"INSERT INTO {table} (id) VALUES ({key})"
    with source.session() as first, source.session() as second, ThreadPoolExecutor(1) as pool:
        blocked = f"SELECT pg_blocking_pids({second.connection.get_backend_pid()})"
        first.execute(f"BEGIN; {insert}")
        waiting = pool.submit(second.execute, insert)
        try:
            wait_until(lambda: source.value(blocked), "the second insert to wait")
        finally:
            first.execute(f"DELETE FROM {table} WHERE id = {key}; COMMIT")
        waiting.result()


def write_noise(database, megabytes):
    """Adds about that much log, in a table that no pipeline should carry."""
    database.execute(
        "CREATE TABLE noise (filler text); ALTER TABLE noise ALTER filler SET STORAGE PLAIN;"
        f" INSERT INTO noise SELECT repeat('x', 4000) FROM generate_series(1, {megabytes * 260});"
        " DROP TABLE noise"
    )


def load_chinook(source):
    script = (SHARED / "data" / "chinook-postgresql.sql").read_text(encoding="utf-8-sig")
    # What comes before the \c creates a database, and we have one.
    source.execute(script.partition("\\c chinook;")[2], "CREATE SEQUENCE new_ids START 10000")


CHINOOK_STATEMENTS = [
    (
        5,
        "INSERT INTO invoice (invoice_id, customer_id, invoice_date, billing_city, total)"
        " VALUES (nextval('new_ids'), 1 + {a} % 59, now(), 'São Paulo', {n} / 100.0);"
        " INSERT INTO invoice_line"
        " VALUES (currval('new_ids'), currval('new_ids'), {b}, 0.99, 1 + {n} % 3)",
    ),
    (5, "UPDATE track SET unit_price = unit_price + 0.01, composer = NULL WHERE track_id = {a}"),
    (2, "UPDATE customer SET company = 'Nº {n}' WHERE customer_id = {a}"),
    (2, "UPDATE playlist_track SET playlist_id = 2 WHERE (playlist_id, track_id) = (1, {a})"),
    (2, "DELETE FROM playlist_track WHERE track_id = {a} + {b} + 200"),
    (
        1,
        "DELETE FROM invoice_line WHERE invoice_id = {a};"
        " DELETE FROM invoice WHERE invoice_id = {a}",
    ),
]


def _pgbench(source, *options):
    return [source.server.programs / "pgbench", *options, source.address]


def load_pgbench(source, scale):
    command = _pgbench(source, "--initialize", "--quiet", f"--scale={scale}")
    subprocess.run(command, check=True, capture_output=True)
    source.execute("ALTER TABLE pgbench_history REPLICA IDENTITY FULL")


@contextmanager
def pgbench_load(source, rng):
    options = f"--no-vacuum --client=2 --rate=200 --time=3600 --random-seed={rng.randrange(10**6)}"
    with subprocess.Popen(_pgbench(source, *options.split())) as load:
        try:
            yield
            assert load.poll() is None, "pgbench failed"
        finally:
            load.kill()
    clients = "SELECT FROM pg_stat_activity WHERE application_name = 'pgbench'"
    wait_until(lambda: not source.query(clients), "pgbench's last transactions to end")
