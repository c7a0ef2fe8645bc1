"""Copies that are cut short."""

from support.destinations.sqlite import SqliteDestination


def finished_share(pipeline):
    store = SqliteDestination(pipeline.program.state / "tailrace.db")
    return store.query("SELECT coalesce(avg(done), 0) FROM x_copy_ranges")[0][0]


def kill_when_a_range_is_kept(pipeline, *flags):
    """For a table of about 60,000 narrow rows, which has three ranges."""
    run = pipeline.start("--copy-rate", "12000", "--copy-workers", "1", *flags)
    pipeline.wait_for_state(run, "copying")
    run.wait_for(lambda: finished_share(pipeline), "a finished range")
    run.kill()
    assert finished_share(pipeline) < 1
