"""Addresses, keys and roles, and the commands that only look."""

import json
import re

import pytest

from bigquery.kit import create_log
from kit.items import change_items, create_items
from kit.reports import assert_explained, assert_refused, traces
from support.bigquery import faults
from support.bigquery.accounts import DATA_VIEWER, pem, rsa_key
from support.bigquery.server import serving
from support.destinations.bigquery import StandInDestination
from support.receiver import PATH, receiving
from support.tls import self_signed


@pytest.fixture(autouse=True)
def items(source):
    create_items(source)


def edit_key(destination, **changes):
    key = json.loads(destination.key_path.read_text())
    destination.key_path.write_text(json.dumps(key | changes))


def assert_both_refuse(pipeline, *mentions):
    report = pipeline.check(status=1)
    for mention in mentions:
        assert mention in report.stdout + report.stderr
    assert_refused(pipeline, *mentions)


def test_check_passes_and_changes_nothing(pipeline):
    pipeline.check()
    assert traces(pipeline) == ([], [], set())


def test_a_key_that_google_refuses(destination, pipeline):
    edit_key(destination, private_key=pem(rsa_key("stranger")))
    assert_both_refuse(pipeline, "invalid_grant", "mirror@shop", "clock")


@pytest.mark.parametrize(
    "changes, mention",
    [
        ({"type": "authorized_user"}, "service_account"),
        ({"client_email": None}, "client_email"),
        ({"private_key": "-----BEGIN PRIVATE KEY-----\ns3cr3t"}, "private_key"),
    ],
)
def test_a_file_that_is_no_key(destination, pipeline, changes, mention):
    edit_key(destination, **changes)
    assert_refused(pipeline, mention, "keys create")


def test_mistakes_in_the_address(stand_in, destination, pipeline):
    right, path = destination.address, str(destination.key_path)
    key = destination.key_path.read_text()
    for wrong, mention in [
        (right.replace(path, "absent.json"), "absent.json"),
        (right.replace(path, key), "key_file=PATH"),
        (right.replace(path, key.replace("@", "%40")), "cannot read the key file"),
        (right.partition("&")[0], "key_file=PATH"),
        (right + "&password=s3cr3t", "not known"),
        (right.replace("/mirror?", "/mir`ror?"), "dataset"),
        (right.replace("shop-1", "shop`1"), "project"),
        (right.replace("http://", "ftp://"), "https://"),
    ]:
        pipeline.destination_address = wrong
        assert_explained(pipeline.start().expect_exit(1), mention)
    assert stand_in.calls == []


def test_plain_http_is_only_for_this_machine(source, stand_in, destination, program):
    """With --print, which connects to nothing."""
    for host, status in (("localhost", 0), ("[::1]", 0), ("127.0.0.1.invalid", 1)):
        address = destination.address.replace("127.0.0.1", host)
        run = program.run("replicate", source.address, address, "--print", status=status)
        assert ("https://" in run.stderr) == (status == 1)
    assert stand_in.calls == []


def test_a_missing_dataset(destination, pipeline):
    pipeline.destination_address = destination.address.replace("/mirror?", "/absent?")
    assert_both_refuse(pipeline, "Not found", "bq mk --dataset shop-1:absent")


@pytest.mark.parametrize("has_table", [False, True])
@pytest.mark.parametrize("permissions", [frozenset(), DATA_VIEWER], ids=["none", "viewer"])
def test_a_missing_role(stand_in, pipeline, permissions, has_table):
    if has_table:
        create_log(stand_in, "public_items", ("id", "INT64"), ("label", "STRING"), ("n", "INT64"))
    stand_in.account.permissions = permissions
    assert_both_refuse(pipeline, "mirror@shop", "roles/bigquery.dataEditor", "shop-1:mirror")


def test_a_project_without_billing(stand_in, pipeline):
    stand_in.inject("tabledata.insertAll", faults.refuse(403, "billingNotEnabled"))
    assert_explained(pipeline.once(status=1), "Enable billing")


def test_a_dataset_whose_tables_expire(stand_in, pipeline):
    stand_in.dataset.settings["defaultTableExpirationMs"] = "3600000"
    assert "--default_table_expiration 0" in pipeline.check().stdout


def test_the_keys_token_uri_is_not_used(destination, pipeline):
    with receiving() as elsewhere:
        edit_key(destination, token_uri=elsewhere.url)
        pipeline.sync()
    assert elsewhere.requests == []


def test_no_proxy_gets_what_is_sent_in_clear(program, pipeline):
    with receiving() as proxy:
        proxy.answer = lambda body: (403, {})
        program.env["http_proxy"] = program.env["ALL_PROXY"] = proxy.url.removesuffix(PATH)
        pipeline.sync()
    assert proxy.requests == []


def test_the_key_is_sealed_at_publish_so_a_daemon_needs_no_file(
    source, destination, program, pipeline
):
    pipeline.once()
    destination.key_path.unlink()
    change_items(source)
    daemon = program.start("serve", "--listen", "127.0.0.1:0")
    pipeline.wait_until_mirrored(daemon)
    assert "bigquery://shop-1/mirror" in pipeline.command("status").stdout
    pipeline.command("verify")
    daemon.stop()


def test_https_and_a_project_of_a_domain(program, pipeline, tmp_path):
    context, certificate = self_signed(tmp_path, "IP:127.0.0.1")
    with serving("example.com:shop", tls=context) as secure:
        pipeline.destination = StandInDestination(secure, program.home)
        assert_refused(pipeline, "certificate")
        assert secure.calls == []
        pipeline.destination_address = f"{pipeline.destination.address}&ca_file={certificate}"
        pipeline.sync()
    assert secure.violations == []


def test_a_dry_run_shows_the_ddl_and_changes_nothing(source, destination, pipeline):
    def dry_run():
        return pipeline.start("--dry-run").expect_exit(0).stdout.partition("In the destination")[2]

    sql = dry_run()
    assert traces(pipeline) == ([], [], set())
    assert "CREATE TABLE `shop-1.mirror.public_items` (`id` INT64, `label` STRING," in sql
    pipeline.once()
    view = destination.describe("public_items_current")
    assert view["view"]["query"].partition("\n")[2] + ";" in sql
    assert not re.search("CREATE|ALTER", dry_run())

    source.execute("ALTER TABLE items ADD extra date")
    sql = dry_run()
    assert "ALTER TABLE `shop-1.mirror.public_items` ADD COLUMN `extra` DATE;" in sql
    assert "CREATE OR REPLACE VIEW `shop-1.mirror.public_items_current`" in sql
    assert destination.describe("public_items_current") == view
    assert "extra" not in destination.fields("public_items")
