"""What `--error-policy` does with a row that the destination refuses, and `dead-letters`."""

import signal

import pytest

from kit.faults import frozen
from kit.marks import into, into_servers, into_sql
from kit.reports import assert_explained, copied_since, generations, table_statuses
from support.destinations.clickhouse import ClickHouseDestination
from support.destinations.sqlite import SqliteDestination
from support.tables import describe

SKIP, SET_ASIDE = ("--error-policy", "skip"), ("--error-policy", "dead_letter")
COLUMNS = "id INTEGER PRIMARY KEY, n INTEGER, note TEXT"
RULE = "CONSTRAINT not_negative CHECK (coalesce(n, 0) >= 0)"


@pytest.fixture
def strict(source, destination):
    """The table `stock` at both ends. Only the destination's refuses a negative n."""
    source.execute(f"CREATE TABLE stock ({COLUMNS})")
    if isinstance(destination, ClickHouseDestination):
        destination.create_table(describe(source, "public", "stock"))
        destination.query(f"ALTER TABLE public_stock ADD {RULE}")
    else:
        destination.query(f"CREATE TABLE stock ({COLUMNS}, {RULE})")


def lift_the_rule(destination):
    if isinstance(destination, SqliteDestination):
        # SQLite cannot drop a constraint.
        destination.query("ALTER TABLE stock RENAME TO old")
        destination.query(f"CREATE TABLE stock ({COLUMNS})")
        destination.query("INSERT INTO stock SELECT * FROM old")
        destination.query("DROP TABLE old")
    else:
        relation = destination.relation("stock")
        destination.query(f"ALTER TABLE {relation} DROP CONSTRAINT not_negative")


def add_stock(source, ids, bad):
    """One transaction, in which the ids in `bad` get a negative n."""
    values = ", ".join(f"({id}, {-id if id in bad else id})" for id in ids)
    source.execute(f"INSERT INTO stock VALUES {values}")


def stock(destination):
    return dict(destination.query(f"SELECT id, n FROM {destination.current('stock')}"))


def letter_ids(pipeline):
    return sorted(int(letter["key"]["id"]) for letter in pipeline.report("dead-letters"))


def test_fail_is_the_default_and_skip_loses_only_those_rows(source, destination, pipeline, strict):
    for ids, bad in ((range(1, 41), {1, 17}), (range(41, 81), {57, 58, 80})):  # copied, streamed
        add_stock(source, ids, bad)
        assert_explained(pipeline.once(status=1), "stock", "--error-policy")
        assert pipeline.status()["state"] == "failed"
        pipeline.once(*SKIP)
        assert stock(destination) == dict(source.query("SELECT id, n FROM stock WHERE n > 0"))
    assert table_statuses(pipeline)["public.stock"]["refused"] == 5
    assert pipeline.report("dead-letters") == [] and pipeline.status()["dead_letters"] == 0


def test_letters_are_stored_and_a_replay_sends_the_present_row(
    source, destination, pipeline, strict
):
    add_stock(source, range(1, 21), bad={3, 4})
    pipeline.once(*SET_ASIDE)
    add_stock(source, range(21, 41), bad={30, 31})
    source.execute("UPDATE stock SET n = -1, note = 'é ''\\' WHERE id = 10")
    pipeline.once(*SET_ASIDE)
    assert stock(destination) == {id: id for id in range(1, 41) if id not in (3, 4, 30, 31)}

    letters = {int(letter["key"]["id"]): letter for letter in pipeline.report("dead-letters")}
    assert {id: letter["op"] for id, letter in letters.items()} == {
        **{3: "snapshot", 4: "snapshot"},
        **{30: "insert", 31: "insert", 10: "update"},
    }
    assert letters[3]["row"] == {"id": "3", "n": "-3", "note": None}
    assert letters[10]["row"] == {"id": "10", "n": "-1", "note": "é '\\"}
    assert len({letter["id"] for letter in letters.values()}) == 5
    for letter in letters.values():
        assert letter["table"] == "public.stock" and "not_negative" in letter["reason"]
        assert letter["lsn"] and letter["stored_at"]
    assert "not_negative" in pipeline.command("dead-letters").stdout
    status = pipeline.status()
    assert status["dead_letters"] == status["tables"][0]["refused"] == 5

    # Two letters are overtaken by newer changes, and the other three are refused again.
    source.execute("UPDATE stock SET n = 300 WHERE id = 3; DELETE FROM stock WHERE id = 30")
    pipeline.once(*SET_ASIDE)
    pipeline.command("dead-letters", "--replay", status=1)
    assert letter_ids(pipeline) == [4, 10, 31]

    before = generations(pipeline)
    source.execute("UPDATE stock SET n = -310 WHERE id = 31")
    lift_the_rule(destination)
    pipeline.command("dead-letters", "--replay")
    pipeline.assert_mirrored()
    assert letter_ids(pipeline) == [] and pipeline.status()["dead_letters"] == 0
    assert copied_since(pipeline, before) == set()

    source.execute("UPDATE stock SET n = 0")
    pipeline.sync(*SET_ASIDE)


