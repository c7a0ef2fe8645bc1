/* From the binlog's events to transactions of changes. */
#include "source/mysql/stream.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

enum { MAX_MAP_BYTES = 8 << 20, FLAG_IGNORABLE = 0x80 };
enum { MARIADB_FLAGS_AT = 12, MARIADB_STANDALONE = 1, MARIADB_PREPARED_XA = 64 };

static bool prepare(Stream *stream, Error *err) {
    MySource *source = stream->source;
    const Table **tables = ARENA_NEW(&stream->scratch, const Table *, stream->table_count);
    for (size_t i = 0; i < stream->table_count; i++)
        tables[i] = stream->tables[i].table;
    int64_t now_us;
    if (!my_read_clock(&source->my, &now_us, err))
        return false;
    stream->clock_offset_us = clock_wall_us() - now_us;
    stream->decoder = my_decoder_open(&source->my, tables, stream->table_count, source->owner, err);
    if (stream->decoder != NULL && my_decoder_learn_collations(stream->decoder, &source->my, err))
        stream->intake = my_intake_start(source, &stream->place, err);
    return stream->intake != NULL;
}

Stream *my_stream_open(Source *base, const StreamTable *tables, size_t table_count,
                       const StreamPlace *from, Error *err) {
    MySource *source = my_source(base);
    Stream *stream = memory_zeroed(sizeof *stream);
    *stream = (Stream){source,
                       tables,
                       table_count,
                       .versions = memory_zeroed((table_count + 1) * sizeof(Version)),
                       .is_past_savepoint = memory_zeroed(table_count + 1),
                       .prepared = json_object()};
    MyPlace *place = &stream->place;
    my_place_copy(place, from->position == my_place_position(&source->checkpoint)
                             ? &source->checkpoint
                             : &source->head);
    if (!text_equal(place->server, source->server)) {
        text_copy(place->server, sizeof place->server, source->server);
        place->file[0] = '\0';
    }
    if ((from->position == my_place_position(place) ||
         error_set(err, ERR_DIVERGED, "the checkpoint is damaged")) &&
        prepare(stream, err))
        return stream;
    my_stream_close(stream, 0);
    return NULL;
}

void my_stream_close(Stream *stream, Position durable) {
    (void)durable;
    my_intake_stop(stream->intake);
    my_log_close(&stream->replay);
    my_decoder_close(stream->decoder);
    my_place_free(&stream->place);
    json_decref(stream->prepared);
    json_decref(stream->indirect);
    arena_free(&stream->map_arena);
    arena_free(&stream->scratch);
    free(stream->versions);
    free(stream->is_past_savepoint);
    free(stream);
}

void my_stream_bookmark(Stream *stream, Buffer *out) {
    my_place_format(out, &stream->place);
}

bool my_stream_wait(Stream *stream, const Event *wake, int timeout_ms, Error *err) {
    my_intake_wait(stream->intake, wake, timeout_ms);
    return event_check_stop(stream->source->owner->stop, err);
}

bool my_stream_misfit(const Table *table, const char *reason, StreamPlace *place, Error *err) {
    place->misfit = table;
    place->misfit_reason = reason;
    return error_set(err, ERR_SCHEMA, "%s: %s", table->label, reason);
}

/* An event's time is in whole seconds. */
static bool begin(Stream *stream, const MyEvent *event, StreamPlace *place, Error *err) {
    if (place->in_transaction)
        return my_event_is_malformed(event, err);
    bool is_mariadb = event->type == EVENT_MARIADB_GTID;
    uint8_t flags = is_mariadb && event->body.size_bytes > MARIADB_FLAGS_AT
                        ? (uint8_t)event->body.data[MARIADB_FLAGS_AT]
                        : 0;
    stream->start = event->offset;
    stream->time_ms = my_event_commit_us(event) / 1000;
    stream->is_standalone = !is_mariadb || (flags & MARIADB_STANDALONE) != 0;
    stream->is_xa = (flags & MARIADB_PREPARED_XA) != 0;
    stream->has_savepoint = stream->xa_matters = false;
    place->in_transaction = true;
    int64_t now_us = clock_wall_us(),
            latest_us = (event->seconds + INT64_C(1)) * 1000000 + stream->clock_offset_us;
    place->committed_at_us = latest_us < now_us ? latest_us : now_us;
    if (stream->map_arena.used_bytes > MAX_MAP_BYTES)
        my_maps_forget(stream);
    return true;
}

