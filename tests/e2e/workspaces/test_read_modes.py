"""Sources that are only copied, or only followed, and where the following starts."""

import signal
import time
from dataclasses import replace
from datetime import datetime, timezone

import pytest

from kit.faults import frozen
from mysql.kit import on_mariadb_and_mysql_when_full
from support.mysql import TEST_SETTINGS as MYSQL_TEST_SETTINGS
from support.mysql import MySqlServer
from support.postgres import TEST_SETTINGS, PostgresServer, Standby
from support.waiting import wait_until
from support.workspaces import feed, step, sync, target, view

ITEMS = "CREATE TABLE items (id int PRIMARY KEY, n int)"
STAMPED = step("map", "stamped", "items", fields={"at": "=ts"})


def mirror(work, inputs="/.*/", **settings):
    work.define("shop", serve=sync(inputs, "reports"), settings=settings)


def keyed(table, column="id"):
    return {"name": table, "pk": [column]}


def held(database, table="items", columns="*"):
    return database.query(f"SELECT {columns} FROM {table} ORDER BY 1")


def now_ms():
    return int(time.time() * 1000)


def instant(seconds):
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def next_second():
    """MariaDB's binlog, and the start of any binlog file, tell only whole seconds."""
    second = int(time.time()) + 1
    wait_until(lambda: time.time() > second + 0.02, "the next second")
    return second


@pytest.fixture
def depot(family_server):
    with family_server.database() as database:
        yield database


def test_a_snapshot_needs_only_select_and_works_on_a_standby(postgres_programs, work, reports):
    with PostgresServer(postgres_programs, **TEST_SETTINGS, wal_level="replica") as server:
        shop, reader = server.admin, server.admin.new_role()
        shop.execute(
            "CREATE TABLE items (id int PRIMARY KEY DEFERRABLE, n int,"
            "  twice int GENERATED ALWAYS AS (2 * n) STORED);"
            "CREATE TABLE bag (n int); CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY);"
            "CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id);"
            "CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);"
            "CREATE TABLE high PARTITION OF parts DEFAULT; CREATE TABLE hidden (id int);"
            "INSERT INTO items VALUES (1, 5); INSERT INTO bag VALUES (7), (8);"
            "INSERT INTO scratch VALUES (3); INSERT INTO parts VALUES (1), (11);"
            f"GRANT SELECT ON items, bag, scratch, parts TO {reader.user}"
        )
        tables = (keyed("bag", "n"), "/.*/")
        work.write(feed("shop", reader.address, *tables))
        mirror(work, read_mode="snapshot_only")
        assert "no right to read public.hidden" in work.once().stderr
        assert work.status()["state"] == "completed"
        assert held(reports) == [(1, 5, 10)]
        assert held(reports, "bag") == [(7,), (8,)]
        assert held(reports, "scratch") == [(3,)]
        assert held(reports, "parts") == [(1,), (11,)]
        assert shop.slots() == shop.publications() == []

        shop.execute("INSERT INTO items VALUES (2, 6)")
        with Standby(server) as standby:
            address = replace(reader, port=standby.port).address
            work.write(feed("shop", address, *tables))
            assert "scratch is unlogged" in work.once().stderr
        assert held(reports) == [(1, 5, 10), (2, 6, 12)]


def test_views_are_copied_if_they_are_named(work, shop, reports):
    shop.execute(
        f"{ITEMS}; INSERT INTO items VALUES (1, 5), (2, 50);"
        "CREATE FUNCTION total() RETURNS bigint LANGUAGE sql AS 'SELECT sum(n) FROM items';"
        "CREATE VIEW large AS SELECT id, total() FROM items WHERE n > 10;"
        "CREATE MATERIALIZED VIEW sums AS SELECT sum(n) FROM items;"
        "CREATE VIEW other AS SELECT 1 AS id"
    )
    work.write(feed("shop", shop.address, keyed("large"), keyed("sums", "sum"), mode="snapshot"))
    mirror(work)
    work.once()
    assert held(reports, "large") == [(2, 55)]
    assert held(reports, "sums") == [(55,)]
    assert not reports.has("other") and not reports.has("items")


def copy_while_locked(work, shop, table, change):
    """Commits the change after the snapshot was taken, and before that table is read."""
    with shop.session() as writer:
        writer.execute(f"BEGIN; LOCK {table}")
        run = work.start("--once")
        waiting = f"SELECT FROM pg_locks WHERE NOT granted AND relation = '{table}'::regclass"
        run.wait_for(lambda: shop.query(waiting), "the copy to wait")
        writer.execute(f"{change}; COMMIT")
    run.expect_exit(0)


def test_all_copiers_see_one_moment(work, shop, reports):
    for table in "abc":
        shop.execute(f"CREATE TABLE {table} (id int PRIMARY KEY); INSERT INTO {table} VALUES (1)")
    mirror(work, read_mode="snapshot_only")
    copy_while_locked(work, shop, "b", "; ".join(f"UPDATE {table} SET id = 2" for table in "abc"))
    assert [held(reports, table) for table in "abc"] == [[(1,)]] * 3


