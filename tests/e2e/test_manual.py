"""Runs what the manual shows, with our servers' addresses in place of its own."""

import gzip
import json
import re
import shutil
import textwrap

import pytest

from kit.manual import PAGES, code_blocks, replaced, run_in_shell, shown
from kit.reports import listed
from support.api import Daemon
from support.blueprints import chain, sink, trigger
from support.paths import ROOT, fetched_server
from support.receiver import receiving
from support.sql import SqliteSql
from support.workspaces import Workspace, feed, target

# How many blocks of commands each page has. Those that are not run here say why.
COMMAND_BLOCKS = {
    "README": 4,  # the first has `make demo` and `make test`
    "alarms": 1,
    "bigquery": 2,  # need a Google project; tests/e2e/bigquery has such an address
    "console": 4,
    "csv": 1,
    "expressions": 1,
    "iceberg": 1,
    "install": 3,  # need systemd or a cluster; see test_shipping.py
    "mysql": 2,
    "operations": 1,
    "outputs": 1,
    "sources": 2,
    "testing": 3,  # run the tests themselves
    "workspaces": 1,
}

SHOP = """
CREATE TABLE orders (id int PRIMARY KEY, status text, customer_id int, price int, quantity int,
    qty int, net numeric, note text, card_number text, items jsonb);
INSERT INTO orders VALUES (1, 'active', 7, 5, 2, 2, 10, '', '4111', '[{"sku": "a"}]'),
    (42, 'open', 7, 3, 3, 3, 9, '', '4111', '[]');
CREATE TABLE customers AS SELECT 7 id, 'Ada' AS name, 'Ada@example.com' email, '555' phone;
CREATE TABLE order_lines AS SELECT 1042 order_id, 3 line_no;
CREATE TABLE users AS TABLE customers;
CREATE TABLE notes AS SELECT 1 id, 'two words' AS text;
CREATE TABLE doors AS SELECT 1 id, 'shut' state;
CREATE TABLE telemetry AS SELECT 1 id, now() ts, 1.5 heat;
ALTER TABLE order_lines ADD PRIMARY KEY (order_id, line_no);
"""
SHOP += "".join(
    f"ALTER TABLE {table} ADD PRIMARY KEY (id);"
    for table in ("customers", "users", "notes", "doors", "telemetry")
)


@pytest.fixture
def shop(source):
    source.execute(SHOP)
    return source


@pytest.fixture
def shell(program, source):
    """shell(script, replacements) runs it, with `source` as the shop."""
    ours = {f"postgres://{end}": source.address for end in ("app@db/shop", "app:$PW@db/shop", "…")}
    return lambda script, more={}: run_in_shell(program, replaced(script, ours | more))


def test_no_page_has_commands_that_this_file_does_not_know():
    counts = {page.stem: len(code_blocks(page, "sh|console")) for page in PAGES}
    assert {page: count for page, count in counts.items() if count} == COMMAND_BLOCKS


def test_links_and_named_tests_exist():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / path if path else page
            assert linked.exists(), f"{page.name} links to {path}"
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M) if anchor else [""]
            names = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in names, f"{page.name} links to {path}#{anchor}"
    tests = "".join(path.read_text() for path in ROOT.glob("tests/e2e/**/*.py"))
    for row in re.findall(r"\| (`\w+`.*) \|$", (ROOT / "docs/guarantees.md").read_text(), re.M):
        for name in re.findall(r"`(\w+)`", row.rpartition("|")[2]):
            assert f"def test_{name}(" in tests


def test_the_quick_start(shell, shop, clickhouse):
    shell(shown("README")[1], {"clickhouse://default@warehouse/shop": clickhouse.address})
    assert clickhouse.query(f"SELECT count() FROM {clickhouse.current('orders')}") == [(2,)]


