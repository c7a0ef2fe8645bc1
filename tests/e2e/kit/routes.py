"""Sends the same rows by both routes: the initial copy and the stream."""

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


def held(destination, table, columns):
    """Some columns of the table's rows, which must be the same by both routes."""
    copied, streamed = (
        destination.query(f"SELECT {columns} FROM {destination.current(table, route)} ORDER BY 1")
        for route in ROUTES
    )
    assert copied == streamed
    return copied
