"""Every route of the OpenAPI document, walked by each kind of caller."""

import pytest
from jsonschema import Draft202012Validator

from console.kit import HOT, ITEMS, READINGS, copier, ids, mirror, on_sqlite, viewer
from support.api import PASSWORD, Client

OPEN = {"getConsole", "getAsset", "getHealth", "getMetrics"}
OPEN |= {"getAuthStatus", "logIn", "describeLink", "acceptLink"}
OWN_ACCOUNT = {"logOut", "changePassword", "offerMfa", "confirmMfa", "listTokens", "revokeToken"}
ADMINS = {"listUsers", "inviteUser", "changeRole", "resetUser", "removeUser"}
ADMINS |= {"addProject", "removeProject"}

# Every name in the first organization has this in it.
MARK = "alpha"


class World:
    """An organization with one of everything, and a sound request for each operation."""

    def __init__(self, daemon, db, source, postgres):
        source.execute(ITEMS)
        db.execute(ITEMS, READINGS)
        self.daemon = daemon
        self.admin = admin = daemon.user("alpha-admin@example.com", "admin")
        other = daemon.user("alpha-other@example.com", "viewer", mfa=False)
        admin.post("/v1/projects", {"id": "alpha-project"})
        admin.put("/v1/connections/alpha-source", {"address": source.address})
        shop = mirror("alpha-source", postgres.database.address, "alpha-shop")
        admin.post("/v1/pipelines", shop)
        admin.post("/v1/pipelines", viewer({"connection": "alpha-source"}, "alpha-view"))
        admin.put("/v1/formulas/readings/alpha", {"formula": "heat + 1.0"})
        admin.put("/v1/buckets/readings/alpha", HOT)
        token = admin.post("/v1/tokens", {"name": "alpha", "scope": "pipelines:read"})
        for name in ("alpha-shop", "alpha-view"):
            admin.wait_for_state(name, "streaming")
        daemon.run.wait_for(lambda: admin.items("/v1/incidents"), "an incident")
        self.names = {
            "/v1/pipelines/{id}": "/v1/pipelines/alpha-shop",
            "/v1/connections/{id}": "/v1/connections/alpha-source",
            "/v1/views/{id}": "/v1/views/alpha-view",
            "/v1/tokens/{id}": f"/v1/tokens/{token['id']}",
            "/v1/users/{id}": f"/v1/users/{other.get('/v1/session')['user']['id']}",
            "/v1/projects/{id}": "/v1/projects/alpha-project",
            "{table}/{name}": "readings/alpha",
            "/series": "/series?channel=heat",
            "{key}": "1",
            "{path}": "main.js",
        }
        self.bodies = {
            "publishPipelines": copier("fresh"),
            "editPipeline": shop | {"ddl": "fail"},
            "validateDefinition": copier(),
            "previewDefinition": copier(),
            "rollBackPipeline": {"version": 1},
            "pausePipeline": {"keep_slot": True},
            "saveConnection": {"address": source.address},
            "saveFormula": {"formula": "1"},
            "saveBucket": HOT,
            "createToken": {"name": "new", "scope": "pipelines:write"},
            "inviteUser": {"email": "new@example.com", "role": "admin"},
            "changeRole": {"role": "editor"},
            "addProject": {"id": "new"},
            "changePassword": {"password": PASSWORD, "new_password": PASSWORD},
            "confirmMfa": {"code": "000000"},
            "describeLink": {"secret": "none"},
        }

    def requests(self):
        """Those that remove something come last, and logging out after them."""
        found = []
        for pattern, operations in self.daemon.document["paths"].items():
            path = pattern
            for form, name in self.names.items():
                path = path.replace(form, name)
            for method, operation in operations.items():
                name = operation["operationId"]
                found.append((name, method.upper(), path, self.bodies.get(name)))
        return sorted(found, key=lambda each: (each[1] == "DELETE", each[0] == "logOut"))

    def walk(self, client, leaving_out=OPEN):
        return {
            name: client.send(method, path, body)
            for name, method, path, body in self.requests()
            if name not in leaving_out
        }

    def changes(self):
        """The audit log, less what users have done to their own accounts."""
        entries = self.admin.items("/v1/audit?limit=1000")
        return [entry for entry in entries if entry["actor"] != entry["subject"]]

    @property
    def reads(self):
        methods = {name: method for name, method, _, _ in self.requests()}
        gets = {name for name, method in methods.items() if method == "GET"}
        return gets - OPEN - ADMINS - OWN_ACCOUNT - {"listTables"}


@pytest.fixture
def world(daemon, db, source, postgres):
    return World(daemon, db, source, postgres)


def succeeded(replies):
    return {name for name, reply in replies.items() if reply.status < 300}


