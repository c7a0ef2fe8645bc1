"""XA transactions, whose rows are logged before their fate is known."""

import pytest

from kit.marks import into
from kit.reports import assert_explained, copied_since, generations
from support.waiting import wait_until

pytestmark = into("sqlite")


@pytest.fixture
def table(source):
    """Without a key, so that a row which came twice would show."""
    source.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (0)")
    yield
    for *_, xid in source.query("XA RECOVER"):
        source.execute(f"XA ROLLBACK '{xid if isinstance(xid, str) else xid.decode()}'")


def prepare(source, xid, sql, end="XA PREPARE '{}'"):
    with source.session() as cursor:
        for statement in (f"XA START '{xid}'", sql, f"XA END '{xid}'", end.format(xid)):
            cursor.execute(statement)
        session = cursor.connection.thread_id()
    listed = f"SELECT count(*) FROM information_schema.processlist WHERE id = {session}"
    wait_until(lambda: source.value(listed) == 0, "the session to let go of its transaction")


def test_rows_arrive_when_they_commit_and_never_if_they_roll_back(source, pipeline, table):
    pipeline.sync()
    earlier = generations(pipeline)
    prepare(source, "kept", "INSERT INTO t VALUES (1)")
    prepare(source, "undone", "INSERT INTO t VALUES (2)")
    prepare(source, "at once", "INSERT INTO t VALUES (3)", "XA COMMIT '{}' ONE PHASE")
    prepare(source, "soon", "INSERT INTO t VALUES (4)")
    source.execute("INSERT INTO t VALUES (5); XA COMMIT 'soon'")
    pipeline.sync()

    source.execute("FLUSH BINARY LOGS; XA ROLLBACK 'undone'; FLUSH BINARY LOGS; XA COMMIT 'kept'")
    prepare(source, "undone", "UPDATE t SET n = 6 WHERE n = 1")
    source.execute("XA COMMIT 'undone'")
    pipeline.sync()
    assert sorted(source.column("SELECT n FROM t")) == [0, 3, 4, 5, 6]
    assert not copied_since(pipeline, earlier)


def test_one_that_is_prepared_before_the_copy_arrives(source, pipeline):
    source.execute("CREATE TABLE t (n int PRIMARY KEY)")
    prepare(source, "early", "INSERT INTO t VALUES (1)")
    try:
        pipeline.sync()
    finally:
        source.execute("XA COMMIT 'early'")
    pipeline.sync()


def test_one_whose_rows_are_purged_stops_the_pipeline(source, pipeline, table):
    pipeline.sync()
    prepare(source, "lost", "INSERT INTO t VALUES (1)")
    source.execute("FLUSH BINARY LOGS; INSERT INTO t VALUES (2)")
    pipeline.sync()
    source.server.purge_binlogs()
    source.execute("XA COMMIT 'lost'")
    assert_explained(pipeline.once(status=1), "XA", "purged", "recopy")
    pipeline.command("recopy", "--yes")
    pipeline.sync()
