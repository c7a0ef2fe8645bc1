"""CSV files as people save them, through `import` and through CsvSource."""

import csv
import gzip
import io
import json
import signal
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest

from blueprints.kit import crash_at, on_postgres, on_sqlite
from kit.faults import frozen
from kit.marks import needs_shared
from support.blueprints import chain, keep, node, sink
from support.paths import SHARED
from support.waiting import longest_wait

SKIP = ("--error-policy", "skip")


def save(site, content, name="in.csv"):
    path = site.program.home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def load(site, content, *flags, status=0):
    return site.program.run("import", save(site, content), "t", *flags, status=status)


def rows(db):
    return db.query(f"SELECT * FROM t ORDER BY {'ctid' if db.is_postgres else 'rowid'}")


def numbered(count):
    return "id,label\n" + "".join(f"{i},item {i}\n" for i in range(1, count + 1))


def cases(**named):
    return [pytest.param(*case, id=name) for name, case in named.items()]


CLEAN = 'id,full name,amount,day\n1,Zoë €,1234.5,2026-01-25\n2,"Doe, J",-7.25,2026-02-03\n'
CLEAN_ROWS = [(1, "Zoë €", 1234.5, "2026-01-25"), (2, "Doe, J", -7.25, "2026-02-03")]


def respelt(delimiter, amounts=("1234.5", "-7.25"), days=("2026-01-25", "2026-02-03")):
    out = io.StringIO()
    header = ("id", "full name", "amount", "day")
    csv.writer(out, delimiter=delimiter).writerows(
        [header, *zip((1, 2), ("Zoë €", "Doe, J"), amounts, days)]
    )
    return out.getvalue()


SAVED = {
    "clean": CLEAN,
    "tabs": respelt("\t"),
    "pipes": respelt("|"),
    "bom": "\ufeff" + CLEAN,
    "utf-16": respelt("\t").encode("utf-16"),
    "utf-16-be-unmarked": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip-padded": gzip.compress(CLEAN.encode()) + bytes(40_000),
    "gzip-members": b"".join(gzip.compress(part.encode()) for part in (CLEAN[:30], "", CLEAN[30:])),
    "returns": CLEAN.replace("\n", "\r").rstrip(),
    "blank-rows": CLEAN.replace("\n", "\n\r\n  \n,,,\n"),
    "titles": "Orders\nExported by,Ann,on 2026-03-01\n\n" + CLEAN,
    "padded-titles": "Orders, Q1;;;\r\nExported;2026-03-01;;\r\n" + respelt(";"),
    "sep-line": "sep=;\n" + respelt(";"),
    "header-case": CLEAN.replace("id,full name,amount", ' ID ,"Full  Name\u00a0",AMOUNT'),
    "padded-fields": CLEAN.replace(",", ", ").replace(",  J", ", J"),
    "trailing-delimiter": CLEAN.replace("\n", ",\n"),
    "german": respelt(";", ("1.234,5", "-7,25"), ("25.01.2026", "03.02.2026")),
    "french": respelt(";", ("1\u202f234,5", "\u22127,25"), ("25/01/2026", "03/02/2026")),
    "american": respelt(",", ("1,234.5", "(7.25)"), ("1/25/26", "2/3/26")),
    "month-names": respelt(",", ("1.2345E+03", "-725e-2"), ("25-Jan-26", "February 3, 2026")),
}


@on_sqlite
@pytest.mark.parametrize("way", SAVED)
def test_a_file_gives_the_clean_result_however_it_was_saved(site, db, way):
    load(site, SAVED[way])
    assert list(db.columns("t")) == ["id", "full_name", "amount", "day"]
    assert rows(db) == CLEAN_ROWS


@needs_shared
@on_sqlite
def test_csv_spectrum(site, db):
    files = sorted((SHARED / "data" / "csv-spectrum").glob("*.csv"))
    assert len(files) == 11
    for file in files:
        site.program.run("import", str(file), file.stem, "--types", "text")
        names = db.columns(file.stem)
        found = [dict(zip(names, row)) for row in db.query(f"SELECT * FROM {file.stem}")]
        assert found == json.loads(file.with_suffix(".json").read_bytes()), file.name


