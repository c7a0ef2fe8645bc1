"""A sink's events, and EmptyTable."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from blueprints.kit import (
    ALL_ITEMS,
    ITEMS,
    WITNESS,
    assert_holds,
    crash_at,
    daemon_frozen_at,
    ids,
    insert_items,
    on_postgres,
    on_sqlite,
    span,
    wait_until_holds,
)
from support.blueprints import graph, node, sink, trigger


def emptying(table, event="onDone", start=None, out=None, **config):
    nodes = {
        "in": start or trigger("items"),
        "out": out or sink("archive"),
        "empty": node("EmptyTable", table=table, **config),
    }
    return graph("inbox", nodes, "in out", f"out.{event} empty.in")


INBOX = emptying("items")
QUERY = node("QuerySource", sql=ALL_ITEMS)


def test_an_inbox_is_emptied_and_its_own_sink_keeps_the_rows(site, db, program, items):
    site.once(WITNESS)
    site.once(INBOX)
    db.execute("ALTER TABLE items ADD extra integer", "INSERT INTO items (id) VALUES (11)")
    program.run("recopy", "inbox")
    for _ in range(2):
        site.once(INBOX)
    assert ids(db, "archive") == ids(db, "items_snapshot") == span(1, 11)
    site.once(WITNESS)
    assert db.count("items") == db.count("witnessed") == 0


@pytest.mark.threads
def test_no_row_is_removed_unread_under_load(site, db, items):
    def write(first):
        for id in range(first, first + 150):
            db.execute(insert_items(id))

    site.publish(emptying("items", out=sink("archive", mode="append"), snapshot="kept"))
    with site.serving() as daemon, ThreadPoolExecutor() as pool:
        list(pool.map(write, (11, 161)))
        daemon.wait_for(lambda: db.count("items") == 0, "the inbox to be empty")
    assert ids(db, "archive") == ids(db, "kept") == span(1, 310)


@on_postgres
@pytest.mark.fault_points
@pytest.mark.sanitized
@pytest.mark.parametrize("start", [None, QUERY], ids=["trigger", "query"])
def test_rows_that_are_written_during_the_run_stay(site, db, items, start):
    site.publish(emptying("items", start=start))
    daemon = daemon_frozen_at(site, "mid_copy")
    db.execute(insert_items(11), "UPDATE items SET n = 0 WHERE id = 1")
    daemon.process.send_signal(signal.SIGCONT)
    if start is None:
        wait_until_holds(daemon, db, "archive", [(0,), *((n,) for n in span(2, 11))], "n")
    else:
        wait_until_holds(daemon, db, "items", [(1, 0), (11, 11)], "id, n")
        assert ids(db, "items_snapshot") == span(2, 10)
    daemon.stop()


def test_on_start_makes_room_for_each_run_that_has_rows(site, db, items):
    blueprint = emptying("archive", "onStart", out=sink("archive", mode="append"))
    site.once(blueprint)
    db.execute(insert_items(11, 12))
    for _ in range(2):
        site.once(blueprint)
    assert (ids(db, "archive"), ids(db, "archive_snapshot")) == ([11, 12], span(1, 10))


def test_on_error_follows_a_failed_run_and_on_done_does_not(site, db, items):
    db.execute(
        f"CREATE TABLE archive {ITEMS[:-1]} CHECK (n < 5));"
        "CREATE TABLE flags (id integer); INSERT INTO flags VALUES (1)"
    )
    site.once(emptying("flags", "onDone", QUERY), status=1)
    assert db.count("flags") == 1
    site.once(emptying("flags", "onError", QUERY), status=1)
    assert (db.count("flags"), db.count("flags_snapshot"), db.count("archive")) == (0, 1, 0)


@pytest.mark.fault_points
@pytest.mark.sanitized
def test_a_kill_moves_all_or_nothing(site, db, items):
    rows = db.query(ALL_ITEMS)
    crash_at(site, INBOX, "before_commit")
    assert db.count("items") == 10 and not db.has("items_snapshot")
    crash_at(site, INBOX, "after_commit")
    site.once(INBOX)
    assert db.count("items") == 0
    assert_holds(db, "items_snapshot", rows)
    assert_holds(db, "archive", rows)


def test_a_wrong_event_is_refused(site, program):
    for blueprint, words in (
        (emptying("items", "onDoen"), "onDone"),
        (emptying("items", "rows"), "takes an event"),
        (emptying("items", "onError"), "has not delivered"),
        (INBOX | {"edges": INBOX["edges"][:1]}, "no wire brings an event"),
    ):
        assert words in program.run("validate", site.file(blueprint), status=1).stderr


def test_a_table_whose_rows_might_go_unread_is_not_emptied(site, db, items, other_sqlite):
    latest = emptying("items", start=trigger("items", start="latest"))
    site.publish(latest)
    db.execute(insert_items(11))
    assert "latest" in site.once(latest, status=1).stderr
    both = emptying("items") | {"name": "both"}
    both["nodes"].append({"id": "far"} | sink("far", connection=other_sqlite.address))
    both["edges"].append({"from": "in.rows", "to": "far.in"})
    assert "another database" in site.once(both, status=1).stderr
    db.execute(f"CREATE TABLE strict {ITEMS[:-1]} CHECK (n < 5))")
    spelling = "public.items" if db.is_postgres else "ITEMS"
    for name, start in (("watching", None), ("asking", QUERY)):
        site.once(emptying(spelling, "onError", start, sink("strict")) | {"name": name}, status=1)
    assert db.count("items") == 11


def test_a_dead_letter_of_an_emptied_table_can_be_replayed(site, db, program, items):
    rows = db.query(ALL_ITEMS)
    db.execute(f"CREATE TABLE archive {ITEMS[:-1]} UNIQUE); INSERT INTO archive VALUES (0, '', 4)")
    site.once(INBOX | {"error_policy": "dead_letter"})
    db.execute("DELETE FROM archive WHERE id = 0")
    assert db.count("archive") == 9
    program.run("dead-letters", "inbox", "--replay")
    assert_holds(db, "archive", rows)


@on_sqlite
def test_untyped_text_is_replayed_as_text(site, db, program):
    rows = list(enumerate(["007", "null", "true", "1.50", "", 7, 1.5, "7", "1.5", "\\x00"]))
    db.execute(
        "CREATE TABLE items (id integer PRIMARY KEY, v)",
        "CREATE TABLE archive (id integer PRIMARY KEY, v CHECK (id < 0))",
        *(f"INSERT INTO items VALUES ({id}, {v!r})".replace("\\\\", "\\") for id, v in rows),
        "INSERT INTO items VALUES (99, x'00')",
    )
    site.once(INBOX | {"error_policy": "dead_letter"})
    db.execute("DROP TABLE archive; CREATE TABLE archive (id integer PRIMARY KEY, v)")
    shown = {letter["row"]["v"] for letter in site.report("dead-letters", "inbox")}
    assert shown == {str(v) for _, v in rows}
    program.run("dead-letters", "inbox", "--replay")
    assert db.query("SELECT * FROM archive ORDER BY id") == [*rows, (99, b"\0")]


@on_sqlite
def test_a_value_that_could_not_be_read_is_not_replayed_as_null(site, db, program):
    db.execute(
        "CREATE TABLE items (id integer PRIMARY KEY, n integer, s text)",
        "INSERT INTO items VALUES (1, 'many', ''), (2, 2, CAST(x'61ff' AS text)), (3, NULL, NULL)",
    )
    site.once(INBOX | {"error_policy": "dead_letter"})
    program.run("dead-letters", "inbox", "--replay", status=1)
    assert db.query("SELECT * FROM archive") == [(3, None, None)]
    shown = [letter["row"] for letter in site.report("dead-letters", "inbox")]
    assert sorted(shown, key=lambda row: row["id"]) == [{"id": "1", "s": ""}, {"id": "2", "n": "2"}]
    kept = db.query("SELECT n, hex(s) FROM items_snapshot WHERE id < 3 ORDER BY id")
    assert kept == [("many", ""), (2, "61FF")]


@pytest.mark.parametrize("action", ["CASCADE", "SET NULL", "SET DEFAULT"])
def test_a_table_is_not_emptied_if_a_foreign_key_would_change_other_rows(site, db, items, action):
    db.execute(
        f"CREATE TABLE notes (item integer REFERENCES ITEMS ON DELETE {action});"
        "INSERT INTO notes VALUES (1)"
    )
    assert "a foreign key would carry that on to notes" in site.once(INBOX, status=1).stderr
    assert db.count("items") == 10 and db.column("SELECT item FROM notes") == [1]

    db.execute("DROP TABLE notes; CREATE TABLE notes (item integer REFERENCES items)")
    site.once(INBOX)
    assert ids(db, "items") == [] and ids(db, "archive") == span(1, 10)


@on_postgres
def test_a_foreign_key_to_a_partition_counts_too(site, db):
    db.execute(
        f"CREATE TABLE items {ITEMS} PARTITION BY RANGE (id);"
        f"CREATE TABLE part PARTITION OF items DEFAULT; {insert_items(1)};"
        "CREATE TABLE notes (item integer REFERENCES part ON DELETE CASCADE);"
        "INSERT INTO notes VALUES (1)"
    )
    refusal = site.once(emptying("items", start=QUERY), status=1).stderr
    assert "a foreign key would carry that on to notes" in refusal
    assert db.count("items") == db.count("notes") == 1
