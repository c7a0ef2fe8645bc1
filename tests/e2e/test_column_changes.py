"""Under `--ddl apply` a table's columns and key are followed, by a new copy only where needed."""

from dataclasses import dataclass

import pytest

from kit.items import add_items, create_items
from kit.marks import into, into_servers_and_sqlite_when_full, into_sql
from kit.reports import copied_since, generations, lines_with
from kit.routes import by_copy_and_by_stream, held
from kit.timing import following, running_and_stopped
from support.destinations.clickhouse import ClickHouseDestination

NEVER, ALWAYS, IN_CLICKHOUSE, IF_IT_LIKES = "never", "always", "in ClickHouse", "if it likes"

COLUMNS = "id int NOT NULL, n int NOT NULL, label varchar(8), price numeric(6,2)"
KEYED = "ALTER TABLE {t} ADD PRIMARY KEY (id)"
KEYLESS = "ALTER TABLE {t} REPLICA IDENTITY FULL"
WITH_ENUM = KEYED + "; CREATE TYPE {t}_mood AS ENUM ('ok'); {alter} ADD mood {t}_mood DEFAULT 'ok'"


@dataclass(frozen=True)
class Change:
    """One transaction of DDL, on a table of its own that starts with COLUMNS."""

    sql: str
    copied: str
    new_row: str = "20, 20"  # inserted afterwards; best if the old table could not have held it
    unfed: tuple[str, ...] = ()
    setup: str = KEYED


CHANGES = {
    "untouched": Change("SELECT", NEVER),
    "indexed": Change("CREATE INDEX ON {t} (n); {alter} ALTER label SET DEFAULT 'x'", NEVER),
    "truncated": Change("TRUNCATE {t}", NEVER),
    "add_null": Change(
        "{alter} ADD extra text; {alter} ALTER extra SET DEFAULT 'for new rows'", NEVER
    ),
    "add_constants": Change(
        "{alter} ADD a int NOT NULL DEFAULT -42, ADD b text DEFAULT 'it''s \\ é',"
        " ADD c timestamptz DEFAULT now(), ADD d numeric(9,3) DEFAULT 1.5, ADD e bool DEFAULT true,"
        " ADD f bytea DEFAULT '\\x00ff', ADD g int[] DEFAULT '{{1,NULL}}',"
        " ADD h float8 DEFAULT 0.1, ADD i date DEFAULT 'infinity', ADD j numeric(50,2) DEFAULT -1,"
        " ADD k uuid DEFAULT '01234567-89ab-cdef-f0e1-d2c3b4a59687'; {alter} ALTER a SET DEFAULT 7",
        NEVER,
        "20, 20, 'x', 1, 0, NULL",
    ),
    "add_volatile": Change("{alter} ADD extra float8 DEFAULT random()", ALWAYS),
    "add_generated": Change("{alter} ADD twice int GENERATED ALWAYS AS (n * 2) STORED", ALWAYS),
    # The rewrite takes the old rows' default out of the catalog.
    "add_and_rewrite": Change(
        "{alter} ADD extra int DEFAULT 1; {alter} ALTER extra SET DEFAULT 2;"
        " CLUSTER {t} USING {t}_pkey",
        IF_IT_LIKES,
    ),
    "drop_one": Change("{alter} DROP label", NEVER, "20, 20, 9.5", ("label",)),
    "add_and_drop": Change("{alter} DROP label, ADD title varchar(8)", ALWAYS, unfed=("label",)),
    "drop_and_add_again": Change("{alter} DROP price, ADD price numeric(6,2)", ALWAYS),
    "rename_one": Change("{alter} RENAME label TO title", NEVER, "20, 20, 'x'"),
    "rename_key": Change("{alter} RENAME id TO code", IF_IT_LIKES),
    "swap_names": Change(
        "{alter} RENAME label TO x; {alter} RENAME price TO label; {alter} RENAME x TO price",
        IF_IT_LIKES,
        "20, 20, 'x', 1",
    ),
    "widen_text": Change("{alter} ALTER label TYPE text", NEVER, "20, 20, repeat('x', 50)"),
    "widen_numeric": Change(
        "{alter} ALTER price TYPE numeric(12,2)", IN_CLICKHOUSE, "20, 20, 'x', 1234567890.12"
    ),
    "retype_key": Change("{alter} ALTER id TYPE bigint", ALWAYS, "5000000000, 20"),
    "retype_kind": Change(
        "{alter} ALTER label TYPE int USING length(label)", ALWAYS, "20, 20, 1000"
    ),
    "rewrite_values": Change("{alter} ALTER price TYPE numeric(6,2) USING price * 2", ALWAYS),
    "longer_key": Change(
        "{alter} DROP CONSTRAINT {t}_pkey, ADD PRIMARY KEY (id, n)", ALWAYS, "5, 20"
    ),
    "keyless_add": Change("{alter} ADD extra int DEFAULT 3", IN_CLICKHOUSE, setup=KEYLESS),
    "keyless_drop": Change("{alter} DROP label", IN_CLICKHOUSE, unfed=("label",), setup=KEYLESS),
    "keyless_gains_key": Change(KEYED, ALWAYS, setup=KEYLESS),
    "enum_added": Change(
        "ALTER TYPE {t}_mood ADD VALUE 'bad' BEFORE 'ok'",
        NEVER,
        "20, 20, 'x', 1, 'bad'",
        setup=WITH_ENUM,
    ),
    "enum_renamed": Change(
        "ALTER TYPE {t}_mood RENAME VALUE 'ok' TO 'fine'", ALWAYS, setup=WITH_ENUM
    ),
}


