"""Compaction and expiry, by us and by other writers, and the index of keys."""

import json
import shutil

import pytest

from iceberg.kit import PROMPT, commit_each, indexes, into_both, kinds, litter, newest_metadata
from iceberg.kit import on_disk, snapshots
from kit.items import add_items, change_items, create_items
from kit.reports import assert_explained, copied_since, generations
from support.memory import peak_mib_of_once
from support.waiting import wait_until


def upserts(rng, count):
    for n in range(count):
        yield (
            f"DELETE FROM items WHERE id = {rng.randint(1, 900)}; INSERT INTO items"
            f" VALUES ({rng.randint(1, 900)}, 'new', {n}) ON CONFLICT (id) DO UPDATE SET n = {n}"
        )


@pytest.mark.unsanitized
@pytest.mark.timeout(3600)
def test_the_files_stay_few_over_thousands_of_commits(
    source, destination, pipeline, rng, size, both_read
):
    create_items(source, 700)
    with pipeline.streaming(*PROMPT) as run:
        for _ in range(size(20, 100)):
            commit_each(pipeline, run, upserts(rng, 100))
            assert len(on_disk(destination)) < 600
    both_read()
    live = kinds(destination)
    assert live["data"] < 24 and live["position_deletes"] < 16 and live["manifest"] < 34
    assert len(snapshots(destination)) <= 80
    assert litter(destination) == []


def test_compaction_keeps_renamed_and_unfed_columns_and_tagged_snapshots(
    source, destination, pipeline, rng, both_read, clickhouse_server
):
    create_items(source, 700)
    source.execute("ALTER TABLE items ADD gone int DEFAULT 7; INSERT INTO items VALUES (5000)")
    pipeline.sync()
    tagged = snapshots(destination)[0]["snapshot-id"]
    destination.call("point", "items", "audit", tagged)
    for change in ("DROP gone", "RENAME label TO title"):
        source.execute(f"ALTER TABLE items {change}")
        pipeline.once()
    destination.unfed["public.items"] = ["gone"]
    with pipeline.streaming(*PROMPT) as run:
        commit_each(pipeline, run, ["UPDATE items SET n = -1 WHERE id < 300", *upserts(rng, 90)])
    both_read()
    assert "replace" in {snapshot["summary"]["operation"] for snapshot in snapshots(destination)}
    assert len(snapshots(destination)) <= 81
    assert destination.select("items", "gone", where="id = 5000") == [(7,)]
    assert len(destination.select("items", "id", at=tagged)) == 701
    assert litter(destination) == []
    # It answers this from the snapshot's totals.
    counted = clickhouse_server.execute(f"SELECT count() FROM {destination.relation('items')}")
    assert int(counted) == source.value("SELECT count(*) FROM items")


@pytest.mark.parametrize("fate", ["lost", "damaged", "older"])
def test_the_index_is_rebuilt(source, pipeline, fate, tmp_path):
    create_items(source, 2000)
    pipeline.sync()
    change_items(source)
    pipeline.sync()
    [index] = indexes(pipeline)
    shutil.copy(index, tmp_path / "older")
    source.execute("UPDATE items SET n = 1 WHERE id % 9 = 0")
    pipeline.sync()
    before = generations(pipeline)
    index.unlink()
    if fate != "lost":
        index.write_bytes((tmp_path / "older").read_bytes() if fate == "older" else b"x" * 9000)
    source.execute("UPDATE items SET n = 2 WHERE id % 6 = 0; DELETE FROM items WHERE id % 45 = 0")
    pipeline.sync()
    assert not copied_since(pipeline, before)


@into_both
def test_another_writer_compacts_while_changes_wait(source, destination, pipeline, both_read):
    create_items(source, 500)
    pipeline.sync()
    change_items(source)
    before = generations(pipeline)
    with pipeline.streaming() as run:
        pipeline.wait_until_mirrored(run)
        source.execute("UPDATE items SET n = 2 WHERE id % 7 = 0")
        run.wait_for(lambda: pipeline.status()["lag_seconds"] > 1, "the change to wait")
        destination.call("compact", "items")
    pipeline.once()
    both_read()
    assert not copied_since(pipeline, before)


DELTAS = {"id": "DELTA_BINARY_PACKED", "big": "DELTA_BINARY_PACKED", "x": "BYTE_STREAM_SPLIT"}
DELTAS |= {"a": "DELTA_BYTE_ARRAY", "b": "DELTA_LENGTH_BYTE_ARRAY", "p": "DELTA_BYTE_ARRAY"}


