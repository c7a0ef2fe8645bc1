"""Versions, `preview`, `run`, and the lifecycle commands."""

import json
import signal

import pytest

from blueprints.kit import (
    ALL_ITEMS,
    AUDITED,
    MIRROR,
    WITNESS,
    assert_holds,
    change_items,
    create_items,
    feeds,
    insert_items,
    ledger,
    span,
    wait_until_holds,
)
from kit.reports import assert_explained, lines_with, listed
from support.blueprints import calc, chain, field_map, keep, sink, trigger


def above(least):
    return chain("above", trigger("items"), keep(f"n > {least}"), sink("above"))


def test_versions_are_kept_and_a_rollback_is_the_next_one(site, db, program, items):
    def outcome(version, changed):
        return {"id": "above", "version": version, "changed": changed}

    assert site.publish(above(3)) == [outcome(1, True)]
    assert site.publish(json.dumps(above(3), sort_keys=True)) == [outcome(1, False)]
    assert not db.has("above") or db.count("above") == 0, "publish runs nothing"
    with site.serving() as daemon:
        wait_until_holds(daemon, db, "above", f"{ALL_ITEMS} WHERE n > 3")
        assert site.publish(above(7)) == [outcome(2, True)]
        wait_until_holds(daemon, db, "above", f"{ALL_ITEMS} WHERE n > 7")
        assert site.report("rollback", "above", "1") == outcome(3, True)
        wait_until_holds(daemon, db, "above", f"{ALL_ITEMS} WHERE n > 3")
    assert site.report("rollback", "above", "1") == outcome(3, False)

    history = sorted(site.report("history", "above"), key=lambda each: each["version"])
    assert [(each["version"], each["current"], each["definition"]) for each in history] == [
        (1, False, above(3)),
        (2, False, above(7)),
        (3, True, above(3)),
    ]
    times = [each["published_at"] for each in history]
    assert all(times) and times == sorted(times)
    assert len(program.run("history", "above").stdout.splitlines()) >= 3

    assert_explained(program.run("rollback", "above", "9", status=1), "9")
    assert_explained(program.run("history", "abvoe", status=1), "abvoe")
    assert db.query("SELECT name, version FROM x_blueprints") == [("above", 3)]


def test_publishes_at_once_make_one_feed_and_lose_no_version(site, db, program, items):
    site.migrate()
    for least in range(4):
        (program.home / f"{least}.json").write_text(json.dumps(above(least)))
    for run in [program.start("publish", f"{least}.json") for least in range(4)]:
        run.expect_exit(0)
    assert sorted(each["version"] for each in site.report("history", "above")) == [1, 2, 3, 4]
    assert len(feeds(db)) == 1


def test_preview_shows_each_node_and_writes_nothing(site, db, program, items):
    db.execute("UPDATE items SET label = NULL WHERE id = 2", insert_items(11, 100))
    site.declare("items", twice="n * 2")
    path = site.file(
        chain(
            "shown",
            trigger("items"),
            calc("items"),
            keep("n != 1"),
            field_map({"from": "label", "to": "name"}),
            sink("shown", columns=[{"name": "name"}, {"name": "twice", "type": "string"}]),
        )
    )
    before = db.objects()
    nodes = site.report("preview", path, "--rows", "3")
    assert [(each["id"], each["type"]) for each in nodes] == [
        (each["id"], each["type"]) for each in json.load(open(path))["nodes"]
    ]

    def shown(each):
        names = [c["name"] if isinstance(c, dict) else c for c in each["columns"]]
        return [row if isinstance(row, dict) else dict(zip(names, row)) for row in each["rows"]]

    read, calculated, kept, mapped, written = map(shown, nodes)
    assert read == [
        {"id": str(id), "label": None if id == 2 else f"item {id}", "n": str(id)}
        for id in map(int, (row["id"] for row in read))
    ]
    assert len(read) == 3
    assert calculated == [row | {"twice": str(int(row["n"]) * 2)} for row in read]
    assert kept[:2] == [row for row in calculated if row["n"] != "1"][:2]
    assert [row["name"] for row in mapped] == [row["label"] for row in kept]
    assert written == [{"name": row["name"], "twice": row["twice"]} for row in mapped]

    assert "item 3" in program.run("preview", path).stdout
    assert db.objects() == before and listed(program) == [] and site.cursors() == {}


