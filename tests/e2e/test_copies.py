"""Throttled copies, copies of one table, and copies that are interrupted."""

import time

import pytest

from kit.faults import source_proxy
from kit.items import change_items, create_items
from kit.marks import into, into_servers_and_sqlite_when_full
from kit.reports import assert_explained, copied_since, generations, table_statuses
from kit.sources import wait_for_idle_slots
from support.background import repeating
from support.destinations.sqlite import SqliteDestination


def progress(pipeline, table):
    return table_statuses(pipeline).get(f"public.{table}", {"state": None, "rows_copied": 0})


@pytest.mark.threads
@into("sqlite")
@pytest.mark.parametrize("rate", ["1000", "64kB"])
def test_copy_rate_holds_back_all_workers_together(source, pipeline, rate):
    """2400 rows of over 64 bytes take 2.4 s. A second's worth may come at once."""
    for table in ("a", "b", "c"):
        create_items(source, 800, table)
    began = time.monotonic()
    pipeline.once("--copy-rate", rate, "--copy-workers", "3")
    assert time.monotonic() - began > 1.4
    pipeline.assert_mirrored()


@pytest.mark.threads
@into_servers_and_sqlite_when_full
def test_old_rows_stay_readable_until_a_new_copy_is_complete(source, destination, pipeline):
    create_items(source, 2000)
    pipeline.once()
    pipeline.command("pause")
    source.execute("DELETE FROM items WHERE id > 1500; UPDATE items SET n = 1")
    pipeline.command("resume")

    counts = set()
    count = f"SELECT count(*) FROM {destination.current('items')} WHERE id <= 1500"
    with repeating(lambda: counts.update(destination.query(count)), pause=0.02):
        pipeline.once("--copy-rate", "1000")
    assert counts == {(1500,)}
    pipeline.assert_mirrored()
    assert len(destination.data_tables()) == 1


@pytest.mark.threads
@into_servers_and_sqlite_when_full
def test_an_added_table_is_copied_alone_while_the_others_stream(source, pipeline):
    create_items(source)
    with pipeline.streaming("--copy-rate", "50") as run:
        before = generations(pipeline)
        source.execute(
            "CREATE TABLE added (LIKE items INCLUDING ALL);"
            " INSERT INTO added SELECT generate_series(1, 10000)"
        )
        run.wait_for(lambda: progress(pipeline, "added")["state"] == "copying", "its copy", 0.2)
        change_items(source, "added")
        change_items(source)
        pipeline.wait_until_mirrored(run, "items")
        assert progress(pipeline, "added")["state"] == "copying"
    pipeline.sync()
    assert "items" not in copied_since(pipeline, before)


@into("sqlite")
def test_a_new_destination_gets_a_new_copy(source, pipeline, postgres):
    create_items(source)
    first = pipeline.destination
    for destination in (first, postgres, first):
        pipeline.destination = destination
        pipeline.sync("--on-full-load", "clear")
        change_items(source)
    assert source.slots() == ["zb_pipeline_mirror"]


@pytest.mark.threads
@into_servers_and_sqlite_when_full
def test_recopy_redoes_one_table_or_all(source, destination, pipeline):
    def damage(table):
        destination.query(f"DELETE FROM {destination.relation(table)} WHERE id = 5")

    for table in ("items", "notes"):
        create_items(source, name=table)
    with pipeline.streaming() as run:
        before = generations(pipeline)
        damage("items")
        assert_explained(pipeline.command("recopy", "absent", status=1), "absent")
        pipeline.command("recopy", "items")
        pipeline.wait_until_mirrored(run)
    assert copied_since(pipeline, before) == {"items"}

    for arguments, expected in ((["public.notes"], {"notes"}), ([], {"items", "notes"})):
        before = generations(pipeline)
        damage("notes")
        pipeline.command("recopy", *arguments)
        pipeline.sync()
        assert copied_since(pipeline, before) == expected

    before = generations(pipeline)
    pipeline.once()
    assert copied_since(pipeline, before) == set()


def create_wide(source, key="PRIMARY KEY"):
    """Five or six ranges of about a thousand rows."""
    source.execute(
        f"CREATE TABLE wide (id int {key}, body text); ALTER TABLE wide REPLICA IDENTITY FULL;"
        " INSERT INTO wide SELECT g, repeat(md5(g::text), 32) FROM generate_series(1, 5000) g"
    )


def finished_share(pipeline):
    store = SqliteDestination(pipeline.program.state / "tailrace.db")
    return store.query("SELECT coalesce(avg(done), 0) FROM x_copy_ranges")[0][0]


def kill_a_slow_copy(pipeline, when):
    run = pipeline.start("--copy-rate", "500", "--copy-workers", "1")
    pipeline.wait_for_state(run, "copying")
    run.wait_for(when, "a part of the copy", interval=0.1)
    run.kill()


@into_servers_and_sqlite_when_full
def test_a_killed_copy_keeps_its_finished_ranges(source, pipeline):
    def bytes_of_a_run():
        proxy.allowance = plenty = 10**9
        pipeline.sync()
        return plenty - proxy.allowance

    create_wide(source)
    kill_a_slow_copy(pipeline, when=lambda: finished_share(pipeline))
    kept = finished_share(pipeline)
    assert kept < 1
    source.execute(
        "DELETE FROM wide WHERE id % 500 = 1; UPDATE wide SET body = 'new' WHERE id % 500 = 2",
        "UPDATE wide SET id = -id WHERE id % 500 = 3; INSERT INTO wide VALUES (1, 'again')",
    )
    with source_proxy(pipeline) as proxy:
        resumed = bytes_of_a_run()
        pipeline.command("recopy")
        assert resumed < bytes_of_a_run() * (1 - kept / 2)


@into("sqlite")
@pytest.mark.parametrize(
    "event",
    [
        "DELETE FROM wide WHERE id < 10; CREATE INDEX shuffled ON wide (md5(id::text));"
        " CLUSTER wide USING shuffled",
        "SELECT pg_drop_replication_slot('zb_pipeline_mirror'); DELETE FROM wide WHERE id < 10",
    ],
    ids=["rewritten", "slot_dropped"],
)
def test_finished_ranges_are_given_up_when_they_cannot_be_trusted(source, pipeline, event):
    create_wide(source)
    kill_a_slow_copy(pipeline, when=lambda: finished_share(pipeline))
    wait_for_idle_slots(source)
    source.execute(event)
    pipeline.sync()


@into("sqlite")
def test_a_killed_copy_of_a_keyless_table_starts_over(source, pipeline):
    create_wide(source, key="")
    kill_a_slow_copy(pipeline, when=lambda: progress(pipeline, "wide")["rows_copied"] > 1200)
    source.execute("UPDATE wide SET body = 'moved' WHERE id % 500 = 2")
    pipeline.sync()
