"""Schema changes amid writes, kills and replays put no value in the wrong column."""

import time
from collections import Counter

import pytest

from faults.probes import clickhouse_first, in_full, postgres_first
from kit import workloads
from kit.faults import crash_at
from kit.marks import into_servers
from support.oracle import expected_rows
from support.tables import describe

TABLE = """
CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 0, a text DEFAULT 'a' || random(),
                b text DEFAULT 'b' || random(), c int DEFAULT 1000 * random());
INSERT INTO t (id) SELECT generate_series(1, 150)
"""

# Each applies by itself, and after those before it.
CHANGES = {
    "add": "ALTER TABLE t ADD d int NOT NULL DEFAULT 42",
    "swap_names": "ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a;"
    " ALTER TABLE t RENAME x TO b",
    "retype": "ALTER TABLE t ALTER c TYPE bigint USING c * 5000000000",
    "drop_and_add": "ALTER TABLE t DROP a; ALTER TABLE t ADD a text DEFAULT 'again'",
    "rename": "ALTER TABLE t RENAME a TO renamed",
    "drop": "ALTER TABLE t DROP b",
    "recreate": f"DROP TABLE t; {TABLE}",
}

WRITES = [
    (5, "UPDATE t SET n = n + 1 WHERE id = {a}"),
    (3, "INSERT INTO t (id) VALUES ({a}) ON CONFLICT DO NOTHING"),
    (2, "DELETE FROM t WHERE id = {a}"),
]


def assert_fed(pipeline, name="t"):
    """Compares the source's columns only, since a dropped one stays in the destination."""
    source, destination = pipeline.source, pipeline.destination
    table = describe(source, "public", name)
    assert destination.expected_types(table).items() <= destination.found_types(table).items()
    held = Counter(map(tuple, destination.rows(table)))
    assert held == Counter(map(tuple, expected_rows(source, destination, table)))


def write(source, round, name="t"):
    source.execute(
        f"INSERT INTO {name} (id) VALUES ({1000 + round});"
        f" UPDATE {name} SET n = n + 1 WHERE id % 10 = {round % 10};"
        f" DELETE FROM {name} WHERE id = {round + 1}"
    )


@pytest.mark.fault_points
@postgres_first
@pytest.mark.parametrize(
    "changes",
    [["add", "swap_names", "drop_and_add"], *(in_full([change]) for change in CHANGES)],
    ids="-".join,
)
def test_a_change_in_the_middle_of_what_is_replayed(source, pipeline, changes):
    source.execute(TABLE)
    pipeline.once()
    for round, change in enumerate(changes):
        write(source, 3 * round)
        crash_at(pipeline, "after_commit")
        write(source, 3 * round + 1)
        source.execute(CHANGES[change])
        write(source, 3 * round + 2)
        crash_at(pipeline, "after_commit")
        pipeline.once()
        assert_fed(pipeline)


@pytest.mark.fault_points
@into_servers
def test_a_table_is_renamed_and_another_takes_its_name_during_a_replay(source, pipeline):
    source.execute(TABLE)
    pipeline.once()
    write(source, 0)
    crash_at(pipeline, "after_commit")
    source.execute(f"ALTER TABLE t RENAME TO archive; {TABLE}")
    write(source, 1, "archive")
    write(source, 2)
    crash_at(pipeline, "after_commit")
    pipeline.sync()


@pytest.mark.threads
@clickhouse_first
def test_changes_under_load_with_kills(source, pipeline, rng):
    source.execute(TABLE)
    pipeline.once()
    with workloads.random_writers(source, rng, WRITES):
        run = pipeline.start()
        for name in list(CHANGES)[:-1]:  # a new table would wipe out the evidence
            source.execute(CHANGES[name])
            moment, kill = rng.uniform(0, 0.8), rng.random() < 0.5
            print(f"{name}, and {moment:.3f} s later {'a kill' if kill else 'the next'}")
            time.sleep(moment)
            if kill:
                run.kill()
                run = pipeline.start()
        pipeline.wait_for_state(run, "streaming")
    run.stop()
    pipeline.once()
    assert_fed(pipeline)
