"""Exactly once: through kills, commits of unknown outcome, conflicts and frozen owners."""

import json
import signal

import pytest

from faults.probes import expire_lease
from faults.trial import thaw_deposed
from iceberg.kit import PROMPT, Prompt, into_both, into_rest, litter, snapshots
from kit.copies import kill_when_a_range_is_kept
from kit.faults import crash_at, destination_proxy, freeze_at, kill_at_random, progress_forgotten
from kit.items import add_items, change_items, create_items
from kit.marks import needs_shared
from kit.reports import copied_since, generations
from kit.workloads import CHINOOK_STATEMENTS, MIXED_STATEMENTS, MIXED_TABLES, load_chinook
from kit.workloads import random_writers
from support.destinations.postgres import PostgresDestination
from support.paths import SHARED

COMMIT = b'"add-snapshot"'


def reply(status, body=b"{}"):
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)


def create_pair(source):
    """In the keyless one, a change that is applied twice shows."""
    create_items(source, 50)
    source.execute("CREATE TABLE ledger (n int); ALTER TABLE ledger REPLICA IDENTITY FULL")


def change_pair(source):
    source.execute(
        "UPDATE items SET n = n + 1 WHERE id % 3 = 0; INSERT INTO ledger VALUES (1), (1), (1);"
        " DELETE FROM ledger WHERE ctid = (SELECT min(ctid) FROM ledger)"
    )


@needs_shared
@into_both
def test_chinook_and_orders_under_writes_changes_and_kills(
    source, destination, pipeline, rng, size, both_read
):
    load_chinook(source)
    source.execute(
        (SHARED / "bench" / "workload.sql").read_text(), f"CALL fill({size(20_000, 300_000)})"
    )
    statements = CHINOOK_STATEMENTS + [
        (6, "UPDATE orders SET amount = amount + 1 WHERE id BETWEEN {a} * 50 AND {a} * 50 + 30"),
        (2, "DELETE FROM orders WHERE id = {b}"),
    ]
    with random_writers(source, rng, statements, writers=1):
        for change in (
            "ADD extra int DEFAULT 3",
            "RENAME note TO remark",
            "ALTER customer_id TYPE bigint",
        ):
            kill_at_random(Prompt(pipeline), rng, size(2, 20))
            source.execute(f"ALTER TABLE orders {change}")
        with pipeline.streaming(*PROMPT) as run:
            run.wait_for(
                lambda: "replace"
                in (s["summary"]["operation"] for s in snapshots(destination, "orders")),
                "a compaction",
                interval=0.5,
            )
    pipeline.once()
    both_read()
    pipeline.command("verify")


@pytest.mark.threads
def test_keyless_rows_large_values_and_truncates_under_kills(
    source, pipeline, rng, size, both_read
):
    source.execute(MIXED_TABLES)
    with random_writers(source, rng, MIXED_STATEMENTS):
        kill_at_random(Prompt(pipeline), rng, size(6, 60))
    pipeline.once()
    both_read()


@pytest.mark.fault_points
@pytest.mark.parametrize(
    "point",
    ["before_snapshot", "before_version_hint", "after_snapshot", "between_tables", "after_commit"],
)
def test_a_crash_in_a_commit(source, destination, pipeline, point):
    create_pair(source)
    source.execute("INSERT INTO ledger VALUES (1)")
    crash_at(pipeline, point)
    change_pair(source)
    pipeline.sync()
    before = generations(pipeline)
    change_pair(source)
    crash_at(pipeline, point)
    change_pair(source)
    pipeline.sync()
    assert not copied_since(pipeline, before)


@pytest.mark.fault_points
def test_a_crash_in_compaction_or_cleaning_leaves_no_litter_for_good(source, destination, pipeline):
    create_items(source, 900)
    crash_at(pipeline, "mid_sweep")
    source.execute("UPDATE items SET n = 1 WHERE id > 400")
    crash_at(pipeline, "mid_compaction")
    change_items(source)
    pipeline.sync()
    assert litter(destination) != []
    pipeline.command("recopy")
    pipeline.sync()
    assert litter(destination) == []


def test_replayed_changes_are_passed_over(source, destination, pipeline):
    create_pair(source)
    pipeline.sync()
    with progress_forgotten(pipeline):
        change_pair(source)
        pipeline.sync()
    count = len(snapshots(destination))
    pipeline.sync()
    assert len(snapshots(destination)) == count


