"""ClickHouse: typed columns where a type fits, with NaN and far dates substituted."""

import json
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Iterator, Sequence
from urllib.parse import quote

from support.clickhouse import USER, ClickHouseServer, quote_name
from support.destinations.base import Converter, DatabaseDestination, float32
from support.server import HOST
from support.tables import Column, Table, split_line

_EPOCH = datetime(1970, 1, 1)
_DATE_RANGE = (datetime(1900, 1, 1), datetime(2299, 12, 31))

_ADDED_COLUMNS = {
    "_zb_op": "LowCardinality(String)",
    "_zb_lsn": "UInt128",
    "_zb_deleted": "UInt8",
    "_zb_synced_at": "DateTime64(6, 'UTC')",
}
_KEYLESS_COLUMNS = ("_zb_row_hash", "_zb_row_id")


@dataclass(frozen=True)
class _Rule:
    type: str
    from_source: Converter
    from_destination: Converter
    select: str = "{}"


def clamped_moment(text: str) -> datetime:
    """A date or timestamp, clamped to the years 1 to 9999, which Python and ClickHouse share."""
    if text == "-infinity" or text.endswith(" BC"):
        return datetime.min
    if text == "infinity" or text.index("-") > 4:
        return datetime.max
    return datetime.fromisoformat(text.removesuffix("+00"))


def _days(text: str) -> int:
    first, last = _DATE_RANGE
    return (max(first, min(last, clamped_moment(text))) - _EPOCH).days


def _microseconds(text: str) -> int:
    return (clamped_moment(text) - _EPOCH) // timedelta(microseconds=1)


def trimmed_decimal(text: str) -> str | None:
    if text == "NaN":
        return None
    return text.rstrip("0").rstrip(".") if "." in text else text


_TEXT = _Rule("String", str, str)
_TIMESTAMP = _Rule("DateTime64(6, 'UTC')", _microseconds, int, "toUnixTimestamp64Micro({})")
_RULES = {
    "boolean": _Rule("Bool", {"t": "true", "f": "false"}.__getitem__, str),
    "smallint": _Rule("Int16", int, int),
    "integer": _Rule("Int32", int, int),
    "bigint": _Rule("Int64", int, int),
    "real": _Rule("Float32", float32, float32),
    "double precision": _Rule("Float64", float, float),
    "date": _Rule("Date32", _days, int, "toInt32({})"),
    "timestamp without time zone": _TIMESTAMP,
    "timestamp with time zone": _TIMESTAMP,
    "uuid": _Rule("UUID", str, str),
    "bytea": _Rule("String", lambda text: text[2:], str.lower, "hex({})"),
}


def _rule(column: Column) -> _Rule:
    if match := re.fullmatch(r"numeric\((\d+),(\d+)\)", column.base):
        precision, scale = int(match[1]), int(match[2])
        if scale <= precision <= 76:
            return _Rule(f"Decimal({precision}, {scale})", trimmed_decimal, trimmed_decimal)
    return _RULES.get(column.kind, _TEXT)


class ClickHouseDestination(DatabaseDestination):
    def __init__(self, server: ClickHouseServer, database: str, prefix: str = "") -> None:
        super().__init__()
        self.server = server
        self.database = database
        self.prefix = prefix

    @property
    def address(self) -> str:
        login = f"{USER}:{quote(self.server.password, safe='')}"
        return f"clickhouse://{login}@{HOST}:{self.server.port}/{self.database}"

    def table_name(self, schema: str, name: str) -> str:
        return f"{self.prefix}{self.source_schema(schema)}_{name}"

    def relation(self, name: str, schema: str = "public") -> str:
        return quote_name(self.table_name(schema, name))

    def current(self, name: str, schema: str = "public") -> str:
        return f"(SELECT * FROM {self.relation(name, schema)} FINAL WHERE _zb_deleted = 0)"

    def tables(self) -> set[str]:
        return {name for (name,) in self.query("SHOW TABLES")}

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        if sql.startswith(("SELECT", "SHOW", "DESCRIBE")):
            sql += " FORMAT JSONCompactEachRow SETTINGS output_format_json_quote_64bit_integers = 0"
        return [tuple(json.loads(line)) for line in self.server.lines(sql, self.database)]

    def expected_types(self, table: Table) -> dict[str, str]:
        types = {}
        for column in table.columns:
            plain = _rule(column).type
            types[column.name] = plain if column.name in table.key else f"Nullable({plain})"
        if not table.key:
            types |= dict.fromkeys(_KEYLESS_COLUMNS, "any type")
        return types | _ADDED_COLUMNS

    def create_table(self, table: Table) -> None:
        """Makes by hand the table that the program would make for a source table with a key."""
        columns = (f"{quote_name(name)} {of}" for name, of in self.expected_types(table).items())
        self.query(
            f"CREATE TABLE {self.relation(table.name, table.schema)} ({', '.join(columns)})"
            " ENGINE = ReplacingMergeTree(_zb_lsn)"
            f" ORDER BY ({', '.join(map(quote_name, table.key))})"
            " SETTINGS fsync_after_insert = 1, fsync_part_directory = 1"
        )

    def found_types(self, table: Table) -> dict[str, str]:
        columns = self.query(f"DESCRIBE {self.relation(table.name, table.schema)}")
        return {
            name: "any type" if name in _KEYLESS_COLUMNS else found for name, found, *_ in columns
        }

    def converter(self, column: Column) -> Converter:
        return _rule(column).from_source

    def rows(self, table: Table) -> Iterator[Sequence[object]]:
        rules = [_rule(column) for column in table.columns]
        columns = ", ".join(
            rule.select.format(quote_name(column.name))
            for rule, column in zip(rules, table.columns)
        )
        sql = f"SELECT {columns} FROM {self.current(table.name, table.schema)}"
        for line in self.server.lines(sql, self.database):
            yield [
                None if text is None else rule.from_destination(text)
                for rule, text in zip(rules, split_line(line))
            ]
