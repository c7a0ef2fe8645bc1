"""`verify` finds every row that differs and no other, and `--repair` writes only those."""

from types import SimpleNamespace

import pytest

from kit import type_samples as samples
from kit import workloads
from kit.items import change_items, create_items
from kit.marks import into, into_servers_and_sqlite_when_full
from kit.reports import assert_explained, copied_since, generations, lines_with
from kit.routes import by_copy_and_by_stream
from kit.sources import take_every_slot, wait_for_idle_slots
from support.destinations.clickhouse import ClickHouseDestination
from support.destinations.postgres import PostgresDestination
from support.memory import LIMIT_MIB, peak_mib_of_once
from support.postgres import quote_name

KINDS = ("missing", "extra", "differing")
EVERY_TYPE = samples.COMMON | samples.OTHER_BUILT_IN | samples.USER


def verify(pipeline, *flags, equal):
    """Each table's part of the report, by its name less `public.`."""
    report = pipeline.report("verify", *flags, status=0 if equal else 1)
    assert (report["id"], report["equal"]) == (pipeline.name, equal)
    return {table["name"].removeprefix("public."): table for table in report["tables"]}


def counts(table):
    return [table[kind] for kind in KINDS]


def named(table):
    return sorted((key["kind"], *key["key"].values()) for key in table["keys"])


def tamper(destination, table, assignment, condition):
    relation = destination.relation(table)
    if isinstance(destination, ClickHouseDestination):
        change = f"UPDATE {assignment} WHERE {condition} SETTINGS mutations_sync = 1"
        destination.query(f"ALTER TABLE {relation} {change}")
    else:
        destination.query(f"UPDATE {relation} SET {assignment} WHERE {condition}")


def remove(destination, table, condition):
    destination.query(f"DELETE FROM {destination.relation(table)} WHERE {condition}")


def test_every_sample_value_is_equal_to_its_mirror(source, pipeline):
    chosen = samples.with_arrays(EVERY_TYPE)
    columns, rows = samples.columns(chosen), samples.rows(chosen)
    source.execute(samples.USER_DEFINITIONS)
    by_copy_and_by_stream(
        pipeline,
        f"CREATE TABLE keyed (id int PRIMARY KEY, {columns});"
        f" CREATE TABLE keyless (id int, {columns}); ALTER TABLE keyless REPLICA IDENTITY FULL",
        f"INSERT INTO keyed {rows}; INSERT INTO keyless {rows}; INSERT INTO keyless {rows}",
    )
    tables = verify(pipeline, equal=True)
    assert len(tables) == 4
    for name, table in tables.items():
        expected = source.value(f"SELECT count(*) FROM {name}")
        assert (table["source_rows"], table["destination_rows"]) == (expected, expected)
        assert (counts(table), table["unsettled"], table["keys"]) == ([0, 0, 0], 0, [])


def test_a_difference_in_a_column_of_any_type_is_found_and_repaired(source, pipeline):
    """Row i has a value in column i alone. With no process running, a change is a difference."""
    source.execute(
        samples.USER_DEFINITIONS,
        f"CREATE TABLE t (id int PRIMARY KEY, {samples.columns(EVERY_TYPE)})",
    )
    with source.session() as cursor:
        for id, (name, values) in enumerate(EVERY_TYPE.items()):
            cursor.execute(f"INSERT INTO t (id, {quote_name(name)}) VALUES ({id}, %s)", [values[0]])
        pipeline.once()
        for id, (name, values) in enumerate(EVERY_TYPE.items()):
            other = values[-1] if len(values) > 1 else None
            cursor.execute(f"UPDATE t SET {quote_name(name)} = %s WHERE id = {id}", [other])

    table = verify(pipeline, equal=False)["t"]
    assert counts(table) == [0, 0, len(EVERY_TYPE)]
    assert len(table["keys"]) == 100
    verify(pipeline, "--repair", equal=True)
    pipeline.assert_mirrored()


