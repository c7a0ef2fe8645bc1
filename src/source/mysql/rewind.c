/* Finds a start in the binlog's past. Tables are known only as they are now, so DDL since then must
 * come before all of its table's changes, as the statement that created it does. */
#include "base/text.h"
#include "source/mysql/log.h"

enum { SECOND_US = 1000000, CLOCK_SKEW_US = 5 * SECOND_US, NOTED_COUNT = 256 };

typedef struct {
    MySource *source;
    Arena arena, scratch;
    int64_t since_us;
    Survey survey;
    bool *has_changes;           /* by Table.index: since the start */
    uint64_t noted[NOTED_COUNT]; /* hashes of table maps that need no second look */
    MyPlace place, start;
    bool has_start;
    Position commit; /* this and the time are of the open transaction */
    int64_t commit_us;
} Rewind;

static bool check_is_past(Rewind *rewind, Error *err) {
    int64_t now_us;
    if (!my_read_clock(&rewind->source->my, &now_us, err))
        return false;
    if (rewind->since_us <= now_us + CLOCK_SKEW_US)
        return true;
    error_set(err, ERR_CONFIG, "start_from is in the future, as the server's time is %s",
              text_time(now_us / 1000).text);
    return error_hint(err, "Give an instant that has passed, or latest.");
}

static bool read_file_start(const MySource *source, const char *file, int64_t *seconds,
                            Error *err) {
    MyLog log;
    MyEvent event = {0};
    bool has_ended = false, going = my_log_open_at(&log, source, file, MY_FIRST_OFFSET, err);
    while (going && event.type != EVENT_FORMAT)
        going = my_log_next(&log, &event, &has_ended, err) &&
                (!has_ended || error_set(err, ERR_TRANSIENT, "the binlog %s is empty", file));
    *seconds = event.seconds;
    my_log_close(&log);
    return going;
}

/* The last that was begun before the instant. Within its first second, the file before it may have
 * had later changes, unless there was none. */
static bool choose_file(Rewind *rewind, const char **file, Error *err) {
    Rows files;
    int64_t seconds = 0;
    if (!my_query(&rewind->source->my, &rewind->arena, "SHOW BINARY LOGS", NO_PARAMS, &files, err))
        return false;
    *file = rows_text(&files, 0, 0);
    if (rewind->since_us == 0)
        return true;
    for (size_t i = files.count; i-- > 0;) {
        *file = rows_text(&files, i, 0);
        if (!read_file_start(rewind->source, *file, &seconds, err))
            return false;
        seconds += my_file_number(*file) > 1;
        if (rewind->since_us >= seconds * SECOND_US)
            return true;
    }
    error_set(err, ERR_CONFIG, "start_from is older than the binlog, which reaches back only to %s",
              text_time(seconds * 1000).text);
    return error_hint(err, "Give a later instant or earliest, or use read_mode: snapshot_and_cdc.");
}

static void note_change(Rewind *rewind, MyName name) {
    for (size_t i = 0; i < rewind->survey.table_count; i++)
        rewind->has_changes[i] |=
            my_table_was_named(rewind->source, &rewind->survey.tables[i], rewind->commit, name);
}

static bool take_map(Rewind *rewind, const MyEvent *event, Error *err) {
    uint64_t hash = hash64(event->body, 0), *noted = &rewind->noted[hash % NOTED_COUNT];
    if (*noted == hash)
        return true;
    *noted = hash;
    Scanner in = scanner_of(event->body);
    MyName name = my_scan_mapped_name(&rewind->scratch, &in);
    if (in.failed)
        return my_event_is_malformed(event, err);
    note_change(rewind, name);
    return true;
}