@needs_shared
def test_a_real_sensors_readings_keep_every_digit(site, db):
    file = SHARED / "data" / "machine-temperature.csv"
    site.program.run("import", str(file), "t")
    assert list(db.columns("t").values()) == (
        ["timestamp without time zone", "numeric"] if db.is_postgres else ["TIMESTAMP_TEXT", "REAL"]
    )
    assert [list(map(str, row)) for row in rows(db)] == list(csv.reader(file.open()))[1:]


@on_postgres
def test_guessed_types(site, db):
    noon = datetime(2026, 3, 4, 12)
    guesses = [
        ("bigint", ["-9223372036854775808", "1,234,567"], [-(2**63), 1234567]),
        ("numeric", ["9223372036854775808", "1"], [Decimal(2**63), Decimal(1)]),
        ("numeric", ["1.10", "0." + "3" * 40], [Decimal("1.10"), Decimal("0." + "3" * 40)]),
        ("boolean", ["TRUE", "false"], [True, False]),
        ("date", ["2024/02/29", ""], [date(2024, 2, 29), None]),
        ("timestamp without time zone", ["4 Mar 2026 12:00 PM", "2026-03-04T12:00"], [noon] * 2),
        (
            "timestamp with time zone",
            ["2026-03-04 06:30:00-05:30", "2026-03-04T12:00:00.000Z"],
            [noon.replace(tzinfo=timezone.utc)] * 2,
        ),
    ]
    kept = [
        ["1", "007"],
        ["+4930123", "+4940123"],
        ["12E3", "15E2"],
        ["192.168.100.200", "172.116.254.100"],
        ["1.2.24", "1.3.10"],
        ["1,2", "3,4"],
        ["2026-02-28", "2026-02-30"],
        ["25/03/2026", "03/25/2026"],
        ["24-Jan-15", "99-Mar-05"],
        ["03-03-2026", "45-01-02"],
        ["25-Mar-26", "45-01-02"],
        ["45-01-02", "25-Mar-26"],
        ["2026-03-04 12:00:00.123456789", "2026-03-04 12:00:00"],
        ["NaN", "inf"],
    ]
    guesses += [("text", texts, texts) for texts in kept]
    out = io.StringIO()
    header = [f"c{i}" for i in range(len(guesses))]
    csv.writer(out).writerows([header, *zip(*(texts for _, texts, _ in guesses))])
    load(site, out.getvalue())
    assert list(db.columns("t").values()) == [type for type, _, _ in guesses]
    assert list(map(list, zip(*rows(db)))) == [values for _, _, values in guesses]
    assert str(rows(db)[0][2]) == "1.10"


@on_sqlite
def test_the_last_row_has_its_say_on_types_and_encoding(site, db):
    body = "1,2,0.5,03/04/2026,plain text to fill the file\n" * 7000
    text = f"zip,n,ratio,day,note\n{body}08123,n/a,0.10,03/25/2026,café\n"
    run = load(site, text.encode("cp1252"))
    assert rows(db)[-2:] == [
        ("1", "2", "0.5", "2026-03-04", "plain text to fill the file"),
        ("08123", "n/a", "0.10", "2026-03-25", "café"),
    ]
    assert 'in.csv:7002: "n/a" is unlike the other values of "n"' in run.stderr
    assert '"zip"' not in run.stderr


@on_sqlite
@pytest.mark.parametrize(
    "text, flag, outcomes",
    cases(
        date=("a;b\nx;03/04/2026\n", "date-order", {"dmy": "2026-04-03", "mdy": "2026-03-04"}),
        short_year=("a;b\nx;24-01-31\n", "date-order", {"ymd": "2024-01-31"}),
        plus=('a,b\nx,"+1,234"\n', "decimal", {".": 1234, ",": 1.234}),
        point=("a;b\nx;1.234\n", "decimal", {"point": 1.234, "comma": 1234}),
        comma=('a,b\nx,"1,234"\n', "decimal", {".": 1234, ",": 1.234}),
    ),
)
def test_an_ambiguous_value_asks_for_a_setting(site, db, text, flag, outcomes):
    refusal = load(site, text, status=1).stderr
    assert "in.csv:2: column 2 (b): " in refusal and "is ambiguous" in refusal
    assert f"--{flag}" in refusal and not db.has("t")
    for choice, value in outcomes.items():
        load(site, text, f"--{flag}", choice)
        assert rows(db) == [("x", value)]
        db.execute("DROP TABLE t")


