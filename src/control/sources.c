#include "control/sources.h"

#include "base/json.h"
#include "base/text.h"
#include "client/sql.h"
#include "engine/drivers.h"
#include "lang/replicate.h"
#include "plan/source.h"
#include "plan/workspace.h"
#include "store/organizations.h"
#include "store/registry.h"
#include "store/sources.h"

bool control_keep_sources(Store *store, const Workspace *workspace, Error *err) {
    Arena arena = {0};
    StoredSource *kept = NULL;
    size_t count = 0;
    for (size_t i = 0; i < workspace->source_count; i++) {
        const WorkspaceSource *source = &workspace->sources[i];
        if (source->address.identity[0] == '\0' || source->is_recalled)
            continue;
        json_t *settings =
            json_pack("{ss* ss sO*}", "type", source->reader ? source->reader->name : NULL,
                      "schema", source->schema, "config", source->config);
        ARENA_PUSH(&arena, kept, count,
                   ((StoredSource){source->id, source->connector, source->address,
                                   json_finish(&arena, settings)}));
    }
    bool stored = sources_put(store, kept, count, err);
    arena_free(&arena);
    return stored;
}

bool control_save_connection(const Author *author, Arena *arena, const char *id,
                             const char *address, const char *key, StoredSource *saved,
                             Error *err) {
    *saved = (StoredSource){id, .project = author->project};
    if (!organization_check_id("a connection", id, err) ||
        !author_expand(author, arena, address, &address, err))
        return false;
    const Driver *reader = replicate_driver(arena, ROLE_SOURCE, address, err),
                 *writer = replicate_driver(arena, ROLE_SINK, address, err);
    if (writer == NULL)
        return false;
    saved->connector = arena_text(arena, (Slice){writer->name, strcspn(writer->name, "_")});
    if (text_equal(address, "-") || (key != NULL && !text_equal(saved->connector, "bigquery")))
        return error_set(err, ERR_USAGE,
                         key ? "only a BigQuery address takes a key"
                             : "standard output is no connection");
    if (key != NULL)
        address = json_finish(arena, json_pack("{ss ss}", "url", address, "key", key));
    saved->settings = json_finish(arena, json_pack("{ss*}", "type", reader ? reader->name : NULL));
    return author_resolve(author, arena, writer, address, &saved->address, err) &&
           sources_put(author->store, saved, 1, err);
}

bool control_find_source(Store *store, Arena *arena, const char *id, WorkspaceSource *source,
                         Error *err) {
    StoredSource stored;
    *source = (WorkspaceSource){0};
    if (!sources_find(store, arena, id, &stored, err))
        return false;
    if (stored.id == NULL)
        return true;
    json_t *settings = json_loads(stored.settings, 0, NULL);
    *source = (WorkspaceSource){stored.id, stored.connector, .address = stored.address,
                                .schema = arena_strdup(arena, field_text(settings, "schema")),
                                .config = json_incref(json_object_get(settings, "config"))};
    for (const Driver *const *driver = engine_steps; *driver != NULL; driver++)
        if ((*driver)->role == ROLE_SOURCE &&
            text_equal((*driver)->name, field_text(settings, "type")))
            source->reader = *driver;
    json_decref(settings);
    return true;
}

static json_t *names_to_json(const char **names, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_string(names[i]));
    return list;
}

/* MySQL's own type comes with a character set and a collation, which are left out. */
static json_t *type_to_json(const Column *column) {
    if (column->native_type == NULL)
        return json_string(column->sql_type);
    const char *type = column->native_type, *end = strstr(type, " CHARACTER SET ");
    return json_stringn(type, end ? (size_t)(end - type) : strlen(type));
}

static json_t *table_to_report(Arena *arena, const char *id, const Node *node, const Table *table) {
    json_t *columns = json_array(), *key = json_array(), *unique_keys = json_array();
    for (size_t i = 0; i < table->column_count; i++)
        json_array_append_new(columns, json_pack("{ss so*}", "name", table->columns[i].name, "type",
                                                 type_to_json(&table->columns[i])));
    for (size_t i = 0; i < table->key_count; i++)
        json_array_append_new(key, json_string(table->columns[table->key[i]].name));
    for (size_t i = 0; i < table->unique_key_count; i++)
        json_array_append_new(
            unique_keys, names_to_json(table->unique_keys[i].names, table->unique_keys[i].count));
    return json_pack(
        "{ss ss ss ss so so so}", "source", id, "name",
        workspace_src(arena, node, table->schema, table->name, table->in_default_schema), "schema",
        table->schema, "table", table->name, "key", key, "unique_keys", unique_keys, "columns",
        columns);
}

static int compare_tables(const void *left, const void *right) {
    const Table *a = left, *b = right;
    int order = strcmp(a->schema, b->schema);
    return order != 0 ? order : strcmp(a->name, b->name);
}

