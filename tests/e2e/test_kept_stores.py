"""Stores that a version has written, with work of every kind under way, open and resume.

A file in tests/stores is renewed, with --full --keep-store, only until its format is released.
Later versions may add to `resume`, and may take nothing from it.
"""

import json
import shutil
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest

from blueprints.kit import assert_holds, audited, create_items, ids, insert_items, span
from blueprints.kit import wait_until_holds
from kit import kept
from support import oracle
from support.api import Daemon, present_step, totp
from support.blueprints import Site, calc, chain, graph, node, sink, trigger
from support.destinations.bigquery import StandInDestination
from support.destinations.clickhouse import ClickHouseDestination
from support.paths import ROOT
from support.program import Program
from support.sql import PostgresSql, SqliteSql
from support.workspaces import Workspace, feed, step, sync, target, view


STORES = ROOT / "tests" / "stores"
KINDS = ("sqlite", "postgres")
SHOP = """
CREATE TABLE orders (id int PRIMARY KEY, status text, tags jsonb);
CREATE TABLE lines (id int PRIMARY KEY, order_id int, n int);
CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL;
INSERT INTO orders SELECT g, 'new', '["a", "b"]' FROM generate_series(1, 40) g;
INSERT INTO lines SELECT g, g / 2, g FROM generate_series(1, 9) g; INSERT INTO bag VALUES (1), (1)
"""
JOIN = "SELECT l.id, o.status FROM l JOIN o ON o.id = l.order_id"


class World:
    """One store, its sources and its destinations."""

    def __init__(self, program, kind, servers):
        def database(name):
            return PostgresSql(replace(servers.pg.admin, name=f"{kind}_{name}"))

        self.program, self.kind = program, kind
        self.shop, self.copy, self.reports = map(database, ("shop", "copy", "reports"))
        self.depot = replace(servers.maria.admin, name=kind)
        self.house = ClickHouseDestination(servers.clickhouse, kind)
        self.cloud = StandInDestination(servers.bigquery, program.home)
        self.cloud.prefix = f"{kind}_"
        self.db = database("store")
        if kind == "sqlite":
            self.db = SqliteSql(program.state / "tailrace.db")
        self.site = Site(program, self.db)
        self.slow, self.stock = (SqliteSql(program.home / f"{n}.db") for n in ("slow", "stock"))
        self.notes = program.home / "notes.json"

    def replicate(self, name, source, destination, *flags):
        # Slots are named after pipelines, and the two stores share a server.
        name = f"--name={name}-{self.kind}"
        return self.program.start("replicate", source.address, destination, name, *flags)

    def change(self, n):
        self.shop.execute(
            f"UPDATE orders SET status = 'step {n}', tags = '[\"{n}\"]' WHERE id = {n}",
            f"UPDATE lines SET order_id = {n} WHERE id = 9; DELETE FROM lines WHERE id = {n}",
            f"INSERT INTO bag VALUES ({n})",
        )
        self.depot.execute(f"INSERT INTO stock VALUES ({n})")
        self.db.execute(insert_items(10 + n), f"UPDATE items SET label = 'step {n}' WHERE id = 1")
        self.db.execute(f"INSERT INTO sensor VALUES ('a', '2026-01-0{n} 00:00:00Z', 99)")


@contextmanager
def worlds(request, archive=None):
    if not shutil.which("micromamba"):
        pytest.skip("BigQuery's stand-in needs conda-forge, and micromamba is not on PATH")
    with kept.servers(archive) as servers:

        def each():
            for kind in KINDS:
                with Program(request.config.getoption("binary"), kept.FOLDER / kind) as program:
                    servers.receiver.requests.clear()
                    yield World(program, kind, servers)
                assert program.misconduct() == []

        yield each(), servers


def define_blueprints(world, receiver):
    site, db = world.site, world.db
    create_items(db)
    db.execute("CREATE TABLE sensor (entity text, ts timestamptz, heat double precision)")
    site.declare("items", twice="n * 2")
    limits = json.dumps({"cols": {"heat": {"hi": 50}}, "open_after": 4})
    world.program.run("bucket", "add", "hot", "--table", "sensor", "--definition", limits)
    (world.program.home / "rates.csv").write_text("id,rate\n1,0.5\n")
    lua = node("LuaTransform", script="function transform(r) r.half = r.twice / 2 return r end")
    gate = node("OnValueChange", watch=["label"])
    query = {"every": node("Schedule", every="1s"), "out": sink("total")}
    query["sum"] = node("QuerySource", sql="SELECT count(*) AS n FROM items")
    site.publish(audited(top={"description": "first"}))
    site.publish(
        audited(),
        chain("scripted", trigger("items"), calc("items"), lua, sink("scripted")),
        chain("hook", trigger("items"), gate, node("WebhookSink", url=receiver.url)),
        chain("file", node("CsvSource", path="rates.csv"), sink("rates", key="id")),
        graph("total", query, "sum out"),
    )


