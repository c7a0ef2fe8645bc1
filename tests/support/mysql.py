"""A throwaway MySQL or MariaDB server and the databases in it."""

import fcntl
import hashlib
import itertools
import os
import re
import shutil
import signal
import subprocess
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Iterator
from urllib.parse import quote

import pymysql
from pymysql.constants import CLIENT
from pymysql.cursors import Cursor

from support.paths import ROOT, fetched_server
from support.server import HOST, Server, new_password
from support.waiting import wait_until

MARIADB = Path("/usr/sbin/mariadbd")
DEFAULT_MYSQL_VERSION = "8.4"

# Tests crash processes, never the machine, so they can do without fsync.
TEST_SETTINGS = {
    "sync_binlog": "0",
    "innodb_flush_log_at_trx_commit": "2",
    "innodb_flush_method": "nosync",
    "innodb_doublewrite": "0",
    "innodb_buffer_pool_size": "64M",
}

_SETTINGS = {
    "server_id": "1",
    "log_bin": "binlog",
    "binlog_row_metadata": "FULL",
    "character_set_server": "utf8mb4",
    "default_time_zone": "+05:30",  # so that a reader which trusts it is found out
    "max_allowed_packet": "1G",
    "performance_schema": "OFF",
    "skip_name_resolve": "ON",
    "innodb_use_native_aio": "OFF",
}
_MARIADB_SETTINGS = {"binlog_format": "ROW", "gtid_strict_mode": "ON"}
_MYSQL_SETTINGS = {"gtid_mode": "ON", "enforce_gtid_consistency": "ON", "mysqlx": "OFF"}

_SMALL_MARIADB_LOG = {"innodb_log_file_size": "16M"}

_serial = itertools.count(1)


def run_script(cursor: Cursor, sql: str) -> None:
    """Reads every result, since a later statement's error comes with its own."""
    cursor.execute(sql)
    while cursor.nextset():
        pass


def quote_name(*parts: str) -> str:
    return ".".join("`" + part.replace("`", "``") + "`" for part in parts)


def find_mysql(version: str = DEFAULT_MYSQL_VERSION) -> Path:
    """The server of conda-forge's build, which is downloaded on first use."""
    return fetched_server("mysql", version) / "mysqld"


def _options(settings: dict[str, str]) -> list[str]:
    return ["--no-defaults", *(f"--{name}={value}" for name, value in settings.items())]


