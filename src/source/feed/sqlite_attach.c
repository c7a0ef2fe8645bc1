/* A SQLite feed's table and triggers. An entry has an operation and one row: i or u with the new, d
 * with the old, or m with one that OR REPLACE may have removed, which fires no trigger. Entry 0 is
 * a header, with a random id.
 *
 * A trigger that names a column would keep it from being dropped. So ours select the row from its
 * table, joined to a row of NULLs that supplies the name once the column is gone. That also gives
 * the row as it is after the application's own triggers, in whatever order they fire. */
#include <inttypes.h>
#include <strings.h>

#include "base/text.h"
#include "client/scan.h"
#include "source/feed/dialect.h"

enum { ENTRY_BYTES = 256 };

typedef struct {
    const char *name, *sql;
} Trigger;

typedef struct {
    Arena *arena;
    const Feed *feed;
    const char *row_id; /* "NULL" if the table has none */
    Trigger *items;
    size_t count;
} Triggers;

/* That the row has the values of another in those columns, as their index compares them. */
static const char *same_values(const Triggers *all, const UniqueKey *key, const char *other) {
    Buffer sql = {0};
    for (size_t i = 0; i < key->count; i++) {
        const char *name = sql_name(all->arena, all->feed->table.columns[key->columns[i]].name);
        buffer_item(&sql, " AND ", "%s = %s.%s COLLATE %s", name, other, name,
                    sql_name(all->arena, key->collations[i]));
    }
    return buffer_finish(&sql, all->arena);
}

static const char *is_row(const Triggers *all, const char *row) {
    const TableFacts *facts = &all->feed->facts;
    if (text_equal(all->row_id, "NULL"))
        return same_values(all, &facts->uniques[0], row);
    return arena_printf(all->arena, "%s = %s.%s", all->row_id, row, all->row_id);
}

static const char *log_rows(const Triggers *all, char op, const char *row, const char *condition) {
    Arena *arena = all->arena;
    const Table *table = &all->feed->table;
    Buffer twins = {0}, names = {0}, nulls = {0};
    for (size_t i = 0; i < table->column_count; i++) {
        const char *name = sql_name(arena, table->columns[i].name);
        buffer_item(&twins, ", ", "%s", feed_twin_name(arena, table->columns[i].name));
        buffer_item(&names, ", ", "%s", name);
        buffer_item(&nulls, ", ", "NULL AS %s", name);
    }
    bool has_id = row != NULL && !text_equal(all->row_id, "NULL");
    return arena_printf(
        arena,
        "INSERT INTO %s (op, trail, row_id, %s) SELECT '%c', (SELECT trail FROM " SQLITE_TRAIL
        "), %s, %s"
        " FROM (SELECT * FROM %s WHERE %s) NATURAL LEFT JOIN (SELECT %s LIMIT 0);\n",
        all->feed->name, buffer_finish(&twins, arena), op,
        has_id ? arena_printf(arena, "%s.%s", row, all->row_id) : "NULL",
        buffer_finish(&names, arena), all->feed->facts.sql_name, row ? is_row(all, row) : condition,
        buffer_finish(&nulls, arena));
}

static const char *log_old_key(const Triggers *all, const char *condition) {
    return arena_printf(
        all->arena,
        "INSERT INTO %s (op, trail, %s) SELECT 'd', (SELECT trail FROM " SQLITE_TRAIL
        "), %s WHERE %s;\n",
        all->feed->name, feed_each_key(all->arena, all->feed, "$", ", "),
        feed_each_key(all->arena, all->feed, "OLD.@", ", "), condition);
}

static bool has_separate_row_id(const Triggers *all) {
    const TableFacts *facts = &all->feed->facts;
    const UniqueKey *first = facts->uniques;
    return !text_equal(all->row_id, "NULL") &&
           (facts->unique_count == 0 || !first->is_primary || first->count > 1 ||
            strcasecmp(facts->table.columns[first->columns[0]].declared, "INTEGER") != 0);
}

