"""WebhookSink, against a receiver of our own."""

import hmac
import json
import threading
import time
from email.utils import formatdate

import pytest

from blueprints.kit import add_bucket, crash_at, insert_items, on_sqlite, span
from blueprints.kit import wait_until_holds
from support.blueprints import chain, graph, keep, node, sink, trigger
from support.receiver import PATH, receiving
from support.server import HOST
from support.tls import self_signed


@pytest.fixture
def receiver():
    with receiving() as server:
        yield server


def hook(receiver, *steps, top=None, **config):
    out = node("WebhookSink", **({"url": receiver.url} | config))
    return chain("hook", trigger("items"), *steps, out, **(top or {}))


def test_changes_arrive_in_order_and_signed_and_the_secrets_stay_sealed(site, db, items, receiver):
    blueprint = hook(receiver, keep("n > 8"), secret="${KEY}", headers={"X-Token": "t0ken"})
    with site.program.environment(KEY="t0ken-key"):
        runs = [site.once(blueprint)]
        db.execute(
            "INSERT INTO items VALUES (0, NULL, 0), (11, 'a \"b\"', 11)",
            "UPDATE items SET n = 99 WHERE id = 9",
            "DELETE FROM items WHERE id = 10",
        )
        runs.append(site.once(blueprint))
    assert [(change["op"], change["row"]) for change in receiver.changes()] == [
        ("snapshot", {"id": 9, "label": "item 9", "n": 9}),
        ("snapshot", {"id": 10, "label": "item 10", "n": 10}),
        ("insert", {"id": 11, "label": 'a "b"', "n": 11}),
        ("update", {"id": 9, "label": "item 9", "n": 99}),
        ("delete", {"id": 10}),
    ]
    assert len({change["id"] for change in receiver.changes()}) == 5
    for request in receiver.requests:
        signature = "sha256=" + hmac.new(b"t0ken-key", request.body, "sha256").hexdigest()
        assert (request.path, request.headers["X-Token"]) == (PATH, "t0ken")
        assert request.headers["Tailrace-Signature"] == signature
        assert request.headers["Content-Type"] == "application/json"
    stored = db.query("SELECT * FROM x_blueprint_versions"), site.report("history", "hook")
    assert "t0ken" not in f"{stored} {site.status('hook')} {[run.stderr for run in runs]}"


def test_an_incident_reaches_a_chat_channel(site, db, receiver):
    db.execute("CREATE TABLE events (entity text, ts integer, pc2 integer)")
    db.execute("INSERT INTO events VALUES ('bus', 1, 9), ('bus', 2, 1)")
    add_bucket(site, "b", "events", {"cols": {"pc2": {"hi": 5}}})
    post = node("WebhookSink", url=receiver.url, body="{'text': entity + ' ' + event}")
    site.once(
        chain("checks", trigger("events"), node("BucketChecks", table="events")),
        chain("chat", trigger("bucket_incidents"), post),
    )
    assert list(map(json.loads, receiver.taken())) == [{"text": "bus open"}, {"text": "bus close"}]
    assert len({request.headers["Tailrace-Id"] for request in receiver.requests}) == 2


@pytest.mark.threads
def test_it_waits_as_told_and_holds_up_no_table(site, db, items, receiver):
    nodes = {"in": trigger("items"), "h": node("WebhookSink", url=receiver.url), "t": sink("copy")}
    receiver.answer = lambda _: (503, {})
    site.publish(graph("hook", nodes, "in h", "in t"))
    with site.serving() as daemon:
        assert "503" in site.wait_for_state(daemon, "hook", "retrying")["last_error"]
        db.execute(insert_items(11, 700))
        wait_until_holds(daemon, db, "copy")
        answers = iter([(429, {"Retry-After": "2"})])
        receiver.answer = lambda _: next(answers, (200, {}))
        daemon.wait_for(lambda: len(receiver.ids()) >= 700, "every change")
    assert receiver.ids() == span(1, 700)
    [(told, after)] = [
        pair for pair in zip(receiver.requests, receiver.requests[1:]) if pair[0].status == 429
    ]
    assert after.time - told.time >= 2
    assert "t0ken" not in daemon.stderr


