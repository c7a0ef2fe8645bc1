"""CEL through `tailrace eval`: the standard, the allowances for table data, and the limits."""

import decimal
import json
import math
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import pytest

from kit.marks import needs_shared
from support.paths import SHARED
from support.program import Program

ROW = '{"n": 7, "x": 2.5, "s": " Ab ", "gone": null, "doc": {"a": [1, null]}, "odd name": 1}'


@pytest.fixture
def program(request, tmp_path):
    """Unlike the common one, needs no server."""
    with Program(request.config.getoption("binary"), tmp_path) as program:
        yield program
    assert program.misconduct() == []
    assert not program.state.exists()


def evaluate(program, expressions, **json_options):
    """Their values. Starting the program takes the time, so many go into each list."""
    values = []
    for start in range(0, len(expressions), 100):
        batch = "".join(f"{expression}\n," for expression in expressions[start : start + 100])
        run = program.run("eval", f"[{batch}]", "--row", ROW)
        values += json.loads(run.stdout, **json_options)
    return values


def expect_values(program, cases):
    """Compares as JSON text, in which 1, 1.0 and true differ."""
    values = evaluate(program, [expression for expression, _ in cases])
    found = [(expression, json.dumps(value)) for (expression, _), value in zip(cases, values)]
    assert found == [(expression, json.dumps(value)) for expression, value in cases]


def expect_errors(program, cases):
    for expression, message in cases:
        run = program.run("eval", "--row", ROW, "--", expression, status=1)
        assert run.stdout == "" and message in run.stderr, expression[:200]


@needs_shared
def test_conformance_sample(program):
    with (SHARED / "data" / "cel-cases.jsonl").open(encoding="utf-8") as lines:
        cases = [json.loads(line) for line in lines]
    expect_values(program, [(case["expr"], case["value"]) for case in cases if "value" in case])
    expect_errors(program, [(case["expr"], "error: ") for case in cases if "value" not in case])


def test_command_line(program):
    assert program.run("eval", "--", "-1").stdout == "-1\n"
    assert program.run("eval", "-1 + 2").stdout == "1\n"
    assert program.run("eval", "-n", '--row={"n": 2}', "--json").stdout == "-2\n"
    assert program.run("eval", "{'a': [1.0, b'hi', 0.1 + 0.2], 2: 'é\\n\\x00'}").stdout == (
        '{"a":[1.0,"aGk=",0.30000000000000004],"2":"é\\n\\u0000"}\n'
    )
    assert "not a JSON object" in program.run("eval", "1", "--row", "[]", status=1).stderr
    assert "not valid JSON" in program.run("eval", "1", "--row", "{", status=1).stderr
    assert "Usage: tailrace eval" in program.run("eval", "-h").stdout
    program.run("eval", status=2)
    program.run("eval", "1", "--rwo", "{}", status=2)


