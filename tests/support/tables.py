"""Describes and reads PostgreSQL tables, in the server's own output form."""

import re
import tempfile
from dataclasses import dataclass
from typing import Iterator

from support.postgres import Database, quote_name

_COLUMNS = """
SET search_path = pg_catalog;
WITH RECURSIVE chain AS (
    SELECT attnum, attname, format_type(atttypid, atttypmod) AS declared,
           atttypid AS type, atttypmod AS modifier
    FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attnum, attname, declared, typbasetype, typtypmod
    FROM chain JOIN pg_type ON oid = type WHERE typtype = 'd'
)
SELECT attname, declared, format_type(type, modifier)
FROM chain JOIN pg_type ON oid = type WHERE typtype <> 'd' ORDER BY attnum
"""

_KEY = """
SELECT attname
FROM pg_class c
JOIN pg_index ON indrelid = c.oid AND indimmediate
             AND CASE relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END
CROSS JOIN unnest(indkey::int2[]) WITH ORDINALITY AS k(number, place)
JOIN pg_attribute ON attrelid = c.oid AND attnum = number
WHERE c.oid = %s::regclass AND place <= indnkeyatts ORDER BY place
"""

_TABLES = """
SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p') AND NOT relispartition
  AND nspname !~ '^pg_' AND nspname <> 'information_schema'
ORDER BY 1, 2
"""

_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPED = {"0": "\0", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}

TextRow = list[str | None]


@dataclass(frozen=True)
class Column:
    name: str
    declared: str  # as format_type() prints it
    base: str  # the same, with domains resolved

    @property
    def kind(self) -> str:
        """The base type without length or precision."""
        return re.sub(r"\(.*?\)", "", self.base)


@dataclass(frozen=True)
class Table:
    schema: str
    name: str
    columns: tuple[Column, ...]
    key: tuple[str, ...]  # empty for a keyless table

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"


def table_names(database: Database) -> list[tuple[str, str]]:
    """Schema and name of every table outside the system's schemas, partitions aside."""
    return [(schema, name) for schema, name in database.query(_TABLES)]


def describe(database: Database, schema: str, name: str) -> Table:
    quoted = quote_name(schema, name)
    columns = tuple(Column(*row) for row in database.query(_COLUMNS, quoted))
    return Table(schema, name, columns, tuple(database.column(_KEY, quoted)))


def split_line(line: bytes) -> TextRow:
    """Decodes a line of tab-separated values, as PostgreSQL and ClickHouse both write them."""
    row: TextRow = []
    for field in line[:-1].decode(errors="surrogateescape").split("\t"):
        if "\\" not in field:
            row.append(field)
        elif field == "\\N":
            row.append(None)
        else:
            row.append(_ESCAPE.sub(lambda match: _ESCAPED.get(match[1], match[1]), field))
    return row


def read_rows(database: Database, table: Table) -> Iterator[TextRow]:
    relation = quote_name(table.schema, table.name)
    columns = ", ".join(quote_name(column.name) for column in table.columns)
    with database.session() as cursor, tempfile.TemporaryFile() as spool:
        cursor.execute("SET search_path = pg_catalog; SET row_security = off")
        # The rows of an inheritance child are its own; those of a partition are its root's.
        cursor.execute("SELECT relkind FROM pg_class WHERE oid = %s::regclass", [relation])
        only = "" if cursor.fetchone() == ("p",) else "ONLY"
        cursor.copy_expert(f"COPY (SELECT {columns} FROM {only} {relation}) TO STDOUT", spool)
        spool.seek(0)
        yield from map(split_line, spool)
