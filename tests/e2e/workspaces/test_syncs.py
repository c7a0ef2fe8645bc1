"""serve.sync: its destinations and its settings."""

import json

import pytest

from kit.faults import crash_at
from kit.marks import into
from support import oracle
from support.destinations.json_lines import JsonLinesDestination
from support.workspaces import step, sync, target, view
from workspaces.outputs import ORDERS, rows_of, sync_to

FIRST_ROWS = [(1, "active", 10), (2, "closed", 20), (3, "active", 30)]
ACTIVE = step("filter", "active", "orders", expr="after.status == 'active'")


@pytest.fixture(autouse=True)
def orders(shop):
    shop.execute(ORDERS)


@into("json_lines", when_full=["postgres", "sqlite", "clickhouse", "mariadb"])
def test_a_sync_with_no_steps_is_a_mirror(destination, work, source):
    sync_to(work, destination)
    for change in (
        "SELECT",
        "UPDATE orders SET id = 4 WHERE id = 1; DELETE FROM orders WHERE id = 2",
        "TRUNCATE orders; INSERT INTO orders VALUES (5, NULL, 50)",
    ):
        source.execute(change)
        run = work.once()
        if isinstance(destination, JsonLinesDestination):
            destination.outputs.append(run.stdout_path)
        oracle.assert_mirrored(source, destination)


@into("postgres", "sqlite", "clickhouse", "mariadb", when_full=["mysql8"])
def test_what_steps_make_arrives_and_rows_that_it_never_had_are_no_fault(destination, work, shop):
    fields = {"state": "$status", "twice": "=after.n * 2", "tag": "=string(after.n) + '!'"}
    fields |= {"half": "=double(after.n) / 4.0", "big": "=after.n > 20", "list": "=[after.n]"}
    shaped = step("map", "m", "active", fields=fields)
    sync_to(work, destination, ACTIVE, shaped, inputs="m", execution={"parallelism": 2})
    work.once()
    shop.execute(
        "UPDATE orders SET n = 21 WHERE id = 2; DELETE FROM orders WHERE id = 2",
        "INSERT INTO orders VALUES (4, 'closed', 40), (5, 'closed', 50)",
        "UPDATE orders SET status = 'active' WHERE id = 4",
        "UPDATE orders SET status = 'active', id = 6 WHERE id = 5",
        "UPDATE orders SET status = 'closed' WHERE id = 3",
    )
    work.once()
    assert rows_of(destination, "orders", "id, state, twice, tag, half, big") == [
        (1, "active", 20, "10!", 2.5, False),
        (4, "active", 80, "40!", 10.0, True),
        (6, "active", 100, "50!", 12.5, True),
    ]
    assert [table["substitutions"] for table in work.status()["tables"]] == [0]


def test_each_sync_and_the_view_get_what_their_own_from_gives(work, postgres, sqlite, store, shop):
    work.write(target("file", sqlite.address))
    serve = sync("active", "reports", "file")
    work.define("shop", ACTIVE, view=view("everything", "orders"), serve=serve)
    work.once()
    shop.execute("UPDATE orders SET status = 'closed' WHERE id = 1")
    work.once()
    assert rows_of(postgres, "orders") == rows_of(sqlite, "orders") == [(3, "active", 30)]
    assert store.column("SELECT status FROM everything ORDER BY id") == [
        "closed",
        "closed",
        "active",
    ]


@pytest.mark.fault_points
@into("postgres", when_full=["sqlite", "clickhouse", "mariadb", "mysql8"])
def test_append_adds_a_row_for_each_insert_and_update_once_through_kills(destination, work, shop):
    sync_to(work, destination, write_mode="append")
    crash_at(work, "after_range")
    work.once()
    expected = list(FIRST_ROWS)
    for n, point in enumerate(["before_commit", "after_commit", "before_acknowledge"], 100):
        shop.execute(
            f"INSERT INTO orders VALUES ({n}, 'new', 0); UPDATE orders SET n = 0 WHERE id = {n}",
            f"UPDATE orders SET id = -id WHERE id = {n}; DELETE FROM orders WHERE id = -{n}",
        )
        expected += [(n, "new", 0), (n, "new", 0), (-n, "new", 0)]
        crash_at(work, point)
    shop.execute("TRUNCATE orders")
    work.once()
    assert rows_of(destination, "orders") == sorted(expected)


