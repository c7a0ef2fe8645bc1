"""Which key a sink writes on, and which rows it removes."""

import pytest

from blueprints.kit import (
    ALL_ITEMS,
    ITEMS,
    MIRROR,
    assert_holds,
    create_items,
    empty,
    ids,
    insert_items,
    named,
    span,
    wait_until_holds,
)
from kit.reports import assert_explained
from support.blueprints import calc, chain, graph, keep, sink, trigger


def origins(db):
    return [name for name in db.names("table") if "_zb_origins_" in name]


def fan_out(table, **sinks):
    return graph("fan", {"in": trigger(table)} | sinks, *(f"in {name}" for name in sinks))


def test_the_key_is_the_given_one_else_the_tables_else_the_rows(site, db, items):
    db.execute(
        "CREATE TABLE by_own (id integer, label text PRIMARY KEY, n integer)",
        "CREATE TABLE unindexed (id integer, label text, n integer, note text DEFAULT 'kept')",
    )
    blueprint = fan_out(
        "items",
        a=sink("by_given", key="label"),
        b=sink("by_own"),
        c=sink("by_pair", key=["label", "n"], mode="upsert"),
        d=sink("unindexed"),
    )
    site.once(blueprint)
    db.execute(
        "INSERT INTO items VALUES (11, 'item 1', 50), (12, 'item 2', 2)",
        "UPDATE items SET label = 'renamed' WHERE id = 3; DELETE FROM items WHERE id = 4",
    )
    site.once(blueprint)
    assert_holds(db, "by_given", f"{ALL_ITEMS} WHERE id > 2")
    assert_holds(db, "by_own", f"{ALL_ITEMS} WHERE id > 2")
    assert_holds(db, "by_pair", f"{ALL_ITEMS} WHERE id <> 2")
    assert_holds(db, "unindexed", "SELECT *, 'kept' FROM items")
    with pytest.raises(Exception, match="(?i)unique"):
        db.execute("INSERT INTO unindexed (id) VALUES (1)")


def test_a_sink_with_no_key_appends_each_insert_and_update(site, db, items):
    generated = "bigint GENERATED ALWAYS AS IDENTITY" if db.is_postgres else "integer"
    db.execute(f"CREATE TABLE numbered (seq {generated} PRIMARY KEY, id integer, n integer)")
    blueprint = fan_out(
        "items",
        a=sink("said", mode="append", columns=named("id", "n")),
        b=sink("numbered", columns=named("id", "n")),
        c=sink("narrowed", columns=named("n")),
    )
    site.once(blueprint)
    db.execute(
        "INSERT INTO items VALUES (11, '', 0); UPDATE items SET n = 1 WHERE id = 11",
        "UPDATE items SET n = 0 WHERE id = 11; UPDATE items SET id = 12 WHERE id = 11",
        "DELETE FROM items",
    )
    site.once(blueprint)
    fed = [(11, 0), (11, 1), (11, 0), (12, 0)]
    history = [(id, id) for id in span(1, 10)] + fed
    assert_holds(db, "said", history)
    assert_holds(db, "numbered", history, "id, n")
    assert_holds(db, "narrowed", [(n,) for _, n in history])
    assert db.query("SELECT id, n FROM numbered ORDER BY seq")[10:] == fed


def test_a_table_with_no_key_is_appended_and_cannot_be_upserted(site, db):
    db.execute("CREATE TABLE bag (n integer UNIQUE, m integer); INSERT INTO bag VALUES (NULL, 1)")
    blueprint = chain("bag", trigger("bag"), sink("out"))
    site.once(blueprint)
    db.execute("INSERT INTO bag VALUES (NULL, 1), (2, 2)", "UPDATE bag SET m = 3 WHERE n = 2")
    db.execute("DELETE FROM bag")
    site.once(blueprint)
    assert_holds(db, "out", [(None, 1), (None, 1), (2, 2), (2, 3)])
    insisting = chain("insists", trigger("bag"), sink("never", mode="upsert"))
    assert_explained(site.once(insisting, status=1), "key")


def test_a_write_that_would_change_nothing_is_left_out(site, db, program, items):
    narrow = chain("narrow", trigger("items"), sink("narrow", columns=named("id", "label")))
    db.execute("UPDATE items SET label = NULL WHERE id = 1")
    site.once(narrow)
    watcher = chain("watcher", trigger("narrow", start="latest"), sink("writes", mode="append"))
    site.once(watcher)
    db.execute("UPDATE items SET n = n + 1", "UPDATE items SET label = 'new' WHERE id = 2")
    site.once(narrow)
    program.run("recopy", "narrow")
    site.once(narrow)
    site.once(watcher)
    assert_holds(db, "writes", [(2, "new")])


