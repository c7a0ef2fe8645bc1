"""`replicate --print`: a workspace that does the mirror's job."""

import json
from urllib.parse import unquote, urlsplit

import pytest
import yaml

from kit.marks import into

MASKS = (
    *("--drop-column", "users.bio"),
    *("--set", "users.email=sha256(email) + '${x} \"'"),
    *("--set", "billing.cards.on=0"),
)


@pytest.fixture
def tables(source):
    source.execute(
        "CREATE TABLE users (id int PRIMARY KEY, bio text, email text, n int)",
        "CREATE TABLE users_2 (id int PRIMARY KEY); CREATE TABLE log_1 (id int PRIMARY KEY)",
        "CREATE TABLE keyless (n int); ALTER TABLE keyless REPLICA IDENTITY FULL",
        'CREATE SCHEMA billing; CREATE TABLE billing.cards (id int PRIMARY KEY, "on" int)',
        "INSERT INTO users VALUES (1, 'bio', 'a@b', 1), (2, '', '', 2)",
        "INSERT INTO users_2 VALUES (1); INSERT INTO keyless VALUES (1), (1), (2)",
        "INSERT INTO billing.cards VALUES (1, 4242)",
    )


def printed(program, source, destination, *flags):
    """Saves the workspace, and sets the variables that it needs."""
    text = program.run("replicate", source, destination, "--print", *flags).stdout
    for end, address in (("SOURCE", source), ("TARGET", destination)):
        if password := urlsplit(address).password:
            program.env[f"{end}_PASSWORD"] = unquote(password)
    path = program.home / "printed.tap.yml"
    path.write_text(text)
    return str(path)


def contents(destination, prefix):
    tables = [("public", name) for name in ("users", "users_2", "log_1", "keyless")]
    return {
        name: sorted(destination.query(f"TABLE {destination.relation(prefix + name, schema)}"))
        for schema, name in (*tables, ("billing", "cards"))
        if destination.has(prefix + name, schema)
    }


@pytest.mark.parametrize(
    "flags, names",
    [
        (("--exclude", "log_*", *MASKS), "users users_2 keyless cards"),
        pytest.param(
            ("--tables", "users,billing.cards", *MASKS), "users cards", marks=pytest.mark.full
        ),
        (("--tables", "user*,billing.*"), "users users_2 cards"),
    ],
)
@into("postgres")
def test_it_gives_the_mirrors_tables(source, destination, pipeline, program, tables, flags, names):
    path = printed(program, source.address, destination.address, *flags, "--prefix", "new_")
    assert not program.state.exists() and not destination.tables() and not source.publications()
    program.run("run", path, "--once")
    pipeline.once(*flags, "--prefix", "old_")
    source.execute(
        "UPDATE users SET email = 'c' WHERE id = 1; DELETE FROM users WHERE id = 2",
        "DELETE FROM keyless WHERE ctid = '(0,1)'",
        "ALTER TABLE users ADD age int DEFAULT 7",
    )
    program.run("run", path, "--once")
    pipeline.once(*flags, "--prefix", "old_")
    by_workspace = contents(destination, "new_")
    assert by_workspace == contents(destination, "old_") and list(by_workspace) == names.split()


@into("sqlite", when_full=["clickhouse"])
def test_it_takes_over_from_a_deleted_mirror(source, destination, pipeline, program, tables):
    flags = ("--prefix", "raw_", "--on-full-load", "clear")
    pipeline.once(*flags)
    names = destination.data_tables()
    pipeline.command("delete")
    source.execute("DELETE FROM users WHERE id = 2")
    program.run("run", printed(program, source.address, destination.address, *flags), "--once")
    assert destination.data_tables() == names
    (users,) = (name for name in names if name.endswith("users"))
    current = users if users == "raw_users" else f"{users} FINAL WHERE NOT _zb_deleted"
    assert destination.query(f"SELECT email FROM {current}") == [("a@b",)]


def test_mysql_to_standard_output(program, mariadb_server):
    with mariadb_server.database() as shop:
        shop.execute("CREATE TABLE t (id int PRIMARY KEY, s text)", "INSERT INTO t VALUES (1, 'x')")
        path = printed(program, shop.address, "-", "--drop-column", f"{shop.name}.t.s")
        assert json.loads(program.run("run", path, "--once").stdout)["after"] == {"id": 1}


def test_every_option_is_expressed_and_no_password(program, source, postgres):
    server = source.address.partition("@")[2]
    flags = (
        "--name a.b --publication pub --ddl ignore --error-policy skip --on-full-load clear"
        " --copy-workers 2 --copy-rate 5000 --slot-limit 1GB --volume-size 9GB --tables t"
    ).split()
    program.env["MINE"] = "secret"
    addresses = f"postgres://me@{server}?password=secret&sslpassword=secret", postgres.address
    text = program.run("replicate", *addresses, "--print", *flags).stdout
    feed, target, pipeline = yaml.safe_load_all(text)
    assert feed["config"] == {
        "url": f"postgres://me@{server}?sslpassword=${{SOURCE_KEY_PASSWORD}}",
        "password": "${SOURCE_PASSWORD}",
        "publication": "pub",
    }
    assert feed["tables"] == ["t"] and ":${TARGET_PASSWORD}@" in target["config"]["url"]
    assert pipeline["settings"] == {
        "error_policy": "skip",
        "copy_workers": 2,
        "copy_rate": "5000",
        "slot_limit": "1GB",
        "volume_size": "9GB",
    }
    sync = {
        "source": "a_b-target",
        "write_mode": "mirror",
        "ddl": "ignore",
        "on_full_load": "clear",
    }
    assert pipeline["serve"]["sync"] == [sync]
    (program.home / "a.yml").write_text(text)
    assert program.run("validate", "a.yml").stderr == ""

    own = f"postgres://me:${{MINE}}@{server}"
    assert own in program.run("replicate", own, "-", "--print").stdout
