"""Casts, and values that keep their type by copy and by feed."""

import json
from datetime import date, datetime, timezone
from decimal import Decimal

import pytest

from blueprints.kit import assert_holds, ids, on_postgres, on_sqlite
from kit import type_samples as samples
from kit.reports import assert_explained
from kit.sources import use_odd_defaults
from support.blueprints import chain, field_map, graph, sink, trigger
from support.tables import describe, read_rows

DECLARED = {
    "string": ("text", "TEXT"),
    "number": ("double precision", "REAL"),
    "integer": ("bigint", "INTEGER"),
    "decimal": ("numeric", "TEXT"),
    "boolean": ("boolean", "BOOLEAN"),
    "timestamp": ("timestamp with time zone", "TEXT"),
    "date": ("date", "TEXT"),
    "json": ("jsonb", "TEXT"),
}

# What SQLite's text stands for.
FROM_TEXT = {
    "decimal": Decimal,
    "timestamp": datetime.fromisoformat,
    "date": date.fromisoformat,
    "json": json.loads,
}

REFUSED = object()
NOON = datetime(2024, 2, 29, 12, tzinfo=timezone.utc)
NOON_MS = 1709208000000

# For each `type`: the source column's type, a value in SQL, and what it must become.
CASTS = {
    "string": [
        ("bigint", "-9223372036854775807", "-9223372036854775807"),
        ("float8", "0.30000000000000004", "0.30000000000000004"),
        ("text", "'é'", "é"),
        ("date", "'2024-02-29'", "2024-02-29"),
    ],
    "number": [
        ("bigint", "-7", -7.0),
        ("numeric", "1.25", 1.25),
        ("boolean", "true", 1.0),
        ("text", "'1e3'", 1000.0),
        ("text", "'true'", REFUSED),
        ("text", "'2024-02-29T12:00:00.00025Z'", NOON_MS + 0.25),
        ("timestamptz", "'2024-02-29 13:00:00.0015+01:00'", NOON_MS + 1.5),
        ("text", "'12 monkeys'", REFUSED),
        ("text", "''", REFUSED),
    ],
    "integer": [
        ("float8", "3.0", 3),
        ("numeric", "12.000", 12),
        ("boolean", "false", 0),
        ("text", "'9007199254740993'", 9007199254740993),
        ("text", "'2.0'", 2),
        ("timestamptz", "'2024-02-29 12:00:00+00:00'", NOON_MS),
        ("float8", "3.5", REFUSED),
        ("float8", "1e19", REFUSED),
        ("text", "'9223372036854775808'", REFUSED),
        ("timestamptz", "'2024-02-29 12:00:00.0005+00:00'", REFUSED),
    ],
    "decimal": [
        ("bigint", "9007199254740993", Decimal(9007199254740993)),
        ("float8", "0.1", Decimal("0.1")),
        ("boolean", "true", Decimal(1)),
        ("text", f"'{'9' * 30}.000001'", Decimal(f"{'9' * 30}.000001")),
        ("timestamptz", "'2024-02-29 12:00:00.000001+00:00'", Decimal(f"{NOON_MS}.001")),
        ("text", "'1.2.3'", REFUSED),
    ],
    "boolean": [
        ("bigint", "0", False),
        ("bigint", "1", True),
        *(("text", f"'{word}'", True) for word in ("true", "t", "yes", "on", "1")),
        *(("text", f"'{word}'", False) for word in ("false", "f", "no", "off", "0")),
        ("bigint", "2", REFUSED),
        ("text", "'maybe'", REFUSED),
    ],
    "timestamp": [
        ("date", "'2024-02-29'", NOON.replace(hour=0)),
        ("bigint", f"{NOON_MS + 1}", NOON.replace(microsecond=1000)),
        ("float8", f"{NOON_MS}.25", NOON.replace(microsecond=250)),
        ("bigint", "-1", datetime(1969, 12, 31, 23, 59, 59, 999000, timezone.utc)),
        ("text", "'2024-02-29T12:00:00'", NOON),
        ("text", "'2024-02-29 17:45:00+05:45'", NOON),
        ("text", "'2023-02-29T12:00:00Z'", REFUSED),
        ("text", "'yesterday'", REFUSED),
        ("text", "'2024-02-29 24:59:59'", REFUSED),
        ("text", "'2024-02-29 12:00:00-Z'", REFUSED),
        ("float8", "1e300", REFUSED),
    ],
    "date": [
        ("timestamptz", "'2024-03-01 01:00:00+02:00'", NOON.date()),
        ("bigint", "-1", date(1969, 12, 31)),
        ("text", "'2024-02-29'", NOON.date()),
        ("text", "'2024-02-28T23:00:00-02:00'", NOON.date()),
        ("text", "'2024-13-01'", REFUSED),
    ],
    "json": [
        ("text", """'{"a": [1, null, "é"]}'""", {"a": [1, None, "é"]}),
        ("bigint", "7", 7),
        ("float8", "1.5", 1.5),
        ("boolean", "true", True),
        ("date", "'2024-02-29'", "2024-02-29"),
        ("text", "'{broken'", REFUSED),
    ],
}


