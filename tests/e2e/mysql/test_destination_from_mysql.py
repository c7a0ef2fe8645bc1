"""From MySQL or MariaDB, whose `family` it is, into each of the two."""

import pytest

from kit.reports import copied_since, generations
from mysql.kit import on_mariadb, on_mariadb_and_mysql_when_full, series
from mysql.random_values import carry_random_values, makers_for
from support.destinations.mysql import MySqlDestination


@pytest.fixture(params=["mariadb", "mysql"])
def destination(request):
    with request.getfixturevalue(f"{request.param}_server").database() as database:
        yield MySqlDestination(database)


into_mariadb = pytest.mark.parametrize("destination", ["mariadb"], indirect=True)


@pytest.mark.parametrize(
    "family, destination",
    [
        ("mariadb", "mariadb"),
        ("mysql", "mysql"),
        pytest.param("mariadb", "mysql", marks=pytest.mark.full),
        pytest.param("mysql", "mariadb", marks=pytest.mark.full),
    ],
    indirect=True,
)
def test_random_values(source, pipeline, rng, size):
    def valid(make):  # the oracle does not know which texts are an ENUM's
        return lambda rng: f"NULLIF({make(rng)}, 0)"

    makers = {
        declared: valid(make) if declared.startswith("ENUM") else make
        for declared, make in makers_for(source.server).items()
    }
    carry_random_values(source, pipeline, rng, size(20, 1000), makers=makers)
    pipeline.command("recopy")
    pipeline.sync()


@on_mariadb
def test_floats_that_were_rounded_past_their_bounds(source, pipeline):
    columns = "a float(9,3), b float(5,2), c float(8,0) unsigned, d double(20,7), n int"
    most = "999.99, 99999999, 9999999999999.9999999"
    rows = f"(999999.999, {most}, 0), (-999999.999, {most}, 0), (1.5, -999.99, 0, 0, 0)"

    def each(statement):
        source.execute(*(statement.replace("$t", table) for table in ("keyed", "bag")))
        pipeline.sync()

    source.execute(f"CREATE TABLE keyed ({columns}, PRIMARY KEY (a)); CREATE TABLE bag ({columns})")
    each(f"INSERT INTO $t VALUES {rows}")
    each("UPDATE $t SET n = 1")
    pipeline.command("recopy")
    each("DO 0")
    each("DELETE FROM $t WHERE a > 2")


@on_mariadb
def test_compressed_columns(source, pipeline):
    source.execute(
        "CREATE TABLE t (v varchar(99) COMPRESSED, b blob COMPRESSED, e enum('COMPRESSED'))",
        "CREATE TABLE packed (v text COMPRESSED); INSERT INTO packed VALUES ('a'), ('b')",
        "INSERT INTO t VALUES ('a', 'b', 1), ('c', 'd', 1)",
    )
    pipeline.sync()
    source.execute("DELETE FROM t LIMIT 1; DELETE FROM packed LIMIT 1")
    pipeline.sync()
    source.execute("ALTER TABLE t MODIFY v varchar(99)")
    pipeline.sync()
    source.execute("ALTER TABLE t ADD PRIMARY KEY (v)")
    pipeline.sync()


@on_mariadb_and_mysql_when_full
def test_labels_in_the_binary_character_set(source, pipeline):
    columns = "e enum('a', 'A', 'é') CHARACTER SET binary, s set('x', 'X') CHARACTER SET binary"
    source.execute(
        f"CREATE TABLE keyed ({columns}, PRIMARY KEY (e)); CREATE TABLE bag ({columns})",
        *(f"INSERT INTO {table} VALUES (1, 1), (2, 3)" for table in ("keyed", "bag")),
    )
    pipeline.sync()
    for table in ("keyed", "bag"):
        source.execute(f"INSERT INTO {table} VALUES (3, 2); DELETE FROM {table} WHERE e = 2")
    pipeline.sync()
    pipeline.command("verify")


@on_mariadb
@into_mariadb
def test_keys_that_differ_only_in_case_are_repaired(source, destination, pipeline):
    """There are enough that some key's two spellings are repaired in different rounds."""
    source.execute(
        "CREATE TABLE t (id varchar(9) COLLATE utf8mb4_general_ci PRIMARY KEY, n int)",
        f"INSERT INTO t SELECT concat(IF(g % 2, 'a', 'B'), g), g FROM {series(1, 2600)}",
    )
    pipeline.sync()
    destination.query("UPDATE t SET id = IF(n % 2, upper(id), lower(id))")
    before = generations(pipeline)
    pipeline.command("verify", status=1)
    pipeline.command("verify", "--repair")
    pipeline.assert_mirrored()
    assert not copied_since(pipeline, before)


@on_mariadb
@into_mariadb
def test_an_invalid_label_outlives_its_enum(source, pipeline):
    source.execute("CREATE TABLE t (e enum('a')); INSERT IGNORE INTO t VALUES ('a'), ('z'), ('z')")
    pipeline.once()
    source.execute("ALTER TABLE t MODIFY e enum('a', 'why?')")
    pipeline.sync()
    source.execute("DELETE FROM t WHERE e = 0 LIMIT 1")
    pipeline.sync()
