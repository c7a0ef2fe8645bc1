"""The stand-in's HTTP side: tokens, the checks of each request, and the hooks for faults."""

import gzip
import json
import socket
import ssl
import sys
import threading
import traceback
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Callable, Iterator, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from support.bigquery import discovery
from support.bigquery.accounts import Account, GrantError
from support.bigquery.dataset import Dataset, cells
from support.bigquery.engine import Engine
from support.bigquery.errors import ApiError, Json, Violation, not_found
from support.server import HOST

MAX_REQUEST_BYTES = 10 * 1000 * 1000

# What each method needs. Any other needs what the role lacks.
_PERMISSIONS = {
    "datasets.get": "datasets.get",
    "tables.get": "tables.get",
    "tables.list": "tables.list",
    "tables.insert": "tables.create",
    "tables.patch": "tables.update",
    "tables.delete": "tables.delete",
    "tables.testIamPermissions": "datasets.get",
    "tabledata.insertAll": "tables.updateData",
    "tabledata.list": "tables.getData",
    "jobs.query": "jobs.create",
}


class Reply(NamedTuple):
    status: int
    body: Json | bytes
    headers: dict[str, str] = {}


@dataclass
class Call:
    """A request that has passed the checks of its form."""

    method: str  # such as tables.patch, or token
    ids: list[str]
    query: dict[str, str]
    headers: Message
    body: Json
    sent_bytes: int
    plain_bytes: int
    status: int = 0  # of the reply; 0 for none

    @property
    def table(self) -> str:
        named = self.body.get("tableReference", {}).get("tableId", "")
        return self.ids[2] if len(self.ids) > 2 else str(named)


# Takes the place of StandIn.perform. With no reply, the connection is closed.
Fault = Callable[["StandIn", Call], Reply | None]


@dataclass
class Rule:
    method: str
    fault: Fault
    times: float
    when: Callable[[Call], bool]
    hits: int = 0


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _unique(members: list[tuple[str, Any]]) -> Json:
    if len(unique := dict(members)) < len(members):
        raise ValueError("a name is repeated")
    return unique


def _read_body(method: Json, headers: Message, plain: bytes) -> Json:
    if "request" not in method:
        if plain:
            raise Violation(f"{method['id']} takes no body")
        return {}
    if len(plain) > MAX_REQUEST_BYTES:
        message = f"Request payload size exceeds the limit: {MAX_REQUEST_BYTES} bytes."
        raise Violation(message, reason="badRequest")
    if headers.get_content_type() != "application/json":
        raise Violation("The body is not said to be JSON")
    try:
        body: Json = json.loads(
            plain.decode(), parse_constant=_no_constant, object_pairs_hook=_unique
        )
    except ValueError as error:
        raise Violation(f"Invalid JSON payload received. {error}") from None
    discovery.check(method["request"], body, method["id"])
    return body


