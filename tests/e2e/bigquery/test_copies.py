"""Copies and their generations, and tables that were there before."""

import math
import shutil

import pytest

from bigquery.kit import BAG, INSERT, REMOVE_ONE, add_to_log, create_log, current
from faults.probes import default_store, expire_lease
from faults.trial import thaw_deposed
from kit.copies import kill_when_a_range_is_kept
from kit.faults import crash_at, freeze_at
from kit.items import change_items, create_items
from kit.reports import assert_explained, assert_refused, generations, lines_with
from support.bigquery import faults

FIELDS = ("id", "INT64"), ("label", "STRING"), ("n", "INT64")
APPEND = ("--on-full-load", "append")


@pytest.fixture(autouse=True)
def items(source, stand_in):
    create_items(source)
    stand_in.dataset.update_window_seconds = 0.5


def test_readers_see_the_old_rows_and_then_the_new(source, destination, stand_in, pipeline):
    source.execute(f"{BAG}; INSERT INTO bag VALUES (1), (1), (2)")
    pipeline.once()
    pipeline.command("pause")
    change_items(source)
    source.execute(REMOVE_ONE)
    pipeline.command("resume")
    before = {table: current(destination, table) for table in ("items", "bag")}
    sights = []

    def look_afterwards(stand_in, call):
        reply = stand_in.perform(call)
        sights.append(
            (
                call.method,
                call.table,
                call.body.get("rows"),
                {t: current(destination, t) for t in before},
            )
        )
        return reply

    for method in (INSERT, "tables.patch"):
        stand_in.inject(method, look_afterwards, math.inf)
    pipeline.sync()
    for table, old in before.items():
        new = current(destination, table)
        own = [sight for sight in sights if sight[1].startswith(f"public_{table}")]
        assert [seen[table] for *_, seen in own] == [old] * (len(own) - 1) + [new] and old != new
        ops = [row["json"]["_zb_op"] for _, _, rows, _ in own for row in rows or ()]
        assert ops == ["snapshot"] * len(new) + ["truncate"], "the barrier is last"


@pytest.mark.fault_points
@pytest.mark.parametrize(
    "point", ["mid_copy", "after_range", "before_barrier", "after_barrier", "before_commit"]
)
def test_a_kill_in_a_first_copy_and_in_a_second(source, destination, pipeline, point):
    source.execute(f"{BAG}; INSERT INTO bag SELECT 1 FROM generate_series(1, 5)")
    for _ in range(2):
        crash_at(pipeline, point)
        source.execute("DELETE FROM items WHERE id = (SELECT min(id) FROM items)")
        source.execute(REMOVE_ONE)
        pipeline.sync()
        pipeline.command("recopy")
        source.execute("ALTER TABLE items ALTER n TYPE text USING n || '0'")


def test_a_copy_goes_on_where_it_was_killed(source, destination, pipeline):
    source.execute("INSERT INTO items SELECT g, 'narrow' FROM generate_series(11, 60000) g")
    kill_when_a_range_is_kept(pipeline)
    assert not destination.has("items")
    source.execute(
        "DELETE FROM items WHERE id % 1000 = 1; UPDATE items SET n = 1 WHERE id % 999 = 0"
    )
    pipeline.once()
    totals = "SELECT count(*), sum(id), sum(n) FROM "
    assert destination.query(totals + destination.current("items")) == source.query(
        totals + "items"
    )
    assert generations(pipeline) == {"items": 1}


@pytest.mark.parametrize("has_labels", [True, False])
def test_a_lost_store_still_gets_a_higher_generation(
    source, stand_in, program, pipeline, has_labels
):
    pipeline.once()
    pipeline.command("recopy")
    pipeline.once()
    pipeline.command("delete")
    shutil.rmtree(program.state)
    if not has_labels:
        stand_in.dataset.tables["public_items"].resource["labels"].clear()
        stand_in.dataset.drop("public_items_current")
    change_items(source)
    assert_refused(pipeline, "public_items", "--on-full-load")
    stand_in.calls.clear()
    pipeline.sync("--on-full-load", "clear")
    assert generations(pipeline) == {"items": 3}
    assert bool(stand_in.calls_of("tabledata.list")) != has_labels


def test_a_store_that_is_older_than_the_destination(source, program, pipeline, tmp_path):
    pipeline.once()
    shutil.copytree(program.state, tmp_path / "backup")
    pipeline.command("recopy")
    pipeline.once()
    shutil.rmtree(program.state)
    shutil.copytree(tmp_path / "backup", program.state)
    change_items(source)
    pipeline.sync()
    assert generations(pipeline) == {"items": 3}


@pytest.fixture
def occupied(stand_in):
    create_log(stand_in, "public_items", *FIELDS)
    add_to_log(stand_in, "public_items", 7 << 104, {"id": "1", "n": "-1"}, {"id": "500", "n": "-1"})