def test_each_type_takes_what_is_documented_and_refuses_the_rest(site, db):
    """A row for each case, with its value in a column for that pair of types."""
    cases = [(to, *case) for to, listed in CASTS.items() for case in listed]
    pairs = {f"{kind}_{to}": (kind, to) for to, kind, _, _ in cases}
    definitions = ", ".join(f"{name} {kind}" for name, (kind, _) in pairs.items())
    db.execute(f"CREATE TABLE t (id integer PRIMARY KEY, {definitions})")
    fields = [{"from": name, "type": to} for name, (_, to) in pairs.items()]
    columns = [{"name": "id"}] + [{"name": name, "type": to} for name, (_, to) in pairs.items()]
    place = 0 if db.is_postgres else 1
    blueprints = [
        chain(name, trigger("t"), *nodes, error_policy="skip")
        for name, nodes in {
            "by_sink": [sink("by_sink", columns=columns)],
            "by_map": [field_map(*fields), sink("by_map")],
        }.items()
    ]
    for first in (0, 1000):  # copied, fed
        inserts = [
            f"INSERT INTO t (id, {kind}_{to}) VALUES ({id}, {value})"
            for id, (to, kind, value, _) in enumerate(cases, first)
        ]
        db.execute("; ".join(inserts))
        site.once(*blueprints)

    for table in ("by_sink", "by_map"):
        declared = db.columns(table)
        assert {name: declared[name] for name in pairs} == {
            name: DECLARED[to][place] for name, (_, to) in pairs.items()
        }
        rows = {row[0]: dict(zip(declared, row)) for row in db.query(f"SELECT * FROM {table}")}
        wrong = []
        for first in (0, 1000):
            for id, (to, kind, value, expected) in enumerate(cases, first):
                found = rows[id][f"{kind}_{to}"] if id in rows else REFUSED
                if isinstance(found, str) and not db.is_postgres:
                    found = FROM_TEXT.get(to, str)(found)
                if found != expected:
                    wrong.append((id, f"{kind} {value} as {to}", found))
        assert wrong == [], table


def test_values_are_cast_to_the_columns_of_an_existing_table(site, db):
    db.execute(
        "CREATE TABLE t (id integer PRIMARY KEY, a text, b integer, c text)",
        "CREATE TABLE out (id bigint PRIMARY KEY, a bigint, b text, c boolean)",
        "INSERT INTO t VALUES (1, '2.0', 3, 'yes')",
    )
    blueprint = chain("cast", trigger("t"), sink("out"))
    site.once(blueprint)
    db.execute("INSERT INTO t VALUES (2, '-4', 5, 'off')")
    site.once(blueprint)
    assert_holds(db, "out", [(1, 2, "3", True), (2, -4, "5", False)])
    db.execute("INSERT INTO t VALUES (3, '2.5', 0, 'no')")
    assert_explained(site.once(blueprint, status=1), "2.5")