def define_workspace(world):
    work = Workspace(world.program, f"flow-{world.kind}")
    work.write(feed("shop", world.shop.address, "orders", "lines"))
    work.write(target("reports", world.reports.address))
    inputs = {"o": "orders", "l": "lines"}
    embed = {"from": "l", "on": {"order_id": "id"}, "as": "array", "path": "lines"}
    work.define(
        "shop",
        step("nest", "docs", inputs, root={"from": "o", "embed": [embed | {"arrayKey": ["id"]}]}),
        step("join", "joined", inputs, engine="builtin", sql=JOIN),
        step("unwind", "tags", ["orders"], path="tags", include_array_index="place"),
        view=view("documents", "docs"),
        serve=sync(["joined", "tags"], "reports"),
    )
    work.once()


def define_accounts(world, daemon):
    world.program.run("org", "add", "research", "--max-pipelines", "5")
    world.program.run("user", "add", "invited@example.com", "--role", "viewer")
    world.program.run("connection", "add", "saved", world.shop.address)
    admin = daemon.user("admin@example.com", "admin")
    notes = {"totp": admin.totp_key, "recovery": admin.recovery_codes[0]}
    notes |= {org: daemon.token(org=org).headers for org in ("default", "research")}
    return notes


def write(world, receiver):
    """Ends in a kill, with a copy, a message, a join's changes, a refused row and a
    request for another copy all waiting."""
    db, shop, program = world.db, world.shop, world.program
    for name in ("shop", "copy", "reports", "store"):
        shop.database.server.admin.execute(
            f"CREATE DATABASE {world.kind}_{name} STRATEGY file_copy"
        )
    world.depot.server.admin.execute(f"CREATE DATABASE {world.kind}")
    world.depot.execute("CREATE TABLE stock (id int PRIMARY KEY)")
    world.house.server.execute(f"CREATE DATABASE {world.kind}")
    shop.execute(SHOP)
    world.copy.execute("CREATE TABLE lines (id int PRIMARY KEY, order_id int, n int CHECK (n < 8))")
    lake = f"iceberg:{program.home}/lake"
    for arguments in (
        ("mirror", shop, world.copy.address, "--error-policy=dead_letter"),
        ("lake", shop, lake, "--set=orders.status=upper(status)", "--commit-interval=1s"),
        ("stock", world.depot, world.stock.address),
        ("house", shop, world.house.address),
        ("cloud", shop, world.cloud.address, f"--prefix={world.cloud.prefix}"),
    ):
        world.replicate(*arguments, "--once").expect_exit(0)
    world.cloud.key_path.unlink()  # the store has it
    define_workspace(world)
    define_blueprints(world, receiver)
    slow = world.replicate("slow", shop, world.slow.address, "--tables=orders", "--copy-rate=1")
    slow.wait_for(lambda: db.count("x_copy_ranges"), "the copy to begin")
    world.change(1)
    slow.wait_for(lambda: db.count("x_spool"), "a change to wait for the copy")
    slow.kill()
    program.run("pause", f"slow-{world.kind}", "--keep-slot")

    receiver.answer = lambda body: (503, {})
    daemon = Daemon(program, "--lease-ttl=2s")
    notes = define_accounts(world, daemon)
    wait_until_holds(daemon.run, db, "ledger", "SELECT id FROM items")
    wait_until_holds(daemon.run, db, "total", [(11,)])
    daemon.run.wait_for(lambda: db.has("scripted") and db.count("x_samples"), "the first runs")
    with world.reports.session() as cursor:
        cursor.execute("BEGIN; LOCK lines")
        world.change(2)
        for table in ("x_journal_entries", "x_outbox"):
            daemon.run.wait_for(lambda: db.count(table), f"a row in {table}")
        daemon.run.kill()
    world.change(3)
    program.run("recopy", f"house-{world.kind}", "lines")
    unused = {name for name in db.names("table") if name.startswith("x_") and not db.count(name)}
    assert not unused, "the store should have every kind of state"
    notes["copies"] = copies(world)
    world.notes.write_text(json.dumps(notes))


def copies(world):
    """Less the half-done copy and the schedule, which go on to make more."""
    listed = [s for s in world.site.report("status") if not s["id"].startswith(("slow", "total"))]
    return {s["id"]: {table["name"]: table["generation"] for table in s["tables"]} for s in listed}


