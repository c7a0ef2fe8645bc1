"""serve.push, against a receiver of our own."""

import hmac
import json

import pytest

from kit.faults import crash_at
from support.receiver import PATH
from support.workspaces import resource, step
from workspaces.outputs import ORDERS, push_to


@pytest.fixture(autouse=True)
def orders(shop):
    shop.execute(ORDERS)


def told(receiver):
    return [(change["op"], change["row"]) for change in receiver.changes()]


def refusing(part, status=400):
    return lambda body: (status if part in body else 200, {})


def test_changes_arrive_in_order_and_signed_and_the_secrets_stay_sealed(work, shop, receiver):
    config = {"secret": "t0ken-key", "headers": {"X-Token": "t0ken"}}
    active = step("filter", "active", "orders", expr="after.status == 'active'")
    push_to(work, receiver, active, inputs="active", config=config, topic="sales")
    work.once()
    shop.execute(
        "INSERT INTO orders VALUES (4, 'active', NULL), (5, 'closed', 50)",
        "UPDATE orders SET n = 11 WHERE id = 1; UPDATE orders SET id = 6 WHERE id = 3",
        "TRUNCATE orders",
    )
    work.once()
    assert told(receiver) == [
        ("snapshot", {"id": 1, "status": "active", "n": 10}),
        ("snapshot", {"id": 3, "status": "active", "n": 30}),
        ("insert", {"id": 4, "status": "active", "n": None}),
        ("update", {"id": 1, "status": "active", "n": 11}),
        ("delete", {"id": 3}),
        ("insert", {"id": 6, "status": "active", "n": 30}),
        ("truncate", None),
    ]
    assert len({change["id"] for change in receiver.changes()}) == 7
    assert {change["table"] for change in receiver.changes()} == {"orders"}
    for request in receiver.requests:
        signature = "sha256=" + hmac.new(b"t0ken-key", request.body, "sha256").hexdigest()
        assert (request.path, request.headers["X-Token"]) == (PATH, "t0ken")
        assert request.headers["Tailrace-Signature"] == signature
        assert request.headers["Tailrace-Topic"] == json.loads(request.body)["topic"] == "sales"
    shown = work.report("history"), work.status(), [run.stderr for run in work.program.runs]
    assert "t0ken" not in str(shown)
    assert not any(b"t0ken" in path.read_bytes() for path in work.program.state.glob("*.db*"))


def test_equal_rows_have_ids_of_their_own_and_a_new_copy_starts_afresh(work, shop, receiver):
    shop.execute("CREATE TABLE log (doc jsonb); ALTER TABLE log REPLICA IDENTITY FULL")
    shop.execute("""INSERT INTO log VALUES ('{"a": [1]}'), ('{"a": [1]}')""")
    push_to(work, receiver, inputs="log")
    work.once()
    work.command("recopy")
    work.once()
    copy = [("snapshot", {"doc": {"a": [1]}})] * 2
    assert told(receiver) == copy + [("truncate", None)] + copy
    assert len({change["id"] for change in receiver.changes()}) == 5


def test_rules_shape_each_row(work, shop, receiver):
    push_to(work, receiver, format={"no": "$id", "status": False, "twice": "=after.n * 2", "v": 1})
    work.once()
    shop.execute("DELETE FROM orders WHERE id = 1; TRUNCATE orders")
    work.once()
    first, *_, delete, truncate = told(receiver)
    assert first == ("snapshot", {"no": 1, "twice": 20, "v": 1, "n": 10})
    assert (delete[0], delete[1]["no"], truncate) == ("delete", 1, ("truncate", None))


@pytest.mark.parametrize(
    "expression, bodies",
    [
        ("{'text': after.status}", [b'{"text":"active"}', b'{"text":"closed"}'] * 2),
        ("=op == 'r' ? null : op + ' ' + src", [b"d orders", b"u orders"]),
    ],
)
def test_an_expression_is_the_whole_of_a_request(work, shop, receiver, expression, bodies):
    push_to(work, receiver, format=expression)
    work.once()
    shop.execute("DELETE FROM orders WHERE id = 1; UPDATE orders SET n = 0 WHERE id = 2")
    work.once()
    assert receiver.taken() == bodies
    assert len({request.headers["Tailrace-Id"] for request in receiver.requests}) == len(bodies)


