"""What makes a trigger copy its table again, and what each kind of sink then gets."""

import pytest

from blueprints.kit import (
    ALL_ITEMS,
    AUDITED,
    ITEMS,
    MIRROR,
    assert_holds,
    audited,
    change_items,
    empty,
    ids,
    insert_items,
    ledger,
    named,
    on_postgres,
    span,
    wait_until_holds,
)
from kit.reports import lines_with
from support.blueprints import graph, keep, sink, trigger

BOTH = ("postgres", "sqlite")
DAMAGE = "DELETE FROM mirrored WHERE id = 2; INSERT INTO mirrored (id) VALUES (999)"


def causes(table):
    """A case for each cause on each of its stores."""
    cases = [
        pytest.param(store, cause, id=f"{store}-{name}")
        for name, (stores, cause) in table.items()
        for store in stores
    ]
    return pytest.mark.parametrize("db, cause", cases, indirect=["db"])


def sql(*transactions):
    return lambda site: site.db.execute(*transactions)


def recopy(*table):
    return lambda site: site.program.run("recopy", "audited", *table)


@causes(
    {
        "truncate": (["postgres"], sql("TRUNCATE items")),
        "vacuum_full": (["postgres"], sql("VACUUM FULL items")),
        "new_column": (BOTH, sql("ALTER TABLE items ADD COLUMN extra integer DEFAULT 7")),
        "renamed_column": (BOTH, sql("ALTER TABLE items RENAME COLUMN label TO title")),
        "recopy": (BOTH, recopy()),
        "recopy_table": (["sqlite"], recopy("items")),
    }
)
def test_the_mirror_converges_and_a_sink_that_appends_gets_no_repeats(site, db, items, cause):
    site.once(AUDITED)
    epoch = site.epochs()["audited/in"]
    db.execute(DAMAGE, insert_items(11))
    cause(site)
    db.execute("INSERT INTO items (id, n) VALUES (12, 12)")
    site.once(AUDITED)
    assert_holds(db, "mirrored", "SELECT * FROM items", ", ".join(db.columns("items")))
    assert ledger(db) == span(1, 12)
    assert site.status("audited")["tables"][0]["generation"] == site.epochs()["audited/in"] > epoch


def drop_a_trigger(site):
    site.db.execute(f"DROP TRIGGER {min(site.db.names('trigger'))}")


def put_the_cursor_back(site):
    _, cursor = site.cursors()["audited/in"]
    site.db.execute(insert_items(20))
    site.once(AUDITED)
    site.db.execute(
        "DELETE FROM ledger WHERE id = 20", f"UPDATE x_re_cursors SET cursor = '{cursor}'"
    )


SWAP = (
    f"CREATE TABLE fresh {ITEMS}; INSERT INTO fresh {ALL_ITEMS} WHERE id > 3;"
    " DROP TABLE items; ALTER TABLE fresh RENAME TO items"
)
SET_ASIDE = f"ALTER TABLE items RENAME TO old; CREATE TABLE items {ITEMS}; {insert_items(5, 7)}"
UNSEEN = "ALTER TABLE items DISABLE TRIGGER USER; DELETE FROM items WHERE id = 4"


