/* Puts copies in place, where no table can be renamed or dropped inside a transaction.
 *
 * The transaction that holds the position notes in the books what is to become of each staging
 * table. That is done after its commit, or else by the next owner before anything else. A table
 * that needs other types or another key is not emptied and altered: a successor is made like it,
 * altered and filled, and the two are swapped. */
#include <inttypes.h>
#include <mysqld_error.h>

#include "base/fault.h"
#include "base/text.h"
#include "sink/sql/mysql.h"

#define SUCCESSOR "_new"
#define PREDECESSOR "_old"

/* Of a staging table's quoted name, which needs no escapes. */
static const char *bare_name(Arena *arena, const char *sql_name, const char *suffix) {
    int size_bytes = (int)strlen(sql_name);
    return arena_printf(arena, "%.*s%s", size_bytes > 2 ? size_bytes - 2 : 0,
                        sql_name + (size_bytes > 0), suffix);
}

static const char *beside(Arena *arena, const char *staging, const char *suffix) {
    return sql_name(arena, bare_name(arena, staging, suffix));
}

/* Unless the mirror is shared it is empty by now. */
const char *my_sink_fill_sql(SqlSink *sink, const SqlTable *sql_table, const char *condition) {
    Arena *arena = &sink->scratch;
    const Table *table = sql_table->table;
    const char *mirror = sql_table->mirror.from;
    ColumnList written = sql_columns(arena, sql_table, &sql_table->mirror, COLUMNS_WRITTEN);
    const char *names = sql_each(arena, table, written, "@", ", ");
    const char *rows =
        arena_printf(arena, "FROM %s WHERE %s", sql_table->staging.sql_name, condition);
    if (!target_is_shared(sql_table->target) || table->key_count == 0)
        return arena_printf(arena, "INSERT INTO %s (%s) SELECT %s %s", mirror, names, names, rows);
    const char *match = sql_each(arena, table, sql_key(table), "mirror.@ = staged.@", " AND ");
    return arena_printf(arena,
                        "UPDATE %s AS mirror JOIN (SELECT * %s) AS staged ON %s SET %s;"
                        " INSERT INTO %s (%s) SELECT %s FROM (SELECT * %s) AS staged"
                        " WHERE NOT EXISTS (SELECT 1 FROM %s AS mirror WHERE %s)",
                        mirror, rows, match,
                        sql_each(arena, table, written, "mirror.@ = staged.@", ", "), mirror, names,
                        names, rows, mirror, match);
}

/* A row's number is its place in the table. */
const char *my_sink_span_sql(Arena *arena, const SqlTable *table) {
    return arena_printf(arena, "SELECT 0, count(*) FROM %s", table->staging.sql_name);
}

const char *my_sink_between_sql(Arena *arena, const SqlTable *table, int64_t lowest,
                                int64_t highest) {
    return arena_printf(arena, "true %s%s LIMIT %" PRId64 " OFFSET %" PRId64,
                        table->table->key_count ? "ORDER BY " : "",
                        sql_key_names(arena, table->table), highest - lowest + 1, lowest);
}

static bool check_unreferenced(SqlSink *sink, const SqlTable *table, Error *err) {
    Rows found;
    if (!db_query(sink->db, &sink->scratch,
                  "SELECT constraint_name FROM information_schema.referential_constraints"
                  " WHERE (constraint_schema = DATABASE() AND table_name = $1)"
                  " OR (unique_constraint_schema = DATABASE() AND referenced_table_name = $1)",
                  PARAMS(param_text(table->mirror.name)), &found, err))
        return false;
    if (found.count == 0)
        return true;
    error_set(err, ERR_CONFIG,
              "that takes making the table anew, which would lose the foreign key %s",
              rows_text(&found, 0, 0));
    return error_hint(err, "Drop that foreign key, run again, and then create it anew.");
}

/* Another connection makes the successor, since that would commit this one's transaction. */
bool my_sink_rebuild(SqlSink *sink, SqlTable *table, Error *err) {
    const char *successor = beside(&sink->arena, table->staging.sql_name, SUCCESSOR), *actions;
    if (!check_unreferenced(sink, table, err) ||
        !my_sink_rebuilding_sql(sink, table, &actions, err))
        return false;
    Loader *helper = sql_loader_open(&sink->base, err);
    if (helper == NULL)
        return false;
    bool made =
        db_exec(&helper->db,
                arena_printf(&sink->scratch,
                             "DROP TABLE IF EXISTS %s; CREATE TABLE %s LIKE %s; ALTER TABLE %s %s",
                             successor, successor, table->mirror.sql_name, successor, actions),
                NO_PARAMS, err);
    sql_loader_close(helper);
    table->mirror.from = successor;
    return made;
}

