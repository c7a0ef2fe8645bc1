"""The commands that look after a pipeline, with a source that holds nothing for it."""

import pytest

from kit.marks import into
from kit.reports import assert_explained, copied_since, generations, listed
from mysql.kit import on_mariadb, on_mariadb_and_mysql_when_full, on_mysql, series
from support import oracle
from support.background import repeating
from support.destinations.mysql import MySqlDestination
from support.memory import LIMIT_MIB, peak_mib_of_once


@pytest.fixture(autouse=True)
def tables(source):
    source.execute(
        "CREATE TABLE items (id int PRIMARY KEY, label varchar(200)); CREATE TABLE bag (n int)",
        f"INSERT INTO items SELECT g, hex(g) FROM {series(1, 50)}",
        "INSERT INTO bag VALUES (1), (1), (2)",
    )


@pytest.fixture
def mysql(mysql_server):
    with mysql_server.database() as database:
        yield MySqlDestination(database)


def change(source):
    source.transaction(
        "INSERT INTO items SELECT max(id) + 1, 'new' FROM items",
        "UPDATE items SET label = concat(left(label, 20), '!') WHERE id % 7 = 0",
        "DELETE FROM items ORDER BY id LIMIT 1",
        "INSERT INTO bag VALUES (1), (3); DELETE FROM bag WHERE n = 1 LIMIT 1",
    )


def differences_found(pipeline, *flags, status):
    tables = pipeline.report("verify", *flags, status=status)["tables"]
    return sum(table[kind] for table in tables for kind in ("missing", "extra", "differing"))


@on_mariadb_and_mysql_when_full
@into("sqlite", "clickhouse", "mysql")
def test_a_stopped_pipeline(source, destination, program, pipeline):
    pipeline.check()
    pipeline.sync()
    before = generations(pipeline)
    assert "kept its position" in pipeline.command("pause").stderr
    change(source)
    assert_explained(pipeline.once(status=1), "resume")
    assert pipeline.status()["state"] == "paused"
    assert "goes on" in pipeline.command("resume").stderr
    pipeline.sync()
    assert copied_since(pipeline, before) == set()

    destination.query(f"DELETE FROM {destination.relation('items')} WHERE id = 9")
    pipeline.command("recopy", "items")
    pipeline.sync()
    assert copied_since(pipeline, before) == {f"{source.name}.items"}
    assert "slot" not in pipeline.command("status").stdout

    with source.server.configured(binlog_format="MIXED"):
        assert "slot" not in pipeline.command("delete").stderr
    assert listed(program) == []
    pipeline.assert_mirrored()


@pytest.mark.threads
@on_mysql
@into("postgres")
def test_a_running_pipeline(source, destination, program, pipeline):
    with pipeline.streaming() as run:
        before = generations(pipeline)
        pipeline.command("pause")
        change(source)
        assert pipeline.status()["state"] == "paused"
        assert oracle.differences(source, destination)
        pipeline.command("resume")
        pipeline.wait_until_mirrored(run)
        assert copied_since(pipeline, before) == set()

        with repeating(lambda: change(source), pause=0.01):
            pipeline.command("recopy")
            run.wait_for(lambda: len(copied_since(pipeline, before)) == 2, "the copies", 0.2)
        pipeline.wait_until_mirrored(run)
        status = pipeline.wait_for_state(run, "streaming")
        assert (status["retained_bytes"], status["resets"]) == (0, 0)


@pytest.mark.threads
@on_mariadb_and_mysql_when_full
@into("clickhouse", when_full=["postgres", "sqlite"])
def test_verify_and_repair(source, destination, pipeline):
    items = destination.relation("items")
    with pipeline.streaming() as run:
        with repeating(
            lambda: source.execute("UPDATE items SET label = rand() WHERE id < 9"), pause=0.01
        ):
            assert differences_found(pipeline, status=0) == 0
            destination.query(f"DELETE FROM {items} WHERE id IN (20, 21)")
            assert differences_found(pipeline, status=1) == 2
            pipeline.command("verify", "--repair")
        pipeline.wait_until_mirrored(run)

    source.execute("SET sql_log_bin = 0", "UPDATE items SET label = 'unlogged' WHERE id = 30")
    source.execute("UPDATE items SET label = 'undelivered' WHERE id = 31")
    assert differences_found(pipeline, status=1) == 2
    pipeline.command("verify", "--repair")
    pipeline.sync()


@on_mariadb
@into("json_lines")
def test_json_lines(source, destination, pipeline):
    pipeline.sync()
    change(source)
    source.execute("UPDATE items SET id = -id WHERE id = 5; TRUNCATE bag")
    pipeline.sync()
    operations = {change["op"] for change in destination.changes()}
    assert operations == {"snapshot", "insert", "update", "delete", "truncate"}


@pytest.mark.unsanitized
@on_mariadb_and_mysql_when_full
@into("postgres", when_full=["sqlite", "clickhouse"])
def test_memory_does_not_grow_with_a_transaction_or_a_table(source, destination, pipeline, size):
    def totals(query, relation):
        (row,) = query(f"SELECT count(*), sum(id), sum(length(label)) FROM {relation}")
        return [int(number) for number in row]

    pipeline.once()
    numbers = series(100, size(600_000, 5_000_000))
    source.execute(f"INSERT INTO items SELECT g, lpad(g, 200, '.') FROM {numbers}")
    expected = totals(source.query, "items")
    assert peak_mib_of_once(pipeline) < LIMIT_MIB
    assert totals(destination.query, destination.current("items")) == expected

    destination.query(f"DROP TABLE {destination.relation('items')}")
    assert peak_mib_of_once(pipeline) < LIMIT_MIB
    assert totals(destination.query, destination.current("items")) == expected