@causes(
    {
        "swapped_table": (BOTH, sql(SWAP)),
        "renamed_table": (BOTH, sql(SET_ASIDE, "DELETE FROM old")),
        "garbled_cursor": (BOTH, sql("UPDATE x_re_cursors SET cursor = 'nonsense'")),
        "edited_epoch": (["postgres"], sql("UPDATE x_re_cursors SET epoch = epoch + 5")),
        "earlier_cursor": (BOTH, put_the_cursor_back),
        "deleted_cursor": (BOTH, sql("DELETE FROM x_re_cursors")),
        "dropped_trigger": (BOTH, drop_a_trigger),
        "disabled_triggers": (["postgres"], sql(UNSEEN)),
        "enabled_again": (["postgres"], sql(UNSEEN, "ALTER TABLE items ENABLE TRIGGER USER")),
    }
)
def test_after_a_break_every_row_comes_again_with_a_warning(site, db, items, cause):
    site.once(AUDITED)
    cause(site)
    epoch = site.epochs().get("audited/in", 0)
    db.execute(DAMAGE)
    change_items(db)
    assert lines_with(site.once(AUDITED), "warning: ")
    assert_holds(db, "mirrored")
    expected = sorted(span(1, 10) + ids(db, "items"))
    assert ledger(db) == expected
    assert site.epochs()["audited/in"] > epoch

    epochs = site.epochs()
    db.execute(insert_items(100), "DELETE FROM items WHERE id = 7")
    assert not lines_with(site.once(AUDITED), "warning: ")
    assert_holds(db, "mirrored")
    assert ledger(db) == [*expected, 100] and site.epochs() == epochs


@pytest.mark.threads
def test_a_running_daemon_notices_each_cause_without_a_further_write(site, db, items):
    site.publish(MIRROR)
    with site.serving() as daemon:
        wait_until_holds(daemon, db, "mirrored")
        for cause in (
            empty(db, "items"),
            insert_items(1, 10),
            SWAP,
            f"{DAMAGE}; UPDATE x_re_cursors SET cursor = 'nonsense'",
            "DROP TABLE mirrored",
        ):
            db.execute(cause)
            wait_until_holds(daemon, db, "mirrored")


def test_a_new_version_or_a_dropped_sink_affects_only_its_own_sinks(site, db, items):
    def version(least, *logs):
        nodes = {"in": trigger("items"), "some": keep(f"n > {least}"), "out": sink("some_items")}
        nodes |= {log: sink(log, mode="append", columns=named("id")) for log in logs}
        return graph("grows", nodes, "in some out", *(f"in {log}" for log in logs))

    site.once(version(2, "ledger"))
    db.execute(insert_items(11))
    site.once(version(5, "ledger", "second"))
    assert_holds(db, "some_items", f"{ALL_ITEMS} WHERE n > 5")
    assert ledger(db) == ids(db, "second") == span(1, 11)

    db.execute("DROP TABLE second", insert_items(12))
    site.once(version(5, "ledger", "second"))
    assert ledger(db) == ids(db, "second") == span(1, 12)

    db.execute("UPDATE some_items SET label = 'by hand'")
    site.once(version(5, "ledger") | {"description": "One sink fewer"})
    assert set(db.column("SELECT label FROM some_items")) == {"by hand"}, "it was copied again"
    assert ledger(db) == ids(db, "second") == span(1, 12)


def test_start_latest_brings_older_rows_only_on_recopy_or_after_a_break(site, db, program, items):
    latest = audited(watch={"start": "latest"})
    site.publish(latest)
    db.execute(insert_items(11), "UPDATE items SET n = 0 WHERE id = 3")
    site.once(latest)
    assert ids(db, "mirrored") == ledger(db) == [3, 11]

    db.execute("ALTER TABLE items ADD COLUMN extra integer", "DELETE FROM items WHERE id IN (3, 4)")
    if db.is_postgres:
        db.execute("VACUUM FULL items")
    db.execute("INSERT INTO items (id) VALUES (12)")
    site.once(latest)
    assert (ids(db, "mirrored"), ledger(db)) == ([11, 12], [3, 11, 12])

    program.run("recopy", "audited")
    site.once(latest)
    assert_holds(db, "mirrored", "SELECT * FROM items")

    db.execute("DELETE FROM mirrored; DELETE FROM x_re_cursors")
    site.once(latest)
    assert_holds(db, "mirrored", "SELECT * FROM items")


