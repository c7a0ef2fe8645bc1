"""Mirrors a busy throwaway PostgreSQL into SQLite, kills the mirror midway, and compares both."""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from support import oracle
from support.background import repeating
from support.destinations.sqlite import SqliteDestination
from support.paths import DEFAULT_BINARY
from support.postgres import TEST_SETTINGS, Database, PostgresServer, find_programs
from support.showing import Shell, say
from support.tables import table_names
from support.waiting import wait_until

STREAMING_SECONDS = 4


def wait_for_newest_order(
    process: subprocess.Popen[bytes], shop: Database, mirror: SqliteDestination
) -> None:
    newest = shop.value("SELECT max(id) FROM orders")

    def arrived() -> bool:
        if process.poll() is not None:
            sys.exit(f"The demo failed: tailrace exited with status {process.returncode}.")
        found = f"SELECT 1 FROM orders WHERE id >= {newest} LIMIT 1"
        return mirror.has("orders") and bool(mirror.query(found))

    wait_until(arrived, "the mirror to catch up", interval=0.1)


def replicate_under_load(shell: Shell, shop: Database, mirror: SqliteDestination) -> None:
    address = shop.address.replace(f":{shop.password}", "")
    replicate = ["replicate", address, f"sqlite:{mirror.path.name}", "--name", "shop"]

    with shop.session() as till, repeating(lambda: till.execute("CALL trade()"), pause=0.003):
        say("2. With orders pouring in, one command copies the tables and follows their changes.")
        with shell.started(*replicate) as process:
            wait_for_newest_order(process, shop, mirror)
            time.sleep(STREAMING_SECONDS)

        say("3. That was kill -9. The shop trades on, and the same command resumes.")
        with shell.started(*replicate) as process:
            wait_for_newest_order(process, shop, mirror)
            time.sleep(STREAMING_SECONDS)
            process.send_signal(signal.SIGINT)
            process.wait()

    say("4. The shop closes. --once delivers what is left and exits.")
    shell.run(*replicate, "--once")
    shell.run("status", "shop")


def compare(shop: Database, mirror: SqliteDestination) -> bool:
    say("5. Comparing every value, with code that shares nothing with tailrace.")
    print(f"{'table':<12}{'PostgreSQL':>12}{'SQLite':>12}")
    agree = True
    for _, name in table_names(shop):
        count = f"SELECT count(*) FROM {name}"
        differences = oracle.differences(shop, mirror, name)
        verdict = "\n".join(differences) or "identical"
        print(f"{name:<12}{shop.value(count):>12,}{mirror.query(count)[0][0]:>12,}   {verdict}")
        agree = agree and not differences
    return agree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=DEFAULT_BINARY)
    binary = parser.parse_args().binary

    with ExitStack() as stack:
        say("1. Starting a throwaway PostgreSQL, and stocking a shop in it.")
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tailrace-demo-")))
        server = stack.enter_context(PostgresServer(find_programs(), **TEST_SETTINGS))
        shop = stack.enter_context(server.database("shop"))
        shop.execute(Path(__file__).with_suffix(".sql").read_text())
        shell, mirror = Shell(binary, folder, shop.password), SqliteDestination(folder / "shop.db")

        replicate_under_load(shell, shop, mirror)
        agree = compare(shop, mirror)

        say("6. Cleaning up: delete drops the replication slot and the publication.")
        shell.run("delete", "shop", "--yes")

    say("Both databases agree." if agree else "The demo failed: the databases differ.")
    return 0 if agree else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
