"""A PostgreSQL or SQLite database as an application uses it, behind one interface."""

import sqlite3
from abc import ABC, abstractmethod
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, ContextManager, Iterator

from support.postgres import Database

Rows = list[tuple[Any, ...]]


def series(first: int, last: int) -> str:
    """What to put after FROM, in either dialect, for a column `g` of these numbers."""
    steps = f"SELECT {first} UNION ALL SELECT g + 1 FROM s WHERE g < {last}"
    return f"(WITH RECURSIVE s(g) AS ({steps}) SELECT g FROM s) AS numbers"


class Sql(ABC):
    """Each call connects afresh."""

    is_postgres: bool
    address: str

    @abstractmethod
    def session(self) -> ContextManager[Any]:
        """A cursor on which each statement commits, unless the caller sends BEGIN."""

    @abstractmethod
    def execute(self, *transactions: str) -> None:
        """Runs each argument, which may hold several statements, as a transaction of its own."""

    @abstractmethod
    def columns(self, table: str) -> dict[str, str]:
        """The type of each column, in order. Empty if there is no such table."""

    @abstractmethod
    def objects(self) -> set[tuple[str, str]]:
        """The kind and name of every table, index, trigger, function and the like."""

    def query(self, sql: str) -> Rows:
        with self.session() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def column(self, sql: str) -> list[Any]:
        return [row[0] for row in self.query(sql)]

    def value(self, sql: str) -> Any:
        (only,) = self.column(sql)
        return only

    def count(self, table: str) -> int:
        return int(self.value(f"SELECT count(*) FROM {table}"))

    def has(self, table: str) -> bool:
        return bool(self.columns(table))

    def names(self, kind: str) -> set[str]:
        return {name for found, name in self.objects() if found == kind}


_POSTGRES_OBJECTS = """
WITH ours AS (
    SELECT oid FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema')
SELECT CASE WHEN relkind IN ('r', 'p') THEN 'table' WHEN relkind IN ('i', 'I') THEN 'index'
            ELSE 'relation' END, oid::regclass::text
FROM pg_class WHERE relnamespace IN (TABLE ours)
UNION SELECT 'function', oid::regproc::text FROM pg_proc WHERE pronamespace IN (TABLE ours)
UNION SELECT 'trigger', quote_ident(tgname) || ' ON ' || tgrelid::regclass
FROM pg_trigger WHERE NOT tgisinternal
UNION SELECT 'schema', oid::regnamespace::text FROM ours
"""


class PostgresSql(Sql):
    is_postgres = True

    def __init__(self, database: Database) -> None:
        self.database = database
        self.address = database.address

    def session(self) -> ContextManager[Any]:
        return self.database.session()

    def execute(self, *transactions: str) -> None:
        self.database.execute(*transactions)

    def columns(self, table: str) -> dict[str, str]:
        sql = (
            "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
            " WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        )
        return {name: declared for name, declared in self.database.query(sql, table)}

    def objects(self) -> set[tuple[str, str]]:
        return {(kind, name) for kind, name in self.query(_POSTGRES_OBJECTS)}


class SqliteSql(Sql):
    is_postgres = False

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.address = f"sqlite:{path}"

    @contextmanager
    def session(self) -> Iterator[sqlite3.Cursor]:
        connection = sqlite3.connect(self.path, 60, isolation_level=None, check_same_thread=False)
        with closing(connection):
            yield connection.cursor()

    def execute(self, *transactions: str) -> None:
        with self.session() as cursor:
            for sql in transactions:
                cursor.executescript(f"BEGIN IMMEDIATE; {sql}; COMMIT")

    def columns(self, table: str) -> dict[str, str]:
        return {row[1]: row[2] for row in self.query(f"PRAGMA table_xinfo({table})")}

    def objects(self) -> set[tuple[str, str]]:
        listed = self.query("SELECT type, name FROM sqlite_schema WHERE name NOT LIKE 'sqlite%'")
        return {(kind, name) for kind, name in listed}
