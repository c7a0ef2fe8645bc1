/* A pipeline that appends to a table tells those that filled it, or their next copy or truncate
 * would remove its rows. The notice is a row of _zb_tables, under their kin and a plus sign. */
#include "base/text.h"
#include "sink/sql/sql_sink.h"

static const char *notice_uid(Arena *arena, const char *uid) {
    return arena_printf(arena, "%s+", uid_kin(arena, uid));
}

static bool list_notices(SqlSink *sink, Rows *rows, Error *err) {
    Arena *arena = &sink->scratch;
    return db_query(sink->db, arena,
                    arena_printf(arena, "SELECT table_name FROM %s WHERE uid = $1", sink->copies),
                    PARAMS(param_text(notice_uid(arena, sink->owner->uid))), rows, err);
}

static bool names(const Rows *notices, const SqlTable *table) {
    for (size_t row = 0; row < notices->count; row++)
        if (text_equal(rows_text(notices, row, 0), table->mirror.sql_name))
            return true;
    return false;
}

bool sql_read_notices(SqlSink *sink, Error *err) {
    Rows notices;
    if (!list_notices(sink, &notices, err))
        return false;
    for (SqlTable *table = sink->tables; table < sink->tables + sink->table_count; table++)
        table->target->was_joined = names(&notices, table);
    return true;
}

bool sql_check_unjoined(SqlSink *sink, const SqlTable *table, Error *err) {
    Rows notices;
    if (sink->copies == NULL) /* a blueprint's sink has a ledger instead */
        return true;
    return list_notices(sink, &notices, err) &&
           (!names(&notices, table) || table->target->was_joined ||
            error_set(err, ERR_OUTDATED, "another pipeline has appended to %s",
                      table->target->name));
}

static bool list_others(SqlSink *sink, const SqlTable *table, Rows *uids, Error *err) {
    Arena *arena = &sink->scratch;
    return db_query(
        sink->db, arena,
        arena_printf(arena,
                     "SELECT uid FROM %s WHERE table_name = $1 AND generation > 0"
                     " AND substr(uid, 1, %d) <> $2",
                     sink->copies, KIN_CHARACTERS),
        PARAMS(param_text(table->mirror.sql_name), param_text(uid_kin(arena, sink->owner->uid))),
        uids, err);
}

bool sql_read_claims(SqlSink *sink, Error *err) {
    for (SqlTable *table = sink->tables; table < sink->tables + sink->table_count; table++) {
        Rows others = {0};
        if (table->target->exists && table->target->state->fill == FILL_EMPTY &&
            !list_others(sink, table, &others, err))
            return false;
        table->target->is_claimed = others.count > 0;
    }
    return true;
}

bool sql_check_unclaimed(SqlSink *sink, const SqlTable *table, Error *err) {
    Rows others;
    if (sink->copies == NULL || table->target->is_claimed)
        return true;
    return list_others(sink, table, &others, err) &&
           (others.count == 0 || target_was_claimed(table->target, err));
}

static bool tell_others(SqlSink *sink, const SqlTable *table, Error *err) {
    Arena *arena = &sink->scratch;
    Rows others;
    bool going = list_others(sink, table, &others, err);
    for (size_t row = 0; going && row < others.count; row++)
        going = db_exec(sink->db, sink->dialect->books_sql(arena, sink, BOOKS_PUT_STAGING),
                        PARAMS(param_text(notice_uid(arena, rows_text(&others, row, 0))),
                               param_text(table->mirror.sql_name), param_text("")),
                        err);
    return going;
}

bool sql_settle_notices(SqlSink *sink, const SqlTable *table, Error *err) {
    if (target_is_shared(table->target))
        return tell_others(sink, table, err);
    if (!table->target->was_joined)
        return true;
    table->target->was_joined = false;
    return db_exec(sink->db,
                   arena_printf(&sink->scratch, "DELETE FROM %s WHERE uid = $1 AND table_name = $2",
                                sink->copies),
                   PARAMS(param_text(notice_uid(&sink->scratch, sink->owner->uid)),
                          param_text(table->mirror.sql_name)),
                   err);
}

bool sql_drop_notices(SqlSink *sink, Error *err) {
    return db_exec(sink->db,
                   arena_printf(&sink->scratch, "DELETE FROM %s WHERE uid = $1", sink->copies),
                   PARAMS(param_text(notice_uid(&sink->scratch, sink->owner->uid))), err);
}