def test_standard_values(program):
    cases = [
        ("unbound || true", True),
        ("'text' && false", False),
        ("1 // a comment\n + 2", 3),
        ("--19 + -(-1)", 20),
        (r"""[r'\', br'\n', '\?\`', '''a'b''']""", ["\\", "XG4=", "?`", "a'b"]),
        ("{'a-b': 1,}.`a-b` + `odd name`", 2),
        ("[1.0 / 0.0, -1.0 / 0.0, 0.0 / 0.0, 1e21]", ["Infinity", "-Infinity", "NaN", 1e21]),
        ("[type(1u), type(null), type(int), map]", ["uint", "null_type", "type", "map"]),
        ("type(duration('0')) == google.protobuf.Duration", True),
        ("[1, 2, 3].map(i, i > 1, i * n)", [14, 21]),
        ("[1].map(n, [2].map(n, n + .n))", [[9]]),
        ("[0, 1].exists(i, 1 / i == 1) && ![0, 1].all(i, 1 / i == 2)", True),
        ("[7, 8][1.0]", 8),
        ("{0: 0, 1: 1, 2: 2, 3: 3, 4: 4, 5: 5, 6: 6, 7: 7, 8u: 8, 'k': 9}[8.0]", 8),
        ("[string(-4.5e-3), string(true), string(b'\\303\\277')]", ["-0.0045", "true", "ÿ"]),
        ("[int('-12'), int(-0.9), uint(1e19), double('1e3')]", [-12, 0, 10**19, 1000.0]),
        ("timestamp('2024-02-29T23:30:00.120-01:00')", "2024-03-01T00:30:00.12Z"),
        ("timestamp(0) - duration('1ns')", "1969-12-31T23:59:59.999999999Z"),
        ("[duration('-1h0.5m'), duration('1.5ms')]", ["-3630s", "0.0015s"]),
        ("duration('61.234s').getMilliseconds()", 234),
        ("'a\\n'.matches('a$') || 'é'.matches(r'\\w') || !'É'.matches('(?i)^(?P<e>é)')", False),
        ("['héllo'.charAt(1), 'héllo'.charAt(5), 'héllo'.substring(1, 3)]", ["é", "", "él"]),
        ("['éaéa'.indexOf('a'), 'éaéa'.indexOf('a', 2), 'éaéa'.indexOf('b')]", [1, 3, -1]),
        ("['éaéa'.lastIndexOf('a'), 'éaéa'.lastIndexOf('a', 2), 'é'.lastIndexOf('')]", [3, 1, 1]),
        ("['aaa'.replace('a', 'b', 2), 'é'.replace('', '-')]", ["bba", "-é-"]),
        ("'a,b,'.split(',') + 'a,b,c'.split(',', 2)", ["a", "b", "", "a", "b,c"]),
        ("'éa'.split('').join('+') + 'Éa'.lowerAscii() + 'éa'.upperAscii()", "é+aÉaéA"),
    ]
    expect_values(program, cases)


def test_allowances(program):
    sha256_of_abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    cases = [
        ("[n + x, n / 2, n / 2.0, n > x]", [9.5, 3, 3.5, True]),
        ("decimal('0.1') + 0.2 == 0.3", True),
        ("string(decimal('19.90') * 1.1)", "21.890"),
        ("string(decimal(0.12345678901234567890) + x)", "2.62345678901234567890"),
        ("string(decimal('10.00') / 4)", "2.50"),
        ("string(decimal(2) / 3)", "0.6666666666666666666666666666666667"),
        ("decimal('9007199254740993') > 9007199254740992", True),
        ("[decimal('Infinity') * -2, decimal('NaN') + 1]", ["-Infinity", "NaN"]),
        ("[int(decimal('-7.9')), double(decimal('1e-2')), decimal('1e3')]", [-7, 0.01, 1000]),
        ("[gone + 1, -gone, !gone, gone < 1, gone == 1, gone == gone]", [None] * 6),
        ("[size(gone), gone.a, gone[0], gone in [1], gone ? 1 : 2]", [None] * 5),
        ("[string(gone), max(1, gone), gone.all(i, i), s.contains(gone)]", [None] * 4),
        ("[gone == null, null != gone, n == null, n + gone == null]", [True, False, False, True]),
        ("[false && gone, gone && false, true || gone, gone || true]", [False, False, True, True]),
        ("[true && gone, gone || false]", [None, None]),
        ("[has(gone), has(n), has(gone.a), has(doc.a)]", [False, True, False, True]),
        ("[coalesce(gone, null, n, 1 / 0), coalesce(doc.a[1], 2), coalesce(gone)]", [7, 2, None]),
        ("[1, gone, 3].filter(i, i > 1)", [3]),
        ("[abs(-3), abs(-x), floor(-x), ceil(x), floor(n)]", [3, 2.5, -3.0, 3.0, 7]),
        ("[round(x), round(-x), round(2.675, 2), round(1.0 / 3, 2)]", [3.0, -3.0, 2.68, 0.33]),
        ("[round(1250, -2), round(1249.9, -2), round(n, 2)]", [1300, 1200.0, 7]),
        ("[sqrt(9), pow(2, 10), sqrt(-1)]", [3.0, 1024.0, "NaN"]),
        ("[min(3, n, 1), max(n, x), min([n, x]), max('a', 'b')]", [1, 7.0, 2.5, "b"]),
        ("[lower('ÉΣ'), upper(s), trim(s), '\\u00a0a b\\n'.trim()]", ["éσ", " AB ", "Ab", "a b"]),
        ("[sha256('abc'), sha256(b'abc')]", [sha256_of_abc] * 2),
        ("now() == now() && now() > timestamp('2024-01-01T00:00:00Z')", True),
    ]
    expect_values(program, cases)


