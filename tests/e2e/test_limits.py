"""Input that is far past a limit is refused by a process with little memory and processor time."""

import gzip
import json

import pytest

from support.blueprints import chain, keep, sink, trigger
from support.workspaces import feed, resource, step

pytestmark = pytest.mark.unsanitized

HEAD = "version: tapstate/v1\nkind: source\nid: s\nconnector: postgres\n"


def doubling(first):
    aliases = "".join(f"  a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))
    return f"{HEAD}experimental:\n  a0: &a0 {first}\n{aliases}"


def pipeline(*steps, tables=("o",)):
    source = feed("s", "postgres://db/shop", *tables)
    flow = resource("pipeline", "p", source="s", transforms=steps, view={"primary_key": "id"})
    return "\n---\n".join(map(json.dumps, [source, flow]))


def join(sql):
    return pipeline(step("join", "j", {"o": "o"}, engine="builtin", sql=sql))


def filters(count):
    names = ["o", *(f"f{i}" for i in range(count))]
    return [step("filter", name, before, expr="true") for before, name in zip(names, names[1:])]


INPUTS = {
    "long.yml": (lambda: HEAD + "#" * 2**21, "1.0 MiB"),
    "deep.yml": (lambda: HEAD + "experimental: " + "[" * 10**6, "128"),
    "many_aliases.yml": (lambda: doubling("x"), "200"),
    "long_aliases.yml": (lambda: doubling("x" * 500_000), "16.0 MiB"),
    "tables.yml": (lambda: pipeline(*filters(1), tables=[f"t{i}" for i in range(50_000)]), "4096"),
    "steps.yml": (lambda: pipeline(*filters(10_000)), "256"),
    "long_join.yml": (lambda: join("SELECT 1 FROM o" + " " * 10**5), "64"),
    "deep_join.yml": (lambda: join("SELECT " + "(" * 60_000), "64"),
    "chained_join.yml": (lambda: join("SELECT " + "1+" * 30_000 + "1 FROM o"), "500"),
    "deep.json": (lambda: "[" * 10**6, "32"),
    "nodes.json": (lambda: chain("b", trigger("t"), *[keep("true")] * 5000, sink("s")), "256"),
    "filter.json": (lambda: chain("b", trigger("t"), keep("(" * 60_000), sink("s")), "250"),
    "wide.csv": (lambda: "a," * 10**6 + "\n", "1600"),
    "quote.csv.gz": (
        lambda: gzip.compress(b'a,b\n1,"') + gzip.compress(b"x" * 10**7) * 30,
        "16",
    ),
}


@pytest.mark.parametrize("name", INPUTS)
def test_it_is_refused_with_its_limit(program, name):
    make, limit = INPUTS[name]
    content = make()
    content = json.dumps(content) if isinstance(content, dict) else content
    (program.home / name).write_bytes(content.encode() if isinstance(content, str) else content)
    program.launcher = ["prlimit", f"--data={256 << 20}", "--cpu=10"]
    run = program.run(*(["import", name, "t"] if ".csv" in name else ["validate", name]), status=1)
    messages = [line.partition("error: ")[2] for line in (run.stdout + run.stderr).splitlines()]
    assert limit in " ".join(messages).replace(",", "")