@on_postgres
def test_start_latest_follows_a_truncate(site, db, items):
    latest = audited(watch={"start": "latest"})
    site.once(latest)
    db.execute(insert_items(11))
    site.once(latest)
    db.execute(f"{insert_items(12)}; TRUNCATE items; {insert_items(13)}")
    site.once(latest)
    assert (ids(db, "mirrored"), ledger(db)) == ([13], [11, 12, 13])


def test_no_value_lands_in_the_wrong_column_when_columns_change_under_waiting_entries(site, db):
    db.execute(
        "CREATE TABLE items (id integer PRIMARY KEY, a text, b text, c text)",
        "INSERT INTO items VALUES (1, 'a1', 'b1', 'c1')",
    )
    nodes = {"in": trigger("items"), "out": sink("mirrored"), "log": sink("ledger", mode="append")}
    blueprint = graph("changing", nodes, "in out", "in log")
    site.once(blueprint)
    changes = [
        "ALTER TABLE items DROP COLUMN a",
        "ALTER TABLE items ADD COLUMN d text",
        "ALTER TABLE items DROP COLUMN b; ALTER TABLE items ADD COLUMN b text",
    ]
    if db.is_postgres:
        changes.append(
            "ALTER TABLE items ALTER id TYPE bigint, ALTER c TYPE varchar USING c || '!'"
        )

    def insert(id):
        values = [f"'{name}{id}'" for name in db.columns("items") if name != "id"]
        db.execute(f"INSERT INTO items VALUES ({id}, {', '.join(values)})")

    for place, change in enumerate(changes, 1):
        insert(place * 10)
        db.execute(change)
        insert(place * 10 + 1)
        site.once(blueprint)
        assert_holds(db, "mirrored", "SELECT * FROM items", ", ".join(db.columns("items")))
    assert set(ledger(db)) == set(ids(db, "items"))
    for name in "abcd":
        held = db.query(f"SELECT id, {name} FROM ledger WHERE {name} IS NOT NULL")
        assert held and [value.rstrip("!") for _, value in held] == [
            f"{name}{id}" for id, _ in held
        ]


@on_postgres
def test_partitions_may_come_and_go(site, db):
    db.execute(
        f"CREATE TABLE items {ITEMS} PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (100)",
        "CREATE TABLE odd (n integer, gone text, label text, id integer NOT NULL)",
        "ALTER TABLE odd DROP COLUMN gone",
        "ALTER TABLE items ATTACH PARTITION odd FOR VALUES FROM (100) TO (200)",
        insert_items(95, 104),
    )
    appended = span(95, 104)
    site.migrate()

    def check(*transactions, appends=(), copies):
        epochs = site.epochs()
        db.execute(*transactions)
        site.once(AUDITED)
        assert_holds(db, "mirrored")
        appended.extend(appends)
        assert ledger(db) == sorted(appended)
        assert (site.epochs() != epochs) == copies

    check(copies=True)
    check(
        *(insert_items(1), insert_items(2, table="low"), "INSERT INTO odd VALUES (7, 'odd', 150)"),
        *("UPDATE items SET id = 151 WHERE id = 95", "DELETE FROM odd WHERE id = 100"),
        appends=[1, 2, 150, 151],
        copies=False,
    )
    check(
        "CREATE TABLE high PARTITION OF items FOR VALUES FROM (200) TO (300)",
        insert_items(200, table="high"),
        appends=[200],
        copies=False,
    )
    check(
        f"CREATE TABLE joined {ITEMS}; {insert_items(300, 302, 'joined')}",
        "ALTER TABLE items ATTACH PARTITION joined FOR VALUES FROM (300) TO (400)",
        insert_items(303, table="joined"),
        appends=[303],
        copies=True,
    )
    check("TRUNCATE high", copies=True)
    check("ALTER TABLE items DETACH PARTITION low", insert_items(3, table="low"), copies=True)
    check("DROP TABLE odd", copies=True)

    site.program.run("delete", "audited")
    assert db.names("trigger") == set()
    db.execute(insert_items(4, table="low"), insert_items(201))
