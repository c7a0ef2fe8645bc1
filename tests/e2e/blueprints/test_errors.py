"""Runs that fail, and what `error_policy` does with a row that does."""

import pytest

from blueprints.kit import (
    ALL_ITEMS,
    MIRROR,
    assert_holds,
    ids,
    insert_items,
    ledger,
    named,
    span,
    wait_until_holds,
)
from kit.reports import assert_explained
from support.blueprints import calc, field_map, graph, keep, sink, trigger
from support.sql import series

# Each makes a row fail in its own way.
FAULTS = {"expression": "n = 0", "cast": "label = 'many'", "constraint": "n = -1"}
GOOD = f"{ALL_ITEMS} WHERE n > 0 AND label <> 'many'"


@pytest.fixture(autouse=True)
def tables(db, items):
    db.execute(
        "UPDATE items SET label = id",
        "CREATE TABLE strict (id integer PRIMARY KEY, label integer, n integer CHECK (n >= 0))",
    )


def checked(policy=None, appends=False):
    """Only the way to `strict` can refuse a row."""
    nodes = {
        "in": trigger("items"),
        "plain": sink("plain"),
        "divide": keep("1000 / n != 0"),
        "cast": field_map({"from": "label", "type": "integer"}),
        "strict": sink("strict"),
    }
    paths = ["in plain", "in divide cast strict"]
    if appends:
        nodes["ledger"] = sink("ledger", mode="append", columns=named("id"))
        paths.append("in ledger")
    return graph("checked", nodes, *paths, **({"error_policy": policy} if policy else {}))


def test_a_failed_run_changes_nothing_and_goes_on_once_the_row_is_put_right(site, db):
    db.execute("UPDATE items SET n = -1 WHERE id = 10")
    assert_explained(site.once(checked(), status=1), "strict", "error_policy")
    assert not db.has("plain") or db.count("plain") == 0
    db.execute("UPDATE items SET n = 1 WHERE id = 10")
    site.once(checked())
    epochs = site.epochs()

    remedies = ["DELETE FROM items", "UPDATE items SET label = '1'", "UPDATE items SET n = 1"]
    for id, (fault, remedy) in enumerate(zip(FAULTS.values(), remedies), 1):
        before = db.query(ALL_ITEMS)
        db.execute(f"UPDATE items SET n = n + 1; UPDATE items SET {fault} WHERE id = {id}")
        site.once(checked(), status=1)
        status = site.status("checked")
        assert status["state"] == "failed" and status["last_error"]
        assert_holds(db, "plain", before)

        db.execute(f"{remedy} WHERE id = {id}")
        site.once(checked())
        assert_holds(db, "plain")
        assert_holds(db, "strict", "SELECT id, CAST(label AS integer), n FROM items")
    assert site.status("checked")["last_error"] is None and site.epochs() == epochs


def test_a_sink_that_appends_needs_a_policy_to_get_past_a_bad_change(site, db):
    site.once(checked(appends=True))
    db.execute(
        "INSERT INTO items VALUES (11, '11', 0)",
        "INSERT INTO items VALUES (12, '12', 1)",
        "DELETE FROM items WHERE id = 11",
    )
    site.once(checked(appends=True), status=1)
    assert ledger(db) == span(1, 10)
    site.once(checked("skip", appends=True))
    assert ledger(db) == [*span(1, 10), 12]
    assert_holds(db, "plain")