class MySqlServer(Server):
    """Of either family. A setting given as None is left at the server's own default."""

    stop_signal = signal.SIGTERM
    crash_signal = signal.SIGKILL

    def __init__(self, program: Path, **settings: str | None) -> None:
        super().__init__()
        self.program = program
        self.is_mariadb = program == MARIADB
        self._banner = subprocess.check_output([program, "--no-defaults", "--version"], text=True)
        major, minor = re.findall(r"Ver (\d+)\.(\d+)", self._banner)[0]
        self.version = (int(major), int(minor))
        self.admin = MySqlDatabase(self, "mysql", "admin", self.password, self.port)
        family = _MARIADB_SETTINGS | _SMALL_MARIADB_LOG if self.is_mariadb else _MYSQL_SETTINGS
        self.settings: dict[str, str | None] = {**_SETTINGS, **family}  # read at each start
        self.settings |= settings

    @property
    def data(self) -> Path:
        return self.folder / "data"

    def _make_template(self, folder: Path, settings: dict[str, str]) -> None:
        settings = settings | {"datadir": str(folder), "innodb_flush_method": "nosync"}
        if self.is_mariadb:
            # With --user, this script would change the owner of a folder of the installation.
            command = ["mariadb-install-db", *_options(settings | _SMALL_MARIADB_LOG)]
            command += ["--skip-test-db", "--skip-name-resolve"]
        else:
            small = {"innodb_redo_log_capacity": "8M", "innodb_doublewrite": "0"}
            command = [str(self.program), *_options(settings | small), "--initialize-insecure"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
        (folder / "auto.cnf").unlink(missing_ok=True)  # each copy makes its own server_uuid

    def _template(self) -> Path:
        """A data folder takes seconds to make, so the first is kept among the build's files."""
        folding = self.settings.get("lower_case_table_names")
        settings = {"lower_case_table_names": folding} if folding else {}
        key = hashlib.sha256(f"{self._banner} {settings} {os.geteuid()}".encode()).hexdigest()
        template = ROOT / "build" / "server-templates" / key[:16]
        template.parent.mkdir(parents=True, exist_ok=True)
        with template.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not template.exists():
                self._make_template(self.folder / "template", settings)
                unfinished = template.with_suffix(".new")
                shutil.rmtree(unfinished, ignore_errors=True)
                shutil.move(self.folder / "template", unfinished)
                unfinished.rename(template)
        return template

    def _initialise(self) -> None:
        shutil.copytree(self._template(), self.data)
        (self.folder / "init.sql").write_text(
            "SET sql_log_bin = 0;\n"
            f"CREATE USER IF NOT EXISTS admin IDENTIFIED BY '{self.password}';\n"
            "GRANT ALL ON *.* TO admin WITH GRANT OPTION;\n"
        )

    def _command(self) -> list[str]:
        settings = {name: value for name, value in self.settings.items() if value is not None}
        places = {
            "datadir": str(self.data),
            "tmpdir": str(self.folder),
            "socket": str(self.folder / "socket"),
            "init_file": str(self.folder / "init.sql"),
            "bind_address": HOST,
            "port": str(self.port),
        }
        if os.geteuid() == 0:
            places["user"] = "root"
        return ["setpriv", "--pdeathsig=KILL", str(self.program), *_options(places | settings)]

    def _answers(self) -> bool:
        try:
            self.admin.execute("DO 0")
        except pymysql.OperationalError:
            return False
        return True

    def restart(self, crash: bool = False, **settings: str | None) -> None:
        """The settings stay for later starts too."""
        with self.down(crash):
            self.settings |= settings

    def back_up(self) -> None:
        """Stops for long enough to copy every file, the binlog included."""
        with self.down():
            shutil.copytree(self.data, self.folder / "backup")

    def restore(self) -> None:
        with self.down(crash=True):
            shutil.rmtree(self.data)
            shutil.copytree(self.folder / "backup", self.data)

    @contextmanager
    def configured(self, **settings: object) -> Iterator[None]:
        """Changes global settings for the length of a block. Only new connections see them."""

        def change(values: dict[str, object]) -> None:
            for name, value in values.items():
                self.admin.query(f"SET GLOBAL {name} = %s", value)

        before = {name: self.admin.value(f"SELECT @@global.{name}") for name in reversed(settings)}
        try:
            change(settings)
            yield
        finally:
            change(before)

    def binlogs(self) -> list[str]:
        return self.admin.column("SHOW BINARY LOGS")

    def purge_binlogs(self) -> None:
        """Leaves only a new file. The server keeps any that a reader or its recovery needs."""
        self.admin.execute("FLUSH BINARY LOGS")

        def purged() -> bool:
            self.disconnect("command LIKE %s", "Binlog Dump%")
            self.admin.execute("FLUSH LOCAL ENGINE LOGS")
            self.admin.query("PURGE BINARY LOGS TO %s", self.binlogs()[-1])
            return len(self.binlogs()) == 1

        wait_until(purged, "the binlogs to be purged")

    def disconnect(self, condition: str, *parameters: object) -> None:
        """Ends the connections whose rows in the process list meet a condition."""
        listed = f"SELECT id FROM information_schema.processlist WHERE {condition}"
        for number in self.admin.column(listed, *parameters):
            with suppress(pymysql.OperationalError):  # it has ended by itself
                self.admin.execute(f"KILL {number}")

    @contextmanager
    def database(self, name: str | None = None, options: str = "") -> Iterator["MySqlDatabase"]:
        """An empty database, dropped afterwards."""
        database = replace(self.admin, name=name or f"db{next(_serial)}")
        self.admin.execute(f"CREATE DATABASE {quote_name(database.name)} {options}")
        try:
            yield database
        finally:
            self.disconnect("db = %s", database.name)
            self.admin.execute(
                "SET foreign_key_checks = 0, lock_wait_timeout = 60",
                f"DROP DATABASE IF EXISTS {quote_name(database.name)}",
            )


@dataclass(frozen=True)
class MySqlDatabase:
    """One database as one user sees it. Each call connects afresh, so restarts do no harm."""

    server: MySqlServer
    name: str
    user: str
    password: str
    port: int

    @property
    def is_mariadb(self) -> bool:
        return self.server.is_mariadb

    @property
    def address(self) -> str:
        login = f"{self.user}:{quote(self.password, safe='')}"
        return f"mysql://{login}@{HOST}:{self.port}/{quote(self.name, safe='')}"

    @contextmanager
    def session(self) -> Iterator[Cursor]:
        """A connection in UTC on which each statement commits, unless the caller sends BEGIN."""
        connection = pymysql.connect(
            host=HOST,
            port=self.port,
            user=self.user,
            password=self.password,
            database=self.name,
            charset="utf8mb4",
            autocommit=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
            init_command="SET time_zone = '+00:00'",
            max_allowed_packet=1 << 30,
        )
        with closing(connection):
            yield connection.cursor()

    def execute(self, *scripts: str) -> None:
        """Runs the arguments, which may each hold several statements, in one session."""
        with self.session() as cursor:
            for sql in scripts:
                run_script(cursor, sql)

    def transaction(self, *scripts: str) -> None:
        self.execute("BEGIN", *scripts, "COMMIT")

    def query(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self.session() as cursor:
            cursor.execute(sql, parameters or None)
            return list(cursor.fetchall())

    def column(self, sql: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self.query(sql, *parameters)]

    def value(self, sql: str, *parameters: object) -> Any:
        (only,) = self.column(sql, *parameters)
        return only

    def new_user(
        self, *grants: str, options: str = "", password: str | None = None
    ) -> "MySqlDatabase":
        """This database as seen by a new user with grants such as "SELECT ON db.*"."""
        user = replace(self, user=f"user{next(_serial)}", password=password or new_password())
        with self.server.admin.session() as cursor:
            cursor.execute("SET sql_log_bin = 0")
            cursor.execute(f"CREATE USER {user.user} IDENTIFIED BY %s {options}", [user.password])
            for grant in grants:
                cursor.execute(f"GRANT {grant} TO {user.user}")
        return user

    def new_reader(self, options: str = "", password: str | None = None) -> "MySqlDatabase":
        """A new user with just the grants that docs/mysql.md asks for."""
        on_tables = "SELECT" if self.is_mariadb else "SELECT, LOCK TABLES"
        return self.new_user(
            "REPLICATION SLAVE, REPLICATION CLIENT ON *.*",
            f"{on_tables} ON {quote_name(self.name)}.*",
            options=options,
            password=password,
        )
