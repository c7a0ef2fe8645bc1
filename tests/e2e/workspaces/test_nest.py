"""Nested documents, against the same question asked of the source in SQL."""

import json
import signal

import pytest

from kit import workloads
from kit.marks import needs_shared
from support.memory import peak_mib_of_once
from support.workspaces import feed, step, sync, view
from workspaces.kit import on_both_stores
from workspaces.loads import drop_foreign_keys, kill_under_load

TABLES = (
    "CREATE TABLE customers (id int PRIMARY KEY, name text)",
    "CREATE TABLE orders (id int PRIMARY KEY, customer_id int, note text)",
    "CREATE TABLE lines (id int PRIMARY KEY, order_id bigint, place int, product numeric(9, 1))",
    "CREATE TABLE products (id int PRIMARY KEY, title text)",
    "INSERT INTO customers VALUES (1, 'Ada'), (2, 'Bo')",
    "INSERT INTO products VALUES (7, 'nut'), (8, 'bolt')",
    "INSERT INTO orders VALUES (1, 1, 'a'), (2, 2, NULL), (3, NULL, 'c')",
    "INSERT INTO lines VALUES (1, 1, 20, 7), (2, 1, 3, 8), (3, 2, -1, 9), (4, 9, 1, 7)",
)

PRODUCT = {"from": "p", "on": {"id": "product"}, "as": "object", "path": "item"}
LINES = {"from": "l", "on": {"order_id": "id"}, "as": "array", "path": "lines"}
CUSTOMER = {"from": "c", "on": {"id": "customer_id"}, "as": "object", "path": "customer"}
ALIASES = {"o": "orders", "l": "lines", "p": "products", "c": "customers"}

DOCUMENTS = """
SELECT to_jsonb(o) || jsonb_build_object('lines', coalesce((
    SELECT jsonb_agg(to_jsonb(l) || coalesce((
        SELECT jsonb_build_object('item', to_jsonb(p)) FROM products p WHERE p.id = l.product
    ), '{}') ORDER BY l.place, l.id) FROM lines l WHERE l.order_id = o.id), '[]'))
  || coalesce((SELECT jsonb_build_object('customer', to_jsonb(c))
               FROM customers c WHERE c.id = o.customer_id), '{}')
FROM orders o ORDER BY o.id
"""


def nest(*embeds, aliases=ALIASES, **settings):
    used = {"o"} | {each["from"] for top in embeds for each in [top, *top.get("embed", [])]}
    root = {"from": "o", "key": ["id"], "embed": embeds}
    inputs = {alias: table for alias, table in aliases.items() if alias in used}
    return step("nest", "docs", inputs, root=root, **settings)


WHOLE = nest(LINES | {"arrayKey": ["place", "id"], "embed": [PRODUCT]}, CUSTOMER)


def documents(work):
    return json.loads(work.program.run("view", "order_docs", "--json").stdout)


def expected(shop, sql=DOCUMENTS):
    return [json.loads(text) for text in shop.column(f"SELECT d::text FROM ({sql}) s(d)")]


@pytest.fixture
def nested(work, shop):
    shop.execute(*TABLES)
    work.define("shop", WHOLE, view=view("order_docs", "docs"))
    return work


@on_both_stores
def test_documents_follow_every_kind_of_change(nested, shop):
    nested.once()
    assert documents(nested) == expected(shop)
    assert [line["place"] for line in documents(nested)[0]["lines"]] == [3, 20]
    with nested.streaming() as run:
        for change in (
            "INSERT INTO orders VALUES (9, 1, 'its line came first')",
            "INSERT INTO products VALUES (9, 'late')",
            "UPDATE lines SET order_id = 3 WHERE id = 1",
            "UPDATE lines SET id = 50, place = 99 WHERE id = 2",
            "UPDATE customers SET name = 'Eve' WHERE id = 1",
            "UPDATE orders SET id = 4 WHERE id = 2",
            "UPDATE orders SET customer_id = 2 WHERE id = 1",
            "DELETE FROM products WHERE id = 7",
            "DELETE FROM orders WHERE id = 1",
            "INSERT INTO orders VALUES (1, NULL, 'back, with its lines')",
            "TRUNCATE lines",
            "INSERT INTO lines VALUES (1, 1, 1, 8)",
            "TRUNCATE orders; INSERT INTO orders VALUES (1, 2, 'alone')",
        ):
            shop.execute(change)
            run.wait_for(lambda: documents(nested) == expected(shop), change)
        assert nested.report("verify")["equal"]


@on_both_stores
def test_verify_finds_and_mends_a_changed_document(nested, shop, store):
    nested.once()
    store.execute("UPDATE order_docs SET lines = '[]' WHERE id = 1")
    store.execute("DELETE FROM order_docs WHERE id = 2")
    [docs] = [t for t in nested.report("verify", status=1)["tables"] if t["keys"]]
    assert sorted((key["kind"], key["key"]["id"]) for key in docs["keys"]) == [
        ("differing", "1"),
        ("missing", "2"),
    ]
    nested.command("verify", "--repair")
    assert documents(nested) == expected(shop)

    shop.execute("UPDATE products SET title = 'not delivered yet' WHERE id = 7")
    report = nested.report("verify", status=1)
    assert [table["name"] for table in report["tables"] if table["keys"]] == ["public.products"]


