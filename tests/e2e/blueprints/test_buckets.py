"""BucketChecks, and the commands for buckets, formulas and incidents."""

import json
import random
import shutil
import signal

import pytest

from blueprints.kit import (
    SHORT_LEASE,
    add_bucket,
    assert_holds,
    crash_at,
    daemon_frozen_at,
    empty,
    named,
    on_postgres,
    wait_until_holds,
    waiting_entries,
)
from kit.marks import needs_shared
from support.blueprints import calc, chain, field_map, graph, keep, node, sink, trigger
from support.paths import ROOT, SHARED

EVENTS = "(entity text, ts integer, pc2 double precision, other double precision)"
CHECKS = chain("checks", trigger("events"), node("BucketChecks", table="events"))
COLUMNS = "entity, ts, bucket, channel, event, value, lo, hi"


@pytest.fixture
def events(db):
    db.execute(f"CREATE TABLE events {EVENTS}")


def insert(db, rows, table="events"):
    def literal(value):
        return "NULL" if value is None else "'NaN'" if value != value else repr(value)

    values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
    db.execute(f"INSERT INTO {table} VALUES {values}")


def samples(first_ts, *values, entity="bus"):
    return [(entity, first_ts + place, value, 0) for place, value in enumerate(values)]


def incidents(db, table="bucket_incidents", columns="ts, event"):
    return db.query(f"SELECT {columns} FROM {table} ORDER BY id") if db.has(table) else []


def modelled(buckets, rows):
    """Two counts for each bucket, entity and channel."""
    states, found = {}, []
    for entity, ts, *values in rows:
        for name, bucket in sorted(buckets.items()):
            for channel, bounds in bucket["cols"].items():
                value = values[["pc2", "other"].index(channel)]
                if value is None or value != value:
                    continue
                lo, hi = bounds.get("lo"), bounds.get("hi")
                bad, good, is_open = states.get((name, entity, channel), (0, 0, False))
                if (lo is not None and value < lo) or (hi is not None and value > hi):
                    bad, good = bad + 1, 0
                else:
                    bad, good = 0, good + 1
                if good >= bucket["close_after"] if is_open else bad >= bucket["open_after"]:
                    is_open = not is_open
                    event = "open" if is_open else "close"
                    found.append((entity, ts, name, channel, event, value, lo, hi))
                states[name, entity, channel] = (bad, good, is_open)
    return found


def random_buckets(site, chance):
    buckets = {
        "both": {"cols": {"pc2": {"lo": 2, "hi": 7}, "other": {"hi": 4}}},
        "low": {"cols": {"pc2": {"lo": 4}}},
    }
    for name, bucket in buckets.items():
        bucket |= {"open_after": chance.randint(1, 3), "close_after": chance.randint(1, 3)}
        add_bucket(site, name, "events", bucket)
    return buckets


def random_rows(chance, times, entities):
    values = [*range(10), None, float("nan")]
    return [(f"e{chance.randrange(entities)}", ts, *chance.choices(values, k=2)) for ts in times]


@needs_shared
def test_the_battery_example_runs_as_printed(site, db):
    page = next((SHARED / "seeds").glob("002_*")).read_text()
    definition = json.JSONDecoder().raw_decode(page, page.index('{\n  "cols"'))[0]
    query = page[page.index("SELECT entity") : page.index("LIMIT 20;") + 8]
    db.execute(f"CREATE TABLE vehicle_events {EVENTS}")
    add_bucket(site, "battery_ranges", "vehicle_events", definition)
    blueprint = chain("b", trigger("vehicle_events"), node("BucketChecks", table="vehicle_events"))
    insert(db, samples(1, 20, 65, -40, 88, 120), "vehicle_events")
    site.once(blueprint)
    assert not db.has("battery_alarms")
    insert(db, samples(6, 180, 190, 20, 21, 22, 23), "vehicle_events")
    site.once(blueprint)
    assert db.query(query) == [("bus", 6, "pc2", 180, 65)]
    assert incidents(db, "battery_alarms", COLUMNS)[1:] == [
        ("bus", 10, "battery_ranges", "pc2", "close", 22, -40, 65)
    ]


