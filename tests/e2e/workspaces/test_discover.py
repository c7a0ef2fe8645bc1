"""`tailrace discover`, and source resources as the store keeps them."""

import json

import pytest

from support.workspaces import feed, target
from workspaces.kit import on_both_stores

LISTING = """\
billing.notes: no key
  body  text

orders: key (region, id), unique (code)
  id      integer
  region  text
  code    uuid
  total   numeric(10,2)
"""


@pytest.fixture
def tables(shop):
    shop.execute(
        "CREATE TABLE orders (id int, region text, code uuid NOT NULL UNIQUE, total numeric(10, 2),"
        " PRIMARY KEY (region, id))",
        "CREATE SCHEMA billing; CREATE TABLE billing.notes (body text)",
    )


def test_an_address_needs_only_the_right_to_read(program, source, shop, tables):
    before = shop.objects()
    reader = source.new_role("IN ROLE pg_read_all_data").address
    assert program.run("discover", reader).stdout == LISTING
    notes, orders = json.loads(program.run("discover", reader, "--json").stdout)
    assert (notes["schema"], notes["table"], notes["key"]) == ("billing", "notes", [])
    assert (orders["key"], orders["unique_keys"]) == (["region", "id"], [["code"]])
    assert orders["columns"][3] == {"name": "total", "type": "numeric(10,2)"}
    assert shop.objects() == before and not program.state.exists()


def test_mysql_has_its_own_types(program, mariadb_server):
    with mariadb_server.database() as database:
        database.execute("CREATE TABLE t (id int unsigned PRIMARY KEY, s varchar(5) UNIQUE)")
        (table,) = json.loads(program.run("discover", database.address, "--json").stdout)
    assert (table["name"], table["key"], table["unique_keys"]) == ("t", ["id"], [["s"]])
    assert [column["type"] for column in table["columns"]] == ["int(10) unsigned", "varchar(5)"]


@on_both_stores
def test_a_source_is_found_in_files_and_once_published_by_its_id(work, shop, reports, tables):
    run, folder = work.program.run, str(work.folder)
    reports.execute("CREATE TABLE kept (id int)")
    work.write(feed("shop", shop.address, "orders"), target("lake", "sqlite:lake.db"))
    assert run("discover", f"{folder}/shop.tap.yml").stdout == LISTING
    assert run("discover", folder, "shop").stdout == LISTING
    every = run("discover", folder).stdout
    assert "shop.orders: key" in every and "reports.kept: no key" in every
    assert "reports" in run("discover", folder, "shops", status=1).stderr
    assert "discover PATH ID" in run("discover", "shop", status=1).stderr
    work.publish()
    assert run("discover", "shop").stdout == LISTING
    assert "cannot be read" in run("discover", "lake", status=1).stderr


def test_only_faults_of_the_source_in_question_count(work, tables):
    work.write(feed("other", "postgres://app:${UNSET}@127.0.0.1/other"))
    assert work.program.run("discover", str(work.folder), "shop").stdout == LISTING
    refused = work.program.run("discover", str(work.folder), "other", status=1)
    assert "dsl.undefined-variable" in refused.stderr


def test_a_blueprint_names_a_connection_by_a_sources_id(work, shop, reports):
    shop.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (7)")

    def blueprint(name, destination):
        nodes = [
            {"id": "a", "type": "TableTrigger", "config": {"table": "t", "connection": "shop"}},
            {"id": "b", "type": "TableSink", "config": {"table": name, "connection": destination}},
        ]
        path = work.program.home / f"{name}.json"
        edges = [{"from": "a.rows", "to": "b.in"}]
        path.write_text(json.dumps({"name": name, "nodes": nodes, "edges": edges}))
        return str(path)

    run = work.program.run
    run("validate", blueprint("early", "reports"))
    assert "no source shop" in run("publish", blueprint("early", "reports"), status=1).stderr
    run("run", blueprint("together", "reports"), str(work.folder), "--once")
    run("run", blueprint("later", "reports"), "--once")
    assert reports.query("TABLE together") == reports.query("TABLE later") == [(7,)]
