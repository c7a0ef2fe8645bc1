"""Pipelines, buckets, views and metrics over the API."""

import json
import re
import subprocess
from decimal import Decimal
from urllib.parse import quote

import pytest
import yaml

from console.kit import HOT, ITEMS, READINGS, copier, ids, mirror, on_sqlite, viewer
from support import oracle
from support.blueprints import graph, keep, sink, trigger
from support.paths import ROOT
from support.server import PASSWORD_MARK
from support.workspaces import resource, step, sync, target, view


def wait_for(api, path, condition):
    def met():
        reply = api.get(path)
        return condition(reply) and reply

    return api.daemon.run.wait_for(met, path, 0.1)


def wait_for_wires(api, name, wanted):
    def counts(drawn):
        return {(wire["from"], wire["to"]): wire["rows"] for wire in drawn["wires"]}

    wait_for(api, f"/v1/pipelines/{name}/graph", lambda drawn: counts(drawn) == wanted)


def metrics(client):
    text = client.send("GET", "/metrics").text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    lines = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("tailrace_"): float(value) for name, _, value in lines}


def test_a_mirrors_whole_life(api, source, postgres, program):
    source.execute(ITEMS)
    url, shop = "/v1/pipelines/shop", mirror(source.address, postgres.database.address)
    sample = api.post("/v1/preview?rows=2", shop | {"set": ["items.name=upper(name)"]})
    assert [row["name"] for row in sample["nodes"][-1]["rows"]] == ["ONE", "TWO"]
    assert len(api.post("/v1/preview", shop)["nodes"][0]["rows"]) == 3
    assert source.slots() == [] and api.items("/v1/pipelines") == []
    assert api.send("POST", "/v1/pipelines?expect_version=0", shop).status == 201
    api.refused(409, "POST", "/v1/pipelines?expect_version=0", shop)
    api.wait_for_state("shop", "streaming")
    source.execute("UPDATE items SET name = 'new' WHERE id = 1")
    wait_for_wires(api, "shop", {("source", "destination"): 4})
    assert api.get(url).keys() == json.loads(program.run("status", "shop", "--json").stdout).keys()
    assert "1 table, about 3 rows" in api.get(f"{url}/costs")["pause"]
    assert api.items(f"{url}/samples") and len(api.items("/v1/cursors")) == 1
    assert [lease["key"] for lease in api.items("/v1/leases")] == ["shop"]

    postgres.database.execute("DELETE FROM items WHERE id = 2")
    (table,) = api.post(f"{url}/verify")["tables"]
    assert table["keys"] == [{"kind": "missing", "key": {"id": "2"}}]
    assert api.post(f"{url}/verify", {"repair": True})["equal"]

    assert api.post(f"{url}/pause")["state"] == "paused" and source.slots() == []
    assert "copies every table again" in api.get(f"{url}/costs")["resume"]
    source.execute("DELETE FROM items WHERE id = 3")
    api.post(f"{url}/resume")
    api.daemon.run.wait_for(lambda: not oracle.differences(source, postgres, "items"), "a copy")
    api.call("DELETE", url)
    assert source.slots() == [] and source.publications() == []
    api.refused(404, "GET", url)


@on_sqlite
def test_check_findings_come_with_their_fixes(api, source, postgres):
    source.execute(ITEMS)
    postgres.database.execute(ITEMS)
    shop = mirror(source.address, postgres.database.address)
    verdict = api.post("/v1/validate", shop)
    (problem,) = (each for each in verdict["diagnostics"] if each["severity"] == "error")
    assert not verdict["valid"] and "on-full-load" in problem["hint"]
    assert api.send("POST", "/v1/pipelines", shop).json["diagnostics"] == verdict["diagnostics"]
    assert api.post("/v1/validate", shop | {"on_full_load": "clear"})["valid"]
    wrong = source.address.replace(source.password, f"wrong-{PASSWORD_MARK}")
    assert "password" in api.refused(422, "POST", "/v1/pipelines", shop | {"source": wrong})

    text = viewer({"url": source.address}, transforms=[step("filter", "f", "items", expr="1 +")])
    (placed,) = api.post("/v1/validate", text)["diagnostics"]
    assert "expr:" in text.splitlines()[placed["line"] - 1]


