/* Manifests, and lists of them. */
#include <stdio.h>

#include "sink/iceberg/iceberg.h"

enum { TARGET_BYTES = 4 << 20, SMALL_BYTES = 512 << 10 };

/* These release the type. */
static json_t *needed(int id, const char *name, json_t *type) {
    return json_pack("{ss so si}", "name", name, "type", type, "field-id", id);
}

static json_t *optional(int id, const char *name, json_t *type) {
    return json_pack("{ss s[so] sn si}", "name", name, "type", "null", type, "default", "field-id",
                     id);
}

static json_t *record(const char *name, json_t *const *fields, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, fields[i]);
    return json_pack("{ss ss so}", "type", "record", "name", name, "fields", list);
}

static json_t *list_of(int element_id, json_t *type) {
    return json_pack("{ss so si}", "type", "array", "items", type, "element-id", element_id);
}

#define INT json_string("int")
#define LONG json_string("long")
#define STRING json_string("string")
#define BYTES json_string("bytes")
#define BOOLEAN json_string("boolean")

static json_t *map_to(int key_id, json_t *type) {
    char name[32];
    snprintf(name, sizeof name, "k%d_v%d", key_id, key_id + 1);
    json_t *pair[] = {needed(key_id, "key", INT), needed(key_id + 1, "value", type)};
    return json_pack("{ss so ss}", "type", "array", "items", record(name, pair, COUNT_OF(pair)),
                     "logicalType", "map");
}

json_t *ice_entry_schema(void) {
    json_t *file[] = {
        needed(134, "content", INT),
        needed(100, "file_path", STRING),
        needed(101, "file_format", STRING),
        needed(102, "partition", record("r102", NULL, 0)),
        needed(103, "record_count", LONG),
        needed(104, "file_size_in_bytes", LONG),
        optional(108, "column_sizes", map_to(117, LONG)),
        optional(109, "value_counts", map_to(119, LONG)),
        optional(110, "null_value_counts", map_to(121, LONG)),
        optional(137, "nan_value_counts", map_to(138, LONG)),
        optional(125, "lower_bounds", map_to(126, BYTES)),
        optional(128, "upper_bounds", map_to(129, BYTES)),
        optional(131, "key_metadata", BYTES),
        optional(132, "split_offsets", list_of(133, LONG)),
        optional(135, "equality_ids", list_of(136, INT)),
        optional(140, "sort_order_id", INT),
    };
    json_t *entry[] = {
        needed(0, "status", INT),
        optional(1, "snapshot_id", LONG),
        optional(3, "sequence_number", LONG),
        optional(4, "file_sequence_number", LONG),
        needed(2, "data_file", record("r2", file, COUNT_OF(file))),
    };
    return record("manifest_entry", entry, COUNT_OF(entry));
}

json_t *ice_list_schema(void) {
    json_t *summary[] = {needed(509, "contains_null", BOOLEAN),
                         optional(518, "contains_nan", BOOLEAN),
                         optional(510, "lower_bound", BYTES), optional(511, "upper_bound", BYTES)};
    json_t *manifest[] = {
        needed(500, "manifest_path", STRING),
        needed(501, "manifest_length", LONG),
        needed(502, "partition_spec_id", INT),
        needed(517, "content", INT),
        needed(515, "sequence_number", LONG),
        needed(516, "min_sequence_number", LONG),
        needed(503, "added_snapshot_id", LONG),
        needed(504, "added_files_count", INT),
        needed(505, "existing_files_count", INT),
        needed(506, "deleted_files_count", INT),
        needed(512, "added_rows_count", LONG),
        needed(513, "existing_rows_count", LONG),
        needed(514, "deleted_rows_count", LONG),
        optional(507, "partitions", list_of(508, record("r508", summary, COUNT_OF(summary)))),
        optional(519, "key_metadata", BYTES),
    };
    return record("manifest_file", manifest, COUNT_OF(manifest));
}

static bool read_avro(const IceTable *table, const char *location, json_t **header,
                      AvroVisitor *visit, void *context, Error *err) {
    Buffer file = {0};
    bool read = storage_read(ice_storage(table, &table->sink->desk), location, 0, 0, &file, err) &&
                (avro_read(buffer_slice(&file), header, visit, context, err) ||
                 error_wrap(err, "reading %s", location));
    buffer_free(&file);
    return read;
}

static bool append(void *context, json_t *value, Error *err) {
    (void)err;
    return json_array_append(context, value) == 0;
}

bool ice_read_manifests(const IceTable *table, const json_t *snapshot, json_t **list, Error *err) {
    *list = json_array();
    return snapshot == NULL ||
           read_avro(table, field_text(snapshot, "manifest-list"), NULL, append, *list, err);
}

typedef struct {
    const json_t *manifest;
    AvroVisitor *visit;
    void *context;
} Heir;

static bool inherit(void *context, json_t *entry, Error *err) {
    static const char *const PAIRS[][2] = {{ENTRY_SNAPSHOT, MANIFEST_SNAPSHOT},
                                           {ENTRY_SEQUENCE, MANIFEST_SEQUENCE},
                                           {ENTRY_FILE_SEQUENCE, MANIFEST_SEQUENCE}};
    const Heir *heir = context;
    if (field_text(json_object_get(entry, ENTRY_FILE), FILE_PATH)[0] == '\0')
        return error_set(err, ERR_CONFIG, "it is no manifest");
    for (size_t i = 0; i < COUNT_OF(PAIRS); i++)
        if (json_object_get(entry, PAIRS[i][0]) == NULL)
            json_object_set_new(entry, PAIRS[i][0],
                                json_integer(field_int(heir->manifest, PAIRS[i][1])));
    return field_int(entry, ENTRY_STATUS) == STATUS_DELETED ||
           heir->visit(heir->context, entry, err);
}

