"""What BigQuery's rows cost us. The stand-in is far slower than the service, so the time that
passes says nothing, and only the program's own CPU time is measured."""

from dataclasses import dataclass

from bench import workload
from bench.rig import Rig
from support.bigquery.server import serving
from support.destinations.bigquery import StandInDestination
from support.pipeline import Pipeline


@dataclass(frozen=True)
class Cost:
    seconds: float  # of CPU, user and system, for a million rows
    sent_bytes: float  # for a row, as compressed
    peak_mib: float


def _cost_of_once(pipeline: Pipeline, destination: StandInDestination, rows: int) -> Cost:
    program, calls = pipeline.program, destination.stand_in.calls
    report = program.home / "usage"
    calls.clear()
    program.launcher = ["/usr/bin/time", "--quiet", "--format=%U %S %M", f"--output={report}"]
    pipeline.once()
    program.launcher = []
    user, system, kib = map(float, report.read_text().split())
    sent = sum(call.sent_bytes for call in calls)
    return Cost((user + system) * 1e6 / rows, sent / rows, kib / 1024)


def costs(rig: Rig, rows: int) -> tuple[Cost, Cost]:
    """Of a copy of so many rows, and of a backlog of three changes for every ten of them."""
    with workload.orders(rig.source_server, rows) as source, serving() as stand_in:
        with rig.program() as program:
            destination = StandInDestination(stand_in, program.home)
            pipeline = Pipeline(program, source, destination)
            copy = _cost_of_once(pipeline, destination, rows)
            workload.churn(source, rows)
            backlog = _cost_of_once(pipeline, destination, rows // 10 * 3)
            workload.check_equal(source, destination)
            program.run("delete", pipeline.name)
        if stand_in.violations:
            raise AssertionError(f"the stand-in objects: {stand_in.violations}")
    return copy, backlog
