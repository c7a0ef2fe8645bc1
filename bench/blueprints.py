"""The blueprint cases: throughput, what the triggers cost, latency, and an idle daemon."""

import os
import random
import select
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable, ContextManager, Iterator

from bench import peers
from bench.rig import Rig
from bench.speed import Case, Pair, Side
from support.blueprints import Site, chain, printed_sensor_mirror, sink, trigger
from support.postgres import Database
from support.sql import PostgresSql, Sql, series
from support.waiting import wait_until

Store = Callable[[Rig], ContextManager[Sql]]
STORES: dict[str, Store] = {"PostgreSQL": Rig.postgres_store, "SQLite": Rig.sqlite_store}

LATENCY_TARGET = 10  # times the subscription's median
IDLE_MIB, IDLE_PERCENT, IDLE_CONNECTIONS = 128, 1, 20

_SENSOR = "(entity text, ts timestamptz, p00 double precision, PRIMARY KEY (entity, ts))"
_CALCULATED = (
    "(entity text, ts double precision, p00 double precision, p00_dev double precision,"
    " PRIMARY KEY (entity, ts))"
)


def _readings(db: Sql, rows: int, table: str = "sensor") -> str:
    """A reading a second from each of 100 sensors, in the order of time."""
    if db.is_postgres:
        ts, numbers = "to_timestamp(1700000000 + g / 100)", f"generate_series(0, {rows - 1}) g"
    else:
        ts, numbers = "datetime(1700000000 + g / 100, 'unixepoch')", series(0, rows - 1)
    return f"INSERT INTO {table} SELECT 'sensor-' || (g % 100), {ts}, g % 977 / 16.0 FROM {numbers}"


def _upsert(db: Sql) -> str:
    """What sensor-mirror does, as one statement."""
    ms = "date_part('epoch', ts) * 1000" if db.is_postgres else "unixepoch(ts) * 1000.0"
    return (
        f"INSERT INTO peer SELECT entity, {ms}, p00, p00 - 20.0 FROM sensor WHERE true"
        " ON CONFLICT (entity, ts) DO UPDATE SET p00 = excluded.p00, p00_dev = excluded.p00_dev"
    )


def _check_rows(db: Sql, table: str, rows: int, equal_to: str | None = None) -> None:
    if (found := db.count(table)) != rows:
        raise AssertionError(f"{table} has {found} rows, not {rows}")
    if equal_to and db.query(f"SELECT * FROM {equal_to} EXCEPT SELECT * FROM {table} LIMIT 1"):
        raise AssertionError(f"{table} differs from {equal_to}")


@contextmanager
def _sensor_site(rig: Rig, store: Store) -> Iterator[Site]:
    with store(rig) as db, rig.program() as program:
        site = Site(program, db)
        site.declare("sensor_calc", p00_dev="p00 - 20.0")
        db.execute(f"CREATE TABLE sensor {_SENSOR}", f"CREATE TABLE peer {_CALCULATED}")
        yield site


@contextmanager
def mirror(store: Store, by_feed: bool, rig: Rig, rows: int) -> Iterator[Pair]:
    blueprint = printed_sensor_mirror()
    with _sensor_site(rig, store) as site:
        db = site.db
        if by_feed:
            site.once(blueprint)
        db.execute(_readings(db, rows))
        if db.is_postgres:
            db.execute("VACUUM (FREEZE, ANALYZE) sensor")
        yield (
            Side(
                lambda: site.once(blueprint), lambda: _check_rows(db, "sensor_calc", rows, "peer")
            ),
            Side(lambda: db.execute(_upsert(db)), lambda: _check_rows(db, "peer", rows)),
        )


Writes = Callable[[Sql, str, int], int]  # fills the table, and says with how many rows


def _bulk(db: Sql, table: str, rows: int) -> int:
    db.execute(_readings(db, rows, table))
    return rows