static bool list_tables(const char *id, const Node *node, const Event *stop, json_t *tables,
                        Findings *findings, Error *err) {
    const SourceDriver *driver = source_driver_of(node);
    Owner owner = {"discover", "", .stop = stop, .has_no_tail = true};
    Survey survey;
    Source *source = driver->open(node, &owner, err);
    if (source == NULL)
        return false;
    bool surveyed = driver->survey(source, &survey, findings, err);
    if (surveyed && survey.table_count > 0) {
        Table *sorted = ARENA_NEW(findings->arena, Table, survey.table_count);
        memcpy(sorted, survey.tables, survey.table_count * sizeof *sorted);
        qsort(sorted, survey.table_count, sizeof *sorted, compare_tables);
        for (size_t i = 0; i < survey.table_count; i++)
            json_array_append_new(tables, table_to_report(findings->arena, id, node, &sorted[i]));
    }
    driver->close(source);
    return surveyed;
}

/* What a database's source takes by default, and all that the resource names beyond that. */
static json_t *widen(const WorkspaceSource *source) {
    bool is_postgres = text_equal(source->reader->name, "postgres_source");
    if (!is_postgres && !text_equal(source->reader->name, "mysql_source"))
        return json_incref(source->config);
    json_t *selectors = json_pack("[s]", is_postgres ? "*.*" : "*");
    json_array_extend(selectors, json_object_get(source->config, "tables"));
    return json_pack("{so}", "tables", selectors);
}

bool control_discover(const WorkspaceSource *source, const Event *stop, json_t *tables,
                      Findings *findings, Error *err) {
    if (source->reader == NULL) {
        error_set(err, ERR_CONFIG, "the source %s is of the connector %s, which cannot be read",
                  source->id, source->connector);
        return error_hint(err, "Those that can are postgres, mysql, mariadb and csv.");
    }
    json_t *config = widen(source), *use = json_pack("{ss}", "schema", source->schema);
    Node node = {source->id, source->reader, source->address, {source->reader->options, config}, "",
                 use};
    bool listed = list_tables(source->id, &node, stop, tables, findings, err) ||
                  error_wrap(err, "the source %s", source->address.shown);
    json_decref(config);
    json_decref(use);
    return listed;
}

static bool has_table(const Node *source, const char *name, const Event *stop, bool *has,
                      Error *err) {
    const SourceDriver *driver = source_driver_of(source);
    Arena arena = {0};
    const char *schema = field_text(source->use, "schema");
    json_t *config =
        json_pack("{s[s]}", "tables",
                  schema[0] ? sql_qualified(&arena, schema, name) : sql_name(&arena, name));
    Node node = *source;
    node.config.values = config;
    Owner owner = {"discover", "", .stop = stop, .has_no_tail = true};
    Survey survey;
    Source *opened = driver->open(&node, &owner, err);
    bool surveyed = opened != NULL && driver->survey(opened, &survey, &(Findings){&arena}, err);
    *has = surveyed && survey.table_count + survey.skipped_count > 0;
    if (opened != NULL)
        driver->close(opened);
    json_decref(config);
    arena_free(&arena);
    return surveyed;
}

/* Whether the stored version has found that the source has no such table. */
static bool took_all(Store *store, Arena *arena, const char *pipeline, const json_t *edge) {
    Pipeline *stored;
    size_t count, i;
    Error ignored;
    if (!store->id || !registry_list(store, arena, pipeline, &stored, &count, &ignored) ||
        count == 0)
        return false;
    json_t *definition = json_loads(stored->definition, 0, NULL), *former;
    bool took = false;
    json_array_foreach(json_object_get(definition, "edges"), i, former)
        took |= json_equal(former, edge);
    json_decref(definition);
    return took;
}

void control_settle_edges(Store *store, Definition *definition, const Event *stop,
                          Findings *findings) {
    Plan *plan = &definition->plan;
    for (size_t i = 0; i < plan->edge_count; i++) {
        json_t *edge = json_array_get(json_object_get(definition->json, "edges"), i);
        const char *name = field_text(edge, "prefers");
        Error err;
        bool has;
        if (name[0] == '\0')
            continue;
        if (!has_table(&plan->nodes[plan->edges[i].from], name, stop, &has, &err)) {
            has = !took_all(store, findings->arena, plan->name, edge);
            findings_at(findings, "dsl.ambiguous-reference", plan->edges[i].path,
                        "the source cannot be asked, so \"%s\" is taken to mean %s", name,
                        has ? "its table of that name" : "all its tables, as before");
            findings_hint(findings, "Write %s.%s for that table, or %s./.*/ for all.", name, name,
                          name);
            findings->items[findings->count - 1].severity = FINDING_WARNING;
        }
        if (has) {
            json_object_set_new(edge, "tables", json_string(name));
            plan->edges[i].tables = name;
        }
    }
}
