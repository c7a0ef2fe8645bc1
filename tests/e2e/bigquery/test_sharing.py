"""Several pipelines append to one table, and none hides another's rows."""

import pytest

from bigquery.kit import BAG, current
from kit import shards
from kit.items import change_items, create_items
from kit.reports import assert_explained, generations
from kit.shards import APPEND
from support.pipeline import Pipeline

OURS = list(range(1, 11))


@pytest.fixture(autouse=True)
def items(source, stand_in):
    create_items(source)
    stand_in.dataset.update_window_seconds = 0


@pytest.fixture
def second(source_server, destination, program):
    with source_server.database() as other:
        create_items(other, 0)
        other.execute("INSERT INTO items VALUES (100), (101)")
        yield Pipeline(program, other, destination, "second")


def ids(destination):
    return [id for id, in current(destination, "items", "id")]


def test_two_pipelines_fill_one_table(source, source_server, destination, program, pipeline):
    pipeline.once()
    with source_server.database() as other:
        create_items(other, 0)
        other.execute("INSERT INTO items VALUES (100), (101)")
        second = Pipeline(program, other, destination, "second")
        second.once(*APPEND)
        change_items(source)
        other.execute("DELETE FROM items WHERE id = 100")
        pipeline.once()
        second.once(*APPEND)
    assert current(destination, "items", "id") == [(id,) for id in (*range(2, 12), 101)]
    assert generations(pipeline) == {"items": 1}


def test_a_copy_that_would_hide_anothers_rows_is_refused(destination, pipeline, second):
    pipeline.once()
    second.once(*APPEND)
    pipeline.command("recopy")
    for flags in ((), APPEND):
        assert_explained(pipeline.once(*flags, status=1), "another pipeline", "clear")
    second.command("recopy")
    second.once(*APPEND)
    assert ids(destination) == [*OURS, 100, 101]

    pipeline.sync("--on-full-load", "clear")
    assert_explained(second.once(*APPEND, status=1), "another pipeline")
    pipeline.assert_mirrored()


def test_a_repair_leaves_anothers_rows(destination, pipeline, second):
    pipeline.once()
    second.once(*APPEND)
    pipeline.command("verify", "--repair")
    assert ids(destination) == [*OURS, 100, 101]


def test_a_truncate_hides_only_the_pipelines_own_rows(source, destination, pipeline, second):
    pipeline.once()
    second.once(*APPEND)
    second.source.execute("TRUNCATE items; INSERT INTO items VALUES (102)")
    second.once(*APPEND)
    assert ids(destination) == [*OURS, 102]
    source.execute("TRUNCATE items; INSERT INTO items VALUES (5)")
    pipeline.once()
    assert ids(destination) == [5, 102]


def test_a_later_appender_does_not_widen_earlier_barriers(source, destination, pipeline, second):
    source.execute(f"{BAG}; INSERT INTO bag VALUES (1), (1)")
    second.source.execute(f"{BAG}; INSERT INTO bag VALUES (2)")
    pipeline.once()
    second.once(*APPEND)
    second.source.execute(
        "TRUNCATE items, bag; INSERT INTO items VALUES (102); INSERT INTO bag VALUES (3)"
    )
    second.once(*APPEND)
    second.command("delete")
    second.source.execute("UPDATE items SET id = 103; UPDATE bag SET n = 4")
    second.once(*APPEND)
    assert ids(destination) == [*OURS, 102, 103]
    assert current(destination, "bag") == [(1,), (1,), (3,), (4,)]
    listed = {each["name"]: each["destination_rows"] for each in second.report("verify")["tables"]}
    assert listed == {"public.items": 12, "public.bag": 4}


def test_two_pipelines_never_share_a_generation(stand_in, pipeline, second):
    pipeline.once()
    second.once(*APPEND)
    for name in ("public_items", "public_items_current"):
        stand_in.dataset.drop(name)
    pipeline.sync()
    assert_explained(second.once(*APPEND, status=1), "made anew by another pipeline")
    pipeline.assert_mirrored()


@shards.each_start
def test_shards_that_start_empty_keep_each_other_s_rows(destination, pipeline, second_shard, start):
    shards.start_empty_then_truncate_each(pipeline, second_shard, start)
    assert current(destination, "t", "id") == [(3,), (102,)]


@pytest.mark.parametrize("edit", shards.EDITS)
def test_an_edit_of_a_workspace_leaves_another_s_rows(destination, pipeline, second_shard, edit):
    work = shards.filled_workspace(pipeline)
    second_shard.once(*APPEND)
    shards.redefine(work, edit)
    assert_explained(work.once(status=1), "another pipeline", "clear")
    assert current(destination, "t", "id") == [(1,), (100,)]
