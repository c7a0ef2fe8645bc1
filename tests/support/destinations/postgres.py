"""PostgreSQL: the same names, types and values as the source."""

from typing import Any, Iterator, Sequence

from support.destinations.base import Converter, DatabaseDestination, float32
from support.postgres import Database, quote_name
from support.tables import Column, Table, describe, read_rows, table_names

# Compared by value, since each server has its own way to print one.
_FLOATS: dict[str, Converter] = {"real": float32, "double precision": float}


class PostgresDestination(DatabaseDestination):
    def __init__(self, database: Database) -> None:
        super().__init__()
        self.database = database
        self.server = database.server

    @property
    def address(self) -> str:
        return self.database.address

    def table_name(self, schema: str, name: str) -> str:
        return f"{schema}.{name}"

    def relation(self, name: str, schema: str = "public") -> str:
        return quote_name(schema, name)

    def tables(self) -> set[str]:
        return {self.table_name(schema, name) for schema, name in table_names(self.database)}

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        with self.database.session() as cursor:
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def expected_types(self, table: Table) -> dict[str, str]:
        return {column.name: column.declared for column in table.columns}

    def found_types(self, table: Table) -> dict[str, str]:
        return self.expected_types(describe(self.database, table.schema, table.name))

    def converter(self, column: Column) -> Converter:
        return _FLOATS.get(column.kind, lambda text: text.replace("\0", "\ufffd"))

    def rows(self, table: Table) -> Iterator[Sequence[object]]:
        converters = [self.converter(column) for column in table.columns]
        for row in read_rows(self.database, table):
            yield [
                None if text is None else convert(text) for convert, text in zip(converters, row)
            ]