bool my_sink_retire(SqlSink *sink, SqlTable *table, Error *err) {
    const Target *target = table->target;
    const char *fate = !target->exists ? "rename" : target->needs_rebuild ? "swap" : "drop";
    table->mirror.from = table->mirror.sql_name;
    return db_exec(sink->db,
                   arena_printf(&sink->scratch,
                                "INSERT INTO %s VALUES ($1, $2, $3, 0, $4)"
                                " ON DUPLICATE KEY UPDATE staging = $3, unsettled = $4",
                                sink->copies),
                   PARAMS(param_text(sink->owner->uid), param_text(table->mirror.sql_name),
                          param_text(table->staging.sql_name), param_text(fate)),
                   err);
}

bool my_sink_discard(SqlSink *sink, const char *sql_name, Error *err) {
    Arena *arena = &sink->scratch;
    return db_exec(sink->db,
                   arena_printf(arena, "DROP TABLE IF EXISTS %s, %s, %s", sql_name,
                                beside(arena, sql_name, SUCCESSOR),
                                beside(arena, sql_name, PREDECESSOR)),
                   NO_PARAMS, err);
}

/* A table that is no longer there has been renamed already. */
static bool add_renames(SqlSink *sink, const Rows *notes, size_t row, Buffer *renames, Error *err) {
    Arena *arena = &sink->scratch;
    const char *mirror = rows_text(notes, row, 0), *staging = rows_text(notes, row, 1),
               *fate = rows_text(notes, row, 2);
    bool swaps = text_equal(fate, "swap");
    SqlTable filled = {.mirror.name = bare_name(arena, staging, swaps ? SUCCESSOR : "")};
    Rows columns = {0};
    if (!text_equal(fate, "drop") && !my_sink_list_columns(sink, &filled, &columns, err))
        return false;
    if (columns.count > 0 && swaps)
        buffer_item(renames, ", ", "%s TO %s", mirror, beside(arena, staging, PREDECESSOR));
    if (columns.count > 0)
        buffer_item(renames, ", ", "%s TO %s", sql_name(arena, filled.mirror.name), mirror);
    return true;
}

/* One statement renames them all, so that they appear together. */
static bool rename_all(SqlSink *sink, const Rows *notes, Error *err) {
    Buffer renames = {0};
    bool going = true;
    for (size_t row = 0; going && row < notes->count; row++)
        going = add_renames(sink, notes, row, &renames, err);
    going =
        going &&
        (renames.size_bytes == 0 ||
         db_exec(sink->db, arena_printf(&sink->scratch, "RENAME TABLE %s", buffer_text(&renames)),
                 NO_PARAMS, err));
    buffer_free(&renames);
    if (!going && sink->db->my.error_number == ER_TABLE_EXISTS_ERROR)
        error_hint(err, "Something else created it during the copy. Drop or rename it.");
    return going || error_wrap(err, "putting the copies in place");
}

bool my_sink_settle(SqlSink *sink, Error *err) {
    Arena *arena = &sink->scratch;
    Param uid = param_text(sink->owner->uid);
    Rows notes;
    if (!db_query(sink->db, arena,
                  arena_printf(arena,
                               "SELECT table_name, staging, unsettled FROM %s"
                               " WHERE uid = $1 AND unsettled IS NOT NULL",
                               sink->copies),
                  PARAMS(uid), &notes, err))
        return false;
    if (notes.count == 0)
        return true;
    fault_point("before_rename");
    if (!rename_all(sink, &notes, err))
        return false;
    fault_point("after_rename");
    for (size_t row = 0; row < notes.count; row++)
        if (!my_sink_discard(sink, rows_text(&notes, row, 1), err))
            return false;
    return db_exec(
        sink->db,
        arena_printf(arena, "UPDATE %s SET unsettled = NULL WHERE uid = $1", sink->copies),
        PARAMS(uid), err);
}
