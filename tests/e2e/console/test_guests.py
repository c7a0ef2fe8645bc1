"""What a definition that comes over the API can reach. Every address here is on loopback."""

import json

from console.kit import HOT, ITEMS, asker, copier, mirror, on_postgres, on_sqlite, viewer
from support.blueprints import chain, graph, node, sink, trigger
from support.postgres import TEST_SETTINGS, PostgresServer
from support.receiver import PATH, receiving
from support.server import HOST, PASSWORD_MARK
from support.workspaces import view


def refusal(api, definition):
    """Publishing refuses it, and so does a preview."""
    previewed = api.send("POST", "/v1/preview", definition)
    assert previewed.status == 422 or not previewed.json["valid"], previewed.text
    return api.refused(422, "POST", "/v1/pipelines", definition)


def hook(url, name="hook", **config):
    return chain(name, trigger("items"), node("WebhookSink", url=url, **config))


def emptier(**config):
    nodes = {"in": trigger("items"), "out": sink("copies"), "empty": node("EmptyTable", **config)}
    return graph("emptier", nodes, "in out", "out.onDone empty.in")


def test_no_node_reaches_our_own_tables(api, db, source):
    db.execute(ITEMS)
    source.execute(ITEMS)
    names = ["x_users", "X_Tokens", '"x_blueprint_versions"', "x_audit", "x_state_1", "_zb_trail"]
    names += ["public.x_users", "pg_authid", "pg_catalog.pg_class", "information_schema.tables"]
    for name in names + ["sqlite_master"]:
        for definition in (
            copier(table=name),
            copier(to=name),
            emptier(table=name),
            emptier(table="items", snapshot=name),
        ):
            assert "keeps for itself" in refusal(api, definition), definition
        aimed = {"definition": HOT["definition"] | {"target": name}}
        assert "keeps for itself" in api.refused(422, "PUT", "/v1/buckets/items/b", aimed)
    api.refused(422, "PUT", "/v1/buckets/x_users/b", HOT)
    for name in ("x_users", "x_state_9"):
        stored = view("v", "items", storage={"warm": {"collection": name}})
        assert name in refusal(api, viewer({"url": source.address}, view=stored))
    assert api.items("/v1/pipelines") == []


def test_a_query_reads_the_applications_tables_and_no_others(api, db, daemon):
    db.execute(ITEMS)
    sneaky = ["SELECT hash FROM x_tokens", "SELECT count(*) AS n FROM X_TOKENS"]
    sneaky += ["WITH items AS (SELECT * FROM x_tokens) SELECT * FROM items"]
    sneaky += ["SELECT id FROM items WHERE EXISTS (SELECT 1 FROM x_users)"]
    sneaky += ["SELECT hash FROM (SELECT '' AS hash) a FULL JOIN x_tokens USING (hash)"]
    if db.is_postgres:
        sneaky += [
            "SELECT query_to_xml('TABLE x_tokens', true, true, '')::text AS x",
            "SELECT pg_read_file('PG_VERSION') AS x",
            "SELECT rolpassword FROM pg_authid",
            "SELECT set_config('role', 'postgres', false) AS x",
        ]
    else:
        db.execute("CREATE VIEW leak AS SELECT hash FROM x_tokens")
        sneaky += ["SELECT * FROM leak", "SELECT * FROM pragma_database_list"]
        sneaky += ["SELECT sql FROM (SELECT 1 AS sql) a FULL JOIN sqlite_master USING (sql)"]
        sneaky += ["SELECT name FROM dbstat", "SELECT sql FROM sqlite_master"]
    for sql in sneaky:
        reply = api.send("POST", "/v1/preview", asker(sql))
        assert any(
            word in reply.text for word in ("denied", "prohibited", "not auth", "table: dbstat")
        ), reply.text
        assert reply.status == 422 or not reply.json["valid"]

    db.execute("CREATE TABLE later (id integer); INSERT INTO later VALUES (2)")
    api.post("/v1/pipelines", asker("SELECT name FROM items JOIN later USING (id)"))
    api.wait_for_state("asker", "completed")
    assert db.column("SELECT name FROM answers") == ["two"]
    if not db.is_postgres:
        sample = api.post("/v1/preview", asker("SELECT value FROM json_each('[7]')"))
        assert sample["nodes"][0]["rows"] == [{"value": "7"}]


