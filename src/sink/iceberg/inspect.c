/* Whether tables that exist fit the source's, and still hold what we committed. */
#include <inttypes.h>

#include "base/text.h"
#include "sink/iceberg/iceberg.h"

enum { MAX_NAME_BYTES = 200 };

const char *ice_index_name(IceSink *sink) {
    return arena_printf(&sink->arena, "%s-%016" PRIx64, sink->owner->uid,
                        hash64(slice_of(sink->node->address.identity), 0));
}

static bool is_partitioned(const IceTable *table, int64_t spec_id) {
    return json_array_size(json_object_get(ice_find(table, "partition-specs", "spec-id", spec_id),
                                           "fields")) > 0;
}

/* Sets has_rows. */
static bool look_inside(IceTable *table, const char **why, Error *err) {
    json_t *manifests, *manifest;
    size_t i;
    bool read = ice_read_manifests(table, ice_current_snapshot(table), &manifests, err);
    /* With no file to read, this tries the key. */
    Names names;
    read = read &&
           (ice_current_snapshot(table) != NULL || ice_list_folder(table, "metadata", &names, err));
    bool has_partitions = is_partitioned(table, field_int(table->metadata, "default-spec-id"));
    json_array_foreach(manifests, i, manifest)
        has_partitions |= is_partitioned(table, field_int(manifest, MANIFEST_SPEC));
    bool are_foreign = !ice_is_ours(table) || table->mark.generation == 0 ||
                       table->target->state->fill != FILL_EMPTY;
    table->target->has_rows = are_foreign && ice_count_rows(manifests, CONTENT_DATA) > 0;
    *why = has_partitions ? "it is partitioned, which cannot be written here" : NULL;
    json_decref(manifests);
    return read;
}

/* Sets the schema that files are to have. *altered is the one that the table is to have at once. */
static const char *plan_schema(IceTable *table, json_t **altered) {
    Target *target = table->target;
    if (target->reshape == NULL)
        return ice_bind(table, json_incref(*altered = json_incref(ice_current_schema(table))));
    *altered = ice_schema_alter(table);
    json_t *rebuilt = ice_schema_rebuild(table, *altered);
    target->needs_rebuild = !ice_schema_equal(*altered, rebuilt);
    return ice_bind(table, rebuilt);
}

/* altered may be NULL. */
static bool examine(IceTable *table, json_t **altered, Findings *findings, Error *err) {
    Target *target = table->target;
    const char *why = NULL;
    json_t *schema = NULL;
    arena_reset(&table->sink->scratch);
    if (!ice_load(table, err))
        return false;
    target->exists = table->loaded != NULL;
    target->has_rows = target->needs_copy = target->needs_rebuild = false;
    target->was_joined = ice_own_notice(table) != NULL;
    target->is_claimed = ice_is_claimed(table);
    if (!target->exists)
        return true;
    if (field_int(table->metadata, "format-version") != 2 || ice_current_schema(table) == NULL)
        why = "it is not of format version 2";
    else if (!look_inside(table, &why, err))
        return error_wrap(err, "looking at %s", table->name);
    why = why ? why : plan_schema(table, &schema);
    if (altered != NULL)
        *altered = json_incref(schema);
    json_decref(schema);
    if (why == NULL)
        return true;
    findings_add(findings, FINDING_PROBLEM, "the destination's table %s does not fit %s: %s",
                 table->name, target->table->label, why);
    findings_hint(findings, "Alter or drop that table, or choose other names with --prefix.");
    return true;
}

static void warn_of_loss(const Table *table, Findings *findings) {
    for (const Column *column = table->columns; column < table->columns + table->column_count;
         column++) {
        if (!ice_may_not_fit(column))
            continue;
        findings_add(findings, FINDING_ADVICE, "%s.%s is a lossy type: Iceberg cannot hold %s",
                     table->label, column->name, column->kind == TYPE_DECIMAL ? "NaN" : "infinity");
        findings_hint(findings, "If there are such values, %s.",
                      column->is_key ? "their rows are refused"
                                     : "they are substituted, and status counts them");
    }
}

