"""How rows are sent, and what is done when a request goes wrong."""

import math
import time

import pytest

from bigquery.kit import BAG, INSERT, REMOVE_ONE, create_log, current, logged
from faults.probes import log_head, slot_position, wait_for_status_messages
from kit.items import add_items, change_items, create_items
from kit.reports import assert_explained, generations, lines_with, table_statuses
from support.bigquery import faults
from support.destinations.bigquery import OWN_FIELDS

SET_ASIDE = ("--error-policy", "dead_letter")


@pytest.mark.threads
@pytest.mark.parametrize("route", ["copy", "stream"])
def test_requests_are_compressed_and_several_are_in_flight(source, stand_in, pipeline, route):
    create_items(source, 0)
    if route == "stream":
        pipeline.once()
        stand_in.calls.clear()
    add_items(source, 12_000)
    stand_in.inject(INSERT, gate := faults.Gate(), math.inf)
    run = pipeline.start("--once", "--copy-workers", "1")
    run.wait_for(lambda: len(gate.waiting) >= 4, "four requests at once")
    gate.open()
    run.expect_exit(0)
    pipeline.assert_mirrored()
    calls = stand_in.calls_of(INSERT)
    assert all(call.headers["Content-Encoding"] == "gzip" for call in calls)
    assert sum(call.sent_bytes for call in calls) < sum(call.plain_bytes for call in calls) / 3
    assert len({call.headers["Authorization"] for call in calls}) == 1


def test_requests_keep_to_the_limits(source, destination, stand_in, pipeline):
    """The stand-in fails the test for a request of over 10 MB or 50,000 rows."""
    source.execute(BAG, "CREATE TABLE docs (id int PRIMARY KEY, body text)")
    for first_id in (1, 4):
        source.execute(
            f"INSERT INTO docs SELECT {first_id} + g, repeat('x', 9900000 - g * 4000000)"
            " FROM generate_series(0, 2) g"
        )
        pipeline.once()
    source.execute("INSERT INTO bag SELECT NULL FROM generate_series(1, 51000)")
    pipeline.once()
    pipeline.assert_mirrored("docs")
    counts = f"SELECT _zb_op, count(*) FROM {destination.relation('bag')} GROUP BY _zb_op"
    assert dict(destination.query(counts)) == {"insert": 51000, "truncate": 1}
    assert max(call.plain_bytes for call in stand_in.calls_of(INSERT)) > 9_900_000


def test_a_row_over_the_limit_is_an_error_and_not_a_skip(source, destination, pipeline):
    source.execute("CREATE TABLE docs (id int PRIMARY KEY, body text)")
    # The second is too large only as JSON.
    for id, body in ((1, "repeat('x', 10000000)"), (3, "repeat(chr(1), 2000000)")):
        source.execute(f"INSERT INTO docs VALUES ({id}, {body}), ({id + 1}, 'small')")
        assert_explained(pipeline.once(status=1), f'"id":"{id}"', "10 MB", "--error-policy")
        pipeline.once("--error-policy", "skip")
    assert current(destination, "docs") == [(2, "small"), (4, "small")]
    assert table_statuses(pipeline)["public.docs"]["refused"] == 2


def test_a_token_is_renewed_before_it_expires_and_after_it_is_refused(source, stand_in, pipeline):
    account = stand_in.account
    account.token_seconds = 4
    create_items(source)
    with pipeline.streaming() as run:

        def renewed():
            change_items(source)
            pipeline.wait_until_mirrored(run)
            return account.sign_ins > 1

        account.token_seconds = 3600
        run.wait_for(renewed, "a second token")
        assert 401 not in {call.status for call in stand_in.calls}

        account.tokens.clear()
        stand_in.inject("token", faults.answer(503, b"busy"))
        add_items(source, 10_000)
        pipeline.wait_until_mirrored(run)
    assert 401 in {call.status for call in stand_in.calls_of(INSERT)}
    assert account.sign_ins == 3, "the requests that were refused together share a new token"
    assert "trying again" not in run.stderr


def test_a_key_that_is_revoked_stops_the_pipeline(source, stand_in, pipeline):
    create_items(source)
    run = pipeline.start()
    pipeline.wait_for_state(run, "streaming")
    stand_in.account.key_id = "another"
    stand_in.account.tokens.clear()
    change_items(source)
    assert_explained(run.expect_exit(1, timeout=60), "invalid_grant")
    assert "invalid_grant" in str(pipeline.status()["last_error"])


