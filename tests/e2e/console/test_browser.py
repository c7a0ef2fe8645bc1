"""The console in Chromium. Screenshots of every page are left in build/screenshots."""

import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

from console.kit import READINGS, on_sqlite
from support import oracle
from support.api import PASSWORD
from support.background import repeating
from support.paths import ROOT
from support.waiting import wait_until

MARKUP = "<img src=x onerror=alert(1)>"


@on_sqlite
@pytest.mark.timeout(600)
def test_from_the_first_link_to_a_pipeline_and_an_incident(daemon, db, program, source, postgres):
    subprocess.run([ROOT / "tools" / "install-node-tools.sh"], check=True)
    source.execute(
        "CREATE TABLE items (id integer PRIMARY KEY, name text, big bigint);"
        f"INSERT INTO items VALUES (1, 'one', 9007199254740993), (2, '{MARKUP}', 2),"
        " (3, 'three', 3);"
        "CREATE TABLE ticks (id serial PRIMARY KEY); CREATE TABLE unwanted (id integer PRIMARY KEY)"
    )
    postgres.database.execute(
        "CREATE TABLE items (id integer PRIMARY KEY CHECK (id <> 2), name text, big bigint);"
        "INSERT INTO items VALUES (9, 'stale', 9)"
    )
    db.execute(READINGS)
    program.run("connection", "add", "warehouse", postgres.database.address)
    folder, settings = ROOT / "build" / "screenshots", program.home / "journey.json"
    folder.mkdir(exist_ok=True)
    given = {"chromium": shutil.which("chromium"), "link": daemon.first_link, "folder": str(folder)}
    given |= {"source": source.address.replace(f":{source.password}", ""), "markup": MARKUP}
    settings.write_text(
        json.dumps(given | {"password": PASSWORD, "sourcePassword": source.password})
    )

    with repeating(lambda: source.execute("INSERT INTO ticks DEFAULT VALUES"), pause=0.2):
        subprocess.run(["node", Path(__file__).with_name("journey.js"), settings], check=True)
    daemon.run.wait_for(lambda: not oracle.differences(source, postgres, "ticks"), "the mirror")
    assert postgres.database.column("SELECT id FROM items ORDER BY id") == [1, 3]
    assert postgres.database.value("SELECT to_regclass('unwanted')") is None


@pytest.mark.unsanitized
def test_the_playground_runs_until_it_is_stopped(request, tmp_path):
    log = tmp_path / "log"
    command = [sys.executable, ROOT / "tools" / "playground.py", "--listen", "127.0.0.1:0"]
    command += ["--binary", request.config.getoption("binary")]
    env = {"PYTHONPATH": str(ROOT / "tests"), "PATH": "/usr/bin:/bin"}
    with log.open("w") as out, subprocess.Popen(command, env=env, stdout=out, stderr=out) as run:
        try:
            link = wait_until(
                lambda: re.search(r"open (http\S+)/#/welcome/", log.read_text()), "a link"
            )
            streaming = 'tailrace_pipelines{state="streaming"} 4'
            wait_until(
                lambda: streaming in urlopen(f"{link[1]}/metrics").read().decode(),
                "all four pipelines to stream",
                interval=0.3,
            )
        finally:
            run.send_signal(signal.SIGTERM)
    assert run.returncode == 0 and "error" not in log.read_text()
