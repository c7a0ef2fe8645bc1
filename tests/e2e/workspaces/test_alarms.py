"""Scripts, changes of a value and buckets, on a source's log."""

import json
import signal

import pytest

from support.workspaces import step, sync, view
from workspaces.kit import on_both_stores

SPLIT = """
function transform(row)
  local rows = {}
  for word in string.gmatch(row.words, '%S+') do
    rows[#rows + 1] = {id = row.id, word = word, size = #word}
  end
  return rows
end
"""


def test_a_scripts_rows_go_with_the_row_that_gave_them(work, shop, reports):
    shop.execute("CREATE TABLE notes (id int PRIMARY KEY, words text)")
    shop.execute("INSERT INTO notes VALUES (1, 'a bb'), (2, 'ccc')")
    split = step("lua", "split", ["notes"], script=SPLIT, key=["id", "word"])
    work.define("shop", split, serve=sync("split", "reports"))
    held = "SELECT id, word, size FROM notes ORDER BY 1, 2"
    work.once()
    assert reports.query(held) == [(1, "a", 1), (1, "bb", 2), (2, "ccc", 3)]
    shop.execute("UPDATE notes SET words = 'bb dddd' WHERE id = 1")
    shop.execute("UPDATE notes SET words = '' WHERE id = 2", "INSERT INTO notes VALUES (3, 'e')")
    shop.execute("UPDATE notes SET id = 4 WHERE id = 3")
    work.once()
    assert reports.query(held) == [(1, "bb", 2), (1, "dddd", 4), (4, "e", 1)]
    assert work.report("verify")["equal"]


def test_a_script_that_repeats_a_key_needs_one_of_its_own(work, shop):
    shop.execute("CREATE TABLE notes (id int PRIMARY KEY, words text)")
    shop.execute("INSERT INTO notes VALUES (1, 'a bb')")
    work.define(
        "shop", step("lua", "split", ["notes"], script=SPLIT), serve=sync("split", "reports")
    )
    assert "dsl.upsert-needs-key" in work.once(status=1).stderr


def test_a_column_that_a_script_gives_later_is_added(work, shop, store):
    shop.execute("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    script = "function transform(row) if row.id > 1 then row.late = true end return row end"
    work.define("shop", step("lua", "mark", ["t"], script=script), view=view("marked", "mark"))
    work.once()
    shop.execute("INSERT INTO t VALUES (2)")
    work.once()
    assert store.query("SELECT id, late FROM marked ORDER BY id") == [(1, None), (2, True)]


@pytest.fixture
def doors(work, shop):
    shop.execute("CREATE TABLE doors (id int PRIMARY KEY, state text, seen int)")
    shop.execute("INSERT INTO doors VALUES (1, 'shut', 0), (2, 'shut', 0)")
    gate = step("on_value_change", "moved", ["doors"], watch=["state"])
    work.define("shop", gate, serve=sync("moved", "reports", write_mode="append"))
    work.once()
    shop.execute(
        "UPDATE doors SET seen = 1",
        "UPDATE doors SET state = 'open', seen = 2 WHERE id = 1",
        "UPDATE doors SET seen = 3",
        "UPDATE doors SET state = 'shut', seen = 4",
        "INSERT INTO doors VALUES (3, 'shut', 5)",
    )
    return work


MOVES = [(1, "open", 2), (1, "shut", 4), (3, "shut", 5)]


@on_both_stores
def test_only_changes_of_the_value_pass(doors, shop, reports):
    doors.once()
    assert reports.query("SELECT * FROM doors ORDER BY seen") == MOVES

    doors.command("pause")
    shop.execute("UPDATE doors SET state = 'gone', seen = 6 WHERE id = 2")
    doors.command("resume")
    doors.once()
    assert reports.query("SELECT * FROM doors ORDER BY seen") == [*MOVES, (2, "gone", 6)]


@pytest.mark.fault_points
@pytest.mark.parametrize("point", ["before_pool_commit:1", "after_commit:1", "after_commit:2"])
def test_a_crash_repeats_no_change_of_a_value(doors, reports, point):
    doors.program.env["TAILRACE_CRASH_AT"] = point
    doors.start("--once").expect_exit(-signal.SIGKILL)
    del doors.program.env["TAILRACE_CRASH_AT"]
    doors.once()
    assert reports.query("SELECT * FROM doors ORDER BY seen") == MOVES


@pytest.mark.fault_points
def test_a_crash_loses_no_event_between_two_gates(doors, reports):
    gate = step("on_value_change", "moved", ["doors"], watch=["state"])
    again = step("on_value_change", "again", ["moved"], watch=["seen"], prime=False)
    doors.define("shop", gate, again, serve=sync("again", "reports", write_mode="append"))
    doors.program.env["TAILRACE_CRASH_AT"] = "before_handover:1"
    doors.start("--once").expect_exit(-signal.SIGKILL)
    del doors.program.env["TAILRACE_CRASH_AT"]
    doors.once()
    assert reports.query("SELECT * FROM doors ORDER BY seen") == MOVES


@on_both_stores
def test_buckets_check_a_copy_in_the_order_of_its_times(work, shop, store, reports):
    shop.execute(
        "CREATE TABLE heat (entity text, ts timestamptz, celsius int, PRIMARY KEY (entity, ts))"
    )

    def report(*samples):
        for minute, celsius in samples:
            shop.execute(f"INSERT INTO heat VALUES ('bus', '2026-03-02 08:0{minute}Z', {celsius})")

    report((3, 91), (1, 20), (2, 90))
    checks = step("bucket_checks", "checks", ["heat"], table="heat")
    work.define("shop", checks, serve=sync("checks", "reports"))
    work.publish()
    limits = {"celsius": {"lo": 0, "hi": 65}}
    definition = json.dumps({"cols": limits, "open_after": 2, "close_after": 1})
    store.execute(
        "INSERT INTO x_buckets (name, table_name, type, definition)"
        f" VALUES ('hot', 'heat', 'fixed', '{definition}')"
    )
    with work.streaming() as run:
        report((4, 30), (5, 30))
        run.wait_for(lambda: reports.count("bucket_incidents") == 2, "the incident to close")
    incidents = "SELECT event, value FROM bucket_incidents ORDER BY ts"
    assert reports.query(incidents) == store.query(incidents) == [("open", 91), ("close", 30)]
