/* A record alone does not make a table ours: a user may have put another in its place. So the table
 * gets a mark, which in PostgreSQL is its comment, and in SQLite a trigger that never fires. While
 * the table is awaited, from the claim until it is marked, the SQL sink's books vouch for it. */
#include "store/views.h"

#include <inttypes.h>

#include "base/fault.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"
#include "store/migrations.h"
#include "store/secret.h"

#define MARK "A view that Tailrace keeps"
#define INDEX_PREFIX "_zb_index_"
#define PG_NAMED                                                                                   \
    " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"                                 \
    " WHERE relname = $1::name AND nspname = coalesce(current_schema(), 'public')"

enum { MAX_PG_NAME_BYTES = 63 };

/* What the database has under a view's name. */
typedef struct {
    const char *sql_name, *schema;
    bool exists, is_marked;
    int64_t oid;
    bool is_recorded, is_awaited;
    int64_t recorded_oid;
    const char *pipeline, *shape; /* of the record */
    bool pipeline_is_stored;
} Site;

static const char *name_matches(const Db *db) {
    return db->kind == DB_SQLITE ? "name = $1 COLLATE NOCASE" : "name = $1";
}

static bool survey(Db *db, Arena *arena, const char *name, Site *site, Error *err) {
    bool is_pg = db->kind == DB_POSTGRES;
    Rows schema = {0}, table, record;
    if ((is_pg && !db_query(db, arena, "SELECT coalesce(current_schema(), 'public')", NO_PARAMS,
                            &schema, err)) ||
        !db_query(db, arena,
                  is_pg
                      ? "SELECT obj_description(c.oid, 'pg_class') = '" MARK "', c.oid" PG_NAMED
                      : "SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE type = 'trigger'"
                        "  AND tbl_name = $1 COLLATE NOCASE AND name GLOB '_zb_view_*'), 0"
                        " FROM sqlite_schema WHERE name = $1 COLLATE NOCASE AND type <> 'trigger'",
                  PARAMS(param_text(name)), &table, err) ||
        !db_query(db, arena,
                  arena_printf(arena,
                               "SELECT is_awaited, table_oid, pipeline, pipeline IN"
                               " (SELECT b.name FROM x_blueprints b), shape FROM x_views WHERE %s",
                               name_matches(db)),
                  PARAMS(param_text(name)), &record, err))
        return false;
    *site = (Site){.schema = is_pg ? rows_text(&schema, 0, 0) : NULL,
                   .exists = table.count > 0,
                   .is_marked = rows_bool(&table, 0, 0),
                   .oid = rows_int(&table, 0, 1),
                   .is_recorded = record.count > 0,
                   .is_awaited = rows_bool(&record, 0, 0),
                   .recorded_oid = rows_int(&record, 0, 1),
                   .pipeline = rows_text(&record, 0, 2),
                   .pipeline_is_stored = rows_bool(&record, 0, 3),
                   .shape = table.count > 0 ? rows_text(&record, 0, 4) : ""};
    site->sql_name = sql_qualified(arena, site->schema, name);
    return true;
}

/* Whether the SQL sink has put a copy in place under that name, for that pipeline. */
static bool was_published(Db *db, Arena *arena, const Site *site, const char *pipeline,
                          bool *published, Error *err) {
    Rows books, found = {0};
    if (!db_query(db, arena,
                  db->kind == DB_SQLITE
                      ? "SELECT 'main' FROM sqlite_schema WHERE name = '_zb_tables'"
                      : "SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
                        " WHERE relname = '_zb_tables' AND has_schema_privilege(n.oid, 'USAGE')"
                        " AND has_table_privilege(c.oid, 'SELECT')",
                  NO_PARAMS, &books, err))
        return false;
    for (size_t i = 0; i < books.count && found.count == 0; i++) {
        const char *schema = sql_name(arena, rows_text(&books, i, 0));
        const char *sql = arena_printf(
            arena,
            "SELECT 1 FROM %s._zb_tables JOIN %s._zb_pipelines USING (uid) WHERE table_name = $1"
            " AND generation > 0 AND pipeline = $2",
            schema, schema);
        if (!db_query(db, arena, sql, PARAMS(param_text(site->sql_name), param_text(pipeline)),
                      &found, err))
            return false;
    }
    *published = found.count > 0;
    return true;
}

