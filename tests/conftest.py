"""Options and fixtures. Servers are shared within a worker; databases and stores are per test."""

import random
import shutil
import subprocess
from pathlib import Path

import pytest

from support.clickhouse import ClickHouseServer
from support.destinations.clickhouse import ClickHouseDestination
from support.destinations.json_lines import JsonLinesDestination
from support.destinations.mysql import MySqlDestination
from support.destinations.postgres import PostgresDestination
from support.destinations.sqlite import SqliteDestination
from support import mysql, waiting
from support.paths import DEFAULT_BINARY
from support.pipeline import Pipeline
from support.postgres import TEST_SETTINGS, PostgresServer, find_programs, major_version
from support.program import Program
from support.turns import take_turns

pytest.register_assert_rewrite("kit", "faults", "blueprints", "mysql", "iceberg", "console")

FAULT_TESTS = Path(__file__).parent / "e2e" / "faults"


def pytest_addoption(parser):
    parser.addoption("--binary", type=Path, default=DEFAULT_BINARY, help="the program to test")
    parser.addoption("--postgres", help="a version from conda-forge, in place of Debian's")
    parser.addoption("--mysql", default=mysql.DEFAULT_MYSQL_VERSION, help="a version of MySQL")
    parser.addoption("--full", action="store_true", help="use full sizes, and run the long tests")
    parser.addoption("--turn", type=int, help="run each case on one of its servers, chosen by this")
    parser.addoption("--seed", type=int, default=1, help="varies workloads and kill moments")
    parser.addoption("--kills", type=int, help="how many kills the soak tests share")
    parser.addoption("--minutes", type=float, default=0, help="how long the three daemons run")
    parser.addoption("--keep-store", action="store_true", help="renew the file in tests/stores")
    parser.addoption("--fuzz-seconds", type=int, help="for each target, in a build with libFuzzer")


def pytest_configure(config):
    if config.getoption("full"):
        waiting.allow_for_full_sizes()


@pytest.hookimpl(tryfirst=True)  # so that -m sees the markers added here
def pytest_collection_modifyitems(config, items):
    binary = config.getoption("binary")
    has_fault_points = binary.is_file() and b"TAILRACE_CRASH_AT" in binary.read_bytes()
    version = major_version(find_programs(config.getoption("postgres")))

    def applies(item):
        return (
            (config.getoption("full") or not item.get_closest_marker("full"))
            and (has_fault_points or not item.get_closest_marker("fault_points"))
            and all(version >= mark.args[0] for mark in item.iter_markers("postgres_from"))
        )

    kept = list(filter(applies, items))
    if config.getoption("turn") is not None:
        kept = take_turns(kept, config.getoption("turn"))
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    items[:] = kept
    for item in items:
        if item.path.parent == FAULT_TESTS and not item.get_closest_marker("unsanitized"):
            item.add_marker(pytest.mark.sanitized)
        if config.getoption("kills") and item.get_closest_marker("soak"):
            item.add_marker(pytest.mark.timeout(300 + 20 * config.getoption("kills")))
        elif config.getoption("minutes") and item.get_closest_marker("endurance"):
            item.add_marker(pytest.mark.timeout(600 + 60 * config.getoption("minutes")))
        elif config.getoption("full"):
            item.add_marker(pytest.mark.timeout(1800))


@pytest.fixture
def size(request):
    """size(small, full) picks the figure for this run."""
    return lambda small, full: full if request.config.getoption("full") else small


@pytest.fixture
def rng(request):
    seed = request.config.getoption("seed")
    print(f"random choices follow from --seed={seed}")
    return random.Random(f"{seed} {request.node.name}")


@pytest.fixture(scope="session")
def postgres_programs(request):
    return find_programs(request.config.getoption("postgres"))


@pytest.fixture(scope="session")
def source_server(postgres_programs):
    with PostgresServer(postgres_programs, **TEST_SETTINGS) as server:
        yield server


@pytest.fixture(scope="session")
def destination_server(postgres_programs):
    with PostgresServer(postgres_programs, **TEST_SETTINGS) as server:
        yield server


@pytest.fixture(scope="session")
def clickhouse_server():
    with ClickHouseServer() as server:
        yield server


@pytest.fixture(scope="session")
def mysql_program(request):
    try:
        return mysql.find_mysql(request.config.getoption("mysql"))
    except subprocess.CalledProcessError:
        if shutil.which("micromamba"):
            raise
        pytest.skip("MySQL comes from conda-forge, and micromamba is not on PATH")


@pytest.fixture(scope="session")
def mysql_server(mysql_program):
    with mysql.MySqlServer(mysql_program, **mysql.TEST_SETTINGS) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb_server():
    with mysql.MySqlServer(mysql.MARIADB, **mysql.TEST_SETTINGS) as server:
        yield server


@pytest.fixture(params=["mariadb", "mysql"])
def family(request):
    """Each in turn, unless the test chooses with a mark of mysql.kit."""
    return request.param


@pytest.fixture
def family_program(request, family):
    return mysql.MARIADB if family == "mariadb" else request.getfixturevalue("mysql_program")


@pytest.fixture
def family_server(request, family):
    return request.getfixturevalue(f"{family}_server")


@pytest.fixture
def source(source_server):
    with source_server.database() as database:
        yield database


@pytest.fixture
def postgres(destination_server):
    with destination_server.database() as database:
        yield PostgresDestination(database)


@pytest.fixture
def clickhouse(clickhouse_server):
    with clickhouse_server.database() as database:
        yield ClickHouseDestination(clickhouse_server, database)


@pytest.fixture
def mariadb(mariadb_server):
    with mariadb_server.database() as database:
        yield MySqlDestination(database)


@pytest.fixture
def sqlite(tmp_path):
    return SqliteDestination(tmp_path / "mirror.db")


@pytest.fixture
def json_lines():
    return JsonLinesDestination()


@pytest.fixture(params=["postgres", "sqlite", "clickhouse"])
def destination(request):
    """Each database in turn, unless the test chooses with kit.marks.into."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def program(request, tmp_path, source):
    """Depends on `source` so that its processes end before that database is dropped."""
    with Program(request.config.getoption("binary"), tmp_path) as program:
        yield program
    for run in program.runs:
        if run.stderr:
            print(f"--- {' '.join(run.command)}\n{run.stderr[-2000:]}")
    if misconduct := program.misconduct():
        pytest.fail("\n".join(misconduct), pytrace=False)


@pytest.fixture
def pipeline(source, destination, program):
    return Pipeline(program, source, destination)


@pytest.fixture
def second_shard(source, source_server, destination, program):
    """Another pipeline into the destination. Its table t has the id 100, and that of source 1."""
    table = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES "
    source.execute(table + "(1)")
    with source_server.database() as shard:
        shard.execute(table + "(100)")
        yield Pipeline(program, shard, destination, "second")


@pytest.fixture
def postgres_store(destination_server, program):
    """Moves the program's store to a PostgreSQL database."""
    with destination_server.database() as database:
        program.store = database.address
        yield database


@pytest.fixture(params=["sqlite_store", "postgres_store"])
def each_store(request):
    if request.param == "postgres_store":
        request.getfixturevalue("postgres_store")
