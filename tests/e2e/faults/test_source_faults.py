"""The source restarts, or the link to it dies, and the stream goes on from where it was."""

import time

import pytest

from faults.probes import (
    clickhouse_first,
    default_store,
    generations,
    in_full,
    postgres_first,
    sender,
    slot_position,
    wait_until_acknowledged,
)
from faults.trial import Trial, trial
from kit.faults import destination_proxy, source_proxy
from kit.items import change_items, create_items


@pytest.mark.threads
@postgres_first
def test_the_sender_is_ended_and_the_source_restarts_under_load(pipeline, rng):
    with trial(pipeline, rng) as running:
        for fault in (Trial.end_the_sender, Trial.restart_the_source, Trial.crash_the_source):
            running.deal(fault)


@clickhouse_first
def test_a_crash_moves_the_slot_back_in_the_middle_of_a_transaction(source, pipeline):
    source.execute("CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL")
    fill = "INSERT INTO bag SELECT generate_series(1, {})".format
    with source_proxy(pipeline) as proxy, pipeline.streaming() as run:
        copies = generations(default_store(pipeline))
        source.execute(fill(3))
        wait_until_acknowledged(source, run)
        acknowledged = slot_position(source)

        proxy.allowance = 300_000
        source.execute(fill(20_000))
        run.wait_for(proxy.stalled.is_set, "half of the transaction")
        proxy.refusing = True
        with source.session() as unfinished:
            unfinished.execute(f"BEGIN; {fill(1000)}")
            with source.server.down(crash=True):
                proxy.cut()
        # The server saves a slot only now and then, so it nearly always has.
        print(f"the slot moved back by {acknowledged - slot_position(source)} bytes")
        proxy.release()
        proxy.refusing = False
        pipeline.wait_until_mirrored(run)
    assert generations(default_store(pipeline)) == copies


@postgres_first
def test_a_link_that_dies_without_a_word_is_replaced(source, pipeline):
    create_items(source)
    source.execute(f"ALTER DATABASE {source.name} SET wal_sender_timeout = '4s'")
    with source_proxy(pipeline) as proxy, pipeline.streaming() as run:
        run.wait_for(lambda: sender(source), "the stream to open")
        proxy.silence()
        change_items(source)
        pipeline.wait_until_mirrored(run)
        assert "trying again" in run.stderr


@postgres_first
@pytest.mark.parametrize("rows", [in_full(1), 300_000], ids=["one_row", "backlog"])
def test_a_stalled_destination_does_not_hold_up_a_shutdown(source, destination, pipeline, rows):
    """The server waits for its senders, and they for the client to confirm or to hang up."""
    source.execute("CREATE TABLE items (id int PRIMARY KEY)")
    with destination_proxy(pipeline) as proxy, pipeline.streaming() as run:
        proxy.allowance = 0
        source.execute(f"INSERT INTO items SELECT generate_series(1, {rows})")
        run.wait_for(proxy.stalled.is_set, "a write to the destination")
        began = time.monotonic()
        with source.server.down():
            assert time.monotonic() - began < 20
        proxy.release()
        count = f"SELECT count(*) FROM {destination.current('items')}"
        run.wait_for(lambda: destination.query(count) == [(rows,)], "every row", interval=0.2)
