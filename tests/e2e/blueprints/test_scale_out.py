"""Several daemons on one PostgreSQL store."""

import shutil
import signal
from contextlib import ExitStack

import pytest

from blueprints.kit import (
    AUDITED,
    LONG_LEASE,
    SHORT_LEASE,
    assert_holds,
    audited,
    change_items,
    create_items,
    daemon_frozen_at,
    ids,
    insert_items,
    ledger,
    on_postgres,
    owned_by,
    span,
    wait_until_holds,
    wait_until_shared,
)
from faults.probes import CAUSES, UPDATE, in_full, wait_until_released
from support.blueprints import chain, sink, trigger
from support.sql import PostgresSql

pytestmark = on_postgres

NAMES = [f"log{i}" for i in range(7)]


def publish_logs(site):
    site.publish(*(chain(name, trigger("items"), sink(name, mode="append")) for name in NAMES))


def write_and_check_logs(site, daemon, id):
    site.db.execute(insert_items(id))
    for name in NAMES:
        wait_until_holds(daemon, site.db, name)


@pytest.mark.threads
def test_daemons_even_out_and_replace_one_that_is_killed(site, db, items):
    publish_logs(site)
    daemons = []
    for id in (11, 12, 13):
        daemons.append(site.serve(*SHORT_LEASE))
        wait_until_shared(site, len(NAMES), *daemons)
        write_and_check_logs(site, daemons[0], id)

    shutil.rmtree(site.program.state / "locks")  # as if each were on a host of its own
    daemons.pop(0).kill()
    write_and_check_logs(site, daemons[0], 14)
    wait_until_shared(site, len(NAMES), *daemons)
    for daemon in daemons:
        daemon.stop()


@pytest.mark.threads
def test_sigterm_hands_over_without_waiting_for_a_lease(
    site, program, items, other_postgres, sqlite
):
    create_items(other_postgres)
    program.run("replicate", other_postgres.address, sqlite.address, "--once")
    publish_logs(site)
    first = site.serve(*LONG_LEASE)
    wait_until_shared(site, len(NAMES) + 1, first)
    with site.serving(*LONG_LEASE) as second:
        wait_until_shared(site, len(NAMES) + 1, first, second)
        first.stop()
        assert owned_by(site, first) == set()
        wait_until_shared(site, len(NAMES) + 1, second)
        write_and_check_logs(site, second, 11)
    assert site.owners() == {}


def thaw_and_hand_back(site, old, new):
    """Once the old owner has the pipeline again, it has done all that it was about to."""
    pipelines = owned_by(site, new)
    old.process.send_signal(signal.SIGCONT)
    new.stop()
    old.wait_for(lambda: owned_by(site, old) == pipelines, "the old owner to take over again")


@pytest.mark.fault_points
@pytest.mark.sanitized
@pytest.mark.parametrize(
    "sinks, point",
    [
        ("db", "batch_built"),
        ("db", "before_commit"),
        ("db", "mid_copy"),
        ("other_postgres", "before_commit"),
        ("other_postgres", "after_commit"),
        in_full("db", "after_commit"),
        in_full("other_postgres", "batch_built"),
        in_full("other_postgres", "mid_copy"),
        in_full("other_sqlite", "after_commit"),
    ],
)
def test_a_frozen_owner_of_a_blueprint_writes_nothing(request, site, db, items, sinks, point):
    there = request.getfixturevalue(sinks)
    site.once(AUDITED if there is db else audited(connection=there.address))
    epochs = site.epochs()
    db.execute(f"{insert_items(11)}; UPDATE items SET n = -1 WHERE id = 1")
    if point == "mid_copy":  # which ends by removing the rows that it has not seen
        site.program.run("recopy", "audited")
    old = daemon_frozen_at(site, point, *SHORT_LEASE)

    new = site.serve(*SHORT_LEASE)
    db.execute(f"{insert_items(12)}; UPDATE items SET n = 7 WHERE id = 1")
    db.execute("DELETE FROM items WHERE id = 11")
    wait_until_holds(new, there, "mirrored", source=db)
    assert owned_by(site, new) == {"audited"}
    if point == "mid_copy":
        new.wait_for(lambda: site.epochs() != epochs, "the copy to be recorded")
        epochs = site.epochs()

    thaw_and_hand_back(site, old, new)
    db.execute(insert_items(13))
    old.wait_for(lambda: 13 in ids(there, "mirrored"), "the next change")
    old.stop()
    assert_holds(there, "mirrored", source=db)
    assert ledger(there) == [1, 1, *span(1, 13)]
    assert site.epochs() == epochs


@pytest.mark.fault_points
@pytest.mark.sanitized
@pytest.mark.parametrize(
    "point",
    ["before_commit", "before_truncate", in_full("before_handover"), in_full("before_slot_drop")],
)
def test_a_frozen_owner_of_a_replication_writes_nothing(site, program, destination_server, point):
    with ExitStack() as stack:
        origin, target = (
            PostgresSql(stack.enter_context(destination_server.database())) for _ in range(2)
        )
        create_items(origin)
        origin.execute("CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL")
        program.run("replicate", origin.address, target.address, "--name", "mirror", "--once")
        wait_until_released(origin.database)
        origin.execute(UPDATE, CAUSES[point])
        old = daemon_frozen_at(site, point, *SHORT_LEASE)

        new = site.serve(*SHORT_LEASE)
        origin.execute("UPDATE items SET n = 7; INSERT INTO bag VALUES (1), (2)")
        change_items(origin)
        wait_until_holds(new, target, "items", source=origin)
        site.wait_for_state(new, "mirror", "streaming")
        copies = [table["generation"] for table in site.status("mirror")["tables"]]

        thaw_and_hand_back(site, old, new)
        origin.execute(insert_items(100))
        old.wait_for(lambda: 100 in ids(target, "items"), "the next change")
        old.stop()
        assert_holds(target, "items", source=origin)
        assert_holds(target, "bag", "TABLE bag", source=origin)
        assert [table["generation"] for table in site.status("mirror")["tables"]] == copies
        assert origin.database.slots() == ["zb_pipeline_mirror"]
