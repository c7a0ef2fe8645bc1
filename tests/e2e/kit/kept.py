"""Servers and stores that are packed into one file, and come back at the same addresses.

A store names its sources, their logs and its files, so it can be resumed only beside them.
"""

import fcntl
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from support import mysql, postgres
from support.server import PASSWORD_MARK, Server

FOLDER = Path("/tmp/tailrace-kept-store")
POSTGRES_PORT, MARIADB_PORT, RECEIVER_PORT = 19741, 19742, 19743  # free_port gives none of these
POSTGRES_VERSION = "15"


class _Kept(Server):
    kept_port: int

    def __init__(self):
        super().__init__()
        self.port, self.password = self.kept_port, f"{PASSWORD_MARK}-kept"

    @property
    def kept(self):
        return FOLDER / type(self).__name__

    def keep(self):
        self.stop()
        shutil.move(self.folder / "data", self.kept)


class Postgres(postgres.PostgresServer, _Kept):
    kept_port = POSTGRES_PORT

    def _initialise(self):
        data = self.folder / "data"
        if not self.kept.exists():
            super()._initialise()
            subprocess.run([*self._launcher("pg_resetwal"), "--wal-segsize=1"], check=True)
            return
        shutil.move(self.kept, data)
        if self._account:
            subprocess.run(["chown", "-R", self._account.pw_name, self.folder], check=True)


class MariaDb(mysql.MySqlServer, _Kept):
    kept_port = MARIADB_PORT

    def _initialise(self):
        super()._initialise()
        if self.kept.exists():
            shutil.rmtree(self.data)
            shutil.move(self.kept, self.data)


@contextmanager
def servers(archive=None):
    """Those in the archive, or else new ones. One test at a time has the addresses."""
    lock = os.open(FOLDER.with_suffix(".lock"), os.O_CREAT | os.O_RDONLY, 0o644)
    fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        shutil.rmtree(FOLDER, ignore_errors=True)
        FOLDER.mkdir(mode=0o700)
        if archive:
            subprocess.run(["tar", "-xf", archive, "--no-same-owner", "-C", FOLDER], check=True)
        programs = Path(f"/usr/lib/postgresql/{POSTGRES_VERSION}/bin")
        if not programs.exists():
            programs = postgres.find_programs(POSTGRES_VERSION)
        settings = postgres.TEST_SETTINGS | {"min_wal_size": "2MB", "wal_recycle": "off"}
        settings |= {"max_replication_slots": "40", "max_wal_senders": "40"}
        with Postgres(programs, **settings) as pg:
            with MariaDb(mysql.MARIADB, **mysql.TEST_SETTINGS) as maria:
                yield pg, maria
    finally:
        shutil.rmtree(FOLDER, ignore_errors=True)
        os.close(lock)


def pack(archive, *running):
    for server in running:
        server.keep()
    command = ["tar", "-cf", archive, "--use-compress-program=xz -9", "--owner=0", "--group=0"]
    subprocess.run([*command, "--exclude=logs", "--exclude=ibtmp1", "-C", FOLDER, "."], check=True)
