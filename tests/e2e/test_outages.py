"""A source or destination that goes away is retried; a fault that needs a person is not."""

import pytest

from kit.faults import destination_proxy, source_proxy, start_until_stalled
from kit.items import add_items, change_items, create_items
from kit.marks import into, into_servers
from kit.reports import assert_explained
from support.server import new_password


@pytest.fixture(autouse=True)
def items(source):
    create_items(source)


def assert_recovers(pipeline, run):
    change_items(pipeline.source)
    pipeline.wait_for_state(run, "streaming")
    pipeline.wait_until_mirrored(run)


@pytest.mark.threads
def test_the_source_restarts_and_crashes(source, pipeline):
    with pipeline.streaming() as run:
        for crash in (False, True):
            change_items(source)
            with source.server.down(crash):
                assert pipeline.wait_for_state(run, "retrying")["last_error"]
            assert_recovers(pipeline, run)


@pytest.mark.threads
@into_servers
def test_the_destination_crashes(source, destination, pipeline):
    with pipeline.streaming() as run:
        change_items(source)
        with destination.server.down(crash=True):
            change_items(source)
            assert pipeline.wait_for_state(run, "retrying")["last_error"]
        assert_recovers(pipeline, run)


@into("postgres")
def test_a_known_pipeline_waits_for_either_side_and_can_be_stopped(source, destination, pipeline):
    pipeline.once()
    with source.server.down():
        run = pipeline.start()
        pipeline.wait_for_state(run, "retrying")
        run.stop()
    with destination.server.down():
        run = pipeline.start()
        pipeline.wait_for_state(run, "retrying")
    assert_recovers(pipeline, run)
    run.stop()


@pytest.mark.threads
def test_the_source_link_breaks_in_the_copy_and_in_a_transaction(source, pipeline):
    add_items(source, 20_000)
    with source_proxy(pipeline) as proxy:
        run = start_until_stalled(pipeline, proxy, allowance=1_000_000)
        proxy.cut()
        proxy.release()
        assert_recovers(pipeline, run)

        proxy.allowance = 1_000_000
        add_items(source, 20_000)
        run.wait_for(proxy.stalled.is_set, "half of the transaction")
        proxy.cut()
        proxy.release()
        assert_recovers(pipeline, run)
        run.stop()


@pytest.mark.threads
@into_servers
def test_the_destination_link_breaks_in_a_write(source, pipeline):
    with destination_proxy(pipeline) as proxy, pipeline.streaming() as run:
        proxy.allowance = 100_000
        add_items(source, 20_000)
        run.wait_for(proxy.stalled.is_set, "part of the write")
        proxy.cut()
        proxy.release()
        assert_recovers(pipeline, run)


@into("postgres")
def test_a_password_that_stops_working_is_not_retried(source, pipeline):
    role = source.new_role("SUPERUSER")
    pipeline.source_address = role.address
    pipeline.once()
    source.execute(f"ALTER ROLE {role.user} PASSWORD '{new_password()}'")
    assert_explained(pipeline.start().expect_exit(1, timeout=30), "password")


@pytest.mark.full
@into("postgres")
def test_once_gives_up_on_a_lasting_outage(destination, pipeline):
    pipeline.once()
    with destination.server.down():
        run = pipeline.start("--once").expect_exit(1, timeout=120)
    assert "error: " in run.stderr


@into("postgres")
@pytest.mark.parametrize("state", ["23505", "42P06", "42P07", "42710"])
def test_losing_the_race_to_create_our_own_tables_is_retried(destination, pipeline, state):
    """The trigger refuses the first schema, and then the first table, as a rival's would."""
    destination.query(
        "CREATE SEQUENCE tries; CREATE FUNCTION rival() RETURNS event_trigger AS $$ BEGIN"
        f" IF nextval('public.tries') IN (1, 3) THEN RAISE SQLSTATE '{state}'; END IF;"
        " END $$ LANGUAGE plpgsql; CREATE EVENT TRIGGER rival ON ddl_command_start"
        " WHEN TAG IN ('CREATE SCHEMA', 'CREATE TABLE') EXECUTE FUNCTION rival(); SELECT 1"
    )
    assert pipeline.once().stderr.count("trying again") == 2
    pipeline.assert_mirrored()