def test_a_decimal_that_is_too_small_for_a_number_is_not_taken_for_zero(site, db):
    db.execute("CREATE TABLE t (id integer PRIMARY KEY, v text); INSERT INTO t VALUES (1, '0.00')")
    blueprint = chain("a", trigger("t"), field_map({"from": "v", "type": "number"}), sink("out"))
    site.once(blueprint)
    db.execute(f"INSERT INTO t VALUES (2, '0.{'0' * 400}1')")
    assert_explained(site.once(blueprint, status=1), "0.000")
    assert_holds(db, "out", [(1, 0)])


def test_a_key_that_a_number_would_round_is_an_error(site, db):
    db.execute("CREATE TABLE t (id bigint PRIMARY KEY)", f"INSERT INTO t VALUES ({2**53})")
    as_number = sink("out", columns=[{"name": "id", "type": "number"}])
    mapped = field_map({"from": "id", "type": "number"})
    blueprints = [chain("a", trigger("t"), as_number), chain("b", trigger("t"), mapped, sink("b"))]
    site.once(*blueprints)
    db.execute(f"INSERT INTO t VALUES ({2**53 + 1})")
    for blueprint in blueprints:
        assert_explained(site.once(blueprint, status=1), str(2**53 + 1))
    assert ids(db, "out") == ids(db, "b") == [2**53]


ODD_SESSION = (
    "SET DateStyle = 'German, DMY'; SET IntervalStyle = sql_standard; SET extra_float_digits = -5;"
    " SET TimeZone = 'America/St_Johns'; SET bytea_output = escape; SET search_path = public"
)


@on_postgres
@pytest.mark.parametrize(
    "chosen",
    [samples.COMMON, samples.with_arrays(samples.COMMON | samples.OTHER_BUILT_IN), samples.USER],
    ids=["common", "built_in", "user"],
)
def test_every_postgres_type_keeps_its_value_by_copy_and_by_feed(site, db, source, chosen):
    """Neither the database's defaults nor the writer's settings may show in a value."""
    if chosen is samples.USER:
        db.execute(samples.USER_DEFINITIONS)
    use_odd_defaults(source)
    db.execute(f"ALTER DATABASE {source.name} RESET search_path")  # the store goes in `public`
    db.execute(f"CREATE TABLE t (id int PRIMARY KEY, {samples.columns(chosen)})")
    db.execute(f"INSERT INTO t {samples.rows(chosen)}")
    blueprint = chain("typed", trigger("t"), sink("out"))

    def rows(name):
        return sorted(read_rows(source, describe(source, "public", name)), key=lambda row: row[0])

    steps = [
        "SELECT",
        "CREATE TEMP TABLE old AS TABLE t; UPDATE old SET id = id + 100; INSERT INTO t TABLE old",
        "UPDATE t SET id = id + 1000 WHERE id < 100",
    ]
    for step in steps:
        db.execute(ODD_SESSION, step)
        site.once(blueprint)
        names = list(db.columns("public.t"))
        wanted, found = rows("t"), rows("out")
        assert len(found) == len(wanted)
        assert [
            (name, want, got)
            for pair in zip(wanted, found)
            for name, want, got in zip(names, *pair)
            if want != got
        ] == []
    assert [column.base for column in describe(source, "public", "out").columns] == [
        column.base for column in describe(source, "public", "t").columns
    ]


