"""Runs against the service itself, and only if TAILRACE_TEST_BIGQUERY has an address.

The account needs BigQuery Data Editor on the dataset and, for this test to read the views,
BigQuery Job User on the project, which must have billing. Each run makes and drops eight tables.
"""

import json
import os
import secrets
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from bigquery.kit import take_the_tour
from support.bigquery.accounts import TOKEN_URL
from support.bigquery.remote import Remote
from support.destinations.bigquery import RemoteDestination
from support.pipeline import Pipeline


@pytest.mark.timeout(3600)
def test_the_tour_in_a_real_project(source, program):
    address = os.environ["TAILRACE_TEST_BIGQUERY"]
    url = urlsplit(address)
    given = dict(parse_qsl(url.query))
    key = json.loads(Path(given["key_file"]).read_text())
    endpoint = given.get("endpoint", "https://bigquery.googleapis.com")
    token_url = f"{endpoint}/token" if "endpoint" in given else TOKEN_URL
    remote = Remote(endpoint, token_url, key, url.netloc, url.path[1:])
    destination = RemoteDestination(remote, address, f"test_{secrets.token_hex(4)}_")
    try:
        take_the_tour(Pipeline(program, source, destination))
    finally:
        for name in destination.tables():
            remote.call("DELETE", remote.table_path(name))