def assert_only_reads(world, client, code):
    before = world.changes()
    replies = world.walk(client, OPEN | OWN_ACCOUNT)
    assert succeeded(replies) == world.reads
    for name in replies.keys() - world.reads:
        assert replies[name].status == 403, name
        if name not in ADMINS | {"createToken"}:
            assert replies[name].json["error"]["code"] == code, name
    assert world.changes() == before


def test_every_route_refuses_those_who_may_not_use_it(world, daemon):
    before = world.changes()
    strangers = [{}, {"Authorization": "Bearer trt_0"}, {"Cookie": "tailrace_session=0"}]
    for headers in strangers:
        replies = world.walk(Client(daemon, headers))
        assert len(replies) > 40
        assert {reply.status for reply in replies.values()} == {401}
    assert all(path.startswith("/v1/") != (name in OPEN) for name, _, path, _ in world.requests())
    assert daemon.client().send("GET", "/v1/nothing").status == 401
    assert world.changes() == before

    assert_only_reads(world, daemon.token("pipelines:read"), "scope_required")
    assert_only_reads(world, daemon.user("viewer@example.com", "viewer"), "scope_required")
    assert_only_reads(world, daemon.user("hasty@example.com", "admin", mfa=False), "mfa_required")

    without_csrf_token = Client(daemon, {"Cookie": world.admin.headers["Cookie"]})
    replies = world.walk(without_csrf_token)
    for name, method, _, _ in world.requests():
        assert name in OPEN or replies[name].status == (200 if method == "GET" else 403), name

    only_people = {name for name, *_ in world.requests()} - ADMINS - OWN_ACCOUNT - {"createToken"}
    assert not succeeded(world.walk(daemon.token(), only_people))
    editor = daemon.user("editor@example.com", "editor")
    assert not succeeded(world.walk(editor, only_people | OWN_ACCOUNT | {"createToken"}))


def test_another_organization_sees_and_touches_nothing(world, daemon, program):
    program.run("org", "add", "beta")
    stranger = daemon.user("admin@beta.example.com", "admin", org="beta")
    before = world.changes()
    # These make something of that name in the caller's own organization.
    makers = {"saveConnection", "saveFormula", "saveBucket"}

    for name, method, path, body in world.requests():
        if name in OPEN - {"getMetrics"} or name in makers:
            continue
        reply = stranger.send(method, path, body)
        names_something = MARK in path or path.startswith(("/v1/users/", "/v1/tokens/"))
        assert (reply.status == 404) == names_something, (name, reply.text)
        assert names_something or MARK not in reply.text, name
        assert "alpha-shop" not in reply.text and "alpha-source" not in reply.text, name
    assert MARK not in daemon.client().send("GET", "/metrics").text

    stranger = daemon.token(org="beta")
    assert "no connection" in stranger.refused(
        422, "POST", "/v1/pipelines", world.bodies["editPipeline"]
    )
    for name, method, path, body in world.requests():
        if name in makers:
            stranger.call(method, path, body)
    assert world.changes() == before
    assert world.admin.items("/v1/formulas")[0]["formula"] == "heat + 1.0"
    assert ids(stranger.items("/v1/pipelines")) == ["buckets-readings", "fresh"]


@pytest.mark.threads
def test_every_route_answers_an_admin_as_the_document_says(world, daemon):
    world.daemon.client().log_in("alpha-other@example.com")
    replies = world.walk(world.admin, {"logIn", "acceptLink", "confirmMfa"})
    assert {name: reply.text for name, reply in replies.items() if reply.status >= 300} == {}
    assert daemon.answered == {name for name, *_ in world.requests()}


@on_sqlite
def test_the_document_is_sound(api):
    document = api.get("/v1/openapi.json")
    operations = [each for path in document["paths"].values() for each in path.values()]
    assert len({each["operationId"] for each in operations}) == len(operations)
    schemas = list(document["components"]["schemas"].values())
    for path, methods in document["paths"].items():
        for operation in methods.values():
            named = {each["name"] for each in operation["parameters"] if each["in"] == "path"}
            assert named == {part[1:-1] for part in path.split("/") if part.startswith("{")}
            schemas += [each["schema"] for each in operation["parameters"]]
            for part in (operation.get("requestBody", {}), *operation["responses"].values()):
                schemas += [each["schema"] for each in part.get("content", {}).values()]

    def references(schema):
        if isinstance(schema, (dict, list)):
            for key, value in schema.items() if isinstance(schema, dict) else enumerate(schema):
                yield from [value.rpartition("/")[2]] if key == "$ref" else references(value)

    for schema in schemas:
        Draft202012Validator.check_schema(schema)
    assert set(references(schemas)) <= document["components"]["schemas"].keys()