/* Rows that are rolled back stay in the log if the transaction also wrote to a table that cannot
 * roll back.
 */
static bool check_none_undone(const Stream *stream, bool is_whole, StreamPlace *place, Error *err) {
    for (const StreamTable *table = stream->tables; table < stream->tables + stream->table_count;
         table++)
        if (my_table(table->table)->is_transactional &&
            version_ordinal(stream_version(stream, table)) > 0 &&
            (is_whole || stream->is_past_savepoint[table->table->index]))
            return my_stream_misfit(
                table->table, "the binlog has changes to it that were rolled back", place, err);
    return true;
}

static bool take_ddl(Stream *stream, const MyStatement *statement, Changes *changes,
                     StreamPlace *place, Error *err) {
    my_maps_forget(stream);
    json_decref(stream->indirect);
    stream->indirect = NULL;
    stream->is_standalone &= !statement->opens_transaction;
    for (const StreamTable *wanted = stream->tables; wanted < stream->tables + stream->table_count;
         wanted++) {
        const Table *table = wanted->table;
        if (!stream_wants(stream, wanted))
            continue;
        if (statement->truncated.name != NULL &&
            my_table_was_named(stream->source, table, stream->commit, statement->truncated)) {
            Version version = stream_version(stream, wanted) + 1;
            batch_add_row(changes_next(changes, table), OP_TRUNCATE, version, 0);
            stream_note_changes(stream, table, version);
        }
        const char *reason =
            stream->commit < stream->place.vetted_until
                ? NULL
                : my_table_disturbed_by(stream->source, table, stream->commit, statement);
        if (reason != NULL)
            return my_stream_misfit(table, reason, place, err);
    }
    return true;
}

static bool obey(Stream *stream, const MyStatement *statement, Changes *changes, StreamPlace *place,
                 Error *err) {
    switch (statement->kind) {
    case STATEMENT_XA_START:
        stream->is_xa = !stream->is_replaying;
        stream->is_standalone = false;
        return true;
    case STATEMENT_BEGIN:
        stream->is_standalone = false;
        return true;
    case STATEMENT_COMMIT:
        stream->is_standalone = true;
        return true;
    case STATEMENT_ROLLBACK:
        stream->is_standalone = true;
        return check_none_undone(stream, true, place, err);
    case STATEMENT_SAVEPOINT:
        stream->has_savepoint = true;
        return true;
    case STATEMENT_ROLLBACK_TO:
        return check_none_undone(stream, false, place, err);
    case STATEMENT_XA_END:
        text_copy(stream->xid, sizeof stream->xid, statement->xid);
        return true;
    case STATEMENT_XA_COMMIT:
        return my_xa_commit(stream, statement->xid, err);
    case STATEMENT_XA_ROLLBACK:
        json_object_del(stream->prepared, statement->xid);
        return true;
    case STATEMENT_DDL:
        return take_ddl(stream, statement, changes, place, err);
    case STATEMENT_WRITE:
        stream->xa_matters = true;
        return stream->is_xa || my_check_write(stream, statement, err);
    default:
        return true;
    }
}

static bool take_statement(Stream *stream, const MyEvent *event, Changes *changes,
                           StreamPlace *place, Error *err) {
    MyStatement statement;
    arena_reset(&stream->scratch);
    if (!my_event_statement(&stream->scratch, event, stream->source->my.is_mariadb, &statement,
                            err) ||
        !obey(stream, &statement, changes, place, err))
        return false;
    place->in_transaction &= !stream->is_standalone || stream->is_replaying;
    return true;
}