def test_a_view_of_a_table_that_is_rewritten_meanwhile_does_not_seem_empty(work, shop, reports):
    shop.execute(f"{ITEMS}; INSERT INTO items VALUES (1, 5); CREATE VIEW shown AS TABLE items")
    work.write(feed("shop", shop.address, keyed("shown"), mode="snapshot"))
    mirror(work)
    copy_while_locked(work, shop, "items", "TRUNCATE items; INSERT INTO items VALUES (2, 6)")
    assert held(reports, "shown") == [(2, 6)]


@on_mariadb_and_mysql_when_full
def test_a_snapshot_of_mysql_needs_only_select_and_shows_one_moment(depot, work, reports):
    depot.execute(
        "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY);"
        "CREATE TABLE bag (n int) ENGINE = MyISAM; CREATE VIEW shown AS SELECT id + 1 AS id FROM a;"
        "INSERT INTO a VALUES (1); INSERT INTO b VALUES (1); INSERT INTO bag VALUES (7), (8)"
    )
    reader = depot.new_user(f"SELECT ON {depot.name}.*")
    work.write(feed("shop", reader.address, "a", "b", keyed("bag", "n"), keyed("shown")))
    mirror(work, read_mode="snapshot_only")
    waiting = (
        "SELECT 1 FROM information_schema.processlist"
        " WHERE user = %s AND state LIKE 'Waiting for table%%' AND info NOT LIKE '%%LIMIT 0'"
    )
    with depot.session() as writer:
        writer.execute("LOCK TABLES b WRITE")
        run = work.start("--once")
        run.wait_for(lambda: depot.query(waiting, reader.user), "the copy to wait")
        writer.execute("UPDATE b SET id = 2")
    run.expect_exit(0)
    assert work.status()["state"] == "completed"
    assert held(reports, "a") == held(reports, "b") == [(1,)]
    assert held(reports, "bag") == [(7,), (8,)]
    assert held(reports, "shown") == [(2,)]

    work.once()
    assert held(reports, "b") == [(2,)]
    assert held(reports, "bag") == [(7,), (8,)]


def test_a_rerun_removes_vanished_rows(work, shop, destination):
    def ids():
        return [id for id, in held(destination, destination.current("items"), "id")]

    shop.execute(f"{ITEMS}; INSERT INTO items VALUES (1, 1), (2, 2)")
    work.write(target("reports", destination.address))
    mirror(work, read_mode="snapshot_only")
    work.start().expect_exit(0)
    assert ids() == [1, 2]
    shop.execute("DELETE FROM items WHERE id = 1; INSERT INTO items VALUES (3, 3)")
    work.start().expect_exit(0)
    assert ids() == [2, 3]


def test_a_schedule_copies_again(work, shop, reports):
    shop.execute(f"{ITEMS}; INSERT INTO items VALUES (1, 1), (2, 2)")
    mirror(work, read_mode="snapshot_only", schedule="1s")
    run = work.start()
    run.wait_for(lambda: reports.has("items") and reports.count("items") == 2, "the first copy")
    shop.execute("DELETE FROM items WHERE id = 1")
    run.wait_for(lambda: held(reports) == [(2, 2)], "the next copy")
    run.stop()
    assert shop.database.slots() == []


@pytest.mark.fault_points
def test_a_killed_snapshot_keeps_nothing_of_the_earlier_moment(work, shop, reports):
    shop.execute(f"{ITEMS}; INSERT INTO items SELECT g, 1 FROM generate_series(1, 1000) g")
    mirror(work, read_mode="snapshot_only")
    work.program.env["TAILRACE_CRASH_AT"] = "before_handover:1"
    work.once(status=-9)
    del work.program.env["TAILRACE_CRASH_AT"]
    shop.execute("UPDATE items SET n = 2")
    work.once()
    assert reports.query("SELECT n, count(*) FROM items GROUP BY n") == [(2, 1000)]


@pytest.mark.parametrize("start", ["latest", "earliest"])
def test_cdc_only_on_postgresql_starts_with_its_slot(work, shop, reports, start):
    shop.execute(f"{ITEMS}; INSERT INTO items VALUES (1, 1), (2, 2), (3, 3)")
    mirror(work, read_mode="cdc_only", start_from=start)
    work.once()
    shop.execute("UPDATE items SET n = 20 WHERE id = 2; DELETE FROM items WHERE id = 3")
    shop.execute("INSERT INTO items VALUES (4, 4)")
    work.once()
    assert held(reports) == [(2, 20), (4, 4)]


def test_postgresql_cannot_go_back_to_an_instant_unless_it_is_copied(work, shop, reports):
    shop.execute(f"{ITEMS}; INSERT INTO items VALUES (1, 1)")
    mirror(work, read_mode="cdc_only", start_from="2020-01-01T00:00:00Z")
    assert "start_from" in work.once(status=1).stderr
    assert shop.database.slots() == []
    mirror(work, start_from="2020-01-01T00:00:00Z")
    work.once()
    assert held(reports) == [(1, 1)]


