"""A view's table in the store, and `tailrace view`."""

import json
from decimal import Decimal

import pytest

from kit.faults import crash_at
from support.workspaces import resource, step, view
from workspaces.kit import on_both_stores

on_postgres_too_when_full = pytest.mark.parametrize(
    "store", ["sqlite", pytest.param("postgres", marks=pytest.mark.full)], indirect=True
)

ORDERS = [
    {"id": -3, "code": "c", "total": Decimal("0.10")},
    {"id": 2, "code": "b", "total": None},
    {"id": 10, "code": "a", "total": Decimal("12345678901234567890.25")},
]


@pytest.fixture
def orders(shop):
    shop.execute(
        "CREATE TABLE orders (id int PRIMARY KEY, code text NOT NULL UNIQUE, total numeric)",
        "INSERT INTO orders VALUES"
        " (10, 'a', 12345678901234567890.25), (2, 'b', NULL), (-3, 'c', 0.10)",
    )


def exactly(text):
    return json.loads(text, parse_float=Decimal)


def documents(work, *arguments):
    return [exactly(line) for line in work.program.run("view", *arguments).stdout.splitlines()]


def stored(collection, **warm):
    return {"warm": {"collection": collection, **warm}}


def indexed(store, table):
    """The columns that have an index which is not the key's."""
    if store.is_postgres:
        return store.column(
            "SELECT pg_get_indexdef(indexrelid, 1, true) FROM pg_index"
            f" WHERE indrelid = '{table}'::regclass AND NOT indisprimary ORDER BY 1"
        )
    return store.column(
        f"SELECT c.name FROM pragma_index_list('{table}') i, pragma_index_info(i.name) c"
        " WHERE origin <> 'pk' ORDER BY 1"
    )


@on_both_stores
def test_a_view_alone_is_a_pipeline_and_prints_its_documents(work, shop, store, orders):
    assert "no view flow" in work.command("view", status=1).stderr
    work.define("shop", view=view("sales", "orders", storage=stored("all orders")))
    work.once()
    assert store.count('"all orders"') == 3
    for name in ("all orders", "sales", "flow"):
        assert documents(work, name) == ORDERS
    assert exactly(work.command("view", "--json").stdout) == ORDERS
    assert documents(work, "flow", "--limit", "2") == ORDERS[:2]
    assert exactly(work.command("view", "-3", "--json").stdout) == ORDERS[0]
    for missing in ("7", "2' OR '1"):
        assert work.command("view", missing, status=1).stdout == ""
    assert "(id)" in work.command("view", "1", "2", status=2).stderr
    assert "all orders" in work.program.run("view", "sale", status=1).stderr

    shop.execute("DELETE FROM orders")
    work.once()
    assert work.report("view") == []


@on_both_stores
def test_both_stores_print_the_same_text_in_the_order_of_a_composite_key(work, shop):
    shop.execute(
        "CREATE TABLE t (n numeric, s text, at timestamptz, PRIMARY KEY (n, s, at),"
        " ok bool, f real, d float8, b bytea, u uuid, j json, a int[], day date)",
        "INSERT INTO t SELECT n, s, at::timestamptz FROM (VALUES (10, 'a', '2020-01-01Z'),"
        " (9.50, 'a', '12020-01-01Z'), (9.50, 'a', '2020-01-01Z'), (9.50, 'B', '2020-01-01Z'),"
        " (-2, 'a', '2020-01-01Z'), (-10, 'a', '2020-01-01Z')) v (n, s, at)",
        "UPDATE t SET ok = true, f = 0.1, d = 'NaN', b = '\\x00ff', u = md5('')::uuid,"
        " j = E'{\"a b\": [1.10,\\n \"\\\\\" \"]}', a = '{1,NULL}', day = '2024-02-29'"
        " WHERE n = 10",
    )
    work.define("shop", view=view("v", "t", ["n", "s", "at"]))
    work.once()
    lines = work.command("view").stdout.splitlines()
    assert [(str(d["n"]), d["s"], d["at"][:5]) for d in map(exactly, lines)] == [
        ("-10", "a", "2020-"),
        ("-2", "a", "2020-"),
        ("9.50", "B", "2020-"),
        ("9.50", "a", "2020-"),
        ("9.50", "a", "12020"),
        ("10", "a", "2020-"),
    ]
    assert lines[-1] == (
        '{"n":10,"s":"a","at":"2020-01-01T00:00:00+00:00","ok":true,"f":0.1,"d":"NaN",'
        '"b":"\\\\x00ff","u":"d41d8cd9-8f00-b204-e980-0998ecf8427e",'
        '"j":{"a b":[1.10,"\\" "]},"a":[1,null],"day":"2024-02-29"}'
    )
    for key in (("9.50", "B", "2020-01-01T00:00:00+00:00"), ("9.5", "B", "2020-01-01")):
        assert work.command("view", *key).stdout.splitlines() == [lines[2]]