static bool is_ours(Db *db, Arena *arena, const Site *site, bool *ours, Error *err) {
    bool is_known = site->exists && site->is_recorded;
    /* The oid outlasts a new comment, and the comment a dump. */
    *ours = is_known && (site->is_marked || (site->oid != 0 && site->oid == site->recorded_oid));
    return *ours || !is_known || !site->is_awaited ||
           was_published(db, arena, site, site->pipeline, ours, err);
}

static bool refuse(Error *err, const ViewRecord *view, const char *why) {
    error_set(err, ERR_CONFIG, "the view of %s cannot be kept in the table \"%s\": %s",
              view->pipeline, view->name, why);
    return error_hint(err, "Give the view another id, or another storage.warm.collection.");
}

static bool check_name(const Store *store, Arena *arena, const ViewRecord *view, Error *err) {
    char *name = arena_strdup(arena, view->name);
    if (store->kind == DB_SQLITE)
        text_make_lower(name);
    if (migrations_own_table(name) || migrations_is_feed(name) || text_after(name, "_zb_") ||
        (store->kind == DB_SQLITE && text_after(name, "sqlite_")))
        return refuse(err, view, "the store keeps that name for itself");
    return store->kind != DB_POSTGRES || strlen(name) <= MAX_PG_NAME_BYTES ||
           refuse(err, view, "PostgreSQL's names have at most 63 bytes");
}

static const char *describe(Arena *arena, const Table *table) {
    json_t *columns = json_array(), *key = json_array();
    for (size_t i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        json_array_append_new(columns,
                              json_pack("{ss si ss* sb sb}", "name", column->name, "kind",
                                        column->kind, "type", column->sql_type, "is_loose",
                                        column->is_loose, "is_optional", column->is_optional));
    }
    for (size_t i = 0; i < table->key_count; i++)
        json_array_append_new(key, json_string(table->columns[table->key[i]].name));
    return json_finish(arena, json_pack("{so so}", "columns", columns, "key", key));
}

static const Table *recall(Arena *arena, const char *name, const char *description) {
    json_t *json = json_loads(description, 0, NULL), *item;
    Table *table = ARENA_NEW(arena, Table, 1);
    table->name = table->label = name;
    size_t i, *key = NULL, key_count = 0;
    json_array_foreach(json_object_get(json, "columns"), i, item)
        table_add_column(arena, table,
                         (Column){.name = arena_strdup(arena, field_text(item, "name")),
                                  .kind = (TypeKind)field_int(item, "kind"),
                                  .sql_type = arena_strdup(arena, field_text(item, "type")),
                                  .is_loose = field_is(item, "is_loose"),
                                  .is_optional = field_is(item, "is_optional")});
    json_array_foreach(json_object_get(json, "key"), i, item) {
        int index = json_is_string(item) ? table_find_column(table, json_string_value(item)) : -1;
        if (index >= 0)
            ARENA_PUSH(arena, key, key_count, (size_t)index);
    }
    table_set_key(table, key, key_count);
    json_decref(json);
    return table;
}

static bool record(Db *db, Arena *arena, const ViewRecord *view, const Site *site, Error *err) {
    /* Books that still tell of a table that was dropped cannot vouch for the next. */
    bool books_are_stale = false;
    if (!site->exists && !was_published(db, arena, site, view->pipeline, &books_are_stale, err))
        return false;
    bool is_awaited = site->exists ? site->is_awaited : !books_are_stale;
    /* A pipeline has one view. A table that it had before is free for another. */
    return db_exec(db, "UPDATE x_views SET pipeline = '', id = '' WHERE pipeline = $1",
                   PARAMS(param_text(view->pipeline)), err) &&
           db_exec(db, arena_printf(arena, "DELETE FROM x_views WHERE %s", name_matches(db)),
                   PARAMS(param_text(view->name)), err) &&
           db_exec(db, "INSERT INTO x_views VALUES ($1, $2, $3, $4, $5, $6, $7)",
                   PARAMS(param_text(view->name), param_text(view->pipeline), param_text(view->id),
                          param_text(describe(arena, view->table)), param_int(is_awaited),
                          param_int(site->oid), param_text(site->shape)),
                   err);
}