def test_preview_of_a_published_blueprint_moves_no_cursor(site, db, items):
    site.once(AUDITED)
    db.execute(insert_items(11))
    before = site.cursors()
    site.report("preview", site.file(AUDITED))
    assert site.cursors() == before and ledger(db) == span(1, 10)
    site.once(AUDITED)
    assert ledger(db) == span(1, 11)


@pytest.mark.threads
def test_run_follows_just_its_blueprints_as_their_one_owner(site, db, program, items):
    site.publish(WITNESS)
    run = program.start("run", site.file(MIRROR))
    wait_until_holds(run, db, "mirrored")
    change_items(db)
    wait_until_holds(run, db, "mirrored")
    assert site.owners() == {"mirror": run.process.pid} and not db.has("witnessed")

    status = site.wait_for_state(run, "mirror", "streaming")
    assert status["owner"] in lines_with(site.once(MIRROR, status=1), "error: ")
    assert (status["id"], status["version"], status["last_error"]) == ("mirror", 1, None)
    assert status["dead_letters"] == 0 and "lag_seconds" in status
    [table] = status["tables"]
    assert table["name"].endswith("items") and table["rows_copied"] == 10
    assert table["generation"] == site.epochs()["mirror/n0"]
    run.wait_for(lambda: site.status("mirror")["tables"][0]["changes"] >= 4, "the count")
    assert "mirror" in program.run("status").stdout

    run.stop(signal.SIGINT)
    status = site.status("mirror")
    assert (status["state"], status["owner"]) == ("idle", None)
    assert_explained(program.run("verify", "mirror", status=1), "blueprint")


def test_a_missing_table_is_waited_for(site, db):
    assert "items" in lines_with(site.once(MIRROR, status=1), "error: ")
    with site.serving() as daemon:
        daemon.wait_for(lambda: "items" in daemon.stderr, "the daemon to name the table")
        create_items(db)
        wait_until_holds(daemon, db, "mirrored")
        change_items(db)
        wait_until_holds(daemon, db, "mirrored")
        assert site.wait_for_state(daemon, "mirror", "streaming")["last_error"] is None


def test_delete_removes_all_but_the_sinks_once_the_last_subscriber_goes(site, db, program, items):
    site.migrate()
    before = db.objects()
    shared = chain("shared", trigger("items"), sink("kept", shared=True))
    site.once(MIRROR, shared)
    epochs = site.epochs()
    assert len(feeds(db)) == 1 and db.names("trigger")
    assert list(db.columns("items")) == ["id", "label", "n"]

    program.run("delete", "mirror")
    change_items(db)
    site.once(shared)
    assert_holds(db, "kept")
    assert site.epochs() == {"shared/n0": epochs["shared/n0"]}

    with site.serving() as daemon:
        site.wait_for_state(daemon, "shared", "streaming")
        program.run("delete", "shared")
        assert_holds(db, "kept")
        change_items(db)
    assert db.count("mirrored") == 10
    db.execute("DROP TABLE mirrored; DROP TABLE kept")
    assert db.objects() == before
    assert listed(program) == [] and site.cursors() == {} and site.owners() == {}
    assert site.publish(MIRROR)[0]["version"] == 1


def test_a_version_that_watches_another_table_lets_go_of_the_first(site, db, program, items):
    create_items(db, 3, "parts")
    site.once(MIRROR)
    old = feeds(db)
    site.once(chain("mirror", trigger("parts"), sink("mirrored")))
    assert_holds(db, "mirrored", "SELECT * FROM parts")
    assert len(feeds(db)) == 1 and feeds(db) != old

    db.execute("DROP TABLE parts")
    program.run("delete", "mirror")
    assert feeds(db) == [] and db.names("trigger") == set()
