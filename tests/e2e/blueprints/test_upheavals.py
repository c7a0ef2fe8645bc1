"""Changes to a running blueprint, to its tables, and to what it keeps beside them."""

import json
import signal
import time
import uuid

import pytest

from blueprints.kit import (
    ALL_ITEMS,
    AUDITED,
    ITEMS,
    MIRROR,
    assert_holds,
    change_items,
    create_items,
    empty,
    feeds,
    ids,
    insert_items,
    ledger,
    named,
    on_postgres,
    on_sqlite,
    span,
    wait_until_holds,
)
from support.blueprints import calc, chain, field_map, graph, keep, node, sink, trigger


def test_a_formula_outlives_the_run_that_read_it(site, db, items):
    site.declare("items", tag="label + '!'", bad="100 / n")
    site.publish(chain("tagged", trigger("items"), calc("items"), sink("tagged")))
    with site.serving() as daemon:
        for _ in range(3):
            change_items(db)
            wait_until_holds(daemon, db, "tagged", "SELECT id, label || '!' FROM items", "id, tag")
        db.execute("INSERT INTO items VALUES (99, 'zero', 0)")
        assert '"bad"' in site.wait_for_state(daemon, "tagged", "failed", "retrying")["last_error"]


@on_postgres
@pytest.mark.parametrize(
    "meddling",
    [
        "ALTER TABLE {feed} RENAME TO renamed",
        "CREATE SCHEMA aside; ALTER TABLE {feed} SET SCHEMA aside",
        "ALTER SEQUENCE {feed}_n RENAME TO renamed",
    ],
    ids=["renamed", "moved", "sequence_renamed"],
)
def test_a_feed_that_is_meddled_with_fails_no_write(site, db, items, meddling):
    site.once(MIRROR)
    [feed] = feeds(db)
    db.execute(meddling.format(feed=feed))
    change_items(db)
    site.once(MIRROR)
    change_items(db)
    site.once(MIRROR)
    assert_holds(db, "mirrored")


@on_postgres
def test_a_renamed_schema_fails_no_write(site, db):
    db.execute("CREATE SCHEMA shop")
    create_items(db, table="shop.items")
    blueprint = chain("mirror", trigger("shop.items"), sink("mirrored"))
    site.once(blueprint)
    db.execute("ALTER SCHEMA shop RENAME TO store")
    change_items(db, "store.items")
    db.execute("ALTER SCHEMA store RENAME TO shop")
    site.once(blueprint)
    assert_holds(db, "mirrored", "SELECT * FROM shop.items")


@on_postgres
def test_a_feed_whose_function_has_lost_its_rights_fails_no_write(site, db, items):
    site.once(MIRROR)
    [feed], [function] = feeds(db), db.names("function")
    role = f"nobody_{uuid.uuid4().hex}"
    db.execute(f"CREATE ROLE {role}; ALTER FUNCTION {function} OWNER TO {role}")
    db.execute(f"ALTER TABLE {feed} OWNER TO pg_database_owner")
    change_items(db)
    db.execute(f"REASSIGN OWNED BY {role} TO CURRENT_USER; DROP OWNED BY {role}; DROP ROLE {role}")
    site.once(MIRROR)
    assert_holds(db, "mirrored")


def typed(kind):
    cast = field_map({"from": "n", "type": kind})
    return chain("mirror", trigger("items"), cast, sink("mirrored"))


def test_a_table_that_the_sink_made_follows_a_new_type(site, db, items):
    site.once(typed("integer"))
    site.once(typed("string"))
    assert db.columns("mirrored")["n"].lower() == "text"
    assert_holds(db, "mirrored", "SELECT id, CAST(n AS text) FROM items", "id, n")
    site.once(typed("number"))
    assert db.columns("mirrored")["n"] == ("double precision" if db.is_postgres else "REAL")
    assert_holds(db, "mirrored", columns="id, label, n")


@on_postgres
def test_a_widened_source_column_is_widened_downstream(site, db, items):
    site.once(MIRROR)
    db.execute("ALTER TABLE mirrored ALTER label TYPE varchar(99)")
    db.execute("ALTER TABLE items ALTER id TYPE bigint, ALTER n TYPE numeric(8, 3)")
    db.execute("INSERT INTO items VALUES (5000000000, 'far', 0.125)")
    site.once(MIRROR)
    assert_holds(db, "mirrored")
    assert db.columns("mirrored")["label"] == "character varying(99)", "the user chose that"


@on_postgres
def test_a_new_source_key_merges_no_rows(site, db, items):
    site.once(MIRROR)
    db.execute("ALTER TABLE items DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (id, n)")
    db.execute("INSERT INTO items VALUES (1, 'twin', 2)")
    assert "drop the table" in site.once(MIRROR, status=1).stderr
    db.execute("DROP TABLE mirrored")
    site.once(MIRROR)
    assert_holds(db, "mirrored")