@dataclass
class StandIn:
    dataset: Dataset
    account: Account
    url: str = ""
    calls: list[Call] = field(default_factory=list)  # without the rows that they brought
    violations: list[str] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    lock: threading.RLock = field(default_factory=threading.RLock)

    def inject(
        self,
        method: str,
        fault: Fault,
        times: float = 1,
        when: Callable[[Call], bool] = lambda call: True,
    ) -> Rule:
        self.rules.append(rule := Rule(method, fault, times, when))
        return rule

    def calls_of(self, method: str) -> list[Call]:
        return [call for call in self.calls if call.method == method]

    def _dispatch(self, call: Call) -> Json:
        dataset, name = self.dataset, call.table
        match call.method:
            case "datasets.get":
                return dataset.describe()
            case "tables.get":
                return dataset.find(name).describe()
            case "tables.list":
                references = (table.resource["tableReference"] for table in dataset.tables.values())
                return {"tables": [{"tableReference": reference} for reference in references]}
            case "tables.insert":
                return dataset.create(call.body)
            case "tables.patch":
                return dataset.patch(name, call.body, call.headers["If-Match"])
            case "tables.delete":
                dataset.drop(name)
                return {}
            case "tables.testIamPermissions":
                held = {f"bigquery.{each}" for each in self.account.permissions}
                granted = sorted(held.intersection(call.body["permissions"]))
                return {"permissions": granted} if granted and name in dataset.tables else {}
            case "tabledata.insertAll":
                return dataset.insert_all(name, call.body)
            case "tabledata.list":
                return dataset.list_rows(name, call.query)
        fields, rows = dataset.query(dataset.prepare(call.body["query"]))
        return {"jobComplete": True, "schema": {"fields": fields}, "rows": [*map(cells, rows)]}

    def perform(self, call: Call) -> Reply:
        """What the service does when nothing goes wrong with it."""
        dataset, needed = self.dataset, _PERMISSIONS.get(call.method, call.method)
        try:
            with self.lock:
                if call.method == "token":
                    return Reply(200, self.account.sign_in(call.body))
                self.account.authenticate(call.headers.get("Authorization", ""))
                if call.ids[:2] not in ([dataset.project], [dataset.project, dataset.name]):
                    raise not_found(f"Dataset {':'.join(call.ids[:2])}")
                if needed not in self.account.permissions:
                    message = f"Access Denied: Permission bigquery.{needed} denied"
                    raise ApiError(403, "accessDenied", message)
                return Reply(200, self._dispatch(call))
        except GrantError as error:
            return Reply(400, {"error": "invalid_grant", "error_description": str(error)})
        except ApiError as error:
            return self._refuse(error)

    def _refuse(self, error: ApiError) -> Reply:
        if isinstance(error, Violation):
            self.violations.append(str(error))
        return Reply(error.status, error.body)

    def _parse(self, verb: str, target: str, headers: Message, sent: bytes) -> tuple[Call, Json]:
        url = urlsplit(target)
        query = dict(parse_qsl(url.query))
        plain = gzip.decompress(sent) if headers["Content-Encoding"] == "gzip" else sent
        if (verb, url.path) == ("POST", "/token"):
            if headers.get_content_type() != "application/x-www-form-urlencoded":
                raise Violation("The body is not said to be a form")
            form = dict(parse_qsl(plain.decode()))
            return Call("token", [], query, headers, form, len(sent), len(plain)), {}
        method, ids = discovery.route(verb, url.path)
        discovery.check_query(method, query)
        body = _read_body(method, headers, plain)
        name = method["id"].removeprefix("bigquery.")
        return Call(name, ids, query, headers, body, len(sent), len(plain)), method

    def answer(self, verb: str, target: str, headers: Message, sent: bytes) -> Reply | None:
        try:
            call, method = self._parse(verb, target, headers, sent)
        except ApiError as error:
            return self._refuse(error)
        with self.lock:
            self.calls.append(call)
            due = (rule for rule in self.rules if rule.method == call.method)
            rule = next((rule for rule in due if rule.hits < rule.times and rule.when(call)), None)
            if rule:
                rule.hits += 1
        reply = rule.fault(self, call) if rule else self.perform(call)
        call.status = reply.status if reply else 0
        call.body = {name: value for name, value in call.body.items() if name != "rows"}
        # The stand-in is held to the document too.
        if reply and not rule and reply.status == 200 and "response" in method:
            assert isinstance(reply.body, dict)
            sample = {"rows": reply.body["rows"][:2]} if "rows" in reply.body else {}
            discovery.check(method["response"], reply.body | sample, method["id"])
        return reply


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    stand_in: StandIn

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], OSError):  # as when the client was killed
            self.stand_in.violations.append(traceback.format_exc())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def _body(self) -> bytes | None:
        if self.headers["Transfer-Encoding"] != "chunked":
            size = int(self.headers.get("Content-Length", 0))
            return body if len(body := self.rfile.read(size)) == size else None
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:size])
        self.rfile.readline()
        return b"".join(chunks)

    def _serve(self) -> None:
        sent, stand_in = self._body(), self.server.stand_in
        reply = sent is not None and stand_in.answer(self.command, self.path, self.headers, sent)
        if not reply:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        usual = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        for name, value in (usual | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _serve

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


@contextmanager
def serving(
    project: str = "shop-1",
    dataset: str = "mirror",
    tls: ssl.SSLContext | None = None,
    port: int = 0,
) -> Iterator[StandIn]:
    """A dataset, and an account with the role BigQuery Data Editor on it."""
    with TemporaryDirectory() as folder, _Server((HOST, port), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        url = f"{'https' if tls else 'http'}://{HOST}:{server.server_port}"
        engine = Engine(Path(folder) / "rows.db")
        server.stand_in = StandIn(Dataset(project, dataset, engine), Account(project), url)
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server.stand_in
        finally:
            server.shutdown()
