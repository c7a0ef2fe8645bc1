/* Brings the index up to a table. Files that are new to it are read in; if one that it knows is
 * gone, another writer has compacted, and it starts afresh. */
#include "base/log.h"
#include "base/text.h"
#include "sink/iceberg/iceberg.h"

enum { NOTABLE_ROWS = 1000000 };

static Index *index_of(const IceTable *table) {
    return &table->sink->index;
}

bool ice_forget(const IceTable *table, Error *err) {
    static const char *const STATEMENTS[] = {
        "DELETE FROM dead WHERE file IN (SELECT id FROM files WHERE tbl = ?1)",
        "DELETE FROM refers WHERE file IN (SELECT id FROM files WHERE tbl = ?1)",
        "DELETE FROM files WHERE tbl = ?1",
        "DELETE FROM places WHERE tbl = ?1",
        "UPDATE tables SET stale = 0 WHERE id = ?1",
    };
    for (size_t i = 0; i < COUNT_OF(STATEMENTS); i++)
        if (!index_run(index_of(table), STATEMENTS[i], PARAMS(ice_id_of(table)), err))
            return false;
    return true;
}

bool ice_note_file(const IceTable *table, json_t *file, bool is_read, Error *err) {
    Index *index = index_of(table);
    if (field_int(file, FILE_ID) == 0)
        json_object_set_new(file, FILE_ID, json_integer(++index->last_file));
    return index_run(
        index,
        "INSERT OR IGNORE INTO files (id, tbl, path, content, row_count, size_bytes, is_read)"
        " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
        PARAMS(param_int(field_int(file, FILE_ID)), ice_id_of(table),
               param_text(field_text(file, FILE_PATH)), param_int(field_int(file, FILE_CONTENT)),
               param_int(field_int(file, FILE_ROWS)), param_int(field_int(file, FILE_BYTES)),
               param_int(is_read)),
        err);
}

/* Keys mean something only in one table, and of the same fields. */
static Param identity_of(const IceTable *table) {
    Buffer text = {0};
    buffer_add_text(&text, table->uuid);
    for (size_t i = 0; i < table->key_count; i++)
        buffer_printf(&text, " %d:%d", table->key_fields[i].id,
                      table->key_fields[i].kind == TYPE_FLOAT32);
    return param_text(buffer_finish(&text, &table->sink->scratch));
}

bool ice_note_snapshot(const IceTable *table, int64_t snapshot, Error *err) {
    return index_run(index_of(table),
                     "INSERT INTO tables (id, identity, snapshot) VALUES (?1, ?2, ?3)"
                     " ON CONFLICT DO UPDATE SET identity = ?2, snapshot = ?3",
                     PARAMS(ice_id_of(table), identity_of(table), param_int(snapshot)), err);
}

typedef struct {
    const IceTable *table;
    int64_t id, pos;
    bool to_log;
    Buffer key;
} KeyReader;

static bool take_keys(void *context, PqRows *rows, Error *err) {
    KeyReader *reader = context;
    Index *index = index_of(reader->table);
    for (size_t row = 0; row < rows->count; row++) {
        Param key = param_bytes(ice_key_of(reader->table, rows, row, &reader->key));
        Param file = param_int(reader->id), pos = param_int(reader->pos++);
        if (reader->to_log
                ? !index_run(index, "INSERT INTO log VALUES (?1, ?2, ?3, ?4, ?5)",
                             PARAMS(ice_id_of(reader->table),
                                    param_int(INT64_MIN + ++index->last_seq), key, file, pos),
                             err)
                : !index_run(index, "INSERT INTO found VALUES (?1, ?2, ?3)", PARAMS(key, file, pos),
                             err))
            return false;
    }
    return true;
}

bool ice_read_keys(const IceTable *table, const char *location, int64_t size_bytes, int64_t id,
                   bool to_log, Error *err) {
    KeyReader reader = {table, id, .to_log = to_log};
    bool read = ice_file_read(table, location, size_bytes, table->key_fields, table->key_count,
                              take_keys, &reader, err);
    buffer_free(&reader.key);
    return read;
}

typedef struct {
    const IceTable *table;
    int64_t known_count;
} Census;

