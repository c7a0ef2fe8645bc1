"""The server itself: where it listens, its headers, and callers who misbehave."""

import json
import socket
import ssl
import subprocess
from contextlib import ExitStack
from urllib.parse import quote

import pytest

from console.kit import ITEMS, asker, copier, ids, on_sqlite
from support.api import PASSWORD
from support.paths import ROOT
from support.server import HOST, PASSWORD_MARK
from support.tls import self_signed

pytestmark = on_sqlite


def connect(daemon):
    return socket.create_connection((HOST, daemon.port), timeout=60)


def is_closed(connection):
    connection.setblocking(False)
    try:
        return connection.recv(1, socket.MSG_PEEK) == b""
    except BlockingIOError:
        return False
    except ConnectionError:
        return True


def test_the_console_is_served_from_the_program_under_a_strict_policy(daemon):
    page = daemon.client().send("GET", "/?from=bookmark")
    policy = page.headers["Content-Security-Policy"]
    assert page.text == (ROOT / "web" / "index.html").read_text()
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy and "http" not in policy and "*" not in policy
    for file in (ROOT / "web").rglob("*.[jcs][sv]*"):
        reply = daemon.client().send("GET", f"/assets/{file.relative_to(ROOT / 'web')}")
        assert reply.text == file.read_text() and reply.headers["X-Content-Type-Options"]
    assert daemon.client().send("GET", "/assets/../tailrace.db").status == 404
    assert daemon.client().send("HEAD", "/healthz").status == 200


def test_hosts_and_origins_are_checked(serve):
    daemon = serve("--host", "CDC.example.com")
    user = daemon.user("ops@example.com", "editor")
    for host in ("localhost:1", "cdc.example.com", "[::1]:7420", "192.0.2.7"):
        assert user.send("GET", "/v1/session", Host=host).status == 200
    for host in ("evil.example.com", "localhost.example.com", "127.0.0.1.example.com", ""):
        for path in ("/", "/metrics", "/v1/session"):
            assert "--host" in user.send("GET", path, Host=host).error
    assert user.send("GET", "/healthz", Host="any").status == 200

    login = {"email": "ops@example.com", "password": PASSWORD}
    for origin in ("http://evil.example.com", f"http://{HOST}:1", "null"):
        assert user.send("POST", "/v1/pipelines", copier(), Origin=origin).status == 403
        assert user.send("POST", "/auth/login", login, Origin=origin).status == 403
    assert user.send("POST", "/v1/pipelines", copier(), Origin=daemon.url).status == 201


def test_a_port_alone_is_announced_with_a_host(serve):
    daemon = serve("--listen", ":0")
    assert daemon.url == f"http://0.0.0.0:{daemon.port}"
    assert daemon.first_link.startswith(f"http://localhost:{daemon.port}/")
    assert "unencrypted" in daemon.run.stderr


def test_tls_and_cookies(serve, program, tmp_path):
    _, certificate = self_signed(tmp_path, f"IP:{HOST}")
    flags = ["--tls-cert", str(certificate), "--tls-key", str(certificate.with_suffix(".key"))]
    secure = serve(*flags, tls=ssl.create_default_context(cafile=certificate))
    assert secure.first_link.startswith("https://")
    secure.client().accept(secure.first_link, email="ops@example.com")
    login = {"email": "ops@example.com", "password": PASSWORD}
    for daemon, ending in ((secure, "; Secure"), (serve(), "")):
        cookie = daemon.client().send("POST", "/auth/login", login).headers["Set-Cookie"]
        assert cookie.endswith(f"; HttpOnly; SameSite=Strict{ending}")

    assert "go together" in program.run("serve", *flags[:2], status=2).stderr
    wrong = ["serve", "--listen", f"{HOST}:0", *flags[:3], str(certificate)]
    assert "PEM" in program.run(*wrong, status=1).stderr
    assert "127.0.0.1:7420" in program.run("serve", "--help").stdout


