"""What readers find: the layout, every type, statistics, and the current rows."""

from decimal import Decimal

import pytest

from iceberg.kit import PROMPT, commit_each, into_both, kinds, litter, position, snapshots
from kit import type_samples as samples
from kit.items import add_items, change_items, create_items
from kit.reports import assert_explained, assert_refused, copied_since, generations, table_statuses
from kit.routes import carry
from mysql.kit import pipeline_of
from support.workspaces import Workspace, feed, step, sync, target


@into_both
@pytest.mark.threads
def test_a_scan_gives_the_current_rows(source, destination, pipeline, both_read):
    create_items(source, 3000)
    pipeline.sync()
    change_items(source)
    source.execute("UPDATE items SET id = -id WHERE id = 7")
    pipeline.once()
    both_read()
    assert set(kinds(destination)) == {"list", "manifest", "data", "position_deletes"}
    changed = destination.select(
        "items", "id", "_zb_op", "_zb_deleted", where="_zb_op != 'snapshot'"
    )
    assert changed == [(-7, "insert", 0), (3000, "update", 0), (3001, "insert", 0)]
    assert destination.metadata("items")["format-version"] == 2
    assert pipeline.report("verify")["tables"][0]["destination_rows"] == 3000


def test_every_type(source, pipeline):
    source.execute(samples.USER_DEFINITIONS)
    carry(pipeline, samples.COMMON | samples.OTHER_BUILT_IN | samples.with_arrays(samples.USER))
    pipeline.command("verify")
    assert table_statuses(pipeline)["streamed.keyed"]["substitutions"] > 0


def test_clickhouse_reads_each_of_icebergs_types(source, pipeline, both_read):
    chosen = {
        name: v for name, v in samples.COMMON.items() if not name.startswith(("date", "time"))
    }
    chosen |= dict.fromkeys(("date", "timestamp", "timestamptz"), ["1969-12-31 23:59:59.5"])
    carry(pipeline, chosen | {"time": ["24:00", "12:34:56.789"]})
    both_read()


def test_files_have_zstd_field_ids_and_true_statistics(source, destination, pipeline):
    source.execute(
        "CREATE TABLE items (id int PRIMARY KEY, s text, x float8, p decimal(12,2), w dec(30,1));"
        " INSERT INTO items VALUES (-5, repeat('é', 99), 'NaN', -1.28, 1e25),"
        " (9, 'a', -2, 1.28, -1), (3, NULL, 0, NULL, NULL)"
    )
    pipeline.sync()
    [found] = destination.call("statistics", "items")
    bounds = {name: (c["lower_bound"], c["upper_bound"]) for name, c in found.items()}
    assert (bounds["id"], bounds["x"], bounds["s"]) == ((-5, 9), (-2, 0), ("a", "é" * 15 + "ê"))
    assert (bounds["p"], bounds["w"]) == ((Decimal("-1.28"), Decimal("1.28")), (-1, 10**25))
    assert (found["s"]["null_value_count"], found["x"]["nan_value_count"]) == (1, 1)
    assert [destination.call("planned_files", "items", f"id > {n}") for n in (8, 9)] == [1, 0]
    assert destination.select("items", "id", where=f"s = '{'é' * 99}'") == [(-5,)]

    [path] = (path for path, kind in destination.call("files", "items").items() if kind == "data")
    footer, ids = destination.pyiceberg("footer", path)
    [schema] = destination.metadata("items")["schemas"]
    assert ids == {field["name"]: field["id"] for field in schema["fields"]}
    assert schema["identifier-field-ids"] == [ids["id"]]
    columns = footer["row_groups"][0]["columns"]
    assert {column["compression"] for column in columns} == {"ZSTD"}
    assert (columns[0]["statistics"]["min"], columns[0]["statistics"]["max"]) == (-5, 9)


def test_pages_with_dictionaries_of_each_width(source, pipeline, both_read):
    source.execute(
        "CREATE TABLE t AS SELECT g AS id, g % 2 AS a, nullif(g % 4, 0) AS b, g % 13 AS c,"
        " g % 200 AS d, (g % 3000)::text AS e, CASE WHEN g < 30000 THEN 1 ELSE g END AS f,"
        " nullif(g % 3 = 0, g % 5 = 0) AS h, CASE WHEN g > 25000 THEN 1 END AS i"
        " FROM generate_series(1, 45000) g; ALTER TABLE t ADD PRIMARY KEY (id)"
    )
    pipeline.once("--copy-workers", "1")
    both_read()
    pipeline.command("verify")