@on_sqlite
@pytest.mark.parametrize(
    "text, flags, names, expected",
    cases(
        another_column_settles=("a;b\n1.234;0,5\n", [], "a b", [(1234, 0.5)]),
        plus_thousands=("a;b\n+1.234;0,5\n", [], "a b", [(1234, 0.5)]),
        year_first=("a\n24-Jan-15\n", ["--date-order=ymd"], "a", [("2024-01-15",)]),
        last_letter=("a,b\n1,שלום".encode("cp1255"), ["--encoding=cp1255"], "a b", [(1, "שלום")]),
        commas_mean_points=("a,b\n1.234,x\n", [], "a b", [(1.234, "x")]),
        one_column=("v\n1,5\n2,25\n", [], "v", [(1.5,), (2.25,)]),
        pipes_in_values=(
            "id,tags\n1,a|b|c\n2,d|e|f\n",
            [],
            "id tags",
            [(1, "a|b|c"), (2, "d|e|f")],
        ),
        no_header=("1,a\n2,b\n", [], "column_1 column_2", [(1, "a"), (2, "b")]),
        said_to_have_none=("a,b\n", ["--header=false"], "column_1 column_2", [("a", "b")]),
        said_to_have_one=("1,2\n3,4\n", ["--header=true"], "1 2", [(3, 4)]),
        header_line=("x,y\na,b\nc,d\n", ["--header=2"], "a b", [("c", "d")]),
        years=("land,2025,2026\nFiji,1,2\n", [], "land 2025 2026", [("Fiji", 1, 2)]),
        odd_names=(",É,é\nx,y,z\n", [], "column_1 é é_2", [("x", "y", "z")]),
        notes=("By,Ann\nFor,Bob\n\na,b\nx,1\n", [], "a b", [("x", 1)]),
        narrow_notes=("On,2026-03-01\na,b,c\nx,y,1\n", [], "a b c", [("x", "y", 1)]),
        blank_below_header=("a,b\n\nx,y\nz,w\n", [], "a b", [("x", "y"), ("z", "w")]),
        only_header=("a,b\n", [], "a b", []),
        given=(
            "a:b\n007:Да\n".encode("cp1251"),
            ["--delimiter=:", "--encoding=cp1251", "--types=A=integer"],
            "a b",
            [(7, "Да")],
        ),
    ),
)
def test_layouts(site, db, text, flags, names, expected):
    load(site, text, *flags)
    assert (list(db.columns("t")), rows(db)) == (names.split(), expected)


@on_sqlite
@pytest.mark.parametrize(
    "content, flags, status, message",
    cases(
        empty=("\n", [], 1, "in.csv is empty"),
        workbook=(b"PK\3\4....", [], 1, "Save it as CSV"),
        cut_short=(gzip.compress(numbered(999).encode())[:-20], [], 1, "cut short"),
        after_gzip=(gzip.compress(b"a,b\n1,2\n") + b"3,4\n", SKIP, 1, "follow its gzip stream"),
        after_padding=(gzip.compress(b"a\n1\n") + bytes(40_000) + b"2", [], 1, "follow its gzip"),
        half_a_member=(gzip.compress(b"a\n1\n") + b"\x1f", [], 1, "cut short"),
        too_wide=("a," * 1600 + "a\n", [], 1, "1601 columns, and the limit is 1600"),
        short_rows=("a,b,c\n1,2\n3,4\n", [], 1, "in.csv:2: column 3 (c): the row ends"),
        long_rows=("a,b\n1,2,3,4\n5,6,7,8\n", [], 1, "in.csv:2: column 3: the row has more"),
        typed_stranger=(CLEAN, ["--types=x=date"], 1, "Its columns are: id, full_name"),
        key_stranger=(CLEAN, ["--key=x"], 1, '--key names "x"'),
        bad_type=(CLEAN, ["--types=id=int"], 2, "one of string|number"),
        bad_encoding=(CLEAN, ["--encoding=utf-8//IGNORE"], 2, '"encoding" takes'),
    ),
)
def test_refusals_name_their_cause(site, db, content, flags, status, message):
    assert message in load(site, content, *flags, status=status).stderr
    assert not db.has("t")