def test_case_changes_only_letters(program):
    text = "".join(map(chr, range(32, 127))) + "Éé, and ASCII again"
    literal = json.dumps(text, ensure_ascii=False)
    cases = [(f"lower({literal})", text.lower()), (f"upper({literal})", text.upper())]
    expect_values(program, cases)


def test_errors(program):
    cases = [
        ("null + 1", 'cannot apply "+" to null and int'),
        ("doc.a[1] < 1", 'cannot apply "<" to null and int'),
        ("!null", 'cannot apply "!" to null'),
        ("gone + 1 / 0", "division by zero"),
        ("gone || 1 / 0 > 0", "division by zero"),
        ("decimal(1) / 0.0", "division by zero"),
        ("1 + 1u", "int and uint"),
        ("5.5 % 2.0", "double and double"),
        ("-(1u)", "uint"),
        ("[1] < [2]", "list and list"),
        ("abs(-9223372036854775808)", "overflows"),
        ("int(-9223372036854775808.0)", "cannot convert"),
        ("{0: 1, 0u: 2}", "the key 0 twice"),
        ("[1][0.5]", "no index 0.5"),
        ("doc.b", 'no key "b"'),
        ("dco.a", 'Did you mean "doc"?'),
        ("uper(s)", 'Did you mean "upper"?'),
        ("string(b'\\xff')", "not valid UTF-8"),
        ("'\\ud800'", "escape"),
        ("timestamp('2023-02-29T00:00:00Z')", "not a timestamp"),
        ("duration('1d')", "not a duration"),
        ("now().getHours('Europe')", "no time zone"),
        (r"s.matches(r'(a)\1')", "RE2"),
        ("s.matches('a(?=b)')", "RE2"),
    ]
    expect_errors(program, cases)


def test_a_rows_doubles_keep_every_digit(program):
    row = {"x": 0.30000000000000004, "y": 0.1}
    printed = program.run("eval", "[x, y]", "--row", json.dumps(row)).stdout
    assert json.loads(printed) == list(row.values())


def test_limits_are_above_real_use(program):
    cases = [
        ("(" * 200 + "n" + ")" * 200, 7),
        (" + ".join(["n"] * 900), 6300),
        (" || ".join(f"n == {i}" for i in range(2000, 0, -1)), True),
        (f"{list(range(700))}.all(a, {list(range(700))}.exists(b, a == b))", True),
        ("size(string(decimal('1e9998') + 0.1))", 10000 + 1),
    ]
    expect_values(program, cases)


def test_limits(program):
    ten = list(range(10))
    doubled = ".map(v, v + v)"
    shared = "[0]" + ".map(v, [v, v])" * 60
    cases = [
        ("1" + " " * 70_000, "64 KiB"),
        ("(" * 60_000, "250 levels"),
        ("[" * 60_000, "250 levels"),
        ("true ? 1 : " * 5000 + "1", "250 levels"),
        ("n+" * 30_000 + "n", "1,000 operations"),
        ("!" * 60_000 + "true", "1,000 operations"),
        ("doc" + ".a" * 30_000, "1,000 operations"),
        ("[0]" + f".map(v, {'[' * 200}v{']' * 200})" * 6, "1,000 levels"),
        (f"{ten}.all(v, " * 12 + "true" + ")" * 12 + " || true", "10,000,000 steps"),
        ("[" + "unbound," * 8000 + "]", "10,000,000 steps"),
        (f"{shared} == {shared}", "10,000,000 steps"),
        (shared, "10,000,000 steps"),
        (f"'{'a' * 60}!'.matches('^(a|aa)+$')", "10,000,000 steps"),
        (f"['a']{doubled * 18}[0].matches('a*a*[bc]')", "10,000,000 steps"),
        ("['ab']" + doubled * 60, "128 MiB"),
        ("[[1]]" + doubled * 60, "128 MiB"),
        ("[decimal('1.1')]" + ".map(v, v * v)" * 60, "10,000 digits"),
        ("decimal('1e999999999')", "10,000 digits"),
    ]
    expect_errors(program, cases)