def test_small_differences_are_named_and_only_they_are_repaired(source, destination, pipeline):
    def versions():
        """What changes whenever a row is written."""
        if isinstance(destination, PostgresDestination):
            return dict(destination.query("SELECT id, xmin::text FROM items"))
        if isinstance(destination, ClickHouseDestination):
            return dict(destination.query("SELECT id, toString(_zb_lsn) FROM public_items FINAL"))
        return dict(destination.query("SELECT id, count(*) FROM writes GROUP BY id"))

    create_items(source, name="steady")
    source.execute(
        "CREATE TABLE items (id int PRIMARY KEY, big bigint, ratio float8, price numeric(20,6),"
        " seen timestamp, a text, b text); INSERT INTO items SELECT g, 9007199254740992, 0.3,"
        " 12345678901234.000001, '2024-01-01 00:00:00.000001', 'row ' || g, ''"
        " FROM generate_series(1, 3000) g"
    )
    pipeline.once()
    before = generations(pipeline)
    edits = {
        1: "big = 9007199254740993",
        2: "ratio = 0.30000000000000004",
        3: "price = '12345678901234.000002'",
        4: "seen = '2024-01-01 00:00:00.000002'",
        5: "b = NULL",
        6: "a = 'row ', b = '6'",
        1500: "a = 'row 1501'",
        1501: "a = 'row 1500'",
        3000: "a = 'row 3000 '",
    }
    for id, assignment in edits.items():
        tamper(destination, "items", assignment, f"id = {id}")
    remove(destination, "items", "id = 7")
    destination.query(f"INSERT INTO {destination.relation('items')} (id) VALUES (-8)")

    tables = verify(pipeline, equal=False)
    assert counts(tables["steady"]) == [0, 0, 0]
    items = tables["items"]
    assert (items["source_rows"], items["destination_rows"]) == (3000, 3000)
    assert counts(items) == [1, 1, len(edits)]
    assert named(items) == sorted(
        [("missing", "7"), ("extra", "-8"), *(("differing", str(id)) for id in edits)]
    )
    lines = pipeline.command("verify", status=1).stdout.splitlines()
    for kind, id in named(items):
        assert f"public.items: {kind} (id) = ({id})" in lines

    if not isinstance(destination, (PostgresDestination, ClickHouseDestination)):
        destination.query("CREATE TABLE writes (id INTEGER)")
        for event in ("INSERT", "UPDATE"):
            log = "INSERT INTO writes VALUES (new.id)"
            destination.query(f"CREATE TRIGGER on_{event} AFTER {event} ON items BEGIN {log}; END")
    old = versions()
    assert verify(pipeline, "--repair", equal=True)["items"]["repaired"] == len(edits) + 2
    pipeline.assert_mirrored()
    assert {id for id, now in versions().items() if now != old.get(id)} - {-8} == {*edits, 7}
    assert copied_since(pipeline, before) == set()

    source.execute("UPDATE items SET b = 'later' WHERE id < 10; INSERT INTO items VALUES (-8)")
    pipeline.sync()


def test_keys_of_several_columns_and_keyless_duplicates(source, destination, pipeline):
    source.execute(
        'CREATE TABLE pairs (n int, word text COLLATE "C", day date, PRIMARY KEY (word, day));'
        " INSERT INTO pairs SELECT n::int, word, '2024-02-29'"
        " FROM unnest(ARRAY['', 'a', 'B', 'it''s é\\']) WITH ORDINALITY AS w(word, n)",
        "CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL;"
        " INSERT INTO bag VALUES (1), (1), (1), (2), (NULL)",
    )
    pipeline.once()
    before = generations(pipeline)
    remove(destination, "pairs", "n IN (1, 4)")
    # These are not delivered yet. The count stays, and so does the set of distinct rows.
    source.execute("DELETE FROM bag WHERE n = 2; INSERT INTO bag VALUES (2), (2), (2)")
    source.execute("DELETE FROM bag WHERE n = 1; INSERT INTO bag VALUES (1)")

    tables = verify(pipeline, equal=False)
    assert counts(tables["bag"]) == [2, 2, 0]
    keys = sorted((key["key"] for key in tables["pairs"]["keys"]), key=lambda key: key["word"])
    assert keys == [{"word": word, "day": "2024-02-29"} for word in ("", "it's é\\")]

    pipeline.once()
    remove(destination, "bag", "n IS NULL")
    verify(pipeline, "--repair", equal=True)
    pipeline.assert_mirrored()
    assert copied_since(pipeline, before) == {"bag"}


@into("clickhouse")
def test_a_repair_outranks_a_forged_version(source, destination, pipeline):
    create_items(source)
    pipeline.once()
    destination.query(
        "INSERT INTO public_items (id, label, _zb_lsn, _zb_deleted)"
        " SELECT arrayJoin([1, 2, 99]) AS forged, 'forged', top, forged = 2"
        " FROM (SELECT max(_zb_lsn) + bitShiftLeft(toUInt128(5), 104) AS top FROM public_items)"
    )
    found = named(verify(pipeline, equal=False)["items"])
    assert found == [("differing", "1"), ("extra", "99"), ("missing", "2")]
    verify(pipeline, "--repair", equal=True)
    pipeline.assert_mirrored()

    source.execute("UPDATE items SET n = 1; INSERT INTO items VALUES (99)")
    pipeline.sync()


