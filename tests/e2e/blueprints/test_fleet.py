"""Three daemons run pipelines of every kind through faults. `make soak` does so for 30 minutes."""

import itertools
import os
import random
import signal
import time
from contextlib import suppress

import psycopg2
import pytest

from blueprints.kit import (
    ITEMS,
    SHORT_LEASE,
    assert_holds,
    insert_items,
    named,
    on_postgres,
    owned_by,
    wait_until_holds,
    wait_until_shared,
)
from support.background import repeating
from support.blueprints import chain, graph, sink, trigger
from support.program import Run
from support.sql import PostgresSql
from support.waiting import wait_until
from support.workspaces import Workspace, feed, step, view

STORE_BYTES = "SELECT sum(pg_total_relation_size(oid)) FROM pg_class"
STORE_BYTES += " WHERE relkind = 'r' AND relname ~ '^(x_|_zb_)'"


class Fleet:
    """Each fault leaves three daemons running. The first is never ended, so that a leak shows."""

    def __init__(self, site, far_server, rng):
        self.site, self.far_server, self.rng = site, far_server, rng
        self.daemons = [site.serve(*SHORT_LEASE) for _ in range(3)]
        self.readings = []

    def _victim(self, candidates):
        busy = wait_until(
            lambda: [daemon for daemon in candidates if owned_by(self.site, daemon)], "an owner"
        )
        time.sleep(self.rng.uniform(0, 0.5))  # only chooses the moment
        return self.rng.choice(busy)

    def _replace(self, end):
        victim = self._victim(self.daemons[1:])
        end(victim)
        self.daemons[self.daemons.index(victim)] = self.site.serve(*SHORT_LEASE)

    def kill(self):
        self._replace(Run.kill)

    def stop(self):
        self._replace(Run.stop)

    def freeze(self):
        victim = self._victim(self.daemons)
        victim.process.send_signal(signal.SIGSTOP)
        victim.wait_for(lambda: victim.frozen, "the daemon to freeze")
        victim.wait_for(lambda: not owned_by(self.site, victim), "others to take its pipelines")
        time.sleep(self.rng.uniform(0, 0.5))
        victim.process.send_signal(signal.SIGCONT)

    def cut_connections(self):
        self.rng.choice([self.site.db.database.server, self.far_server]).admin.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE application_name LIKE 'tailrace%'"
        )

    def crash_the_store(self):
        with self.site.db.database.server.down(crash=True):
            pass

    def restart_the_destination(self):
        with self.far_server.down():
            pass

    def measure(self):
        eldest = self.daemons[0]
        self.readings.append(
            {
                "KiB": int(eldest.kernel_status("VmRSS").split()[0]),
                "descriptors": len(os.listdir(f"/proc/{eldest.process.pid}/fd")),
                "threads": int(eldest.kernel_status("Threads")),
                "store KiB": int(self.site.db.value(STORE_BYTES)) // 1024,
            }
        )

    def assert_flat(self):
        """The first third is for warming up. A daemon's use follows which pipelines it has."""
        third = len(self.readings) // 3
        for name in self.readings[0]:
            peaks = [max(r[name] for r in self.readings[i * third :][:third]) for i in range(3)]
            print(f"{name}, at most in each third: {peaks}")
            assert peaks[2] <= 1.2 * max(peaks[:2]), name


def spells(db, faults, minutes, rng):
    """Faults for so many minutes. In one minute of five, a third of them are crashes of the store.

    A crash loses the counts that start autovacuum, and the free space that it has found since the
    last checkpoint. With crashes all along, any table that is updated would grow without end.
    """
    started, crashes = time.monotonic(), []
    while (minute := (time.monotonic() - started) / 60) < minutes:
        if minute % 5 >= 1:
            crashes = []
        elif not crashes:
            db.execute("CHECKPOINT")
            crashes = [Fleet.crash_the_store] * 7
        yield rng.choice(faults + crashes)


