"""Values that an update leaves out of the log, where something else needs them."""

import signal

import pytest

from kit import workloads
from kit.copies import kill_when_a_range_is_kept
from kit.faults import freeze_at, frozen, stuttering
from kit.marks import into, into_servers, into_sql

DOCS = """
CREATE TABLE docs (id int PRIMARY KEY, n int, body text{});
ALTER TABLE docs ALTER body SET STORAGE EXTERNAL;
INSERT INTO docs VALUES (1, 0, repeat('A', 9000)), (7, 0, repeat('B', 9000));
CREATE TABLE filler (id int PRIMARY KEY, v text)
"""
# More than a batch, so that what comes before it is committed without what comes after.
FILLER = "INSERT INTO filler SELECT g, repeat('f', 1000) FROM generate_series(1, 5000) g"
MORE_FILLER = "UPDATE filler SET v = v || 'f'"


@into_sql
def test_keys_are_swapped_after_a_resumed_copy(source, pipeline):
    source.execute(
        DOCS.format(""), "INSERT INTO docs SELECT g, 0, 'x' FROM generate_series(100, 60000) g"
    )
    kill_when_a_range_is_kept(pipeline)
    pipeline.sync()
    source.execute(
        "UPDATE docs SET id = 5 WHERE id = 1",
        FILLER,
        "UPDATE docs SET id = 0 WHERE id = 5; UPDATE docs SET id = 5 WHERE id = 7;"
        " UPDATE docs SET id = 7 WHERE id = 0",
    )
    pipeline.sync()


@pytest.mark.fault_points
@into_sql
def test_a_value_that_a_repair_read_too_late_does_not_follow_its_row(
    source, destination, program, pipeline
):
    source.execute(DOCS.format(""), "INSERT INTO docs VALUES (9, 0, '')")
    pipeline.sync()
    destination.query("DELETE FROM docs WHERE id = 9")
    command = ("verify", pipeline.name, "--repair")
    frozen(program, "before_mending_run", lambda: program.start(*command)).kill()

    source.execute(FILLER, MORE_FILLER, MORE_FILLER, "UPDATE docs SET n = 1 WHERE id = 1")
    repairing = freeze_at(pipeline, "before_commit", "--once", visit=2)
    source.execute(
        MORE_FILLER,
        MORE_FILLER,
        "UPDATE docs SET id = 2 WHERE id = 1; UPDATE docs SET id = 1 WHERE id = 7",
    )
    repairing.process.send_signal(signal.SIGCONT)
    repairing.expect_exit(0)
    pipeline.sync()


@into("postgres")
def test_repairs_while_keys_change_and_the_pipeline_lags(source, destination, pipeline, rng):
    source.execute(
        DOCS.format(""),
        "INSERT INTO docs SELECT g, 0, repeat(md5(g::text), 100) FROM generate_series(8, 19) g",
        "INSERT INTO docs VALUES (1000, 0, '')",
    )
    # None writes a body, so a wrong one stays.
    swap = (
        "UPDATE docs SET id = -{n} WHERE id = {a} % 20; UPDATE docs SET id = {a} % 20"
        " WHERE id = {b} % 20; UPDATE docs SET id = {b} % 20 WHERE id = -{n}"
    )
    statements = [(3, "UPDATE docs SET n = n + 1 WHERE id = {a} % 20"), (1, swap)]
    with pipeline.streaming() as run:
        for _ in range(5):
            with stuttering(run), workloads.random_writers(source, rng, statements):
                destination.query("DELETE FROM docs WHERE id = 1000")
                pipeline.command("verify", "--repair")
            pipeline.command("verify")
        pipeline.wait_until_mirrored(run)


@into_sql
def test_a_value_that_was_read_beside_a_generated_columns_does_not_follow_its_row(source, pipeline):
    source.execute(
        DOCS.format(""),
        "ALTER TABLE docs ADD note text, ALTER note SET STORAGE EXTERNAL,"
        " ADD size int GENERATED ALWAYS AS (length(note)) STORED",
        "UPDATE docs SET note = repeat('N', 9000)",
    )
    pipeline.sync()
    source.execute(
        "UPDATE docs SET n = 1 WHERE id = 1",
        FILLER,
        "UPDATE docs SET id = 2, note = '' WHERE id = 1;"
        " UPDATE docs SET id = 1, note = '' WHERE id = 7",
    )
    pipeline.sync()


@into("sqlite")
def test_a_generated_column_brings_in_no_later_value(source, destination, pipeline):
    source.execute(DOCS.format(", twice int GENERATED ALWAYS AS (n * 2) STORED"))
    pipeline.sync()
    destination.query("CREATE TABLE seen (n, body)")
    destination.query(
        "CREATE TRIGGER at_each_commit AFTER UPDATE OF position ON _zb_pipelines BEGIN"
        " INSERT INTO seen SELECT n, substr(body, 1, 1) FROM docs WHERE id = 1; END"
    )
    source.execute(
        "UPDATE docs SET n = 1", FILLER, "UPDATE docs SET n = 2, body = repeat('C', 9000)"
    )
    pipeline.sync()
    assert {(1, "A"), (2, "C")} <= set(destination.query("SELECT * FROM seen"))
    assert (1, "C") not in destination.query("SELECT * FROM seen")


def test_a_generated_column_calls_functions_on_a_large_value(source, pipeline):
    source.execute(
        "CREATE FUNCTION size_of(text) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT length($1)';"
        "CREATE FUNCTION weigh(text) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT size_of($1)'",
        DOCS.format(", weight int GENERATED ALWAYS AS (n + weigh(body)) STORED"),
    )
    pipeline.sync()
    source.execute("UPDATE docs SET n = 3")
    pipeline.sync()


@into_servers
def test_the_key_is_a_domain_over_an_enum(source, pipeline):
    source.execute(
        "CREATE TYPE letter AS ENUM ('a', 'b'); CREATE DOMAIN code AS letter;"
        "CREATE TABLE t (k code PRIMARY KEY, n int, body text);"
        "ALTER TABLE t ALTER body SET STORAGE EXTERNAL;"
        "INSERT INTO t VALUES ('a', 0, repeat('x', 9000)), ('b', 1, '')"
    )
    pipeline.sync()
    source.execute("DELETE FROM t WHERE n = 1", "UPDATE t SET n = 5")
    pipeline.sync()
