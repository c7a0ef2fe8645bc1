"""The step `filter`, and a table selector's `filter` and `pk`."""

import json

import pytest

from kit.marks import into
from support.workspaces import feed, step
from workspaces.events import ACTIVE, ORDERS, assert_holds, define, keep, shape

ACTIVE_SQL = "SELECT * FROM orders WHERE status = 'active'"
COLUMNS = "id, status, qty, note"
LARGE = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 400) i)"


def test_exactly_the_active_orders_are_kept(destination, work, source):
    source.execute(*ORDERS, f"UPDATE orders SET note = {LARGE} WHERE id = 1")
    define(work, destination, keep(ACTIVE))
    work.once()
    assert_holds(destination, COLUMNS, source, ACTIVE_SQL)

    source.execute(
        "INSERT INTO orders VALUES (10, 'active', 1, 'in'), (11, 'closed', 1, 'out')",
        "UPDATE orders SET status = 'active' WHERE id IN (1, 2)",  # 1 comes without its note
        "UPDATE orders SET status = NULL WHERE id = 3",
        "UPDATE orders SET qty = 0 WHERE id IN (4, 10)",
        "UPDATE orders SET id = 20 WHERE id = 2",
        "UPDATE orders SET id = 21, status = 'closed' WHERE id = 6",
        "UPDATE orders SET id = 22, status = 'active' WHERE id = 7",
        "DELETE FROM orders WHERE id IN (8, 9)",
    )
    work.once()
    assert_holds(destination, COLUMNS, source, ACTIVE_SQL)
    work.command("verify")


@into("postgres", when_full=["clickhouse", "sqlite"])
@pytest.mark.parametrize("key", ["$id", "=after.id + 1000"])
def test_random_changes_on_several_threads_end_as_sql_has_it(destination, work, source, rng, key):
    source.execute(*ORDERS)
    threads = {"execution": {"parallelism": 3}}
    define(
        work,
        destination,
        keep(f"{ACTIVE} && after.qty % 4 != 0 || after.note == null", **threads),
        shape({"id": key, "twice": "=after.qty * 2", "qty": False}, "kept", **threads),
    )
    work.once()
    for _ in range(2):
        changes = []
        for _ in range(300):
            one, other, qty = rng.randrange(40), rng.randrange(40), rng.randrange(100)
            status = rng.choice(["'active'", "'active'", "'closed'", "NULL"])
            note = rng.choice(["'a'", "'b'", "'c'", "NULL"])
            is_free = f"NOT EXISTS (SELECT FROM orders WHERE id = {other})"
            choices = [
                f"INSERT INTO orders SELECT {other}, {status}, {qty}, {note} WHERE {is_free}",
                f"UPDATE orders SET status = {status} WHERE id = {one}",
                f"UPDATE orders SET qty = qty + 1, note = {note} WHERE id % 9 = {one}",
                f"UPDATE orders SET id = {other}, qty = {qty} WHERE id = {one} AND {is_free}",
                f"DELETE FROM orders WHERE id = {one}",
            ]
            changes += rng.choices(choices, [3, 2, 2, 2, 1])
        source.execute(*(";".join(changes[at : at + 10]) for at in range(0, len(changes), 10)))
        work.once()
        assert_holds(
            destination,
            "id, twice, status, note",
            source,
            f"SELECT id + {0 if key == '$id' else 1000}, qty * 2, status, note FROM orders"
            " WHERE status = 'active' AND qty % 4 != 0 OR note IS NULL",
        )


@pytest.mark.parametrize("fields", [{}, {"id": "=after.id + 0"}], ids=["own", "computed"])
def test_a_filter_on_op_swallows_deletes(work, postgres, source, fields):
    source.execute(*ORDERS)
    define(work, postgres, keep("op != 'd'"), shape(fields, "kept"))
    work.once()
    source.execute("UPDATE orders SET qty = 0 WHERE id = 1", "DELETE FROM orders")
    work.once()
    assert postgres.query("SELECT count(*), sum(qty) FROM orders") == [(9, 44)]


def test_an_old_value_needs_a_full_old_row(work, postgres, source):
    source.execute(*ORDERS, "ALTER TABLE orders REPLICA IDENTITY FULL")
    define(work, postgres, keep(f"op == 'd' ? before.status == 'active' : {ACTIVE}"))
    work.once()
    source.execute(
        "UPDATE orders SET status = 'closed' WHERE id = 3",
        "UPDATE orders SET status = 'active' WHERE id = 1",
        "DELETE FROM orders WHERE id IN (5, 6)",
    )
    work.once()
    assert_holds(postgres, COLUMNS, source, ACTIVE_SQL)

    source.execute("ALTER TABLE orders REPLICA IDENTITY DEFAULT", "DELETE FROM orders WHERE id = 9")
    told = work.once(status=1).stderr
    assert "transform.expression-failed" in told and "REPLICA IDENTITY FULL" in told


