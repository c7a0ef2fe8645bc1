"""OnValueChange."""

import pytest

from blueprints.kit import assert_holds, crash_at, insert_items, named, span, wait_until_holds
from support.blueprints import chain, node, sink, trigger


def alarm(table="items", columns=("id", "n"), **config):
    gate = node("OnValueChange", **({"key": "xid", "watch": ["n"]} | config))
    return chain(
        "alarm", trigger(table), gate, sink("fired", mode="append", columns=named(*columns))
    )


@pytest.mark.threads
def test_it_primes_silently_and_a_restart_neither_repeats_nor_misses(site, db, items):
    site.once(alarm())
    assert db.count("fired") == 0
    db.execute("UPDATE items SET label = 'unwatched'", "UPDATE items SET n = 0 WHERE id = 1")
    expected = [(1, 0)]
    for id in (2, 3):
        with site.serving() as daemon:
            db.execute(*(f"UPDATE items SET n = {n} WHERE id = {id}" for n in ("NULL", "NULL", id)))
            expected += [(id, None), (id, id)]
            wait_until_holds(daemon, db, "fired", expected)
    db.execute(insert_items(11), "DELETE FROM items WHERE id = 5", insert_items(5))
    site.once(alarm())
    assert_holds(db, "fired", [*expected, (11, 11), (5, 5)])


def test_without_priming_the_first_run_floods(site, db, items):
    for _ in range(2):
        site.once(alarm(prime=False))
        assert_holds(db, "fired", [(n, n) for n in span(1, 10)])


def test_a_timeseries_is_keyed_by_entity_and_pruning_it_fires_nothing(site, db):
    db.execute(
        "CREATE TABLE pumps (entity text, ts integer, status text, PRIMARY KEY (entity, ts));"
        "INSERT INTO pumps VALUES ('a', 2, 'on'), ('a', 1, 'off'), ('b', 1, 'off')"
    )
    blueprint = alarm("pumps", ("entity", "ts"), key="entity", watch="status")
    site.once(blueprint)
    db.execute(
        "DELETE FROM pumps WHERE ts = 1",
        "INSERT INTO pumps VALUES ('a', 3, 'on'), ('a', 4, 'off'), ('b', 3, 'off')",
    )
    site.once(blueprint)
    assert_holds(db, "fired", [("a", 4), ("b", 3)])


def test_a_delete_forgets_a_key_that_is_not_the_rows_own(site, db, items):
    site.once(blueprint := alarm(key="label"))
    db.execute("DELETE FROM items WHERE id = 1")
    db.execute("INSERT INTO items VALUES (20, 'item 1', 1), (21, 'item 2', 2)")
    site.once(blueprint)
    assert_holds(db, "fired", [(20, 1)])


def test_a_keyed_sink_keeps_what_has_fired_through_a_wind_back(site, db, program, items):
    blueprint = chain("alarm", trigger("items"), node("OnValueChange", watch="n"), sink("fired"))
    site.once(blueprint)
    db.execute("UPDATE items SET n = 0 WHERE id < 3", "DELETE FROM items WHERE id = 1")
    site.once(blueprint)
    program.run("recopy", "alarm")
    db.execute("UPDATE x_re_cursors SET cursor = 'lost'", "UPDATE items SET n = 0 WHERE id = 4")
    site.once(blueprint)
    assert_holds(db, "fired", [(1, 0), (2, 0), (4, 0)], "id, n")


def test_another_watch_list_primes_again(site, db, items):
    site.once(alarm())
    site.once(blueprint := alarm(watch=["n", "label"]))
    db.execute("UPDATE items SET label = label", "UPDATE items SET label = '' WHERE id = 3")
    site.once(blueprint)
    assert_holds(db, "fired", [(3, 3)])


def test_a_change_fires_once_the_sink_has_recovered(site, db, items):
    db.execute("CREATE TABLE fired (id integer, n integer CHECK (n > 0))")
    site.once(alarm())
    db.execute("UPDATE items SET n = 77 WHERE id = 1", "UPDATE items SET n = 0 WHERE id = 2")
    site.once(alarm(), status=1)
    db.execute("ALTER TABLE fired RENAME TO strict; CREATE TABLE fired (id integer, n integer)")
    site.once(alarm())
    assert_holds(db, "fired", [(1, 77), (2, 0)])


@pytest.mark.fault_points
@pytest.mark.sanitized
def test_a_kill_neither_repeats_nor_misses(site, db, items):
    crash_at(site, alarm(), "mid_copy")
    crash_at(site, alarm(), "after_commit")
    for id, point in enumerate(("batch_built", "before_commit", "after_commit"), 1):
        db.execute(f"UPDATE items SET n = 0 WHERE id <= {id}")
        crash_at(site, alarm(), point)
    site.once(alarm())
    assert_holds(db, "fired", [(1, 0), (2, 0), (3, 0)])


def test_its_state_commits_with_a_sink_in_another_database(site, db, items, other_sqlite):
    out = sink("fired", connection=other_sqlite.address)
    blueprint = chain("alarm", trigger("items"), node("OnValueChange", watch="n"), out)
    site.once(blueprint)
    db.execute("UPDATE items SET n = 2 WHERE id < 3")
    site.once(blueprint)
    assert_holds(other_sqlite, "fired", [(1, 2)], "id, n")
    site.program.run("delete", "alarm")
    assert other_sqlite.count("_zb_memos") == 0


@pytest.mark.parametrize("shape", ["ts integer", "id integer PRIMARY KEY"])
def test_a_later_copy_fires_only_what_came_in_the_gap(site, db, shape):
    db.execute(
        f"CREATE TABLE pumps (entity text NOT NULL, n integer, {shape});"
        "INSERT INTO pumps VALUES ('a', 0, 1), ('a', 1, 2), ('a', 0, 3), ('a', 1, 4)"
    )
    site.once(blueprint := alarm("pumps", ("entity", "n"), key="entity"))
    db.execute("DROP TABLE fired", "INSERT INTO pumps VALUES ('a', 1, 5), ('a', 2, 6)")
    site.once(blueprint)
    assert_holds(db, "fired", [("a", 2)])


def test_rows_without_a_key_need_one_named(site, db):
    db.execute(
        "CREATE TABLE bag (id integer, n integer, m integer); INSERT INTO bag VALUES (1, 0, 0)"
    )
    assert "no key of their own" in site.once(alarm("bag"), status=1).stderr
    followed = alarm("bag", key="id")
    gate = node("OnValueChange", key="id", watch="n")
    polled = chain("polled", node("QuerySource", sql="SELECT * FROM bag"), gate, sink("polled"))
    for change in ("m = 0", "m = 1", "n = 1", "n = 0", "n = 1"):
        db.execute(f"UPDATE bag SET {change}")
        site.once(followed, polled)
    for table in ("fired", "polled"):
        assert_holds(db, table, [(1,), (0,), (1,)], "n")
