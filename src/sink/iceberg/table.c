/* A table's metadata, and our mark in it. */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "sink/iceberg/iceberg.h"

enum { OWNER_CHARACTERS = 14, TOKEN_CHARACTERS = 9, UUID_CHARACTERS = 36 };

void ice_open_desk(Desk *desk, const IceSink *sink) {
    *desk = (Desk){{&sink->address, sink->owner->stop}, memory_check(ZSTD_createCCtx())};
}

void ice_close_desk(Desk *desk) {
    storage_close(&desk->storage);
    ZSTD_freeCCtx(desk->compressor);
}

Storage *ice_storage(const IceTable *table, Desk *desk) {
    storage_use(&desk->storage, desk->lent.access_key ? &desk->lent : &table->access);
    return &desk->storage;
}

bool ice_list_folder(const IceTable *table, const char *name, Names *names, Error *err) {
    IceSink *sink = table->sink;
    return storage_list(ice_storage(table, &sink->desk), &sink->scratch,
                        arena_printf(&sink->scratch, "%s/%s", table->location, name), names, err);
}

const char *ice_mark_name(Arena *arena, const IceSink *sink) {
    return arena_printf(arena, MARK_PREFIX "%s", sink->owner->uid);
}

json_t *ice_mark_to_json(IceSink *sink, const Mark *mark) {
    json_t *value = json_pack("{ss? sI sI sI sI sI}", "pipeline", sink->owner->pipeline, "token",
                              (json_int_t)mark->token, "table", (json_int_t)mark->table_id,
                              "generation", (json_int_t)mark->generation, "position",
                              (json_int_t)mark->position, "sequence", (json_int_t)mark->sequence);
    return json_pack("{ss}", ice_mark_name(&sink->scratch, sink),
                     json_finish(&sink->scratch, value));
}

json_t *ice_removal_of(const char *name) {
    return json_pack("{ss s[s]}", "action", "remove-properties", "removals", name);
}

Mark ice_read_mark(const IceTable *table, const char *name) {
    json_t *value =
        json_loads(field_text(json_object_get(table->metadata, "properties"), name), 0, NULL);
    Mark mark = {value ? field_int(value, "token") : -1, (uint32_t)field_int(value, "table"),
                 (uint32_t)field_int(value, "generation"), field_count(value, "position"),
                 field_int(value, "sequence")};
    json_decref(value);
    return mark;
}

static Mark read_mark(const IceTable *table) {
    return ice_read_mark(table, ice_mark_name(&table->sink->scratch, table->sink));
}

/* Whether its present state has lost our last commit. */
static bool is_wound_back(const IceTable *table) {
    const json_t *snapshot = ice_current_snapshot(table);
    if (snapshot == NULL)
        return table->mark.sequence > 0;
    while (snapshot != NULL && field_int(snapshot, "sequence-number") > table->mark.sequence)
        snapshot = ice_parent_of(table, snapshot);
    return snapshot != NULL && field_int(snapshot, "sequence-number") < table->mark.sequence;
}

static bool fetch(IceTable *table, Error *err) {
    Catalog *catalog = &table->sink->catalog;
    json_t *loaded;
    if (!catalog->kind->load(catalog, table->name, &loaded, err))
        return false;
    json_decref(table->loaded);
    table->loaded = loaded;
    table->metadata = json_object_get(loaded, "metadata");
    table->access = catalog_access(catalog, loaded);
    return true;
}

bool ice_load(IceTable *table, Error *err) {
    Arena *arena = &table->sink->arena;
    if (!fetch(table, err))
        return error_wrap(err, "loading %s", table->name);
    char *location = arena_strdup(arena, field_text(table->metadata, "location"));
    for (size_t size = strlen(location); size > 0 && location[size - 1] == '/'; size--)
        location[size - 1] = '\0';
    table->location = location;
    table->uuid = arena_strdup(arena, field_text(table->metadata, "table-uuid"));
    table->schema_id = field_int(table->metadata, "current-schema-id");
    table->mark = read_mark(table);
    table->was_wound_back = is_wound_back(table);
    return true;
}

