"""What the tests of syncs, pushes and execution share."""

from support import oracle
from support.workspaces import resource, sync, target

ORDERS = """
CREATE TABLE orders (id int PRIMARY KEY, status text, n int);
INSERT INTO orders VALUES (1, 'active', 10), (2, 'closed', 20), (3, 'active', 30)
"""


def sync_to(work, destination, *transforms, inputs="orders", settings=None, **fields):
    """Defines a pipeline from "shop" with one sync."""
    is_stdout = destination.address == "-"
    work.write(
        resource("source", "out", connector="stdout")
        if is_stdout
        else target("out", destination.address)
    )
    more = {"settings": settings} if settings else {}
    work.define("shop", *transforms, serve=sync(inputs, "out", **fields), **more)


def push_to(work, receiver, *transforms, inputs="orders", config=None, settings=None, **fields):
    config = {"url": receiver.url} | (config or {})
    work.write(resource("source", "hook", connector="webhook", config=config))
    more = {"settings": settings} if settings else {}
    serve = {"from": inputs, "push": [{"source": "hook", **fields}]}
    work.define("shop", *transforms, serve=serve, **more)


def rows_of(destination, table, columns="id, status, n"):
    return sorted(destination.query(f"SELECT {columns} FROM {destination.current(table)}"))


def wait_until_mirrored(run, source, destination, *tables):
    run.wait_for(lambda: not oracle.differences(source, destination, *tables), "equal tables", 0.2)