@pytest.mark.fault_points
@into("sqlite")
def test_a_replay_is_left_to_a_process_that_wins_the_lease_first(
    source, destination, program, pipeline, strict
):
    add_stock(source, range(1, 5), bad={3})
    pipeline.once(*SET_ASIDE)
    lift_the_rule(destination)
    command = ("dead-letters", pipeline.name, "--replay")
    replay = frozen(program, "before_mending_run", lambda: program.start(*command))
    with pipeline.streaming(*SET_ASIDE):
        replay.process.send_signal(signal.SIGCONT)
        replay.expect_exit(0)
    pipeline.assert_mirrored()


@into("postgres")
def test_a_repair_leaves_options_that_were_changed_meanwhile(source, destination, pipeline, strict):
    add_stock(source, range(1, 5), bad=())
    pipeline.once()
    destination.query("DELETE FROM stock WHERE id = 1")
    with source.session() as holder:
        holder.execute("BEGIN; LOCK stock")
        repair = pipeline.program.start("verify", pipeline.name, "--repair")
        repair.wait_for(lambda: source.query("SELECT FROM pg_locks WHERE NOT granted"), "a wait")
        repair.process.send_signal(signal.SIGSTOP)
    pipeline.once(*SET_ASIDE)
    repair.process.send_signal(signal.SIGCONT)
    repair.expect_exit(0)
    assert pipeline.status()["version"] == 2


@pytest.mark.threads
@into_servers
def test_a_replay_beside_a_running_pipeline_spares_newer_rows(
    source, destination, pipeline, strict, postgres_store
):
    with pipeline.streaming(*SET_ASIDE) as run:
        add_stock(source, range(1, 6), bad={2, 3, 4})
        run.wait_for(lambda: letter_ids(pipeline) == [2, 3, 4], "the letters", 0.2)
        lift_the_rule(destination)
        source.execute("DELETE FROM stock WHERE id = 3; UPDATE stock SET n = 200 WHERE id = 2")
        run.wait_for(lambda: stock(destination).get(2) == 200, "the newer row", 0.2)
        pipeline.command("dead-letters", "--replay")
        assert stock(destination) == {1: 1, 2: 200, 4: -4, 5: 5}
        assert letter_ids(pipeline) == []


@into_sql
def test_a_unique_index_refuses_rows_and_a_new_copy_clears_their_letters(
    source, destination, pipeline
):
    source.execute(f"CREATE TABLE stock ({COLUMNS})", "INSERT INTO stock VALUES (1, 1), (2, 1)")
    destination.query(f"CREATE TABLE stock ({COLUMNS})")
    destination.query("CREATE UNIQUE INDEX one_each ON stock (n)")
    pipeline.once(*SET_ASIDE)
    source.execute("INSERT INTO stock VALUES (3, 3), (4, 3), (5, 5)")
    pipeline.once(*SET_ASIDE)
    assert sorted(stock(destination).values()) == [1, 3, 5]
    assert sorted([*stock(destination), *letter_ids(pipeline)]) == [1, 2, 3, 4, 5]

    destination.query("DROP INDEX one_each")
    pipeline.command("recopy", "stock")
    pipeline.sync(*SET_ASIDE)
    assert letter_ids(pipeline) == []


@into("postgres")
def test_a_replay_copies_a_keyless_table_again(source, destination, pipeline):
    source.execute("CREATE TABLE stock (n int); ALTER TABLE stock REPLICA IDENTITY FULL")
    destination.query(f"CREATE TABLE stock (n int, {RULE})")
    pipeline.once(*SET_ASIDE)
    before = generations(pipeline)
    source.execute("INSERT INTO stock VALUES (1), (-1), (1), (-1)")
    pipeline.once(*SET_ASIDE)
    assert destination.query("TABLE stock") == [(1,), (1,)]
    assert [letter["row"] for letter in pipeline.report("dead-letters")] == [{"n": "-1"}] * 2

    lift_the_rule(destination)
    pipeline.command("dead-letters", "--replay")
    pipeline.assert_mirrored()
    assert copied_since(pipeline, before) == {"stock"} and pipeline.report("dead-letters") == []


@into("clickhouse")
def test_a_key_out_of_range_is_set_aside(source, destination, pipeline):
    source.execute("CREATE TABLE days (day date PRIMARY KEY)")
    for values in ("('2024-01-01'), ('infinity')", "('1066-10-14'), ('2024-01-02')"):
        source.execute(f"INSERT INTO days VALUES {values}")
        pipeline.once(*SET_ASIDE)
    days = destination.query(f"SELECT day FROM {destination.current('days')} ORDER BY day")
    assert days == [("2024-01-01",), ("2024-01-02",)]
    letters = pipeline.report("dead-letters")
    assert sorted(letter["key"]["day"] for letter in letters) == ["1066-10-14", "infinity"]
