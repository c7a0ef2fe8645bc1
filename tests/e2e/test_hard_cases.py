"""Kinds of fault that users of other replication tools have reported."""

import io
from concurrent.futures import ThreadPoolExecutor

import pytest

from kit.faults import kill_after_bytes, progress_forgotten, source_proxy
from kit.items import add_items, create_items
from kit.marks import into_all_four
from kit.reports import assert_refused, table_statuses
from kit.routes import ROUTES, by_copy_and_by_stream, held
from support.destinations.clickhouse import ClickHouseDestination
from support.destinations.postgres import PostgresDestination
from support.waiting import wait_until


def assert_substitutions(pipeline, table, in_clickhouse):
    count = in_clickhouse if isinstance(pipeline.destination, ClickHouseDestination) else 0
    statuses = table_statuses(pipeline)
    assert [statuses[f"{route}.{table}"]["substitutions"] for route in ROUTES] == [count, count]
    assert pipeline.status()["substitutions"] == 2 * count


@into_all_four
def test_an_unchanged_toast_value_survives_updates_and_a_key_change(source, pipeline):
    by_copy_and_by_stream(
        pipeline,
        "CREATE TABLE notes (id int PRIMARY KEY, reads int, body text);"
        " ALTER TABLE notes ALTER body SET STORAGE EXTERNAL",
        "INSERT INTO notes SELECT g, 0, repeat(g::text, 50000) FROM generate_series(1, 3) g",
        ["UPDATE notes SET reads = 1", "UPDATE notes SET id = 11 WHERE id = 1"],
        [
            "UPDATE notes SET id = 12 WHERE id = 2",
            "INSERT INTO notes VALUES (2, 0, repeat('new', 20000)); UPDATE notes SET reads = 2",
            "DELETE FROM notes WHERE id = 3",
        ],
    )
    assert source.column("SELECT relreplident FROM pg_class WHERE relname = 'notes'") == ["d", "d"]


def test_awkward_numerics_are_exact_or_counted(pipeline):
    by_copy_and_by_stream(
        pipeline,
        "CREATE TABLE sums (id int PRIMARY KEY, fixed numeric(10,2), free numeric, approx float8)",
        "INSERT INTO sums VALUES (1, 'NaN', 'Infinity', 'NaN'), (2, 0.01, 1e80 + 1, '-Infinity'),"
        " (3, -7, 1e-50, 0)",
    )
    assert_substitutions(pipeline, "sums", in_clickhouse=1)


def test_infinite_and_distant_timestamps_are_exact_or_counted(pipeline):
    by_copy_and_by_stream(
        pipeline,
        "CREATE TABLE eras (id int PRIMARY KEY, at timestamp)",
        "INSERT INTO eras VALUES (1, 'infinity'), (2, '-infinity'), (3, '0753-04-21 BC'),"
        " (4, '20000-01-01'), (5, '9999-12-31')",
    )
    assert_substitutions(pipeline, "eras", in_clickhouse=4)


def test_generated_and_identity_columns_keep_their_values(destination, pipeline):
    by_copy_and_by_stream(
        pipeline,
        "CREATE TABLE tiles (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, side int,"
        " area int GENERATED ALWAYS AS (side * side) STORED)",
        "INSERT INTO tiles (side) VALUES (2), (NULL)",
        "UPDATE tiles SET side = 5 WHERE id = 1",
    )
    assert held(destination, "tiles", "id, side, area") == [(1, 5, 25), (2, None, None)]


def test_tables_that_map_to_one_name_stay_apart_or_are_refused(source, destination, pipeline):
    source.execute("CREATE SCHEMA eu; CREATE SCHEMA eu_west")
    create_items(source, 2, "eu.west_sales")
    create_items(source, 3, "eu_west.sales")
    if isinstance(destination, PostgresDestination):
        pipeline.sync()
        add_items(source, 1, "eu_west.sales")
        pipeline.sync()
    else:
        assert_refused(pipeline, "eu.west_sales", "eu_west.sales")


def test_keyless_duplicates_change_one_at_a_time(destination, pipeline):
    one_row = "WHERE ctid = (SELECT ctid FROM twins WHERE n IS NULL LIMIT 1)"
    by_copy_and_by_stream(
        pipeline,
        "CREATE TABLE twins (n int, doc json); ALTER TABLE twins REPLICA IDENTITY FULL",
        "INSERT INTO twins SELECT NULL, '[]' FROM generate_series(1, 3)",
        [f"DELETE FROM twins {one_row}", f"UPDATE twins SET n = 1 {one_row}"],
    )
    assert held(destination, "twins", "count(*), count(n)") == [(2, 1)]


@pytest.mark.threads
def test_a_large_transaction_survives_a_kill_halfway(source, pipeline, size):
    rows = size(60_000, 1_000_000)
    create_items(source)
    with source_proxy(pipeline) as proxy:
        pipeline.once()
        add_items(source, rows)
        source.execute("BEGIN; DELETE FROM items; ROLLBACK")
        kill_after_bytes(pipeline, proxy, allowance=60 * rows)
        pipeline.sync()


def test_rows_that_share_a_log_position_each_arrive_once(source, pipeline):
    source.execute("CREATE TABLE loaded (id int); ALTER TABLE loaded REPLICA IDENTITY FULL")
    with source_proxy(pipeline) as proxy, source.session() as cursor:
        pipeline.once()
        cursor.copy_from(io.StringIO("".join(f"{n}\n" for n in range(20_000))), "loaded")
        kill_after_bytes(pipeline, proxy, allowance=200_000)
        pipeline.sync()


@into_all_four
def test_commit_order_wins_over_log_order(source, pipeline):
    create_items(source, 0)
    pipeline.once()
    with source.session() as first, source.session() as second:
        first.execute("BEGIN; INSERT INTO items VALUES (1, 'logged first')")
        second.execute("INSERT INTO items VALUES (2, 'committed first')")
        pipeline.sync()
        first.execute("COMMIT")

        # The second insert is logged before the delete, yet commits after it.
        first.execute("BEGIN; INSERT INTO items VALUES (3, 'short-lived')")
        with ThreadPoolExecutor(1) as pool:
            insert = pool.submit(second.execute, "INSERT INTO items VALUES (3, 'stays')")
            wait_until(
                lambda: source.query("SELECT FROM pg_locks WHERE NOT granted"), "a lock wait"
            )
            first.execute("DELETE FROM items WHERE id = 3; COMMIT")
            insert.result()
    pipeline.sync()


def test_truncate_keeps_its_place_in_a_transaction_and_on_replay(source, destination, pipeline):
    by_copy_and_by_stream(
        pipeline,
        "CREATE TABLE queue (id int PRIMARY KEY); INSERT INTO queue VALUES (0)",
        "INSERT INTO queue VALUES (1); TRUNCATE queue; INSERT INTO queue VALUES (2)",
    )
    assert held(destination, "queue", "id") == [(2,)]

    with progress_forgotten(pipeline):
        source.execute(
            "SET search_path = streamed",
            "INSERT INTO queue VALUES (3); TRUNCATE queue; INSERT INTO queue VALUES (2), (4)",
            "INSERT INTO queue VALUES (5)",
        )
        pipeline.sync()
    pipeline.sync()