static bool note_entry(void *context, json_t *entry, Error *err) {
    Census *census = context;
    if (!ice_note_file(census->table, json_object_get(entry, ENTRY_FILE), false, err))
        return false;
    census->known_count += sqlite3_changes(index_of(census->table)->sqlite.db) == 0;
    return true;
}

static bool note_files(const IceTable *table, bool *has_all, Error *err) {
    Census census = {table};
    int64_t count = 0;
    json_t *manifests, *manifest;
    size_t i;
    bool going = ice_read_manifests(table, ice_current_snapshot(table), &manifests, err) &&
                 index_get(index_of(table), "SELECT count(*) FROM files WHERE tbl = ?1",
                           PARAMS(ice_id_of(table)), &count, err);
    json_array_foreach(manifests, i, manifest)
        going = going && ice_read_entries(table, manifest, NULL, note_entry, &census, err);
    json_decref(manifests);
    *has_all = census.known_count == count;
    return going;
}

static bool read_new_files(const IceTable *table, Content content, Error *err) {
    Index *index = index_of(table);
    Params which = PARAMS(ice_id_of(table), param_int(content));
    Rows files;
    if (!sqlite_query(&index->sqlite, &table->sink->scratch,
                      "SELECT path, size_bytes, id, sum(row_count) OVER () FROM files"
                      " WHERE tbl = $1 AND content = $2 AND NOT is_read",
                      which, &files, err))
        return false;
    if (content == CONTENT_DATA && rows_int(&files, 0, 3) >= NOTABLE_ROWS)
        log_info("indexing the keys of %s rows of %s",
                 text_count((uint64_t)rows_int(&files, 0, 3)).text, table->name);
    for (size_t i = 0; i < files.count; i++) {
        const char *location = rows_text(&files, i, 0);
        int64_t size_bytes = rows_int(&files, i, 1), id = rows_int(&files, i, 2);
        if (content == CONTENT_DATA ? !ice_read_keys(table, location, size_bytes, id, false, err)
                                    : !ice_read_deletes(table, location, size_bytes, id, err))
            return false;
    }
    /* In order, each page of the index is written once. */
    return files.count == 0 ||
           (index_run(index, "INSERT INTO places SELECT ?1, key, file, pos FROM found ORDER BY key",
                      PARAMS(ice_id_of(table)), err) &&
            index_run(index, "DELETE FROM found", NO_PARAMS, err) &&
            index_run(
                index,
                "UPDATE files SET is_read = 1 WHERE tbl = ?1 AND content = ?2 AND NOT is_read",
                which, err));
}

static bool sync_files(const IceTable *table, Error *err) {
    int64_t snapshot = field_int(ice_current_snapshot(table), "snapshot-id"), agreement;
    bool has_all = false;
    if (!index_get(index_of(table),
                   "SELECT 1 + (snapshot = ?3) FROM tables WHERE id = ?1 AND identity = ?2",
                   PARAMS(ice_id_of(table), identity_of(table), param_int(snapshot)), &agreement,
                   err))
        return false;
    return agreement == 2 ||
           ((agreement == 0 || note_files(table, &has_all, err)) &&
            (has_all || (ice_forget(table, err) && note_files(table, &has_all, err))) &&
            read_new_files(table, CONTENT_POSITIONS, err) &&
            ice_note_snapshot(table, snapshot, err));
}

bool ice_has_equality_deletes(const IceTable *table, bool *has_any, Error *err) {
    int64_t count = 0;
    bool counted =
        index_get(index_of(table), "SELECT count(*) FROM files WHERE tbl = ?1 AND content > 1",
                  PARAMS(ice_id_of(table)), &count, err);
    *has_any = count > 0;
    return counted;
}

bool ice_check_readable(const IceTable *table, Error *err) {
    bool has_any;
    if (!ice_has_equality_deletes(table, &has_any, err))
        return false;
    if (!has_any)
        return true;
    error_set(err, ERR_SCHEMA, "another writer has added equality deletes to %s", table->name);
    return error_hint(err, "Have it compact the table, or replace the rows with tailrace recopy.");
}

bool ice_sync(const IceTable *table, bool with_keys, Error *err) {
    Index *index = index_of(table);
    return index_begin(index, err) &&
           index_end(index,
                     sync_files(table, err) &&
                         (!with_keys || (ice_check_readable(table, err) &&
                                         read_new_files(table, CONTENT_DATA, err))),
                     err);
}
