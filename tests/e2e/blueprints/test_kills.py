"""A blueprint's process is killed at each step of a run or a copy."""

import pytest

from blueprints.kit import (
    AUDITED,
    MIRROR,
    assert_holds,
    audited,
    crash_at,
    create_items,
    daemon_frozen_at,
    ids,
    insert_items,
    ledger,
    span,
)

pytestmark = [pytest.mark.fault_points, pytest.mark.sanitized]

RUN_LIMIT = 131_072


@pytest.mark.parametrize("sinks", ["db", "other_postgres", "other_sqlite"])
def test_each_change_is_appended_exactly_once(request, site, db, items, sinks):
    there = request.getfixturevalue(sinks)
    blueprint = AUDITED if there is db else audited(connection=there.address)
    for point in ("mid_copy", "before_commit", "after_commit"):
        crash_at(site, blueprint, point)
    db.execute(insert_items(11))
    site.once(blueprint)
    assert ledger(there) == span(1, 11)
    epochs = site.epochs()

    for id, point in enumerate(("batch_built", "before_commit", "after_commit"), 12):
        db.execute(f"{insert_items(id)}; DELETE FROM items WHERE id = {id - 10}")
        crash_at(site, blueprint, point)
        assert ledger(there) == span(1, id if point == "after_commit" else 11)
    db.execute(insert_items(15))
    site.once(blueprint)
    assert ledger(there) == span(1, 15) and site.epochs() == epochs
    assert_holds(there, "mirrored", source=db)

    for id, point in enumerate(("mid_copy", "before_commit", "after_commit"), 16):
        db.execute(insert_items(id))
        site.program.run("recopy", "audited")
        crash_at(site, blueprint, point)
        site.once(blueprint)
        assert ledger(there) == span(1, id)
        assert_holds(there, "mirrored", source=db)


def test_readers_keep_their_rows_during_a_copy_and_a_killed_one_starts_over(site, db, program):
    create_items(db, 30_000)
    site.once(MIRROR)
    db.execute("UPDATE mirrored SET n = -1; INSERT INTO mirrored VALUES (0, 'stale', -1)")
    program.run("recopy", "mirror")
    daemon = daemon_frozen_at(site, "mid_copy")
    assert ids(db, "mirrored") == span(0, 30_000)
    if db.is_postgres:  # SQLite may have committed some
        assert db.column("SELECT DISTINCT n FROM mirrored") == [-1]
    daemon.kill()

    db.execute("DELETE FROM items WHERE id < 100")
    site.once(MIRROR)
    assert_holds(db, "mirrored")


def test_a_run_is_bounded_and_commits_with_its_cursor(site, db, items):
    site.once(AUDITED)
    cursors = site.cursors()
    last = RUN_LIMIT + 1000
    db.execute(insert_items(11, last))
    crash_at(site, AUDITED, "after_commit")
    assert 10 < db.count("ledger") == db.count("mirrored") <= 10 + RUN_LIMIT
    assert site.cursors() != cursors

    db.execute("DELETE FROM items WHERE id % 1000 = 0")
    site.once(AUDITED)
    assert ledger(db) == span(1, last)
    assert_holds(db, "mirrored")
    assert site.epochs() == {key: epoch for key, (epoch, _) in cursors.items()}
