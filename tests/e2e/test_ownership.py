"""A pipeline has one owner at a time."""

import pytest

from kit.items import change_items, create_items
from kit.marks import into
from kit.reports import assert_refused, lines_with
from support.program import Run

pytestmark = into("postgres")


@pytest.mark.threads
@pytest.mark.parametrize("end", [Run.stop, Run.kill], ids=["stop", "kill"])
def test_a_standby_waits_and_takes_over(source, pipeline, each_store, end):
    create_items(source)
    first = pipeline.start()
    owner = pipeline.wait_for_state(first, "streaming")["owner"]
    standby = pipeline.start()

    assert owner in lines_with(pipeline.once(status=1), "error: ")
    change_items(source)
    pipeline.wait_until_mirrored(first)
    assert pipeline.status()["owner"] == owner

    end(first)
    change_items(source)
    pipeline.wait_until_mirrored(standby)
    assert pipeline.status()["owner"] not in (owner, None)
    standby.stop()


def test_a_killed_owner_is_replaced_without_waiting_for_its_lease(source, pipeline, each_store):
    create_items(source)
    run = pipeline.start()
    pipeline.wait_for_state(run, "streaming")
    run.kill()
    change_items(source)
    pipeline.sync()  # --once would exit 1 if it took the lease for live


@pytest.mark.threads
def test_two_first_starts_at_once_make_one_pipeline(source, pipeline, each_store):
    create_items(source)
    runs = [pipeline.start(), pipeline.start()]
    pipeline.wait_for_state(runs[0], "streaming")
    change_items(source)
    pipeline.wait_until_mirrored(runs[1])
    for run in runs:
        run.stop()
    assert source.slots() == ["zb_pipeline_mirror"]


def test_a_slot_of_another_store_is_refused(source, pipeline, sqlite, tmp_path):
    create_items(source)
    pipeline.once()
    change_items(source)

    mirror = pipeline.destination
    pipeline.program.store, pipeline.destination = f"sqlite:{tmp_path / 'other.db'}", sqlite
    assert_refused(pipeline, "zb_pipeline_mirror")

    pipeline.program.store, pipeline.destination = None, mirror
    pipeline.sync()
