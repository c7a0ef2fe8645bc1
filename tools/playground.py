"""The demo's shop and some freezers, kept busy under a daemon until Ctrl-C."""

import argparse
import json
import math
import random
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import datetime, timezone
from pathlib import Path

from support.background import repeating
from support.paths import DEFAULT_BINARY, ROOT
from support.postgres import TEST_SETTINGS, Database, PostgresServer, find_programs
from support.showing import Shell, say
from support.sql import SqliteSql

FREEZERS = {"dairy": 0.0, "fish": 2.1, "ice-cream": 4.2}  # where each is in its cycle
FREEZER_TABLES = """
CREATE TABLE freezers (entity TEXT, ts TIMESTAMP, celsius REAL, PRIMARY KEY (entity, ts));
CREATE TABLE freezer_log (
    entity TEXT, ts TIMESTAMP, celsius REAL CHECK (celsius > -273), fahrenheit REAL,
    PRIMARY KEY (entity, ts))
"""
BUCKET = {"cols": {"celsius": {"lo": -24, "hi": -16}}, "open_after": 3, "close_after": 3}


def readings(first_second: int, count: int) -> str:
    """Each freezer warms up every few minutes, and a faulty probe reports nonsense at times."""
    rows = []
    for second in range(first_second, first_second + count):
        when = datetime.fromtimestamp(second, timezone.utc).strftime("%Y-%m-%d %H:%M:%S")
        for name, phase in FREEZERS.items():
            celsius = round(-18 + 4 * math.sin(second / 30 + phase) + random.gauss(0, 0.2), 1)
            rows.append(f"('{name}', '{when}', {celsius})")
        if second % 240 == 0:
            rows.append(f"('spare', '{when}', -999)")
    return f"INSERT OR IGNORE INTO freezers VALUES {', '.join(rows)}"


def publish(shell: Shell, shop: Database, reports: Database) -> None:
    for name, database in (("shop", shop), ("reports", reports)):
        shell.run("connection", "add", name, database.address.replace(f":{shop.password}", ""))
    shell.run("replicate", "shop", "sqlite:shop.db", "--name", "shop", "--once")
    shell.run("formula", "add", "freezers", "fahrenheit", "celsius * 1.8 + 32.0")
    shell.run("bucket", "add", "frozen", "--table", "freezers", "--definition", json.dumps(BUCKET))
    shell.run("publish", str(ROOT / "examples" / "playground"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=DEFAULT_BINARY)
    parser.add_argument("--listen", default="127.0.0.1:7420")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with ExitStack() as stack:
        say("1. Starting a throwaway PostgreSQL, and stocking a shop in it.")
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tailrace-play-")))
        server = stack.enter_context(PostgresServer(find_programs(), **TEST_SETTINGS))
        shop, reports = (stack.enter_context(server.database(name)) for name in ("shop", "reports"))
        shop.execute(Path(__file__).with_name("demo.sql").read_text())
        store = SqliteSql(folder / "tailrace" / "tailrace.db")
        store.execute(FREEZER_TABLES, readings(int(time.time()) - 300, 300))

        say("2. Publishing a mirror, a workspace and a blueprint.")
        shell = Shell(options.binary, folder, shop.password)
        publish(shell, shop, reports)

        say("3. Open the link below. Ctrl-C ends this, and removes all that it made.")
        till = stack.enter_context(shop.session())
        stack.enter_context(repeating(lambda: till.execute("CALL trade()"), pause=0.02))
        stack.enter_context(
            repeating(lambda: store.execute(readings(int(time.time()), 1)), pause=1)
        )
        serve = ["serve", "--listen", options.listen, "--allow-network", "127.0.0.1"]
        status = stack.enter_context(shell.started(*serve)).wait()
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(0)
