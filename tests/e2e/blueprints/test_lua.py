"""LuaTransform: rows, columns and values, and scripts that misbehave."""

import os
import re
import resource
import signal
from decimal import Decimal
from pathlib import Path

import pytest

from blueprints.kit import (
    ALL_ITEMS,
    assert_holds,
    change_items,
    crash_at,
    create_items,
    ids,
    insert_items,
    ledger,
    named,
    on_postgres,
    on_sqlite,
    span,
    wait_until_holds,
)
from kit.reports import assert_explained
from support.blueprints import chain, graph, keep, node, sink, trigger
from support.waiting import wait_until


def lua(body, **config):
    """The body starts on the script's line 2."""
    return node("LuaTransform", script=f"function transform(row)\n{body}\nend", **config)


def scripted(body, table="items", out=None, top=None, **config):
    nodes = trigger(table), lua(body, **config), sink("out", **(out or {}))
    return chain("scripted", *nodes, **(top or {}))


def previewed(site, blueprint):
    """The script's rows, as text."""
    return site.report("preview", site.file(blueprint))[1]["rows"]


def answers(site, expressions, table="items"):
    """What each expression gives for the table's first row, or the error that it raises."""
    fields = (f"e{i} = try(function() return {each} end)" for i, each in enumerate(expressions))
    body = "local function try(f) return tostring((select(2, pcall(f)))) end\n"
    row = previewed(site, scripted(body + "return {" + ",\n".join(fields) + "}", table))[0]
    return {each: re.sub(r"^script:\d+: ", "", row[f"e{i}"]) for i, each in enumerate(expressions)}


def reasons(site):
    return [letter["reason"] for letter in site.report("dead-letters", "scripted")]


