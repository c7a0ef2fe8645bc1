/* Makes a snapshot, and commits it. */
#include <inttypes.h>
#include <sodium.h>

#include "base/clock.h"
#include "base/fault.h"
#include "sink/iceberg/iceberg.h"

enum { MAX_TRIES = 10, PAUSE_MS = 20 };

typedef struct {
    IceTable *table;
    const Revision *revision;
    json_t *manifests;
    ManifestWriter writers[CONTENT_POSITIONS + 1];
    size_t removed_count;
} Draft;

static ManifestWriter *writer_for(Draft *draft, const json_t *file) {
    return &draft->writers[field_int(file, FILE_CONTENT) != CONTENT_DATA];
}

static bool is_removed(const Draft *draft, const json_t *entry) {
    return json_object_get(draft->revision->removed,
                           field_text(json_object_get(entry, ENTRY_FILE), FILE_PATH)) != NULL;
}

static bool count_removed(void *context, json_t *entry, Error *err) {
    (void)err;
    Draft *draft = context;
    draft->removed_count += is_removed(draft, entry);
    return true;
}

static bool carry_over(void *context, json_t *entry, Error *err) {
    Draft *draft = context;
    return ice_manifest_add(writer_for(draft, json_object_get(entry, ENTRY_FILE)), entry,
                            is_removed(draft, entry) ? STATUS_DELETED : STATUS_KEPT, err);
}

static bool add_staged(void *context, json_t *entry, Error *err) {
    json_t *file = json_object_get(entry, ENTRY_FILE);
    return ice_manifest_add_file(writer_for(context, file), file, err);
}

static bool take_manifest(Draft *draft, json_t *manifest, Error *err) {
    bool is_merged = draft->revision->merges && ice_manifest_is_small(manifest);
    draft->removed_count = 0;
    if (!is_merged && json_object_size(draft->revision->removed) > 0 &&
        !ice_read_entries(draft->table, manifest, NULL, count_removed, draft, err))
        return false;
    /* One of format 1 may lack the counts. */
    if (is_merged || draft->removed_count > 0 || !json_object_get(manifest, MANIFEST_ADDED_FILES))
        return ice_read_entries(draft->table, manifest, NULL, carry_over, draft, err);
    if (field_int(manifest, MANIFEST_ADDED_FILES) > 0 ||
        field_int(manifest, MANIFEST_KEPT_FILES) > 0)
        json_array_append(draft->manifests, manifest);
    return true;
}

static bool write_manifests(Draft *draft, Error *err) {
    const Revision *revision = draft->revision;
    IceTable *table = draft->table;
    json_t *former, *each;
    size_t i;
    bool going = ice_read_manifests(table, revision->drops_all ? NULL : ice_current_snapshot(table),
                                    &former, err);
    json_array_foreach(former, i, each)
        going = going && take_manifest(draft, each, err);
    json_array_foreach(revision->staged, i, each)
        going = going && ice_read_entries(table, each, NULL, add_staged, draft, err);
    json_array_foreach(revision->added, i, each)
        going = going && ice_manifest_add_file(writer_for(draft, each), each, err);
    for (i = 0; i < COUNT_OF(draft->writers); i++)
        going = ice_manifest_end(&draft->writers[i], going, err);
    json_decref(former);
    return going;
}

static json_t *number_text(int64_t number) {
    return json_sprintf("%" PRId64, number);
}

/* Some readers answer count(*) from the totals, so they are given only if they tell that. */
static json_t *summarise(const Draft *draft) {
    const json_t *manifests = draft->manifests,
                 *parent = json_object_get(ice_current_snapshot(draft->table), "summary");
    json_t *summary = json_pack(
        "{ss ss so so so so}", "operation", draft->revision->operation, "engine-name", "tailrace",
        "tailrace.position", json_sprintf("%" PRIu64, draft->revision->mark.position),
        "total-records", number_text(ice_count_rows(manifests, CONTENT_DATA)), "total-data-files",
        number_text(ice_count_files(manifests, CONTENT_DATA)), "total-delete-files",
        number_text(ice_count_files(manifests, CONTENT_POSITIONS)));
    if (draft->revision->drops_all || parent == NULL ||
        strcmp(field_text(parent, "total-equality-deletes"), "0") == 0)
        json_object_update_new(summary,
                               json_pack("{so ss}", "total-position-deletes",
                                         number_text(ice_count_rows(manifests, CONTENT_POSITIONS)),
                                         "total-equality-deletes", "0"));
    return summary;
}

