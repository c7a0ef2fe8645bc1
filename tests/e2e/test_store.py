"""The store: where it is, its migrations, and the passwords sealed in it."""

import re
import stat
import subprocess
import time

import pytest

from kit.items import add_items, change_items, create_items
from kit.marks import into
from kit.reports import assert_explained, listed
from support.destinations.postgres import PostgresDestination
from support.destinations.sqlite import SqliteDestination
from support.server import PASSWORD_MARK
from support.sql import SqliteSql
from support.waiting import wait_until

START_OF_2026 = 1767225600


@pytest.fixture(autouse=True)
def items(source):
    create_items(source)


def open_store(request, program):
    if program.store:
        return PostgresDestination(request.getfixturevalue("postgres_store"))
    return SqliteDestination(program.state / "tailrace.db")


def assert_private(path):
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@into("sqlite")
def test_the_store_is_migrated_and_a_newer_one_refused(
    request, program, pipeline, each_store, postgres_programs
):
    with pipeline.streaming():
        store = open_store(request, program)
        owners = store.query("SELECT owner FROM x_re_leases")
        assert owners == [(pipeline.status()["owner"],)]
    assert store.query("SELECT name, version FROM x_blueprints WHERE enabled") == [("mirror", 1)]
    assert store.query("SELECT key, mode, epoch, cursor FROM x_re_cursors")
    versions = [version for (version,) in store.query("SELECT version FROM x_migrations")]
    assert sorted(versions) == list(range(1, len(versions) + 1))

    store.query("UPDATE x_migrations SET version = 9999 WHERE version = 1")
    before = contents(program, postgres_programs)
    for command in ("status", "serve", "token create --scope pipelines:read", "delete mirror"):
        assert_explained(program.run(*command.split(), status=1), "newer")
    assert_explained(pipeline.once(status=1), "newer")
    assert contents(program, postgres_programs) == before


def contents(program, postgres_programs):
    command = ["sqlite3", program.state / "tailrace.db", ".dump"]
    if program.store:
        command = [postgres_programs / "pg_dump", program.store]
    return [
        line for line in subprocess.check_output(command).splitlines() if b"restrict " not in line
    ]


@into("sqlite")
def test_db_flag_outranks_the_variable_which_outranks_the_default(program, pipeline, tmp_path):
    program.env["TAILRACE_DB"] = f"sqlite:{tmp_path / 'chosen.db'}"
    pipeline.once()
    assert len(listed(program)) == 1
    assert not (program.state / "tailrace.db").exists()
    assert_private(tmp_path / "tailrace.key")

    program.store = f"sqlite:{tmp_path / 'flagged.db'}"
    assert listed(program) == []


@into("postgres", "clickhouse")
def test_passwords_are_sealed_under_a_private_key_file(source, program, pipeline, each_store):
    """The `program` fixture searches every test's output and SQLite store for passwords."""
    pipeline.once()
    assert_private(program.state / "tailrace.key")
    if program.store:
        dump = subprocess.check_output([source.server.programs / "pg_dump", program.store])
        assert b"mirror" in dump and PASSWORD_MARK.encode() not in dump
    assert source.name in pipeline.status()["source"]
    program.run("status")

    # Only the stored password can get this into the source.
    program.run("delete", pipeline.name)
    assert source.slots() == []


@into("sqlite")
def test_a_passphrase_replaces_the_key_file(source, program, pipeline):
    program.env["TAILRACE_KEY"] = "too short"
    assert_explained(pipeline.once(status=1), "TAILRACE_KEY")

    program.env["TAILRACE_KEY"] = "sixteen or more characters"
    pipeline.once()
    assert not (program.state / "tailrace.key").exists()

    program.env["TAILRACE_KEY"] = "another long passphrase"
    assert_explained(program.run("delete", pipeline.name, status=1), "key")
    assert source.slots() == ["zb_pipeline_mirror"]

    program.env["TAILRACE_KEY"] = "sixteen or more characters"
    program.run("delete", pipeline.name)
    assert source.slots() == []


@into("sqlite")
@pytest.mark.parametrize("way", ["parameter", "PGPASSWORD", "pgpass"])
def test_a_password_given_another_way_is_sealed_too(source, program, pipeline, way):
    pipeline.source_address = re.sub(":[^:]*@", "@", source.address)
    pgpass = program.home / ".pgpass"
    if way == "parameter":
        pipeline.source_address += f"?password={source.password}"
    elif way == "PGPASSWORD":
        program.env["PGPASSWORD"] = source.password
    else:
        pgpass.touch(0o600)
        pgpass.write_text(f"*:*:*:*:{source.password}\n")
    pipeline.once()
    change_items(source)
    pipeline.sync()

    program.env.pop("PGPASSWORD", None)
    pgpass.unlink(missing_ok=True)
    program.run("delete", pipeline.name)
    assert source.slots() == []


def test_a_restored_store_copies_again(source, program, pipeline, tmp_path):
    pipeline.sync()
    store, backup = program.state / "tailrace.db", tmp_path / "copy.db"
    subprocess.run(["sqlite3", store, f".backup {backup}"], check=True)
    for _ in range(2):
        change_items(source)
        pipeline.sync()
        pipeline.command("recopy")
    token = SqliteSql(store).value("SELECT lease_token FROM x_blueprints")
    wait_until(
        lambda: time.time() - START_OF_2026 > token + 1, "the clock to pass these quick runs"
    )
    subprocess.run(["sqlite3", store, f".restore {backup}"], check=True)
    source.execute("DELETE FROM items WHERE id = (SELECT min(id) FROM items)")
    assert "copying 1 table" in pipeline.sync().stderr


@into("postgres")
def test_recopy_gets_past_a_damaged_change_that_waited_for_a_copy(source, program, pipeline):
    add_items(source, 300)
    store = SqliteSql(program.state / "tailrace.db")
    run = pipeline.start("--copy-rate", "100")
    pipeline.wait_for_state(run, "copying")
    with store.session() as cursor:
        cursor.execute(
            "CREATE TRIGGER damage AFTER INSERT ON x_spool"
            " BEGIN UPDATE x_spool SET changes = x'00'; END"
        )
    source.execute("UPDATE items SET n = -1 WHERE id = 1")
    assert "tailrace recopy mirror" in run.expect_exit(1, timeout=60).stderr
    store.execute("DROP TRIGGER damage")
    pipeline.command("recopy")
    pipeline.sync()