/* A row that is replaced by one of the very same key needs no delete. */
static const char *log_rivals(const Triggers *all, bool is_update) {
    const Feed *feed = all->feed;
    const char *is_itself = is_update ? is_row(all, "OLD") : "0";
    Buffer sql = {0};
    if (has_separate_row_id(all))
        buffer_add_text(&sql, log_rows(all, 'm', NULL,
                                       arena_printf(all->arena, "%s AND NOT (%s)",
                                                    is_row(all, "NEW"), is_itself)));
    for (size_t i = 0; i < feed->facts.unique_count; i++) {
        const UniqueKey *unique = &feed->facts.uniques[i];
        bool is_key = catalog_key_is(unique, feed->table.key, feed->table.key_count);
        for (size_t j = 0; j < unique->count; j++)
            is_key &= strcasecmp(unique->collations[j], "BINARY") == 0;
        if (!is_key)
            buffer_add_text(&sql,
                            log_rows(all, 'm', NULL,
                                     arena_printf(all->arena, "%s AND NOT (%s)",
                                                  same_values(all, unique, "NEW"), is_itself)));
    }
    return buffer_finish(&sql, all->arena);
}

static void add_trigger(Triggers *all, const char *time, const char *event, const char *first,
                        const char *second) {
    const char *name = arena_printf(all->arena, "%s_%s_%s", all->feed->name, time, event);
    const char *sql = arena_printf(all->arena, "CREATE TRIGGER %s %s %s ON %s BEGIN\n%s%sEND", name,
                                   time, event, all->feed->facts.sql_name, first, second);
    if (first[0] != '\0' || second[0] != '\0')
        ARENA_PUSH(all->arena, all->items, all->count, ((Trigger){name, sql}));
}

static Triggers wanted_triggers(Arena *arena, const Feed *feed) {
    Triggers all = {arena, feed,
                    feed->facts.has_row_id ? sqlite_row_id_name(&feed->table) : "NULL"};
    bool is_keyed = feed->table.key_count > 0;
    const char *log_old = is_keyed ? "" : log_rows(&all, 'd', "OLD", NULL);
    const char *moves = feed_each_key(arena, feed, "OLD.@ IS NOT NEW.@ COLLATE BINARY", " OR ");
    add_trigger(&all, "after", "insert", log_rows(&all, 'i', "NEW", NULL), "");
    add_trigger(&all, "after", "update", is_keyed ? log_old_key(&all, moves) : "",
                log_rows(&all, 'u', "NEW", NULL));
    add_trigger(&all, is_keyed ? "after" : "before", "delete", log_old,
                is_keyed ? log_old_key(&all, "1") : "");
    add_trigger(&all, "before", "insert", log_rivals(&all, false), "");
    add_trigger(&all, "before", "update", log_rivals(&all, true), log_old);
    return all;
}

typedef struct {
    Rows triggers; /* on the watched table: name and SQL */
    bool is_continuous, is_current;
} Found;

static const char *sql_of(const Rows *triggers, const char *name) {
    for (size_t i = 0; i < triggers->count; i++)
        if (text_equal(rows_text(triggers, i, 0), name))
            return rows_text(triggers, i, 1);
    return NULL;
}