@on_sqlite
def test_a_title_and_a_row_of_totals_are_pointed_out(site, db):
    warnings = load(site, "Sales\nitem,n\na,1\nb,2\nTotal,3\n").stderr
    assert "what is above line 2 is taken for a title" in warnings
    assert "in.csv:5 looks like a row of totals" in warnings
    assert rows(db) == [("a", 1), ("b", 2), ("Total", 3)]


@on_sqlite
def test_a_line_set_apart_from_one_column_of_text_asks_for_a_setting(site, db):
    text = "Customers\n\nname\nAnn\nBob\n"
    refusal = load(site, text, status=1).stderr
    assert (
        "in.csv:1 is ambiguous" in refusal and "(--header) to the header's line: 1 or 3" in refusal
    )
    assert not db.has("t")
    assert load(site, text, "--header=3").stderr == ""
    assert load(site, "name\n\nCy\nDee\n").stderr == ""
    assert (list(db.columns("t")), rows(db)) == (["name"], [("Ann",), ("Bob",), ("Cy",), ("Dee",)])


@on_sqlite
@pytest.mark.parametrize(
    "text, is_doubtful",
    cases(
        one_column=("Customers\nname\nAnn\n", True),
        values=("Ann,unknown,2026-01-25\nBob,5,2026-01-26\n", True),
        one_column_of_numbers=("n\n\n1\n2\n", False),
        years=("land,2025,2026\nFiji,1,2\n", False),
    ),
)
def test_a_doubtful_header_is_pointed_out(site, text, is_doubtful):
    assert ("in.csv:1 is taken for the header" in load(site, text).stderr) == is_doubtful


@on_sqlite
def test_many_warnings_of_one_kind_hide_no_other(site):
    for i in range(25):
        save(site, "id,name\n1,Zoë\n".encode("cp1252"), f"in/a{i}.csv")
    save(site, "Late\nid\tother\n2\tx\n", "in/b.csv")
    warnings = site.program.run("import", "in/*.csv", "t").stderr
    assert warnings.count("is not UTF-8") == 20
    assert "b.csv: what is above line 2" in warnings and 'lacks the column "other"' in warnings


@on_sqlite
def test_a_text_column_gets_its_fields_as_written(site, db):
    db.execute("CREATE TABLE t (answer text, day text, phone varchar(20), n text, doubt text)")
    fields = ("TRUE", "25.01.2026", "555 123 456", "1.5e-3", "03/04/2026")
    text = "answer,day,phone,n,doubt\n" + ",".join(fields)
    load(site, text)
    load(site, text, "--types=day=date")
    assert rows(db) == [fields, ("TRUE", "2026-01-25", *fields[2:])]


@on_sqlite
def test_a_second_file_is_read_as_the_first_was(site, db):
    header = "n;day;at;zoned;phone\n"
    load(site, header + "1234.50;2026-01-25;2026-01-25 00:00;2026-01-25 00:00Z;555 CALL\n")
    load(site, header + "1.234,50;25.01.2026;25.01.2026;25.01.2026;555 123 456\n")
    same = ("1234.50", "2026-01-25", "2026-01-25 00:00:00", "2026-01-25 00:00:00+00:00")
    assert rows(db) == [(*same, "555 CALL"), (*same, "555 123 456")]
    assert '"soon" is not a date' in load(site, "n,day\n1,soon\n", status=1).stderr


def test_a_number_too_small_for_a_double_is_refused(site, db):
    text = f"n\n1e-400\n-0.{'0' * 330}1\n0e-400\n5e-324\n"
    run = load(site, text, "--types=n=number", *SKIP)
    assert 'in.csv:2: column 1 (n): "1e-400" is not within the range' in run.stderr
    load(site, text, *SKIP)
    assert rows(db) == [(0,), (5e-324,)] * 2


