/* An XA transaction's rows are logged when it is prepared, and may yet be rolled back. So they are
 * passed over, and read again from the log when it commits. */
#include "base/text.h"
#include "source/mysql/stream.h"

static void note(json_t *prepared, const char *xid, const char *file, uint64_t offset) {
    json_object_set_new(prepared, xid, json_pack("[sI]", file, (json_int_t)offset));
}

bool my_xa_prepare(Stream *stream, bool one_phase, Error *err) {
    const char *xid = stream->xid;
    if (stream->xa_matters)
        note(stream->prepared, xid, stream->place.file, stream->start);
    else
        json_object_set_new(stream->prepared, xid, json_array());
    stream->is_xa = false;
    return !one_phase || my_xa_commit(stream, xid, err);
}

/* Adds those that are prepared at the end of the file, or at the stream's place in it. */
static bool search_file(Stream *stream, const char *file, Error *err) {
    json_t *prepared = json_object();
    Arena arena = {0};
    MyLog log;
    char xid[MY_XID_BYTES] = "";
    uint64_t start = 0, end = text_equal(file, stream->place.file) ? stream->start : UINT64_MAX;
    bool has_ended = false,
         going = my_log_open_at(&log, stream->source, file, MY_FIRST_OFFSET, err);
    for (MyEvent event;
         going && (going = my_log_next(&log, &event, &has_ended, err)) && !has_ended;) {
        MyStatement statement = {STATEMENT_HARMLESS};
        if (event.offset >= end || (event.type == EVENT_ROTATE && start != 0))
            break;
        arena_reset(&arena);
        going = !my_event_is_statement(&event) ||
                my_event_statement(&arena, &event, stream->source->my.is_mariadb, &statement, err);
        start = my_event_is_gtid(&event) || event.type == EVENT_FORMAT ? event.offset : start;
        if (statement.kind == STATEMENT_XA_END)
            text_copy(xid, sizeof xid, statement.xid);
        if (event.type == EVENT_XA_PREPARE && !my_xa_is_one_phase(&event))
            note(prepared, xid, file, start);
        if (statement.kind == STATEMENT_XA_COMMIT || statement.kind == STATEMENT_XA_ROLLBACK)
            json_object_del(prepared, statement.xid);
    }
    json_object_update_missing(stream->prepared, prepared);
    json_decref(prepared);
    my_log_close(&log);
    arena_free(&arena);
    return going;
}

/* For one that was prepared before the stream's start. */
static bool search(Stream *stream, const char *xid, Error *err) {
    My my;
    Rows files = {0};
    bool going = my_source_connect(stream->source, &my, err) &&
                 my_query(&my, &stream->scratch, "SHOW BINARY LOGS", NO_PARAMS, &files, err);
    my_close(&my);
    for (size_t i = files.count;
         going && i-- > 0 && json_object_get(stream->prepared, xid) == NULL;)
        going = my_file_number(rows_text(&files, i, 0)) > my_file_number(stream->place.file) ||
                search_file(stream, rows_text(&files, i, 0), err);
    if (!going || json_object_get(stream->prepared, xid) != NULL)
        return going;
    error_set(err, ERR_CONFIG,
              "the XA transaction %.300s has committed, and the binlog with its rows is purged",
              xid);
    return error_hint(err, "Run tailrace recopy.");
}

bool my_xa_commit(Stream *stream, const char *xid, Error *err) {
    bool is_wanted = false;
    for (size_t i = 0; i < stream->table_count; i++)
        is_wanted |= stream_wants(stream, &stream->tables[i]);
    if (is_wanted && json_object_get(stream->prepared, xid) == NULL && !search(stream, xid, err))
        return false;
    const json_t *where = json_object_get(stream->prepared, xid);
    stream->is_replaying = is_wanted && json_array_size(where) > 0;
    bool going =
        !stream->is_replaying ||
        my_log_open_at(&stream->replay, stream->source, json_string_value(json_array_get(where, 0)),
                       (uint64_t)json_integer_value(json_array_get(where, 1)), err);
    json_object_del(stream->prepared, xid);
    return going;
}
