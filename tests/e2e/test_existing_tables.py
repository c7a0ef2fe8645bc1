"""Tables that were in the destination before the pipeline."""

import pytest

from kit.items import change_items, create_items
from kit.marks import into, into_sql
from kit.reports import assert_refused
from support.destinations.sqlite import SqliteDestination


@pytest.fixture
def occupied(source, destination):
    create_items(source)
    destination.query("CREATE TABLE items (id INTEGER PRIMARY KEY, label TEXT, n INTEGER)")
    destination.query("INSERT INTO items VALUES (1, 'stale', 0), (500, 'foreign', 0)")


@into_sql
def test_a_table_with_rows_is_refused_until_it_may_be_cleared(destination, pipeline, occupied):
    destination.query("CREATE VIEW labels AS SELECT label FROM items")
    assert_refused(pipeline, "items", "--on-full-load")
    assert destination.query("SELECT count(*) FROM items") == [(2,)]
    pipeline.sync("--on-full-load", "clear")
    assert destination.query("SELECT count(*) FROM labels") == [(10,)]


@into_sql
def test_append_keeps_the_rows_that_were_there(source, destination, pipeline, occupied):
    everything = "SELECT * FROM items ORDER BY id"
    for _ in range(2):
        pipeline.once("--on-full-load", "append")
        assert destination.query(everything) == [*source.query(everything), (500, "foreign", 0)]
        change_items(source)


@into_sql
def test_append_passes_over_a_truncate_and_no_change_beside_it(source, destination, pipeline):
    tables = {"keyed": "n INTEGER PRIMARY KEY", "bag": "n INTEGER"}
    for name, column in tables.items():
        source.execute(f"CREATE TABLE {name} ({column}); ALTER TABLE {name} REPLICA IDENTITY FULL")
        source.execute(f"INSERT INTO {name} VALUES (1), (2)")
        destination.query(f"CREATE TABLE {name} ({column})")
        destination.query(f"INSERT INTO {name} VALUES (500)")
    pipeline.once("--on-full-load", "append")
    source.execute(
        "".join(f"INSERT INTO {t} VALUES (3); DELETE FROM {t} WHERE n = 1;" for t in tables)
        + "TRUNCATE keyed, bag; INSERT INTO keyed VALUES (4); INSERT INTO bag VALUES (4)"
    )
    pipeline.once("--on-full-load", "append")
    for name in tables:
        assert destination.query(f"SELECT n FROM {name} ORDER BY n") == [(2,), (3,), (4,), (500,)]
    assert pipeline.status()["substitutions"] == 2


@into_sql
def test_a_table_that_lacks_a_column_is_refused(source, destination, pipeline):
    create_items(source)
    destination.query("CREATE TABLE items (id INTEGER PRIMARY KEY, n INTEGER)")
    assert_refused(pipeline, "items", "label")


@into_sql
def test_a_unique_index_gets_changes_in_source_order(source, destination, pipeline):
    definition = "CREATE TABLE desks (id INTEGER PRIMARY KEY, seat INTEGER UNIQUE)"
    source.execute(definition, "INSERT INTO desks SELECT g, g FROM generate_series(1, 3) g")
    destination.query(definition)
    pipeline.sync()
    source.execute(
        "UPDATE desks SET seat = 0 WHERE id = 1; UPDATE desks SET seat = 1 WHERE id = 2;"
        " UPDATE desks SET seat = 2 WHERE id = 1",
        "UPDATE desks SET id = 4 WHERE id = 3",
    )
    pipeline.sync()
    if isinstance(destination, SqliteDestination):
        assert len(destination.query("PRAGMA index_list(desks)")) == 1
    else:
        assert len(destination.query("SELECT 1 FROM pg_indexes WHERE tablename = 'desks'")) == 2


# The child sorts before its parent, so alphabetical order is the wrong order to fill them in.
LIBRARY = """
CREATE TABLE writers (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text UNIQUE,
                      mentor int REFERENCES writers);
CREATE TABLE books (id int PRIMARY KEY, pages int,
                    sheets int GENERATED ALWAYS AS (pages / 2) STORED,
                    writer int NOT NULL REFERENCES writers ON UPDATE CASCADE ON DELETE CASCADE);
"""


@into("postgres")
@pytest.mark.parametrize("attributes", ["SUPERUSER", "NOSUPERUSER"])
def test_empty_tables_with_constraints_are_used_as_they_are(
    source, destination, pipeline, attributes
):
    owner = destination.database.new_role(attributes)
    destination.query(f"ALTER DATABASE {owner.name} OWNER TO {owner.user}")
    owner.execute(LIBRARY)
    pipeline.destination_address = owner.address
    constraints = "SELECT oid, conrelid FROM pg_constraint WHERE conname ~ '^(books|writers)_'"
    before = set(owner.query(constraints))

    source.execute(
        LIBRARY,
        "INSERT INTO writers (name, mentor) VALUES ('Ada', 2), ('Ben', NULL), ('Cy', NULL);"
        " INSERT INTO books (id, pages, writer) VALUES (1, 100, 1), (2, 200, 2), (3, 300, 3)",
    )
    pipeline.sync()
    source.execute(
        "INSERT INTO writers (name) VALUES ('Di');"
        " INSERT INTO books (id, pages, writer) VALUES (4, 400, 4)",
        "UPDATE writers SET id = DEFAULT WHERE name = 'Cy'",
        "UPDATE books SET pages = 50 WHERE id = 2; UPDATE writers SET name = 'Bea' WHERE id = 2",
        "DELETE FROM writers WHERE name = 'Ada'",
    )
    pipeline.sync()
    source.execute("TRUNCATE writers CASCADE; INSERT INTO writers (name) VALUES ('Eve')")
    pipeline.sync()
    assert set(owner.query(constraints)) == before
