"""An owner freezes just before a step, is replaced, and then goes on as if it had not been."""

import pytest

from faults.probes import (
    CAUSES,
    UPDATE,
    assert_no_leftovers,
    expire_lease,
    generations,
    in_full,
    wait_until_acknowledged,
    wait_until_released,
)
from faults.trial import thaw_deposed
from kit.faults import freeze_at
from kit.items import change_items, create_items
from support.destinations.postgres import PostgresDestination

pytestmark = pytest.mark.fault_points

SHORT = [
    ("postgres", "before_commit"),
    ("postgres", "before_slot_drop"),
    ("clickhouse", "before_truncate"),
    ("clickhouse", "before_handover"),
]
CASES = [(name, point) for name in ("postgres", "clickhouse") for point in CAUSES]


@pytest.mark.parametrize(
    "destination, point",
    [case if case in SHORT else in_full(*case) for case in CASES],
    indirect=["destination"],
)
def test_a_deposed_owner_changes_nothing(source, pipeline, postgres_store, point):
    """The store is PostgreSQL, since a process that freezes in a SQLite file keeps it locked."""
    store = PostgresDestination(postgres_store)
    create_items(source)
    source.execute("CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL")
    pipeline.once()
    wait_until_released(source)
    source.execute(UPDATE, CAUSES[point])
    old = freeze_at(pipeline, point)

    expire_lease(store)
    new = pipeline.start()
    source.execute("UPDATE items SET n = 7; INSERT INTO bag VALUES (1), (2)")
    change_items(source)
    pipeline.wait_until_mirrored(new)
    wait_until_acknowledged(source, new)
    copies = generations(store)
    [(checkpoint,)] = store.query("SELECT CAST(cursor AS bigint) FROM x_re_cursors")

    thaw_deposed(old)
    assert store.query(f"SELECT CAST(cursor AS bigint) >= {checkpoint} FROM x_re_cursors") == [
        (True,)
    ]
    pipeline.assert_mirrored()
    change_items(source)
    pipeline.wait_until_mirrored(new)
    new.stop()
    assert generations(store) == copies
    assert_no_leftovers(pipeline, tables=2)
