/* Reads a table back. A view can be read only by a job, so the whole log is listed, and sorted in a
 * temporary database. The rows that are then picked are those of view.c. */
#include "base/log.h"
#include "base/text.h"
#include "base/url.h"
#include "client/sqlite.h"
#include "data/changes.h"
#include "sink/bigquery/bigquery.h"

/* A page is parsed whole, at some hundreds of bytes for each cell. */
enum { PAGE_CELLS = 50000 };

typedef bool RowVisitor(void *context, const json_t *cells, Error *err);

static bool malformed(Error *err) {
    return error_set(err, ERR_TRANSIENT, "BigQuery's list of rows is malformed");
}

static const json_t *cell_at(const json_t *cells, int index) {
    return index < 0 ? NULL : json_object_get(json_array_get(cells, (size_t)index), "v");
}

static const char *cell_text(const json_t *cells, int index) {
    const char *text = json_string_value(cell_at(cells, index));
    return text ? text : "";
}

/* A row has at least the fields that were known, since new ones come last. */
static bool visit_page(const json_t *page, size_t width, RowVisitor *visit, void *context,
                       Error *err) {
    const json_t *rows = json_object_get(page, "rows"), *token = json_object_get(page, "pageToken");
    if ((rows != NULL && !json_is_array(rows)) || (token != NULL && !json_is_string(token)))
        return malformed(err);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *cells = json_object_get(json_array_get(rows, i), "f");
        if (json_array_size(cells) < width)
            return malformed(err);
        if (!visit(context, cells, err))
            return false;
    }
    return true;
}

/* With only_versions, a row has just that cell. It stops early once *is_done, which may be NULL. */
static bool list_rows(BqClient *client, const BqTable *table, bool only_versions,
                      const bool *is_done, RowVisitor *visit, void *context, Error *err) {
    size_t width = only_versions ? 1 : json_array_size(bq_fields(table->log));
    Buffer rest = {0};
    buffer_printf(&rest, "/data?formatOptions.useInt64Timestamp=true&maxResults=%zu%s",
                  is_done ? 1 : PAGE_CELLS / (width + 1) + 1,
                  only_versions ? "&selectedFields=_zb_lsn" : "");
    size_t fixed_bytes = rest.size_bytes;
    bool going = true;
    for (bool has_more = true; going && has_more;) {
        json_t *page = bq_call(client, &(BqCall){"GET", table->name, buffer_text(&rest)}, err);
        going = page != NULL && visit_page(page, width, visit, context, err);
        has_more = field_text(page, "pageToken")[0] != '\0' && !(is_done && *is_done);
        rest.size_bytes = fixed_bytes;
        buffer_add_text(&rest, "&pageToken=");
        url_encode(&rest, field_text(page, "pageToken"));
        json_decref(page);
    }
    buffer_free(&rest);
    return going;
}

static bool note_presence(void *context, const json_t *cells, Error *err) {
    (void)cells, (void)err;
    return *(bool *)context = true;
}

bool bq_is_empty(BqClient *client, const BqTable *table, bool *is_empty, Error *err) {
    bool has_row = false;
    bool is_listed = list_rows(client, table, false, &has_row, note_presence, &has_row, err);
    *is_empty = !has_row;
    return is_listed || error_wrap(err, "reading %s", table->name);
}

static bool note_version(void *context, const json_t *cells, Error *err) {
    (void)err;
    Version *highest = context, version;
    const char *text = cell_text(cells, 0);
    /* What is too large to be a version, or a fraction, outranks them for all that we can tell. */
    if (!bq_parse_version(text, &version))
        version = text[0] == '\0' || text[0] == '-' ? 0 : ~(Version)0;
    *highest = version > *highest ? version : *highest;
    return true;
}

bool bq_highest_listed(BqSink *sink, const BqTable *table, Version *version, Error *err) {
    *version = 0;
    return table->is_empty ||
           list_rows(bq_client(sink), table, true, NULL, note_version, version, err) ||
           error_wrap(err, "reading %s", table->name);
}

