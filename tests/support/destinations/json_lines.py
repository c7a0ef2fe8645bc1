"""Standard output: one JSON object per change, replayed here the way a consumer would."""

import base64
import json
import math
from pathlib import Path
from typing import Any, Iterator, Sequence

from support.destinations.base import FLOATS, INTEGERS, Converter, Destination
from support.destinations.sqlite import with_full_offset
from support.tables import Column, Table

Change = dict[str, Any]


def _number(text: str) -> float | str:
    # JSON readers differ on -0, so adding zero drops its sign.
    return float(text) + 0.0 if math.isfinite(float(text)) else text


_CONVERTERS: dict[str, Converter] = {
    "boolean": lambda text: text == "t",
    **{kind: int for kind in INTEGERS},
    **{kind: _number for kind in FLOATS},
    "bytea": lambda text: base64.b64encode(bytes.fromhex(text[2:])).decode(),
    "timestamp with time zone": with_full_offset,
}


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


class JsonLinesDestination(Destination):
    def __init__(self) -> None:
        self.outputs: list[Path] = []  # the standard output of each run, oldest first

    @property
    def address(self) -> str:
        return "-"

    def changes(self) -> Iterator[Change]:
        for path in self.outputs:
            # A running or killed program may have left its last line unfinished.
            for line in path.read_bytes().split(b"\n")[:-1]:
                yield json.loads(line.decode(), parse_constant=_refuse_constant)

    def converter(self, column: Column) -> Converter:
        return _CONVERTERS.get(column.kind, str)

    def _changes_once(self, table: Table) -> Iterator[Change]:
        """Delivery is at least once, and a repeated change has the version it had before."""
        seen = set()
        for change in self.changes():
            mark = (change["op"], change["lsn"])
            if (change["schema"], change["table"]) == (
                self.source_schema(table.schema),
                table.name,
            ):
                if change["op"] == "snapshot" or mark not in seen:
                    seen.add(mark)
                    yield change

    def rows(self, table: Table) -> Iterator[Sequence[object]]:
        names = table.key or [column.name for column in table.columns]

        def identity(row: Change) -> str:
            return repr([row[name] for name in names])

        state: dict[str, list[Change]] = {}
        for change in self._changes_once(table):
            if change["op"] == "truncate":
                state.clear()
            if change["op"] in ("update", "delete"):
                del state.get(identity(change["before"] or change["after"]), [])[-1:]
            if change["after"] is not None:
                state.setdefault(identity(change["after"]), []).append(change["after"])
        for duplicates in state.values():
            for row in duplicates:
                yield [self._value(column, row[column.name]) for column in table.columns]

    @staticmethod
    def _value(column: Column, value: Any) -> object:
        is_number = column.kind in FLOATS and type(value) in (int, float)
        return float(value) + 0.0 if is_number else value