/* Before any table is made, only the address can tell where its files will go. */
static bool check_bucket(IceSink *sink, Error *err) {
    const IceAddress *address = &sink->address;
    Names names;
    S3Access access = catalog_access(&sink->catalog, NULL);
    if (address->folder != NULL || !text_after(address->warehouse, "s3://") ||
        access.access_key[0] == '\0')
        return true;
    storage_use(&sink->desk.storage, &access);
    const char *folder =
        arena_printf(&sink->scratch, "%s%s%s", address->warehouse,
                     text_matches(address->warehouse, "*/") ? "" : "/", address->space);
    return storage_list(&sink->desk.storage, &sink->scratch, folder, &names, err);
}

bool ice_inspect(Sink *base, Target *targets, size_t count, Findings *findings, Error *err) {
    IceSink *sink = (IceSink *)base;
    sink->tables = ARENA_NEW(&sink->arena, IceTable, count);
    sink->table_count = count;
    for (size_t i = 0; i < count; i++) {
        IceTable *table = &sink->tables[i];
        targets[i].name = sink_flat_name(&sink->arena, sink->node, targets[i].table);
        *table = (IceTable){sink, &targets[i], targets[i].name, .file = {table, &sink->desk},
                            .added = json_array()};
    }
    targets_check_names(targets, count, ice_own_names, strcmp, findings);
    for (IceTable *table = sink->tables; table < sink->tables + count; table++) {
        warn_of_loss(table->target->table, findings);
        if (strlen(table->name) > MAX_NAME_BYTES) {
            findings_add(findings, FINDING_PROBLEM, "the name %s is longer than %d bytes",
                         table->name, MAX_NAME_BYTES);
            findings_hint(findings,
                          "Choose a shorter --prefix, or leave the table out with --exclude.");
        } else if (!examine(table, NULL, findings, err)) {
            return false;
        }
    }
    return sink->owner->has_run || check_bucket(sink, err);
}

bool ice_create(IceTable *table, Error *err) {
    IceSink *sink = table->sink;
    Findings findings = {.arena = &sink->arena};
    json_t *schema = ice_schema_new(table);
    json_t *properties =
        ice_mark_to_json(sink, &(Mark){sink->owner->token, table->target->state->id});
    json_object_update_new(
        properties, json_pack("{ss ss ss ss ss}", "write.parquet.compression-codec", "zstd",
                              "write.metadata.delete-after-commit.enabled", "true",
                              "write.metadata.previous-versions-max", "10", "write.delete.mode",
                              "merge-on-read", "write.update.mode", "merge-on-read"));
    bool created = sink->catalog.kind->create(&sink->catalog, table->name, schema, properties, err);
    json_decref(properties);
    json_decref(schema);
    if (!created || !examine(table, NULL, &findings, err) || !findings_pass(&findings, err))
        return false;
    return (table->target->exists && !table->target->has_rows && !table->target->is_claimed &&
            !table->target->needs_rebuild) ||
           error_set(err, ERR_OUTDATED, "another writer has made or dropped the table");
}

static bool set_schema(IceTable *table, void *context, Error *err) {
    json_t *updates = json_array();
    int64_t id = ice_add_schema_updates(table, context, updates);
    if (!ice_update(table, updates, err))
        return false;
    table->schema_id = id;
    return ice_confirm(table, err);
}

static bool follow_reshape(IceTable *table, json_t *altered, Error *err) {
    Target *target = table->target;
    if (target->reshape->former != NULL && !ice_is_ours(table))
        return target_name_is_taken(target, err);
    if (target->needs_rebuild && target_is_shared(target))
        return target_cannot_be_rebuilt(target, err);
    return ice_schema_equal(altered, ice_current_schema(table)) ||
           ice_persist(table, set_schema, altered, err) ||
           error_wrap(err, "altering %s", table->name);
}