def test_rows_from_elsewhere_are_refused_until_they_may_be_cleared(pipeline, occupied):
    assert_refused(pipeline, "public_items", "--on-full-load")
    assert "streaming buffer" in lines_with(pipeline.sync("--on-full-load", "clear"), "warning: ")
    assert generations(pipeline) == {"items": 8}


def test_append_keeps_them_through_copies_and_truncates(source, destination, pipeline, occupied):
    def assert_appended():
        pipeline.once(*APPEND)
        ours = source.query("SELECT id, n FROM items ORDER BY id")
        assert current(destination, "items", "id, n") == [*ours, (500, -1)]
        pipeline.command("verify")

    assert_appended()
    pipeline.command("pause")
    change_items(source)
    pipeline.command("resume")
    assert_appended()
    source.execute("TRUNCATE items; INSERT INTO items VALUES (2)")
    assert_appended()

    source.execute("ALTER TABLE items ALTER n TYPE text")
    assert_explained(pipeline.once(*APPEND, status=1), "rows from elsewhere", "clear")
    pipeline.sync("--on-full-load", "clear")


@pytest.mark.parametrize(
    "fields, mention",
    [
        (FIELDS[:2], "lacks the column n INT64"),
        ((*FIELDS[:2], ("n", "STRING")), "column n is not a plain INT64"),
        ((*FIELDS, {"name": "more", "type": "DATE", "mode": "REQUIRED"}), "REQUIRED"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(stand_in, pipeline, fields, mention):
    create_log(stand_in, "public_items", *fields)
    assert_refused(pipeline, "public_items", mention)


def test_someone_elses_table_of_the_views_name_is_left_alone(stand_in, pipeline):
    create_log(stand_in, "public_items_current", *FIELDS)
    assert_refused(pipeline, "public_items_current", "--prefix")


@pytest.mark.parametrize("deed, why", [("drop", "is gone"), ("truncate", "was emptied")])
def test_a_table_that_loses_its_rows_is_copied_once_it_keeps_them(
    source, stand_in, pipeline, deed, why
):
    pipeline.once()
    getattr(stand_in.dataset, deed)("public_items")
    change_items(source)
    assert why in lines_with(pipeline.sync(), "copying public.items again")


@pytest.mark.parametrize("deed, why", [("drop", "is gone"), ("truncate", "was emptied")])
def test_so_is_one_that_only_the_stream_had_filled(source, stand_in, pipeline, deed, why):
    source.execute("DELETE FROM items")
    pipeline.once()
    assert not lines_with(pipeline.sync(), "again"), "a table without rows was not emptied"
    source.execute("INSERT INTO items VALUES (1), (2)")
    pipeline.sync()
    getattr(stand_in.dataset, deed)("public_items")
    if deed == "drop":
        stand_in.dataset.drop("public_items_current")
    assert why in lines_with(pipeline.sync(), "copying public.items again")
    assert generations(pipeline) == {"items": 2}


def test_a_table_that_is_dropped_under_the_stream(source, stand_in, pipeline):
    with pipeline.streaming() as run:
        with stand_in.lock:
            stand_in.dataset.drop("public_items")
        change_items(source)
        run.wait_for(lambda: "public_items" in pipeline.destination.tables(), "a new table")
        pipeline.wait_until_mirrored(run)


def test_a_dropped_view_is_made_again(source, stand_in, pipeline):
    """That takes a copy only if the view alone knew which field is which."""
    for change, generation in (("SELECT", 1), ("ALTER TABLE items RENAME label TO title", 2)):
        source.execute(change)
        pipeline.once()
        stand_in.dataset.drop("public_items_current")
        pipeline.sync()
        assert generations(pipeline) == {"items": generation}


@pytest.mark.fault_points
def test_an_owner_that_has_lost_its_lease_cannot_put_back_its_view(source, destination, pipeline):
    pipeline.once()
    pipeline.command("recopy")
    old = freeze_at(pipeline, "before_barrier")
    expire_lease(default_store(pipeline))
    source.execute("ALTER TABLE items ALTER n TYPE text", "DELETE FROM items WHERE id = 1")
    with pipeline.streaming() as new:
        pipeline.wait_until_mirrored(new)
        view = destination.describe("public_items_current")
        thaw_deposed(old)
        assert destination.describe("public_items_current") == view
        pipeline.assert_mirrored()


def test_a_view_that_arrives_after_a_later_one_is_turned_away(source, stand_in, pipeline):
    pipeline.once()
    late = faults.Delayed()
    stand_in.inject("tables.patch", late, when=lambda call: call.table.endswith("_current"))
    for _ in range(2):
        pipeline.command("recopy")
        change_items(source)
        pipeline.once()
    assert [reply.status for reply in late.deliver(stand_in)] == [412]
    pipeline.assert_mirrored()