/* A refusal is no failure of the store's, so it is handed back in *why. */
static bool claim(Db *db, Arena *arena, const ViewRecord *view, bool only_checks, const char **why,
                  Error *err) {
    Site site;
    bool ours;
    if (!db_take_turn(db, "x_views", view->name, err) ||
        !survey(db, arena, view->name, &site, err) || !is_ours(db, arena, &site, &ours, err))
        return false;
    if (site.exists && !ours)
        *why = "the store's database has one of that name, which was not made for a view";
    else if (site.pipeline_is_stored && !text_equal(site.pipeline, view->pipeline))
        *why = arena_printf(arena, "it holds the view of the pipeline %s", site.pipeline);
    return *why != NULL || only_checks || record(db, arena, view, &site, err);
}

bool views_claim(Store *store, const ViewRecord *view, bool only_checks, Error *err) {
    Arena arena = {0};
    const char *why = NULL;
    bool claimed = check_name(store, &arena, view, err) && store_begin(store, err) &&
                   store_end(store, claim(&store->db, &arena, view, only_checks, &why, err), err) &&
                   (why == NULL || refuse(err, view, why));
    arena_free(&arena);
    return claimed;
}

static bool mark(Db *db, Arena *arena, const ViewRecord *view, const Site *site, Error *err) {
    const char *sql =
        db->kind == DB_POSTGRES
            ? arena_printf(arena, "COMMENT ON TABLE %s IS '" MARK "'", site->sql_name)
            : arena_printf(arena,
                           "CREATE TRIGGER _zb_view_%s BEFORE UPDATE OF _zb_nothing ON %s"
                           " BEGIN SELECT '" MARK "'; END",
                           secret_random_id(arena, 8), site->sql_name);
    fault_point("before_view_mark");
    bool is_same = site->oid != 0 && site->oid == site->recorded_oid;
    return (site->is_marked || (is_same && !site->is_awaited) ||
            db_exec(db, sql, NO_PARAMS, err)) &&
           db_exec(db,
                   arena_printf(arena,
                                "UPDATE x_views SET is_awaited = FALSE, table_oid = $2, shape = $3"
                                " WHERE %s",
                                name_matches(db)),
                   PARAMS(param_text(view->name), param_int(site->oid), param_text(view->shape)),
                   err);
}

static const char *index_name(Arena *arena, const ViewRecord *view, const char *column) {
    return arena_printf(arena, INDEX_PREFIX "%016" PRIx64,
                        hash64(slice_of(column), hash64(slice_of(view->name), 0)));
}

/* PostgreSQL cannot order json, and finds parts of documents by a GIN index. */
static const char *index_sql(const Db *db, Arena *arena, const ViewRecord *view, const Site *site,
                             const Column *column) {
    const char *name = sql_name(arena, column->name);
    bool is_document =
        db->kind == DB_POSTGRES && (column->kind == TYPE_JSON || column->kind == TYPE_JSONB);
    return arena_printf(arena, "CREATE INDEX IF NOT EXISTS %s ON %s %s",
                        index_name(arena, view, column->name), site->sql_name,
                        is_document ? arena_printf(arena, "USING gin ((%s::jsonb))", name)
                                    : arena_printf(arena, "(%s)", name));
}

static bool keep_indexes(Db *db, Arena *arena, const ViewRecord *view, const Site *site,
                         const char *const *columns, size_t count, Error *err) {
    Rows present;
    if (!db_query(db, arena,
                  db->kind == DB_SQLITE
                      ? "SELECT name FROM pragma_index_list($1) WHERE name GLOB '" INDEX_PREFIX "*'"
                      : "SELECT relname FROM pg_class JOIN pg_index ON indexrelid = oid"
                        " WHERE relname ~ '^" INDEX_PREFIX "' AND indrelid = (SELECT c.oid" PG_NAMED
                        ")",
                  PARAMS(param_text(view->name)), &present, err))
        return false;
    bool *is_present = ARENA_NEW(arena, bool, count);
    for (size_t row = 0; row < present.count; row++) {
        const char *name = rows_text(&present, row, 0);
        bool is_wanted = false;
        for (size_t i = 0; i < count; i++)
            if (text_equal(name, index_name(arena, view, columns[i])))
                is_wanted = is_present[i] = true;
        const char *drop =
            arena_printf(arena, "DROP INDEX %s", sql_qualified(arena, site->schema, name));
        if (!is_wanted && !db_exec(db, drop, NO_PARAMS, err))
            return false;
    }
    for (size_t i = 0; i < count; i++) {
        int index = table_find_column(view->table, columns[i]);
        if (index >= 0 && !is_present[i] &&
            !db_exec(db, index_sql(db, arena, view, site, &view->table->columns[index]), NO_PARAMS,
                     err))
            return error_wrap(err, "indexing \"%s\" of the view %s", columns[i], view->name);
    }
    return true;
}