@on_both_stores
def test_nested_parts_are_json_and_an_unmatched_object_is_left_out(work, shop, orders):
    shop.execute(
        "CREATE TABLE notes (id int PRIMARY KEY, order_id int); INSERT INTO notes VALUES (5, 2)"
    )
    embeds = [
        {"from": "n", "on": {"order_id": "id"}, "as": "array", "path": "notes"},
        {"from": "m", "on": {"order_id": "id"}, "as": "object", "path": "note"},
    ]
    root = {"from": "o", "key": ["id"], "embed": embeds}
    nest = step("nest", "whole", {"o": "orders", "n": "notes", "m": "notes"}, root=root)
    work.define("shop", nest, view=view("v", "whole", storage=stored("v", indexes=["notes"])))
    work.once()
    note = {"id": 5, "order_id": 2}
    assert documents(work, "v", "--limit", "2") == [
        ORDERS[0] | {"notes": []},
        ORDERS[1] | {"notes": [note], "note": note},
    ]


def test_a_view_without_a_name_has_its_pipelines(work, store, orders):
    work.define("shop", view={"from": "orders", "primary_key": "id"})
    work.once()
    assert store.count("flow") == 3 and not store.has("view")


def test_the_key_must_identify_the_rows(work, store, orders):
    work.define("shop", view=view("v", "orders", "total"))
    assert "view-key-not-feed-identity" in work.once(status=1).stderr
    assert not store.has("v")
    work.define("shop", view=view("v", "orders", "code"))
    work.once()
    assert documents(work, "v") == ORDERS[::-1]
    assert documents(work, "v", "b") == [ORDERS[1]]


@on_both_stores
def test_indexes_follow_the_definition_and_a_users_own_stays(work, store, orders):
    work.define("shop", view=view("v", "orders", storage=stored("v", indexes=["code", "total"])))
    work.once()
    assert indexed(store, "v") == ["code", "total"]
    store.execute("CREATE INDEX mine ON v (id)")
    work.define("shop", view=view("v", "orders", storage=stored("v", indexes=["total"])))
    work.once()
    assert indexed(store, "v") == ["id", "total"]
    work.define("shop", view=view("v", "orders", storage=stored("v", indexes=["totl"])))
    assert "totl" in work.once(status=1).stderr


@on_both_stores
def test_no_table_is_taken_that_was_not_made_for_the_view(work, store, orders):
    twin = "CREATE TABLE {} (id int PRIMARY KEY, code text, total numeric)"
    store.execute(twin.format("mine"))
    for name in ("mine", "x_memos", "_zb_tables", *([] if store.is_postgres else ["MINE"])):
        work.define("shop", view=view(name, "orders"))
        assert f'cannot be kept in the table "{name}"' in work.once(status=1).stderr

    work.define("shop", view=view("v", "orders"))
    work.once()
    rival = resource("pipeline", "rival", source="shop", view=view("v", "orders"))
    files = [str(work.folder / f"{id}.tap.yml") for id in ("rival", "shop")]
    work.write(rival)
    refused = work.program.run("run", *files, "--once", status=1)
    assert "view of the pipeline flow" in refused.stderr
    (work.folder / "rival.tap.yml").unlink()

    store.execute("DROP TABLE v", twin.format("v"))
    assert "not made for a view" in work.once(status=1).stderr
    work.program.run("view", "v", status=1)
    assert store.count("v") == store.count("mine") == 0


@on_postgres_too_when_full
def test_delete_leaves_the_table_and_a_new_pipeline_takes_it_over(work, shop, store, orders):
    work.define("shop", view=view("v", "orders"))
    work.once()
    work.command("delete")
    assert documents(work, "v") == ORDERS

    shop.execute("DELETE FROM orders WHERE id = 2")
    shape = step("map", "shape", ["orders"], fields={"total": False, "twice": "=after.id * 2"})
    work.define("shop", shape, view=view("v", "shape"))
    work.once()
    assert documents(work, "v") == [
        {"id": -3, "code": "c", "twice": -6},
        {"id": 10, "code": "a", "twice": 20},
    ]


@on_postgres_too_when_full
def test_an_edit_rebuilds_the_view(work, orders):
    work.define("shop", view=view("v", "orders"))
    work.once()
    keep = step("filter", "some", ["orders"], expr="after.id > 0")
    shape = step("map", "shape", ["some"], fields={"code": False, "total": "=string(after.id)"})
    work.define("shop", keep, shape, view=view("v", "shape"))
    work.once()
    expected = [{"id": 2, "total": "2"}, {"id": 10, "total": "10"}]
    assert documents(work, "flow") == expected
    work.define("shop", keep, shape, view=view("w", "shape"))
    work.once()
    assert documents(work, "flow") == documents(work, "w") == expected


@pytest.mark.fault_points
@on_both_stores
def test_a_table_is_still_the_views_after_a_kill_as_it_is_made(work, orders):
    work.define("shop", view=view("v", "orders"))
    crash_at(work, "before_view_mark")
    work.once()
    assert documents(work, "v") == ORDERS
