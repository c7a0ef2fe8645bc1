"""Two pipelines that feed one table."""

import signal

import pytest

from kit import shards
from kit.faults import freeze_at
from kit.marks import into
from kit.reports import assert_explained
from kit.shards import APPEND
from support.clickhouse import LOADER, USER
from support.destinations.clickhouse import ClickHouseDestination

CLEAR = ("--on-full-load", "clear")
WIDEN = "ALTER TABLE t ALTER id TYPE bigint"


def ids(destination):
    return [
        id for id, in destination.query(f"SELECT id FROM {destination.current('t')} ORDER BY id")
    ]


@into("postgres", "sqlite", "mariadb")
def test_two_shards_share_a_table_and_neither_removes_the_other_s_rows(
    source, destination, pipeline, second_shard
):
    shards.join_then_repair_and_truncate(pipeline, second_shard, ids)
    pipeline.command("recopy")
    assert "removes no old row" in pipeline.once().stderr
    assert ids(destination) == [1, 2, 100]

    pipeline.command("recopy")
    pipeline.sync(*CLEAR)
    source.execute("TRUNCATE t")
    pipeline.sync()


@into("postgres", "clickhouse", when_full=["sqlite", "mariadb"])
@shards.each_start
def test_shards_that_start_empty_keep_each_other_s_rows(destination, pipeline, second_shard, start):
    knows_whose = isinstance(destination, ClickHouseDestination)
    if start is shards.together and not knows_whose:
        destination.query("CREATE TABLE t (id INTEGER PRIMARY KEY)")
    shards.start_empty_then_truncate_each(pipeline, second_shard, start)
    assert ids(destination) == ([3, 102] if knows_whose else [2, 3, 101, 102])


@into("sqlite", "clickhouse")
def test_joining_an_empty_table_without_append_is_warned_of(source, pipeline, second_shard):
    source.execute("DELETE FROM t")
    assert "another pipeline" not in pipeline.once().stderr
    said = second_shard.once().stderr
    assert "warning: another pipeline has copied" in said and "--on-full-load append" in said


@into("sqlite")
def test_the_empty_table_of_a_deleted_pipeline_is_not_shared(source, pipeline, second_shard):
    source.execute("DELETE FROM t")
    pipeline.once()
    pipeline.command("delete")
    second_shard.once(*APPEND)
    second_shard.source.execute("TRUNCATE t")
    second_shard.sync(*APPEND)


@into("clickhouse")
def test_in_clickhouse_only_the_later_shard_is_copied_again(
    source, destination, pipeline, second_shard
):
    pipeline.once()
    second_shard.once(*APPEND)
    pipeline.command("verify", "--repair")
    assert ids(destination) == [1, 100]
    source.execute("TRUNCATE t; INSERT INTO t VALUES (2)")
    pipeline.once()
    second_shard.source.execute("UPDATE t SET id = 101")
    second_shard.command("recopy")
    second_shard.once(*APPEND)
    assert ids(destination) == [2, 101]

    pipeline.command("recopy")
    assert_explained(pipeline.once(status=1), "another pipeline", "clear")
    assert ids(destination) == [2, 101]
    pipeline.sync(*CLEAR)
    second_shard.command("recopy")
    assert_explained(second_shard.once(*APPEND, status=1), "another pipeline", "clear")
    pipeline.command("recopy")
    pipeline.sync()


@into("clickhouse")
def test_a_rebuilt_table_still_tells_who_copied_last(source, pipeline, second_shard):
    pipeline.once()
    second_shard.once(*APPEND)
    source.execute(WIDEN)
    pipeline.sync(*CLEAR)
    second_shard.source.execute(WIDEN)
    assert_explained(second_shard.once(*APPEND, status=1), "another pipeline", "clear")
    pipeline.assert_mirrored()


@into("clickhouse")
@pytest.mark.fault_points
def test_a_rebuild_is_given_up_if_a_shard_joins_meanwhile(
    source, destination, pipeline, second_shard
):
    pipeline.once()
    source.execute(WIDEN)
    run = freeze_at(pipeline, "after_range", "--once")
    second_shard.once(*APPEND)
    run.process.send_signal(signal.SIGCONT)
    assert_explained(run.expect_exit(1), "another pipeline", "clear")
    assert ids(destination) == [1, 100] and destination.tables() == {"public_t"}


@into("clickhouse")
def test_a_shard_that_may_not_alter_the_table_is_warned(destination, pipeline, second_shard):
    pipeline.once()
    second_shard.destination_address = destination.address.replace(USER, LOADER, 1)
    assert "warning: the user may not ALTER public_t" in second_shard.once(*APPEND).stderr
    assert ids(destination) == [1, 100]


@into("postgres", "clickhouse", when_full=["sqlite", "mariadb"])
@pytest.mark.parametrize("edit", shards.EDITS)
def test_an_edit_of_a_workspace_leaves_another_s_rows(destination, pipeline, second_shard, edit):
    work = shards.filled_workspace(pipeline)
    second_shard.once(*APPEND)
    pipeline.source.execute("INSERT INTO t VALUES (2)")
    shards.redefine(work, edit)
    if isinstance(destination, ClickHouseDestination):
        assert_explained(work.once(status=1), "another pipeline", "clear")
        assert ids(destination) == [1, 100]
    else:
        assert "removes no old row" in work.once().stderr
        assert ids(destination) == [1, 2, 100]

    shards.redefine(work, edit, on_full_load="clear")
    work.command("recopy")
    work.once()
    pipeline.source.execute("DELETE FROM t WHERE id = 1")
    shards.redefine(work, "filter" if edit == "source" else "source")
    work.once()
    assert ids(destination) == [2]