def test_other_writers_encodings_are_read(source, destination, pipeline):
    source.execute(
        "CREATE TABLE t AS SELECT g AS id, (g::bigint << 47) * (1 - g % 2 * 2) AS big,"
        " g / 7.0::real AS x, 'row ' || nullif(g % 900, 3) AS a, repeat('b', g % 5) AS b,"
        " (g / -3.0)::numeric(9,2) AS p,"
        " nullif(g % 3 = 0, g % 7 = 0) AS f FROM generate_series(1, 5000) g;"
        " ALTER TABLE t REPLICA IDENTITY FULL"
    )
    pipeline.sync()
    for turn, options in enumerate(
        [
            {"compression": "snappy", "row_group_size": 1500},
            {"compression": "gzip", "data_page_version": "2.0", "data_page_size": 999},
            {"compression": "lz4", "dictionary_pagesize_limit": 500, "data_page_size": 999},
            {"compression": "none", "use_dictionary": False, "column_encoding": DELTAS},
        ]
    ):
        destination.call("compact", "t", options)
        pipeline.command("verify")
        source.execute(f"UPDATE t SET b = 'new' WHERE id % 11 = {turn}")
        pipeline.sync()


def test_a_table_that_was_rolled_back_is_copied_again(source, destination, pipeline):
    create_items(source)
    pipeline.sync()
    change_items(source)
    pipeline.sync()
    destination.call("point", "items", None, snapshots(destination)[0]["snapshot-id"])
    assert "rolled back" in pipeline.sync().stderr


def test_so_is_one_whose_catalog_has_lost_a_commit(source, destination, pipeline):
    create_items(source)
    pipeline.sync()
    change_items(source)
    pipeline.sync()
    newest_metadata(destination)[0].unlink()
    assert "lost commits" in pipeline.sync().stderr


def test_so_is_one_that_was_removed(source, destination, pipeline):
    create_items(source)
    with pipeline.streaming(*PROMPT) as run:
        shutil.rmtree(destination.folder)
        change_items(source)
        pipeline.wait_until_mirrored(run)


def test_a_moved_folder_is_refused(source, destination, pipeline, tmp_path):
    create_items(source)
    pipeline.sync()
    pipeline.destination_address = (
        f"iceberg:{shutil.copytree(destination.folder, tmp_path / 'copy')}"
    )
    assert_explained(pipeline.once(status=1), "cannot move")


def test_damaged_files_give_errors(source, destination, pipeline, rng):
    create_items(source, 300)
    pipeline.sync()
    change_items(source)
    pipeline.sync()
    paths = [path for path in on_disk(destination) if path.suffix in (".avro", ".parquet")]
    refusals = 0
    for path in paths * 4:
        whole = path.read_bytes()
        damaged = bytearray(whole)
        for _ in range(3):
            damaged[-rng.randint(1, min(len(whole), 700))] = rng.randrange(256)
        path.write_bytes(damaged)
        run = pipeline.program.start("verify", pipeline.name)
        # A file that seems to be missing is waited for, as one that has just expired.
        wait_until(lambda: not run.alive or "waiting, since" in run.stderr, "verify to end")
        assert run.process.poll() in (None, 0, 1)
        refusals += run.process.poll() != 0
        run.discard()
        path.write_bytes(whole)
    assert refusals > 0


def test_a_tables_own_retention_is_kept(source, destination, pipeline, rng):
    create_items(source)
    pipeline.sync()
    path, metadata = newest_metadata(destination)
    metadata["properties"]["history.expire.max-snapshot-age-ms"] = "86400000"
    path.write_text(json.dumps(metadata))
    with pipeline.streaming(*PROMPT) as run:
        commit_each(pipeline, run, upserts(rng, 85))
    assert len(snapshots(destination)) > 85


@pytest.mark.unsanitized
def test_memory_does_not_follow_a_table_or_a_transaction(source, pipeline, size):
    rows = size(400_000, 4_000_000)
    create_items(source, rows)
    assert peak_mib_of_once(pipeline) < 192
    source.execute("UPDATE items SET n = 1")
    add_items(source, 10)
    assert peak_mib_of_once(pipeline) < 192
    pipeline.command("verify")


def test_files_of_another_table_in_the_same_folder_stay(source, destination, pipeline):
    """A catalog leaves them so when it renames a table, and another is made under the old name."""
    create_items(source)
    pipeline.sync()
    theirs = [path for path in on_disk(destination) if path.suffix in (".avro", ".parquet")]
    for path in set(on_disk(destination)) - set(theirs):
        path.unlink()
    pipeline.sync()
    assert all(path.exists() for path in theirs)
