"""One daemon, on either store."""

import socket

import pytest

from blueprints.kit import (
    AUDITED,
    LONG_LEASE,
    MIRROR,
    SHORT_LEASE,
    WITNESS,
    change_items,
    create_items,
    insert_items,
    ledger,
    on_postgres,
    on_sqlite,
    span,
    wait_until_holds,
)
from kit.reports import assert_explained, lines_with
from support.blueprints import chain, is_healthy, node, sink, trigger
from support.server import HOST, free_port
from support.sql import series


@pytest.mark.threads
def test_a_publish_a_pause_or_plain_sql_re_arms_the_daemon(site, db, program, items):
    def enable(value):
        return lambda: db.execute(
            f"UPDATE x_blueprints SET enabled = {value} WHERE name = 'audited'"
        )

    def command(name):
        return lambda: program.run(name, "audited")

    with site.serving(*LONG_LEASE) as daemon:
        site.publish(AUDITED, WITNESS)
        wait_until_holds(daemon, db, "mirrored")
        ways = [(enable("false"), enable("true")), (command("pause"), command("resume"))]
        for id, (stop, go) in enumerate(ways, 11):
            stop()
            daemon.wait_for(lambda: "audited" not in site.owners(), "the daemon to let go")
            assert site.status("audited")["state"] == "paused"
            db.execute(insert_items(id))
            wait_until_holds(daemon, db, "witnessed")
            assert ledger(db) == span(1, id - 1)
            go()
            wait_until_holds(daemon, db, "mirrored")
    assert ledger(db) == span(1, 12) and site.owners() == {}


@pytest.mark.threads
def test_the_daemon_runs_the_pipelines_of_replicate(site, program, other_postgres, other_sqlite):
    origin, target = other_postgres, other_sqlite
    create_items(origin)
    create_items(origin, 3, "parts")
    replicate = ("replicate", origin.address, target.address, "--name", "copy")
    program.run(*replicate, "--tables", "items", "--once")
    program.run("replicate", origin.address, "-", "--name", "lines", "--once")

    with site.serving(*LONG_LEASE) as daemon:
        change_items(origin)
        wait_until_holds(daemon, target, "items", source=origin)
        assert site.owners() == {"copy": daemon.process.pid}
        assert site.db.query("SELECT mode FROM x_re_cursors WHERE key = 'copy'") == [("log",)]

        command = program.start(*replicate, "--tables", "items,parts")
        wait_until_holds(daemon, target, "parts", "SELECT * FROM parts", source=origin)
        assert site.owners() == {"copy": daemon.process.pid}
        if command.alive:  # standing by
            command.process.terminate()
        command.expect_exit(0)

        program.run("pause", "copy")
        daemon.wait_for(lambda: "zb_pipeline_copy" not in origin.database.slots(), "no slot")
        change_items(origin)
        program.run("resume", "copy")
        wait_until_holds(daemon, target, "items", source=origin)

        program.run("delete", "copy")
        assert origin.database.slots() == ["zb_pipeline_lines"]
    assert daemon.stdout == ""


@on_sqlite
@pytest.mark.full
def test_a_failed_pipeline_of_replicate_is_tried_again(site, program, other_postgres, other_sqlite):
    origin, target = other_postgres, other_sqlite
    create_items(origin)
    target.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, label TEXT, n INTEGER UNIQUE)")
    program.run("replicate", origin.address, target.address, "--name", "copy", "--once")
    target.execute("INSERT INTO items VALUES (0, 'in the way', 11)")
    with site.serving() as daemon:
        origin.execute(insert_items(11))
        site.wait_for_state(daemon, "copy", "failed")
        target.execute("DELETE FROM items WHERE id = 0")
        wait_until_holds(daemon, target, "items", source=origin)


@on_postgres
@pytest.mark.threads
@pytest.mark.parametrize("crash", [False, True], ids=["restart", "crash"])
def test_the_daemon_outlives_its_store(
    site, db, program, items, other_postgres, other_sqlite, crash
):
    create_items(other_postgres)
    program.run("replicate", other_postgres.address, other_sqlite.address, "--once")
    site.once(AUDITED)
    epochs = site.epochs()
    with site.serving(*SHORT_LEASE) as daemon:
        db.execute(insert_items(11))
        wait_until_holds(daemon, db, "mirrored")
        db.execute(insert_items(12))
        said = daemon.stderr
        with db.database.server.down(crash):
            change_items(other_postgres)
            daemon.wait_for(lambda: daemon.stderr != said, "the daemon to miss its store")
        db.execute(insert_items(13))
        wait_until_holds(daemon, db, "mirrored")
        change_items(other_postgres)
        wait_until_holds(daemon, other_sqlite, "items", source=other_postgres)
        site.publish(WITNESS)
        wait_until_holds(daemon, db, "witnessed")
    assert ledger(db) == span(1, 13) and site.epochs()["audited/in"] == epochs["audited/in"]


