"""The oracle's reading of MySQL, against values written out here."""

from mysql.kit import series
from support import mysql_tables, oracle

# A type, a literal, and the type and text that PostgreSQL must have for them.
SAMPLES = [
    ("tinyint(1)", "-128", "smallint", "-128"),
    ("smallint unsigned zerofill", "7", "integer", "7"),
    ("int unsigned", "4294967295", "bigint", "4294967295"),
    ("bigint unsigned", "18446744073709551615", "numeric(20,0)", "18446744073709551615"),
    ("bit(64)", "0xffffffffffffffff", "numeric(20,0)", "18446744073709551615"),
    ("bit(3)", "5", "smallint", "5"),
    ("year", "0", "smallint", "0"),
    ("decimal(12,9) zerofill", "0.00000001", "numeric(12,9)", "0.000000010"),
    ("float", "16777215", "real", "16777215"),
    ("float", "0.1", "real", "0.1"),
    ("double", "0.30000000000000004", "double precision", "0.30000000000000004"),
    ("date", "'2024-00-10'", "date", None),
    ("datetime(3)", "'2020-01-10 00:00:10'", "timestamp without time zone", "2020-01-10 00:00:10"),
    ("timestamp(2) NULL", "'2001-09-09'", "timestamp with time zone", "2001-09-09 00:00+00"),
    ("time(3)", "'-0:00:01.25'", "interval", "-00:00:01.25"),
    ("varchar(5) CHARSET latin1", "'€é'", "text", "€é"),
    ("set('a','b')", "3", "text", "a,b"),
    ("binary(3)", "'a'", "bytea", "\\x610000"),
    ("point", "POINT(0, 0)", "bytea", "\\x000000000101000000" + "00" * 16),
]  # fmt: skip


def test_the_oracle_reads_each_type_and_notices_a_change(source, postgres):
    declared, literals, types, texts = zip(*SAMPLES)

    def create(types):
        return f"CREATE TABLE t ({', '.join(f'c{n} {of}' for n, of in enumerate(types))})"

    source.execute("SET sql_mode = ''", create(declared))
    source.execute("SET sql_mode = ''", f"INSERT INTO t VALUES ({', '.join(literals)})")
    postgres.query(create(types))
    postgres.database.query("INSERT INTO t VALUES %s RETURNING 1", texts)
    assert oracle.differences(source, postgres) == []

    source.execute("UPDATE t SET c8 = 16777214")
    (found,) = oracle.differences(source, postgres)
    assert "column c8" in found


def test_the_oracle_takes_a_unique_index_on_required_columns_for_the_key(source):
    source.execute(
        "CREATE TABLE t (a int UNIQUE, b int NOT NULL, c int NOT NULL, UNIQUE (c, b))",
        f"INSERT INTO t SELECT g, g, g FROM {series(5, 125)}",
    )
    table = mysql_tables.describe(source, "public", "t")
    assert table.key == ("c", "b")
    assert sorted(int(a) for a, _, _ in mysql_tables.read_rows(source, table)) == [*range(5, 126)]
