"""Where a copy ends and the log begins, and where a pipeline resumes."""

from contextlib import contextmanager
from dataclasses import replace

import pytest

from kit.copies import kill_when_a_range_is_kept
from kit.faults import crash_at
from kit.marks import into, into_servers
from kit.reports import copied_since, generations, lines_with, table_statuses
from mysql.kit import on_mariadb, on_mariadb_and_mysql_when_full, on_mysql, pipeline_of, series
from support.background import repeating
from support.pipeline import Pipeline
from support.proxy import Proxy
from support.server import HOST
from support.waiting import wait_until

TABLE = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)"
WITHOUT_GTIDS = {"gtid_mode": "OFF"}


@contextmanager
def churning(source, rng):
    """Writes that a copy which is a moment off its position would get wrong."""

    def write():
        id, other = rng.randrange(1, 3000), rng.randrange(3000, 6000)
        cursor.execute(
            rng.choice(
                [
                    f"UPDATE IGNORE keyed SET id = {other} WHERE id = {id}",
                    f"UPDATE IGNORE keyed SET id = {id}, n = n + 1 WHERE id = {other}",
                    f"INSERT INTO bag VALUES ({id % 5})",
                    f"DELETE FROM bag WHERE n = {id % 5} LIMIT 1",
                ]
            )
        )

    source.execute(
        "CREATE TABLE keyed (id int PRIMARY KEY, n int); CREATE TABLE bag (n int)",
        f"INSERT INTO keyed SELECT g, 0 FROM {series(1, 3000)}",
    )
    with source.session() as cursor, repeating(write):
        yield


@into_servers
@pytest.mark.threads
def test_a_copy_under_writes_meets_the_log_exactly(source, pipeline, rng):
    with churning(source, rng):
        pipeline.once("--copy-rate", "10000")
        pipeline.command("recopy", "bag")
        pipeline.once()
    pipeline.sync()


@pytest.mark.threads
@on_mariadb_and_mysql_when_full
@into("postgres")
def test_several_connections_copy_one_table_under_writes(source, pipeline, rng):
    source.execute(
        "CREATE TABLE wide (id int PRIMARY KEY, pad text)",
        f"INSERT INTO wide SELECT g, REPEAT('x', 999) FROM {series(1, 4000)}; ANALYZE TABLE wide",
    )

    def write():
        source.execute(f"UPDATE IGNORE wide SET id = -id WHERE id = {rng.randrange(4000)}")

    read = f'SELECT "id", "pad" FROM "{source.name}"."wide"'

    def readers():
        threads = "SELECT count(DISTINCT thread_id) FROM mysql.general_log WHERE argument LIKE %s"
        return source.server.admin.value(threads, f"{read}%")

    with Proxy(source.port) as proxy:
        pipeline.source_address = f"{proxy.reroute(pipeline.source_address)}?ssl-mode=DISABLED"
        # Else the first to connect could take every range before a busy machine starts the others.
        first = proxy.before(read.encode(), lambda: wait_until(readers, "a second reader"))
        with source.server.configured(log_output="TABLE", general_log=1):
            with repeating(write, pause=0.01):
                pipeline.once("--copy-workers", "3", "--copy-rate", "4000")
        pipeline.sync()
    assert first.sprung.is_set() and readers() > 1


@on_mysql
@into("postgres")
def test_without_gtids_a_file_and_offset_serve(own_server, program, destination, rng):
    server = own_server(**WITHOUT_GTIDS)
    with server.database() as source:
        pipeline = pipeline_of(program, source, destination)
        with churning(source, rng):
            pipeline.once()
            earlier = generations(pipeline)
            source.execute("FLUSH BINARY LOGS")
            pipeline.once()
        server.restart()
        pipeline.sync()
        # An idle pipeline moves on to the newest file, so that the older ones can go.
        source.execute("FLUSH BINARY LOGS")
        pipeline.once()
        server.admin.query("PURGE BINARY LOGS TO %s", server.binlogs()[-1])
        source.execute("DELETE FROM bag LIMIT 1")
        pipeline.sync()
        assert not copied_since(pipeline, earlier)

        with server.down():
            (server.data / "auto.cnf").unlink()
        assert "another server" in lines_with(pipeline.sync(), "warning: ")


