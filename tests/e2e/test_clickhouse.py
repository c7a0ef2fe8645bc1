"""What is particular to ClickHouse."""

import re
import time
from contextlib import contextmanager

import pytest

from kit.items import change_items, create_items, item_inserter
from kit.marks import into
from kit.reports import assert_explained, assert_refused
from support.background import repeating
from support.proxy import Proxy
from support.tls import self_signed

pytestmark = into("clickhouse")


def test_engine_key_and_prefix(source, destination, pipeline):
    source.execute("CREATE TABLE pairs (a int, b text, c int, PRIMARY KEY (b, a))")
    destination.prefix = "raw_"
    pipeline.sync("--prefix", "raw_")
    [(name, engine)] = destination.query(
        "SELECT name, engine_full FROM system.tables"
        " WHERE database = currentDatabase() AND name NOT LIKE '%\\\\_zb\\\\_%'"
    )
    assert name == "raw_public_pairs"
    assert engine.startswith("ReplacingMergeTree(_zb_lsn) ORDER BY (b, a) SETTINGS")
    assert "fsync_after_insert = 1" in engine and "fsync_part_directory = 1" in engine


@pytest.mark.threads
@pytest.mark.sanitized
def test_many_tables_are_written_side_by_side_and_a_failure_loses_nothing(source, pipeline):
    tables = [f"t{number}" for number in range(16)]
    for number, table in enumerate(tables):
        key = "PRIMARY KEY" if number % 2 else ""
        source.execute(
            f"CREATE TABLE {table} (id int {key}, n int);"
            f" ALTER TABLE {table} REPLICA IDENTITY FULL;"
            f" INSERT INTO {table} SELECT g, {number} FROM generate_series(1, 20) g"
        )
    with Proxy(pipeline.destination.server.port) as proxy:
        pipeline.destination_address = proxy.reroute(pipeline.destination.address)
        pipeline.sync()
        source.execute(
            "; ".join(f"UPDATE {t} SET n = n + id; DELETE FROM {t} WHERE id < 5" for t in tables)
        )
        lost = proxy.swallow_reply(b"public_t10")
        pipeline.sync()
        assert lost.sprung.is_set()


def test_each_row_says_what_happened_and_when(source, destination, pipeline):
    def latest():
        return destination.query(
            "SELECT id, _zb_op, _zb_deleted FROM public_items FINAL"
            " WHERE abs(dateDiff('second', _zb_synced_at, now())) < 600 ORDER BY _zb_lsn, id"
        )

    create_items(source, 3)
    pipeline.once()
    source.execute(
        "INSERT INTO items VALUES (4)",
        "UPDATE items SET n = 1 WHERE id = 3; DELETE FROM items WHERE id = 2",
    )
    pipeline.once()
    assert latest() == [(1, "snapshot", 0), (4, "insert", 0), (3, "update", 0), (2, "delete", 1)]

    source.execute("TRUNCATE items")
    pipeline.once()
    assert latest() == [(2, "delete", 1), *((id, "truncate", 1) for id in (1, 3, 4))]


def test_the_state_is_the_same_after_merges(source, destination, pipeline):
    create_items(source)
    for step in ("UPDATE items SET id = -id", "TRUNCATE items; INSERT INTO items VALUES (1), (-1)"):
        pipeline.once()
        source.execute(step)
    pipeline.once()
    destination.query("OPTIMIZE TABLE public_items FINAL")
    pipeline.assert_mirrored()


@pytest.mark.parametrize("route", ["copy", "stream"])
def test_a_key_is_never_substituted(source, destination, pipeline, route):
    source.execute("CREATE TABLE days (day date PRIMARY KEY)")
    if route == "stream":
        pipeline.once()
    source.execute("INSERT INTO days VALUES ('infinity')")
    assert_explained(pipeline.once(status=1), "days")
    assert destination.query("SELECT day FROM public_days") == []


@pytest.mark.threads
def test_inserts_are_paced(source, destination, pipeline):
    create_items(source, 0)
    # Each insert takes the next block number, whatever is merged later.
    inserts = (
        "SELECT max(max_block_number) FROM system.parts"
        " WHERE database = currentDatabase() AND table = 'public_items'"
    )
    with pipeline.streaming() as run, source.session() as cursor:
        began = time.monotonic()
        with repeating(item_inserter(cursor, first_id=1), pause=0.005):
            run.wait_for(lambda: destination.query(inserts)[0][0] >= 5, "five inserts")
        pipeline.wait_until_mirrored(run)
        [(count,)] = destination.query(inserts)
        assert count <= time.monotonic() - began + 2


@contextmanager
def https(pipeline, certified_for):
    """Puts TLS in front of the destination; gives the proxy and its self-signed certificate."""
    context, certificate = self_signed(pipeline.program.home, certified_for)
    with Proxy(pipeline.destination.server.port, context) as proxy:
        address = proxy.reroute(pipeline.destination.address)
        pipeline.destination_address = address.replace("clickhouse:", "clickhouse+https:")
        yield proxy, certificate


def test_https_carries_compressed_native_blocks(source, pipeline):
    create_items(source, 1000)
    with https(pipeline, "IP:127.0.0.1") as (proxy, certificate):
        pipeline.destination_address += f"?ca_file={certificate}"
        pipeline.sync()
        change_items(source)
        pipeline.sync()
    assert re.search(rb"FORMAT(%20|\+)Native", proxy.requests)
    assert re.search(rb"(?i)content-encoding: zstd", proxy.requests)
    assert not re.search(rb"POST [^\r]*password", proxy.requests)


def test_https_refuses_an_unknown_authority(source, pipeline):
    create_items(source)
    with https(pipeline, "IP:127.0.0.1") as (proxy, _):
        assert_refused(pipeline, "certificate")
    assert not proxy.requests


def test_https_refuses_a_certificate_for_another_host(source, pipeline):
    create_items(source)
    with https(pipeline, "DNS:elsewhere.invalid") as (proxy, certificate):
        pipeline.destination_address += f"?ca_file={certificate}"
        assert_refused(pipeline, "certificate")
    assert not proxy.requests


def test_an_address_without_a_login_uses_the_default_user(source, destination, pipeline):
    create_items(source)
    pipeline.destination_address = re.sub("//.*@", "//", destination.address)
    pipeline.sync()