def on_table(table, *transactions):
    return [sql.format(t=table, alter=f"ALTER TABLE {table}") for sql in transactions]


def follow_every_change(pipeline, running, with_writes):
    source, destination = pipeline.source, pipeline.destination
    fill = "INSERT INTO {t} SELECT g, g, 'row ' || g, g / 4.0 FROM generate_series(1, 6) g"
    for table, change in CHANGES.items():
        source.execute(*on_table(table, f"CREATE TABLE {{t}} ({COLUMNS})", fill, change.setup))
        destination.unfed[f"public.{table}"] = list(change.unfed)

    needed = [ALWAYS, IN_CLICKHOUSE] if isinstance(destination, ClickHouseDestination) else [ALWAYS]
    expected = {table for table, change in CHANGES.items() if change.copied in needed}
    free = {table for table, change in CHANGES.items() if change.copied == IF_IT_LIKES}

    with following(pipeline, running) as follower:
        before = generations(pipeline)
        for table, change in CHANGES.items():
            earlier = "INSERT INTO {t} VALUES (10, 10, 'x', 1); UPDATE {t} SET n = -n WHERE n < 3"
            later = (
                f"INSERT INTO {{t}} VALUES ({change.new_row});"
                " UPDATE {t} SET n = n + 100 WHERE n IN (-1, 3); DELETE FROM {t} WHERE n = 4"
            )
            steps = [earlier, change.sql, later] if with_writes else [change.sql]
            source.execute(*on_table(table, *steps))
        follower.catch_up(until=lambda: not running or copied_since(pipeline, before) >= expected)

    assert copied_since(pipeline, before) - free == expected
    warnings = lines_with(follower, "warning: ")
    assert [table for table in expected if f"public.{table}" not in warnings] == []
    assert len(destination.data_tables()) == len(CHANGES)


@pytest.mark.threads
@into_servers_and_sqlite_when_full
def test_changes_amid_writes_while_running(pipeline):
    follow_every_change(pipeline, running=True, with_writes=True)


def test_changes_with_writes_waiting_on_both_sides(pipeline):
    follow_every_change(pipeline, running=False, with_writes=True)


@pytest.mark.parametrize(
    "destination, running", [("postgres", True), ("sqlite", False)], indirect=["destination"]
)
def test_changes_that_send_nothing_are_found_in_the_catalog(pipeline, running):
    follow_every_change(pipeline, running, with_writes=False)
    assert pipeline.source.query("SELECT FROM pg_event_trigger") == []


