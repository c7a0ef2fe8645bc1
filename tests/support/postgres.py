"""A throwaway PostgreSQL server and the databases in it."""

import hashlib
import hmac
import itertools
import os
import pwd
import re
import shutil
import signal
import subprocess
from base64 import b64encode
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Iterator
from urllib.parse import quote

import psycopg2
from psycopg2.extensions import connection as Connection, cursor as Cursor

from support.paths import fetched_server
from support.server import HOST, Server, new_password
from support.waiting import wait_until

# The settings under which a value's text form is defined.
OUTPUT_SETTINGS = (
    "-c DateStyle=ISO -c IntervalStyle=postgres -c TimeZone=UTC -c extra_float_digits=3"
    " -c bytea_output=hex -c lc_monetary=C -c client_encoding=UTF8"
)

# Tests crash processes, never the machine, so they can do without fsync.
TEST_SETTINGS = {"fsync": "off", "full_page_writes": "off", "deadlock_timeout": "50ms"}

_SLOTS = "FROM pg_replication_slots WHERE database = %s"

_serial = itertools.count(1)
_shared: ContextVar[dict[str, Connection]] = ContextVar("connections by address")


@contextmanager
def shared_sessions() -> Iterator[None]:
    """Within the block, this thread connects to each database once. Connecting costs the most."""
    connections: dict[str, Connection] = {}
    before = _shared.set(connections)
    try:
        yield
    finally:
        _shared.reset(before)
        for connection in connections.values():
            connection.close()