def test_an_insert_and_its_update_leave_one_row_after_every_commit(source, destination, pipeline):
    source.execute("CREATE TABLE ice (id int PRIMARY KEY, d date)")
    with pipeline.streaming(*PROMPT) as run:
        # Enough rows between the two that they reach the sink apart.
        first = (
            "BEGIN; INSERT INTO ice VALUES (1, '2026-01-01');"
            " INSERT INTO ice SELECT generate_series(2, 150000); DELETE FROM ice WHERE id > 1;"
            " UPDATE ice SET d = '2026-01-02'; COMMIT"
        )
        commit_each(pipeline, run, [first, "UPDATE ice SET d = '2026-02-01'"], "ice")
    seen = [
        destination.select("ice", "id", "d", at=s["snapshot-id"])
        for s in snapshots(destination, "ice")[1:]
    ]
    assert {tuple(rows) for rows in seen} == {((1, 20455),), ((1, 20485),)}


def test_a_partitioned_table_is_refused(source, destination, pipeline):
    source.execute("CREATE TABLE ice (id int PRIMARY KEY, d date)")
    destination.call("create", "ice", {"id": "int32", "d": "date32"}, "d")
    assert_refused(pipeline, "public_ice", "partitioned")


@into_both
def test_truncates_and_new_copies(source, destination, pipeline, both_read):
    create_items(source, 100)
    pipeline.sync()
    source.execute(
        "INSERT INTO items VALUES (-1); TRUNCATE items; INSERT INTO items VALUES (5), (6)"
    )
    pipeline.sync()
    pipeline.command("pause")
    source.execute("DELETE FROM items WHERE id = 5")
    pipeline.command("resume")
    pipeline.once()
    both_read()
    sizes = [
        len(destination.select("items", "id", at=s["snapshot-id"])) for s in snapshots(destination)
    ]
    assert sizes == [100, 2, 1]
    source.execute("TRUNCATE items")
    pipeline.once()
    both_read()


@into_both
def test_columns_are_followed(source, destination, pipeline, both_read):
    create_items(source, 50)
    pipeline.sync()
    destination.unfed["public.items"] = []
    for change, needs_copy in [
        ("ADD price numeric(6,2)", False),
        ("ALTER price TYPE numeric(24,2)", False),
        ("RENAME label TO title", False),
        ("ADD flag bool DEFAULT true", True),
        ("ALTER n TYPE bigint", True),
        ("ALTER flag TYPE text", True),
        ("DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (id, n)", True),
        ("ALTER id TYPE numeric(9,0)", True),
        ("DROP flag", False),
    ]:
        before = generations(pipeline)
        source.execute(f"ALTER TABLE items {change}")
        destination.unfed["public.items"] += ["flag"] * (change == "DROP flag")
        change_items(source)
        source.execute("UPDATE items SET price = id WHERE id % 2 = 0")
        pipeline.once()
        both_read()
        assert bool(copied_since(pipeline, before)) == needs_copy, change
    pipeline.command("verify")


def test_a_renamed_table_is_copied_under_its_new_name(source, destination, pipeline):
    create_items(source)
    pipeline.sync()
    source.execute("ALTER TABLE items RENAME TO goods")
    assert "it was renamed" in pipeline.sync().stderr
    source.execute("DELETE FROM goods WHERE id = 1", "ALTER TABLE goods RENAME TO items")
    pipeline.sync()
    assert destination.tables() == {"public_items", "public_goods"}


def test_a_name_stays_one_folder(source, destination, pipeline):
    create_items(source, name='"/../a#b"')
    pipeline.once()
    assert destination.tables() == {"public_%2F..%2Fa#b"}
    assert len(destination.select("%2F..%2Fa#b", "id")) == 10


def test_a_key_is_never_substituted(source, destination, pipeline):
    source.execute(
        "CREATE TABLE t (d date PRIMARY KEY); INSERT INTO t VALUES ('infinity'), ('9999-12-31')"
    )
    assert_explained(pipeline.once(status=1), '"d"', "dead_letter")
    pipeline.once("--error-policy", "dead_letter")
    source.execute(
        "INSERT INTO t VALUES ('-infinity'), ('1970-01-02'); DELETE FROM t WHERE d = 'infinity'"
    )
    pipeline.once("--error-policy", "dead_letter")
    assert destination.select("t", "d") == [(1,), (2932896,)]
    assert table_statuses(pipeline)["public.t"]["refused"] == 2