@on_sqlite
def test_each_kind_is_edited_as_text_without_its_passwords(api, program, source, postgres, db):
    """All three are published by the operator, as they would be before there was a console."""
    source.execute(ITEMS)
    away = postgres.database.address
    program.run("replicate", source.address, away, "--name", "shop", "--tables", "items", "--once")
    (program.home / "b.json").write_text(
        json.dumps(
            graph("b", {"in": trigger("items", connection=away), "out": sink("c")}, "in out")
        )
    )
    origin = {"host": "127.0.0.1", "port": source.port, "database": source.name}
    origin |= {"user": source.user, "password": source.password, "unknown": PASSWORD_MARK}
    script = (
        "function transform(row)\n  row.name = '007: \"é\" # ' .. row.name\n  return row\nend\n"
    )
    resources = [
        resource(
            "source", "origin", connector="postgres", config=origin, mode="cdc", tables=["items"]
        ),
        target("away", away),
        resource("transform", "tag", type="lua", script=script),
        resource(
            "pipeline",
            "w",
            metadata={"description": "007"},
            source="origin",
            transforms=[{"use": "tag", "from": "items"}],
            view=view("v", "tag"),
            serve=sync("tag", "away", rename={"prefix": "w_"}),
        ),
    ]
    (program.home / "w.tap.yml").write_text(f"# {PASSWORD_MARK}\n{yaml.safe_dump_all(resources)}")
    program.run("publish", "b.json", "w.tap.yml")

    for name in ("shop", "b", "w"):
        url = f"/v1/pipelines/{name}"
        api.wait_for_state(name, "streaming")
        (first,) = api.items(f"{url}/versions")
        edited = api.put(f"{url}?expect_version=1", first["text"])
        assert edited["version"] == 2 and not edited.get("rebuilds")
        assert not api.put(url, first["text"])["changed"]
        api.refused(409, "PUT", f"{url}?expect_version=1", first["text"])
        moved = first["text"].replace("127.0.0.1", "localhost")
        assert "password" in api.refused(422, "PUT", url, moved)
        assert api.post(f"{url}/rollback", {"version": 1})["version"] == 3
        assert {each["text"] for each in api.items(f"{url}/versions")} == {first["text"]}
        assert api.put(url, first["text"])["version"] == 4
        api.daemon.run.wait_for(lambda: f"version 4 of {name}" in api.daemon.run.stderr, "the edit")
    assert "alone" in api.refused(422, "PUT", "/v1/pipelines/b", copier())

    source.execute("INSERT INTO items VALUES (4, 'four')")
    tagged = "SELECT name FROM w_items WHERE id = 4"
    api.daemon.run.wait_for(lambda: postgres.database.column(tagged) == ['007: "é" # four'], "w")
    api.daemon.run.wait_for(lambda: db.count("c") == 4, "the mirror and the blueprint")


def test_wires_count_rows_and_keep_their_counts(serve, db, source):
    db.execute(ITEMS)
    source.execute(ITEMS)
    first = serve("--allow-network", "127.0.0.1")
    api = first.token()
    nodes = {"in": trigger("items"), "odd": keep("id % 2 == 1"), "a": sink("a"), "b": sink("b")}
    api.post("/v1/pipelines", graph("fork", nodes, "in odd a", "in b"))
    steps = [step("filter", "odd", "items", expr="after.id % 2 == 1"), step("union", "u", ["odd"])]
    api.post(
        "/v1/pipelines",
        viewer({"url": source.address}, transforms=steps, view=view("v", "u")),
    )
    wait_for_wires(api, "fork", {("in", "odd"): 3, ("odd", "a"): 2, ("in", "b"): 3})
    wait_for_wires(api, "viewer", {("source.origin", "odd"): 3, ("odd", "u"): 2, ("u", "v"): 2})
    first.run.stop()

    api = serve("--allow-network", "127.0.0.1").token()
    api.wait_for_state("fork", "streaming")
    db.execute("INSERT INTO items VALUES (5, 'five')")
    source.execute("INSERT INTO items VALUES (5, 'five')")
    wait_for(api, "/v1/pipelines/fork", lambda status: status["rows_per_second"] > 0)
    wait_for_wires(api, "fork", {("in", "odd"): 4, ("odd", "a"): 3, ("in", "b"): 4})
    wait_for_wires(api, "viewer", {("source.origin", "odd"): 4, ("odd", "u"): 3, ("u", "v"): 3})
    idle = wait_for(api, "/v1/pipelines/fork", lambda status: status["rows_per_second"] == 0)
    assert idle["rows"] == 4 and idle["bytes"] > 0


