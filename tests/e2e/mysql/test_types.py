"""Every type arrives with its exact value, or its documented substitute, by copy and by stream."""

import json

import pytest

from kit.marks import into
from kit.reports import assert_explained, table_statuses
from mysql import random_values
from mysql.kit import LENIENT, by_copy_and_by_stream, series
from mysql.kit import on_mariadb, on_mariadb_and_mysql_when_full, on_mysql
from mysql.random_values import carry_random_values, quoted

ROUTES = ("copied", "streamed")


def substitutions(pipeline):
    statuses = table_statuses(pipeline)
    return [statuses[f"{pipeline.source.name}.{table}"]["substitutions"] for table in ROUTES]


# The type, what is inserted, and PostgreSQL's type and text for it.
KNOWN = [
    ("TINYINT(1)", "-128", "smallint", "-128"),
    ("SMALLINT UNSIGNED", "65535", "integer", "65535"),
    ("MEDIUMINT", "-8388608", "integer", "-8388608"),
    ("INT(12) ZEROFILL", "4294967295", "bigint", "4294967295"),
    ("BIGINT UNSIGNED", "18446744073709551615", "numeric", "18446744073709551615"),
    ("BIT(10)", "b'1000000001'", "smallint", "513"),
    ("BIT(64)", "X'8000000000000001'", "numeric", "9223372036854775809"),
    ("YEAR", "2155", "smallint", "2155"),
    ("YEAR", "0", "smallint", "0"),
    ("FLOAT", "16777215", "real", "1.6777215e+07"),
    ("FLOAT", "1e-45", "real", "1e-45"),
    ("FLOAT(7,2)", "12345.678", "real", "12345.68"),
    ("DOUBLE", "-1.7976931348623157e308", "double precision", "-1.7976931348623157e+308"),
    ("DOUBLE", "5e-324", "double precision", "5e-324"),
    ("DECIMAL(14,4)", "-1234567890.1234", "numeric", "-1234567890.1234"),
    ("DECIMAL(65,30)", f"-{'9' * 35}.{'9' * 30}", "numeric", f"-{'9' * 35}.{'9' * 30}"),
    ("DECIMAL(4,4) ZEROFILL", "0.05", "numeric", "0.0500"),
    ("DATE", "'0001-01-01'", "date", "0001-01-01"),
    ("DATETIME(6)", "'9999-12-31 23:59:59.999999'", "timestamp", "9999-12-31 23:59:59.999999"),
    ("TIMESTAMP(3) NULL", "'1970-01-01 00:00:01.5'", "timestamptz", "1970-01-01 00:00:01.5+00"),
    ("TIME", "'-838:59:59'", "interval", "-838:59:59"),
    ("TIME(2)", "'-00:00:01.25'", "interval", "-00:00:01.25"),
    ("TIME(6)", "'-00:00:00.000001'", "interval", "-00:00:00.000001"),
    ("TIME(3)", "'24:00:10'", "interval", "24:00:10"),
    ("CHAR(5)", "' a  '", "text", " a"),
    ("VARCHAR(5)", "' a  '", "text", " a  "),
    ("VARCHAR(5) CHARACTER SET latin1", "X'8081e9'", "text", "€\x81é"),
    ("ENUM('lo','hi')", "'hi'", "text", "hi"),
    ("ENUM('lo','hi')", "'neither'", "text", ""),
    ("ENUM('a,b','it''s','😀')", "3", "text", "😀"),
    ("ENUM('一','二') CHARACTER SET gbk", "2", "text", "二"),
    ("ENUM('x','y') CHARACTER SET binary", "2", "text", "y"),
    ("SET('r','w','x')", "'x,r'", "text", "r,x"),
    ("BINARY(4)", "X'6100'", "bytea", "\\x61000000"),
    ("VARBINARY(4)", "X'6100'", "bytea", "\\x6100"),
    ("POINT", "POINT(1, 0)", "bytea", "\\x000000000101000000000000000000f03f0000000000000000"),
]
KNOWN_IN_MARIADB = [
    ("UUID", f"'{text}'", "uuid", text)
    for text in ("123e4567-e89b-12d3-a456-426655440000", "018f0000-0000-7000-8000-000000000000")
] + [
    ("INET4", "'10.0.0.0'", "text", "10.0.0.0"),
    ("INET6", "'::FFFF:1.2.3.0'", "text", "::ffff:1.2.3.0"),
    ("JSON", '\'{"b":1,  "a":2}\'', "text", '{"b":1,  "a":2}'),
    ("TEXT COMPRESSED", "REPEAT('é', 500)", "text", "é" * 500),
]
KNOWN_IN_MYSQL = [
    ("JSON", '\'{"bb":1e15,  "c":[2.0, null]}\'', "json", '{"c": [2.0, null], "bb": 1e15}'),
    ("JSON", "JSON_ARRAY(1.50, DATE '2024-02-29')", "json", '[1.50, "2024-02-29"]'),
    ("JSON", f"'{'[' * 100}{']' * 100}'", "json", "[" * 100 + "]" * 100),
]


