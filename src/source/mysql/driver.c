#include "base/memory.h"
#include "client/mysql_address.h"
#include "plan/selection.h"
#include "source/mysql/mysql.h"
#include "store/state.h"

/* The first that log the names of columns. */
enum { OLDEST_MYSQL = 80001, OLDEST_MARIADB = 100500 };

bool my_source_connect(const MySource *source, My *my, Error *err) {
    return my_connect(my, source->node->address.secret, source->owner->stop, err) &&
           my_exec(my,
                   "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET SESSION "
                   "innodb_lock_wait_timeout = 1",
                   err);
}

bool my_read_clock(My *my, int64_t *now_us, Error *err) {
    Arena arena = {0};
    Rows now = {0};
    bool is_read = my_query(my, &arena, "SELECT FLOOR(UNIX_TIMESTAMP(NOW(6)) * 1000000)", NO_PARAMS,
                            &now, err);
    *now_us = rows_int(&now, 0, 0);
    arena_free(&arena);
    return is_read;
}

static void close_source(Source *base) {
    MySource *source = my_source(base);
    my_decoder_close(source->lookup_decoder);
    my_close(&source->exact);
    my_close(&source->my);
    my_place_free(&source->checkpoint);
    my_place_free(&source->snapshot);
    my_place_free(&source->head);
    pthread_mutex_destroy(&source->exact_lock);
    arena_free(&source->arena);
    free(source);
}

static bool identify(MySource *source, Error *err) {
    My *my = &source->my;
    Rows rows;
    if (my->version < (my->is_mariadb ? OLDEST_MARIADB : OLDEST_MYSQL)) {
        error_set(err, ERR_CONFIG, "the server's version is %s", mysql_get_server_info(my->conn));
        return error_hint(err, "Tailrace reads MySQL 8.0 and MariaDB 10.5, and later ones.");
    }
    if (!my_query(
            my, &source->arena,
            my->is_mariadb
                ? "SELECT DATABASE(), @@lower_case_table_names > 0, @@server_id, @@server_id"
                : "SELECT DATABASE(), @@lower_case_table_names > 0, @@server_id, @@server_uuid,"
                  " @@gtid_mode = 'ON'",
            NO_PARAMS, &rows, err))
        return false;
    source->database = rows_text(&rows, 0, 0);
    source->folds_names = rows_bool(&rows, 0, 1);
    source->server_id = (uint32_t)rows_int(&rows, 0, 2);
    source->server = rows_text(&rows, 0, 3);
    source->log_kind = my->is_mariadb           ? LOG_BY_MARIADB_GTID
                       : rows_bool(&rows, 0, 4) ? LOG_BY_MYSQL_GTID
                                                : LOG_BY_FILE;
    return my_fingerprint(my, &source->arena, &source->base.fingerprint, err);
}

/* A bookmark that cannot be read is nowhere, and read_log then finds a gap. */
static Source *open_source(const Node *node, const Owner *owner, Error *err) {
    MySource *source = memory_zeroed(sizeof *source);
    *source = (MySource){{source_driver_of(node)}, node, owner};
    pthread_mutex_init(&source->exact_lock, NULL);
    const Checkpoint *checkpoint = owner->state ? &owner->state->checkpoint : NULL;
    if (checkpoint != NULL && checkpoint->position != 0)
        my_place_parse(checkpoint->bookmark, &source->checkpoint);
    if (my_source_connect(source, &source->my, err) && identify(source, err))
        return &source->base;
    close_source(&source->base);
    return NULL;
}

static void snapshot_bookmark(Source *base, Buffer *out) {
    my_place_format(out, &my_source(base)->snapshot);
}

static const Option OPTIONS[] = {SELECTION_OPTIONS, {0}};

const SourceDriver source_mysql = {
    .base = {"mysql_source", ROLE_SOURCE, "mysql://user:password@host:3306/database", OPTIONS,
             my_is_address, my_resolve_address, .resolve_guest = my_resolve_guest},
    .copies_loosely = true,
    .open = open_source,
    .close = close_source,
    .survey = my_survey,
    .inspect = my_inspect,
    .compare = my_compare,
    .read_log = my_read_log,
    .fork_log = my_fork_log,
    .head = my_head,
    .snapshot = my_snapshot,
    .rewind = my_rewind,
    .plan_ranges = my_plan_ranges,
    .copier_open = my_copier_open,
    .copier_start = my_copier_start,
    .copier_read = my_copier_read,
    .copier_close = my_copier_close,
    .stream_open = my_stream_open,
    .stream_next = my_stream_next,
    .snapshot_bookmark = snapshot_bookmark,
    .stream_bookmark = my_stream_bookmark,
    .stream_wait = my_stream_wait,
    .stream_close = my_stream_close,
    .lookup_start = my_lookup_start,
    .lookup_next = my_lookup_next,
};
