"""`pause` and `resume`, with and without a process that runs the pipeline."""

import pytest

from kit.items import change_items, create_items
from kit.marks import into
from kit.reports import assert_explained, copied_since, generations
from kit.sources import write_log
from support import oracle

OURS = ["zb_pipeline_mirror"]

with_and_without_the_slot = pytest.mark.parametrize(
    "flags, kept, copied",
    [([], [], {"items"}), (["--keep-slot"], OURS, set())],
    ids=["release", "keep_slot"],
)


@pytest.fixture(autouse=True)
def items(source):
    create_items(source)


@into("sqlite", "clickhouse")
@with_and_without_the_slot
def test_a_stopped_pipeline(source, destination, pipeline, flags, kept, copied):
    pipeline.once()
    before = generations(pipeline)
    pipeline.command("pause", *flags)
    assert pipeline.status()["state"] == "paused"
    pipeline.assert_mirrored()

    change_items(source)
    assert_explained(pipeline.once(status=1), "resume")
    assert pipeline.status()["state"] == "paused"
    pipeline.command("resume")
    assert pipeline.status()["state"] != "paused"
    assert source.slots() == source.publications() == kept
    assert oracle.differences(source, destination)

    pipeline.sync()
    assert copied_since(pipeline, before) == copied
    assert pipeline.status()["resets"] == 0


@pytest.mark.threads
@into("postgres")
@with_and_without_the_slot
def test_a_running_pipeline_waits(source, destination, pipeline, flags, kept, copied):
    with pipeline.streaming() as run:
        before = generations(pipeline)
        pipeline.command("pause", *flags)
        change_items(source)
        pipeline.wait_for_state(run, "paused")
        assert source.slots() == source.publications() == kept
        assert source.query("SELECT FROM pg_replication_slots WHERE active") == []
        assert oracle.differences(source, destination)

        pipeline.command("resume")
        pipeline.wait_until_mirrored(run)
        pipeline.wait_for_state(run, "streaming")
    assert copied_since(pipeline, before) == copied


@into("sqlite")
def test_a_kept_slot_is_still_held_to_the_limit(source, pipeline, postgres_store):
    with pipeline.streaming("--slot-limit", "8MB") as run:
        pipeline.command("pause", "--keep-slot")
        change_items(source)
        write_log(source, 10)
        run.wait_for(lambda: not source.slots(), "the slot to be dropped")
        run.wait_for(lambda: pipeline.status()["resets"] == 1, "the reset in status", 0.2)
        assert pipeline.status()["state"] == "paused"
        pipeline.command("resume")
        pipeline.wait_until_mirrored(run)


@into("sqlite")
def test_a_kept_slot_can_be_released_later_or_deleted(source, pipeline):
    for command in ("pause", "delete"):
        pipeline.sync()
        pipeline.command("pause", "--keep-slot")
        pipeline.command(command)
        assert source.slots() == source.publications() == []
        if command == "pause":
            pipeline.command("resume")


@into("sqlite")
def test_a_slot_that_is_gone_is_not_said_to_be_kept(pipeline):
    pipeline.once()
    pipeline.command("pause")
    run = pipeline.command("pause", "--keep-slot")
    assert "dropped" in run.stdout + run.stderr
