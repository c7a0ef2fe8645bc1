"""A join holds what its SQL gives in the source."""

import time
from collections import Counter

import pytest

from kit import workloads
from kit.marks import needs_shared
from support.workspaces import feed, step, sync, view
from workspaces.kit import on_both_stores

SHOP = """
CREATE TABLE customers (id bigint PRIMARY KEY, name text, boss int, code char(3));
CREATE TABLE rates (region text, year int, rate numeric(4,3), PRIMARY KEY (region, year));
CREATE TABLE orders (id int PRIMARY KEY, customer_id int, region text, year int, qty int,
    total numeric(8,2), placed timestamptz);
INSERT INTO customers VALUES (1, 'Zoë', NULL, 'US'), (2, 'bo_b', 1, NULL), (3, NULL, 2, 'DEU');
INSERT INTO rates VALUES ('n', 1, 0.190), ('n', 2, 0.075), ('s', 1, NULL);
INSERT INTO orders VALUES (1, 1, 'n', 1, 3, 10, '2024-01-01Z'), (2, 2, 'n', 2, 0, -0.05, NULL),
    (3, 9, 's', 1, 7, 2, '2025-06-01Z'), (4, NULL, NULL, 1, NULL, NULL, 'infinity'),
    (5, 3, 's', 2, -6, 100, '2023-12-31 23:59Z'), (6, 1, 'n', 1, 1, 0, NULL)
"""

CHANGES = [
    # A dimension's change reaches all its rows, a late one completes a match, and one is lost.
    "UPDATE customers SET name = 'Ann' WHERE id = 1; INSERT INTO customers VALUES (9, 'Late', 3);"
    " DELETE FROM customers WHERE id = 2; UPDATE rates SET year = 2 WHERE region = 's'",
    "UPDATE orders SET customer_id = 9, total = 50 WHERE id IN (2, 4);"
    " UPDATE orders SET id = 10 WHERE id = 1; DELETE FROM orders WHERE id = 5;"
    " UPDATE orders SET customer_id = NULL WHERE id = 6; UPDATE orders SET total = 1 WHERE id = 3",
    "TRUNCATE customers; INSERT INTO customers VALUES (1, 'Again', 1)",
]

ALIASES = {"o": "orders", "c": "customers", "r": "rates"}


def join(sql, aliases=ALIASES):
    used = {alias: table for alias, table in aliases.items() if f" {alias} " in f"{sql} "}
    return step("join", "joined", used, engine="builtin", sql=sql)


def asked(shop, sql, aliases=ALIASES):
    tables = ", ".join(f"{alias} AS (TABLE {table})" for alias, table in aliases.items())
    return Counter(shop.query(f"WITH {tables} {sql}"))


def held(db, table):
    return Counter(db.query(f"SELECT * FROM {table}"))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT o.id AS order_id, name, o.total * r.rate AS tax FROM o"
        " JOIN c ON c.id = o.customer_id LEFT JOIN r ON r.region = o.region AND o.year = r.year",
        "SELECT x.*, c.name FROM c RIGHT JOIN o x ON c.id = x.customer_id"
        " WHERE x.total > 1 AND (c.name IS NULL OR c.name NOT LIKE 'A%')",
        "SELECT c.id, b.name AS boss FROM c LEFT JOIN c b ON b.id = c.boss",
    ],
    ids=["inner-and-left", "right-and-where", "itself"],
)
def test_a_join_follows_every_table(work, shop, reports, sql):
    shop.execute(SHOP)
    table = "customers" if "c.boss" in sql else "orders"
    work.define("shop", join(sql), serve=sync("joined", "reports"))
    work.once()
    assert held(reports, table) == asked(shop, sql)
    with work.streaming() as run:
        for change in CHANGES:
            shop.execute(change)
            run.wait_for(lambda: held(reports, table) == asked(shop, sql), change)


def test_values_are_those_of_postgres(work, shop, reports):
    shop.execute(SHOP)
    values = [
        "-total + qty * 2 - 0.5",
        "total > qty OR NOT c.boss = 1",
        "total <> 0 AND c.name IS NOT NULL",
        "CASE WHEN qty >= 3 THEN 'many' WHEN qty <= 0 THEN 'none' END",
        "CASE c.boss WHEN 1 THEN total ELSE 0 END",
        "COALESCE(c.name, region, '?') || '#' || o.id",
        "UPPER(region) || LOWER(code)",
        "CHAR_LENGTH(c.name) + CHAR_LENGTH(code)",
        "SUBSTRING(c.name FROM 2 FOR 2)",
        "qty NOT IN (1, 3) AND code = 'US'",
        "placed BETWEEN '2024-01-01 00:00:00+00' AND TIMESTAMPTZ '2030-01-01 00:00:00+00'",
        "c.name LIKE '%\\__'",
        "CAST(total * 1.25 AS INTEGER)",
        "NULL",
    ]
    items = ", ".join(f"{value} AS v{n}" for n, value in enumerate(values))
    sql = f"SELECT o.id, {items}, $ AS each FROM o LEFT JOIN c ON c.id = o.customer_id"
    work.define("shop", join(sql.replace("$", "total / qty")), serve=sync("joined", "reports"))
    work.once()
    quotient = "round(total::numeric(60,40) / nullif(qty, 0), 16)"
    assert held(reports, "orders") == asked(shop, sql.replace("$", quotient))
    assert reports.columns("orders")["each"] == "numeric(23,16)"


