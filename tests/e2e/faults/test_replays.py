"""Changes that are awkward to repeat, cut short by a crash and then repeated."""

import pytest

from faults.probes import clickhouse_first, default_store, generations, in_full
from kit.faults import crash_at
from kit.marks import into_servers
from kit.reports import lines_with

pytestmark = pytest.mark.fault_points


def deliver_with_crashes(pipeline, points, *transactions):
    """No table may be copied again, since that would mend whatever the replay got wrong."""
    copies = generations(default_store(pipeline))
    pipeline.source.execute(*transactions)
    for point in points:
        crash_at(pipeline, point)
    pipeline.sync()
    assert generations(default_store(pipeline)) == copies


@clickhouse_first
def test_a_large_value_that_updates_leave_alone(source, pipeline):
    megabyte = "(SELECT string_agg(md5((g * {})::text), '') FROM generate_series(1, 32768) g)"
    tables = {"by_key": "DEFAULT", "by_row": "FULL"}
    for table, identity in tables.items():
        source.execute(
            f"CREATE TABLE {table} (id int PRIMARY KEY, n int, body text);"
            f" ALTER TABLE {table} REPLICA IDENTITY {identity};"
            f" INSERT INTO {table} VALUES (1, 0, {megabyte.format(1)})"
        )
    pipeline.once()
    rounds = [
        [
            f"INSERT INTO @ VALUES (2, 0, {megabyte.format(2)}); UPDATE @ SET n = 1",
            "UPDATE @ SET id = 3 WHERE id = 1",
        ],
        [
            "UPDATE @ SET id = 1 WHERE id = 2; UPDATE @ SET id = 2 WHERE id = 3",
            f"INSERT INTO @ VALUES (3, 0, {megabyte.format(3)})",
            "UPDATE @ SET n = 2",
        ],
    ]
    for steps in rounds:
        both = [step.replace("@", table) for step in steps for table in tables]
        deliver_with_crashes(pipeline, ["after_commit"], *both)


TRUNCATE_STEPS = ["before_truncate", "after_truncate", "before_commit", "after_commit"]


@into_servers
@pytest.mark.parametrize(
    "points",
    [TRUNCATE_STEPS, *(in_full([point]) for point in TRUNCATE_STEPS)],
    ids=["every_step", *TRUNCATE_STEPS],
)
def test_only_the_rows_after_a_cascading_truncate_remain(source, pipeline, points):
    def fill(*ids):
        rows = ", ".join(f"({id})" for id in ids)
        return f"INSERT INTO teams VALUES {rows}; INSERT INTO cheers VALUES {rows}, {rows};"

    source.execute(
        "CREATE TABLE teams (id int PRIMARY KEY); CREATE TABLE cheers (team int REFERENCES teams);"
        f" ALTER TABLE cheers REPLICA IDENTITY FULL; {fill(1, 2)}"
    )
    pipeline.once()
    deliver_with_crashes(pipeline, points, f"{fill(3, 4)} TRUNCATE teams CASCADE; {fill(2, 4, 5)}")


@clickhouse_first
@pytest.mark.parametrize(
    "silent", ["TRUNCATE sales_old", in_full("ALTER TABLE sales DETACH PARTITION sales_old")]
)
def test_a_partition_emptied_without_a_word_is_not_forgotten_in_a_crash(source, pipeline, silent):
    source.execute(
        "CREATE TABLE sales (id int PRIMARY KEY) PARTITION BY RANGE (id);"
        " CREATE TABLE sales_old PARTITION OF sales FOR VALUES FROM (0) TO (10);"
        " CREATE TABLE sales_new PARTITION OF sales DEFAULT;"
        " INSERT INTO sales SELECT generate_series(5, 15)"
    )
    pipeline.once("--tables", "sales")
    source.execute(f"INSERT INTO sales VALUES (1); {silent}; INSERT INTO sales VALUES (20)")
    noticed = crash_at(pipeline, "mid_copy", "--tables", "sales")
    assert "sales" in lines_with(noticed, "warning: ")
    pipeline.once("--tables", "sales")
    pipeline.assert_mirrored("sales")


@into_servers
def test_keys_that_move_collide_or_differ_only_by_case(source, pipeline):
    source.execute(
        """
        CREATE EXTENSION citext;
        CREATE TABLE seats (id int PRIMARY KEY, guest int) PARTITION BY RANGE (id);
        CREATE TABLE front PARTITION OF seats FOR VALUES FROM (0) TO (10);
        CREATE TABLE back PARTITION OF seats DEFAULT;
        CREATE TABLE ranks (id int PRIMARY KEY DEFERRABLE, n int);
        ALTER TABLE ranks REPLICA IDENTITY FULL;
        CREATE TABLE twins (n int);
        ALTER TABLE twins REPLICA IDENTITY FULL;
        CREATE TABLE people (name citext PRIMARY KEY, n int);
        INSERT INTO seats SELECT g, g FROM generate_series(1, 5) g;
        INSERT INTO ranks SELECT g, 0 FROM generate_series(1, 5) g;
        INSERT INTO twins VALUES (1), (1), (1), (2), (2);
        INSERT INTO people VALUES ('ann', 1), ('bob', 2), ('cy', 3);
        """
    )
    pipeline.once()
    moves = [(1, 20), (2, 1), (20, 2), (3, 30), (30, 31), (4, 3)]
    one_twin = "WHERE ctid = (SELECT min(ctid) FROM twins WHERE n = {})"
    deliver_with_crashes(
        pipeline,
        ["between_tables", "after_commit"],
        ";".join(f"UPDATE seats SET id = {new} WHERE id = {old}" for old, new in moves),
        "UPDATE ranks SET id = id + 1",
        "UPDATE ranks SET id = 8 - id",
        f"UPDATE twins SET n = 2 {one_twin.format(1)}; DELETE FROM twins {one_twin.format(2)}",
        f"INSERT INTO twins VALUES (1); DELETE FROM twins {one_twin.format(1)}",
        "UPDATE people SET name = 'Ann' WHERE name = 'ann'",
        "DELETE FROM people WHERE name = 'BOB'; INSERT INTO people VALUES ('Bob', 4)",
        "UPDATE people SET name = 'CY' WHERE n = 3; UPDATE people SET name = 'cy' WHERE n = 3",
    )