def test_bad_requests_get_clear_answers(api):
    login = f'{{"email": "a@b", "password": "{PASSWORD_MARK}" x}}'
    assert "line 1, column" in api.refused(400, "POST", "/auth/login", login)
    assert "object" in api.refused(400, "POST", "/auth/login", [1])
    assert '"formula"' in api.refused(400, "PUT", "/v1/formulas/t/n", {"formulla": "1"})
    assert "1 to 1000" in api.refused(400, "GET", "/v1/pipelines?limit=0")
    assert '"limit"' in api.refused(400, "GET", "/v1/pipelines?limt=5")
    assert "true or false" in api.refused(400, "GET", "/v1/pipelines?failing=yes")
    for text in ("%ff", "%00", "%"):
        api.refused(400, "GET", f"/v1/pipelines/{text}")
        api.refused(400, "GET", f"/v1/pipelines?q={text}")
    for body in (b"\xff", b"a\0b", b""):
        api.refused(400, "POST", "/v1/pipelines", body)
    for body in ("{", "[" * 5000, "a: [", "{}", '{"source": 1}', '{"source": "a", "set": [1]}'):
        assert api.send("POST", "/v1/pipelines", body).json["diagnostics"]
    assert api.send("PATCH", "/v1/pipelines").headers["Allow"] == "GET, POST"
    api.refused(404, "GET", "/v1/nothing")


def test_users_text_stays_text(api, db):
    db.execute(ITEMS)
    name = "a/b'\"; DROP TABLE items; -- <i>%_\\ é"
    api.post("/v1/pipelines", copier(name))
    api.post("/v1/pipelines", copier("plain", to="others"))
    api.wait_for_state(quote(name, safe=""), "streaming")
    for part in ("'\"; drop", "%", "_\\"):
        assert ids(api.items(f"/v1/pipelines?q={quote(part)}")) == [name]
    metrics = api.send("GET", "/metrics").text
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    assert db.count("copies") == 3


@pytest.mark.threads
def test_oversized_and_slow_requests_hold_nobody_up(api, daemon):
    head = f"POST /auth/login HTTP/1.1\r\nHost: {HOST}\r\n".encode()
    with connect(daemon) as connection:
        connection.sendall(head + b"Content-Length: 9999999999\r\n\r\n")
        assert b" 413 " in connection.recv(100)
    with connect(daemon) as connection:
        chunk = b"100000\r\n" + b" " * 0x100000 + b"\r\n"
        connection.sendall(head + b"Transfer-Encoding: chunked\r\n\r\n" + chunk * 2 + b"0\r\n\r\n")
        assert b" 413 " in connection.recv(100)
    with connect(daemon) as connection:
        connection.sendall(head + b"X: " + b"x" * 40000 + b"\r\n\r\n")
        assert b" 431 " in connection.recv(100)

    with ExitStack() as stack:
        crowd = []
        for number in range(300):
            crowd.append(stack.enter_context(connect(daemon)))
            crowd[-1].sendall(head + (b"Content-Length: 9999\r\n\r\n" if number % 2 else b"X: "))
            if number % 20 == 19:
                assert api.get("/v1/pipelines")["total"] == 0

        def all_are_gone():
            for each in crowd:
                if not is_closed(each):
                    each.send(b"x")
            return all(map(is_closed, crowd))

        daemon.run.wait_for(all_are_gone, "those who drip to be cut off", 0.5)


@pytest.mark.threads
def test_endless_work_holds_up_no_other_and_ends_with_its_caller(api, daemon, program):
    program.run("org", "add", "beta")
    beta = daemon.token(org="beta")
    endless = (
        "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n FROM s) SELECT max(n) AS n FROM s"
    )
    body = json.dumps(asker(endless))
    request = f"POST /v1/preview HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(body)}\r\n"
    request += f"Authorization: {beta.headers['Authorization']}\r\n\r\n{body}"
    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(connect(daemon)).sendall(request.encode())
        daemon.run.wait_for(
            lambda: beta.send("POST", "/v1/validate", copier()).status == 429, "its lane to fill"
        )
        assert beta.get("/v1/pipelines")["total"] == 0
        assert api.post("/v1/validate", copier())["valid"]
    daemon.run.wait_for(lambda: beta.send("POST", "/v1/validate", copier()).status == 200, "room")
    with connect(daemon) as connection:
        connection.sendall(request.encode())
        beta.get("/v1/session")
        daemon.run.stop()


def test_the_log_can_be_json(serve, program):
    daemon = serve("--log-format", "json")
    program.run("org", "add", "beta")
    beta = daemon.token(org="beta")
    beta.post("/v1/pipelines", copier())
    beta.wait_for_state("copier", "retrying")
    daemon.run.stop()
    lines = [json.loads(line) for line in daemon.run.stderr.splitlines()]
    assert all({"time", "level", "message"} <= line.keys() for line in lines)
    subjects = [(line["level"], line.get("organization"), line.get("pipeline")) for line in lines]
    assert ("warning", "beta", "copier") in subjects
