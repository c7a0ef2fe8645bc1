"""The triggers on a watched table, and the feed that they fill."""

import itertools
import re
import select
import sqlite3

import psycopg2
import pytest

from blueprints.kit import (
    ALL_ITEMS,
    AUDITED,
    MIRROR,
    assert_holds,
    audited,
    change_items,
    create_items,
    feeds,
    ids,
    in_block,
    insert_items,
    ledger,
    on_postgres,
    on_sqlite,
    span,
    wait_until_holds,
    waiting_entries,
)
from kit.reports import assert_explained, lines_with, listed
from support.background import repeating
from support.blueprints import Site, chain, graph, sink, trigger
from support.postgres import TEST_SETTINGS, PostgresServer
from support.sql import PostgresSql, series

# A table's keys, the trigger's `family`, and the mode that follows.
FAMILIES = {
    "bare": ("", None, "x_seq"),
    "keyed": (", PRIMARY KEY (ts, entity)", None, "x_seq"),
    "wider": (", PRIMARY KEY (entity, ts, id)", None, "x_rev"),
    "by_id": (", PRIMARY KEY (id)", None, "x_rev"),
    "by_index": (", UNIQUE (id)", None, "x_rev"),
    "said_rows": (", PRIMARY KEY (entity, ts)", "rows", "x_rev"),
    "said_series": (", PRIMARY KEY (id)", "timeseries", "x_seq"),
}


def test_the_family_is_detected_unless_it_is_given(site, db):
    nodes = {}
    for name, (keys, family, _) in FAMILIES.items():
        columns = "id integer NOT NULL, entity text, ts bigint, v integer"
        db.execute(
            f"CREATE TABLE {name} ({columns}{keys}); INSERT INTO {name} VALUES (1, 'a', 1, 0)"
        )
        nodes[name] = trigger(name, **({"family": family} if family else {}))
        nodes[f"{name}_out"] = sink(f"{name}_out")
    blueprint = graph("f", nodes, *(f"{name} {name}_out" for name in FAMILIES))
    site.once(blueprint)
    assert dict(db.query("SELECT key, mode FROM x_re_cursors")) == {
        f"f/{name}": mode for name, (_, _, mode) in FAMILIES.items()
    }
    for name in FAMILIES:
        db.execute(
            f"INSERT INTO {name} VALUES (2, 'a', 2, 0), (3, 'b', 1, 0); UPDATE {name} SET v = id",
            f"DELETE FROM {name} WHERE id = 1; UPDATE {name} SET id = 4, ts = 4 WHERE id = 2",
        )
    site.once(blueprint)
    for name in FAMILIES:
        assert_holds(db, f"{name}_out", f"SELECT * FROM {name}")

    create_items(db)
    not_a_series = chain("g", trigger("items", family="timeseries"), sink("g"))
    assert "entity" in lines_with(site.once(not_a_series, status=1), "error: ")


def test_a_timeseries_with_a_repeated_key_keeps_it_until_its_last_row_goes(site, db):
    db.execute("CREATE TABLE t (entity text, ts bigint, v integer)")
    blueprint = chain("series", trigger("t"), sink("out"))
    site.once(blueprint)
    db.execute(*(f"INSERT INTO t VALUES ('a', 1, {v})" for v in (1, 2, 3)))
    site.once(blueprint)
    assert_holds(db, "out", [("a", 1, 3)])
    db.execute("DELETE FROM t WHERE v = 3", "UPDATE t SET ts = 2 WHERE v = 2")
    site.once(blueprint)
    assert_holds(db, "out", [("a", 1, 1), ("a", 2, 2)])
    db.execute("DELETE FROM t WHERE ts = 1")
    site.once(blueprint)
    assert_holds(db, "out", [("a", 2, 2)])


