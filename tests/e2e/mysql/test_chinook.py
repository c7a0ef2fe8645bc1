"""A real schema under random writes and kill -9 ends equal."""

import pytest

from kit import workloads
from kit.faults import kill_after_bytes, kill_at_random
from kit.marks import needs_shared
from support.paths import SHARED
from support.proxy import Proxy

STATEMENTS = [
    (
        5,
        "INSERT INTO Invoice (InvoiceId, CustomerId, InvoiceDate, BillingCity, Total)"
        " VALUES (1000 + {n}, 1 + {a} % 59, now(), 'São Paulo', {n} / 100);"
        " INSERT INTO InvoiceLine VALUES (10000 + {n}, 1000 + {n}, {b}, 0.99, 1 + {n} % 3)",
    ),
    (5, "UPDATE Track SET UnitPrice = UnitPrice + 0.01, Composer = NULL WHERE TrackId = {a}"),
    (2, "UPDATE Customer SET Company = 'Nº {n}' WHERE CustomerId = {a}"),
    (2, "UPDATE PlaylistTrack SET PlaylistId = 2 WHERE PlaylistId = 1 AND TrackId = {a}"),
    (2, "DELETE FROM PlaylistTrack WHERE TrackId = {a} + {b} + 200"),
    (1, "REPLACE INTO PlaylistTrack VALUES (1, {a}), (8, {a} + {b} + 200)"),
    (1, "DELETE FROM InvoiceLine WHERE InvoiceId = {a}; DELETE FROM Invoice WHERE InvoiceId = {a}"),
    (3, "INSERT INTO Play VALUES ({a}), ({b})"),
    (1, "DELETE FROM Play WHERE TrackId = {a} LIMIT 1"),
]

QUICK = [("mariadb", "clickhouse"), ("mariadb", "sqlite"), ("mysql", "postgres")]
PAIRS = [
    pytest.param(family, into, marks=[] if (family, into) in QUICK else pytest.mark.full)
    for family in ("mariadb", "mysql")
    for into in ("postgres", "clickhouse", "sqlite")
]


@needs_shared
@pytest.mark.parametrize("family, destination", PAIRS, indirect=True)
def test_chinook_under_load(source, pipeline, rng, size):
    script = (SHARED / "data" / "chinook-mysql.sql").read_text(encoding="utf-8-sig")
    # What comes before the USE creates a database, and we have one.
    source.execute(
        script.partition("USE `Chinook`;")[2].rstrip(), "CREATE TABLE Play (TrackId int)"
    )
    with Proxy(source.port) as proxy:
        pipeline.source_address = proxy.reroute(pipeline.source_address)
        with workloads.random_writers(source, rng, STATEMENTS):
            slow = pipeline.start("--copy-rate", "1000")
            pipeline.wait_for_state(slow, "copying")
            slow.kill()
            kill_after_bytes(pipeline, proxy, rng.randint(150_000, 450_000))
            kill_at_random(pipeline, rng, size(3, 30))
        pipeline.sync()
    assert len(pipeline.destination.data_tables()) == 12
