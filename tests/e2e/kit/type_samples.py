"""Edge values of every type, in input form, and SQL that puts them in one wide table."""

from support.postgres import quote_name

TEXTS = [
    "",
    " ",
    "plain",
    "tab\t newline\n return\r backslash\\ quotes'\"` \x01\x1f\x7f",
    "\\N",
    "\\.",
    "NULL",
    "é 漢字 🐟 \u2028\ufeff",
    "007",
    "1e5",
    "long " * 3000,
]

MOMENTS = [
    "1970-01-01 00:00:00",
    "1969-12-31 23:59:59.999999",
    "2000-01-01 00:00:00.000001",
    "2024-02-29 12:34:56.78",
    "1899-12-31 23:59:59.5",
    "2300-01-01 00:00:00",
    "0001-01-01 00:00:00",
    "9999-12-31 23:59:59.999999",
    "10000-01-01 00:00:00",
    "0001-12-31 23:59:59.25 BC",
    "4713-01-01 00:00:00 BC",
    "294276-12-31 23:59:59.999999",
    "infinity",
    "-infinity",
]

SPECIAL_FLOATS = ["0", "-0", "NaN", "Infinity", "-Infinity", "0.1", "-1.5", "100000", "1e15"]

# A pipeline of only these is streamed in binary; any other type switches it to text.
COMMON = {
    "bool": ["true", "false"],
    "int2": ["-32768", "32767", "0", "-1"],
    "int4": ["-2147483648", "2147483647", "0", "-1"],
    "int8": ["-9223372036854775808", "9223372036854775807", "9007199254740993", "-1"],
    "float4": [*SPECIAL_FLOATS, "3.4028235e38", "1e-45", "16777216", "1.2345678"],
    "float8": [*SPECIAL_FLOATS, "1.7976931348623157e308", "5e-324", "0.30000000000000004"],
    "numeric": [
        *["0", "0.000", "1.10", "-0.00001", "10000", "99990000.0001", "1e-70", "-1e100"],
        *["NaN", "Infinity", "-Infinity", "1234567890" * 12 + "." + "0987654321" * 5],
    ],
    "numeric(4,4)": ["0.9999", "-0.0001", "0"],
    "numeric(9,0)": ["999999999", "-999999999", "10000"],
    "numeric(12,2)": ["9999999999.99", "-0.01", "0", "100", "NaN"],
    "numeric(19,5)": ["99999999999999.99999", "-99999999999999.99999", "0.00001"],
    "numeric(38,10)": ["9" * 28 + "." + "9" * 10, "-1.5"],
    "numeric(76,30)": ["9" * 46 + "." + "9" * 30, "-" + "9" * 46 + "." + "9" * 30, "-1e-30"],
    "numeric(77,1)": ["9" * 76 + ".9", "NaN", "2"],
    "text": TEXTS,
    "varchar": TEXTS,
    "varchar(3)": ["", "漢字é", "a  "],
    "char(5)": ["", "ab", "é    "],
    "bytea": ["", "\\x00", "\\x" + bytes(range(256)).hex(), "\\x" + "00ff" * 5000],
    "uuid": [
        "00000000-0000-0000-0000-000000000000",
        "ffffffff-ffff-ffff-ffff-ffffffffffff",
        "01234567-89ab-cdef-f0e1-d2c3b4a59687",
    ],
    "date": [
        *["1970-01-01", "1969-12-31", "2024-02-29", "1900-01-01", "1899-12-31", "2299-12-31"],
        *["2300-01-01", "0001-01-01", "0001-12-31 BC", "4713-01-01 BC", "5874897-12-31"],
        *["infinity", "-infinity"],
    ],
    "timestamp": MOMENTS,
    "timestamp(0)": ["2024-06-01 10:00:00.6"],
    "timestamptz": [*MOMENTS, "2024-06-01 10:00:00.5+05:45"],
}

