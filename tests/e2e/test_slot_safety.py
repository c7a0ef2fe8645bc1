"""A pipeline never makes the source keep more log than its limit."""

import time
from contextlib import contextmanager
from datetime import timedelta

import pytest

from faults.probes import wait_for_status_messages, wait_until_acknowledged
from kit.faults import destination_proxy
from kit.items import change_items, create_items
from kit.marks import into
from kit.reports import assert_explained, copied_since, generations, lines_with
from kit.sources import MIB, server_setting, wait_for_idle_slots, write_log
from support.waiting import wait_until

LIMIT = ("--slot-limit", "8MB")


@pytest.fixture(autouse=True)
def items(source):
    create_items(source)


@contextmanager
def stalled(pipeline, proxy, run):
    """The destination takes connections, and answers nothing. A change is waiting for it."""
    proxy.allowance = 0
    change_items(pipeline.source)
    run.wait_for(proxy.stalled.is_set, "a write to the destination")
    yield
    proxy.cut()
    proxy.release()


def overrun(pipeline, run):
    """Passes the limit in two steps, which bring a warning and then the end of the slot."""
    source = pipeline.source
    assert "limit" not in lines_with(run, "warning: ")
    write_log(source, 5)
    run.wait_for(lambda: "limit" in lines_with(run, "warning: "), "the warning")
    run.wait_for(lambda: "limit" in " ".join(pipeline.status()["warnings"]), "it in status", 0.2)
    status = pipeline.status()
    assert 4 * MIB < status["retained_bytes"] < 8 * MIB
    assert source.slots() and status["resets"] == 0

    write_log(source, 5)
    run.wait_for(lambda: not source.slots(), "the slot to be dropped")
    run.wait_for(lambda: pipeline.status()["resets"], "the reset in status", 0.2)
    change_items(source)


def force_reset(pipeline, proxy, run):
    pipeline.wait_until_mirrored(run)
    pipeline.wait_for_state(run, "streaming")
    with stalled(pipeline, proxy, run):
        began = time.monotonic()
        write_log(pipeline.source, 10)
        wait_until(lambda: not pipeline.source.slots(), "the slot to be dropped")
        assert time.monotonic() - began > 3, "this slot was not given its own time to catch up"


@contextmanager
def log_pinned(pipeline, run):
    """An open transaction retains more than the limit, though all of that is acknowledged.

    Gives a moment by which the limit was not yet passed.
    """
    source = pipeline.source
    with source.session() as cursor:
        cursor.execute("BEGIN; INSERT INTO items VALUES (-1)")
        for _ in range(2):
            under_the_limit = time.monotonic()
            write_log(source, 5)
            wait_until_acknowledged(source, run)
        run.wait_for(lambda: pipeline.status()["retained_bytes"] > 8 * MIB, "it in status", 0.2)
        yield under_the_limit
        cursor.execute("COMMIT")


def assert_reset_once(pipeline, before, reason):
    status = pipeline.status()
    assert status["resets"] == 1 and reason in status["last_reset"]
    assert status["last_reset"] in pipeline.command("status").stdout
    assert copied_since(pipeline, before) == {"items"}
    assert pipeline.source.slots() == ["zb_pipeline_mirror"]


@into("sqlite")
def test_where_the_limit_comes_from(source, pipeline):
    def limit(*flags):
        with pipeline.streaming(*flags) as run:
            return run.wait_for(lambda: pipeline.status()["slot_limit_bytes"], "the limit", 0.2)

    assert limit() == 10 * 1024 * MIB
    with server_setting(source, "max_slot_wal_keep_size", "3GB"):
        assert limit() == 3 * 1024 * MIB
        assert limit("--volume-size", "50GiB") == 5 * 1024 * MIB
        assert limit("--volume-size", "50GiB", "--slot-limit", "700MB") == 700 * MIB


@pytest.mark.threads
@into("postgres")
def test_the_limit_holds_while_the_destination_is_down(source, destination, pipeline):
    run = pipeline.start(*LIMIT)
    pipeline.wait_for_state(run, "streaming")
    before = generations(pipeline)
    with destination.server.down():
        change_items(source)
        pipeline.wait_for_state(run, "retrying")
        overrun(pipeline, run)
        run.stop()
        run = pipeline.start(*LIMIT)
        pipeline.wait_for_state(run, "retrying")
        assert source.slots() == [], "a slot was made that nothing can drain"
    pipeline.wait_until_mirrored(run)
    run.stop()
    assert_reset_once(pipeline, before, "limit")


@pytest.mark.threads
@into("clickhouse", when_full=["postgres"])
def test_the_limit_holds_while_the_destination_is_stalled(source, pipeline):
    with destination_proxy(pipeline) as proxy, pipeline.streaming(*LIMIT) as run:
        before = generations(pipeline)
        with stalled(pipeline, proxy, run):
            overrun(pipeline, run)
            assert source.slots() == []
        pipeline.wait_until_mirrored(run)
    assert_reset_once(pipeline, before, "limit")


@into("sqlite")
def test_a_slot_that_is_over_the_limit_at_the_start_is_reset(source, pipeline):
    pipeline.once(*LIMIT)
    before = generations(pipeline)
    change_items(source)
    write_log(source, 10)
    assert "limit" in lines_with(pipeline.sync(*LIMIT), "warning: ")
    assert_reset_once(pipeline, before, "limit")


