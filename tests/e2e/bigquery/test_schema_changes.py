"""A field can be neither renamed, retyped nor dropped, so the view follows the source."""

import pytest

from bigquery.kit import INSERT, add_to_log, create_log, current, data_fields, logged
from kit.faults import crash_at, progress_forgotten
from kit.items import add_items, change_items, create_items
from kit.reports import assert_explained, copied_since, generations, lines_with
from kit.timing import following, running_and_stopped
from test_column_changes import ALWAYS, CHANGES, COLUMNS, IF_IT_LIKES, on_table


@running_and_stopped
def test_every_change_of_columns_amid_writes(source, pipeline, running):
    fill = "INSERT INTO {t} SELECT g, g, 'row ' || g, g / 4.0 FROM generate_series(1, 6) g"
    for table, change in CHANGES.items():
        source.execute(*on_table(table, f"CREATE TABLE {{t}} ({COLUMNS})", fill, change.setup))
    copied = {table for table, change in CHANGES.items() if change.copied == ALWAYS}
    copied |= {"keyless_add", "keyless_drop"}
    # The source's log cannot always tell these apart from other changes.
    free = {table for table, change in CHANGES.items() if change.copied == IF_IT_LIKES}

    with following(pipeline, running) as follower:
        before = generations(pipeline)
        for table, change in CHANGES.items():
            later = f"INSERT INTO {{t}} VALUES ({change.new_row}); DELETE FROM {{t}} WHERE n = 4"
            source.execute(*on_table(table, "UPDATE {t} SET n = -n WHERE n < 3", change.sql, later))
        follower.catch_up(until=lambda: not running or copied_since(pipeline, before) >= copied)
    assert copied_since(pipeline, before) - free == copied
    pipeline.command("verify")


@pytest.fixture
def items(source, stand_in, pipeline):
    stand_in.dataset.update_window_seconds = 0.5
    create_items(source)
    pipeline.once()


def alter(pipeline, *changes):
    for change in changes:
        pipeline.source.execute(f"ALTER TABLE items {change}")
        add_items(pipeline.source, 1)
        pipeline.sync()


def test_renames_and_drops_change_only_the_view(source, destination, pipeline, items):
    alter(pipeline, "RENAME label TO title", "RENAME n TO count")
    assert data_fields(destination, "public_items").keys() == {"id", "label", "n"}
    alter(pipeline, "ADD label int DEFAULT 7", "DROP count")
    fields = {"id": "INTEGER", "label": "STRING", "n": "INTEGER", "label_2": "INTEGER"}
    assert data_fields(destination, "public_items") == fields
    assert list(destination.fields("public_items_current")) == ["id", "title", "label"]
    source.execute(
        "ALTER TABLE items RENAME id TO code; UPDATE items SET label = NULL WHERE code = 1"
    )
    pipeline.sync()
    assert generations(pipeline) == {"items": 1}
    pipeline.command("verify")


def test_a_column_that_is_added_again_shows_nothing_of_its_past(destination, pipeline, items):
    alter(pipeline, "DROP n", "ADD n int")
    assert set(destination.query(f"SELECT n FROM {destination.current('items')}")) == {(None,)}
    assert (0,) in logged(destination, "items", "n")
    assert generations(pipeline) == {"items": 1}
    pipeline.command("verify")


def test_a_new_type_gets_a_new_field_and_the_view_moves_on_at_once(
    source, destination, stand_in, pipeline, items
):
    before, sights = current(destination, "items"), []

    def look_afterwards(stand_in, call):
        reply = stand_in.perform(call)
        sights.append(current(destination, "items"))
        return reply

    stand_in.inject(INSERT, look_afterwards, 2)
    alter(pipeline, "ALTER n TYPE text USING 'n' || n")
    assert sights == [before, before]
    alter(pipeline, "ALTER n TYPE int USING length(n)")
    fields = {"id": "INTEGER", "label": "STRING", "n": "INTEGER", "n_2": "STRING"}
    assert data_fields(destination, "public_items") == fields