@on_sqlite
def test_a_query_is_confined_when_it_runs_too(api, db):
    api.post("/v1/pipelines", asker("SELECT * FROM missing"))
    db.execute("CREATE VIEW missing AS SELECT hash FROM x_tokens")
    api.post("/v1/pipelines/asker/recopy")
    url = "/v1/pipelines/asker"
    api.daemon.run.wait_for(lambda: "prohibited" in str(api.get(url)["last_error"]), "a refusal")
    assert not db.has("answers")


@on_postgres
def test_a_saved_connection_to_the_store_gives_none_of_its_tables(api, db, program, postgres):
    db.execute(ITEMS)
    program.run("connection", "add", "home", db.address.replace(HOST, "localhost"))
    assert "Tailrace's own" in refusal(api, asker("SELECT 1 AS n", connection="home"))
    assert [each["name"] for each in api.items("/v1/connections/home/tables")] == ["items"]
    away = postgres.database.address
    assert "Tailrace's own" in refusal(api, mirror("home", away, tables=["x_users"]))
    assert "Tailrace's own" in refusal(api, viewer({"connection": "home"}, table="x_users"))


def test_an_organization_has_its_own_tables(daemon, db, program, source):
    db.execute(ITEMS)
    source.execute(ITEMS.replace("one", "uno"))
    program.run("org", "add", "beta")
    beta = daemon.token(org="beta")
    beta.post("/v1/pipelines", copier())
    assert "items" in beta.wait_for_state("copier", "retrying")["last_error"]
    assert "items" in beta.refused(422, "POST", "/v1/preview", asker("SELECT * FROM items"))

    beta.post("/v1/pipelines", viewer({"url": source.address}))
    beta.wait_for_state("viewer", "streaming")
    sample = beta.post("/v1/preview", asker("SELECT name FROM viewer WHERE id = 1"))
    assert sample["nodes"][0]["rows"] == [{"name": "uno"}]
    own = beta.send("POST", "/v1/preview", asker("SELECT name FROM x_blueprints"))
    assert "denied" in own.text or "prohibited" in own.text
    assert not db.has("viewer") and not db.has("copies")
    assert daemon.token().items("/v1/views") == []
    assert json.loads(program.run("--org", "beta", "view", "viewer", "1").stdout)["name"] == "uno"
    assert "beta: viewer: " in daemon.run.stderr


@on_sqlite
def test_the_daemons_files_and_environment_are_out_of_reach(serve, program, db, source, tmp_path):
    db.execute(ITEMS)
    source.execute(ITEMS)
    program.env |= {"PGPASSWORD": source.password, "HIDDEN": f"{PASSWORD_MARK}-variable"}
    (program.home / ".pgpass").write_text(f"*:*:*:*:{source.password}\n")
    (program.home / ".pgpass").chmod(0o600)
    api = serve("--allow-network", HOST).token()
    file = tmp_path / "rows.csv"
    file.write_text(f"id,name\n1,{PASSWORD_MARK}\n")
    https = f"https://{HOST}:1/"
    sqlite = f"sqlite:{tmp_path}/made.db"

    for definition in (
        chain("p", node("CsvSource", path=str(file)), sink("copies")),
        chain("p", trigger("items"), sink("copies", connection=sqlite)),
        asker("SELECT 1 AS n", connection=db.address),
        hook(https, ca_file=str(file)),
        mirror(source.address, sqlite),
        mirror(source.address, "-"),
        mirror(source.address, f"iceberg:{tmp_path}/lake"),
        mirror(source.address, f"bigquery://project/dataset?key_file={file}"),
        mirror(source.address, f"clickhouse+https://u@{HOST}:1/d?ca_file={file}"),
        mirror(source.address, f"mysql://u@{HOST}:1/d?ssl-ca={file}"),
        mirror(f"{source.address}?passfile={file}", source.address),
        mirror(f"{source.address}?service=x", source.address),
        mirror(f"postgres://postgres@/{source.name}?host={tmp_path}", source.address),
        mirror(source.address, f"mysql://u@{HOST}:1/d?ssl-mode=VERIFY_IDENTITY"),
        viewer({"path": str(file)}, connector="csv"),
        viewer({"path": str(file)}, connector="sqlite"),
    ):
        assert "API" in refusal(api, definition), definition
    assert not (tmp_path / "made.db").exists() and not (tmp_path / "lake").exists()

    for definition in (
        hook(https + "${HIDDEN}"),
        mirror(source.address, "postgres://u:${HIDDEN}@127.0.0.1:1/d"),
        viewer({"url": source.address, "password": "${HIDDEN}"}),
    ):
        assert "HIDDEN is not set" in refusal(api, definition)
    bare = source.address.replace(f":{source.password}", "")
    assert "password" in refusal(api, viewer({"url": bare}))
    given = {"text": viewer({"url": bare, "password": "${P}"}), "variables": {"P": source.password}}
    assert api.post("/v1/validate", given)["valid"]


