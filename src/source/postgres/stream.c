/* The replication connection: framing, keepalives and acknowledgements. */
#include <poll.h>

#include "base/clock.h"
#include "base/fault.h"
#include "base/memory.h"
#include "data/calendar.h"
#include "source/postgres/pgoutput.h"
#include "source/postgres/postgres.h"

enum {
    REPORT_MS = 1000,
    MIN_SILENCE_MS = 5000,
    MAX_SILENCE_MS = 60000,
    GOODBYE_MS = 1000,
    /* The server sends each message by itself, and pays again each time that it has to wake us.
     * When we are behind, a nap lets messages gather. */
    BEHIND_US = 20000,
    NAP_MS = 2,
};

struct Stream {
    Pg pg;
    PgOutput decoder;
    Position received, acknowledged;
    /* If the slot is behind the checkpoint, the stretch between them is read again, to see that it
     * ends with the same commit. Until then nothing is acknowledged. */
    bool is_proving;
    Witness expected, seen;
    bool reply_wanted, behind;
    int64_t clock_offset_us; /* ours minus the server's */
    int64_t reported_ms, report_every_ms;
    int64_t silent_ms, silence_limit_ms;
};

static bool all_binary(const StreamTable *tables, size_t count) {
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < tables[i].table->column_count; j++)
            if (tables[i].table->columns[j].kind == TYPE_OTHER)
                return false;
    return true;
}

static bool start(Stream *stream, PgSource *source, bool binary, Position from, Error *err) {
    Arena *arena = &stream->decoder.arena;
    Rows rows;
    if (source->snapshot_name == NULL) {
        stream->pg = source->replication;
        source->replication.conn = NULL;
    }
    if ((stream->pg.conn == NULL && !pg_source_connect(source, &stream->pg, PG_REPLICATION, err)) ||
        !pg_query(&stream->pg, arena,
                  "SELECT setting FROM pg_settings WHERE name = 'wal_sender_timeout'", NO_PARAMS,
                  &rows, err))
        return false;
    int64_t timeout_ms = rows_int(&rows, 0, 0);
    if (timeout_ms == 0 || timeout_ms > MAX_SILENCE_MS)
        timeout_ms = MAX_SILENCE_MS;
    stream->report_every_ms = timeout_ms / 4 < REPORT_MS ? timeout_ms / 4 : REPORT_MS;
    /* A server can be mute while it works through a large transaction, so patience grows with
     * each try, or we might never get past one. */
    unsigned attempt = source->owner->attempt;
    stream->silence_limit_ms = (timeout_ms < MIN_SILENCE_MS ? MIN_SILENCE_MS : timeout_ms)
                               << (attempt < 8 ? attempt : 8);
    const char *sql = arena_printf(arena,
                                   "START_REPLICATION SLOT %s LOGICAL %X/%X (proto_version '1',"
                                   " publication_names %s, binary '%s')",
                                   source->forked_slot ? source->forked_slot : source->slot,
                                   (uint32_t)(from >> 32), (uint32_t)from,
                                   sql_literal(arena, sql_name(arena, source->publication)),
                                   binary ? "true" : "false");
    return pg_copy_start(&stream->pg, sql, err);
}

static void stream_free(Stream *stream) {
    pg_close(&stream->pg);
    pgoutput_free(&stream->decoder);
    free(stream);
}

/* A slot that is lost or gone is dealt with by attach, on the next try. */
static bool stream_failed(const Stream *stream, Error *err) {
    if (strcmp(stream->pg.sqlstate, "55000") == 0 || strcmp(stream->pg.sqlstate, "42704") == 0)
        err->code = ERR_TRANSIENT;
    return false;
}

Stream *pg_stream_open(Source *base, const StreamTable *tables, size_t table_count,
                       const StreamPlace *from, Error *err) {
    PgSource *source = pg_source(base);
    Stream *stream = memory_zeroed(sizeof *stream);
    stream->received = from->position;
    stream->is_proving = source->confirmed != 0 && source->confirmed < from->position;
    if (from->witness.commit >= source->confirmed)
        stream->expected = from->witness;
    pgoutput_init(&stream->decoder, tables, table_count);
    /* The choice is for all columns, and we cannot read every type's binary form. */
    if (start(stream, source, all_binary(tables, table_count),
              stream->is_proving ? source->confirmed : from->position, err))
        return stream;
    stream_failed(stream, err);
    stream_free(stream);
    return NULL;
}

static void reach(Stream *stream, Position position, StreamEvent *event) {
    if (position > stream->received)
        stream->received = position;
    *event = STREAM_BOUNDARY;
}

static bool prove(Stream *stream, Position position, Error *err) {
    if (!stream->is_proving || position < stream->received)
        return true;
    if (stream->seen.commit != stream->expected.commit ||
        stream->seen.time != stream->expected.time)
        return error_set(err, ERR_DIVERGED,
                         "its log is not the one that was read, as after a restore or a failover");
    stream->is_proving = false;
    return true;
}

