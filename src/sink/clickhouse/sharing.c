/* A sweep takes a range of generations, in which those of a pipeline that appended later would lie.
 * So each copy leaves a notice, as the comment of _zb_lsn: its generation and its pipeline's uid.
 */
#include "base/log.h"
#include "base/text.h"
#include "sink/clickhouse/clickhouse.h"

#define NOTICE_START "last copy: "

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
    notice->is_anothers = !owner_is_kin(sink->owner, space + 1);
    /* A user who may not alter the table leaves an earlier notice in place. */
    notice->is_later = notice->is_anothers && notice->generation > table->target->state->generation;
    return true;
}

const char *ch_notice(ChSink *sink, uint32_t generation) {
    Arena *arena = &sink->scratch;
    return ch_literal(arena,
                      arena_printf(arena, NOTICE_START "%u %s", generation, sink->owner->uid));
}

bool ch_claim_new_table(ChSink *sink, const ChTable *table, uint32_t generation, Error *err) {
    ChNotice notice;
    return ch_create_table(sink, table, ch_notice(sink, generation + 1), err) &&
           ch_read_notice(sink, table, &notice, err) &&
           (!notice.is_anothers || target_was_claimed(table->target, err));
}

bool ch_claim_generation(ChSink *sink, const ChTable *table, uint32_t *generation, Error *err) {
    const Target *target = table->target;
    ChNotice notice;
    Version highest;
    if (!ch_read_notice(sink, table, &notice, err) ||
        !ch_highest_version(&sink->base, target, &highest, err))
        return false;
    if (notice.is_anothers && *generation == 0 && !target->is_claimed)
        return target_was_claimed(target, err);
    if (notice.is_later && target->replaces_only_own && (highest > 0 || !target->was_emptied))
        return target_would_hide_others(target, err);
    if (version_generation(highest) > *generation)
        *generation = version_generation(highest);
    if (notice.generation > *generation)
        *generation = notice.generation;
    if (!ch_exec_if_allowed(&sink->connection,
                            arena_printf(&sink->scratch, "ALTER TABLE %s COMMENT COLUMN _zb_lsn %s",
                                         table->mirror, ch_notice(sink, *generation + 1)),
                            err))
        return false;
    if (sink->connection.error_code == CH_ACCESS_DENIED && target_is_shared(target))
        log_warning(
            "the user may not ALTER %s, so a new copy by another pipeline would remove this "
            "one's rows; grant ALTER, and run tailrace recopy",
            target->name);
    return true;
}

bool ch_check_unjoined(ChSink *sink, const ChTable *table, Error *err) {
    ChNotice notice;
    if (!ch_read_notice(sink, table, &notice, err))
        return false;
    return !notice.is_later ||
           (ch_exec(&sink->connection,
                    arena_printf(&sink->scratch, "DROP TABLE %s", table->sql_name), err) &&
            target_was_claimed(table->target, err));
}