@pytest.mark.parametrize("choice, kept", [("clear", []), ("append", [(99, "theirs")])])
def test_a_table_with_rows_from_elsewhere(source, destination, pipeline, choice, kept):
    create_items(source, 2)
    destination.call("create", "items", {"id": "int32", "label": "string", "n": "int32"})
    destination.call("append", "items", [{"id": n, "label": "theirs"} for n in (1, 99)])
    assert_refused(pipeline, "--on-full-load")
    pipeline.once("--on-full-load", choice)
    change_items(source)
    pipeline.once("--on-full-load", choice)
    assert (
        destination.select("items", "id", "label")
        == source.query("SELECT id, label FROM items ORDER BY 1") + kept
    )


def test_verify_finds_and_repairs_what_another_writer_did(source, destination, pipeline):
    create_items(source)
    pipeline.sync()
    destination.call("delete", "items", "id = 3")
    destination.call("append", "items", [{"id": 77}, {"id": 4, "label": "twin"}])
    [table] = pipeline.report("verify", status=1)["tables"]
    assert (table["missing"], table["extra"]) == (1, 2)
    pipeline.command("verify", "--repair")
    pipeline.assert_mirrored()


def test_commits_come_a_minute_apart_and_at_a_stop(source, destination, pipeline):
    create_items(source)
    with pipeline.streaming() as run:
        before = position(destination)
        add_items(source, 1)
        run.wait_for(lambda: pipeline.status()["lag_seconds"] > 2, "the change to wait")
        assert position(destination) == before
    pipeline.sync()
    assert "(default: 1m)" in " ".join(pipeline.program.run("replicate", "--help").stdout.split())


def test_a_sync_beside_a_prompter_one(source, destination, clickhouse, program):
    create_items(source)
    work = Workspace(program)
    lake = target("lake", destination.address)
    lake["config"] = {"path": str(destination.folder), "commit_interval": "1h", "prefix": "x_"}
    work.write(feed("shop", source.address, "items"), lake, target("house", clickhouse.address))
    work.define(
        "shop",
        step("filter", "low", ["items"], expr="after.n == 0"),
        serve=sync("low", "lake", "house"),
    )
    with work.streaming() as run:
        for count in (9, 8):
            source.execute(f"UPDATE items SET n = 1 WHERE id = {count}")
            rows = f"SELECT count() FROM {clickhouse.current('items')}"
            run.wait_for(lambda: clickhouse.query(rows) == [(count,)], "ClickHouse's row")
        destination.default_schema = "x_public"
        assert len(destination.select("items", "id")) == 10
    assert len(destination.select("items", "id")) == 8
    work.command("verify")


@into_both
def test_delete_leaves_the_tables_and_nothing_else(source, destination, pipeline):
    create_items(source)
    pipeline.sync()
    pipeline.command("delete")
    pipeline.assert_mirrored()
    assert not [name for name in destination.metadata("items")["properties"] if "tailrace" in name]
    assert not list((pipeline.program.state / "iceberg").iterdir())


def test_check_and_a_dry_run_change_nothing(source, destination, pipeline):
    create_items(source)
    pipeline.check()
    script = pipeline.start("--dry-run").expect_exit(0).stdout
    assert 'CREATE TABLE "public_items" ("id" int NOT NULL, "label" string' in script
    assert not destination.folder.exists()
    pipeline.sync()
    assert litter(destination) == []


def appending(program, source, destination):
    create_items(source)
    work = Workspace(program)
    work.write(feed("shop", source.address, "items"), target("lake", destination.address))
    work.define("shop", serve=sync("items", "lake", write_mode="append", ddl="apply"))
    work.once()
    add_items(source, 1)
    work.once()
    assert len(destination.select("items", "id")) == 11
    return work


def test_a_new_type_does_not_blank_what_was_appended(source, destination, program):
    work = appending(program, source, destination)
    source.execute("ALTER TABLE items ALTER n TYPE text")
    assert_explained(work.once(status=1), "other types")
    assert destination.select("items", "n") == [(0,)] * 11


def test_appended_rows_that_were_rolled_back_are_told_of(source, destination, program):
    work = appending(program, source, destination)
    destination.call("point", "items", None, snapshots(destination)[0]["snapshot-id"])
    assert "appended to public_items may be missing" in work.once().stderr


def test_from_mariadb(mariadb_server, destination, program):
    with mariadb_server.database() as source:
        pipeline = pipeline_of(program, source, destination)
        source.execute(
            "CREATE TABLE t (id bigint unsigned PRIMARY KEY, s varchar(9), at datetime(3))",
            "INSERT INTO t VALUES (1, 'é', now(3)), (18446744073709551615, NULL, NULL)",
        )
        pipeline.sync()
        source.execute("UPDATE t SET s = 'new'", "UPDATE t SET id = 2 WHERE id = 1")
        pipeline.sync()
        pipeline.command("verify")
