"""Users, second factors, tokens, plans and the audit log."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from console.kit import copier, ids, on_sqlite
from support.api import PASSWORD, Client, present_step, totp

EMAIL = "ops@example.com"


def login_status(daemon, email=EMAIL, **more):
    body = {"email": email, "password": PASSWORD} | more
    return daemon.client().send("POST", "/auth/login", body).status


def test_the_first_link_makes_one_admin_once(serve, db):
    one, two = serve(), serve()
    assert one.client().get("/auth/status") == {"has_users": False, "logged_in": False}
    secret = one.first_link.rpartition("/")[2]
    short = {"secret": secret, "email": EMAIL, "password": "short"}
    assert "12 to 1024" in one.client().refused(400, "POST", "/auth/accept", short)

    def race(number):
        link = (one, two)[number % 2].first_link.rpartition("/")[2]
        body = {"secret": link, "email": f"user{number}@example.com", "password": PASSWORD}
        return one.client().send("POST", "/auth/accept", body).status

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(race, range(4))) == [200, 404, 404, 404]
    ((role, password_hash),) = db.query("SELECT role, password_hash FROM x_users")
    assert role == "admin" and password_hash.startswith("$argon2id$")
    assert one.client().post("/auth/link", {"secret": secret})["purpose"] == "none"
    assert "first account" not in serve().run.stderr


@pytest.mark.threads
def test_no_code_is_accepted_twice(daemon):
    user = daemon.user(EMAIL, "editor")
    asked = daemon.client().send("POST", "/auth/login", {"email": EMAIL, "password": PASSWORD})
    assert asked.json["needs_code"] and "Set-Cookie" not in asked.headers
    assert login_status(daemon, code=totp(user.totp_key, user.totp_step)) == 401
    code = totp(user.totp_key, user.totp_step + 1)
    with ThreadPoolExecutor(3) as pool:
        statuses = pool.map(lambda _: login_status(daemon, code=code), range(3))
    assert sorted(statuses) == [200, 401, 401]

    again = daemon.client().log_in(EMAIL.upper(), code=user.recovery_codes[0].upper())
    assert again.get("/v1/session")["passed_mfa"]
    assert login_status(daemon, code=user.recovery_codes[0]) == 401
    assert len(set(user.recovery_codes)) == 10


@on_sqlite
def test_a_key_counts_once_it_is_confirmed(daemon):
    user = daemon.user(EMAIL, "editor", mfa=False)
    elsewhere = daemon.client().log_in(EMAIL)
    offer = user.post("/v1/account/mfa")
    assert offer["uri"].startswith("otpauth://totp/Tailrace:ops%40example.com?secret=")
    for step in (present_step() - 2, present_step() + 3):
        user.refused(400, "POST", "/v1/account/mfa/confirm", {"code": totp(offer["key"], step)})
    assert not user.get("/v1/session")["passed_mfa"]

    user.enrol()
    assert elsewhere.send("GET", "/v1/session").status == 401
    old_code = user.recovery_codes[0]
    user.enrol()
    assert login_status(daemon, code=old_code) == 401


@on_sqlite
def test_wrong_codes_are_limited_by_account(daemon):
    user = daemon.user(EMAIL, "editor")
    for _ in range(5):  # the right password between tries must not start the count again
        assert login_status(daemon) == 200
        assert login_status(daemon, code="000000") == 401
    body = {"email": EMAIL, "password": PASSWORD, "code": user.recovery_codes[0]}
    refusal = daemon.client().send("POST", "/auth/login", body)
    assert refusal.status == 429 and int(refusal.headers["Retry-After"]) > 60
    assert user.get("/v1/session")["user"]["email"] == EMAIL


@on_sqlite
@pytest.mark.parametrize("is_trusted", [True, False])
def test_wrong_passwords_are_limited_by_client(serve, is_trusted):
    daemon = serve(*["--trust-proxy"] * is_trusted)
    daemon.user(EMAIL, "viewer", mfa=False)

    def status(client, email=EMAIL, password="a wrong guess"):
        sender = Client(daemon, {"X-Forwarded-For": f"{email}, {client}"})
        return sender.send("POST", "/auth/login", {"email": email, "password": password}).status

    assert [status("192.0.2.1") for _ in range(6)] == [401] * 5 + [429]
    assert status("192.0.2.1", password=PASSWORD) == 429
    assert status("192.0.2.2", password=PASSWORD) == (200 if is_trusted else 429)
    assert [status("192.0.2.1", f"guess{n}@example.com") for n in range(26)] == [401] * 25 + [429]


def test_a_token_is_hashed_scoped_and_no_stronger_than_its_maker(daemon, db, program):
    admin, editor = daemon.user("admin@example.com", "admin"), daemon.user(EMAIL, "editor")
    made = editor.post("/v1/tokens", {"name": "deploy", "scope": "pipelines:write"})
    script = Client(daemon, {"Authorization": f"Bearer {made['token']}"})
    script.post("/v1/pipelines", copier())
    tables = ("x_tokens", "x_sessions", "x_users", "x_recovery_codes", "x_audit")
    stored = str([db.query(f"SELECT * FROM {table}") for table in tables])
    cookie = editor.headers["Cookie"].partition("=")[2]
    code = editor.recovery_codes[0].replace("-", "")
    assert not any(secret in stored for secret in (made["token"][4:], cookie, code, PASSWORD))

    url = f"/v1/users/{editor.get('/v1/session')['user']['id']}"
    admin.put(f"{url}/role", {"role": "viewer"})
    script.refused(403, "POST", "/v1/pipelines", copier())
    editor.refused(403, "POST", "/v1/tokens", {"name": "more", "scope": "pipelines:write"})
    own = admin.post("/v1/tokens", {"name": "own", "scope": "pipelines:read", "expires": "1s"})
    assert ids(editor.items("/v1/tokens")) == [made["id"]]
    editor.refused(404, "DELETE", f"/v1/tokens/{own['id']}")
    brief = Client(daemon, {"Authorization": f"Bearer {own['token']}"})
    daemon.run.wait_for(lambda: brief.send("GET", "/v1/session").status == 401, "it to expire")
    admin.call("DELETE", url)
    assert [each.send("GET", "/v1/session").status for each in (script, editor)] == [401, 401]

    operators = daemon.token()
    program.run(
        "token", "revoke", json.loads(program.run("token", "list", "--json").stdout)[-1]["id"]
    )
    assert operators.send("GET", "/v1/session").status == 401


@on_sqlite
def test_passwords_resets_and_the_last_admin(daemon, program):
    admin = daemon.user(EMAIL, "admin")
    url = f"/v1/users/{admin.get('/v1/session')['user']['id']}"
    assert "only admin" in admin.refused(409, "DELETE", url)
    assert "only admin" in program.run("user", "role", EMAIL, "viewer", status=1).stderr
    admin.refused(409, "POST", "/v1/users", {"email": EMAIL, "role": "viewer"})

    link = admin.post("/v1/users", {"email": "new@example.com", "role": "editor"})["path"]
    new = daemon.client().accept(link, email="chosen@example.com")
    assert new.get("/v1/session")["user"]["email"] == "new@example.com"
    elsewhere = daemon.client().log_in("new@example.com")
    change = {"password": "not the right one", "new_password": PASSWORD + "2"}
    new.refused(403, "PUT", "/v1/account/password", change)
    new.put("/v1/account/password", change | {"password": PASSWORD})
    assert elsewhere.send("GET", "/v1/session").status == 401
    assert login_status(daemon, "new@example.com") == 401

    planted = admin.post("/v1/users", {"email": "planted@example.com", "role": "admin"})["path"]
    restored = daemon.client().accept(program.run("user", "reset", EMAIL).stdout.strip())
    assert admin.send("GET", "/v1/session").status == 401
    assert restored.get("/v1/session")["user"] | {"id": ""} == {
        "id": "",
        "email": EMAIL,
        "role": "admin",
        "has_mfa": False,
    }
    assert restored.post("/auth/link", {"secret": planted.rpartition("/")[2]})["purpose"] == "none"
    restored.call("DELETE", "/v1/session")
    assert restored.send("GET", "/v1/session").status == 401

    command = [program.binary, "user", "add", "script@example.com", "--password-stdin"]
    subprocess.run(command, env=program.env, input=f"{PASSWORD}\n", text=True, check=True)
    assert login_status(daemon, "script@example.com") == 200


@pytest.mark.threads
def test_a_plan_holds_under_concurrent_requests_to_two_daemons(serve, program, db):
    one, two = serve(), serve()
    program.run("org", "add", "small", "--plan", "starter", "--max-pipelines", "3")
    clients = [each.token(org="small") for each in (one, two)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(
            pool.map(
                lambda n: clients[n % 2].send("POST", "/v1/pipelines", copier(f"p{n}")), range(16)
            )
        )
    assert sorted(reply.status for reply in replies) == [201] * 3 + [403] * 13
    assert all("limit of 3 pipelines" in each.error for each in replies if each.status == 403)
    kept = ids(clients[0].items("/v1/pipelines"))
    assert clients[0].post("/v1/pipelines", copier(kept[0], to="other"))["version"] == 2
    file = program.home / "more.json"
    file.write_text(json.dumps(copier("more")))
    assert "limit of 3" in program.run("--org", "small", "publish", str(file), status=1).stderr

    clients[1].call("DELETE", f"/v1/pipelines/{kept[1]}")
    clients[1].post("/v1/pipelines", copier("again"))
    assert json.loads(program.run("org", "list", "--json").stdout) == [
        {"id": "default", "plan": "default", "max_pipelines": None, "pipeline_count": 0},
        {"id": "small", "plan": "starter", "max_pipelines": 3, "pipeline_count": 3},
    ]
    program.run("org", "plan", "small", "--max-pipelines", "unlimited")
    program.run("--org", "small", "publish", str(file))


def test_changes_are_audited_whichever_way_they_come(daemon, program):
    user = daemon.user(EMAIL, "editor")
    user.post("/v1/pipelines", copier())
    program.run("pause", "copier")
    user.post("/v1/pipelines/copier/resume")
    program.run("formula", "add", "items", "twice", "id * 2")
    user.call("DELETE", "/v1/formulas/items/twice")
    user.refused(422, "PUT", "/v1/formulas/items/broken", {"formula": "1 +"})
    user.call("DELETE", "/v1/pipelines/copier")

    first = user.get("/v1/audit?limit=4")
    entries = first["items"] + user.items(f"/v1/audit?after={first['next']}")
    assert [(each["action"], each["actor"], each["subject"]) for each in reversed(entries)] == [
        ("user.invite", "command line", EMAIL),
        ("user.join", EMAIL, EMAIL),
        ("user.mfa", EMAIL, EMAIL),
        ("pipeline.publish", EMAIL, "copier"),
        ("pipeline.pause", "command line", "copier"),
        ("pipeline.resume", EMAIL, "copier"),
        ("formula.save", "command line", "twice of items"),
        ("formula.remove", EMAIL, "twice of items"),
        ("pipeline.delete", EMAIL, "copier"),
    ]
