"""A client of the daemon's API, which holds each reply to the daemon's own OpenAPI document."""

import base64
import hmac
import json
import re
import ssl
import time
from dataclasses import dataclass, field
from email.message import Message
from http.client import HTTPConnection, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

from jsonschema import Draft202012Validator

from support.program import Program, Run
from support.server import HOST, PASSWORD_MARK

Json = dict[str, Any]

PASSWORD = f"a long {PASSWORD_MARK} phrase"


def totp(key: str, step: int) -> str:
    """RFC 6238, for a key in base32."""
    mac = hmac.digest(base64.b32decode(key), step.to_bytes(8, "big"), "sha1")
    number = int.from_bytes(mac[mac[-1] & 15 :][:4], "big") & 0x7FFFFFFF
    return f"{number % 10**6:06}"


def present_step() -> int:
    return int(time.time()) // 30


def _closed(schema: Any) -> Any:
    """The same, but allowing no member that it does not list."""
    if isinstance(schema, list):
        return [_closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    closing = {"additionalProperties": False} if "properties" in schema else {}
    return closing | {name: _closed(value) for name, value in schema.items()}


@dataclass
class Reply:
    status: int
    headers: Message
    text: str

    @property
    def json(self) -> Any:
        return json.loads(self.text)

    @property
    def error(self) -> str:
        return "{code}: {message} {hint}".format(**self.json["error"])


class Daemon:
    """tailrace serve, on a port of its own choice."""

    def __init__(self, program: Program, *flags: str, tls: ssl.SSLContext | None = None) -> None:
        self.program, self.tls = program, tls
        self.run: Run = program.start("serve", "--listen", f"{HOST}:0", *flags)
        self.run.wait_for(lambda: "serving the pipelines" in self.run.stderr, "the daemon to start")
        (self.url,) = re.findall(r"listening on (https?://[\d.:]+)", self.run.stderr)
        self.port = int(urlsplit(self.url).port or 0)
        self.document: Json = {}
        self.answered: set[str] = set()  # the operations that have succeeded

    @property
    def first_link(self) -> str:
        return str(re.findall(r"first account, open ([^\s\"]+)", self.run.stderr)[0])

    def client(self) -> "Client":
        return Client(self)

    def token(self, scope: str = "pipelines:write", org: str = "default") -> "Client":
        made = self.program.run("--org", org, "token", "create", "--scope", scope)
        client = Client(self, {"Authorization": f"Bearer {made.stdout.strip()}"})
        client.learn_document()
        return client

    def user(self, email: str, role: str, org: str = "default", mfa: bool = True) -> "Client":
        link = self.program.run("--org", org, "user", "add", email, "--role", role).stdout
        client = self.client().accept(link.strip())
        if mfa:
            client.enrol()
        return client

    def check(self, method: str, path: str, body: object, reply: Reply) -> None:
        for pattern, operations in self.document.get("paths", {}).items():
            form = re.sub(r"\{\w+\}", "[^/]+", re.sub(r"\{(key|path)\}", ".*", pattern))
            if method.lower() in operations and re.fullmatch(form, path.partition("?")[0]):
                self._check_operation(operations[method.lower()], body, reply)

    def _check_operation(self, operation: Json, body: object, reply: Reply) -> None:
        def validate(schema: Json, value: object) -> None:
            whole = _closed(schema | {"components": self.document["components"]})
            Draft202012Validator(whole).validate(value)

        answer = operation["responses"][str(reply.status) if reply.status < 300 else "default"]
        ((media_type, content),) = answer["content"].items()
        assert media_type == "*/*" or reply.headers["Content-Type"].startswith(media_type)
        if media_type == "application/json":
            validate(content["schema"], reply.json)
        if reply.status < 300:
            self.answered.add(operation["operationId"])
            if body and isinstance(body, dict):
                validate(operation["requestBody"]["content"]["application/json"]["schema"], body)


@dataclass
class Client:
    daemon: Daemon
    headers: dict[str, str] = field(default_factory=dict)
    totp_key: str = ""
    totp_step: int = 0  # the last that was used
    recovery_codes: list[str] = field(default_factory=list)

    def send(self, method: str, path: str, body: object = None, **headers: str) -> Reply:
        """A body that is no text or bytes is sent as JSON. No reply may have a password."""
        port, tls = self.daemon.port, self.daemon.tls
        connection = (
            HTTPSConnection(HOST, port, timeout=120, context=tls)
            if tls
            else HTTPConnection(HOST, port, timeout=120)
        )
        sent = body if body is None or isinstance(body, (str, bytes)) else json.dumps(body)
        try:
            encoded = sent.encode() if isinstance(sent, str) else sent
            connection.request(method, path, encoded, self.headers | headers)
            response = connection.getresponse()
            reply = Reply(response.status, response.headers, response.read().decode())
        finally:
            connection.close()
        assert PASSWORD_MARK not in reply.text
        self.daemon.check(method, path, body, reply)
        return reply

    def call(self, method: str, path: str, body: object = None) -> Any:
        reply = self.send(method, path, body)
        assert reply.status < 300, reply.text
        return reply.json

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def items(self, path: str) -> list[Any]:
        return list(self.get(path)["items"])

    def post(self, path: str, body: object = None) -> Any:
        return self.call("POST", path, body)

    def put(self, path: str, body: object) -> Any:
        return self.call("PUT", path, body)

    def refused(self, status: int, method: str, path: str, body: object = None) -> str:
        reply = self.send(method, path, body)
        assert reply.status == status, reply.text
        return reply.error

    def learn_document(self) -> None:
        self.daemon.document = self.daemon.document or self.get("/v1/openapi.json")

    def enter(self, path: str, body: Json) -> "Client":
        reply = self.send("POST", path, body)
        assert reply.status == 200, reply.text
        self.headers = {"Cookie": reply.headers["Set-Cookie"].partition(";")[0]}
        self.learn_document()
        self.headers["X-CSRF-Token"] = self.get("/v1/session")["csrf_token"]
        return self

    def accept(self, link: str, **more: str) -> "Client":
        secret = link.rpartition("/")[2]
        return self.enter("/auth/accept", {"secret": secret, "password": PASSWORD, **more})

    def log_in(self, email: str, **more: str) -> "Client":
        return self.enter("/auth/login", {"email": email, "password": PASSWORD, **more})

    def enrol(self) -> None:
        self.totp_key, self.totp_step = self.post("/v1/account/mfa")["key"], present_step()
        code = totp(self.totp_key, self.totp_step)
        self.recovery_codes = self.post("/v1/account/mfa/confirm", {"code": code})["recovery_codes"]

    def wait_for_state(self, name: str, *states: str) -> Json:
        def reached() -> Json:
            status: Json = self.get(f"/v1/pipelines/{name}")
            return status if status["state"] in states else {}

        return self.daemon.run.wait_for(reached, f"{name} to be {' or '.join(states)}", 0.1)
