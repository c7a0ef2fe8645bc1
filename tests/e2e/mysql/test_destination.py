"""MySQL and MariaDB as a destination, whose `family` it is. Here `source` is PostgreSQL."""

import pytest

from faults.probes import expire_lease
from faults.trial import thaw_deposed
from kit import type_samples as samples
from kit import workloads
from kit.faults import crash_at, freeze_at
from kit.items import change_items, create_items
from kit.reports import copied_since, generations
from kit.routes import by_copy_and_by_stream
from mysql.kit import LENIENT, on_mariadb, on_mariadb_and_mysql_when_full, pipeline_of
from support.destinations.mysql import MySqlDestination
from support.destinations.postgres import PostgresDestination
from support.pipeline import Pipeline

RIGHTS = "SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER"
BAG = "CREATE TABLE bag (n int, s text); ALTER TABLE bag REPLICA IDENTITY FULL"


@pytest.fixture
def source(source_server):
    with source_server.database() as database:
        yield database


@pytest.fixture
def destination(family_server):
    with family_server.database() as database:
        yield MySqlDestination(database)


@pytest.fixture
def pipeline(source, destination, program):
    writer = destination.database.new_user(f"{RIGHTS} ON {destination.database.name}.*")
    return Pipeline(program, source, destination, destination_address=writer.address)


def test_types_from_postgres(source, destination, pipeline):
    others = ("time", "interval", "json", "jsonb", "text[]")
    chosen = samples.COMMON | {name: samples.OTHER_BUILT_IN[name] for name in others}
    columns, rows = samples.columns(chosen), samples.rows(chosen)
    wide = ", ".join(f"a{n} varchar(60), b{n} varchar(2000)" for n in range(40))
    by_copy_and_by_stream(
        pipeline,
        f"CREATE TABLE keyed (id int PRIMARY KEY, {columns});"
        f" CREATE TABLE keyless (id int, {columns}); ALTER TABLE keyless REPLICA IDENTITY FULL;"
        " CREATE TABLE words (a text, b bytea, f real, PRIMARY KEY (a, b, f));"
        f" CREATE TABLE wide (id int PRIMARY KEY, {wide}); {BAG}",
        f"INSERT INTO keyed {rows}; INSERT INTO keyless {rows}; INSERT INTO keyless {rows};"
        " INSERT INTO words SELECT unnest('{a,A,\"a \",á}'::text[]), '', 0.1;"
        " INSERT INTO bag SELECT NULL, a FROM words; INSERT INTO wide VALUES (1, 'x', 'y')",
        "UPDATE keyed SET id = id + 100;"
        " UPDATE keyless SET id = -id WHERE ctid IN (SELECT min(ctid) FROM keyless GROUP BY id);"
        " DELETE FROM words WHERE a = 'a '; DELETE FROM bag WHERE s IN ('A', 'a ')",
    )
    types = destination.declared_types("copied_keyed")
    shown = [types[name] for name in ("numeric(12,2)", "numeric", "timestamptz", "varchar(3)")]
    assert shown == ["decimal(12,2)", "longtext", "datetime(6)", "varchar(3)"]
    pipeline.command("verify")
    destination.query("UPDATE copied_keyed SET `float4` = 1.2345679 WHERE id = 112")
    pipeline.command("verify", status=1)
    pipeline.command("verify", "--repair")
    pipeline.sync()


NATIVE = {
    "bigint unsigned": "18446744073709551615",
    "int(5) unsigned zerofill": "7",
    "bit(64)": "18446744073709551615",
    "year": "0",
    "float": "1.2345678",
    "float(7,3)": "1.235",
    "decimal(65,30)": "-0.000000000000000000000000000001",
    "time(3)": "'-838:00:00.120'",
    "timestamp(2) NULL": "'2020-01-01 00:00:00.5'",
    "char(4) CHARACTER SET latin1": "'é'",
    "varchar(9)": "'A🐟 '",
    "binary(3)": "X'2700'",
    "enum('a','b\\\\c','it''s')": "'b\\\\c'",
    "set('x','y')": "'x,y'",
    "json": "JSON_OBJECT('a\"', JSON_ARRAY(1.50, 0.1e0 + 0.2e0, 1e300, NULL, 'é', 1e0), 'b', 2)",
    "point": "POINT(1, 2)",
}


