"""The step `map`."""

from decimal import Decimal

from kit.marks import into
from support.workspaces import feed, sync, target, view
from workspaces.events import ACTIVE, ORDERS, assert_holds, columns_of, define, keep, shape

CHANGES = (
    "INSERT INTO orders VALUES (10, 'new', NULL, 'n10')",
    "UPDATE orders SET qty = 50, note = 'changed' WHERE id = 1",
    "UPDATE orders SET id = 20 WHERE id = 2",
    "DELETE FROM orders WHERE id = 3",
)
MADE = {
    "gross": ("=after.net * 1.1", "numeric", Decimal("21.890")),
    "half": ("=after.id / 2.0", "double precision", 0.5),
    "is_big": ("=after.net > 10", "boolean", True),
    "year": ("=after.day.getFullYear()", "bigint", 2024),
    "tags": ("=[after.doc.a, src]", "json", ["x", "orders"]),
    "raw": ("=b'a'", "bytea", None),
    "due": ("=after.day + duration('24h')", "timestamp with time zone", None),
    "same": ("=after.day", "date", None),
    "word": ("no", "text", "no"),
    "sure": (True, "boolean", True),
    "count": (9007199254740993, "bigint", 9007199254740993),
    "ratio": (0.30000000000000004, "double precision", 0.30000000000000004),
    "nothing": (None, "text", None),
    "extra": ({"z": [1, False], "a": "$id"}, "json", {"z": [1, False], "a": "$id"}),
}


@into("postgres", when_full=["clickhouse", "sqlite"])
def test_a_renamed_key_is_the_key(destination, work, source):
    source.execute(*ORDERS)
    fields = {"number": "$id", "note": "$status", "status": "$note", "qty": "=after.qty + 1"}
    define(work, destination, shape(fields | {"x": "$lacking"}))
    work.once()
    source.execute(*CHANGES)
    work.once()
    sql = "SELECT id, status, note, qty + 1 FROM orders"
    assert_holds(destination, "number, note, status, qty", source, sql)


def test_every_kind_of_result_arrives(destination, work, source):
    source.execute(
        "CREATE TYPE mood AS ENUM ('ok')",
        "CREATE TABLE orders (id int PRIMARY KEY, net numeric(6, 2), day date, doc jsonb, m mood)",
    )
    insert = """INSERT INTO orders VALUES ({}, 19.90, '2024-02-28', '{{"a": "x"}}', 'ok')"""
    source.execute(insert.format(1))
    rules = {name: rule for name, (rule, _, _) in MADE.items()}
    define(work, destination, shape(rules | {"doc": False, "m": False}))
    work.once()
    source.execute(insert.format(2), "INSERT INTO orders VALUES (3)")
    work.once()
    work.command("verify")
    if destination.address.startswith("postgres"):
        passed = [("id", "integer"), ("net", "numeric(6,2)"), ("day", "date")]
        assert columns_of(destination) == [(name, MADE[name][1]) for name in MADE] + passed
        wanted = {name: value for name, (_, _, value) in MADE.items() if value is not None}
        found = destination.query(f"SELECT {', '.join(wanted)} FROM orders WHERE id = 1")
        assert found == [tuple(wanted.values())]
        assert destination.query("SELECT to_regtype('mood')") == [(None,)]


@into("postgres", when_full=["clickhouse"])
def test_a_computed_key_moves_with_what_it_is_made_of(destination, work, source):
    source.execute(*ORDERS)
    define(work, destination, shape({"id": "=after.note + '/' + string(after.id)"}))
    work.once()
    source.execute(*CHANGES)
    work.once()
    assert_holds(destination, "id, qty", source, "SELECT note || '/' || id, qty FROM orders")


def test_without_its_key_a_row_needs_another(work, postgres, source, store):
    source.execute(*ORDERS, "ALTER TABLE orders ADD UNIQUE (note)")
    dropping = shape({"id": False, "code": "$note"})
    define(work, postgres, dropping)
    assert "dsl.upsert-needs-key" in work.once(status=1).stderr

    work.define("shop", dropping, view=view("by_code", "shaped", "code"))
    work.once()
    source.execute(*CHANGES)
    work.once()
    found = store.query("SELECT code, qty FROM by_code")
    assert sorted(found) == sorted(source.query("SELECT note, qty FROM orders"))


