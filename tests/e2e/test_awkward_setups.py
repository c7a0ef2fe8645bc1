"""Set-ups that are legal, and in which going on as usual would lose data or do harm."""

import pytest

from kit.copies import kill_when_a_range_is_kept
from kit.items import change_items, create_items
from kit.marks import into
from kit.reports import assert_explained, assert_refused
from support.pipeline import Pipeline
from support.postgres import TEST_SETTINGS, PostgresServer


@into("sqlite")
def test_a_key_that_ignores_case_is_refused(source, destination, pipeline):
    source.execute("CREATE TABLE t (k text PRIMARY KEY); INSERT INTO t VALUES ('a'), ('A')")
    destination.query("CREATE TABLE t (k TEXT COLLATE NOCASE PRIMARY KEY)")
    assert_refused(pipeline, "primary key")


@into("postgres")
def test_a_domain_that_would_round_is_refused(source, destination, pipeline):
    source.execute(
        "CREATE DOMAIN amount AS numeric(12,4); CREATE TABLE t (id int PRIMARY KEY, a amount)"
    )
    destination.query("CREATE DOMAIN amount AS numeric(12,2)")
    assert_refused(pipeline, "amount", "numeric(12,4)")


@into("clickhouse")
def test_a_column_that_clickhouse_keeps_for_itself_is_refused(source, pipeline):
    source.execute("CREATE TABLE t (id int PRIMARY KEY, _row_exists int)")
    assert_refused(pipeline, "_row_exists")


@into("sqlite")
def test_a_partition_cannot_be_excluded(source, pipeline):
    source.execute(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id);"
        "CREATE TABLE secret PARTITION OF t DEFAULT"
    )
    assert_refused(pipeline, "secret", flags=["--exclude", "secret"])


def test_appending_keeps_the_other_rows_through_a_truncate(source, destination, pipeline):
    create_items(source, 2)
    pipeline.sync()
    pipeline.program.run("delete", pipeline.name)
    source.execute("DELETE FROM items; INSERT INTO items VALUES (10)")
    pipeline.once("--on-full-load", "append")
    source.execute("TRUNCATE items")
    pipeline.once("--on-full-load", "append")
    assert {(1,), (2,)} <= set(destination.query(f"SELECT id FROM {destination.current('items')}"))


@into("clickhouse")
def test_appending_a_keyless_table_survives_a_kill(source, destination, pipeline):
    source.execute("CREATE TABLE t AS SELECT 0 AS n; ALTER TABLE t REPLICA IDENTITY FULL")
    pipeline.sync()
    pipeline.program.run("delete", pipeline.name)
    source.execute("TRUNCATE t; INSERT INTO t SELECT generate_series(1, 60000)")
    kill_when_a_range_is_kept(pipeline, "--on-full-load", "append")
    pipeline.once("--on-full-load", "append")
    assert destination.query(f"SELECT count() FROM {destination.current('t')}") == [(60001,)]


@into("sqlite")
def test_a_new_source_tells_of_the_slot_in_the_old(source, pipeline, destination_server):
    create_items(source)
    pipeline.sync()
    with destination_server.database() as other:
        create_items(other, 5)
        pipeline.source = other
        stderr = pipeline.sync().stderr
    assert "pg_drop_replication_slot" in stderr and "another server" in stderr


@into("sqlite")
def test_new_tables_that_cannot_be_copied_yet_hold_up_no_other(source, pipeline):
    create_items(source)
    role = source.new_role("REPLICATION")
    source.execute(
        f"ALTER TABLE items OWNER TO {role.user};"
        f"GRANT CREATE ON DATABASE {source.name} TO {role.user}"
    )
    pipeline.source_address = role.address
    with pipeline.streaming() as run:
        create_items(source, name="later")
        run.wait_for(lambda: "skipping" in run.stderr, "the table to be skipped")
        with source.session() as long_job:
            long_job.execute("BEGIN; SELECT pg_current_xact_id()")
            source.execute(f"ALTER TABLE later OWNER TO {role.user}")
            run.wait_for(lambda: "open transactions" in run.stderr, "the copy to be put off")
            change_items(source)
            pipeline.wait_until_mirrored(run, "items")
        pipeline.wait_until_mirrored(run)


@into("sqlite")
def test_an_interrupted_once_does_not_claim_success(source, pipeline):
    create_items(source, 1000)
    run = pipeline.start("--once", "--copy-rate", "10")
    pipeline.wait_for_state(run, "copying")
    run.process.terminate()
    run.expect_exit(1, timeout=30)


def test_a_copy_is_redone_if_resuming_needs_a_second_slot(postgres_programs, sqlite, program):
    with PostgresServer(postgres_programs, max_replication_slots="1", **TEST_SETTINGS) as server:
        create_items(server.admin, 60_000)
        pipeline = Pipeline(program, server.admin, sqlite)
        kill_when_a_range_is_kept(pipeline)
        assert "second replication slot" in pipeline.sync().stderr


@pytest.mark.threads
def test_it_never_stays_a_synchronous_standby(postgres_programs, sqlite, program):
    with PostgresServer(postgres_programs, **TEST_SETTINGS) as server:
        source = server.admin
        create_items(source)
        pipeline = Pipeline(program, source, sqlite)
        run = pipeline.start()
        pipeline.wait_for_state(run, "streaming")
        source.execute(
            "ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()"
        )
        assert_explained(run.expect_exit(1, timeout=30), "synchronous_standby_names")


@into("sqlite")
def test_a_new_type_does_not_cost_a_table_its_constraints(source, destination, pipeline):
    source.execute("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)")
    destination.query("CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER UNIQUE)")
    pipeline.sync()
    source.execute("ALTER TABLE t ALTER n TYPE text")
    assert_explained(pipeline.once(status=1), "constraints")
    destination.query("DROP TABLE t")
    pipeline.sync()