@pytest.mark.parametrize("origin", ["mariadb", "mysql"])
def test_types_from_mysql(request, origin, destination, program):
    native = NATIVE | ({"uuid": "uuid()", "inet6": "'::1'"} if origin == "mariadb" else {})
    server = request.getfixturevalue(f"{origin}_server")
    if origin == "mysql" and server.version >= (9, 0):
        native["vector(2)"] = "STRING_TO_VECTOR('[1.5,2]')"
    columns = ", ".join(f"c{n} {declared}" for n, declared in enumerate(native))
    values = ", ".join(native.values())

    def inserts(key):
        return [f"INSERT INTO {t} VALUES ('{key}', {values})" for t in ("keyed", "bag", "bag")]

    with server.database() as source:
        source.execute(
            f"CREATE TABLE keyed (id varchar(9) PRIMARY KEY, {columns})",
            f"CREATE TABLE bag (id varchar(9), {columns})",
            *inserts("a"),
        )
        pipeline = pipeline_of(program, source, destination)
        pipeline.sync()
        source.execute(
            *inserts("b"), *(f"UPDATE {t} SET id = upper(id) LIMIT 3" for t in ("keyed", "bag"))
        )
        pipeline.sync()
        pipeline.command("verify")
        if source.server is destination.server:
            same = MySqlDestination(source).declared_types("keyed")
            assert destination.declared_types("keyed") == same


@pytest.mark.fault_points
@on_mariadb_and_mysql_when_full
def test_a_kill_at_each_step_neither_doubles_nor_loses_a_row(source, destination, pipeline, rng):
    source.execute(workloads.MIXED_TABLES.replace("20000", "2000"))
    with workloads.random_writers(source, rng, workloads.MIXED_STATEMENTS):
        for point in ("mid_copy", "before_commit"):
            crash_at(pipeline, point)
            assert not destination.has("ledger")
        for point in ("before_rename", "after_rename", "between_tables", "after_commit"):
            crash_at(pipeline, point)
        pipeline.command("recopy")
        for point in ("before_commit", "after_rename"):
            crash_at(pipeline, point)
            assert destination.query("SELECT count(*) >= 2000 FROM ledger") == [(1,)]
    pipeline.sync()
    assert len(destination.data_tables()) == 5


@pytest.mark.fault_points
def test_schema_changes(source, destination, pipeline):
    create_items(source)
    source.execute(BAG, "ALTER TABLE bag ADD v varchar(5); INSERT INTO bag VALUES (1, 'a', 'b')")
    assert "CREATE TABLE" in pipeline.once("--dry-run").stdout and not destination.tables()
    pipeline.sync()
    destination.query("CREATE INDEX mine ON items (n)")
    source.execute(
        "ALTER TABLE items ADD flag bool DEFAULT true, ADD note text DEFAULT 'it''s'",
        "ALTER TABLE items RENAME label TO title; ALTER TABLE bag ALTER v TYPE text",
    )
    assert "again" not in pipeline.sync().stderr
    source.execute("ALTER TABLE bag RENAME TO sack")
    crash_at(pipeline, "after_alter")
    assert "again" not in pipeline.sync().stderr

    source.execute(
        "ALTER TABLE items DROP id, ADD PRIMARY KEY (title), ALTER n TYPE numeric(4,1)",
        "ALTER TABLE sack ALTER n TYPE text USING 'x'",
    )
    destination.unfed["public.items"] = ["id"]
    for point in ("before_commit", "before_rename"):
        crash_at(pipeline, point)
        assert destination.query("SELECT count(id) FROM items") == [(10,)]
    pipeline.command("delete")
    pipeline.assert_mirrored()
    assert destination.data_tables() == {"items", "sack"}
    assert {row[2] for row in destination.query("SHOW INDEX FROM items")} == {"PRIMARY", "mine"}


@on_mariadb
def test_a_type_that_mysql_widens_is_widened(family_server, destination, program):
    with family_server.database() as source:
        source.execute("CREATE TABLE t (id int PRIMARY KEY, v varchar(2), e enum('a'))")
        pipeline = pipeline_of(program, source, destination)
        pipeline.once()
        source.execute("ALTER TABLE t MODIFY v varchar(9), MODIFY e enum('a', 'b')")
        source.execute("INSERT INTO t VALUES (1, 'longer', 'b')")
        assert "again" not in pipeline.once().stderr
        assert destination.query("SELECT * FROM t") == [(1, "longer", "b")]