/* Triggers that are there but differ were made for other columns, and have missed no row. */
static bool find(Db *db, const Triggers *wanted, Found *found, FeedState *state, Error *err) {
    Arena *arena = wanted->arena;
    const Feed *feed = wanted->feed;
    Rows tables, header;
    *found = (Found){.is_current = true};
    const char *schema;
    if (!sqlite_schema_of(&db->sqlite, arena, feed->table.name, &schema, err) ||
        !db_query(db, arena,
                  arena_printf(arena,
                               "SELECT name, sql FROM %s WHERE type = 'trigger'"
                               " AND tbl_name = $1 COLLATE NOCASE AND name GLOB $2 || '_*'",
                               schema),
                  PARAMS(param_text(feed->table.name), param_text(feed->name)), &found->triggers,
                  err) ||
        !db_query(db, arena,
                  arena_printf(arena,
                               "SELECT rootpage FROM %s WHERE type = 'table' AND name = $1"
                               " AND EXISTS (SELECT 1 FROM pragma_table_info($2))"
                               " AND EXISTS (SELECT 1 FROM pragma_table_info('" SQLITE_TRAIL "'))",
                               schema),
                  PARAMS(param_text(feed->table.name), param_text(feed->name)), &tables, err))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < found->triggers.count; i++) {
        const char *name = rows_text(&found->triggers, i, 0) + strlen(feed->name);
        kept += text_after(name, "_after_") != NULL || text_equal(name, "_before_delete");
    }
    if (kept != 3 || tables.count != 1)
        return true;
    if (!db_query(db, arena, arena_printf(arena, "SELECT row_id FROM %s WHERE seq = 0", feed->name),
                  NO_PARAMS, &header, err))
        return false;
    for (size_t i = 0; i < wanted->count; i++) {
        const char *sql = sql_of(&found->triggers, wanted->items[i].name);
        found->is_current &= sql != NULL && text_equal(sql, wanted->items[i].sql);
    }
    found->is_continuous = header.count == 1;
    found->is_current &= found->triggers.count == wanted->count;
    *state = (FeedState){found->is_continuous && found->is_current, rows_text(&header, 0, 0),
                         rows_text(&tables, 0, 0)};
    return true;
}

bool sqlite_feed_look(Db *db, Arena *arena, const Feed *feed, FeedState *state, Error *err) {
    Found found;
    if (feed->facts.has_row_id && feed->facts.unique_count == 0 &&
        text_equal(sqlite_row_id_name(&feed->table), "NULL"))
        return error_set(err, ERR_CONFIG, "%s has no key, and its columns hide its row id",
                         feed->table.label);
    Triggers wanted = wanted_triggers(arena, feed);
    return find(db, &wanted, &found, state, err);
}

/* Also from a table that has been renamed. */
static bool drop_triggers(Db *db, Arena *arena, const char *name, Error *err) {
    Rows drops;
    return db_query(db, arena,
                    "SELECT group_concat('DROP TRIGGER ' || name, ';') FROM sqlite_schema"
                    " WHERE type = 'trigger' AND name GLOB $1 || '_[ab]*' AND name NOT GLOB "
                    "'*[^0-9a-z_]*'",
                    PARAMS(param_text(name)), &drops, err) &&
           db_exec(db, rows_text(&drops, 0, 0), NO_PARAMS, err);
}

bool sqlite_feed_detach(Db *db, Arena *arena, const char *schema, const char *name, Error *err) {
    (void)schema;
    Rows others;
    return drop_triggers(db, arena, name, err) &&
           db_exec(db, arena_printf(arena, "DROP TABLE IF EXISTS %s", sql_name(arena, name)),
                   NO_PARAMS, err) &&
           db_query(db, arena,
                    "SELECT 1 FROM sqlite_schema WHERE type = 'trigger'"
                    " AND instr(sql, '" SQLITE_TRAIL "') LIMIT 1",
                    NO_PARAMS, &others, err) &&
           (others.count > 0 || db_exec(db, "DROP TABLE IF EXISTS " SQLITE_TRAIL, NO_PARAMS, err));
}