@into("postgres")
def test_known_values(source, destination, pipeline):
    known = KNOWN + (KNOWN_IN_MARIADB if source.is_mariadb else KNOWN_IN_MYSQL)
    columns = ", ".join(f"c{i} {declared}" for i, (declared, *_) in enumerate(known))
    by_copy_and_by_stream(
        pipeline,
        f"CREATE TABLE $t ({columns})",
        f"INSERT INTO $t VALUES ({', '.join(sql for _, sql, *_ in known)})",
    )
    selected = ", ".join(
        f"pg_typeof(c{i}) = '{kind}'::regtype, c{i}::text"
        for i, (_, _, kind, _) in enumerate(known)
    )
    for table in ROUTES:
        (row,) = destination.query(
            f"SET TimeZone = UTC; SET DateStyle = ISO; SELECT {selected} FROM {table}"
        )
        assert all(row[::2])
        assert list(row[1::2]) == [text for *_, text in known]
    assert substitutions(pipeline) == [0, 0]


@into("postgres")
def test_random_values(source, pipeline, rng, size):
    carry_random_values(source, pipeline, rng, size(40, 1000))


@into("sqlite")
@on_mariadb
def test_random_values_in_compressed_events(source, pipeline, rng):
    with source.server.configured(log_bin_compress=1, log_bin_compress_min_len=10):
        carry_random_values(source, pipeline, rng, 20)


@into("clickhouse")
@on_mysql
def test_random_values_in_compressed_transactions(source, pipeline, rng):
    carry_random_values(source, pipeline, rng, 20, "SET binlog_transaction_compression = ON")


@into("sqlite")
@on_mariadb_and_mysql_when_full
def test_every_code_of_every_character_set(source, pipeline):
    listed = "SELECT character_set_name, maxlen FROM information_schema.character_sets"
    sets = {name: most for name, most in source.query(listed) if name != "binary"}
    points = [*range(0xD800), *range(0xE000, 0x10010), 0x1F600, 0x20000, 0x10FFFF]

    def all_codes(name):
        if name.startswith(("utf", "ucs")):
            return "NULL"
        codes = f"SELECT CHAR(g) AS code FROM {series(0, 127 if name == 'ascii' else 255)}"
        if sets[name] > 1:
            codes += " UNION ALL SELECT CHAR(g) FROM pairs"
        if sets[name] == 3:
            codes += " UNION ALL SELECT CHAR(143, g) FROM pairs"
        code = f"CONVERT(code USING {name})"
        return (
            f"(SELECT GROUP_CONCAT({code}) FROM ({codes}) AS codes WHERE CHAR_LENGTH({code}) = 1)"
        )

    columns = ", ".join(f"{name}_ MEDIUMTEXT CHARSET {name}" for name in sets)
    source.execute(
        LENIENT,
        "SET group_concat_max_len = 1000000, max_error_count = 0",
        f"SET @all = {quoted(''.join(map(chr, points)))}",
        f"CREATE TABLE pairs AS SELECT g + 32768 AS g FROM {series(0, 32767)}",
        f"CREATE TABLE t ({columns})",
        f"INSERT INTO t SELECT {', '.join(f'CONVERT(@all USING {name})' for name in sets)}",
        f"INSERT INTO t SELECT {', '.join(map(all_codes, sets))}",
        "DROP TABLE pairs",
    )
    pipeline.once()
    source.execute("INSERT INTO t SELECT * FROM t")
    pipeline.sync()


