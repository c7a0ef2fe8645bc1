"""Marks that choose where and whether a test runs."""

import pytest

from support.paths import SHARED


def into(*destinations):
    return pytest.mark.parametrize("destination", destinations, indirect=True)


into_all_four = into("postgres", "sqlite", "clickhouse", "json_lines")
into_sql = into("postgres", "sqlite")
into_servers = into("postgres", "clickhouse")

needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="needs the public data in ../shared, which this clone lacks"
)
