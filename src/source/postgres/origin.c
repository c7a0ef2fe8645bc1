/* No DDL is in the log. A table's origin records the catalog, so that a later look can tell what
 * has happened:
 *
 *   {"oid", "name", "membership", "highest_number", "key": [column numbers], "key_oids",
 *    "leaves": {oid: filenode and lineage}, "types": {oid: an enum's {oid: label}, or its DDL},
 *    "columns": [{"number", "name", "type", "type_oid", "kind", "generated", "expression",
 *                 "altered_by"}]} */
#include "base/json.h"
#include "base/text.h"
#include "source/postgres/postgres.h"

static json_t *column_json(const Column *column) {
    const PgColumn *own = pg_column(column);
    /* A stored column's expression cannot change without a rewrite. */
    return json_pack("{si ss ss sI si si ss ss}", "number", own->number, "name", own->name, "type",
                     column->sql_type, "type_oid", (json_int_t)own->type_oid, "kind", column->kind,
                     "generated", own->generated, "expression",
                     own->generated == 'v' ? own->expression : "", "altered_by", own->altered_by);
}

static json_t *type_json(const UserType *type) {
    if (type->label_count == 0)
        return json_string(type->create_sql ? type->create_sql : "");
    json_t *labels = json_object();
    for (size_t i = 0; i < type->label_count; i++)
        json_object_set_new(labels, type->label_ids[i], json_string(type->labels[i]));
    return labels;
}

static const char *leaf_name(Arena *arena, const PgLeaf *leaf) {
    return arena_printf(arena, "%u", leaf->oid);
}

const char *pg_origin_of(Arena *arena, const Table *table) {
    const PgTable *detail = pg_table(table);
    json_t *columns = json_array(), *key = json_array(), *leaves = json_object(),
           *types = json_object();
    for (size_t i = 0; i < table->column_count; i++)
        json_array_append_new(columns, column_json(&table->columns[i]));
    for (size_t i = 0; i < table->key_count; i++)
        json_array_append_new(key, json_integer(table->columns[table->key[i]].number));
    for (size_t i = 0; i < detail->leaf_count; i++)
        json_object_set_new(
            leaves, leaf_name(arena, &detail->leaves[i]),
            json_sprintf("%u%s", detail->leaves[i].filenode, detail->leaves[i].lineage));
    for (size_t i = 0; i < table->user_type_count; i++)
        json_object_set_new(types, table->user_types[i].id, type_json(&table->user_types[i]));
    return json_finish(arena, json_pack("{sI sI ss sI si so so so so}", "key_oids",
                                        (json_int_t)(detail->full_identity ? detail->key_oids : 0),
                                        "oid", (json_int_t)detail->oid, "name", detail->sql_name,
                                        "membership", (json_int_t)detail->membership,
                                        "highest_number", detail->highest_number, "columns",
                                        columns, "key", key, "leaves", leaves, "types", types));
}

void pg_origin_columns(Arena *arena, const char *origin, const PgColumn ***columns, size_t *count) {
    json_t *json = json_loads(origin, 0, NULL), *item;
    size_t i;
    *columns = NULL;
    *count = 0;
    json_array_foreach(json_object_get(json, "columns"), i, item) {
        PgColumn *column = ARENA_NEW(arena, PgColumn, 1);
        *column = (PgColumn){arena_strdup(arena, field_text(item, "name")),
                             (int)field_int(item, "number"), (uint32_t)field_int(item, "type_oid"),
                             .generated = (char)field_int(item, "generated")};
        ARENA_PUSH(arena, *columns, *count, column);
    }
    json_decref(json);
}

static bool same(const json_t *a, const json_t *b, const char *member) {
    return json_equal(json_object_get(a, member), json_object_get(b, member));
}

typedef struct {
    int64_t added_count, kept_count;
    bool renamed, retyped, altered;
    bool values_changed; /* though no row need have been written */
} ColumnDrift;

static void compare_column(const json_t *was, const json_t *is, ColumnDrift *drift) {
    bool retyped = !same(was, is, "type");
    drift->kept_count++;
    drift->renamed |= !same(was, is, "name");
    drift->retyped |= retyped;
    drift->altered |= !same(was, is, "altered_by");
    drift->values_changed |= !same(was, is, "kind") || !same(was, is, "generated") ||
                             !same(was, is, "expression") ||
                             (field_int(is, "kind") == TYPE_OTHER && !same(was, is, "type_oid"));
}

static ColumnDrift compare_columns(const json_t *old, const json_t *now) {
    ColumnDrift drift = {0};
    const json_t *old_columns = json_object_get(old, "columns");
    size_t i, next = 0;
    json_t *is;
    json_array_foreach(json_object_get(now, "columns"), i, is) {
        while (next < json_array_size(old_columns) &&
               field_int(json_array_get(old_columns, next), "number") < field_int(is, "number"))
            next++;
        if (next < json_array_size(old_columns)) {
            compare_column(json_array_get(old_columns, next), is, &drift);
        } else {
            drift.added_count++;
            drift.values_changed |= field_int(is, "generated") != 0;
        }
    }
    return drift;
}

