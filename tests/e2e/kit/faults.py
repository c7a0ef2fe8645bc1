"""Ways to interrupt a pipeline."""

import shutil
import signal
import time
from contextlib import contextmanager

from support.background import repeating
from support.proxy import Proxy
from support.waiting import longest_wait, wait_until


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


def crash_at(pipeline, point, *flags, visit=1):
    """Runs the pipeline until it kills itself at a fault point, which it must reach."""
    with pipeline.program.environment(TAILRACE_CRASH_AT=f"{point}:{visit}"):
        run = pipeline.start(*flags)
    return run.expect_exit(-signal.SIGKILL, timeout=longest_wait())


def frozen(program, point, start, visit=1):
    """The run from start(), once it has stopped itself at a fault point. It goes on at SIGCONT."""
    with program.environment(TAILRACE_FREEZE_AT=f"{point}:{visit}"):
        run = start()
    run.wait_for(lambda: run.frozen, f"the fault point {point}")
    return run


def freeze_at(pipeline, point, *flags, visit=1):
    return frozen(pipeline.program, point, lambda: pipeline.start(*flags), visit)


def stuttering(run):
    """For the length of a block it runs only in snatches, so the source moves on between steps."""

    def stutter():
        run.process.send_signal(signal.SIGSTOP)
        time.sleep(0.03)
        run.process.send_signal(signal.SIGCONT)

    return repeating(stutter, pause=0.0005)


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
