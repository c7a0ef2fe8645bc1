"""What `validate` and `publish` say about a bad blueprint."""

import json
import re

import pytest

from blueprints.kit import MIRROR, assert_holds, named, on_sqlite
from kit.reports import assert_explained, listed
from support.blueprints import chain, field_map, graph, keep, node, sink, trigger

FAULTY = """\
{
  "version": 1, "name": "faulty", "descripton": "nearly everything is wrong",
  "nodes": [
    {"id": "trig", "type": "TableTrigger", "config": {"table": "items", "famly": "rows"}},
    {"id": "other", "type": "TableTrigger", "config": {"table": "items", "start": "lates"}},
    {"id": "odd", "type": "Filtre", "config": {"expr": "true"}},
    {"id": "test", "type": "Filter", "config": {"expr": "n > > 1"}},
    {"id": "left", "type": "Filter", "config": {"expr": "true"}},
    {"id": "right", "type": "Filter", "config": {"expr": "true"}},
    {"id": "bare", "type": "TableSink", "config": {}},
    {"id": "alone", "type": "TableSink", "config": {"table": "never"}},
    {"id": "sink", "type": "TableSink", "config": {"table": "out"}},
    {"id": "sink", "type": "TableSink", "config": {"table": "twice"}},
    {"id": "typo", "type": "Filter", "config": {"expr": "lable == 'x'"}},
    {"id": "last", "type": "TableSink", "config": {"table": "last"}}
  ],
  "edges": [
    {"from": "trig.rows", "to": "odd.in"}, {"from": "odd.rows", "to": "sink.in"},
    {"from": "trig.rows", "to": "test.in"}, {"from": "test.rows", "to": "bare.in"},
    {"from": "other.rows", "to": "left.in"}, {"from": "other.rows", "to": "test.inn"},
    {"from": "left.rows", "to": "right.in"}, {"from": "right.rows", "to": "left.in"},
    {"from": "right.rows", "to": "sink.in"}, {"from": "trigg.rows", "to": "sink.in"},
    {"from": "trig.rows", "to": "typo.in"}, {"from": "typo.rows", "to": "last.in"}
  ]
}
"""

# The code, the text that it must point into, and the name that it must suggest.
FAULTS = [
    ("unknown-field", '"descripton"', "description"),
    ("unknown-field", '"famly"', "family"),
    ("illegal-value", '"start": "lates"', "latest"),
    ("unknown-type", '"type": "Filtre"', "Filter"),
    ("illegal-expression", '"expr": "n > > 1"', ""),
    ("missing-field", '{"id": "bare", "type": "TableSink", "config": {}}', ""),
    ("missing-wire", '{"id": "alone", "type"', ""),
    ("duplicate-id", '{"id": "sink", "type": "TableSink", "config": {"table": "twice"', ""),
    ("unknown-port", '"to": "test.inn"', "in"),
    ("missing-reference", '"from": "trigg.rows"', "trig"),
]

TEXT_FORM = re.compile(r"^(.+?):(\d+):(\d+): error: (.+) \[(dsl\.[a-z-]+)\]$", re.MULTILINE)


def points_into(text, piece, line, column):
    start = text.splitlines()[line - 1].find(piece)
    return 0 <= start < column <= start + len(piece)


def write(program, content, name="checked.json"):
    if isinstance(content, dict):
        content = json.dumps(content, indent=1)
    path = program.home / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def errors(program, content):
    run = program.start("validate", write(program, content), "--json")
    status = run.process.wait()
    report = json.loads(run.stdout)
    found = [each for each in report["diagnostics"] if each["severity"] == "error"]
    assert (status, report["valid"]) == ((1, False) if found else (0, True))
    return found


def codes(program, content):
    return {each["code"].removeprefix("dsl.") for each in errors(program, content)}


def test_every_error_is_reported_at_once_with_its_place_and_a_suggestion(program):
    found = errors(program, FAULTY)
    for code, piece, suggestion in FAULTS:
        matching = [
            each
            for each in found
            if each["code"] == f"dsl.{code}"
            and points_into(FAULTY, piece, each["line"], each["column"])
        ]
        assert len(matching) == 1, (code, piece, found)
        assert matching[0]["file"] == "checked.json" and matching[0]["path"]
        assert not suggestion or re.search(rf"\b{suggestion}\b", matching[0]["hint"])
    [cycle] = [each for each in found if each["code"] == "dsl.cycle"]
    assert "left" in cycle["message"] and "right" in cycle["message"]
    assert len(found) == len(FAULTS) + 1, "one error has led to others"

    run = program.run("validate", "checked.json", status=1)
    fields = ("file", "line", "column", "message", "code")
    assert TEXT_FORM.findall(run.stdout + run.stderr) == [
        tuple(str(each[field]) for field in fields) for each in found
    ]
    assert not program.state.exists(), "validate needs no store"


