"""Ways to interrupt a pipeline."""

import shutil
import signal
import time
from contextlib import contextmanager

from support.proxy import Proxy
from support.waiting import TIMEOUT_SECONDS, wait_until


@contextmanager
def source_proxy(pipeline):
    with Proxy(pipeline.source.port) as proxy:
        pipeline.source_address = proxy.reroute(pipeline.source.address)
        yield proxy


@contextmanager
def destination_proxy(pipeline):
    with Proxy(pipeline.destination.server.port) as proxy:
        pipeline.destination_address = proxy.reroute(pipeline.destination.address)
        yield proxy


@contextmanager
def unreachable(proxy):
    """For the length of a block, the server behind the proxy seems to be down."""
    proxy.refusing = True
    proxy.cut()
    try:
        yield
    finally:
        proxy.refusing = False


def _start_with(pipeline, variable, value, flags):
    pipeline.program.env[variable] = value
    try:
        return pipeline.start(*flags)
    finally:
        del pipeline.program.env[variable]


def crash_at(pipeline, point, *flags, visit=1):
    """Runs the pipeline until it kills itself at a fault point, which it must reach."""
    run = _start_with(pipeline, "TAILRACE_CRASH_AT", f"{point}:{visit}", flags)
    return run.expect_exit(-signal.SIGKILL, timeout=TIMEOUT_SECONDS)


def freeze_at(pipeline, point, *flags, visit=1):
    """A run that has stopped itself at a fault point, and goes on at SIGCONT."""
    run = _start_with(pipeline, "TAILRACE_FREEZE_AT", f"{point}:{visit}", flags)
    run.wait_for(lambda: run.frozen, f"the fault point {point}")
    return run


def start_until_stalled(pipeline, proxy, allowance, *flags):
    """A run that is stuck, having passed that many bytes through the proxy."""
    proxy.allowance = allowance
    run = pipeline.start(*flags)
    run.wait_for(proxy.stalled.is_set, f"{allowance} bytes to pass")
    return run


def kill_after_bytes(pipeline, proxy, allowance):
    start_until_stalled(pipeline, proxy, allowance).kill()
    proxy.cut()
    proxy.release()


def kill_at_random(pipeline, rng, kills):
    """Starts and kills the pipeline again and again, before and after it first streams.

    The sleeps are the moments of the kills; nothing depends on what has happened by then.
    """
    for kill in range(kills):
        run = pipeline.start()
        if kill >= kills // 2:
            pipeline.wait_for_state(run, "streaming")
        moment = rng.uniform(0, 0.4 if kill < kills // 2 else 1.3)
        print(f"kill {kill} after {moment:.3f} s")
        time.sleep(moment)
        run.kill()


@contextmanager
def progress_forgotten(pipeline):
    """Afterwards store and slot are as they were, and only the destination has moved on.

    That is what a crash leaves when it comes between a write and its checkpoint.
    """
    source, state = pipeline.source, pipeline.program.state
    slot = f"zb_pipeline_{pipeline.name}"
    saved = state.with_name("saved")

    def move_slot(old, new):
        idle = "SELECT bool_and(NOT active) FROM pg_replication_slots"
        wait_until(lambda: source.value(idle), "the slot to be released")
        if new in source.slots():
            source.query("SELECT pg_drop_replication_slot(%s)", new)
        source.query("SELECT pg_copy_logical_replication_slot(%s, %s)", old, new)

    move_slot(slot, "saved")
    shutil.copytree(state, saved)
    yield
    move_slot("saved", slot)
    source.query("SELECT pg_drop_replication_slot('saved')")
    shutil.rmtree(state)
    saved.rename(state)
