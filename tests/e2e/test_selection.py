"""Which tables are replicated, and that the source application is never harmed."""

import pytest

from kit.items import add_items, change_items, create_items
from kit.marks import into
from kit.reports import assert_refused, lines_with, table_statuses
from kit.sources import published
from support.destinations.postgres import PostgresDestination
from support.destinations.sqlite import SqliteDestination
from support.pipeline import Pipeline

# Publishing any of these would make the application's UPDATE and DELETE fail.
UNSAFE = {
    "no_key": "CREATE TABLE no_key (id int)",
    "deferred_key": "CREATE TABLE deferred_key (id int PRIMARY KEY DEFERRABLE)",
    "no_identity": "CREATE TABLE no_identity (id int PRIMARY KEY);"
    " ALTER TABLE no_identity REPLICA IDENTITY NOTHING",
    "lost_index": "CREATE TABLE lost_index (id int NOT NULL);"
    " CREATE UNIQUE INDEX lost ON lost_index (id);"
    " ALTER TABLE lost_index REPLICA IDENTITY USING INDEX lost; DROP INDEX lost",
    "bad_leaf": "CREATE TABLE bad_leaf (id int) PARTITION BY LIST (id);"
    " CREATE TABLE bad_leaf_rest PARTITION OF bad_leaf DEFAULT;"
    " ALTER TABLE bad_leaf REPLICA IDENTITY FULL",
}


def assert_writable(source, table):
    source.execute(f"INSERT INTO {table} VALUES (1)")
    assert source.column(f"UPDATE {table} SET id = 2 RETURNING id") == [2]
    assert source.column(f"DELETE FROM {table} RETURNING id") == [2]


@into("sqlite")
def test_unsafe_tables_are_skipped_with_a_warning(source, destination, pipeline):
    create_items(source)
    source.execute(*UNSAFE.values())
    run = pipeline.once()

    assert published(source) == {"public.items"}
    assert destination.data_tables() == {"items"}
    stored = "\n".join(pipeline.status()["warnings"])
    for table in UNSAFE:
        assert table in lines_with(run, "warning:")
        assert table in stored
        assert_writable(source, table)


@into("sqlite")
def test_an_unsafe_table_that_is_named_is_refused_with_the_fix(source, pipeline):
    create_items(source)
    source.execute(*UNSAFE.values())
    for table in UNSAFE:
        assert_refused(pipeline, table, "REPLICA IDENTITY", flags=["--tables", f"items,{table}"])
        assert_writable(source, table)


@into("sqlite")
def test_tables_that_could_be_broken_later_stay_writable(source, pipeline):
    source.execute(
        "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE heir () INHERITS (parent);"
        " CREATE TABLE derived (id int, twice int GENERATED ALWAYS AS (id * 2) STORED);"
        " ALTER TABLE derived REPLICA IDENTITY FULL"
    )
    pipeline.once()
    source.execute("CREATE TABLE latecomer (id int)")
    for table in ("heir", "derived", "latecomer"):
        assert_writable(source, table)


@into("sqlite")
def test_only_ordinary_application_tables_are_taken_by_default(source, destination, pipeline):
    source.execute(
        "CREATE SCHEMA auth; CREATE SCHEMA storage; CREATE SCHEMA app; CREATE EXTENSION citext"
    )
    for table in ("items", "app.items", "auth.users", "storage.objects", "of_extension"):
        create_items(source, name=table)
    source.execute(
        "ALTER EXTENSION citext ADD TABLE of_extension;"
        " CREATE VIEW seen AS TABLE items; CREATE MATERIALIZED VIEW kept AS TABLE items;"
        " CREATE UNLOGGED TABLE fleeting (id int PRIMARY KEY)"
    )
    pipeline.once()
    assert published(source) == {"public.items", "app.items"}
    assert destination.data_tables() == {"items", "app_items"}

    pipeline.once("--tables", "items,app.items,auth.users,storage.*")
    pipeline.assert_mirrored("items", "app.items", "auth.users", "storage.objects")


@into("postgres")
def test_a_mirror_can_be_mirrored_without_our_own_tables(source, destination, pipeline, tmp_path):
    create_items(source)
    pipeline.program.store = destination.address
    last = SqliteDestination(tmp_path / "last.db")
    onward = Pipeline(pipeline.program, destination.database, last, "onward")
    for _ in range(2):
        change_items(source)
        pipeline.sync()
        onward.once()
        onward.assert_mirrored("items")
    assert published(destination.database) == {"public.items"}


@into("sqlite")
@pytest.mark.parametrize(
    "flags, chosen",
    [
        ("--tables a,s.b", "public.a s.b"),
        ("--tables s.*", "s.b s.c"),
        ("--exclude s.*", "public.a public.b"),
        ("--tables s.*,b --exclude s.c", "public.b s.b"),
    ],
)
def test_tables_and_exclude(source, destination, pipeline, flags, chosen):
    source.execute("CREATE SCHEMA s")
    for table in ("a", "b", "s.b", "s.c"):
        create_items(source, name=table)
    pipeline.once(*flags.split())
    assert published(source) == set(table_statuses(pipeline)) == set(chosen.split())
    assert len(destination.data_tables()) == len(chosen.split())
    pipeline.assert_mirrored(*chosen.split())


def test_a_changed_selection_copies_only_the_added_table(source, destination, pipeline):
    for table in ("kept", "added", "removed"):
        create_items(source, name=table)
    pipeline.once("--tables", "kept,removed")
    first_version = pipeline.status()["version"]

    # A second copy would undo this edit.
    relation = destination.relation("kept")
    destination.query(f"DELETE FROM {relation} WHERE id = 5")
    for table in ("kept", "added"):
        add_items(source, 1, table)
    pipeline.once("--tables", "kept,added")
    change_items(source, "added")
    pipeline.once("--tables", "kept,added")

    pipeline.assert_mirrored("added")
    ids = destination.query(f"SELECT id FROM {destination.current('kept')} ORDER BY id")
    assert [id for (id,) in ids] == [1, 2, 3, 4, 6, 7, 8, 9, 10, 11]
    assert published(source) == {"public.kept", "public.added"}
    assert pipeline.status()["version"] == first_version + 1


def test_no_superuser_is_needed(source, destination, pipeline):
    owner = source.new_role("REPLICATION")
    source.execute(f"GRANT CREATE ON DATABASE {source.name} TO {owner.user}")
    owner.execute("CREATE SCHEMA app; CREATE TYPE app.mood AS ENUM ('ok')")
    create_items(owner, name="app.items")
    owner.execute(
        "ALTER TABLE app.items ADD mood app.mood DEFAULT 'ok', ALTER label SET STORAGE EXTERNAL;"
        " UPDATE app.items SET label = repeat(label, 100)"
    )
    pipeline.source_address = owner.address
    if isinstance(destination, PostgresDestination):
        writer = destination.database.new_role()
        destination.query(f"ALTER DATABASE {writer.name} OWNER TO {writer.user}")
        pipeline.destination_address = writer.address

    pipeline.sync()
    change_items(owner, "app.items")
    pipeline.sync()
    pipeline.program.run("delete", pipeline.name)
    assert source.slots() == source.publications() == []