static bool take_message(Stream *stream, Slice message, Changes *changes, StreamPlace *place,
                         StreamEvent *event, Error *err) {
    PgOutput *decoder = &stream->decoder;
    Scanner in = scanner_of(message);
    *event = STREAM_MORE;
    if (scan_if(&in, 'k')) {
        Position sent = scan_be64(&in);
        int64_t sent_at = (int64_t)scan_be64(&in);
        stream->reply_wanted |= scan_u8(&in) != 0;
        if (!scanner_done(&in))
            return error_set(err, ERR_DATA, "the source sent a malformed keepalive");
        stream->clock_offset_us = clock_wall_us() - sent_at;
        if (!decoder->in_transaction) {
            if (!prove(stream, sent, err))
                return false;
            reach(stream, sent, event);
            place->committed_at_us = 0;
            stream->behind = false;
        }
        return true;
    }
    in.failed = !scan_if(&in, 'w');
    decoder->change_position = scan_be64(&in);
    scan_be64(&in);
    int64_t sent_at = (int64_t)scan_be64(&in);
    if (in.failed)
        return error_set(err, ERR_DATA, "the source sent a message that is not of the protocol");
    bool was_in_transaction = decoder->in_transaction;
    if (!pgoutput_decode(decoder, scan_bytes(&in, scanner_left(&in)), changes, err))
        return false;
    stream->behind = sent_at - decoder->commit_time > BEHIND_US;
    if (!was_in_transaction) {
        place->committed_at_us = decoder->commit_time + stream->clock_offset_us;
        return prove(stream, decoder->commit, err);
    }
    if (decoder->in_transaction)
        return true;
    stream->seen = (Witness){decoder->commit, decoder->commit_time};
    if (!stream->is_proving) {
        place->witness = stream->seen;
        place->transaction = decoder->transaction;
    }
    if (!prove(stream, decoder->end, err))
        return false;
    reach(stream, decoder->end, event);
    return true;
}

bool pg_stream_next(Stream *stream, Changes *changes, StreamPlace *place, StreamEvent *event,
                    Error *err) {
    char *data = NULL;
    int size = PQgetCopyData(stream->pg.conn, &data, 1);
    if (size == 0)
        size = PQconsumeInput(stream->pg.conn) ? PQgetCopyData(stream->pg.conn, &data, 1) : -2;
    if (size == 0) {
        *event = STREAM_DRY;
        return true;
    }
    if (size == -2)
        return pg_fail(&stream->pg, NULL, err);
    if (size == -1)
        return pg_finish(&stream->pg, err)
                   ? error_set(err, ERR_TRANSIENT, "the server ended the stream")
                   : stream_failed(stream, err);
    stream->silent_ms = 0;
    bool taken = take_message(stream, (Slice){data, (size_t)size}, changes, place, event, err);
    PQfreemem(data);
    place->position = stream->received;
    place->misfit = stream->decoder.misfit;
    place->in_transaction = stream->decoder.in_transaction;
    return taken;
}

bool pg_stream_wait(Stream *stream, const Event *wake, int timeout_ms, Error *err) {
    int socket = PQsocket(stream->pg.conn);
    if (stream->behind)
        event_wait(stream->pg.stop, wake, NAP_MS);
    int64_t start_ms = clock_monotonic_ms();
    if (event_wait_fd(stream->pg.stop, wake, socket, POLLIN, timeout_ms)) {
        stream->silent_ms = 0;
        return true;
    }
    /* Time in which this process was itself stopped does not count. */
    int64_t waited_ms = clock_monotonic_ms() - start_ms;
    stream->silent_ms += waited_ms < timeout_ms ? waited_ms : timeout_ms;
    return stream->silent_ms < stream->silence_limit_ms ||
           error_set(err, ERR_TRANSIENT, "it has been silent for %d seconds",
                     (int)(stream->silent_ms / 1000));
}

static bool report(Stream *stream, Position durable, Error *err) {
    Buffer message = {0};
    buffer_add_char(&message, 'r');
    Position flushed = stream->is_proving ? 0 : durable;
    buffer_add_be64(&message, stream->is_proving ? 0 : stream->received); /* written */
    buffer_add_be64(&message, flushed); /* the one that the slot follows */
    buffer_add_be64(&message, flushed); /* applied */
    buffer_add_be64(&message, (uint64_t)(clock_wall_us() - CALENDAR_UNIX_US));
    /* The answer shows that the link is alive, and how far the server has read. */
    buffer_add_char(&message, (char)!stream->reply_wanted);
    bool sent = PQputCopyData(stream->pg.conn, message.data, (int)message.size_bytes) == 1 &&
                PQflush(stream->pg.conn) >= 0;
    buffer_free(&message);
    stream->acknowledged = durable;
    stream->reply_wanted = false;
    stream->reported_ms = clock_monotonic_ms();
    return sent || pg_fail(&stream->pg, NULL, err);
}

bool pg_stream_acknowledge(Stream *stream, Position durable, Error *err) {
    bool due = clock_monotonic_ms() - stream->reported_ms >= stream->report_every_ms;
    return !(due || stream->reply_wanted || durable > stream->acknowledged) ||
           report(stream, durable, err);
}

void pg_stream_close(Stream *stream, Position durable) {
    PGconn *conn = stream->pg.conn;
    Error ignored;
    /* The server's answer to the end of the copy shows that it has read the report. */
    bool open =
        report(stream, durable, &ignored) && PQputCopyEnd(conn, NULL) == 1 && PQflush(conn) == 0;
    for (int64_t deadline = clock_monotonic_ms() + GOODBYE_MS;
         open && clock_monotonic_ms() < deadline;) {
        char *data = NULL;
        int size = PQgetCopyData(conn, &data, 1);
        PQfreemem(data);
        if (size == 0)
            event_wait_fd(NULL, NULL, PQsocket(conn), POLLIN, GOODBYE_MS / 10);
        open = size > 0 || (size == 0 && PQconsumeInput(conn));
    }
    stream_free(stream);
}