@on_both_stores
def test_a_view_is_keyed_by_the_driving_key_under_its_new_name(work, shop, store):
    shop.execute(SHOP)
    sql = "SELECT o.id AS k, c.name FROM o JOIN c ON c.id = o.customer_id"
    work.define("shop", join(sql), view=view("named", "joined", "k"))
    work.once()
    shop.execute(*CHANGES[:2])
    work.once()
    assert held(store, "named") == asked(shop, sql)


def test_a_duplicate_in_a_dimension_warns_and_gives_one_row(work, shop, reports):
    shop.execute(SHOP)
    sql = "SELECT o.id, r.rate FROM o JOIN r ON r.region = o.region"
    work.define("shop", join(sql), serve=sync("joined", "reports"))
    assert "engine.join-dimension-row-displaced" in work.once().stderr
    assert sorted(reports.column("SELECT id FROM orders")) == [1, 2, 3, 5, 6]
    assert not held(reports, "orders") - asked(shop, sql)


def test_sql_outside_the_subset_is_refused_offline(work, program):
    for sql, code, words in [
        ("SELECT o.id FROM o GROUP BY o.id", "dsl.join-sql-unsupported", "GROUP BY"),
        ("SELECT o.id FROM o WHERE", "dsl.join-sql-not-parsable", "column 25 of the SQL"),
    ]:
        work.define("shop", join(sql), serve=sync("joined", "reports"))
        run = program.run("validate", str(work.folder), status=1)
        assert code in run.stderr and words in run.stderr


@pytest.mark.parametrize(
    "sql, words",
    [
        ("SELECT o.id + 0 AS id FROM o", "actuation.join-output-key-not-published"),
        ("SELECT o.id, o.totl FROM o", 'Did you mean "total"?'),
        ("SELECT * FROM o JOIN c ON c.id = o.customer_id", 'two columns named "id"'),
    ],
)
def test_what_the_tables_do_not_allow_is_refused_at_the_start(work, shop, reports, sql, words):
    shop.execute(SHOP)
    work.define("shop", join(sql), serve=sync("joined", "reports"))
    assert words in work.once(status=1).stderr
    assert not reports.has("orders")


CHINOOK = {"t": "track", "a": "album", "g": "genre"}

CHINOOK_SQL = (
    "SELECT t.track_id, t.name || ' (' || a.title || ')' AS label,"
    " COALESCE(g.name, 'none') AS genre, t.unit_price * t.milliseconds AS weight"
    " FROM t JOIN a ON a.album_id = t.album_id LEFT JOIN g ON g.genre_id = t.genre_id"
    " WHERE t.milliseconds > 150000 AND a.title NOT LIKE '%7'"
)

CHINOOK_STATEMENTS = [
    (4, "UPDATE track SET milliseconds = {n} % 400000 WHERE track_id = {a}"),
    (4, "UPDATE track SET album_id = nullif({b}, 3), genre_id = {n} % 30 WHERE track_id = {a}"),
    (2, "UPDATE track SET track_id = {b} WHERE track_id = {a}"),
    (2, "DELETE FROM track WHERE track_id = {a}"),
    (
        3,
        "INSERT INTO track VALUES ({a}, 'Nº {n}', {b}, 1, {b}, NULL, {n}, 1, 0.99)"
        " ON CONFLICT DO NOTHING",
    ),
    (
        4,
        "INSERT INTO album VALUES ({a}, '{n}', 1)"
        " ON CONFLICT (album_id) DO UPDATE SET title = '{n}'",
    ),
    (2, "DELETE FROM album WHERE album_id = {a}"),
    (2, "UPDATE album SET album_id = {b} WHERE album_id = {a}"),
    (1, "INSERT INTO genre VALUES ({a}, '{n}') ON CONFLICT (genre_id) DO UPDATE SET name = '{n}'"),
    (1, "DELETE FROM genre WHERE genre_id = {a}"),
    (0.05, "TRUNCATE genre"),
]

DROP_FOREIGN_KEYS = """
SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname)
FROM pg_constraint WHERE contype = 'f'
"""


@needs_shared
@pytest.mark.parametrize(
    "store", ["sqlite", pytest.param("postgres", marks=pytest.mark.full)], indirect=True
)
def test_chinook_under_load_and_kills(work, source, shop, reports, rng, size):
    workloads.load_chinook(source)
    shop.execute(*shop.column(DROP_FOREIGN_KEYS))
    work.write(feed("shop", shop.address, *CHINOOK.values()))
    work.define("shop", join(CHINOOK_SQL, CHINOOK), serve=sync("joined", "reports"))
    for _ in range(size(1, 8)):
        with workloads.random_writers(source, rng, CHINOOK_STATEMENTS):
            for kill in range(size(3, 5)):
                run = work.start()
                if kill > 0:
                    work.wait_for_state(run, "streaming")
                time.sleep(rng.uniform(0, 0.6))  # the moment of the kill
                run.kill()
        work.once()
        assert held(reports, "track") == asked(shop, CHINOOK_SQL, CHINOOK)