@on_sqlite
def test_a_second_daemon_on_a_sqlite_store_takes_over_from_a_killed_one(site, db, items):
    site.publish(AUDITED)
    first = site.serve(*SHORT_LEASE)
    wait_until_holds(first, db, "mirrored")
    with site.serving(*SHORT_LEASE) as second:
        db.execute(insert_items(11))
        first.kill()
        db.execute(insert_items(12))
        wait_until_holds(second, db, "mirrored")
    assert ledger(db) == span(1, 12)


@on_postgres
def test_threads_and_connections_follow_the_workers_not_the_blueprints(site, db, items):
    def use(first, last):
        names = [f"copy{i}" for i in span(first, last)]
        site.publish(*(chain(name, trigger("items"), sink(name)) for name in names))
        db.execute(insert_items(100 + last))
        for name in names:
            wait_until_holds(daemon, db, name)
        return int(daemon.kernel_status("Threads"))

    with site.serving("--workers", "2") as daemon:
        assert use(1, 4) + 2 >= use(5, 24)
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        limit = 2 * 2 + 3  # the workers', and a few to listen and to keep the leases
        daemon.wait_for(lambda: db.count(f"pg_stat_activity WHERE {others}") <= limit, "few")


@on_sqlite
@pytest.mark.threads
def test_a_blueprint_that_is_held_up_holds_up_no_other(site, db, program, items):
    endless = "SELECT 1 AS g FROM pg_sleep(3600)"
    if not db.is_postgres:
        endless = f"SELECT max(g) AS g FROM {series(1, 10**15)}"
    site.publish(chain("endless", node("QuerySource", sql=endless), sink("never")))
    with site.serving() as daemon:
        site.wait_for_state(daemon, "endless", "copying")
        site.publish(MIRROR)
        wait_until_holds(daemon, db, "mirrored")
        change_items(db)
        wait_until_holds(daemon, db, "mirrored")
    assert not db.has("never")


def test_the_options_are_checked(site, program):
    for flag, value in [
        *(("--lease-ttl", ttl) for ttl in ("1s", "soon")),
        *(("--workers", count) for count in ("0", "many")),
    ]:
        assert_explained(site.start_daemon(flag, value).expect_exit(2, timeout=30), flag)
    assert_explained(program.start("serve", "--listen", f"{HOST}:port").expect_exit(2, timeout=30))

    port = free_port()
    with socket.create_server((HOST, port)):
        assert_explained(site.start_daemon(port=port).expect_exit(1, timeout=30), str(port))


@on_sqlite
def test_the_daemon_goes_without_its_default_port_if_that_is_taken(site, db, program, items):
    site.publish(MIRROR)
    try:
        taken = socket.create_server((HOST, 7420))
    except OSError:
        pytest.skip("another program has the port 7420, which this test must hold itself")
    with taken:
        daemon = program.start("serve")
        wait_until_holds(daemon, db, "mirrored")
        daemon.stop()
    assert "7420" in lines_with(daemon, "warning: ")


@on_postgres
@pytest.mark.parametrize("has_address", [True, False])
def test_a_daemon_that_loses_its_store_as_it_starts_neither_answers_nor_goes_on_unheard(
    site, db, program, has_address
):
    site.migrate()
    port = free_port()
    waiting = "SELECT pid FROM pg_locks WHERE relation = 'x_users'::regclass AND NOT granted"
    with db.session() as cursor:
        cursor.execute("BEGIN; LOCK x_users")
        daemon = site.start_daemon(port=port) if has_address else program.start("serve")
        (pid,) = daemon.wait_for(lambda: db.column(waiting), "the daemon to look for users")
        if has_address:
            assert not is_healthy(port)
        db.execute(f"SELECT pg_terminate_backend({pid})")
        daemon.expect_exit(1, timeout=30)
    assert "the store" in lines_with(daemon, "error: ")


@on_sqlite
def test_a_silent_or_garbled_client_keeps_nobody_from_the_health_check(site):
    port = free_port()
    daemon = site.start_daemon(port=port)
    daemon.wait_for(lambda: is_healthy(port), "the daemon to answer")
    with socket.create_connection((HOST, port)), socket.create_connection((HOST, port)) as garbled:
        garbled.sendall(b"\0\xff nonsense\r\n\r\n")
        assert is_healthy(port)
        daemon.stop()
