"""Addresses and credentials. The `program` fixture fails any test that shows a secret."""

import json
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pytest

from iceberg.kit import PROMPT, into_rest
from kit.items import change_items, create_items
from kit.reports import assert_explained
from support.proxy import Proxy
from support.seaweed import ACCESS_KEY
from support.server import HOST, new_password


@contextmanager
def guarded(destination, secret):
    """A front for the catalog that wants OAuth, names the prefix and hands out the key for S3.

    Gives its port, and the tokens that it still takes.
    """
    tokens = []
    key = {"s3.access-key-id": ACCESS_KEY, "s3.secret-access-key": destination.server.password}

    class Front(BaseHTTPRequestHandler):
        def answer(self, body):
            if self.path == "/v1/oauth/tokens":
                if parse_qs(body.decode())["client_secret"] != [secret]:
                    return 401, {"error": body.decode()}
                tokens.append(new_password())
                return 200, {"access_token": tokens[-1], "expires_in": 3600}
            if self.headers.get("Authorization", "").removeprefix("Bearer ") not in tokens:
                return 401, {}
            if self.path.startswith("/v1/config"):
                return 200, {"defaults": {}, "overrides": {"prefix": "lake"}}
            catalog = HTTPConnection(HOST, destination.server.port)
            catalog.request(self.command, self.path, body)
            reply = catalog.getresponse()
            found = json.load(reply)
            catalog.close()
            if self.headers["X-Iceberg-Access-Delegation"] == "vended-credentials":
                found["config"] = key | {"s3.endpoint": destination.endpoint}
            return reply.status, found

        def do_GET(self):
            status, found = self.answer(self.rfile.read(int(self.headers["Content-Length"] or 0)))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(found).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Front) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server.server_port, tokens
        server.shutdown()


@into_rest
def test_oauth_and_a_key_from_the_catalog(source, destination, pipeline):
    create_items(source)
    secret = new_password()
    with guarded(destination, secret) as (port, tokens):
        rest = f"{HOST}:{port}?namespace={destination.namespace}"
        for login in (f"me:{new_password()}@", ""):
            pipeline.destination_address = f"iceberg+http://{login}{rest}"
            assert_explained(pipeline.once(status=1), "refused the login", "token")
        pipeline.destination_address = f"iceberg+http://me:{secret}@{rest}"
        with pipeline.streaming(*PROMPT) as run:
            tokens.clear()
            change_items(source)
            pipeline.wait_until_mirrored(run)
        assert "trying again" not in run.stderr
        pipeline.destination_address = f"iceberg+http://{rest}&token={tokens[0]}"
        pipeline.once()
        assert "token=${TARGET_TOKEN}" in pipeline.start("--print").expect_exit(0).stdout


@into_rest
def test_a_key_from_the_environment_is_kept_with_the_pipeline(source, destination, pipeline):
    create_items(source)
    variables = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_ENDPOINT_URL": destination.endpoint}
    variables |= {"AWS_SECRET_ACCESS_KEY": destination.server.password}
    pipeline.destination_address = destination.keyless_address
    pipeline.program.env |= variables
    pipeline.sync()
    for name in variables:
        del pipeline.program.env[name]
    pipeline.command("verify")


@into_rest
def test_a_wrong_key_or_bucket_is_named(source, destination, pipeline):
    create_items(source)
    wrong_key = destination.address.replace(destination.server.password, new_password())
    for address, mentions in [
        (wrong_key, ["SignatureDoesNotMatch", "key for S3"]),
        (destination.address.replace("/v1/lake", "/v1/nowhere"), ["nowhere"]),
        (destination.keyless_address, ["no key for S3", "AWS_ACCESS_KEY_ID"]),
    ]:
        pipeline.destination_address = address
        assert_explained(pipeline.once(status=1), *mentions)
    assert source.slots() == []
    pipeline.destination_address = None
    assert "${TARGET_S3_SECRET_KEY}" in pipeline.start("--print").expect_exit(0).stdout


@into_rest
def test_check_tries_the_key_on_a_warehouse_that_is_a_bucket(source, destination, pipeline):
    create_items(source)
    address = pipeline.destination_address = f"{destination.address}&warehouse=s3://lake"
    pipeline.check()
    pipeline.destination_address = address.replace(destination.server.password, new_password())
    run = pipeline.check(status=1)
    assert "SignatureDoesNotMatch" in run.stdout + run.stderr
    # SeaweedFS lists a missing bucket as an empty one, which Amazon's S3 does not.
    with Proxy(destination.server.s3_port) as proxy:
        body = b"<Error><Code>NoSuchBucket</Code></Error>"
        proxy.answer(b"GET", b"HTTP/1.1 404 X\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        pipeline.destination_address = address.replace(
            destination.endpoint, f"http://{HOST}:{proxy.port}"
        )
        run = pipeline.check(status=1)
    assert "Create the bucket lake" in run.stdout + run.stderr
    assert destination.tables() == set()


@pytest.mark.parametrize(
    "address, mention",
    [
        ("iceberg:", "iceberg:DIR"),
        ("iceberg:s3://bucket/lake", "REST catalog"),
        ("iceberg:/dev/null/lake", "Not a directory"),
        (f"iceberg+http://{HOST}:1?secret={new_password()}", "s3_secret_key"),
        (f"iceberg+http://{HOST}:1?s3_secret_key={new_password()}", "half of a key"),
    ],
    ids=range(5),
)
def test_a_bad_address(source, pipeline, address, mention):
    create_items(source)
    pipeline.destination_address = address
    run = pipeline.start("--once")
    assert run.process.wait() in (1, 2)
    assert mention in run.stderr
