"""A destination that stalls, trickles or pushes back slows the stream, and does no more."""

import os

import pytest

from faults.probes import (
    is_clickhouse,
    log_head,
    postgres_first,
    sender,
    slot_position,
    wait_for_status_messages,
    wait_until_acknowledged,
)
from kit.faults import destination_proxy
from kit.items import add_items, change_items, create_items
from kit.marks import into, into_servers
from kit.reports import lines_with
from support.memory import LIMIT_MIB


def set_sender_timeout(source, seconds):
    source.execute(f"ALTER DATABASE {source.name} SET wal_sender_timeout = '{seconds}s'")


def count_items(destination):
    return destination.query(f"SELECT count(*) FROM {destination.current('items')}")[0][0]


@pytest.mark.unsanitized
@postgres_first
def test_a_stall_of_five_sender_timeouts_in_a_large_transaction(source, pipeline, size):
    timeout, rows = size(1, 12), size(3000, 50_000)
    set_sender_timeout(source, timeout)
    create_items(source, 0)
    with destination_proxy(pipeline) as proxy, pipeline.streaming() as run:
        pid, _ = run.wait_for(lambda: sender(source), "the stream to open")
        descriptors = len(os.listdir(f"/proc/{run.process.pid}/fd"))
        proxy.allowance = 0
        source.execute(f"INSERT INTO items SELECT generate_series(1, {rows}), repeat('x', 40000)")
        committed = log_head(source)
        run.wait_for(proxy.stalled.is_set, "a write to the destination")

        wait_for_status_messages(source, run, seconds=5 * timeout)
        assert slot_position(source) < committed
        assert pipeline.status()["lag_seconds"] >= 3 * timeout
        assert len(os.listdir(f"/proc/{run.process.pid}/fd")) <= descriptors + 4
        assert sender(source)[0] == pid

        proxy.release()
        wait_until_acknowledged(source, run)
        assert count_items(pipeline.destination) == rows
        # ClickHouse hangs up on a request that is a minute late, and a retry opens a new stream.
        retries = lines_with(run, "trying again").splitlines()
        assert all(is_clickhouse(pipeline) and "the destination" in line for line in retries)
        assert retries or sender(source)[0] == pid
        assert int(run.kernel_status("VmHWM").split()[0]) < LIMIT_MIB * 1024


@pytest.mark.full
@into_servers
def test_a_write_that_trickles_for_longer_than_the_sender_timeout(source, pipeline):
    set_sender_timeout(source, 2)
    create_items(source, 0)
    with destination_proxy(pipeline) as proxy, pipeline.streaming() as run:
        proxy.bytes_per_second = 150_000
        add_items(source, 8000)  # three seconds' worth or more, even when compressed
        wait_until_acknowledged(source, run)
        pipeline.assert_mirrored()
        assert "trying again" not in run.stderr


@into("clickhouse")
def test_too_many_parts_is_waited_out(source, destination, pipeline):
    create_items(source)
    with pipeline.streaming() as run:
        destination.query("ALTER TABLE public_items MODIFY SETTING parts_to_throw_insert = 1")
        change_items(source)
        committed = log_head(source)
        assert "parts" in str(pipeline.wait_for_state(run, "retrying")["last_error"])
        assert slot_position(source) < committed
        destination.query("ALTER TABLE public_items RESET SETTING parts_to_throw_insert")
        pipeline.wait_until_mirrored(run)
