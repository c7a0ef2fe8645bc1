"""`--ddl fail` stops at a schema change, and `--ddl ignore` never alters the destination."""

import pytest

from kit.items import change_items, create_items
from kit.marks import into
from kit.reports import assert_explained, copied_since, generations
from kit.timing import each_destination_running_or_stopped, following
from support.tables import describe

FAIL, IGNORE = ("--ddl", "fail"), ("--ddl", "ignore")
NEW_KEY = "ALTER TABLE items DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (id, n)"
INSERT = "; INSERT INTO items (id) VALUES (100)"


@pytest.fixture(autouse=True)
def items(source):
    create_items(source)
    create_items(source, name="notes")


@into("postgres")
@pytest.mark.parametrize(
    "change",
    [
        pytest.param("ALTER TABLE items ADD extra int" + INSERT, id="add"),
        pytest.param("ALTER TABLE items DROP label" + INSERT, id="drop"),
        pytest.param("ALTER TABLE items RENAME label TO title" + INSERT, id="rename"),
        pytest.param("ALTER TABLE items ALTER n TYPE bigint" + INSERT, id="retype"),
        pytest.param(NEW_KEY + INSERT, id="key"),
        pytest.param("ALTER TABLE items RENAME TO things", id="rename_table"),
        pytest.param("DROP TABLE items", id="drop_table"),
    ],
)
def test_fail_stops_until_it_is_told_to_apply(source, destination, pipeline, change):
    def mirror():
        return describe(destination.database, "public", "items"), destination.query("TABLE items")

    run = pipeline.start(*FAIL)
    pipeline.wait_for_state(run, "streaming")
    before = mirror()
    source.execute(change)
    assert_explained(run.expect_exit(1, timeout=60), "items", "--ddl apply")
    status = pipeline.status()
    assert status["state"] == "failed"
    assert "items" in status["last_error"]

    assert_explained(pipeline.once(*FAIL, status=1), "items", "--ddl apply")
    assert mirror() == before

    if "DROP label" in change:
        destination.unfed["public.items"] = ["label"]
    change_items(source, "notes")
    pipeline.sync("--ddl", "apply")
    pipeline.once(*FAIL)


@into("sqlite")
def test_fail_lets_new_tables_and_harmless_ddl_pass(source, pipeline):
    pipeline.once(*FAIL)
    create_items(source, name="added")
    source.execute("CREATE INDEX ON items (n); ALTER TABLE items ALTER n SET DEFAULT 5")
    change_items(source)
    pipeline.sync(*FAIL)


@each_destination_running_or_stopped
def test_ignore_feeds_the_old_names_and_alters_nothing(source, destination, pipeline, running):
    def shapes():
        return destination.tables(), [destination.found_types(table) for table in originals]

    def rows(table):
        columns = f"SELECT id, label, n FROM {destination.current(table)}"
        return destination.query(f"{columns} WHERE id > 99 ORDER BY id")

    def assert_old_shape_fed():
        assert rows("items") == [(100, "earlier", 1), (101, "later", 2)]
        assert rows("notes") == [(100, None, 4)]
        assert shapes() == before

    create_items(source, name="steady")
    originals = [describe(source, "public", table) for table in ("items", "notes")]
    with following(pipeline, running, *IGNORE) as follower:
        before, first = shapes(), generations(pipeline)
        source.execute(
            "INSERT INTO items VALUES (100, 'earlier', 1)",
            "ALTER TABLE items ADD extra int DEFAULT 9",
            "ALTER TABLE items RENAME label TO title",
            "INSERT INTO items VALUES (101, 'later', 2, 3)",
            "ALTER TABLE notes DROP label",
            "ALTER TABLE notes RENAME TO memos",
            "INSERT INTO memos VALUES (100, 4)",
        )
        follower.catch_up("steady", until=lambda: len(rows("items") + rows("notes")) == 3)
    assert copied_since(pipeline, first) == set()
    assert_old_shape_fed()

    pipeline.command("recopy")
    pipeline.once(*IGNORE)
    assert_old_shape_fed()
    assert pipeline.report("verify")["equal"]


@into("sqlite", "clickhouse")
@pytest.mark.parametrize(
    "change", [NEW_KEY, "ALTER TABLE items ALTER n TYPE text"], ids=["key", "kind"]
)
def test_ignore_stops_at_what_the_old_table_cannot_take(source, pipeline, change):
    pipeline.once(*IGNORE)
    source.execute(change + INSERT)
    assert_explained(pipeline.once(*IGNORE, status=1), "items")
    pipeline.sync("--ddl", "apply")
