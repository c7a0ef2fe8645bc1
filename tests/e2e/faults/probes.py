"""Looks at a pipeline from outside: its slot, its sender and its store."""

import pytest

from kit.marks import into
from support.destinations.clickhouse import ClickHouseDestination
from support.destinations.sqlite import SqliteDestination
from support.waiting import wait_until

SLOT = "zb_pipeline_mirror"

UPDATE = "UPDATE items SET n = -1; INSERT INTO bag VALUES (1)"
TRUNCATE = "TRUNCATE items, bag; INSERT INTO items SELECT generate_series(1, 10)"
FORCE_A_COPY = f"{UPDATE}; SELECT pg_replication_slot_advance('{SLOT}', pg_current_wal_lsn())"

# What leads a pipeline of the tables `items` and `bag` to each fault point.
CAUSES = {
    "batch_built": UPDATE,
    "before_commit": UPDATE,
    "after_commit": UPDATE,
    "before_truncate": TRUNCATE,
    "before_handover": FORCE_A_COPY,
    "before_slot_drop": FORCE_A_COPY,
}


def in_full(*values):
    """A case of a parametrised test that only --full runs."""
    return pytest.param(*values, marks=pytest.mark.full)


# Both servers, of which a short run has time for one.
postgres_first = into("postgres", in_full("clickhouse"))
clickhouse_first = into("clickhouse", in_full("postgres"))


def is_clickhouse(pipeline):
    return isinstance(pipeline.destination, ClickHouseDestination)


def committing_bytes(pipeline):
    """What marks the request that makes a batch durable."""
    return b"query=INSERT" if is_clickhouse(pipeline) else b"COMMIT"


def default_store(pipeline):
    return SqliteDestination(pipeline.program.state / "tailrace.db")


def generations(store):
    """For each table, a number that rises with each copy of it."""
    return dict(store.query("SELECT table_name, generation FROM x_pipeline_tables"))


def expire_lease(store):
    store.query("UPDATE x_re_leases SET expires_at_ms = 0")


def log_head(source):
    """A position past every commit so far."""
    return int(source.value("SELECT pg_current_wal_lsn() - '0/0'"))


def slot_position(source, column="confirmed_flush_lsn"):
    """0 while there is no slot."""
    sql = f"SELECT max({column} - '0/0') FROM pg_replication_slots WHERE slot_name = %s"
    return int(source.value(sql, SLOT) or 0)


def wait_until_acknowledged(source, run):
    head = log_head(source)
    run.wait_for(lambda: slot_position(source) >= head, "the slot to reach the head of the log")


def wait_until_released(source):
    in_use = "SELECT FROM pg_replication_slots WHERE slot_name = %s AND active"
    wait_until(lambda: not source.query(in_use, SLOT), "the slot to be released")


def sender(source):
    """The process that serves the slot and when it last heard from us, or None."""
    rows = source.query(
        "SELECT pid, reply_time FROM pg_stat_replication"
        " JOIN pg_replication_slots ON pid = active_pid"
        " WHERE slot_name = %s AND reply_time IS NOT NULL",
        SLOT,
    )
    return rows[0] if rows else None


def wait_for_status_messages(source, run, seconds=0):
    """Until the source gets one that was sent that long from now, on the present connection."""
    pid, _ = run.wait_for(lambda: sender(source), "the stream to open")
    due = source.value("SELECT now() + %s * interval '1 s'", seconds)

    def heard():
        found = sender(source)
        assert found and found[0] == pid, "the replication connection was lost"
        return found[1] > due

    run.wait_for(heard, "status messages to the source", interval=0.1)


def assert_no_leftovers(pipeline, tables):
    """One slot, no temporary one, one publication, and no staging table."""
    source = pipeline.source
    every_slot = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"
    wait_until(lambda: source.column(every_slot) == [SLOT], "only the pipeline's slot to be left")
    assert source.publications() == [SLOT]
    assert len(pipeline.destination.data_tables()) == tables
