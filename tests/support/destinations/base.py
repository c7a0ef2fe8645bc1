"""What the oracle and the tests need from any destination."""

import struct
from abc import ABC, abstractmethod
from typing import Any, Callable, Iterator, Sequence

from support.tables import Column, Table

Converter = Callable[[str], object]

INTEGERS = ("smallint", "integer", "bigint")
FLOATS = ("real", "double precision")


def float32(text: str) -> object:
    return struct.unpack("f", struct.pack("f", float(text)))[0]


class Destination(ABC):
    # What the source calls the schema that the tests know as "public": in MySQL, its database.
    default_schema = "public"

    def source_schema(self, schema: str) -> str:
        return self.default_schema if schema == "public" else schema

    @property
    @abstractmethod
    def address(self) -> str:
        """The address to give on the command line."""

    @abstractmethod
    def converter(self, column: Column) -> Converter:
        """Maps a source value, in PostgreSQL's output form, to the value that must be found."""

    @abstractmethod
    def rows(self, table: Table) -> Iterator[Sequence[object]]:
        """The current rows that stand for a source table, in the source's column order."""

    def shape_problem(self, table: Table) -> str | None:
        """What is wrong with the table's existence, columns or types, if anything is."""
        return None


class DatabaseDestination(Destination):
    """A destination that holds tables and answers SQL."""

    def __init__(self) -> None:
        # By "schema.table", the columns that the source has dropped and that must still be here.
        self.unfed: dict[str, list[str]] = {}

    @abstractmethod
    def table_name(self, schema: str, name: str) -> str:
        """What a source table is called here, unquoted."""

    @abstractmethod
    def relation(self, name: str, schema: str = "public") -> str:
        """The same as an SQL identifier."""

    @abstractmethod
    def tables(self) -> set[str]:
        """The name of every table here, the program's own included."""

    @abstractmethod
    def query(self, sql: str) -> list[tuple[Any, ...]]:
        """Runs and commits one statement, and returns its rows if it has any."""

    @abstractmethod
    def expected_types(self, table: Table) -> dict[str, str]:
        """The type that each column must have."""

    @abstractmethod
    def found_types(self, table: Table) -> dict[str, str]:
        """The type that each column has."""

    def current(self, name: str, schema: str = "public") -> str:
        """What to put after FROM to read the current state of a source table."""
        return self.relation(name, schema)

    def has(self, name: str, schema: str = "public") -> bool:
        return self.table_name(schema, name) in self.tables()

    def data_tables(self) -> set[str]:
        """Every table but the two for bookkeeping, so a leftover staging table shows."""
        return {
            name for name in self.tables() if not name.endswith(("_zb_pipelines", "_zb_tables"))
        }

    def shape_problem(self, table: Table) -> str | None:
        if not self.has(table.name, table.schema):
            return "the table is missing"
        expected, found = self.expected_types(table), self.found_types(table)
        expected |= {name: found.get(name, "any type") for name in self.unfed.get(str(table), [])}
        wrong = [
            f"column {name}: expected {expected.get(name)}, found {found.get(name)}"
            for name in expected | found
            if expected.get(name) != found.get(name)
        ]
        return "; ".join(wrong) or None