STATEMENTS = [
    "UPDATE items SET id = id + 100",
    "UPDATE items SET id = 0 WHERE id = 101; UPDATE items SET id = 101 WHERE id = 102;"
    " UPDATE items SET id = 102 WHERE id = 0",
    "DELETE FROM items WHERE id = 103; INSERT INTO items VALUES (103, 'back', NULL)",
    "INSERT INTO items VALUES (1, 'brief', 1); DELETE FROM items WHERE id = 1",
    "INSERT INTO items VALUES (104, 'a', 1), (2, 'b', 2) ON CONFLICT (id) DO UPDATE SET n = -1",
    "INSERT INTO items VALUES (105, 'ignored', 0) ON CONFLICT DO NOTHING",
    "SAVEPOINT s; DELETE FROM items; ROLLBACK TO s; UPDATE items SET label = NULL WHERE id = 106",
    "UPDATE items SET n = 0 WHERE false",
]
POSTGRES_STATEMENTS = [
    "WITH gone AS (DELETE FROM items WHERE id = 107 RETURNING id)"
    " INSERT INTO items SELECT id, 'in one statement', 0 FROM gone",
    "WITH moved AS (UPDATE items SET id = 3 WHERE id = 108 RETURNING id)"
    " INSERT INTO items SELECT 108, 'in its place', 0 FROM moved",
    "INSERT INTO items VALUES (109, 'pushes', 0) ON CONFLICT (id) DO UPDATE SET id = 4",
    "INSERT INTO items VALUES (110, 'a', 0), (5, 'b', 0) ON CONFLICT (id) DO UPDATE SET id = 6",
]


def test_every_kind_of_write_flows_with_no_second_copy(site, db, items):
    """A second blueprint takes all the writes in one run."""
    late = chain("late", trigger("items"), sink("late"))
    site.once(MIRROR, late)
    epochs = site.epochs()
    with site.serving() as daemon:
        site.program.run("pause", "late")
        for statement in STATEMENTS + POSTGRES_STATEMENTS * db.is_postgres:
            db.execute(in_block(db, statement))
            wait_until_holds(daemon, db, "mirrored")
        site.program.run("resume", "late")
        wait_until_holds(daemon, db, "late")
    assert site.epochs() == epochs


@on_postgres
@pytest.mark.postgres_from(15)
def test_copy_merge_cascades_and_a_deferred_key_flow(site, db, tmp_path):
    db.execute(
        "CREATE TABLE parents (id int PRIMARY KEY)",
        "INSERT INTO parents SELECT generate_series(1, 20)",
        "CREATE TABLE items (id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, label text,"
        " n int REFERENCES parents ON DELETE CASCADE ON UPDATE CASCADE)",
        insert_items(1, 10),
    )
    site.once(MIRROR)
    (tmp_path / "rows").write_text("11\tcopied\t11\n12\t\\N\t12\n")
    with db.session() as cursor, (tmp_path / "rows").open() as rows:
        cursor.copy_expert("COPY items FROM STDIN", rows)
    for statement in (
        "UPDATE items SET id = id + 1",
        "UPDATE items SET id = 3 WHERE n = 1; UPDATE items SET id = 2 WHERE n = 2",
        "DELETE FROM parents WHERE id = 5; UPDATE parents SET id = 60 WHERE id = 6",
        "MERGE INTO items USING generate_series(10, 15) g ON id = g WHEN MATCHED AND g = 10"
        " THEN DELETE WHEN MATCHED THEN UPDATE SET label = 'merged'"
        " WHEN NOT MATCHED THEN INSERT VALUES (g, 'new', g)",
    ):
        db.execute(statement)
        site.once(MIRROR)
        assert_holds(db, "mirrored")


@on_postgres
def test_a_late_commit_is_not_skipped_and_an_open_one_holds_up_no_other(site, db, program, items):
    site.once(AUDITED)
    with db.session() as late, db.session() as undone, db.session() as across_a_copy:
        late.execute(f"BEGIN; {insert_items(11)}; DELETE FROM items WHERE id = 1")
        undone.execute(f"BEGIN; {insert_items(12)}")
        across_a_copy.execute(f"BEGIN; SAVEPOINT s; {insert_items(13)}; RELEASE s")
        with site.serving() as daemon:
            for id in (14, 15):
                db.execute(insert_items(id))
                wait_until_holds(daemon, db, "mirrored")
            daemon.wait_for(lambda: waiting_entries(db) == 0, "the feed to be trimmed")
            late.execute(f"{insert_items(16)}; COMMIT")
            undone.execute("ROLLBACK")
            wait_until_holds(daemon, db, "mirrored")

        db.execute("UPDATE mirrored SET n = -1")
        program.run("recopy", "audited")
        site.once(AUDITED)
        assert_holds(db, "mirrored")
        across_a_copy.execute("COMMIT")
    site.once(AUDITED)
    assert_holds(db, "mirrored")
    assert ledger(db) == [*span(1, 11), *span(13, 16)]


