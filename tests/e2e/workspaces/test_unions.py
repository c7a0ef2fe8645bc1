"""Several tables into one."""

import json

import pytest

from support.sql import PostgresSql
from support.workspaces import feed, step, sync, view

BOTH = ["east", "west"]
UNION = step("union", "all", ["east.orders", "west.orders"])


@pytest.fixture
def west(source_server):
    with source_server.database() as database:
        yield PostgresSql(database)


@pytest.fixture
def east(west, work, shop):
    shop.execute("CREATE TABLE orders (id int PRIMARY KEY, n int)")
    west.execute("CREATE TABLE orders (id bigint PRIMARY KEY, n numeric(5, 1), note text)")
    shop.execute("INSERT INTO orders VALUES (1, 10), (2, 20)")
    west.execute("INSERT INTO orders VALUES (1, 0.5, 'w')")
    work.write(feed("east", shop.address, "orders"), feed("west", west.address, "orders"))
    return shop


def test_a_union_into_one_table_keys_rows_by_their_source(east, west, work, reports):
    work.define(BOTH, UNION, serve=sync("all", "reports"))
    held = "SELECT _source, id, n::float, note FROM orders ORDER BY 1, 2"
    work.once()
    assert reports.query(held) == [
        ("east.orders", 1, 10, None),
        ("east.orders", 2, 20, None),
        ("west.orders", 1, 0.5, "w"),
    ]
    east.execute("DELETE FROM orders WHERE id = 1", "UPDATE orders SET id = 3")
    work.once()
    assert reports.query(held) == [("east.orders", 3, 20, None), ("west.orders", 1, 0.5, "w")]

    reports.execute("UPDATE orders SET n = 0")
    work.command("verify", "--repair")
    east.execute("TRUNCATE orders")
    work.once()
    assert reports.query(held) == [("west.orders", 1, 0.5, "w")]


def test_a_union_into_a_view_and_a_nest(east, west, work):
    east.execute("CREATE TABLE days (id int PRIMARY KEY)", "INSERT INTO days VALUES (1)")
    work.write(feed("east", east.address, "orders", "days"))
    embed = {"from": "o", "on": {"id": "id"}, "as": "array", "path": "orders"}
    docs = step("nest", "docs", {"d": "days", "o": "all"}, root={"from": "d", "embed": [embed]})
    work.define(BOTH, UNION, docs, view=view("by_day", "docs"))
    work.once()
    [day] = json.loads(work.program.run("view", "by_day", "--json").stdout)
    assert [order["_source"] for order in day["orders"]] == ["east.orders", "west.orders"]

    work.define(BOTH, UNION, view=view("merged", "all"))
    work.once()
    assert len(json.loads(work.program.run("view", "merged", "--json").stdout)) == 3


def test_a_union_that_is_appended_to_takes_each_row_once(east, west, work, reports):
    work.define(BOTH, UNION, serve=sync("all", "reports", write_mode="append"))
    work.once()
    east.execute("UPDATE orders SET n = 11 WHERE id = 1", "DELETE FROM orders")
    west.execute("INSERT INTO orders VALUES (2, 7)")
    work.once()
    work.once()
    assert reports.column("SELECT n::float FROM orders ORDER BY n") == [0.5, 7, 10, 11, 20]


def test_a_union_can_be_edited_from_upserts_to_appends(east, work, reports):
    work.define(BOTH, UNION, serve=sync("all", "reports"))
    work.once()
    east.execute("DELETE FROM orders WHERE id = 1")
    work.once()
    appends = sync("all", "reports", write_mode="append", rename={"suffix": "_log"})
    work.define(BOTH, UNION, serve=appends)
    work.once()
    assert reports.count("orders_log") == 2


def test_tables_of_other_names_stay_apart(east, west, work, reports):
    west.execute("ALTER TABLE orders RENAME TO sales")
    work.write(feed("west", west.address, "sales"))
    work.define(BOTH, step("union", "all", ["orders", "sales"]), serve=sync("all", "reports"))
    work.once()
    assert list(reports.columns("orders")) == ["id", "n"]
    assert reports.count("sales") == 1


def test_columns_that_cannot_be_one_are_refused(east, west, work):
    west.execute("ALTER TABLE orders ALTER n TYPE text")
    work.define(BOTH, UNION, serve=sync("all", "reports"))
    assert "one type" in work.publish(status=1).stderr


def test_a_source_that_is_edited_out_loses_its_slot_and_its_rows(east, west, work, reports):
    work.define(BOTH, UNION, serve=sync("all", "reports"))
    work.once()
    work.define("east", serve=sync("orders", "reports"))
    work.once()
    assert not west.database.slots()
    assert reports.query("SELECT id, n::int FROM orders ORDER BY id") == [(1, 10), (2, 20)]
