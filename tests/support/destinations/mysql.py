"""MySQL and MariaDB: exact values, but for those that no column there can hold."""

import math
import re
from typing import Any, Iterator, Sequence

from support import mysql_tables
from support.destinations.base import FLOATS, Converter, DatabaseDestination, float32
from support.mysql import MySqlDatabase, quote_name
from support.tables import Column, Table


def _real(kind: str, text: str) -> float | None:
    value = float(str(float32(text) if kind == "real" else text))
    return value + 0.0 if math.isfinite(value) else None


def _clamped(text: str, lowest: str, highest: str) -> str:
    if text == "-infinity" or text.endswith(" BC"):
        return lowest
    return text.removesuffix("+00") if re.match(r"\d{4}-", text) else highest


def _is_decimal(column: Column) -> bool:
    sizes = re.fullmatch(r"numeric\((\d+),(\d+)\)", column.base)
    return sizes is not None and int(sizes[2]) <= min(30, int(sizes[1])) and int(sizes[1]) <= 65


class MySqlDestination(DatabaseDestination):
    def __init__(self, database: MySqlDatabase) -> None:
        super().__init__()
        self.database = database
        self.server = database.server
        self.prefix = ""

    @property
    def address(self) -> str:
        return self.database.address

    def table_name(self, schema: str, name: str) -> str:
        return self.prefix + (name if schema == "public" else f"{schema}_{name}")

    def relation(self, name: str, schema: str = "public") -> str:
        return quote_name(self.table_name(schema, name))

    def tables(self) -> set[str]:
        return {name for _, name in mysql_tables.table_names(self.database)}

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        return self.database.query(sql)

    def declared_types(self, name: str) -> dict[str, str]:
        listed = self.query(f"SHOW COLUMNS FROM {quote_name(name)}")
        return {column: declared for column, declared, *_ in listed}

    # A type depends on the family, the key and the width of the row; tests name those they mean.
    def expected_types(self, table: Table) -> dict[str, str]:
        return {column.name: "any type" for column in table.columns}

    def found_types(self, table: Table) -> dict[str, str]:
        declared = self.declared_types(self.table_name(table.schema, table.name))
        return dict.fromkeys(declared, "any type")

    def converter(self, column: Column) -> Converter:
        if column.kind == "boolean":
            return lambda text: {"t": "1", "f": "0"}.get(text, text)
        if column.kind in FLOATS:
            return lambda text: _real(column.kind, text)
        if column.kind == "date":
            return lambda text: _clamped(text, "0001-01-01", "9999-12-31")
        if re.fullmatch("timestamp with(out)? time zone", column.kind):
            return lambda text: _clamped(text, "0001-01-01 00:00:00", "9999-12-31 23:59:59.999999")
        if _is_decimal(column):
            return lambda text: None if text == "NaN" else text
        return str

    def rows(self, table: Table) -> Iterator[Sequence[object]]:
        here = Table("public", self.table_name(table.schema, table.name), table.columns, table.key)
        converters = [self.converter(column) for column in table.columns]
        for row in mysql_tables.read_rows(self.database, here):
            yield [
                None if text is None else convert(text) for convert, text in zip(converters, row)
            ]