@on_postgres
def test_a_number_beyond_a_real_is_refused(site, db):
    db.execute("CREATE TABLE t (n real)")
    run = load(site, "n\n1e-50\n1e+50\n0\n0.1\n-Infinity\n", *SKIP)
    assert run.stderr.count("is not within the range") == 2
    assert rows(db) == [(0,), (0.1,), (float("-inf"),)]


def test_values_for_a_generated_column_are_pointed_out(site, db):
    db.execute("CREATE TABLE t (n int, twice int GENERATED ALWAYS AS (2 * n) STORED)")
    assert '"twice" of t is generated' in load(site, "n,Twice\n1,5\n").stderr
    assert load(site, "n\n2\n").stderr == ""
    assert rows(db) == [(1, 2), (2, 4)]


@on_postgres
def test_a_time_column_takes_times_as_people_write_them(site, db):
    db.execute("CREATE TABLE t (id int, at time)")
    good = {
        "12:30": time(12, 30),
        "9:05": time(9, 5),
        "9:05:01.25": time(9, 5, 1, 250000),
        "1:05 PM": time(13, 5),
        "12:00am": time(0),
        "12:00:01 pm": time(12, 0, 1),
    }
    bad = ["12", "12:", "12:60", "24:01", "13:00 PM", "12:30.5", "PM", ":pm"]
    load(site, "id,at\n" + "".join(f"1,{text}\n" for text in [*good, *bad]), *SKIP)
    assert [at for _, at in rows(db)] == list(good.values())


@on_sqlite
def test_the_stores_own_tables_are_refused(site):
    run = site.program.run("import", save(site, CLEAN), "X_Blueprints", status=1)
    assert "one of the store's own tables" in run.stderr


@on_sqlite
def test_each_bad_row_costs_only_itself(site, db):
    lines = [
        b"id,label",
        '1,"twö\r\nlínes"'.encode(),
        b"2",
        b"3,c,surplus",
        b'4,"stray',
        '5,"gööd é"'.encode(),
        b'6,"big" end',
        b"seven,g",
        b"8,\xff",
        b"9,nul\0",
        b'10,"open',
        b"11,last",
    ]
    report = json.loads(
        load(site, b"\r\n".join(lines), "--types=id=integer", *SKIP, "--json").stdout
    )
    assert rows(db) == [(1, "twö\r\nlínes"), (5, "gööd é"), (11, "last")]
    assert (report["rows"], report["skipped"]) == (3, 8)
    assert [row["reason"] for row in report["skipped_rows"]] == [
        "in.csv:4: column 2 (label): the row ends before this column",
        "in.csv:5: column 3: the row has more fields than the file has columns",
        "in.csv:6: column 2 (label): its quote is not closed where a field ends",
        "in.csv:8: column 2 (label): there is text after its closing quote",
        'in.csv:9: column 1 (id): "seven" is not an integer',
        'in.csv:10: column 2 (label): it has bytes that are not of the file\'s "encoding"',
        "in.csv:11: column 2 (label): it has a NUL character",
        "in.csv:12: column 2 (label): its quote is never closed",
    ]


@on_sqlite
def test_a_row_has_a_limit(site, db):
    huge = "x" * (17 << 20)
    text = f'{numbered(300)}301,"open\n302,{huge}\n303,last\n'
    run = load(site, text, "--types=text", *SKIP)
    assert "in.csv:302: column 2 (label): its quote is not closed within the 16 MiB" in run.stderr
    assert "in.csv:303: column 2 (label): the row is longer than 16 MiB" in run.stderr
    assert rows(db)[-2:] == [("300", "item 300"), ("303", "last")]


