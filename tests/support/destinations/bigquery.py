"""BigQuery: each table is read through its view, with NaN and far dates substituted."""

import base64
import json
import re
from abc import abstractmethod
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Iterator, Sequence

from support.bigquery.errors import Json
from support.bigquery.remote import Remote
from support.bigquery.server import StandIn
from support.destinations.base import INTEGERS, Converter, DatabaseDestination, float32
from support.destinations.clickhouse import clamped_moment, trimmed_decimal
from support.tables import Column, Table

OWN_FIELDS = {
    "_zb_op": "STRING",
    "_zb_lsn": "BIGNUMERIC",
    "_zb_deleted": "BOOLEAN",
    "_zb_synced_at": "TIMESTAMP",
}


def _decimal(text: str) -> Decimal | None:
    return Decimal(trimmed) if (trimmed := trimmed_decimal(text)) else None


# From the text in a reply.
_READERS: dict[str, Converter] = {
    "BOOLEAN": {"true": True, "false": False}.__getitem__,
    "INTEGER": int,
    "FLOAT": float,
    "NUMERIC": _decimal,
    "BIGNUMERIC": _decimal,
    "DATE": date.fromisoformat,
    "TIME": time.fromisoformat,
    "DATETIME": datetime.fromisoformat,
    "TIMESTAMP": lambda text: datetime(1970, 1, 1) + timedelta(microseconds=int(text)),
    "BYTES": base64.b64decode,
    "STRING": str,
}

_RULES: dict[str, tuple[str, Converter]] = {
    "boolean": ("BOOLEAN", "t".__eq__),
    **dict.fromkeys(INTEGERS, ("INTEGER", int)),
    "real": ("FLOAT", float32),
    "double precision": ("FLOAT", float),
    "date": ("DATE", lambda text: clamped_moment(text).date()),
    "time without time zone": (
        "TIME",
        lambda text: time.max if text == "24:00:00" else time.fromisoformat(text),
    ),
    "timestamp without time zone": ("DATETIME", clamped_moment),
    "timestamp with time zone": ("TIMESTAMP", clamped_moment),
    "bytea": ("BYTES", lambda text: bytes.fromhex(text[2:])),
}


def _rule(column: Column) -> tuple[str, Converter]:
    if match := re.fullmatch(r"numeric\((\d+),(\d+)\)", column.base):
        whole, scale = int(match[1]) - int(match[2]), int(match[2])
        if 0 <= whole <= 38 and scale <= 38:
            return "NUMERIC" if whole <= 29 and scale <= 9 else "BIGNUMERIC", _decimal
    return _RULES.get(column.kind, ("STRING", str))


def column_name(name: str) -> str:
    name = re.sub(r"[^\x00-\x7f]", lambda match: f"u{ord(match[0]):04x}", name)
    name = re.sub(r"\W", "_", name)
    return f"x{name}" if re.match(r"\d|_(partition|table_|file_|change_type)", name, re.I) else name


class BigQueryDestination(DatabaseDestination):
    def __init__(self, dataset_path: str, address: str, prefix: str = "") -> None:
        super().__init__()
        self._dataset_path = dataset_path
        self._address = address
        self.prefix = prefix

    @property
    def address(self) -> str:
        return self._address

    @abstractmethod
    def describe(self, name: str) -> Json | None:
        """A table or view, as tables.get gives it."""

    @abstractmethod
    def answer(self, sql: str) -> tuple[list[Json], list[list[Any]]]:
        """The fields of a query's answer, and its rows as a reply has their values."""

    def table_name(self, schema: str, name: str) -> str:
        usual = f"{self.prefix}{self.source_schema(schema)}_{name}"
        return re.sub(r"[^\w\- \x80-\U0010ffff]", "_", usual)

    def relation(self, name: str, schema: str = "public") -> str:
        return f"`{self._dataset_path}.{self.table_name(schema, name)}`"

    def current(self, name: str, schema: str = "public") -> str:
        return self.relation(f"{name}_current", schema)

    def has(self, name: str, schema: str = "public") -> bool:
        return self.describe(self.table_name(schema, f"{name}_current")) is not None

    def data_tables(self) -> set[str]:
        """The logs, without their views."""
        names = self.tables()
        return names - {f"{name}_current" for name in names}

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        fields, rows = self.answer(sql)
        readers = [_READERS[field["type"]] for field in fields]
        return [
            tuple(None if text is None else read(text) for read, text in zip(readers, row))
            for row in rows
        ]

    def fields(self, name: str) -> dict[str, str]:
        """The type of each column of a table or view, by its name here."""
        described = self.describe(name)
        assert described, f"there is no {name}"
        return {field["name"]: field["type"] for field in described["schema"]["fields"]}

    def expected_types(self, table: Table) -> dict[str, str]:
        return {column_name(column.name): _rule(column)[0] for column in table.columns}

    def found_types(self, table: Table) -> dict[str, str]:
        return self.fields(self.table_name(table.schema, f"{table.name}_current"))

    def converter(self, column: Column) -> Converter:
        return _rule(column)[1]

    def rows(self, table: Table) -> Iterator[Sequence[object]]:
        names = ", ".join(f"`{column_name(column.name)}`" for column in table.columns)
        singles = [at for at, column in enumerate(table.columns) if column.kind == "real"]
        for found in self.query(f"SELECT {names} FROM {self.current(table.name, table.schema)}"):
            row = list(found)
            for at in singles:
                row[at] = None if row[at] is None else float32(row[at])
            yield row


class StandInDestination(BigQueryDestination):
    """Looks into the stand-in itself, so its calls and faults are the program's alone."""

    def __init__(self, stand_in: StandIn, folder: Path) -> None:
        self.stand_in, self.dataset = stand_in, stand_in.dataset
        self.key_path = folder / "key.json"
        self.key_path.write_text(json.dumps(stand_in.account.key_file()))
        place = f"{self.dataset.project}/{self.dataset.name}"
        address = f"bigquery://{place}?endpoint={stand_in.url}&key_file={self.key_path}"
        super().__init__(place.replace("/", "."), address)

    def describe(self, name: str) -> Json | None:
        with self.stand_in.lock:
            return self.dataset.tables[name].describe() if name in self.dataset.tables else None

    def answer(self, sql: str) -> tuple[list[Json], list[list[Any]]]:
        """Outside the lock, or a test that polls a long log would starve the program's inserts."""
        with self.stand_in.lock:
            prepared = self.dataset.prepare(sql)
        return self.dataset.query(prepared)

    def tables(self) -> set[str]:
        with self.stand_in.lock:
            return set(self.dataset.tables)


class RemoteDestination(BigQueryDestination):
    """Reads through the API, as anyone who may run jobs."""

    def __init__(self, remote: Remote, address: str, prefix: str) -> None:
        super().__init__(f"{remote.project}.{remote.name}", address, prefix)
        self.remote = remote

    def describe(self, name: str) -> Json | None:
        return self.remote.describe(name)

    def answer(self, sql: str) -> tuple[list[Json], list[list[Any]]]:
        return self.remote.query(sql)

    def tables(self) -> set[str]:
        """Those with its prefix."""
        _, listed = self.remote.call("GET", f"/datasets/{self.remote.name}/tables?maxResults=1000")
        names = (table["tableReference"]["tableId"] for table in listed.get("tables", []))
        return {name for name in names if name.startswith(self.prefix)}
