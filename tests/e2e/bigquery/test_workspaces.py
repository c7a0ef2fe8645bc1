"""BigQuery as the target of a workspace's sync."""

import json
import signal

import pytest

from bigquery.kit import INSERT, add_to_log, create_log, current, logged
from kit.faults import crash_at
from kit.items import change_items, create_items
from support import oracle
from support.workspaces import Workspace, feed, resource, step, sync
from workspaces.outputs import ORDERS, sync_to
from workspaces.test_alarms import SPLIT


@pytest.fixture
def work(source, program):
    source.execute(ORDERS)
    workspace = Workspace(program)
    workspace.write(feed("shop", source.address))
    return workspace


@pytest.mark.parametrize(
    "account, table_set", [("${KEY}", "mirror"), ("keys/key.json", "shop-1.mirror")]
)
def test_the_connectors_own_keys(source, destination, stand_in, work, account, table_set):
    work.program.env["KEY"] = json.dumps(stand_in.account.key_file(), indent=2)
    (work.folder / "keys").mkdir()
    destination.key_path.rename(work.folder / "keys" / "key.json")
    config = {"serviceAccount": account, "tableSet": table_set}
    config["url"] = f"bigquery://?endpoint={stand_in.url}"
    work.write(resource("source", "out", connector="bigquery", config=config))
    work.define("shop", serve=sync("orders", "out"))
    work.once()
    source.execute("UPDATE orders SET id = 4 WHERE id = 1; DELETE FROM orders WHERE id = 2")
    work.once()
    oracle.assert_mirrored(source, destination)
    work.command("verify")
    work.command("history")
    assert work.status()["last_error"] is None


def test_mistakes_in_its_config_show_no_key(destination, stand_in, work):
    """No pipeline uses it, so nothing is connected to."""
    key = stand_in.account.key_file()
    url = f"bigquery://?endpoint={stand_in.url}"
    for config, mention in [
        ({"serviceAccount": json.dumps(key)[:-1], "tableSet": "mirror", "url": url}, "not JSON"),
        ({"serviceAccount": key, "tableSet": "mirror", "url": url}, "serviceAccount"),
        ({"serviceAccount": json.dumps(key), "tableSet": "a b", "url": url}, "dataset"),
        ({"serviceAccount": json.dumps(key)}, "tableSet"),
        ({"url": "postgres://shop"}, "bigquery://project/dataset"),
    ]:
        work.write(resource("source", "out", connector="bigquery", config=config))
        run = work.publish(status=1)
        assert mention in run.stdout + run.stderr
    assert stand_in.calls == []


def test_what_print_gives_is_the_same_pipeline(source, destination, program, pipeline):
    create_items(source)
    printed = pipeline.start("--print").expect_exit(0).stdout
    assert "connector: bigquery" in printed
    (program.home / "mirror.tap.yml").write_text(printed)
    program.env["SOURCE_PASSWORD"] = source.server.password
    for _ in range(2):
        change_items(source)
        program.run("run", "mirror.tap.yml", "--once")
        pipeline.assert_mirrored()


def test_steps_a_rename_and_an_edit(source, destination, work):
    def define(twice):
        active = step("filter", "active", "orders", expr="after.status == 'active'")
        shaped = step("map", "m", "active", fields={"twice": twice})
        rename = {"map": {"orders": "public_open"}}
        sync_to(work, destination, active, shaped, inputs="m", rename=rename)

    define("=after.n * 2")
    work.once()
    source.execute(
        "UPDATE orders SET status = 'closed' WHERE id = 3; DELETE FROM orders WHERE id = 2",
        "INSERT INTO orders VALUES (4, 'active', 40)",
    )
    work.once()
    assert current(destination, "open", "id, twice") == [(1, 20), (4, 80)]
    define("=string(after.n) + '!'")
    work.once()
    assert current(destination, "open", "id, twice") == [(1, "10!"), (4, "40!")]
    work.command("verify")


