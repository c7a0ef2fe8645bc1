"""`destination` is a local folder, unless the test chooses with a mark of iceberg.kit."""

import shutil
import tempfile
from pathlib import Path

import pytest

from support.destinations.iceberg import IcebergDestination, RestDestination
from support.pyiceberg import PyIceberg
from support.seaweed import SeaweedServer


@pytest.fixture(scope="session")
def pyiceberg():
    if not shutil.which("micromamba"):
        pytest.skip("pyiceberg comes from conda-forge, and micromamba is not on PATH")
    with PyIceberg() as library:
        yield library


@pytest.fixture(scope="session")
def seaweed(pyiceberg):
    with SeaweedServer() as server:
        yield server


@pytest.fixture
def folder(pyiceberg, clickhouse_server):
    with tempfile.TemporaryDirectory(dir=clickhouse_server.folder) as parent:
        yield IcebergDestination(pyiceberg, Path(parent, "lake"))


@pytest.fixture
def rest(pyiceberg, seaweed):
    return RestDestination(pyiceberg, seaweed)


@pytest.fixture
def destination(request):
    return request.getfixturevalue(getattr(request, "param", "folder"))


@pytest.fixture
def both_read(pipeline, clickhouse_server):
    """A check that pyiceberg and ClickHouse both find the source's rows."""

    def check(*tables):
        pipeline.assert_mirrored(*tables)
        pipeline.destination.clickhouse = clickhouse_server
        try:
            pipeline.assert_mirrored(*tables)
        finally:
            pipeline.destination.clickhouse = None

    return check