def test_a_default_reaches_old_rows_and_a_rename_keeps_one_column(destination, pipeline):
    by_copy_and_by_stream(
        pipeline,
        "CREATE TABLE pets (id int PRIMARY KEY, age int); INSERT INTO pets VALUES (1, 9)",
        [
            "ALTER TABLE pets ADD legs int NOT NULL DEFAULT 4",
            "ALTER TABLE pets RENAME age TO years",
            "INSERT INTO pets VALUES (2, 3, 0)",
        ],
    )
    assert held(destination, "pets", "id, years, legs") == [(1, 9, 4), (2, 3, 0)]
    assert len(set(generations(pipeline).values())) == 1


def test_a_dropped_column_keeps_old_values_and_gets_no_new_ones(source, destination, pipeline):
    source.execute("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'old')")
    pipeline.once()
    source.execute("ALTER TABLE t DROP v", "INSERT INTO t VALUES (2)")
    pipeline.once()
    rows = destination.query(f"SELECT id, v FROM {destination.current('t')} ORDER BY id")
    assert rows == [(1, "old"), (2, None)]
    assert pipeline.report("verify")["equal"]

    # The name is taken, by values that the new column never had.
    source.execute("ALTER TABLE t ADD v int", "INSERT INTO t VALUES (3, 3)")
    pipeline.sync()


@into_sql
def test_a_dropped_column_of_an_existing_table_becomes_nullable(source, destination, pipeline):
    create_items(source)
    destination.query("CREATE TABLE items (id INTEGER PRIMARY KEY, label TEXT NOT NULL, n INTEGER)")
    pipeline.sync()
    source.execute("ALTER TABLE items DROP label", "INSERT INTO items VALUES (100, 1)")
    destination.unfed["public.items"] = ["label"]
    pipeline.sync()


def test_old_rows_stay_readable_while_a_retyped_table_is_copied(source, destination, pipeline):
    create_items(source)
    pipeline.once()
    source.execute("ALTER TABLE items ALTER id TYPE bigint, ALTER n TYPE text")
    add_items(source, 10_000)
    run = pipeline.start("--copy-rate", "50")
    pipeline.wait_for_state(run, "copying")
    old_rows = f"SELECT count(*) FROM {destination.current('items')} WHERE id <= 10"
    assert destination.query(old_rows) == [(10,)]
    run.stop()
    assert destination.query(old_rows) == [(10,)]
    pipeline.sync()
    assert len(destination.data_tables()) == 1


@into("json_lines")
@running_and_stopped
def test_json_lines_repeats_a_table_whose_old_lines_are_outdated(source, pipeline, running):
    def repeated():
        return {
            line["table"] for line in pipeline.destination.changes() if line["op"] == "truncate"
        }

    for table in ("renamed", "defaulted", "dropped"):
        create_items(source, name=table)
    with following(pipeline, running) as follower:
        source.execute(
            "ALTER TABLE renamed RENAME label TO title",
            "ALTER TABLE defaulted ADD extra int DEFAULT 1",
            "ALTER TABLE dropped DROP n",
        )
        add_items(source, 1, "dropped")
        follower.catch_up(until=lambda: repeated() >= {"renamed", "defaulted"})
    assert repeated() == {"renamed", "defaulted"}


@into("sqlite")
def test_a_rename_that_changes_only_case_costs_no_copy(source, pipeline):
    source.execute("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1)")
    pipeline.sync()
    source.execute('ALTER TABLE t RENAME v TO "V"; ALTER TABLE t RENAME TO "T"')
    source.execute('INSERT INTO "T" VALUES (2, 2)')
    assert "again" not in pipeline.once().stderr
    assert pipeline.destination.query("SELECT name FROM pragma_table_info('T')") == [
        ("id",),
        ("V",),
    ]
    assert pipeline.destination.query("SELECT sum(V) FROM T") == [(3,)]
