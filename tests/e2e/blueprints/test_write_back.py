"""A sink that writes to the table which feeds it."""

import pytest

from blueprints.kit import assert_holds, named, on_postgres, wait_until_holds, waiting_entries
from support.blueprints import calc, chain, sink, trigger

LINES = "(id integer PRIMARY KEY, note text NOT NULL, count integer, total integer)"


def totals(**config):
    return chain("totals", trigger("lines"), calc("lines"), sink("lines", **config))


@pytest.fixture
def lines(site, db):
    db.execute(f"CREATE TABLE lines {LINES}; INSERT INTO lines VALUES (1, 'a', 1, NULL)")
    site.declare("lines", total="count * 10")


@pytest.mark.parametrize("config", [{}, {"columns": named("id", "total")}], ids=["all", "two"])
def test_an_older_entry_undoes_no_later_write(site, db, lines, config):
    """The entries lie on several pages, so that the first is written before the last is read."""
    site.once(totals(**config))
    db.execute(
        "INSERT INTO lines VALUES (2, 'b', 2, NULL), (3, 'c', 3, NULL)",
        "WITH RECURSIVE s(g) AS (SELECT 10 UNION ALL SELECT g + 1 FROM s WHERE g < 9000)"
        " INSERT INTO lines SELECT g, 'filler', 0, 0 FROM s",
        "UPDATE lines SET count = 5, note = 'later' WHERE id = 2",
        "DELETE FROM lines WHERE id > 2",
    )
    with site.serving() as daemon:
        daemon.wait_for(lambda: not waiting_entries(db), "the feed to run dry")
        assert site.status("totals")["last_error"] is None
    assert_holds(db, "lines", [(1, "a", 1, 10), (2, "later", 5, 50)])


@pytest.mark.threads
def test_no_increment_is_lost_while_it_runs(site, db, lines):
    site.publish(totals())
    with site.serving() as daemon, db.session() as cursor:
        wait_until_holds(daemon, db, "lines", [(1, "a", 1, 10)])
        for _ in range(500):
            cursor.execute("UPDATE lines SET count = count + 1")
        daemon.wait_for(lambda: not waiting_entries(db), "the feed to run dry")
    assert_holds(db, "lines", [(1, "a", 501, 5010)])


@on_postgres
def test_a_value_that_the_column_rounds_settles(site, db):
    db.execute(
        "CREATE TABLE lines (id int PRIMARY KEY, count int, third numeric(8, 2), tag char(4));"
        "INSERT INTO lines VALUES (1, 1)"
    )
    site.declare("lines", third="double(count) / 3.0", tag="'ab'")
    site.publish(totals())
    with site.serving() as daemon:
        wait_until_holds(daemon, db, "lines", [("0.33", "ab  ")], "third::text, tag")
        daemon.wait_for(lambda: not waiting_entries(db), "the feed to run dry")
        assert site.status("totals")["last_error"] is None