def process_status(pid):
    """Empty once it has ended."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except (FileNotFoundError, ProcessLookupError):
        return {}
    fields = {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}
    return {} if fields["State"][0] in "ZX" else fields


def children(run):
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return [pid for pid in pids if process_status(pid).get("PPid") == str(run.process.pid)]


DOUBLED = "row.twice = row.n * 2 return row"
DOUBLED_ITEMS = "SELECT id, label, n, n * 2 FROM items"
SPINS = "while row.n < 0 do if not said then said = true print('spinning') end end\n" + DOUBLED


def busy_child(daemon):
    """Others may be waiting for rows."""
    (child,) = (pid for pid in children(daemon) if process_status(pid).get("State", " ")[0] == "R")
    return child


def spinning_child(db, daemon):
    """Gives the script of SPINS a row that it never finishes."""
    wait_until_holds(daemon, db, "out", DOUBLED_ITEMS)
    seen = daemon.stderr.count("spinning")
    db.execute("UPDATE items SET n = -1 WHERE id = 5")
    daemon.wait_for(lambda: daemon.stderr.count("spinning") > seen, "the script to spin")
    return busy_child(daemon)


def test_changes_follow_and_nil_removes_a_row(site, db, items):
    body = "if row.n % 3 == 0 then return nil end\nreturn {z = row.n / 2, label = row.label, a = 1}"
    wanted = "SELECT id, label, n / 2.0, 1 FROM items WHERE n % 3 <> 0"
    site.once(scripted(body))
    assert list(db.columns("out")) == ["id", "label", "z", "a"]
    assert_holds(db, "out", wanted)

    change_items(db)
    db.execute("UPDATE items SET n = n + 1 WHERE id IN (5, 6)")
    site.once(scripted(body))
    assert_holds(db, "out", wanted)


PARTS = """local rows = {}
for part = 1, row.n % 4 do rows[part] = {id = row.id * 10 + part, label = row.label} end
return rows"""
PARTS_OF_ITEMS = (
    "SELECT id * 10 + part, label FROM items,"
    " (SELECT 1 AS part UNION SELECT 2 UNION SELECT 3) parts WHERE part <= n % 4"
)


def test_updates_and_deletes_find_the_rows_of_a_list(site, db, items):
    site.once(scripted(PARTS))
    assert_holds(db, "out", PARTS_OF_ITEMS)

    change_items(db)
    db.execute(
        "UPDATE items SET n = n + 1, label = 'changed' WHERE id IN (3, 4, 5)",
        "UPDATE items SET n = 3 WHERE id = 6; UPDATE items SET n = 1 WHERE id = 6",
        "DELETE FROM items WHERE id = 7",
    )
    site.once(scripted(PARTS))
    assert_holds(db, "out", PARTS_OF_ITEMS)


def test_rows_of_a_list_with_one_key_are_not_merged(site, db, items):
    nodes = {
        "in": trigger("items"),
        "lua": lua("return {{side = 'a'}, {side = 'b'}}"),
        "log": sink("log"),
        "keyed": sink("keyed", key=["id", "side"]),
    }
    blueprint = graph("sides", nodes, "in lua log", "lua keyed", "in.label keyed.label")
    sides = "FROM items, (SELECT 'a' AS side UNION SELECT 'b') sides"
    site.once(blueprint)
    assert_holds(db, "log", f"SELECT id, side {sides}")

    change_items(db)
    site.once(blueprint)
    assert_holds(db, "keyed", f"SELECT id, side, label {sides}")


@pytest.mark.parametrize("same", ["row.id + 0.0", "tostring(row.id)", "decimal(row.id .. '.00')"])
def test_keys_of_a_list_that_differ_only_in_type_are_not_merged(site, db, items, same):
    site.once(scripted(f"return {{{{side = 'a'}}, {{id = {same}, side = 'b'}}}}"))
    assert sorted(db.column("SELECT side FROM out")) == ["a"] * 10 + ["b"] * 10


def test_a_key_that_the_script_changes_later_is_followed(site, db, items):
    blueprint = scripted("if row.n < 0 then row.id = -row.id end return row")
    wanted = "SELECT CASE WHEN n < 0 THEN -id ELSE id END, label, n FROM items"
    site.once(blueprint)
    for change in ("UPDATE items SET n = -1 WHERE id < 4", "DELETE FROM items WHERE id IN (2, 5)"):
        db.execute(change)
        site.once(blueprint)
        assert_holds(db, "out", wanted)


def test_columns_are_added_and_widened_as_rows_need(site, db, items):
    body = """row.score = row.n > 100 and row.n + 0.5 or row.n
    row.mixed = row.n > 100 and 'many' or row.n
    if row.n > 100 then row.is_large, row.n = true, row.n << 32 end
    return row"""
    site.once(scripted(body))
    assert list(db.columns("out")) == ["id", "label", "n", "score", "mixed"]

    db.execute("DELETE FROM items WHERE id > 1", insert_items(101))
    site.once(scripted(body))
    wanted = [(1, 1, 1.0, "1", None), (101, 101 << 32, 101.5, "many", True)]
    assert_holds(db, "out", wanted, "id, n, score, mixed, is_large")


def test_later_nodes_may_name_a_field_that_has_not_come_yet(site, db):
    db.execute("CREATE TABLE items (id integer PRIMARY KEY, label text, n integer)")
    nodes = trigger("items"), lua(DOUBLED), keep("twice > 10")
    blueprint = chain("early", *nodes, sink("out", columns=named("id", "twice", "twise")))
    site.once(blueprint)
    db.execute(insert_items(1, 10))
    assert 'has not returned "twise" yet' in site.once(blueprint).stderr
    assert_holds(db, "out", "SELECT id, n * 2, NULL FROM items WHERE n > 5", "id, twice, twise")


@on_sqlite
def test_a_null_column_stays_and_a_cleared_one_goes(site, db, items):
    db.execute("UPDATE items SET n = NULL; UPDATE items SET label = NULL WHERE id < 4")
    rows = previewed(site, scripted("row.label = nil return row"))
    assert rows[0] == {"id": "1", "n": None}


TYPED = {
    "bigint": ["9223372036854775807", "-9223372036854775808"],
    "numeric": ["123456789012345678901234567890.123456789012345678900", "NaN"],
    "numeric(10,2)": ["19.90", "-0.01"],
    "real": ["0.1", "NaN"],
    "double precision": ["-0", "-Infinity"],
    "timestamptz": ["2024-02-29 23:59:59.999999+00", "infinity"],
    "timestamp": ["0044-03-15 12:00:00 BC", "294276-12-31 23:59:59.999999"],
    "date": ["2024-02-29", "-infinity"],
    "time": ["24:00:00", "00:00:00.000001"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "00000000-0000-0000-0000-000000000000"],
    "json": ['{"b": 1.10,  "a": [null, {}, []], "b": 1e400, "c": null}', "[" * 1100 + "]" * 1100],
    "jsonb": ["null", '"text"'],
    "bytea": ["\\x00ff", "\\x"],
    "character varying(5)": ["żółć", ""],
    "integer[]": ["{1,NULL}", "{}"],
    "boolean": ["true", "false"],
}


@on_postgres
@pytest.mark.parametrize(
    "body", ["return row", "local new = {} for k, v in pairs(row) do new[k] = v end return new"]
)
def test_untouched_values_of_every_type_come_through_exact(site, db, body):
    columns = ", ".join(f"c{i} {type}" for i, type in enumerate(TYPED))
    db.execute(f"CREATE TABLE typed (id integer PRIMARY KEY, {columns})")
    for id, values in enumerate(zip(*TYPED.values())):
        db.execute(f"INSERT INTO typed VALUES ({id}, {', '.join(f'$${v}$$' for v in values)})")
    db.execute("INSERT INTO typed VALUES (2)")
    site.once(scripted(body, "typed"))
    assert db.columns("out") == db.columns("typed")
    assert_holds(db, "out", "SELECT typed::text FROM typed", "out::text")


@on_sqlite
def test_sqlite_values_keep_their_class_and_a_misfit_cannot_be_read(site, db):
    db.execute(
        "CREATE TABLE typed (id integer PRIMARY KEY, loose, n integer)",
        "INSERT INTO typed VALUES (1, 9223372036854775807, 1), (2, 1.0, 2), (3, '1', 3),"
        " (4, x'00ff', 4), (5, NULL, 5), (6, 0, 'misfit')",
    )
    letters = {"error_policy": "dead_letter"}
    body = "return {loose = row.loose, kind = math.type(row.n + 0) .. type(row.loose)}"
    site.once(scripted(body, "typed", top=letters))
    wanted = "SELECT id, quote(loose) FROM typed WHERE id < 6"
    assert_holds(db, "out", wanted, "id, quote(loose)")
    kinds = db.column("SELECT substr(kind, 8) FROM out ORDER BY id")
    assert kinds == ["number", "number", "string", "string", "nil"]
    (reason,) = reasons(site)
    assert 'line 2 of the script: the value of "n" is not of its column\'s type' in reason


@pytest.fixture
def orders(db):
    db.execute(
        "CREATE TABLE orders (id bigint PRIMARY KEY, price numeric(6,2), at timestamptz,"
        " doc jsonb, code varchar(3), weight real, data bytea)",
        "INSERT INTO orders VALUES (9007199254740993, 19.90, '2024-02-29 12:00:00.5+00',"
        """ '{"tags": [], "gone": null, "list": [1, null], "big": 123456789012345678901}',"""
        " 'abc', 0.1, '\\xff00')",
    )


@on_postgres
def test_what_users_write_with_decimals_timestamps_and_json_works(site, db, orders):
    wanted = {
        "row.id + 2": "9007199254740995",
        "row.price * 3": "59.70",
        "1.1 * row.price - 0.89": "21.000",
        "-row.price / 4": "-4.975",
        "row.price // -3 .. ' ' .. row.price % -3": "-7 -1.10",
        "row.price > 10 and 19.9 <= row.price": "true",
        "row.price == 19.9 and 20 == row.price + 0.1": "true",
        "row.price ~= 19.9 or row.price == '19.90' or row.price == nil": "false",
        "row.price + decimal('1e-30') == 19.9": "false",
        "row.price == decimal('19.9') == true": "true",
        "1 | 2 == 3 and 'a == b' .. [=[]] ~= ]=] --[[ ' ]] .. \"\\\" == \"": 'a == b]] ~= " == ',
        "string.format('%.1f %s', row.price, row.price)": "19.9 19.90",
        "tonumber(row.price)": "19.9",
        "math.floor(row.price) .. math.type(math.ceil(row.price))": "19integer",
        "math.max(1, row.price, 2) .. ' ' .. math.abs(-row.price)": "19.90 19.90",
        "round(row.price / 3, 2) .. ' ' .. round(2.675, 2)": "6.63 2.68",
        "row.price / 0": "division by zero",
        "row.price + nil": "attempt to use a nil value as a number",
        "row.weight": "0.1",
        "row.at": "2024-02-29 12:00:00.5+00:00",
        "timestamp(epoch(row.at) + 86400)": "2024-03-01 12:00:00.5+00:00",
        "os.date('%d.%m.%Y %H', epoch(row.at) // 1)": "29.02.2024 12",
        "os.time({year = 1970, month = 1, day = 2, hour = 0})": "86400",
        "row.doc.gone == nil and row.doc.list[2] == json.null": "true",
        "row.doc.big + 1": "123456789012345678902",
        "json.encode({b = json.decode('[1.5]'), a = json.list(), c = {}})": (
            '{"a":[],"b":[1.5],"c":{}}'
        ),
        "json.decode('{')": "the JSON is malformed",
    }
    assert answers(site, wanted, "orders") == wanted


@on_postgres
def test_a_changed_value_keeps_its_type_if_that_holds_it(site, db, orders):
    body = """row.price, row.code, row.weight = row.price * 2, row.code:upper(), 0.5
    row.was, row.at = row.at, '2025-01-01T01:00:00+01:00'
    row.doc.added, row.data = row.price, row.data:reverse()
    row.head, row.sizes = bytes('a'), {1, 2}
    return row"""
    site.once(scripted(body, "orders"))
    new = {"was": "timestamp with time zone", "head": "bytea", "sizes": "jsonb"}
    assert db.columns("out") == db.columns("orders") | new
    wanted = """SELECT id, 39.80, '2025-01-01 00:00+00', doc || '{"added": 39.80}', 'ABC', 0.5,
        '\\x00ff', at, 'a', '[1, 2]' FROM orders"""
    assert db.count("out") == 1 and not db.query(f"TABLE out EXCEPT {wanted}")


@on_postgres
def test_a_changed_value_is_never_rounded_or_cut(site, db, orders):
    body = """return {price = row.price * 1.001, code = row.code .. 'd', weight = 1 / 3,
        at = 'soon', mixed = row.id > 1 and row.id or 0.5}"""
    db.execute("INSERT INTO orders (id, price, code) VALUES (1, 0, '')")
    site.once(scripted(body, "orders"))
    wanted = [(Decimal("19.9199"), "abcd", 1 / 3, "soon", Decimal(9007199254740993))]
    assert db.query("SELECT price, code, weight, at, mixed FROM out WHERE id > 1") == wanted


@on_postgres
def test_a_changed_document_keeps_the_digits_and_the_lists_of_the_rest(site, db):
    numbers = "99999999999999.99, 9007199254740993.0, 0.10000000000000001, 0.30000000000000004"
    db.execute(
        "CREATE TABLE docs (id integer PRIMARY KEY, doc jsonb)",
        f"""INSERT INTO docs VALUES (1, '{{"numbers": [{numbers}], "list": [1, 2, 3]}}')""",
    )
    body = "row.doc.list[2], row.doc.float = nil, math.type(row.doc.numbers[4]) return row"
    site.once(scripted(body, "docs"))
    wanted = """SELECT (doc || '{"list": [1, null, 3], "float": "float"}')::text FROM docs"""
    assert_holds(db, "out", wanted, "doc::text")


@on_sqlite
def test_the_library_has_no_way_out(site, db, items):
    absent = "io package debug require load loadfile dofile collectgarbage string.dump ('').dump"
    absent += " os.getenv os.execute os.exit os.remove os.rename os.tmpname os.setlocale"
    wanted = dict.fromkeys(absent.split(), "nil")
    wanted["pcall(setmetatable, {}, {__gc = print})"] = "false"
    assert answers(site, wanted) == wanted


@on_sqlite
def test_a_list_takes_no_finalizer(site, db, items):
    body = """getmetatable(json.list()).__gc = function() finalized = true end
    for i = 1, 20000 do json.list() json.decode('[]') end
    return {finalized = finalized or false}"""
    assert {row["finalized"] for row in previewed(site, scripted(body))} == {"f"}


@on_sqlite
def test_validate_gives_the_line_and_runs_nothing(site, db):
    def diagnosed(script, **config):
        step = node("LuaTransform", script=script, **config)
        path = site.file(chain("checked", trigger("items"), step, sink("out")))
        (found,) = site.report("validate", path, status=1)["diagnostics"]
        return found["path"].rpartition("/")[2], found["message"]

    message = "line 3 of the script: unexpected symbol near '='"
    assert diagnosed("function transform(row)\n\nrow.a = = 1 end") == ("script", message)
    assert "binary chunk" in diagnosed("\x1bLuaT transform")[1]
    assert diagnosed("x = 1") == ("script", "the script defines no transform")
    assert diagnosed("transform = print", memory="1kB")[0] == "memory"
    assert site.report("validate", site.file(scripted("end while true do")))["valid"]


@on_sqlite
def test_a_broken_top_level_is_no_fault_of_a_row(site, db, items):
    skip = {"error_policy": "skip"}
    for body, words in {
        "end\nwhile true do": "of the script: it has run for more than its timeout",
        "end do transform = nil": "no global function transform",
    }.items():
        assert words in site.once(scripted(body, top=skip, timeout="50ms"), status=1).stderr


# What a script does on its line 3, and what is then said of the row.
MISDEEDS = {
    "error('no such order')": "line 3 of the script: no such order",
    "error({})": "line 3 of the script: it raised a table",
    "return row.missing.field": "line 3 of the script: attempt to index a nil value",
    "local function f() return 1 + f() end f()": "line 3 of the script: ",
    "coroutine.yield()": "line 3 of the script: attempt to yield",
    "local s = ('x'):rep(1 << 30)": "line 3 of the script: it needs more than its 32.0 MiB",
    "local t = {} while t do t[#t + 1] = ('x'):rep(1 << 16) end": "line 3 of the script: it needs",
    "local t, s = {}, ('x'):rep(1 << 20) for i = 1, 99 do t[i] = {s = s} end return t": "rows need",
    "return 1": "transform returned a number",
    "return row, row": "transform returned a table after its first result",
    "return {row, 1}": "item 2 of its list is a number",
    "row.f = print": 'no column can hold the function in "f"',
    "row.self = row": "nested deeper",
    "row.label = ('é'):sub(1, 1)": '"label" is not UTF-8',
    "row[''] = 1": "needs a name",
}
LOOPS = {
    "while true do end": "line 3 of the script: it has run for more than its timeout of 0.1 s",
    "while true do pcall(function() while true do end end) end": "line 3 of the script: it has run",
    "coroutine.wrap(function() while true do end end)()": "line 3 of the script: it has run",
    "string.find(('a'):rep(99), ('a*'):rep(30) .. 'b')": "line 3 of the script: it has run",
}


@on_sqlite
@pytest.mark.parametrize("misdeeds, timeout", [(MISDEEDS, "1m"), (LOOPS, "100ms")])
def test_each_misdeed_costs_only_its_own_row(site, db, misdeeds, timeout):
    create_items(db, len(misdeeds) + 2)
    deeds = " ".join(f"if row.id == {id} then {deed} end" for id, deed in enumerate(misdeeds, 2))
    top = {"error_policy": "dead_letter"}
    site.once(scripted(f"\n{deeds}\nreturn row", top=top, timeout=timeout, memory="32MiB"))
    assert_holds(db, "out", f"{ALL_ITEMS} WHERE id IN (1, {len(misdeeds) + 2})")
    for reason, words in zip(reasons(site), misdeeds.values(), strict=True):
        assert words in reason


@on_sqlite
def test_finding_a_row_that_hangs_does_not_wait_at_each_halving(site, db):
    create_items(db, 4000)
    db.execute("UPDATE items SET n = -1 WHERE id = 3000")
    run = site.once(scripted(SPINS, top={"error_policy": "skip"}, timeout="200ms"))
    assert run.stderr.count("prints: spinning") in (1, 2)  # the sample may meet it too
    assert_holds(db, "out", f"{DOUBLED_ITEMS} WHERE n > 0")


@on_sqlite
def test_limits_count_for_each_row_and_not_for_a_batch(site, db):
    create_items(db, 20)
    body = """local start = os.clock() while os.clock() < start + 0.01 do end
    return {wide = row.label:rep(20000)}"""
    site.once(scripted(body, timeout="100ms", memory="2MiB"))
    assert_holds(db, "out", "SELECT id, length(label) * 20000 FROM items", "id, length(wide)")


@on_sqlite
def test_what_earlier_rows_left_in_globals_costs_no_row(site, db):
    create_items(db, 8)
    body = "seen = seen or {} seen[#seen + 1] = ('x'):rep(3 << 19)\n" + DOUBLED
    site.once(scripted(body, top={"error_policy": "dead_letter"}, memory="4MiB"))
    assert reasons(site) == []
    assert_holds(db, "out", DOUBLED_ITEMS)


@pytest.mark.threads
def test_the_daemon_outlives_a_script_that_fails_and_goes_on(site, db, items):
    body = "while row.n == -1 do end\nassert(row.n > 0, 'not positive')\n" + DOUBLED
    other = chain("other", trigger("items"), lua("return row"), sink("copied"))
    site.publish(scripted(body, timeout="200ms"), other)
    with site.serving() as daemon:
        for n, words in (
            (-1, "line 2 of the script: it has run"),
            (0, "line 3 of the script: not"),
        ):
            db.execute(f"UPDATE items SET n = {n} WHERE id = 5")
            daemon.wait_for(lambda: words in str(site.status("scripted")["last_error"]), words)
            wait_until_holds(daemon, db, "copied")
            db.execute("UPDATE items SET n = 7 WHERE id = 5")
            wait_until_holds(daemon, db, "out", DOUBLED_ITEMS)


@on_postgres
def test_the_child_is_confined_and_ends_with_the_daemon(site, db, items):
    site.publish(scripted(SPINS, timeout="1h"))
    daemon = site.serve()
    child = spinning_child(db, daemon)
    status = process_status(child)
    assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
    assert Path(f"/proc/{child}/environ").read_bytes() == b""
    is_sanitized = "san.so" in Path(f"/proc/{child}/maps").read_text()
    assert sorted(os.listdir(f"/proc/{child}/fd")) == (["0", "2"] if is_sanitized else ["0"])
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC, resource.RLIMIT_CORE):
        assert resource.prlimit(child, limit) == (0, 0)
    assert resource.prlimit(child, resource.RLIMIT_AS)[1] != resource.RLIM_INFINITY
    daemon.kill()
    wait_until(lambda: not process_status(child), "the child to end")

    daemon = site.serve()
    daemon.wait_for(lambda: "spinning" in daemon.stderr, "the script to spin again")
    child = busy_child(daemon)
    daemon.stop()
    assert not process_status(child)


@on_postgres
def test_a_child_that_is_killed_fails_its_run_and_costs_no_row(site, db, items):
    site.publish(scripted(SPINS, top={"error_policy": "dead_letter"}, timeout="1h"))
    with site.serving() as daemon:
        os.kill(spinning_child(db, daemon), signal.SIGKILL)
        daemon.wait_for(lambda: daemon.stderr.count("spinning") == 2, "another try")
        assert "the script's process was killed by signal 9" in daemon.stderr
        assert reasons(site) == []

        os.kill(busy_child(daemon), signal.SIGSEGV)
        (reason,) = daemon.wait_for(lambda: reasons(site), "the row to be set aside")
        assert "line 2 of the script: its process crashed" in reason
        db.execute("UPDATE items SET n = 50 WHERE id = 5")
        wait_until_holds(daemon, db, "out", DOUBLED_ITEMS)


@on_sqlite
def test_a_child_that_is_killed_while_idle_is_replaced(site, db, items):
    site.publish(scripted(DOUBLED))
    with site.serving() as daemon:
        for id in span(11, 15):
            db.execute(insert_items(id))
            wait_until_holds(daemon, db, "out", DOUBLED_ITEMS)
            idle = children(daemon)
            for child in idle:
                os.kill(child, signal.SIGKILL)
            wait_until(lambda: idle and not any(map(process_status, idle)), "the children to end")
        assert "script's process" not in daemon.stderr


@on_sqlite
def test_a_script_takes_the_answer_of_a_query(site, db, items):
    query = node("QuerySource", sql=ALL_ITEMS)
    site.once(chain("asked", query, lua(PARTS), sink("out")))
    assert_holds(db, "out", PARTS_OF_ITEMS)


@on_sqlite
def test_an_error_names_the_row_and_the_line_and_changes_nothing(site, db, items):
    blueprint = scripted(DOUBLED)
    site.once(blueprint)
    before = db.query(DOUBLED_ITEMS)
    db.execute("UPDATE items SET n = nullif(n + 1, 8)")
    assert_explained(site.once(blueprint, status=1), "line 2 of the script", "nil value", '"7"')
    assert_holds(db, "out", before)


@pytest.mark.fault_points
@pytest.mark.sanitized
def test_kills_neither_lose_nor_repeat_a_row_while_columns_are_learnt(site, db, items):
    nodes = {
        "in": trigger("items"),
        "parts": lua(PARTS),
        "out": sink("out"),
        "marks": lua("if row.id > 10 then row['is_' .. row.id] = true end return row"),
        "ledger": sink("ledger", mode="append"),
    }
    blueprint = graph("killed", nodes, "in parts out", "in marks ledger")
    crash_at(site, blueprint, "mid_copy")
    site.once(blueprint)
    for id, point in enumerate(("before_commit", "after_commit"), 11):
        db.execute(f"{insert_items(id)}; DELETE FROM items WHERE id = {id - 10}")
        crash_at(site, blueprint, point)
    site.once(blueprint)
    assert_holds(db, "out", PARTS_OF_ITEMS)
    assert ledger(db) == span(1, 12) and ids(db, "ledger WHERE is_11 OR is_12") == [11, 12]


def test_preview_shows_the_rows_of_a_script_and_writes_nothing(site, db, items):
    site.migrate()
    before = db.objects()
    rows = previewed(site, scripted(PARTS))
    assert [(row["id"], row["label"]) for row in rows[:3]] == [
        ("11", "item 1"),
        ("21", "item 2"),
        ("22", "item 2"),
    ]
    assert db.objects() == before
