"""Several daemons on one PostgreSQL store."""

import itertools
import random
import shutil
import signal
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from blueprints.kit import (
    AUDITED,
    ITEMS,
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
    named,
    on_postgres,
    owned_by,
    span,
    wait_until_holds,
)
from faults.probes import CAUSES, UPDATE, in_full, wait_until_released
from support.background import repeating
from support.blueprints import chain, graph, sink, trigger
from support.program import Run
from support.sql import PostgresSql
from support.waiting import wait_until

pytestmark = on_postgres

NAMES = [f"log{i}" for i in range(7)]


def publish_logs(site):
    site.publish(*(chain(name, trigger("items"), sink(name, mode="append")) for name in NAMES))


def wait_until_shared(site, count, *daemons):
    """Until these daemons own that many pipelines, and none has two more than another."""

    def even():
        for daemon in daemons:
            daemon.expect_alive()
        owned = Counter(site.owners().values())
        shares = [owned[daemon.process.pid] for daemon in daemons]
        return sum(shares) == count and max(shares) - min(shares) <= 1

    wait_until(even, f"{len(daemons)} daemons to share {count} pipelines", interval=0.05)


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


class Fleet:
    """Three daemons. Each fault hits one that owns something, and leaves three running."""

    def __init__(self, site, rng):
        self.site, self.rng = site, rng
        self.daemons = [site.serve(*SHORT_LEASE) for _ in range(3)]

    def _victim(self):
        busy = wait_until(
            lambda: [daemon for daemon in self.daemons if owned_by(self.site, daemon)], "an owner"
        )
        time.sleep(self.rng.uniform(0, 0.5))  # only chooses the moment
        return self.rng.choice(busy)

    def _replace(self, end):
        victim = self._victim()
        end(victim)
        self.daemons[self.daemons.index(victim)] = self.site.serve(*SHORT_LEASE)

    def kill(self):
        self._replace(Run.kill)

    def stop(self):
        self._replace(Run.stop)

    def freeze(self):
        victim = self._victim()
        victim.process.send_signal(signal.SIGSTOP)
        victim.wait_for(lambda: victim.frozen, "the daemon to freeze")
        victim.wait_for(lambda: not owned_by(self.site, victim), "others to take its pipelines")
        time.sleep(self.rng.uniform(0, 0.5))
        victim.process.send_signal(signal.SIGCONT)


@pytest.mark.sanitized
@pytest.mark.threads
def test_three_daemons_are_killed_and_frozen_under_load(
    site, db, program, other_postgres, destination_server, rng, size
):
    """Counters only rise and every entry is appended once, so no later write can hide a fault."""
    far = {"connection": other_postgres.address}
    db.execute(
        f"CREATE TABLE counters {ITEMS}; {insert_items(1, 20, 'counters')}",
        "CREATE TABLE entries (id int PRIMARY KEY)",
    )
    log = {"mode": "append", "columns": named("id")}
    mirrors = [(db, "near"), (db, "keyed"), (db, "chained"), (other_postgres, "far")]
    ledgers = [(db, "ledger"), (db, "relayed"), (other_postgres, "ledger")]
    both = {"in": trigger("entries"), "a": sink("ledger", **log), "b": sink("ledger", **log, **far)}
    for blueprint in (
        chain("near", trigger("counters"), sink("near")),
        chain("keyed", trigger("counters"), sink("keyed", key="label")),
        chain("chained", trigger("near"), sink("chained")),
        chain("far", trigger("counters"), sink("far", **far)),
        graph("ledgers", both, "in a", "in b"),
        chain("relayed", trigger("ledger", **far), sink("relayed", **log)),
    ):
        site.once(blueprint)
    numbers, highest = itertools.count(1), {}

    def writer(cursor, rng):
        def write():
            id = rng.randint(1, 20)
            cursor.execute(f"BEGIN; INSERT INTO entries VALUES ({next(numbers)})")
            cursor.execute(f"UPDATE counters SET n = n + 1, id = -id WHERE label = 'item {id}'")
            time.sleep(rng.choice([0, 0, 0, 0.03]))  # so that commits overtake each other
            cursor.execute("ROLLBACK" if rng.random() < 0.1 else "COMMIT")

        return write

    def watch():
        for place, (database, table) in enumerate(mirrors):
            for label, n in database.query(f"SELECT label, n FROM {table}"):
                assert n >= highest.get((place, label), 0), f"{label} fell in {table}"
                highest[place, label] = n
        time.sleep(0.2)

    def generations():
        return {s["id"]: [t["generation"] for t in s["tables"]] for s in site.report("status")}

    with destination_server.database() as database, db.session() as a, db.session() as b:
        replica = PostgresSql(database)
        mirrors.append((replica, "counters"))
        ledgers.append((replica, "entries"))
        program.run("replicate", db.address, replica.address, "--tables=counters,entries", "--once")
        copies = generations()

        fleet = Fleet(site, rng)
        writers = [writer(cursor, random.Random(rng.random())) for cursor in (a, b)]
        with repeating(*writers, watch, pause=0.005):
            faults = [Fleet.kill, Fleet.freeze, Fleet.kill, Fleet.freeze, Fleet.stop] * size(1, 20)
            rng.shuffle(faults)
            for fault in faults:
                print("fault:", fault.__name__)
                fault(fleet)

        for database, table in mirrors:
            wait_until_holds(fleet.daemons[0], database, table, "TABLE counters", source=db)
        for database, table in ledgers:
            wait_until_holds(fleet.daemons[0], database, table, "TABLE entries", source=db)
        wait_until_shared(site, len(copies), *fleet.daemons)
        for daemon in fleet.daemons:
            daemon.stop()
        assert generations() == copies, "a copy would hide a loss"
        for database, table in ledgers:
            assert_holds(database, table, "TABLE entries", source=db)
