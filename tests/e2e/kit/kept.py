"""Servers and stores that are packed into one file, and come back at the same addresses.

A store names its sources, their logs and its files, so it can be resumed only beside them.
"""

import ast
import fcntl
import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicNumbers

from support import clickhouse, mysql, postgres
from support.bigquery.server import serving
from support.receiver import receiving
from support.server import PASSWORD_MARK, Server

FOLDER = Path("/tmp/tailrace-kept-store")
# free_port gives none of these.
POSTGRES_PORT, MARIADB_PORT, RECEIVER_PORT, CLICKHOUSE_PORT, BIGQUERY_PORT = range(19741, 19746)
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

    def take_back(self):
        if self.kept.exists():
            shutil.rmtree(self.folder / "data", ignore_errors=True)
            shutil.move(self.kept, self.folder / "data")


class Postgres(postgres.PostgresServer, _Kept):
    kept_port = POSTGRES_PORT

    def _initialise(self):
        if not self.kept.exists():
            super()._initialise()
            subprocess.run([*self._launcher("pg_resetwal"), "--wal-segsize=1"], check=True)
            return
        self.take_back()
        if self._account:
            subprocess.run(["chown", "-R", self._account.pw_name, self.folder], check=True)


class MariaDb(mysql.MySqlServer, _Kept):
    kept_port = MARIADB_PORT

    def _initialise(self):
        super()._initialise()
        self.take_back()


class ClickHouse(clickhouse.ClickHouseServer, _Kept):
    kept_port = CLICKHOUSE_PORT

    def _initialise(self):
        super()._initialise()
        self.take_back()


def keep_bigquery(stand_in):
    """The stand-in has no files of its own."""
    dataset, account, tables = stand_in.dataset, stand_in.account, []
    for table in dataset.tables.values():
        if table.is_view:
            tables.append((table.resource, []))
        else:
            rows = dataset.engine.execute(f"SELECT * FROM {table.relation.sql_name}")
            tables.append((table.resource | {"schema": {"fields": table.relation.fields}}, rows))
    key = account.public_key.public_numbers()
    (FOLDER / "BigQuery").write_text(repr((account.key_id, key.e, key.n, tables)))


def restore_bigquery(stand_in):
    dataset, account = stand_in.dataset, stand_in.account
    account.key_id, *key, tables = ast.literal_eval((FOLDER / "BigQuery").read_text())
    account.public_key = RSAPublicNumbers(*key).public_key()
    for resource, rows in tables:
        dataset.create(resource)
        if rows:
            table = dataset.find(resource["tableReference"]["tableId"])
            dataset.engine.insert(table.relation, rows)
            table.row_count = table.stored_count = len(rows)


@contextmanager
def servers(archive=None):
    """Those in the archive, or else new ones. One test at a time has the addresses."""
    lock = os.open(FOLDER.with_suffix(".lock"), os.O_CREAT | os.O_RDONLY, 0o644)
    fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        shutil.rmtree(FOLDER, ignore_errors=True)
        FOLDER.mkdir(mode=0o700)
        if archive:
            unpack = ["tar", "-xf", archive, "--no-same-owner", "--warning=no-timestamp"]
            subprocess.run([*unpack, "-C", FOLDER], check=True)
        programs = Path(f"/usr/lib/postgresql/{POSTGRES_VERSION}/bin")
        if not programs.exists():
            programs = postgres.find_programs(POSTGRES_VERSION)
        settings = postgres.TEST_SETTINGS | {"min_wal_size": "2MB", "wal_recycle": "off"}
        settings |= {"max_replication_slots": "40", "max_wal_senders": "40"}
        with ExitStack() as stack:
            running = SimpleNamespace(
                pg=stack.enter_context(Postgres(programs, **settings)),
                maria=stack.enter_context(MariaDb(mysql.MARIADB, **mysql.TEST_SETTINGS)),
                clickhouse=stack.enter_context(ClickHouse()),
                bigquery=stack.enter_context(serving(port=BIGQUERY_PORT)),
                receiver=stack.enter_context(receiving(port=RECEIVER_PORT)),
            )
            if archive:
                restore_bigquery(running.bigquery)
            yield running
            assert running.bigquery.violations == []
    finally:
        shutil.rmtree(FOLDER, ignore_errors=True)
        os.close(lock)


def pack(archive, running):
    for server in (running.pg, running.maria, running.clickhouse):
        server.keep()
    keep_bigquery(running.bigquery)
    command = ["tar", "-cf", archive, "--use-compress-program=xz -9", "--owner=0", "--group=0"]
    subprocess.run([*command, "--exclude=logs", "--exclude=ibtmp1", "-C", FOLDER, "."], check=True)
