"""Iceberg, as pyiceberg reads it and as ClickHouse does."""

import itertools
import json
import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Iterator, Sequence
from uuid import UUID

from support.clickhouse import ClickHouseServer, quote_name
from support.destinations.base import Converter, DatabaseDestination, float32
from support.pyiceberg import PyIceberg
from support.seaweed import ACCESS_KEY, BUCKET, SeaweedServer
from support.server import HOST
from support.tables import Column, Table, split_line

_OWN = {"_zb_op": "string", "_zb_lsn": "decimal(38, 0)"}
_OWN |= {"_zb_deleted": "int", "_zb_synced_at": "timestamptz"}
_DAY = 86_400_000_000
_serial = itertools.count(1)


def _exact_days(text: str) -> int:
    """Of any year, since the calendar repeats every 400."""
    year, month, day = map(int, text.split()[0].split("-"))
    cycles, year = divmod(1 - year if text.endswith("BC") else year, 400)
    return (date(2000 + year, month, day) - date(1970, 1, 1)).days + (cycles - 5) * 146097


def _days(text: str) -> int:
    return _exact_days({"infinity": "9999-12-31", "-infinity": "0001-01-01"}.get(text, text))


def _time(text: str) -> int:
    since = datetime.fromisoformat(f"2000-01-01 {text}") - datetime(2000, 1, 1)
    return since // timedelta(microseconds=1)


def _microseconds(text: str) -> int:
    if text == "-infinity":
        return _days(text) * _DAY
    if text != "infinity":
        exact = _exact_days(text) * _DAY + _time(text.split()[1].removesuffix("+00"))
        if exact < 2**63:
            return exact
    return (_days("infinity") + 1) * _DAY - 1


@dataclass(frozen=True)
class _Rule:
    type: str
    from_source: Converter
    from_clickhouse: Converter
    select: str = "{}"


_MOMENT = (_microseconds, int, "toUnixTimestamp64Micro({})")
_RULES = {
    "boolean": _Rule("boolean", "t".__eq__, "1".__eq__, "toUInt8({})"),
    "smallint": _Rule("int", int, int),
    "integer": _Rule("int", int, int),
    "bigint": _Rule("long", int, int),
    "real": _Rule("float", float32, float32),
    "double precision": _Rule("double", float, float),
    "date": _Rule("date", _days, int, "toInt32({})"),
    "timestamp without time zone": _Rule("timestamp", *_MOMENT),
    "timestamp with time zone": _Rule("timestamptz", *_MOMENT),
    "uuid": _Rule("uuid", UUID, UUID),
    "bytea": _Rule("binary", lambda text: bytes.fromhex(text[2:]), bytes.fromhex, "hex({})"),
}


def _rule(column: Column) -> _Rule:
    match = re.fullmatch(r"numeric\((\d+),(\d+)\)", column.base)
    if match and int(match[2]) <= int(match[1]) <= 38:
        return _Rule(
            f"decimal({match[1]}, {match[2]})",
            lambda text: None if text == "NaN" else Decimal(text),
            Decimal,
            f"toDecimalString({{}}, {match[2]})",
        )
    return _RULES.get(column.kind, _Rule("string", str, str))


class IcebergDestination(DatabaseDestination):
    """In a local folder. ClickHouse can read it if that is below its own."""

    def __init__(self, pyiceberg: PyIceberg, folder: Path) -> None:
        super().__init__()
        self.pyiceberg, self.folder = pyiceberg, folder
        self.clickhouse: ClickHouseServer | None = None  # if set, it is the reader of rows

    @property
    def address(self) -> str:
        return f"iceberg:{self.folder}"

    def table_name(self, schema: str, name: str) -> str:
        return f"{self.source_schema(schema)}_{name}"

    def place(self, name: str, schema: str = "public") -> Any:
        return str(self.folder / self.table_name(schema, name))

    def relation(self, name: str, schema: str = "public") -> str:
        return f"icebergLocal('{self.place(name, schema)}')"

    def tables(self) -> set[str]:
        return {path.parts[-3] for path in self.folder.glob("*/metadata/version-hint.text")}

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        assert self.clickhouse
        return [tuple(split_line(line)) for line in self.clickhouse.lines(sql)]

    def call(self, function: str, name: str, *arguments: object) -> Any:
        """A function of pyiceberg_main.py, on a table."""
        return self.pyiceberg(function, self.place(name), *arguments)

    def metadata(self, name: str, schema: str = "public") -> Any:
        return json.loads(self.pyiceberg("metadata", self.place(name, schema)))

    def select(self, name: str, *columns: str, where: str = "true", at: int | None = None) -> Any:
        return sorted(self.call("scan", name, columns, where, at))

    def expected_types(self, table: Table) -> dict[str, str]:
        return {column.name: _rule(column).type for column in table.columns} | _OWN

    def found_types(self, table: Table) -> dict[str, str]:
        metadata = self.metadata(table.name, table.schema)
        [now] = (s for s in metadata["schemas"] if s["schema-id"] == metadata["current-schema-id"])
        return {field["name"]: field["type"] for field in now["fields"]}

    def converter(self, column: Column) -> Converter:
        return _rule(column).from_source

    def rows(self, table: Table) -> Iterator[Sequence[object]]:
        names = [column.name for column in table.columns]
        if not self.clickhouse:
            place = self.place(table.name, table.schema)
            yield from map(list, self.pyiceberg("scan", place, names, "true", None))
            return
        rules = [_rule(column) for column in table.columns]
        listed = ", ".join(rule.select.format(quote_name(n)) for rule, n in zip(rules, names))
        for row in self.query(f"SELECT {listed} FROM {self.relation(table.name, table.schema)}"):
            yield [None if v is None else rule.from_clickhouse(v) for rule, v in zip(rules, row)]


class RestDestination(IcebergDestination):
    """In a namespace of its own."""

    def __init__(self, pyiceberg: PyIceberg, server: SeaweedServer) -> None:
        super().__init__(pyiceberg, Path())
        self.server = server
        self.namespace = f"space{next(_serial)}"
        self.endpoint = f"http://{HOST}:{server.s3_port}"
        self._settings = {"uri": f"http://{HOST}:{server.port}", "prefix": BUCKET}
        self._settings |= {"s3.endpoint": self.endpoint, "s3.region": "us-east-1"}
        self._settings |= {"s3.access-key-id": ACCESS_KEY, "s3.secret-access-key": server.password}

    @property
    def keyless_address(self) -> str:
        return f"iceberg+http://{HOST}:{self.server.port}/v1/{BUCKET}?namespace={self.namespace}"

    @property
    def address(self) -> str:
        key = f"s3_access_key={ACCESS_KEY}&s3_secret_key={self.server.password}"
        return f"{self.keyless_address}&s3_endpoint={self.endpoint}&{key}"

    def place(self, name: str, schema: str = "public") -> Any:
        return self._settings, f"{self.namespace}.{self.table_name(schema, name)}"

    def relation(self, name: str, schema: str = "public") -> str:
        location = self.metadata(name, schema)["location"].replace("s3:/", self.endpoint)
        return f"icebergS3('{location}', '{ACCESS_KEY}', '{self.server.password}')"

    def tables(self) -> set[str]:
        return set(self.pyiceberg("tables", self._settings, self.namespace))
