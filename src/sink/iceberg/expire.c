/* Drops old snapshots, and then the files that no snapshot has. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/fault.h"
#include "base/text.h"
#include "sink/iceberg/iceberg.h"

/* A reader has this long to finish with a snapshot that is no longer current. */
enum { KEPT_SNAPSHOTS = 60, KEPT_MS = 3600000, EXPIRED_AT_ONCE = 20, KEPT_VERSIONS = 100 };

static const char *property(const IceTable *table, const char *name) {
    return field_text(json_object_get(table->metadata, "properties"), name);
}

static int64_t setting(const IceTable *table, const json_t *ref, const char *name,
                       int64_t fallback) {
    int64_t value = field_int(ref, name);
    const char *text =
        property(table, arena_printf(&table->sink->scratch, "history.expire.%s", name));
    return value > 0 || text_to_int(slice_of(text), &value) ? value : fallback;
}

static const char *id_text(Arena *arena, const json_t *snapshot) {
    return arena_printf(arena, "%" PRId64, field_int(snapshot, "snapshot-id"));
}

/* Gives the sequence number of the oldest. */
static int64_t keep_history(const IceTable *table, const json_t *ref, const json_t *snapshot,
                            json_t *kept) {
    bool is_tag = text_equal(field_text(ref, "type"), "tag");
    int64_t fewest = setting(table, ref, "min-snapshots-to-keep", 1),
            age_ms = setting(table, ref, "max-snapshot-age-ms", -1);
    int64_t now_ms = clock_wall_ms(), replaced_ms = now_ms, oldest = 0;
    for (int64_t count = 0; snapshot != NULL; snapshot = ice_parent_of(table, snapshot), count++) {
        bool is_wanted = age_ms >= 0 ? field_int(snapshot, "timestamp-ms") > now_ms - age_ms
                                     : count < KEPT_SNAPSHOTS && replaced_ms > now_ms - KEPT_MS;
        if (count > 0 && (is_tag || (count >= fewest && !is_wanted)))
            break;
        json_object_set_new(kept, id_text(&table->sink->scratch, snapshot), json_true());
        replaced_ms = field_int(snapshot, "timestamp-ms");
        oldest = field_int(snapshot, "sequence-number");
    }
    return oldest;
}

static json_t *choose_expired(const IceTable *table) {
    json_t *refs = json_object_get(table->metadata, "refs"), *kept = json_object(),
           *expired = json_array(), *each;
    const char *name;
    size_t i;
    int64_t oldest =
        keep_history(table, json_object_get(refs, "main"), ice_current_snapshot(table), kept);
    json_object_foreach(refs, name, each)
        if (!text_equal(name, "main"))
            keep_history(
                table, each,
                ice_find(table, "snapshots", "snapshot-id", field_int(each, "snapshot-id")), kept);
    json_array_foreach(json_object_get(table->metadata, "snapshots"), i, each)
        if (field_int(each, "sequence-number") < oldest &&
            !json_object_get(kept, id_text(&table->sink->scratch, each)))
            json_array_append(expired, each);
    json_decref(kept);
    return expired;
}

bool ice_expire(IceTable *table, bool is_urgent, Error *err) {
    json_t *expired =
        text_equal(property(table, "gc.enabled"), "false") ? json_array() : choose_expired(table);
    json_t *ids = json_array(), *each;
    size_t i;
    json_array_foreach(expired, i, each)
        json_array_append(ids, json_object_get(each, "snapshot-id"));
    bool going = true;
    if (is_urgent || json_array_size(ids) >= EXPIRED_AT_ONCE)
        going =
            (json_array_size(ids) == 0 ||
             (ice_update(table,
                         json_pack("[{ss sO}]", "action", "remove-snapshots", "snapshot-ids", ids),
                         err) &&
              ice_refresh(table, err))) &&
            ice_sweep(table, expired, table->sink->owner->token, err);
    json_decref(ids);
    json_decref(expired);
    return going;
}

typedef struct {
    const IceTable *table;
    json_t *manifests; /* that have been read, by location */
    json_t *names;     /* of the files that have been met; a location has many spellings */
    bool is_expired;   /* so what is met from now on is to go */
    Arena arena;
    Names doomed;
} Sweep;

static const char *name_of(const char *location) {
    return strrchr(location, '/') ? strrchr(location, '/') + 1 : location;
}