@on_postgres
def test_every_common_type_can_be_a_key(site, db):
    chosen = {
        kind: [value for value in values if len(value) < 500]
        for kind, values in samples.COMMON.items()
    }
    nodes, paths = {}, []
    for place, kind in enumerate(chosen):
        db.execute(f"CREATE TABLE t{place} (k {kind} PRIMARY KEY, n int)")
        nodes |= {f"t{place}": trigger(f"t{place}"), f"s{place}": sink(f"s{place}", shared=True)}
        paths.append(f"t{place} s{place}")
    blueprint = graph("keys", nodes, *paths)
    with db.session() as cursor:
        for place, (kind, values) in enumerate(chosen.items()):
            insert = (
                f"INSERT INTO t{place} SELECT unnest(%s::text[])::{kind} ON CONFLICT DO NOTHING"
            )
            cursor.execute(insert, [values])
    for step in ("SELECT FROM {}", "UPDATE {} SET n = 1", "DELETE FROM {}"):
        db.execute("; ".join(step.format(f"t{place}") for place in range(len(chosen))))
        site.once(blueprint)
        sources, sinks = (
            " UNION ALL ".join(f"SELECT {i}, k::text, n FROM {side}{i}" for i in range(len(chosen)))
            for side in "ts"
        )
        assert sorted(db.query(sinks)) == sorted(db.query(sources))


SQLITE_VALUES = [
    *(None, 0, -(2**63), 2**63 - 1, 2**53 + 1),
    *(0.1, 0.30000000000000004, 5e-324, 1.7976931348623157e308, float("inf"), 3.0),
    *samples.TEXTS,
    *("nul\0inside", b"", bytes(range(256)), b"\0\xff" * 5000),
]


@on_sqlite
def test_a_sqlite_value_keeps_its_class_by_copy_and_by_feed(site, db):
    loose = ["bare", "moment DATETIME", "amount DECIMAL(10,2)", "odd UUID"]
    strict = {int: "i INTEGER", float: "r REAL", str: "s TEXT", bytes: "b BLOB"}
    db.execute(f"CREATE TABLE t (id INTEGER PRIMARY KEY, {', '.join([*loose, *strict.values()])})")
    blueprint = chain("typed", trigger("t"), sink("out"))
    rows = [
        [value] * len(loose) + [value if isinstance(value, kind) else None for kind in strict]
        for value in SQLITE_VALUES
    ]
    for _ in ("by copy", "by feed"):
        with db.session() as cursor:
            cursor.executemany(f"INSERT INTO t VALUES (NULL{', ?' * len(rows[0])})", rows)
        site.once(blueprint)
        found, wanted = (db.query(f"SELECT * FROM {name} ORDER BY id") for name in ("out", "t"))
        assert list(map(repr, found)) == list(map(repr, wanted))


@on_sqlite
def test_loose_sqlite_columns_get_the_postgres_type_that_they_suggest(site, db, other_postgres):
    db.execute(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, amount DECIMAL(10,2), day DATE, moment DATETIME,"
        " bare, flag BOOLEAN, doc JSON, bytes BLOB, r REAL)"
    )
    blueprint = chain("typed", trigger("t"), sink("out", connection=other_postgres.address))
    values = "1.5, '2024-02-29', '2024-02-29 12:00:00', 7, 1, '[1]', x'00ff', 0.1"
    for id in (1, 2):  # copied, fed
        db.execute(f"INSERT INTO t VALUES ({id}, {values})")
        site.once(blueprint)
    declared = other_postgres.columns("out")
    assert [declared[name] for name in ("amount", "day", "moment", "bare")] == [
        *("numeric", "date", "timestamp with time zone", "text")
    ]
    row = (Decimal("1.5"), NOON.date(), NOON, "7", True, "[1]", "\\x00ff", 0.1)
    columns = "amount, day, moment, bare, flag, doc::text, bytes::text, r"
    assert_holds(other_postgres, "out", [row, row], columns)


@on_sqlite
def test_text_that_becomes_a_decimal_loses_needless_marks(site, db):
    db.execute("CREATE TABLE t (v text); INSERT INTO t VALUES ('007.50'), ('-00.5'), ('5.')")
    cast = field_map({"from": "v", "type": "decimal"})
    site.once(chain("cast", trigger("t"), cast, sink("out")))
    assert_holds(db, "out", [("7.50",), ("-0.5",), ("5",)], "v")
