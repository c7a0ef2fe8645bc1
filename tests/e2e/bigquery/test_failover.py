"""The source's history is no longer the one that BigQuery has."""

import pytest

from faults import test_continuity as continuity
from faults.probes import default_store, generations
from kit.faults import progress_forgotten, source_proxy, unreachable
from support.postgres import Standby

source = continuity.source


@pytest.mark.parametrize(
    "lags, is_buffered",
    [(True, False), (False, False), (True, True)],
    ids=["lagging", "level", "lagging-unlisted"],
)
def test_a_standby_is_promoted(source, stand_in, pipeline, lags, is_buffered):
    """With the checkpoint behind, only the log's highest version tells what was delivered."""
    with source_proxy(pipeline) as proxy:
        pipeline.once()
        stand_in.dataset.drain_buffers()
        stand_in.dataset.lists_buffer = False
        copies = generations(default_store(pipeline))
        with Standby(source.server) as standby:
            if lags:
                with standby.down():
                    continuity.write_what_will_be_lost(source)
                    with progress_forgotten(pipeline):
                        pipeline.sync()
                    source.server.stop(crash=True)
            with unreachable(proxy):
                continuity.fail_over(pipeline, proxy, standby)
                continuity.write_another_history(pipeline.source)
            if not is_buffered:
                stand_in.dataset.drain_buffers()
            run = pipeline.sync()
            again = generations(default_store(pipeline))["items"] > copies["items"]
    assert again == lags
    assert ("streaming buffer" in run.stderr) == is_buffered
    lists = stand_in.calls_of("tabledata.list")
    assert is_buffered or any("selectedFields" in call.query for call in lists)