static bool check_continuity(IceTable *table, Error *err) {
    Target *target = table->target;
    int64_t is_behind;
    bool is_unreadable = false;
    if (!index_get(&table->sink->index,
                   "SELECT position > ?3 FROM tables WHERE id = ?1 AND generation = ?2",
                   PARAMS(ice_id_of(table), param_int(table->mark.generation),
                          param_int((int64_t)table->mark.position)),
                   &is_behind, err))
        return false;
    if (target->published_generation != target->state->generation)
        target->why_copied = "its table in the destination is not the one that was copied";
    else if (table->was_wound_back || is_behind)
        target->why_copied = "its table in the destination has lost commits, or was rolled back";
    else if (!target->needs_rebuild &&
             !(ice_sync(table, false, err) && ice_has_equality_deletes(table, &is_unreadable, err)))
        return false;
    if (is_unreadable && !target_is_shared(target))
        target->why_copied = "another writer has added equality deletes to its table";
    target->needs_copy |= target->why_copied != NULL;
    return true;
}

/* What inspect saw may be older than a predecessor's last commit. */
static bool attach_table(IceTable *table, Error *err) {
    Catalog *catalog = &table->sink->catalog;
    Target *target = table->target;
    Findings findings = {.arena = &table->sink->arena};
    json_t *altered = NULL, *staged = NULL;
    bool going = !target->exists ||
                 (examine(table, &altered, &findings, err) && findings_pass(&findings, err));
    if (!target->exists && target->reshape != NULL && target->reshape->former != NULL)
        target->why_copied = "it was renamed, and its table keeps the former name";
    if (going && target->exists) {
        target->published_generation = ice_is_ours(table) ? table->mark.generation : 0;
        going = ice_check_token(table, err) &&
                (catalog->kind->settle == NULL ||
                 catalog->kind->settle(catalog, table->name, table->loaded, err)) &&
                (target->reshape == NULL || follow_reshape(table, altered, err)) &&
                (target->state->phase != PHASE_LIVE || check_continuity(table, err)) &&
                (target->state->phase != PHASE_COPYING || ice_find_staged(table, &staged, err));
    }
    /* A wrong key for S3 may show only now, which is before the source has a slot. */
    if (going && !target->exists && target->state->generation == 0)
        going = ice_create(table, err) || error_wrap(err, "creating %s", table->name);
    target->copy_survives = staged != NULL;
    json_decref(staged);
    json_decref(altered);
    return going;
}

bool ice_attach(Sink *base, Position *position, Error *err) {
    IceSink *sink = (IceSink *)base;
    *position = 0;
    bool going = index_open(&sink->index, ice_index_name(sink), sink->owner->stop, err);
    for (size_t i = 0; going && i < sink->table_count; i++)
        going = attach_table(&sink->tables[i], err);
    return going;
}

/* No SQL is sent, so this is what Spark would say. */
bool ice_rehearse(Sink *base, Error *err) {
    (void)err;
    IceSink *sink = (IceSink *)base;
    for (IceTable *table = sink->tables; table < sink->tables + sink->table_count; table++) {
        bool exists = table->target->exists;
        if (exists && ice_schema_equal(table->schema, ice_current_schema(table)))
            continue;
        json_t *schema = exists ? json_incref(table->schema) : ice_schema_new(table), *field;
        Buffer columns = {0};
        size_t i;
        json_array_foreach(json_object_get(schema, "fields"), i, field)
            buffer_item(&columns, ", ", "%s %s%s",
                        sql_name(&sink->scratch, field_text(field, "name")),
                        field_text(field, "type"), field_is(field, "required") ? " NOT NULL" : "");
        buffer_printf(sink->owner->script, "%s TABLE %s %s(%s)%s;\n", exists ? "ALTER" : "CREATE",
                      sql_name(&sink->scratch, table->name), exists ? "REPLACE COLUMNS " : "",
                      buffer_finish(&columns, &sink->scratch), exists ? "" : " USING iceberg");
        json_decref(schema);
    }
    return true;
}