@pytest.mark.fault_points
@pytest.mark.parametrize("point", ["before_pool_commit", "before_commit", "before_acknowledge"])
def test_a_replay_ends_in_the_same_documents(nested, shop, point):
    nested.once()
    shop.execute("UPDATE lines SET order_id = 2 WHERE id = 1", "TRUNCATE customers")
    shop.execute("UPDATE lines SET order_id = 3 WHERE id = 1", "DELETE FROM orders WHERE id = 2")
    nested.program.env["TAILRACE_CRASH_AT"] = f"{point}:1"
    nested.start("--once").expect_exit(-signal.SIGKILL)
    del nested.program.env["TAILRACE_CRASH_AT"]
    nested.once()
    assert documents(nested) == expected(shop)


@pytest.mark.fault_points
def test_an_edit_in_the_middle_of_a_copy_matches_by_the_new_columns(work, shop):
    shop.execute(*TABLES)
    work.define("shop", nest(LINES | {"on": {"place": "id"}}), view=view("order_docs", "docs"))
    work.program.env["TAILRACE_CRASH_AT"] = "before_handover:1"
    work.start("--once").expect_exit(-signal.SIGKILL)
    del work.program.env["TAILRACE_CRASH_AT"]
    work.define("shop", nest(LINES), view=view("order_docs", "docs"))
    work.once()
    assert [[line["id"] for line in each["lines"]] for each in documents(work)] == [[1, 2], [3], []]


def test_flat_embeds_and_steps_on_either_side(work, shop, reports):
    shop.execute(*TABLES)
    buyer = step("map", "buyers", ["customers"], fields={"buyer_id": "$id", "buyer": "$name"})
    large = step("filter", "large", ["lines"], expr="after.place > 0")
    flat = {"from": "c", "on": {"buyer_id": "customer_id"}, "as": "flat"}
    docs = nest(
        LINES | {"arrayKey": ["id"]}, flat, aliases={"o": "orders", "l": "large", "c": "buyers"}
    )
    some = step("filter", "some", ["docs"], expr="size(after.lines) > 0")
    work.define("shop", buyer, large, docs, some, serve=sync("some", "reports"))
    held = "SELECT id, buyer, json_array_length(lines) FROM orders ORDER BY id"
    work.once()
    assert reports.query(held) == [(1, "Ada", 2)]
    shop.execute("UPDATE lines SET place = -place", "DELETE FROM customers WHERE id = 2")
    work.once()
    assert reports.query(held) == [(2, None, 1)]


def test_a_nest_is_renamed_and_copied_again_by_its_id(work, shop, reports):
    shop.execute(*TABLES)
    both = sync(["docs", "orders"], "reports", rename={"map": {"docs": "whole"}})
    work.define("shop", nest(LINES), serve=both)
    work.once()
    assert ("lines" in reports.columns("whole"), "lines" in reports.columns("orders")) == (1, 0)
    reports.execute("DELETE FROM whole")
    work.command("recopy", "docs")
    work.once()
    assert reports.count("whole") == 3


def test_a_root_key_that_the_log_does_not_send(work, shop):
    shop.execute(*TABLES, "UPDATE orders SET note = 'b' WHERE id = 2")
    docs = nest(LINES)
    docs["root"]["key"] = ["note"]
    work.define("shop", docs, view=view("order_docs", "docs", "note"))
    work.once()
    shop.execute("UPDATE orders SET note = 'z' WHERE id = 1", "DELETE FROM orders WHERE id = 3")
    work.once()
    assert [(each["note"], len(each["lines"])) for each in documents(work)] == [("b", 1), ("z", 2)]


@pytest.mark.parametrize(
    "docs, code",
    [
        (nest(LINES | {"on": {"order": "id"}}), "dsl.unknown-column"),
        (nest(LINES | {"on": {"order_id": "note"}}), "never match"),
        (nest(LINES | {"path": "note"}), "nest.embed-path-conflict"),
        (nest({"from": "c", "on": {"id": "customer_id"}, "as": "flat"}), "flat-field-conflict"),
    ],
)
def test_publish_refuses_a_tree_that_does_not_fit_the_tables(work, shop, docs, code):
    shop.execute(*TABLES)
    work.define("shop", docs, view=view("order_docs", "docs"))
    assert code in work.publish(status=1).stderr


def test_a_document_over_the_limit_stops_the_pipeline_until_it_is_mended(work, shop):
    shop.execute(*TABLES)
    work.define("shop", nest(LINES, max_elements_per_document=2), view=view("order_docs", "docs"))
    work.once()
    shop.execute("UPDATE lines SET order_id = 1")
    assert "nest.root-fanout-limit-exceeded" in work.once(status=1).stderr
    shop.execute("DELETE FROM lines WHERE id > 1")
    work.once()
    assert [len(each["lines"]) for each in documents(work)] == [1, 0, 0]