@into("postgres")
def test_what_cannot_be_carried_is_substituted_and_counted(destination, pipeline):
    by_copy_and_by_stream(
        pipeline,
        """CREATE TABLE $t (id INT, d DATETIME NOT NULL, day DATE, at TIMESTAMP(2) NULL,
                            s VARCHAR(9) CHARSET cp1250)""",
        """INSERT INTO $t VALUES (1, '0000-00-00', '0000-01-01', 0, X'618162'),
           (2, '2026-00-09', '2026-01-00', NULL, X'610062'),
           (3, '2026-02-30', '1900-02-29', NULL, '?'),
           (4, '2000-02-29', NULL, NULL, NULL)""",
    )
    assert substitutions(pipeline) == [9, 9]
    for table in ROUTES:
        assert destination.query(f"SELECT d::text, day, at, s FROM {table} ORDER BY id") == [
            (None, None, None, "a?b"),
            (None, None, None, "a\ufffdb"),
            (None, None, None, "?"),
            ("2000-02-29 00:00:00", None, None, None),
        ]
    pipeline.source.execute("DELETE FROM copied WHERE id < 3")
    pipeline.sync()
    assert substitutions(pipeline) == [9, 9]


@into("postgres")
@on_mariadb
@pytest.mark.parametrize(
    "declared, value, mention",
    [
        ("DATE", "'0000-00-00'", "impossible date"),
        ("VARCHAR(5) CHARSET cp1250", "X'81'", "no character"),
        ("VARCHAR(5)", "X'6100'", "NUL"),
    ],
)
def test_a_key_is_never_substituted(source, pipeline, declared, value, mention):
    source.execute(f"CREATE TABLE t (k {declared} PRIMARY KEY)")
    pipeline.once()
    source.execute(LENIENT, f"INSERT INTO t VALUES ({value})")
    assert_explained(pipeline.once(status=1), '"k"', mention)
    pipeline.name = "another"
    assert_explained(pipeline.once("--prefix", "other_", status=1), '"k"', mention)


@into("sqlite")
def test_generated_invisible_and_hidden_columns(source, pipeline):
    hidden = (
        "UNIQUE (body)" if source.is_mariadb else "KEY ((n * 2)), KEY ((CAST(j AS SIGNED ARRAY)))"
    )
    columns = f"""n INT, body TEXT, j JSON, other INT, twice BIGINT AS (n * 2) VIRTUAL,
        loud TEXT AS (UPPER(body)) VIRTUAL, kept TEXT AS (CONCAT(body, n)) STORED,
        unseen INT UNSIGNED DEFAULT 4000000000 INVISIBLE, {hidden}"""
    steps = """INSERT INTO $t (id, n, body, j) VALUES (1, 1, 'a', '[1]'), (2, 2, 'b', '[2, 3]'),
            (3, 3, 'c', NULL), (4, NULL, NULL, '[]');
        UPDATE $t SET other = 1; UPDATE $t SET n = 7, body = 'new', j = '[9]' WHERE id = 2;
        DELETE FROM $t WHERE id = 3"""
    by_copy_and_by_stream(
        pipeline,
        f"CREATE TABLE $t (id INT PRIMARY KEY, {columns}); CREATE TABLE $t_bag (id INT, {columns})",
        steps,
        steps.replace("$t", "$t_bag"),
    )


@into("postgres")
def test_zero_has_the_same_sign_by_both_routes(destination, pipeline):
    create = "CREATE TABLE $t (f FLOAT, d DOUBLE, r DOUBLE(5,2))"
    insert = "INSERT INTO $t VALUES (-1e-60, -1e-300 * 1e-300, -0.001), ('-0', '-0', '-0')"
    by_copy_and_by_stream(pipeline, create, insert)
    copied, streamed = (destination.query(f"SELECT t::text FROM {t} t ORDER BY 1") for t in ROUTES)
    assert copied == streamed


