"""An unwind holds what unnest and jsonb_array_elements give in the source."""

import pytest

from support.workspaces import step, sync, view
from workspaces.kit import on_both_stores

ORDERS = """
CREATE TABLE orders (id int PRIMARY KEY, note text, items jsonb, sizes numeric(4,1)[]);
INSERT INTO orders VALUES
    (1, 'a', '[{"sku": "x", "tags": [1, 2]}, {"sku": "y", "tags": []}]', '{1.5,NULL,3}'),
    (2, 'b', '[]', '{}'), (3, NULL, NULL, NULL), (4, 'd', '[{"sku": 7, "tags": [3]}]', '{{1},{2}}')
"""

CHANGES = [
    """UPDATE orders SET items = '[{"sku": "y"}, {"sku": "z"}]', sizes = '{9}' WHERE id < 3""",
    "UPDATE orders SET id = 5 WHERE id = 1; UPDATE orders SET note = 'new' WHERE id = 2;"
    " UPDATE orders SET items = '[]', sizes = NULL WHERE id = 4",
    "DELETE FROM orders WHERE id IN (2, 3)",
    """TRUNCATE orders; INSERT INTO orders VALUES (5, '', '[{"sku": "q"}]', '{0}')""",
]


def unwind(path, inputs="orders", id="each", **options):
    return step("unwind", id, inputs, path=path, **options)


def assert_follows(work, shop, db, ours, theirs):
    """With default replica identity, so no old row is sent."""

    def is_equal():
        return db.query(f"{ours} ORDER BY 1, 2") == shop.query(f"{theirs} ORDER BY 1, 2")

    work.once()
    assert is_equal()
    with work.streaming() as run:
        for change in CHANGES:
            shop.execute(change)
            run.wait_for(is_equal, change)


def test_json_by_element_key(work, shop, reports):
    shop.execute(ORDERS)
    each = unwind("items", element_key="sku", include_array_index="n")
    work.define("shop", each, serve=sync("each", "reports"))
    assert_follows(
        work,
        shop,
        reports,
        "SELECT id, sku, n, note, items, sizes FROM orders",
        "SELECT id, item ->> 'sku', n - 1, note, item, sizes"
        " FROM orders, jsonb_array_elements(items) WITH ORDINALITY e(item, n)",
    )


PRESERVED = "FROM orders LEFT JOIN unnest(sizes) WITH ORDINALITY e(size, n) ON true"


def test_a_typed_array_keeps_a_row_where_it_is_null_or_empty(work, shop, reports):
    shop.execute(ORDERS)
    each = unwind("sizes", include_array_index="n", preserve_null_and_empty_arrays=True)
    work.define("shop", each, serve=sync("each", "reports"))
    ours = "SELECT id, n, sizes FROM orders"
    assert_follows(work, shop, reports, ours, f"SELECT id, n - 1, size {PRESERVED}")
    assert reports.columns("orders")["sizes"] == "numeric(4,1)"


@on_both_stores
def test_a_view_is_keyed_by_a_locator_that_may_be_null(work, shop, store):
    shop.execute(ORDERS)
    each = unwind("sizes", include_array_index="n", preserve_null_and_empty_arrays=True)
    work.define("shop", each, view=view("sized", "each", ["id", "n"]))
    ours = "SELECT id, n, note FROM sized"
    assert_follows(work, shop, store, ours, f"SELECT id, n - 1, note {PRESERVED}")


def test_a_second_unwind_extends_the_key_again(work, shop, reports):
    shop.execute(ORDERS)
    work.define(
        "shop",
        unwind("items", element_key="sku"),
        unwind("sizes", "each", "again", include_array_index="n"),
        serve=sync("again", "reports"),
    )
    assert_follows(
        work,
        shop,
        reports,
        "SELECT id, sku || n, sizes FROM orders",
        "SELECT id, item ->> 'sku' || n - 1, size FROM orders, jsonb_array_elements(items) item,"
        " unnest(sizes) WITH ORDINALITY e(size, n)",
    )


def test_a_nested_array_unwinds(work, shop, reports):
    shop.execute(
        "CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1), (2);"
        " CREATE TABLE lines (line int PRIMARY KEY, order_id int);"
        " INSERT INTO lines VALUES (10, 1), (11, 1), (12, 2)"
    )
    embed = {"from": "l", "on": {"order_id": "id"}, "as": "array", "path": "lines"}
    root = {"from": "o", "key": ["id"], "embed": [embed]}
    work.define(
        "shop",
        step("nest", "whole", {"o": "orders", "l": "lines"}, root=root),
        unwind("lines", "whole", element_key="line"),
        serve=sync("each", "reports"),
    )
    work.once()
    shop.execute("UPDATE lines SET order_id = 2 WHERE line = 10; DELETE FROM lines WHERE line = 12")
    work.once()
    assert reports.query("SELECT id, line FROM orders ORDER BY 1") == [(1, "11"), (2, "10")]


def test_of_elements_that_share_a_key_the_last_wins(work, shop, reports):
    shop.execute(ORDERS, """UPDATE orders SET items = '[{"sku": "x"}, {"sku": "x", "last": 1}]'""")
    work.define("shop", unwind("items", element_key="sku"), serve=sync("each", "reports"))
    assert "transform.unwind-rows-share-a-key" in work.once().stderr
    assert reports.column("SELECT items -> 'last' FROM orders") == [1] * 4


def test_a_new_column_may_not_replace_one(work, shop):
    shop.execute(ORDERS)
    work.define("shop", unwind("items", element_key="note"), serve=sync("each", "reports"))
    assert "dsl.unwind-column-already-exists" in work.once(status=1).stderr


@pytest.mark.parametrize(
    "each, mode, code",
    [
        (unwind("items"), "upsert", "dsl.unwind-needs-an-element-key"),
        (unwind("items.tags", element_key="k"), "upsert", "dsl.illegal-value"),
        (unwind("items", element_key="k"), "append", "dsl.unwind-needs-an-upsert-target"),
    ],
)
def test_what_is_refused_offline(work, program, each, mode, code):
    work.define("shop", each, serve=sync("each", "reports", write_mode=mode))
    assert code in program.run("validate", str(work.folder), status=1).stderr