@pytest.mark.threads
def test_the_daemon_retries_a_failed_run_and_carries_on_with_the_others(site, db):
    db.execute(
        "CREATE TABLE taken (id integer PRIMARY KEY, label text, n integer UNIQUE)",
        "INSERT INTO taken VALUES (0, 'in the way', 11)",
    )
    nodes = {"in": trigger("items"), "out": sink("taken"), "log": sink("ledger", mode="append")}
    site.once(graph("blocked", nodes, "in log", "in out"), MIRROR)
    with site.serving("--workers", "1") as daemon:
        db.execute(insert_items(11))
        status = site.wait_for_state(daemon, "blocked", "failed", "retrying")
        assert "taken" in status["last_error"]
        db.execute(insert_items(12))
        wait_until_holds(daemon, db, "mirrored")
        assert ledger(db) == span(1, 10)

        db.execute("DELETE FROM taken WHERE id = 0")
        wait_until_holds(daemon, db, "taken")
        assert site.wait_for_state(daemon, "blocked", "streaming")["last_error"] is None
    assert ledger(db) == span(1, 12)


def spoil(db, first):
    """Adds 40 rows in one statement, of which one fails in each way."""
    db.execute(
        f"INSERT INTO items SELECT g, CASE g WHEN {first + 17} THEN 'many' ELSE '1' END,"
        f" CASE g WHEN {first} THEN 0 WHEN {first + 39} THEN -1 ELSE 1 END"
        f" FROM {series(first, first + 39)}"
    )
    return [first, first + 17, first + 39]


@pytest.mark.parametrize("policy", ["skip", "dead_letter"])
def test_a_refused_row_is_kept_from_every_sink_and_counted(site, db, policy):
    refused = []
    for first in (100, 200):  # copied, fed
        refused += spoil(db, first)
        site.once(checked(policy, appends=True))
        assert_holds(db, "plain", GOOD)
        assert ids(db, "strict") == ledger(db) == ids(db, "plain")
    status, letters = site.status("checked"), site.report("dead-letters", "checked")
    assert status["tables"][0]["refused"] == 6
    assert status["dead_letters"] == len(letters)
    stored = sorted(int(letter["key"]["id"]) for letter in letters)
    assert stored == (refused if policy == "dead_letter" else [])
    for letter in letters:
        assert letter["table"].endswith("items") and letter["reason"] and letter["stored_at"]
        assert set(letter["row"]) == {"id", "label", "n"}


def test_a_row_refused_in_one_database_still_reaches_another(site, db, other_sqlite):
    blueprint = checked("skip")
    blueprint["nodes"].append({"id": "far"} | sink("far", connection=other_sqlite.address))
    blueprint["edges"].append({"from": "in.rows", "to": "far.in"})
    site.once(blueprint)
    spoil(db, 100)
    site.once(blueprint)
    assert_holds(db, "plain", GOOD)
    assert_holds(other_sqlite, "far", source=db)


@pytest.mark.parametrize("running", [False, True], ids=["stopped", "running"])
def test_a_replay_delivers_the_present_row_of_each_letter(site, db, program, running):
    nodes = {"in": trigger("items"), "calc": calc("rule"), "out": sink("out")}
    blueprint = graph("checked", nodes, "in calc out", error_policy="dead_letter")
    site.declare("rule", share="100 / n")
    site.once(blueprint)
    db.execute(
        "UPDATE items SET n = 0 WHERE id <= 3",
        "UPDATE items SET n = 50 WHERE id = 2; DELETE FROM items WHERE id = 3",
        "INSERT INTO items VALUES (11, 'new', 0)",
    )
    site.once(blueprint)

    def letters():
        return {int(letter["key"]["id"]) for letter in site.report("dead-letters", "checked")}

    assert letters() >= {1, 11} and db.value("SELECT n FROM out WHERE id = 1") == 1
    daemon = site.serve() if running else None
    if daemon:
        site.wait_for_state(daemon, "checked", "streaming")
    site.declare("rule", share="id == 1 ? 0 : 100 / n")
    program.run("dead-letters", "checked", "--replay", status=1)
    assert letters() == {11}
    assert_holds(db, "out", f"{ALL_ITEMS} WHERE id < 11", "id, label, n")

    site.declare("rule", share="0")
    program.run("dead-letters", "checked", "--replay")
    assert letters() == set()
    assert_holds(db, "out", ALL_ITEMS, "id, label, n")
    if daemon:
        daemon.stop()
