"""What the tests of MySQL and MariaDB share."""

import pytest

from kit.reports import generations
from support.pipeline import Pipeline

LENIENT = "SET sql_mode = 'ALLOW_INVALID_DATES'"

on_mariadb = pytest.mark.parametrize("family", ["mariadb"], indirect=True)
on_mysql = pytest.mark.parametrize("family", ["mysql"], indirect=True)
# For slow tests of what both families do with the same code.
on_mariadb_and_mysql_when_full = pytest.mark.parametrize(
    "family", ["mariadb", pytest.param("mysql", marks=pytest.mark.full)], indirect=True
)


def pipeline_of(program, source, destination, name="mirror"):
    """The program logs in with just the documented grants, and the oracle with all."""
    destination.default_schema = source.name
    return Pipeline(program, source, destination, name, source.new_reader().address)


def series(first, last):
    """What to put after FROM, in either family, for a column `g` of these numbers."""
    digits = " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(10))
    places = range(len(str(last - first)))
    offset = " + ".join(f"{10 ** place} * p{place}.d" for place in places)
    tables = ", ".join(f"({digits}) AS p{place}" for place in places)
    numbers = f"SELECT {first} + {offset} AS g FROM {tables} WHERE {offset} <= {last - first}"
    return f"({numbers}) AS numbers"


def by_copy_and_by_stream(pipeline, definition, *steps):
    """Makes the tables `copied` and `streamed`, for which $t stands, and checks both.

    The first has had every step applied before the copy. The second gets them afterwards.
    """

    def apply(table, *scripts):
        pipeline.source.execute(LENIENT, *(script.replace("$t", table) for script in scripts))

    apply("copied", definition, *steps)
    apply("streamed", definition)
    pipeline.once()
    before = generations(pipeline)
    apply("streamed", *steps)
    pipeline.sync()
    assert generations(pipeline) == before