def test_the_delete_of_a_keyless_row_that_was_skipped_removes_nothing(work, postgres, source):
    source.execute(
        "CREATE TABLE orders (id text, qty int)",
        "ALTER TABLE orders REPLICA IDENTITY FULL",
        "INSERT INTO orders VALUES ('0', 1), ('1', 2), ('x', 3)",
    )
    work.write(feed("shop", source.address, {"name": "orders", "pk": ["id"]}))
    define(work, postgres, shape({"id": "=int(after.id)"}), settings={"error_policy": "skip"})
    work.once()
    source.execute("DELETE FROM orders WHERE qty > 1")
    work.once()
    assert postgres.query("SELECT * FROM orders") == [(0, 1)]


@into("postgres")
def test_a_mirror_finds_keyless_rows_by_their_computed_values(pipeline, source, postgres):
    source.execute(
        "CREATE TABLE orders (id int, note text)",
        "ALTER TABLE orders REPLICA IDENTITY FULL",
        "INSERT INTO orders VALUES (1, 'a'), (1, 'a'), (1, 'b'), (2, NULL)",
    )
    refused = pipeline.once("--set", "orders.note=string(now())", status=1)
    assert "could not find its row" in refused.stderr
    pipeline.once("--set", "orders.note=upper(note)")
    source.execute("DELETE FROM orders WHERE ctid = '(0,1)'", "UPDATE orders SET id = id + 1")
    pipeline.once("--set", "orders.note=upper(note)")
    assert_holds(postgres, "*", source, "SELECT id, upper(note) FROM orders")


def test_a_later_step_reads_the_mapped_old_row(work, postgres, source):
    source.execute(*ORDERS, "ALTER TABLE orders REPLICA IDENTITY FULL")
    define(
        work,
        postgres,
        shape({"tens": "=after.qty / 10", "was": "=op == 'u' ? before.qty : null"}),
        keep("op == 'u' && before.tens != after.tens", "shaped"),
        write_mode="append",
    )
    work.once()
    source.execute("UPDATE orders SET qty = qty + 2")
    work.once()
    assert postgres.query("SELECT was, qty FROM orders ORDER BY 1") == [(8, 10), (9, 11)]


@into("postgres", when_full=["clickhouse"])
def test_the_source_changes_its_columns_under_a_map(destination, work, source):
    source.execute(*ORDERS)
    fields = {"state": "$status", "cents": "=has(after.price) ? after.price * 100 : -1"}
    fields |= {"twice": "=after.qty * 2"}
    define(work, destination, keep(ACTIVE), shape(fields, "kept"), ddl="apply")
    work.once()
    for change, columns, sql in [
        ("ADD region text DEFAULT 'eu'", "region, cents", "region, -1"),
        ("RENAME note TO remark", "remark", "remark"),
        ("ADD price int DEFAULT 7", "price, cents", "price, price * 100"),
        ("DROP qty, ADD qty int DEFAULT 3", "qty", "qty"),
    ]:
        source.execute(
            f"ALTER TABLE orders {change}", "UPDATE orders SET qty = qty + 1 WHERE id = 3"
        )
        work.once()
        sql = f"SELECT id, status, qty * 2, {sql} FROM orders WHERE status = 'active'"
        assert_holds(destination, f"id, state, twice, {columns}", source, sql)

    source.execute("ALTER TABLE orders RENAME qty TO qtty")
    assert 'Did you mean "qtty"?' in work.once(status=1).stderr


def test_a_whole_row_follows_a_new_column(work, postgres, source):
    source.execute(*ORDERS)
    define(work, postgres, shape({"whole": "=after"}), ddl="apply")
    work.once()
    source.execute("ALTER TABLE orders ADD region text DEFAULT 'eu'")
    work.once()
    assert_holds(postgres, "whole::jsonb", source, "SELECT to_jsonb(orders) FROM orders")


def test_mariadb_at_both_ends(mariadb_server, work):
    with mariadb_server.database() as shop, mariadb_server.database() as reports:
        shop.execute(ORDERS[0], "INSERT INTO orders VALUES (1, 'active', 1, 'a'), (2, '', 2, 'b')")
        work.write(feed("shop", shop.address), target("reports", reports.address))
        steps = (
            keep(f"op == 'd' ? before.status == 'active' : {ACTIVE}"),
            shape({"n": "$id", "note": "=[after.note]", "qty": "=after.qty * 2", "x": 1}, "kept"),
        )
        work.define("shop", *steps, serve=sync("shaped", "reports"))
        work.once()
        shop.execute("UPDATE orders SET status = IF(id = 2, 'active', '')")
        work.once()
        assert list(reports.query("SELECT * FROM orders")) == [(2, '["b"]', 4, 1, "active")]