bool ice_check_token(const IceTable *table, Error *err) {
    const Owner *owner = table->sink->owner;
    return read_mark(table).token <= owner->token || error_fenced(err, owner->pipeline);
}

bool ice_refresh(IceTable *table, Error *err) {
    int64_t spec_id = field_int(table->metadata, "default-spec-id");
    if (!fetch(table, err) || !ice_check_token(table, err) || !ice_check_unjoined(table, err))
        return false;
    Mark mark = read_mark(table), *ours = &table->mark;
    if (!text_equal(field_text(table->metadata, "table-uuid"), table->uuid) ||
        field_int(table->metadata, "current-schema-id") != table->schema_id ||
        field_int(table->metadata, "default-spec-id") != spec_id)
        return error_set(err, ERR_OUTDATED, "the table has been altered or dropped");
    return (mark.token == ours->token && mark.sequence == ours->sequence &&
            mark.position == ours->position && mark.generation == ours->generation &&
            (table->was_wound_back || !is_wound_back(table))) ||
           error_set(err, ERR_OUTDATED, "the table is not as our last commit left it");
}

void ice_close_table(IceTable *table) {
    ice_file_abandon(&table->file);
    json_decref(table->loaded);
    json_decref(table->schema);
    json_decref(table->added);
}

json_t *ice_find(const IceTable *table, const char *list, const char *id_name, int64_t id) {
    const json_t *items = json_object_get(table->metadata, list);
    for (size_t i = json_array_size(items); i-- > 0;)
        if (field_int(json_array_get(items, i), id_name) == id)
            return json_array_get(items, i);
    return NULL;
}

static json_t *snapshot_at(const IceTable *table, const json_t *holder, const char *name) {
    const json_t *id = json_object_get(holder, name);
    return json_is_integer(id) ? ice_find(table, "snapshots", "snapshot-id", json_integer_value(id))
                               : NULL;
}

json_t *ice_current_snapshot(const IceTable *table) {
    return snapshot_at(table, table->metadata, "current-snapshot-id");
}

/* Sequence numbers fall along the way, which ends a walk through metadata that has a loop. */
json_t *ice_parent_of(const IceTable *table, const json_t *snapshot) {
    json_t *parent = snapshot_at(table, snapshot, "parent-snapshot-id");
    return field_int(parent, "sequence-number") < field_int(snapshot, "sequence-number") ? parent
                                                                                         : NULL;
}

json_t *ice_current_schema(const IceTable *table) {
    return ice_find(table, "schemas", "schema-id", field_int(table->metadata, "current-schema-id"));
}

bool ice_is_ours(const IceTable *table) {
    return table->mark.token >= 0 && table->mark.table_id == table->target->state->id;
}

/* The start of a UUID. A table that was renamed may share its folder with the next of its name. */
static ShortText name_start(const IceTable *table, int64_t token) {
    uint64_t owner = hash64(slice_of(table->sink->owner->uid), hash64(slice_of(table->uuid), 0));
    uint32_t low = token < UINT32_MAX ? (uint32_t)token : UINT32_MAX;
    ShortText start;
    snprintf(start.text, sizeof start.text, "%08x-%04x-%04x-%04x-", (unsigned)(owner >> 32),
             (unsigned)(owner & 0xffff), low >> 16, low & 0xffff);
    return start;
}

const char *ice_new_name(Arena *arena, const IceTable *table) {
    static atomic_uint_fast64_t counter;
    uint_fast64_t unset = 0;
    atomic_compare_exchange_strong(&counter, &unset, (uint64_t)clock_wall_us() >> 4);
    return arena_printf(arena, "%s%012" PRIx64, name_start(table, table->sink->owner->token).text,
                        (uint64_t)atomic_fetch_add(&counter, 1) & 0xffffffffffff);
}

bool ice_is_own_name(const IceTable *table, const char *file_name, int64_t token) {
    ShortText start = name_start(table, token);
    const char *uuid = memmem(file_name, strlen(file_name), start.text, OWNER_CHARACTERS);
    return uuid != NULL && strlen(uuid) > UUID_CHARACTERS &&
           memcmp(uuid, start.text, OWNER_CHARACTERS + TOKEN_CHARACTERS) <= 0;
}
