"""Things done to the source, between two runs, that leave little or no trace in its log."""

import pytest

from kit.items import create_items
from kit.marks import into
from kit.reports import table_statuses

SETUP = """
CREATE TYPE mood AS ENUM ('sad', 'fine');
CREATE TYPE pair AS (a int, b int);
CREATE TABLE t (id int PRIMARY KEY, n int, m mood, p pair) PARTITION BY RANGE (id);
CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (100);
INSERT INTO t VALUES (1, 1, 'sad', (1, 2)), (2, 2, 'fine', NULL);
CREATE TABLE plain (id int PRIMARY KEY, n int);
INSERT INTO plain VALUES (1, 1)
"""
SECOND_RANGE = "FOR VALUES FROM (100) TO (200)"

# Each is a table, whether it has to be copied again, and the transactions.
CHANGES = [
    (
        "t",
        True,
        "ALTER TABLE t DETACH PARTITION t1",
        "UPDATE t1 SET n = n + 1",
        "ALTER TABLE t ATTACH PARTITION t1 FOR VALUES FROM (0) TO (100)",
    ),
    (
        "t",
        True,
        f"CREATE TABLE t2 PARTITION OF t {SECOND_RANGE}",
        "INSERT INTO t VALUES (150)",
        "DROP TABLE t2",
    ),
    (
        "t",
        True,
        "BEGIN; CREATE TABLE t2 (LIKE t INCLUDING ALL);"
        " SAVEPOINT s; INSERT INTO t2 VALUES (150); RELEASE s;"
        f" ALTER TABLE t ATTACH PARTITION t2 {SECOND_RANGE}; COMMIT",
    ),
    ("t", False, "CREATE TABLE t3 PARTITION OF t DEFAULT; INSERT INTO t VALUES (500)"),
    ("t", True, "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'"),
    ("t", True, "ALTER TYPE mood RENAME VALUE 'fine' TO 'ok'", "ALTER TYPE mood ADD VALUE 'fine'"),
    (
        "t",
        True,
        "ALTER TYPE mood RENAME TO feeling",
        "ALTER TYPE feeling RENAME VALUE 'ok' TO 'well'",
    ),
    ("t", True, "ALTER TYPE pair ADD ATTRIBUTE c int"),
    ("plain", True, "ALTER TABLE plain ALTER n TYPE int USING n * 100"),
    (
        "plain",
        True,
        "ALTER PUBLICATION zb_pipeline_mirror DROP TABLE plain",
        "UPDATE plain SET n = 9",
        "ALTER PUBLICATION zb_pipeline_mirror ADD TABLE plain",
    ),
    (
        "plain",
        True,
        "ALTER TABLE plain ADD brief int",
        "UPDATE plain SET n = 4",
        "ALTER TABLE plain DROP brief",
    ),
    ("plain", False, "UPDATE plain SET n = 5", "ALTER TABLE plain REPLICA IDENTITY FULL"),
    (
        "plain",
        True,
        "ALTER TABLE plain DROP CONSTRAINT plain_pkey",
        "INSERT INTO plain VALUES (1, 99)",
        "DELETE FROM plain WHERE n = 99",
        "ALTER TABLE plain ADD PRIMARY KEY (id)",
    ),
    ("plain", False, "UPDATE plain SET n = 6", "ALTER TABLE plain REPLICA IDENTITY DEFAULT"),
    ("plain", False, "VACUUM FULL plain"),
    (
        "plain",
        True,
        "ALTER PUBLICATION zb_pipeline_mirror SET (publish = 'insert')",
        "DELETE FROM plain",
        "ALTER PUBLICATION zb_pipeline_mirror SET (publish = 'insert, update, delete, truncate')",
    ),
]


@into("sqlite")
def test_each_is_followed_and_only_some_cost_a_copy(source, pipeline):
    def generation(table):
        return table_statuses(pipeline)[f"public.{table}"]["generation"]

    source.execute(SETUP)
    pipeline.sync()
    for table, needs_copy, *transactions in CHANGES:
        before = generation(table)
        source.execute(*transactions)
        pipeline.sync()
        assert (generation(table) > before) == needs_copy, transactions


@into("sqlite")
@pytest.mark.parametrize("flags", [(), ("--tables", "items")])
def test_an_only_table_that_loses_its_key_is_unpublished(source, pipeline, flags):
    create_items(source)
    pipeline.sync(*flags)
    source.execute("ALTER TABLE items DROP CONSTRAINT items_pkey")
    pipeline.once(*flags, status=1)
    source.execute("UPDATE items SET n = 5")


@into("clickhouse")
def test_an_emptied_clickhouse_table_is_copied_again(source, destination, pipeline):
    create_items(source)
    pipeline.sync()
    destination.query(f"TRUNCATE TABLE {destination.relation('items')}")
    assert "emptied" in pipeline.sync().stderr


@into("sqlite")
def test_a_default_reaches_a_partition_that_has_partitions(source, destination, pipeline):
    source.execute(
        "CREATE TABLE root (id int PRIMARY KEY) PARTITION BY RANGE (id);"
        "CREATE TABLE middle PARTITION OF root DEFAULT PARTITION BY RANGE (id);"
        "CREATE TABLE leaf PARTITION OF middle DEFAULT; INSERT INTO root VALUES (1)"
    )
    pipeline.once("--tables", "middle")
    source.execute("ALTER TABLE root ADD n int DEFAULT 7")
    pipeline.once("--tables", "middle")
    assert destination.query("SELECT * FROM middle") == [(1, 7)]


@into("sqlite")
def test_a_partition_leaves_a_ready_made_publication_for_a_while(source, destination, pipeline):
    source.execute(SETUP, "CREATE PUBLICATION given FOR TABLE t")
    pipeline.once("--publication", "given")
    source.execute(*CHANGES[0][2:])
    pipeline.once("--publication", "given")
    assert destination.query("SELECT n FROM t1 ORDER BY id") == [(2,), (3,)]
