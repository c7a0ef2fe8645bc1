"""Writes of which the program cannot know whether, or when, they took effect."""

import pytest

from faults.probes import committing_bytes, default_store, generations, postgres_first
from faults.trial import Trial, trial
from kit.faults import destination_proxy
from kit.items import add_items, change_items, create_items
from kit.marks import into
from kit.reports import lines_with


@pytest.mark.threads
@postgres_first
def test_a_reply_is_lost_and_a_write_arrives_after_its_retry(pipeline, rng):
    with trial(pipeline, rng) as running:
        running.deal(Trial.swallow_a_reply)
        running.deal(Trial.deliver_a_write_late)


@into("clickhouse")
def test_a_late_insert_and_a_late_truncate_undo_nothing(source, pipeline):
    create_items(source)
    with destination_proxy(pipeline) as proxy:
        pipeline.once()
        insert, truncate = proxy.delay(committing_bytes(pipeline)), proxy.delay(b"'truncate'")
        add_items(source, 10)
        source.execute("TRUNCATE items; INSERT INTO items VALUES (1, 'new'), (11, 'new')")
        pipeline.sync()
        assert insert.sprung.is_set() and truncate.sprung.is_set()
        for _ in range(2):
            assert proxy.deliver_late().startswith(b"HTTP/1.1 200")
            pipeline.assert_mirrored()


@into("clickhouse")
def test_a_keyless_row_whose_reply_is_lost_arrives_once(source, pipeline):
    source.execute("CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL")
    remove_one = "DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag)"
    with destination_proxy(pipeline) as proxy:
        pipeline.once()
        for change in ("INSERT INTO bag VALUES (1), (1), (1)", remove_one):
            trap = proxy.swallow_reply(committing_bytes(pipeline))
            source.execute(change)
            pipeline.sync()
            assert trap.sprung.is_set()


def http_reply(status, body="", length=None):
    head = f"HTTP/1.1 {status}\r\nContent-Length: {length or len(body)}\r\nConnection: close"
    return f"{head}\r\n\r\n{body}".encode()


FAILURES = [
    http_reply("200 OK", "Code: 241. (MEMORY_LIMIT_EXCEEDED)"),
    http_reply("429 Too Many Requests"),
    http_reply("504 Gateway Timeout", "<html>upstream timed out</html>"),
    http_reply("200 OK", length=100),  # the body is cut off
]


@into("clickhouse")
def test_no_failed_insert_passes_for_a_success(source, pipeline):
    create_items(source)
    with destination_proxy(pipeline) as proxy:
        pipeline.once()
        copies = generations(default_store(pipeline))
        traps = [proxy.answer(committing_bytes(pipeline), reply) for reply in FAILURES]
        change_items(source)
        warnings = lines_with(pipeline.sync(), "trying again")
    assert all(trap.sprung.is_set() for trap in traps)
    assert len(warnings.splitlines()) >= len(FAILURES)
    assert "MEMORY_LIMIT_EXCEEDED" in warnings and "429" in warnings
    assert generations(default_store(pipeline)) == copies
