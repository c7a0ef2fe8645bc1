"""The example in examples/, and those that describe the format, run as they are printed."""

import json
import re

import pytest

from kit.marks import needs_shared
from support.paths import ROOT, SHARED
from support.sql import PostgresSql
from support.workspaces import feed, resource, target

EXAMPLE = ROOT / "examples" / "order-shipments"


@pytest.fixture
def orders(family_server):
    with family_server.database() as database:
        yield database


def test_orders_from_mysql_nest_shipments_from_postgres(orders, work, shop, program):
    orders.execute((EXAMPLE / "shop.mysql.sql").read_text().strip())
    shop.execute((EXAMPLE / "depot.postgres.sql").read_text())
    program.env |= {"SHOP_URL": orders.new_reader().address, "DEPOT_URL": shop.address}
    program.run("run", str(EXAMPLE), "--once")
    printed = re.search(r"```json\n(.*?)```", (EXAMPLE / "README.md").read_text(), re.S)[1]
    assert program.run("view", "order_state").stdout == printed

    def shipments():
        documents = json.loads(program.run("view", "order_state", "--json").stdout)
        return {each["id"]: [one["id"] for one in each["shipments"]] for each in documents}

    run = program.start("run", str(EXAMPLE))
    shop.execute("UPDATE shipments SET order_id = 3 WHERE id = 11")
    run.wait_for(lambda: shipments() == {1: [10], 2: []}, "the shipment to leave its order")
    orders.execute("UPDATE orders SET id = 3 WHERE id = 2")
    run.wait_for(lambda: shipments() == {1: [10], 3: [11]}, "its new order to come")
    program.run("verify", "order-shipments")
    run.stop()
    program.run("delete", "order-shipments")
    assert not shop.database.slots()


def printed_from(first_line, index=0):
    """The lines of the format's description from there to the next blank one."""
    [path] = (SHARED / "seeds").glob("001_*")
    blocks = [block for block in path.read_text().split("\n\n") if block.startswith(first_line)]
    return blocks[index] + "\n"


ORDERS = (
    "CREATE TABLE orders (id int PRIMARY KEY, status text, secret text)",
    "INSERT INTO orders VALUES (1, 'active', 's'), (2, 'closed', 's'), (3, 'active', 's')",
)
HEAD = "version: tapstate/v1\nkind: pipeline\nid: flow\n"
TAIL = "serve: {sync: [{source: reports}]}\n"


@needs_shared
def test_the_described_pipeline(work, shop, reports):
    shop.execute(*ORDERS)
    work.write(feed("orders", shop.address, "orders"), target("reporting-target", reports.address))
    (work.folder / "flow.tap.yml").write_text(printed_from("version: tapstate/v1"))
    work.once()
    shop.execute("UPDATE orders SET status = CASE id WHEN 1 THEN 'closed' ELSE 'active' END")
    shop.execute("DELETE FROM orders WHERE id = 3")
    work.once()
    assert reports.column("SELECT id FROM orders") == [2]


@needs_shared
@pytest.mark.parametrize("index, columns", [(0, ["id", "status"]), (1, ["id", "status", "secret"])])
def test_the_described_transforms(work, shop, reports, index, columns):
    shop.execute(*ORDERS)
    work.write(resource("transform", "public-order-shape", type="map", fields={"secret": False}))
    steps = printed_from("transforms:\n", index)
    (work.folder / "flow.tap.yml").write_text(f"{HEAD}source: shop\n{steps}{TAIL}")
    work.once()
    assert list(reports.columns("orders")) == columns
    assert reports.column("SELECT id FROM orders ORDER BY id") == [1, 3]


@needs_shared
def test_the_described_union(source_server, work, shop, reports):
    with source_server.database() as other:
        for name, database in (("east_orders", shop), ("west_orders", PostgresSql(other))):
            database.execute(*ORDERS)
            work.write(feed(name, database.address))
        (work.folder / "flow.tap.yml").write_text(HEAD + printed_from("source: [east") + TAIL)
        work.once()
        assert reports.count("orders") == 6
        work.command("delete")
