"""A pipeline that is killed while its source is written to."""

import time

from kit import workloads

_FOREIGN_KEYS = """
SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname)
FROM pg_constraint WHERE contype = 'f'
"""


def drop_foreign_keys(database):
    """So that rows can come before their parents, and outlive them."""
    database.execute(*database.column(_FOREIGN_KEYS))


def kill_under_load(work, source, rng, statements, kills):
    """The first kills come as it starts, and the others once it streams."""
    with workloads.random_writers(source, rng, statements):
        for kill in range(kills):
            run = work.start()
            if kill >= kills // 2:
                work.wait_for_state(run, "streaming")
            time.sleep(rng.uniform(0, 0.8))  # the moment of the kill
            run.kill()