static bool take_statement(Rewind *rewind, const MyEvent *event, Error *err) {
    const MySource *source = rewind->source;
    MyStatement statement;
    if (!my_event_statement(&rewind->scratch, event, source->my.is_mariadb, &statement, err))
        return false;
    for (size_t i = 0; statement.kind == STATEMENT_DDL && i < rewind->survey.table_count; i++) {
        const Table *table = &rewind->survey.tables[i];
        if (!rewind->has_changes[i] || !my_table_was_shaped_by(source, table, &statement))
            continue;
        ShortText later = text_time(rewind->commit_us / 1000 + 1000);
        error_set(err, ERR_CONFIG,
                  "start_from cannot go back that far: %s was altered or replaced just before %s, "
                  "and its changes from before then cannot be read",
                  table->label, later.text);
        return error_hint(err, "Set start_from to %s or later, or use read_mode: snapshot_and_cdc.",
                          later.text);
    }
    return true;
}

/* MariaDB's whole seconds err on the side of too much. */
static bool is_late_enough(const Rewind *rewind) {
    int64_t doubt_us = rewind->source->my.is_mariadb ? SECOND_US - 1 : 0;
    return rewind->commit_us + doubt_us >= rewind->since_us;
}

static bool take_event(Rewind *rewind, const MyEvent *event, Error *err) {
    if (my_event_is_gtid(event)) {
        rewind->commit_us = my_event_commit_us(event);
        if (!rewind->has_start && is_late_enough(rewind)) {
            my_place_copy(&rewind->start, &rewind->place);
            rewind->has_start = true;
        }
    }
    if (!my_place_pass(&rewind->place, event, &rewind->commit, err))
        return false;
    if (my_event_lists_earlier(event))
        return my_place_take_earlier(&rewind->place, event, err);
    arena_reset(&rewind->scratch);
    return !rewind->has_start ||
           (event->type == EVENT_TABLE_MAP ? take_map(rewind, event, err)
            : my_event_is_statement(event) ? take_statement(rewind, event, err)
                                           : true);
}

/* A server that was filled from a backup has GTIDs that no file of its own lists. */
static bool take_purged(Rewind *rewind, Error *err) {
    Rows purged;
    return rewind->place.kind != LOG_BY_MYSQL_GTID ||
           (my_query(&rewind->source->my, &rewind->arena, "SELECT @@global.gtid_purged", NO_PARAMS,
                     &purged, err) &&
            my_place_take_gtids(&rewind->place, &purged, err));
}

static bool read_from(Rewind *rewind, const char *file, Error *err) {
    MyLog log;
    MyEvent event;
    bool has_ended = false,
         going = my_log_open_at(&log, rewind->source, file, MY_FIRST_OFFSET, err);
    while (going && !has_ended)
        going = my_log_next(&log, &event, &has_ended, err) &&
                (has_ended || take_event(rewind, &event, err));
    my_log_close(&log);
    if (going || err->code != ERR_DIVERGED)
        return going;
    err->code = ERR_CONFIG;
    error_format_hint(err, "Give a later instant, or use read_mode: snapshot_and_cdc.");
    return error_wrap(err, "start_from cannot go back that far");
}

/* The head is read before the catalog, so the tables show all DDL that is behind it. */
static bool find_start(Rewind *rewind, Error *err) {
    MySource *source = rewind->source;
    Position head;
    const char *file;
    if (!check_is_past(rewind, err) || !my_head(&source->base, &head, err) ||
        !my_survey_unchanged(source, &rewind->arena, &rewind->survey, err) ||
        !choose_file(rewind, &file, err) || !take_purged(rewind, err))
        return false;
    rewind->has_changes = ARENA_NEW(&rewind->arena, bool, rewind->survey.table_count);
    if (!read_from(rewind, file, err))
        return false;
    my_place_copy(&source->snapshot, rewind->has_start ? &rewind->start : &rewind->place);
    source->snapshot.vetted_until = head;
    my_place_copy(&source->checkpoint, &source->snapshot);
    return true;
}

bool my_rewind(Source *base, int64_t since_us, Position *position, Error *err) {
    MySource *source = my_source(base);
    Rewind rewind = {source, .since_us = since_us, .place = {source->log_kind}};
    text_copy(rewind.place.server, sizeof rewind.place.server, source->server);
    bool is_found = find_start(&rewind, err);
    *position = my_place_position(&source->snapshot);
    my_place_free(&rewind.place);
    my_place_free(&rewind.start);
    arena_free(&rewind.scratch);
    arena_free(&rewind.arena);
    return is_found;
}