@pytest.mark.threads
@into_servers_and_sqlite_when_full
def test_writes_raise_no_false_alarm_and_hide_no_true_one(source, destination, pipeline, rng):
    source.execute(
        workloads.MIXED_TABLES,
        "DELETE FROM ledger WHERE id > 500; INSERT INTO docs VALUES (1000, 0, 'never written to')",
    )
    with pipeline.streaming() as run:
        with workloads.random_writers(source, rng, workloads.MIXED_STATEMENTS):
            assert len(verify(pipeline, equal=True)) == 5
            tamper(destination, "docs", "n = -1", "id = 1000")
            tables = verify(pipeline, equal=False)
            assert [key for table in tables.values() for key in named(table)] == [
                ("differing", "1000")
            ]
            verify(pipeline, "--repair", equal=True)
        pipeline.wait_until_mirrored(run)


@into("postgres")
def test_changes_on_their_way_are_no_difference(source, destination, pipeline):
    create_items(source)
    waiting = "SELECT pid FROM pg_locks WHERE NOT granted"
    with pipeline.streaming() as run, destination.database.session() as blocker:
        # This mode holds up the pipeline's writes, and lets verify read.
        blocker.execute("BEGIN; LOCK items IN EXCLUSIVE MODE")
        change_items(source)
        run.wait_for(lambda: destination.query(waiting), "a write to be held up")
        check = pipeline.program.start("verify", pipeline.name)
        temporary = "SELECT FROM pg_replication_slots WHERE temporary"
        check.wait_for(lambda: source.query(temporary), "verify to begin")
        blocker.execute("ROLLBACK")
        check.expect_exit(0)


@into("sqlite")
def test_it_needs_a_free_slot_and_gives_it_back(source, pipeline):
    create_items(source)
    pipeline.once()
    verify(pipeline, equal=True)
    assert source.slots() == source.publications() == ["zb_pipeline_mirror"]
    wait_for_idle_slots(source)
    take_every_slot(source)
    assert_explained(pipeline.command("verify", status=1), "max_replication_slots")


@into("sqlite")
def test_a_table_that_is_gone_is_not_equal(source, destination, pipeline):
    create_items(source)
    pipeline.once()
    destination.query("DROP TABLE items")
    run = pipeline.command("verify", status=1)
    assert "items" in run.stdout + run.stderr


@into("json_lines")
def test_json_lines_cannot_be_verified(source, pipeline):
    create_items(source)
    pipeline.once()
    assert "read" in lines_with(pipeline.command("verify", status=1), "error: ")


@pytest.mark.unsanitized
def test_memory_does_not_grow_with_the_table(source, pipeline, size):
    rows, repeats = size((20_000, 200), (5_000_000, 1))  # 128 MB and 160 MB of text
    source.execute(
        "CREATE TABLE t (id int PRIMARY KEY, body text); INSERT INTO t"
        f" SELECT g, repeat(md5(g::text), {repeats}) FROM generate_series(1, {rows}) g"
    )
    pipeline.once()

    def once():
        assert verify(pipeline, equal=True)["t"]["destination_rows"] == rows

    assert peak_mib_of_once(SimpleNamespace(program=pipeline.program, once=once)) < LIMIT_MIB


@pytest.mark.unsanitized
@pytest.mark.parametrize("keys", ["short", "long"])
@into("postgres")
def test_memory_does_not_grow_with_the_differences(source, destination, pipeline, size, keys):
    """Too many keys to repair one by one, or fewer that come to 110 MiB."""
    rows, repeats = (size(300_000, 5_000_000), 1) if keys == "short" else (45_000, 80)
    source.execute(
        "CREATE TABLE t (id text PRIMARY KEY, n int); INSERT INTO t"
        f" SELECT repeat(lpad(g::text, 32, '0'), {repeats}), g FROM generate_series(1, {rows}) g"
    )
    pipeline.once()
    before = generations(pipeline)
    remove(destination, "t", "n % 3 = 0")
    tamper(destination, "t", "n = -n", "true")

    def compare():
        table = verify(pipeline, equal=False)["t"]
        assert counts(table) == [rows // 3, 0, rows - rows // 3]
        assert len(table["keys"]) == 100

    def repair():
        assert verify(pipeline, "--repair", equal=True)["t"]["repaired"] == rows

    for step in (compare, repair):
        assert peak_mib_of_once(SimpleNamespace(program=pipeline.program, once=step)) < LIMIT_MIB
    assert copied_since(pipeline, before) == {"t"}
