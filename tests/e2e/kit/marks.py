"""Marks that choose where and whether a test runs."""

import pytest

from support.paths import SHARED


def into(*destinations, when_full=()):
    more = [pytest.param(name, marks=pytest.mark.full) for name in when_full]
    return pytest.mark.parametrize("destination", [*destinations, *more], indirect=True)


into_all_four = into("postgres", "sqlite", "clickhouse", "json_lines")
into_sql = into("postgres", "sqlite")
into_servers = into("postgres", "clickhouse")
# For slow tests of what SQLite and PostgreSQL do with the same code.
into_servers_and_sqlite_when_full = into("postgres", "clickhouse", when_full=["sqlite"])

needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="needs the public data in ../shared, which this clone lacks"
)
