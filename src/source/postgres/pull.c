#include "source/postgres/pull.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/text.h"
#include "client/pg_rows.h"
#include "store/secret.h"

enum {
    LEAST_BYTES = 16 << 20, /* a shorter backlog is streamed */
    /* Each answer is decoded from the slot's restart point, and holds only transactions that begin
     * after it. So this bounds both the work that is repeated and the answer's size. */
    MOST_REREAD_BYTES = 2 * PG_PULL_BYTES,
};

#define LEFT_SQL "pg_current_wal_flush_lsn() - confirmed_flush_lsn"
#define REREAD_SQL "confirmed_flush_lsn - restart_lsn"

static bool pays(int64_t left_bytes, int64_t reread_bytes) {
    return left_bytes >= LEAST_BYTES && reread_bytes <= MOST_REREAD_BYTES &&
           reread_bytes <= 2 * left_bytes;
}

/* In older releases, advancing a slot can let vacuum remove catalog rows that decoding needs. */
static bool advances_safely(int version) {
    static const int FIRST_SAFE[] = {140018, 150013, 160009, 170005};
    for (size_t i = 0; i < COUNT_OF(FIRST_SAFE); i++)
        if (version / 10000 == FIRST_SAFE[i] / 10000)
            return version >= FIRST_SAFE[i];
    return true;
}

/* The last free slot is left for others. A copy of a slot would not wait for the standbys that the
 * slot waits for. */
static bool is_wanted(PgSource *source, Arena *arena, bool *wanted, Error *err) {
    Rows rows = {0};
    *wanted = false;
    if (!text_equal(config_text(&source->node->config, "backlog"), "pull") ||
        source->confirmed == 0 || source->forked_slot != NULL || source->is_standby ||
        !advances_safely(source->version))
        return true;
    bool read =
        pg_query(&source->pg, arena,
                 "SELECT " LEFT_SQL ", " REREAD_SQL " FROM pg_replication_slots"
                 " WHERE slot_name = $1 AND (SELECT count(*) + 2 FROM pg_replication_slots)"
                 " <= current_setting('max_replication_slots')::int"
                 " AND coalesce(current_setting('synchronized_standby_slots', true), '') = ''",
                 PARAMS(param_text(source->slot)), &rows, err);
    *wanted = pays(rows_int(&rows, 0, 0), rows_int(&rows, 0, 1));
    return read;
}

static bool copy_slot(PgPull *pull, PgSource *source, Error *err) {
    Rows rows;
    /* An answer holds a snapshot, and so holds up vacuum, for as long as it is not read. */
    if (!pg_source_connect(source, &pull->pg, PG_ORDINARY, err) ||
        !pg_enlist(source, &pull->pg, err) ||
        !pg_exec(&pull->pg, "SET tcp_user_timeout = '1min'", err) ||
        !pg_query(&pull->pg, &pull->arena,
                  "SELECT lsn FROM pg_copy_logical_replication_slot($1, $2, true)",
                  PARAMS(param_text(source->slot), param_text(pull->slot)), &rows, err))
        return false;
    pull->position = pg_parse_lsn(rows_text(&rows, 0, 0));
    return pull->position == source->confirmed;
}

/* Sees how far the slot has got, and with may_ask, asks for more if that pays. */
static bool look_ahead(PgPull *pull, bool may_ask, Error *err) {
    Arena arena = {0};
    Rows rows = {0};
    bool going = pg_query(&pull->pg, &arena,
                          "SELECT confirmed_flush_lsn, " LEFT_SQL ", " REREAD_SQL ","
                          " (extract(epoch FROM clock_timestamp() - '2000-01-01Z') * 1e6)::int8"
                          " FROM pg_replication_slots WHERE slot_name = $1",
                          PARAMS(param_text(pull->slot)), &rows, err);
    Position position = pg_parse_lsn(rows_text(&rows, 0, 0));
    int64_t left_bytes = rows_int(&rows, 0, 1);
    if (going && position < pull->position)
        going = error_set(err, ERR_TRANSIENT, "the copy of its slot is gone");
    if (going) {
        pull->position = position;
        pull->clock_offset_us = clock_wall_us() - rows_int(&rows, 0, 3);
    }
    pull->is_asking = going && may_ask && pays(left_bytes, rows_int(&rows, 0, 2));
    pull->is_copying = false;
    pull->row_count = 0;
    if (pull->is_asking) {
        /* The first answers are short, so that the destination has work soon. */
        int64_t grown_bytes = pull->span_bytes > 0 ? 4 * pull->span_bytes : LEAST_BYTES;
        pull->span_bytes = grown_bytes < PG_PULL_BYTES ? grown_bytes : PG_PULL_BYTES;
        Position end =
            position + (Position)(left_bytes < pull->span_bytes ? left_bytes : pull->span_bytes);
        const char *sql = arena_printf(
            &arena,
            "COPY (SELECT lsn, data FROM pg_logical_slot_get_binary_changes('%s', '%s', NULL, %s))"
            " TO STDOUT (FORMAT binary)",
            pull->slot, pg_lsn_text(end).text, pull->options);
        going = (PQsendQuery(pull->pg.conn, sql) || pg_fail(&pull->pg, NULL, err)) &&
                pg_flush(&pull->pg, err);
    }
    arena_free(&arena);
    return going;
}

