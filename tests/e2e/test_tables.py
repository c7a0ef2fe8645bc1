"""Shapes of table, and the changes that are awkward for each."""

from kit.marks import into, into_all_four
from kit.reports import assert_refused
from kit.routes import ROUTES, by_copy_and_by_stream, held
from support.postgres import quote_name


@into_all_four
def test_key_changes_chains_and_swaps(pipeline):
    def move(old, new):
        return f"UPDATE seats SET id = {new} WHERE id = {old};"

    by_copy_and_by_stream(
        pipeline,
        "CREATE TABLE seats (id int PRIMARY KEY, guest text);"
        " INSERT INTO seats SELECT g, 'guest ' || g FROM generate_series(1, 3000) g",
        [
            move(1, -1) + move(2, 1) + move(-1, 2),
            move(3, -3),
            move(-3, -4) + "INSERT INTO seats VALUES (3, 'newcomer')",
            "DELETE FROM seats WHERE id = 4;" + move(5, 4),
            move(6, -6) + move(-6, 6),
        ],
        "UPDATE seats SET id = id + 10000 WHERE id > 10; DELETE FROM seats WHERE id % 7 = 0",
    )


@into_all_four
def test_a_partitioned_table_is_one_table(pipeline):
    by_copy_and_by_stream(
        pipeline,
        """
        CREATE TABLE sales (id int, year int, note text, PRIMARY KEY (id, year))
            PARTITION BY RANGE (year);
        CREATE TABLE sales_old (note text, gone int, year int NOT NULL, id int NOT NULL);
        ALTER TABLE sales_old DROP gone;
        ALTER TABLE sales ATTACH PARTITION sales_old FOR VALUES FROM (0) TO (2020);
        CREATE TABLE sales_new PARTITION OF sales DEFAULT PARTITION BY HASH (id);
        CREATE TABLE sales_even PARTITION OF sales_new FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE sales_odd PARTITION OF sales_new FOR VALUES WITH (MODULUS 2, REMAINDER 1)
        """,
        "INSERT INTO sales VALUES (0, 2000, 'truncated'), (0, 2030, 'truncated')",
        [
            "TRUNCATE sales",
            "INSERT INTO sales SELECT g, 2010 + g, 'sale ' || g FROM generate_series(1, 20) g",
            "UPDATE sales SET year = 4040 - year WHERE id % 3 = 0",
            "UPDATE sales_old SET note = 'by the leaf'; DELETE FROM sales WHERE id IN (1, 20)",
        ],
    )
    names = {table["name"] for table in pipeline.status()["tables"]}
    assert names == {f"{route}.sales" for route in ROUTES}


def test_inheritance_children_are_tables_of_their_own(destination, pipeline):
    by_copy_and_by_stream(
        pipeline,
        "CREATE TABLE animals (id int PRIMARY KEY, legs int);"
        " CREATE TABLE birds (span int, PRIMARY KEY (id)) INHERITS (animals)",
        "INSERT INTO animals VALUES (1, 4); INSERT INTO birds VALUES (2, 2, 30);"
        " UPDATE animals SET legs = legs + 1",
    )
    assert held(destination, "animals", "id, legs") == [(1, 5)]


def test_truncate_of_several_tables_and_by_cascade(pipeline):
    fill = "INSERT INTO teams VALUES (1); INSERT INTO players VALUES (1, 1);"
    fill += " INSERT INTO cheers VALUES (1), (1)"
    by_copy_and_by_stream(
        pipeline,
        "CREATE TABLE teams (id int PRIMARY KEY);"
        " CREATE TABLE players (id int PRIMARY KEY, team int REFERENCES teams);"
        " CREATE TABLE cheers (team int REFERENCES teams);"
        f" ALTER TABLE cheers REPLICA IDENTITY FULL; {fill}",
        "TRUNCATE teams CASCADE",
        [fill, "TRUNCATE players, cheers; INSERT INTO cheers VALUES (1)", "DELETE FROM cheers"],
    )


def test_each_kind_of_replica_identity(pipeline):
    tables = ["by_index", "by_index_only", "keyed_full", "deferred", "covering"]
    fill = "SELECT g, 'code ' || g, repeat(md5(g::text), 200) FROM generate_series(1, 5) g"
    by_copy_and_by_stream(
        pipeline,
        """
        CREATE TABLE by_index (id int PRIMARY KEY, code text NOT NULL UNIQUE, body text);
        ALTER TABLE by_index REPLICA IDENTITY USING INDEX by_index_code_key;
        CREATE TABLE by_index_only (id int, code text NOT NULL UNIQUE, body text);
        ALTER TABLE by_index_only REPLICA IDENTITY USING INDEX by_index_only_code_key;
        CREATE TABLE keyed_full (id int PRIMARY KEY, code text, body text);
        ALTER TABLE keyed_full REPLICA IDENTITY FULL;
        CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE, code text, body text);
        ALTER TABLE deferred REPLICA IDENTITY FULL;
        CREATE TABLE covering (id int, code text, body text, PRIMARY KEY (id) INCLUDE (code));
        """
        + "".join(f"ALTER TABLE {t} ALTER body SET STORAGE EXTERNAL;" for t in tables)
        + "".join(f"INSERT INTO {t} {fill};" for t in tables),
        [
            "UPDATE deferred SET id = id + 1",
            *(f"UPDATE {t} SET id = 20 WHERE id = 2" for t in tables),
            *(f"UPDATE {t} SET code = 'changed' WHERE id = 3" for t in tables),
            *(f"DELETE FROM {t} WHERE id = 4" for t in tables),
        ],
    )