@needs_shared
def test_a_machines_temperatures_give_the_known_answer(site, db, program):
    path = str(SHARED / "data" / "machine-temperature.csv")
    definition = {"columns": {"value": {"lo": 50, "hi": 100}}, "open_after": 3, "close_after": 3}
    add_bucket(site, "direct", "file", definition | {"target": "direct"})
    checks = node("BucketChecks", table="file", ts="timestamp")
    site.once(chain("direct", node("CsvSource", path=path), checks))
    program.run("import", path, "machine")
    program.run("bucket", "add", "t", "--table", "machine", "--definition", json.dumps(definition))
    with site.serving() as daemon:
        daemon.wait_for(lambda: incidents(db), "the incidents")
    for table in ("direct", "bucket_incidents"):
        found = incidents(db, table, "event, CAST(ts AS text), value")
        assert [event for event, _, _ in found] == ["open", "close"] * 43
        assert (found[0][1][:19], found[0][2]) == ("2013-12-10 10:00:00", 49.26750333)


@pytest.mark.parametrize("entities", [3, 900])
def test_it_agrees_with_a_model(site, db, events, entities, request):
    """Older rows count in the order of their time, and later ones in that of the feed."""
    chance = random.Random(request.config.getoption("seed") + entities)
    buckets = random_buckets(site, chance)
    rows = random_rows(chance, range(2000), entities)
    insert(db, chance.sample(rows, len(rows)))
    site.once(CHECKS)
    for count in (1, 9000, 40):
        times = chance.sample(range(len(rows), len(rows) + count), count)
        insert(db, more := random_rows(chance, times, entities))
        rows += more
        site.once(CHECKS)
    expected = modelled(buckets, rows)
    assert len(expected) > 100
    assert incidents(db, columns=COLUMNS) == expected


@pytest.mark.fault_points
@pytest.mark.sanitized
def test_no_kill_doubles_or_loses_an_incident(site, db, events):
    chance = random.Random(1)
    buckets, rows = random_buckets(site, chance), []
    for point in ("mid_copy", "before_commit", "after_commit", "batch_built", "after_commit"):
        insert(db, more := random_rows(chance, range(len(rows), len(rows) + 200), 5))
        rows += more
        crash_at(site, CHECKS, point)
    site.once(CHECKS)
    assert incidents(db, columns=COLUMNS) == modelled(buckets, rows)


@on_postgres
@pytest.mark.fault_points
@pytest.mark.sanitized
def test_an_owner_that_wakes_after_a_takeover_adds_no_incident(site, db, events):
    chance = random.Random(2)
    buckets, rows = random_buckets(site, chance), random_rows(chance, range(400), 5)
    site.once(CHECKS)
    insert(db, rows[:200])
    frozen = daemon_frozen_at(site, "before_commit", *SHORT_LEASE)
    with site.serving(*SHORT_LEASE) as successor:
        successor.wait_for(lambda: incidents(db), "the takeover")
        frozen.process.send_signal(signal.SIGCONT)
        insert(db, rows[200:])
        successor.wait_for(lambda: not waiting_entries(db), "the feed to run dry")
        frozen.stop()
    assert incidents(db, columns=COLUMNS) == modelled(buckets, rows)


def test_rows_that_are_copied_again_are_not_counted_again(site, db, program, events):
    add_bucket(site, "b", "events", {"cols": {"pc2": {"hi": 5}}, "open_after": 3})
    insert(db, samples(1, 9, 9, 9, 1, 9))
    site.once(CHECKS)
    program.run("recopy", "checks")
    db.execute("ALTER TABLE events ADD extra integer", "UPDATE events SET pc2 = 8 WHERE ts = 5")
    site.once(CHECKS)
    db.execute("ALTER TABLE events DROP extra", "UPDATE x_re_cursors SET cursor = 'lost'")
    insert(db, samples(6, 9))
    site.once(CHECKS)
    renamed = json.dumps(CHECKS).replace("n1", "other")
    site.once(renamed)
    assert incidents(db) == [(3, "open"), (4, "close")]
    db.execute(empty(db, "events"))
    insert(db, samples(1, 9))
    site.once(renamed)
    assert incidents(db) == [(3, "open"), (4, "close"), (1, "open")]