@on_postgres
def test_a_transaction_that_is_open_at_the_publish_is_not_lost(site, db, program, items):
    site.migrate()
    with db.session() as writer:
        writer.execute(f"BEGIN; {insert_items(11)}")
        run = program.start("run", site.file(AUDITED), "--once")
        waiting = "SELECT FROM pg_locks WHERE relation = 'items'::regclass AND NOT granted"
        run.wait_for(lambda: db.query(waiting), "the publish to wait for the table")
        db.execute(insert_items(12))  # must not be stuck behind the publish for good
        writer.execute("COMMIT")
    run.expect_exit(0)
    assert ledger(db) == span(1, 12)


@on_sqlite
def test_an_open_reader_holds_up_nothing_and_an_open_writer_loses_nothing(site, db, items):
    site.once(AUDITED)
    assert db.value("PRAGMA journal_mode") == "wal"
    with site.serving() as daemon, db.session() as reader, db.session() as writer:
        reader.execute("BEGIN").execute("SELECT * FROM mirrored").fetchone()
        db.execute(insert_items(11))
        wait_until_holds(daemon, db, "mirrored")

        db.execute(insert_items(12))
        writer.execute("BEGIN IMMEDIATE").execute(insert_items(13))
        assert site.status("audited")["id"] == "audited"
        writer.execute("COMMIT")
        writer.execute("BEGIN IMMEDIATE").execute(insert_items(14)).execute("ROLLBACK")
        wait_until_holds(daemon, db, "mirrored")
    assert ledger(db) == span(1, 13)


