"""kill -9 at chosen moments of the stream and of a copy."""

import pytest

from faults.probes import (
    assert_no_leftovers,
    clickhouse_first,
    in_full,
    postgres_first,
    wait_until_acknowledged,
)
from faults.trial import BATCH_STEPS, Trial, trial
from kit.faults import crash_at, destination_proxy, kill_after_bytes
from kit.items import add_items, change_items, create_items
from kit.marks import into, into_servers
from kit.reports import listed

COPY_STEPS = {
    "after_publication": 1,
    "after_slot": 1,
    "mid_copy": 2,
    "after_range": 2,
    "before_handover": 1,
    "after_commit": 1,
}
# All in a row, each crash cutting short the recovery from the last, and then each by itself.
copy_crashes = pytest.mark.parametrize(
    "points",
    [list(COPY_STEPS), *(in_full([point]) for point in COPY_STEPS)],
    ids=["every_step", *COPY_STEPS],
)


@pytest.mark.fault_points
@into_servers
def test_a_crash_at_each_step_of_a_batch(pipeline, rng):
    with trial(pipeline, rng) as running:
        for point in BATCH_STEPS:
            running.deal(Trial.crash, point)


@into_servers
def test_a_kill_with_half_of_a_write_sent(source, destination, pipeline):
    create_items(source)
    with destination_proxy(pipeline) as proxy:
        pipeline.once()
        add_items(source, 10_000)
        kill_after_bytes(pipeline, proxy, allowance=100_000)
        assert destination.query(f"SELECT count(*) FROM {destination.current('items')}") == [(10,)]
        pipeline.sync()


@pytest.mark.fault_points
@into("clickhouse")
def test_a_replayed_change_has_the_same_version_and_no_other_has(source, destination, pipeline):
    create_items(source, 1)
    pipeline.once()
    destination.query("SYSTEM STOP MERGES public_items")
    bump = "UPDATE items SET n = n + 1;"
    source.execute(bump * 3, bump)
    crash_at(pipeline, "after_commit")
    source.execute(bump)
    pipeline.sync()
    rows = destination.query("SELECT n, toString(_zb_lsn) FROM public_items ORDER BY _zb_lsn")
    assert len(rows) > 6, "nothing was replayed"
    assert [n for n, _ in dict.fromkeys(rows)] == [0, 1, 2, 3, 4, 5]
    assert len({version for _, version in rows}) == 6


@clickhouse_first
def test_a_kill_between_two_commits_that_touch_in_the_log(source, pipeline):
    """The second commit record starts at the very position that the checkpoint holds."""
    source.execute("CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL")
    run = pipeline.start()
    pipeline.wait_for_state(run, "streaming")
    with source.session() as first, source.session() as second:
        second.execute("BEGIN; INSERT INTO bag VALUES (2)")
        first.execute("INSERT INTO bag VALUES (1)")
        wait_until_acknowledged(source, run)
        run.kill()
        second.execute("COMMIT")
    pipeline.sync()


def create_copied_tables(source):
    create_items(source, 25_000)
    create_items(source, 100, "small")
    source.execute("CREATE TABLE bag AS SELECT id % 7 AS n, id FROM small")
    source.execute("ALTER TABLE bag REPLICA IDENTITY FULL; ANALYZE")


def crash_and_delete(pipeline, points, after_each=lambda: None):
    """After each crash, rows go from all over each table, so from what was copied too."""
    for number, point in enumerate(points):
        crash_at(pipeline, point, "--copy-workers", "1", visit=COPY_STEPS.get(point, 1))
        after_each()
        for table in ("items", "small", "bag"):
            pipeline.source.execute(f"DELETE FROM {table} WHERE id % 50 = {number}")
        pipeline.source.execute(f"UPDATE items SET id = -id WHERE id % 1000 = {20 + number}")
        change_items(pipeline.source)


@pytest.mark.fault_points
@postgres_first
@copy_crashes
def test_a_crash_in_the_first_copy(source, pipeline, points):
    create_copied_tables(source)
    crash_and_delete(pipeline, points)
    pipeline.sync()
    assert_no_leftovers(pipeline, tables=3)


@pytest.mark.fault_points
@clickhouse_first
@copy_crashes
def test_a_crash_in_a_later_copy_leaves_the_old_rows_readable(
    source, destination, pipeline, points
):
    def assert_readable():
        kept = f"SELECT count(*) FROM {destination.current('items')} WHERE id % 50 = 49"
        assert destination.query(f"{kept} AND id < 25000") == [(500,)]

    create_copied_tables(source)
    pipeline.once()
    source.drop_slots()
    source.execute("DELETE FROM items WHERE id % 50 = 48")
    crash_and_delete(pipeline, points, assert_readable)
    pipeline.sync()
    assert_no_leftovers(pipeline, tables=3)


@pytest.mark.fault_points
@into("postgres")
@pytest.mark.parametrize("point", ["after_publication", "after_slot"])
def test_delete_cleans_up_after_a_crash_in_the_set_up(source, pipeline, point):
    create_items(source)
    crash_at(pipeline, point)
    assert source.publications()
    pipeline.program.run("delete", pipeline.name)
    assert source.slots() == source.publications() == listed(pipeline.program) == []