/* The newest rows are the ones that matter, and those in the buffer may have any position. */
bool bq_highest_version(Sink *base, const Target *target, Version *version, Error *err) {
    BqSink *sink = (BqSink *)base;
    const BqTable *table = &sink->tables[target->table->index];
    const Version furthest = version_make(VERSION_MAX_GENERATION, UINT64_MAX, 0);
    *version = furthest;
    if (bq_has_buffer(table->log))
        log_warning("%s has rows in BigQuery's streaming buffer, which may not be listed, so it is "
                    "taken to be ahead of the source",
                    table->name);
    else if (!bq_highest_listed(sink, table, version, err))
        return false;
    *version = *version < furthest ? *version : furthest; /* the position after it has to exist */
    return true;
}

/* What is kept of a row beside its key and values. Its bytes sort the newest first. */
typedef struct {
    uint64_t version[2];
    uint16_t blanks;   /* see tiebreak_sql */
    uint64_t tiebreak; /* its time; or in a keyless table, its id */
    uint8_t is_deleted, is_copied;
} __attribute__((packed)) Rank;

static uint64_t descending(uint64_t bits) {
    return __builtin_bswap64(~bits);
}

static Version version_of(const Rank *rank) {
    return (Version)~__builtin_bswap64(rank->version[0]) << 64 |
           ~__builtin_bswap64(rank->version[1]);
}

/* The versions that the barriers of one floor hide. */
typedef struct {
    Version floor, barrier;
} Span;

typedef struct {
    const BqTable *table;
    BqScope scope;
    int own_places[BQ_OWN_COUNT], *places; /* of the cells in a row; -1 if there is none */
    Version floor;                         /* the last barrier that hides all before it */
    Span *spans;
    size_t span_count;
    Arena lasting; /* the other is reset with each batch */
    Sqlite sqlite;
    sqlite3_stmt *statement;
    Arena arena;
    Batch *batch;
    Buffer key, image;
} Scan;

static void read_values(Scan *scan, const json_t *cells, Version version) {
    const Table *table = scan->table->table;
    Batch *batch = scan->batch;
    if (batch_is_full(batch))
        batch = scan->batch = batch_for_bulk(&scan->arena, table, BATCH_BULK_ROWS);
    size_t row = batch_add_row(batch, OP_SNAPSHOT, 0, 0);
    for (size_t i = 0; i < table->column_count; i++) {
        const BqColumn *own = &scan->table->columns[i];
        Value *value = &batch->after[i].values[row];
        BqFit fit;
        if (version >= own->since)
            batch->after[i].states[row] = bq_read_value(&scan->arena, &table->columns[i],
                                                        cell_at(cells, scan->places[i]), value);
        else if (bq_fill_of(&scan->arena, &table->columns[i], own, value, &fit))
            batch->after[i].states[row] = CELL_PRESENT;
        else
            batch->after[i].states[row] = CELL_NULL;
    }
    buffer_clear(&scan->image);
    changes_encode_image(&scan->image, table, batch->after, row);
}

static void read_key(Scan *scan, const json_t *cells) {
    const Table *table = scan->table->table;
    buffer_clear(&scan->key);
    for (size_t i = 0; i < (table->key_count ? table->key_count : 1); i++) {
        const json_t *cell = cell_at(cells, table->key_count ? scan->places[table->key[i]]
                                                             : scan->own_places[BQ_ROW_HASH]);
        buffer_add_be32(&scan->key,
                        json_is_string(cell) ? (uint32_t)json_string_length(cell) + 1 : 0);
        buffer_add(&scan->key, json_string_value(cell), json_string_length(cell));
    }
}

static void bind(sqlite3_stmt *statement, int number, Slice bytes) {
    sqlite3_bind_blob64(statement, number, bytes.data, bytes.size_bytes, SQLITE_STATIC);
}

