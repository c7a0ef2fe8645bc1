"""Fixtures for a daemon, whose store also holds the application's tables."""

import pytest

from support.api import Daemon
from support.sql import PostgresSql, SqliteSql


@pytest.fixture(params=["postgres", "sqlite"])
def db(request, program):
    """The store's database: each kind in turn, unless the test chooses with a mark of the kit."""
    if request.param == "postgres":
        return PostgresSql(request.getfixturevalue("postgres_store"))
    return SqliteSql(program.state / "tailrace.db")


@pytest.fixture
def serve(program, db):
    """Starts a daemon, which must stop cleanly afterwards."""
    daemons = []

    def start(*flags, **options):
        daemons.append(Daemon(program, *flags, **options))
        return daemons[-1]

    yield start
    for each in daemons:
        if each.run.process.returncode is None:
            each.run.stop()


@pytest.fixture
def daemon(serve):
    return serve("--allow-network", "127.0.0.1")


@pytest.fixture
def api(daemon):
    return daemon.token()