static bool check_indexed(const ViewRecord *view, const char *const *columns, size_t count,
                          Error *err) {
    /* A script's columns are found only as its rows come. */
    for (size_t i = 0; i < count && view->table->wishes == NULL; i++) {
        if (table_find_column(view->table, columns[i]) >= 0)
            continue;
        error_set(err, ERR_CONFIG, "the view %s has no column \"%s\" to index", view->name,
                  columns[i]);
        return error_hint(err, "List only the view's own columns in storage.warm.indexes.");
    }
    return true;
}

static bool equip(Db *db, Arena *arena, const ViewRecord *view, const char *const *columns,
                  size_t count, Error *err) {
    Site site;
    return survey(db, arena, view->name, &site, err) &&
           (!site.exists || (mark(db, arena, view, &site, err) &&
                             keep_indexes(db, arena, view, &site, columns, count, err)));
}

bool views_index(Store *store, const ViewRecord *view, const char *const *columns, size_t count,
                 Error *err) {
    /* Building an index takes long, and leases are renewed through the shared connection. */
    Store *own = store_clone(store, store->patience_ms);
    own->stop = store->stop;
    bool indexed =
        store_borrow(own, err) &&
        store_give_back(own, equip(&own->db, &own->arena, view, columns, count, err), err);
    store_close(own);
    return indexed && check_indexed(view, columns, count, err);
}

bool views_exists(Store *store, const ViewRecord *view, bool *exists, Error *err) {
    Arena arena = {0};
    Site site;
    bool looked = store_borrow(store, err) &&
                  store_give_back(store,
                                  survey(&store->db, &arena, view->name, &site, err) &&
                                      is_ours(&store->db, &arena, &site, exists, err),
                                  err);
    arena_free(&arena);
    return looked;
}

bool views_shape(Store *store, Arena *arena, const char *name, const char **shape, Error *err) {
    Site site = {.shape = ""};
    if (!store_borrow(store, err) ||
        !store_give_back(store, survey(&store->db, arena, name, &site, err), err))
        return false;
    *shape = site.shape;
    return true;
}

bool views_find(Store *store, Arena *arena, const char *name, ViewRecord **views, size_t *count,
                Error *err) {
    enum { NAME, ID, PIPELINE, COLUMNS };
    Rows rows;
    if (!store_query(store, arena, "SELECT name, id, pipeline, columns FROM x_views ORDER BY name",
                     NO_PARAMS, &rows, err))
        return false;
    *views = NULL;
    *count = 0;
    for (size_t field = NAME; field <= PIPELINE && *count == 0; field++) {
        for (size_t row = 0; row < rows.count; row++) {
            if (name != NULL &&
                (name[0] == '\0' || !text_equal(name, rows_text(&rows, row, field))))
                continue;
            ViewRecord view = {rows_text(&rows, row, NAME), rows_text(&rows, row, PIPELINE),
                               rows_text(&rows, row, ID)};
            view.table = recall(arena, view.name, rows_text(&rows, row, COLUMNS));
            ARENA_PUSH(arena, *views, *count, view);
        }
    }
    return true;
}

bool views_list(Store *store, Arena *arena, const char ***names, size_t *count, Error *err) {
    ViewRecord *views;
    if (!views_find(store, arena, NULL, &views, count, err))
        return false;
    *names = ARENA_NEW(arena, const char *, *count);
    for (size_t i = 0; i < *count; i++)
        (*names)[i] = views[i].name;
    return true;
}
