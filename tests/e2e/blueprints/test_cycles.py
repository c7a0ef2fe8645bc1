"""Blueprints that feed each other."""

import pytest

from blueprints.kit import (
    ITEMS,
    MIRROR,
    assert_holds,
    change_items,
    empty,
    insert_items,
    wait_until_holds,
    waiting_entries,
)
from support.blueprints import calc, chain, keep, sink, trigger


@pytest.mark.threads
def test_a_table_that_one_blueprint_writes_feeds_the_next(site, db, program, items):
    """The last two are published before their tables exist."""
    site.declare("next", n="n * 2")
    site.publish(
        chain("third", trigger("doubled"), keep("n > 6"), sink("large")),
        chain("second", trigger("mirrored"), calc("next"), sink("doubled")),
        MIRROR,
    )
    expected = "SELECT id, label, n * 2 FROM items WHERE n > 3"
    with site.serving() as daemon:
        for step in (
            lambda: None,
            lambda: change_items(db),
            lambda: db.execute(f"{empty(db, 'items')}; {insert_items(3, 6)}"),
            lambda: db.execute("DROP TABLE mirrored", insert_items(7)),
        ):
            step()
            wait_until_holds(daemon, db, "large", expected, "id, label, n")


def wait_until_settled(daemon, *databases):
    daemon.wait_for(lambda: not any(map(waiting_entries, databases)), "the feeds to run dry")


def ring(there=None, **top):
    """Copies `items` to `twins`, and those back through the formulas of `back`."""
    elsewhere = {"connection": there.address} if there else {}
    return [
        chain("out", trigger("items"), sink("twins", shared=True, **elsewhere), **top),
        chain("back", trigger("twins", **elsewhere), calc("back"), sink("items"), **top),
    ]


def test_a_cycle_settles_when_its_writes_change_nothing(site, db, items):
    db.execute(f"CREATE TABLE twins {ITEMS}")
    site.declare("back", n="n < 30 ? n + 1 : n")
    site.publish(*ring())
    with site.serving() as daemon:
        for table in ("items", "twins", "items"):  # the steps of one change are not the next one's
            db.execute(f"UPDATE {table} SET n = 1")
            wait_until_holds(daemon, db, table, "SELECT id, label, 30 FROM items")
            wait_until_settled(daemon, db)
            assert_holds(db, "twins")
        assert [site.status(name)["last_error"] for name in ("out", "back")] == [None, None]
    assert db.count("items") == 10


@pytest.mark.parametrize("across", [False, True], ids=["one_database", "two_databases"])
def test_a_cycle_that_never_settles_fails_after_100_steps(request, site, db, across):
    other = "other_sqlite" if db.is_postgres else "other_postgres"
    there = request.getfixturevalue(other) if across else db
    db.execute(f"CREATE TABLE items {ITEMS}")
    there.execute(f"CREATE TABLE twins {ITEMS}")
    site.declare("back", n="n + 1")
    site.once(*(blueprints := ring(there if across else None)))
    db.execute("INSERT INTO items VALUES (1, 'restless', 0)")

    def errors():
        return [each["last_error"] for each in site.report("status") if each["last_error"]]

    with site.serving() as daemon:
        [error] = daemon.wait_for(errors, "an error", interval=0.2)
    assert "100" in error
    assert 48 <= db.value("SELECT n FROM items") <= 51, "each time round takes two steps"

    site.publish(*(each | {"error_policy": "dead_letter"} for each in blueprints))
    with site.serving() as daemon:
        # Two feeds can each be empty in turn while the change goes round.
        daemon.wait_for(lambda: db.count("x_dead_letters"), "the change to be set aside")
        wait_until_settled(daemon, db, there)
    assert sum(each["dead_letters"] for each in site.report("status")) == 1


def test_once_ends_though_a_blueprint_appends_to_its_own_table(site, db):
    db.execute("CREATE TABLE bag (n integer)")
    echo = chain("echo", trigger("bag"), sink("bag"), error_policy="skip")
    site.once(echo)
    db.execute("INSERT INTO bag VALUES (1)")
    site.once(echo)
    assert db.count("bag") >= 2
    with site.serving() as daemon:
        wait_until_settled(daemon, db)
    assert 100 <= db.count("bag") <= 102
    assert site.status("echo")["tables"][0]["refused"] == 1