@pytest.mark.threads
def test_rows_that_the_table_refuses_follow_the_policy(site, db):
    db.execute("CREATE TABLE t (id integer CHECK (id <> 9000), label text NOT NULL)")
    text = numbered(9100).replace("9050,item 9050", "9050,")
    refusal = load(site, text, status=1).stderr
    assert "error: in.csv:9001: " in refusal and "--error-policy skip" in refusal
    assert rows(db) == []
    report = json.loads(load(site, text, *SKIP, "--json").stdout)
    assert [row["place"] for row in report["skipped_rows"]] == ["in.csv:9001", "in.csv:9051"]
    assert sorted(rows(db)) == [(i, f"item {i}") for i in range(1, 9101) if i not in (9000, 9050)]


@on_sqlite
def test_a_constraint_that_ends_the_transaction_is_named(site, db):
    db.execute("CREATE TABLE t (id integer, v text UNIQUE ON CONFLICT ROLLBACK)")
    refusal = load(site, "id,v\n1,x\n2,x\n3,y\n", *SKIP, status=1).stderr
    assert "UNIQUE constraint failed: t.v" in refusal
    assert rows(db) == []


@on_postgres
def test_a_deferred_foreign_key_names_its_row(site, db):
    db.execute(
        "CREATE TABLE known (id int PRIMARY KEY); INSERT INTO known VALUES (1), (3)",
        "CREATE TABLE t (id int PRIMARY KEY REFERENCES known INITIALLY DEFERRED,"
        " next int REFERENCES t INITIALLY DEFERRED)",
    )
    assert "skipping in.csv:3: " in load(site, "id,next\n1,3\n2,\n3,\n", *SKIP).stderr
    assert rows(db) == [(1, 3), (3, None)]


@pytest.mark.fault_points
def test_a_killed_import_leaves_nothing(site, db):
    site.migrate()
    before = db.objects()
    with site.program.environment(TAILRACE_CRASH_AT="mid_copy:2"):
        run = site.program.start("import", save(site, numbered(17000)), "t")
    run.expect_exit(-signal.SIGKILL, timeout=longest_wait())
    assert db.objects() == before
    site.program.run("import", "in.csv", "t")
    assert db.objects() == before | {("table", "t")}
    assert (db.count("t"), db.count("x_writers")) == (17000, 0)


@pytest.mark.fault_points
@on_sqlite
def test_a_file_that_changes_meanwhile_is_not_imported(site, db):
    path = save(site, numbered(30000))
    run = frozen(site.program, "mid_copy", lambda: site.program.start("import", path, "t"))
    save(site, numbered(10))
    run.process.send_signal(signal.SIGCONT)
    assert "in.csv" in run.expect_exit(1, timeout=longest_wait()).stderr
    assert not db.has("t")


def test_a_key_upserts_and_is_remembered(site, db):
    load(site, "id,v\n1,a\n2,b\n1,c\n", "--key", "ID")
    load(site, "V,Id\nd,2\ne,3\n")
    assert sorted(rows(db)) == [(1, "c"), (2, "d"), (3, "e")]


@on_postgres
def test_a_table_that_exists_lends_its_names_and_types(site, db):
    db.execute('CREATE TABLE t ("OrderID" int, "Due Day" date, note text, extra int DEFAULT 5)')
    run = load(site, " order id ;NOTE;due_day\n007;03/04/2026;25.1.2026\n8;x;soon\n", *SKIP)
    assert 'in.csv:3: column 3 (Due Day): "soon" is not a date' in run.stderr
    load(site, "9,2026-01-01,1.50,6\n")
    assert rows(db) == [(7, date(2026, 1, 25), "03/04/2026", 5), (9, date(2026, 1, 1), "1.50", 6)]
    assert 'lacks the column "other"' in load(site, "note,other\na,b\n", status=1).stderr


@on_postgres
def test_many_rows_meet_the_tables_own_types_and_rules(site, db):
    db.execute(
        "CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN price AS numeric(5, 1)",
        "CREATE TABLE t (id smallint GENERATED ALWAYS AS IDENTITY, m mood, p price, v varchar(2),"
        " j jsonb, twice int GENERATED ALWAYS AS (2 * id) STORED)",
    )
    text = "id,m,p,v,j\n" + "7,calm,1.25,ab,[1]\n" * 600
    assert "in.csv:602: " in load(site, text + "7,calm,1,long,1\n", *SKIP).stderr
    assert rows(db) == [(7, "calm", Decimal("1.3"), "ab", [1], 14)] * 600
    db.execute("CREATE RULE ignored AS ON INSERT TO t DO INSTEAD NOTHING")
    load(site, text)
    assert db.count("t") == 600


