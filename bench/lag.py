"""A mirror's lag under a steady load, and what a backlog costs us beside the source."""

import os
import resource
import select
import subprocess
import tempfile
import time
from pathlib import Path

from bench import peers, workload
from bench.rig import Rig
from support.postgres import Database
from support.waiting import wait_until

RATE = 500
LATENCY_TARGET = 3
CPU_TARGET = 0.5

_TABLE = "CREATE TABLE ticks (id bigserial PRIMARY KEY, sent float8)"
_INSERT = "INSERT INTO ticks (sent) VALUES (extract(epoch FROM clock_timestamp()))"
_ANNOUNCE = """
CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN PERFORM pg_notify('arrived', NEW.id || ' ' || NEW.sent); RETURN NULL; END $$;
CREATE TRIGGER announce AFTER INSERT ON ticks FOR EACH ROW EXECUTE FUNCTION announce();
ALTER TABLE ticks ENABLE ALWAYS TRIGGER announce
"""


def _latencies(source: Database, target: Database, count: int) -> list[float]:
    """Seconds from each row's insert until the target announces that it has committed it."""
    target.execute(_ANNOUNCE)
    warming = count // 10
    found: dict[int, float] = {}
    with target.session() as listener, tempfile.NamedTemporaryFile("w") as script:
        listener.execute("LISTEN arrived")
        connection = listener.connection
        print(_INSERT, file=script, flush=True)
        command = [str(source.server.programs / "pgbench"), "--no-vacuum", f"--rate={RATE}"]
        command += [f"--transactions={count + warming}", f"--file={script.name}", source.address]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL):
            while len(found) < count + warming:
                if not select.select([connection], [], [], 60)[0]:
                    raise TimeoutError("a row has not arrived")
                connection.poll()
                now = time.time()
                while connection.notifies:
                    id, sent = connection.notifies.pop().payload.split()
                    found[int(id)] = now - float(sent)
    if source.query("TABLE ticks ORDER BY id") != target.query("TABLE ticks ORDER BY id"):
        raise AssertionError("the tables differ")
    return [seconds for id, seconds in found.items() if id > warming]


def our_latencies(rig: Rig, count: int) -> list[float]:
    with rig.source_server.database() as source, rig.postgres() as target:
        source.execute(_TABLE)
        with rig.pipeline(source, target) as pipeline, pipeline.streaming():
            return _latencies(source, target.database, count)


def peer_latencies(rig: Rig, count: int) -> list[float]:
    with rig.source_server.database() as source, rig.destination_server.database() as target:
        source.execute(_TABLE)
        with peers.subscription(source, target, "ticks") as peer:
            peer.copy()
            peer.wait_until_streaming()
            return _latencies(source, target, count)


def _backend_seconds(source: Database) -> float:
    """Of the server's processes that have ended, once all of that database's have."""
    serving = "SELECT FROM pg_stat_activity WHERE datname = %s"
    wait_until(lambda: not source.server.admin.query(serving, source.name), "backends to end")
    source.server.admin.execute("SELECT")  # by now the server has reaped them
    postmaster = (source.server.folder / "data" / "postmaster.pid").read_text().split()[0]
    fields = Path(f"/proc/{postmaster}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def _own_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_seconds(rig: Rig, rows: int) -> tuple[float, float]:
    """Ours and the source's, for a backlog to ClickHouse."""
    with workload.orders(rig.source_server, rows) as source, rig.clickhouse() as target:
        with rig.pipeline(source, target) as pipeline:
            pipeline.once()
            workload.churn(source, rows)
            ours, theirs = _own_seconds(), _backend_seconds(source)
            pipeline.once()
            used = _own_seconds() - ours, _backend_seconds(source) - theirs
            workload.check_equal(source, target)
    return used
