"""Publishing a pipeline again, and looking at one before it runs."""

import json

import pytest

from support.workspaces import feed, step, sync, target, view


@pytest.fixture
def items(shop):
    shop.execute("CREATE TABLE items (id int PRIMARY KEY, n int, code text UNIQUE NOT NULL)")
    shop.execute("INSERT INTO items SELECT g, g, 'c' || g FROM generate_series(1, 5) g")


def define(work, least, **view_settings):
    large = step("filter", "large", ["items"], expr=f"after.n >= {least}")
    large_items = view("large_items", "large", **view_settings)
    work.define("shop", large, view=large_items, serve=sync("items", "reports"))


def generations(work):
    return {table["to"]: table["generation"] for table in work.status()["tables"]}


def test_an_edit_rebuilds_only_the_outputs_that_it_affects(items, work, shop, store, reports):
    define(work, 2)
    work.once()
    define(work, 4)
    shop.execute("DELETE FROM items WHERE id = 5")
    said = work.publish().stdout
    assert "large_items" in said and "sync_1" not in said
    work.once()
    assert generations(work) == {"large_items": 2, "sync_1": 1}
    assert store.column("SELECT id FROM large_items") == [4]
    assert reports.count("items") == 4


def test_a_view_can_be_given_another_key(items, work, shop, store):
    for key, gone in (("id", 5), ("code", 4), ("id", 3)):
        define(work, 2, primary_key=key)
        work.once()
        shop.execute(f"DELETE FROM items WHERE id = {gone}", "UPDATE items SET code = code || 'x'")
        work.once()
        wanted = shop.query("SELECT * FROM items WHERE n >= 2 ORDER BY id")
        assert store.query("SELECT * FROM large_items ORDER BY id") == wanted
    assert not [name for name in store.names("table") if name.startswith("x_state_")]


def test_a_row_whose_key_would_be_null_is_refused(items, work, shop, store):
    shop.execute("ALTER TABLE items ALTER code DROP NOT NULL")
    shop.execute("UPDATE items SET code = NULL WHERE id > 3")
    by_code = view("by_code", "items", "code")
    work.define("shop", view=by_code)
    assert '"code" is NULL' in work.once(status=1).stderr
    work.define("shop", view=by_code, settings={"error_policy": "dead_letter"})
    work.once()
    assert store.column("SELECT id FROM by_code ORDER BY id") == [1, 2, 3]
    assert sorted(each["key"]["id"] for each in work.report("dead-letters")) == ["4", "5"]


def test_a_daemon_takes_an_edit_up(items, work, store):
    define(work, 2)
    work.publish()
    daemon = work.program.start("serve", "--listen", "127.0.0.1:0")
    work.wait_for_state(daemon, "streaming")
    define(work, 5)
    work.publish()
    daemon.wait_for(lambda: store.count("large_items") == 1, "the new filter")
    work.program.run("rollback", work.name, "1")
    daemon.wait_for(lambda: store.count("large_items") == 4, "the first filter")
    daemon.stop()


def test_preview_shows_each_node_and_writes_nothing(items, work, shop, source, reports):
    shop.execute(
        "CREATE TABLE tags (id int PRIMARY KEY, item int)", "INSERT INTO tags VALUES (9, 4)"
    )
    embed = {"from": "t", "on": {"item": "id"}, "as": "array", "path": "tags"}
    work.define(
        "shop",
        step("filter", "large", ["items"], expr="after.n >= 4"),
        step("nest", "docs", {"i": "large", "t": "tags"}, root={"from": "i", "embed": [embed]}),
        serve=sync("docs", "reports"),
    )
    run = work.program.run("preview", str(work.folder), "--rows", "1", "--json")
    rows = {node["id"]: node["rows"] for node in json.loads(run.stdout)}
    assert rows["large"] == [{"id": "4", "n": "4", "code": "c4"}]
    assert rows["docs"] == rows["sync_1"] == [rows["large"][0] | {"tags": '[{"id":9,"item":4}]'}]
    assert not source.slots() and not reports.names("table")
    assert not (work.program.state / "tailrace.db").exists()


def test_a_pipeline_cannot_write_to_a_table_that_it_reads(items, work, shop):
    work.write(feed("shop", shop.address, "items"), target("same", shop.address))
    work.define("shop", serve=sync("items", "same"))
    assert "a table that the pipeline reads" in work.once(status=1).stderr
    work.define("shop", serve=sync("items", "same", rename={"suffix": "_copy"}))
    work.once()
    assert shop.count("items_copy") == 5


def test_a_draft_is_stored_and_runs_nothing(work):
    work.define([])
    work.once()
    assert work.status()["state"] == "new"
