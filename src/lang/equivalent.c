#include "lang/equivalent.h"

#include <ctype.h>
#include <strings.h>

#include "base/json.h"
#include "base/text.h"
#include "data/row_json.h"
#include "plan/selection.h"

#define HEADING "version: tapstate/v1\nkind: %s\nid: %s\n"

typedef struct {
    Arena *arena;
    Buffer *out;
    const Plan *plan;
    const char *id, *source_id, *target_id;
} Printer;

static bool is_plain(const char *text) {
    static const char *const WORDS[] = {"true", "false", "null", "yes", "no",
                                        "on",   "off",   "y",    "n"};
    bool plain = isalpha((unsigned char)text[0]);
    for (const char *c = text; *c != '\0'; c++)
        plain &= isalnum((unsigned char)*c) || strchr("_-.", *c) != NULL;
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        plain &= strcasecmp(text, WORDS[i]) != 0;
    return plain;
}

static const char *quoted(Arena *arena, const char *text) {
    Buffer out = {0};
    row_json_add_string(&out, slice_of(text));
    return buffer_finish(&out, arena);
}

/* Variables are found in the raw text, so an escape keeps a ${ from starting one. */
static const char *scalar(Arena *arena, const char *text) {
    if (is_plain(text))
        return text;
    Buffer out = {0};
    text = quoted(arena, text);
    for (const char *found; (found = strstr(text, "${")) != NULL; text = found + 1)
        buffer_printf(&out, "%.*s\\x24", (int)(found - text), text);
    buffer_add_text(&out, text);
    return buffer_finish(&out, arena);
}

static const char *value_of(Arena *arena, const json_t *value) {
    if (json_is_string(value))
        return scalar(arena, json_string_value(value));
    if (json_is_integer(value))
        return arena_printf(arena, "%lld", json_integer_value(value));
    if (!json_is_array(value))
        return json_is_true(value) ? "true" : "false";
    Buffer items = {0};
    for (size_t i = 0; i < json_array_size(value); i++)
        buffer_item(&items, ", ", "%s", value_of(arena, json_array_get(value, i)));
    return arena_printf(arena, "[%s]", buffer_finish(&items, arena));
}

static void add_member(const Printer *printer, int indent, const char *key, const json_t *value) {
    buffer_printf(printer->out, "%*s%s: %s\n", indent, "", scalar(printer->arena, key),
                  value_of(printer->arena, value));
}

static bool is_one_variable(Slice text) {
    return text.size_bytes > 3 && text_after(text.data, "${") != NULL &&
           text.data + strcspn(text.data, "}") == text.data + text.size_bytes - 1;
}

static const char *variable_for(Arena *arena, Slice secret, const char *end, const char *what) {
    return secret.size_bytes == 0 || is_one_variable(secret)
               ? arena_text(arena, secret)
               : arena_printf(arena, "${%s_%s}", end, what);
}

/* What to call the variable for a parameter that is a secret; else NULL. */
static const char *secret_name(Arena *arena, const char *name) {
    if (strstr(name, "password") != NULL || strchr(name, '%') != NULL)
        return "KEY_PASSWORD";
    if (!text_matches(name, "*token") && !text_matches(name, "*_key"))
        return NULL;
    char *upper = arena_strdup(arena, name);
    for (char *c = upper; *c != '\0'; c++)
        *c = (char)toupper((unsigned char)*c);
    return upper;
}

/* A password among the parameters moves to *password, where it need not be percent-encoded. */
static void add_parameters(Arena *arena, const char *query, const char *end, Buffer *url,
                           const char **password) {
    for (char separator = '?'; *query++ != '\0'; query += strcspn(query, "&")) {
        const char *name = arena_text(arena, (Slice){query, strcspn(query, "=&")});
        const char *start = query + strlen(name) + (query[strlen(name)] == '=');
        Slice value = {start, strcspn(start, "&")};
        if (text_equal(name, "password")) {
            *password = variable_for(arena, value, end, "PASSWORD");
            continue;
        }
        const char *what = secret_name(arena, name);
        buffer_printf(url, "%c%s=%s", separator, name,
                      what ? variable_for(arena, value, end, what) : arena_text(arena, value));
        separator = '&';
    }
}

static void add_url(const Printer *printer, const char *typed, const char *end) {
    Arena *arena = printer->arena;
    const char *login = strstr(typed, "://"), *password = NULL;
    login = login ? login + strlen("://") : typed;
    const char *at = memrchr(login, '@', strcspn(login, "/"));
    const char *colon = at ? memchr(login, ':', (size_t)(at - login)) : NULL;
    const char *rest = at ? at : login, *query = rest + strcspn(rest, "?");
    Buffer url = {0};
    buffer_add(&url, typed, (size_t)((colon ? colon : rest) - typed));
    if (colon != NULL)
        buffer_printf(
            &url, ":%s",
            variable_for(arena, (Slice){colon + 1, (size_t)(at - colon - 1)}, end, "PASSWORD"));
    buffer_add(&url, rest, (size_t)(query - rest));
    add_parameters(arena, query, end, &url, &password);
    buffer_printf(printer->out, "  url: %s\n", quoted(arena, buffer_finish(&url, arena)));
    if (password != NULL)
        buffer_printf(printer->out, "  password: %s\n", quoted(arena, password));
}

