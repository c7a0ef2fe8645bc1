"""`check` finds what is in the way, says how to fix it, and creates nothing."""

import json
import re
from contextlib import closing
from dataclasses import replace

import psycopg2
import pytest

from kit.items import create_items
from kit.marks import into, into_servers
from kit.reports import assert_refused, lines_with, traces
from kit.sources import server_setting
from support.destinations.clickhouse import ClickHouseDestination
from support.pooler import Pooler
from support.postgres import TEST_SETTINGS, PostgresServer
from support.server import free_port

CAP = "max_slot_wal_keep_size"


def findings(pipeline, *flags, status):
    report = json.loads(pipeline.check("--json", *flags, status=status).stdout)
    assert report["ok"] is (status == 0)
    assert all(finding["message"] and finding["hint"] for finding in report["findings"]), report
    return report["findings"]


def matching(found, severity, *mentions):
    return [
        finding
        for finding in found
        if finding["severity"] == severity
        and all(word.lower() in "{message} {hint}".format(**finding).lower() for word in mentions)
    ]


def assert_found(found, severity, *mentions, fix=""):
    hints = [finding["hint"] for finding in matching(found, severity, *mentions)]
    assert any(fix in hint for hint in hints), (mentions, fix, json.dumps(found, indent=1))


def test_a_fit_pair_passes_and_nothing_is_created(source, program, pipeline, tmp_path):
    create_items(source)
    [warning] = findings(pipeline, status=0)
    assert_found([warning], "warning", fix=CAP)
    with server_setting(source, CAP, "1GB"):
        assert findings(pipeline, status=0) == []
        program.run("check", source.address)

    assert traces(pipeline) == ([], [], set())
    assert not program.state.exists() and not list(tmp_path.glob("mirror.db*"))


@into("sqlite")
def test_a_pipeline_is_not_in_its_own_way(source, pipeline):
    create_items(source)
    with pipeline.streaming():
        assert matching(findings(pipeline, status=0), "error") == []


@into("sqlite")
def test_every_problem_is_reported_at_once(postgres_programs, destination, pipeline):
    settings = {
        "wal_level": "replica",
        "max_replication_slots": "1",
        "synchronous_standby_names": "*",
        "synchronous_commit": "local",
    }
    with PostgresServer(postgres_programs, **TEST_SETTINGS, **settings) as server:
        source = pipeline.source = server.admin
        role = source.new_role()
        pipeline.source_address = role.address
        source.execute("CREATE SCHEMA eu; GRANT USAGE ON SCHEMA eu TO PUBLIC")
        ours = ("guarded", "occupied", "eu.sales", "eu_sales")
        for table in ("borrowed", *ours):
            create_items(source, 1, table)
        source.execute(
            "SELECT pg_create_physical_replication_slot('taken')",
            "CREATE TABLE heap (n int)",
            "ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
            *(f"ALTER TABLE {table} OWNER TO {role.user}" for table in (*ours, "heap")),
        )
        destination.query("CREATE TABLE occupied (id INTEGER PRIMARY KEY, label TEXT, n INTEGER)")
        destination.query("INSERT INTO occupied VALUES (1, 'foreign', 0)")

        before = traces(pipeline)
        found = findings(pipeline, status=1)
        text = pipeline.check(status=1).stdout
        narrowed = findings(
            pipeline, "--tables", "heap,occupied", "--on-full-load", "clear", status=1
        )
        assert traces(pipeline) == before

    assert_found(found, "error", "wal_level", fix="wal_level = logical")
    assert_found(found, "error", "slot", fix="max_replication_slots")
    assert_found(found, "error", role.user, fix="REPLICATION")
    assert_found(found, "error", role.user, fix="GRANT CREATE ON DATABASE")
    assert_found(found, "error", "borrowed", fix="OWNER TO")
    assert_found(found, "error", "guarded", "security", fix="BYPASSRLS")
    assert_found(found, "error", "eu.sales", "public.eu_sales")
    assert_found(found, "error", "occupied", fix="--on-full-load")
    assert_found(found, "warning", "heap", fix="REPLICA IDENTITY FULL")
    assert_found(found, "warning", fix=CAP)
    assert_found(found, "error", "synchronous_standby_names")
    for finding in found:
        assert "{severity}: {message}\nhint: {hint}\n".format(**finding) in text

    assert_found(narrowed, "error", "heap", fix="REPLICA IDENTITY FULL")
    for table in ("borrowed", "guarded", "sales", "occupied"):
        assert matching(narrowed, "error", table) == []


@into("sqlite")
def test_the_sql_in_the_hints_is_the_cure(source, pipeline):
    source.execute('CREATE SCHEMA "Odd one"; CREATE TABLE "Odd one"."a b" (id int PRIMARY KEY)')
    create_items(source)
    pipeline.source_address = source.new_role().address
    for finding in matching(findings(pipeline, status=1), "error"):
        statement = re.search(r"(ALTER|GRANT \w+ ON) .*?(?=[;(,]|\.\s|\.?$)", finding["hint"])
        assert statement, finding
        source.execute(statement[0])
    findings(pipeline, status=0)
    pipeline.sync()


@into_servers
def test_two_unreachable_ends_are_both_reported(source, destination, pipeline):
    ports = free_port(), free_port()
    pipeline.source_address = replace(source, port=ports[0]).address
    pipeline.destination_address = destination.address.replace(
        f":{destination.server.port}/", f":{ports[1]}/"
    )
    found = findings(pipeline, status=1)
    for port in ports:
        assert_found(found, "error", str(port))


def test_lossy_types_are_named_with_their_column(source, destination, pipeline):
    source.execute(
        "CREATE TABLE visits (id int PRIMARY KEY, born date, seen timestamptz, fee numeric(8,2),"
        " remark text, unbounded numeric)"
    )
    found = findings(pipeline, status=0)
    columns = ("born", "seen", "fee", "remark", "unbounded")
    lossy = [column for column in columns if matching(found, "warning", "visits", column)]
    assert lossy == (
        ["born", "seen", "fee"] if isinstance(destination, ClickHouseDestination) else []
    )


@into("sqlite")
def test_leaving_a_slot_unattended_warns_if_the_server_has_no_cap(source, pipeline):
    def warned():
        runs = [pipeline.once(), pipeline.command("pause", "--keep-slot")]
        pipeline.command("resume")
        return [CAP in lines_with(run, "warning: ") + lines_with(run, "hint: ") for run in runs]

    create_items(source)
    assert warned() == [True, True]
    with server_setting(source, CAP, "1GB"):
        assert warned() == [False, False]


LENIENT = {"ignore_startup_parameters": "options,extra_float_digits,replication"}


@into("sqlite")
@pytest.mark.parametrize(
    "settings",
    [
        {"pool_mode": "session"},
        {"pool_mode": "transaction", "default_pool_size": "1"},
        {"pool_mode": "transaction", "default_pool_size": "1", **LENIENT},
    ],
    ids=["session", "transaction", "lenient"],
)
def test_a_pooler_is_refused_and_its_connections_are_left_as_they_were(source, pipeline, settings):
    def pooled_settings():
        with closing(psycopg2.connect(pooler.database.address)) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute("SELECT name, setting FROM pg_settings WHERE name <> 'application_name'")
            return dict(cursor.fetchall())

    create_items(source)
    with Pooler(source, **settings) as pooler:
        before = pooled_settings()
        pipeline.source_address = pooler.database.address
        assert_found(findings(pipeline, status=1), "error", "pooler")
        assert_refused(pipeline, "pooler")
        assert pooled_settings() == before