@pytest.mark.parametrize(
    "family, settings",
    [
        ("mariadb", {}),
        ("mysql", {}),
        pytest.param("mysql", {"gtid_mode": "OFF"}, marks=pytest.mark.full),
    ],
    indirect=["family"],
    ids=["mariadb", "mysql", "mysql-by-file"],
)
def test_mysql_goes_back_as_far_as_its_binlog(family_program, settings, work, reports):
    def follow(name, start, status=0):
        work.name = name
        serve = sync("/.*/", "reports", rename={"prefix": f"{name}_"})
        work.define("shop", serve=serve, settings={"read_mode": "cdc_only", "start_from": start})
        said = work.once(status).stderr
        (work.folder / f"{name}.tap.yml").unlink()
        return said if status else [id for id, in held(reports, f"{name}_items", "id")]

    with MySqlServer(family_program, **MYSQL_TEST_SETTINGS | settings) as server:
        with server.database() as depot:
            work.write(feed("shop", depot.new_reader().address))
            depot.execute(ITEMS, "INSERT INTO items VALUES (1, 1)")
            depot.execute("CREATE TABLE later (id int PRIMARY KEY)", "INSERT INTO later VALUES (1)")
            depot.execute("FLUSH BINARY LOGS", "INSERT INTO items VALUES (2, 2)")
            middle = next_second()
            depot.execute("INSERT INTO items VALUES (3, 3)", "CREATE INDEX by_n ON items (n)")
            assert follow("first", "earliest") == [1, 2, 3]
            assert held(reports, "first_later") == [(1,)]
            assert follow("since", instant(middle)) == [3]
            assert "older than the binlog" in follow("old", "2020-01-01T00:00:00Z", 1)
            assert "in the future" in follow("new", "2999-01-01T00:00:00Z", 1)

            depot.execute("INSERT INTO items VALUES (4, 4)")
            assert follow("since", instant(middle)) == [3, 4]
            depot.execute("ALTER TABLE items MODIFY n bigint")
            assert "items was altered" in follow("altered", "earliest", 1)
            server.purge_binlogs()
            depot.execute("INSERT INTO items VALUES (5, 5)")
            assert "older than the binlog" in follow("purged", instant(middle), 1)
            assert follow("rest", "earliest") == [5]


def check_times(work, reports, database, slack_ms, *prologue):
    """A copied row bears its snapshot's time, and a change that of its commit, not its delivery."""
    database.execute(ITEMS, "INSERT INTO items VALUES (1, 1)")
    work.define("shop", STAMPED, serve=sync("stamped", "reports"))
    start = now_ms()
    work.once()
    copied = now_ms()
    database.execute(
        "INSERT INTO items VALUES (2, 2)", *prologue, "INSERT INTO items VALUES (3, 3)"
    )
    committed = now_ms()
    work.once()
    first, *changes = (at for _, at in held(reports, columns="id, at"))
    assert start <= first <= copied
    assert len(changes) == 2 and all(copied - slack_ms <= at <= committed for at in changes)


def test_ts_on_postgresql(work, shop, reports):
    check_times(work, reports, shop, 0)


def test_ts_on_mysql(depot, work, reports):
    work.write(feed("shop", depot.new_reader().address))
    if depot.is_mariadb:
        check_times(work, reports, depot, 1000)
    else:
        check_times(work, reports, depot, 0, "SET gtid_next = 'AUTOMATIC:tagged'")


@pytest.mark.fault_points
def test_an_append_gets_each_row_of_a_busy_mysql_table_once(depot, work, reports):
    depot.execute(ITEMS, "INSERT INTO items VALUES (1, 1)")
    work.write(feed("shop", depot.new_reader().address))
    work.define("shop", serve=sync("items", "reports", write_mode="append"))
    run = frozen(work.program, "after_slot", lambda: work.start("--once"))
    depot.execute("INSERT INTO items VALUES (2, 2)")
    run.process.send_signal(signal.SIGCONT)
    run.expect_exit(0)
    work.once()
    assert held(reports) == [(1, 1), (2, 2)]


UNIQUES = (
    "CREATE TABLE items (id int PRIMARY KEY, code varchar(9) NOT NULL UNIQUE, name varchar(9));"
    "INSERT INTO items VALUES (1, 'a', 'x');"
)


def check_unique_keys(work, store):
    work.define("shop", view=view("named", "items", "name"))
    assert "view-key-not-feed-identity" in work.once(status=1).stderr
    work.define("shop", view=view("coded", "items", "code"))
    work.once()
    assert held(store, "coded", "code") == [("a",)]


def test_only_a_whole_unique_index_of_postgresql_keys_a_view(work, shop, store):
    shop.execute(
        f"{UNIQUES} CREATE UNIQUE INDEX ON items (name) WHERE id > 5;"
        "CREATE UNIQUE INDEX ON items (name, (id + 1))"
    )
    check_unique_keys(work, store)


@on_mariadb_and_mysql_when_full
def test_only_a_whole_unique_index_of_mysql_keys_a_view(depot, work, store):
    depot.execute(f"{UNIQUES} CREATE UNIQUE INDEX by_name ON items (name(3))")
    work.write(feed("shop", depot.new_reader().address))
    check_unique_keys(work, store)
