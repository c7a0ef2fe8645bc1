"""Nodes and wires."""

from blueprints.kit import (
    ALL_ITEMS,
    assert_holds,
    change_items,
    create_items,
    empty,
    insert_items,
    named,
    on_postgres,
)
from support.blueprints import calc, chain, field_map, graph, keep, sink, trigger
from support.postgres import quote_name


def test_a_column_wire_takes_the_value_as_it_leaves_its_node(site, db, items):
    site.declare("tens", n="n * 10")
    blueprint = graph(
        "wired",
        {
            "in": trigger("items"),
            "tens": calc("tens"),
            "big": keep("n > 30"),
            "narrow": field_map({"from": "id"}, {"from": "n"}, keep_others=False),
            "listed": sink("listed", columns=named("id", "n", "original", "label")),
            "all": sink("unlisted"),
            "swapped": sink("swapped", columns=named("id", "n", "label")),
        },
        *("in tens big narrow listed", "in.n listed.original", "in.label listed.label"),
        *("narrow all", "in.n all.original"),
        *("tens swapped", "in.label swapped.n", "tens.n swapped.label"),
    )
    for _ in ("by copy", "by feed"):
        site.once(blueprint)
        assert_holds(db, "listed", "SELECT id, n * 10, n, label FROM items WHERE n > 3")
        assert_holds(db, "unlisted", "SELECT id, n * 10, n FROM items WHERE n > 3")
        assert_holds(db, "swapped", "SELECT id, label, n * 10 FROM items")
        change_items(db)
        db.execute("UPDATE items SET n = 11 - n")


def test_a_field_map_renames_casts_and_drops(site, db, items):
    blueprint = graph(
        "mapped",
        {
            "in": trigger("items"),
            "rename": field_map({"from": "id", "to": "code"}, {"from": "n", "type": "string"}),
            "swap": field_map({"from": "label", "to": "n"}, {"from": "n", "to": "label"}),
            "drop": field_map({"from": "n", "to": "amount"}, {"from": "id"}, keep_others=False),
            **{name: sink(name) for name in ("renamed", "swapped", "dropped")},
        },
        *("in rename renamed", "in swap swapped", "in drop dropped"),
    )
    for _ in ("by copy", "by feed"):
        site.once(blueprint)
        assert_holds(db, "renamed", "SELECT id, label, '' || n FROM items", "code, label, n")
        assert_holds(db, "swapped", ALL_ITEMS, "id, n, label")
        assert_holds(db, "dropped", "SELECT id, n FROM items", "id, amount")
        change_items(db)
    assert set(db.columns("renamed")) == {"code", "label", "n"}
    assert set(db.columns("dropped")) == {"amount", "id"}


def test_a_row_moves_between_the_branches_of_a_fan_out_and_fan_in(site, db, items):
    """Where the branches meet, the delete from one must not undo the write from the other."""
    site.declare("low", side="'low'")
    site.declare("high", side="'high'")
    blueprint = graph(
        "diamond",
        {
            "in": trigger("items"),
            "low": keep("n <= 5"),
            "high": keep("n > 5"),
            "mark_low": calc("low"),
            "mark_high": calc("high"),
            "join": keep("n != 0"),
            **{name: sink(name) for name in ("lows", "met", "met_earlier")},
        },
        *("in low mark_low met", "in high mark_high met", "low lows"),
        *("mark_low join", "mark_high join met_earlier"),
    )
    sides = "SELECT id, n, CASE WHEN n <= 5 THEN 'low' ELSE 'high' END FROM items WHERE n"
    steps = [
        ["UPDATE items SET n = 11 - n"],
        ["UPDATE items SET n = 11 - n"] * 3,
        ["UPDATE items SET n = NULL WHERE id IN (1, 10)", "UPDATE items SET n = 0 WHERE id = 2"],
        ["DELETE FROM items WHERE id IN (3, 9)", "UPDATE items SET id = -id, n = 11 - n"],
    ]
    for step in [[], *steps]:
        db.execute(*step)
        site.once(blueprint)
        assert_holds(db, "lows", f"{ALL_ITEMS} WHERE n <= 5")
        assert_holds(db, "met", f"{sides} IS NOT NULL", "id, n, side")
        assert_holds(db, "met_earlier", f"{sides} <> 0", "id, n, side")


def test_two_triggers_fan_in_and_each_removes_only_its_own_rows(site, db, program, items):
    db.execute(
        "CREATE TABLE parts (n integer, id integer PRIMARY KEY, label text)",
        "INSERT INTO parts VALUES (1, 101, 'a'), (7, 102, 'b'), (8, 103, 'c'), (9, 104, 'd')",
    )
    nodes = {"a": trigger("items"), "b": trigger("parts"), "f": keep("n > 1"), "s": sink("merged")}
    blueprint = graph("merged", nodes, "a f s", "b f")

    def check():
        site.once(blueprint)
        union = f"{ALL_ITEMS} WHERE n > 1 UNION ALL SELECT id, label, n FROM parts WHERE n > 1"
        assert_holds(db, "merged", union, "id, label, n")

    check()
    assert set(site.cursors()) == {"merged/a", "merged/b"}
    change_items(db)
    change_items(db, "parts")
    check()
    db.execute(empty(db, "items"), insert_items(20, 22))
    check()
    program.run("recopy", "merged")
    check()
    db.execute("DROP TABLE parts")
    create_items(db, 3, "parts")
    check()


def test_names_are_taken_as_stored(site, db):
    long = "t" * 62
    tables = {'"a.b"': "a.b", "Mixed Case": "Mixed Case", "é'; --": "é'; --", "select": "select"}
    tables |= {f"{long}1": f"{long}1", f"{long}2": f"{long}2"}
    columns = '"Key" integer PRIMARY KEY, "a ""b""" text, "from" text, op text, seq text, "%s" text'
    blueprints = []
    for place, (written, stored) in enumerate(tables.items()):
        db.execute(f"CREATE TABLE {quote_name(stored)} ({columns})")
        blueprints.append(chain(f"b{place}", trigger(written), sink(f"Out {place}")))
    for key in (1, 2):  # copied, fed
        row = f"({key}, 'a', 'b', 'c', 'd', 'e')"
        db.execute(*(f"INSERT INTO {quote_name(name)} VALUES {row}" for name in tables.values()))
        site.once(*blueprints)
    for place, stored in enumerate(tables.values()):
        assert_holds(db, f'"Out {place}"', f"SELECT * FROM {quote_name(stored)}")
        assert list(db.columns(f'"Out {place}"')) == list(db.columns(quote_name(stored)))


@on_postgres
def test_tables_of_one_name_in_two_schemas_stay_apart(site, db):
    db.execute('CREATE SCHEMA a; CREATE SCHEMA "B.c"; CREATE SCHEMA out')
    create_items(db, 4, "a.items")
    create_items(db, 7, '"B.c".items')
    blueprints = [
        chain("a", trigger("a.items"), sink("out.a")),
        chain("b", trigger('"B.c".items'), sink('out."b.c"')),
    ]
    for _ in ("by copy", "by feed"):
        site.once(*blueprints)
        assert_holds(db, "out.a", "TABLE a.items")
        assert_holds(db, 'out."b.c"', 'TABLE "B.c".items')
        change_items(db, "a.items")
        change_items(db, '"B.c".items')
    assert any(name.startswith("a.x_rev_") for name in db.names("table")), "beside its table"
