/* A table's Parquet files, and their records in a manifest. */
#include <unistd.h>

#include "sink/iceberg/iceberg.h"

enum { GROUP_BYTES = 16 << 20, TARGET_BYTES = 128 << 20, MAX_DELETES = 1 << 20 };

const PqField ice_delete_fields[2] = {{"file_path", 2147483546, TYPE_TEXT, .is_required = true},
                                      {"pos", 2147483545, TYPE_INT64, .is_required = true}};

static const PqField *fields_of(const IceFile *file, size_t *count) {
    *count = file->content == CONTENT_DATA ? file->table->field_count : COUNT_OF(ice_delete_fields);
    return file->content == CONTENT_DATA ? file->table->fields : ice_delete_fields;
}

/* It takes a descriptor only once there is something to write. */
static bool put_bytes(void *context, Slice bytes, Error *err) {
    IceFile *file = context;
    Storage *storage = ice_storage(file->table, file->desk);
    file->size_bytes += (int64_t)bytes.size_bytes;
    return (file->fd >= 0 ||
            storage_begin(storage, buffer_text(&file->location), &file->fd, err)) &&
           storage_append(storage, buffer_text(&file->location), file->fd, bytes, err);
}

bool ice_file_spill(IceFile *file, Error *err) {
    return pq_end_group(file->writer, put_bytes, file, err);
}

bool ice_file_write(IceFile *file, const PqRows *rows, Error *err) {
    if (rows->count == 0)
        return true;
    if (file->writer == NULL) {
        Arena arena = {0};
        size_t count;
        const PqField *fields = fields_of(file, &count);
        file->writer = pq_writer_new(fields, count, file->desk->compressor);
        file->fd = -1;
        buffer_printf(&file->location, "%s/data/%s%s.parquet", file->table->location,
                      ice_new_name(&arena, file->table),
                      file->content == CONTENT_DATA ? "" : "-deletes");
        arena_free(&arena);
    }
    pq_write(file->writer, rows);
    file->row_count += (int64_t)rows->count;
    return pq_held_bytes(file->writer) < GROUP_BYTES || ice_file_spill(file, err);
}

bool ice_file_is_full(const IceFile *file) {
    return file->size_bytes >= TARGET_BYTES ||
           (file->content != CONTENT_DATA && file->row_count >= MAX_DELETES);
}

/* A map is a list of pairs, under three ids. */
static void add_pair(json_t *record, const char *const ids[3], const PqField *field,
                     json_t *value) {
    if (json_object_get(record, ids[0]) == NULL)
        json_object_set_new(record, ids[0], json_array());
    json_array_append_new(json_object_get(record, ids[0]),
                          json_pack("{si so}", ids[1], field->id, ids[2], value));
}

static void describe_column(const IceFile *file, const PqField *field, const PqStats *stats,
                            json_t *record) {
    static const char *const SIZES[] = {"108", "117", "118"},
                             *const VALUES[] = {"109", "119", "120"},
                             *const NULLS[] = {"110", "121", "122"},
                             *const NANS[] = {"137", "138", "139"},
                             *const BOUNDS[][3] = {{"125", "126", "127"}, {"128", "129", "130"}};
    add_pair(record, SIZES, field, json_integer(stats->size_bytes));
    add_pair(record, VALUES, field, json_integer(file->row_count));
    add_pair(record, NULLS, field, json_integer(stats->null_count));
    if (field->kind == TYPE_FLOAT32 || field->kind == TYPE_FLOAT64)
        add_pair(record, NANS, field, json_integer(stats->nan_count));
    for (int is_upper = false; is_upper <= true; is_upper++) {
        Buffer bound = {0};
        if (pq_add_bound(&bound, field, stats, is_upper))
            add_pair(record, BOUNDS[is_upper], field,
                     json_stringn_nocheck(buffer_slice(&bound).data, bound.size_bytes));
        buffer_free(&bound);
    }
}

bool ice_file_end(IceFile *file, int64_t id, json_t *records, Error *err) {
    if (file->writer == NULL)
        return true;
    if (!pq_end_file(file->writer, put_bytes, file, err))
        return false;
    int fd = file->fd;
    file->fd = -1;
    if (!storage_finish(ice_storage(file->table, file->desk), buffer_text(&file->location), fd,
                        err))
        return false;
    json_t *record = json_pack("{si so ss sI sI sI}", FILE_CONTENT, file->content, FILE_PATH,
                               json_string_nocheck(buffer_text(&file->location)), FILE_FORMAT,
                               "PARQUET", FILE_ROWS, (json_int_t)file->row_count, FILE_BYTES,
                               (json_int_t)file->size_bytes, FILE_ID, (json_int_t)id);
    size_t count;
    const PqField *fields = fields_of(file, &count);
    for (size_t i = 0; i < count; i++)
        describe_column(file, &fields[i], pq_stats(file->writer, i), record);
    json_array_append_new(records, record);
    ice_file_abandon(file);
    return true;
}

void ice_file_abandon(IceFile *file) {
    if (file->writer != NULL && file->fd >= 0) {
        close(file->fd);
        if (file->table->sink->address.folder != NULL)
            unlink(storage_path(buffer_text(&file->location)));
    }
    pq_writer_free(file->writer);
    buffer_free(&file->location);
    *file = (IceFile){file->table, file->desk, file->content};
}

typedef struct {
    Storage *storage;
    const char *location;
} Place;

static bool read_bytes(void *context, uint64_t offset, size_t size_bytes, Buffer *out, Error *err) {
    const Place *place = context;
    return storage_read(place->storage, place->location, offset, size_bytes, out, err);
}

bool ice_file_read(const IceTable *table, const char *location, int64_t size_bytes,
                   const PqField *fields, size_t count, PqVisitor *visit, void *context,
                   Error *err) {
    Place place = {ice_storage(table, &table->sink->desk), location};
    if (pq_read(&(PqInput){read_bytes, &place, (uint64_t)size_bytes}, fields, count, visit, context,
                err))
        return true;
    if ((err->code == ERR_CONFIG || err->code == ERR_SCHEMA) && err->hint[0] == '\0')
        error_hint(err, "tailrace recopy replaces the table's files.");
    return error_wrap(err, "reading %s", location);
}