@on_mariadb
def test_substitutes_follow_a_type_that_is_widened(source, pipeline):
    tables = {
        "numbers": ("numeric(8,2)", "numeric", "NaN"),
        "moments": ("timestamp(3)", "timestamp(6)", "infinity"),
    }
    for name, (narrow, _, value) in tables.items():
        source.execute(
            f"CREATE TABLE {name} (id int PRIMARY KEY, v {narrow})",
            f"INSERT INTO {name} VALUES (1, '{value}'), (2, '{value}'), (3, NULL)",
            f"CREATE TABLE {name}_bag AS TABLE {name}",
            f"ALTER TABLE {name}_bag REPLICA IDENTITY FULL",
        )
    pipeline.once()
    for name, (_, wide, _) in tables.items():
        for table in (name, f"{name}_bag"):
            source.execute(f"ALTER TABLE {table} ALTER v TYPE {wide}")
            source.execute(f"DELETE FROM {table} WHERE id = 1")
    pipeline.sync()
    pipeline.command("verify")


@on_mariadb_and_mysql_when_full
def test_a_key_column_is_widened_at_the_cost_of_another(source, destination, pipeline):
    source.execute(
        "CREATE TABLE t (a text, b varchar(10), PRIMARY KEY (a, b))",
        "CREATE TABLE roomy (a varchar(10), b varchar(10), PRIMARY KEY (a, b))",
        "INSERT INTO t VALUES ('a', 'b'); INSERT INTO roomy VALUES ('a', 'b')",
    )
    pipeline.sync()
    before = generations(pipeline)
    for table in ("t", "roomy"):
        source.execute(f"ALTER TABLE {table} ALTER b TYPE varchar(100)")
        source.execute(f"INSERT INTO {table} VALUES ('c', repeat('d', 100))")
    pipeline.sync()
    assert copied_since(pipeline, before) == {"t"}
    assert destination.declared_types("t") == {"a": "varchar(668)", "b": "varchar(100)"}
    assert "again" not in pipeline.sync().stderr


def test_names_that_differ_only_in_case(source, destination, pipeline):
    create_items(source)
    pipeline.sync()
    source.execute(
        'ALTER TABLE items RENAME TO "Items"; ALTER TABLE "Items" RENAME label TO "Label"',
        'DELETE FROM "Items" WHERE id = 1',
    )
    assert "again" not in pipeline.sync().stderr
    assert destination.data_tables() == {"Items"}
    source.execute("CREATE TABLE items (other int PRIMARY KEY); INSERT INTO items VALUES (1)")
    pipeline.sync()


@on_mariadb
def test_a_server_that_folds_the_names_of_tables(own_server, source, program):
    with own_server(lower_case_table_names="1").database() as database:
        pipeline = Pipeline(program, source, MySqlDestination(database))
        create_items(source)
        pipeline.once()
        source.execute('ALTER TABLE items RENAME TO "Items"; DELETE FROM "Items" WHERE id = 1')
        assert "again" not in pipeline.once().stderr
        assert database.column("SELECT count(*) FROM items") == [9]
        assert database.column("SELECT table_name FROM _zb_tables") == ['"Items"']
        create_items(source)
        assert "would clash" in pipeline.once(status=1).stderr


@on_mariadb_and_mysql_when_full
def test_a_null_is_refused_where_the_server_would_invent_a_value(
    family_server, destination, program
):
    database, flags = destination.database, ("--error-policy", "dead_letter")
    database.execute(
        "CREATE TABLE t (id int PRIMARY KEY, n int AUTO_INCREMENT, at timestamp NOT NULL, KEY (n))"
    )
    at = "'2020-01-02 03:04:05'"

    def rows(id):
        return f"({id}, 0, {at}), ({id + 1}, NULL, {at}), ({id + 2}, 7, NULL), ({id + 3}, 7, 0)"

    with (
        family_server.configured(explicit_defaults_for_timestamp=0),
        family_server.database() as source,
    ):
        source.execute("CREATE TABLE t (id int PRIMARY KEY, n int, at timestamp NULL)")
        pipeline = pipeline_of(program, source, destination)
        for id in (10, 20):
            source.execute(LENIENT, f"INSERT INTO t VALUES {rows(id)}")
            pipeline.once(*flags)
        source.execute("UPDATE t SET at = NULL WHERE id = 10")
        pipeline.once(*flags)
        found = database.query("SELECT id, n, year(at) FROM t ORDER BY id")
        assert found == [(10, 0, 2020), (20, 0, 2020)]
        assert pipeline.command("dead-letters").stdout.count("a value of its own") == 7


