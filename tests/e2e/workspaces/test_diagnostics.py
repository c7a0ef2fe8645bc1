"""What `validate` and `publish` say of a workspace's files. No database is reached."""

import json

import pytest

V = "version: tapstate/v1"

RESOURCES = f"""\
{{{V}, kind: source, id: shop, connector: postgres, mode: cdc, tables: [orders, lines, sales.notes],
  config: {{host: '${{HOME}}', database: shop, user: app}}}}
---
{{{V}, kind: source, id: west, connector: mysql, mode: cdc, tables: [orders],
  config: {{host: localhost, database: west, username: app}}}}
---
{{{V}, kind: source, id: files, connector: csv, mode: file, config: {{path: a.csv}}}}
---
{{{V}, kind: source, id: out, connector: sqlite, config: {{path: out.db}}}}
---
{{{V}, kind: source, id: hook, connector: webhook, config: {{url: "http://localhost/"}}}}
---
{{{V}, kind: transform, id: shape, type: map, fields: {{a: $b}}}}
---
{{{V}, kind: view, id: latest, primary_key: id}}
---
{{{V}, kind: serve, id: outward, sync: [{{source: out}}]}}
"""

SYNC = "serve: {from: orders, sync: [{source: out}]}"


def of_kind(kind, text):
    return f"{V}\nkind: {kind}\nid: @id\n{text}\n"


def flow(text, source="shop"):
    return of_kind("pipeline", f"source: {source}\n{text}")


def steps(text):
    return flow(f"transforms: [{text}]\nserve: outward")


def sync(text, source="out", inputs="orders"):
    return flow(f"serve: {{from: {inputs}, sync: [{{source: {source}, {text}}}]}}")


def settings(text, source="shop"):
    return flow(f"settings: {{{text}}}\nserve: {{from: /.*/, sync: [{{source: out}}]}}", source)


def source(text, connector="postgres"):
    return of_kind("source", f"connector: {connector}\n{text}")


def server(text="", config=""):
    return source(f"config: {{host: '${{HOME}}', database: d, user: u, {config}}}\n{text}")


def nest(embeds, more=""):
    root = f"root: {{from: o, key: [id], embed: [{embeds}]}}"
    return f"{{type: nest, from: {{o: orders, l: lines}}, {root}, {more}}}"


def join(sql, aliases="o: orders, l: lines"):
    return f"{{type: join, engine: builtin, from: {{{aliases}}}, sql: {sql}}}"


LINES = "{from: l, on: {order_id: id}, as: array, path: lines}"
JOINED = "SELECT o.id FROM o JOIN l ON o.id = l.id"
UNWIND = "{from: orders, type: unwind, path: tags, include_array_index: n}"