/* An answer that is refused, as for temp_file_limit, has given nothing, so the stream can. */
static bool end_answer(PgPull *pull, PgPulled *pulled, Error *err) {
    if (!pg_finish(&pull->pg, err)) {
        pulled->event = PULL_OVER;
        return pull->row_count == 0 && err->code != ERR_STOPPED &&
               PQstatus(pull->pg.conn) == CONNECTION_OK;
    }
    fault_point("after_pull");
    pulled->event = PULL_REACHED;
    /* An empty stretch is of other tables, or of a transaction that every answer would reread. */
    return look_ahead(pull, pull->row_count > 0 || pull->span_bytes < PG_PULL_BYTES, err);
}

static bool read_packet(PgPull *pull, Slice packet, PgPulled *pulled, bool *is_row, Error *err) {
    enum { LSN, DATA, FIELD_COUNT };
    Slice fields[FIELD_COUNT];
    if (!pg_rows_split(packet, pull->row_count == 0, fields, FIELD_COUNT, is_row) ||
        (*is_row && (fields[LSN].size_bytes != sizeof(Position) || fields[DATA].data == NULL)))
        return error_set(err, ERR_DATA, "the source sent a malformed change");
    if (*is_row) {
        Scanner lsn = scanner_of(fields[LSN]);
        *pulled = (PgPulled){PULL_MESSAGE, scan_be64(&lsn), fields[DATA]};
        pull->row_count++;
    }
    return true;
}

static bool read_answer(PgPull *pull, PgPulled *pulled, Error *err) {
    for (bool is_row = false; !is_row;) {
        PQfreemem(pull->packet);
        int size = pg_copy_poll(&pull->pg, &pull->packet);
        if (size <= 0)
            return size == 0 ||
                   (size == -1 ? end_answer(pull, pulled, err) : pg_fail(&pull->pg, NULL, err));
        if (!read_packet(pull, (Slice){pull->packet, (size_t)size}, pulled, &is_row, err))
            return false;
    }
    return true;
}

bool pg_pull_next(PgPull *pull, PgPulled *pulled, Error *err) {
    PGconn *conn = pull->pg.conn;
    pulled->event = PULL_DRY;
    if (pull->is_copying)
        return read_answer(pull, pulled, err);
    if (!pull->is_asking) {
        pulled->event = PULL_OVER;
        return true;
    }
    if (!PQconsumeInput(conn))
        return pg_fail(&pull->pg, NULL, err);
    if (PQisBusy(conn))
        return true;
    PGresult *result = PQgetResult(conn);
    pull->is_copying = PQresultStatus(result) == PGRES_COPY_OUT;
    PQclear(result);
    if (!pull->is_copying)
        pulled->event = PULL_OVER;
    return !pull->is_copying || read_answer(pull, pulled, err);
}

bool pg_pull_open(PgPull *pull, PgSource *source, bool binary, Error *err) {
    Arena *arena = &pull->arena;
    bool wanted;
    if (!is_wanted(source, arena, &wanted, err))
        return false;
    pull->slot = arena_printf(arena, "zb_pull_%s", secret_random_id(arena, 8));
    pull->options = arena_printf(
        arena, "'proto_version', '1', 'publication_names', %s, 'binary', '%s'",
        sql_literal(arena, sql_name(arena, source->publication)), binary ? "true" : "false");
    /* What stands in the way of the stream as well is reported by that. */
    Error ignored;
    if (!wanted || !copy_slot(pull, source, &ignored) || !look_ahead(pull, true, &ignored))
        pg_pull_close(pull);
    return true;
}

void pg_pull_close(PgPull *pull) {
    pg_close(&pull->pg);
    PQfreemem(pull->packet);
    arena_free(&pull->arena);
    *pull = (PgPull){0};
}
