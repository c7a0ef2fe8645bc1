/* TableTrigger: what its feeds have in common. */
#include <ctype.h>

#include "base/text.h"
#include "client/scan.h"
#include "source/feed/dialect.h"

/* The triggers' join has a term for each, and SQLite refuses an expression that is 1,000 deep. */
enum { MAX_SQLITE_COLUMNS = 900 };

static const Option OPTIONS[] = {
    {"table", OPTION_TEXT, "NAME", NULL, "The table to watch", .is_required = true},
    {"family", OPTION_CHOICE, "rows|timeseries", NULL, "In place of the family that is detected"},
    {"start", OPTION_CHOICE, "earliest|latest", "earliest", "latest skips the existing rows"},
    {"feed_limit", OPTION_SIZE, "SIZE", "10GiB",
     "Copy the table again, rather than keep more changes"},
    CONNECTION_OPTION,
    {0},
};

const Driver feed_trigger = {"TableTrigger", ROLE_TRIGGER, .options = OPTIONS};

static const FeedDialect *dialect_of(const Db *db) {
    return db->kind == DB_POSTGRES ? &feed_postgres : &feed_sqlite;
}

static bool freeing(Arena *arena, bool succeeded) {
    arena_free(arena);
    return succeeded;
}

uint64_t feed_realm(const char *store_id, const char *identity) {
    return hash64(slice_of(identity), hash64(slice_of(store_id), 0));
}

const char *feed_name(Arena *arena, uint64_t realm, const char *table, bool is_timeseries) {
    char *plain = arena_printf(arena, "%.32s", table);
    for (char *c = plain; *c != '\0'; c++)
        *c = (char)(isalnum((unsigned char)*c) ? tolower((unsigned char)*c) : '_');
    return arena_printf(arena, "x_%s_%s_%08x", is_timeseries ? "seq" : "rev", plain,
                        (uint32_t)hash64(slice_of(table), realm));
}

const char *feed_twin_name(Arena *arena, const char *column) {
    return sql_name(arena, arena_printf(arena, "v_%s", column));
}

const char *feed_each_key(Arena *arena, const Feed *feed, const char *pattern,
                          const char *separator) {
    const Table *table = &feed->table;
    Buffer out = {0};
    for (size_t i = 0; i < (table->key_count ? table->key_count : table->column_count); i++) {
        const char *name = table->columns[table->key_count ? table->key[i] : i].name;
        buffer_add_text(&out, i ? separator : "");
        for (const char *c = pattern; *c != '\0'; c++) {
            if (*c == '@' || *c == '$')
                buffer_add_text(&out, (*c == '@' ? sql_name : feed_twin_name)(arena, name));
            else
                buffer_add_char(&out, *c);
        }
    }
    return buffer_finish(&out, arena);
}

bool feed_refuse_cursor(Error *err) {
    return error_set(err, ERR_DIVERGED, "its cursor was refused");
}

static const UniqueKey *own_key(const TableFacts *facts) {
    for (const UniqueKey *key = facts->uniques; key < facts->uniques + facts->unique_count; key++) {
        bool is_required = true;
        for (size_t i = 0; i < key->count; i++)
            is_required &= facts->columns[key->columns[i]].is_required;
        if (key->is_primary || is_required)
            return key;
    }
    return NULL;
}

static bool is_within(const UniqueKey *unique, const Table *table) {
    for (size_t i = 0; i < unique->count; i++)
        if (!table->columns[unique->columns[i]].is_key)
            return false;
    return true;
}