def test_quotas_and_rate_limits_are_waited_out_ever_longer(source, stand_in, pipeline):
    create_items(source)
    pipeline.once()
    moments = []

    def timed(fault):
        return lambda *arguments: moments.append(time.monotonic()) or fault(*arguments)

    for fault in (
        *[faults.refuse(403, "rateLimitExceeded")] * 3,
        faults.refuse(429, "rateLimitExceeded", {"Retry-After": "1"}),
        faults.refuse(403, "quotaExceeded"),
        type(stand_in).perform,
    ):
        stand_in.inject(INSERT, timed(fault))
    add_items(source, 1)
    run = pipeline.sync()
    waits = [later - earlier for earlier, later in zip(moments, moments[1:])]
    assert len(waits) == 5
    assert all(wait >= least for wait, least in zip(waits, [0.1, 0.2, 0.4, 1, 2])), waits
    assert "waiting for BigQuery" in lines_with(run, "warning: ")


def test_an_outage_shows_in_status_and_ends_by_itself(source, stand_in, pipeline):
    create_items(source)
    with pipeline.streaming() as run:
        outage = stand_in.inject(INSERT, faults.hang_up, math.inf)
        change_items(source)
        run.wait_for(lambda: "public_items" in str(pipeline.status()["last_error"]), "the error")
        outage.times = 0
        pipeline.wait_until_mirrored(run)
    assert generations(pipeline) == {"items": 1}


def test_a_wait_does_not_hold_up_a_stop(source, stand_in, pipeline):
    create_items(source)
    stand_in.dataset.late_requests = 1000
    run = pipeline.start()
    run.wait_for(lambda: "waiting for BigQuery" in run.stderr, "a wait")
    run.stop()


def test_tables_and_columns_that_appear_late(source, stand_in, pipeline):
    stand_in.dataset.late_requests = 3
    create_items(source)
    first = pipeline.sync()
    assert [call.status for call in stand_in.calls_of(INSERT)] == [404] * 3 + [200] * 2
    source.execute("ALTER TABLE items ADD extra int", "UPDATE items SET extra = id WHERE id < 5")
    second = pipeline.sync()
    assert len(stand_in.calls_of(INSERT)) == 9
    assert "trying again" not in first.stderr + second.stderr
    assert generations(pipeline) == {"items": 1}


NO_SUCCESSES = [
    faults.answer(200, b"<html>a proxy's page</html>"),
    faults.answer(200, {"error": {"code": 500, "message": "after all"}}),
    faults.answer(200, {"insertErrors": [{"index": 99, "errors": [{"reason": "timeout"}]}]}),
    faults.answer(200, {"insertErrors": [{"errors": []}]}),
    faults.answer(200, {"insertErrors": "some"}),
    faults.answer(200, b"{", {"Content-Length": "100", "Connection": "close"}),
    faults.answer(504, b"<html>upstream timed out</html>"),
    faults.refuse(500, "internalError"),
]


def test_no_failed_insert_passes_for_a_success(source, stand_in, pipeline):
    create_items(source)
    with pipeline.streaming() as run:
        for pair in zip(NO_SUCCESSES[::2], NO_SUCCESSES[1::2]):
            rules = [stand_in.inject(INSERT, fault) for fault in pair]
            add_items(source, 3)
            pipeline.wait_until_mirrored(run)
            assert all(rule.hits for rule in rules)
    assert generations(pipeline) == {"items": 1}


def test_only_the_rows_that_a_200_lists_are_sent_again(source, destination, stand_in, pipeline):
    create_items(source, 100)
    rule = stand_in.inject(INSERT, faults.store_some, 3)
    pipeline.sync()
    assert rule.hits == 3
    barrier, *rows = logged(destination, "items", "id")
    assert barrier == (None,) and sorted(rows) == [(id,) for id in range(1, 101)]


@pytest.mark.parametrize("fault", [faults.swallow_reply, faults.fail_afterwards])
def test_calls_whose_outcome_is_unknown(source, destination, stand_in, pipeline, fault):
    """Each kind of call is carried out, and then repeated."""
    create_items(source)
    source.execute(f"{BAG}; INSERT INTO bag VALUES (1), (1), (1)")
    stand_in.dataset.update_window_seconds = 0
    seen = set()

    def is_first(call):
        request = (call.method, call.table, str(call.body))
        return request not in seen and not seen.add(request)

    for method in (INSERT, "tables.insert"):
        stand_in.inject(method, fault, math.inf, is_first)
    pipeline.sync()
    patches = stand_in.inject("tables.patch", fault, math.inf, is_first)
    source.execute(REMOVE_ONE, "ALTER TABLE items ADD extra int DEFAULT 1")
    run = pipeline.sync()
    assert patches.hits == 2 and "trying again" not in run.stderr
    assert len(logged(destination, "bag", "n")) >= 10
    assert current(destination, "bag") == [(1,), (1,)]