# A file, the one code that it gets, and the field's path. A » marks the place.
ERRORS = [
    ("a: [1,\n  2»}", "malformed-yaml", ""),
    ("a:\n»\tb: 1", "malformed-yaml", ""),
    ("a: »*none", "malformed-yaml", ""),
    ("a: &a [»*a]", "malformed-yaml", ""),
    ("expr: »! after.gone", "malformed-yaml", ""),
    ("a: {<<: »5}", "malformed-yaml", ""),
    ('a: »"\\0"', "malformed-yaml", ""),
    ("a: " + "[" * 128 + "»" + "[" * 5000, "too-large", ""),
    ("»", "unsupported-version", "version"),
    ("»kind: view\nid: @id\nnonsense: 1", "unsupported-version", "version"),
    ("version: »tapstate/v2\nkind: view\nid: @id", "unsupported-version", "version"),
    (f"»{V}\nid: @id", "missing-field", "kind"),
    (f"{V}\nkind: »pipe\nid: @id", "illegal-value", "kind"),
    (f"»{V}\nkind: serve", "missing-field", "id"),
    (f"{V}\nkind: serve\nid: »a.b", "illegal-value", "id"),
    (f"{V}\nkind: serve\nid: »shop", "duplicate-id", "id"),
    (server(config="password: »${a-b}"), "malformed-interpolation", "config.password"),
    (server(config="password: »${var:A}"), "malformed-interpolation", "config.password"),
    (server(config="password: »'${A', port: 1"), "malformed-interpolation", "config.password"),
    (server("metadata: {»owner: é}"), "unknown-field", "metadata.owner"),
    (server("metadata: {description: 'é${A}', »x: 1}"), "unknown-field", "metadata.x"),
    (server("options: {»a: 1}"), "unknown-field", "options.a"),
    (server("tables: [»{pk: id}]"), "missing-field", "tables[0].name"),
    (server("tables: [{name: »/a/}]"), "illegal-value", "tables[0].name"),
    (server("mode: snapshot\n»srs: {enabled: false}"), "mode-mismatch", "srs"),
    (server("mode: cdc\nsrs: {enabled: »yes}"), "illegal-value", "srs.enabled"),
    (server("mode: »stream"), "unsupported-mode", "mode"),
    (server(config="»port: [1]"), "config-type-mismatch", "config.port"),
    (server(config="»password: null"), "config-type-mismatch", "config.password"),
    (server(config="partPublication: »1"), "config-type-mismatch", "config.partPublication"),
    (server(config="logPluginName: »x"), "invalid-config-value", "config.logPluginName"),
    (server(config="timezone: »UTC"), "invalid-config-value", "config.timezone"),
    (source("config: {url: »'mysql://u@h/d'}"), "invalid-config-value", "config.url"),
    (source("config: {url: »'ftp://h'}", "webhook"), "invalid-config-value", "config.url"),
    (source("config: {date_order: »x}", "csv"), "invalid-config-value", "config.date_order"),
    (of_kind("transform", "type: union\n»from: a"), "forbidden-field", "from"),
    (of_kind("transform", "type: union\n»execution: {}"), "unknown-field", "execution"),
    (of_kind("transform", "type: filter\nexpr: »row.a"), "illegal-expression", "expr"),
    (of_kind("view", "primary_key: id\n»schema: {}"), "unknown-field", "schema"),
    (of_kind("serve", "sync: [{source: »none}]"), "missing-reference", "sync[0].source"),
    (
        of_kind("serve", "query: [{type: rest, backend: »x}]"),
        "missing-reference",
        "query[0].backend",
    ),
    (
        of_kind("serve", "push: [{source: hook, format: »=1 +}]"),
        "illegal-expression",
        "push[0].format",
    ),
    ("»" + flow(""), "composition", ""),
    ("»" + of_kind("pipeline", "serve: outward"), "missing-field", "source"),
    (flow(f"{SYNC}\n»sync: []"), "unknown-field", "sync"),
    (flow(SYNC, "[shop, »none]"), "missing-reference", "source[1]"),
    (flow(SYNC, "»latest"), "missing-reference", "source"),
    (flow(SYNC, "»out"), "mode-required-for-read", "source"),
    (flow("»view: {from: orders}"), "missing-field", "view.primary_key"),
    (flow("»view: {primary_key: id}"), "composition", "view.from"),
    (flow("view: {use: latest, »from: [orders, lines]}"), "illegal-value", "view.from"),
    (flow("view: {use: latest, from: orders, »execution: {}}"), "unknown-field", "view.execution"),
    (flow("view: {use: »shape, from: orders}"), "missing-reference", "view.use"),
    (
        flow("view: {use: latest, from: »orders}", "[shop, west]"),
        "ambiguous-reference",
        "view.from",
    ),
    (sync("", inputs="»order"), "missing-reference", "serve.from"),
    (sync("", inputs="[shop.orders, »shop.none]"), "missing-reference", "serve.from[1]"),
    (sync("", inputs="»west.orders"), "missing-reference", "serve.from"),
    (sync("", inputs="»public.orders"), "missing-reference", "serve.from"),
    (sync("ddl: »stop"), "illegal-value", "serve.sync[0].ddl"),
    (sync("rename: {map: {orders: »' '}}"), "illegal-value", "serve.sync[0].rename.map.orders"),
    (sync("}, »{source: out"), "composition", "serve.sync[1]"),
    (sync("rename: {case: lower}}, »{source: out"), "composition", "serve.sync[1]"),
    (sync("id: »serve"), "duplicate-id", "serve.sync[0].id"),
    (
        sync("rename: {map: {lines: »orders}}", inputs="[orders, lines]"),
        "composition",
        "serve.sync[0].rename.map.lines",
    ),
    (sync("execution: {parallelism: »0}"), "illegal-value", "serve.sync[0].execution.parallelism"),
    *(
        (
            sync(f"execution: {{batch: {{{key}: »{value}}}}}"),
            "illegal-value",
            f"serve.sync[0].execution.batch.{key}",
        )
        for key, values in (("max_records", [65537]), ("max_wait", ["61s", "01s", "1.5s", 5]))
        for value in values
    ),
    (settings("schedule: »0 1 * * *"), "mode-mismatch", "settings.schedule"),
    (settings("schedule: »0 25 * * *", "files"), "illegal-value", "settings.schedule"),
    (
        settings("read_mode: snapshot_only, start_from: »latest"),
        "mode-mismatch",
        "settings.start_from",
    ),
    (settings("copy_workers: »0"), "illegal-value", "settings.copy_workers"),
    (steps("»{type: union}"), "composition", "transforms[0].from"),
    (steps("»{from: orders}"), "composition", "transforms[0]"),
    (steps("{from: orders, type: »aggregate, key: a}"), "illegal-value", "transforms[0].type"),
    (steps("»{from: orders, type: filter}"), "missing-field", "transforms[0].expr"),
    (steps("{from: orders, type: filter, »exp: a}"), "unknown-field", "transforms[0].exp"),
    (
        steps("{from: orders, type: filter, expr: »ts + 1}"),
        "illegal-expression",
        "transforms[0].expr",
    ),
    (
        steps("{from: orders, type: map, fields: {a/b: »=(}}"),
        "illegal-expression",
        "transforms[0].fields.a/b",
    ),
    (steps("{from: orders, use: shape, »fields: {}}"), "unknown-field", "transforms[0].fields"),
    (steps("{from: orders, use: shape}, »shape"), "duplicate-id", "transforms[1]"),
    (steps("{id: »orders, from: orders, type: union}"), "duplicate-id", "transforms[0].id"),
    (steps("{id: »shop, from: orders, type: union}"), "duplicate-id", "transforms[0].id"),
    (steps("{id: a, from: »a, type: union}"), "composition", "transforms[0].from"),
    (
        steps("{id: a, from: [orders, b], type: union}, {id: b, from: »a, type: union}"),
        "composition",
        "transforms[1].from",
    ),
    (steps("{»from: {a: orders}, type: union}"), "illegal-value", "transforms[0].from"),
    (steps("{from: »orders, type: nest, root: {from: o}}"), "composition", "transforms[0].from"),
    (
        steps("»{from: orders, type: unwind, path: a}"),
        "unwind-needs-an-element-key",
        "transforms[0]",
    ),
    (
        flow(
            f"transforms: [{UNWIND}, shape]\n" "serve: {sync: [{source: out, write_mode: »append}]}"
        ),
        "unwind-needs-an-upsert-target",
        "serve.sync[0].write_mode",
    ),
    (
        steps(nest(LINES.replace("l,", "»x,"))),
        "missing-reference",
        "transforms[0].root.embed[0].from",
    ),
    (
        steps(nest(LINES.replace("array", "»list"))),
        "illegal-value",
        "transforms[0].root.embed[0].as",
    ),
    (
        steps(nest("»" + LINES.replace("path: lines", ""))),
        "missing-field",
        "transforms[0].root.embed[0].path",
    ),
    (
        steps(nest(LINES.replace("array, ", "flat, »"))),
        "forbidden-field",
        "transforms[0].root.embed[0].path",
    ),
    (
        steps(nest(f"{LINES}, " + LINES.replace("lines", "»lines.more"))),
        "nest.embed-path-conflict",
        "transforms[0].root.embed[1].path",
    ),
    (
        steps(
            nest(LINES, "entries_in_memory: 500") + ", " + nest(LINES, "entries_in_memory: »600")
        ),
        "composition",
        "transforms[1].entries_in_memory",
    ),
    (steps(join("»SELECT FROM")), "join-sql-not-parsable", "transforms[0].sql"),
    (steps(join(f"»{JOINED} LIMIT 1")), "join-sql-unsupported", "transforms[0].sql"),
    (
        steps(join(JOINED, "o: orders, l: »/l.*/")),
        "join-input-is-a-pattern",
        "transforms[0].from.l",
    ),
    (
        steps("{from: lines, use: shape}, " + join(JOINED, "o: orders, l: »shape")),
        "join-input-not-a-table",
        "transforms[1].from.l",
    ),
]