@on_postgres
def test_row_security_is_not_bypassed(site, db):
    role = db.database.new_role()
    db.execute(
        f"GRANT CREATE ON SCHEMA public TO {role.user}",
        f"CREATE TABLE t (id int, label text); GRANT ALL ON t TO {role.user}",
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id < 5)",
    )
    site.program.store = role.address
    assert "row-level security" in load(site, numbered(600), status=1).stderr
    assert db.count("t") == 0


@on_sqlite
def test_the_files_of_a_pattern_may_each_have_their_own_dialect(site, db):
    save(site, "id,Day,n\n1,03/04/2026,2\n", "in [1]/a.csv")
    save(site, gzip.compress(b" N ,ID,day\n2.5,2,25/04/2026\n"), "in [1]/b.csv.gz")
    save(site, "id;n\n3;0,5\n".encode("utf-16"), "in [1]/c[*].csv")
    run = site.program.run("import", "in [1]/*.csv*", "t")
    assert 'c[*].csv lacks the column "day"' in run.stderr
    site.program.run("import", "in [1]/c[*].csv", "t")
    assert rows(db) == [(1, "2026-04-03", 2), (2, "2026-04-25", 2.5), *[(3, None, 0.5)] * 2]
    assert "no file matches" in site.program.run("import", "*.tsv", "t", status=1).stderr


@on_postgres
def test_what_postgresql_writes_comes_back(site, db, size):
    db.execute(
        "CREATE TABLE given AS SELECT g::bigint AS id, E'one\\n2,\"two\"' AS v"
        f" FROM generate_series(4, {size(30_000, 200_000)}) g"
        " UNION ALL VALUES (1, ''), (2, NULL), (3, 'NULL')"
    )
    out = io.StringIO()
    with db.session() as cursor:
        cursor.copy_expert("COPY given TO STDOUT (FORMAT csv, HEADER)", out)
    load(site, out.getvalue())
    assert rows(db) == db.query("TABLE given")
    db.execute("DROP TABLE t")
    load(site, '\ufeffid,v\r\n1,""\r\n2,\r\n3,NULL\r\n')
    assert db.query("SELECT id, v FROM t") == [(1, ""), (2, None), (3, "NULL")]


@on_sqlite
def test_the_lines_of_one_field_do_not_decide_the_delimiter(site, db):
    poem = "a, b\n" * 30
    load(site, f'"id"|"poem"\n"1"|"\n{poem}"\n')
    assert rows(db) == [(1, f"\n{poem}")]


@on_sqlite
def test_a_number_among_its_like_is_not_taken_for_an_address(site, db):
    lines = ("1.113.180.167;192.168.100.200", "2.879;0", "4.306.860.877;0", "7.001.002;0")
    load(site, "\n".join(["n;host", *lines]))
    assert rows(db) == [
        (1113180167, "192.168.100.200"),
        *((n, "0") for n in (2879, 4306860877, 7001002)),
    ]


@on_sqlite
def test_random_text_survives_any_dialect(site, db, rng, size):
    def text():
        length = rng.choice((1, 3, 10, 10, 10, 300))
        return "".join(rng.choices('ab1 ,;|\t""\r\n\\é€', k=length))

    for _ in range(size(6, 200)):
        written = [(str(i), text(), text()) for i in range(rng.choice((1, 20, 1500)))]
        out = io.StringIO()
        quoting = rng.choice((csv.QUOTE_MINIMAL, csv.QUOTE_ALL))
        writer = csv.writer(out, delimiter=rng.choice(",;|\t"), quoting=quoting)
        writer.writerows([("id", "a", "b"), *written])
        encoding = rng.choice(("utf-8", "utf-8-sig", "utf-16", "cp1252"))
        load(
            site,
            rng.choice((bytes, gzip.compress))(out.getvalue().encode(encoding)),
            "--types=text",
        )
        assert rows(db) == written
        db.execute("DROP TABLE t")