OTHER_BUILT_IN = {
    '"char"': ["a", "", "\\"],
    "name": ["", "pg_class", "n" * 63],
    "oid": ["0", "4294967295"],
    "tid": ["(0,1)", "(4294967295,65535)"],
    "xid": ["0", "4294967295"],
    "xid8": ["0", "18446744073709551615"],
    "cid": ["0", "4294967295"],
    "int2vector": ["1 -2 3", ""],
    "oidvector": ["23 25", ""],
    "money": ["0", "-92233720368547758.08", "92233720368547758.07", "1234.5"],
    "time": ["00:00", "24:00:00", "23:59:59.999999"],
    "timetz": ["00:00+15:59", "24:00-15:59", "12:00:00.5+05:45:30"],
    "interval": ["0", "-1 year 2 mons -3 days 04:05:06.000007", "178000000 years", "100 hours"],
    "interval day to second(1)": ["1 day 00:00:00.25"],
    "json": ["null", '{"b": 1,  "a": 2, "a": 3}', "[1e400, 9007199254740993]", '"\\u0000\\n"'],
    "jsonb": ["null", "{}", '{"é": [1.50, true, {"k": "\\t"}]}', "123456789012345678901234567890"],
    "jsonpath": ["$", 'strict $.a[*] ? (@ > 1 && @.b like_regex "^x")'],
    "xml": ["", "<a b='c'>é &amp; \\</a>", "text <only/>"],
    "bit(3)": ["101", "000"],
    "varbit": ["", "1", "10" * 50],
    "inet": ["192.0.2.1", "192.0.2.1/24", "::ffff:192.0.2.1", "2001:db8::1/64"],
    "cidr": ["192.0.2.0/24", "::/0"],
    "macaddr": ["00:00:5e:00:53:01"],
    "macaddr8": ["02:00:5e:10:00:00:00:01"],
    "point": ["(0,-0)", "(0.1,1e300)", "(NaN,Infinity)"],
    "line": ["{1,-1,0.30000000000000004}"],
    "lseg": ["[(0,0),(1,1.5)]"],
    "box": ["(1,1),(0,0)"],
    "path": ["[(0,0),(1,1)]", "((0,0),(1,1),(2,0))"],
    "polygon": ["((0,0),(1,1),(2,0))"],
    "circle": ["<(0,0),1.5>"],
    "tsvector": ["", "a:1A 'it''s':2,3 é"],
    "tsquery": ["a & !(b | c:*) <2> d", ""],
    "pg_lsn": ["0/0", "FFFFFFFF/FFFFFFFF"],
    "pg_snapshot": ["10:20:10,14"],
    "txid_snapshot": ["10:20:10,14"],
    "aclitem": ["postgres=r*w/postgres", "=r/postgres"],
    "refcursor": ["a cursor"],
    "regclass": ["pg_class", "information_schema.tables"],
    "regcollation": ['"C"'],
    "regconfig": ["english"],
    "regdictionary": ["simple"],
    "regnamespace": ["pg_catalog"],
    "regoper": ["||/"],
    "regoperator": ["+(integer,integer)"],
    "regproc": ["now"],
    "regprocedure": ["abs(integer)"],
    "regrole": ["pg_monitor"],
    "regtype": ["integer", "text[]"],
    "int4range": ["empty", "[1,5]", "(,)"],
    "int8range": ["[-9223372036854775808,0)"],
    "numrange": ["(1.10,2.200]"],
    "daterange": ["[2024-01-02,infinity]"],
    "tsrange": ["[2024-01-02 03:04:05.6,)"],
    "tstzrange": ["[-infinity,2024-01-02 03:04+05:45)"],
    "int4multirange": ["{}", "{[1,2],[5,)}"],
    "int8multirange": ["{[1,2]}"],
    "nummultirange": ["{(1.0,2.5)}"],
    "datemultirange": ["{[2024-01-02,2024-02-01)}"],
    "tsmultirange": ["{[2024-01-02,2024-02-01)}"],
    "tstzmultirange": ["{[2024-01-02,2024-02-01)}"],
    "int4[]": ["{}", "{NULL}", "{{1,2},{3,NULL}}", "[-1:1]={7,8,9}"],
    "text[]": ['{"",NULL,"NULL","a,b","{}","\\\\","\\""}'],
}

# These reject all input, so no user's table can be given a value of them.
INTERNAL = [
    "gtsvector",
    "pg_brin_bloom_summary",
    "pg_brin_minmax_multi_summary",
    "pg_dependencies",
    "pg_mcv_list",
    "pg_ndistinct",
    "pg_node_tree",
]

USER_DEFINITIONS = """
CREATE SCHEMA "Odd Types";
CREATE EXTENSION hstore;
CREATE EXTENSION citext;
CREATE EXTENSION cube;
CREATE EXTENSION ltree SCHEMA "Odd Types";
CREATE TYPE mood AS ENUM ('low', 'it''s fine', '', 'é\\');
ALTER TYPE mood ADD VALUE 'first' BEFORE 'low';
CREATE TYPE "Odd Types"."Mood" AS ENUM ('other');
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE DOMAIN small_positive AS positive CHECK (VALUE < 100);
CREATE DOMAIN price AS numeric(8,3);
CREATE DOMAIN instant AS timestamptz;
CREATE DOMAIN blob AS bytea;
CREATE DOMAIN moods AS mood[];
CREATE TYPE pair AS (label text, mood mood, seen timestamptz);
CREATE TYPE nest AS (inner_pair pair, amounts price[]);
CREATE TYPE float_range AS RANGE (subtype = float8, subtype_diff = float8mi);
"""

USER = {
    "mood": ["low", "it's fine", "", "é\\", "first"],
    '"Odd Types"."Mood"': ["other"],
    "positive": ["2147483647"],
    "small_positive": ["1"],
    "price": ["12345.678", "-1"],
    "instant": ["2024-06-01 10:00:00.5+02", "infinity"],
    "blob": ["\\x00ff"],
    "moods": ["{low,NULL}", "{}"],
    "pair": ['("a, \\"b\\"",low,"2024-06-01 10:00+02")', "(,,)"],
    "nest": ['("(x,low,)","{1.5,NULL}")'],
    "float_range": ["[0.1,0.30000000000000004)", "empty"],
    "float_multirange": ["{[1,2),[3,4)}"],
    "hstore": ["", 'a=>1, "b c"=>NULL, "\\""=>é'],
    "citext": ["MiXed"],
    "cube": ["(1,2),(3,4.5)"],
    '"Odd Types".ltree': ["top.middle.leaf"],
}


def with_arrays(samples):
    """Adds the array type of each type, with each value beside a NULL."""
    arrays = {}
    for name, values in samples.items():
        if not name.endswith("[]"):
            delimiter = ";" if name == "box" else ","
            escaped = (value.replace("\\", "\\\\").replace('"', '\\"') for value in values)
            arrays[f"{name}[]"] = [f'{{"{value}"{delimiter}NULL}}' for value in escaped]
    return arrays | samples


def columns(samples):
    """Column definitions, each named after its type."""
    return ", ".join(f"{quote_name(name)} {name}" for name in samples)


def rows(samples):
    """A VALUES list: a row number and then the samples, padded with NULLs to an all-NULL row."""

    def literal(values, index):
        return "'" + values[index].replace("'", "''") + "'" if index < len(values) else "NULL"

    return "VALUES " + ", ".join(
        f"({index}, {', '.join(literal(values, index) for values in samples.values())})"
        for index in range(max(map(len, samples.values())) + 1)
    )
