"""Memory does not grow with a transaction or a table."""

import pytest

from kit.items import add_items, create_items
from support.memory import LIMIT_MIB, peak_mib_of_once

pytestmark = pytest.mark.unsanitized


def totals(query, relation):
    return query(f"SELECT count(*), sum(id), sum(length(label)) FROM {relation}")


def test_one_huge_transaction_and_then_its_copy(source, destination, pipeline, size):
    create_items(source, 0)
    pipeline.once()
    add_items(source, size(500_000, 5_000_000))
    expected = totals(source.query, "items")

    assert peak_mib_of_once(pipeline) < LIMIT_MIB
    assert totals(destination.query, destination.current("items")) == expected

    destination.query(f"DROP TABLE {destination.relation('items')}")
    assert peak_mib_of_once(pipeline) < LIMIT_MIB
    assert totals(destination.query, destination.current("items")) == expected


def test_a_backlog_of_unchanged_toast_values(source, destination, pipeline):
    """The changes are tiny, but completing them reads 200 MB."""
    source.execute(
        "CREATE TABLE items (id int PRIMARY KEY, label text);"
        " INSERT INTO items SELECT g, repeat(md5(g::text), 12500) FROM generate_series(1, 500) g"
    )
    assert peak_mib_of_once(pipeline) < LIMIT_MIB
    source.execute("UPDATE items SET id = -id")
    assert peak_mib_of_once(pipeline) < LIMIT_MIB
    assert totals(destination.query, destination.current("items")) == totals(source.query, "items")
