"""Fixtures for a store that also holds the application's tables."""

import pytest

from blueprints.kit import create_items
from support.blueprints import Site
from support.sql import PostgresSql, SqliteSql


@pytest.fixture(params=["postgres", "sqlite"])
def db(request, program, source):
    """The store's database: each kind in turn, unless the test chooses with a mark of the kit."""
    if request.param == "postgres":
        return PostgresSql(source)
    return SqliteSql(program.state / "tailrace.db")


@pytest.fixture
def site(program, db):
    return Site(program, db)


@pytest.fixture
def items(db):
    create_items(db)


@pytest.fixture
def other_postgres(postgres):
    return PostgresSql(postgres.database)


@pytest.fixture
def other_sqlite(tmp_path):
    return SqliteSql(tmp_path / "other.db")
