"""Real schemas under random writes, schema changes, faults and kill -9 end equal."""

import math

import pytest

from bigquery.kit import INSERT
from faults.audit import Audit
from kit import workloads
from kit.faults import crash_at, kill_at_random
from kit.marks import needs_shared
from mysql.kit import pipeline_of
from mysql.test_chinook import STATEMENTS as MYSQL_STATEMENTS
from support.bigquery import faults
from support.paths import SHARED

ORDER_STATEMENTS = [
    (4, "UPDATE orders SET status = 'active', amount = amount + 1 WHERE id = {a}"),
    (
        3,
        "INSERT INTO orders (id, customer_id, status) VALUES ({n}, {a}, 'new')"
        " ON CONFLICT DO NOTHING",
    ),
    (2, "DELETE FROM orders WHERE id = {a} + {b}"),
    (1, "UPDATE orders SET id = -{n} WHERE id = {a}"),
]

# A transaction that altered two tables could deadlock with the writers.
SCHEMA_CHANGES = [
    (
        "ALTER TABLE orders ADD region text DEFAULT 'north'",
        "ALTER TABLE track RENAME bytes TO size",
    ),
    ("ALTER TABLE orders ALTER score TYPE numeric(20,4)", "ALTER TABLE customer DROP fax"),
]


def add_weather(stand_in, rng):
    """About one insert in six goes wrong. Gives those that have yet to arrive."""
    late = faults.Delayed()
    stand_in.dataset.late_requests, stand_in.dataset.update_window_seconds = 1, 1
    for fault in (
        faults.swallow_reply,
        faults.store_some,
        faults.refuse(429, "rateLimitExceeded"),
        late,
    ):
        stand_in.inject(INSERT, fault, math.inf, lambda call: rng.random() < 0.04)
    return late


@needs_shared
@pytest.mark.threads
def test_chinook_and_the_benchmark_table(source, stand_in, pipeline, rng, size):
    workloads.load_chinook(source)
    source.execute(
        (SHARED / "bench" / "workload.sql").read_text(), f"CALL fill({size(5000, 200_000)})"
    )
    late = add_weather(stand_in, rng)
    with workloads.random_writers(source, rng, workloads.CHINOOK_STATEMENTS + ORDER_STATEMENTS):
        for changes in SCHEMA_CHANGES:
            kill_at_random(pipeline, rng, size(2, 20))
            source.execute(*changes)
        kill_at_random(pipeline, rng, size(2, 20))
    pipeline.once()
    assert {reply.status for reply in late.deliver(stand_in)} <= {200}
    pipeline.assert_mirrored()
    pipeline.command("verify")


@needs_shared
def test_chinook_from_mysql(mariadb_server, destination, stand_in, program, rng, size):
    script = (SHARED / "data" / "chinook-mysql.sql").read_text(encoding="utf-8-sig")
    with mariadb_server.database() as source:
        source.execute(
            script.partition("USE `Chinook`;")[2].rstrip(),
            "CREATE TABLE Play (TrackId int)",
            "CREATE TABLE Odd (id bigint unsigned PRIMARY KEY, at datetime, t time, e enum('a'))",
            "SET sql_mode = 'ALLOW_INVALID_DATES'",
            "INSERT INTO Odd VALUES (18446744073709551615, '0000-00-00', '-100:00:00', 'a')",
        )
        pipeline = pipeline_of(program, source, destination)
        add_weather(stand_in, rng)
        with workloads.random_writers(source, rng, MYSQL_STATEMENTS):
            kill_at_random(pipeline, rng, size(2, 20))
            source.execute("ALTER TABLE Odd ADD extra int DEFAULT 3")
        source.execute("ALTER TABLE Genre RENAME COLUMN Name TO Title")
        pipeline.sync()
        pipeline.command("verify")


@pytest.mark.fault_points
def test_kills_and_unknown_outcomes_under_audit(stand_in, pipeline, rng, size):
    """No counter falls, no deleted key returns, and no checkpoint is ahead of the rows."""
    audit = Audit(pipeline, rng)
    late = faults.Delayed()
    with audit.load():
        for _ in range(size(1, 10)):
            for point in ("after_request", "before_commit", "after_commit", "before_acknowledge"):
                crash_at(pipeline, point)
                audit.inspect()
        run = pipeline.start()
        for fault in (late, faults.swallow_reply, faults.fail_afterwards, faults.store_some):
            stand_in.inject(INSERT, fault, 3)
        run.wait_for(lambda: all(rule.hits == 3 for rule in stand_in.rules), "every fault")
        audit.barrier(run)
        assert {reply.status for reply in late.deliver(stand_in)} == {200}
        audit.inspect()
    run.stop()
    audit.conclude()
