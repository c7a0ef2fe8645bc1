"""A running pipeline under audit, and the faults that can be dealt to it in any order."""

import signal
import sqlite3
import time
from contextlib import contextmanager

from faults.audit import Audit
from faults.probes import committing_bytes, expire_lease, sender, wait_for_status_messages
from kit.faults import crash_at, destination_proxy
from kit.reports import lines_with

BATCH_STEPS = [
    "batch_built",
    "between_tables",
    "before_commit",
    "after_commit",
    "before_acknowledge",
]


@contextmanager
def trial(pipeline, rng):
    """The block deals the faults. The workload runs meanwhile, and the audit ends afterwards."""
    with destination_proxy(pipeline) as proxy:
        audit = Audit(pipeline, rng)
        with audit.load():
            running = Trial(pipeline, rng, audit, proxy)
            yield running
            audit.barrier(running.run)
        running.run.stop()
        audit.conclude()


class Trial:
    """Each fault leaves a process running. Sleeps only choose the moment of a fault."""

    def __init__(self, pipeline, rng, audit, proxy):
        self.pipeline, self.source = pipeline, pipeline.source
        self.rng, self.audit, self.proxy = rng, audit, proxy
        self.run = pipeline.start()
        self.kills = 0

    def deal(self, fault, *arguments):
        print(f"fault after {self.kills} kills: {fault.__name__}", *arguments)
        fault(self, *arguments)
        self.audit.inspect()

    def _end_run(self):
        self.run.kill()
        self.kills += 1
        self.audit.inspect()

    def _spring(self, set_trap):
        self.audit.barrier(self.run)
        trap = set_trap(committing_bytes(self.pipeline))
        self.run.wait_for(trap.sprung.is_set, "a write to the destination")

    def _stall(self, allowance):
        self.audit.barrier(self.run)
        self.proxy.allowance = allowance
        self.run.wait_for(self.proxy.stalled.is_set, "a write to the destination")

    def kill(self):
        moment = self.rng.uniform(0, self.rng.choice([0.3, 1.5]))
        print(f"  after {moment:.3f} s")
        time.sleep(moment)
        self._end_run()
        self.run = self.pipeline.start()

    def crash(self, point=None):
        point, visit = (
            (point, 1) if point else (self.rng.choice(BATCH_STEPS), self.rng.randint(1, 3))
        )
        print(f"  at visit {visit} of {point}")
        self._end_run()
        crash_at(self.pipeline, point, visit=visit)
        self.kills += 1
        self.audit.inspect()
        self.run = self.pipeline.start()

    def kill_in_a_write(self):
        self._stall(self.rng.randint(1, 5000))
        self._end_run()
        self.proxy.cut()
        self.proxy.release()
        self.run = self.pipeline.start()

    def stall_the_destination(self):
        self._stall(0)
        wait_for_status_messages(self.source, self.run, seconds=0.2)
        self.audit.inspect()
        self.proxy.release()

    def swallow_a_reply(self):
        self._spring(self.proxy.swallow_reply)

    def deliver_a_write_late(self):
        self._spring(self.proxy.delay)
        self.audit.barrier(self.run)
        self.audit.inspect()
        self.proxy.deliver_late()

    def end_the_sender(self):
        pid, _ = self.run.wait_for(lambda: sender(self.source), "the stream to open")
        self.source.query("SELECT pg_terminate_backend(%s)", pid)

    def restart_the_source(self, crash=False):
        self.audit.barrier(self.run)
        self.audit.restart(self.source.server, crash)

    def crash_the_source(self):
        self.restart_the_source(crash=True)

    def crash_the_destination(self):
        self.audit.barrier(self.run)
        self.audit.restart(self.pipeline.destination.server, crash=True)

    def freeze_the_owner(self):
        old = self.run
        self.audit.barrier(old)
        time.sleep(self.rng.uniform(0, 1))
        old.process.send_signal(signal.SIGSTOP)
        old.wait_for(lambda: old.frozen, "the owner to freeze")
        try:
            expire_lease(self.audit.store)
        except sqlite3.OperationalError:  # it froze with the file locked, so nobody can take over
            old.process.send_signal(signal.SIGCONT)
            return
        self.run = self.pipeline.start()
        self.audit.barrier(self.run)
        thaw_deposed(old)


def thaw_deposed(run):
    """Lets a frozen owner go on, until it has seen that it was replaced."""
    run.process.send_signal(signal.SIGCONT)
    run.wait_for(lambda: lines_with(run, "standing by"), "the old owner to stand by")
    run.stop()