def test_one_filter_serves_two_tables(work, postgres, source):
    source.execute(
        *ORDERS, "CREATE TABLE people (id int PRIMARY KEY)", "INSERT INTO people VALUES (1)"
    )
    define(work, postgres, keep(f"src != 'orders' || {ACTIVE}", ["orders", "people"]))
    work.once()
    source.execute("UPDATE people SET id = 2", "UPDATE orders SET status = '' WHERE id = 3")
    work.once()
    assert_holds(postgres, COLUMNS, source, ACTIVE_SQL)
    assert postgres.query("SELECT * FROM people") == [(2,)]


def test_a_selector_filters_by_bare_columns_and_names_the_key(work, postgres, source):
    source.execute(*ORDERS)
    work.write(
        feed("shop", source.address, {"name": "orders", "filter": "qty > 2", "pk": ["note"]})
    )
    define(work, postgres)
    work.once()
    source.execute(
        "UPDATE orders SET note = 'moved' WHERE id = 3",
        "UPDATE orders SET note = 'gone', qty = 0 WHERE id = 4",
        "UPDATE orders SET qty = 9 WHERE id = 1",
        "DELETE FROM orders WHERE id = 5",
    )
    work.once()
    assert_holds(postgres, COLUMNS, source, "SELECT * FROM orders WHERE qty > 2")


def test_a_named_key_has_its_own_old_value(work, postgres, source):
    source.execute(*ORDERS, "ALTER TABLE orders REPLICA IDENTITY FULL")
    work.write(feed("shop", source.address, {"name": "orders", "pk": ["note"]}))
    define(work, postgres, keep("op == 'u' && before.note != after.note"), write_mode="append")
    work.once()
    source.execute("UPDATE orders SET note = 'new' WHERE id = 3", "UPDATE orders SET qty = 0")
    work.once()
    assert postgres.query("SELECT id, note FROM orders") == [(3, "new")]


@into("postgres", when_full=["clickhouse"])
def test_a_table_without_a_key_is_filtered_by_its_old_rows(destination, work, source):
    source.execute(
        *ORDERS,
        "ALTER TABLE orders DROP CONSTRAINT orders_pkey, REPLICA IDENTITY FULL",
        "INSERT INTO orders VALUES (3, 'closed', 0, 'has the id of an active one')",
    )
    work.write(feed("shop", source.address, {"name": "orders", "pk": ["id"]}))
    define(work, destination, keep(ACTIVE))
    work.once()
    source.execute(
        "DELETE FROM orders WHERE qty = 0",
        "UPDATE orders SET status = 'active' WHERE id = 1",
        "UPDATE orders SET status = 'closed' WHERE id = 6",
        "UPDATE orders SET id = 19 WHERE id = 9",
    )
    work.once()
    assert_holds(destination, COLUMNS, source, ACTIVE_SQL)


@pytest.mark.parametrize("policy", ["fail", "skip", "dead_letter"])
def test_a_row_that_fails_follows_the_policy_and_shows_nothing_hidden(
    work, postgres, source, policy
):
    source.execute(ORDERS[0], "INSERT INTO orders VALUES (1, 'a', 1, '1')")
    steps = keep("int(after.note) > 0"), shape({"note": False, "qty": "=6 / after.qty"}, "kept")
    define(work, postgres, *steps, settings={"error_policy": policy})
    work.once()
    source.execute(
        "INSERT INTO orders VALUES (2, 'a', 1, 'private'), (3, 'a', 0, '7777777'), (4, 'a', 2, '1')"
    )
    told = work.once(status=1 if policy == "fail" else 0).stderr
    if policy == "fail":
        assert "transform.expression-failed" in told and "kept" in told
    else:
        assert postgres.query("SELECT id, qty FROM orders ORDER BY 1") == [(1, 6), (4, 3)]
    letters = work.report("dead-letters")
    assert len(letters) == (2 if policy == "dead_letter" else 0)
    assert all("transform.expression-failed" in letter["reason"] for letter in letters)
    told += json.dumps([letters, work.status()])
    assert "private" not in told and "7777777" not in told


def test_mistakes_are_told_with_their_codes_and_places(work, postgres, source):
    source.execute(*ORDERS)
    define(work, postgres, keep("status == 'a'"), shape({"ok": 1, "x": "=after.qty +"}, "kept"))
    run = work.program.run("validate", str(work.folder), status=1)
    told = run.stdout + run.stderr
    assert told.count("dsl.illegal-expression") == 2
    assert "transforms[0].expr" in told and "transforms[1].fields.x" in told

    wrong = step("map", "shaped", "kept", fields={"x": "=after.note * 2"})
    define(work, postgres, keep("after.stauts == 'a'"), wrong)
    told = work.once(status=1).stderr
    assert "dsl.unknown-column" in told and 'Did you mean "status"?' in told
    assert "dsl.row-expression-type-unsupported" in told
    assert not postgres.has("orders")
