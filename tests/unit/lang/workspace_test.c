/* The definitions that workspaces give. Resolving a MySQL address reaches no server. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "lang/workspace.h"
#include "unit.h"

#define RESOURCE(kind, id, keys)                                                                   \
    "---\n{version: tapstate/v1, kind: " kind ", id: " id ", " keys "}\n"
#define MYSQL(id, keys)                                                                            \
    RESOURCE("source", id, "connector: mysql, mode: cdc, config: {url: 'mysql://u@h/db'}, " keys)
#define OUT "sync: [{id: o, source: out}]"

static const char SOURCES[] = MYSQL("shop", "tables: [orders, db.lines, old.notes]")
    MYSQL("open", "") MYSQL("logs", "tables: [/log_.*/, {name: a, filter: 'x > 1', pk: x}, a]")
        RESOURCE("source", "out", "connector: stdout") RESOURCE(
            "source", "rates", "connector: csv, mode: cdc, config: {path: /a.csv, header: 2}");

typedef struct {
    Arena arena;
    Workspace workspace;
    const json_t *json;
} Reading;

static void read_pipeline(Reading *reading, const char *keys, const char *others) {
    *reading = (Reading){0};
    char *file = arena_printf(&reading->arena, "%s/workspace-XXXXXX", path_temporary_folder());
    FILE *out = fdopen(mkstemp(file), "w");
    fprintf(out, "%s%s" RESOURCE("pipeline", "p", "%s"), SOURCES, others, keys);
    fclose(out);
    const char **files = ARENA_NEW(&reading->arena, const char *, 1);
    files[0] = file;
    static const Author OPERATOR = {0};
    workspace_read(&OPERATOR, files, 1, WORKSPACE_TO_RUN, &reading->workspace);
    unlink(file);
    if (workspace_has_errors(&reading->workspace))
        fail_msg("%s: %s", keys,
                 json_finish(&reading->arena, workspace_diagnose(&reading->workspace)));
    reading->json = reading->workspace.definitions[0]->json;
}

static void finish(Reading *reading) {
    workspace_free(&reading->workspace);
    arena_free(&reading->arena);
}

/* As JSON with single quotes. */
static const char *node_part(Reading *reading, const char *id, const char *part) {
    size_t i;
    json_t *node;
    json_array_foreach(json_object_get(reading->json, "nodes"), i, node) {
        if (!text_equal(field_text(node, "id"), id))
            continue;
        char *text = (char *)json_text(&reading->arena, json_object_get(node, part));
        for (char *c = text; (c = strchr(c, '"')) != NULL;)
            *c = '\'';
        return text;
    }
    return "no such node";
}

/* Each as from:tables>to, with ? if it is optional, ~ before what it prefers, and = an alias. */
static const char *edges_of(Reading *reading) {
    Buffer out = {0};
    size_t i;
    json_t *edge;
    json_array_foreach(json_object_get(reading->json, "edges"), i, edge) {
        const char *from = field_text(edge, "from"), *source = text_after(from, "source.");
        buffer_item(&out, " ", "%s%s%s%s%s%s>%s%s%s", source ? source : from, source ? ":" : "",
                    field_text(edge, "tables"), field_text(edge, "prefers")[0] ? "~" : "",
                    field_text(edge, "prefers"), field_is(edge, "is_optional") ? "?" : "",
                    field_text(edge, "to"), field_text(edge, "alias")[0] ? "=" : "",
                    field_text(edge, "alias"));
    }
    return buffer_finish(&out, &reading->arena);
}

