"""The harness can fail: on builds with a known mistake, and on damage done by hand."""

from copy import copy

import pytest

from faults.audit import LASTING_COUNTERS, Audit
from faults.probes import log_head, postgres_first
from faults.trial import Trial, trial
from kit.marks import into


@pytest.mark.fault_points
@postgres_first
def test_a_build_that_acknowledges_early_is_caught(pipeline, rng):
    pipeline.program.env["TAILRACE_BUG"] = "acknowledge_early"
    with pytest.raises(AssertionError, match="told of more than the checkpoint"):
        with trial(pipeline, rng) as running:
            running.deal(Trial.stall_the_destination)


@pytest.mark.fault_points
@into("clickhouse")
def test_a_build_that_versions_by_the_position_of_a_change_is_caught(pipeline, rng):
    """The other destinations apply changes in order, and have no use for versions."""
    pipeline.program.env["TAILRACE_BUG"] = "version_by_change"
    # Rows that one COPY wrote share a position, and so now a version.
    with pytest.raises(AssertionError, match="ahead of the destination|never arrived|differs"):
        with trial(pipeline, rng):
            pass
    assert pipeline.destination.query("SELECT _zb_deleted FROM public_contested FINAL") == [(1,)]


@pytest.mark.full
@into("postgres")
def test_each_kind_of_damage_is_caught(source, destination, pipeline, rng):
    audit = Audit(pipeline, rng)
    passing = LASTING_COUNTERS + 1
    source.execute(f"UPDATE counters SET n = 5; DELETE FROM counters WHERE id = {passing}")
    audit.conclude()

    def caught(database, damage, repair, message, check=Audit.inspect):
        database.query(damage)
        with pytest.raises(AssertionError, match=message):
            check(copy(audit))
        database.query(repair)

    def shift(table, column, by):
        return (f"UPDATE {table} SET {column} = {column} + {step}" for step in (by, -by))

    caught(destination, *shift("counters", "n", -1), "a counter fell")
    caught(destination, *shift("counters", "id", 10**6), "a counter vanished")
    caught(
        destination,
        f"INSERT INTO counters VALUES ({passing}, 5)",
        f"DELETE FROM counters WHERE id = {passing}",
        "a deleted key came back",
    )
    caught(
        destination,
        "INSERT INTO ledger VALUES (1, -1)",
        "DELETE FROM ledger WHERE n = -1",
        "applied twice",
    )
    caught(destination, *shift("ledger", "id", 1), "never arrived", Audit.conclude)
    caught(destination, *shift("docs", "n", 1), "differs from the source", Audit.conclude)

    source.execute("INSERT INTO ledger (n) VALUES (0)")
    [(checkpoint,)] = audit.store.query("SELECT cursor FROM x_re_cursors")
    moves = (
        f"UPDATE x_re_cursors SET cursor = '{to}'" for to in (2 * log_head(source), checkpoint)
    )
    caught(audit.store, *moves, "the checkpoint is ahead of the destination")

    source.drop_slots()
    with pytest.raises(AssertionError, match="copied again"):
        audit.conclude()