@into("sqlite")
@on_mariadb_and_mysql_when_full
def test_text_above_the_packet_limit_is_copied(source, destination, pipeline):
    source.execute("CREATE TABLE t AS SELECT CONVERT(REPEAT('é', 99000) USING latin1) AS body")
    with source.server.configured(max_allowed_packet=65536):
        pipeline.once()
    source.execute("INSERT INTO t VALUES ('later')")
    assert "again" not in pipeline.sync().stderr


@into("sqlite")
@on_mariadb
def test_temporal_types_in_the_old_format(source, pipeline):
    with source.server.configured(mysql56_temporal_format=0):
        by_copy_and_by_stream(
            pipeline,
            "CREATE TABLE $t (t TIME, d DATETIME, at TIMESTAMP NULL)",
            """INSERT INTO $t VALUES ('-838:59:59', '9999-12-31 23:59:59', '2038-01-19 03:14:07'),
               ('100:02:03', 0, 0), ('-0:00:01', '1000-01-02 03:04:05', NULL)""",
        )
        source.execute("CREATE TABLE fine (d DATETIME(3))")
    pipeline.name = "another"
    assert_explained(pipeline.once("--tables", "fine", status=1), "datetime(3)", "ALTER TABLE")


KEYS = {
    "VARCHAR(40) COLLATE latin1_german2_ci": "CONCAT(ELT(g % 3 + 1, 'ä', 'Z', ''''), g)",
    "VARCHAR(40) COLLATE utf16_bin": "CONCAT(ELT(g % 3 + 1, '😀', '\\0', '\\\\'), g)",
    "BINARY(17)": "LEFT(UNHEX(SHA2(g, 256)), 16)",
    "BIGINT UNSIGNED": "18446744073709551615 - g",
    "DECIMAL(40,20)": "1 + g * 0.00000000000000000001",
    "BIT(64)": "~g",
    "FLOAT": "g / 7",
    "TIMESTAMP(6)": "FROM_UNIXTIME(g * 1000.001)",
    "TIME(1)": "SEC_TO_TIME(g * 1000.1 - 200000)",
    "YEAR": "IF(g % 5, 1901 + g % 200, 0)",
    "ENUM('z', 'a', 'm')": "g % 3 + 1",
}
MARIADB_KEYS = {"UUID": "UUID()", "INET6": "UNHEX(MD5(g))"}


@into("sqlite")
@on_mariadb_and_mysql_when_full
def test_any_type_of_key_bounds_ranges_and_finds_rows(source, destination, pipeline):
    def range_scans():
        return int(source.query("SHOW GLOBAL STATUS LIKE 'Select_range'")[0][1])

    keys = KEYS | (MARIADB_KEYS if source.is_mariadb else {})
    for number, (declared, key) in enumerate(keys.items()):
        source.execute(
            f"CREATE TABLE t{number} (k {declared}, n INT, pad TEXT, PRIMARY KEY (k, n))",
            f"INSERT INTO t{number} SELECT {key}, g, REPEAT('p', 6000) FROM {series(1, 330)}",
            f"ANALYZE TABLE t{number}",
        )
    before = range_scans()
    pipeline.sync()
    assert range_scans() - before >= 2 * len(keys)
    for number in range(len(keys)):
        destination.query(f"UPDATE t{number} SET pad = '' WHERE n <= 5")
    pipeline.command("verify", "--repair")
    pipeline.assert_mirrored()


