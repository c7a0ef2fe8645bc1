"""Each mistake in the set-up gives an error and a hint, before anything is created."""

from dataclasses import replace

import pytest

from kit.items import create_items
from kit.marks import into, into_servers
from kit.reports import assert_explained, assert_refused, listed
from kit.sources import take_every_slot
from support.postgres import TEST_SETTINGS, PostgresServer
from support.server import free_port, new_password


@pytest.fixture(autouse=True)
def items(source):
    create_items(source)


@into("postgres")
def test_a_wrong_source_address(source, pipeline):
    port = free_port()
    for wrong, mention in [
        (replace(source, port=port), str(port)),
        (replace(source, password=new_password()), "password"),
        (replace(source, name="no_such_database"), "no_such_database"),
    ]:
        pipeline.source_address = wrong.address
        assert_refused(pipeline, mention)


@into_servers
def test_a_wrong_destination_address(destination, pipeline):
    address, port = destination.address, free_port()
    for wrong, mention in [
        (address.replace(f":{destination.server.port}/", f":{port}/"), str(port)),
        (address.replace("@", "wrong@"), "password"),
        (address + "_missing", "_missing"),
    ]:
        pipeline.destination_address = wrong
        assert_refused(pipeline, mention)


@into("sqlite")
def test_a_sqlite_path_that_cannot_be_used(pipeline, tmp_path):
    text = tmp_path / "notes.txt"
    text.write_text("not a database\n" * 100)
    for path in (text, text / "below.db"):
        pipeline.destination_address = f"sqlite:{path}"
        assert_refused(pipeline, "notes.txt")
    assert text.read_text() == "not a database\n" * 100


def test_an_unknown_kind_of_address(source, program):
    run = program.start("replicate", source.address, f"gopher://me:{new_password()}@127.0.0.1/x")
    assert run.process.wait(30) in (1, 2)
    assert_explained(run, "gopher")
    assert source.slots() == source.publications() == listed(program) == []


@into("postgres")
def test_wal_level_is_not_logical(postgres_programs, pipeline):
    with PostgresServer(postgres_programs, **TEST_SETTINGS, wal_level="replica") as server:
        pipeline.source = server.admin
        create_items(pipeline.source)
        assert_refused(pipeline, "wal_level", "logical", "restart")


@into("postgres")
def test_no_replication_slot_is_free(source, pipeline):
    take_every_slot(source)
    assert_refused(pipeline, "max_replication_slots")


def test_a_missing_table(pipeline):
    assert_refused(pipeline, "absent", flags=["--tables", "items,absent"])


@into("sqlite")
def test_nothing_to_replicate(pipeline):
    assert_refused(pipeline, "table", flags=["--exclude", "items"])


@into("postgres")
def test_each_missing_right_in_the_source(source, pipeline):
    role = source.new_role()
    pipeline.source_address = role.address
    rights = {
        "REPLICATION": ("ALTER ROLE {0} REPLICATION", "ALTER ROLE {0} NOREPLICATION"),
        "CREATE": ("GRANT CREATE ON DATABASE {1} TO {0}", "REVOKE CREATE ON DATABASE {1} FROM {0}"),
        "own": ("ALTER TABLE items OWNER TO {0}", "ALTER TABLE items OWNER TO postgres"),
        "SELECT": ("GRANT SELECT ON items TO {0}", "REVOKE SELECT ON items FROM {0}"),
        "security": (
            "ALTER TABLE items DISABLE ROW LEVEL SECURITY",
            "ALTER TABLE items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
        ),
    }
    grant_all = "; ".join(grant for grant, _ in rights.values())
    for mention, (_, revoke) in rights.items():
        source.execute(f"{grant_all}; {revoke}".format(role.user, source.name))
        assert_refused(pipeline, mention, flags=["--tables", "items"])


@into("postgres")
def test_a_destination_role_that_cannot_create_tables(destination, pipeline):
    destination.query("REVOKE CREATE ON SCHEMA public FROM PUBLIC")  # granted up to PostgreSQL 14
    pipeline.destination_address = destination.database.new_role().address
    assert_refused(pipeline, "CREATE")


@into("postgres")
def test_the_destination_is_the_source(source, pipeline):
    pipeline.destination_address = source.address.replace("postgres://", "postgresql://")
    assert_refused(pipeline, "source", flags=["--on-full-load", "clear"])
    assert source.value("SELECT count(*) FROM items") == 10
