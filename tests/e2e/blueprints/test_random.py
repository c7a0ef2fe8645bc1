"""Seeded random writes through a graph of every node, compared with the same in SQL."""

import pytest

from blueprints.kit import ITEMS, assert_holds, empty, in_block, named, wait_until_holds
from support.blueprints import calc, field_map, graph, keep, sink, trigger

BLUEPRINT = graph(
    "random",
    {
        "left": trigger("lefts"),
        "right": trigger("rights"),
        "calc": calc("random"),
        "even": keep("score % 2 == 0"),
        "odd": keep("score % 2 != 0 && label != 'b'"),
        "map": field_map({"from": "score", "to": "points", "type": "string"}),
        "all": sink("all_lefts"),
        "evens": sink("evens"),
        "coded": sink("coded", key="code", columns=named("code", "points", "was")),
        "both": sink("either"),
    },
    *("left all", "left calc even evens", "right calc odd map coded", "calc.n coded.was"),
    *("even both", "odd both"),
)

SCORED = (
    "(SELECT *, n * 3 + id AS score, id * 100 + n AS code"
    " FROM (SELECT * FROM lefts UNION ALL SELECT * FROM rights) AS united) AS scored"
)
EVEN, ODD = "score % 2 = 0", "score % 2 <> 0 AND label <> 'b'"
EXPECTED = {
    "all_lefts": ("SELECT * FROM lefts", "*"),
    "evens": (f"SELECT id, label, score FROM {SCORED} WHERE {EVEN}", "id, label, score"),
    "coded": (f"SELECT code, '' || score, n FROM {SCORED} WHERE {ODD}", "*"),
    "either": (f"SELECT id, n, code FROM {SCORED} WHERE {EVEN} OR {ODD}", "id, n, code"),
}


def statement(db, rng):
    """Few keys, so that most writes meet an earlier one. The two tables never share one."""
    table, base = rng.choice([("lefts", 0), ("rights", 50)])
    a, b = (base + rng.randrange(25) for _ in range(2))
    label, n = rng.choice(["'a'", "'b'", "''", "NULL"]), rng.choice([*range(20), "NULL"])
    free = f"NOT EXISTS (SELECT 1 FROM {table} WHERE id = {b})"
    weighted = {
        f"INSERT INTO {table} VALUES ({a}, {label}, {n})"
        " ON CONFLICT (id) DO UPDATE SET n = excluded.n": 40,
        f"UPDATE {table} SET n = (n + 1) % 20 WHERE id BETWEEN {a} AND {b}": 15,
        f"UPDATE {table} SET label = {label} WHERE id = {a}": 10,
        f"UPDATE {table} SET id = {b} WHERE id = {a} AND {free}": 15,
        f"DELETE FROM {table} WHERE id IN ({a}, {b})": 10,
        f"SAVEPOINT s; DELETE FROM {table}; ROLLBACK TO s": 3,
        empty(db, table): 0.3,
    }
    return rng.choices(list(weighted), list(weighted.values()))[0]


def write(db, rng):
    sizes = (rng.randint(1, 6) for _ in range(rng.randint(1, 30)))
    transactions = ("; ".join(statement(db, rng) for _ in range(size)) for size in sizes)
    db.execute(*(in_block(db, each) for each in transactions))


@pytest.mark.threads
def test_every_sink_equals_its_query(site, db, program, rng, size):
    db.execute(f"CREATE TABLE lefts {ITEMS}; CREATE TABLE rights {ITEMS}")
    site.declare("random", score="n * 3 + id", code="id * 100 + n")
    for _ in range(size(8, 200)):
        write(db, rng)
        site.once(BLUEPRINT)
        for table, expected in EXPECTED.items():
            assert_holds(db, table, *expected)
        if rng.random() < 0.1:
            program.run("recopy", "random")

    with site.serving() as daemon:
        for _ in range(size(8, 200)):
            write(db, rng)
            for table, expected in EXPECTED.items():
                wait_until_holds(daemon, db, table, *expected)