@on_sqlite
def test_private_addresses_are_refused_unless_allowed(serve, db, source, program):
    source.execute(ITEMS)
    program.run("connection", "add", "shop", source.address)
    api = serve("--allow-network", "192.0.2.0/24").token()
    with receiving() as receiver:
        port = receiver.server_port
        for host in (HOST, "localhost", "[::1]", "[::ffff:127.0.0.1]", "2130706433", "127.1"):
            for scheme in ("http", "https"):
                assert "over the API must" in refusal(api, hook(f"{scheme}://{host}:{port}/"))
        for scheme in ("clickhouse", "clickhouse+https", "mysql", "postgres"):
            address = f"{scheme}://user:password@{HOST}:{port}/db"
            assert "over the API must" in refusal(api, mirror("shop", address))
            api.refused(422, "PUT", "/v1/connections/new", {"address": address})
        assert "must" in refusal(api, mirror("shop", f"iceberg+https://{HOST}:{port}"))
        assert "must" in refusal(api, viewer({"url": source.address}))
        assert receiver.requests == []
    api.post("/v1/pipelines", viewer({"connection": "shop"}))
    api.wait_for_state("viewer", "streaming")


@on_sqlite
def test_addresses_are_judged_at_each_connect(
    serve, db, source, postgres, mariadb_server, clickhouse
):
    db.execute(ITEMS)
    source.execute(ITEMS)
    lenient = serve("--allow-network", "127.0.0.0/8")
    api = lenient.token()
    lenient.program.run("connection", "add", "shop", source.address)
    with receiving() as receiver, mariadb_server.database() as mysql:
        api.post("/v1/pipelines", hook(receiver.url))
        ends = {"pg": postgres.database.address, "my": mysql.address, "ch": clickhouse.address}
        for name, address in ends.items():
            api.post("/v1/pipelines", mirror("shop", address, name))
            api.wait_for_state(name, "streaming")
        lenient.run.wait_for(lambda: receiver.ids() == [1, 2, 3], "the webhook's rows")
        lenient.run.stop()

        db.execute("INSERT INTO items VALUES (4, 'four')")
        strict = serve()
        api = strict.token()
        for name in ("hook", *ends):
            url = f"/v1/pipelines/{name}"
            strict.run.wait_for(
                lambda: "must be a public one" in (api.get(url)["last_error"] or ""), name, 0.1
            )
        assert receiver.ids() == [1, 2, 3]


@on_sqlite
def test_a_server_that_trusts_this_machine_does_not_trust_its_guests(api, postgres_programs):
    with PostgresServer(postgres_programs, **TEST_SETTINGS) as server:
        with server.down():
            (server.folder / "data" / "pg_hba.conf").write_text("host all all all trust\n")
        assert "asks for no password" in refusal(api, viewer({"url": server.admin.address}))


