"""Runs one scenario both ways: under a running pipeline, and between two runs of it."""

from contextlib import contextmanager

import pytest

running_and_stopped = pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])

# Each destination once, and with --full both ways.
each_destination_running_or_stopped = pytest.mark.parametrize(
    "destination, running",
    [
        pytest.param(
            destination,
            running,
            id=f"{destination}-{'running' if running else 'stopped'}",
            marks=[] if running == (destination == "postgres") else pytest.mark.full,
        )
        for destination in ("postgres", "sqlite", "clickhouse")
        for running in (True, False)
    ],
    indirect=["destination"],
)


class Follower:
    """Gives a pipeline the chance to deal with what has happened in the source."""

    def __init__(self, pipeline, flags, run):
        self._pipeline, self._flags, self._run = pipeline, flags, run
        self._runs = [run] if run else []

    @property
    def stderr(self):
        return "".join(run.stderr for run in self._runs)

    def catch_up(self, *tables, until=lambda: True):
        """Afterwards the condition holds, and the tables (by default all) equal their source."""
        if self._run:
            self._run.wait_for(until, "the pipeline to notice", interval=0.2)
            self._pipeline.wait_until_mirrored(self._run, *tables)
        else:
            self._runs.append(self._pipeline.once(*self._flags))
            self._pipeline.assert_mirrored(*tables)
            assert until()


@contextmanager
def following(pipeline, running, *flags):
    """Copies the tables, and then either streams for the length of a block or stays stopped."""
    if running:
        with pipeline.streaming(*flags) as run:
            yield Follower(pipeline, flags, run)
    else:
        pipeline.once(*flags)
        yield Follower(pipeline, flags, None)
