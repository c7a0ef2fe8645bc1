"""The demo and the benchmark still work."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from kit.marks import needs_shared
from support.paths import ROOT

pytestmark = pytest.mark.unsanitized

SAMPLES = [
    ["copy-postgres", "backlog-clickhouse", "blueprint-feed-sqlite", "nest-build-sqlite", "cpu"],
    ["backlog-postgres", "mysql-copy-postgres", "csv-import", "buckets-feed", "latency"],
]


@pytest.fixture
def run_tool(request):
    def run(*arguments):
        binary = request.config.getoption("binary").resolve()
        command = [sys.executable, *arguments, f"--binary={binary}"]
        env = os.environ | {"PYTHONPATH": "tests"}
        return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)

    return run


def test_the_demo_ends_with_both_databases_in_agreement(run_tool):
    demo = run_tool("tools/demo.py")
    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert demo.stdout.count("identical") == 3


@needs_shared
@pytest.mark.timeout(1200)
def test_the_benchmark_reports_every_case(request, run_tool):
    """At this size its figures mean nothing, so a missed target is no failure."""
    sizes = "--rows=1000 --memory-rows=1000 --commits=10 --idle-blueprints=3 --idle-seconds=0.3"
    rows, chosen = 66 if shutil.which("micromamba") else 62, []
    if (turn := request.config.getoption("turn")) is not None:
        chosen = ["--cases", *SAMPLES[turn % len(SAMPLES)]]
        rows = len(chosen) - 1
    bench = run_tool("-m", "bench", "--repeats=1", *sizes.split(), *chosen)
    assert len(re.findall(r"\| (yes|\*\*no\*\*|–) \|", bench.stdout)) == rows, bench.stderr
