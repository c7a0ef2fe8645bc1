"""Random DDL among random writes, with few names, so that they are swapped and used again."""

from contextlib import suppress

import pymysql
import pytest

from support import mysql_tables

TABLES, COLUMNS = ["ta", "tb", "tc", "td"], ["a", "b", "c", "d", "e"]
# A destination keeps a column whose type holds the new one, so none of these holds another.
TYPES = ["int", "int", "varchar(4)", "varchar(9)", "decimal(6,1)"]
ATTRIBUTES = ["", "", "NOT NULL", "DEFAULT 7", "NOT NULL DEFAULT '8'", "DEFAULT 9 FIRST"]


def random_clause(rng):
    one, other = rng.sample(COLUMNS, 2)
    declared = f"{rng.choice(TYPES)} {rng.choice(ATTRIBUTES)}"
    return rng.choice(
        [f"ADD {one} {declared}"] * 4
        + [f"DROP {one}", f"RENAME COLUMN {one} TO {other}"] * 2
        + [
            f"RENAME COLUMN {one} TO {other}, RENAME COLUMN {other} TO {one}",
            f"DROP {one}, ADD {one} {declared}",
            f"MODIFY {one} {declared}",
            f"CHANGE {one} {other} {declared}",
            f"ALTER {one} SET DEFAULT 3",
        ]
    )


def random_statement(rng):
    table, other = rng.sample(TABLES, 2)
    column, number = rng.choice(COLUMNS), rng.randrange(20)
    clauses = ", ".join(random_clause(rng) for _ in range(rng.choice([1, 1, 2])))
    weights = {
        f"INSERT INTO {table} (id) VALUES ({number}), ({number + 20})": 20,
        f"UPDATE {table} SET {column} = id + {number} WHERE id % 3 = {number % 3}": 20,
        f"DELETE FROM {table} WHERE id = {number}": 10,
        f"ALTER TABLE {table} {clauses}": 30,
        f"RENAME TABLE {table} TO {other}": 3,
        f"TRUNCATE {table}": 1,
    }
    return rng.choices(list(weights), list(weights.values()))[0]


def allow_dropped_columns(source, destination):
    for schema, name in mysql_tables.table_names(source):
        table = mysql_tables.describe(source, schema, name)
        left = destination.found_types(table).keys() - destination.expected_types(table).keys()
        destination.unfed[str(table)] = list(left)


@pytest.mark.full
def test_the_destination_ends_equal(source, destination, pipeline, rng):
    for name in TABLES[:3]:
        source.execute(
            f"CREATE TABLE {name} (id int PRIMARY KEY, a int, b varchar(4))",
            f"INSERT INTO {name} VALUES (1, 1, '1'), (2, NULL, '2'), (50, 5, NULL)",
        )
    pipeline.once()
    with source.session() as cursor:
        cursor.execute("SET sql_mode = ''")
        for _ in range(12):
            run = pipeline.start() if rng.random() < 0.5 else None
            if run:
                pipeline.wait_for_state(run, "streaming")
            for _ in range(rng.randrange(5, 40)):
                statement = random_statement(rng)
                with suppress(pymysql.MySQLError):  # such as for a name that is not there
                    cursor.execute(statement)
                    print(statement)
            if run:
                run.kill()
            pipeline.once()
            allow_dropped_columns(source, destination)
            pipeline.assert_mirrored()
            print("-- equal")