TEST(references_become_edges) {
    static const char *const cases[][2] = {
        {"source: [], serve: {" OUT "}", ""},
        {"source: shop, serve: {from: [lines, notes, shop.db.orders, orders], " OUT "}",
         "shop:lines>o shop:old.notes>o shop:orders>o"},
        {"source: shop, serve: {from: [orders, /.*s/], " OUT "}",
         "shop:orders>o shop:lines>o shop:old.notes>o"},
        {"source: shop, serve: {from: [orders, /sh.*/], " OUT "}", "shop:>o"},
        {"source: open, serve: {from: open, " OUT "}", "open:~open>o"},
        {"source: [open, shop], serve: {from: [orders, items], " OUT "}",
         "shop:orders>o open:items>o"},
        {"source: [open, logs], serve: {from: [log_1, b], " OUT "}",
         "open:log_1?>o logs:log_1?>o open:b>o"},
        {"source: open, serve: {from: /(?!x).*s/, " OUT "}", "open:/(?!x).*s/>o"},
        {"source: shop, transforms: [{from: orders, type: union}, {type: union}], "
         "view: {from: union_1, primary_key: id}, serve: {" OUT "}",
         "shop:orders>union_1 union_1>union_2 union_1>view union_1>o"},
        {"source: shop, transforms: [{id: u1, from: '/u.|orders/', type: union}, "
         "{id: u2, from: /u./, type: union}], serve: {" OUT "}",
         "shop:orders>u1 u1>u2 u2>o"},
        {"source: shop, transforms: [{id: u, from: [lines, notes], type: union}, {id: n, type: "
         "nest, "
         "from: {a: orders, b: u, c: lines}, root: {from: a, embed: [{from: b, on: {x: y}, as: "
         "flat}]}}], "
         "serve: {" OUT "}",
         "shop:lines>u shop:old.notes>u shop:orders>n=a u>n.b n.b>n=b n>o"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Reading reading;
        read_pipeline(&reading, cases[i][0], "");
        assert_string_equal(edges_of(&reading), cases[i][1]);
        finish(&reading);
    }
}

TEST(nodes_get_their_settings_and_defaults) {
    static const char *const cases[][4] = {
        {"source: logs, serve: {from: a, " OUT "}", "source.logs", "use",
         "{'name':'logs','tables':[{'name':'a','expr':'x > 1','pk':['x']},{'name':'/log_.*/'}]}"},
        {"source: logs, serve: {from: a, " OUT "}", "source.logs", "config",
         "{'tables':['\\'a\\'','*']}"},
        {"source: open, settings: {start_from: earliest}, serve: {from: a, " OUT "}", "source.open",
         "use", "{'name':'open'}"},
        {"source: open, settings: {read_mode: cdc_only, start_from: 1970-01-01T01:00:01+01:00}, "
         "serve: {from: a, " OUT "}",
         "source.open", "use", "{'name':'open','skips_copy':true,'start_from':1000000}"},
        {"source: open, settings: {read_mode: snapshot_only, schedule: '@daily'}, serve: {from: "
         "a, " OUT "}",
         "source.open", "use", "{'name':'open','has_no_tail':true,'schedule':{'cron':'@daily'}}"},
        {"source: rates, serve: {from: rates, " OUT "}", "source.rates", "use",
         "{'name':'rates','has_no_tail':true,'schedule':{'every':'60s'}}"},
        {"source: rates, serve: {from: rates, " OUT "}", "source.rates", "config",
         "{'path':'/a.csv','header':2,'table':'rates'}"},
        {"source: open, view: {from: a, primary_key: id, execution: {batch: {max_wait: 2s}}}",
         "view", "use",
         "{'kind':'view','write_mode':'upsert','ddl':'apply','on_full_load':'clear','collection':'"
         "p',"
         "'primary_key':['id'],'indexes':[],'max_records':1024,'max_wait_ms':2000}"},
        {"source: open, serve: {from: a, sync: [{source: out, rename: {suffix: 01}}]}", "sync_1",
         "use",
         "{'kind':'sync','write_mode':'upsert','ddl':'fail','on_full_load':'append','rename':{'"
         "suffix':'01'}}"},
        {"source: open, transforms: [{from: a, type: map, fields: {z: no, y: False, x: false, w: "
         "0x1F, "
         "v: 1.5, u: ~, t: 2026-01-01, s: 1_000, r: '1', q: 99999999999999999999}}], serve: {" OUT
         "}",
         "map_1", "config",
         "{'fields':{'z':'no','y':'False','x':false,'w':31,'v':1.5,'u':null,'t':'2026-01-01',"
         "'s':'1_000','r':'1','q':'99999999999999999999'}}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Reading reading;
        read_pipeline(&reading, cases[i][0], "");
        assert_string_equal(node_part(&reading, cases[i][1], cases[i][2]), cases[i][3]);
        finish(&reading);
    }
}

TEST(configs_become_addresses) {
    static const char *const cases[][3] = {
        {"mysql", "host: h, port: ${var:UNSET:1}, database: d, user: u, password: 007",
         "mysql://u:007@h:1/d?"},
        {"mariadb", "host: '::1', database: d, username: u, password: ${ODD}",
         "mysql://u:a%40%2F%3A%20%7D%0A%23@[::1]:3306/d?"},
        {"mysql", "url: mysql://u:${ODD}@h/d", "mysql://u:a%40%2F%3A%20%7D%0A%23@h:3306/d?"},
        {"mysql", "url: 'jdbc:mysql://h', database: d, username: u, password: '${var:EMPTY:x}'",
         "mysql://u:@h:3306/d?"},
        {"mysql",
         "url: 'mysql://u@h/d', ssl: true, addtionalString: 'sslMode=VERIFY_IDENTITY&useSSL=true'",
         "mysql://u:@h:3306/d?ssl-mode=VERIFY_IDENTITY"},
        {"clickhouse", "host: h, database: d, user: u, ssl: true", "clickhouse+https://u@h/d"},
        {"webhook", "url: 'https://h/${EMPTY}x', headers: {N: 1}, secret: ${var:UNSET:a:b}",
         "{\"url\":\"https://h/x\",\"headers\":{\"N\":\"1\"},\"secret\":\"a:b\"}"},
    };
    setenv("ODD", "a@/: }\n#", 1);
    setenv("EMPTY", "", 1);
    unsetenv("UNSET");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Reading reading;
        char source[512];
        snprintf(source, sizeof source, RESOURCE("source", "s", "connector: %s, config: {%s}"),
                 cases[i][0], cases[i][1]);
        read_pipeline(&reading, "source: []", source);
        const char *secret =
            reading.workspace.sources[reading.workspace.source_count - 1].address.secret;
        if (text_after(secret, cases[i][2]) == NULL)
            fail_msg("%s gives %s", cases[i][1], secret);
        finish(&reading);
    }
}

TEST(a_variable_in_an_expression_is_stored_only_as_a_secret) {
    static const char *const SALTS[] = {"pepper", "paprika"};
    Reading readings[COUNT_OF(SALTS)];
    for (size_t i = 0; i < COUNT_OF(SALTS); i++) {
        Reading *reading = &readings[i];
        setenv("SALT", SALTS[i], 1);
        read_pipeline(reading,
                      "source: s, transforms: [{from: a, type: map, fields: {a: "
                      "\"=sha256('${SALT}')\"}}], serve: {" OUT "}",
                      MYSQL("s", "tables: [{name: a, filter: \"b != '${SALT}'\"}]"));
        const Node *nodes = reading->workspace.definitions[0]->plan.nodes;
        assert_null(strstr(json_text(&reading->arena, reading->json), SALTS[i]));
        assert_non_null(strstr(json_text(&reading->arena, nodes[0].use), SALTS[i]));
        assert_non_null(strstr(json_text(&reading->arena, nodes[1].config.values), SALTS[i]));
    }
    assert_false(json_equal(readings[0].json, readings[1].json));
    finish(&readings[0]);
    finish(&readings[1]);
}

TEST(a_later_finding_leads_to_its_place) {
    static const char *const cases[][2] = {
        {"/nodes/0/use/tables", "tables"},     {"/nodes/1/config/fields/a", "fields.a"},
        {"/nodes/1", "transforms[0]"},         {"/nodes/2/use/primary_key", "view.primary_key"},
        {"/edges/0", "transforms[0].from[0]"}, {"/nodes/9", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Reading reading;
        read_pipeline(
            &reading,
            "source: shop, transforms: [{from: [orders], use: t}], view: {primary_key: id}",
            RESOURCE("transform", "t", "type: map, fields: {a: 1}"));
        Findings findings = {&reading.arena};
        findings_at(&findings, "dsl.illegal-value", cases[i][0], "wrong");
        workspace_add_findings(&reading.workspace, 0, &findings);
        json_t *found = workspace_diagnose(&reading.workspace);
        assert_int_equal(json_array_size(found), 1);
        assert_string_equal(field_text(json_array_get(found, 0), "path"), cases[i][1]);
        json_decref(found);
        finish(&reading);
    }
}

RUN_TESTS(cmocka_unit_test(references_become_edges),
          cmocka_unit_test(nodes_get_their_settings_and_defaults),
          cmocka_unit_test(configs_become_addresses),
          cmocka_unit_test(a_variable_in_an_expression_is_stored_only_as_a_secret),
          cmocka_unit_test(a_later_finding_leads_to_its_place))
