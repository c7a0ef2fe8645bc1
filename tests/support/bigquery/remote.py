"""A small client of the REST API, for a dataset of the real service or of the stand-in."""

import json
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen

from support.bigquery.accounts import GRANT_TYPE, assertion
from support.bigquery.errors import Json


def fetch(url: str, body: bytes | None, headers: dict[str, str], verb: str) -> tuple[int, Json]:
    try:
        with urlopen(Request(url, body, headers, method=verb), timeout=120) as reply:
            return reply.status, json.loads(reply.read() or "{}")
    except HTTPError as error:
        with error:
            return error.code, json.load(error)


def sign_in(token_url: str, jwt: str) -> tuple[int, Json]:
    form = urlencode({"grant_type": GRANT_TYPE, "assertion": jwt})
    return fetch(token_url, form.encode(), {}, "POST")


class Remote:
    def __init__(self, endpoint: str, token_url: str, key: Json, project: str, name: str) -> None:
        self.project, self.name = project, name
        self._base = f"{endpoint}/bigquery/v2/projects/{project}"
        self._token = sign_in(token_url, assertion(key))[1]["access_token"]

    def call(self, verb: str, path: str, body: Json | None = None) -> tuple[int, Json]:
        """The path follows the project's."""
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        sent = None if body is None else json.dumps(body).encode()
        return fetch(self._base + path, sent, headers, verb)

    def table_path(self, name: str) -> str:
        return f"/datasets/{self.name}/tables/{quote(name)}"

    def describe(self, name: str) -> Json | None:
        status, table = self.call("GET", self.table_path(name))
        assert status in (200, 404), table
        return table if status == 200 else None

    def query(self, sql: str) -> tuple[list[Json], list[list[Any]]]:
        """For an answer of one page. The account must be allowed to run jobs."""
        options = {"timeoutMs": 100_000, "formatOptions": {"useInt64Timestamp": True}}
        _, reply = self.call("POST", "/queries", {"query": sql, "useLegacySql": False, **options})
        assert reply.get("jobComplete") and "pageToken" not in reply, reply
        rows = [[cell["v"] for cell in row["f"]] for row in reply.get("rows", [])]
        return reply["schema"]["fields"], rows
