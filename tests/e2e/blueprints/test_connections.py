"""Triggers and sinks in databases other than the store's."""

import subprocess

import pytest

from blueprints.kit import (
    audited,
    change_items,
    create_items,
    empty,
    feeds,
    insert_items,
    ledger,
    on_postgres,
    span,
    wait_until_holds,
    waiting_entries,
)
from kit.faults import unreachable
from kit.reports import listed
from support.blueprints import chain, graph, node, sink, trigger
from support.proxy import Proxy
from support.receiver import receiving
from support.server import PASSWORD_MARK


@pytest.mark.threads
def test_rows_flow_from_every_database_to_every_other(
    site, db, program, other_postgres, other_sqlite
):
    databases = {"store": db, "pg": other_postgres, "lite": other_sqlite}

    def at(name):
        return {} if name == "store" else {"connection": databases[name].address}

    for origin, database in databases.items():
        create_items(database)
        database.execute(f"UPDATE items SET label = '{origin} é'")
        sinks = {name: sink(f"from_{origin}", **at(name)) for name in databases}
        nodes = {"in": trigger("items", **at(origin))} | sinks
        site.publish(graph(origin, nodes, *(f"in {name}" for name in sinks)))

    with site.serving() as daemon:
        for step in (
            lambda database: None,
            change_items,
            lambda database: database.execute(f"{empty(database, 'items')}; {insert_items(4, 6)}"),
        ):
            for origin, source in databases.items():
                step(source)
                for target in databases.values():
                    wait_until_holds(daemon, target, f"from_{origin}", source=source)
        for database in databases.values():
            daemon.wait_for(lambda: waiting_entries(database) == 0, "the feed to be trimmed")

    keys = [key for key in site.cursors() if key.startswith("store/")]
    assert len(keys) == 3 and "store/in" in keys and f"store/in@{other_sqlite.address}" in keys
    for origin, database in databases.items():
        assert len(feeds(database)) == 1
        program.run("delete", origin)
        assert feeds(database) == [] and database.names("trigger") == set()
    assert site.cursors() == {}


@pytest.mark.parametrize("way", ["written", "variable"])
def test_a_password_is_sealed_at_the_publish_and_never_shown(
    site, db, program, other_postgres, way
):
    """The `program` fixture searches all output, and a SQLite store, for passwords."""
    there, password = other_postgres, other_postgres.database.password
    address = there.address if way == "written" else there.address.replace(password, "${SECRET}")
    create_items(there)

    def version(table, **config):
        watched = trigger("items", connection=address)
        return chain("far", watched, sink(table, connection=address, **config))

    if way == "variable":
        program.run("validate", site.file(version("first")))
        assert "SECRET" in site.once(version("first"), status=1).stderr
        assert listed(program) == []
    with site.program.environment(SECRET=password):
        site.once(version("first", key="absent"), status=1)
        site.once(
            chain("far", trigger("items", connection=f"{address}?nonsense"), sink("t")), status=1
        )
        site.report("preview", site.file(version("first")))
        assert [site.publish(version("first"))[0]["changed"] for _ in range(2)] == [True, False]
        site.publish(version("second"))
    site.report("rollback", "far", "1")

    with site.serving() as daemon:
        wait_until_holds(daemon, there, "first")
        for command in ("status", "history"):
            program.run(command, "far")
            assert there.database.name in program.run(command, "far", "--json").stdout
    if db.is_postgres:
        dump = subprocess.check_output([db.database.server.programs / "pg_dump", db.address])
        assert b"far/n0@" in dump and PASSWORD_MARK.encode() not in dump
    program.run("delete", "far")
    assert feeds(there) == []


@on_postgres
def test_a_sink_that_starts_late_makes_no_webhook_repeat_itself(site, db, items, other_postgres):
    gate = """
        CREATE TABLE gate ();
        CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            WHILE NOT EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.02); END LOOP;
            RETURN NULL;
        END $$;
        CREATE TRIGGER linger BEFORE DELETE ON x_outbox EXECUTE FUNCTION linger()"""
    waiting = """
        SELECT pid FROM pg_locks JOIN pg_database d ON d.oid = database
        WHERE relation = 'gate'::regclass AND datname = current_database()"""
    with Proxy(other_postgres.database.port) as proxy, receiving() as receiver:
        far = sink("far", connection=proxy.reroute(other_postgres.address))
        nodes = {"in": trigger("items"), "hook": node("WebhookSink", url=receiver.url), "far": far}
        site.once(graph("both", nodes, "in hook", "in far"))
        db.execute(gate, insert_items(11))
        with unreachable(proxy):
            daemon = site.serve()
            daemon.wait_for(lambda: db.column(waiting), "a sent message to be taken out")
        wait_until_holds(daemon, other_postgres, "far", source=db)
        db.execute("INSERT INTO gate DEFAULT VALUES", insert_items(12))
        daemon.wait_for(lambda: 12 in receiver.ids(), "the next message")
        daemon.stop()
        assert receiver.ids() == span(1, 12)


def test_an_unreachable_sink_holds_back_only_its_own_cursor(site, db, items, other_postgres):
    with Proxy(other_postgres.database.port) as proxy:
        blueprint = audited(connection=proxy.reroute(other_postgres.address))
        blueprint["nodes"].append({"id": "near"} | sink("near"))
        blueprint["edges"].append({"from": "in.rows", "to": "near.in"})
        site.once(blueprint)
        epochs = site.epochs()
        with site.serving() as daemon:
            with unreachable(proxy):
                for id in (11, 12):
                    db.execute(insert_items(id))
                    wait_until_holds(daemon, db, "near")
                assert site.wait_for_state(daemon, "audited", "retrying")["last_error"]
                assert ledger(other_postgres) == span(1, 10)
            wait_until_holds(daemon, other_postgres, "mirrored", source=db)

            swallowed = proxy.swallow_reply(b"COMMIT")
            db.execute(insert_items(13))
            daemon.wait_for(swallowed.sprung.is_set, "a commit")
            db.execute(insert_items(14))
            wait_until_holds(daemon, other_postgres, "mirrored", source=db)
            assert site.wait_for_state(daemon, "audited", "streaming")["last_error"] is None
    assert ledger(other_postgres) == span(1, 14) and site.epochs() == epochs


def test_an_unreachable_source_is_retried(site, db, other_postgres):
    create_items(other_postgres)
    with Proxy(other_postgres.database.port) as proxy:
        site.once(audited(watch={"connection": proxy.reroute(other_postgres.address)}))
        with site.serving() as daemon:
            with unreachable(proxy):
                other_postgres.execute(insert_items(11))
                site.wait_for_state(daemon, "audited", "retrying")
            wait_until_holds(daemon, db, "mirrored", source=other_postgres)
    assert ledger(db) == span(1, 11)