def test_the_list_is_paged_and_filtered(api, db, program):
    db.execute(ITEMS)
    names = [f"p{number:02}" for number in range(45)]
    for name in names:
        table = "missing" if name.endswith("7") else "items"
        (program.home / f"{name}.json").write_text(json.dumps(copier(name, table, f"to_{name}")))
    program.run("publish", *(f"{name}.json" for name in names))
    pages = [api.get("/v1/pipelines")]
    while pages[-1]["next"]:
        pages.append(api.get(f"/v1/pipelines?after={pages[-1]['next']}"))
    assert [ids(page["items"]) for page in pages] == [names[:20], names[20:40], names[40:]]
    assert {page["total"] for page in pages} == {45}
    assert api.get("/v1/pipelines?limit=45")["next"] is None
    failing = wait_for(api, "/v1/pipelines?failing=true", lambda page: page["total"] == 4)
    assert ids(failing["items"]) == ["p07", "p17", "p27", "p37"]
    assert ids(api.items("/v1/pipelines?failing=true&q=P1")) == ["p17"]


def test_buckets_and_formulas_apply_at_the_next_run(api, db):
    db.execute(READINGS)
    url = "/v1/buckets/readings/hot"
    assert api.put(url, HOT) == {"published": "buckets-readings"}
    (opened,) = wait_for(api, "/v1/incidents?open=true", lambda page: page["items"])["items"]
    assert (opened["entity"], opened["value"], opened["hi"]) == ("oven", 90, 50)
    assert api.get(f"{url}/series?channel=heat")["entities"] == ["kiln", "oven"]
    points = api.get(f"{url}/series?channel=heat&entity=oven")["points"]
    assert [point["value"] for point in points] == [10, 90]
    assert api.get(f"{url}/series?channel=heat&entity=%27%20OR%20TRUE--")["points"] == []
    api.refused(404, "GET", f"{url}/series?channel=entity")

    assert api.put(url, {"definition": {"cols": {"heat": {"hi": 95}}}}) == {"published": None}
    db.execute("INSERT INTO readings VALUES ('oven', '2026-01-01 00:00:02', 91)")
    wait_for(api, "/v1/incidents?open=true", lambda page: not page["items"])
    api.refused(422, "PUT", url, {"definition": {"cols": {"heat": {"lo": 2, "hi": 1}}}})
    api.put(url, {"definition": {"cols": {"heat": {"hi": 95.00000000000001}}}})
    assert "95.00000000000001" in str(db.value("SELECT definition FROM x_buckets"))

    nodes = {"in": trigger("readings"), "calc": {"type": "CalcColumns", "config": {"table": "r"}}}
    api.put("/v1/formulas/r/more", {"formula": "heat + 1.0"})
    api.post("/v1/pipelines", graph("calc", nodes | {"out": sink("out")}, "in calc out"))
    api.wait_for_state("calc", "streaming")
    api.put("/v1/formulas/r/more", {"formula": "heat + 2.0"})
    db.execute("INSERT INTO readings VALUES ('new', '2026-01-01 00:00:03', 1)")
    newest = "SELECT more FROM out WHERE entity = 'new'"
    api.daemon.run.wait_for(lambda: db.column(newest) == [3], "the new formula")


def test_a_view_is_served_by_key_and_by_filtered_pages(api, source, rng):
    source.execute(
        "CREATE TABLE lines (shop text, n numeric, big bigint, day date, note text, extra jsonb,"
        " PRIMARY KEY (shop, n))"
    )
    shops = ["", "a/b", "B", "o'k", "é"]
    with source.session() as cursor:
        for number in range(60):
            row = [rng.choice(shops), Decimal(number - 20) / 4, 2**62 + number, number % 9]
            row.append(rng.choice([None, "x", "y z"]))
            cursor.execute(
                "INSERT INTO lines VALUES (%s, %s, %s, date '2026-01-01' + %s, %s, '[1]')", row
            )
    served = {"query": [{"type": "rest"}, {"type": "graphql"}]}
    text = viewer({"url": source.address}, table="lines", key=["shop", "n"], serve=served)
    (advisory,) = api.post("/v1/pipelines", text)["diagnostics"]
    assert advisory["code"] == "dsl.setting-has-no-effect" and "graphql" in advisory["message"]
    api.wait_for_state("viewer", "streaming")

    for query, condition in {
        "": "TRUE",
        "shop=o%27k": "shop = 'o''k'",
        "n[gt]=-1.5&n[le]=9": "n > -1.5 AND n <= 9",
        "day[ge]=2026-01-05&note[null]=false": "day >= '2026-01-05' AND note IS NOT NULL",
        "note=y+z&shop[ne]=B": "note = 'y z' AND shop <> 'B'",
        f"big={2**62 + 7}": f"big = {2**62 + 7}",
    }.items():
        page, found = api.get(f"/v1/views/viewer?limit=7&{query}"), []
        while found.extend(each["big"] for each in page["items"]) or page["next"]:
            page = api.get(f"/v1/views/viewer?limit=7&after={page['next']}&{query}")
        assert found and found == source.column(
            f'SELECT big FROM lines WHERE {condition} ORDER BY shop COLLATE "C", n'
        )
    for shop, n, big in source.query("SELECT DISTINCT ON (shop) shop, n, big FROM lines"):
        assert api.get(f"/v1/views/viewer/{quote(shop, safe='')}/{n}")["big"] == big
    api.refused(404, "GET", "/v1/views/viewer/B/1000")
    assert "(shop, n)" in api.refused(400, "GET", "/v1/views/viewer/B")
    for query in ("nope=1", "n=x", "n[like]=1", "extra=1", "after=x", "big=1%20OR%20TRUE"):
        api.refused(400, "GET", f"/v1/views/viewer?{query}")
    api.refused(404, "GET", "/v1/views/x_users")