static void note_barrier(Scan *scan, const json_t *cells, Version version) {
    Version floor;
    if (scan->scope.first == 0 ||
        !bq_parse_version(cell_text(cells, scan->own_places[BQ_FLOOR]), &floor)) {
        scan->floor = version > scan->floor ? version : scan->floor;
        return;
    }
    for (size_t i = 0; i < scan->span_count; i++) {
        Span *span = &scan->spans[i];
        if (span->floor == floor) {
            span->barrier = version > span->barrier ? version : span->barrier;
            return;
        }
    }
    ARENA_PUSH(&scan->lasting, scan->spans, scan->span_count, ((Span){floor, version}));
}

static uint16_t count_blanks(const Scan *scan, const json_t *cells, bool is_copied) {
    const Table *table = scan->table->table;
    uint16_t count = 0;
    for (size_t i = 0; table->key_count > 0 && i < table->column_count; i++)
        if (scan->table->columns[i].fill != NULL &&
            (is_copied || !json_is_string(cell_at(cells, scan->places[i]))))
            count++;
    return count;
}

static bool spill_row(void *context, const json_t *cells, Error *err) {
    Scan *scan = context;
    const int *own = scan->own_places;
    const char *op = cell_text(cells, own[BQ_OP]);
    Version version;
    if (!bq_parse_version(cell_text(cells, own[BQ_LSN]), &version) ||
        (scan->scope.first == 0 && version_generation(version) > scan->scope.generation))
        return true;
    if (text_equal(op, op_name(OP_TRUNCATE)))
        note_barrier(scan, cells, version);
    bool is_copied = text_equal(op, op_name(OP_SNAPSHOT));
    int64_t tiebreak;
    int place = own[scan->table->table->key_count > 0 ? BQ_SYNCED_AT : BQ_ROW_ID];
    if (!text_to_int(slice_of(cell_text(cells, place)), &tiebreak))
        tiebreak = INT64_MIN;
    Rank rank = {{descending((uint64_t)(version >> 64)), descending((uint64_t)version)},
                 __builtin_bswap16(count_blanks(scan, cells, is_copied)),
                 descending((uint64_t)tiebreak ^ UINT64_C(1) << 63),
                 !text_equal(cell_text(cells, own[BQ_DELETED]), "false"),
                 is_copied};
    if (version < scan->floor)
        return true;
    read_key(scan, cells);
    read_values(scan, cells, version);
    bind(scan->statement, 1, buffer_slice(&scan->key));
    bind(scan->statement, 2, (Slice){(const char *)&rank, sizeof rank});
    bind(scan->statement, 3, buffer_slice(&scan->image));
    sqlite3_step(scan->statement);
    return sqlite3_reset(scan->statement) == SQLITE_OK || sqlite_fail(&scan->sqlite, err);
}

/* The rows so far of one key or hash. */
typedef struct {
    bool has_any;
    Rank last;
    int64_t sum, copies;
} Group;

static bool is_current(const Scan *scan, Group *group, const Rank *rank) {
    Version version = version_of(rank);
    bool is_swept = version < scan->floor;
    for (size_t i = 0; i < scan->span_count; i++)
        is_swept |= version >= scan->spans[i].floor && version < scan->spans[i].barrier;
    bool is_first = !group->has_any;
    bool is_repeat = !is_first && memcmp(rank, &group->last, sizeof *rank) == 0;
    group->has_any = true;
    group->last = *rank;
    if (scan->table->table->key_count > 0)
        return is_first && !is_swept && !rank->is_deleted;
    if (is_swept || is_repeat)
        return false;
    group->sum += rank->is_deleted ? -1 : 1;
    if (group->sum <= group->copies)
        return false;
    group->copies++;
    return true;
}