def writer(db, numbers, rng):
    def write():
        with suppress(psycopg2.OperationalError, psycopg2.InterfaceError), db.session() as cursor:
            for _ in range(20):
                id = rng.randint(1, 20)
                cursor.execute(f"BEGIN; INSERT INTO entries VALUES ({next(numbers)})")
                cursor.execute(f"UPDATE counters SET n = n + 1, id = -id WHERE label = 'item {id}'")
                time.sleep(rng.choice([0, 0, 0, 0.03]))  # so that commits overtake each other
                cursor.execute("ROLLBACK" if rng.random() < 0.1 else "COMMIT")
                time.sleep(0.005)

    return write


@on_postgres
@pytest.mark.sanitized
@pytest.mark.threads
@pytest.mark.endurance
def test_three_daemons_lose_nothing_and_stay_flat(
    request, site, db, program, other_postgres, destination_server, rng, size
):
    """Counters only rise and every entry is appended once, so no later write can hide a fault."""
    far = {"connection": other_postgres.address}
    db.execute(
        f"CREATE TABLE counters {ITEMS}; {insert_items(1, 20, 'counters')}",
        "CREATE TABLE entries (id int PRIMARY KEY)",
        "CREATE TABLE labels (label text PRIMARY KEY)",
        "INSERT INTO labels SELECT label FROM counters",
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
    work = Workspace(program)
    work.write(feed("shop", db.address, "labels", "counters"))
    root = {"from": "l", "embed": [{"from": "c", "on": {"label": "label"}, "as": "array"}]}
    root["embed"][0] |= {"path": "counters", "arrayKey": ["id"]}
    nest = step("nest", "docs", {"l": "labels", "c": "counters"}, root=root)
    work.define("shop", nest, view=view("documents", "docs", "label"))
    work.once()
    highest = {}

    def watch():
        with suppress(psycopg2.OperationalError, psycopg2.InterfaceError):
            for place, (database, table) in enumerate(mirrors):
                for label, n in database.query(f"SELECT label, n FROM {table}"):
                    assert n >= highest.get((place, label), 0), f"{label} fell in {table}"
                    highest[place, label] = n
        time.sleep(0.2)

    def generations():
        return {s["id"]: [t["generation"] for t in s["tables"]] for s in site.report("status")}

    def faults():
        usual = [Fleet.kill, Fleet.freeze] * 2 + [Fleet.stop, Fleet.cut_connections]
        slow = [Fleet.crash_the_store, Fleet.restart_the_destination]
        if not minutes:
            chosen = size(usual, (usual + slow) * 12)
            yield from rng.sample(chosen, len(chosen))
        for fault in spells(db, usual * 2 + [Fleet.restart_the_destination], minutes, rng):
            yield fault
            entry = db.value("SELECT max(id) FROM entries")
            for database, table in ledgers:
                arrived = f"SELECT FROM {table} WHERE id = {entry}"
                wait_until(lambda: database.query(arrived), f"{table} to go on", interval=0.3)
            fleet.measure()

    with destination_server.database() as database:
        replica = PostgresSql(database)
        mirrors.append((replica, "counters"))
        ledgers.append((replica, "entries"))
        program.run("replicate", db.address, replica.address, "--tables=counters,entries", "--once")
        copies = generations()

        fleet = Fleet(site, destination_server, rng)
        minutes = request.config.getoption("minutes")
        numbers = itertools.count(1)
        writers = [writer(db, numbers, random.Random(rng.random())) for _ in range(2)]
        with repeating(*writers, watch, pause=0.005):
            for count, fault in enumerate(faults(), 1):
                print(f"fault {count}: {fault.__name__}")
                fault(fleet)

        eldest = fleet.daemons[0]
        for database, table in mirrors:
            wait_until_holds(eldest, database, table, "TABLE counters", source=db)
        for database, table in ledgers:
            wait_until_holds(eldest, database, table, "TABLE entries", source=db)
        nested = "SELECT label, jsonb_agg(c)::text FROM counters c GROUP BY 1"
        wait_until_holds(eldest, db, "documents", nested, "label, counters::jsonb::text")
        wait_until_shared(site, len(copies), *fleet.daemons)
        for daemon in fleet.daemons:
            daemon.stop()
        assert generations() == copies, "a copy would hide a loss"
        for database, table in ledgers:
            assert_holds(database, table, "TABLE entries", source=db)
        print(f"{db.count('entries')} entries")
        if minutes:
            fleet.assert_flat()