/* Entries that were logged without a new column get the value that their row has now. */
static bool add_twins(Db *db, const Triggers *wanted, const char *former_trigger, Error *err) {
    Arena *arena = wanted->arena;
    const Feed *feed = wanted->feed;
    bool has_id = !text_equal(wanted->row_id, "NULL");
    const char *is_entrys_row = has_id ? arena_printf(arena, "t.%s = f.row_id", wanted->row_id)
                                       : feed_each_key(arena, feed, "t.@ = f.$", " AND ");
    Buffer fills = {0};
    bool going = true;
    for (size_t i = 0; going && i < feed->table.column_count; i++) {
        const char *name = feed->table.columns[i].name, *twin = feed_twin_name(arena, name);
        Rows has;
        if (strstr(former_trigger, twin) != NULL)
            continue;
        buffer_item(&fills, ", ", "%s = (SELECT t.%s FROM %s AS t WHERE %s)", twin,
                    sql_name(arena, name), feed->facts.sql_name, is_entrys_row);
        going =
            db_query(db, arena,
                     "SELECT 1 FROM pragma_table_info($1) WHERE name = ('v_' || $2) COLLATE NOCASE",
                     PARAMS(param_text(feed->name), param_text(name)), &has, err) &&
            (has.count > 0 ||
             db_exec(db, arena_printf(arena, "ALTER TABLE %s ADD %s", feed->name, twin), NO_PARAMS,
                     err));
    }
    const char *assignments = buffer_finish(&fills, arena);
    return going && (assignments[0] == '\0' ||
                     db_exec(db,
                             arena_printf(arena, "UPDATE %s AS f SET %s WHERE op IN ('i', 'u')",
                                          feed->name, assignments),
                             NO_PARAMS, err));
}

static bool create_table(Db *db, Arena *arena, const Feed *feed, Error *err) {
    Buffer twins = {0};
    for (size_t i = 0; i < feed->table.column_count; i++)
        buffer_printf(&twins, ", %s", feed_twin_name(arena, feed->table.columns[i].name));
    return db_exec(
        db,
        arena_printf(arena,
                     "DROP TABLE IF EXISTS %s; CREATE TABLE IF NOT EXISTS " SQLITE_TRAIL " (trail);"
                     "CREATE TABLE %s (seq INTEGER PRIMARY KEY AUTOINCREMENT, op, trail, row_id%s);"
                     "INSERT INTO %s (seq, op, row_id) VALUES (0, 'h', random())",
                     feed->name, feed->name, buffer_finish(&twins, arena), feed->name),
        NO_PARAMS, err);
}

/* The oldest entries make way, and a cursor that needed them is refused. */
static bool set_limit(Db *db, Arena *arena, const char *name, int64_t limit_bytes, Error *err) {
    const char *sql =
        arena_printf(arena,
                     "CREATE TRIGGER %s_limit AFTER INSERT ON %s WHEN NEW.seq %% 256 = 0 BEGIN"
                     " DELETE FROM %s WHERE seq BETWEEN 1 AND NEW.seq - %" PRId64 "; END",
                     name, name, name, limit_bytes / ENTRY_BYTES + 1);
    Rows same;
    return db_query(db, arena, "SELECT 1 FROM sqlite_schema WHERE sql = $1",
                    PARAMS(param_text(sql)), &same, err) &&
           (same.count > 0 ||
            db_exec(db, arena_printf(arena, "DROP TRIGGER IF EXISTS %s_limit; %s", name, sql),
                    NO_PARAMS, err));
}

bool sqlite_feed_attach(Db *db, Arena *arena, const Feed *feed, int64_t limit_bytes,
                        Findings *findings, Error *err) {
    (void)findings;
    FeedState state = {0};
    Found found;
    if (!sqlite_feed_look(db, arena, feed, &state, err))
        return false;
    if (state.is_attached)
        return set_limit(db, arena, feed->name, limit_bytes, err);
    Triggers wanted = wanted_triggers(arena, feed);
    if (!find(db, &wanted, &found, &state, err) || !drop_triggers(db, arena, feed->name, err))
        return false;
    const char *former =
        sql_of(&found.triggers, arena_printf(arena, "%s_after_insert", feed->name));
    bool going = found.is_continuous && former != NULL ? add_twins(db, &wanted, former, err)
                                                       : create_table(db, arena, feed, err);
    for (size_t i = 0; going && i < wanted.count; i++)
        going = db_exec(db, wanted.items[i].sql, NO_PARAMS, err);
    return going && set_limit(db, arena, feed->name, limit_bytes, err);
}
