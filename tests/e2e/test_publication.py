"""`--publication` uses a publication that someone else made, and leaves it alone."""

import pytest

from kit.items import change_items, create_items
from kit.marks import into
from kit.reports import assert_refused, copied_since, generations

pytestmark = into("sqlite")

READY = ("--publication", "Ready made")


@pytest.fixture(autouse=True)
def tables(source):
    for table in ("items", "notes", "others"):
        create_items(source, name=table)


def definition(source):
    """Any ALTER or COMMENT changes this."""
    return source.query(
        "SELECT p.xmin::text, r.xmin::text, prrelid, obj_description(p.oid, 'pg_publication')"
        " FROM pg_publication p LEFT JOIN pg_publication_rel r ON prpubid = p.oid ORDER BY prrelid"
    )


def test_a_reader_can_use_it_and_it_is_never_altered(source, destination, pipeline):
    reader = source.new_role("REPLICATION")
    source.execute(
        'CREATE PUBLICATION "Ready made" FOR TABLE items, notes',
        f"GRANT SELECT ON items, notes TO {reader.user}",
    )
    pipeline.source_address = reader.address
    before = definition(source)
    pipeline.check(status=1)
    pipeline.check(*READY)
    assert "PUBLICATION" not in pipeline.start(*READY, "--dry-run").expect_exit(0).stdout

    for narrowing in (["--tables", "items"], ["--exclude", "notes"]):
        pipeline.once(*READY, *narrowing)
        pipeline.assert_mirrored("items")
        assert destination.data_tables() == {"items"}
        change_items(source)
        change_items(source, "notes")
    pipeline.once(*READY)
    pipeline.assert_mirrored("items", "notes")
    assert destination.data_tables() == {"items", "notes"}

    for command in ("pause", "resume"):
        pipeline.command(command)
        assert source.slots() == []
    pipeline.once(*READY)
    pipeline.command("delete")
    assert source.slots() == [] and definition(source) == before


def test_tables_that_its_owner_adds_are_followed(source, pipeline):
    source.execute('CREATE PUBLICATION "Ready made" FOR TABLE items')
    with pipeline.streaming(*READY) as run:
        before = generations(pipeline)
        source.execute('ALTER PUBLICATION "Ready made" ADD TABLE notes')
        change_items(source, "notes")
        pipeline.wait_until_mirrored(run, "notes")
    assert copied_since(pipeline, before) == set()

    # What happens to a table while it is out of the publication never reaches the stream.
    source.execute('ALTER PUBLICATION "Ready made" DROP TABLE notes')
    change_items(source, "notes")
    source.execute('ALTER PUBLICATION "Ready made" ADD TABLE notes')
    pipeline.once(*READY)
    pipeline.assert_mirrored("items", "notes")


def test_one_for_all_tables_carries_partitions_too(source, pipeline):
    source.execute(
        "CREATE TABLE zones (id int PRIMARY KEY) PARTITION BY RANGE (id);"
        " CREATE TABLE zones_rest PARTITION OF zones DEFAULT; INSERT INTO zones VALUES (1)",
        'CREATE PUBLICATION "Ready made" FOR ALL TABLES WITH (publish_via_partition_root)',
    )
    pipeline.sync(*READY)
    source.execute("INSERT INTO zones VALUES (2)")
    create_items(source, name="latecomer")
    pipeline.sync(*READY)


def test_one_that_would_lose_changes_is_refused(source, pipeline):
    assert_refused(pipeline, "Ready made", flags=READY)

    unfit = {"WITH (publish = 'insert, update, truncate')": "delete"}
    unfit["WITH (publish = 'insert, update, delete')"] = "truncate"
    filters = source.value("SELECT current_setting('server_version_num')::int >= 150000")
    if filters:
        unfit |= {"(id, label)": "items", "WHERE (id > 5)": "items"}
    for clause, mention in unfit.items():
        source.execute(
            'DROP PUBLICATION IF EXISTS "Ready made"',
            f'CREATE PUBLICATION "Ready made" FOR TABLE notes, items {clause}',
        )
        assert_refused(pipeline, mention, flags=READY)

    source.execute(
        "ALTER PUBLICATION \"Ready made\" SET (publish = 'insert, update, delete, truncate')"
    )
    assert_refused(pipeline, "others", flags=[*READY, "--tables", "notes,others"])
    pipeline.once(*READY, "--exclude", "items")
    pipeline.assert_mirrored("notes")
