"""Here `source` is a database of MariaDB and of MySQL in turn, unless a mark of the kit chooses."""

from contextlib import ExitStack

import pytest

from mysql.kit import pipeline_of
from support.mysql import TEST_SETTINGS, MySqlServer


@pytest.fixture
def source(family_server):
    with family_server.database() as database:
        yield database


@pytest.fixture
def pipeline(source, destination, program):
    return pipeline_of(program, source, destination)


@pytest.fixture
def own_server(family_program):
    """own_server(**settings) starts a server of the family for this test alone.

    Ask for it before `program`, so that it outlives the program's processes.
    """
    with ExitStack() as servers:
        yield lambda **settings: servers.enter_context(
            MySqlServer(family_program, **(TEST_SETTINGS | settings))
        )
