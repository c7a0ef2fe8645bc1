/* The replication connection: framing, keepalives and acknowledgements. It starts where the pull of
 * a backlog, if there is one, ends. */
#include <poll.h>

#include "base/clock.h"
#include "base/fault.h"
#include "base/memory.h"
#include "data/calendar.h"
#include "source/postgres/pgoutput.h"
#include "source/postgres/pull.h"

enum {
    REPORT_MS = 1000,
    MIN_SILENCE_MS = 5000,
    MAX_SILENCE_MS = 60000,
    GOODBYE_MS = 1000,
    /* The server sends each message by itself, and pays again each time that it has to wake us.
     * When we are behind, a nap of a tenth of the lag lets messages gather, and over TCP fills the
     * window, so that they share packets. After a large gulp the rest is read first. */
    BEHIND_US = 20000,
    LEAST_NAP_MS = 2,
    MOST_NAP_MS = 20,
    GULP_BYTES = 64 << 10,
};

struct Stream {
    Pg pg;
    PgPull pull; /* while it is open, pg only moves the slot */
    const char *slot, *options;
    PgOutput decoder;
    Position received, acknowledged;
    /* If the slot is behind the checkpoint, the stretch between them is read again, to see that it
     * ends with the same commit. Until then nothing is acknowledged. */
    bool is_proving;
    Witness expected, seen;
    bool reply_wanted, is_tcp;
    int64_t lag_us;          /* from the latest commit to its being sent; 0 at the head */
    size_t gulp_bytes;       /* since the last wait */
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

static bool open_connection(Stream *stream, PgSource *source, Error *err) {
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
    const char *host = PQhost(stream->pg.conn);
    stream->is_tcp = host[0] != '/' && host[0] != '@';
    return true;
}

static bool start(Stream *stream, Position from, Error *err) {
    return pg_copy_start(&stream->pg,
                         arena_printf(&stream->decoder.arena,
                                      "START_REPLICATION SLOT %s LOGICAL %s (%s)", stream->slot,
                                      pg_lsn_text(from).text, stream->options),
                         err);
}

static bool is_pulling(const Stream *stream) {
    return stream->pull.pg.conn != NULL;
}

static void stream_free(Stream *stream) {
    pg_close(&stream->pg);
    pg_pull_close(&stream->pull);
    pgoutput_free(&stream->decoder);
    free(stream);
}

/* A slot that is lost or gone is a gap that read_log finds on the next try. */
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
    bool binary = all_binary(tables, table_count);
    Arena *arena = &stream->decoder.arena;
    stream->slot = source->forked_slot ? source->forked_slot : source->slot;
    stream->options = arena_printf(arena, "proto_version '1', publication_names %s, binary '%s'",
                                   sql_literal(arena, sql_name(arena, source->publication)),
                                   binary ? "true" : "false");
    Position first = stream->is_proving ? source->confirmed : from->position;
    bool may_pull = !from->shuns_shortcut && first == source->confirmed;
    if (open_connection(stream, source, err) &&
        (!may_pull || pg_pull_open(&stream->pull, source, binary, err)) &&
        (is_pulling(stream) ? pg_enlist(source, &stream->pg, err) : start(stream, first, err))) {
        stream->acknowledged = is_pulling(stream) ? first : 0;
        return stream;
    }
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

/* All before that position has been sent. */
static bool take_progress(Stream *stream, Position sent, StreamPlace *place, StreamEvent *event,
                          Error *err) {
    if (stream->decoder.in_transaction)
        return true;
    if (!prove(stream, sent, err))
        return false;
    reach(stream, sent, event);
    place->committed_at_us = 0;
    stream->lag_us = 0;
    return true;
}

static bool take_output(Stream *stream, Slice output, Changes *changes, StreamPlace *place,
                        StreamEvent *event, Error *err) {
    PgOutput *decoder = &stream->decoder;
    bool was_in_transaction = decoder->in_transaction;
    if (!pgoutput_decode(decoder, output, changes, err))
        return false;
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

static bool take_message(Stream *stream, Slice message, Changes *changes, StreamPlace *place,
                         StreamEvent *event, Error *err) {
    Scanner in = scanner_of(message);
    if (scan_if(&in, 'k')) {
        Position sent = scan_be64(&in);
        int64_t sent_at = pg_scan_time(&in);
        stream->reply_wanted |= scan_u8(&in) != 0;
        if (!scanner_done(&in))
            return error_set(err, ERR_DATA, "the source sent a malformed keepalive");
        stream->clock_offset_us = clock_wall_us() - sent_at;
        return take_progress(stream, sent, place, event, err);
    }
    in.failed = !scan_if(&in, 'w');
    stream->decoder.change_position = scan_be64(&in);
    scan_be64(&in);
    int64_t sent_at = pg_scan_time(&in);
    if (in.failed)
        return error_set(err, ERR_DATA, "the source sent a message that is not of the protocol");
    if (!take_output(stream, scan_bytes(&in, scanner_left(&in)), changes, place, event, err))
        return false;
    stream->lag_us = sent_at - stream->decoder.commit_time;
    return true;
}

static bool next_streamed(Stream *stream, Changes *changes, StreamPlace *place, StreamEvent *event,
                          Error *err) {
    char *data;
    int size = pg_copy_poll(&stream->pg, &data);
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
    stream->gulp_bytes += (size_t)size;
    bool taken = take_message(stream, (Slice){data, (size_t)size}, changes, place, event, err);
    PQfreemem(data);
    return taken;
}

/* Nothing has held the slot meanwhile, and the server would start from further on without a word.
 */
static bool hand_back(Stream *stream, Error *err) {
    Arena *arena = &stream->decoder.arena;
    Position from = stream->pull.position;
    Rows rows;
    fault_point("before_hand_back");
    pg_pull_close(&stream->pull);
    if (!pg_query(&stream->pg, arena,
                  arena_printf(arena,
                               "SELECT 1 FROM pg_replication_slots WHERE slot_name = '%s'"
                               " AND confirmed_flush_lsn <= '%s'",
                               stream->slot, pg_lsn_text(from).text),
                  NO_PARAMS, &rows, err))
        return false;
    if (rows.count == 0)
        return error_set(err, ERR_TRANSIENT, "the slot %s has been moved or dropped", stream->slot);
    if (!start(stream, from, err))
        return stream_failed(stream, err);
    fault_point("after_hand_back");
    return true;
}

static bool next_pulled(Stream *stream, Changes *changes, StreamPlace *place, StreamEvent *event,
                        Error *err) {
    PgPulled pulled;
    if (!pg_pull_next(&stream->pull, &pulled, err)) {
        place->shuns_shortcut = err->code != ERR_STOPPED;
        if (place->shuns_shortcut)
            err->code = ERR_TRANSIENT;
        return false;
    }
    stream->clock_offset_us = stream->pull.clock_offset_us;
    switch (pulled.event) {
    case PULL_MESSAGE:
        stream->decoder.change_position = pulled.change_position;
        return take_output(stream, pulled.message, changes, place, event, err);
    case PULL_REACHED:
        return take_progress(stream, stream->pull.position, place, event, err);
    case PULL_OVER:
        return hand_back(stream, err);
    default:
        *event = STREAM_DRY;
        return true;
    }
}

bool pg_stream_next(Stream *stream, Changes *changes, StreamPlace *place, StreamEvent *event,
                    Error *err) {
    *event = STREAM_MORE;
    bool taken = is_pulling(stream) ? next_pulled(stream, changes, place, event, err)
                                    : next_streamed(stream, changes, place, event, err);
    if (*event != STREAM_DRY)
        stream->silent_ms = 0;
    place->position = stream->received;
    place->misfit = stream->decoder.misfit;
    place->in_transaction = stream->decoder.in_transaction;
    return taken;
}

static void nap(Stream *stream, const Event *wake) {
    int64_t nap_ms = stream->is_tcp ? stream->lag_us / 10000 : LEAST_NAP_MS;
    if (stream->lag_us > BEHIND_US && stream->gulp_bytes < GULP_BYTES)
        event_wait(stream->pg.stop, wake, nap_ms < MOST_NAP_MS ? (int)nap_ms : MOST_NAP_MS);
    stream->gulp_bytes = 0;
}

bool pg_stream_wait(Stream *stream, const Event *wake, int timeout_ms, Error *err) {
    int socket = PQsocket(is_pulling(stream) ? stream->pull.pg.conn : stream->pg.conn);
    nap(stream, wake);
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

static const char *advance_sql(Stream *stream, Position durable) {
    return arena_printf(&stream->decoder.arena, "SELECT pg_replication_slot_advance('%s', '%s')",
                        stream->slot, pg_lsn_text(durable).text);
}

/* That reads the log once more, from the slot's restart point, so it is done seldom. */
static bool advance(Stream *stream, Position durable, Error *err) {
    if (stream->is_proving || durable < stream->acknowledged + PG_PULL_BYTES / 2)
        return true;
    stream->acknowledged = durable;
    return pg_exec(&stream->pg, advance_sql(stream, durable), err) || stream_failed(stream, err);
}

bool pg_stream_acknowledge(Stream *stream, Position durable, Error *err) {
    if (is_pulling(stream))
        return advance(stream, durable, err);
    bool due = clock_monotonic_ms() - stream->reported_ms >= stream->report_every_ms;
    return !(due || stream->reply_wanted || durable > stream->acknowledged) ||
           report(stream, durable, err);
}

static void advance_at_last(Stream *stream, Position durable) {
    PGconn *conn = stream->pg.conn;
    pg_pull_close(&stream->pull);
    if (!stream->is_proving && durable > stream->acknowledged &&
        PQsendQuery(conn, advance_sql(stream, durable)) && PQflush(conn) == 0)
        event_wait_fd(NULL, NULL, PQsocket(conn), POLLIN, GOODBYE_MS);
}

static void report_at_last(Stream *stream, Position durable) {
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
}

void pg_stream_close(Stream *stream, Position durable) {
    if (is_pulling(stream))
        advance_at_last(stream, durable);
    else
        report_at_last(stream, durable);
    stream_free(stream);
}
