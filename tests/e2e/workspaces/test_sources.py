"""Which tables a source gives, and pipelines with several sources."""

import pytest

from support.workspaces import feed, step, sync

TABLES = ["orders", "order_lines", "users", "billing.orders", "billing.invoices"]


@pytest.fixture
def tables(shop):
    shop.execute("CREATE SCHEMA billing")
    for number, name in enumerate(TABLES):
        shop.execute(
            f"CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} VALUES ({number})"
        )


def published(shop):
    listed = "SELECT format('%I.%I', schemaname, tablename)::regclass::text"
    return set(shop.column(f"{listed} FROM pg_publication_tables"))


def delivered(reports):
    """The source tables whose rows have arrived, under whatever name."""
    names = [name for name in reports.names("table") if "_zb_" not in name]
    return {TABLES[id] for name in names for id in reports.column(f"SELECT id FROM {name}")}


@pytest.mark.parametrize(
    "selectors, schema, inputs, expected",
    [
        (None, None, "/.*/", TABLES),
        (None, None, "users", ["users"]),
        (["orders"], None, "orders", ["orders"]),
        (["/order.*/", "users"], None, "/.*/", ["orders", "order_lines", "users"]),
        (["/order/", "billing.invoices"], None, "/.*/", ["billing.invoices"]),
        (["orders"], "billing", "orders", ["billing.orders"]),
        (None, "billing", "/.*/", ["billing.orders", "billing.invoices"]),
    ],
    ids=["all", "used", "literal", "pattern", "qualified", "schema", "all-of-schema"],
)
def test_only_what_is_selected_and_used_is_published(
    work, shop, reports, tables, selectors, schema, inputs, expected
):
    source = feed("shop", shop.address, *selectors or [])
    source["config"] |= {"schema": schema} if schema else {}
    work.write(source)
    work.define("shop", serve=sync(inputs, "reports"))
    work.once()
    assert published(shop) == delivered(reports) == set(expected)


def test_an_unused_table_draws_no_warning(work, shop, tables):
    shop.execute("CREATE TABLE keyless (n int)")
    work.define("shop", serve=sync("users", "reports"))
    assert "keyless" not in work.once().stderr


@pytest.mark.parametrize(
    "selector, code",
    [("nothing", "source-table-not-discovered"), ("/no.*/", "source-table-selection-empty")],
)
def test_a_selector_that_finds_nothing_is_refused(work, shop, tables, selector, code):
    work.write(feed("shop", shop.address, selector))
    work.define("shop", serve=sync("/.*/", "reports"))
    assert f"actuation.{code}" in work.once(status=1).stderr
    assert shop.database.slots() == []


def test_sources_of_different_connectors_have_qualified_names(
    mariadb_server, work, shop, reports, store
):
    with mariadb_server.database() as depot:
        for number, database in enumerate([shop, depot]):
            database.execute(
                "CREATE TABLE orders (id int PRIMARY KEY)", f"INSERT INTO orders VALUES ({number})"
            )
        work.write(feed("depot", depot.new_reader().address))
        work.define(["shop", "depot"], serve=sync("typo", "reports"))
        assert "no source has a table typo" in work.once(status=1).stderr

        work.define(
            ["shop", "depot"],
            step("filter", "here", "shop.orders", expr="after.id >= 0"),
            view={"id": "there", "from": "depot.orders", "primary_key": "id"},
            serve=sync("here", "reports"),
        )
        work.once()
        shop.execute("INSERT INTO orders VALUES (10)")
        depot.execute("INSERT INTO orders VALUES (11)")
        work.once()
        assert reports.column("SELECT id FROM orders ORDER BY 1") == [0, 10]
        assert store.column("SELECT id FROM there ORDER BY 1") == [1, 11]

        work.define(["shop", "depot"], serve=sync("orders", "reports", rename={"prefix": "any_"}))
        assert "actuation.source-table-ambiguous" in work.once(status=1).stderr


def test_pause_and_delete_leave_no_slot_in_either_source(source_server, work, shop, reports):
    with source_server.database() as other:
        both = {"a": shop.database, "b": other}

        def insert(id):
            for name, database in both.items():
                database.execute(f"INSERT INTO {name} VALUES ({id})")

        def left_in_sources():
            return [len(each.slots() + each.publications()) for each in both.values()]

        for name, database in both.items():
            database.execute(f"CREATE TABLE {name} (id int PRIMARY KEY)")
        insert(1)
        work.write(feed("other", other.address))
        work.define(["shop", "other"], serve=sync(["a", "b"], "reports"))
        work.once()
        assert left_in_sources() == [2, 2]
        work.command("pause")
        assert left_in_sources() == [0, 0]
        insert(2)
        work.command("resume")
        work.once()
        assert [reports.count(name) for name in both] == [2, 2]
        work.command("delete")
        assert left_in_sources() == [0, 0]
