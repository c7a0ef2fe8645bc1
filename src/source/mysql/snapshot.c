/* Snapshots cannot be shared, and need not be: the position is read first, each range is read later
 * as it is then, and the changes in between settle each key. Only some tables have to be read
 * exactly as of the position; see my_copies_exactly. */
#include <mysqld_error.h>

#include "base/text.h"
#include "source/mysql/log.h"

static const char BEGIN_SQL[] = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY";

/* The server cannot tell them if the file has an event above its max_allowed_packet. */
static bool read_gtids_before(const MySource *source, MyPlace *place, Error *err) {
    MyLog log;
    MyEvent event = {0};
    Position commit;
    bool has_ended = false, going = my_log_open_at(&log, source, place->file, MY_FIRST_OFFSET, err);
    while (going && event.end < place->offset)
        going =
            my_log_next(&log, &event, &has_ended, err) &&
            (!has_ended || error_set(err, ERR_TRANSIENT, "the binlog ends before the snapshot")) &&
            (event.type == EVENT_GTID_LIST
                 ? my_place_take_earlier(place, &event, err)
                 : !my_event_is_gtid(&event) || my_place_pass(place, &event, &commit, err));
    my_log_close(&log);
    return going;
}

/* MariaDB tells a snapshot's position. */
static bool take_mariadb(MySource *source, Arena *arena, Error *err) {
    MyPlace *place = &source->snapshot;
    Rows status, gtids;
    if (!my_exec(&source->exact, BEGIN_SQL, err) ||
        !my_query(&source->exact, arena, "SHOW STATUS LIKE 'binlog_snapshot_%'", NO_PARAMS, &status,
                  err))
        return false;
    *place = (MyPlace){LOG_BY_MARIADB_GTID, .offset = (uint64_t)rows_int(&status, 1, 1)};
    text_copy(place->server, sizeof place->server, source->server);
    text_copy(place->file, sizeof place->file, rows_text(&status, 0, 1));
    return my_query(&source->my, arena, "SELECT BINLOG_GTID_POS($1, $2)",
                    PARAMS(param_text(place->file), param_int((int64_t)place->offset)), &gtids,
                    err) &&
           (rows_is_null(&gtids, 0, 0) ? read_gtids_before(source, place, err)
                                       : my_place_take_gtids(place, &gtids, err));
}

/* Writers queue behind a lock that we wait for, so we wait only briefly; and if we freeze, the
 * server lets them go on. */
static bool lock(My *my, Arena *arena, const char *list, Error *err) {
    if (my_exec(my,
                arena_printf(arena,
                             "SET SESSION lock_wait_timeout = 1, wait_timeout = 3; LOCK TABLES %s",
                             list),
                err))
        return true;
    if (my->error_number == ER_LOCK_WAIT_TIMEOUT)
        error_set(err, ERR_TRANSIENT,
                  "the copy is waiting for a transaction that writes to one of its tables");
    if (my->error_number == ER_DBACCESS_DENIED_ERROR)
        error_format_hint(
            err, "Grant the user LOCK TABLES on that database, which it needs to start this copy.");
    return false;
}

/* A file's offset may be past commits that cannot be seen yet. A lock waits for those. */
static bool take_mysql(MySource *source, My *locker, const Table *const *tables, size_t count,
                       Arena *arena, Error *err) {
    Buffer exact = {0};
    for (size_t i = 0; i < count; i++)
        if (my_copies_exactly(source, tables[i]))
            buffer_item(&exact, ", ", "%s READ", my_table(tables[i])->sql_name);
    const char *list = buffer_finish(&exact, arena);
    bool going = (list[0] == '\0' ||
                  (lock(locker, arena, list, err) && my_exec(&source->exact, BEGIN_SQL, err))) &&
                 my_read_head(source, locker, &source->snapshot, err);
    for (size_t i = 0; going && source->log_kind == LOG_BY_FILE && i < count; i++)
        going =
            my_copies_exactly(source, tables[i]) ||
            lock(locker, arena, arena_printf(arena, "%s READ", my_table(tables[i])->sql_name), err);
    return going && my_exec(locker, "UNLOCK TABLES", err);
}

static bool check_has_snapshots(const MySource *source, const Table *table, Error *err) {
    if (!table->needs_exact_copy || my_table(table)->is_transactional || source->owner->has_no_tail)
        return true;
    error_set(err, ERR_CONFIG,
              "this pipeline needs %s as it was at one moment, and its engine has no snapshots",
              table->label);
    return error_hint(err, "Make it an InnoDB table.");
}

static bool take(MySource *source, const Table *const *tables, size_t count, Error *err) {
    Arena arena = {0};
    My locker = {0};
    bool taken = source->owner->has_no_tail ? my_exec(&source->exact, BEGIN_SQL, err)
                 : source->my.is_mariadb
                     ? take_mariadb(source, &arena, err)
                     : my_source_connect(source, &locker, err) &&
                           take_mysql(source, &locker, tables, count, &arena, err);
    my_close(&locker);
    arena_free(&arena);
    return taken;
}

bool my_snapshot(Source *base, const Table *const *tables, size_t table_count, bool restart_log,
                 Position *position, Error *err) {
    MySource *source = my_source(base);
    MyPlace *place = &source->snapshot;
    int64_t now_us = 0;
    my_close(&source->exact);
    my_place_free(place);
    source->exact_count = 0;
    for (size_t i = 0; i < table_count; i++) {
        if (!check_has_snapshots(source, tables[i], err))
            return false;
        source->exact_count += my_copies_exactly(source, tables[i]);
    }
    bool taken = my_source_connect(source, &source->exact, err) &&
                 my_read_clock(&source->exact, &now_us, err) &&
                 take(source, tables, table_count, err);
    source->snapshot_ms = now_us / 1000;
    source->has_exact = source->exact_count > 0;
    if (!source->has_exact)
        my_close(&source->exact);
    *position = source->owner->has_no_tail ? 1 : my_place_position(place);
    if (!taken || !restart_log || source->owner->has_no_tail)
        return taken;
    place->witness_offset = MY_FIRST_OFFSET;
    taken = my_read_witness(source, place, &place->witness_hash, err);
    my_place_copy(&source->checkpoint, place);
    return taken;
}
