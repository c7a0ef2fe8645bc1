"""An output's `execution`: writers that share the keys, and the limits of a batch."""

import json

import pytest

from faults.probes import expire_lease
from faults.trial import thaw_deposed
from kit import workloads
from kit.faults import crash_at, freeze_at
from kit.marks import into
from support import oracle
from support.destinations.postgres import PostgresDestination
from support.workspaces import step
from workspaces.outputs import ORDERS, push_to, rows_of, sync_to, wait_until_mirrored

FOUR = {"parallelism": 4}
KEYED = ["docs", "zones", "scratch"]
CLIENTS = """
SELECT pid FROM pg_stat_activity
WHERE datname = current_database() AND application_name LIKE 'tailrace%'
"""


def parallelism_of(work, node):
    return {each["id"]: each["parallelism"] for each in work.status()["nodes"]}[node]


def transaction_sizes(reports, condition):
    return reports.column(
        f"SELECT count(*) FROM orders WHERE {condition} GROUP BY xmin::text ORDER BY min(id)"
    )


def add_orders(shop, first, last):
    shop.execute(f"INSERT INTO orders SELECT generate_series({first}, {last})")


@pytest.mark.threads
def test_four_writers_share_the_keys(work, postgres, reports, shop):
    shop.execute(ORDERS)
    sync_to(work, postgres, id="wide", execution=FOUR)
    work.once()
    add_orders(shop, 4, 203)
    work.once()
    sizes = transaction_sizes(reports, "id > 3")
    assert (len(sizes), sum(sizes)) == (4, 200)
    assert parallelism_of(work, "wide") == {"requested": 4, "effective": 4}


def test_sqlite_has_one_writer(work, sqlite, shop):
    shop.execute(ORDERS)
    sync_to(work, sqlite, id="wide", execution=FOUR)
    work.once()
    assert parallelism_of(work, "wide") == {"requested": 4, "effective": 1}


@pytest.mark.fault_points
@into("postgres", when_full=["clickhouse", "mariadb", "mysql8"])
def test_random_writes_and_kills_end_equal(destination, work, source, rng, size):
    source.execute(workloads.MIXED_TABLES.replace("20000", "1"))
    sync_to(work, destination, inputs=KEYED, execution=FOUR)
    work.once()
    with workloads.random_writers(source, rng, workloads.MIXED_STATEMENTS):
        for _ in range(size(1, 15)):
            crash_at(work, "after_lane", visit=rng.randint(1, 6))
            crash_at(work, "before_commit")
    work.once()
    oracle.assert_mirrored(source, destination, *KEYED)
    assert not any(table["substitutions"] for table in work.status()["tables"])


@pytest.mark.fault_points
def test_a_replay_moves_rows_to_keys_that_the_writers_have_filled(work, postgres, source):
    source.execute(ORDERS, "ALTER TABLE orders ALTER status SET STORAGE EXTERNAL")
    source.execute("UPDATE orders SET status = repeat('x', 9999)")
    sync_to(work, postgres, execution=FOUR)
    work.once()
    source.execute("INSERT INTO orders VALUES (4)", "UPDATE orders SET id = 5 WHERE id = 4")
    crash_at(work, "before_commit")
    source.execute("UPDATE orders SET id = 6 WHERE id = 1", "DELETE FROM orders WHERE id = 6")
    work.once()
    oracle.assert_mirrored(source, postgres, "orders")


@into("postgres")
def test_keys_that_differ_only_in_their_bytes_stay_in_order(destination, work, source):
    source.execute(
        "CREATE EXTENSION citext; CREATE TABLE people (name citext PRIMARY KEY, n int)",
        "INSERT INTO people SELECT 'p' || g, g FROM generate_series(1, 300) g",
    )
    sync_to(work, destination, inputs="people", execution=FOUR)
    work.once()
    source.execute("UPDATE people SET name = upper(name)")
    work.once()
    oracle.assert_mirrored(source, destination)


@pytest.mark.threads
def test_a_truncate_in_a_long_transaction_holds_up_no_writer(work, postgres, source):
    source.execute(ORDERS)
    sync_to(work, postgres, execution=FOUR | {"batch": {"max_records": 2}})
    with work.streaming() as run:
        source.execute(
            "UPDATE orders SET n = 0; TRUNCATE orders;"
            " INSERT INTO orders SELECT g, repeat('x', 99999) FROM generate_series(1, 100) g"
        )
        wait_until_mirrored(run, source, postgres)


def test_a_table_with_another_unique_index_gets_its_changes_in_order(
    work, postgres, reports, source
):
    source.execute(ORDERS)
    reports.execute(ORDERS, "DELETE FROM orders; CREATE UNIQUE INDEX ON orders (n)")
    sync_to(work, postgres, execution=FOUR)
    work.once()
    moves = [(1, 0), (2, 10), (3, 20), (1, 30)]
    source.execute(";".join(f"UPDATE orders SET n = {n} WHERE id = {id}" for id, n in moves))
    work.once()
    oracle.assert_mirrored(source, postgres)


@pytest.mark.fault_points
def test_a_deposed_owner_s_writers_write_nothing(work, postgres, reports, shop, postgres_store):
    shop.execute(ORDERS)
    sync_to(work, postgres, execution=FOUR)
    work.once()
    shop.execute("UPDATE orders SET n = 1")
    old = freeze_at(work, "batch_built")
    writers = set(reports.column(CLIENTS))
    assert len(writers) == 5
    shop.execute("UPDATE orders SET n = 2")
    expire_lease(PostgresDestination(postgres_store))
    new = work.start()
    wait_until_mirrored(new, shop.database, postgres)
    assert not writers & set(reports.column(CLIENTS))
    thaw_deposed(old)
    assert rows_of(postgres, "orders", "n") == [(2,)] * 3
    new.stop()


def test_max_records_closes_a_batch(work, postgres, reports, shop):
    shop.execute(ORDERS)
    sync_to(work, postgres, execution={"parallelism": 1, "batch": {"max_records": 10}})
    work.once()
    shop.execute(*(f"INSERT INTO orders VALUES ({n})" for n in range(4, 39)))
    work.once()
    sizes = transaction_sizes(reports, "id > 3")
    assert (max(sizes), sum(sizes)) == (10, 35)


def test_a_batch_waits_until_it_is_full_or_its_time_is_up(work, shop, receiver):
    def sizes():
        return [len(json.loads(body)["changes"]) for body in receiver.taken()]

    def batch_by(max_wait):
        execution = {"batch": {"max_records": 5, "max_wait": max_wait}}
        every = step("filter", "every", "orders", expr="true", execution=execution)
        push_to(work, receiver, every, inputs="every")

    shop.execute(ORDERS)
    batch_by("60s")
    with work.streaming() as run:
        for n in range(4, 14):
            add_orders(shop, n, n)
            work.status()  # long enough for a row to be sent, if it were not to wait
        run.wait_for(lambda: sum(sizes()) == 13, "two full batches")
    assert sizes() == [3, 5, 5]
    batch_by("200ms")
    with work.streaming() as run:
        add_orders(shop, 14, 14)
        run.wait_for(lambda: 14 in receiver.ids(), "a batch that is not full")