static bool choose_key(DbKind kind, Arena *arena, const char *family, Feed *feed, Error *err) {
    Table *table = &feed->table;
    const UniqueKey *own = own_key(&feed->facts);
    int entity = catalog_find_column(kind, table, "entity"),
        ts = catalog_find_column(kind, table, "ts");
    if (entity >= 0 && ts >= 0 && !text_equal(family, "rows")) {
        size_t *key = ARENA_NEW(arena, size_t, 2);
        key[0] = (size_t)entity;
        key[1] = (size_t)ts;
        table_set_key(table, key, 2);
        feed->table.is_timeseries = family[0] != '\0' || own == NULL || is_within(own, table);
    } else if (text_equal(family, "timeseries")) {
        error_set(err, ERR_CONFIG, "%s lacks the columns entity and ts of a timeseries",
                  table->label);
        return error_hint(err, "Leave out \"family\", or write \"rows\".");
    }
    if (!feed->table.is_timeseries)
        table_set_key(table, own ? own->columns : NULL, own ? own->count : 0);
    for (size_t i = 0; i < table->key_count; i++)
        table->columns[table->key[i]].key_part = (int)i + 1;
    /* SQLite runs the application's triggers and ours in any order. */
    for (size_t i = 0; kind == DB_POSTGRES && i < feed->facts.unique_count; i++)
        feed->key_is_unique |=
            !feed->facts.uniques[i].is_deferrable && is_within(&feed->facts.uniques[i], table);
    table->inserts_replace = kind == DB_SQLITE && feed->facts.unique_count > 0;
    return true;
}

bool feed_describe(Db *db, Arena *arena, const Node *node, uint64_t realm, Feed *feed, Error *err) {
    *feed = (Feed){dialect_of(db), .is_remote = node->address.identity[0] != '\0'};
    const char *given = config_text(&node->config, "table");
    if (!catalog_describe(db, arena, given, &feed->facts, err))
        return false;
    if (!feed->facts.exists)
        return true;
    feed->table = feed->facts.table;
    if (feed->table.column_count == 0)
        return error_set(err, ERR_CONFIG, "%s has no columns", given);
    if (db->kind == DB_SQLITE && feed->table.column_count > MAX_SQLITE_COLUMNS)
        return error_set(err, ERR_CONFIG,
                         "%s has more than the %d columns that can be watched in SQLite", given,
                         MAX_SQLITE_COLUMNS);
    if (!choose_key(db->kind, arena, config_text(&node->config, "family"), feed, err))
        return false;
    feed->mode = feed->table.is_timeseries ? "x_seq" : "x_rev";
    feed->name = feed_name(arena, realm, catalog_bare_name(arena, db->kind, given),
                           feed->table.is_timeseries);
    feed->sql_name = sql_qualified(arena, feed->table.schema, feed->name);
    Buffer layout = {0};
    for (size_t i = 0; i < feed->facts.layout_count; i++)
        buffer_item(&layout, " ", "%d", feed->facts.layout[i]);
    feed->layout = buffer_finish(&layout, arena);
    return true;
}

bool feed_check_rights(Db *db, const Feed *feed, Error *err) {
    Arena arena = {0};
    Rows lacks = {0};
    bool asked =
        db->kind != DB_POSTGRES || !feed->facts.exists ||
        db_query(
            db, &arena,
            "SELECT FROM pg_class WHERE oid = $1 AND to_regclass($2) IS NULL AND NOT"
            " (pg_has_role(relowner, 'USAGE') AND has_schema_privilege(relnamespace, 'CREATE'))",
            PARAMS(param_text(feed->table.id), param_text(feed->sql_name)), &lacks, err);
    if (!freeing(&arena, asked) || lacks.count == 0)
        return asked;
    error_set(err, ERR_CONFIG, "this role may not attach a feed to %s", feed->table.label);
    return error_hint(err, "Use a role that owns the table, and has CREATE on its schema.");
}

static bool begin_change(Db *db, Error *err) {
    return db_begin(db, err) && db_exec(db, dialect_of(db)->turn_sql, NO_PARAMS, err);
}

static bool end_change(Db *db, bool succeeded, Error *err) {
    if (succeeded && db_commit(db, err))
        return true;
    bool is_locked = db->kind == DB_POSTGRES && text_equal(db->pg.sqlstate, "55P03");
    db_rollback(db);
    return is_locked ? error_set(err, ERR_TRANSIENT, "an open transaction is using the table")
                     : false;
}

bool feed_attach(Db *db, const Feed *feed, int64_t limit_bytes, Findings *findings, Error *err) {
    Arena arena = {0};
    bool attached = (db->kind != DB_SQLITE || sqlite_use_wal(&db->sqlite, err)) &&
                    begin_change(db, err) &&
                    feed->dialect->attach(db, &arena, feed, limit_bytes, findings, err);
    return freeing(&arena, end_change(db, attached, err)) ||
           error_wrap(err, "attaching the feed of %s", feed->table.label);
}

