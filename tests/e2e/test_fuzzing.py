"""Gives each target of tests/fuzz its first inputs, most of them from real servers, and runs it."""

import gzip
import json
import os
import re
import shutil
import struct
import subprocess
import zlib
from contextlib import suppress

import pytest

from kit.manual import PAGES, code_blocks
from support.paths import ROOT, fetched_server

pytestmark = [pytest.mark.fault_points, pytest.mark.sanitized]

SEPARATOR = b"<|>"


@pytest.fixture
def fuzz(request, tmp_path):
    """fuzz(target, good, others) expects the good inputs to be accepted, and none to do harm."""
    config = request.config
    folder = config.getoption("binary").resolve().parent
    seconds = config.getoption("fuzz_seconds")

    def run(target, good, others=(), runs=2000):
        corpus = (folder / "corpus" if seconds else tmp_path) / target
        corpus.mkdir(parents=True, exist_ok=True)
        found = [path.read_bytes() for path in sorted(ROOT.glob(f"tests/fuzz/found/{target}-*"))]
        assert good
        for name, inputs in (("good", good), ("other", [*others, *found])):
            for number, each in enumerate(inputs):
                each = each.encode() if isinstance(each, str) else each
                (corpus / f"{name}{number}").write_bytes(each)
        command = [folder / "fuzzer", f"--target={target}", f"-seed={config.getoption('seed')}"]
        command += [f"-exact_artifact_path={folder / target}-failure"]
        command += [f"-max_total_time={seconds}" if seconds else f"-runs={runs}"]
        command += ["-timeout=20", "-rss_limit_mb=2048", "-malloc_limit_mb=1100", corpus]
        env = {"PATH": os.environ["PATH"], "ASAN_OPTIONS": "handle_abort=1"}
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=env)
        print(done.stderr[-6000:] if done.returncode else done.stderr.splitlines()[-2:])
        assert done.returncode == 0, f"the input is in {folder / target}-failure"

    return run


@pytest.fixture
def kinds(source):
    source.execute(
        "CREATE TABLE t (c0 bool, c1 int2, c2 int4 PRIMARY KEY, c3 int8, c4 float4, c5 float8,"
        " c6 date, c7 time, c8 timestamp, c9 timestamptz, c10 numeric, c11 uuid, c12 bytea,"
        " c13 text, c14 json, c15 jsonb, c16 interval); CREATE PUBLICATION p FOR TABLE t"
    )
    return (
        "INSERT INTO t VALUES (true, 1, 1, 1, 0.5, 'NaN', '2024-02-29', '24:00', '0044-03-15 BC',"
        " 'infinity', -12345.678, gen_random_uuid(), '\\x00ff', 'Zoë', '[1]', '{\"a\": 1}',"
        " '1 day');"
        " INSERT INTO t (c2, c10) VALUES (2, 'NaN')"
    )


def test_pgoutput(fuzz, source, kinds):
    source.execute("SELECT pg_create_logical_replication_slot(current_database(), 'pgoutput')")
    source.execute(kinds + "; UPDATE t SET c2 = 3 WHERE c2 = 2; DELETE FROM t; TRUNCATE t")
    oid = struct.pack(">I", source.value("SELECT 't'::regclass::oid"))
    query = (
        "SELECT data FROM pg_logical_slot_peek_binary_changes(current_database(), NULL, NULL,"
        " 'proto_version', '1', 'publication_names', 'p')"
    )
    text = SEPARATOR.join(source.column(query)).replace(oid, struct.pack(">I", 42))
    binary = SEPARATOR.join(source.column(query.replace("'p')", "'p', 'binary', 'true')")))
    fuzz("pgoutput", [text], [binary.replace(oid, struct.pack(">I", 42))], runs=20_000)


