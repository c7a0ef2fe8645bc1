"""The checks that other tests rely on can pass, and can fail. The program plays no part here."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from kit import type_samples as samples
from kit import workloads
from support.oracle import assert_mirrored, differences
from support.paths import ROOT
from support.program import Program
from support.server import new_password
from support.waiting import wait_until

pytestmark = pytest.mark.unsanitized


def test_the_oracle_agrees_with_a_built_in_subscription(source, postgres, rng):
    chosen = samples.with_arrays(samples.COMMON | samples.OTHER_BUILT_IN | samples.USER)
    tables = f"CREATE TABLE typed (id int PRIMARY KEY, {samples.columns(chosen)})"
    for database in (source, postgres.database):
        database.execute(samples.USER_DEFINITIONS, tables, workloads.MIXED_TABLES)
    source.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    postgres.database.execute(
        f"CREATE SUBSCRIPTION peer CONNECTION '{source.address}' PUBLICATION everything"
        " WITH (copy_data = false)"
    )
    try:
        source.execute(f"INSERT INTO typed {samples.rows(chosen)}")
        with workloads.random_writers(source, rng, workloads.MIXED_STATEMENTS):
            pass
        wait_until(lambda: not differences(source, postgres), "the subscription to catch up")
    finally:
        postgres.database.execute("DROP SUBSCRIPTION peer")

    postgres.query("UPDATE typed SET numeric = 1.1 WHERE numeric::text = '1.10'")
    postgres.query("INSERT INTO bag SELECT * FROM bag LIMIT 1")
    bag, typed = differences(source, postgres)
    assert "1 unexpected" in bag
    assert "column numeric: expected '1.10', found '1.1'" in typed


@pytest.fixture
def one_row(source):
    source.execute(
        r"""CREATE TABLE t (id int PRIMARY KEY, ok bool, f float4, p numeric(5,2), b bytea,
                            at timestamptz, d date, s text);
            INSERT INTO t VALUES (1, true, 0.1, 1.5, '\x00ff', '2024-01-02 03:04:05.5+01',
                                  'infinity', E'a\t\\N''')"""
    )


def test_the_oracle_on_a_sqlite_table_filled_by_hand(source, sqlite, one_row):
    assert differences(source, sqlite) == ["public.t: the table is missing"]
    sqlite.query(
        "CREATE TABLE t (id INTEGER, ok INTEGER, f REAL, p TEXT, b BLOB, at TEXT, d TEXT, s TEXT)"
    )
    fill = (
        "INSERT INTO t VALUES (1, 1, 0.1, '1.50', x'00ff', '2024-01-02 02:04:05.5+00:00',"
        " 'infinity', 'a\t\\N''')"
    )
    for damage in ("f = 0.10000000149", "p = '1.5'", "s = CAST(s AS BLOB)", "ok = NULL"):
        sqlite.query("DELETE FROM t")
        sqlite.query(fill)
        assert_mirrored(source, sqlite)
        sqlite.query(f"UPDATE t SET {damage}")
        with pytest.raises(AssertionError, match=f"column {damage.split()[0]}:"):
            assert_mirrored(source, sqlite)


def test_the_oracle_on_a_clickhouse_table_filled_by_hand(source, clickhouse, one_row):
    clickhouse.query(
        """CREATE TABLE public_t (
               id Int32, ok Bool NULL, f Float32 NULL, p Decimal(5, 2) NULL, b String NULL,
               at DateTime64(6, 'UTC') NULL, d Date32 NULL, s String NULL,
               _zb_op LowCardinality(String), _zb_lsn UInt128, _zb_deleted UInt8,
               _zb_synced_at DateTime64(6, 'UTC')
           ) ENGINE = ReplacingMergeTree(_zb_lsn) ORDER BY id"""
    )

    def insert(version, fraction="5", deleted=0):
        clickhouse.query(
            rf"""INSERT INTO public_t VALUES (1, true, 0.1, 1.5, '\0\xff',
                 '2024-01-02 02:04:05.{fraction}', '2299-12-31', 'a\t\\N\'',
                 'insert', {version}, {deleted}, now())"""
        )
        return "".join(differences(source, clickhouse))

    assert insert(1) == ""
    assert "column at:" in insert(2, fraction="500001")
    assert "1 of 1 rows missing" in insert(3, deleted=1)
    assert insert(4) == ""
    clickhouse.query("ALTER TABLE public_t MODIFY COLUMN f Nullable(Float64)")
    assert "column f: expected Nullable(Float32)" in insert(5)


def test_the_oracle_on_json_lines_written_by_hand(source, json_lines, one_row, tmp_path):
    row = {"id": 1, "ok": True, "f": 0.1, "p": "1.50", "b": "AP8=", "d": "infinity"}
    row |= {"at": "2024-01-02 02:04:05.5+00:00", "s": "a\t\\N'"}

    def emit(op, lsn, after):
        change = {"op": op, "schema": "public", "table": "t", "lsn": lsn, "before": None}
        json_lines.outputs.append(tmp_path / str(len(json_lines.outputs)))
        json_lines.outputs[-1].write_text(json.dumps(change | {"after": after}) + "\n")
        return "".join(differences(source, json_lines))

    assert emit("insert", "1", row) == emit("insert", "1", row) == ""
    assert "column ok:" in emit("update", "2", row | {"ok": 1})
    assert "1 of 1 rows missing" in emit("truncate", "3", None)


FAULTY_PROGRAM = """
#include <limits.h>
#include <unistd.h>
int main(int argc, char **argv) {
    volatile int sum = INT_MAX;
    sum += argc;
    pause();
}
"""


def test_a_sanitizer_report_from_a_killed_process_is_found(tmp_path):
    binary = tmp_path / "faulty"
    command = ["cc", "-fsanitize=undefined", "-x", "c", "-", "-o", binary]
    subprocess.run(command, input=FAULTY_PROGRAM, text=True, check=True)
    with Program(binary, tmp_path) as program:
        run = program.start()
        run.wait_for(lambda: "overflow" in run.stderr, "the report")
        run.kill()
    [found] = program.misconduct()
    assert "sanitizer" in found


def test_a_printed_password_is_found(tmp_path):
    with Program(Path("/bin/echo"), tmp_path) as program:
        program.run("harmless")
        assert program.misconduct() == []
        program.run(new_password())
    [found] = program.misconduct()
    assert "password" in found


@pytest.mark.parametrize(
    "includer, included, allowed",
    [
        ("engine/run.c", "sink/sql/sql.h", True),
        ("sink/sql/apply.c", "sink/sql/sql.h", True),
        ("base/log.c", "data/batch.h", False),
        ("sink/json/json.c", "sink/sql/sql.h", False),
        ("sink/json/json.c", "../../source/pg/pg.h", False),
    ],
)
def test_the_layer_check(tmp_path, includer, included, allowed):
    header = tmp_path / included.removeprefix("../../")
    for path, text in [(header, ""), (tmp_path / includer, f'#include "{included}"\n')]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    command = [sys.executable, ROOT / "tools" / "check_layers.py", tmp_path]
    assert subprocess.run(command, capture_output=True).returncode == (0 if allowed else 1)
