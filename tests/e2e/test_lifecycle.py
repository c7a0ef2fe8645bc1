"""Starting, stopping, deleting, and copying again."""

import signal

import pytest

from kit.faults import source_proxy, start_until_stalled
from kit.items import change_items, create_items
from kit.marks import into
from kit.reports import assert_explained, listed
from support.pipeline import Pipeline


@pytest.fixture(autouse=True)
def items(source):
    create_items(source)


@pytest.mark.threads
def test_it_copies_streams_stops_and_resumes(source, pipeline):
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        run = pipeline.start()
        pipeline.wait_for_state(run, "streaming")
        change_items(source)
        pipeline.wait_until_mirrored(run)
        run.stop(stop_signal)
        change_items(source)
    assert source.slots() == source.publications() == ["zb_pipeline_mirror"]
    assert source.column("SELECT plugin FROM pg_replication_slots") == ["pgoutput"]
    assert pipeline.status()["version"] == 1


@pytest.mark.threads
def test_a_stop_during_the_copy_is_clean(source, pipeline):
    create_items(source, 40_000, "large")
    with source_proxy(pipeline) as proxy:
        start_until_stalled(pipeline, proxy, allowance=1_000_000).stop()
        proxy.cut()
        proxy.release()
        pipeline.sync()


@into("sqlite")
def test_once_fails_if_it_is_stopped_before_it_is_done(source, pipeline):
    create_items(source, 10_000, "large")
    run = pipeline.start("--once", "--copy-rate", "50")
    pipeline.wait_for_state(run, "copying")
    run.process.terminate()
    run.expect_exit(1, timeout=60)
    pipeline.sync()


def test_without_a_name_the_id_follows_from_the_addresses_less_logins(source, sqlite, program):
    first = program.run("replicate", source.address, sqlite.address, "--once")
    [status] = listed(program)
    assert status["id"] in first.stdout + first.stderr

    program.run("replicate", source.new_role("SUPERUSER").address, sqlite.address, "--once")
    assert [status["id"]] == [other["id"] for other in listed(program)]
    program.run("replicate", source.address, "-", "--once")
    assert len(listed(program)) == len(source.slots()) == 2


def test_names_that_are_no_legal_slot_names_get_distinct_slots(source, json_lines, program):
    names = ["my-shop", "my_shop", "My_Shop", "n" * 60 + "1", "n" * 60 + "2"]
    for name in names:
        Pipeline(program, source, json_lines, name).once()
    assert len(source.slots()) == len(names)
    for name in names:
        program.run("delete", name)
    assert source.slots() == source.publications() == []


def test_delete_cleans_the_source_and_leaves_the_destination(source, pipeline):
    pipeline.once()
    pipeline.program.run("delete", pipeline.name)
    assert source.slots() == source.publications() == listed(pipeline.program) == []
    pipeline.assert_mirrored()

    change_items(source)
    assert_explained(pipeline.once(status=1), "items", "--on-full-load")
    pipeline.sync("--on-full-load", "clear")


@pytest.mark.threads
@into("sqlite")
def test_delete_stops_a_running_pipeline(source, pipeline, each_store):
    run = pipeline.start()
    pipeline.wait_for_state(run, "streaming")
    pipeline.program.run("delete", pipeline.name, "--yes")
    run.expect_exit(0, timeout=60)
    assert source.slots() == source.publications() == listed(pipeline.program) == []


@into("sqlite")
def test_delete_without_the_source_needs_force(source, pipeline):
    pipeline.once()
    with source.server.down():
        assert_explained(pipeline.program.run("delete", pipeline.name, status=1), "--force")
        assert len(listed(pipeline.program)) == 1
        forced = pipeline.program.run("delete", pipeline.name, "--force")
    assert "zb_pipeline_mirror" in forced.stdout + forced.stderr
    assert listed(pipeline.program) == []


def test_a_lost_slot_or_table_leads_to_a_new_copy(source, destination, pipeline):
    source.execute("CREATE TABLE bag AS SELECT 1 AS n FROM items")
    source.execute("ALTER TABLE bag REPLICA IDENTITY FULL")
    pipeline.once()

    def change_both():
        change_items(source)
        source.execute("DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag)")

    source.drop_slots()
    change_both()
    assert "slot" in pipeline.once().stderr
    pipeline.assert_mirrored()

    destination.query(f"DROP TABLE {destination.relation('items')}")
    change_both()
    pipeline.sync()

    change_both()
    pipeline.sync()
