"""Here `destination` is a dataset of a stand-in that the test has to itself."""

import os
import shutil

import pytest

from support.bigquery.accounts import pem, rsa_key
from support.bigquery.server import serving
from support.destinations.bigquery import StandInDestination

pytest.register_assert_rewrite("bigquery.kit")

# It is left out rather than skipped, since it is no test of the suite until someone opts in.
collect_ignore = [] if os.environ.get("TAILRACE_TEST_BIGQUERY") else ["test_real_project.py"]


@pytest.fixture
def stand_in():
    if not shutil.which("micromamba"):
        pytest.skip("Google's document comes from conda-forge, and micromamba is not on PATH")
    with serving() as service:
        yield service
    assert service.violations == []


@pytest.fixture
def destination(stand_in, program, tmp_path):
    """Whatever the test, the program runs no job, drops no table and gives no key away."""
    yield StandInDestination(stand_in, tmp_path)
    assert not [call for call in stand_in.calls if call.method.startswith(("jobs", "tables.del"))]
    part_of_key = pem(rsa_key("account")).splitlines()[5].encode()
    outputs = [path for run in program.runs for path in (run.stdout_path, run.stderr_path)]
    for path in (*outputs, *program.state.rglob("*")):
        assert not path.is_file() or part_of_key not in path.read_bytes(), path
