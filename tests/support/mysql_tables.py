"""Describes and reads MySQL tables as the PostgreSQL tables that the documented rules make of them.

The server renders every value. The database of the address goes by the name "public", so that
the destinations' rules for a default schema apply to it.
"""

import re
import struct
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any, Callable, Iterator

from pymysql.cursors import SSCursor

from support.mysql import MySqlDatabase, quote_name
from support.tables import Column, Table, TextRow

_TABLES = """
SELECT table_name FROM information_schema.tables
WHERE table_schema = DATABASE() AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED') ORDER BY 1
"""

_INTEGER_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
_TEXTS = "char varchar tinytext text mediumtext longtext enum set inet4 inet6".split()


@dataclass(frozen=True)
class _Rule:
    type: str  # as PostgreSQL spells it
    select: str = "{}"
    render: Callable[[Any], str | None] = bytes.decode
    fetch: str = "CAST({} AS BINARY)"


def _integer(bits_without_sign: int) -> _Rule:
    fitting = {15: "smallint", 31: "integer", 63: "bigint", 64: "numeric(20,0)"}
    return _Rule(next(fitting[bits] for bits in fitting if bits_without_sign <= bits), "{} + 0")


def _float32(raw: float) -> str:
    """The fewest digits that give the same float."""
    exact = struct.pack("f", raw)
    candidates = (f"{raw:.{digits}g}" for digits in range(1, 10))
    in_range = (text for text in candidates if abs(float(text)) < 3.4028235677973366e38)
    return next(text for text in in_range if struct.pack("f", float(text)) == exact)


def _time(raw: bytes) -> str:
    text = raw.decode()
    return text.rstrip("0").rstrip(".") if "." in text else text


def _moment(raw: bytes) -> str | None:
    try:
        date.fromisoformat(raw[:10].decode())
    except ValueError:
        return None
    return _time(raw)


def _instant(raw: bytes) -> str | None:
    return text + "+00" if (text := _moment(raw)) else None


_RULES = {
    **dict.fromkeys(_TEXTS, _Rule("text", "CONVERT({} USING utf8mb4)")),
    "year": _integer(15),
    # MySQL drops digits when it casts a double with many to a string.
    "float": _Rule("real", "CAST({} AS DOUBLE)", _float32, fetch="{}"),
    "double": _Rule("double precision", "CAST({} AS DOUBLE)", repr, fetch="{}"),
    "date": _Rule("date", render=_moment),
    "datetime": _Rule("timestamp without time zone", render=_moment),
    "timestamp": _Rule("timestamp with time zone", render=_instant),
    "time": _Rule("interval", render=_time),
    "json": _Rule("json"),
    "uuid": _Rule("uuid", "CAST({} AS CHAR)"),
}
_BYTES = _Rule("bytea", render=lambda raw: f"\\x{raw.hex()}")


def _rule(declared: str) -> _Rule:
    kind = re.findall(r"\w+", declared)[0]
    sizes = re.findall(r"\d+", declared)
    if kind in _INTEGER_BITS:
        return _integer(_INTEGER_BITS[kind] - ("unsigned" not in declared))
    if kind == "bit":
        return _integer(int(sizes[0]))
    if kind == "decimal":
        numeric = f"numeric({sizes[0]},{sizes[1]})"
        return _Rule(numeric, render=lambda raw: format(Decimal(raw.decode()), "f"))
    return _RULES.get(kind, _BYTES)


def _relation(database: MySqlDatabase, schema: str, name: str) -> str:
    return quote_name(database.name if schema == "public" else schema, name)


def _columns(database: MySqlDatabase, relation: str) -> list[tuple[str, _Rule, bool]]:
    """Each column's name and rule, and whether it may be NULL."""
    listed = database.query(f"SHOW COLUMNS FROM {relation}")
    return [(name, _rule(declared), nulls == "YES") for name, declared, nulls, *_ in listed]


def table_names(database: MySqlDatabase) -> list[tuple[str, str]]:
    return [("public", name) for name in database.column(_TABLES)]


def describe(database: MySqlDatabase, schema: str, name: str) -> Table:
    relation = _relation(database, schema, name)
    columns = _columns(database, relation)
    required = {column for column, _, nullable in columns if not nullable}
    unique: dict[str, list[str]] = {}
    for _, repeats, index, _, column, *_ in database.query(f"SHOW INDEX FROM {relation}"):
        if not repeats:
            unique.setdefault(index, []).append(column)
    usable = (parts for parts in unique.values() if required.issuperset(parts))
    key = unique.get("PRIMARY") or next(usable, None) or []
    described = tuple(Column(column, rule.type, rule.type) for column, rule, _ in columns)
    return Table(schema, name, described, tuple(key))


def read_rows(database: MySqlDatabase, table: Table) -> Iterator[TextRow]:
    relation = _relation(database, table.schema, table.name)
    by_name = {name: rule for name, rule, _ in _columns(database, relation)}
    rules = [by_name[column.name] for column in table.columns]
    selected = ", ".join(
        rule.fetch.format(rule.select.format(quote_name(column.name)))
        for rule, column in zip(rules, table.columns)
    )
    with database.session() as session, SSCursor(session.connection) as cursor:
        cursor.execute(f"SELECT {selected} FROM {relation}")
        for row in cursor.fetchall_unbuffered():
            yield [None if raw is None else rule.render(raw) for rule, raw in zip(rules, row)]
