"""`replicate --dry-run` prints the SQL for both ends, and runs none of it."""

import re

from kit.items import change_items, create_items
from kit.marks import into
from kit.reports import assert_refused, listed, traces
from kit.sources import published, wait_for_idle_slots


def dry_run(pipeline, *flags):
    return pipeline.start("--dry-run", *flags).expect_exit(0, timeout=60).stdout


def test_a_new_pipeline(source, program, pipeline, tmp_path):
    create_items(source)
    source.execute("CREATE TABLE heap (n int)")
    sql = dry_run(pipeline)
    assert re.search(r"CREATE PUBLICATION \W?zb_pipeline_mirror", sql)
    assert re.search(r"ALTER PUBLICATION [^;]*ADD TABLE [^;]*items", sql)
    assert re.search(r"(?i)replication_slot\W+zb_pipeline_mirror[^;]*pgoutput", sql)
    assert re.search(r"CREATE TABLE [^;(]*items[^;]*\bid\b[^;]*\blabel\b[^;]*\bn\b", sql)
    assert not re.search(r"TABLE [^;\n]*heap", sql)

    assert traces(pipeline) == ([], [], set())
    assert not list(tmp_path.glob("mirror.db*"))
    assert listed(program) == []


def test_a_stored_pipeline_shows_only_what_is_left_to_do(source, destination, pipeline):
    def everything():
        wait_for_idle_slots(source)
        position = source.value("SELECT confirmed_flush_lsn FROM pg_replication_slots")
        rows = destination.query(f"SELECT * FROM {destination.current('items')} ORDER BY id")
        return traces(pipeline), published(source), position, rows, pipeline.status()["version"]

    create_items(source)
    create_items(source, name="added")
    pipeline.once("--tables", "items")
    change_items(source)
    before = everything()
    sql = dry_run(pipeline, "--tables", "items,added")
    assert re.search(r"ADD TABLE [^;]*added", sql) and re.search(r"CREATE TABLE [^;(]*added", sql)
    assert not re.search(r"CREATE PUBLICATION|(ADD|CREATE) TABLE [^;(]*items", sql)
    assert everything() == before


@into("sqlite")
def test_it_refuses_what_a_real_run_would(source, pipeline):
    create_items(source)
    assert_refused(pipeline, "absent", flags=["--dry-run", "--tables", "items,absent"])