def _one_by_one(clients: int, db: Sql, table: str, rows: int) -> int:
    """One durable transaction for every 100 rows of the other cases."""
    each = max(1, rows // 100 // clients)
    if isinstance(db, PostgresSql):
        command = [str(db.database.server.programs / "pgbench"), "--no-vacuum", "--file=-"]
        command += ["--protocol=prepared", f"--client={clients}", f"--transactions={each}"]
        script = f"INSERT INTO {table} VALUES (:client_id, clock_timestamp(), random())"
        subprocess.run(
            [*command, db.address], input=script.encode(), capture_output=True, check=True
        )
    else:
        with db.session() as cursor:
            for second in range(each):
                insert = f"INSERT INTO {table} VALUES ('a', datetime(?, 'unixepoch'), 0.5)"
                cursor.execute(insert, [second])
    return each * clients


@contextmanager
def watched_writes(store: Store, writes: Writes, rig: Rig, rows: int) -> Iterator[Pair]:
    """The same writes to a table with the triggers and to one without. No daemon runs."""
    blueprint = printed_sensor_mirror()
    with _sensor_site(rig, store) as site:
        db, written = site.db, dict[str, int]()
        db.execute(f"CREATE TABLE unwatched {_SENSOR}")
        site.once(blueprint)

        def side(table: str, holder: str) -> Side:
            def check() -> None:
                site.once(blueprint)
                _check_rows(db, holder, written[table])

            return Side(lambda: written.update({table: writes(db, table, rows)}), check)

        yield side("sensor", "sensor_calc"), side("unwatched", "unwatched")


def _cases() -> Iterator[tuple[str, Case]]:
    for (name, store), suffix in zip(STORES.items(), ("postgres", "sqlite")):
        for route, words in (("copy", "rows already there"), ("feed", "rows through the feed")):
            work, peer = f"`sensor-mirror` in {name}, {words}", "`INSERT … ON CONFLICT`"
            prepare = partial(mirror, store, route == "feed")
            yield f"blueprint-{route}-{suffix}", Case(work, peer, 0.5, prepare)

        kinds: dict[str, tuple[str, Writes]] = {
            "bulk": ("One bulk insert", _bulk),
            "single": ("Single-row transactions", partial(_one_by_one, 1)),
        }
        if suffix == "postgres":
            kinds["concurrent"] = ("Single-row transactions of 8 clients", partial(_one_by_one, 8))
        for kind, (words, writes) in kinds.items():
            work, peer = f"{words} into a watched {name} table", "the same with no triggers"
            prepare = partial(watched_writes, store, writes)
            yield f"triggers-{kind}-{suffix}", Case(work, peer, None, prepare)


CASES = dict(_cases())

_ANNOUNCE = """
CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN NOTIFY arrived; RETURN NULL; END $$;
CREATE TRIGGER announce AFTER INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION announce();
ALTER TABLE {table} ENABLE ALWAYS TRIGGER announce
"""


def _latencies(source: Database, target: Database, table: str, samples: int) -> list[float]:
    """Seconds from sending each COMMIT until the target announces that its row is committed."""
    target.execute(_ANNOUNCE.format(table=table))
    found = []
    with source.session() as writer, target.session() as listener:
        listener.execute("LISTEN arrived")
        connection = listener.connection
        for second in range(samples + 1):
            time.sleep(random.uniform(0.002, 0.02))  # in step with no timer of either side
            writer.execute(f"BEGIN; INSERT INTO sensor VALUES ('a', to_timestamp({second}), 21.5)")
            began = time.perf_counter()
            writer.execute("COMMIT")
            while not connection.notifies:
                if not select.select([connection], [], [], 60)[0]:
                    raise TimeoutError(f"a row has not reached {table}")
                connection.poll()
            found.append(time.perf_counter() - began)
            connection.notifies.clear()
    _check_rows(PostgresSql(target), table, samples + 1)
    return found[1:]  # the first may include the start-up


def our_latencies(rig: Rig, samples: int) -> list[float]:
    with _sensor_site(rig, Rig.postgres_store) as site:
        assert isinstance(site.db, PostgresSql)
        site.once(printed_sensor_mirror())
        with site.serving():
            found = _latencies(site.db.database, site.db.database, "sensor_calc", samples)
        site.db.execute(_upsert(site.db))
        _check_rows(site.db, "sensor_calc", samples + 1, "peer")
    return found


def peer_latencies(rig: Rig, samples: int) -> list[float]:
    with rig.source_server.database() as source, rig.destination_server.database() as target:
        source.execute(f"CREATE TABLE sensor {_SENSOR}")
        with peers.subscription(source, target, "sensor") as peer:
            peer.copy()
            peer.wait_until_streaming()
            return _latencies(source, target, "sensor", samples)


@dataclass(frozen=True)
class IdleUse:
    mib: float  # the daemon's peak, start-up included
    percent: float  # of a core, for the daemon
    server_percent: float  # for the PostgreSQL processes that serve it
    connections: int  # the most that were seen


def _cpu_seconds(pid: int) -> float:
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except FileNotFoundError:
        return 0
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _backends(db: Sql) -> list[int]:
    if not isinstance(db, PostgresSql):
        return []
    serving = "SELECT pid FROM pg_stat_activity WHERE datname = %s"
    return db.database.server.admin.column(serving, db.database.name)


def idle_use(rig: Rig, store: Store, count: int, seconds: float) -> IdleUse:
    """Each blueprint has a table of its own, and delivers a row before and after its rest."""
    with store(rig) as db, rig.program() as program:
        site = Site(program, db)
        db.execute(*(f"CREATE TABLE t{i} (id integer PRIMARY KEY)" for i in range(count)))
        for first in range(0, count, 100):
            batch = range(first, min(first + 100, count))
            site.publish(*(chain(f"b{i}", trigger(f"t{i}"), sink(f"s{i}")) for i in batch))

        def deliver(id: int) -> None:
            db.execute(*(f"INSERT INTO t{i} VALUES ({id})" for i in range(count)))
            for table in (f"s{i}" for i in range(count)):
                wait_until(lambda: db.has(table) and db.count(table) == id, table, timeout=600)

        with site.serving() as daemon:
            deliver(1)
            time.sleep(seconds / 6)  # for the trimming and the reports that follow a run
            pid, began = daemon.process.pid, time.monotonic()
            before = {each: _cpu_seconds(each) for each in (pid, *_backends(db))}
            after, connections = dict(before), 0
            while (elapsed := time.monotonic() - began) < seconds:
                time.sleep(min(1, seconds))
                backends = _backends(db)
                connections = max(connections, len(backends))
                after |= {each: _cpu_seconds(each) for each in (pid, *backends)}
            mib = int(daemon.kernel_status("VmHWM").split()[0]) / 1024
            deliver(2)
    used = {each: max(0, now - before.get(each, 0)) * 100 / elapsed for each, now in after.items()}
    return IdleUse(mib, used.pop(pid), sum(used.values()), connections)
