"""A throwaway ClickHouse server, reached through its HTTP interface."""

import itertools
import signal
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Iterator
from urllib.parse import urlencode

from support.paths import fetched_server
from support.server import HOST, Server

USER = "tester"
LOADER = "loader"  # may create, read and fill tables, and no more

_CONFIG = """\
<clickhouse>
  <users_config>{path}</users_config>
  <profiles><default>
    <allow_experimental_database_materialized_postgresql>1</allow_experimental_database_materialized_postgresql>
  </default></profiles>
  <quotas><default/></quotas>
  <users>
    <default><no_password/></default>
    <{user}>
      <password>{password}</password>
      <networks><ip>{host}</ip></networks>
    </{user}>
    <{loader}>
      <password>{password}</password>
      <networks><ip>{host}</ip></networks>
      <grants><query>GRANT CREATE TABLE, SELECT, INSERT ON *.*</query></grants>
    </{loader}>
  </users>
</clickhouse>
"""

# clickhouse-local exits when its query ends, so it is given one that never does.
_SERVE = (
    "SYSTEM START LISTEN HTTP;"
    " SELECT sleep(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null"
)

_serial = itertools.count(1)


class ClickHouseError(Exception):
    pass


def quote_name(name: str) -> str:
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


class ClickHouseServer(Server):
    stop_signal = crash_signal = signal.SIGKILL

    def __init__(self) -> None:
        super().__init__()
        # Holds characters that an address must escape.
        self.password += "@/:%"
        self._library = fetched_server("clickhouse")

    def _initialise(self) -> None:
        path = self.folder / "config.xml"
        path.write_text(
            _CONFIG.format(path=path, user=USER, loader=LOADER, password=self.password, host=HOST)
        )

    def _command(self) -> list[str]:
        return [
            "setpriv",
            "--pdeathsig=KILL",
            sys.executable,
            str(Path(__file__).with_name("chdb_main.py")),
            str(self._library),
            f"--config-file={self.folder / 'config.xml'}",
            f"--path={self.folder / 'data'}",
            f"--listen_host={HOST}",
            f"--http_port={self.port}",
            f"--query={_SERVE}",
        ]

    def _answers(self) -> bool:
        try:
            self.execute("SELECT 1")
        except OSError:
            return False
        return True

    def lines(self, sql: str, database: str = "default") -> Iterator[bytes]:
        """The answer to a query, line by line."""
        path = "/?" + urlencode({"database": database, "wait_end_of_query": 1})
        headers = {"X-ClickHouse-User": USER, "X-ClickHouse-Key": self.password}
        with closing(HTTPConnection(HOST, self.port)) as connection:
            connection.request("POST", path, sql.encode(), headers)
            response = connection.getresponse()
            if response.status != 200 or response.getheader("X-ClickHouse-Exception-Code"):
                raise ClickHouseError(response.read().decode(errors="replace"))
            yield from response

    def execute(self, sql: str, database: str = "default") -> bytes:
        return b"".join(self.lines(sql, database))

    @contextmanager
    def database(self) -> Iterator[str]:
        """The name of an empty database, which is dropped afterwards."""
        name = f"db{next(_serial)}"
        self.execute(f"CREATE DATABASE {name}")
        try:
            yield name
        finally:
            self.execute(f"DROP DATABASE {name} SYNC")
