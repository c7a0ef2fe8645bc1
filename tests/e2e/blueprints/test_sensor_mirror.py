"""The blueprint and the queries that users know from print, and the examples that we print."""

import json
import re
import shutil
from datetime import datetime, timedelta, timezone

import pytest

from blueprints.kit import assert_holds, feeds, wait_until_holds
from kit.manual import code_blocks
from kit.marks import needs_shared
from support.blueprints import PIPELINES_PAGE, printed_sensor_mirror
from support.paths import ROOT

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def calculated(db):
    def milliseconds(ts):
        moment = datetime.fromisoformat(ts) if isinstance(ts, str) else ts
        return (moment - EPOCH) / timedelta(milliseconds=1)

    return [
        (entity, milliseconds(ts), p00, None if p00 is None else p00 - 20.0)
        for entity, ts, p00 in db.query("SELECT entity, ts, p00 FROM sensor")
    ]


@needs_shared
@pytest.mark.threads
@pytest.mark.parametrize("key", [", PRIMARY KEY (entity, ts)", ""], ids=["keyed", "keyless"])
def test_sensor_mirror_and_its_queries_run_as_printed(site, db, key):
    db.execute(
        f"CREATE TABLE sensor (entity text, ts timestamptz, p00 double precision, p01 text{key})",
        "INSERT INTO sensor VALUES ('a', '2024-05-01 10:00:00+00:00', 21.5, 'x'),"
        " ('a', '2024-05-01 10:00:00.00025+00:00', 19, 'x'),"
        " ('b', '2024-05-01 10:00:00+00:00', NULL, 'x')",
    )
    site.migrate()
    db.execute(*code_blocks(ROOT / "docs" / "blueprints.md", "sql"))  # declares p00_dev
    blueprint = printed_sensor_mirror()
    site.program.run("validate", site.file(blueprint))

    with site.serving() as daemon:
        assert site.publish(blueprint) == [{"id": "sensor-mirror", "version": 1, "changed": True}]
        wait_until_holds(daemon, db, "sensor_calc", calculated(db))
        assert list(db.columns("sensor_calc")) == ["entity", "ts", "p00", "p00_dev"]
        assert [name[:6] for name in feeds(db)] == ["x_seq_"]
        db.execute(
            "INSERT INTO sensor VALUES ('c', '1969-12-31 23:59:59.5+00:00', -0.1, 'x')",
            "UPDATE sensor SET p00 = 30.25 WHERE entity = 'b'",
            "DELETE FROM sensor WHERE p00 = 19",
        )
        wait_until_holds(daemon, db, "sensor_calc", calculated(db))

        printed = re.findall(r"^SELECT .*;$", PIPELINES_PAGE.read_text(), re.MULTILINE)
        registry, [(cursor_key, mode, epoch, cursor)], [(lease_key, owner)] = map(db.query, printed)
        assert registry == [("sensor-mirror", 1, True)]
        assert (cursor_key, mode) == ("sensor-mirror/trig", "x_seq") and cursor
        assert lease_key == "sensor-mirror" and owner.endswith(f":{daemon.process.pid}")
        status = site.wait_for_state(daemon, "sensor-mirror", "streaming")  # it is reported later
        assert status["tables"][0]["generation"] == epoch


def test_the_example_in_the_reference_runs(site, db):
    [blueprint] = code_blocks(ROOT / "docs" / "blueprints.md", "json")
    db.execute(
        "CREATE TABLE orders (id integer PRIMARY KEY, status text)",
        "INSERT INTO orders VALUES (1, 'open'), (2, 'paid'), (3, 'open'), (4, NULL)",
    )
    site.once(blueprint)
    assert_holds(db, "open_orders", [(1, "open"), (3, "open")])
    db.execute("UPDATE orders SET status = CASE id WHEN 1 THEN 'paid' ELSE 'open' END WHERE id < 3")
    site.once(blueprint)
    assert_holds(db, "open_orders", [(2, "open"), (3, "open")])

    [queries] = code_blocks(ROOT / "docs" / "operations.md", "sql")
    registry, cursors, _ = map(db.query, queries.splitlines())
    assert registry == [(json.loads(blueprint)["name"], 1, True)]
    assert [row[:2] for row in cursors] == [("open-orders/orders", "x_rev")]


def test_the_commands_of_the_example_print_what_it_says(program):
    example = ROOT / "examples" / "sensor-mirror"
    for name in ("blueprint.json", "setup.sql"):
        shutil.copy(example / name, program.home)
    (program.home / "bin").mkdir()
    (program.home / "bin" / "tailrace").symlink_to(program.binary)
    program.env["PATH"] = f"{program.home / 'bin'}:{program.env['PATH']}"

    program.launcher = ["sh", "-ec", "".join(code_blocks(example / "README.md", "sh"))]
    printed = program.run().stdout
    first, second = code_blocks(example / "README.md", "text")
    assert first in printed and printed.endswith(second)