@on_postgres
def test_one_database_under_two_addresses_loses_nothing(site, db, other_postgres):
    create_items(other_postgres)
    addresses = [other_postgres.address, other_postgres.address.replace("127.0.0.1", "localhost")]
    assert addresses[0] != addresses[1]
    one, two = (
        chain(name, trigger("items", connection=address), sink(name, mode="append"))
        for name, address in zip(("one", "two"), addresses)
    )
    site.once(one, two)
    other_postgres.execute(insert_items(11, 15))
    site.once(one)
    site.once(two)
    assert ids(db, "one") == ids(db, "two") == span(1, 15)


@on_sqlite
def test_a_row_that_is_replaced_through_a_new_index_goes(site, db, items):
    site.once(MIRROR)
    db.execute("CREATE UNIQUE INDEX by_label ON items (label)")
    db.execute("INSERT OR REPLACE INTO items VALUES (50, 'item 3', 0)")
    site.once(MIRROR)
    assert_holds(db, "mirrored")


def test_a_sink_table_that_is_made_again_alike_is_filled_again(site, db, items):
    db.execute(f"CREATE TABLE mirrored {ITEMS}")
    site.once(MIRROR)
    db.execute(f"DROP TABLE mirrored; CREATE TABLE mirrored {ITEMS}")
    site.once(MIRROR)
    assert_holds(db, "mirrored")
    site.program.run("delete", "mirror")
    assert not [name for _, name in db.objects() if "_zb_" in name]


def halves(*paths, table="whole"):
    nodes = {
        "in": trigger("items"),
        "low": keep("id <= 5"),
        "high": keep("id > 5"),
        "a": sink("whole"),
        "b": sink(table),
    }
    used = {id: each for id, each in nodes.items() if id in " ".join(paths).split()}
    return graph("halves", used, *paths)


@on_postgres
def test_two_spellings_of_a_table_are_one_table(site, db, items):
    blueprint = halves("in low a", "in high b", table="public.whole")
    site.once(blueprint)
    db.execute(f"{empty(db, 'items')}; {insert_items(3, 8)}")
    site.once(blueprint)
    assert_holds(db, "whole")


def test_the_rows_of_a_path_that_has_gone_go_too(site, db, items):
    site.once(halves("in low a", "in high b"))
    site.once(halves("in low a"))
    assert ids(db, "whole") == span(1, 5)


def test_a_renamed_trigger_goes_on_where_it_was(site, db, items):
    site.once(AUDITED)
    db.execute(insert_items(11, 12))
    site.once(json.dumps(AUDITED).replace('"id": "in"', '"id": "eye"').replace('"in.', '"eye.'))
    assert list(site.cursors()) == ["audited/eye"]
    assert ledger(db) == span(1, 12)
    assert_holds(db, "mirrored")


def test_a_sweep_claims_no_row_that_another_wrote(site, db, items):
    db.execute(f"CREATE TABLE mirrored {ITEMS}; INSERT INTO mirrored VALUES (1, 'by hand', 0)")

    def version(expr):
        return chain("mirror", trigger("items", start="latest"), keep(expr), sink("mirrored"))

    site.publish(version("n > 0"))
    db.execute(insert_items(11, 13))
    site.once(version("n > 0"))
    site.once(version("n != 12"))
    db.execute("DELETE FROM items WHERE id IN (1, 13)")
    site.once(version("n != 12"))
    assert_holds(db, "mirrored", [(1, "by hand", 0), (11, "item 11", 11)])


@on_sqlite
def test_a_table_too_wide_to_watch_is_refused_and_still_works(site, db):
    def wide(count):
        columns = ", ".join(f"c{number}" for number in range(1, count))
        db.execute(f"CREATE TABLE t{count} (id integer PRIMARY KEY, {columns})")
        return chain(f"t{count}", trigger(f"t{count}"), sink(f"copy{count}"))

    assert "900 columns" in site.once(wide(901), status=1).stderr
    site.once(widest := wide(900))
    db.execute(*(f"INSERT INTO t{count} (id, c899) VALUES (1, 2)" for count in (900, 901)))
    site.once(widest)
    assert db.query("SELECT id, c899 FROM copy900") == [(1, 2)]


@on_sqlite
def test_a_row_that_came_back_is_set_aside_once(site, db, items):
    blueprint = chain("few", trigger("items"), keep("9 / n > 0"), sink("few"), error_policy="skip")
    site.once(blueprint)
    db.execute("DELETE FROM items WHERE id = 1", "INSERT INTO items VALUES (1, 'zero', 0)")
    site.once(blueprint)
    assert site.status("few")["tables"][0]["refused"] == 1