static Slice column_of(sqlite3_stmt *statement, int number) {
    const char *data = sqlite3_column_blob(statement, number);
    return (Slice){data, (size_t)sqlite3_column_bytes(statement, number)};
}

static bool pick_rows(Scan *scan, BatchVisitor *visit, void *context, Error *err) {
    const Table *table = scan->table->table;
    Batch *batch = batch_for_bulk(&scan->arena, table, BATCH_BULK_ROWS);
    Group group = {0};
    buffer_clear(&scan->key);
    while (sqlite3_step(scan->statement) == SQLITE_ROW) {
        Slice key = column_of(scan->statement, 0);
        if (!slice_equal(key, buffer_slice(&scan->key))) {
            group = (Group){0};
            buffer_clear(&scan->key);
            buffer_add_slice(&scan->key, key);
        }
        Rank rank;
        Scanner in = scanner_of(column_of(scan->statement, 1));
        scan_into(&in, &rank, sizeof rank);
        if (!is_current(scan, &group, &rank))
            continue;
        in = scanner_of(column_of(scan->statement, 2));
        changes_decode_image(&in, batch, batch_add_row(batch, OP_SNAPSHOT, 0, 0), false);
        if (!batch_is_full(batch))
            continue;
        if (!visit(context, batch, err))
            return false;
        batch = batch_for_bulk(&scan->arena, table, BATCH_BULK_ROWS);
    }
    return (sqlite3_reset(scan->statement) == SQLITE_OK || sqlite_fail(&scan->sqlite, err)) &&
           (batch->row_count == 0 || visit(context, batch, err));
}

static bool prepare(Scan *scan, const char *sql, Error *err) {
    sqlite3_finalize(scan->statement);
    return sqlite3_prepare_v2(scan->sqlite.db, sql, -1, &scan->statement, NULL) == SQLITE_OK ||
           sqlite_fail(&scan->sqlite, err);
}

bool bq_scan(Sink *base, const Target *target, BatchVisitor *visit, void *context, Error *err) {
    BqSink *sink = (BqSink *)base;
    const BqTable *table = &sink->tables[target->table->index];
    Scan scan = {table, bq_present_scope(table),
                 .places = ARENA_NEW(&sink->arena, int, target->table->column_count)};
    for (size_t i = 0; i < BQ_OWN_COUNT; i++)
        scan.own_places[i] = bq_field_index(table->log, bq_own_names[i]);
    for (size_t i = 0; i < target->table->column_count; i++)
        scan.places[i] = bq_field_index(table->log, table->columns[i].field);
    table->target->was_joined = bq_view_is_anothers(table);
    if (bq_has_buffer(table->log))
        log_warning("%s has rows in BigQuery's streaming buffer, which may not be listed for up to "
                    "90 minutes; until then, rows that changed lately may seem to differ",
                    table->name);
    /* With no name, the database is a file in TMPDIR that goes when it is closed. */
    if (!sqlite_open(&scan.sqlite, "", sink->owner->stop, err))
        return false;
    scan.batch = batch_for_bulk(&scan.arena, target->table, BATCH_BULK_ROWS);
    bool is_read = sqlite_query(&scan.sqlite, NULL,
                                "PRAGMA journal_mode = OFF; PRAGMA temp_store = FILE;"
                                " CREATE TABLE log (key, rank, image); BEGIN",
                                NO_PARAMS, NULL, err) &&
                   prepare(&scan, "INSERT INTO log VALUES (?, ?, ?)", err) &&
                   list_rows(bq_client(sink), table, false, NULL, spill_row, &scan, err) &&
                   prepare(&scan, "SELECT key, rank, image FROM log ORDER BY key, rank", err) &&
                   pick_rows(&scan, visit, context, err);
    sqlite3_finalize(scan.statement);
    sqlite_close(&scan.sqlite);
    buffer_free(&scan.key);
    buffer_free(&scan.image);
    arena_free(&scan.arena);
    arena_free(&scan.lasting);
    return is_read;
}