@pytest.mark.fault_points
def test_append_adds_each_row_once_through_kills(source, destination, work):
    """Equal rows that come of one change are no repeats, and one that gains a column is."""
    twice = step("lua", "twice", "orders", script="function transform(row) return {row, row} end")
    sync_to(work, destination, twice, inputs="twice", write_mode="append", ddl="apply")
    crash_at(work, "after_range")
    work.once()
    source.execute("INSERT INTO orders VALUES (4); UPDATE orders SET n = 0 WHERE id = 4")
    crash_at(work, "after_commit")
    source.execute("ALTER TABLE orders ADD extra int", "TRUNCATE orders")
    work.once()
    assert current(destination, "orders", "id") == [(id,) for id in (1, 1, 2, 2, 3, 3, 4, 4, 4, 4)]


def test_append_hides_a_copy_that_was_given_up_and_keeps_its_history(source, destination, work):
    def run_through_a_kill():
        """The rows land, and the run dies before it has recorded that."""
        destination.stand_in.inject(INSERT, store_and_kill)
        work.once(status=-signal.SIGKILL)
        work.once()

    def store_and_kill(stand_in, call):
        stand_in.perform(call)
        work.program.runs[-1].kill()

    fields = ("id", "INT64"), ("status", "STRING"), ("n", "INT64")
    identity = ("_zb_row_hash", "STRING"), ("_zb_row_id", "INT64")
    create_log(destination.stand_in, "public_orders", *fields, *identity)
    foreign = {"id": "500", "_zb_row_hash": "other", "_zb_row_id": "0"}
    add_to_log(destination.stand_in, "public_orders", 1 << 104, foreign)
    destination.dataset.update_window_seconds = 0
    sync_to(work, destination, write_mode="append")
    run_through_a_kill()
    assert len(logged(destination, "orders", "id")) == 8, "both copies, a barrier, and 500"
    assert current(destination, "orders", "id") == [(id,) for id in (1, 2, 3, 500)]
    source.execute("DELETE FROM orders WHERE id = 1")
    work.command("recopy")
    run_through_a_kill()
    assert current(destination, "orders", "id") == [(id,) for id in (1, 2, 2, 3, 3, 500)]


def test_of_a_files_rows_with_one_key_the_last_stays(destination, work):
    (work.folder / "prices.csv").write_text(
        "id,n\n" + "".join(f"{n % 2},{n}\n" for n in range(100))
    )
    tables = [{"name": "prices", "pk": ["id"]}]
    config = {"path": "prices.csv"}
    work.write(
        resource("source", "shop", connector="csv", mode="snapshot", config=config, tables=tables)
    )
    sync_to(work, destination, inputs="prices", rename={"map": {"prices": "public_prices"}})
    work.once()
    assert current(destination, "prices") == [(0, 98), (1, 99)]


def test_rows_that_come_from_a_pool(source, destination, work):
    source.execute(
        "UPDATE orders SET status = 'a bb' WHERE id = 1; DELETE FROM orders WHERE id = 3"
    )
    script = SPLIT.replace("row.words", "row.status")
    split = step("lua", "split", "orders", script=script, key=["id", "word"])
    sync_to(work, destination, split, inputs="split")
    work.once()
    source.execute("UPDATE orders SET status = 'bb c' WHERE id = 1", "UPDATE orders SET id = -id")
    work.once()
    assert current(destination, "orders", "id, word") == [(-2, "closed"), (-1, "bb"), (-1, "c")]
    work.command("verify")


def test_validate_needs_neither_the_key_nor_the_service(work):
    config = {"serviceAccount": "${UNSET}", "tableSet": "mirror"}
    work.write(resource("source", "out", connector="bigquery", config=config))
    work.define("shop", serve=sync("orders", "out"))
    run = work.program.run("validate", str(work.folder))
    assert "unsupported-connector" not in run.stdout + run.stderr
