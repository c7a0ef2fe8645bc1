"""Builds each variant, runs its unit and end-to-end tests, and prints the totals."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Iterator
from xml.etree import ElementTree

from support.mysql import DEFAULT_MYSQL_VERSION
from support.paths import ROOT, fetched_server

RESULTS = ROOT / "build" / "test-results"

# Counts of "passed", "failed" and "skipped".
Tally = Counter[str]


@dataclass(frozen=True)
class Build:
    name: str
    folder: Path
    markers: str  # selects its end-to-end tests


OPTIMISED = Build("optimised", ROOT / "build", "not sanitized")
ASAN = Build("asan", ROOT / "build" / "asan", "not unsanitized")
TSAN = Build("tsan", ROOT / "build" / "tsan", "threads and not unsanitized")
BUILDS = [ASAN, TSAN, OPTIMISED]


def launcher(build: Build) -> list[str]:
    """gcc 12's sanitizers crash on kernels that randomise 32 address bits, so switch that off."""
    command = ["setarch", "--addr-no-randomize"]
    allowed = subprocess.run([*command, "true"], capture_output=True).returncode == 0
    return command if allowed and build.name != OPTIMISED.name else []


def run_unit_program(build: Build, program: Path) -> Tally:
    env = os.environ | {"CMOCKA_MESSAGE_OUTPUT": "STDOUT", "UBSAN_OPTIONS": "halt_on_error=1"}
    command = ["timeout", "300", *launcher(build), str(program)]
    done = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace")
    started, passed = (done.stdout.count(mark) for mark in ("[ RUN      ]", "[       OK ]"))
    skipped = len(set(re.findall(r"^\[  SKIPPED \] (\w+)$", done.stdout, re.MULTILINE)))
    tally = Tally(passed=passed, skipped=skipped, failed=started - passed - skipped)
    # A leak or a race is reported at exit, after every test has passed.
    if done.returncode != 0 or started == 0:
        tally["failed"] = max(1, tally["failed"])
    if tally["failed"]:
        print(f"{program} exited with status {done.returncode}\n{done.stdout}{done.stderr}")
    return tally


def run_unit_tests(build: Build) -> Tally:
    programs = sorted((build.folder / "unit").glob("*_test"))
    tally = sum((run_unit_program(build, program) for program in programs), Tally())
    if not programs:
        print(f"There is no unit test in {build.folder / 'unit'}")
        tally["failed"] += 1
    print(summary(tally))
    return tally


def run_end_to_end_tests(build: Build, label: str, options: list[str]) -> Tally:
    report = RESULTS / f"{label}.xml"
    report.unlink(missing_ok=True)
    command = [*launcher(build), sys.executable, "-m", "pytest", "-q", "--numprocesses=4"]
    command += [f"--binary={build.folder / 'tailrace'}", f"--junitxml={report}"]
    status = subprocess.call([*command, "-m", build.markers, *options], cwd=ROOT)

    # A test that fails and then errs in its teardown is listed twice.
    details: dict[object, set[str]] = {}
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else []:
        name = (case.get("classname"), case.get("name"))
        details.setdefault(name, set()).update(child.tag for child in case)
    tally = Tally(
        "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"
        for tags in details.values()
    )
    if status != 0:
        tally["failed"] = max(1, tally["failed"])
    return tally


def summary(tally: Tally) -> str:
    skipped = f", {tally['skipped']} skipped" if tally["skipped"] else ""
    return f"{tally['passed']} passed, {tally['failed']} failed{skipped}"


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def has_units(build: Build, options: argparse.Namespace) -> bool:
    """Linking the unit tests with optimisation takes minutes."""
    return build is not OPTIMISED or options.full or options.every_server


def build_command(build: Build, options: argparse.Namespace) -> list[str]:
    targets = [] if has_units(build, options) else ["tailrace"]
    return [str(ROOT / "tools" / "build.sh"), build.name, *targets]


