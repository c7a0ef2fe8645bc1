/* Position deletes: between their files and the index. */
#include "sink/iceberg/iceberg.h"

#define REFER "INSERT OR IGNORE INTO refers VALUES (?1, ?2)"

bool ice_bury(Index *index, int64_t file, int64_t pos, bool *was_live, Error *err) {
    if (!index_run(index, "INSERT OR IGNORE INTO dead SELECT id, ?2 FROM files WHERE id = ?1",
                   PARAMS(param_int(file), param_int(pos)), err))
        return false;
    *was_live = sqlite3_changes(index->sqlite.db) > 0;
    return !*was_live ||
           index_run(index, "UPDATE files SET dead_count = dead_count + 1 WHERE id = ?1",
                     PARAMS(param_int(file)), err);
}

typedef struct {
    const IceTable *table;
    int64_t holder;
    Buffer path;
    int64_t file; /* of that path; 0 if it is not live */
} DeleteReader;

static bool turn_to(DeleteReader *reader, Slice path, Error *err) {
    Index *index = &reader->table->sink->index;
    if (slice_equal(path, buffer_slice(&reader->path)))
        return true;
    reader->path.size_bytes = 0;
    buffer_add_slice(&reader->path, path);
    return index_get(index, "SELECT id FROM files WHERE tbl = ?1 AND path = ?2",
                     PARAMS(ice_id_of(reader->table), param_text(buffer_text(&reader->path))),
                     &reader->file, err) &&
           (reader->file == 0 || reader->holder == 0 ||
            index_run(index, REFER, PARAMS(param_int(reader->holder), param_int(reader->file)),
                      err));
}

static bool take_deletes(void *context, PqRows *rows, Error *err) {
    DeleteReader *reader = context;
    Index *index = &reader->table->sink->index;
    for (size_t row = 0; row < rows->count; row++) {
        if (!rows->columns[0].present[row] || !rows->columns[1].present[row])
            return error_set(err, ERR_CONFIG, "it holds no position deletes");
        int64_t pos = rows->columns[1].cells[row].integer;
        bool was_live;
        if (!turn_to(reader, rows->columns[0].cells[row].bytes, err))
            return false;
        if (reader->file != 0 &&
            (reader->holder != 0
                 ? !ice_bury(index, reader->file, pos, &was_live, err)
                 : !index_run(index, "INSERT OR IGNORE INTO fresh VALUES (?1, ?2)",
                              PARAMS(param_int(reader->file), param_int(pos)), err)))
            return false;
    }
    return true;
}

bool ice_read_deletes(const IceTable *table, const char *location, int64_t size_bytes,
                      int64_t holder, Error *err) {
    DeleteReader reader = {table, holder};
    bool read = ice_file_read(table, location, size_bytes, ice_delete_fields,
                              COUNT_OF(ice_delete_fields), take_deletes, &reader, err);
    buffer_free(&reader.path);
    return read;
}

typedef struct {
    IceFile file;
    int64_t id;
    PqRows rows;
    json_t *records;
} DeleteWriter;

static bool end_file(DeleteWriter *writer, Error *err) {
    size_t count = json_array_size(writer->records);
    return ice_file_end(&writer->file, writer->id, writer->records, err) &&
           (json_array_size(writer->records) == count ||
            ice_note_file(writer->file.table, json_array_get(writer->records, count), true, err));
}

static bool write_deletes_of(DeleteWriter *writer, Index *index, int64_t file, Slice path,
                             Error *err) {
    sqlite3_stmt *fresh = index_start(index, "SELECT pos FROM fresh WHERE file = ?1 ORDER BY pos",
                                      PARAMS(param_int(file)));
    PqRows *rows = &writer->rows;
    for (bool has_more = true; has_more;) {
        for (rows->count = 0; rows->count < PQ_MAX_ROWS; rows->count++) {
            if (!index_step(index, fresh, &has_more, err))
                return false;
            if (!has_more)
                break;
            rows->columns[0].cells[rows->count].bytes = path;
            rows->columns[1].cells[rows->count].integer = sqlite3_column_int64(fresh, 0);
        }
        if (writer->file.writer == NULL)
            writer->id = ++index->last_file;
        if (rows->count > 0 &&
            (!ice_file_write(&writer->file, rows, err) ||
             !index_run(index, REFER, PARAMS(param_int(writer->id), param_int(file)), err) ||
             (ice_file_is_full(&writer->file) && !end_file(writer, err))))
            return false;
    }
    return true;
}

bool ice_write_deletes(const IceTable *table, json_t *records, Error *err) {
    IceSink *sink = table->sink;
    DeleteWriter writer = {
        {table, &sink->desk, CONTENT_POSITIONS},
        .rows = pq_rows_new(&sink->scratch, COUNT_OF(ice_delete_fields), PQ_MAX_ROWS),
        .records = records};
    for (size_t i = 0; i < COUNT_OF(ice_delete_fields); i++)
        memset(writer.rows.columns[i].present, true, PQ_MAX_ROWS);
    Rows files = {0};
    bool going = sqlite_query(
        &sink->index.sqlite, &sink->scratch,
        "SELECT id, path FROM files WHERE id IN (SELECT file FROM fresh) ORDER BY path", NO_PARAMS,
        &files, err);
    for (size_t i = 0; going && i < files.count; i++)
        going = write_deletes_of(&writer, &sink->index, rows_int(&files, i, 0),
                                 rows_cell(&files, i, 1), err);
    going = going && end_file(&writer, err) &&
            index_run(&sink->index, "DELETE FROM fresh", NO_PARAMS, err);
    ice_file_abandon(&writer.file);
    return going;
}

typedef struct {
    Index *index;
    sqlite3_stmt *dead;
    int64_t pos, next_dead;
    size_t field_count;
    PqVisitor *visit;
    void *context;
} Sieve;

static bool find_next_dead(Sieve *sieve, Error *err) {
    bool has_row, stepped = index_step(sieve->index, sieve->dead, &has_row, err);
    sieve->next_dead = has_row ? sqlite3_column_int64(sieve->dead, 0) : -1;
    return stepped;
}

static bool sift(void *context, PqRows *rows, Error *err) {
    Sieve *sieve = context;
    size_t kept = 0;
    for (size_t row = 0; row < rows->count; row++) {
        if (sieve->pos++ == sieve->next_dead) {
            if (!find_next_dead(sieve, err))
                return false;
            continue;
        }
        for (PqVector *column = rows->columns;
             kept < row && column < rows->columns + sieve->field_count; column++) {
            column->present[kept] = column->present[row];
            column->cells[kept] = column->cells[row];
        }
        kept++;
    }
    rows->count = kept;
    return kept == 0 || sieve->visit(sieve->context, rows, err);
}

bool ice_read_live(const IceTable *table, const char *location, int64_t size_bytes, int64_t id,
                   const PqField *fields, size_t count, PqVisitor *visit, void *context,
                   Error *err) {
    Index *index = &table->sink->index;
    Sieve sieve = {index,
                   index_start(index,
                               "SELECT pos FROM dead WHERE file = ?1 AND pos >= 0 ORDER BY pos",
                               PARAMS(param_int(id))),
                   .field_count = count, .visit = visit, .context = context};
    bool read = find_next_dead(&sieve, err) &&
                ice_file_read(table, location, size_bytes, fields, count, sift, &sieve, err);
    sqlite3_reset(sieve.dead);
    return read;
}