def test_a_late_row_without_a_new_column_keeps_its_default(
    source, destination, stand_in, pipeline, items
):
    source.execute("UPDATE items SET n = 1 WHERE id = 1", "ALTER TABLE items ADD x int DEFAULT 5")
    source.execute("UPDATE items SET x = NULL WHERE id = 2")
    pipeline.sync()
    version = max(lsn for id, lsn in logged(destination, "items", "id, _zb_lsn") if id == 1)
    label = source.value("SELECT label FROM items WHERE id = 1")
    late = {"id": "1", "label": label, "n": "1", "_zb_synced_at": "2999-01-01T00:00:00Z"}
    add_to_log(stand_in, "public_items", int(version), late | {"_zb_op": "update"})
    assert generations(pipeline) == {"items": 1}
    pipeline.assert_mirrored()
    pipeline.command("verify")


def test_what_a_user_has_added_to_the_log_stays(destination, stand_in, pipeline, items):
    fields = destination.describe("public_items")["schema"]["fields"]
    mine = [fields[0] | {"description": "The key"}, *fields[1:], {"name": "mine", "type": "DATE"}]
    stand_in.dataset.patch("public_items", {"schema": {"fields": mine}, "labels": {"team": "a"}})
    alter(pipeline, "ADD extra int")
    described = destination.describe("public_items")
    assert described["schema"]["fields"][:-1] == mine and described["labels"]["team"] == "a"


@pytest.mark.fault_points
def test_a_change_that_is_cut_short_or_replayed(source, pipeline, items):
    source.execute(
        "ALTER TABLE items ADD extra int DEFAULT 5", "INSERT INTO items VALUES (50, '', 0, NULL)"
    )
    crash_at(pipeline, "after_alter")
    with progress_forgotten(pipeline):
        pipeline.sync()
    pipeline.sync()
    swap = "; ".join(
        f"ALTER TABLE items RENAME {step}" for step in ("n TO x", "extra TO n", "x TO extra")
    )
    source.execute(swap)
    with progress_forgotten(pipeline):
        pipeline.sync()
    source.execute(swap)
    change_items(source)
    pipeline.sync()


def test_too_many_updates_of_a_view_are_waited_out(stand_in, pipeline, items):
    view = stand_in.dataset.tables["public_items_current"]
    stand_in.dataset.update_window_seconds = 3
    view.updates *= 5
    alter(pipeline, "RENAME label TO title")
    assert 403 in {call.status for call in stand_in.calls_of("tables.patch")}


def test_a_renamed_table_is_copied_to_its_new_name(source, destination, stand_in, pipeline, items):
    old = current(destination, "items")
    source.execute("ALTER TABLE items RENAME TO goods")
    change_items(source, "goods")
    assert "renamed" in lines_with(pipeline.sync(), "copying public.goods again")
    assert current(destination, "items") == old
    source.execute("ALTER TABLE goods RENAME TO items")
    pipeline.sync()

    create_log(stand_in, "public_taken", ("id", "INT64"))
    source.execute("ALTER TABLE items RENAME TO taken")
    assert_explained(pipeline.once(status=1), "public_taken", "--ddl ignore")


def test_a_new_table_and_one_that_is_made_anew(source, pipeline, items):
    with pipeline.streaming() as run:
        create_items(source, name="more")
        source.execute("DROP TABLE items; CREATE TABLE items (n text PRIMARY KEY, id date)")
        source.execute("INSERT INTO items VALUES ('a', '2024-02-29')")
        pipeline.wait_until_mirrored(run)


def test_ddl_fail_and_ignore_alter_nothing(source, destination, pipeline, items):
    view = destination.describe("public_items_current")
    source.execute(
        "ALTER TABLE items ADD extra int DEFAULT 1; ALTER TABLE items RENAME label TO title"
    )
    change_items(source)
    assert_explained(pipeline.once("--ddl", "fail", status=1), "items", "--ddl apply")
    pipeline.once("--ddl", "ignore")
    assert current(destination, "items") == source.query(
        "SELECT id, title, n FROM items ORDER BY 1"
    )
    assert destination.describe("public_items_current") == view
    assert "extra" not in destination.fields("public_items")
    pipeline.sync("--ddl", "apply")
