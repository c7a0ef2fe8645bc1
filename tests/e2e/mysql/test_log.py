"""What the binlog can hold besides plain rows: nothing in it is skipped quietly."""

import struct
import zlib

import pytest

from kit.marks import into
from kit.reports import assert_explained, copied_since, generations, lines_with
from mysql.kit import on_mariadb, on_mysql, series

pytestmark = into("sqlite")

AS_STATEMENT = "SET binlog_format = STATEMENT"
WITH_T = ("--exclude", "other")


@pytest.fixture
def mirrored(source, pipeline):
    source.execute(
        "CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE other (id int PRIMARY KEY)",
        "INSERT INTO t VALUES (1, 1), (2, 2)",
    )
    pipeline.once(*WITH_T)
    return generations(pipeline)


def catch_up(pipeline):
    run = pipeline.once(*WITH_T)
    pipeline.assert_mirrored("t")
    return run


def test_a_statement_stops_the_pipeline_only_if_it_may_write_a_carried_table(
    source, pipeline, mirrored
):
    source.execute(AS_STATEMENT, "INSERT INTO other VALUES (1) /* not t */")
    source.execute("INSERT INTO t VALUES (3, 3)")
    catch_up(pipeline)
    assert not copied_since(pipeline, mirrored)

    source.execute(AS_STATEMENT, "UPDATE t SET n = 424242")
    run = pipeline.once(*WITH_T, status=1)
    assert_explained(run, "binlog_format", f"{source.name}.t", "recopy")
    assert "424242" not in run.stderr
    assert "statement" in pipeline.status()["last_error"]
    pipeline.command("recopy", "--yes")
    catch_up(pipeline)


def test_a_statement_that_writes_through_a_view_stops_the_pipeline(source, pipeline, mirrored):
    source.execute("CREATE VIEW v AS SELECT * FROM t", AS_STATEMENT, "DELETE FROM v")
    assert_explained(pipeline.once(*WITH_T, status=1), "binlog_format", f"{source.name}.v")


@on_mariadb  # with GTIDs, MySQL refuses such a transaction
def test_rows_that_stay_in_the_log_after_a_rollback_are_not_kept(source, pipeline, mirrored):
    source.execute("ALTER TABLE other ENGINE = MyISAM")
    undone = "SAVEPOINT s; INSERT INTO t VALUES (4, 4); {}; ROLLBACK TO s"
    source.transaction("INSERT INTO t VALUES (3, 3)", undone.format("DO 0"))
    catch_up(pipeline)
    assert not copied_since(pipeline, mirrored)
    source.transaction("UPDATE t SET n = 0", undone.format("INSERT INTO other VALUES (1)"))
    catch_up(pipeline)


def test_a_table_without_transactions_and_a_log_without_checksums_are_read(
    source, pipeline, mirrored
):
    source.execute("CREATE TABLE plain (id int PRIMARY KEY) ENGINE = MyISAM")
    pipeline.once(*WITH_T)
    source.execute("INSERT INTO plain VALUES (1)")
    with source.server.configured(binlog_checksum="NONE"):
        source.execute("INSERT INTO plain VALUES (2); INSERT INTO t VALUES (3, 3)")
        pipeline.once(*WITH_T)
        source.execute("DELETE FROM plain WHERE id = 1")
    source.execute("CREATE TABLE IF NOT EXISTS made AS SELECT * FROM t; DELETE FROM t WHERE id = 1")
    pipeline.once(*WITH_T)
    pipeline.assert_mirrored("t", "plain", "made")
    assert not copied_since(pipeline, mirrored)


def rewrite_last_insert(server, change):
    """In the file that has just been closed."""
    path = server.data / server.binlogs()[-2]
    log, at, last = bytearray(path.read_bytes()), 4, None
    while at < len(log):
        kind, _, size = struct.unpack_from("<BII", log, at + 4)
        last = (at, at + size) if kind in (23, 30) else last
        at += size
    start, end = last
    event = log[start : end - 4]
    change(event)
    log[start:end] = event + struct.pack("<I", zlib.crc32(event))
    with path.open("r+b") as file:
        file.write(log)


@on_mariadb
@pytest.mark.parametrize("cause", ["unknown", "malformed"])
def test_an_event_that_cannot_be_read_stops_the_pipeline(source, pipeline, mirrored, cause):
    source.execute("INSERT INTO t VALUES (3, 3); FLUSH BINARY LOGS")
    place, value = {"unknown": (4, 99), "malformed": (22, 0x7F)}[cause]  # its type; its table's id
    rewrite_last_insert(source.server, lambda event: event.__setitem__(place, value))
    assert_explained(pipeline.once(*WITH_T, status=1), cause, "recopy")
    pipeline.command("recopy", "--yes")
    catch_up(pipeline)


@on_mysql
def test_a_row_of_several_packets_arrives(source, pipeline):
    source.execute("CREATE TABLE t (id int PRIMARY KEY, v longblob)")
    source.execute("INSERT INTO t VALUES (1, REPEAT('ab', 9000000))")
    pipeline.once()
    source.execute("INSERT INTO t VALUES (2, REPEAT('cd', 9000000))")
    pipeline.once()
    held = pipeline.destination.query("SELECT v FROM t ORDER BY id")
    assert [value for (value,) in held] == [b"ab" * 9_000_000, b"cd" * 9_000_000]


@pytest.mark.threads
@pytest.mark.sanitized
def test_a_reader_that_is_cut_off_goes_on_without_a_copy(source, pipeline, mirrored):
    with pipeline.streaming(*WITH_T) as run:
        for first in (10, 1010):
            source.execute(f"INSERT INTO t SELECT g, g FROM {series(first, first + 999)}")
            source.server.disconnect("command LIKE %s", "Binlog Dump%")
            source.execute("UPDATE t SET n = n + 1")
            pipeline.wait_until_mirrored(run, "t")
    assert lines_with(run, "trying again") and not copied_since(pipeline, mirrored)
