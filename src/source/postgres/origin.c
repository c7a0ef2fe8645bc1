/* No DDL is in the log. A table's origin records the catalog, so that a later look can tell what
 * has happened:
 *
 *   {"oid": n, "key": [column numbers], "leaves": {oid: filenode}, "types": [their DDL],
 *    "columns": [{"number", "name", "type", "expression"}]} */
#include "base/memory.h"
#include "base/text.h"
#include "source/postgres/postgres.h"

static json_t *origin_json(Arena *arena, const Table *table) {
    const PgTable *detail = pg_table(table);
    json_t *columns = json_array(), *key = json_array(), *leaves = json_object();
    json_t *types = json_array();
    for (size_t i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        json_array_append_new(columns, json_pack("{si ss ss ss}", "number", column->number, "name",
                                                 column->name, "type", column->sql_type,
                                                 "expression", detail->columns[i].expression));
    }
    for (size_t i = 0; i < table->key_count; i++)
        json_array_append_new(key, json_integer(table->columns[table->key[i]].number));
    for (size_t i = 0; i < detail->leaf_count; i++)
        json_object_set_new(leaves, arena_printf(arena, "%u", detail->leaves[i].oid),
                            json_integer(detail->leaves[i].filenode));
    for (size_t i = 0; i < table->user_type_count; i++)
        json_array_append_new(types, json_string(table->user_types[i].create_sql));
    return json_pack("{sI so so so so}", "oid", (json_int_t)detail->oid, "columns", columns, "key",
                     key, "leaves", leaves, "types", types);
}

const char *pg_origin_of(Arena *arena, const Table *table) {
    json_t *json = origin_json(arena, table);
    char *text = memory_check(json_dumps(json, JSON_COMPACT));
    const char *origin = arena_strdup(arena, text);
    free(text);
    json_decref(json);
    return origin;
}

static bool same(const json_t *a, const json_t *b, const char *member) {
    return json_equal(json_object_get(a, member), json_object_get(b, member));
}

static const char *name_of(const json_t *column) {
    return json_string_value(json_object_get(column, "name"));
}

static const char *shape_change(Arena *arena, const json_t *old, const json_t *now) {
    const json_t *old_columns = json_object_get(old, "columns");
    const json_t *columns = json_object_get(now, "columns");
    for (size_t i = 0; i < json_array_size(old_columns); i++) {
        const json_t *was = json_array_get(old_columns, i), *is = json_array_get(columns, i);
        if (!json_equal(was, is))
            return arena_printf(arena, "its column \"%s\" was %s", name_of(was),
                                !same(was, is, "number") ? "dropped"
                                : !same(was, is, "name") ? "renamed"
                                                         : "given another type");
    }
    if (json_array_size(columns) > json_array_size(old_columns))
        return arena_printf(arena, "the column \"%s\" was added",
                            name_of(json_array_get(columns, json_array_size(old_columns))));
    return same(old, now, "key") ? NULL : "its key is another";
}

/* The log has all rows of a partition that was created as one, or was attached while empty. The
 * first shows in the catalog's transaction ids, unless that transaction also put rows in. */
static bool log_has_rows_of(PgSource *source, Arena *arena, const PgLeaf *leaf, bool *has,
                            Error *err) {
    const char *sql = arena_printf(
        arena,
        "SELECT pg_relation_size(c.oid) = 0 OR (i.xmin = t.xmin"
        " AND NOT EXISTS (SELECT FROM ONLY %s r WHERE r.xmin = t.xmin)) FROM pg_class c"
        " JOIN pg_type t ON t.oid = c.reltype JOIN pg_inherits i ON i.inhrelid = c.oid"
        " WHERE c.oid = %u AND c.relfilenode = c.oid",
        leaf->sql_name, leaf->oid);
    Rows rows;
    if (!pg_query(&source->pg, arena, sql, NO_PARAMS, &rows, err))
        return false;
    *has = rows_bool(&rows, 0, 0);
    return true;
}

/* Truncating, attaching, detaching or dropping a partition sends nothing. */
static bool find_partition_change(PgSource *source, Arena *arena, const json_t *old_leaves,
                                  const PgTable *detail, const char **what, Error *err) {
    size_t kept = 0;
    for (size_t i = 0; i < detail->leaf_count && *what == NULL; i++) {
        const PgLeaf *leaf = &detail->leaves[i];
        const json_t *filenode = json_object_get(old_leaves, arena_printf(arena, "%u", leaf->oid));
        bool logged = json_integer_value(filenode) == leaf->filenode;
        if (filenode == NULL && !log_has_rows_of(source, arena, leaf, &logged, err))
            return false;
        if (!logged)
            *what = arena_printf(arena, "its partition %s was %s", leaf->sql_name,
                                 filenode ? "truncated or rewritten" : "attached");
        kept += filenode != NULL;
    }
    if (*what == NULL && kept < json_object_size(old_leaves))
        *what = "a partition was detached or dropped";
    return true;
}

static bool compare_json(PgSource *source, Arena *arena, const json_t *old, const json_t *now,
                         const PgTable *detail, Drift *drift, const char **what, Error *err) {
    *drift = DRIFT_SHAPE;
    *what = shape_change(arena, old, now);
    if (*what != NULL)
        return true;
    *drift = DRIFT_ROWS;
    if (!same(old, now, "oid"))
        *what = "it was dropped and created again";
    else if (detail->partitioned &&
             !find_partition_change(source, arena, json_object_get(old, "leaves"), detail, what,
                                    err))
        return false;
    if (*what != NULL)
        return true;
    *drift = same(old, now, "types") ? DRIFT_STORAGE : DRIFT_TYPES;
    *what = *drift == DRIFT_TYPES ? "one of its types has changed" : "its rows have moved";
    return true;
}

bool pg_compare(Source *base, Arena *arena, const char *origin, const Table *table, Drift *drift,
                const char **what, Error *err) {
    *drift = DRIFT_NONE;
    if (text_equal(origin, table->origin))
        return true;
    json_t *old = json_loads(origin, 0, NULL), *now = origin_json(arena, table);
    bool compared =
        compare_json(pg_source(base), arena, old, now, pg_table(table), drift, what, err);
    json_decref(old);
    json_decref(now);
    return compared;
}