ADVISORIES = [
    (settings("parallelism: »2"), "setting-has-no-effect", "settings.parallelism"),
    (settings("batch_size: »2"), "setting-has-no-effect", "settings.batch_size"),
    (server("execution: {parallelism: »2}"), "source-read-not-split", "execution.parallelism"),
    (server(config="»pasword: x"), "unknown-config-key", "config.pasword"),
    (server(config="»extParams: 'a=1&sslmode=disable'"), "unknown-config-key", "config.extParams"),
    (server("mode: cdc\n»mode: snapshot"), "duplicate-key", "mode"),
]

# Advice from `validate`, and errors from `publish`.
REFUSALS = [
    (source("", "»oracle"), "unsupported-connector", "connector"),
    (source("mode: stream\nconfig: {brokers: a}", "»kafka"), "unsupported-connector", "connector"),
    (source("config: {protocol: »sftp}", "csv"), "unsupported-connector", "config.protocol"),
    (steps("{from: orders, type: »js, script: x}"), "unsupported-transform", "transforms[0].type"),
    (sync("", "»hook"), "unsupported-target-connector", "serve.sync[0].source"),
    (of_kind("serve", "push: [{source: »out}]"), "unsupported-target-connector", "push[0].source"),
    (
        of_kind("view", "primary_key: id\nstorage: {»hot: {ttl: 1h}}"),
        "actuation.view-storage-tier-unsupported",
        "storage.hot",
    ),
    (server("»tables: []"), "actuation.source-table-selection-empty", "tables"),
    (server("tables: [»/(/]"), "actuation.source-table-regex-invalid", "tables[0]"),
    (server("tables: [{name: a, filter: »a >}]"), "illegal-expression", "tables[0].filter"),
    (sync("", inputs="»/(/"), "actuation.from-regex-invalid", "serve.from"),
    (sync("", inputs="»/order/"), "actuation.from-regex-empty", "serve.from"),
    (settings("start_from: »yesterday"), "capture.start-from-unparsable", "settings.start_from"),
    (flow("»serve: {from: orders, query: [{type: rest}]}"), "composition", "serve"),
]

