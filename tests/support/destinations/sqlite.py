"""SQLite: numbers and bytes in their storage classes, everything else as exact text."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, Iterator, Sequence

from support.destinations.base import FLOATS, INTEGERS, Converter, DatabaseDestination
from support.postgres import quote_name
from support.tables import Column, Table


def with_full_offset(timestamp: str) -> str:
    return timestamp.replace("+00", "+00:00")


def _real(text: str) -> float | str:
    # Adding zero drops the sign of -0, which SQLite does not keep.
    return text if text == "NaN" else float(text) + 0.0


_RULES: dict[str, tuple[str, Converter]] = {
    "boolean": ("INTEGER", lambda text: int(text == "t")),
    **{kind: ("INTEGER", int) for kind in INTEGERS},
    **{kind: ("REAL", _real) for kind in FLOATS},
    "bytea": ("BLOB", lambda text: bytes.fromhex(text[2:])),
    "timestamp with time zone": ("TEXT", with_full_offset),
}


def _rule(column: Column) -> tuple[str, Converter]:
    return _RULES.get(column.kind, ("TEXT", str))


class SqliteDestination(DatabaseDestination):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path

    @property
    def address(self) -> str:
        return f"sqlite:{self.path}"

    def table_name(self, schema: str, name: str) -> str:
        return name if schema == "public" else f"{schema}_{name}"

    def relation(self, name: str, schema: str = "public") -> str:
        return quote_name(self.table_name(schema, name))

    def tables(self) -> set[str]:
        if not self.path.exists():
            return set()
        names = self.query("SELECT name FROM sqlite_schema WHERE type = 'table'")
        return {name for (name,) in names if not name.startswith("sqlite_")}

    def _stream(self, sql: str) -> Iterator[tuple[Any, ...]]:
        with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as connection:
            yield from connection.execute(sql)

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        return list(self._stream(sql))

    def expected_types(self, table: Table) -> dict[str, str]:
        return {column.name: _rule(column)[0] for column in table.columns}

    def found_types(self, table: Table) -> dict[str, str]:
        columns = self.query(f"PRAGMA table_info({self.relation(table.name, table.schema)})")
        return {name: declared for _, name, declared, *_ in columns}

    def converter(self, column: Column) -> Converter:
        return _rule(column)[1]

    def rows(self, table: Table) -> Iterator[Sequence[object]]:
        columns = ", ".join(quote_name(column.name) for column in table.columns)
        for row in self._stream(f"SELECT {columns} FROM {self.relation(table.name, table.schema)}"):
            yield [value + 0.0 if isinstance(value, float) else value for value in row]
