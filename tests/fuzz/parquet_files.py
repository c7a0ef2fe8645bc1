"""Writes small Parquet files into a folder, in each encoding. Runs in the Python of pyiceberg."""

import sys
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

COLUMNS = {
    "bool": pa.array([True, None, False, True]),
    "int": pa.array([1, 1, None, -(2**31)], pa.int32()),
    "long": pa.array([5, 6, 2**62, 7]),
    "float": pa.array([0.5, None, float("nan"), 0.5], pa.float32()),
    "double": pa.array([1e300, -0.0, 2.0, None]),
    "date": pa.array([date(2024, 2, 29)] * 4),
    "timestamp": pa.array([datetime(2024, 2, 29, 12)] * 4),
    "decimal": pa.array([Decimal("-1.25"), None, Decimal(10**17), 0], pa.decimal128(20, 2)),
    "uuid": pa.array([bytes(range(16))] * 4, pa.binary(16)),
    "text": pa.array(["apple", "applet", None, ""]),
}
STYLES = [
    *({"compression": name} for name in ("none", "snappy", "gzip", "zstd", "lz4")),
    {"use_dictionary": False, "row_group_size": 2},
    {"use_dictionary": False, "data_page_version": "2.0"},
]
ENCODINGS = {
    "DELTA_BINARY_PACKED": ["int", "long"],
    "BYTE_STREAM_SPLIT": ["float", "double", "long", "decimal"],
    "DELTA_BYTE_ARRAY": ["text", "uuid"],
    "DELTA_LENGTH_BYTE_ARRAY": ["text"],
}

files = [(list(COLUMNS)[i::3], style) for style in STYLES for i in range(3)]
files += [
    (names, {"use_dictionary": False, "column_encoding": e}) for e, names in ENCODINGS.items()
]
for number, (names, style) in enumerate(files):
    table = pa.table({name: COLUMNS[name] for name in names})
    options = {"compression": "none", "store_schema": False, "write_statistics": False} | style
    pq.write_table(table, f"{sys.argv[1]}/{number}.parquet", **options)
