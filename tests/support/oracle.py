"""Compares a destination with its source, as multisets of values.

It shares nothing with the engine: the source is read as text, mapped by the documented
type rules, and compared by repr(), which tells 1 from 1.0 and "1", and equates NaN with itself.
"""

from collections import Counter
from types import ModuleType
from typing import Iterable, Iterator, Sequence

from support import mysql_tables, tables
from support.destinations.base import Destination
from support.mysql import MySqlDatabase
from support.postgres import Database, shared_sessions
from support.tables import Table

Row = Sequence[object]
Source = Database | MySqlDatabase


def _reader(source: Source) -> ModuleType:
    return mysql_tables if isinstance(source, MySqlDatabase) else tables


def expected_rows(source: Source, destination: Destination, table: Table) -> Iterator[Row]:
    converters = [destination.converter(column) for column in table.columns]
    for row in _reader(source).read_rows(source, table):
        yield [None if text is None else convert(text) for convert, text in zip(converters, row)]


def _digest(rows: Iterable[Row]) -> int:
    """Depends on how often each row occurs but not on order, and holds no row in memory."""
    return sum(hash(repr(row)) for row in rows)


def _explain(table: Table, expected: Iterable[Row], found: Iterable[Row]) -> str:
    wanted, held = (Counter(tuple(map(repr, row)) for row in rows) for rows in (expected, found))
    missing, extra = wanted - held, held - wanted
    lines = [f"{missing.total()} of {wanted.total()} rows missing, {extra.total()} unexpected"]
    unmatched = {row[0]: row for row in extra}
    for row in sorted(missing)[:5]:
        if similar := unmatched.pop(row[0], None):
            lines += [
                f"  row {row[0]:.40}, column {column.name}: expected {want:.200}, found {got:.200}"
                for column, want, got in zip(table.columns, row, similar)
                if want != got
            ]
        else:
            lines.append(f"  missing: {', '.join(row):.300}")
    if not missing or len(unmatched) == len(extra):
        lines += [f"  unexpected: {', '.join(row):.300}" for row in sorted(unmatched.values())[:5]]
    return "\n".join(lines)


def difference(source: Source, destination: Destination, table: Table) -> str | None:
    if problem := destination.shape_problem(table):
        return problem
    if _digest(expected_rows(source, destination, table)) == _digest(destination.rows(table)):
        return None
    return _explain(table, expected_rows(source, destination, table), destination.rows(table))


@shared_sessions()
def differences(source: Source, destination: Destination, *names: str) -> list[str]:
    """One entry per table that differs, of those named ("t" or "schema.t") or else of all."""
    chosen = _reader(source).table_names(source)
    if names:
        parts = (name.rpartition(".") for name in names)
        chosen = [(schema or "public", name) for schema, _, name in parts]
    if not chosen:
        raise ValueError("the source has no table to compare")
    described = [_reader(source).describe(source, schema, name) for schema, name in chosen]
    return [
        f"{table}: {found}"
        for table in described
        if (found := difference(source, destination, table))
    ]


def assert_mirrored(source: Source, destination: Destination, *names: str) -> None:
    if found := differences(source, destination, *names):
        raise AssertionError("the destination differs from the source\n" + "\n".join(found))
