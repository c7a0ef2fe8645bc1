"""The stand-in is fit to judge: Google's client works with it, and it refuses what it should."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from bigquery.kit import create_log
from support.bigquery.accounts import DATA_EDITOR, JOB_USER, assertion, pem, rsa_key
from support.bigquery.remote import Remote, fetch, sign_in
from support.destinations.bigquery import StandInDestination
from support.paths import ROOT, fetched_server

HERE = Path(__file__).parent
TABLE = "/datasets/mirror/tables/t"


@pytest.fixture
def remote(stand_in):
    create_log(stand_in, "t", ("n", "INT64"), ("x", "FLOAT64"), ("s", "STRING"), own={})
    key = stand_in.account.key_file()
    return Remote(stand_in.url, f"{stand_in.url}/token", key, "shop-1", "mirror")


def verdict(reply):
    status, body = reply
    return status, body["error"]["errors"][0]["reason"]


@pytest.mark.unsanitized
def test_googles_own_client_works_with_it(stand_in, tmp_path):
    stand_in.dataset.page_rows = 2
    key = stand_in.account.key_file() | {"another_private_key": pem(rsa_key("stranger"))}
    (tmp_path / "key.json").write_text(json.dumps(key))
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "METADATA_SERVER_DETECTION": "none"}
    env["NODE_PATH"] = str(fetched_server("bigquery-client"))
    command = ["node", HERE / "client.cjs", stand_in.url, tmp_path / "key.json", "mirror"]
    seen = json.loads(subprocess.check_output(command, env=env, timeout=120))

    assert sorted(seen.pop("rows"), key=len) == [
        {"a_int64": "2"},
        {"a_int64": "4", "extra": "5"},
        {
            "a_int64": "9007199254740993",
            "a_float64": 1.5e-30,
            "a_numeric": "-12.5",
            "a_bignumeric": str(2**128 - 1),
            "a_bool": True,
            "a_string": 'é\n"',
            "a_bytes": "00ff",
            "a_date": "0001-01-01",
            "a_time": "23:59:59.999999",
            "a_datetime": "2024-02-29T10:00:00.500000",
            "a_timestamp": "2024-02-29T10:00:00.123Z",
        },
    ]
    assert "invalid_grant" in seen.pop("stranger")
    types = "INTEGER FLOAT NUMERIC BIGNUMERIC BOOLEAN STRING BYTES DATE TIME DATETIME TIMESTAMP"
    assert seen == {
        "location": "US",
        "again": [409, "duplicate"],
        "invalid": ["stopped", "invalid"],
        "unknown": ["invalid"],
        "types": [*types.split(), "INTEGER"],
        "dropping": [400, "invalid"],
        "view": "VIEW",
        "listingAView": [400, "invalid"],
        "job": [403, "accessDenied"],
        "missing": [404, "notFound"],
    }


@pytest.mark.unsanitized
def test_it_gives_a_token_only_for_a_right_jwt(stand_in):
    key, url, now = stand_in.account.key_file(), f"{stand_in.url}/token", int(time.time())
    head, claims, signature = assertion(key).split(".")
    wrong = [
        assertion(key | {"private_key": pem(rsa_key("stranger"))}),
        f"{head}.{assertion(key, iat=now - 1).split('.')[1]}.{signature}",
        f"{head}.{claims}.",
        assertion(key, iss="someone@else.invalid"),
        assertion(key, aud=url),
        assertion(key, scope="https://www.googleapis.com/auth/drive"),
        assertion(key, iat=now - 4000, exp=now - 400),
        assertion(key, exp=now + 7200),
    ]
    assert [sign_in(url, jwt)[1].get("error") for jwt in wrong] == ["invalid_grant"] * len(wrong)
    assert sign_in(url, assertion(key))[0] == 200
    dataset = f"{stand_in.url}/bigquery/v2/projects/shop-1/datasets/mirror"
    assert fetch(dataset, None, {"Authorization": "Bearer made-up"}, "GET")[0] == 401


@pytest.mark.unsanitized
def test_it_holds_requests_to_the_discovery_document_and_the_limits(stand_in, remote):
    row = {"json": {"n": 1}}
    violations = [
        ("GET", f"{TABLE}/rows", None),
        ("GET", f"{TABLE}/data?limit=1", None),
        ("GET", f"{TABLE}/data?maxResults=many", None),
        ("PATCH", TABLE, {"label": {}}),
        ("PATCH", TABLE, {"schema": {"fields": [{"name": 1}]}}),
        ("POST", f"{TABLE}/insertAll", {"rows": [{"n": 1}]}),
        ("POST", f"{TABLE}/insertAll", {"rows": [{"json": {"x": float("nan")}}]}),
        ("POST", f"{TABLE}/insertAll", {"rows": []}),
        ("POST", f"{TABLE}/insertAll", {"rows": [row] * 50_001}),
        ("POST", f"{TABLE}/insertAll", {"rows": [{"json": {"s": "x" * 10_000_000}}]}),
    ]
    assert [remote.call(*each)[0] for each in violations] == [404] + [400] * 9
    assert len(stand_in.violations) == len(violations)
    stand_in.violations.clear()
    assert remote.call("GET", f"{TABLE}/data")[1]["totalRows"] == "0"

    updates = [remote.call("PATCH", TABLE, {"description": "again"}) for _ in range(5)]
    assert [status for status, _ in updates[:4]] == [200] * 4  # its creation was the first
    assert verdict(updates[4]) == (403, "rateLimitExceeded")


@pytest.mark.unsanitized
def test_it_enforces_the_role_and_refuses_what_bigquery_does(remote):
    query = {"query": "SELECT 1", "useLegacySql": False}
    assert verdict(remote.call("POST", "/queries", query)) == (403, "accessDenied")
    assert verdict(remote.call("POST", "/datasets", {})) == (403, "accessDenied")

    fields = remote.describe("t")["schema"]["fields"]
    for changed in ({"name": "m"}, {"type": "STRING"}):
        schema = {"fields": [fields[0] | changed, *fields[1:]]}
        assert verdict(remote.call("PATCH", TABLE, {"schema": schema})) == (400, "invalid")

    reference = {"projectId": "shop-1", "datasetId": "mirror", "tableId": "v"}
    for sql in (
        "SELECT ROW_NUMBER() OVER (PARTITION BY `x` ORDER BY n) AS _r FROM `shop-1.mirror.t`",
        "SELECT `absent` FROM `shop-1.mirror.t`",
        "SELECT 'it''s' FROM `shop-1.mirror.t`",
        "SELECT CASE WHEN n > 1 THEN `n` ELSE 'a' END AS `m` FROM `shop-1.mirror.t`",
    ):
        view = {"tableReference": reference, "view": {"query": sql, "useLegacySql": False}}
        assert verdict(remote.call("POST", "/datasets/mirror/tables", view))[1] == "invalidQuery"

    collated = {"fields": [{"name": "s", "type": "STRING", "collation": "und:ci"}]}
    table = {"tableReference": reference, "schema": collated, "clustering": {"fields": ["s"]}}
    assert verdict(remote.call("POST", "/datasets/mirror/tables", table)) == (400, "invalid")


@pytest.mark.unsanitized
def test_a_tests_own_query_holds_up_no_insert(stand_in, remote, destination, monkeypatch):
    run = stand_in.dataset.engine.run

    def run_after_an_insert(query):
        assert remote.call("POST", f"{TABLE}/insertAll", {"rows": [{"json": {"n": 7}}]})[0] == 200
        return run(query)

    monkeypatch.setattr(stand_in.dataset.engine, "run", run_after_an_insert)
    assert destination.query("SELECT n FROM `shop-1.mirror.t`") == [(7,)]


@pytest.mark.unsanitized
def test_the_test_for_a_real_project_passes_here_and_is_otherwise_left_out(
    request, stand_in, tmp_path
):
    stand_in.account.permissions = DATA_EDITOR | JOB_USER
    env = {name: value for name, value in os.environ.items() if name != "TAILRACE_TEST_BIGQUERY"}
    options = [f"--binary={request.config.getoption('binary').resolve()}", "-pno:cacheprovider"]
    command = [sys.executable, "-m", "pytest", "-q", *options, "-k", "the_tour_in_a_real", HERE]
    left_out = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert left_out.returncode == pytest.ExitCode.NO_TESTS_COLLECTED, left_out.stdout

    env["TAILRACE_TEST_BIGQUERY"] = StandInDestination(stand_in, tmp_path).address
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout
    assert len(stand_in.dataset.dropped) == 8 and not stand_in.dataset.tables
