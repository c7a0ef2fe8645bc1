"""Reads and writes Iceberg tables with pyiceberg, for a test that runs in another Python.

Each request is a pickled (function, arguments) on stdin. A table is given by its folder, or by
its catalog's settings and its name.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import traceback
import uuid
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable

Place = str | tuple[dict[str, str], str]


def _load(place: Place) -> Any:
    if isinstance(place, str):
        return StaticTable.from_metadata(place)
    return RestCatalog("rest", **place[0]).load_table(place[1])


def _scratch_catalog(warehouse: str, scratch: str) -> Any:
    catalog = SqlCatalog("c", uri=f"sqlite:///{scratch}/c.db", warehouse=f"file://{warehouse}")
    catalog.create_namespace("n")
    return catalog


def _install(table: Any, folder: str, version: int) -> None:
    """Makes the table's metadata the folder's next version, as a writer without a catalog would."""
    place = Path(folder, "metadata")
    os.link(table.metadata_location.removeprefix("file://"), place / f"v{version}.metadata.json")
    (place / "hint").write_text(str(version))
    (place / "hint").rename(place / "version-hint.text")
    for path in place.glob("0*.metadata.json"):
        path.unlink()


@contextmanager
def _editing(place: Place) -> Iterator[Any]:
    if not isinstance(place, str):
        yield _load(place)
        return
    version = int(Path(place, "metadata", "version-hint.text").read_text())
    with tempfile.TemporaryDirectory() as scratch:
        catalog = _scratch_catalog(scratch, scratch)
        catalog.register_table("n.t", f"file://{place}/metadata/v{version}.metadata.json")
        yield catalog.load_table("n.t")
        _install(catalog.load_table("n.t"), place, version + 1)


def _plain(column: Any) -> list[Any]:
    """Dates and times as numbers, since Python's own types hold fewer years."""
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.int32() if pa.types.is_date(column.type) else pa.int64())
    return list(column.to_pylist())


def scan(place: Place, names: list[str], condition: str, snapshot: int | None) -> list[Any]:
    found = _load(place).scan(condition, tuple(names), snapshot_id=snapshot).to_arrow()
    return list(zip(*(_plain(found[name]) for name in names)))


def metadata(place: Place) -> str:
    return str(_load(place).metadata.model_dump_json())


def tables(settings: dict[str, str], namespace: str) -> list[str]:
    catalog = RestCatalog("rest", **settings)
    if (namespace,) not in catalog.list_namespaces():
        return []
    return [name for _, name in catalog.list_tables(namespace)]


def files(place: Place, of_all_snapshots: bool = False) -> dict[str, str]:
    """The kind of each file that the snapshots need, all of which must exist."""
    table = _load(place)
    found = {}
    for snapshot in table.snapshots() if of_all_snapshots else [table.current_snapshot()]:
        found[snapshot.manifest_list] = "list"
        for manifest in snapshot.manifests(table.io):
            if manifest.manifest_path not in found:
                found[manifest.manifest_path] = "manifest"
                for entry in manifest.fetch_manifest_entry(table.io):
                    found[entry.data_file.file_path] = entry.data_file.content.name.lower()
    if missing := [path for path in found if not table.io.new_input(path).exists()]:
        raise FileNotFoundError(missing)
    return found


def planned_files(place: Place, condition: str) -> int:
    return len(list(_load(place).scan(condition).plan_files()))


def statistics(place: Place) -> list[Any]:
    return list(_load(place).inspect.data_files()["readable_metrics"].to_pylist())


def footer(path: str) -> tuple[dict[str, Any], dict[str, int]]:
    file = pq.ParquetFile(path.removeprefix("file://"))
    ids = {field.name: int(field.metadata[b"PARQUET:field_id"]) for field in file.schema_arrow}
    return file.metadata.to_dict(), ids


def compact(place: Place, options: dict[str, Any] | None = None) -> None:
    """Rewrites all rows in the opposite order; with options, into a file that pyarrow makes."""
    with _editing(place) as table, table.transaction() as change:
        rows = table.scan().to_arrow()
        rows = rows.take(list(reversed(range(len(rows)))))
        if options is None:
            change.overwrite(rows)
            return
        path = f"{table.location()}/data/{uuid.uuid4()}.parquet"
        with table.io.new_output(path).create() as out:
            pq.write_table(rows, out, **options)
        change.delete("true")
        change.add_files([path])


def append(place: Place, rows: list[dict[str, Any]]) -> None:
    with _editing(place) as table:
        table.append(pa.Table.from_pylist(rows, table.schema().as_arrow()))


def delete(place: Place, condition: str) -> None:
    with _editing(place) as table:
        table.delete(condition)


def point(place: Place, tag: str | None, snapshot: int) -> None:
    """Sets a tag, or with none rolls the table back."""
    with _editing(place) as table, table.manage_snapshots() as change:
        if tag is None:
            change.rollback_to_snapshot(snapshot)
        else:
            change.create_tag(snapshot, tag)


def create(folder: str, columns: dict[str, str], partition_by: str | None = None) -> None:
    schema = pa.schema({name: pa.type_for_alias(kind) for name, kind in columns.items()})
    with tempfile.TemporaryDirectory() as scratch:
        table = _scratch_catalog(scratch, scratch).create_table("n.t", schema, f"file://{folder}")
        if partition_by:
            table.update_spec().add_identity(partition_by).commit()
        _install(table, folder, 1)


def append_csv(command: list[str], folder: str) -> None:
    """The benchmark's peer: the orders that the command prints, into a new table."""
    types = {"id": pa.int64(), "customer_id": pa.int32(), "status": pa.string()}
    types |= {"amount": pa.decimal128(12, 2), "placed_at": pa.timestamp("us", "UTC")}
    types |= {"paid": pa.bool_(), "score": pa.float64(), "note": pa.string()}
    options = pyarrow.csv.ConvertOptions(column_types=types, true_values=["t"], false_values=["f"])
    with tempfile.TemporaryDirectory() as scratch:
        with subprocess.Popen(command, stdout=subprocess.PIPE) as copy:
            rows = pyarrow.csv.read_csv(copy.stdout, convert_options=options)
        catalog = _scratch_catalog(scratch, scratch)
        table = catalog.create_table("n.t", rows.schema, f"file://{folder}")
        table.append(rows)
        _install(table, folder, 1)


def main() -> None:
    while sys.stdin.buffer.peek():  # type: ignore[attr-defined]
        name, arguments = pickle.load(sys.stdin.buffer)
        try:
            answer = True, globals()[name](*arguments)
        except Exception:
            answer = False, traceback.format_exc()
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
