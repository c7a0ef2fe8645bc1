"""`replicate --drop-column` and `--set`: the original values go nowhere."""

import hashlib
import json
import random

import pytest

from kit.marks import into, into_all_four, into_servers_and_sqlite_when_full
from support.destinations.json_lines import JsonLinesDestination
from support.sql import SqliteSql

PRIVATE = "private-"
ZSTD_MAGIC = bytes.fromhex("28b52ffd")
MASKS = ("--drop-column", "users.bio", "--set", "public.users.email=sha256(email)")
# It does not compress, so it is stored out of line, and an update leaves it out of the log.
LONG = random.Random(0).randbytes(6000).hex()


@pytest.fixture
def users(source):
    source.execute(
        "CREATE TABLE users (id int PRIMARY KEY, email text, bio text, n int)",
        "CREATE TABLE plain (id int PRIMARY KEY, email text); INSERT INTO plain VALUES (1, 'open')",
    )
    add_users(source, 1, 3)


def add_users(source, first, last, tail=""):
    source.execute(
        f"INSERT INTO users SELECT g, '{PRIVATE}' || g || '{tail}', '{PRIVATE}{tail}', 0"
        f" FROM generate_series({first}, {last}) g"
    )


def hashed(source):
    rows = source.query("SELECT id, email, n FROM users ORDER BY id")
    return [(id, hashlib.sha256(email.encode()).hexdigest(), n) for id, email, n in rows]


def delivered(destination):
    if not isinstance(destination, JsonLinesDestination):
        sql = f"SELECT id, email, n FROM {destination.current('users')} ORDER BY id"
        return [tuple(row) for row in destination.query(sql)]
    rows = {}
    for change in destination.changes():
        if change["table"] == "users":
            rows.pop((change["before"] or {}).get("id"), None)
            if change["after"]:
                rows[change["after"]["id"]] = tuple(change["after"].values())
    return sorted(rows.values())


def assert_nothing_leaked(pipeline):
    program, destination = pipeline.program, pipeline.destination
    for path in program.home.parent.rglob("*"):  # output, the store, and a SQLite destination
        assert not path.is_file() or PRIVATE.encode() not in path.read_bytes(), path
    if not isinstance(destination, JsonLinesDestination):
        every_version = destination.query(f"SELECT * FROM {destination.relation('users')}")
        assert PRIVATE not in str(every_version)


@into_all_four
def test_values_are_masked_by_copy_and_by_stream(source, destination, pipeline, users):
    add_users(source, 4, 5, LONG)
    pipeline.once(*MASKS)
    assert delivered(destination) == hashed(source)
    add_users(source, 6, 7)
    source.execute(
        "UPDATE users SET n = 1 WHERE id IN (1, 4)",
        "UPDATE users SET id = 50 WHERE id = 5",
        "DELETE FROM users WHERE id = 2",
        "ALTER TABLE users REPLICA IDENTITY FULL",
        f"UPDATE users SET email = '{PRIVATE}new' WHERE id = 6",
        "DELETE FROM users WHERE id = 3",
    )
    # The flags' order and spelling do not make another version.
    pipeline.once("--set", "users.email=sha256(email)", "--drop-column", "public.users.bio")
    assert delivered(destination) == hashed(source)
    assert len(pipeline.report("history")) == 1
    if not isinstance(destination, JsonLinesDestination):
        pipeline.assert_mirrored("plain")
        pipeline.command("verify")
    pipeline.status()
    assert_nothing_leaked(pipeline)


@into("postgres")
def test_changes_that_wait_for_a_copy_are_sealed_in_the_store(source, destination, pipeline, users):
    add_users(source, 4, 300)
    store = SqliteSql(pipeline.program.state / "tailrace.db")
    run = pipeline.start(*MASKS, "--copy-rate", "10")
    pipeline.wait_for_state(run, "copying")
    source.execute(f"UPDATE users SET email = '{PRIVATE}new' WHERE id = 1")
    run.wait_for(lambda: store.count("x_spool"), "a change in the spool")
    run.kill()
    assert not any(ZSTD_MAGIC in entry for entry in store.column("SELECT changes FROM x_spool"))
    pipeline.once(*MASKS)
    assert delivered(destination) == hashed(source)
    assert_nothing_leaked(pipeline)


