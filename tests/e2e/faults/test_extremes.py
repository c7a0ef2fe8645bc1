"""Transactions and values far larger than usual."""

import pytest

from faults.probes import SLOT, is_clickhouse, postgres_first, wait_until_released
from kit.faults import kill_after_bytes, source_proxy
from kit.items import create_items
from kit.marks import into_servers
from support.memory import LIMIT_MIB, peak_mib_of_once

pytestmark = pytest.mark.unsanitized


def bytes_to_stream(source):
    """The messages that wait in the slot, each with its 30 bytes of framing."""
    wait_until_released(source)
    return source.value(
        "SELECT sum(length(data) + 30) FROM pg_logical_slot_peek_binary_changes(%s, NULL, NULL,"
        " 'proto_version', '1', 'publication_names', %s, 'binary', 'true')",
        SLOT,
        SLOT,
    )


@pytest.fixture
def decoding_in_memory(source):
    """The server takes minutes over 100,000 savepoints if it has to spill them, one at a time."""
    with source.server.configured("logical_decoding_work_mem", "1GB"):
        yield


@postgres_first
@pytest.mark.usefixtures("decoding_in_memory")
def test_a_kill_near_the_end_of_a_transaction_of_many_savepoints(source, pipeline, size):
    savepoints, destination = size(10_000, 100_000), pipeline.destination
    items = destination.current("items")
    create_items(source, 0)
    with source_proxy(pipeline) as proxy:
        pipeline.once()
        source.execute(
            f"""DO $$ BEGIN FOR i IN 1..{savepoints} LOOP BEGIN
                    INSERT INTO items SELECT i * 20 + g, repeat('x', 100), (i % 5 = 0)::int
                    FROM generate_series(0, 19) g;
                    IF i % 5 = 0 THEN RAISE division_by_zero; END IF;
                EXCEPTION WHEN division_by_zero THEN END; END LOOP; END $$"""
        )
        kill_after_bytes(pipeline, proxy, allowance=0.9 * bytes_to_stream(source))
    [(shown, undone)] = destination.query(f"SELECT count(*), count(nullif(n, 0)) FROM {items}")
    assert undone == 0
    assert shown == 0 or is_clickhouse(pipeline)

    pipeline.source_address = None
    assert peak_mib_of_once(pipeline) < LIMIT_MIB
    totals = "SELECT count(*), sum(id), sum(n), sum(length(label)) FROM {}".format
    assert destination.query(totals(items)) == source.query(totals("items"))


@pytest.mark.full
@into_servers
def test_a_value_of_500_megabytes_survives_a_kill(source, destination, pipeline):
    create_items(source, 0)
    with source_proxy(pipeline) as proxy:
        pipeline.once()
        source.execute("INSERT INTO items VALUES (1, repeat('0123456789', 50000000)), (2, 'next')")
        kill_after_bytes(pipeline, proxy, allowance=450_000_000)
    pipeline.source_address = None
    pipeline.once()
    digest = "lower(hex(MD5(label)))" if is_clickhouse(pipeline) else "md5(label)"
    held = destination.query(f"SELECT id, {digest} FROM {destination.current('items')} ORDER BY 1")
    assert held == source.query("SELECT id, md5(label) FROM items ORDER BY 1")
