"""What the application, or the operator, may do while a copy is under way."""

import pytest

from faults import audit
from faults.probes import (
    assert_no_leftovers,
    clickhouse_first,
    default_store,
    in_full,
    postgres_first,
    wait_until_acknowledged,
)
from kit import type_samples as samples
from kit import workloads
from kit.faults import destination_proxy, source_proxy, start_until_stalled
from kit.items import change_items, create_items
from kit.marks import into
from kit.reports import lines_with, listed, table_statuses
from support.waiting import wait_until


def start_until_midway(pipeline, proxy, *flags):
    """A run whose only worker is stuck in the largest table, which goes first."""
    create_items(pipeline.source, 20_000)
    pipeline.source.execute("ANALYZE")
    run = start_until_stalled(pipeline, proxy, 700_000, "--copy-workers", "1", *flags)
    pipeline.wait_for_state(run, "copying")
    return run


@pytest.mark.threads
@clickhouse_first
def test_transactions_left_open_across_the_slot_and_a_parallel_copy(source, pipeline, rng):
    source.execute(audit.TABLES)
    create_items(source, 30_000)
    # A truncate would call for a new snapshot, which would wait for `late`.
    statements = [entry for entry in audit.STATEMENTS if "TRUNCATE" not in entry[1]]
    waiting = (
        "SELECT FROM pg_stat_activity"
        " WHERE backend_type = 'walsender' AND %s = ANY (pg_blocking_pids(pid))"
    )
    with (
        source_proxy(pipeline) as proxy,
        source.session() as early,
        source.session() as late,
        workloads.random_writers(source, rng, statements),
    ):
        early.execute("BEGIN; UPDATE items SET n = 1 WHERE id % 100 = 1")
        proxy.allowance = 1_500_000
        run = pipeline.start("--copy-workers", "3")
        pid = early.connection.get_backend_pid()
        run.wait_for(lambda: source.query(waiting, pid), "the new slot to wait for a transaction")
        early.execute("DELETE FROM items WHERE id % 100 = 2; COMMIT")

        run.wait_for(proxy.stalled.is_set, "the middle of the copy")
        late.execute("BEGIN; UPDATE items SET id = -id WHERE id % 100 = 3")
        proxy.release()
        pipeline.wait_for_state(run, "streaming")
        late.execute("COMMIT")
        run.stop()
    pipeline.source_address = None
    pipeline.sync()


# An older snapshot sees a table that was rewritten by ALTER or TRUNCATE as empty, with no error.
REWRITES = {
    "retype": ["ALTER TABLE late ALTER v TYPE bigint", "INSERT INTO late VALUES (3, 5000000000)"],
    "same_type": ["ALTER TABLE late ALTER v TYPE int USING v + 1"],
    "truncate": ["TRUNCATE late; INSERT INTO late VALUES (2, 3)"],
    "vacuum_full": ["VACUUM FULL late"],
}
SHORT = [("postgres", "retype"), ("clickhouse", "truncate")]
CASES = [(name, rewrite) for name in ("postgres", "clickhouse") for rewrite in REWRITES]


@pytest.mark.parametrize(
    "destination, rewrite",
    [case if case in SHORT else in_full(*case) for case in CASES],
    indirect=["destination"],
)
def test_a_table_is_rewritten_after_the_snapshot_and_before_its_turn(source, pipeline, rewrite):
    source.execute("CREATE TABLE late (id int PRIMARY KEY, v int)")
    source.execute("INSERT INTO late VALUES (1, 1), (2, 2)")
    with source_proxy(pipeline) as proxy:
        run = start_until_midway(pipeline, proxy)
        assert table_statuses(pipeline)["public.late"]["rows_copied"] == 0
        source.execute(*REWRITES[rewrite])
        proxy.release()
        pipeline.wait_until_mirrored(run, "late")
        run.stop()
        pipeline.sync()


@clickhouse_first
def test_edge_values_that_wait_in_the_store_across_a_crash(source, pipeline):
    """Changes made during a copy take a third route, besides the copy and the stream."""
    chosen = samples.with_arrays(samples.COMMON | samples.OTHER_BUILT_IN)
    source.execute(f"CREATE TABLE typed (id int PRIMARY KEY, {samples.columns(chosen)})")
    create_items(source, 20_000)
    source.execute("ANALYZE")
    with destination_proxy(pipeline) as proxy:
        run = start_until_stalled(pipeline, proxy, 200_000, "--copy-workers", "1")
        source.execute(f"INSERT INTO typed {samples.rows(chosen)}", "UPDATE typed SET id = -id")
        wait_until_acknowledged(source, run)  # so the source will not send them again
        assert default_store(pipeline).query("SELECT count(*) > 0 FROM x_spool") == [(1,)]
        run.kill()
        proxy.cut()
        proxy.release()
        pipeline.sync()


@postgres_first
def test_the_pipeline_is_deleted_in_the_middle_of_its_copy(source, pipeline):
    with source_proxy(pipeline) as proxy:
        run = start_until_midway(pipeline, proxy)
        proxy.release()
        proxy.bytes_per_second = 200_000
        pipeline.program.run("delete", pipeline.name, "--yes")
        run.expect_exit(0, timeout=60)
    assert "streaming" not in run.stderr
    wait_until(lambda: not source.query("SELECT FROM pg_replication_slots"), "every slot to go")
    assert source.publications() == listed(pipeline.program) == []


@postgres_first
def test_the_selection_is_changed_in_the_middle_of_the_copy(source, destination, pipeline):
    for table in ("dropped", "added"):
        create_items(source, name=table)
    with source_proxy(pipeline) as proxy:
        start_until_midway(pipeline, proxy, "--tables", "items,dropped").kill()
    pipeline.source_address = None
    for table in ("items", "dropped", "added"):
        change_items(source, table)
    pipeline.once("--tables", "items,added")
    pipeline.assert_mirrored("items", "added")
    published = source.column("SELECT tablename FROM pg_publication_tables ORDER BY 1")
    assert published == ["added", "items"]
    assert_no_leftovers(pipeline, tables=2 + destination.has("dropped"))


@into("postgres")
@pytest.mark.parametrize(
    "kind", ["STORED", pytest.param("VIRTUAL", marks=pytest.mark.postgres_from(18))]
)
def test_a_generated_column_under_full_identity_keeps_the_table_writable(source, pipeline, kind):
    """From 18 on, the server refuses updates if the publication leaves out such a column."""
    create_items(source)
    source.execute(
        f"CREATE TABLE tiles (id int PRIMARY KEY, side int, area int GENERATED ALWAYS AS"
        f" (side * side) {kind}); ALTER TABLE tiles REPLICA IDENTITY FULL;"
        " INSERT INTO tiles VALUES (1, 2), (2, 3)"
    )
    first = pipeline.once()
    source.execute("UPDATE tiles SET side = 5 WHERE id = 1", "DELETE FROM tiles WHERE id = 2")
    pipeline.once()
    if kind == "STORED" or pipeline.destination.has("tiles"):
        pipeline.assert_mirrored()
    else:
        assert "tiles" in lines_with(first, "warning: ")
