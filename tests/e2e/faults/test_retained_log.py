"""The source keeps little log for a pipeline, and a pipeline that loses its log recovers."""

import pytest

from faults.audit import Audit
from faults.probes import (
    SLOT,
    default_store,
    generations,
    log_head,
    postgres_first,
    slot_position,
    wait_until_acknowledged,
    wait_until_released,
)
from kit.faults import crash_at, destination_proxy, start_until_stalled, unreachable
from kit.items import change_items, create_items
from kit.marks import into, into_servers
from kit.workloads import write_noise


def wait_until_log_is_released(source, run):
    """The server moves a slot's oldest position only at the records that a checkpoint writes."""
    head = log_head(source)

    def released():
        source.execute("CHECKPOINT")
        return slot_position(source, "restart_lsn") >= head

    run.wait_for(released, "the slot to let go of the log", interval=0.3)
    assert slot_position(source) >= head


@into("postgres")
def test_idle_tables_pin_no_log_while_others_are_busy(source, pipeline, size):
    create_items(source)
    with pipeline.streaming("--tables", "items") as run:
        for database in (source, source.server.admin):
            write_noise(database, size(16, 1000))
        wait_until_log_is_released(source, run)
        run.wait_for(lambda: pipeline.status()["lag_seconds"] < 1, "the lag to read near zero")
    assert source.column("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == ["items"]


@postgres_first
def test_a_copy_outlasts_more_log_than_the_server_may_keep(source, pipeline):
    create_items(source, 20_000)
    with (
        source.server.configured("max_slot_wal_keep_size", "48MB"),
        destination_proxy(pipeline) as proxy,
    ):
        run = start_until_stalled(pipeline, proxy, allowance=200_000)
        began = log_head(source)
        while log_head(source) - began < 64 << 20:
            change_items(source)
            source.execute("SELECT pg_switch_wal()", "CHECKPOINT")  # up to 16 MB further on
            wait_until_acknowledged(source, run)
        assert pipeline.status()["state"] == "copying"
        proxy.release()
        pipeline.wait_until_mirrored(run)
        run.stop()
    assert generations(default_store(pipeline)) == {"items": 1}


@pytest.mark.full
@into_servers
def test_the_destination_is_down_until_the_slot_is_given_up(source, pipeline, rng):
    with destination_proxy(pipeline) as proxy:
        audit = Audit(pipeline, rng)
        with audit.load(), pipeline.streaming("--slot-limit", "24MB") as run:
            with unreachable(proxy):
                source.execute("DELETE FROM docs WHERE id > 100")
                write_noise(source.server.admin, 25)
                run.wait_for(lambda: not source.slots(), "the slot to be dropped")
                source.execute("DELETE FROM docs WHERE id > 50")
            audit.barrier(run)
            assert pipeline.wait_for_state(run, "streaming")["last_reset"]
        audit.conclude(copied_again=True)


@pytest.mark.fault_points
@postgres_first
def test_the_server_takes_the_log_away_and_the_recovery_crashes(source, pipeline):
    create_items(source)
    pipeline.once()
    wait_until_released(source)
    change_items(source)
    status = "SELECT wal_status FROM pg_replication_slots WHERE slot_name = %s"
    with source.server.configured("max_slot_wal_keep_size", "1MB"):
        while source.value(status, SLOT) != "lost":
            source.execute("SELECT pg_switch_wal()", "CHECKPOINT")
    crash_at(pipeline, "before_slot_drop")
    change_items(source)
    pipeline.sync()
    assert source.value(status, SLOT) == "reserved"
    assert "log" in pipeline.status()["last_reset"]


@pytest.mark.full
@into_servers
def test_a_pause_under_load_with_a_kill_in_it(source, pipeline, rng):
    audit = Audit(pipeline, rng)
    with audit.load():
        run = pipeline.start()
        audit.barrier(run)
        pipeline.program.run("pause", pipeline.name)
        assert source.slots() == []
        run.kill()
        source.execute("DELETE FROM docs WHERE id > 50")
        pipeline.program.run("resume", pipeline.name)
        with pipeline.streaming() as run:
            audit.barrier(run)
    audit.conclude(copied_again=True)