static bool take_prepare(Stream *stream, const MyEvent *event, StreamPlace *place, Error *err) {
    if (stream->is_replaying) {
        my_log_close(&stream->replay);
        stream->is_replaying = false;
    } else if (!my_xa_prepare(stream, my_xa_is_one_phase(event), err)) {
        return false;
    }
    place->in_transaction = stream->is_replaying;
    return true;
}

static bool refuse_unknown(const Stream *stream, const MyEvent *event, Error *err) {
    error_set(err, ERR_CONFIG,
              "the binlog has an event of the unknown type %u, at offset %llu of %s", event->type,
              (unsigned long long)event->offset, stream->place.file);
    return error_hint(err, "It may hold changes. To go on past it, run tailrace recopy.");
}

static bool take_event(Stream *stream, const MyEvent *event, Changes *changes, StreamPlace *place,
                       Error *err) {
    if (my_event_is_gtid(event))
        return stream->is_replaying || begin(stream, event, place, err);
    if (my_event_is_statement(event))
        return take_statement(stream, event, changes, place, err);
    switch (event->type) {
    case EVENT_TABLE_MAP:
        return my_maps_note(stream, event, err);
    case EVENT_INSERT_V1 ... EVENT_DELETE_V1:
    case EVENT_INSERT ... EVENT_DELETE:
    case EVENT_COMPRESSED_INSERT_V1 ... EVENT_COMPRESSED_DELETE_V1:
    case EVENT_PARTIAL_UPDATE:
        return (place->in_transaction || my_event_is_malformed(event, err)) &&
               my_maps_read_rows(stream, event, changes, place, err);
    case EVENT_XID:
        place->in_transaction = false;
        return true;
    case EVENT_XA_PREPARE:
        return take_prepare(stream, event, place, err);
    case EVENT_HEARTBEAT:
    case EVENT_HEARTBEAT_V2:
        place->committed_at_us = place->in_transaction ? place->committed_at_us : 0;
        return true;
    case EVENT_INCIDENT:
        return error_set(err, ERR_DIVERGED, "the binlog says that the server has lost events");
    case EVENT_STOP ... EVENT_INTVAR:
    case EVENT_APPEND_BLOCK:
    case EVENT_DELETE_FILE:
    case EVENT_RAND ... EVENT_FORMAT:
    case EVENT_BEGIN_LOAD:
    case EVENT_IGNORABLE:
    case EVENT_ROWS_QUERY:
    case EVENT_PREVIOUS_GTIDS ... EVENT_VIEW_CHANGE:
    case EVENT_ANNOTATE_ROWS:
    case EVENT_CHECKPOINT:
    case EVENT_GTID_LIST:
    case EVENT_START_ENCRYPTION:
        return true;
    default:
        return (event->flags & FLAG_IGNORABLE) != 0 || refuse_unknown(stream, event, err);
    }
}

static bool next_event(Stream *stream, MyEvent *event, bool *is_dry, Error *err) {
    if (!stream->is_replaying)
        return my_intake_next(stream->intake, event, is_dry, err) &&
               (*is_dry || my_place_pass(&stream->place, event, &stream->commit, err));
    bool has_ended;
    *is_dry = false;
    return my_log_next(&stream->replay, event, &has_ended, err) &&
           (!has_ended ||
            error_set(err, ERR_TRANSIENT, "the binlog ends inside an XA transaction"));
}

bool my_stream_next(Stream *stream, Changes *changes, StreamPlace *place, StreamEvent *event,
                    Error *err) {
    MyEvent logged;
    bool is_dry;
    changes->time_ms = stream->time_ms;
    if (!next_event(stream, &logged, &is_dry, err) ||
        (!is_dry && !take_event(stream, &logged, changes, place, err)))
        return false;
    bool is_between = !is_dry && !place->in_transaction;
    if (is_between && my_place_position(&stream->place) < place->position)
        return error_set(err, ERR_DIVERGED, "the binlog was reset");
    if (is_between)
        place->position = my_place_position(&stream->place);
    *event = is_dry ? STREAM_DRY : is_between ? STREAM_BOUNDARY : STREAM_MORE;
    return true;
}