@contextmanager
def building_ahead(builds: list[Build], options: argparse.Namespace) -> Iterator[None]:
    """Builds while the tests of the block wait. An error shows when the build is run again."""
    commands = "; ".join(shlex.join(build_command(build, options)) for build in builds)
    quiet = subprocess.DEVNULL
    with subprocess.Popen(["nice", "-n", "19", "sh", "-c", commands], stdout=quiet, stderr=quiet):
        yield


def run_build(build: Build, turn: int, options: argparse.Namespace) -> Tally:
    tally = Tally()
    if has_units(build, options):
        heading(f"{build.name}: unit tests")
        tally += run_unit_tests(build)
    heading(f"{build.name}: end-to-end tests")
    if build is OPTIMISED and not options.full:  # the sanitizers' build runs all the others
        build = replace(build, markers="unsanitized")
    turns = [] if options.every_server else [f"--turn={turn}"]
    return tally + run_end_to_end_tests(build, build.name, ["--full"] if options.full else turns)


def run_all(options: argparse.Namespace) -> Tally:
    total = Tally()
    for place, build in enumerate(BUILDS):
        heading(f"{build.name}: build")
        if subprocess.call(build_command(build, options)) != 0:
            return total + Tally(failed=1)
        with building_ahead(BUILDS[1:], options) if place == 0 else nullcontext():
            total += run_build(build, options.turn + place, options)
    every_test = replace(OPTIMISED, markers="")
    for version in options.postgres:
        heading(f"PostgreSQL {version}: end-to-end tests")
        total += run_end_to_end_tests(every_test, f"postgres-{version}", [f"--postgres={version}"])
    for version in options.mysql:
        heading(f"MySQL {version}: end-to-end tests")
        chosen = [f"--mysql={version}", "tests/e2e/mysql"]
        total += run_end_to_end_tests(every_test, f"mysql-{version}", chosen)
    return total


def run_soak(options: list[str]) -> Tally:
    """The three daemons run optimised, since a sanitizer's own memory would hide a leak."""
    total = Tally()
    for build, marker in ((OPTIMISED, "endurance"), (ASAN, "soak")):
        heading(f"{build.name}: {marker}")
        if subprocess.call([ROOT / "tools" / "build.sh", build.name, "tailrace"]) != 0:
            return total + Tally(failed=1)
        length = ["--minutes=30", "--kills=500", "-rP"]
        total += run_end_to_end_tests(replace(build, markers=marker), marker, length + options)
    return total


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="use full sizes")
    parser.add_argument("--turn", type=int, default=0, help="which server each case runs on")
    parser.add_argument("--every-server", action="store_true", help="run each case on all of them")
    parser.add_argument("--postgres", nargs="+", default=[], help="further server versions")
    parser.add_argument("--mysql", nargs="+", default=[], help="further versions of MySQL")
    parser.add_argument(
        "--soak", nargs=argparse.REMAINDER, help="run only the soak, with these options for pytest"
    )
    options = parser.parse_args()

    try:
        for version in options.postgres:
            fetched_server("postgres", version)
        for version in options.mysql:
            fetched_server("mysql", version)
        if shutil.which("micromamba"):  # without it, the tests that need these skip
            fetched_server("mysql", DEFAULT_MYSQL_VERSION)
            for name in ("seaweedfs", "pyiceberg", "bigquery-api", "bigquery-client"):
                fetched_server(name)
        fetched_server("clickhouse")
    except subprocess.CalledProcessError:
        return 1  # the script has said why

    RESULTS.mkdir(parents=True, exist_ok=True)
    if options.soak is None:
        total = run_all(options)
    else:
        total = run_soak(options.soak)
    if os.environ.get("CI") == "true":
        total["failed"] += total.pop("skipped", 0)
    (RESULTS / "totals").write_text(f"{total['passed']} {total['failed']}\n")
    print(f"\n{summary(total)}")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