@pytest.mark.fault_points
@into("clickhouse")
def test_append_keeps_a_finished_copy_and_not_one_that_was_given_up(destination, work):
    sync_to(work, destination, write_mode="append")
    work.once()
    work.command("recopy")
    crash_at(work, "after_range")
    work.once()
    assert rows_of(destination, "orders") == sorted(FIRST_ROWS * 2)


def test_a_table_without_a_key_can_only_be_appended(work, postgres, shop):
    shop.execute("CREATE TABLE log (n int); ALTER TABLE log REPLICA IDENTITY FULL")
    shop.execute("INSERT INTO log VALUES (1), (1)")
    sync_to(work, postgres, inputs="log")
    assert "dsl.upsert-needs-key" in work.once(status=1).stderr
    assert not postgres.has("log")
    sync_to(work, postgres, inputs="log", write_mode="append")
    work.once()
    shop.execute("INSERT INTO log VALUES (1); DELETE FROM log")
    work.once()
    assert rows_of(postgres, "log", "n") == [(1,)] * 3


@pytest.mark.parametrize("ddl", [None, "ignore", "apply"])
def test_a_new_column_stops_a_sync_unless_ddl_says_otherwise(work, postgres, reports, shop, ddl):
    sync_to(work, postgres, **({"ddl": ddl} if ddl else {}))
    work.once()
    shop.execute("ALTER TABLE orders ADD note text DEFAULT 'old'")
    shop.execute("INSERT INTO orders VALUES (4, 'new', 40, 'new')")
    run = work.once(status=0 if ddl else 1)
    assert reports.count("orders") == (4 if ddl else 3)
    assert ("note" in reports.columns("orders")) == (ddl == "apply")
    if ddl == "apply":
        assert reports.column("SELECT note FROM orders ORDER BY id") == ["old"] * 3 + ["new"]
    if not ddl:
        assert "note" in run.stderr and "ddl: apply" in run.stderr


@into("postgres", "clickhouse", "json_lines", when_full=["sqlite", "mariadb"])
def test_tables_are_renamed(destination, work, shop):
    shop.execute(
        'CREATE TABLE "XMLFeed_v2" (id int PRIMARY KEY); INSERT INTO "XMLFeed_v2" SELECT 1'
    )
    rename = {"map": {"orders": "sales"}, "case": "camel", "prefix": "a_", "suffix": "_z"}
    sync_to(work, destination, inputs=["orders", "XMLFeed_v2"], rename=rename)
    copied = work.once()
    shop.execute("DELETE FROM orders WHERE id = 1")
    printed = copied.stdout + work.once().stdout
    if isinstance(destination, JsonLinesDestination):
        names = {json.loads(line)["table"] for line in printed.splitlines()}
    else:
        names = {name.removeprefix("public.") for name in destination.data_tables()}
    is_warehouse = destination.address.startswith("clickhouse")
    assert names == {"sales", "a_publicXmlFeedV2_z" if is_warehouse else "a_xmlFeedV2_z"}


@pytest.mark.parametrize("policy", [None, "clear", "fail"])
def test_rows_from_elsewhere_stay_unless_on_full_load_says_otherwise(
    work, postgres, reports, policy
):
    reports.execute(ORDERS, "UPDATE orders SET id = id + 2, n = 0 WHERE id = 2")
    reports.execute("UPDATE orders SET n = 0")
    before = rows_of(postgres, "orders")
    sync_to(work, postgres, **({"on_full_load": policy} if policy else {}))
    work.once(status=1 if policy == "fail" else 0)
    expected = {None: FIRST_ROWS + [(4, "closed", 0)], "clear": FIRST_ROWS, "fail": before}
    assert rows_of(postgres, "orders") == expected[policy]


def test_a_table_that_reaches_a_sync_by_two_paths_is_refused(work, postgres):
    hidden = step("map", "hidden", "orders", fields={"n": False})
    sync_to(work, postgres, hidden, inputs=["hidden", "orders"])
    assert "dsl.composition" in work.once(status=1).stderr
    assert not postgres.has("orders")
