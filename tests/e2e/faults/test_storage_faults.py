"""A disk fills up, a file is damaged, or a destination forgets what it has not flushed."""

import os
import resource
import shutil
from contextlib import contextmanager

import pytest

from faults.probes import (
    default_store,
    generations,
    is_clickhouse,
    log_head,
    postgres_first,
    slot_position,
    wait_until_acknowledged,
)
from kit.faults import destination_proxy, start_until_stalled
from kit.items import add_items, change_items, create_items
from kit.marks import into, into_servers
from kit.reports import assert_explained, lines_with


@pytest.fixture
def disk_full(program):
    """While disk_full(run) lasts, that process can write only to the start of any file.

    That leaves room for its messages, but not for the store.
    """
    program.launcher = ["env", "--ignore-signal=XFSZ"]

    @contextmanager
    def limited(run):
        pid, kind = run.process.pid, resource.RLIMIT_FSIZE
        before = resource.prlimit(pid, kind)
        resource.prlimit(pid, kind, (4096, before[1]))
        yield
        resource.prlimit(pid, kind, before)

    return limited


def wait_for_store_error(run):
    run.wait_for(lambda: "store" in lines_with(run, "trying again"), "an error about the store")


@postgres_first
def test_the_store_has_no_room_for_a_checkpoint(source, pipeline, disk_full):
    create_items(source)
    with pipeline.streaming() as run:
        with disk_full(run):
            change_items(source)
            committed = log_head(source)
            wait_for_store_error(run)
            assert slot_position(source) < committed
        change_items(source)
        wait_until_acknowledged(source, run)
        pipeline.assert_mirrored()
    assert generations(default_store(pipeline)) == {"items": 1}


@postgres_first
def test_the_store_has_no_room_for_the_changes_made_during_a_copy(source, pipeline, disk_full):
    create_items(source, 20_000)
    with destination_proxy(pipeline) as proxy:
        run = start_until_stalled(pipeline, proxy, allowance=200_000)
        with disk_full(run):
            source.execute("UPDATE items SET n = 1 WHERE id % 10 = 0")
            committed = log_head(source)
            wait_for_store_error(run)
            assert slot_position(source) < committed
        proxy.cut()
        proxy.release()
        pipeline.wait_until_mirrored(run)
        run.stop()


@contextmanager
def destination_full(pipeline):
    """Makes the server give the very error that it gives for a full disk."""
    query = pipeline.destination.query
    if is_clickhouse(pipeline):
        setting = "min_free_disk_bytes_to_perform_insert"
        query(f"ALTER TABLE public_items MODIFY SETTING {setting} = {2**60}")
        yield
        query(f"ALTER TABLE public_items RESET SETTING {setting}")
    else:
        query(
            "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS"
            " $$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$;"
            " CREATE TRIGGER refuse BEFORE INSERT ON items FOR EACH ROW EXECUTE FUNCTION refuse();"
            " ALTER TABLE items ENABLE ALWAYS TRIGGER refuse"
        )
        yield
        query("DROP FUNCTION refuse CASCADE")


@into_servers
def test_a_full_destination_is_waited_for_and_no_row_is_blamed(source, pipeline):
    create_items(source)
    with pipeline.streaming("--error-policy", "skip") as run:
        with destination_full(pipeline):
            add_items(source, 5)
            committed = log_head(source)
            assert "space" in str(pipeline.wait_for_state(run, "retrying")["last_error"]).lower()
            assert slot_position(source) < committed
        pipeline.wait_until_mirrored(run)


@into("postgres")
def test_a_torn_store_is_an_error_and_an_old_one_leads_to_a_copy(source, pipeline, tmp_path):
    store, backup = pipeline.program.state / "tailrace.db", tmp_path / "backup"
    create_items(source)
    pipeline.once()
    shutil.copytree(store.parent, backup)
    change_items(source)
    pipeline.once()

    default_store(pipeline).query("PRAGMA wal_checkpoint(TRUNCATE)")
    os.truncate(store, store.stat().st_size // 2 + 100)
    change_items(source)
    acknowledged = slot_position(source)
    assert_explained(pipeline.once(status=1), "store")
    assert slot_position(source) == acknowledged

    shutil.rmtree(store.parent)
    backup.rename(store.parent)
    pipeline.sync()


@into("postgres")
def test_a_destination_that_commits_asynchronously_crashes(source, destination, pipeline):
    database, server = destination.database, destination.server
    database.execute(f"ALTER DATABASE {database.name} SET synchronous_commit = off")
    create_items(source)
    with server.configured("wal_writer_delay", "10s"):
        pipeline.once()
        change_items(source)
        pipeline.once()
        with server.down(crash=True):
            pass
    pipeline.assert_mirrored()


@pytest.mark.fault_points
@into("postgres")
@pytest.mark.parametrize("bug", ["", "never_flush"])
def test_a_checkpoint_waits_until_lazy_commits_are_durable(source, destination, pipeline, bug):
    pipeline.program.env["TAILRACE_BUG"] = bug
    destination.query("CREATE EXTENSION pageinspect")
    create_items(source)
    with destination.server.configured("wal_writer_delay", "10s"):
        run = pipeline.start()
        pipeline.wait_for_state(run, "streaming")
        verdicts = []
        for _ in range(3):  # the server flushes by itself now and then
            change_items(source)
            wait_until_acknowledged(source, run)
            [(written, flushed)] = destination.query(
                "SELECT lsn - '0/0', pg_current_wal_flush_lsn() - '0/0'"
                " FROM page_header(get_raw_page('items', 0))"
            )
            verdicts.append(written <= flushed)
    assert all(verdicts) == (not bug)