static bool write_list(const Draft *draft, json_t *snapshot, Error *err) {
    static const char *const NUMBERS[] = {"snapshot-id", "parent-snapshot-id", "sequence-number"};
    IceTable *table = draft->table;
    IceSink *sink = table->sink;
    const char *location =
        arena_printf(&sink->scratch, "%s/metadata/snap-%" PRId64 "-1-%s.avro", table->location,
                     draft->revision->snapshot, ice_new_name(&sink->scratch, table));
    json_t *header = json_pack("{ss}", "format-version", "2"), *manifest;
    Buffer values = {0}, file = {0};
    size_t i;
    for (i = 0; i < COUNT_OF(NUMBERS); i++)
        if (json_object_get(snapshot, NUMBERS[i]) != NULL)
            json_object_set_new(header, NUMBERS[i], number_text(field_int(snapshot, NUMBERS[i])));
    json_array_foreach(draft->manifests, i, manifest)
        avro_add(&values, sink->list_schema, manifest);
    avro_add_file(&file, sink->list_schema, header, buffer_slice(&values),
                  json_array_size(draft->manifests));
    bool written = storage_put(ice_storage(table, &sink->desk), location, buffer_slice(&file), err);
    json_object_set_new(snapshot, "manifest-list", json_string_nocheck(location));
    json_object_set_new(snapshot, "summary", summarise(draft));
    buffer_free(&file);
    buffer_free(&values);
    json_decref(header);
    return written;
}

bool ice_update(IceTable *table, json_t *updates, Error *err) {
    Catalog *catalog = &table->sink->catalog;
    bool updated = catalog->kind->commit(catalog, table->name, table->loaded, updates, err);
    json_decref(updates);
    return updated;
}

/* It must not pass for a conflict, or what has been committed would be committed again. */
bool ice_confirm(IceTable *table, Error *err) {
    if (ice_refresh(table, err))
        return true;
    err->code = err->code == ERR_OUTDATED ? ERR_TRANSIENT : err->code;
    return false;
}

/* It names the branch's retention again, which it would otherwise clear. */
static json_t *move_main(const IceTable *table, int64_t snapshot) {
    json_t *update = json_pack("{ss ss ss sI}", "action", "set-snapshot-ref", "ref-name", "main",
                               "type", "branch", "snapshot-id", (json_int_t)snapshot);
    json_object_update_missing(update,
                               json_object_get(json_object_get(table->metadata, "refs"), "main"));
    return update;
}

bool ice_revise(IceTable *table, Revision *revision, Error *err) {
    IceSink *sink = table->sink;
    json_t *updates = json_array();
    int64_t schema_id = revision->brings_schema
                            ? ice_add_schema_updates(table, table->schema, updates)
                            : table->schema_id;
    int64_t now_ms = clock_wall_ms(), last_ms = field_int(table->metadata, "last-updated-ms");
    Mark *mark = &revision->mark;
    mark->token = sink->owner->token;
    mark->sequence = (int64_t)(field_count(table->metadata, "last-sequence-number") + 1);
    randombytes_buf(&revision->snapshot, sizeof revision->snapshot);
    revision->snapshot = (revision->snapshot & INT64_MAX) | 1;

    Draft draft = {table, revision, json_array()};
    for (Content content = 0; content < COUNT_OF(draft.writers); content++)
        draft.writers[content] = (ManifestWriter){table,
                                                  &sink->desk,
                                                  content,
                                                  revision->snapshot,
                                                  mark->sequence,
                                                  schema_id,
                                                  .list = draft.manifests};
    json_t *snapshot = json_pack(
        "{sI sO* sI sI sI}", "snapshot-id", (json_int_t)revision->snapshot, "parent-snapshot-id",
        json_object_get(ice_current_snapshot(table), "snapshot-id"), "sequence-number",
        (json_int_t)mark->sequence, "timestamp-ms",
        (json_int_t)(now_ms > last_ms ? now_ms : last_ms), "schema-id", (json_int_t)schema_id);
    bool going = write_manifests(&draft, err) && write_list(&draft, snapshot, err);
    json_array_append_new(updates,
                          json_pack("{ss so}", "action", "add-snapshot", "snapshot", snapshot));
    json_array_append_new(updates, move_main(table, revision->snapshot));
    json_t *properties = ice_mark_to_json(sink, mark);
    if (revision->tells_others)
        ice_tell_others(table, properties);
    if (revision->drops_all)
        ice_drop_notice(table, updates);
    json_array_append_new(updates,
                          json_pack("{ss so}", "action", "set-properties", "updates", properties));
    json_decref(draft.manifests);
    fault_point("before_snapshot");
    going = going && ice_update(table, json_incref(updates), err);
    json_decref(updates);
    if (!going)
        return false;
    fault_point("after_snapshot");
    table->mark = *mark;
    table->schema_id = schema_id;
    table->was_wound_back = false;
    return ice_confirm(table, err);
}

bool ice_persist(IceTable *table, bool (*attempt)(IceTable *table, void *context, Error *err),
                 void *context, Error *err) {
    for (int tries = 1; ice_refresh(table, err); tries++) {
        if (attempt(table, context, err))
            return true;
        if (err->code == ERR_OUTDATED && tries == MAX_TRIES)
            err->code = ERR_TRANSIENT;
        if (err->code != ERR_OUTDATED)
            break;
        event_wait(table->sink->owner->stop, NULL,
                   (int)randombytes_uniform(PAUSE_MS * (unsigned)tries));
    }
    return false;
}
