"""QuerySource and Schedule."""

import json

import pytest

from blueprints.kit import ALL_ITEMS, assert_holds, change_items, crash_at, named, on_postgres
from blueprints.kit import wait_until_holds
from support.blueprints import chain, graph, node, sink
from support.sql import series

LATEST = "SELECT entity, ts, p00 FROM sensor LATEST ON ts PARTITION BY entity"


def query(sql=ALL_ITEMS, **config):
    return chain("q", node("QuerySource", sql=sql), sink("answer", **config))


def scheduled(sql=ALL_ITEMS, when=None, **config):
    nodes = {
        "sched": node("Schedule", **(when or {"every": "1h"})),
        "src": node("QuerySource", sql=sql),
        "sink": sink("answer", **config),
    }
    return graph("q", nodes, "src sink")


def age_the_mark(db, ms):
    db.execute(
        f"UPDATE x_re_cursors SET cursor = CAST(CAST(cursor AS bigint) - {ms} AS text)"
        " WHERE mode = 'schedule'"
    )


@pytest.fixture
def sensor(db):
    db.execute(
        "CREATE TABLE sensor (entity text, ts integer, p00 double precision);"
        "INSERT INTO sensor VALUES ('a', 2, 2.5), ('a', 1, 1.5), ('b', 1, 9), ('b', NULL, 0)"
    )


def test_the_baseline_recompute_runs_as_printed(site, db, sensor):
    site.once(scheduled(LATEST, columns=named("entity", "ts", "p00")))
    assert_holds(db, "answer", [("a", 2, 2.5), ("b", 1, 9)])
    assert db.column("SELECT key FROM x_re_cursors WHERE mode = 'schedule'") == ["q/sched"]


def test_latest_on_goes_wherever_a_table_does(site, db, sensor):
    cases = {
        "select * from sensor latest on ts partition by entity;": [("a", 2, 2.5), ("b", 1, 9)],
        "SELECT s.p00 FROM sensor s WHERE s.p00 < 2 LATEST ON s.ts PARTITION BY s.entity"
        " ORDER BY entity LIMIT 1 -- a remark": [(1.5,)],
        f"SELECT count(*) AS n FROM ({LATEST}) x": [(2,)],
        "SELECT 'LATEST ON ts PARTITION BY entity;' AS text": [(LATEST[35:] + ";",)],
    }
    for number, (sql, expected) in enumerate(cases.items()):
        site.once(chain(f"q{number}", node("QuerySource", sql=sql), sink(f"a{number}")))
        assert_holds(db, f"a{number}", expected)


@pytest.mark.parametrize("config", [{}, {"key": "id"}, {"key": "id", "shared": True}])
def test_a_sink_holds_the_last_answer_and_no_older_one(site, db, items, config):
    for change in (change_items, change_items, lambda db: db.execute("DELETE FROM items")):
        site.program.run("run", site.file(query(**config)))
        assert_holds(db, "answer")
        change(db)
    site.once(query(**config))
    assert db.count("answer") == 0
    assert site.status("q")["state"] == "completed"


@pytest.mark.parametrize("mode, count", [("append", 19), ("upsert", 10)])
def test_a_mode_keeps_older_rows(site, db, items, mode, count):
    site.once(query(mode=mode, key="id"))
    db.execute("DELETE FROM items WHERE id = 1")
    site.once(query(mode=mode, key="id"))
    assert db.count("answer") == count


def test_a_query_can_only_read(site, db, items):
    for sql in (
        "DELETE FROM items",
        "DELETE FROM items RETURNING id",
        "WITH gone AS (DELETE FROM items RETURNING id) SELECT * FROM gone",
        "SELECT 1 AS a; DELETE FROM items",
        "SELECT 1 AS a) x; COMMIT; DELETE FROM items; SELECT * FROM (SELECT 1",
        "SELECT id, id FROM items",
        "SELECT nothing FROM items",
    ):
        assert "error" in site.once(query(sql), status=1).stderr
    assert db.count("items") == 10 and not db.has("answer")


