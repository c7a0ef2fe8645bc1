"""The copy to a local Iceberg table, against `COPY` read by pyarrow and appended by pyiceberg."""

import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, Iterator

from bench import workload
from bench.rig import Rig
from bench.speed import Case, Pair, Side
from support.destinations.iceberg import IcebergDestination
from support.memory import peak_mib_of_once
from support.postgres import Database
from support.pyiceberg import PyIceberg

LIMIT_MIB = 192
SIZE_LIMIT = 1.3


@contextmanager
def _lake(rig: Rig, pyiceberg: PyIceberg) -> Iterator[IcebergDestination]:
    with tempfile.TemporaryDirectory(dir=rig.clickhouse_server.folder) as folder:
        lake = IcebergDestination(pyiceberg, Path(folder))
        lake.clickhouse = rig.clickhouse_server
        yield lake


def _peer(source: Database, lake: IcebergDestination) -> Callable[[], object]:
    """Its Python has started and has written a table before, so neither is timed."""

    def append(name: str, query: str) -> None:
        psql = [str(source.server.programs / "psql"), source.address, "-XqAc"]
        command = [*psql, f"COPY {query} TO STDOUT (FORMAT csv, HEADER)"]
        lake.pyiceberg("append_csv", command, lake.place(name))

    append("first", "(SELECT * FROM orders WHERE id < 10)")
    return lambda: append("orders", "orders")


@contextmanager
def copy(rig: Rig, rows: int) -> Iterator[Pair]:
    with workload.orders(rig.source_server, rows) as source, PyIceberg() as pyiceberg:
        with _lake(rig, pyiceberg) as ours, _lake(rig, pyiceberg) as theirs:
            with rig.pipeline(source, ours) as pipeline:
                yield (
                    Side(pipeline.once, lambda: workload.check_equal(source, ours)),
                    Side(_peer(source, theirs), lambda: workload.check_equal(source, theirs)),
                )


def _size(lake: IcebergDestination) -> int:
    return sum(path.stat().st_size for path in Path(lake.place("orders")).rglob("*.parquet"))


def footprint(rig: Rig, rows: int) -> tuple[float, float, float]:
    """Our files' size over the peer's, and the peaks in MiB of the copy and of a backlog."""
    with workload.orders(rig.source_server, rows) as source, PyIceberg() as pyiceberg:
        with _lake(rig, pyiceberg) as ours, _lake(rig, pyiceberg) as theirs:
            with rig.pipeline(source, ours) as pipeline:
                copied = peak_mib_of_once(pipeline)
                _peer(source, theirs)()
                ratio = _size(ours) / _size(theirs)
                workload.churn(source, rows)
                drained = peak_mib_of_once(pipeline)
                workload.check_equal(source, ours)
    return ratio, copied, drained


CASES = {"copy-iceberg": Case("Copy to Iceberg", "pyarrow and pyiceberg", 1.5, copy)}
