"""What the tests of filter and map share."""

from support.workspaces import step, sync, target

ORDERS = (
    "CREATE TABLE orders (id int PRIMARY KEY, status text, qty int, note text)",
    "INSERT INTO orders SELECT i, (ARRAY['active', 'closed', NULL])[i % 3 + 1], i, 'n' || i"
    " FROM generate_series(1, 9) i",
)
ACTIVE = "after.status == 'active'"


def keep(expr, inputs="orders", **more):
    return step("filter", "kept", inputs, expr=expr, **more)


def shape(fields, inputs="orders", **more):
    return step("map", "shaped", inputs, fields=fields, **more)


def define(work, destination, *steps, settings=None, **options):
    """Syncs the last step to the destination."""
    work.write(target("reports", destination.address))
    serve = sync(steps[-1]["id"] if steps else "orders", "reports", **options)
    work.define("shop", *steps, serve=serve, settings=settings or {})


def _as_text(rows):
    return sorted(tuple("NULL" if value is None else str(value) for value in row) for row in rows)


def assert_holds(destination, columns, source, sql, table="orders"):
    found = destination.query(f"SELECT {columns} FROM {destination.current(table)}")
    assert _as_text(found) == _as_text(source.query(sql))


def columns_of(postgres, table="orders"):
    """Their names and types, in order."""
    return postgres.query(
        "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
        f" WHERE attrelid = '{table}'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
    )
