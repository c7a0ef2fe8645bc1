"""Faults of every kind in a seeded order. `make soak` runs this at length."""

import pytest

from faults.trial import Trial, trial
from kit.marks import into_servers

WEIGHTS = {
    Trial.kill: 50,
    Trial.crash: 10,
    Trial.kill_in_a_write: 8,
    Trial.stall_the_destination: 3,
    Trial.swallow_a_reply: 5,
    Trial.deliver_a_write_late: 5,
    Trial.end_the_sender: 4,
    Trial.restart_the_source: 2,
    Trial.crash_the_source: 3,
    Trial.crash_the_destination: 2,
    Trial.freeze_the_owner: 3,
}


@pytest.mark.soak
@pytest.mark.threads
@pytest.mark.fault_points
@into_servers
def test_mixed_faults(request, pipeline, rng, size):
    shared_by_both = request.config.getoption("kills") or size(4, 60)
    with trial(pipeline, rng) as running:
        while running.kills < shared_by_both / 2:
            running.deal(*rng.choices(list(WEIGHTS), list(WEIGHTS.values())))