ONLY_ON_PUBLISH = [
    (server(config="password: »${UNSET}"), "undefined-variable", "config.password"),
    (source("»config: {host: h, database: d}", "mysql"), "config-required", "config.username"),
    (source("config: {url: »'mysql://u@h:0/d'}", "mysql"), "invalid-config-value", "config.url"),
]

VALID = [
    flow("", "[]"),
    flow("transforms: [shape]\nserve: outward", "[]"),
    flow("transforms:\nsettings:\n" + SYNC, "[{id: shop, srs: false}, shop]"),
    flow("view: {use: latest, from: orders}\nserve: {from: latest, use: outward}"),
    flow("view: {id: v, from: [notes], primary_key: [a, b]}\nserve: outward"),
    sync("", inputs="[shop.sales.notes, sales.notes, shop.public.orders, shop]"),
    sync("rename: {prefix: a}}, {source: out"),
    sync("execution: {parallelism: 0x10, batch: {max_records: 0o17, max_wait: 1m}}"),
    sync("ddl: ${UNSET}, execution: {parallelism: ${UNSET}}", "${UNSET}", "${UNSET}"),
    settings("schedule: 30 1 * * *, read_mode: snapshot_only"),
    settings("schedule: 1h, copy_workers: 2, error_policy: dead_letter", "files"),
    settings("read_mode: cdc_only, start_from: 2026-01-31T08:00:00+02:00"),
    steps("{id: a, from: /.*/, type: union}, {id: b, from: /.*/, type: union}"),
    steps("{id: a, from: b, type: union}, {id: b, from: orders, type: union}"),
    steps("{from: orders, type: filter, expr: 'after.a > ${UNSET}'}, {from: filter_1, use: shape}"),
    steps("{from: orders, type: lua, key: id, script: 'function transform(r) return r end'}"),
    steps("{from: orders, type: on_value_change, watch: status, experimental: {a: 1}}"),
    steps(nest(LINES, "order: main_first, state: {database: d}, options: {}")),
    steps(join(f"{JOINED} WHERE l.qty > 0")),
    flow(
        "transforms: [{from: [shop.orders, west.orders, lines], type: union}]\n"
        "serve: {sync: [{source: out, rename: {map: {lines: orders}}}]}",
        "[shop, west]",
    ),
    server("# ${UNSET} ${\nmetadata: {labels: {tier: 1, on: off}}", "port: 1, schema: !!str 5"),
    server("mode: cdc\nsrs: {enabled: 'false', retention: 7d}", "partPublication: ${UNSET}"),
    source("experimental: {a: &a {host: h}}\nconfig: {<<: [*a, {port: 1}], host: i}"),
    "%YAML 1.2\n---\n" + server() + "...\n---\n# nothing\n",
]