@on_mariadb
@into("sqlite")
@pytest.mark.parametrize(
    "key",
    [
        "g",
        pytest.param("g * g * 1000", marks=pytest.mark.full),
        pytest.param("CONCAT(IF(g % 2, 'a', 'B'), g)", id="text"),
    ],
)
def test_a_killed_copy_keeps_its_finished_ranges(source, pipeline, key):
    of_key = "varchar(20)" if "CONCAT" in key else "bigint"
    source.execute(
        f"CREATE TABLE t (id {of_key} PRIMARY KEY, pad text)",
        f"INSERT INTO t SELECT {key}, REPEAT('x', 30) FROM {series(1, 60_000)}; ANALYZE TABLE t",
    )
    kill_when_a_range_is_kept(pipeline)
    source.execute("DELETE FROM t ORDER BY id LIMIT 5; DELETE FROM t ORDER BY id DESC LIMIT 5")
    pipeline.sync()
    assert set(generations(pipeline).values()) == {1}


@into("postgres")
@pytest.mark.fault_points
@pytest.mark.sanitized
def test_a_kill_around_a_commit_repeats_no_row(source, pipeline):
    source.execute("CREATE TABLE bag (n int)")
    pipeline.once()
    for n, point in enumerate(["before_commit", "after_commit", "before_acknowledge"]):
        source.execute(f"INSERT INTO bag VALUES ({n}); INSERT INTO bag VALUES ({n})")
        crash_at(pipeline, point)
    pipeline.sync()


@into("clickhouse")
def test_a_purged_position_leads_to_a_new_copy(source, pipeline):
    source.execute(TABLE)
    pipeline.sync()
    source.execute("DELETE FROM t WHERE id = 1")
    source.server.purge_binlogs()
    assert "purged" in lines_with(pipeline.sync(), "warning: ")

    # With its tables idle, it keeps up with what else is logged.
    earlier = generations(pipeline)
    with source.server.database() as other:
        other.execute(TABLE)
    pipeline.once()
    source.server.purge_binlogs()
    source.execute("INSERT INTO t VALUES (3)")
    pipeline.sync()
    assert not copied_since(pipeline, earlier)


@on_mysql
@into("sqlite")
def test_holes_and_tags_in_a_gtid_set_lose_nothing(source, pipeline):
    origin = source.value("SELECT uuid()")

    def insert(id, gtid):
        source.execute(f"SET gtid_next = '{gtid}'", f"INSERT INTO t VALUES ({id})")

    source.execute("CREATE TABLE t (id int PRIMARY KEY)")
    pipeline.sync()
    earlier = generations(pipeline)
    for steps in ([(1, 1), (9, 9)], [(2, 2), (20, "tag:300")], [(21, "tag:1"), (3, 3)], [(8, 8)]):
        for id, number in steps:
            insert(id, f"{origin}:{number}")
        pipeline.sync()
    assert not copied_since(pipeline, earlier)


@on_mariadb
@into("sqlite")
def test_each_domain_is_resumed(source, pipeline):
    source.execute(TABLE)
    pipeline.sync()
    earlier = generations(pipeline)
    for id, domain in enumerate([7, 0, 7], 3):
        source.execute(f"SET gtid_domain_id = {domain}; INSERT INTO t VALUES ({id})")
        pipeline.sync()
    assert not copied_since(pipeline, earlier)


@into("clickhouse")
def test_a_restored_server_whose_log_has_grown_again_is_copied(own_server, program, destination):
    server = own_server()
    with server.database() as source:
        source.execute(TABLE)
        pipeline = pipeline_of(program, source, destination)
        pipeline.sync()
        server.back_up()
        source.execute("INSERT INTO t VALUES (3)", "INSERT INTO t VALUES (4)")
        pipeline.sync()
        server.restore()
        source.execute(*(f"INSERT INTO t VALUES ({id})" for id in range(11, 20)))
        assert "restored" in lines_with(pipeline.sync(), "warning: ")


def follow(replica, primary):
    settings = {"HOST": HOST, "PORT": primary.port, "USER": "admin", "PASSWORD": primary.password}
    word = "MASTER" if replica.is_mariadb else "SOURCE"
    login = ", ".join(f"{word}_{name} = {value!r}" for name, value in settings.items())
    change = f"CHANGE MASTER TO {login}, MASTER_USE_GTID = slave_pos"
    if not replica.is_mariadb:
        change = f"CHANGE REPLICATION SOURCE TO {login}, SOURCE_AUTO_POSITION = 1"
        change += ", GET_SOURCE_PUBLIC_KEY = 1"
    replica.admin.execute(change, "FLUSH BINARY LOGS; FLUSH BINARY LOGS; START REPLICA")


