"""Random values of every type, as SQL. Each maker takes a random.Random."""

import json
import math
import struct
from datetime import datetime, timedelta

from mysql.kit import by_copy_and_by_stream

ALPHABET = "abcXYZ 019'\"\\/,\t\n\r\b\f\x01\x1f\x7f\0éß€ÿЖ中文あｱ한\u2028😀"


def quoted(text):
    return f"_utf8mb4 X'{text.encode().hex()}'"


def words(rng, most):
    return "".join(rng.choices(ALPHABET, k=rng.choice([0, most, rng.randint(0, most)])))


def text(most):
    return lambda rng: quoted(words(rng, most))


def some_bytes(rng, size):
    return bytes(rng.choice([0, 0, 32, 255, rng.randrange(256)]) for _ in range(size))


def octets(most):
    return lambda rng: f"X'{some_bytes(rng, rng.randint(0, most)).hex()}'"


def integer(bits, signed=False):
    low = -(1 << bits - 1) if signed else 0
    high = low + (1 << bits) - 1
    return lambda rng: str(rng.choice([low, high, rng.randint(low, high) >> rng.randrange(bits)]))


def any_real(rng, code="d"):
    exponent = 300 if code == "d" else 37
    while True:
        number = rng.choice(
            [
                struct.unpack(code, rng.randbytes(struct.calcsize(code)))[0],
                rng.uniform(-1, 1) * 10 ** rng.randint(-18, 18),
                round(rng.uniform(-999, 999), rng.randrange(4)),
                2.0 ** rng.randint(-3 * exponent, 3 * exponent),
                10.0 ** rng.randint(-20, 25),
            ]
        )
        if math.isfinite(number):
            return number


def real(code):
    return lambda rng: f"{any_real(rng, code):.17e}"


def decimal(precision, scale, signs=("", "-")):
    def make(rng):
        digits = "".join(rng.choices(rng.choice(["0123456789", "0009", "9"]), k=precision))
        digits = digits[rng.choice([0, rng.randint(0, precision)]) :].zfill(precision + 1)
        point = len(digits) - scale
        return f"'{rng.choice(signs)}{digits[:point]}.{digits[point:]}0'"

    return make


def fraction(rng, places):
    return "." + "".join(rng.choices("0001234567899", k=places)) if places else ""


def moment(places, first=datetime.min, last=datetime.max):
    def make(rng):
        at = first + timedelta(seconds=rng.randrange(int((last - first).total_seconds())))
        return f"'{at.isoformat(' ')}{fraction(rng, places)}'"

    return make


def instant(places):
    return moment(places, datetime(1970, 1, 2), datetime(2038, 1, 19))


def time(places):
    def make(rng):
        hours, minutes, seconds = (rng.choice([0, rng.randrange(top)]) for top in (838, 60, 60))
        return f"'{rng.choice(['', '-'])}{hours}:{minutes}:{seconds}{fraction(rng, places)}'"

    return make


def document(rng, depth=3):
    kind = rng.randrange(8 if depth else 5)
    if kind >= 5:
        members = [document(rng, depth - 1) for _ in range(rng.randrange(5))]
        return members if kind == 5 else {words(rng, 3): member for member in members}
    bits = rng.choice([8, 16, 17, 32, 33, 64])
    number = int(integer(bits, signed=rng.random() < 0.5)(rng))
    return [rng.choice([None, True, False]), number, any_real(rng), words(rng, 9), "x" * 200][kind]


def json_text(rng):
    value = document(rng)
    if rng.random() < 0.05:  # containers past 64 kB have wider offsets
        value = {"pad": "p" * 70000, "value": value, "more": [70000, -70000, 7, "p" * 70000, value]}
    return quoted(json.dumps(value))


def json_of_sql_values(rng):
    values = [
        f"CAST({decimal(30, 12)(rng)} AS DECIMAL(30, 12))",
        f"CAST({moment(6)(rng)} AS DATETIME(6))",
        f"CAST({moment(0)(rng)} AS DATE)",
        f"CAST({time(6)(rng)} AS TIME(6))",
        octets(130)(rng),
    ]
    return f"JSON_ARRAY({', '.join(rng.sample(values, 3))})"


def labels(count):
    return ", ".join(f"'é{number}'" for number in range(count))


def point(rng):
    return f"ST_GeomFromText('POINT({rng.uniform(-80, 80)} {rng.uniform(-80, 80)})', 4326)"


def uuid(rng):
    return f"'{some_bytes(rng, 6).hex()}{rng.choice('147')}000{some_bytes(rng, 8).hex()}'"


def inet6(rng):
    groups = [rng.choice([0, 0, 0, 0xFFFF, rng.randrange(1 << 16)]) for _ in range(8)]
    zeros = rng.choice([0, 0, 5, 6])
    return "'" + ":".join(f"{group:x}" for group in [0] * zeros + groups[zeros:]) + "'"


