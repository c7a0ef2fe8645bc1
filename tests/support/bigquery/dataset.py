"""The API's methods, on one dataset. Its caller holds a lock."""

import time
from dataclasses import dataclass, field
from typing import Any

from support.bigquery import tables
from support.bigquery.engine import Engine, Query, Relation, translate
from support.bigquery.errors import ApiError, Json, Violation, invalid, not_found
from support.bigquery.tables import Table
from support.bigquery.values import show_row

MAX_ROWS = 50_000
MAX_VIEW_CHARACTERS = 256 * 1024
MAX_UPDATES = 5
PAGE_BYTES = 10 * 2**20


def row_errors(errors: dict[int, Json]) -> Json:
    listed = [{"index": index, "errors": [error]} for index, error in errors.items()]
    return {"kind": "bigquery#tableDataInsertAllResponse"} | (
        {"insertErrors": listed} if listed else {}
    )


def cells(row: list[str | None]) -> Json:
    return {"f": [{"v": value} for value in row]}


@dataclass
class Dataset:
    project: str
    name: str
    engine: Engine
    settings: Json = field(default_factory=dict)  # further members of its resource
    tables: dict[str, Table] = field(default_factory=dict)
    dropped: set[str] = field(default_factory=set)

    update_window_seconds: float = 10  # in which a table may have MAX_UPDATES
    late_requests: int = 0  # that find a new table or column still unknown
    lost_requests: int = 2  # to a table that has the name of a dropped one
    page_rows: int = 100_000
    lists_buffer: bool = True  # Google has not promised that tabledata.list does

    def describe(self) -> Json:
        reference = {"projectId": self.project, "datasetId": self.name}
        return {"datasetReference": reference, "location": "US", **self.settings}

    def find(self, name: str) -> Table:
        if name not in self.tables:
            raise not_found(f"Table {self.project}:{self.name}.{name}")
        return self.tables[name]

    def _relation(self, path: str) -> Relation:
        """A view is looked into anew each time, as BigQuery does."""
        if not path.startswith(f"{self.project}.{self.name}."):
            raise not_found(f"Table {path}")
        table = self.find(path.rpartition(".")[2])
        if not table.is_view:
            return table.relation
        query = self.prepare(table.resource["view"]["query"])
        return Relation(f"({query.sql})", table.relation.fields)

    def _translate_view(self, view: Json) -> Query:
        if view.get("useLegacySql", True) or len(view["query"]) > MAX_VIEW_CHARACTERS:
            raise invalid("The view is in legacy SQL, or too long")
        return self.prepare(view["query"])

    def _count_update(self, table: Table) -> None:
        now = time.monotonic()
        if sum(now - at < self.update_window_seconds for at in table.updates) >= MAX_UPDATES:
            message = "Exceeded rate limits: too many table update operations for this table."
            raise ApiError(403, "rateLimitExceeded", message)
        table.updates.append(now)

    def _define(self, table: Table, body: Json) -> Json:
        resource = table.resource | body
        resource["labels"] = table.resource.get("labels", {}) | body.get("labels", {})
        fields = old = table.relation.fields
        if "schema" in resource:
            given = resource.pop("schema")["fields"]
            fields = tables.checked_fields(given, self.settings.get("defaultCollation", ""))
        tables.check_settings(resource, fields)
        if "view" in resource:
            self.engine.define(table.relation, self._translate_view(resource["view"]))
        elif not fields:
            raise invalid("The stand-in has no table without a schema")
        else:
            if old:
                tables.check_growth(old, fields)
            if len(fields) > len(old) and not table.stale_requests:
                table.stale_requests, table.stale_width = self.late_requests, len(old)
            self.engine.add_fields(table.relation, fields)
        table.resource = resource
        table.touch()
        return table.describe()

    def create(self, body: Json) -> Json:
        reference = body.get("tableReference", {})
        name = reference.get("tableId", "")
        if (reference.get("projectId"), reference.get("datasetId")) != (self.project, self.name):
            raise Violation("The table's reference is not to the dataset in the path")
        tables.check_id(name)
        if name in self.tables:
            raise ApiError(409, "duplicate", f"Already Exists: Table {name}")
        table = Table({}, self.engine.new_relation(), updates=[time.monotonic()])
        table.lost_requests = self.lost_requests if name in self.dropped else 0
        described = self._define(table, body)
        self.tables[name] = table
        return described

    def patch(self, name: str, body: Json, etag: str | None = None) -> Json:
        table = self.find(name)
        if etag not in (None, table.etag):
            raise ApiError(412, "conditionNotMet", "Precondition check failed.")
        if ("view" in body and not table.is_view) or ("schema" in body and table.is_view):
            raise invalid("A table cannot become a view, nor a view a table")
        self._count_update(table)
        return self._define(table, body)

    def drop(self, name: str) -> None:
        self.find(name)
        del self.tables[name]
        self.dropped.add(name)

    def truncate(self, name: str) -> None:
        """As the statement does, for someone who may run jobs."""
        table = self.find(name)
        self.engine.execute(f"DELETE FROM {table.relation.sql_name}")
        table.row_count, table.stored_count, table.lost_requests = 0, 0, self.lost_requests

    def drain_buffers(self) -> None:
        """As the service does some time after rows were streamed."""
        for table in self.tables.values():
            table.stored_count = table.row_count

    def insert_all(self, name: str, body: Json) -> Json:
        table, rows = self.find(name), body.get("rows", [])
        if not 0 < len(rows) <= MAX_ROWS:
            raise Violation(f"A request has from 1 to {MAX_ROWS} rows, not {len(rows)}")
        if body.get("ignoreUnknownValues") or body.get("skipInvalidRows"):
            raise Violation("The stand-in loses no value on request")
        if table.is_view:
            raise invalid("Cannot add rows to a table of type VIEW.")
        width = table.stale_width if table.stale_requests else len(table.relation.fields)
        table.stale_requests -= table.stale_requests > 0
        if width == 0:
            raise not_found(f"Table {self.project}:{self.name}.{name}")
        converted, errors = table.convert(rows, width)
        if errors:
            innocent = {"reason": "stopped", "location": "", "message": ""}
            return row_errors({index: errors.get(index, innocent) for index in range(len(rows))})
        if table.lost_requests:
            table.lost_requests -= 1
        else:
            self.engine.insert(table.relation, converted)
            table.row_count += len(converted)
            table.touch()
        return row_errors({})

    def list_rows(self, name: str, query: dict[str, str]) -> Json:
        """In an order that is not that of their arrival, and as they were at the first page."""
        table = self.find(name)
        if table.is_view:
            raise invalid("Cannot list a table of type VIEW.")
        fields = table.relation.fields
        if chosen := query.get("selectedFields"):
            fields = [each for each in fields if each["name"] in chosen.split(",")]
            if len(fields) < len(chosen.split(",")):
                raise invalid(f"Unknown field in {chosen}")
        end = 2**62 if self.lists_buffer else table.stored_count + 1
        found = self.engine.execute(
            f"SELECT rowid, {', '.join('`' + each['name'] + '`' for each in fields)}"
            f" FROM {table.relation.sql_name} WHERE rowid < ? ORDER BY rowid DESC LIMIT ?",
            int(query.get("pageToken", f"+/{end}=").strip("+/=")),
            min(int(query.get("maxResults", self.page_rows)), self.page_rows) + 1,
        )
        types = [each["type"] for each in fields]
        exact_times = query.get("formatOptions.useInt64Timestamp") == "true"
        limit = min(int(query.get("maxResults", self.page_rows)), self.page_rows)
        page: Json = {"kind": "bigquery#tableDataList", "totalRows": str(table.row_count)}
        size = 0
        for index, row in enumerate(found):
            if index == limit or size > PAGE_BYTES:
                page["pageToken"] = f"+/{row[0] + 1}="
                break
            shown = show_row(types, row[1:], exact_times)
            size += sum(len(value or "") for value in shown)
            page.setdefault("rows", []).append(cells(shown))
        return page

    def prepare(self, sql: str) -> Query:
        return translate(sql, self._relation)

    def query(self, prepared: Query) -> tuple[list[Json], list[list[Any]]]:
        """The fields of the answer, and its rows as a reply has their values. Needs no lock."""
        fields, rows = self.engine.run(prepared)
        types = [each["type"] for each in fields]
        return fields, [show_row(types, row) for row in rows]