def test_keyless_rows_that_compare_equal_but_differ(pipeline):
    by_copy_and_by_stream(
        pipeline,
        "CREATE TABLE near (x numeric, a text, b text); ALTER TABLE near REPLICA IDENTITY FULL;"
        " INSERT INTO near VALUES (1.0, '', ''), (1.00, '', ''), (1.000, '', ''),"
        " (2, 'ab', 'c'), (2, 'a', 'bc'), (3, '', NULL), (3, NULL, '')",
        "DELETE FROM near WHERE x::text = '1.00' OR a = 'a' OR a IS NULL",
    )


def test_tables_of_only_a_key_with_dropped_columns_or_very_wide(pipeline):
    many = range(600)
    by_copy_and_by_stream(
        pipeline,
        "CREATE TABLE links (a int, b int, PRIMARY KEY (b, a));"
        " CREATE TABLE gaps (gone int, v text, lost text, id int PRIMARY KEY);"
        " ALTER TABLE gaps DROP gone, DROP lost;"
        f" CREATE TABLE wide (id int PRIMARY KEY, {', '.join(f'c{n} int' for n in many)})",
        "INSERT INTO links VALUES (1, 2), (2, 1); INSERT INTO gaps VALUES ('v', 1), ('w', 2);"
        f" INSERT INTO wide VALUES (1, {', '.join(map(str, many))})",
        "UPDATE links SET a = a; UPDATE links SET a = 3 WHERE a = 1; DELETE FROM gaps WHERE id = 1;"
        " UPDATE wide SET c599 = NULL",
    )


def test_a_value_of_many_megabytes(pipeline):
    by_copy_and_by_stream(
        pipeline,
        "CREATE TABLE files (id int PRIMARY KEY, n int, body text)",
        "INSERT INTO files VALUES (1, 0, repeat('0123456789', 1200000)), (2, 0, 'small')",
        "UPDATE files SET n = 1",
    )


@into_all_four
def test_any_legal_identifier(source, pipeline):
    columns = ["order", "two words", 'ü "`.\\z', "it's; --", "$1 ? %s {x}", "rowid", "ü" * 31]
    definition = ", ".join(f"{quote_name(name)} int" for name in columns)
    names = [
        ("public", "select"),
        ("public", "Mixed Case"),
        ("public", "t" * 62 + "1"),
        ("public", "t" * 62 + "2"),
        ("Ünï.code", "a\"b'c`d\\e,f*/%\n"),
    ]
    tables = [quote_name(*name) for name in names]
    source.execute('CREATE SCHEMA "Ünï.code"')
    for table in tables:
        source.execute(f"CREATE TABLE {table} ({definition})")
        source.execute(f"INSERT INTO {table} VALUES (1, 2, 3, 4, 5, 6, 7), (2, 2, 3, 4, 5, 6, 7)")
    source.execute(f"ALTER TABLE {tables[0]} REPLICA IDENTITY FULL")
    for table in tables[1:]:
        source.execute(f'ALTER TABLE {table} ADD PRIMARY KEY ("order", {quote_name(columns[2])})')
    pipeline.sync()

    for table in tables:
        source.execute(
            f'UPDATE {table} SET "order" = 3, rowid = 0 WHERE "order" = 1;'
            f' DELETE FROM {table} WHERE "order" = 2'
        )
    source.execute(f"TRUNCATE {tables[-1]}; INSERT INTO {tables[-1]} VALUES (9, 9, 9)")
    pipeline.sync()


CASE_TWINS = {
    "tables": 'CREATE TABLE stock (id int PRIMARY KEY); CREATE TABLE "Stock" (id int PRIMARY KEY)',
    "columns": 'CREATE TABLE sizes (id int PRIMARY KEY, width int, "Width" int)',
}


@into("postgres", "clickhouse")
def test_names_that_differ_only_by_case_stay_apart(pipeline):
    by_copy_and_by_stream(
        pipeline,
        ";".join(CASE_TWINS.values()),
        'INSERT INTO stock VALUES (1); INSERT INTO "Stock" VALUES (2);'
        " INSERT INTO sizes VALUES (1, 2, 3)",
    )


@into("sqlite")
def test_sqlite_refuses_names_that_differ_only_by_case(source, pipeline):
    source.execute(*CASE_TWINS.values())
    assert_refused(pipeline, "stock", flags=["--exclude", "sizes"])
    assert_refused(pipeline, "width", flags=["--tables", "sizes"])


OWN_COLUMN_NAME = "CREATE TABLE audit (id int PRIMARY KEY, _zb_lsn int, _zb_op text)"


@into("postgres", "sqlite")
def test_a_column_may_be_named_like_a_clickhouse_marker_elsewhere(pipeline):
    by_copy_and_by_stream(
        pipeline,
        OWN_COLUMN_NAME,
        "INSERT INTO audit SELECT g, g, 'mine' FROM generate_series(1, 3000) g",
        "UPDATE audit SET _zb_lsn = 0",
    )


@into("clickhouse")
def test_clickhouse_refuses_a_column_named_like_its_markers(source, pipeline):
    source.execute(OWN_COLUMN_NAME)
    assert_refused(pipeline, "_zb_")