def test_requests_that_arrive_after_later_ones_undo_nothing(source, stand_in, pipeline):
    create_items(source)
    source.execute(BAG)
    pipeline.once()
    late = faults.Delayed()
    for change in (
        "UPDATE items SET n = 1; INSERT INTO items VALUES (11); INSERT INTO bag VALUES (1)",
        "TRUNCATE items, bag; INSERT INTO items VALUES (1), (2); INSERT INTO bag VALUES (2), (2)",
    ):
        for name in ("public_items", "public_bag"):
            stand_in.inject(INSERT, late, when=lambda call, name=name: call.table == name)
        source.execute(change)
        pipeline.sync()
    for step in (["DELETE FROM items WHERE id = 1", REMOVE_ONE], []):
        source.execute(*step)
        if not step:
            pipeline.command("recopy")
        pipeline.sync()
        assert [reply.status for reply in late.deliver(stand_in)] == [200] * 4
        pipeline.assert_mirrored()


def test_rows_that_bigquery_refuses_follow_the_error_policy(
    source, destination, stand_in, pipeline
):
    short = {"name": "label", "type": "STRING", "maxLength": "3"}
    keyless = OWN_FIELDS | {"_zb_row_hash": "STRING", "_zb_row_id": "INT64"}
    create_log(stand_in, "public_stock", ("id", "INT64"), short)
    create_log(stand_in, "public_heap", short, own=keyless)
    source.execute(
        "CREATE TABLE stock (id int PRIMARY KEY, label text);"
        " CREATE TABLE heap (label text); ALTER TABLE heap REPLICA IDENTITY FULL"
    )
    stand_in.dataset.update_window_seconds = 0
    for first in (1, 21):  # copied, then streamed
        label = "CASE WHEN g % 20 IN (3, 4) THEN 'too long' ELSE 'ok' END"
        rows = f"FROM generate_series({first}, {first + 19}) g"
        source.execute(
            f"INSERT INTO stock SELECT g, {label} {rows}; INSERT INTO heap SELECT {label} {rows}"
        )
        assert_explained(pipeline.once(status=1), "maximum length", "--error-policy")
        pipeline.once(*SET_ASIDE)
        assert current(destination, "stock") == source.query(
            "SELECT * FROM stock WHERE label = 'ok' ORDER BY id"
        )
        assert current(destination, "heap") == source.query("SELECT * FROM heap WHERE label = 'ok'")
    letters = pipeline.report("dead-letters")
    assert sorted(int(each["key"]["id"]) for each in letters if "id" in each["key"]) == [
        3,
        4,
        23,
        24,
    ]

    # The deletes of rows that never arrived take no later row away.
    source.execute("DELETE FROM heap WHERE label <> 'ok'")
    pipeline.once(*SET_ASIDE)
    for name in ("public_stock", "public_heap"):
        del stand_in.dataset.tables[name].relation.fields[name == "public_stock"]["maxLength"]
    source.execute("INSERT INTO heap VALUES ('too long')")
    pipeline.once(*SET_ASIDE)
    pipeline.assert_mirrored("heap")
    pipeline.command("dead-letters", "--replay")
    pipeline.sync(*SET_ASIDE)
    pipeline.command("verify")


def test_a_keyless_batch_that_was_stored_in_part_is_not_sent_again(source, stand_in, pipeline):
    """Its rows would be doubled. Only a very large one takes more than one request."""
    own = OWN_FIELDS | {"_zb_row_hash": "STRING", "_zb_row_id": "INT64"}
    create_log(stand_in, "public_heap", {"name": "s", "type": "STRING", "maxLength": "3"}, own=own)
    source.execute(
        "CREATE TABLE heap (s text); ALTER TABLE heap REPLICA IDENTITY FULL",
        "INSERT INTO heap VALUES ('ok'), (repeat('x', 6000000))",
    )
    assert_explained(pipeline.once(*SET_ASIDE, status=1), "maximum length", "cannot be set aside")
    assert not pipeline.destination.has("heap")


def test_the_source_hears_from_us_while_bigquery_stalls(source, stand_in, pipeline):
    create_items(source)
    with pipeline.streaming() as run:
        stand_in.inject(INSERT, gate := faults.Gate())
        change_items(source)
        committed = log_head(source)
        run.wait_for(lambda: gate.waiting, "a request")
        wait_for_status_messages(source, run, seconds=1)
        assert slot_position(source) < committed
        gate.open()
        pipeline.wait_until_mirrored(run)


@pytest.mark.full
def test_a_quota_that_lasts_shows_in_status(source, stand_in, pipeline):
    create_items(source)
    with pipeline.streaming() as run:
        quota = stand_in.inject(INSERT, faults.refuse(403, "quotaExceeded"), math.inf)
        change_items(source)
        assert "quotaExceeded" in pipeline.wait_for_state(run, "retrying")["last_error"]
        assert quota.hits < 30
        quota.times = 0
        pipeline.wait_until_mirrored(run)