def test_an_update_of_a_rows_table_is_a_sample_but_its_echo_is_not(site, db):
    db.execute("CREATE TABLE tanks (id integer PRIMARY KEY, level integer, twice integer)")
    add_bucket(site, "b", "tanks", {"cols": {"level": {"hi": 5}}, "open_after": 3})
    site.declare("tanks", twice="level * 2")
    nodes = {
        "in": trigger("tanks"),
        "checks": node("BucketChecks", table="tanks", entity="id"),
        "calc": calc("tanks"),
        "back": sink("tanks", columns=named("id", "twice")),
    }
    site.publish(graph("tanks", nodes, "in checks", "in calc back"))
    with site.serving() as daemon:
        site.wait_for_state(daemon, "tanks", "streaming")
        for level in (6, 7, 8):
            assert incidents(db) == []
            db.execute(
                f"INSERT INTO tanks VALUES (1, {level}, 0)"
                " ON CONFLICT (id) DO UPDATE SET level = excluded.level"
            )
            daemon.wait_for(lambda: not waiting_entries(db), "the feed to run dry")
    assert incidents(db, columns="entity, event, value, lo") == [("1", "open", 8, None)]


@pytest.mark.threads
def test_a_save_applies_at_once_and_a_broken_bucket_stops_no_other(site, db, events):
    fine = {"cols": {"pc2": {"hi": 5}}}
    db.execute("CREATE TABLE narrow (entity text)")
    broken = {
        "not_json": "{",
        "typo": fine | {"open_afer": 2},
        "no_column": {"cols": {"pc3": {"hi": 1}}},
        "upside_down": {"cols": {"pc2": {"lo": 2, "hi": 1}}},
        "bad_target": fine | {"target": "narrow"},
        "own_table": fine | {"target": "x_buckets"},
    }
    for name, definition in (broken | {"fine": fine}).items():
        add_bucket(site, name, "events", definition)
    add_bucket(site, "learned", "events", fine, "profile")
    orders = chain("orders", trigger("bucket_incidents"), keep("event == 'open'"), sink("orders"))
    site.publish(CHECKS, orders)
    with site.serving() as daemon:
        insert(db, samples(1, 6))
        wait_until_holds(daemon, db, "orders", [(1, "fine")], "ts, bucket")
        warnings = daemon.wait_for(lambda: site.status("checks")["warnings"], "the warnings")
        assert {warning.split('"')[1] for warning in warnings} == {*broken, "learned"}
        assert any("inert" in warning for warning in warnings)

        add_bucket(site, "fine", "events", {"cols": {"pc2": {"hi": 7}}})
        db.execute("DROP TABLE narrow")
        insert(db, samples(2, 6))
        wait_until_holds(daemon, db, "narrow", [(2, "open")], "ts, event")
    assert incidents(db) == [(1, "open"), (2, "close")]


@on_postgres
def test_a_bound_is_in_range_for_every_numeric_type(site, db):
    db.execute(
        "CREATE TABLE events (entity int, ts timestamptz, a real, b numeric, c smallint);"
        "INSERT INTO events VALUES (7, '2024-01-01Z', 0.1, 0.1, 0), (7, '2024-01-02Z', 0.2, 0.1, 0)"
    )
    add_bucket(site, "b", "events", {"cols": {name: {"lo": 0, "hi": 0.1} for name in "abc"}})
    site.once(CHECKS)
    assert incidents(db, columns="entity, channel, value") == [("7", "a", 0.2)]
    assert db.columns("bucket_incidents")["ts"] == "timestamp with time zone"


def test_the_commands_save_the_sql(site, db, program, events):
    add = ("bucket", "add", "hot", "--table", "events", "--definition")
    assert "open_after" in program.run(*add, '{"open_afer": 2}', status=1).stderr
    assert site.report("bucket", "list") == site.report("incidents") == []
    insert(db, samples(1, 9, 1, 9) + samples(1, 9, 1, entity="van"))
    for hi in (4, 5):
        program.run(*add, json.dumps(definition := {"cols": {"pc2": {"hi": hi}}}))
    assert site.report("bucket", "list") == [
        {"table": "events", "name": "hot", "type": "fixed", "definition": definition}
    ]
    assert db.query("SELECT name, version FROM x_blueprints") == [("buckets-events", 1)]
    with site.serving() as daemon:
        daemon.wait_for(lambda: len(site.report("incidents")) == 5, "the incidents")
    [still_open] = site.report("incidents", "--open")
    assert list(still_open.values())[:8] == ["bus", "3", "hot", "pc2", "open", 9, None, 5]
    assert [each["event"] for each in site.report("incidents", "--entity", "van")] == [
        *("open", "close")
    ]
    assert len(program.run("incidents", "--limit", "2").stdout.splitlines()) == 3
    program.run("bucket", "remove", "hot")
    program.run("bucket", "remove", "hot", status=1)
    program.run("delete", "buckets-events")
    assert db.count("x_memos") == 0

    program.run("formula", "add", "t", "less", "-pc2 + 1.0")
    assert "less" in program.run("formula", "add", "t", "less", "pc2 +", status=1).stderr
    site.once(chain("less", trigger("events"), calc("t"), sink("less")))
    assert_holds(db, "less", "SELECT 1 - pc2 FROM events", "less")
    assert site.report("formula", "list") == [
        {"table": "t", "name": "less", "formula": "-pc2 + 1.0"}
    ]
    program.run("formula", "remove", "t", "less")
    assert site.report("formula", "list", "t") == []
    program.run("formula", "forget", status=2)