@on_postgres
def test_a_write_notifies_the_daemon_and_a_lost_notification_loses_nothing(site, db, source, items):
    site.once(AUDITED)
    with db.session() as listener:
        listener.execute("LISTEN x_data")
        db.execute(f"{insert_items(11, 500)}; NOTIFY x_data, 'end'")
        heard = listener.connection.notifies
        while "end" not in [each.payload for each in heard]:
            select.select([listener.connection], [], [])
            listener.connection.poll()
        assert len(heard) == 2

    log = source.server.folder / "server.log"
    start = log.stat().st_size
    db.execute(f"ALTER DATABASE {source.name} SET log_statement = 'all'")

    def times_listened():
        return len(re.findall(rb'(?i)\bLISTEN "?x_data', log.read_bytes()[start:]))

    with site.serving() as daemon:
        wait_until_holds(daemon, db, "mirrored")
        before = daemon.wait_for(times_listened, "a LISTEN")
        db.execute(
            f"{insert_items(501)}; SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        wait_until_holds(daemon, db, "mirrored")
        daemon.wait_for(lambda: times_listened() > before, "another LISTEN")
    assert ledger(db) == span(1, 501)


@pytest.mark.sanitized
def test_prepared_transactions_work_and_are_found_by_polling(program, postgres_programs):
    settings = TEST_SETTINGS | {"max_prepared_transactions": "2"}
    with PostgresServer(postgres_programs, **settings) as server:
        db = PostgresSql(server.admin)
        site = Site(program, db)
        create_items(db)
        site.publish(AUDITED)
        with site.serving() as daemon:
            wait_until_holds(daemon, db, "mirrored")
            db.execute(f"BEGIN; {insert_items(11)}; PREPARE TRANSACTION 'late'", insert_items(12))
            wait_until_holds(daemon, db, "mirrored")
            db.execute("COMMIT PREPARED 'late'")
            wait_until_holds(daemon, db, "mirrored")
        assert ledger(db) == span(1, 12)


def add_rule(db, name, event, condition, action):
    """An application's trigger, which runs after each row."""
    head = f"CREATE TRIGGER {name} AFTER {event} ON items FOR EACH ROW WHEN ({condition})"
    if db.is_postgres:
        body = f"LANGUAGE plpgsql AS $$ BEGIN {action}; RETURN NULL; END $$"
        db.execute(
            f"CREATE FUNCTION {name}() RETURNS trigger {body}; {head} EXECUTE FUNCTION {name}()"
        )
    else:
        db.execute(f"{head} BEGIN {action}; END")


@pytest.mark.parametrize("prefix", ["a", "zz"], ids=["made_earlier", "made_later"])
def test_the_applications_triggers_may_change_the_same_rows(site, db, items, prefix):
    """Their nested writes can reach the feed before the write that caused them.

    PostgreSQL fires triggers in the order of their names, and SQLite in that of their age.
    """
    if prefix == "zz":
        site.once(MIRROR)
    rules = [
        ("INSERT", "NEW.label = 'stamp'", "UPDATE items SET label = 'stamped' WHERE id = NEW.id"),
        ("INSERT", "NEW.label = 'drop'", "DELETE FROM items WHERE id = NEW.id"),
        ("INSERT", "NEW.label = 'move'", "UPDATE items SET id = -id WHERE id = NEW.id"),
        ("UPDATE", "NEW.n > 100", "UPDATE items SET n = 100 WHERE id = NEW.id"),
        ("DELETE", "OLD.id = 5", "INSERT INTO items VALUES (5, 'restored', 0)"),
    ]
    for place, rule in enumerate(rules):
        add_rule(db, f"{prefix}{place}", *rule)
    site.once(MIRROR)
    db.execute(
        "INSERT INTO items VALUES (11, 'stamp', 1), (12, 'drop', 1), (13, 'move', 1), (14, '', 1)",
        "UPDATE items SET n = n + 98 WHERE id < 5",
        "DELETE FROM items WHERE id IN (5, 6)",
    )
    assert db.query(f"{ALL_ITEMS} WHERE id IN (4, 5, 11, 12) ORDER BY id") == [
        *((4, "item 4", 100), (5, "restored", 0), (11, "stamped", 1))
    ]
    site.once(MIRROR)
    assert_holds(db, "mirrored")


@on_postgres
def test_neither_side_needs_more_rights_than_documented(site, db, source, program):
    owner, stranger, application = (PostgresSql(source.new_role()) for _ in range(3))
    db.execute(
        f"GRANT CREATE ON DATABASE {source.name} TO {owner.database.user}",
        f"GRANT CREATE ON SCHEMA public TO {owner.database.user}",
    )
    create_items(owner)
    create_items(db, table="not_ours")
    owner.execute(f"GRANT SELECT, INSERT, UPDATE, DELETE ON items TO {application.database.user}")
    db.execute(f"GRANT ALL ON not_ours TO {owner.database.user}")
    site = Site(program, owner)

    not_ours = chain("not-ours", trigger("not_ours"), sink("never"))
    assert_explained(site.once(MIRROR, not_ours, status=1), "not_ours", "own")
    assert listed(program) == [] and feeds(db) == []

    site.once(MIRROR)
    epochs = site.epochs()
    change_items(application)
    [feed] = feeds(db)
    application.execute(
        f"CREATE TEMP TABLE {feed} (); SET search_path = pg_temp; SET row_security = off",
        "SET default_transaction_isolation = serializable; SET standard_conforming_strings = off",
        "SET client_encoding = LATIN1",
        "INSERT INTO public.items VALUES (50, chr(233) || chr(92), 1)",
    )
    db.execute("SET session_replication_role = replica", insert_items(51))
    site.once(MIRROR)
    assert_holds(db, "mirrored")
    assert site.epochs() == epochs

    for role in (stranger, application):
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            role.count(feed)
        assert not role.value("SELECT has_schema_privilege('_tailrace', 'USAGE')")


@on_postgres
def test_writes_to_a_table_that_inherits_are_not_seen(site, db, items):
    db.execute("CREATE TABLE heirs (extra int) INHERITS (items)")
    site.once(MIRROR)
    db.execute("INSERT INTO heirs VALUES (20, 'heir', 1, 1)", insert_items(11))
    site.once(MIRROR)
    assert_holds(db, "mirrored", "SELECT * FROM ONLY items")


@on_sqlite
@pytest.mark.parametrize("recursive", ["off", "on"])
def test_rows_that_or_replace_removes_are_seen(site, db, recursive):
    """SQLite fires no delete trigger for them, unless recursive triggers are on."""
    db.execute(
        "CREATE TABLE items (id text PRIMARY KEY, label text UNIQUE COLLATE NOCASE, n integer)",
        "CREATE UNIQUE INDEX one_n ON items (n)",
        insert_items(1, 12),
    )
    site.once(MIRROR)
    epochs = site.epochs()
    with db.session() as cursor:
        cursor.execute(f"PRAGMA recursive_triggers = {recursive}")
        for statement in (
            "INSERT OR REPLACE INTO items VALUES ('1', 'same key', 101)",
            "REPLACE INTO items VALUES ('20', 'ITEM 2', 3)",
            "UPDATE OR REPLACE items SET n = 5 WHERE id = '4'",
            "UPDATE OR REPLACE items SET id = '7' WHERE id = '6'",
            "INSERT OR IGNORE INTO items VALUES ('21', 'item 8', 9)",
            "UPDATE OR IGNORE items SET n = 10 WHERE id = '11'",
            "REPLACE INTO items (rowid, id) SELECT rowid, '22' FROM items WHERE id = '12'",
        ):
            cursor.execute(statement)
    site.once(MIRROR)
    assert_holds(db, "mirrored")
    assert site.epochs() == epochs


@on_sqlite
def test_a_table_without_rowid_and_a_generated_column_flow(site, db):
    db.execute(
        "CREATE TABLE t (a text, b integer, n integer, twice integer AS (n * 2),"
        " PRIMARY KEY (b, a)) WITHOUT ROWID",
        "INSERT INTO t VALUES ('x', 1, 1), ('y', 1, 2)",
    )
    blueprint = chain("b", trigger("t"), sink("out"))
    site.once(blueprint)
    db.execute(
        "UPDATE t SET b = 2, n = 5 WHERE a = 'x'; REPLACE INTO t VALUES ('y', 1, 7), ('z', 0, 0)"
    )
    site.once(blueprint)
    assert_holds(db, "out", "SELECT * FROM t")


@on_sqlite
def test_a_column_of_a_unique_index_can_be_dropped_once_the_blueprint_is_gone(site, db, items):
    db.execute("CREATE UNIQUE INDEX one_n ON items (n)")
    site.once(MIRROR)
    db.execute("DROP INDEX one_n")
    with pytest.raises(sqlite3.OperationalError, match="trigger"):
        db.execute("ALTER TABLE items DROP COLUMN n")
    site.program.run("delete", "mirror")
    db.execute("ALTER TABLE items DROP COLUMN n")


def test_entries_are_removed_once_every_cursor_has_passed_them(site, db, program, items):
    site.once(MIRROR, slow := chain("slow", trigger("items"), sink("slow")))
    epochs = site.epochs()
    change_items(db)
    entries = waiting_entries(db)
    site.once(MIRROR)
    assert waiting_entries(db) == entries > 0
    site.once(slow)
    assert_holds(db, "slow")
    with site.serving() as daemon:
        daemon.wait_for(lambda: waiting_entries(db) == 0, "the feed to be trimmed")
        change_items(db)
        wait_until_holds(daemon, db, "slow")
        wait_until_holds(daemon, db, "mirrored")
        daemon.wait_for(lambda: waiting_entries(db) == 0, "the feed to be trimmed again")
    assert site.epochs() == epochs


@pytest.mark.threads
def test_a_long_feed_is_cleared_but_not_of_what_is_yet_to_be_read(site, db, items):
    site.once(AUDITED, slow := chain("slow", trigger("items"), sink("slow")))
    epochs, last = site.epochs(), 140_000
    (feed,) = feeds(db)
    db.execute(insert_items(11, last))
    site.once(AUDITED)
    assert waiting_entries(db) == last - 10
    site.once(slow)
    assert waiting_entries(db) == 0
    if db.is_postgres:
        assert db.value(f"SELECT pg_relation_size('{feed}')") < 100_000
    db.execute(insert_items(last + 1))
    site.once(AUDITED, slow)
    assert ledger(db) == ids(db, "slow") == span(1, last + 1)
    assert site.epochs() == epochs


@on_postgres
def test_a_long_feed_is_not_cleared_under_an_open_or_a_late_transaction(site, db, items):
    site.once(AUDITED, slow := chain("slow", trigger("items"), sink("slow")))
    epochs = site.epochs()
    with db.session() as open_writer, db.session() as late:
        open_writer.execute(f"BEGIN; {insert_items(11)}")
        late.execute(f"BEGIN; {insert_items(12)}")
        db.execute(f"INSERT INTO items SELECT g, repeat('x', 1000) FROM {series(13, 6000)}")
        site.once(AUDITED, slow)
        open_writer.execute("COMMIT")
        site.once(AUDITED)
        late.execute("COMMIT")
    site.once(slow)
    assert waiting_entries(db) == 1
    site.once(AUDITED)
    assert ledger(db) == ids(db, "slow") == span(1, 6000)
    assert site.epochs() == epochs


def test_large_rows_among_small_ones_all_arrive_once(site, db, items):
    site.once(AUDITED)
    large = "repeat('x', 900000)" if db.is_postgres else "hex(zeroblob(450000))"
    label = f"CASE WHEN g % 1000 < 4 THEN {large} ELSE 'small' END"
    db.execute(f"INSERT INTO items SELECT g, {label}, g FROM {series(11, 5001)}")
    site.once(AUDITED)
    assert ledger(db) == span(1, 5001)
    assert_holds(db, "mirrored")


def test_the_triggers_enforce_the_highest_feed_limit_while_nothing_runs(site, db, items):
    create_items(db, table="roomy")
    limited = audited(watch={"feed_limit": "256KiB"})
    tight = chain("tight", trigger("roomy", feed_limit="256KiB"), sink("tight"))
    loose = chain("loose", trigger("roomy", feed_limit="1GiB"), sink("loose"))
    site.once(limited, loose, tight)
    epochs = site.epochs()
    for table in ("items", "roomy"):
        db.execute(*(insert_items(first, first + 99, table) for first in range(11, 20_000, 100)))
    small, large = sorted(map(db.count, feeds(db)))
    assert small < large / 2

    assert "limit" in lines_with(site.once(limited), "warning: ")
    assert_holds(db, "mirrored")
    assert ledger(db) == sorted(span(1, 10) + ids(db, "items"))
    site.once(tight)
    assert_holds(db, "tight", "SELECT * FROM roomy")
    assert {key for key, epoch in site.epochs().items() if epoch > epochs[key]} == {"audited/in"}


@pytest.mark.threads
def test_the_cursor_moves_under_constant_load(site, db, items):
    site.once(AUDITED)
    epochs, seen, firsts = site.epochs(), set(), itertools.count(11, 20)

    def moved_often():
        seen.add((site.cursors()["audited/in"], db.count("ledger")))
        return all(len(set(side)) > 8 for side in zip(*seen))

    def write():
        first = next(firsts)
        cursor.execute(insert_items(first, first + 19))

    with site.serving() as daemon, db.session() as cursor:
        # SQLite's lock is not fair, so a writer that never rests would starve every other.
        with repeating(write, pause=0 if db.is_postgres else 0.002):
            daemon.wait_for(moved_often, "the cursor to move")
        daemon.wait_for(lambda: db.count("ledger") >= db.count("items"), "the rest")
    assert ledger(db) == ids(db, "items") and site.epochs() == epochs


@on_postgres
def test_a_table_that_replicate_writes_can_feed_a_blueprint(site, db, program, other_postgres):
    """`replicate` writes with ordinary triggers switched off."""
    origin = other_postgres
    replicate = ("replicate", origin.address, db.address, "--name", "upstream", "--once")
    create_items(origin)
    for step in ("first copy", "stream", "second copy"):
        if step == "second copy":
            program.run("recopy", "upstream")
        change_items(origin)
        program.run(*replicate)
        site.once(MIRROR)
        assert_holds(db, "mirrored", source=origin)
