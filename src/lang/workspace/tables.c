/* A source's "tables". */
#include "base/json.h"
#include "base/text.h"
#include "client/sql.h"
#include "expr/expr.h"
#include "lang/workspace/connector.h"
#include "plan/workspace.h"

enum { MAX_TABLES = 4096 };

static const char *without_own_schema(const Connection *connection, const char *name) {
    const char *rest = text_after(name, connection->own_schema);
    return rest != NULL && rest != name && rest[0] == '.' ? rest + 1 : name;
}

const ListedTable *connection_find_table(const Connection *connection, const char *name,
                                         bool is_loose) {
    const ListedTable *found = NULL;
    size_t count = 0;
    name = without_own_schema(connection, name);
    for (size_t i = 0; i < connection->table_count; i++) {
        const ListedTable *table = &connection->tables[i];
        const char *dot = strchr(table->src, '.');
        if (text_equal(table->src, name))
            return table;
        if (is_loose && dot != NULL && text_equal(dot + 1, name)) {
            found = table;
            count++;
        }
    }
    return count == 1 ? found : NULL;
}

bool connection_may_have(const Connection *connection, const char *name) {
    size_t i;
    json_t *selector;
    json_array_foreach(connection->selectors, i, selector) {
        const char *pattern = field_text(selector, "name");
        if (workspace_is_pattern(pattern) &&
            workspace_pattern_matches(pattern, without_own_schema(connection, name)))
            return true;
    }
    return connection->selectors == NULL;
}

static void add_pattern(Loader *loader, Connection *connection, const Tree *name) {
    Error err;
    connection->is_open = true;
    if (!workspace_check_pattern(name->text, &err))
        loader_refuse(loader, name, "actuation.source-table-regex-invalid", "%s", err.message);
    json_array_append_new(connection->selectors, json_pack("{ss}", "name", name->text));
}

static void add_table(Loader *loader, Connection *connection, const Tree *item, const Tree *name) {
    const Tree *filter = tree_get(item, "filter"), *key = tree_get(item, "pk");
    Error err;
    if (connection_find_table(connection, name->text, false) != NULL) {
        if (filter != NULL || key != NULL)
            loader_error(loader, name, "dsl.illegal-value",
                         "another item has a filter or pk for %.100s too", tree_shown(name));
        return;
    }
    if (tree_is_scalar(filter) && !expr_parse(&loader->arena, slice_of(filter->text), &err)) {
        loader_refuse(loader, filter, "dsl.illegal-expression", "%s", err.message);
        findings_hint(&loader->findings, "%s", err.hint);
    }
    ListedTable table = {name->text, without_own_schema(connection, name->text)};
    ARENA_PUSH(&loader->arena, connection->tables, connection->table_count, table);
    json_array_append_new(connection->selectors,
                          json_pack("{ss ss* so*}", "name", table.src, "expr",
                                    filter ? tree_text(filter) : NULL, "pk",
                                    tree_item(key, 0) ? tree_names(key) : NULL));
}

static void add_item(Loader *loader, Connection *connection, const Tree *item) {
    const Tree *name = item->kind == TREE_MAP ? tree_get(item, "name") : item;
    if (!tree_is_scalar(name))
        return;
    if (name->is_unresolved)
        connection->is_open = true;
    if (!workspace_is_pattern(name->text))
        add_table(loader, connection, item, name);
    else if (name == item)
        add_pattern(loader, connection, name);
    else
        loader_error(loader, name, "dsl.illegal-value", "\"name\" takes one table, and no pattern");
}

/* In the form of plan/selection.h. */
static const char *selector_of(Arena *arena, const Connection *connection, const char *name) {
    const char *dot = strchr(name, '.');
    if (dot != NULL)
        return sql_qualified(arena, arena_text(arena, (Slice){name, (size_t)(dot - name)}),
                             dot + 1);
    return connection->schema[0] ? sql_qualified(arena, connection->schema, name)
                                 : sql_name(arena, name);
}

/* For its driver, which has no patterns of this kind. Only one that spells out a dot looks beyond
 * a schema that is given, or a MySQL address's database. */
static void select_tables(Arena *arena, Connection *connection) {
    bool looks_beyond = connection->connector->default_schema && connection->schema[0] == '\0';
    if (connection->selectors == NULL && connection->schema[0] == '\0')
        return;
    json_t *list = json_array(), *selector;
    size_t i;
    for (i = 0; i < connection->table_count; i++)
        json_array_append_new(
            list, json_string(selector_of(arena, connection, connection->tables[i].name)));
    json_array_foreach(connection->selectors, i, selector) {
        const char *name = field_text(selector, "name");
        looks_beyond |= workspace_is_pattern(name) && (strstr(name, "\\.") || strstr(name, "[.]"));
    }
    if (connection->is_open)
        json_array_append_new(list, looks_beyond ? json_string("*.*")
                                    : connection->schema[0]
                                        ? json_sprintf("%s.*", sql_name(arena, connection->schema))
                                        : json_string("*"));
    if (json_array_size(list) > 0)
        json_object_set(connection->reader_config, "tables", list);
    json_decref(list);
}

static void name_the_table(Loader *loader, Connection *connection, const Tree *list) {
    const Tree *given = connection_get(connection, "table|modelName");
    if (connection->table_count > 1) {
        loader_refuse(loader, list, "dsl.illegal-value", "the files of a %s source are one table",
                      connection->connector->name);
        findings_hint(&loader->findings, "Give each table a source of its own.");
    }
    json_object_set_new(connection->reader_config, "table",
                        json_string(connection->table_count > 0 ? connection->tables[0].name
                                    : given                     ? tree_text(given)
                                            : tree_field(connection->tree, "id")));
}

void connection_read_tables(Loader *loader, Connection *connection) {
    const Tree *list = tree_get(connection->tree, "tables");
    connection->is_open = !tree_is(list, TREE_LIST) || list->count > MAX_TABLES;
    if (tree_is(list, TREE_LIST) && list->count > MAX_TABLES) {
        loader_error(loader, list, "dsl.too-large", "a source lists %d tables at most", MAX_TABLES);
        findings_hint(&loader->findings, "Select them with a /pattern/.");
    } else if (tree_is(list, TREE_LIST) && list->count == 0) {
        loader_refuse(loader, list, "actuation.source-table-selection-empty",
                      "this selects no table");
        findings_hint(&loader->findings, "Name some, or leave \"tables\" out to have them all.");
    }
    if (!connection->is_open) {
        connection->selectors = loader_keep(loader, json_array());
        /* A filter holds even if another item selects its table too. */
        EACH_ITEM(item, list)
            if (tree_get(item, "filter") || tree_get(item, "pk"))
                add_item(loader, connection, item);
        EACH_ITEM(item, list)
            if (!tree_get(item, "filter") && !tree_get(item, "pk"))
                add_item(loader, connection, item);
    }
    if (connection->connector == NULL || connection->connector->reader == NULL)
        return;
    /* That has patterns as replicate has them, so that its --print is exact. */
    const Tree *own = connection_get(connection, "tables");
    if (own != NULL && (list != NULL || connection->schema[0] != '\0'))
        loader_error(loader, own, "dsl.invalid-config-value",
                     "config.tables goes with neither the source's \"tables\" nor config.schema");
    if (connection->connector->is_one_table)
        name_the_table(loader, connection, list);
    else
        select_tables(&loader->arena, connection);
}
