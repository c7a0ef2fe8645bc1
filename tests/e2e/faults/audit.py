"""A seeded workload, and the checks that must hold for it whatever befalls the pipeline.

All along: no counter falls, no deleted key returns, no ledger entry is doubled or withdrawn, and
acknowledged position <= checkpoint <= what the destination holds. At the end: every entry has
arrived, every table equals its source, and none was copied again, which would hide a loss.
"""

import threading
from contextlib import contextmanager

from faults.probes import (
    assert_no_leftovers,
    default_store,
    generations,
    is_clickhouse,
    slot_position,
)
from kit import workloads
from support.background import repeating
from support.tables import table_names

LASTING_COUNTERS = 200  # those with higher ids come and go, and no id is used twice

TABLES = f"""
{workloads.MIXED_TABLES}
CREATE TABLE counters (id bigserial PRIMARY KEY, n bigint DEFAULT 0);
INSERT INTO counters (n) SELECT 0 FROM generate_series(1, {LASTING_COUNTERS + 20});
CREATE TABLE contested (id int PRIMARY KEY);
"""

STATEMENTS = [
    *workloads.MIXED_STATEMENTS,
    (25, "UPDATE counters SET n = n + 1 WHERE id = {a}"),
    (
        8,
        "INSERT INTO counters DEFAULT VALUES; DELETE FROM counters"
        f" WHERE id = (SELECT min(id) FROM counters WHERE id > {LASTING_COUNTERS})",
    ),
    (2, "COPY ledger (n) FROM STDIN"),
]


class Audit:
    """Creates the tables and copies them. From then on it remembers what it has seen."""

    def __init__(self, pipeline, rng, store=None):
        self.pipeline = pipeline
        self.source, self.destination = pipeline.source, pipeline.destination
        self.store = store or default_store(pipeline)
        self._rng = rng
        self._lock = threading.Lock()
        self._violation = None
        self._counters = {}
        self._deleted = set()
        self._entries_held = self._entries_due = 0
        self._milestones = []  # a position in the log, and how many entries committed before it

        self.source.execute(TABLES)
        pipeline.once()
        self._generations = generations(self.store)
        self.inspect()

    @contextmanager
    def load(self):
        """Writes to the source, and inspects again and again, for the length of a block."""
        workloads.insert_out_of_log_order(self.source, "contested", self._rng.randrange(10**9))
        with repeating(self.inspect, pause=0.15):
            with workloads.random_writers(self.source, self._rng, STATEMENTS, reconnect=True):
                yield

    def inspect(self):
        """Checks what must hold at every instant. A violation is raised again by later calls."""
        with self._lock:
            if self._violation:
                raise self._violation
            try:
                self._check_positions()
                self._check_counters()
            except AssertionError as violation:
                self._violation = violation
                raise

    def restart(self, server, crash):
        """No inspection runs meanwhile, so none has to tell a lost answer from a wrong one."""
        with self._lock, server.down(crash):
            # PostgreSQL may lose commits that no checkpoint has waited for. Those come again.
            if (
                crash
                and server is getattr(self.destination, "server", None)
                and not is_clickhouse(self.pipeline)
            ):
                self._counters, self._deleted, self._entries_held = {}, set(), 0

    def barrier(self, run):
        """Waits until the destination has a ledger entry that is made now."""
        entry = self.source.value("INSERT INTO ledger (n) VALUES (-1) RETURNING id")
        sql = f"SELECT id FROM {self.destination.current('ledger')} WHERE id = {entry}"
        run.wait_for(lambda: self.destination.query(sql), "the barrier to arrive", interval=0.1)

    def conclude(self, copied_again=False):
        """Call it once the writers and the pipeline have stopped."""
        self.pipeline.once()
        self.inspect()
        made = set(self.source.column("SELECT id FROM ledger"))
        held = self.destination.query(f"SELECT id FROM {self.destination.current('ledger')}")
        lost = sorted(made - {entry for (entry,) in held})
        assert not lost, f"{len(lost)} ledger entries never arrived, such as {lost[:10]}"
        self.pipeline.assert_mirrored()

        before, now = self._generations, generations(self.store)
        again = {table for table in before if now[table] > before[table]}
        assert again == (set(before) if copied_again else set()), "the tables copied again"
        assert_no_leftovers(self.pipeline, tables=len(table_names(self.source)))

    def _check_positions(self):
        # Each figure only rises, so reading the lowest first raises no false alarm.
        [(entries, head)] = self.source.query(
            "SELECT count(*), pg_current_wal_insert_lsn() - '0/0' FROM ledger"
        )
        self._milestones.append((int(head), entries))
        acknowledged = slot_position(self.source)
        [(checkpoint, phase)] = self.store.query(
            "SELECT CAST(cursor AS BIGINT), phase FROM x_re_cursors, x_pipeline_tables"
            " WHERE table_name = 'ledger'"
        )
        if phase != "live":  # its changes wait in the store, and the slot may be a new one
            return
        assert acknowledged <= checkpoint, "the source was told of more than the checkpoint"

        while self._milestones and self._milestones[0][0] <= checkpoint:
            _, self._entries_due = self._milestones.pop(0)
        [(held, distinct)] = self.destination.query(
            f"SELECT count(*), count(DISTINCT id) FROM {self.destination.current('ledger')}"
        )
        assert held >= self._entries_due, "the checkpoint is ahead of the destination"
        assert held == distinct, "a ledger entry was applied twice"
        assert held >= self._entries_held, "ledger entries were withdrawn"
        self._entries_held = held

    def _check_counters(self):
        before = self._counters
        now = dict(
            self.destination.query(f"SELECT id, n FROM {self.destination.current('counters')}")
        )
        fallen = {key: (before[key], n) for key, n in now.items() if n < before.get(key, 0)}
        assert not fallen, "a counter fell"
        assert not self._deleted & now.keys(), "a deleted key came back"
        assert now.keys() >= set(range(1, LASTING_COUNTERS + 1)), "a counter vanished"
        self._deleted |= before.keys() - now.keys()
        self._counters = now