@on_sqlite
@pytest.mark.fault_points
@pytest.mark.sanitized
def test_a_copy_that_was_cut_short_is_made_good_after_a_rollback(site, db):
    """A copy commits a part once it has held the file for a second."""
    create_items(db, rows=30000)
    site.once(MIRROR)
    site.declare("x", label="'changed'")
    changed = chain("mirror", trigger("items"), calc("x"), sink("mirrored"))
    with site.program.environment(TAILRACE_FREEZE_AT="mid_copy:1", TAILRACE_CRASH_AT="mid_copy:2"):
        run = site.program.start("run", site.file(changed), "--once")
    run.wait_for(lambda: run.frozen, "the first rows")
    due = time.monotonic() + 1
    run.wait_for(lambda: time.monotonic() > due, "that second")
    run.process.send_signal(signal.SIGCONT)
    run.expect_exit(-signal.SIGKILL)
    assert 0 < db.count("mirrored WHERE label = 'changed'") < 30000
    site.once(MIRROR)
    assert_holds(db, "mirrored")


@on_sqlite
def test_keys_that_the_sink_takes_for_one_are_one_in_its_ledger(site, db):
    db.execute(
        "CREATE TABLE people (id integer PRIMARY KEY, name text);"
        "CREATE TABLE names (name text COLLATE NOCASE PRIMARY KEY, id integer);"
        "INSERT INTO people VALUES (1, 'ann'), (2, 'ANN')"
    )
    blueprint = chain("names", trigger("people"), sink("names"))
    site.once(blueprint)
    db.execute("DELETE FROM people WHERE id = 1")
    site.once(blueprint)
    assert ids(db, "names") == [2]


@on_postgres
def test_a_row_that_a_deferred_constraint_refuses_is_set_aside(site, db, items):
    db.execute(
        "CREATE TABLE known (n integer PRIMARY KEY);"
        "INSERT INTO known SELECT n FROM items WHERE n <> 4;"
        f"CREATE TABLE mirrored {ITEMS};"
        "ALTER TABLE mirrored ADD FOREIGN KEY (n) REFERENCES known DEFERRABLE"
    )
    site.once(MIRROR | {"error_policy": "dead_letter"})
    assert_holds(db, "mirrored", f"{ALL_ITEMS} WHERE n <> 4")
    assert site.status("mirror")["dead_letters"] == 1


def test_a_dropped_ledger_is_made_again(site, db, items):
    blueprint = chain("mirror", trigger("items"), sink("mirrored", shared=True))
    site.once(blueprint)
    [origins] = [name for name in db.names("table") if name.startswith("_zb_origins_")]
    db.execute(f"DROP TABLE {origins}")
    site.once(blueprint)
    change_items(db)
    site.once(blueprint)
    assert_holds(db, "mirrored")


def test_a_deleted_cursor_winds_back_with_a_warning(site, db, items):
    site.once(MIRROR)
    db.execute("DELETE FROM x_re_cursors")
    change_items(db)
    with site.serving() as daemon:
        wait_until_holds(daemon, db, "mirrored")
    assert "its cursor was refused" in daemon.stderr


def test_a_definition_in_the_history_can_be_published_again(site, db, items, other_sqlite):
    out = sink("mirrored", connection=other_sqlite.address, columns=named("id"))
    site.publish(chain("mirror", trigger("items"), out, error_policy="skip"))
    [edition] = site.report("history", "mirror")
    assert site.publish(edition["definition"]) == [{"id": "mirror", "version": 1, "changed": False}]


def test_a_time_that_is_spelt_in_two_ways_is_one_key(site, db):
    """While all are spelt alike, the sink needs no ledger."""
    db.execute("CREATE TABLE log (ts text PRIMARY KEY, n integer)")
    columns = [{"name": "ts", "type": "number"}, {"name": "n"}]
    blueprint = chain("log", trigger("log"), sink("times", columns=columns))
    db.execute("INSERT INTO log VALUES ('1970-01-01 00:00:01', 1), ('1970-01-01 00:00:02', 2)")
    site.once(blueprint)
    assert not [name for name in db.names("table") if name.startswith("_zb_origins_")]
    db.execute("INSERT INTO log VALUES ('1970-01-01T00:00:01Z', 3)", "DELETE FROM log WHERE n < 3")
    site.once(blueprint)
    assert_holds(db, "times", [(1000, 3)])


def test_a_script_may_teach_its_key_late_and_despite_a_bad_row(site, db):
    script = "function transform(row) return {id = 'k' .. 6 // row.n} end"
    db.execute(f"CREATE TABLE items {ITEMS}")
    early, late = (
        chain(
            name,
            trigger("items"),
            node("LuaTransform", script=script),
            sink(name),
            error_policy="skip",
        )
        for name in ("early", "late")
    )
    site.once(early)
    db.execute("INSERT INTO items VALUES (1, 'bad', 0), (2, 'good', 2)")
    site.once(early, late)
    for table in ("early", "late"):
        assert_holds(db, table, [("k3",)])