def quote_name(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def find_programs(version: str | None = None) -> Path:
    """The folder of conda-forge's build of a version, or else of Debian's newest."""
    if version:
        return fetched_server("postgres", version)
    installed = [path.parent for path in Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    if not installed:
        raise RuntimeError("PostgreSQL is not installed: run tools/install-packages.sh test")
    return max(installed, key=lambda folder: float(folder.parent.name))


def major_version(programs: Path) -> int:
    banner = subprocess.check_output([programs / "postgres", "--version"], text=True)
    return int(re.findall(r"\d+", banner)[0])


def _quick_verifier(password: str) -> str:
    """SCRAM with one round. The tests connect so often that the usual 4,096 slow them down."""
    salt = os.urandom(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    stored = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    parts = (salt, stored, hmac.digest(salted, b"Server Key", "sha256"))
    return "SCRAM-SHA-256$1:{}${}:{}".format(*(b64encode(part).decode() for part in parts))


def _copy_folder(old: Path, new: Path) -> None:
    """Keeps the owner, which shutil does not."""
    subprocess.run(["cp", "--archive", old, new], check=True)


class PostgresServer(Server):
    stop_signal = signal.SIGINT
    crash_signal = signal.SIGQUIT

    def __init__(self, programs: Path, **settings: str) -> None:
        super().__init__()
        self.programs = programs
        self.admin = Database(self, "postgres", "postgres", self.password, self.port)
        self._settings = {
            "listen_addresses": HOST,
            "port": str(self.port),
            "unix_socket_directories": "",
            "wal_level": "logical",
            "TimeZone": "UTC",
            **settings,
        }
        # PostgreSQL refuses to run as root.
        self._account = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

    def _launcher(self, program: str) -> list[str]:
        command = ["setpriv", "--pdeathsig=QUIT"]
        if self._account:
            uid, gid = self._account.pw_uid, self._account.pw_gid
            command += [f"--reuid={uid}", f"--regid={gid}", "--clear-groups"]
        return [*command, str(self.programs / program), "-D", str(self.folder / "data")]

    def _initialise(self) -> None:
        password_file = self.folder / "password"
        is_for_tests = TEST_SETTINGS.items() <= self._settings.items()
        password_file.write_text(_quick_verifier(self.password) if is_for_tests else self.password)
        if self._account:
            for path in (self.folder, password_file):
                os.chown(path, self._account.pw_uid, self._account.pw_gid)
        options = "--username=postgres --auth=scram-sha-256 --encoding=UTF8 --locale=C --no-sync"
        command = [*self._launcher("initdb"), *options.split(), f"--pwfile={password_file}"]
        subprocess.run(command, cwd=self.folder, stdout=subprocess.DEVNULL, check=True)

    def _command(self) -> list[str]:
        return self._launcher("postgres") + [f"--{k}={v}" for k, v in self._settings.items()]

    def _answers(self) -> bool:
        try:
            self.admin.execute("SELECT")
        except psycopg2.OperationalError:
            return False
        return True

    def back_up(self) -> None:
        """Stops for long enough to copy every file, those of the replication slots included."""
        with self.down():
            _copy_folder(self.folder / "data", self.folder / "backup")

    def restore(self) -> None:
        with self.down(crash=True):
            shutil.rmtree(self.folder / "data")
            _copy_folder(self.folder / "backup", self.folder / "data")

    @contextmanager
    def configured(self, name: str, value: str) -> Iterator[None]:
        """Changes a setting for the length of a block. Give the value as SHOW prints it."""

        def change(statement: str, shown: str) -> None:
            self.admin.execute(statement, "SELECT pg_reload_conf()")
            wait_until(lambda: self.admin.column(f"SHOW {name}") == [shown], f"{name} to change")

        before = self.admin.value(f"SHOW {name}")
        change(f"ALTER SYSTEM SET {name} = '{value}'", value)
        try:
            yield
        finally:
            change(f"ALTER SYSTEM RESET {name}", before)

    @contextmanager
    def database(self, name: str | None = None, options: str = "") -> Iterator["Database"]:
        """An empty database, dropped afterwards along with its replication slots."""
        database = replace(self.admin, name=name or f"db{next(_serial)}")
        self.admin.execute(f"CREATE DATABASE {quote_name(database.name)} {options}")
        try:
            yield database
        finally:
            with shared_sessions():
                database.release_slots()
                self.admin.execute(f"DROP DATABASE {quote_name(database.name)} WITH (FORCE)")


class Standby(PostgresServer):
    """Follows a primary from a copy of its files, so it starts with the same slots."""

    def __init__(self, primary: PostgresServer) -> None:
        login = f"user=postgres password={primary.password} dbname=postgres"
        super().__init__(
            primary.programs,
            **TEST_SETTINGS,
            primary_conninfo=f"host={HOST} port={primary.port} {login}",
            primary_slot_name="standby",
            hot_standby_feedback="on",
        )
        self.password = primary.password
        self.admin = replace(self.admin, password=primary.password)
        self._primary = primary

    def _initialise(self) -> None:
        if self._account:
            os.chown(self.folder, self._account.pw_uid, self._account.pw_gid)
        with self._primary.down():
            _copy_folder(self._primary.folder / "data", self.folder / "data")
        self._primary.admin.execute("SELECT pg_create_physical_replication_slot('standby', true)")
        (self.folder / "data" / "standby.signal").touch()

    def catch_up(self) -> None:
        head = self._primary.admin.value("SELECT pg_current_wal_flush_lsn()")
        replayed = "SELECT WHERE pg_last_wal_replay_lsn() >= %s"
        wait_until(lambda: self.admin.query(replayed, head), "the standby to catch up")

    def promote(self) -> None:
        if not self.admin.value("SELECT pg_promote()"):
            raise RuntimeError("the standby was not promoted")


@dataclass(frozen=True)
class Database:
    """One database as one role sees it. Each call connects afresh, so restarts do no harm."""

    server: PostgresServer
    name: str
    user: str
    password: str
    port: int

    @property
    def address(self) -> str:
        login = f"{self.user}:{quote(self.password, safe='')}"
        return f"postgres://{login}@{HOST}:{self.port}/{quote(self.name, safe='')}"

    @contextmanager
    def session(self) -> Iterator[Cursor]:
        """A connection on which each statement commits, unless the caller sends BEGIN."""
        shared = _shared.get(None)
        connection = shared.get(self.address) if shared else None
        if connection is None:
            connection = psycopg2.connect(self.address, options=OUTPUT_SETTINGS)
            connection.autocommit = True
        if shared is None:
            with closing(connection):
                yield connection.cursor()
        else:
            shared[self.address] = connection
            yield connection.cursor()

    def execute(self, *transactions: str) -> None:
        """Runs each argument, which may hold several statements, as a transaction of its own."""
        with self.session() as cursor:
            for sql in transactions:
                cursor.execute(sql)

    def query(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self.session() as cursor:
            cursor.execute(sql, parameters or None)
            return cursor.fetchall()

    def column(self, sql: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self.query(sql, *parameters)]

    def value(self, sql: str, *parameters: object) -> Any:
        (only,) = self.column(sql, *parameters)
        return only

    def new_role(self, attributes: str = "", password: str | None = None) -> "Database":
        """This database as seen by a new role that is no superuser."""
        role = replace(self, user=f"role{next(_serial)}", password=password or new_password())
        with self.session() as cursor:
            sql = f"CREATE ROLE {role.user} LOGIN {attributes} PASSWORD %s"
            cursor.execute(sql, [role.password])
        return role

    def slots(self) -> list[str]:
        return self.column(
            "SELECT slot_name FROM pg_replication_slots"
            " WHERE database = current_database() AND NOT temporary ORDER BY 1"
        )

    def publications(self) -> list[str]:
        return self.column("SELECT pubname FROM pg_publication ORDER BY 1")

    def release_slots(self) -> None:
        end = f"SELECT pg_terminate_backend(active_pid) {_SLOTS} AND active"
        wait_until(lambda: not self.server.admin.query(end, self.name), "the slots to be released")

    def drop_slots(self) -> None:
        self.release_slots()
        self.query(f"SELECT pg_drop_replication_slot(slot_name) {_SLOTS}", self.name)
