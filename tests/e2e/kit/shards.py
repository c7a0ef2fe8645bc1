"""What the tests of shared tables do with `pipeline` and `second_shard`."""

import signal

import pytest

from kit.faults import freeze_at
from support.workspaces import Workspace, feed, step, sync, target

APPEND = ("--on-full-load", "append")
# Each keeps the rows as they are. The last two hand the table to another leg.
EDITS = ["filter", "source", "nest"]


def in_turn(first, second):
    first.once(*APPEND)
    second.once(*APPEND)


def together(first, second):
    """The second has looked at the destination before the first copies."""
    run = freeze_at(second, "after_publication", "--once", *APPEND)
    first.once(*APPEND)
    run.process.send_signal(signal.SIGCONT)
    run.expect_exit(0)


each_start = pytest.mark.parametrize(
    "start", [in_turn, pytest.param(together, marks=pytest.mark.fault_points)]
)


def join_then_repair_and_truncate(first, second, ids, *flags):
    """`ids` reads the destination's keys, in order."""
    with first.streaming(*flags) as run:
        second.once(*APPEND)
        first.command("verify", "--repair")
        assert ids(first.destination) == [1, 100]
        first.source.execute("TRUNCATE t; INSERT INTO t VALUES (2)")
        run.wait_for(lambda: 2 in ids(first.destination), "the row after the truncate")
    assert ids(first.destination) == [1, 2, 100] and first.status()["substitutions"] == 1


def start_empty_then_truncate_each(first, second, start):
    for each in (first, second):
        each.source.execute("DELETE FROM t")
    start(first, second)
    first.source.execute("INSERT INTO t VALUES (2)")
    second.source.execute("INSERT INTO t VALUES (101)")
    in_turn(first, second)
    first.source.execute("TRUNCATE t; INSERT INTO t VALUES (3)")
    first.once(*APPEND)
    second.source.execute("TRUNCATE t; INSERT INTO t VALUES (102)")
    second.once(*APPEND)


def filled_workspace(pipeline):
    """It has done that pipeline's job."""
    work = Workspace(pipeline.program)
    feeds = [feed(name, pipeline.source.address, "t") for name in ("shop", "renamed")]
    work.write(*feeds, target("out", pipeline.destination.address))
    work.define("shop", serve=sync("t", "out"))
    work.once()
    return work


def redefine(work, edit, **settings):
    kept = step("filter", "kept", "t", expr="after.id > 0")
    if edit == "nest":
        kept = step("nest", "kept", {"i": "t"}, root={"from": "i"})
    source = "renamed" if edit == "source" else "shop"
    work.define(source, kept, serve=sync("kept", "out", **settings))