/* NULL unless each is the name of one table, which a workspace can spell. */
static json_t *list_tables(Arena *arena, const Node *source) {
    Selection selection;
    Error ignored;
    if (!selection_parse(arena, &source->config, NULL, &selection, &ignored) ||
        selection.included_count == 0)
        return NULL;
    json_t *names = json_array();
    for (size_t i = 0; i < selection.included_count; i++) {
        NamePart schema = selection.included[i].schema, name = selection.included[i].name;
        if (schema.is_pattern || name.is_pattern || strpbrk(name.text, "./") != NULL ||
            (schema.text != NULL && strpbrk(schema.text, "./") != NULL)) {
            json_decref(names);
            return NULL;
        }
        json_array_append_new(names, schema.text ? json_sprintf("%s.%s", schema.text, name.text)
                                                 : json_string(name.text));
    }
    return names;
}

static void add_connection(const Printer *printer, const Node *node, const char *typed) {
    Arena *arena = printer->arena;
    bool is_source = node->driver->role == ROLE_SOURCE;
    const char *type = node->driver->name, *key;
    const char *connector = arena_text(arena, (Slice){type, strcspn(type, "_")});
    bool is_stdout = text_equal(connector, "jsonl");
    buffer_printf(printer->out, HEADING "connector: %s\n%s", "source",
                  scalar(arena, is_source ? printer->source_id : printer->target_id),
                  is_stdout ? "stdout" : connector, is_stdout ? "" : "config:\n");
    if (text_equal(connector, "sqlite"))
        buffer_printf(printer->out, "  path: %s\n", scalar(arena, node->address.secret));
    else if (text_after(node->address.secret, "iceberg:") != NULL)
        buffer_printf(printer->out, "  url: %s\n", scalar(arena, node->address.secret));
    else if (!is_stdout)
        add_url(printer, typed, is_source ? "SOURCE" : "TARGET");
    json_t *tables = is_source ? list_tables(arena, node) : NULL, *value;
    json_object_foreach((json_t *)node->config.values, key, value)
        if (!text_equal(key, "prefix") && !(text_equal(key, "tables") && tables != NULL))
            add_member(printer, 2, key, value);
    if (is_source)
        buffer_add_text(printer->out, "mode: cdc\n");
    if (tables != NULL)
        add_member(printer, 0, "tables", tables);
    json_decref(tables);
    buffer_add_text(printer->out, "---\n");
}

static void add_alternative(Buffer *pattern, const char *name) {
    buffer_add_text(pattern, pattern->size_bytes > 0 ? "|" : "");
    for (; *name != '\0'; name++)
        buffer_printf(pattern, "%s%c", strchr("\\^$.|?*+()[]{}", *name) ? "\\" : "", *name);
}

/* Gives the serve's "from". */
static const char *add_masks(const Printer *printer) {
    const Plan *plan = printer->plan;
    Arena *arena = printer->arena;
    Buffer steps = {0}, masked = {0};
    for (const Edge *edge = plan->edges; edge < plan->edges + plan->edge_count; edge++) {
        if (edge->tables == NULL)
            continue;
        const Node *step = &plan->nodes[edge->to];
        const char *column, *table = arena_printf(arena, "%s.%s", printer->source_id, edge->tables);
        json_t *rule;
        buffer_printf(printer->out,
                      "%s  - id: %s\n    from: [%s]\n    type: map\n    is_strict: true\n"
                      "    fields:\n",
                      steps.size_bytes == 0 ? "transforms:\n" : "", step->id, scalar(arena, table));
        json_object_foreach(json_object_get(step->config.values, "fields"), column, rule)
            add_member(printer, 6, column, rule);
        buffer_item(&steps, ", ", "%s", step->id);
        add_alternative(&masked, edge->tables);
    }
    if (steps.size_bytes == 0)
        return "\"/.*/\"";
    /* A pattern that matches the source's id would bring all its tables. */
    add_alternative(&masked, printer->source_id);
    const char *others = arena_printf(arena, "/(?!(%s)$).*/", buffer_finish(&masked, arena));
    return arena_printf(arena, "[%s, %s]", buffer_finish(&steps, arena), scalar(arena, others));
}

static void add_pipeline(const Printer *printer) {
    Arena *arena = printer->arena;
    const Config *settings = &printer->plan->settings;
    buffer_printf(printer->out, HEADING "source: %s\nsettings:\n  error_policy: %s\n", "pipeline",
                  scalar(arena, printer->id), scalar(arena, printer->source_id),
                  config_text(settings, "error_policy"));
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)settings->values, key, value)
        if (!text_equal(key, "error_policy") && !text_equal(key, "ddl") &&
            !text_equal(key, "on_full_load"))
            add_member(printer, 2, key, value);
    const char *from = add_masks(printer);
    buffer_printf(printer->out,
                  "serve:\n  from: %s\n  sync:\n    - source: %s\n      write_mode: mirror\n"
                  "      ddl: %s\n      on_full_load: %s\n",
                  from, scalar(arena, printer->target_id), config_text(settings, "ddl"),
                  config_text(settings, "on_full_load"));
    const char *prefix = config_text(&plan_node(printer->plan, ROLE_SINK)->config, "prefix");
    if (prefix[0] != '\0')
        buffer_printf(printer->out, "      rename:\n        prefix: %s\n", scalar(arena, prefix));
}

void equivalent_print(Arena *arena, const Plan *mirror, const char *source, const char *destination,
                      Buffer *out) {
    char *id = arena_strdup(arena, mirror->name);
    for (char *c = id; (c = strpbrk(c, "./")) != NULL;)
        *c = '_';
    Printer printer = {arena,
                       out,
                       mirror,
                       id,
                       arena_printf(arena, "%s-source", id),
                       arena_printf(arena, "%s-target", id)};
    add_connection(&printer, plan_node(mirror, ROLE_SOURCE), source);
    add_connection(&printer, plan_node(mirror, ROLE_SINK), destination);
    add_pipeline(&printer);
}