@pytest.mark.parametrize("shape", ["after.n +", "=row.n", {"a": "=nothing"}])
def test_a_format_is_checked_offline(work, receiver, shape):
    push_to(work, receiver, format=shape)
    run = work.program.run("validate", str(work.folder), status=1)
    assert "dsl.illegal-expression" in run.stdout + run.stderr
    assert "serve.push[0].format" in run.stdout + run.stderr


def test_a_topic_is_one_line(work, receiver):
    push_to(work, receiver, topic="a\nb")
    assert "serve.push[0].topic" in work.program.run("validate", str(work.folder), status=1).stderr


@pytest.mark.fault_points
def test_what_a_kill_repeats_has_the_same_id(work, shop, receiver):
    push_to(work, receiver)
    work.once()
    receiver.requests.clear()
    shop.execute("UPDATE orders SET id = id + 10")
    crash_at(work, "after_post")
    first = receiver.changes()
    work.once()
    assert receiver.changes() == first + first
    assert len({change["id"] for change in first}) == 6


def test_an_outage_loses_nothing(work, shop, receiver):
    push_to(work, receiver)
    with work.streaming() as run:
        receiver.answer = refusing(b"", 503)
        shop.execute(*(f"INSERT INTO orders VALUES ({n})" for n in range(4, 9)))
        assert "503" in work.wait_for_state(run, "retrying")["last_error"]
        receiver.answer = lambda body: (200, {})
        run.wait_for(lambda: 8 in receiver.ids(), "the last row")
    assert receiver.ids() == list(range(1, 9))


def test_requests_are_bounded_and_halved_where_they_are_too_large(work, shop, receiver):
    shop.execute("INSERT INTO orders SELECT g, '' FROM generate_series(4, 600) g")
    push_to(work, receiver)
    work.once()
    assert [len(json.loads(body)["changes"]) for body in receiver.taken()] == [500, 100]
    receiver.answer = lambda body: (413 if len(body) > 400_000 else 200, {})
    shop.execute("INSERT INTO orders SELECT g, repeat('x', 99999) FROM generate_series(601, 630) g")
    work.once()
    assert receiver.ids() == list(range(1, 631))
    assert 400_000 < max(len(request.body) for request in receiver.requests) < 1_200_000


def test_a_refused_change_follows_the_error_policy(work, shop, receiver):
    receiver.answer = refusing(b"closed")
    push_to(work, receiver)
    assert "400" in work.once(status=1).stderr
    assert receiver.taken() == []
    push_to(work, receiver, settings={"error_policy": "dead_letter"})
    work.once()
    assert [row and row["id"] for _, row in told(receiver)][-2:] == [1, 3]
    receiver.requests.clear()
    shop.execute("INSERT INTO orders VALUES (4, 'closed'), (5, 'active')")
    work.once()
    assert (receiver.ids(), len(work.report("dead-letters"))) == ([5], 2)
    receiver.answer = lambda body: (200, {})
    work.command("dead-letters", "--replay")
    work.once()
    assert (sorted(receiver.ids()), work.report("dead-letters")) == ([2, 4, 5], [])


def test_a_rollback_leaves_each_push_its_own_address(work, shop, receiver):
    for name in "ab":
        config = {"url": f"{receiver.url}/{name}", "headers": {"X-Empty": ""}}
        work.write(resource("source", name, connector="webhook", config=config))
    serve = {"from": "some", "push": [{"source": name} for name in "ab"]}
    for expr in ("after.id == 1", "after.id == 2"):
        work.define("shop", step("filter", "some", "orders", expr=expr), serve=serve)
        work.publish()
    work.command("rollback", "1")
    daemon = work.program.start("serve", "--listen", "127.0.0.1:0")
    daemon.wait_for(lambda: receiver.ids() == [1, 1], "both pushes")
    assert sorted(request.path[-1] for request in receiver.requests) == ["a", "b"]
    assert [request.headers["X-Empty"] for request in receiver.requests] == ["", ""]
    daemon.stop()