@on_mariadb
def test_check_warns_of_commits_that_a_power_cut_would_undo(source, destination, pipeline):
    create_items(source)
    for setting in (0, 1, 2):
        with destination.server.configured(innodb_flush_log_at_trx_commit=setting):
            run = pipeline.check()
        assert ("innodb_flush_log_at_trx_commit" in run.stdout + run.stderr) == (setting != 1)


def test_refused_rows_harm_no_other(source, destination, pipeline):
    source.execute(
        "CREATE TABLE t (id text PRIMARY KEY, u int, n int, body text)",
        "INSERT INTO t VALUES ('a', 1, 1), ('b', 1, 2), ('c', 3, -1), ('d', 4, 4), ('e    ', 5, 5)",
    )
    exact = "utf8mb4_nopad_bin" if destination.server.is_mariadb else "utf8mb4_0900_bin"
    destination.database.execute(
        f"CREATE TABLE t (id varchar(3) COLLATE {exact} PRIMARY KEY, u int UNIQUE,"
        " n int CHECK (n > 0), body longtext, own int)",
        "INSERT INTO t VALUES ('d', 40, 40, NULL, 7), ('z', 9, 9, NULL, 8)",
    )
    flags = ("--on-full-load", "append", "--error-policy", "dead_letter")
    pipeline.once(*flags)
    source.execute(
        "INSERT INTO t VALUES ('f', 9, 6), ('g', 7, 7)",
        "UPDATE t SET u = 8 WHERE id = 'd'; UPDATE t SET u = 4 WHERE id = 'a'",
        "INSERT INTO t VALUES ('h', 10, 1, repeat('x', 1100000))",
    )
    with destination.server.configured(max_allowed_packet=1 << 20):
        pipeline.once(*flags)
    assert destination.query("SELECT id, u, n, own FROM t ORDER BY id") == [
        ("a", 4, 1, None),
        ("d", 8, 4, 7),
        ("g", 7, 7, None),
        ("z", 9, 9, 8),
    ]
    letters = pipeline.command("dead-letters").stdout
    for reason in ("Duplicate entry '1'", "Duplicate entry '9'", "longer than 3", "max_allowed"):
        assert reason in letters


def test_check_names_what_is_unfit_and_its_fixes_work(source, destination, pipeline):
    source.execute(
        "CREATE TABLE t (id varchar(9) PRIMARY KEY, price numeric(8,3), at timestamp, n int)",
        "INSERT INTO t VALUES ('a', 1.234, now(), 1), ('A', 0, NULL, 2)",
    )
    database = destination.database
    database.execute(
        "CREATE TABLE t (id varchar(9), price decimal(9,2), `at` datetime) ENGINE = MyISAM"
    )
    pipeline.destination_address = database.new_user(f"SELECT, DROP ON {database.name}.*").address
    for count in (1, 6):
        run = pipeline.check(status=1)
        fixes = [line.partition("Run: ")[2] for line in (run.stdout + run.stderr).splitlines()]
        fixes = [fix for fix in fixes if fix.startswith(("GRANT", "ALTER TABLE `"))]
        assert len(fixes) == count
        database.execute(*fixes)
    with pipeline.streaming() as run:
        pipeline.wait_until_mirrored(run)


@pytest.mark.fault_points
@on_mariadb
@pytest.mark.parametrize("point", ["before_commit", "before_rename"])
def test_a_deposed_owner_changes_nothing(source, destination, pipeline, postgres_store, point):
    create_items(source)
    source.execute(BAG, "INSERT INTO bag VALUES (1, 'a')")
    old = freeze_at(pipeline, point)
    expire_lease(PostgresDestination(postgres_store))
    new = pipeline.start()
    change_items(source)
    pipeline.wait_until_mirrored(new)
    thaw_deposed(old)
    change_items(source)
    pipeline.wait_until_mirrored(new)
    new.stop()
    assert destination.data_tables() == {"items", "bag"}


@pytest.mark.fault_points
@on_mariadb
def test_names_that_cannot_be_had(source, destination, pipeline):
    create_items(source, name='"odd\n"')
    assert "no space at the end" in pipeline.once(status=1).stderr
    source.execute('ALTER TABLE "odd\n" RENAME TO "a""b\'c`d\\$1"')
    crash_at(pipeline, "before_rename")
    taken = destination.relation("a\"b'c`d\\$1")
    destination.query(f"CREATE TABLE {taken} (id int PRIMARY KEY, label longtext, n int)")
    assert "created it during the copy" in pipeline.once(status=1).stderr
    pipeline.command("delete")
    assert len(destination.data_tables()) == 1