bool feed_detach(Db *db, const char *schema, const char *name, FeedConfirm *confirm, void *context,
                 Error *err) {
    Arena arena = {0};
    bool is_unneeded = false;
    bool detached = begin_change(db, err) && confirm(context, &is_unneeded, err) &&
                    (!is_unneeded || dialect_of(db)->detach(db, &arena, schema, name, err));
    return freeing(&arena, end_change(db, detached, err)) ||
           error_wrap(err, "removing the feed %s", name);
}

/* A rewrite hides a table's rows from older snapshots, so the lock comes before the snapshot. */
bool feed_begin(Db *db, const Feed *to_copy, const char *first_sql, Error *err) {
    if (db->kind == DB_SQLITE)
        return db_exec(db, "BEGIN", NO_PARAMS, err);
    Buffer sql = {0};
    buffer_add_text(&sql, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;");
    if (to_copy != NULL)
        buffer_printf(&sql, "LOCK %s IN ACCESS SHARE MODE;", to_copy->facts.from);
    buffer_add_text(&sql, first_sql);
    bool begun = db_exec(db, buffer_text(&sql), NO_PARAMS, err);
    buffer_free(&sql);
    return begun;
}

bool feed_look(Db *db, Arena *arena, const Feed *feed, FeedState *state, Error *err) {
    *state = (FeedState){false, "", ""};
    return feed->dialect->look(db, arena, feed, state, err);
}

static const char *next_word(Arena *arena, const char **text) {
    size_t size = strcspn(*text, " ");
    const char *word = arena_printf(arena, " %.*s ", (int)size, *text);
    *text += size + ((*text)[size] == ' ');
    return word;
}

/* The storage is a list of words, of which none may go. */
bool feed_rows_are_same(Db *db, const Feed *feed, const char *earlier_storage, const char *storage,
                        bool *same, Error *err) {
    *same = true;
    if (text_equal(earlier_storage, storage))
        return true;
    Arena arena = {0};
    const char *before = arena_printf(&arena, " %s ", earlier_storage);
    const char *now = arena_printf(&arena, " %s ", storage);
    while (*same && *earlier_storage != '\0')
        *same = strstr(now, next_word(&arena, &earlier_storage)) != NULL;
    bool going = true, brought = false;
    while (going && *same && *storage != '\0') {
        const char *word = next_word(&arena, &storage);
        going = strstr(before, word) != NULL || feed->dialect->brought_rows == NULL ||
                feed->dialect->brought_rows(db, &arena, word + 1, &brought, err);
        *same = !brought;
    }
    return freeing(&arena, going);
}

bool feed_open_window(Db *db, Arena *arena, const Feed *feed, const char *cursor, Window *window,
                      Error *err) {
    *window = (Window){.is_new = true, .layout = feed->layout};
    bool opened = feed->dialect->open_window(db, arena, feed, cursor, window, err);
    window->first = window->after + 1;
    return opened;
}

/* SQLite stores any bytes as text. */
static void withhold_broken_text(Batch *batch) {
    for (size_t i = 0; i < batch->table->column_count; i++) {
        Vector *vector = &batch->after[i];
        for (size_t row = 0; batch->table->columns[i].kind >= TYPE_TEXT && row < batch->row_count;
             row++)
            if (vector->states[row] == CELL_PRESENT &&
                !text_is_utf8(value_bytes(TYPE_TEXT, &vector->values[row])))
                vector->states[row] = CELL_UNSENT;
    }
}

bool feed_read(Db *db, const Feed *feed, Window *window, Batch *batch, Error *err) {
    Arena arena = {0};
    bool read = feed->dialect->read(db, &arena, feed, window, batch, err);
    if (read && db->kind == DB_SQLITE)
        withhold_broken_text(batch);
    for (size_t row = 0; row < batch->row_count; row++)
        window->has_deletes |= batch->ops[row] == OP_DELETE;
    return freeing(&arena, read);
}

const char *feed_cursor(Arena *arena, const Feed *feed, const Window *window) {
    return feed->dialect->cursor(arena, window);
}

typedef struct {
    BatchVisitor *visit;
    void *context;
} Visitor;

static bool visit_checked(void *context, Batch *batch, Error *err) {
    const Visitor *visitor = context;
    withhold_broken_text(batch);
    return visitor->visit(visitor->context, batch, err);
}

static bool scan(Db *db, const Feed *feed, const char *from, BatchVisitor *visit, void *context,
                 Error *err) {
    if (db->kind == DB_SQLITE)
        return scan_table(db, &feed->table, from, visit_checked, &(Visitor){visit, context}, err);
    return db_exec(db, PG_PLAN_FREELY("on"), NO_PARAMS, err) &&
           scan_table(db, &feed->table, from, visit, context, err) &&
           db_exec(db, PG_PLAN_FREELY("off"), NO_PARAMS, err);
}

bool feed_scan_survivors(Db *db, const Feed *feed, const Window *window, BatchVisitor *visit,
                         void *context, Error *err) {
    if (!window->has_deletes || feed->key_is_unique || !text_equal(window->layout, feed->layout))
        return true;
    Arena arena = {0};
    return freeing(&arena, scan(db, feed, feed->dialect->survivors_sql(&arena, feed, window), visit,
                                context, err));
}

bool feed_scan(Db *db, const Feed *feed, const char *order, size_t limit, BatchVisitor *visit,
               void *context, Error *err) {
    Arena arena = {0};
    const Table *table = &feed->table;
    Buffer from = {0};
    buffer_printf(&from, "%s AS t", feed->facts.from);
    if (order != NULL && order[0] == '\0' && table->is_timeseries)
        order = table->columns[table->key[1]].name;
    bool by_column = order != NULL && order[0] != '\0';
    bool by_key = order != NULL && table->key_count > 0 && !table->is_timeseries;
    if (by_column)
        buffer_printf(&from, " ORDER BY t.%s", sql_name(&arena, order));
    if (by_key)
        buffer_printf(&from, "%s %s", by_column ? "," : " ORDER BY",
                      feed_each_key(&arena, feed, "t.@", ", "));
    if (limit > 0)
        buffer_printf(&from, " LIMIT %zu", limit);
    return freeing(&arena, scan(db, feed, buffer_finish(&from, &arena), visit, context, err));
}

bool feed_is_superseded(Db *db, const Feed *feed, int64_t entry, bool *superseded, Error *err) {
    Arena arena = {0};
    Rows rows = {0};
    bool asked = db_query(db, &arena, feed->dialect->superseded_sql(&arena, feed),
                          PARAMS(param_int(entry)), &rows, err);
    *superseded = rows.count > 0;
    return freeing(&arena, asked);
}

bool feed_trim(Db *db, const Feed *feed, const char *const *cursors, size_t count, bool *has_more,
               Error *err) {
    Arena arena = {0};
    bool may_trim = count > 0;
    for (size_t i = 0; i < count; i++)
        may_trim &= cursors[i][0] != '\0';
    *has_more = false;
    return !may_trim ||
           freeing(&arena, feed->dialect->trim(db, &arena, feed, cursors, count, has_more, err));
}

bool feed_set_trail(Db *db, uint32_t trail, Error *err) {
    Arena arena = {0};
    return freeing(&arena, dialect_of(db)->set_trail(db, &arena, trail, err));
}

bool feed_heartbeat(Db *db, uint64_t *beat, Error *err) {
    Arena arena = {0};
    Rows rows = {0};
    bool asked = db_query(db, &arena, dialect_of(db)->heartbeat_sql, NO_PARAMS, &rows, err);
    *beat = hash64(slice_of(rows_text(&rows, 0, 0)), 0);
    return freeing(&arena, asked);
}

bool feed_take_pulses(Db *db, uint64_t realm, Pulse *pulses, size_t count, Error *err) {
    Arena arena = {0};
    return freeing(&arena, dialect_of(db)->take_pulses(db, &arena, realm, pulses, count, err));
}