def test_the_telemetry_example_runs_with_no_server(program, tmp_path):
    folder = shutil.copytree(ROOT / "examples" / "telemetry-alarm", tmp_path / "example")
    program.store = str(folder / "fleet.db")
    program.run("import", str(folder / "telemetry.csv"), "telemetry")
    definition = (folder / "battery.bucket").read_text()
    program.run("publish", str(folder / "alarm.json"))
    program.run("bucket", "add", "battery", "--table", "telemetry", "--definition", definition)
    program.run("run", str(folder / "alarm.json"), "--once")
    printed = program.run("incidents").stdout
    assert len(printed.splitlines()) == 4 and printed in (folder / "README.md").read_text()


def test_a_query_is_checked_for_what_is_new_of_each_entity(site, db, events):
    add_bucket(site, "b", "events", {"cols": {"pc2": {"hi": 5}}, "open_after": 2})
    polled = chain(
        "polled",
        node("QuerySource", sql="SELECT * FROM events"),
        node("BucketChecks", table="events"),
    )
    insert(db, samples(100, 9) + samples(50, 9, entity="late"))
    site.once(polled)
    site.once(polled)
    insert(db, samples(60, 9, entity="late"))
    site.once(polled)
    assert incidents(db) == [(60, "open")]


def test_a_renamed_time_orders_the_copy_and_text_stops_no_bucket(site, db):
    db.execute(
        "CREATE TABLE events (id integer PRIMARY KEY, at integer, v integer, word text);"
        "INSERT INTO events VALUES (1, 20, 1, 'ok'), (2, 10, 99, 'ok')"
    )
    add_bucket(site, "b", "events", {"cols": {"word": {"hi": 5}, "v": {"hi": 5}}})
    rename = field_map({"from": "at", "to": "ts"})
    run = site.once(chain("c", trigger("events"), rename, node("BucketChecks", table="events")))
    assert incidents(db) == [(10, "open"), (20, "close")]
    assert "no numbers" in run.stderr


def test_bucket_add_keeps_its_blueprints_settings_and_stores_no_mistake(site, db, program, events):
    def add(name, *flags, column="pc2", status=0):
        definition = json.dumps({"cols": {column: {"hi": 1}}})
        return program.run(
            "bucket",
            "add",
            name,
            "--table",
            "events",
            "--definition",
            definition,
            *flags,
            status=status,
        )

    add("a", "--entity", "nope", status=1)
    add("b", "--entity", "other")
    assert "pc3" in add("c", "--ts", "ts", column="pc3").stderr
    assert db.column("SELECT name FROM x_buckets ORDER BY 1") == ["b", "c"]
    checks = site.report("history", "buckets-events")[-1]["definition"]["nodes"][1]
    assert checks["config"] == {"table": "events", "entity": "other", "ts": "ts"}


@on_postgres
def test_a_shared_incident_table_warns_of_times_of_another_type(site, db, events):
    db.execute("CREATE TABLE dated (entity text, ts timestamptz, pc2 integer)")
    insert(db, samples(100, 9))
    insert(db, [("tram", "1970-01-01 00:00:02+00", 9)], "dated")
    for table in ("events", "dated"):
        add_bucket(site, table, table, {"cols": {"pc2": {"hi": 5}}})
    warning = "ts in bucket_incidents is of another type than the samples' times"
    for _ in range(2):
        assert warning not in site.once(CHECKS).stderr
    dated = chain("dated", trigger("dated"), node("BucketChecks", table="dated"))
    assert warning in site.once(dated).stderr
    assert incidents(db) == [(100, "open"), (2000, "open")]