def test_a_new_column_reaches_the_documents(nested, shop):
    nested.once()
    shop.execute("ALTER TABLE lines ADD colour text DEFAULT 'red'", "ALTER TABLE orders ADD n int")
    nested.once()
    assert documents(nested) == expected(shop)


@on_both_stores
def test_delete_leaves_the_view_and_no_state(nested, shop, store, source):
    nested.once()
    assert any(name.startswith("x_state_") for name in store.names("table"))
    nested.command("delete")
    assert not any(name.startswith("x_state_") for name in store.names("table"))
    assert (store.count("order_docs"), store.count("x_journal_entries")) == (3, 0)
    assert not source.slots()


@pytest.mark.unsanitized
@on_both_stores
def test_one_row_that_all_documents_embed_takes_bounded_memory(work, shop, store, size):
    count = size(70_000, 1_000_000)
    shop.execute(*TABLES, f"INSERT INTO orders SELECT generate_series(4, {count}), 1")
    work.define("shop", nest(CUSTOMER), view=view("order_docs", "docs"))
    work.once()
    shop.execute("UPDATE customers SET name = repeat('x', 1000) WHERE id = 1")
    assert peak_mib_of_once(work) < 128
    changed = "SELECT count(*) FROM order_docs WHERE length(CAST(customer AS text)) > 1000"
    assert store.value(changed) == count - 2


TRACK = {"from": "t", "on": {"track_id": "track_id"}, "as": "object", "path": "track"}
INVOICES = step(
    "nest",
    "docs",
    {"c": "customer", "i": "invoice", "l": "invoice_line", "t": "track"},
    root={
        "from": "c",
        "key": ["customer_id"],
        "embed": [
            {
                "from": "i",
                "on": {"customer_id": "customer_id"},
                "as": "array",
                "path": "invoices",
                "arrayKey": ["total", "invoice_id"],
                "embed": [LINES | {"on": {"invoice_id": "invoice_id"}, "embed": [TRACK]}],
            }
        ],
    },
)

INVOICES_IN_SQL = """
SELECT to_jsonb(c) || jsonb_build_object('invoices', coalesce((
    SELECT jsonb_agg(to_jsonb(i) || jsonb_build_object('lines', coalesce((
        SELECT jsonb_agg(to_jsonb(l) || coalesce((
            SELECT jsonb_build_object('track', to_jsonb(t)) FROM track t
            WHERE t.track_id = l.track_id), '{}') ORDER BY invoice_line_id)
        FROM invoice_line l WHERE l.invoice_id = i.invoice_id), '[]')) ORDER BY total, invoice_id)
    FROM invoice i WHERE i.customer_id = c.customer_id), '[]'))
FROM customer c ORDER BY customer_id
"""

CHANGES = [
    (
        4,
        "UPDATE invoice_line SET invoice_id = {b}, track_id = {n} % 250"
        " WHERE invoice_line_id = {a}",
    ),
    (2, "UPDATE invoice_line SET invoice_line_id = {b} WHERE invoice_line_id = {a}"),
    (2, "DELETE FROM invoice_line WHERE invoice_line_id = {a}"),
    (3, "INSERT INTO invoice_line VALUES ({a}, {b}, {a}, 0.99, {n}) ON CONFLICT DO NOTHING"),
    (3, "UPDATE invoice SET customer_id = {b} % 70, total = {n} / 100.0 WHERE invoice_id = {a}"),
    (2, "UPDATE invoice SET invoice_id = {b} WHERE invoice_id = {a}"),
    (2, "DELETE FROM invoice WHERE invoice_id = {a}"),
    (
        3,
        "INSERT INTO invoice (invoice_id, customer_id, invoice_date, total)"
        " VALUES ({a}, {b} % 70, now(), {n}) ON CONFLICT DO NOTHING",
    ),
    (3, "UPDATE track SET name = 'Nº {n}' WHERE track_id = {a}"),
    (1, "UPDATE track SET track_id = {b} WHERE track_id = {a}"),
    (1, "DELETE FROM track WHERE track_id = {a}"),
    (1, "UPDATE customer SET customer_id = {b} % 70 WHERE customer_id = {a}"),
    (1, "DELETE FROM customer WHERE customer_id = {a}"),
    (
        2,
        "INSERT INTO customer (customer_id, first_name, last_name, email)"
        " VALUES ({a} % 70, 'Zoë', '{n}', '') ON CONFLICT DO NOTHING",
    ),
    (0.01, "TRUNCATE invoice_line"),
]


@needs_shared
@pytest.mark.threads
@on_both_stores
def test_chinook_under_load_and_kills(work, source, shop, rng, size):
    workloads.load_chinook(source)
    drop_foreign_keys(shop)
    work.write(feed("shop", shop.address, "customer", "invoice", "invoice_line", "track"))
    work.define("shop", INVOICES, view=view("order_docs", "docs", "customer_id"))
    for _ in range(size(1, 8)):
        kill_under_load(work, source, rng, CHANGES, size(4, 6))
        work.once()
        assert documents(work) == expected(shop, INVOICES_IN_SQL)
    assert work.report("verify")["equal"]