@into("sqlite")
def test_acknowledged_log_may_be_over_the_limit_for_a_while(source, pipeline):
    with pipeline.streaming(*LIMIT) as run:
        before = generations(pipeline)
        with log_pinned(pipeline, run):
            wait_for_status_messages(source, run, seconds=6)  # undelivered log gets four
        pipeline.wait_until_mirrored(run)
    assert pipeline.status()["resets"] == 0
    assert copied_since(pipeline, before) == set()


@pytest.mark.full
@into("sqlite")
def test_acknowledged_log_that_stays_over_the_limit_for_45_seconds_is_reset(source, pipeline):
    with pipeline.streaming(*LIMIT) as run:
        before = generations(pipeline)
        with log_pinned(pipeline, run) as began:
            run.wait_for(lambda: "was reset" in run.stderr, "the reset")
            assert time.monotonic() - began >= 45
        pipeline.wait_until_mirrored(run)
    assert_reset_once(pipeline, before, "limit")


@into("sqlite")
def test_a_slot_that_the_server_gave_up_is_reset(source, pipeline):
    def lost():
        write_log(source, 1)
        source.execute("SELECT pg_switch_wal()", "CHECKPOINT")
        return source.value("SELECT wal_status = 'lost' FROM pg_replication_slots")

    pipeline.once()
    before = generations(pipeline)
    change_items(source)
    wait_for_idle_slots(source)
    with server_setting(source, "max_slot_wal_keep_size", "1MB"):
        assert any(lost() for _ in range(5))
    assert "slot" in lines_with(pipeline.sync(), "warning: ")
    assert_reset_once(pipeline, before, "slot")


@pytest.mark.threads
@into("postgres")
def test_the_third_reset_in_a_row_ends_the_pipeline(source, pipeline):
    with destination_proxy(pipeline) as proxy:
        run = pipeline.start(*LIMIT)
        for _ in range(3):
            force_reset(pipeline, proxy, run)
        assert_explained(run.expect_exit(1, timeout=60), "limit")
        status = pipeline.status()
        assert (status["state"], status["resets"], source.slots()) == ("failed", 3, [])
        pipeline.sync("--slot-limit", "1GB")


@pytest.mark.full
@into("postgres")
def test_a_healthy_minute_forgives_the_resets_before_it_and_no_later_one(source, pipeline):
    with destination_proxy(pipeline) as proxy:
        run = pipeline.start(*LIMIT)
        for _ in range(2):
            force_reset(pipeline, proxy, run)
        pipeline.wait_until_mirrored(run)
        pipeline.wait_for_state(run, "streaming")
        wait_for_status_messages(source, run, seconds=60)
        for _ in range(3):
            force_reset(pipeline, proxy, run)
        assert_explained(run.expect_exit(1, timeout=60), "limit")
    status = pipeline.status()
    assert (status["state"], status["resets"], source.slots()) == ("failed", 5, [])


@into("sqlite", "clickhouse")
def test_idle_tables_do_not_pin_the_log(source, pipeline):
    passed = "SELECT least(confirmed_flush_lsn, restart_lsn) >= %s FROM pg_replication_slots"

    def released():
        # The server moves restart_lsn only to a record of its running transactions.
        source.execute("CHECKPOINT")
        return source.value(passed, end)

    with pipeline.streaming("--tables", "items") as run:
        source.execute("CREATE TABLE noise AS SELECT generate_series(1, 20000) AS n")
        end = source.value("SELECT pg_current_wal_lsn()")
        run.wait_for(released, "the slot to pass the other table's writes", interval=0.3)
    assert pipeline.status()["resets"] == 0
    assert source.column("SELECT relname FROM pg_stat_user_tables ORDER BY 1") == ["items", "noise"]


@pytest.mark.threads
@into("postgres")
def test_a_stalled_destination_does_not_trip_the_sender_timeout(source, pipeline):
    sender = "SELECT pid FROM pg_stat_replication"
    replied = "SELECT FROM pg_stat_replication WHERE pid = %s AND reply_time > %s"
    with server_setting(source, "wal_sender_timeout", "2s"), destination_proxy(pipeline) as proxy:
        with pipeline.streaming() as run:
            pid = source.value(sender)
            proxy.allowance = 0
            # 64 MB is more than the program and the sockets hold, so it has to stop reading.
            source.execute(
                "INSERT INTO items SELECT g, repeat('x', 100000) FROM generate_series(101, 740) g"
            )
            run.wait_for(proxy.stalled.is_set, "a write to the destination")
            later = source.value("SELECT now()") + timedelta(seconds=5)
            run.wait_for(lambda: source.query(replied, pid, later), "replies to go on", 0.2)
            source.execute("DELETE FROM items WHERE id > 101")
            proxy.release()
            end = source.value("SELECT pg_current_wal_lsn()")
            confirmed = "SELECT confirmed_flush_lsn >= %s FROM pg_replication_slots"
            run.wait_for(lambda: source.value(confirmed, end), "the backlog to be delivered", 0.2)
            assert source.value(sender) == pid
    pipeline.assert_mirrored()