_BITS = {"TINYINT": 8, "SMALLINT": 16, "MEDIUMINT": 24, "INT": 32, "BIGINT": 64}
_DECIMALS = [
    (1, 0),
    (5, 5),
    (9, 0),
    (10, 1),
    (18, 9),
    (20, 3),
    (24, 8),
    (38, 10),
    (65, 0),
    (65, 30),
]

# YEAR and BIT lie among the integers, and POINT among the texts, since the log's lists of
# signedness and collations count some of these and not others.
COMMON = {
    "YEAR": lambda rng: str(rng.choice([0, rng.randint(1901, 2155)])),
    **{f"{name} UNSIGNED": integer(bits) for name, bits in _BITS.items()},
    **{f"BIT({bits})": integer(bits) for bits in (1, 8, 15, 16, 33, 63, 64)},
    **{name: integer(bits, signed=True) for name, bits in _BITS.items()},
    "BIGINT(30) ZEROFILL": integer(64),
    "INT(30) ZEROFILL": integer(32),
    "FLOAT": real("f"),
    "DOUBLE": real("d"),
    "FLOAT(9,3)": decimal(9, 3),
    "DOUBLE(20,7)": decimal(19, 7),
    "DOUBLE ZEROFILL": decimal(12, 4, [""]),
    **{f"DECIMAL({p},{s})": decimal(p, s) for p, s in _DECIMALS},
    "DECIMAL(12,4) ZEROFILL": decimal(12, 4, [""]),
    "DATE": moment(0),
    **{f"DATETIME({places})": moment(places) for places in range(7)},
    **{f"TIMESTAMP({places}) NULL": instant(places) for places in range(7)},
    **{f"TIME({places})": time(places) for places in range(7)},
    "POINT": point,
    "GEOMETRY": lambda rng: f"ST_GeomFromText('LINESTRING(0 0, 1 {rng.random()})')",
    "CHAR(5)": text(5),
    "CHAR(255)": text(255),
    "CHAR(9) CHARACTER SET utf16": text(9),
    "CHAR(9) CHARACTER SET latin1": text(9),
    "VARCHAR(63)": text(63),
    "VARCHAR(64) COLLATE utf8mb4_bin": text(64),
    "VARCHAR(20) CHARACTER SET utf8mb3": text(20),
    "VARCHAR(20) CHARACTER SET sjis": text(20),
    "TINYTEXT": text(60),
    "TEXT CHARACTER SET utf32": text(300),
    "MEDIUMTEXT": text(30),
    "LONGTEXT": text(30),
    "BINARY(6)": octets(6),
    "VARBINARY(300)": octets(300),
    **dict.fromkeys(["TINYBLOB", "BLOB", "MEDIUMBLOB", "LONGBLOB"], octets(40)),
    f"ENUM({labels(3)}) CHARACTER SET latin1": integer(2),
    f"ENUM({labels(511)})": integer(9),
    f"SET({labels(9)}) CHARACTER SET utf16": integer(9),
    f"SET({labels(33)})": integer(33),
    f"SET({labels(64)})": integer(64),
    "JSON": json_text,
}
MYSQL = {"JSON NULL": json_of_sql_values}
MYSQL_9 = {"VECTOR(3)": lambda rng: f"STRING_TO_VECTOR('[{rng.random()}, 0, -2]')"}
MARIADB = {
    "UUID": uuid,
    "INET4": lambda rng: "'" + ".".join(map(str, some_bytes(rng, 4))) + "'",
    "INET6": inet6,
    "VARCHAR(255) COMPRESSED CHARACTER SET latin1": text(255),
    "TEXT COMPRESSED": text(900),
    "BLOB COMPRESSED": octets(900),
    "VARCHAR(9) COLLATE utf8mb4_uca1400_ai_ci": text(9),
}


def makers_for(server):
    if server.is_mariadb:
        return MARIADB | COMMON
    return MYSQL | (MYSQL_9 if server.version >= (9, 0) else {}) | COMMON


def carry_random_values(source, pipeline, rng, count, setting="DO 0", makers=None):
    """As new rows, as changed and unchanged values, and as a keyless table's old rows."""
    makers = makers or makers_for(source.server)
    columns = ", ".join(f"c{i} {declared}" for i, declared in enumerate(makers))

    def values():
        return ["NULL" if rng.random() < 0.1 else make(rng) for make in makers.values()]

    def some_changes():
        return ", ".join(f"c{i} = {sql}" for i, sql in enumerate(values()) if rng.random() < 0.3)

    rows = ", ".join(f"({number}, {', '.join(values())})" for number in range(count))
    by_copy_and_by_stream(
        pipeline,
        f"CREATE TABLE $t (id INT PRIMARY KEY, {columns}); CREATE TABLE $t_bag (id INT, {columns})",
        setting,
        f"INSERT INTO $t VALUES {rows}; INSERT INTO $t_bag SELECT * FROM $t",
        *(f"UPDATE $t SET {some_changes()} WHERE id = {number}" for number in range(0, count, 3)),
        "DELETE FROM $t WHERE id % 10 = 1",
        "UPDATE $t_bag SET id = -id WHERE id % 2; DELETE FROM $t_bag WHERE id % 4 = 2",
    )
    pipeline.command("verify")