def test_the_examples_by_command_and_by_api(shell, program, source, postgres, mariadb_server):
    example = shutil.copytree(ROOT / "examples", program.home / "examples") / "order-shipments"
    blueprint = json.loads((ROOT / "examples/sensor-mirror/blueprint.json").read_text())
    (program.home / "sensor-mirror.json").write_text(
        json.dumps(blueprint | {"name": "sensor-mirror"})
    )
    shell(shown("README")[3], {"postgres://app@db/plant": postgres.address})
    with mariadb_server.database() as orders:
        orders.execute((example / "shop.mysql.sql").read_text().strip())
        orders.execute("UPDATE orders SET id = 42, customer = 'Ada' WHERE id = 1")
        source.execute((example / "depot.postgres.sql").read_text())
        program.env |= {"SHOP_URL": orders.address, "DEPOT_URL": source.address}
        assert len(shell(shown("README")[2]).splitlines()) == 2
    shell(shown("console")[0], {"make playground": ":"})
    daemon = Daemon(program)
    invite, *others = shown("console")[1].splitlines(keepends=True)
    daemon.client().accept(shell(invite).strip())
    shell("".join(others) + shown("console")[2])
    script = replaced(shown("console")[3], {"curl": "curl -fsSw '\\n' --noproxy '*'"})
    lines = shell(script, {"http://127.0.0.1:7420": daemon.url}).splitlines()
    _, status, page, document = map(json.loads, filter(None, lines))
    assert status["id"] == "sensor-mirror" and document["id"] == 42 and document in page["items"]


def test_mysql_at_either_end(shell, program, shop, postgres, mariadb_server):
    with mariadb_server.database() as database:
        database.execute("CREATE TABLE stock (id int PRIMARY KEY); INSERT INTO stock VALUES (5)")
        program.env["PASSWORD"] = database.password
        first, second = shown("mysql")
        address = database.address.replace(database.password, "${PASSWORD}")
        places = {"postgres://copy/shop": postgres.address}
        shell(first, places | {"mysql://tailrace:${PASSWORD}@db/shop": address})
        assert postgres.query("TABLE stock") == [(5,)]
        shell(second, {"mysql://user:password@host:3306/database": database.address})
        assert database.value("SELECT count(*) FROM orders") == 2


@pytest.mark.skipif(not shutil.which("micromamba"), reason="pyiceberg comes from conda-forge")
def test_iceberg(shell, shop):
    printed = shell(*shown("iceberg"), {"python -c": f"{fetched_server('pyiceberg')} -c"})
    assert "active" in printed


def test_masks_and_printing(shell, program, shop):
    shell(*shown("sources"))
    copy = SqliteSql(program.home / "shop.db")
    assert "phone" not in copy.columns("users") and len(copy.value("SELECT email FROM users")) == 64
    program.run("delete", listed(program)[0]["id"])
    copy.path.unlink()
    program.env["PW"] = shop.password
    shell(*shown("operations"))
    assert copy.count("orders") == 2


@pytest.mark.parametrize("page", ["expressions", "sources"])
def test_transcripts(shell, source, page):
    source.execute(
        "CREATE TABLE orders (id int PRIMARY KEY, code text UNIQUE, total numeric(10,2))"
    )
    [block] = shown(page, "console")
    for command, printed in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.M):
        assert shell(command) == printed


def test_imports_and_a_bucket(shell, program):
    (program.home / "exports").mkdir()
    (program.home / "exports/a.csv.gz").write_bytes(gzip.compress(b"id,zip\n1,02134\n"))
    (program.home / "readings.csv").write_text("ts,pc2\n2026-01-01T00:00:00Z,99\n")
    shell(*shown("csv"))
    assert SqliteSql(program.home / "plant.db").query("SELECT * FROM orders") == [(1, "02134")]
    shell("tailrace import readings.csv vehicle_events\n" * 3)
    shell(*shown("alarms"))
    with_daemon = Daemon(program)
    with_daemon.run.wait_for(lambda: "pc2" in shell("tailrace incidents --open"), "an incident")