@into("postgres")
def test_a_promoted_replica_needs_a_copy_only_if_it_lacks_what_was_delivered(
    own_server, program, destination
):
    primary, replica = own_server(), own_server(server_id="2", log_slave_updates="ON")
    follow(replica, primary)
    with primary.database() as source:
        standby = replace(replica.admin, name=source.name)
        source.execute(TABLE)
        on_primary = Pipeline(program, source, destination)
        on_replica = Pipeline(program, standby, destination)
        on_primary.sync()
        earlier = generations(on_primary)
        source.execute("INSERT INTO t VALUES (3)")
        counted = (
            f"SELECT count(*) FROM information_schema.tables WHERE table_schema = '{source.name}'"
        )
        wait_until(
            lambda: replica.admin.value(counted) and 3 in standby.column("SELECT id FROM t"),
            "the replica",
        )
        on_replica.sync()
        assert not copied_since(on_replica, earlier)

        replica.admin.execute("STOP REPLICA")
        source.execute("INSERT INTO t VALUES (4)")
        on_primary.sync()
        assert not copied_since(on_primary, earlier)
        standby.execute(*(f"INSERT INTO t VALUES ({id})" for id in range(11, 15)))
        assert "copying every table again" in lines_with(on_replica.sync(), "warning: ")


@on_mariadb
@into("sqlite")
@pytest.mark.fault_points
@pytest.mark.sanitized
@pytest.mark.parametrize("ahead", ["sink", "copy"])
def test_what_is_ahead_of_the_checkpoint_is_not_trusted_on_a_promoted_replica(
    own_server, program, destination, ahead
):
    primary, replica = own_server(), own_server(server_id="2", log_slave_updates="ON")
    follow(replica, primary)

    def catch_up():
        wanted = primary.admin.value("SELECT @@gtid_binlog_pos")
        assert replica.admin.value("SELECT MASTER_GTID_WAIT(%s, 60)", wanted) == 0

    with primary.database() as source:
        standby = replace(replica.admin, name=source.name)
        source.execute(f"{TABLE}; CREATE TABLE bag (n int)")
        on_primary = Pipeline(program, source, destination)
        on_primary.sync()
        catch_up()
        if ahead == "sink":
            # The replica's own transaction takes the position of the one that was delivered.
            replica.admin.execute("SET gtid_domain_id = 9; CREATE DATABASE its_own")
            source.execute("INSERT INTO bag VALUES (1)")
            crash_at(on_primary, "after_commit")
            catch_up()
        else:
            replica.admin.execute("STOP REPLICA")
            source.execute("INSERT INTO t VALUES (100)", "INSERT INTO t VALUES (101)")
            on_primary.command("recopy", "t")
            crash_at(on_primary, "before_handover")
            standby.execute(*(f"INSERT INTO t VALUES ({id})" for id in range(3, 8)))
        assert "again" in lines_with(Pipeline(program, standby, destination).sync(), "warning: ")


@on_mariadb
@into("sqlite")
def test_a_slow_copy_of_a_myisam_table_holds_up_no_writer(source, pipeline):
    source.execute(
        "CREATE TABLE t (id int PRIMARY KEY, pad text) ENGINE = MyISAM",
        f"INSERT INTO t SELECT g, REPEAT('x', 12000) FROM {series(1, 9000)}",
    )
    run = pipeline.start("--copy-rate", "20", "--copy-workers", "1")
    run.wait_for(lambda: lines_with(run, "copying 1 table"), "the copy")
    run.wait_for(
        lambda: table_statuses(pipeline).get(f"{source.name}.t", {}).get("rows_copied"), "rows"
    )
    source.execute("SET lock_wait_timeout = 20", "UPDATE t SET pad = '' WHERE id = 9000")
    assert pipeline.status()["state"] != "streaming"
    run.kill()
    source.server.purge_binlogs()


@into("sqlite")
def test_a_row_that_the_application_has_locked_is_repaired(source, pipeline):
    source.execute(TABLE)
    pipeline.once()
    pipeline.destination.query("DELETE FROM t")
    with source.session() as holder:
        holder.execute("BEGIN")
        holder.execute("UPDATE t SET id = id + 10")
        pipeline.command("verify", "--repair")
        pipeline.assert_mirrored()
