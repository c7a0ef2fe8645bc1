"""The change log, its view, and the types and names in them."""

from datetime import datetime, timedelta

import pytest

from bigquery.kit import BAG, REMOVE_ONE, current, logged, take_the_tour
from kit import type_samples as samples
from kit.faults import crash_at, progress_forgotten
from kit.items import change_items, create_items
from kit.reports import assert_explained, assert_refused, lines_with, table_statuses
from kit.routes import by_copy_and_by_stream, carry
from kit.sources import use_odd_defaults
from support.bigquery.accounts import DATA_EDITOR
from support.destinations.bigquery import OWN_FIELDS


def test_data_editor_is_enough_for_all_there_is(stand_in, pipeline):
    assert stand_in.account.permissions == DATA_EDITOR
    pipeline.destination.prefix = "raw_"
    take_the_tour(pipeline)
    assert 403 not in {call.status for call in stand_in.calls}


def test_each_change_is_a_row_and_the_highest_version_is_current(source, destination, pipeline):
    create_items(source, 3)
    pipeline.once()
    source.execute(
        "INSERT INTO items VALUES (4, 'new')",
        "UPDATE items SET n = 1 WHERE id = 3; DELETE FROM items WHERE id = 2",
        "UPDATE items SET id = 5 WHERE id = 4",
    )
    pipeline.sync()
    assert destination.tables() == {"public_items", "public_items_current"}
    fields = {"id": "INTEGER", "label": "STRING", "n": "INTEGER"}
    assert destination.fields("public_items") == fields | OWN_FIELDS
    assert destination.describe("public_items")["clustering"] == {"fields": ["id"]}

    rows = logged(destination, "items", "id, _zb_op, _zb_deleted, n, _zb_lsn, _zb_synced_at")
    assert rows.pop(0)[:5] == (None, "truncate", True, None, 1 << 104), "the copy's barrier"
    assert sorted(row[:4] for row in rows[:3]) == [(id, "snapshot", False, 0) for id in (1, 2, 3)]
    assert [row[:4] for row in rows[3:]] == [
        (4, "insert", False, 0),
        (3, "update", False, 1),
        (2, "delete", True, None),
        (4, "delete", True, None),
        (5, "insert", False, 0),
    ]
    assert {int(row[4]) >> 104 for row in rows} == {1}
    assert all(abs(datetime.utcnow() - row[5]) < timedelta(minutes=10) for row in rows)
    last = {id: (deleted, n) for id, _, deleted, n, *_ in rows}
    live = [(id, n) for id, (deleted, n) in last.items() if not deleted]
    assert sorted(live) == current(destination, "items", "id, n") == [(1, 0), (3, 1), (5, 0)]


def test_a_truncate_is_a_barrier_and_a_replay_changes_nothing(source, destination, pipeline):
    create_items(source)
    source.execute(f"{BAG}; INSERT INTO bag VALUES (1), (1)")
    pipeline.once()
    source.execute(
        "INSERT INTO items VALUES (11); INSERT INTO bag VALUES (2); TRUNCATE items, bag;"
        " INSERT INTO items VALUES (2); INSERT INTO bag VALUES (1), (1), (1)",
        REMOVE_ONE,
    )
    with progress_forgotten(pipeline):
        pipeline.sync()
    pipeline.sync()
    assert current(destination, "items", "id") == [(2,)]
    assert current(destination, "bag") == [(1,), (1,)]
    rows = logged(destination, "items", "id, _zb_op, _zb_deleted")
    assert rows[0] == (None, "truncate", True) and rows[1:].count(rows[0]) == 2
    pipeline.command("verify")


def test_a_keyless_table_is_a_multiset(pipeline):
    one = "ctid = (SELECT min(ctid) FROM dup)"
    by_copy_and_by_stream(
        pipeline,
        "CREATE TABLE dup (a int, j json); ALTER TABLE dup REPLICA IDENTITY FULL",
        "INSERT INTO dup SELECT NULL, '{}' FROM generate_series(1, 4)",
        f"DELETE FROM dup WHERE {one}; UPDATE dup SET a = 1 WHERE {one}; UPDATE dup SET a = a",
        "DELETE FROM dup WHERE a = 1; INSERT INTO dup VALUES (1, '{}'), (NULL, NULL)",
    )
    pipeline.command("verify")


def test_every_type_by_copy_and_by_stream(source, pipeline):
    chosen = samples.with_arrays(samples.COMMON | samples.OTHER_BUILT_IN | samples.USER)
    chosen |= {"numeric(38,9)": ["-" + "9" * 29 + "." + "9" * 9], "numeric(76,38)": ["1e-38"]}
    source.execute(samples.USER_DEFINITIONS)
    use_odd_defaults(source)
    carry(pipeline, chosen)
    pipeline.command("verify")