bool ice_read_entries(const IceTable *table, const json_t *manifest, json_t **header,
                      AvroVisitor *visit, void *context, Error *err) {
    return read_avro(table, field_text(manifest, MANIFEST_PATH), header, inherit,
                     &(Heir){manifest, visit, context}, err);
}

bool ice_manifest_is_small(const json_t *manifest) {
    return field_int(manifest, MANIFEST_BYTES) < SMALL_BYTES;
}

static int64_t total(const json_t *manifests, Content content, const char *added,
                     const char *kept) {
    uint64_t count = 0;
    size_t i;
    json_t *manifest;
    json_array_foreach(manifests, i, manifest)
        if (field_int(manifest, MANIFEST_CONTENT) == content)
            count += field_count(manifest, added) + field_count(manifest, kept);
    return (int64_t)count;
}

int64_t ice_count_rows(const json_t *manifests, Content content) {
    return total(manifests, content, MANIFEST_ADDED_ROWS, MANIFEST_KEPT_ROWS);
}

int64_t ice_count_files(const json_t *manifests, Content content) {
    return total(manifests, content, MANIFEST_ADDED_FILES, MANIFEST_KEPT_FILES);
}

static void start_record(ManifestWriter *writer) {
    if (writer->record == NULL)
        writer->record =
            json_pack("{si sI sI sI sI s[]}", MANIFEST_CONTENT, writer->content, MANIFEST_SNAPSHOT,
                      (json_int_t)writer->snapshot, MANIFEST_SEQUENCE, (json_int_t)writer->sequence,
                      MANIFEST_LOWEST_SEQUENCE, (json_int_t)writer->sequence, MANIFEST_SPEC,
                      (json_int_t)field_int(writer->table->metadata, "default-spec-id"), "507");
}

static void increase(json_t *object, const char *name, uint64_t more) {
    uint64_t sum = field_count(object, name) + more;
    json_object_set_new(object, name, json_integer((json_int_t)sum));
}

bool ice_manifest_add(ManifestWriter *writer, json_t *entry, EntryStatus status, Error *err) {
    static const char *const COUNTS[][2] = {
        [STATUS_KEPT] = {MANIFEST_KEPT_FILES, MANIFEST_KEPT_ROWS},
        [STATUS_ADDED] = {MANIFEST_ADDED_FILES, MANIFEST_ADDED_ROWS},
        [STATUS_DELETED] = {"506", "514"}};
    start_record(writer);
    json_object_set_new(entry, ENTRY_STATUS, json_integer(status));
    if (status != STATUS_KEPT)
        json_object_set_new(entry, ENTRY_SNAPSHOT, json_integer(writer->snapshot));
    else if (field_int(entry, ENTRY_SEQUENCE) < field_int(writer->record, MANIFEST_LOWEST_SEQUENCE))
        json_object_set(writer->record, MANIFEST_LOWEST_SEQUENCE,
                        json_object_get(entry, ENTRY_SEQUENCE));
    increase(writer->record, COUNTS[status][0], 1);
    increase(writer->record, COUNTS[status][1],
             field_count(json_object_get(entry, ENTRY_FILE), FILE_ROWS));
    avro_add(&writer->entries, writer->table->sink->entry_schema, entry);
    writer->entry_count++;
    return writer->entries.size_bytes < TARGET_BYTES || ice_manifest_write(writer, err);
}

bool ice_manifest_add_file(ManifestWriter *writer, json_t *file, Error *err) {
    json_t *entry = json_pack("{sO}", ENTRY_FILE, file);
    bool added = ice_manifest_add(writer, entry, STATUS_ADDED, err);
    json_decref(entry);
    return added;
}

bool ice_manifest_write(ManifestWriter *writer, Error *err) {
    const IceTable *table = writer->table;
    Arena arena = {0};
    Buffer file = {0};
    start_record(writer);
    json_t *schema = json_deep_copy(table->schema);
    json_object_set_new(schema, "schema-id", json_integer(writer->schema_id));
    json_t *header = json_pack(
        "{ss so ss so ss ss}", "schema", json_finish(&arena, schema), "schema-id",
        json_sprintf("%d", (int)writer->schema_id), "partition-spec", "[]", "partition-spec-id",
        json_sprintf("%d", (int)field_int(writer->record, MANIFEST_SPEC)), "format-version", "2",
        "content", writer->content == CONTENT_DATA ? "data" : "deletes");
    const char *location = arena_printf(&arena, "%s/metadata/%s-m%u.avro", table->location,
                                        ice_new_name(&arena, table), writer->generation);
    avro_add_file(&file, table->sink->entry_schema, header, buffer_slice(&writer->entries),
                  writer->entry_count);
    bool written =
        storage_put(ice_storage(table, writer->desk), location, buffer_slice(&file), err);
    json_object_set_new(writer->record, MANIFEST_PATH, json_string_nocheck(location));
    json_object_set_new(writer->record, MANIFEST_BYTES, json_integer((json_int_t)file.size_bytes));
    json_array_append_new(writer->list, writer->record);
    writer->record = NULL;
    writer->entry_count = 0;
    buffer_free(&writer->entries);
    json_decref(header);
    buffer_free(&file);
    arena_free(&arena);
    return written;
}

bool ice_manifest_end(ManifestWriter *writer, bool succeeded, Error *err) {
    if (succeeded && writer->entry_count > 0)
        return ice_manifest_write(writer, err);
    json_decref(writer->record);
    buffer_free(&writer->entries);
    return succeeded;
}
