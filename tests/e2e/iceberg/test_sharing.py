"""Two pipelines that feed one table."""

import pytest

from iceberg.kit import PROMPT, into_both
from kit import shards
from kit.shards import APPEND


def ids(destination):
    return [id for id, in destination.select("t", "id")]


@into_both
def test_a_shard_s_truncate_leaves_the_other_s_rows(source, destination, pipeline, second_shard):
    shards.join_then_repair_and_truncate(pipeline, second_shard, ids, *PROMPT)

    pipeline.command("recopy")
    pipeline.sync("--on-full-load", "clear")
    source.execute("TRUNCATE t")
    pipeline.sync()

    second_shard.source.execute("INSERT INTO t VALUES (101)")
    second_shard.once(*APPEND)
    source.execute("TRUNCATE t")
    pipeline.once()
    assert ids(destination) == [101]


@into_both
def test_a_shard_s_new_copy_leaves_the_rows_of_a_deleted_one(destination, pipeline, second_shard):
    pipeline.once()
    second_shard.once(*APPEND)
    second_shard.command("delete")
    pipeline.command("recopy")
    assert "removes no old row" in pipeline.once().stderr
    assert ids(destination) == [1, 100]
    pipeline.command("delete")
    assert not [name for name in destination.metadata("t")["properties"] if "tailrace" in name]


@shards.each_start
def test_shards_that_start_empty_keep_each_other_s_rows(destination, pipeline, second_shard, start):
    shards.start_empty_then_truncate_each(pipeline, second_shard, start)
    assert ids(destination) == [2, 3, 101, 102]


@pytest.mark.parametrize("edit", shards.EDITS)
def test_an_edit_of_a_workspace_leaves_another_s_rows(destination, pipeline, second_shard, edit):
    work = shards.filled_workspace(pipeline)
    second_shard.once(*APPEND)
    pipeline.source.execute("INSERT INTO t VALUES (2)")
    shards.redefine(work, edit)
    assert "removes no old row" in work.once().stderr
    assert ids(destination) == [1, 2, 100]