def allow_for_an_earlier_clock(db):
    """On one, the writer would rightly count as alive, and today's codes as used."""
    step = present_step()
    db.execute(f"UPDATE x_users SET totp_step = {step} WHERE totp_step > {step}")
    now_ms = int(time.time() * 1000)
    for table in ("x_re_leases", "x_daemons"):
        db.execute(f"UPDATE {table} SET expires_at_ms = {now_ms} WHERE expires_at_ms > {now_ms}")


def resume(world, receiver):
    db, shop, program = world.db, world.shop, world.program
    allow_for_an_earlier_clock(db)
    notes = json.loads(world.notes.read_text())
    assert [each["version"] for each in world.site.report("history", "audited")] in ([1, 2], [2, 1])
    letters = world.site.report("dead-letters", f"mirror-{world.kind}")
    assert {int(letter["row"]["id"]) for letter in letters} == {8, 9}
    world.copy.execute("ALTER TABLE lines DROP CONSTRAINT lines_n_check")
    world.change(4)
    program.run("resume", f"slow-{world.kind}")
    world.replicate("slow", shop, world.slow.address, "--tables=orders", "--once").expect_exit(0)
    assert_holds(world.slow, "orders", "SELECT id, status FROM orders", "id, status", shop)

    daemon = Daemon(program)
    run = daemon.run
    program.run("dead-letters", f"mirror-{world.kind}", "--replay")
    for table in ("orders", "lines", "bag"):
        query = f"SELECT {table}::text FROM {table}"
        wait_until_holds(run, world.copy, table, query, f"{table}::text", shop)
    wait_until_holds(run, world.stock, "stock", [(n,) for n in span(1, 4)])
    joined = "SELECT l.id, status FROM lines l JOIN orders o ON o.id = order_id"
    wait_until_holds(run, world.reports, "lines", joined, source=shop)
    tags = "SELECT id, jsonb_array_elements_text(tags) FROM orders"
    wait_until_holds(run, world.reports, "orders", tags, "id, to_jsonb(tags) #>> '{}'", shop)

    def nested():
        documents = world.site.report("view", "documents")
        return {(each["id"], line["id"]) for each in documents for line in each["lines"]}

    wanted = set(shop.query("SELECT order_id, id FROM lines"))
    run.wait_for(lambda: nested() == wanted, "the view to catch up")
    wait_until_holds(run, db, "mirrored")
    assert ids(db, "ledger") == [1] * 4 + span(2, 14)  # a copy, and three updates after it
    wait_until_holds(run, db, "scripted", "SELECT id, n * 2, n FROM items", "id, twice, half")
    wait_until_holds(run, db, "total", [(14,)])
    wait_until_holds(run, db, "bucket_incidents", [("open",)], "event")  # at the fourth breach
    run.wait_for(lambda: receiver.ids() == [12, 1, 13, 1, 14, 1], "the webhook's messages")
    for mirror in (world.house, world.cloud):
        run.wait_for(lambda: not oracle.differences(shop.database, mirror), "a mirror", 0.2)
    for name in ("lake", "flow"):
        program.run("verify", f"{name}-{world.kind}")

    for org, count in (("default", len(notes["copies"]) + 2), ("research", 0)):
        client = daemon.client()
        client.headers = notes[org]
        assert len(client.items("/v1/pipelines")) == count
    daemon.client().log_in("admin@example.com", code=totp(notes["totp"], present_step() + 1))
    daemon.client().log_in("admin@example.com", code=notes["recovery"])
    house = f"house-{world.kind}"
    before = notes["copies"][house]["public.lines"]
    run.wait_for(lambda: copies(world)[house]["public.lines"] > before, "the requested copy")
    run.stop()
    after = copies(world)
    after[house]["public.lines"] = before
    assert after == notes["copies"]
    for each in world.site.report("status"):
        program.run("delete", each["id"])
    assert shop.database.slots() == []


def resume_all(request, archive):
    with worlds(request, archive) as (each, servers):
        for world in each:
            resume(world, servers.receiver)


@pytest.mark.parametrize("name", sorted(path.name for path in STORES.glob("*.tar.xz")))
def test_a_kept_store_resumes(request, name):
    resume_all(request, STORES / name)


@pytest.mark.full
def test_this_versions_store_resumes(request, tmp_path):
    with worlds(request) as (each, servers):
        for world in each:
            write(world, servers.receiver)
            version = world.db.value("SELECT max(version) FROM x_migrations")
        archive = tmp_path / f"format-{version}.tar.xz"
        kept.pack(archive, servers)
    resume_all(request, archive)
    if request.config.getoption("keep_store"):
        shutil.copy(archive, STORES)


def test_the_present_format_is_kept(program):
    program.run("token", "create", "--scope", "pipelines:read")
    store = SqliteSql(program.state / "tailrace.db")
    assert (
        STORES / f"format-{store.value('SELECT max(version) FROM x_migrations')}.tar.xz"
    ).exists()