def test_a_daemon_runs_it_once_for_each_version(site, db, items):
    site.publish(query(mode="append"))
    for _ in range(2):
        with site.serving() as daemon:
            daemon.wait_for(lambda: site.status("q")["owner"], "an owner")
            site.wait_for_state(daemon, "q", "completed")
    with site.serving() as daemon:
        site.publish(query(f"{ALL_ITEMS} WHERE id = 1", mode="append"))
        wait_until_holds(daemon, db, "answer", f"{ALL_ITEMS} UNION ALL {ALL_ITEMS} WHERE id = 1")


def test_a_restart_neither_repeats_a_fresh_schedule_nor_forgets_a_due_one(site, db, items):
    hourly = scheduled(mode="append")
    for age_ms, count in ((0, 10), (3500_000, 10), (9 * 3600_000, 20), (0, 20)):
        site.migrate()
        age_the_mark(db, age_ms)
        site.once(hourly)
        assert db.count("answer") == count
        assert site.status("q")["warnings"] == []


@pytest.mark.threads
def test_a_daemon_keeps_the_cadence(site, db, items):
    site.publish(scheduled(when={"every": "1s"}))
    with site.serving() as daemon:
        for _ in range(2):
            change_items(db)
            wait_until_holds(daemon, db, "answer")


@on_postgres
def test_runs_that_outlast_their_cadence_are_flagged_and_do_not_overlap(site, db):
    sql = "SELECT now() AS began, pg_sleep(1.2)::text AS rest, clock_timestamp() AS ended"
    site.publish(scheduled(sql, {"every": "1s"}, mode="append"))
    with site.serving(), site.serving() as daemon:
        daemon.wait_for(lambda: db.has("answer") and db.count("answer") >= 2, "two runs")
        [warning] = daemon.wait_for(lambda: site.status("q")["warnings"], "the warning")
    assert "cadence" in warning
    runs = db.query("SELECT began, ended FROM answer ORDER BY began")
    assert all(earlier[1] <= later[0] for earlier, later in zip(runs, runs[1:]))


@pytest.mark.fault_points
@pytest.mark.sanitized
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_killed_run_is_made_again_exactly_once(site, db, other_sqlite, is_remote):
    there = other_sqlite if is_remote else db
    blueprint = scheduled(f"SELECT g FROM {series(1, 9000)}", mode="append")
    blueprint["nodes"][2]["config"] |= {"connection": there.address} if is_remote else {}
    for point in ("mid_copy", "before_commit"):
        crash_at(site, blueprint, point)
        assert not there.has("answer")
    crash_at(site, blueprint, "after_commit")
    site.once(blueprint)
    assert there.count("answer") == 9000


def test_a_refused_row_follows_the_policy_and_preview_writes_nothing(site, db, items):
    db.execute("CREATE TABLE answer (id integer, label text, n integer CHECK (n <> 3))")
    assert len(site.report("preview", site.file(query()))[1]["rows"]) == 5
    site.once(query(), status=1)
    assert db.count("answer") == 0
    site.once(query() | {"error_policy": "dead_letter"})
    assert (db.count("answer"), site.status("q")["dead_letters"]) == (9, 1)
    db.execute("UPDATE items SET n = 0")
    site.program.run("dead-letters", "q", "--replay")
    assert_holds(db, "answer")


@pytest.mark.parametrize(
    "when",
    [
        {"description": "neither"},
        {"every": "1h", "cron": "* * * * *"},
        {"every": "0s"},
        {"cron": "* * * *"},
        {"cron": "0 0 30 2 *"},
        {"cron": "* * * * *", "timezone": "Mars/Olympus"},
    ],
)
def test_a_bad_schedule_is_refused(program, tmp_path, when):
    (path := tmp_path / "q.json").write_text(json.dumps(scheduled(when=when)))
    assert "[dsl." in program.run("validate", str(path), status=1).stderr


@on_postgres
def test_a_query_may_read_the_table_that_it_widens(site, db):
    site.once(query("SELECT 1 AS n"))
    site.once(query("SELECT n, 2 AS m FROM answer"))
    assert_holds(db, "answer", [(1, 2)])