def test_a_byte_order_mark_or_crlf_moves_no_diagnostic(program):
    plain = errors(program, FAULTY)
    windows = FAULTY.replace("\n", "\r\n")
    assert errors(program, windows) == plain
    for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
        assert errors(program, f"\ufeff{windows}".encode(encoding)) == plain, encoding


@on_sqlite
def test_the_encoding_is_no_part_of_a_definition(site, db, program, items):
    db.execute("UPDATE items SET label = 'é 🐟' WHERE id = 3")
    blueprint = chain("fish", trigger("items"), keep("label == 'é 🐟'"), sink("fish"))
    text = json.dumps(blueprint, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    for encoding in ("utf-16", "utf-8-sig", "utf-8"):
        program.run("run", write(program, text.encode(encoding)), "--once")
        assert_holds(db, "fish", [(3, "é 🐟", 3)])
    assert site.status("fish")["version"] == 1


def test_publish_adds_unknown_columns_and_stores_nothing(site, db, program, items):
    site.migrate()
    before = db.objects()
    run = program.run("publish", site.file(MIRROR), write(program, FAULTY), status=1)
    found = TEXT_FORM.findall(run.stderr)
    assert {code for *_, code in found} == {
        f"dsl.{code}" for code in ("cycle", "unknown-column", *(fault[0] for fault in FAULTS))
    }

    misspelt = graph(
        "misspelt",
        {
            "in": trigger("items"),
            "test": keep("lable == 'x'"),
            "map": field_map({"from": "labell", "to": "name"}),
            "a": sink("a"),
            "b": sink("b"),
            "c": sink("c", columns=named("id", "labl", "wired")),
            "d": sink("d", key="idd"),
        },
        *("in test a", "in map b", "in c", "in d", "in.laebl c.wired"),
    )
    text = json.dumps(misspelt, indent=1)
    run = program.run("run", site.file(MIRROR), site.file(misspelt), "--once", status=1)
    found = TEXT_FORM.findall(run.stderr)
    assert len(found) == 5, run.stderr
    for typo in ("lable", "labell", "labl", "laebl", "idd"):
        [(_, line, _, _, code)] = [each for each in found if re.search(rf"\b{typo}\b", each[3])]
        assert code == "dsl.unknown-column" and typo in text.splitlines()[int(line) - 1]
    hints = [line for line in run.stderr.splitlines() if "hint: " in line]
    assert sum(bool(re.search(r"\blabel\b", hint)) for hint in hints) >= 4, run.stderr

    assert listed(program) == [] and site.cursors() == {} and db.objects() == before


def without(key):
    return {name: value for name, value in MIRROR.items() if name != key}


def between(middle):
    return chain("b", trigger("t"), middle, sink("s"))


def test_each_kind_of_mistake_has_its_code(program):
    text = json.dumps(MIRROR)
    two = {"a": trigger("t"), "b": trigger("u"), "s": sink("s"), "z": sink("z")}
    mistakes = [
        ("syntax", ""),
        ("syntax", text[:-1]),
        ("syntax", text + "}"),
        ("syntax", text.replace("]", ",]")),
        ("syntax", text.encode().replace(b"items", b"it\xffms")),
        ("syntax", text.encode().replace(b"items", b"it\x00ms")),
        ("unsupported-version", MIRROR | {"version": 2}),
        *(("missing-field", without(key)) for key in ("name", "nodes", "edges")),
        ("illegal-value", "[]"),
        ("illegal-value", MIRROR | {"name": 7}),
        ("illegal-value", MIRROR | {"name": ""}),
        ("illegal-value", MIRROR | {"nodes": {}}),
        ("illegal-value", MIRROR | {"error_policy": "ignore"}),
        ("illegal-value", chain("b", trigger("t", family="series"), sink("s"))),
        ("illegal-value", chain("b", trigger("t", feed_limit="plenty"), sink("s"))),
        ("illegal-value", chain("b", trigger("t", connection="ftp:x"), sink("s"))),
        ("illegal-value", chain("b", trigger("t"), sink("s", mode="merge"))),
        ("illegal-value", chain("b", trigger("t"), sink("s", shared="yes"))),
        ("illegal-value", between(field_map({"from": "a", "type": "float"}))),
        ("missing-field", between(field_map({"to": "a"}))),
        ("missing-field", between(node("Filter"))),
        ("unknown-field", between(field_map({"from": "a", "as": "b"}))),
        ("missing-wire", MIRROR | {"edges": []}),
        ("cycle", graph("b", two | {"f": keep("true")}, "a f f s", "b z")),
        ("composition", graph("b", two, "a s", "b z", "b.x s.x")),  # b is not upstream of s
    ]
    missed = [
        (code, content, found)
        for code, content in mistakes
        if code not in (found := codes(program, content))
    ]
    assert missed == []
    assert codes(program, without("version") | {"description": "Free text"}) == set()

    [error] = errors(program, '{\n  "name": "b",\n  "nodes": [}\n')
    assert (error["line"], error["column"]) == (3, 13)


def diamonds(count):
    """Each doubles the number of paths to the nodes after it."""
    nodes, paths = {"j0": trigger("t")}, []
    for i in range(count):
        nodes |= {f"{name}{i + 1}": keep("true") for name in "lrj"}
        paths += [f"j{i} {side}{i + 1} j{i + 1}" for side in "lr"]
    return graph("diamonds", nodes | {"s": sink("s")}, *paths, f"j{count} s")


def test_the_limits_are_the_documented_ones(program):
    def of_size(size):
        return json.dumps(MIRROR).ljust(size)

    def nested(depth):
        return json.dumps(MIRROR)[:-1] + f', "description": {"[" * depth}{"]" * depth}}}'

    def with_nodes(count):
        return chain("long", trigger("t"), *[keep("true")] * (count - 2), sink("s"))

    def with_wires(count):
        sinks = {f"s{i}": sink(f"s{i}") for i in range(4)}
        columns = [f"t.c{i // 4} s{i % 4}.c{i // 4}" for i in range(count - 4)]
        return graph("wired", {"t": trigger("t")} | sinks, *(f"t {s}" for s in sinks), *columns)

    def with_columns(count):
        return chain(
            "wide", trigger("t"), sink("s", columns=named(*map("c{}".format, range(count))))
        )

    fitting = [of_size(2**20), with_nodes(256), with_wires(4096), with_columns(1600), diamonds(7)]
    for content in fitting:
        assert errors(program, content) == []
    assert codes(program, nested(31)) == {"illegal-value"}

    excessive = [of_size(2**20 + 1), nested(32), "[" * 10**6, '{"a":' * 10**5]
    excessive += [with_nodes(257), with_wires(4097), with_columns(1601), diamonds(8), diamonds(80)]
    assert [codes(program, content) for content in excessive] == [{"too-large"}] * len(excessive)

    with (program.home / "huge.json").open("wb") as huge:
        huge.truncate(2**40)  # sparse, and far too long to read
    run = program.run("validate", "huge.json", status=1)
    assert "[dsl.too-large]" in run.stdout + run.stderr
    (program.home / "huge.json").unlink()


@on_sqlite
def test_a_folder_stands_for_its_json_files(site, program, items):
    write(program, MIRROR, "folder/a.json")
    write(program, chain("second", trigger("items"), sink("second")), "folder/b.json")
    write(program, "not a blueprint", "folder/notes.txt")
    assert site.report("validate", "folder") == {"valid": True, "diagnostics": []}
    assert [each["id"] for each in site.report("apply", "folder")] == ["mirror", "second"]

    write(program, "{", "folder/c.json")
    write(program, MIRROR | {"description": "Another of the same name"}, "folder/d.json")
    found = site.report("validate", "folder", status=1)["diagnostics"]
    assert [(each["file"], each["code"]) for each in found] == [
        ("folder/c.json", "dsl.syntax"),
        ("folder/d.json", "dsl.duplicate-id"),
    ]


@on_sqlite
@pytest.mark.parametrize("command", ["validate", "publish", "run", "preview"])
def test_a_missing_path_is_named(site, program, command):
    assert "absent.json" in program.run(command, "absent.json", status=1).stderr
    assert_explained(program.run(command, status=2))


def test_publish_prints_its_diagnostics_as_json(program):
    write(program, chain("bad", trigger("t"), keep("1 +"), sink("s")), "bad.json")
    verdict = json.loads(program.run("publish", "bad.json", "--json", status=1).stdout)
    assert "dsl.illegal-expression" in [each["code"] for each in verdict["diagnostics"]]
