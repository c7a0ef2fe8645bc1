/* A sweep takes a range of generations, in which those of a pipeline that appended later would lie.
 * So that one leaves a notice, as the comment of _zb_lsn: its generation and its uid. */
#include "base/text.h"
#include "sink/clickhouse/clickhouse.h"

#define NOTICE_START "shared; last copy: "

bool ch_read_notice(ChSink *sink, const ChTable *table, ChNotice *notice, Error *err) {
    Arena *arena = &sink->scratch;
    const char *sql = arena_printf(arena,
                                   "SELECT comment FROM system.columns WHERE table = %s"
                                   " AND database = currentDatabase() AND name = '_zb_lsn'",
                                   ch_literal(arena, table->name));
    Rows rows;
    *notice = (ChNotice){0};
    if (!ch_query(&sink->connection, arena, sql, 1, &rows, err))
        return false;
    const char *text = rows.count > 0 ? text_after(rows_text(&rows, 0, 0), NOTICE_START) : NULL;
    const char *space = text ? strchr(text, ' ') : NULL;
    int64_t generation;
    if (space == NULL || !text_to_int((Slice){text, (size_t)(space - text)}, &generation) ||
        generation < 1 || generation > VERSION_MAX_GENERATION)
        return true;
    notice->generation = (uint32_t)generation;
    /* Ours is ahead after a crash, and has another uid after an edit. */
    notice->is_anothers = notice->generation > table->target->state->generation &&
                          !text_equal(space + 1, sink->owner->uid);
    return true;
}

const char *ch_notice_sql(ChSink *sink, const ChTable *table, uint32_t generation) {
    Arena *arena = &sink->scratch;
    const char *text = arena_printf(arena, NOTICE_START "%u %s", generation, sink->owner->uid);
    return arena_printf(arena, "ALTER TABLE %s COMMENT COLUMN _zb_lsn %s", table->mirror,
                        ch_literal(arena, text));
}
