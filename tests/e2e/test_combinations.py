"""Features that are simple alone, and can go wrong together."""

from kit.items import create_items
from kit.marks import into
from kit.reports import assert_explained

pytestmark = into("postgres")
IGNORE = ("--ddl", "ignore")
APPEND = ("--on-full-load", "append")
REFUSE_NEGATIVES = "ALTER TABLE items ADD CHECK (n >= 0)"


def test_verify_waits_for_a_table_that_is_being_rewritten(source, destination, pipeline):
    create_items(source)
    pipeline.once()
    destination.query("DELETE FROM items")
    with source.session() as migration:
        migration.execute("BEGIN; CLUSTER items USING items_pkey")
        run = pipeline.program.start("verify", pipeline.name)
        run.wait_for(lambda: source.query("SELECT 1 FROM pg_locks WHERE NOT granted"), "a wait")
        migration.execute("COMMIT")
    assert "missing" in run.expect_exit(1).stdout


def test_verify_names_a_table_that_was_let_go(source, pipeline):
    create_items(source)
    create_items(source, name="others")
    pipeline.once()
    source.execute("ALTER TABLE items DROP CONSTRAINT items_pkey")
    assert pipeline.report("verify", status=1)["not_carried"] == ["public.items"]


def test_a_repair_spares_the_rows_that_were_appended_to(source, destination, pipeline):
    create_items(source, 2)
    create_items(destination.database, 3)
    pipeline.once(*APPEND)
    destination.query("DELETE FROM items WHERE id = 1")
    pipeline.command("verify", "--repair")
    assert destination.query("SELECT id FROM items ORDER BY id") == [(1,), (2,), (3,)]


def test_a_keyless_table_is_not_appended_twice(source, destination, pipeline):
    source.execute("CREATE TABLE t AS SELECT 1 AS n; ALTER TABLE t REPLICA IDENTITY FULL")
    destination.query("CREATE TABLE t AS SELECT 100 AS n")
    pipeline.once(*APPEND)
    pipeline.command("recopy")
    assert_explained(pipeline.once(*APPEND, status=1), "--on-full-load clear")
    assert destination.query("SELECT n FROM t ORDER BY n") == [(1,), (100,)]
    pipeline.sync("--on-full-load", "clear")


def test_a_refused_row_ends_a_rebuild_after_ignored_changes(source, destination, pipeline):
    create_items(source)
    pipeline.once(*IGNORE)
    source.execute("ALTER TABLE items ADD extra int")
    pipeline.once(*IGNORE)
    destination.query(REFUSE_NEGATIVES)
    source.execute("ALTER TABLE items ALTER id TYPE bigint", "UPDATE items SET n = -1")
    assert_explained(pipeline.start("--once").expect_exit(1, timeout=60), "refused")


def test_ignore_feeds_a_renamed_column_of_a_table_made_anew(source, destination, pipeline):
    create_items(source, 1)
    pipeline.once(*IGNORE)
    source.execute("DROP TABLE items")
    create_items(source, 1)
    pipeline.once(*IGNORE)
    source.execute("ALTER TABLE items RENAME n TO m", "UPDATE items SET m = 9")
    pipeline.once(*IGNORE)
    assert destination.query("SELECT n FROM items") == [(9,)]


def test_dead_letters_outlast_their_table(source, destination, pipeline):
    create_items(source)
    create_items(source, name="others")
    pipeline.once()
    destination.query(REFUSE_NEGATIVES)
    source.execute("UPDATE items SET n = -1 WHERE id = 1")
    pipeline.once("--error-policy", "dead_letter")
    source.execute("DROP TABLE items")
    pipeline.once("--error-policy", "dead_letter")
    assert [letter["key"] for letter in pipeline.report("dead-letters")] == [{"id": "1"}]


def test_a_new_table_does_not_restart_a_copy(source, pipeline):
    source.execute(
        "CREATE TABLE t AS SELECT generate_series(1, 300) AS n; ALTER TABLE t REPLICA IDENTITY FULL"
    )
    run = pipeline.start("--copy-rate", "100")
    pipeline.wait_for_state(run, "copying")
    create_items(source)
    pipeline.wait_until_mirrored(run)
    assert {table["generation"] for table in pipeline.status()["tables"]} == {1}
