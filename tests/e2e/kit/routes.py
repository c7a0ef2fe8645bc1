"""Sends the same rows by both routes: the initial copy and the stream."""

from kit import type_samples as samples

ROUTES = ("copied", "streamed")


def by_copy_and_by_stream(pipeline, definition, *steps):
    """Makes the same tables in the schemas `copied` and `streamed`, and checks both.

    The first has had every step applied before the copy. The second gets them afterwards, each
    delivered by a new process. A step is a transaction, or a list of them.
    """

    def apply(schema, step):
        transactions = [step] if isinstance(step, str) else step
        pipeline.source.execute(f"SET search_path = {schema}, public", *transactions)

    for schema in ROUTES:
        apply(schema, [f"CREATE SCHEMA {schema}", definition])
    for step in steps:
        apply("copied", step)
    pipeline.sync()
    for step in steps:
        apply("streamed", step)
        pipeline.sync()


def carry(pipeline, chosen):
    """Sends the samples as new rows, as unchanged values, and as a keyless table's old rows."""
    columns, rows = samples.columns(chosen), samples.rows(chosen)
    by_copy_and_by_stream(
        pipeline,
        f"CREATE TABLE keyed (id int PRIMARY KEY, {columns});"
        f" CREATE TABLE keyless (id int, {columns}); ALTER TABLE keyless REPLICA IDENTITY FULL",
        f"INSERT INTO keyed {rows}; INSERT INTO keyless {rows}; INSERT INTO keyless {rows}",
        "UPDATE keyed SET id = id + 100;"
        " UPDATE keyless SET id = -id WHERE ctid IN (SELECT min(ctid) FROM keyless GROUP BY id)",
    )


def held(destination, table, columns):
    """Some columns of the table's rows, which must be the same by both routes."""
    copied, streamed = (
        destination.query(f"SELECT {columns} FROM {destination.current(table, route)} ORDER BY 1")
        for route in ROUTES
    )
    assert copied == streamed
    return copied
