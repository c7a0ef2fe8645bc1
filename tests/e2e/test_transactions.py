"""What readers of a SQL destination see, and where a copy and `--once` begin and end."""

import pytest

from kit import workloads
from kit.faults import kill_at_random, source_proxy, start_until_stalled
from kit.items import change_items, create_items, item_inserter
from kit.marks import into, into_sql
from support.background import repeating

pytestmark = pytest.mark.threads

# Money only moves between the two tables, so together they always hold nothing.
BANK = """
CREATE TABLE savings (id int PRIMARY KEY, balance bigint);
CREATE TABLE loans (id int PRIMARY KEY, balance bigint);
INSERT INTO savings SELECT g, 100 FROM generate_series(1, 20000) g;
INSERT INTO loans SELECT g, -100 FROM generate_series(1, 20000) g;
"""
TRANSFER = (
    "UPDATE savings SET balance = balance + {{n}} WHERE {0};"
    " UPDATE loans SET balance = balance - {{n}} WHERE {0}"
)
TRANSFERS = [(300, TRANSFER.format("id = {a}")), (1, TRANSFER.format("id > 17000"))]


@into_sql
def test_a_reader_never_sees_part_of_a_copy_or_a_transaction(
    source, destination, pipeline, rng, size
):
    source.execute(BANK)
    both = {destination.table_name("public", name) for name in ("savings", "loans")}
    totals_seen = set()

    def read():
        if visible := destination.tables() & both:
            assert visible == both
            [(rows, net, saved)] = destination.query(
                "SELECT count(*), sum(balance), sum(abs(balance))"
                " FROM (SELECT balance FROM savings UNION ALL SELECT balance FROM loans) t"
            )
            assert (rows, net) == (40000, 0)
            totals_seen.add(saved)

    with repeating(read, pause=0.02):
        with workloads.random_writers(source, rng, TRANSFERS):
            kill_at_random(pipeline, rng, size(4, 30))
        # Too large for one batch, so it reaches the destination in pieces.
        source.execute("; ".join([TRANSFER.format("true").format(n=1)] * 4))
        pipeline.sync()
    assert len(totals_seen) > 1


def test_changes_made_during_the_copy_follow_it(source, destination, pipeline):
    create_items(source, 40_000)
    create_items(source, 10, "small")
    with source_proxy(pipeline) as proxy:
        run = start_until_stalled(pipeline, proxy, allowance=1_000_000)
        pipeline.wait_for_state(run, "copying")
        source.execute(
            "UPDATE items SET n = 1 WHERE id % 1000 = 1; DELETE FROM items WHERE id % 1000 = 2;"
            " UPDATE items SET id = -id WHERE id % 1000 = 3"
        )
        change_items(source, "small")
        proxy.release()
        pipeline.wait_for_state(run, "streaming")
        pipeline.wait_until_mirrored(run)
        run.stop()


@into("postgres")
def test_one_table_is_copied_in_parallel_ranges(source, destination, pipeline):
    create_items(source, 400_000)
    # A COPY stays its connection's last statement until all of it has been read.
    copies = (
        "SELECT count(DISTINCT query) FROM pg_stat_activity"
        " WHERE datname = current_database() AND starts_with(query, 'COPY')"
    )
    with source_proxy(pipeline) as proxy:
        proxy.bytes_per_second = 1_000_000
        run = pipeline.start("--once", "--copy-workers", "3")
        run.wait_for(lambda: source.value(copies) >= 2, "two ranges to be copied at once")
        proxy.release()
        run.expect_exit(0)
    totals = "SELECT count(*), sum(id), sum(hashtext(label)) FROM items"
    assert destination.query(totals) == source.query(totals)


def test_once_delivers_all_that_came_before_it_and_ends_under_load(source, destination, pipeline):
    create_items(source)
    with source.session() as cursor:
        # Such commits are visible before they are flushed, and only flushed log is streamed.
        cursor.execute("SET synchronous_commit = off")
        with repeating(item_inserter(cursor, first_id=11), pause=0.002):
            for _ in range(3):
                last = source.value("SELECT max(id) FROM items")
                pipeline.once()
                count = f"SELECT count(*) FROM {destination.current('items')} WHERE id <= {last}"
                assert destination.query(count) == [(last,)]
    pipeline.sync()


@into("sqlite")
def test_delivered_changes_release_the_log(source, pipeline):
    create_items(source)
    confirmed = "SELECT confirmed_flush_lsn >= %s FROM pg_replication_slots WHERE NOT temporary"
    with pipeline.streaming() as run:
        change_items(source)
        position = source.value("SELECT pg_current_wal_lsn()")
        run.wait_for(lambda: source.value(confirmed, position), "the slot to advance")
        pipeline.assert_mirrored()
