"""Runs the benchmark, and prints Markdown tables. Exits 1 if a target is missed."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median, quantiles

from bench import blueprints, buckets, csv_import, lua_step, memory, mysql, speed, workload
from bench import bigquery, console, iceberg, lag, scale, workspaces
from bench.rig import Rig, start_rig
from support.memory import LIMIT_MIB
from support.mysql import MARIADB
from support.paths import DEFAULT_BINARY

Row = tuple[list[str], bool | None]  # the cells, and whether the target is met, if there is one

PAIRED = speed.CASES | blueprints.CASES | buckets.CASES | csv_import.CASES | lua_step.CASES
PAIRED |= mysql.CASES | workspaces.CASES | iceberg.CASES | console.CASES | scale.CASES
# The source of each memory case, how it is measured, and its limit.
PEAKS = {
    "memory": ("PostgreSQL", memory.peak_mib, memory.LIMIT_MIB),
    "mysql-memory": ("MariaDB", mysql.peak_mib, LIMIT_MIB),
}
VERDICTS = {True: "yes", False: "**no**", None: "–"}


def parse_options() -> argparse.Namespace:
    cases = [*PAIRED, *PEAKS, "csv-memory", "nest-memory", "latency", "idle", "lag", "cpu"]
    cases += ["iceberg-footprint", "bigquery"]
    # Their peer and their stand-in's document come from conda-forge.
    usual = [c for c in cases if shutil.which("micromamba") or not re.search("iceberg|bigquery", c)]
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="rows to copy")
    parser.add_argument("--repeats", type=int, default=3, help="pairs of runs per case")
    parser.add_argument("--cases", nargs="+", choices=cases, default=usual)
    parser.add_argument("--memory-rows", nargs="+", type=int, default=[500_000, 5_000_000])
    parser.add_argument("--commits", type=int, default=500, help="for the latency, per repeat")
    parser.add_argument("--idle-blueprints", type=int, default=1000)
    parser.add_argument("--idle-seconds", type=float, default=60)
    parser.add_argument("--binary", type=Path, default=DEFAULT_BINARY)
    options = parser.parse_args()
    if options.rows < 10 or options.repeats < 1:
        parser.error("--rows must be at least 10, and --repeats at least 1")
    if options.commits < 2 or options.idle_blueprints < 1 or options.idle_seconds <= 0:
        parser.error("--commits must be at least 2, and the --idle options above 0")
    return options


def speed_row(rig: Rig, case: speed.Case, rows: int, repeats: int) -> Row:
    pairs = []
    for repeat in range(repeats):
        ours, peer = speed.run_pair(rig, case, rows, ours_first=repeat % 2 == 0)
        print(f"{case.work}: ours {ours:.2f} s, peer {peer:.2f} s", file=sys.stderr)
        pairs.append((ours, peer))
    ratios = [peer / ours for ours, peer in pairs]
    cells = [case.work, case.peer, *(f"{median(side):.2f}" for side in zip(*pairs))]
    cells += [f"{median(ratios):.2f}×", f"{min(ratios):.2f}–{max(ratios):.2f}"]
    if case.target is None:
        return [*cells, "none"], None
    return [*cells, f"{case.target}×"], median(ratios) >= case.target


def latency_row(rig: Rig, commits: int, repeats: int) -> Row:
    ours: list[float] = []
    peer: list[float] = []
    sides = [(ours, blueprints.our_latencies), (peer, blueprints.peer_latencies)]
    for _ in range(repeats):
        for found, measure in sides:
            found += measure(rig, commits)
        sides.reverse()
    ratio = median(ours) / median(peer)
    cells = [
        f"{seconds * 1000:.2f}"
        for side in (ours, peer)
        for seconds in (median(side), quantiles(side, n=100, method="inclusive")[-1])
    ]
    target = blueprints.LATENCY_TARGET
    return [*cells, f"{ratio:.1f}×", f"under {target}×"], ratio < target


def lag_rows(rig: Rig, commits: int, repeats: int) -> list[Row]:
    runs = []
    for repeat in range(repeats):
        order = [lag.our_latencies, lag.peer_latencies][:: -1 if repeat % 2 else 1]
        found = {measure: measure(rig, commits) for measure in order}
        sides = (found[lag.our_latencies], found[lag.peer_latencies])
        runs.append([quantiles(side, n=100, method="inclusive") for side in sides])
    rows: list[Row] = []
    for name, place in (("Median", 49), ("p99", 98)):
        ratio = median(ours[place] / peer[place] for ours, peer in runs)
        cells = [f"{median(run[side][place] for run in runs) * 1000:.2f}" for side in (0, 1)]
        target = lag.LATENCY_TARGET
        rows.append(([name, *cells, f"{ratio:.1f}×", f"within {target}×"], ratio <= target))
    return rows


def cpu_row(rig: Rig, rows: int, repeats: int) -> Row:
    pairs = [lag.cpu_seconds(rig, rows) for _ in range(repeats)]
    ratio = median(ours / max(theirs, 0.01) for ours, theirs in pairs)
    cells = [f"{median(side):.2f}" for side in zip(*pairs)]
    return [*cells, f"{ratio:.2f}×", f"under {lag.CPU_TARGET}×"], ratio < lag.CPU_TARGET


def idle_row(rig: Rig, store: str, count: int, seconds: float) -> Row:
    use = blueprints.idle_use(rig, blueprints.STORES[store], count, seconds)
    cells = [store, f"{use.mib:.1f}", f"{use.percent:.2f}", f"{use.server_percent:.2f}"]
    return [*cells, str(use.connections)], (
        use.mib < blueprints.IDLE_MIB
        and use.percent < blueprints.IDLE_PERCENT
        and use.connections < blueprints.IDLE_CONNECTIONS
    )


def memory_row(rig: Rig, case: str, destination: str, sizes: list[int]) -> Row:
    _, peak_mib, limit = PEAKS[case]
    peaks = []
    for rows in sizes:
        peaks.append(peak_mib(rig, destination, rows))
        print(f"{rows:,} rows to {destination}: {peaks[-1]:.1f} MiB", file=sys.stderr)
    cells = [destination, *(f"{peak:.1f}" for peak in peaks), str(limit)]
    return cells, max(peaks) < limit


def csv_memory_row(rig: Rig, sizes: list[int]) -> Row:
    small, large = (csv_import.peak_mib(rig, rows) for rows in sizes)
    limit = small * csv_import.GROWTH_LIMIT
    return [f"{mib:.1f}" for mib in (small, large, limit)], large < limit


def nest_memory_row(rig: Rig, store: str, sizes: list[int]) -> Row:
    peaks = [workspaces.nest_peak_mib(rig, store, lines) for lines in sizes]
    limit = workspaces.NEST_LIMIT_MIB
    cells = [workspaces.STORES[store], *(f"{peak:.1f}" for peak in peaks), str(limit)]
    return cells, max(peaks) < limit


def footprint_row(rig: Rig, rows: int) -> Row:
    ratio, *peaks = iceberg.footprint(rig, rows)
    cells = [f"{rows:,}", f"{ratio:.2f}×", *(f"{peak:.1f}" for peak in peaks)]
    return cells, ratio <= iceberg.SIZE_LIMIT and max(peaks) < iceberg.LIMIT_MIB


def bigquery_rows(rig: Rig, rows: int) -> list[Row]:
    return [
        ([work, f"{cost.seconds:.2f}", f"{cost.sent_bytes:.0f}", f"{cost.peak_mib:.1f}"], None)
        for work, cost in zip(("Copy", "Backlog"), bigquery.costs(rig, rows))
    ]


def print_table(caption: str, header: list[str], rows: list[Row]) -> None:
    print(f"\n{caption}\n\n| {' | '.join(header)} | Met |\n{'|---' * (len(header) + 1)}|")
    for cells, met in rows:
        print(f"| {' | '.join(cells)} | {VERDICTS[met]} |", flush=True)


def describe_machine(rig: Rig) -> str:
    postgres = rig.source_server.admin.value("SHOW server_version").split()[0]
    clickhouse = rig.clickhouse_server.execute("SELECT version()").decode().strip()
    cores = len(os.sched_getaffinity(0))
    mariadb = subprocess.check_output([MARIADB, "--version"], text=True).split()[2].split("-")[0]
    servers = f"PostgreSQL {postgres}, MariaDB {mariadb}, ClickHouse {clickhouse}"
    return f"{servers}, all on {cores} cores, fsync on."


def main() -> int:
    options = parse_options()
    if not workload.SCRIPT.exists():
        sys.exit("error: the workload, ../shared/bench/workload.sql, is not beside this clone")

    results: list[Row] = []
    with start_rig(options.binary) as rig:
        print(describe_machine(rig), flush=True)
        if cases := [PAIRED[name] for name in options.cases if name in PAIRED]:
            results += [speed_row(rig, case, options.rows, options.repeats) for case in cases]
            print_table(
                f"{options.rows:,} rows; backlogs of {options.rows // 10:,} transactions of 3"
                f" changes; {options.rows // 100:,} single-row transactions."
                f" Medians of {options.repeats} paired runs, each checked for equality.",
                ["Work", "Peer", "Ours, s", "Peer, s", "Our speed", "Range", "Target"],
                results,
            )
        for case in (name for name in PEAKS if name in options.cases):
            peaks = [memory_row(rig, case, to, options.memory_rows) for to in memory.DESTINATIONS]
            print_table(
                f"Peak resident memory for one transaction of {PEAKS[case][0]}, in MiB.",
                ["Destination", *(f"{rows:,} rows" for rows in options.memory_rows), "Limit"],
                peaks,
            )
            results += peaks
        if "csv-memory" in options.cases:
            sizes = [options.rows, options.rows * csv_import.GROWTH]
            results.append(csv_memory_row(rig, sizes))
            print_table(
                "Peak resident memory of `import` into PostgreSQL, in MiB.",
                [*(f"{rows:,} rows" for rows in sizes), "Limit"],
                results[-1:],
            )
        if "nest-memory" in options.cases:
            peaks = [nest_memory_row(rig, each, options.memory_rows) for each in workspaces.STORES]
            print_table(
                "Peak resident memory of `nest`, in MiB.",
                ["Store", *(f"{rows:,} lines" for rows in options.memory_rows), "Limit"],
                peaks,
            )
            results += peaks
        if "iceberg-footprint" in options.cases:
            prints = [footprint_row(rig, rows) for rows in options.memory_rows]
            print_table(
                f"Iceberg. The limits are {iceberg.SIZE_LIMIT}× the peer's files,"
                f" and {iceberg.LIMIT_MIB} MiB.",
                ["Rows", "Our files' size", "Copy's peak MiB", "Backlog's peak MiB"],
                prints,
            )
            results += prints
        if "bigquery" in options.cases:
            print_table(
                "To the stand-in for BigQuery.",
                ["Work", "Our CPU s per million rows", "Bytes sent per row", "Peak MiB"],
                bigquery_rows(rig, options.rows),
            )
        if "latency" in options.cases:
            results.append(latency_row(rig, options.commits, options.repeats))
            print_table(
                "From a commit to its row in `sensor-mirror`'s sink, or in a built-in"
                f" subscription's table, in ms; {options.commits:,} commits a repeat.",
                ["Our median", "Our p99", "Peer's median", "Peer's p99", "Medians", "Target"],
                results[-1:],
            )
        if "lag" in options.cases:
            results += lag_rows(rig, options.commits * 5, options.repeats)
            print_table(
                f"From an insert to its row in a mirror, at {lag.RATE} a second, in ms.",
                ["", "Ours", "Built-in subscription", "Ratio", "Target"],
                results[-2:],
            )
        if "cpu" in options.cases:
            results.append(cpu_row(rig, options.rows, options.repeats))
            print_table(
                "CPU time for a backlog to ClickHouse, in seconds.",
                ["Ours", "The source's", "Ratio", "Target"],
                results[-1:],
            )
        if "idle" in options.cases:
            count, seconds = options.idle_blueprints, options.idle_seconds
            uses = [idle_row(rig, store, count, seconds) for store in blueprints.STORES]
            print_table(
                f"A daemon with {count:,} idle blueprints, over {seconds:g} s. The limits are"
                f" {blueprints.IDLE_MIB} MiB, {blueprints.IDLE_PERCENT}% of a core for the daemon"
                f" and {blueprints.IDLE_CONNECTIONS} connections.",
                ["Store", "Peak MiB", "Daemon, % of a core", "Server, % of a core", "Connections"],
                uses,
            )
            results += uses
    return 1 if any(met is False for _, met in results) else 0


if __name__ == "__main__":
    sys.exit(main())