def test_copy(fuzz, source, kinds):
    source.execute("ALTER TABLE t ALTER c16 TYPE text", kinds)
    messages = []
    with source.session() as cursor:
        sink = type("Sink", (), {"write": staticmethod(messages.append)})
        cursor.copy_expert("COPY t TO STDOUT (FORMAT binary)", sink)
    fuzz("copy", [SEPARATOR.join(messages)], runs=20_000)


MYSQL_COLUMNS = [
    ("a tinyint, b mediumint unsigned, c bigint unsigned, d bit(9), e year", "-1, 2, 3, 4, 2024"),
    ("a float, b double, c decimal(30, 11), d decimal(3, 0)", "0.5, 1e300, -1234567890.12, 7"),
    ("a date, b datetime(3), c timestamp(6) NULL, d time(2)", "now(), now(3), now(6), '-1:2:3.4'"),
    ("a char(3), b varchar(300) CHARSET utf16, c text CHARSET utf32", "'é', '😀', 'x'"),
    ("a binary(3), b longblob, c enum('x', 'y'), d set('x', 'y')", "'a', 'b', 'y', 'x,y'"),
    ("a json, b point", "json_object('a', json_array(1, 2.5, now()), 'b', 'xyz'), point(1, 2)"),
]
STATEMENTS = """
    ALTER TABLE t ADD n int DEFAULT 5 AFTER b, RENAME COLUMN a TO `z z`, ADD UNIQUE KEY k (n);
    XA START 'x'; INSERT INTO t (id) VALUES (9); XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x';
    RENAME TABLE t TO u; /*!50000 TRUNCATE u */; CREATE TABLE t LIKE u; DROP TABLE u
"""


def logged(database, script):
    """The events of a script, from a file of their own."""
    server = database.server
    database.execute("FLUSH BINARY LOGS", script, "FLUSH BINARY LOGS")
    rest, events = (server.data / server.binlogs()[-2]).read_bytes()[4:], []
    while rest:
        size = int.from_bytes(rest[9:13], "little")
        events.append(rest[:size])
        rest = rest[size:]
    return (b"\2" if server.is_mariadb else b"\1") + SEPARATOR.join(events)


def test_binlog(fuzz, mariadb_server, mysql_server):
    inputs = []
    for server, plain, packing in (
        (mariadb_server, {"log_bin_compress_min_len": 10}, "log_bin_compress"),
        (
            mysql_server,
            {"binlog_row_value_options": "PARTIAL_JSON"},
            "binlog_transaction_compression",
        ),
    ):
        with server.configured(binlog_checksum="NONE", **plain), server.database() as database:
            for columns, values in MYSQL_COLUMNS:
                database.execute(f"CREATE TABLE t (id int PRIMARY KEY, {columns})")
                change = "a = json_replace(a, '$.b', 'x')" if "json" in columns else "id = 2"
                script = f"INSERT INTO t VALUES (1, {values}); UPDATE t SET {change}; DELETE FROM t"
                inputs.append(logged(database, script))
                if "float" in columns:
                    with server.configured(**{packing: "ON"}):
                        inputs.append(logged(database, script))
                    inputs.append(logged(database, STATEMENTS))
                database.execute("DROP TABLE t")
    fuzz("binlog", inputs, runs=20_000)


def test_binary_json(fuzz):
    document = b"\0\2\0\x20\0\x12\0\1\0\x13\0\1\0\2\x14\0\4\1\0ab\2\0\x0c\0\5\1\0\x0c\x0a\0\1x"
    diffs = b'\0\x09$.a[last]\x09\x0b\0\0\0\0\0\0\4\x40\1\7$."c d"\2\4\0\2\6$.a[0]'
    large = b"\3\1\0\0\0\x0d\0\0\0\7\xff\xff\xff\xff"
    decimal, moment = b"\x0f\xf6\4\3\1\x8c\5", b"\x0f\x0c\x08\0\0\0\x8f\xd3\xba\xb2\x19"
    inputs = [document, document + SEPARATOR + diffs, large, decimal, moment, b"\x0f\xfc\2ab"]
    fuzz("binary_json", inputs, runs=50_000)


