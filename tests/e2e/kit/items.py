"""A plain table, for tests that are not about the data."""

import itertools


def create_items(database, rows=10, name="items"):
    database.execute(f"CREATE TABLE {name} (id int PRIMARY KEY, label text, n int DEFAULT 0)")
    add_items(database, rows, name)


def add_items(database, rows, name="items"):
    """One transaction of about 100 bytes a row, with ids above the present ones."""
    database.execute(
        f"INSERT INTO {name} SELECT top + g, md5(g::text) || md5((-g)::text)"
        f" FROM (SELECT coalesce(max(id), 0) AS top FROM {name}) t, generate_series(1, {rows}) g"
    )


def change_items(database, name="items"):
    """An insert, an update and a delete, each in its own transaction."""
    add_items(database, 1, name)
    database.execute(
        f"UPDATE {name} SET n = n + 1 WHERE id = (SELECT max(id) - 1 FROM {name})",
        f"DELETE FROM {name} WHERE id = (SELECT min(id) FROM {name})",
    )


def item_inserter(cursor, first_id):
    """A function that commits one new row each time it is called."""
    ids = itertools.count(first_id)
    return lambda: cursor.execute("INSERT INTO items VALUES (%s, 'live')", [next(ids)])