def write_cases(folder, texts):
    """All in one workspace, since starting the program takes the time."""
    (folder / "0.tap.yml").write_text(RESOURCES)
    files = [folder / f"case{number:03}.tap.yml" for number in range(len(texts))]
    for file, text in zip(files, texts):
        file.write_text(text.replace("»", "").replace("@id", file.name.split(".")[0]))
    return files


def diagnose(program, command, status):
    report = json.loads(program.run(command, str(program.home), "--json", status=status).stdout)
    assert report["valid"] == (status == 0)
    return report["diagnostics"]


def expect(program, command, cases, severity):
    files = write_cases(program.home, [text for text, _, _ in cases])
    found = diagnose(program, command, int(severity == "error"))
    wrong = []
    for file, (text, code, path) in zip(files, cases):
        before = text[: text.index("»")].replace("@id", "case000").split("\n")
        code = code if "." in code else f"dsl.{code}"
        expected = [(code, path, len(before), len(before[-1]) + 1)]
        own = [d for d in found if d["file"] == str(file) and d["severity"] == severity]
        if [(d["code"], d["path"], d["line"], d["column"]) for d in own] != expected:
            wrong.append(f"{text[:400]}\nexpected {expected}\nfound {own}")
    assert not wrong, "\n\n".join(wrong)
    assert {d["file"] for d in found} <= {str(file) for file in files}


def test_every_error_is_reported_at_once_with_its_code_and_place(program):
    expect(program, "validate", ERRORS, "error")


def test_advisories_and_what_cannot_be_run_pass_validation(program):
    expect(program, "validate", ADVISORIES + REFUSALS, "warning")


def test_publish_refuses_what_cannot_be_run_and_stores_nothing(program):
    expect(program, "publish", REFUSALS + ONLY_ON_PUBLISH, "error")
    assert not program.state.exists()


def test_valid_workspaces_get_no_diagnostic(program):
    write_cases(program.home, VALID + [text for text, _, _ in ONLY_ON_PUBLISH])
    assert diagnose(program, "validate", 0) == []


def test_a_diagnostic_as_text(program):
    (file,) = write_cases(program.home, [sync("ddl: aply")])
    assert program.run("validate", str(program.home), status=1).stderr.splitlines() == [
        f'{file}:5:49: error: serve.sync[0].ddl: "ddl" cannot be "aply" [dsl.illegal-value]',
        '  hint: Did you mean "apply"?',
        "error: 1 problem",
    ]


@pytest.mark.parametrize(
    "text, advice",
    [
        (source("", "mongodb"), "postgres, mysql"),
        (steps("{from: orders, type: js, script: x}"), "lua"),
    ],
)
def test_a_refusal_names_what_to_use(program, text, advice):
    write_cases(program.home, [text])
    assert advice in program.run("publish", str(program.home), status=1).stderr


def test_a_hint_names_what_copying_and_pasting_leaves_behind(program):
    causes = {
        server().replace(": ", ":\xa0", 1): "no-break",
        "version:\xa0tapstate/v1": "no-break",
        f"```yaml\n{server()}```": "```",
        steps("{from: orders, type: filter, expr: after.a == ‘b’}"): "curly quotes",
    }
    write_cases(program.home, list(causes))
    hints = [d["hint"] for d in diagnose(program, "validate", 1)]
    assert len(hints) == len(causes)
    assert all(cause in hint for cause, hint in zip(causes.values(), hints)), hints


def test_aliases_cannot_expand_without_bound(program):
    levels = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12))
    write_cases(program.home, ["a0: &a0 x\n" + "\n".join(levels)])
    assert [d["code"] for d in diagnose(program, "validate", 1)] == ["dsl.too-large"]


def test_no_diagnostic_gives_a_password_away(program):
    """The fixture looks for it in all that was printed."""
    program.env["PASSWORD"] = "s3cr3t"
    texts = [
        *(
            server(config=f"password: {text}")
            for text in ("*s3cr3t", "!s3cr3t", "a,s3cr3t", "${s3cr3t!}")
        ),
        server(config="password:s3cr3t"),
        server(config="logPluginName: '${PASSWORD}'"),
        source("config: {url: 'postgres://u:a/s3cr3t@h/d'}"),
        source("config: {url: 'mysql://u:a?s3cr3t@h/d'}", "mysql"),
        steps("{from: orders, type: filter, expr: '${PASSWORD} > 1'}"),
        sync("", "${PASSWORD}"),
    ]
    files = write_cases(program.home, texts)
    assert {d["file"] for d in diagnose(program, "publish", 1)} == {str(file) for file in files}