/* A file outside the table's folder may belong to something else too. */
static void meet(Sweep *sweep, const char *location) {
    if (json_object_get(sweep->names, name_of(location)) != NULL)
        return;
    json_object_set_new_nocheck(sweep->names, name_of(location), json_true());
    const char *rest = text_after(storage_path(location), storage_path(sweep->table->location));
    if (sweep->is_expired && rest != NULL && rest[0] == '/' && strstr(rest, "/../") == NULL)
        ARENA_PUSH(&sweep->arena, sweep->doomed.items, sweep->doomed.count,
                   arena_strdup(&sweep->arena, location));
}

static bool meet_entry(void *context, json_t *entry, Error *err) {
    (void)err;
    meet(context, field_text(json_object_get(entry, ENTRY_FILE), FILE_PATH));
    return true;
}

static bool walk(Sweep *sweep, const json_t *snapshots, Error *err) {
    bool going = true;
    for (size_t i = 0; going && i < json_array_size(snapshots); i++) {
        json_t *manifests, *manifest;
        size_t j;
        meet(sweep, field_text(json_array_get(snapshots, i), "manifest-list"));
        going = ice_read_manifests(sweep->table, json_array_get(snapshots, i), &manifests, err);
        json_array_foreach(manifests, j, manifest) {
            const char *location = field_text(manifest, MANIFEST_PATH);
            if (!going || json_object_get(sweep->manifests, location) != NULL)
                continue;
            json_object_set_new_nocheck(sweep->manifests, location, json_true());
            meet(sweep, location);
            going = ice_read_entries(sweep->table, manifest, NULL, meet_entry, sweep, err);
        }
        json_decref(manifests);
    }
    return going;
}

static int compare_versions(const void *a, const void *b) {
    int64_t x = catalog_version_of(*(const char *const *)a),
            y = catalog_version_of(*(const char *const *)b);
    return (x > y) - (x < y);
}

/* Not every catalog removes old metadata when the table asks for that. */
static int64_t oldest_version_to_keep(const IceTable *table) {
    int64_t count;
    if (!text_to_int(slice_of(property(table, "write.metadata.previous-versions-max")), &count) ||
        count < 1)
        count = KEPT_VERSIONS;
    return text_equal(property(table, "write.metadata.delete-after-commit.enabled"), "true")
               ? catalog_version_of(name_of(field_text(table->loaded, "metadata-location"))) - count
               : 0;
}

/* Another table may share the folder. */
static bool is_metadata_of(const IceTable *table, const char *location, bool *is_own, Error *err) {
    Buffer text = {0};
    bool read = storage_read(ice_storage(table, &table->sink->desk), location, 0, 0, &text, err);
    *is_own = read && strstr(buffer_text(&text), table->uuid) != NULL;
    buffer_free(&text);
    return read || err->code == ERR_SCHEMA;
}

static bool search_folder(Sweep *sweep, const char *name, int64_t token, Error *err) {
    const IceTable *table = sweep->table;
    const char *folder = arena_printf(&sweep->arena, "%s/%s", table->location, name);
    int64_t oldest = oldest_version_to_keep(table);
    Names names;
    if (!ice_list_folder(table, name, &names, err))
        return false;
    if (names.count > 0)
        qsort(names.items, names.count, sizeof *names.items, compare_versions);
    for (size_t i = 0; i < names.count; i++) {
        int64_t version = catalog_version_of(names.items[i]);
        const char *location = arena_printf(&sweep->arena, "%s/%s", folder, names.items[i]);
        bool is_own = version < 0 && ice_is_own_name(table, names.items[i], token);
        if (version >= 0 && version < oldest && !is_metadata_of(table, location, &is_own, err))
            return false;
        if (is_own)
            meet(sweep, location);
    }
    return true;
}

bool ice_sweep(const IceTable *table, const json_t *expired, int64_t token, Error *err) {
    Sweep sweep = {table, json_object(), json_object()};
    bool going = walk(&sweep, json_object_get(table->metadata, "snapshots"), err);
    sweep.is_expired = true;
    going = going && walk(&sweep, expired, err) && search_folder(&sweep, "metadata", token, err) &&
            search_folder(&sweep, "data", token, err);
    for (size_t i = 0; going && i < sweep.doomed.count; i++) {
        going = storage_remove(ice_storage(table, &table->sink->desk), sweep.doomed.items[i], err);
        fault_point("mid_sweep");
    }
    json_decref(sweep.manifests);
    json_decref(sweep.names);
    arena_free(&sweep.arena);
    return going;
}