@on_sqlite
def test_dead_letters_and_metrics(api, daemon, program, source, postgres):
    source.execute(ITEMS)
    postgres.database.execute(
        "CREATE TABLE items (id integer PRIMARY KEY, name text CONSTRAINT c CHECK (name <> 'two'))"
    )
    shop = mirror(source.address, postgres.database.address, error_policy="dead_letter")
    api.post("/v1/pipelines", shop | {"slot_limit": "1GiB"})
    wait_for(
        api, "/v1/pipelines/shop", lambda s: s["state"] == "streaming" and s["slot_limit_bytes"]
    )
    (letter,) = api.items("/v1/pipelines/shop/dead-letters")
    assert letter["row"] == {"id": "2", "name": "two"}

    label = '{organization="default",pipeline="shop"}'
    found = metrics(daemon.client())
    wanted = {"rows_total": 3, "dead_letters": 1, "leases": 1, "errors_total": 0}
    wanted |= {"substitutions_total": 0, "retained_log_limit_bytes": 2**30}
    assert {name: found[name + label] for name in wanted} == wanted
    assert found["bytes_total" + label] > 0 and found['pipelines{state="streaming"}'] == 1
    assert {"lag_seconds" + label, "retained_log_bytes" + label} <= found.keys()

    postgres.database.execute("ALTER TABLE items DROP CONSTRAINT c")
    replayed = api.post("/v1/pipelines/shop/dead-letters/replay")
    assert replayed == {"replayed": 1, "refused_again": 0}
    postgres.database.execute(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
        " WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    source.execute("DELETE FROM items WHERE id = 1")
    daemon.run.wait_for(lambda: metrics(api)["errors_total" + label] > 0, "an error", 0.2)

    program.run("org", "add", "beta")
    totals = metrics(daemon.client())
    assert totals["rows_total"] >= 3 and not any("shop" in name for name in totals)
    assert "leases" + label in metrics(api)
    assert not any("shop" in name for name in metrics(daemon.token(org="beta")))

    rules = ROOT / "examples" / "prometheus"
    subprocess.run(["promtool", "test", "rules", rules / "alerts_test.yml"], check=True)
    used = set(re.findall(r"tailrace_(\w+)", (rules / "alerts.yml").read_text()))
    assert used <= {name.partition("{")[0] for name in found}


@on_sqlite
@pytest.mark.parametrize("family", ["mariadb"])
def test_a_saved_connection_needs_no_credential(api, program, family_server, clickhouse):
    with family_server.database() as shop:
        shop.execute("CREATE TABLE items (id integer PRIMARY KEY); INSERT INTO items VALUES (7)")
        api.put("/v1/connections/shop", {"address": shop.address})
        program.run("connection", "add", "instance", clickhouse.address)
        assert ids(api.items("/v1/connections")) == ["instance", "shop"]
        assert [each["key"] for each in api.items("/v1/connections/shop/tables")] == [["id"]]
        api.post("/v1/pipelines", mirror("shop", "instance", tables=[f"{shop.name}.items"]))
        api.post("/v1/pipelines", viewer({"connection": "shop"}, connector="mariadb"))
        api.call("DELETE", "/v1/connections/shop")
        for name in ("shop", "viewer"):
            api.wait_for_state(name, "streaming")
            assert api.post(f"/v1/pipelines/{name}/verify")["equal"]
        assert api.items("/v1/views/viewer") == [{"id": 7}]
        api.daemon.run.stop()
