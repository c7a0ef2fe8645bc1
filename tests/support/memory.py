"""Measures the program's peak resident memory."""

from support.pipeline import Pipeline
from support.workspaces import Workspace

LIMIT_MIB = 96


def peak_mib_of_once(pipeline: Pipeline | Workspace) -> float:
    """Runs it with `--once` under time(1): a direct child would inherit Python's own peak."""
    program = pipeline.program
    report = program.home / "peak-kib"
    program.launcher = ["/usr/bin/time", "--quiet", "--format=%M", f"--output={report}"]
    try:
        pipeline.once()
    finally:
        program.launcher = []
    return int(report.read_text()) / 1024
