"""One table or view: what its definition may be, and what rows it takes."""

import re
import secrets
import unicodedata
from dataclasses import dataclass, field
from typing import Any, Callable

from support.bigquery.engine import Relation
from support.bigquery.errors import Json, invalid
from support.bigquery.values import CODECS, LEGACY_NAMES

_BANNED = re.compile(
    "_TABLE_|_FILE_|_PARTITION|_ROW_TIMESTAMP|__ROOT__|_COLIDENTIFIER"
    "|_CHANGE_SEQUENCE_NUMBER|_CHANGE_TYPE|_CHANGE_TIMESTAMP",
    re.IGNORECASE,
)
_UNCLUSTERABLE = ("FLOAT", "BYTES", "TIME")


def check_id(name: str) -> None:
    categories = map(unicodedata.category, name)
    allowed = all(kind[0] in "LMN" or kind in ("Pc", "Pd", "Zs") for kind in categories)
    if not allowed or not 0 < len(name.encode()) <= 1024:
        raise invalid(f'Invalid table ID "{name}".')


def checked_fields(fields: list[Json], collation: str) -> list[Json]:
    """As the service describes them."""
    described: dict[str, Json] = {}
    for given in fields:
        name, type_name = given.get("name", ""), given.get("type", "")
        type_name = LEGACY_NAMES.get(type_name, type_name)
        if not re.fullmatch(r"[A-Za-z_]\w{0,299}", name, re.ASCII) or _BANNED.match(name):
            raise invalid(f'Invalid field name "{name}".')
        if name.lower() in described:
            raise invalid(f"Field {name} already exists in schema")
        if type_name not in CODECS or given.get("mode", "NULLABLE") not in ("NULLABLE", "REQUIRED"):
            raise invalid(f"The stand-in has no such type or mode: {given}")
        inherited = {"collation": collation} if collation and type_name == "STRING" else {}
        described[name.lower()] = inherited | given | {"type": type_name}
    if not 0 < len(described) <= 10_000:
        raise invalid("A table must have from 1 to 10,000 fields")
    return list(described.values())


def check_growth(old: list[Json], new: list[Json]) -> None:
    for index, was in enumerate(old):
        now = new[index] if index < len(new) else {}
        if (now.get("name"), now.get("type")) != (was["name"], was["type"]):
            raise invalid(f"Provided Schema does not match: {was['name']} is missing or changed")
    if any(now.get("mode") == "REQUIRED" and now not in old for now in new):
        raise invalid("Provided Schema does not match: cannot add required fields")


def check_settings(resource: Json, fields: list[Json]) -> None:
    types = {each["name"]: each["type"] for each in fields}
    clustering = resource.get("clustering", {"fields": None})["fields"]
    if clustering is not None and not 0 < len(clustering) <= 4:
        raise invalid("Clustering takes from 1 to 4 fields")
    for name in clustering or ():
        if name not in types or types[name] in _UNCLUSTERABLE:
            raise invalid(f"Field {name} cannot be used for clustering")
        if any(each["name"] == name and each.get("collation") for each in fields):
            raise invalid("You can't set non-empty collation on a clustering field")
    for name, value in resource.get("labels", {}).items():
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,62} [a-z0-9_-]{0,63}", f"{name} {value}"):
            raise invalid(f"Invalid label {name}")


def _store(described: Json) -> Callable[[Any], Any]:
    store = CODECS[described["type"]].store
    if "maxLength" not in described:
        return store

    def bounded(value: Any) -> Any:
        if len(kept := store(value)) > int(described["maxLength"]):
            raise ValueError(f"has maximum length {described['maxLength']}")
        return kept

    return bounded


@dataclass
class Table:
    resource: Json  # without the schema and what the service computes
    relation: Relation
    etag: str = ""
    updates: list[float] = field(default_factory=list)  # their moments
    row_count: int = 0
    stored_count: int = 0  # the first so many have left the streaming buffer

    # For so many more requests, the streaming side knows only so many fields, or else no table.
    stale_requests: int = 0
    stale_width: int = 0
    # So many more requests are accepted, and their rows lost.
    lost_requests: int = 0

    @property
    def is_view(self) -> bool:
        return "view" in self.resource

    def touch(self) -> None:
        self.etag = f"{secrets.token_urlsafe(16)}=="

    def describe(self) -> Json:
        """Streamed rows are not counted until much later."""
        described = self.resource | {"kind": "bigquery#table", "etag": self.etag}
        described["numRows"] = str(self.stored_count)
        described["type"] = "VIEW" if self.is_view else "TABLE"
        described["schema"] = {"fields": self.relation.fields}
        if buffered := self.row_count - self.stored_count:
            described["streamingBuffer"] = {"estimatedRows": str(buffered)}
        return described

    def convert(self, rows: list[Json], width: int) -> tuple[list[list[Any]], dict[int, Json]]:
        """The rows as they are kept, and by its index the error of each that is invalid."""
        fields = self.relation.fields
        known = {each["name"].lower(): (at, _store(each)) for at, each in enumerate(fields[:width])}
        required = [at for at, each in enumerate(fields) if each.get("mode") == "REQUIRED"]
        converted, errors = [], {}
        for index, row in enumerate(rows):
            kept: list[Any] = [None] * len(fields)
            name = problem = ""
            try:
                for name, value in row.get("json", {}).items():
                    at, store = known[name.lower()]
                    kept[at] = None if value is None else store(value)
            except KeyError:
                problem = f"no such field: {name}."
            except (ValueError, TypeError) as error:
                problem = f"Cannot convert value for {name}: {error}"
            for at in required:
                if kept[at] is None and not problem:
                    name, problem = fields[at]["name"], "Missing required field."
            if problem:
                errors[index] = {"reason": "invalid", "location": name.lower(), "message": problem}
            converted.append(kept)
        return converted, errors
