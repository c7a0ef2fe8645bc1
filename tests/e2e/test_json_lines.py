"""The `-` destination."""

import pytest

from kit.items import create_items
from kit.marks import into

pytestmark = into("json_lines")


def test_one_object_per_change_in_commit_order(source, destination, pipeline):
    source.execute("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')")
    pipeline.once()
    source.execute(
        "INSERT INTO t VALUES (2, NULL)",
        "UPDATE t SET v = 'b' WHERE id = 2",
        "UPDATE t SET id = 3 WHERE id = 2",
        "DELETE FROM t WHERE id = 1",
        "TRUNCATE t",
    )
    pipeline.once()

    changes = list(destination.changes())
    for change in changes:
        assert set(change) == {"op", "schema", "table", "lsn", "before", "after"}
        assert (change["schema"], change["table"]) == ("public", "t")
        assert change["lsn"].isdecimal()
    assert [(c["op"], c["before"] and c["before"]["id"], c["after"]) for c in changes] == [
        ("snapshot", None, {"id": 1, "v": "a"}),
        ("insert", None, {"id": 2, "v": None}),
        ("update", None, {"id": 2, "v": "b"}),
        ("delete", 2, None),
        ("insert", None, {"id": 3, "v": "b"}),
        ("delete", 1, None),
        ("truncate", None, None),
    ]
    versions = [int(change["lsn"]) for change in changes]
    assert versions == sorted(versions)
    assert len(set(versions)) >= 6
    assert pipeline.once().stdout == ""


def test_before_holds_the_whole_old_row_under_full_identity(source, destination, pipeline):
    source.execute(
        "CREATE TABLE t (id int PRIMARY KEY, v text); ALTER TABLE t REPLICA IDENTITY FULL;"
        " INSERT INTO t VALUES (1, 'old')"
    )
    pipeline.once()
    source.execute("UPDATE t SET v = 'new'")
    pipeline.once()
    *_, update = destination.changes()
    assert (update["before"], update["after"]) == ({"id": 1, "v": "old"}, {"id": 1, "v": "new"})


@pytest.mark.threads
def test_parallel_copiers_never_mix_their_lines(source, pipeline):
    for table in ("a", "b", "c"):
        create_items(source, 10_000, table)
    with pipeline.streaming("--copy-workers", "3") as run:
        source.execute("DELETE FROM a WHERE id = 1")
        run.wait_for(lambda: '"delete"' in run.stdout, "the line to appear without a stop")
    pipeline.assert_mirrored()


def test_output_that_cannot_be_written_is_not_acknowledged(source, pipeline):
    create_items(source, 0)
    pipeline.once()
    source.execute("INSERT INTO items VALUES (1)")
    pipeline.program.launcher = ["sh", "-c", 'exec "$@" >/dev/full', "sh"]
    assert "error: " in pipeline.once(status=1).stderr
    pipeline.program.launcher = []
    pipeline.sync()
