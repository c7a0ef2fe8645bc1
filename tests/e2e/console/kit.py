import pytest
import yaml

from support.blueprints import chain, node, sink, trigger
from support.workspaces import resource, view

on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("db", ["postgres"], indirect=True)

ITEMS = (
    "CREATE TABLE items (id integer PRIMARY KEY, name text);"
    " INSERT INTO items VALUES (1, 'one'), (2, 'two'), (3, 'three')"
)
READINGS = (
    "CREATE TABLE readings (entity text, ts timestamp, heat real, PRIMARY KEY (entity, ts));"
    " INSERT INTO readings VALUES ('oven', '2026-01-01 00:00:00', 10),"
    " ('oven', '2026-01-01 00:00:01', 90), ('kiln', '2026-01-01 00:00:01', 20)"
)
HOT = {"definition": {"cols": {"heat": {"hi": 50}}}}


def copier(name="copier", table="items", to="copies"):
    return chain(name, trigger(table), sink(to))


def asker(sql, name="asker", **config):
    return chain(name, node("QuerySource", sql=sql, **config), sink("answers"))


def mirror(source, destination, name="shop", **options):
    return {"name": name, "source": source, "destination": destination, **options}


def viewer(config, name="viewer", table="items", key="id", connector="postgres", **fields):
    """A workspace's text, with one source of that config and a view of one table."""
    fields = {"view": view(name, table, key)} | fields
    return yaml.safe_dump_all(
        [
            resource(
                "source", "origin", connector=connector, config=config, mode="cdc", tables=[table]
            ),
            resource("pipeline", name, source="origin", **fields),
        ]
    )


def ids(listing):
    return [item["id"] for item in listing]