def test_the_nodes_of_blueprints(program):
    (program.home / "exports").mkdir()
    (program.home / "exports/a.csv").write_text("id,zip\n1,2134\n")
    store = SqliteSql(program.state / "tailrace.db")
    store.execute(
        "CREATE TABLE t (id integer PRIMARY KEY, status text, price int, qty int, entity text,"
        " event text); INSERT INTO t VALUES (1, 'new', 2, 3, 'pump', 'open')"
    )
    gate, chat, _, file, lua = (
        json.loads(block) for page in ("alarms", "csv", "lua") for block in shown(page, "json")
    )
    with receiving() as receiver:
        program.env["CHAT_URL"] = receiver.url
        for name, nodes in {
            "chat": [trigger("t"), chat],
            "file": [file, sink("zips")],
            "totals": [trigger("t"), lua, sink("totals")],
            "gated": [trigger("t"), gate, sink("gated")],
        }.items():
            nameless = [{key: node[key] for key in ("type", "config")} for node in nodes]
            (program.home / f"{name}.json").write_text(json.dumps(chain(name, *nameless)))
        program.run("run", ".", "--once")
        store.execute("UPDATE t SET status = 'paid'")
        program.run("run", "gated.json", "--once")
    assert [json.loads(body) for body in receiver.taken()] == [{"text": "pump open"}]
    assert store.query("SELECT zip, total, gated.status FROM zips, totals, gated") == [
        ("2134", 6, "paid")
    ]


def test_the_first_workspace_and_the_reusable_parts(shell, program, shop, clickhouse):
    first, _, reusable = shown("workspaces", "yaml")
    program.env |= {"SHOP_PASSWORD": shop.password, "SALT": "pepper"}
    places = {
        "host: db.internal": f"host: 127.0.0.1, port: {shop.port}",
        "database: shop, user: app": f"database: {shop.name}, user: {shop.user}",
        "clickhouse://etl:${REPORTS_PASSWORD}@ch.internal:8123/reports": clickhouse.address,
    }
    (program.home / "work").mkdir()
    (program.home / "work/a.tap.yml").write_text(replaced(first, places))
    assert json.loads(shell(*shown("workspaces")).splitlines()[-1])["total"] == 9
    (program.home / "work/b.tap.yml").write_text(reusable)
    shell("tailrace run work")
    assert clickhouse.query("SELECT length(email) FROM masked_public_customers") == [(64,)]


def test_the_steps_and_outputs(shell, program, shop, postgres):
    work = Workspace(program)
    store, near = SqliteSql(program.state / "tailrace.db"), SqliteSql(program.home / "near.db")
    work.write(target("warehouse", postgres.address), target("audit", near.address))
    work.write(*(feed(id, shop.address) for id in ("shop", "east", "west")))

    def run(name, body, sources="shop"):
        head = f"version: tapstate/v1\nkind: pipeline\nid: {name}\nsource: {sources}\n"
        (work.folder / "flow.tap.yml").write_text(head + body)
        work.once()

    steps = shown("transforms", "yaml")
    union = steps.pop(4)
    documents, syncs, push, lanes = shown("outputs", "yaml")
    for end, count in {"shape": 1, "lines": 1, "billed": 2, "order-docs": 2, "words": 2}.items():
        output = f"serve: {{from: {end}, sync: [{{source: audit}}]}}"
        run(f"to-{end}", f"transforms:\n{''.join(steps)}{output}")
        assert sum(near.count(name) for name in near.names("table") if name[0] != "_") == count
        program.run("delete", f"to-{end}")
        near.path.unlink()
    run("union", f"transforms:\n{union}view: {{primary_key: [_source, id]}}", "[east, west]")
    assert store.count('"union"') == 4
    run("documents", f"transforms:\n{steps[4].replace('order-docs', 'documents')}{documents}")
    run("order_lines", "view: {from: order_lines, primary_key: [order_id, line_no]}")
    assert json.loads(shell(*shown("outputs")).splitlines()[-1])["order_id"] == 1042
    run("syncs", f"transforms:\n{steps[0]}{syncs}")
    run("lanes", f"serve:\n  from: notes\n{textwrap.indent(lanes, '  ')}")
    assert postgres.query("SELECT o.id, n.id FROM shop_orders o, notes n") == [(1, 1)]
    with receiving() as receiver:
        program.env |= {"HOOK_URL": receiver.url, "HOOK_KEY": "key"}
        (work.folder / "flow.tap.yml").write_text(push)
        work.once()
    assert sorted(receiver.ids()) == [1, 42]
