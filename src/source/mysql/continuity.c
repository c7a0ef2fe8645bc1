/* Where the log ends, and whether it can still be read from the checkpoint. */
#include "base/text.h"
#include "source/mysql/log.h"

enum { LAG_STEP_MS = 50, LAG_STEPS = 20 };

const char *my_status_sql(const My *my) {
    return my->is_mariadb || my->version < 80200 ? "SHOW MASTER STATUS" : "SHOW BINARY LOG STATUS";
}

static bool read_file_place(const MySource *source, My *my, Arena *arena, MyPlace *place,
                            Error *err) {
    Rows rows;
    if (!my_query(my, arena, my_status_sql(my), NO_PARAMS, &rows, err))
        return false;
    text_copy(place->server, sizeof place->server, source->server);
    text_copy(place->file, sizeof place->file, rows_text(&rows, 0, 0));
    place->offset = (uint64_t)rows_int(&rows, 0, 1);
    return rows.count > 0 || error_set(err, ERR_CONFIG, "the server has no binlog");
}

bool my_place_take_gtids(MyPlace *place, const Rows *answer, Error *err) {
    return (!rows_is_null(answer, 0, 0) && gtid_set_parse(&place->gtids, rows_text(answer, 0, 0),
                                                          place->kind == LOG_BY_MARIADB_GTID)) ||
           error_set(err, ERR_TRANSIENT, "the server's GTIDs cannot be read");
}

bool my_read_head(const MySource *source, My *my, MyPlace *place, Error *err) {
    Arena arena = {0};
    Rows gtids;
    my_place_free(place);
    place->kind = source->log_kind;
    const char *sql =
        my->is_mariadb ? "SELECT @@global.gtid_binlog_pos" : "SELECT @@global.gtid_executed";
    bool read = read_file_place(source, my, &arena, place, err) &&
                (place->kind == LOG_BY_FILE || (my_query(my, &arena, sql, NO_PARAMS, &gtids, err) &&
                                                my_place_take_gtids(place, &gtids, err)));
    arena_free(&arena);
    return read;
}

bool my_head(Source *base, Position *position, Error *err) {
    MySource *source = my_source(base);
    bool read = my_read_head(source, &source->my, &source->head, err);
    *position = my_place_position(&source->head);
    return read;
}

bool my_fork_log(Source *base, Position *position, Error *err) {
    (void)err;
    *position = my_place_position(&my_source(base)->checkpoint);
    return true;
}

bool my_read_witness(const MySource *source, const MyPlace *place, uint64_t *hash, Error *err) {
    MyLog log;
    MyEvent event = {0};
    bool has_ended = false, is_first = place->witness_offset == MY_FIRST_OFFSET;
    bool going = my_log_open_at(&log, source, place->file, place->witness_offset, err);
    while (going && !has_ended &&
           (is_first ? event.type != EVENT_FORMAT : event.offset < place->witness_offset))
        going = my_log_next(&log, &event, &has_ended, err);
    *hash = going && !has_ended ? my_event_hash(&event) : 0;
    going = going || my_log_was_refused(&log) || err->code == ERR_CONFIG;
    my_log_close(&log);
    return going;
}

/* A log that was reset or restored may have grown past the checkpoint again. */
static bool check_same_files(MySource *source, Arena *arena, const char **gap, Error *err) {
    const MyPlace *checkpoint = &source->checkpoint;
    Rows files;
    if (!my_query(&source->my, arena, "SHOW BINARY LOGS", NO_PARAMS, &files, err))
        return false;
    size_t i = 0;
    while (i < files.count && !text_equal(rows_text(&files, i, 0), checkpoint->file))
        i++;
    bool is_same = i < files.count
                       ? (uint64_t)rows_int(&files, i, 1) >= checkpoint->offset
                       : my_file_number(checkpoint->file) < my_file_number(rows_text(&files, 0, 0));
    uint64_t hash = checkpoint->witness_hash;
    if (is_same && i < files.count && checkpoint->witness_offset != 0 &&
        !my_read_witness(source, checkpoint, &hash, err))
        return false;
    if (!is_same || hash != checkpoint->witness_hash)
        *gap = "the binlog was reset, or the server was restored from a backup";
    return true;
}

/* MySQL sends a transaction a moment before it counts it as executed. */
static bool check_has_gtids(MySource *source, const char **gap, Error *err) {
    const GtidSet *read = &source->checkpoint.gtids, *held = &source->head.gtids;
    for (int step = 0; source->log_kind == LOG_BY_MYSQL_GTID && !gtid_set_covers(held, read);
         step++) {
        if (step == LAG_STEPS) {
            *gap = "the server lacks transactions that were read from it";
            return true;
        }
        event_wait(source->owner->stop, NULL, LAG_STEP_MS);
        if (!my_read_head(source, &source->my, &source->head, err))
            return false;
    }
    for (size_t i = 0; source->log_kind == LOG_BY_MARIADB_GTID && i < read->count; i++) {
        bool has = false;
        for (size_t j = 0; j < held->count; j++)
            has |= held->ranges[j].domain == read->ranges[i].domain &&
                   held->ranges[j].last >= read->ranges[i].last;
        *gap = has ? *gap : "the server lacks transactions that were read from it";
    }
    return true;
}

static bool check_can_start(MySource *source, Arena *arena, const char **gap, Error *err) {
    MyLog log;
    MyEvent event = {0};
    bool has_ended = false,
         going = my_log_open(&log, source, &source->checkpoint, LOG_TO_ITS_END, err);
    while (going && !has_ended && event.type != EVENT_FORMAT)
        going = my_log_next(&log, &event, &has_ended, err);
    if (!going && my_log_was_refused(&log))
        *gap = arena_printf(
            arena, "the binlog since the checkpoint has been purged, or is another (%.300s)",
            err->message);
    going = going || my_log_was_refused(&log);
    my_log_close(&log);
    return going;
}

bool my_read_log(Source *base, Position checkpoint, const char *log_id, LogState *log, Error *err) {
    static const char *const ids[] = {"mysql file", "mysql gtid", "mariadb gtid"};
    MySource *source = my_source(base);
    Arena *arena = &source->arena;
    MyPlace *place = &source->checkpoint;
    *log = (LogState){ids[source->log_kind]};
    if (!my_head(base, &log->end, err))
        return false;
    if (checkpoint == 0)
        return true;
    bool is_another = !text_equal(place->server, source->server);
    if (!text_equal(log_id, log->id) || my_place_position(place) != checkpoint)
        log->gap = "the source is of another kind, or gtid_mode has changed";
    else if (is_another && place->gtids.count == 0)
        log->gap = "the source is another server, where a position without GTIDs means nothing";
    if ((log->gap == NULL && !is_another && !check_same_files(source, arena, &log->gap, err)) ||
        (log->gap == NULL && !check_has_gtids(source, &log->gap, err)) ||
        (log->gap == NULL && !check_can_start(source, arena, &log->gap, err)))
        return false;
    log->end = my_place_position(&source->head);
    log->has_forked = is_another && log->gap == NULL;
    return !log->has_forked || my_skim_to_fork(source, &log->end, err);
}
