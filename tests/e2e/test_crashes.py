"""kill -9 is an ordinary way to stop: the same command resumes, and nothing is lost or doubled."""

import pytest

from kit import workloads
from kit.faults import (
    destination_proxy,
    kill_after_bytes,
    kill_at_random,
    progress_forgotten,
    source_proxy,
)
from kit.items import add_items, change_items, create_items
from kit.marks import into, into_all_four, into_servers, needs_shared


@needs_shared
def test_chinook_under_load(source, pipeline, rng, size):
    workloads.load_chinook(source)
    with source_proxy(pipeline) as proxy:
        with workloads.random_writers(source, rng, workloads.CHINOOK_STATEMENTS):
            kill_after_bytes(pipeline, proxy, rng.randint(150_000, 450_000))
            kill_at_random(pipeline, rng, size(4, 30))
        pipeline.sync()
    assert len(pipeline.destination.data_tables()) == 11


@pytest.mark.threads
def test_pgbench_under_load(source, pipeline, rng, size):
    workloads.load_pgbench(source, scale=size(1, 10))
    with source_proxy(pipeline) as proxy:
        with workloads.pgbench_load(source, rng):
            kill_after_bytes(pipeline, proxy, rng.randint(1_000_000, 9_000_000))
            kill_at_random(pipeline, rng, size(4, 30))
        pipeline.sync()
    assert source.value("SELECT count(*) FROM pgbench_history") > 0


@pytest.mark.threads
def test_a_mixed_workload(source, pipeline, rng, size):
    source.execute(workloads.MIXED_TABLES)
    with workloads.random_writers(source, rng, workloads.MIXED_STATEMENTS):
        kill_at_random(pipeline, rng, size(8, 60))
    pipeline.sync()
    assert source.slots() == source.publications() == ["zb_pipeline_mirror"]


def test_rows_deleted_after_an_abandoned_copy_do_not_linger(source, destination, pipeline):
    create_items(source, 10, "early")
    create_items(source, 60_000)
    with source_proxy(pipeline) as proxy:
        kill_after_bytes(pipeline, proxy, allowance=4_500_000)
        source.execute("DELETE FROM items WHERE id % 10 <> 0; DELETE FROM early WHERE id < 5")
        pipeline.sync()
    assert len(destination.data_tables()) == 2


@into("sqlite")
def test_a_kill_while_the_slot_is_being_created(source, pipeline):
    create_items(source)
    with source.session() as blocker:
        # Creating a slot waits for every transaction that has written.
        blocker.execute("BEGIN; INSERT INTO items VALUES (100, 'open across the start')")
        run = pipeline.start()
        run.wait_for(lambda: source.query("SELECT FROM pg_replication_slots"), "the slot")
        run.kill()
        run = pipeline.start("--once")
        blocker.execute("COMMIT")
    run.expect_exit(0)
    pipeline.sync()
    assert source.slots() == source.publications() == ["zb_pipeline_mirror"]


@into_servers
def test_nothing_is_acknowledged_before_the_destination_has_it(source, pipeline):
    create_items(source)
    with destination_proxy(pipeline) as proxy:
        run = pipeline.start()
        pipeline.wait_until_mirrored(run)
        pipeline.wait_for_state(run, "streaming")
        proxy.allowance = 0
        add_items(source, 1)
        committed = source.value("SELECT pg_current_wal_lsn()")
        run.wait_for(proxy.stalled.is_set, "a write to the destination")

        last_reply = "SELECT max(reply_time) FROM pg_stat_replication"
        before = source.value(last_reply)
        run.wait_for(lambda: source.value(last_reply) != before, "a status message to the source")
        behind = "SELECT confirmed_flush_lsn < %s FROM pg_replication_slots WHERE NOT temporary"
        assert source.value(behind, committed)

        run.kill()
        proxy.cut()
        proxy.release()
        pipeline.sync()


@into_all_four
def test_a_replay_changes_nothing(source, pipeline):
    create_items(source)
    source.execute("CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL")
    pipeline.once()
    with progress_forgotten(pipeline):
        change_items(source)
        source.execute(
            "UPDATE items SET id = -id WHERE id = 5",
            "INSERT INTO bag VALUES (1), (1), (1), (2)",
            "DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag)",
        )
        pipeline.sync()
    source.execute("INSERT INTO bag VALUES (1)")
    pipeline.sync()
