"""A large backlog is pulled through SQL, and the stream takes over near the head of the log."""

import signal
import sqlite3
from contextlib import closing, suppress

import pytest

from faults.audit import Audit
from faults.probes import (
    SLOT,
    assert_no_leftovers,
    default_store,
    expire_lease,
    generations,
    log_head,
    postgres_first,
    slot_position,
    wait_until_acknowledged,
    wait_until_released,
)
from faults.trial import thaw_deposed
from kit.faults import crash_at, freeze_at
from kit.items import add_items, change_items, create_items
from kit.marks import into, into_servers
from kit.reports import lines_with
from support.waiting import wait_until

SEGMENT_MIB = 16


def lengthen_log(source, mib):
    """Cheaply, by leaving the rest of each segment empty."""
    for _ in range(mib // SEGMENT_MIB + 1):
        source.execute("SELECT pg_logical_emit_message(true, 'filler', '')")
        source.execute("SELECT pg_switch_wal()")


def fall_behind(source, stretches=3):
    for _ in range(stretches):
        change_items(source)
        lengthen_log(source, SEGMENT_MIB)
    change_items(source)


def copies_of_the_slot(source):
    return source.column("SELECT slot_name FROM pg_replication_slots WHERE slot_name ^@ 'zb_pull_'")


def freeze_in_a_pull(pipeline):
    """Again if another thread froze with the store locked, since nobody could take over then."""
    while True:
        run = freeze_at(pipeline, "after_pull")
        with closing(sqlite3.connect(default_store(pipeline).path, timeout=0)) as store:
            with suppress(sqlite3.OperationalError):
                store.execute("BEGIN IMMEDIATE")
                return run
        run.kill()
        wait_until(lambda: not copies_of_the_slot(pipeline.source), "the slot's copy to go")
        fall_behind(pipeline.source, 1)


def assert_caught_up_without_a_copy(pipeline):
    head = log_head(pipeline.source)
    pipeline.sync()
    assert generations(default_store(pipeline)) == {"items": 1}
    assert_no_leftovers(pipeline, tables=1)
    wait_until(lambda: slot_position(pipeline.source) >= head, "the slot to follow")


@pytest.fixture
def behind(source, pipeline):
    create_items(source, 100)
    pipeline.once()
    fall_behind(source)


@pytest.mark.fault_points
@into_servers
def test_kills_in_a_pull_and_at_the_switch_lose_and_repeat_nothing(source, pipeline, rng):
    audit = Audit(pipeline, rng)
    points = [("after_pull", 1), ("after_pull", 2), ("before_hand_back", 1), ("after_hand_back", 1)]
    with audit.load():
        for point, visit in [*points, ("after_commit", 1), ("before_acknowledge", 1)]:
            lengthen_log(source, 3 * SEGMENT_MIB)
            crash_at(pipeline, point, visit=visit)
            audit.inspect()
        run = pipeline.start()
        audit.barrier(run)
    run.stop()
    audit.conclude()
    wait_until(lambda: not copies_of_the_slot(source), "the slot's copies to go")


@pytest.mark.fault_points
@postgres_first
def test_a_transaction_that_is_open_across_the_switch_arrives_whole(source, pipeline):
    create_items(source)
    pipeline.once()
    with source.session() as long:
        long.execute("BEGIN; INSERT INTO items VALUES (-1, 'before')")
        fall_behind(source)
        run = freeze_at(pipeline, "before_hand_back")
        long.execute("INSERT INTO items VALUES (-2, 'after'); COMMIT")
    run.process.send_signal(signal.SIGCONT)
    wait_until_acknowledged(source, run)
    pipeline.assert_mirrored()
    assert not lines_with(run, "trying again")
    assert not copies_of_the_slot(source)


@pytest.mark.fault_points
@into("postgres")
def test_a_slot_that_is_moved_during_a_pull_leads_to_a_copy(source, pipeline, behind):
    run = freeze_at(pipeline, "before_hand_back")
    change_items(source)
    source.query("SELECT pg_replication_slot_advance(%s, pg_current_wal_lsn())", SLOT)
    run.process.send_signal(signal.SIGCONT)
    pipeline.wait_until_mirrored(run)
    assert lines_with(run, "moved")


@pytest.mark.fault_points
@into("postgres")
def test_a_successor_ends_the_pull_of_a_frozen_owner(source, pipeline, behind):
    old = freeze_in_a_pull(pipeline)
    [its_copy] = copies_of_the_slot(source)
    expire_lease(default_store(pipeline))
    with pipeline.streaming() as run:
        wait_until_acknowledged(source, run)
        assert its_copy not in copies_of_the_slot(source)
        thaw_deposed(old)
        change_items(source)
        pipeline.wait_until_mirrored(run)


@pytest.mark.fault_points
@into("postgres")
def test_after_a_broken_pull_the_backlog_is_streamed(source, pipeline, behind):
    run = freeze_at(pipeline, "after_pull")
    pulling = "FROM pg_stat_activity WHERE query ~ '^COPY.*binary_changes'"
    assert source.column(f"SELECT pg_terminate_backend(pid, 9000) {pulling}") == [True]
    run.process.send_signal(signal.SIGCONT)
    wait_until_acknowledged(source, run)
    run.stop()
    assert_caught_up_without_a_copy(pipeline)


@into("postgres")
def test_an_answer_that_the_source_refuses_is_streamed(source, pipeline):
    create_items(source)
    pipeline.once()
    add_items(source, 50_000)
    fall_behind(source, 1)
    source.execute(f"ALTER DATABASE {source.name} SET temp_file_limit = '1MB'")
    assert not lines_with(pipeline.once(), "trying again")
    spilt = "SELECT temp_files FROM pg_stat_database WHERE datname = current_database()"
    wait_until(lambda: source.value(spilt), "the server to count the answer's file")
    assert_caught_up_without_a_copy(pipeline)


@pytest.mark.fault_points
@into("postgres")
def test_it_can_be_turned_off(source, pipeline, behind):
    pipeline.program.env["TAILRACE_CRASH_AT"] = "before_hand_back:1"
    pipeline.sync("--backlog", "stream")
    del pipeline.program.env["TAILRACE_CRASH_AT"]
    assert_caught_up_without_a_copy(pipeline)


@pytest.mark.fault_points
@into("postgres")
def test_the_last_free_slot_is_left_to_others(source, pipeline, behind):
    wait_until_released(source)
    most = int(source.value("SHOW max_replication_slots"))
    for number in range(most - 1 - source.value("SELECT count(*) FROM pg_replication_slots")):
        source.query("SELECT pg_copy_logical_replication_slot(%s, %s)", SLOT, f"other{number}")
    pipeline.program.env["TAILRACE_CRASH_AT"] = "before_hand_back:1"
    pipeline.sync()


@pytest.mark.threads
@into("postgres")
def test_a_backlog_of_many_answers_with_a_new_column_in_it(source, pipeline, behind):
    source.execute("ALTER TABLE items ADD COLUMN extra int", "UPDATE items SET extra = id")
    fall_behind(source, 6)
    assert_caught_up_without_a_copy(pipeline)