def quoted_in(pattern):
    """The texts in the unit tests, of which many are expressions."""
    source = "".join(path.read_text() for path in sorted(ROOT.glob(f"tests/unit/{pattern}")))
    for literal in re.findall(r'^ +\{("(?:[^"\\]|\\.)+")', source, re.M):
        with suppress(ValueError):
            yield json.loads(literal)


def test_cel(fuzz):
    good = ["n * price > 2.5 && name.matches('^Z') ? doc.a.b : [1, 2].map(v, v + big)[0]"]
    fuzz("cel", good, quoted_in("expr/*_test.c"), runs=10_000)


def test_join(fuzz):
    query = "SELECT o.n, {} v FROM o LEFT JOIN c ON c.name = o.n WHERE price BETWEEN 1 AND 20"
    texts = list(quoted_in("operator/join_test.c"))
    others = [text if text.startswith("SELECT") else query.format(text) for text in texts]
    fuzz("join", [query.format("CASE WHEN ok THEN upper(name) END")], others, runs=10_000)


def test_csv(fuzz):
    table = 'id,when,price,note\n1,2024-02-29 12:00:00+01,1.50,"a ""b""\nc"\n2,,-3e2,é\n'
    good = [table, table.encode("utf-16"), gzip.compress(table.encode(), mtime=0)]
    good += ["Report\r\n\r\nTag;Preis\r\n29.02.2024;1.234,50 €\r\n".encode("cp1252")]
    fuzz("csv", good, ["sep=|\na|b\n3/4/26 1:02 PM|(12%)\n", "\ufefftrue\t007\nno\t$1,000\n"])


def shown_in_docs(language):
    return [block for page in PAGES for block in code_blocks(page, language)]


def test_blueprint(fuzz):
    good = [path.read_text() for path in sorted(ROOT.glob("examples/*/*.json"))]
    fuzz("blueprint", good, shown_in_docs("json"))


def test_workspace(fuzz):
    folders = sorted({path.parent for path in ROOT.glob("examples/*/*.tap.yml")})
    good = ["\n---\n".join(map(type(f).read_text, sorted(f.glob("*.tap.yml")))) for f in folders]
    fuzz("workspace", good, shown_in_docs("yaml"))


def test_avro(fuzz):
    def counted(data):
        size = 2 * len(data)
        return (bytes([size & 127 | 128, size >> 7]) if size > 127 else bytes([size])) + data

    types = ["long", ["null", "string"], {"type": "array", "items": "boolean"}, "double"]
    types += [{"type": "map", "values": "int"}, {"type": "fixed", "name": "f", "size": 2}, "f"]
    fields = [{"name": "a", "field-id": i, "type": type} for i, type in enumerate(types)]
    schema = json.dumps({"type": "record", "name": "r", "fields": fields}).encode()
    row, marker = b"\x05\2\4hi\4\1\0\0" + bytes(8) + b"\1\6\2k\2\0abcd", bytes(range(16))
    files = []
    for codec, block in ((b"null", row * 2), (b"deflate", zlib.compress(row * 2)[2:-4])):
        header = b"".join(map(counted, [b"avro.schema", schema, b"avro.codec", codec]))
        files.append(b"Obj\1\4" + header + b"\0" + marker + b"\4" + counted(block) + marker)
    fuzz("avro", files, runs=10_000)


@pytest.mark.skipif(not shutil.which("micromamba"), reason="pyarrow comes from conda-forge")
def test_parquet(fuzz, tmp_path):
    script = ROOT / "tests/fuzz/parquet_files.py"
    subprocess.run([fetched_server("pyiceberg"), "-I", script, tmp_path], check=True)
    fuzz("parquet", [path.read_bytes() for path in sorted(tmp_path.glob("*.parquet"))], runs=10_000)