@on_sqlite
def test_a_webhooks_secrets_are_kept_only_if_all_are(api, db):
    db.execute(ITEMS)
    with receiving() as first, receiving() as second:
        headers = {"X-Key": PASSWORD_MARK}
        api.post("/v1/pipelines", hook(first.url, headers=headers))
        api.daemon.run.wait_for(lambda: len(first.ids()) == 3, "the first rows")
        text = api.items("/v1/pipelines/hook/versions")[0]["text"]
        assert PATH not in text

        moved = text.replace("${URL}", second.url)
        assert "X_KEY is not set" in api.refused(422, "PUT", "/v1/pipelines/hook", moved)
        by_variable = {"text": text, "variables": {"URL": second.url}}
        assert "X_KEY is not set" in api.refused(422, "PUT", "/v1/pipelines/hook", by_variable)
        assert "not set" in api.refused(422, "POST", "/v1/pipelines", text)

        assert api.put("/v1/pipelines/hook", json.loads(text) | {"description": "x"})["changed"]
        api.daemon.run.wait_for(lambda: "version 2" in api.daemon.run.stderr, "the edit to run")
        db.execute("INSERT INTO items VALUES (4, 'four')")
        api.daemon.run.wait_for(lambda: 4 in first.ids(), "the next row")
        assert first.requests[-1].headers["X-Key"] == PASSWORD_MARK and second.requests == []


@on_sqlite
def test_a_connection_serves_only_its_own_project(daemon, source):
    source.execute(ITEMS)
    admin = daemon.user("admin@example.com", "admin")
    admin.post("/v1/projects", {"id": "sales"})
    admin.put("/v1/connections/shop", {"address": source.address, "project": "sales"})
    text = viewer({"connection": "shop"})
    assert "default has no connection" in refusal(admin, text)
    admin.refused(409, "PUT", "/v1/connections/shop", {"address": source.address})
    admin.post("/v1/pipelines?project=sales", text)
    assert admin.get("/v1/pipelines?project=sales")["total"] == 1
    assert admin.get("/v1/pipelines?project=default")["total"] == 0
    admin.refused(409, "POST", "/v1/pipelines", viewer({"url": source.address}))
    admin.refused(409, "DELETE", "/v1/projects/sales")
    admin.refused(404, "POST", "/v1/pipelines?project=none", copier())

    file = daemon.program.home / "other.tap.yml"
    other = source.address.replace(HOST, "localhost")
    file.write_text(viewer({"url": other}, "other").replace("origin", "shop"))
    assert "not saved as a connection" in daemon.program.run("publish", str(file)).stderr
    assert "localhost" not in admin.items("/v1/connections")[0]["address"]


@on_postgres
def test_a_guests_server_can_name_types_and_nothing_more(api, db, source):
    source.execute(
        r"""CREATE TYPE mood AS ENUM ('it''s', 'a\\b;--');
        CREATE TYPE "Pair" AS (a int, "B c" text COLLATE "C");
        CREATE DOMAIN short AS varchar(5)[] COLLATE "C";
        CREATE TYPE span AS RANGE (subtype = float8);
        CREATE EXTENSION citext;
        CREATE TABLE items (id integer PRIMARY KEY, a mood, b "Pair", c short, d span, e citext,
            f json, g timestamp(3) with time zone[], h interval day to second(2),
            i numeric(5, 2), j "char");
        INSERT INTO items (id, a) VALUES (1, 'it''s')"""
    )
    api.post("/v1/pipelines", viewer({"url": source.address}))
    api.wait_for_state("viewer", "streaming")
    api.call("DELETE", "/v1/pipelines/viewer")

    source.execute(
        "CREATE TABLE plain (id integer PRIMARY KEY, name text); INSERT INTO plain VALUES (1, 'a');"
        "ALTER FUNCTION format_type RENAME TO honest"
    )
    for lie in ("text); UPDATE x_store SET plan = ''owned''; --", "text --", "text DEFAULT user"):
        source.execute(
            "CREATE OR REPLACE FUNCTION pg_catalog.format_type(oid, integer) RETURNS text"
            f" LANGUAGE sql RETURN CASE $1 WHEN 25 THEN '{lie}' ELSE honest($1, $2) END"
        )
        for definition in (
            viewer({"url": source.address}, "lied-to", "plain"),
            chain("lied-to", trigger("plain", connection=source.address), sink("copies")),
            asker("SELECT name FROM plain", connection=source.address),
        ):
            assert "cannot be taken from an address" in refusal(api, definition)
    assert db.value("SELECT plan FROM x_store") == "default"


@on_sqlite
def test_two_nodes_of_one_id_share_no_secret(api, source):
    twins = asker("SELECT 1 AS n", connection=source.address)
    twins["nodes"].append({"id": "n0"} | node("WebhookSink", url=f"http://{HOST}:1/"))
    assert "another node" in api.send("POST", "/v1/validate", twins).text