def random_edit(rng, value, path="$"):
    """A call that changes some part of the document in the column j."""
    while isinstance(value, (list, dict)) and value and (path == "$" or rng.random() < 0.6):
        step = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if isinstance(value, dict):
            path += "." + json.dumps(step)
        else:
            path += rng.choice([f"[{step}]", f"[last-{len(value) - 1 - step}]"])
        value = value[step]
    path += rng.choice(["", "", "", "[0]", "[last]", "[9]", "[last-9]", ".é", '."a b"', ".zzzz"])
    new = f"CAST({quoted(json.dumps(random_values.document(rng, 1)))} AS JSON)"
    function = rng.choice(["JSON_SET", "JSON_SET", "JSON_REPLACE", "JSON_REMOVE"])
    return f"{function}($j, {quoted(path)}{'' if function == 'JSON_REMOVE' else ', ' + new})"


@into("postgres")
@on_mysql
def test_partial_updates_of_json(source, pipeline, rng, size):
    steps = ["SET binlog_row_value_options = 'PARTIAL_JSON'"]
    for number in range(size(150, 3000)):
        value = {"big": 9007199254740993, "list": [random_values.document(rng) for _ in range(3)]}
        value |= {random_values.words(rng, 3): random_values.document(rng) for _ in range(3)}
        padded = value | {"pad": "p" * (70000 if number % 50 == 0 else 900)}
        steps.append(f"INSERT INTO $t VALUES ({number}, '[1]', 0, {quoted(json.dumps(padded))})")
        for _ in range(2):
            edits = "j"
            for _ in range(rng.randint(1, 3)):
                edits = random_edit(rng, value).replace("$j", edits)
            steps.append(f"UPDATE $t SET n = n + 1, j = {edits} WHERE id = {number}")
    by_copy_and_by_stream(
        pipeline,
        "CREATE TABLE $t (id INT PRIMARY KEY, other JSON, n INT, j JSON)",
        *steps,
        "SET binlog_transaction_compression = ON",
        "UPDATE $t SET n = 9, other = JSON_SET(other, '$[0]', 2) WHERE id % 7 = 0",
    )
    events = source.query(f"SHOW BINLOG EVENTS IN '{source.server.binlogs()[-1]}'")
    assert sum(kind == "Update_rows_partial" for _, _, kind, *_ in events) > 100


@into("sqlite")
@on_mariadb_and_mysql_when_full
@pytest.mark.parametrize("image", ["MINIMAL", "NOBLOB"])
def test_a_partial_row_image_stops_the_pipeline_until_a_recopy(source, pipeline, image):
    source.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT, body TEXT); INSERT t VALUES (1, 1, 'a')"
    )
    pipeline.once()
    source.execute(f"SET binlog_row_image = '{image}'", "UPDATE t SET n = 2")
    assert_explained(pipeline.once(status=1), "binlog_row_image", "tailrace recopy")
    pipeline.command("recopy")
    pipeline.sync()


@into("sqlite")
@on_mariadb_and_mysql_when_full
def test_labels_that_were_not_logged_stop_the_pipeline(source, pipeline):
    source.execute("CREATE TABLE es (id INT PRIMARY KEY, e ENUM('lo','hi'), s SET('r','w','x'))")
    pipeline.once()
    with source.server.configured(binlog_row_metadata="MINIMAL"):
        source.execute("INSERT INTO es VALUES (1, 'hi', 'r,x')")
    assert_explained(pipeline.once(status=1), "binlog_row_metadata")


@into("postgres")
@on_mariadb
def test_tables_land_in_the_default_schema_of_postgres(source, destination, pipeline):
    database = destination.database
    database.execute(f"CREATE SCHEMA app; ALTER DATABASE {database.name} SET search_path = app")
    source.execute("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
    pipeline.once()
    source.execute("RENAME TABLE t TO u; INSERT INTO u VALUES (2)")
    pipeline.once()
    assert {name for name in destination.tables() if "_zb_" not in name} == {"app.u"}
    assert destination.query("SELECT id FROM app.u ORDER BY id") == [(1,), (2,)]

    with source.server.database() as other:
        other.execute("CREATE TABLE u (id INT PRIMARY KEY)")
        pipeline.name, pipeline.source_address = "both", source.address
        run = pipeline.check("--tables", f"{source.name}.u,{other.name}.u", status=1)
        assert f"{other.name}.u" in run.stdout + run.stderr
        assert "would clash" in run.stdout + run.stderr