def test_only_a_table_that_the_sink_created_gets_new_columns(site, db, items):
    db.execute(f"CREATE TABLE theirs {ITEMS}")
    theirs = chain("theirs", trigger("items"), sink("theirs"))
    site.once(MIRROR, theirs)
    db.execute("ALTER TABLE items ADD COLUMN extra text", "UPDATE items SET extra = 'e' || id")
    site.once(MIRROR)
    assert_holds(db, "mirrored", "SELECT * FROM items")
    assert_explained(site.once(theirs, status=1), "extra", "theirs")
    assert list(db.columns("theirs")) == ["id", "label", "n"]
    db.execute("ALTER TABLE theirs ADD COLUMN extra text")
    site.once(theirs)
    assert_holds(db, "theirs", "SELECT * FROM items")


def test_rows_added_by_hand_survive_unless_the_sink_has_its_table_to_itself(
    site, db, program, items
):
    db.execute(f"CREATE TABLE found_empty {ITEMS}; CREATE TABLE found_full {ITEMS}")
    db.execute("INSERT INTO found_full VALUES (998, 'theirs', 0), (1, 'overwritten', 0)")
    alone = chain("alone", trigger("items"), sink("found_empty"))
    site.once(alone)
    assert origins(db) == []
    blueprint = fan_out(
        "items", a=sink("shared", shared=True), b=sink("found_full"), c=sink("by_n", key="n")
    )
    site.once(blueprint)
    assert origins(db)
    for table in ("found_empty", "shared", "found_full", "by_n"):
        db.execute(f"INSERT INTO {table} VALUES (999, 'by hand', 999)")

    db.execute(f"DROP TABLE items; CREATE TABLE items {ITEMS}; {insert_items(9, 12)}")
    site.once(alone, blueprint)
    assert ids(db, "found_empty") == span(9, 12)
    assert ids(db, "shared") == ids(db, "by_n") == [*span(9, 12), 999]
    assert ids(db, "found_full") == [*span(9, 12), 998, 999]

    db.execute(insert_items(998), "DELETE FROM items WHERE id = 9")
    site.once(blueprint)
    db.execute(empty(db, "items"))
    site.once(blueprint)
    assert ids(db, "shared") == ids(db, "by_n") == ids(db, "found_full") == [999]


def test_a_second_blueprint_may_join_a_table_that_had_one_writer(site, db, program, items):
    db.execute(f"CREATE TABLE parts {ITEMS}; {insert_items(101, 105, 'parts')}")
    second = chain("second", trigger("parts"), sink("mirrored"))
    both = f"{ALL_ITEMS} UNION ALL SELECT * FROM parts"
    site.once(MIRROR)
    site.once(second)
    db.execute("DELETE FROM items WHERE id = 5")
    site.once(MIRROR)
    assert_holds(db, "mirrored", both)

    db.execute("DROP TABLE items")
    create_items(db, 3)
    site.once(MIRROR)
    assert_holds(db, "mirrored", both)
    db.execute(empty(db, "parts"))
    site.once(second)
    assert_holds(db, "mirrored", both)


def test_a_key_that_several_rows_map_to_belongs_to_the_last_one_written(site, db):
    db.execute(f"CREATE TABLE items {ITEMS}")
    blueprint = chain("latest", trigger("items"), sink("latest", key="label"))
    steps = [
        ([], []),
        ([f"INSERT INTO items VALUES ({id}, 'a', 0)" for id in (3, 1, 2)], [(2, "a", 0)]),
        (["UPDATE items SET n = 1 WHERE id = 1"], [(1, "a", 1)]),
        (["DELETE FROM items WHERE id = 2"], [(1, "a", 1)]),
        (["UPDATE items SET label = 'b' WHERE id = 1"], [(1, "b", 1)]),
        (["UPDATE items SET n = 2 WHERE id = 3", "DELETE FROM items WHERE id = 1"], [(3, "a", 2)]),
        (["INSERT INTO items VALUES (4, 'a', 0)", "DELETE FROM items WHERE id = 3"], [(4, "a", 0)]),
    ]
    for transactions, expected in steps:
        db.execute(*transactions)
        site.once(blueprint)
        assert_holds(db, "latest", expected)


def test_a_sink_that_writes_to_its_own_source_never_deletes(site, db, program, items):
    site.declare("items", label="'n is ' + string(n)")
    site.once(chain("own", trigger("items"), keep("n > 5"), calc("items"), sink("items")))
    expected = [(n, f"n is {n}" if n > 5 else f"item {n}", n) for n in span(1, 10)]
    assert_holds(db, "items", expected)
    # The sink's own write of row 10 may still wait in the feed, and must not undo this one.
    db.execute("UPDATE items SET n = 0 WHERE id = 10", "UPDATE items SET n = 6 WHERE id = 1")
    with site.serving() as daemon:
        expected[0], expected[9] = (1, "n is 6", 6), (10, "n is 10", 0)
        wait_until_holds(daemon, db, "items", expected)

        epochs = site.epochs()
        program.run("recopy", "own")
        daemon.wait_for(lambda: site.epochs() != epochs, "the copy")
        db.execute("DELETE FROM items WHERE id = 9", insert_items(11))
        wait_until_holds(daemon, db, "items", [*expected[:8], expected[9], (11, "n is 11", 11)])
