"""The source's history is no longer the one that was delivered."""

from contextlib import suppress
from dataclasses import replace

import psycopg2.errors
import pytest

from faults.probes import (
    SLOT,
    clickhouse_first,
    default_store,
    generations,
    in_full,
    log_head,
    wait_until_acknowledged,
    wait_until_released,
)
from kit.faults import source_proxy, unreachable
from kit.items import add_items, change_items, create_items
from kit.marks import into_servers
from kit.reports import lines_with
from kit.workloads import write_noise
from support.postgres import TEST_SETTINGS, PostgresServer, Standby


@pytest.fixture
def source(postgres_programs):
    """A server for this test alone, since it may not survive."""
    with PostgresServer(postgres_programs, **TEST_SETTINGS) as server:
        create_items(server.admin)
        server.admin.execute("CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL")
        yield server.admin


def write_what_will_be_lost(source):
    """Far enough on in the log that these versions beat those of the history that follows."""
    write_noise(source.server.admin, 2)
    add_items(source, 5)
    source.execute(
        "UPDATE items SET label = 'lost' WHERE id < 5; DELETE FROM items WHERE id = 7;"
        " INSERT INTO bag VALUES (1)"
    )


def write_another_history(source, past=0):
    source.execute("UPDATE items SET label = 'kept' WHERE id = 2; INSERT INTO bag VALUES (2)")
    while log_head(source) <= past:
        write_noise(source, 1)


def assert_copied_again(pipeline, run, copies):
    pipeline.wait_until_mirrored(run)
    assert "again" in lines_with(run, "warning: copying")
    now = generations(default_store(pipeline))
    assert all(now[table] > copies[table] for table in copies)
    # The stream, too, must beat the rows of the old history.
    pipeline.source.execute("UPDATE items SET n = 9")
    pipeline.wait_until_mirrored(run)


def fail_over(pipeline, proxy, standby):
    standby.promote()
    proxy.server_port = standby.port
    pipeline.source = replace(pipeline.source, server=standby, port=standby.port)


@clickhouse_first
@pytest.mark.parametrize("log", [in_full("behind"), "overtaken"])
def test_a_restore_from_a_file_level_backup(source, pipeline, log):
    """The backup has the slot and the server's identity, so neither gives it away."""
    pipeline.once()
    copies = generations(default_store(pipeline))
    source.server.back_up()
    write_what_will_be_lost(source)
    pipeline.once()
    old_head = log_head(source)

    source.server.restore()
    assert source.slots() == [SLOT]
    write_another_history(source, past=old_head if log == "overtaken" else 0)
    run = pipeline.start()
    assert_copied_again(pipeline, run, copies)
    run.stop()


@clickhouse_first
@pytest.mark.parametrize("slot", ["kept", in_full("missing")])
def test_a_lagging_standby_is_promoted(source, pipeline, slot):
    with source_proxy(pipeline) as proxy:
        pipeline.once()
        copies = generations(default_store(pipeline))
        with Standby(source.server) as standby, pipeline.streaming() as run:
            with standby.down():
                write_what_will_be_lost(source)
                pipeline.wait_until_mirrored(run)
                wait_until_acknowledged(source, run)
                old_head = log_head(source)
                source.server.stop(crash=True)
            with unreachable(proxy):
                fail_over(pipeline, proxy, standby)
                if slot == "missing":
                    pipeline.source.drop_slots()
                assert pipeline.source.slots() == ([SLOT] if slot == "kept" else [])
                write_another_history(pipeline.source, past=old_head)
            assert_copied_again(pipeline, run, copies)


def synchronise_slot(source, standby, run):
    def synchronised():
        source.execute("SELECT pg_log_standby_snapshot()")
        standby.catch_up()
        # It fails if the slot has meanwhile moved past what the standby has received.
        with suppress(psycopg2.errors.ObjectNotInPrerequisiteState):
            standby.admin.execute("SELECT pg_sync_replication_slots()")
        return standby.admin.slots() == [SLOT]

    run.wait_for(synchronised, "the standby to have the slot", interval=0.2)


@pytest.mark.postgres_from(17)
@into_servers
def test_a_failover_slot_carries_on_without_a_copy(source, pipeline):
    with Standby(source.server) as standby, source_proxy(pipeline) as proxy:
        with pipeline.streaming() as run:
            copies = generations(default_store(pipeline))
            synchronise_slot(source, standby, run)
            # The standby's slot is behind these, so they are sent twice.
            source.execute("INSERT INTO bag VALUES (1)")
            pipeline.wait_until_mirrored(run)
            with unreachable(proxy):
                change_items(source)
                source.server.stop()
                fail_over(pipeline, proxy, standby)
                write_another_history(pipeline.source)
            pipeline.wait_until_mirrored(run)
        pipeline.sync()
    assert generations(default_store(pipeline)) == copies


@pytest.mark.postgres_from(17)
@into_servers
def test_a_failover_slot_on_a_standby_that_lost_commits(source, pipeline):
    with Standby(source.server) as standby, source_proxy(pipeline) as proxy:
        with pipeline.streaming() as run:
            copies = generations(default_store(pipeline))
            synchronise_slot(source, standby, run)
            with standby.down():
                write_what_will_be_lost(source)
                pipeline.wait_until_mirrored(run)
                old_head = log_head(source)
                source.server.stop(crash=True)
            with unreachable(proxy):
                fail_over(pipeline, proxy, standby)
                write_another_history(pipeline.source, past=old_head)
            assert_copied_again(pipeline, run, copies)


@clickhouse_first
def test_the_slot_is_advanced_or_made_anew_by_hand(source, pipeline):
    pipeline.once()
    for meddling in (
        [f"SELECT pg_replication_slot_advance('{SLOT}', pg_current_wal_lsn())"],
        [
            f"SELECT pg_drop_replication_slot('{SLOT}')",
            f"SELECT pg_create_logical_replication_slot('{SLOT}', 'pgoutput')",
        ],
    ):
        change_items(source)
        wait_until_released(source)
        source.execute(*meddling)
        assert "slot" in lines_with(pipeline.sync(), "warning: copying")
