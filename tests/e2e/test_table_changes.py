"""Under `--ddl apply`, tables and partitions that come, go or change their name are followed."""

from kit.items import add_items, change_items, create_items
from kit.marks import into
from kit.reports import copied_since, generations, lines_with
from kit.sources import published
from kit.timing import each_destination_running_or_stopped, following, running_and_stopped


@each_destination_running_or_stopped
def test_new_renamed_and_dropped_tables(source, destination, pipeline, running):
    source.execute("CREATE SCHEMA archive")
    tables = ("steady", "old_name", "moved", "doomed", "reborn")
    for table in tables:
        create_items(source, name=table)

    with following(pipeline, running, "--exclude", "private_*") as follower:
        before = generations(pipeline)
        for table in ("steady", "old_name", "moved", "reborn"):
            change_items(source, table)
        source.execute(
            "ALTER TABLE old_name RENAME TO new_name",
            "ALTER TABLE moved SET SCHEMA archive",
            "DROP TABLE doomed, reborn",
        )
        for table in ("newcomer", "reborn", "private_notes"):
            create_items(source, 3, table)
        carried = ("steady", "new_name", "archive.moved", "reborn", "newcomer")
        for table in carried:
            change_items(source, table)
        follower.catch_up(*carried)

    after = generations(pipeline)
    assert set(after) == set(carried)
    assert [after[table] for table in carried[:3]] == [before[table] for table in tables[:3]]
    assert "doomed" in lines_with(follower, "warning: ")
    assert destination.query(f"SELECT count(*) FROM {destination.current('doomed')}") == [(10,)]
    assert len(destination.data_tables()) == len(carried) + 1
    assert "public.private_notes" not in published(source)


@each_destination_running_or_stopped
def test_partitions_that_come_and_go(source, pipeline, running):
    changes = {
        "attached": "CREATE TABLE {0}_c (LIKE {0}); INSERT INTO {0}_c VALUES (250, 'was outside');"
        " ALTER TABLE {0} ATTACH PARTITION {0}_c FOR VALUES FROM (200) TO (300)",
        "detached": "ALTER TABLE {0} DETACH PARTITION {0}_a",
        "dropped": "DROP TABLE {0}_a",
        "truncated": "TRUNCATE {0}_a",
        "extended": "CREATE TABLE {0}_c PARTITION OF {0} FOR VALUES FROM (200) TO (300)",
        "emptied": "TRUNCATE {0}",
    }
    for table in changes:
        source.execute(
            f"CREATE TABLE {table} (id int PRIMARY KEY, label text) PARTITION BY RANGE (id);"
            f" CREATE TABLE {table}_a PARTITION OF {table} FOR VALUES FROM (0) TO (100);"
            f" CREATE TABLE {table}_b PARTITION OF {table} FOR VALUES FROM (100) TO (200);"
            f" INSERT INTO {table} VALUES (1, 'a'), (101, 'b')"
        )
    with following(pipeline, running) as follower:
        before = generations(pipeline)
        for table, change in changes.items():
            source.execute(
                f"INSERT INTO {table} VALUES (2, 'earlier')",
                change.format(table),
                f"INSERT INTO {table} VALUES (102, 'later')",
            )
        follower.catch_up()
        # A truncate of the root is one of every partition too, so it may or may not cost a copy.
        copied = copied_since(pipeline, before) - {"emptied"}
        assert copied == {"attached", "detached", "dropped", "truncated"}

        source.execute(
            "INSERT INTO extended VALUES (201); UPDATE attached SET label = 'inside';"
            " INSERT INTO detached_a VALUES (3)"
        )
        follower.catch_up("extended", "attached", "detached", "detached_a")


@into("sqlite")
@running_and_stopped
def test_a_table_that_loses_its_key_is_let_go_until_it_has_one(source, pipeline, running):
    for table in ("items", "notes"):
        create_items(source, name=table)
    with following(pipeline, running) as follower:
        source.execute("ALTER TABLE notes DROP CONSTRAINT notes_pkey")
        change_items(source)
        follower.catch_up("items", until=lambda: published(source) == {"public.items"})
        change_items(source, "notes")

        source.execute("ALTER TABLE notes ADD PRIMARY KEY (id)")
        follower.catch_up()
    assert "notes" in lines_with(follower, "warning: ")


@into("postgres")
@running_and_stopped
def test_a_table_that_is_named_is_followed_by_its_name(source, destination, pipeline, running):
    create_items(source)
    create_items(source, 3, "rebuilt")
    with following(pipeline, running, "--tables", "items") as follower:
        source.execute("ALTER TABLE items RENAME TO retired; ALTER TABLE rebuilt RENAME TO items")
        for table in ("items", "retired"):
            add_items(source, 1, table)
        follower.catch_up("items")
    assert destination.data_tables() == published(source) == {"public.items"}


def test_two_tables_that_swap_names(source, destination, pipeline):
    create_items(source, 2, "blue")
    create_items(source, 5, "green")
    pipeline.once()
    change_items(source, "blue")
    source.execute(
        "ALTER TABLE blue RENAME TO spare; ALTER TABLE green RENAME TO blue;"
        " ALTER TABLE spare RENAME TO green"
    )
    change_items(source, "blue")
    pipeline.sync()
    assert len(destination.data_tables()) == 2


@into("postgres")
def test_a_partition_that_is_dropped_while_the_catalog_is_read(source, pipeline):
    source.execute(
        """CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id);
        CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
        CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2);
        INSERT INTO t VALUES (1), (2)"""
    )
    waiting = "SELECT FROM pg_locks WHERE relation = 'pg_publication'::regclass AND NOT granted"
    with source.session() as dropper:
        dropper.execute("BEGIN; LOCK pg_publication")
        run = pipeline.program.start("check", source.address)
        run.wait_for(lambda: source.query(waiting), "the catalog to be half read")
        dropper.execute("DROP TABLE t2; COMMIT")
    run.expect_exit(0)