@into("postgres")
def test_refused_rows_and_differences_show_no_original(source, destination, pipeline, users):
    destination.query("CREATE TABLE users (id int PRIMARY KEY, email text, n int CHECK (n >= 0))")
    pipeline.once(*MASKS)
    source.execute("UPDATE users SET n = -1 WHERE id = 1")
    pipeline.once(*MASKS, status=1)
    pipeline.once(*MASKS, "--error-policy", "dead_letter")
    assert len(pipeline.report("dead-letters")) == 1
    pipeline.report("verify", status=1)
    source.execute("UPDATE users SET n = 1 WHERE id = 1")
    destination.query("UPDATE users SET email = 'wrong' WHERE id = 2")
    pipeline.command("verify", "--repair")
    assert delivered(destination) == hashed(source)
    assert_nothing_leaked(pipeline)


@into("sqlite")
def test_a_row_that_an_expression_fails_on_is_not_shown(source, pipeline, users):
    failing = ("--drop-column", "users.bio", "--set", "users.email=int(after.email)")
    assert "email" in pipeline.once(*failing, status=1).stderr
    pipeline.once(*failing, "--error-policy", "dead_letter")
    add_users(source, 4, 4)
    pipeline.once(*failing, "--error-policy", "dead_letter")
    assert len(pipeline.report("dead-letters")) == 4
    assert_nothing_leaked(pipeline)


@into_servers_and_sqlite_when_full
def test_a_flag_that_is_added_later_removes_what_was_delivered(
    source, destination, pipeline, users
):
    pipeline.sync()
    pipeline.once(*MASKS)
    assert delivered(destination) == hashed(source)
    assert PRIVATE not in str(destination.query(f"SELECT * FROM {destination.current('users')}"))
    pipeline.sync()


@into("postgres")
def test_a_key_can_be_hashed(source, destination, pipeline, users):
    source.execute("ALTER TABLE users DROP CONSTRAINT users_pkey, ADD PRIMARY KEY (email)")
    pipeline.once(*MASKS)
    source.execute(
        "UPDATE users SET n = 1 WHERE id = 1",
        f"UPDATE users SET email = '{PRIVATE}new' WHERE id = 2",
        "DELETE FROM users WHERE id = 3",
    )
    pipeline.once(*MASKS)
    assert delivered(destination) == hashed(source)
    pipeline.command("verify")
    assert_nothing_leaked(pipeline)


@into("postgres")
def test_a_rename_does_not_let_the_values_by(source, destination, pipeline, users):
    pipeline.once(*MASKS)
    for rename, back in (
        ("users RENAME bio TO story", "users RENAME story TO bio"),
        ("users RENAME TO people", "people RENAME TO users"),
    ):
        source.execute(f"ALTER TABLE {rename}")
        pipeline.once(*MASKS, status=1)
        assert not destination.has("people")
        assert_nothing_leaked(pipeline)
        source.execute(f"ALTER TABLE {back}")


@into("postgres")
def test_what_matches_nothing_is_refused_before_anything_is_made(
    source, destination, pipeline, users
):
    for flag, value, named in (
        ("--drop-column", "users.emial", "emial"),
        ("--set", "users.emial=''", "emial"),
        ("--set", "users.email=sha256(emial)", "emial"),
        ("--drop-column", "user.email", "user"),
    ):
        assert named in pipeline.once(flag, value, status=1).stderr
    assert "emial" in pipeline.check("--drop-column", "users.emial", status=1).stdout
    pipeline.once("--set", "users.email=sha256(", status=1)
    for flags in (
        ("--drop-column", "email"),
        ("--drop-column", "a.b.c.d"),
        ("--drop-column", 'users."email'),
        ("--set", "users.email"),
        ("--set", "users.email= "),
        ("--set", "users.email=''", "--drop-column", "users.email"),
    ):
        pipeline.once(*flags, status=2)
    pipeline.check(*MASKS)
    script = pipeline.start("--dry-run", *MASKS).expect_exit(0).stdout
    assert '("id" integer NOT NULL, "email" text, "n" integer' in script
    assert not destination.tables() and not source.query("TABLE pg_publication")


@into("json_lines")
def test_names_may_be_quoted_and_expressions_have_commas(source, pipeline):
    source.execute(
        'CREATE SCHEMA s; CREATE TABLE s."a.b" (id int PRIMARY KEY, "c=d" text, "e,f" int, g int)',
        """INSERT INTO s."a.b" VALUES (1, 'x', 2, NULL)""",
    )
    flags = ("--drop-column", 's."a.b"."c=d",s."a.b"."e,f"', "--set", 's."a.b".g = coalesce(g, 7)')
    assert json.loads(pipeline.once(*flags).stdout)["after"] == {"id": 1, "g": 7}