@on_sqlite
def test_retry_after_may_be_a_date(site, items, receiver):
    asked = []

    def answer(_):
        asked.append(time.time())
        date = formatdate(int(asked[0]) + 3, usegmt=True)
        return (503, {"Retry-After": date}) if len(asked) == 1 else (200, {})

    receiver.answer = answer
    site.once(hook(receiver))
    assert receiver.ids() == span(1, 10)
    assert asked[1] >= int(asked[0]) + 3


@on_sqlite
def test_https_keeps_the_changes_until_the_authority_is_trusted(site, items, tmp_path):
    tls, certificate = self_signed(tmp_path, f"IP:{HOST}")
    with receiving(tls) as receiver:
        skip = {"error_policy": "skip"}
        refusal = site.once(hook(receiver, top=skip), status=1).stderr
        assert "certificate" in refusal and '"ca_file"' in refusal and "t0ken" not in refusal
        assert receiver.requests == []
        site.once(hook(receiver, top=skip, ca_file=str(certificate)))
        assert receiver.ids() == span(1, 10)


@on_sqlite
def test_https_refuses_a_certificate_for_another_host(site, items, tmp_path):
    tls, certificate = self_signed(tmp_path, "DNS:elsewhere.invalid")
    with receiving(tls) as receiver:
        refusal = site.once(hook(receiver, ca_file=str(certificate)), status=1).stderr
        assert "certificate" in refusal and receiver.requests == []


def test_a_refusal_follows_the_policy(site, db, program, items, receiver):
    receiver.answer = lambda body: (400 if b'"item 4"' in body else 200, {})
    assert "400" in site.once(hook(receiver), status=1).stderr
    assert receiver.ids() == [1, 2, 3]
    site.once(hook(receiver, top={"error_policy": "dead_letter"}))
    assert receiver.ids() == [1, 2, 3, *span(5, 10)]
    program.run("dead-letters", "hook", "--replay", status=1)
    assert len(site.report("dead-letters", "hook")) == 1
    receiver.answer = lambda _: (200, {})
    program.run("dead-letters", "hook", "--replay")
    assert receiver.ids()[9:] == [4] and site.report("dead-letters", "hook") == []


@pytest.mark.fault_points
@pytest.mark.sanitized
def test_a_kill_repeats_a_change_only_under_its_id(site, db, items, receiver):
    for point in ("before_commit", "after_commit"):
        crash_at(site, hook(receiver), point)
    assert receiver.requests == []
    crash_at(site, hook(receiver), "after_post")
    site.once(hook(receiver))
    assert receiver.ids() == span(1, 10) * 2
    assert receiver.changes()[:10] == receiver.changes()[10:]


@on_sqlite
def test_a_bad_address_or_header_is_refused_and_no_redirect_is_followed(site, items, receiver):
    for config in ({"url": "ftp://t0ken"}, {"headers": {"A": "t0ken\r\nB: c"}}, {"body": "labl"}):
        refusal = site.once(hook(receiver, **config), status=1).stderr
        assert "[dsl." in refusal and "t0ken" not in refusal
    receiver.answer = lambda _: (307, {"Location": f"{receiver.url}/elsewhere"})
    assert "not followed" in site.once(hook(receiver), status=1).stderr
    assert {request.path for request in receiver.requests} == {PATH}


def test_a_receiver_that_hangs_holds_up_no_table(site, db, items, receiver):
    asked, released = threading.Event(), threading.Event()

    def hang(_):
        asked.set()
        released.wait()
        return 200, {}

    receiver.answer = hang
    out = node("WebhookSink", url=receiver.url, timeout="10m")
    site.publish(
        graph("hook", {"in": trigger("items"), "h": out, "t": sink("copy")}, "in h", "in t")
    )
    try:
        with site.serving("--workers", "1") as daemon:
            daemon.wait_for(asked.is_set, "a request")
            db.execute(insert_items(11))
            wait_until_holds(daemon, db, "copy")
            released.set()
            daemon.wait_for(lambda: receiver.ids() == span(1, 11), "every change")
    finally:
        released.set()
