"""`shop` is the source, as SQL; `store` is the store's database, where views are."""

import pytest

from support.destinations.mysql import MySqlDestination
from support.receiver import receiving
from support.sql import PostgresSql, SqliteSql
from support.workspaces import Workspace, feed, target


@pytest.fixture
def shop(source):
    return PostgresSql(source)


@pytest.fixture
def reports(postgres):
    return PostgresSql(postgres.database)


@pytest.fixture
def mysql8(mysql_server):
    with mysql_server.database() as database:
        yield MySqlDestination(database)


@pytest.fixture
def receiver():
    with receiving() as server:
        yield server


@pytest.fixture
def store(request, program):
    """SQLite, unless the test chooses with kit.on_both_stores."""
    if getattr(request, "param", "sqlite") == "postgres":
        return PostgresSql(request.getfixturevalue("postgres_store"))
    return SqliteSql(program.state / "tailrace.db")


@pytest.fixture
def work(program, store, shop, reports):
    """A workspace with the source "shop", which has all its tables, and the target "reports"."""
    workspace = Workspace(program)
    workspace.write(feed("shop", shop.address), target("reports", reports.address))
    return workspace