@on_postgres
def test_random_values_survive_any_spelling(site, db, rng, size):
    for _ in range(size(4, 100)):
        marks = str.maketrans(",.", rng.choice((",.", ".,", "\u00a0,", "'.")))
        form = rng.choice(("%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d %b %Y %H:%M:%S"))
        written = [
            (
                rng.randint(-(2**63), 2**63 - 1) >> rng.randrange(64),
                Decimal(rng.randint(-(10**25), 10**25)).scaleb(-rng.randrange(1, 28)),
                datetime(1900, 1, 1) + timedelta(seconds=rng.randrange(2**33)),
            )
            for _ in range(400)
        ]
        lines = [f"{n:,};{d:,f};".translate(marks) + at.strftime(form) for n, d, at in written]
        load(site, "\n".join(["n;d;at", *lines]))
        assert repr(rows(db)) == repr(written)
        db.execute("DROP TABLE t")


def loading(*steps, policy="fail", key=None, **config):
    source = node("CsvSource", **{"path": "in.csv"} | config)
    target = sink("t", **({"key": key} if key else {}))
    return chain("load", source, *steps, target, error_policy=policy)


def test_a_blueprint_reads_the_files_beside_it(site, db):
    save(site, "ID;Amount\n1;1,5\n2;-2,5\n", "jobs [a]/data/1.csv")
    save(site, gzip.compress(b"amount ,id\n3.5,3\n"), "jobs [a]/data/2.csv.gz")
    blueprint = loading(keep("amount > 0"), key="id", path="data/*", types={"Amount": "number"})
    file = save(site, json.dumps(blueprint), "jobs [a]/load.json")
    assert site.report("preview", file, "--rows", "1")[0]["rows"] == [{"id": "1", "amount": "1.5"}]
    site.program.run("run", file, "--once")
    assert sorted(rows(db)) == [(1, 1.5), (3, 3.5)]
    save(site, "id,amount\n1,9\n4,4\n", "jobs [a]/data/3.csv")
    site.program.run("run", file, "--once")
    assert sorted(rows(db)) == [(1, 9), (3, 3.5), (4, 4)]


@on_sqlite
def test_a_blueprints_settings_are_checked_offline(site):
    wrong = {
        "delimiter": ";;",
        "header": 0,
        "decimal": "x",
        "types": {"a": 1},
        "encoding": "elvish",
    }
    found = site.report("validate", site.file(loading(**wrong)), status=1)["diagnostics"]
    assert {each["path"].rpartition("/")[2] for each in found} == set(wrong)


def test_a_blueprint_sets_bad_rows_aside_and_replays_them(site, db):
    db.execute("CREATE TABLE t (id integer, n integer CHECK (n > 0))")
    path = site.program.home / save(site, "id,n\n1,1\n2,two\n3,-3\n4\n5,5\n")
    types = {"n": "integer"}
    assert "in.csv:3: column 2 (n)" in site.once(loading(types=types), status=1).stderr
    assert rows(db) == []

    def lines():
        letters = site.report("dead-letters", "load")
        return sorted(place for letter in letters for place in letter["key"].values())

    site.once(loading(policy="dead_letter", types=types))
    assert rows(db) == [(1, 1), (5, 5)]
    assert lines() == [f"{path}:{line}" for line in (3, 4, 5)]
    save(site, "id,n\n1,1\n2,2\n3,3\n4\n5,5\n")
    site.program.run("dead-letters", "load", "--replay", status=1)
    assert sorted(rows(db)) == [(1, 1), (2, 2), (3, 3), (5, 5)]
    assert lines() == [f"{path}:5"]


@pytest.mark.fault_points
def test_a_killed_blueprint_leaves_no_rows_and_then_appends_them_once(site, db):
    save(site, numbered(17000))
    crash_at(site, loading(), "mid_copy", 2)
    assert not db.has("t")
    with site.serving() as daemon:
        daemon.wait_for(lambda: db.has("t"), "the table")
    assert db.query("SELECT count(*), count(DISTINCT id) FROM t") == [(17000, 17000)]