def random_decimal(rng):
    # Runs of nines and zeros make carries, and near misses in long division.
    alphabet = rng.choice(["0123456789", "0123456789", "09", "9", "0001", "05"])
    digits = "".join(rng.choices(alphabet, k=rng.choice([1, 2, 9, 10, 18, 19, 27, 70])))
    return Decimal(f"{rng.choice('+-')}{digits}e-{rng.choice([0, 1, 2, 9, 12, 40])}")


def rounded_quotient(a, b):
    places = max(34 - a.adjusted() + b.adjusted(), -a.as_tuple().exponent)
    exact = Fraction(a) / Fraction(b) * 10**places
    return Decimal(math.floor(abs(exact) + Fraction(1, 2))).scaleb(-places).copy_sign(a * b)


def test_decimals_agree_with_python(program, rng, size):
    expected = {}
    with decimal.localcontext(prec=1000, rounding=decimal.ROUND_HALF_UP):
        for _ in range(size(200, 5000)):
            a, b, places = random_decimal(rng), random_decimal(rng), rng.randint(-12, 20)
            x, y = f"decimal('{a}')", f"decimal('{b}')"
            expected[f"[{x} + {y}, {x} - {y}, {x} * {y}, {x} < {y}]"] = [a + b, a - b, a * b, a < b]
            expected[f"[round({x}, {places}), floor({x}), ceil({x})]"] = [
                a.quantize(Decimal(1).scaleb(-places)),
                math.floor(a),
                math.ceil(a),
            ]
            if b:
                expected[f"[{x} / {y}, {x} % {y}]"] = [rounded_quotient(a, b), a % b]
            real = rng.choice([float(a), rng.randint(-(10**6), 10**6) / 1000])
            printed = Decimal(repr(real))
            expected[f"[decimal(dyn({real!r})), decimal(round({real!r}, 2))]"] = [
                printed,
                Decimal(repr(float(printed.quantize(Decimal("0.01"))))),
            ]
    assert dict(zip(expected, evaluate(program, list(expected), parse_float=Decimal))) == expected


def test_time_zones_agree_with_python(program, rng, size):
    zones = "UTC Europe/Dublin America/New_York America/Nuuk Australia/Lord_Howe Asia/Kathmandu"
    zones += " Africa/Casablanca Pacific/Apia America/Santiago Asia/Jerusalem"
    parts = "FullYear Month Date DayOfYear DayOfWeek Hours Minutes Seconds".split()
    accessors = ", ".join(f"t.get{part}(z)" for part in parts)
    cases = []
    for _ in range(size(500, 20_000)):
        # Past 2037 the files give a rule in place of a list.
        year = rng.choice([rng.randint(2, 9998), rng.randint(1900, 2100)])
        day = rng.choice([0, 59, 85, 300, 364, rng.randint(0, 364)]) + rng.uniform(-3, 3)
        seconds = int((datetime(year, 1, 1, tzinfo=timezone.utc) + timedelta(day)).timestamp())
        zone = rng.choice(zones.split())
        t = datetime.fromtimestamp(seconds, ZoneInfo(zone))
        date = [t.year, t.month - 1, t.day, t.timetuple().tm_yday - 1, t.isoweekday() % 7]
        expression = f"[timestamp({seconds})].map(t, ['{zone}'].map(z, [{accessors}]))[0][0]"
        cases.append((expression, [*date, t.hour, t.minute, t.second]))
    expect_values(program, cases)
