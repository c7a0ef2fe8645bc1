"""Keeps the rows in SQLite, which also runs the views and queries.

The SQL is run as it is but for its constants, which get the form that values are kept in, the
paths of tables, and the names of two types. What SQLite would let pass and BigQuery is known to
refuse is checked beforehand.
"""

import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterable

from support.bigquery.errors import ApiError, Json
from support.bigquery.values import CODECS, LEGACY_NAMES

_STRING = r"'((?:[^'\\\n]|\\.)*)'"
_TOKEN = re.compile(
    rf"(?P<comment>--[^\n]*)|`(?P<path>[^`\n]*\.[^`\n]*)`|`\w+`"
    rf"|CAST\({_STRING} AS (?P<type>\w+)\)|FROM_HEX\('(?P<hex>\w*)'\)|{_STRING}"
    r"|(?P<cast> AS (?:STRING|BYTES)\))|(?P<stray>['\"`;{}])"
)
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|.)")
_RENAMED = re.compile(r"`(\w+)`(?: ELSE (\S+) END)? AS `(\w+)`")


@dataclass
class Relation:
    """A table or view, as SQLite has it."""

    sql_name: str
    fields: list[Json]


@dataclass
class Query:
    sql: str  # for SQLite
    types: dict[str, str]  # of the names that it may give


def _refuse(message: str) -> ApiError:
    return ApiError(400, "invalidQuery", message)


def _unescape(text: str) -> str:
    def meaning(match: re.Match[str]) -> str:
        if len(match[1]) == 1 and match[1] not in "\\'":
            raise _refuse(f"Illegal escape sequence: {match[0]}")
        return match[1] if len(match[1]) == 1 else chr(int(match[1][1:], 16))

    return _ESCAPE.sub(meaning, text)


def _constant(kept: Any) -> str:
    """Without a space or a quote of its own."""
    if isinstance(kept, int):
        return f"({kept})"
    return f"X'{kept.hex()}'" if isinstance(kept, bytes) else f"(X'{kept.encode().hex()}'||'')"


def translate(sql: str, find: Callable[[str], Relation]) -> Query:
    types: dict[str, str] = {}
    relations: list[str] = []
    constants = {"TRUE": ["BOOLEAN"], "FALSE": ["BOOLEAN"], "NULL": list(CODECS)}

    def constant(type_name: str, value: Any) -> str:
        type_name = LEGACY_NAMES.get(type_name, type_name)
        try:
            text = _constant(value if type_name == "BYTES" else CODECS[type_name].store(value))
        except (KeyError, ValueError) as error:
            raise _refuse(f"Could not cast {value!r} to {type_name}: {error}") from None
        constants.setdefault(text, []).append(type_name)
        return text

    def replace(match: re.Match[str]) -> str:
        if match["stray"]:
            raise _refuse(f"Syntax error: unexpected {match[0]}")
        if match["path"]:
            relation = find(match["path"])
            types.update((field["name"], field["type"]) for field in relation.fields)
            relations.append(relation.sql_name)
            return "{}"
        if match["hex"] is not None:
            return constant("BYTES", bytes.fromhex(match["hex"]))
        if match["type"]:
            return constant(match["type"], _unescape(match[3]))
        if match["cast"]:
            return " AS TEXT)" if "STRING" in match[0] else " AS BLOB)"
        return constant("STRING", _unescape(match[6])) if match[0][0] == "'" else match[0]

    sql = _TOKEN.sub(lambda match: "" if match["comment"] else replace(match), sql)
    for keys in re.findall(r"PARTITION BY (.*?)(?: ORDER BY|\) AS _)", sql):
        if any(types.get(key.strip("`")) == "FLOAT" for key in keys.split(", ")):
            raise _refuse("Partitioning by expressions of type FLOAT64 is not allowed")
    renamed = {}
    for field, otherwise, name in _RENAMED.findall(sql):
        renamed[name] = types.get(field, "")
        if otherwise and renamed[name] not in constants.get(otherwise, []):
            raise _refuse(f"No matching signature for operator CASE, in {name}")
    return Query(sql.format(*relations), types | renamed)


class Engine:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._db = sqlite3.connect(path, check_same_thread=False)
        self._db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL")
        self._count = 0

    def execute(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self._db:
            return self._db.execute(sql, parameters).fetchall()

    def new_relation(self) -> Relation:
        self._count += 1
        return Relation(f"relation_{self._count}", [])

    def add_fields(self, table: Relation, fields: list[Json]) -> None:
        """The columns have no type, so SQLite converts nothing."""
        columns = [
            f"`{field['name']}`" + (" COLLATE NOCASE" if field.get("collation") else "")
            for field in fields[len(table.fields) :]
        ]
        if table.fields:
            for column in columns:
                self.execute(f"ALTER TABLE {table.sql_name} ADD {column}")
        else:
            self.execute(f"CREATE TABLE {table.sql_name} ({', '.join(columns)})")
        table.fields = fields

    def insert(self, table: Relation, rows: Iterable[list[Any]]) -> None:
        marks = ", ".join("?" * len(table.fields))
        with self._db:
            self._db.executemany(f"INSERT INTO {table.sql_name} VALUES ({marks})", rows)

    def run(self, query: Query) -> tuple[list[Json], list[tuple[Any, ...]]]:
        """The fields of the answer, and its rows. What is computed must be an integer.

        It reads a snapshot, so rows may be inserted meanwhile.
        """
        with closing(sqlite3.connect(self._path, isolation_level=None)) as db:
            try:
                cursor = db.execute(query.sql)
            except sqlite3.Error as error:
                raise _refuse(str(error)) from None
            names = [column[0] for column in cursor.description or ()]
            fields = [{"name": name, "type": query.types.get(name, "INTEGER")} for name in names]
            return fields, cursor.fetchall()

    def define(self, view: Relation, query: Query) -> None:
        fields, _ = self.run(Query(f"{query.sql} LIMIT 0", query.types))
        if len({field["name"].lower() for field in fields}) < len(fields):
            raise _refuse("Duplicate column names in the result are not supported")
        view.fields = fields