@into_both
def test_a_copy_is_resumed_without_the_index(source, destination, pipeline):
    create_items(source, 60_000)
    kill_when_a_range_is_kept(pipeline)
    assert destination.select("items", "id") == []
    for path in (pipeline.program.state / "iceberg").iterdir():
        path.unlink()
    source.execute("UPDATE items SET n = 1 WHERE id % 100 = 0; DELETE FROM items WHERE id % 99 = 0")
    pipeline.sync()
    assert generations(pipeline) == {"items": 1}


def test_a_copy_whose_files_were_cleaned_away_starts_again(source, destination, pipeline):
    create_items(source, 60_000)
    kill_when_a_range_is_kept(pipeline)
    min(destination.folder.rglob("*.parquet")).unlink()
    assert "lost the unfinished copy" in pipeline.sync().stderr
    assert litter(destination) == []


@into_rest
@pytest.mark.parametrize("fate", ["swallowed", "504 that did commit", 409, 503, 200])
def test_a_commit_whose_outcome_is_unknown(source, destination, pipeline, fate):
    create_pair(source)
    with destination_proxy(pipeline) as proxy:
        for _ in ("copy", "changes"):
            change_pair(source)
            if isinstance(fate, int):
                trap = proxy.answer(COMMIT, reply(fate, b'{"error": {"message": "no"}}'))
            else:
                trap = proxy.swallow_reply(COMMIT, b"" if fate == "swallowed" else reply(504))
            pipeline.sync()
            assert trap.sprung.is_set()
    assert generations(pipeline) == {"items": 1, "ledger": 1}
    assert destination.call("files", "items", True) and destination.call("files", "ledger", True)


@into_rest
def test_a_commit_that_arrives_after_its_retry_and_later_ones(source, pipeline):
    create_pair(source)
    with destination_proxy(pipeline) as proxy:
        pipeline.sync()
        proxy.delay(COMMIT)
        for _ in range(2):
            change_pair(source)
            pipeline.sync()
        assert b" 409 " in proxy.deliver_late()
        pipeline.assert_mirrored()


@into_rest
def test_one_that_lands_while_its_changes_are_replayed(source, pipeline):
    create_pair(source)
    with destination_proxy(pipeline) as proxy:
        pipeline.sync()
        proxy.delay(COMMIT)
        retry = proxy.delay(COMMIT)
        third = proxy.before(COMMIT, proxy.deliver_late)
        source.execute("INSERT INTO ledger VALUES (1)")
        pipeline.sync()
        assert retry.sprung.is_set() and third.sprung.is_set()
        assert b" 409 " in proxy.deliver_late()
    pipeline.assert_mirrored()


@into_rest
def test_another_writer_compacts_just_before_our_commit(source, destination, pipeline, both_read):
    create_items(source, 100)
    with destination_proxy(pipeline) as proxy:
        pipeline.sync()
        trap = proxy.before(COMMIT, lambda: destination.call("compact", "items"))
        change_items(source)
        pipeline.once()
        assert trap.sprung.is_set()
    both_read()


@pytest.mark.fault_points
def test_the_same_in_a_folder(source, destination, pipeline, both_read):
    create_items(source, 100)
    pipeline.sync()
    change_items(source)
    run = freeze_at(pipeline, "before_snapshot", "--once")
    destination.call("compact", "items")
    run.process.send_signal(signal.SIGCONT)
    run.expect_exit(0)
    both_read()


@pytest.mark.fault_points
@pytest.mark.parametrize("point", ["before_snapshot", "after_snapshot"])
def test_an_owner_that_wakes_does_no_harm(source, destination, pipeline, postgres_store, point):
    create_pair(source)
    pipeline.sync()
    change_pair(source)
    frozen = freeze_at(pipeline, point, *PROMPT)
    expire_lease(PostgresDestination(postgres_store))
    with pipeline.streaming(*PROMPT) as run:
        add_items(source, 3)
        change_pair(source)
        pipeline.wait_until_mirrored(run)
        thaw_deposed(frozen)
        change_pair(source)
        pipeline.wait_until_mirrored(run)
    assert destination.call("files", "items", True)


@into_rest
def test_a_stale_answer_after_a_commit_repeats_nothing(source, destination, pipeline):
    create_pair(source)
    with destination_proxy(pipeline) as proxy:
        pipeline.sync()
        stale = reply(200, json.dumps({"metadata": destination.metadata("items")}).encode())
        traps = []
        proxy.before(COMMIT, lambda: traps.append(proxy.answer(b"GET /v1/lake", stale)))
        change_items(source)
        pipeline.sync()
        assert traps[0].sprung.is_set()