/* An enum may gain labels. Any other change to a type changes how its stored values read. */
static bool types_keep_values(const json_t *old, const json_t *now) {
    const char *name;
    json_t *was;
    json_object_foreach(json_object_get(old, "types"), name, was) {
        const json_t *is = json_object_get(json_object_get(now, "types"), name);
        const char *id;
        json_t *label;
        json_object_foreach(was, id, label)
            if (is != NULL && !same(was, is, id))
                return false;
        if (is != NULL && json_is_string(was) && !json_equal(was, is))
            return false;
    }
    return true;
}

/* The log has all rows of a partition that was attached while empty, or was created as one.
 * Attaching rewrites every column's definition, so in the second case one is as old as the table's
 * row type. */
static const char LOG_HAS_ROWS_SQL[] =
    "SELECT pg_relation_filenode($1::oid) = $1::oid AND (pg_relation_size($1::oid) = 0 OR NOT "
    "EXISTS ("
    " SELECT FROM pg_partition_ancestors($1::oid) JOIN pg_type t ON t.typrelid = relid"
    " WHERE relid <> $2::oid AND NOT EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = relid"
    "  AND a.attnum > 0 AND a.xmin = t.xmin AND a.cmin = t.cmin)))";

/* Truncating, attaching, detaching or dropping a partition sends nothing. */
static bool find_partition_change(PgSource *source, Arena *arena, const json_t *old,
                                  const json_t *now, const PgTable *detail, const char **what,
                                  Error *err) {
    const json_t *old_leaves = json_object_get(old, "leaves"),
                 *leaves = json_object_get(now, "leaves");
    size_t kept = 0;
    for (size_t i = 0; i < detail->leaf_count && *what == NULL; i++) {
        const PgLeaf *leaf = &detail->leaves[i];
        bool is_known = json_object_get(old_leaves, leaf_name(arena, leaf)) != NULL;
        Rows logged = {0};
        if (!is_known &&
            !pg_query(&source->pg, arena, LOG_HAS_ROWS_SQL,
                      PARAMS(param_int(leaf->oid), param_int(detail->oid)), &logged, err))
            return false;
        if (!rows_bool(&logged, 0, 0) && !same(old_leaves, leaves, leaf_name(arena, leaf)))
            *what = arena_printf(arena, "its partition %s was %s", leaf->sql_name,
                                 is_known ? "truncated, rewritten or attached again" : "attached");
        kept += is_known;
    }
    if (*what == NULL && kept < json_object_size(old_leaves))
        *what = "a partition was detached or dropped";
    return true;
}

/* The log names columns without their numbers. While they are only added, or only dropped, their
 * count tells which they are. */
static const char *find_unlogged_change(const json_t *old, const json_t *now, ColumnDrift columns,
                                        bool dropped, bool rewritten) {
    int64_t numbered = field_int(now, "highest_number") - field_int(old, "highest_number");
    if (!same(old, now, "oid"))
        return "it was dropped and created again";
    if (field_int(old, "membership") != 0 && !same(old, now, "membership"))
        return "the publication was altered, or did not have it for a while";
    if (!same(old, now, "key"))
        return "its key is another";
    /* Under REPLICA IDENTITY FULL the log does not show that it had no key for a while. */
    if (field_int(old, "key_oids") != 0 && field_int(now, "key_oids") != 0 &&
        !same(old, now, "key_oids"))
        return "its key was dropped and made again";
    if (numbered != columns.added_count || (numbered > 0 && dropped))
        return "columns were both added and dropped";
    if (columns.values_changed || (rewritten && (numbered > 0 || columns.altered)))
        return "its columns were altered in a way that changes its rows";
    return types_keep_values(old, now) ? NULL : "one of its types was altered";
}

static bool compare_json(PgSource *source, Arena *arena, const json_t *old, const json_t *now,
                         const PgTable *detail, Drift *drift, const char **what, Error *err) {
    ColumnDrift columns = compare_columns(old, now);
    bool dropped = columns.kept_count < (int64_t)json_array_size(json_object_get(old, "columns"));
    bool moved = !same(old, now, "leaves");
    *what = find_unlogged_change(old, now, columns, dropped, moved && !detail->partitioned);
    if (*what == NULL && detail->partitioned &&
        !find_partition_change(source, arena, old, now, detail, what, err))
        return false;
    bool reshaped = columns.added_count > 0 || dropped || columns.renamed || columns.retyped ||
                    !same(old, now, "name");
    *drift = *what != NULL              ? DRIFT_ROWS
             : reshaped                 ? DRIFT_SHAPE
             : !same(old, now, "types") ? DRIFT_TYPES
             : moved                    ? DRIFT_STORAGE
                                        : DRIFT_RECORD;
    if (*what == NULL)
        *what = *drift == DRIFT_SHAPE   ? "its name or columns have changed"
                : *drift == DRIFT_TYPES ? "one of its types has new values"
                                        : "its rows have moved";
    return true;
}

bool pg_compare(Source *base, Arena *arena, const char *origin, const Table *table, Drift *drift,
                const char **what, Error *err) {
    *drift = DRIFT_NONE;
    if (text_equal(origin, table->origin))
        return true;
    json_t *old = json_loads(origin, 0, NULL), *now = json_loads(table->origin, 0, NULL);
    bool compared =
        compare_json(pg_source(base), arena, old, now, pg_table(table), drift, what, err);
    json_decref(old);
    json_decref(now);
    return compared;
}