def test_keys_of_many_types_in_a_dataset_that_ignores_case(stand_in, pipeline):
    stand_in.dataset.settings["defaultCollation"] = "und:ci"
    by_copy_and_by_stream(
        pipeline,
        """CREATE TABLE t (n int, s text, x float8, b bytea, d date, at timestamptz, u uuid,
                           p numeric(9,2), t time, PRIMARY KEY (d, at, p, u, s, x, b, t));
           CREATE TABLE words (word text PRIMARY KEY)""",
        """INSERT INTO t SELECT g, repeat('é''', g), g / 3.0, int4send(g), date '2024-01-01' + g,
                                to_timestamp(g + 0.5), md5(g::text)::uuid, g / 4.0, '10:00'
           FROM generate_series(0, 5) g; INSERT INTO words VALUES ('a'), ('A'), ('')""",
        "UPDATE t SET n = 9 WHERE n = 0; UPDATE t SET x = 'NaN' WHERE n = 1;"
        " DELETE FROM t WHERE n = 2",
    )
    for name in pipeline.destination.data_tables():
        log = pipeline.destination.describe(name)
        assert log.get("clustering") == (
            {"fields": ["d", "at", "p"]} if name.endswith("_t") else None
        )
    pipeline.command("verify")


def test_substitutions_are_counted_and_told(source, pipeline):
    source.execute("CREATE TABLE odd (id int PRIMARY KEY, p numeric(9,2), at timestamp, t time)")
    fill = (
        "INSERT INTO odd VALUES ({0}, 'NaN', '20000-01-01', '24:00'), ({0} + 1, 1, now(), '1:00')"
    )
    assert "odd.p is a lossy type" in pipeline.check().stdout
    for count, first_id in ((3, 1), (6, 3)):
        source.execute(fill.format(first_id))
        assert "public.odd.p" in lines_with(pipeline.sync(), "warning: ")
        assert table_statuses(pipeline)["public.odd"]["substitutions"] == count


@pytest.mark.parametrize("route", ["copy", "stream"])
def test_a_key_is_never_substituted(source, destination, pipeline, route):
    source.execute("CREATE TABLE days (day date PRIMARY KEY)")
    if route == "stream":
        pipeline.once()
    source.execute("INSERT INTO days VALUES ('9999-12-31'), ('infinity')")
    assert_explained(pipeline.once(status=1), "days", "infinity", "--error-policy")
    pipeline.once("--error-policy", "skip")
    source.execute("DELETE FROM days WHERE day = 'infinity'")
    pipeline.sync()


def test_an_unchanged_large_value_is_completed(source, pipeline):
    by_copy_and_by_stream(
        pipeline,
        "CREATE TABLE doc (id int PRIMARY KEY, n int, body text);"
        " ALTER TABLE doc ALTER body SET STORAGE EXTERNAL",
        "INSERT INTO doc VALUES (1, 0, repeat('q', 50000))",
        ["UPDATE doc SET n = 1", "UPDATE doc SET id = 2"],
    )


def test_odd_names(source, destination, pipeline):
    source.execute(
        'CREATE TABLE "Café `x`.y-z" ("order" int PRIMARY KEY, "é ""`.y" int, "1st" int,'
        ' "цена" int, "_partition" int, "public_t" int); CREATE TABLE t (public_t int PRIMARY KEY)',
        'INSERT INTO "Café `x`.y-z" VALUES (1, 2, 3, 4, 5, 6); INSERT INTO t VALUES (1)',
        'CREATE TABLE "T" (id int PRIMARY KEY)',
    )
    pipeline.sync()
    names = ["order", "u00e9____y", "x1st", "u0446u0435u043du0430", "x_partition", "public_t"]
    assert list(destination.fields("public_Café _x__y-z_current")) == names
    pipeline.command("verify")


@pytest.mark.parametrize(
    "sql, mentions",
    [
        ('CREATE TABLE t (x int PRIMARY KEY, "X" int)', ['"X"', "clash"]),
        ('CREATE TABLE t ("a b" int PRIMARY KEY, a_b int)', ["a_b", "clash"]),
        ("CREATE TABLE t (_zb_lsn int PRIMARY KEY)", ["_zb_lsn", "clash"]),
        (
            'CREATE TABLE "items?" (LIKE items INCLUDING ALL);'
            " CREATE TABLE items_ (LIKE items INCLUDING ALL)",
            ["public_items_", "clash"],
        ),
        ("CREATE TABLE items_current (id int PRIMARY KEY)", ["public_items_current", "clash"]),
    ],
)
def test_names_that_would_clash_are_refused(source, pipeline, sql, mentions):
    create_items(source)
    source.execute(sql)
    assert_refused(pipeline, *mentions)


def test_delete_leaves_the_tables_and_views(source, destination, pipeline):
    create_items(source)
    pipeline.once()
    change_items(source)
    pipeline.once()
    pipeline.command("delete")
    assert source.slots() == source.publications() == []
    pipeline.assert_mirrored()


@pytest.mark.fault_points
def test_a_crash_at_each_step_of_a_truncate(source, pipeline):
    create_items(source)
    source.execute(BAG)
    pipeline.once()
    for n, point in enumerate(("before_commit", "after_request", "after_commit"), 100):
        source.execute(
            f"INSERT INTO items VALUES (-{n}); INSERT INTO bag VALUES (1); TRUNCATE items, bag;"
            f" INSERT INTO items VALUES ({n}); INSERT INTO bag VALUES (1)"
        )
        crash_at(pipeline, point)
        pipeline.sync()
