"""Files as a workspace's source."""

import gzip

import pytest

from kit.marks import into
from support.workspaces import resource, sync, target

KEYED = {"name": "items", "pk": ["id"]}
BAD = "id,n\n1,1\n2,two\n3\n4,4\n"


def save(work, name, text):
    path = work.folder / name
    path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return path


def load(work, path, table="items", config=None, policy="fail", **settings):
    config = {"filePathString": path, **(config or {})}
    work.write(
        resource("source", "files", connector="csv", mode="snapshot", config=config, tables=[table])
    )
    serve = sync("items", "reports", **settings)
    work.define("files", serve=serve, settings={"error_policy": policy})


def held(database, columns="*", table="items"):
    return database.query(f"SELECT {columns} FROM {table} ORDER BY 1")


@into("postgres", "sqlite", "clickhouse", "mariadb")
def test_the_last_row_of_a_key_wins_and_a_rerun_removes_vanished_rows(work, destination):
    work.write(target("reports", destination.address))
    save(work, "1.csv", "id,name\n1,one\n2,old\n3,old\n3,three\n")
    second = save(work, "2.csv.gz", "Name;ID\ntwo;2\nfour;4\n")
    load(work, "*.csv*", KEYED)
    work.once()
    found = held(destination, "id, name", destination.current("items"))
    assert found == [(1, "one"), (2, "two"), (3, "three"), (4, "four")]
    assert work.status()["state"] == "completed"
    second.unlink()
    work.once()
    found = held(destination, "id, name", destination.current("items"))
    assert found == [(1, "one"), (2, "old"), (3, "three")]


def test_without_a_key_equal_rows_are_kept_but_not_doubled(work, reports):
    save(work, "in.csv", "n,day\n" + "7,2026-03-25\n" * 20000)
    load(work, "in.csv")
    for _ in range(2):
        work.once()
        assert reports.count("items") == 20000
    assert reports.columns("items") == {"n": "bigint", "day": "date"}


@pytest.mark.parametrize("policy", ["fail", "skip", "dead_letter"])
def test_bad_records_follow_the_policy(work, reports, policy):
    path = save(work, "in.csv", BAD)
    load(work, "in.csv", KEYED, {"types": {"n": "integer"}}, policy)
    if policy == "fail":
        assert "in.csv:3: column 2 (n)" in work.once(status=1).stderr
        assert not reports.has("items") or held(reports) == []
        return
    work.once()
    assert held(reports) == [(1, 1), (4, 4)]
    places = [place for each in work.report("dead-letters") for place in each["key"].values()]
    assert sorted(places) == ([f"{path}:3", f"{path}:4"] if policy == "dead_letter" else [])


def test_a_bad_record_is_set_aside_though_its_files_name_is_no_utf8(work):
    save(work, "caf\udce9.csv", BAD)
    load(work, "*.csv", KEYED, {"types": {"n": "integer"}}, "dead_letter")
    work.once()
    places = [each["key"]["place"].rpartition("/")[2] for each in work.report("dead-letters")]
    assert sorted(places) == ["caf?.csv:3", "caf?.csv:4"]


def test_a_row_without_its_key_is_a_bad_row(work, reports):
    save(work, "in.csv", "id,n\n1,1\n,2\n")
    load(work, "in.csv", KEYED, policy="skip")
    work.once()
    assert held(reports) == [(1, 1)]


def test_types_outlast_the_values_that_they_were_guessed_from(work, reports):
    load(work, "in.csv", KEYED)
    for text, expected in [
        ("id,price,zip\n1,2.5,007\n", [("2.5", "007")]),
        ("zip,price,id\n123,3,1\n", [("3", "123")]),
        ("id,price,zip\n", []),
    ]:
        save(work, "in.csv", text)
        work.once()
        assert held(reports, "price::text, zip") == expected


@pytest.mark.parametrize("ddl", ["fail", "ignore", "apply"])
def test_a_new_column_follows_the_ddl_setting(work, reports, ddl):
    load(work, "in.csv", KEYED, ddl=ddl)
    save(work, "in.csv", "id,n\n1,1\n")
    work.once()
    save(work, "in.csv", "more,id,n\nx,2,2\n")
    work.once(status=1 if ddl == "fail" else 0)
    assert held(reports) == [{"fail": (1, 1), "ignore": (2, 2), "apply": (2, 2, "x")}[ddl]]
