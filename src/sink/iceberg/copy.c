/* A copy's files go into the table's folder, but into no snapshot until it is published. Each flush
 * lists them in a manifest that is named after the generation, so any daemon can resume it. The
 * first such manifest is empty: a cleaner of orphans takes the oldest, and so that one shows it. */
#include "base/memory.h"
#include "base/text.h"
#include "sink/iceberg/iceberg.h"

enum { MAX_GENERATION = 4900000 }; /* so that a version has 38 digits */

struct Loader {
    IceSink *sink;
    Desk desk;
    Arena arena;
    IceFile file;
    json_t *records; /* of files since the last flush */
    Catalog catalog; /* these two if keys are borrowed */
    json_t *loaded;
};

static bool is_staged(const IceTable *table, const char *name) {
    return ice_is_own_name(table, name, INT64_MAX) && text_matches(name, "*-m*.avro") &&
           !text_matches(name, "*-m0.avro");
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void sort_names(Names *names) {
    if (names->count > 0)
        qsort(names->items, names->count, sizeof *names->items, compare_names);
}

typedef struct {
    Names data;
    size_t entry_count;
} Stock;

static bool check_entry(void *context, json_t *entry, Error *err) {
    Stock *stock = context;
    const char *name = strrchr(field_text(json_object_get(entry, ENTRY_FILE), FILE_PATH), '/');
    stock->entry_count++;
    return (name++ != NULL && stock->data.count > 0 &&
            bsearch(&name, stock->data.items, stock->data.count, sizeof name, compare_names)) ||
           error_set(err, ERR_SCHEMA, "a file is missing");
}

static bool check_manifest(IceTable *table, const json_t *manifest, Stock *stock, Error *err) {
    json_t *header = NULL;
    stock->entry_count = 0;
    bool read = ice_read_entries(table, manifest, &header, check_entry, stock, err);
    json_t *schema = json_loads(field_text(header, "schema"), 0, NULL);
    read = read && (ice_schema_equal(schema, table->schema) ||
                    error_set(err, ERR_SCHEMA, "it has other columns"));
    json_decref(schema);
    json_decref(header);
    return read;
}

bool ice_find_staged(IceTable *table, json_t **manifests, Error *err) {
    const char *ending =
        arena_printf(&table->sink->scratch, "*-m%u.avro", table->target->state->generation);
    Stock stock;
    Names names;
    *manifests = NULL;
    if (!ice_list_folder(table, "metadata", &names, err) ||
        !ice_list_folder(table, "data", &stock.data, err))
        return false;
    sort_names(&names);
    sort_names(&stock.data);
    json_t *found = json_array();
    bool going = true, has_first = false;
    for (size_t i = 0; going && i < names.count; i++) {
        if (!is_staged(table, names.items[i]) || !text_matches(names.items[i], ending))
            continue;
        json_t *manifest =
            json_pack("{ss+}", MANIFEST_PATH, table->location,
                      arena_printf(&table->sink->scratch, "/metadata/%s", names.items[i]));
        going = check_manifest(table, manifest, &stock, err);
        has_first |= stock.entry_count == 0;
        if (stock.entry_count > 0)
            json_array_append(found, manifest);
        json_decref(manifest);
    }
    if (going && has_first)
        *manifests = json_incref(found);
    json_decref(found);
    return going || err->code == ERR_SCHEMA || err->code == ERR_CONFIG;
}

/* After it, no commit that an earlier owner has sent can land, so that one's files can go. */
static bool fence(IceTable *table, void *context, Error *err) {
    Revision revision = {"append", .mark = *(const Mark *)context};
    return ice_revise(table, &revision, err);
}

static bool has_leftovers(IceTable *table, bool *has_any, Error *err) {
    Names names;
    *has_any = false;
    if (!ice_list_folder(table, "metadata", &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++)
        *has_any |= is_staged(table, names.items[i]);
    return true;
}

static bool clear_stage(IceTable *table, Error *err) {
    bool is_ours = ice_is_ours(table), has_any;
    Mark mark = is_ours ? table->mark : (Mark){.table_id = table->target->state->id};
    return has_leftovers(table, &has_any, err) &&
           ((is_ours && !has_any) || (ice_persist(table, fence, &mark, err) &&
                                      ice_sweep(table, NULL, table->sink->owner->token, err)));
}

bool ice_copy_begin(Sink *base, Target *target, uint32_t *generation, Error *err) {
    IceSink *sink = (IceSink *)base;
    IceTable *table = &sink->tables[target->table->index];
    arena_reset(&sink->scratch);
    /* Only now is it known whether what has been appended is to stay. */
    if (target->needs_rebuild && target_is_shared(target))
        return target_cannot_be_rebuilt(target, err);
    if ((!target->exists && !ice_create(table, err)) || !clear_stage(table, err))
        return error_wrap(err, "preparing %s", table->name);
    *generation = table->mark.generation > *generation ? table->mark.generation : *generation;
    if (*generation >= MAX_GENERATION) {
        error_set(err, ERR_CONFIG, "%s has been copied more often than _zb_lsn can count",
                  table->name);
        return error_hint(err, "Delete the pipeline, and publish it again.");
    }
    ManifestWriter first = {table, &sink->desk, .schema_id = table->schema_id,
                            .generation = *generation + 1};
    return ice_manifest_write(&first, err);
}

Loader *ice_loader_open(Sink *base, Error *err) {
    Loader *loader = memory_zeroed(sizeof *loader);
    loader->sink = (IceSink *)base;
    loader->records = json_array();
    loader->file.desk = &loader->desk;
    ice_open_desk(&loader->desk, loader->sink);
    loader->catalog = (Catalog){&catalog_rest, &loader->sink->address, &loader->desk.storage};
    if (!ice_borrows_key(&loader->sink->address) || catalog_rest.open(&loader->catalog, err))
        return loader;
    ice_loader_close(loader);
    return NULL;
}

/* A copy may outlast a borrowed key. */
static bool end_file(Loader *loader, Error *err) {
    if (ice_borrows_key(&loader->sink->address)) {
        loader->desk.lent = (S3Access){0};
        json_decref(loader->loaded);
        if (!catalog_rest.load(&loader->catalog, loader->file.table->name, &loader->loaded, err))
            return false;
        loader->desk.lent = catalog_access(&loader->catalog, loader->loaded);
    }
    return ice_file_end(&loader->file, 0, loader->records, err);
}

bool ice_loader_write(Loader *loader, const Batch *batch, Error *err) {
    const IceTable *table = loader->file.table = &loader->sink->tables[batch->table->index];
    if (!ice_check_rows(table, batch, 0, err))
        return false;
    for (size_t done = 0; done < batch->row_count;) {
        arena_reset(&loader->arena);
        IceRow *rows = arena_alloc(&loader->arena, PQ_MAX_ROWS * sizeof(IceRow));
        size_t count = 0;
        for (; count < PQ_MAX_ROWS && done < batch->row_count; done++)
            rows[count++] =
                (IceRow){batch_new_image(batch, done), batch->versions[done], OP_SNAPSHOT};
        PqRows cells = ice_convert(&loader->arena, table, rows, count, false);
        if (!ice_file_write(&loader->file, &cells, err) ||
            (ice_file_is_full(&loader->file) && !end_file(loader, err)))
            return false;
    }
    return true;
}

bool ice_loader_flush(Loader *loader, Error *err) {
    const IceTable *table = loader->file.table;
    if (table == NULL)
        return true;
    ManifestWriter writer = {table, &loader->desk, .schema_id = table->schema_id,
                             .generation = table->target->state->generation};
    size_t i;
    json_t *record;
    bool going = end_file(loader, err);
    json_array_foreach(loader->records, i, record)
        going = going && ice_manifest_add_file(&writer, record, err);
    json_array_clear(loader->records);
    loader->file.table = going ? NULL : table;
    return ice_manifest_end(&writer, going, err);
}

void ice_loader_close(Loader *loader) {
    ice_file_abandon(&loader->file);
    ice_close_desk(&loader->desk);
    catalog_close(&loader->catalog);
    json_decref(loader->loaded);
    json_decref(loader->records);
    arena_free(&loader->arena);
    free(loader);
}

static bool drop_mark(IceTable *table, void *context, Error *err) {
    (void)context;
    const char *name = ice_mark_name(&table->sink->scratch, table->sink);
    json_t *updates = json_pack("[o]", ice_removal_of(name));
    ice_drop_notice(table, updates);
    return ice_update(table, updates, err);
}

/* A table that we may not load is none of ours. */
static bool release_table(IceTable *table, Error *err) {
    if (!ice_load(table, err))
        return err->code == ERR_CONFIG;
    if (table->mark.token < 0)
        return true;
    Mark mark = table->mark;
    table->schema = json_incref(ice_current_schema(table));
    return ice_persist(table, fence, &mark, err) && ice_sweep(table, NULL, INT64_MAX, err) &&
           ice_persist(table, drop_mark, NULL, err);
}

bool ice_release(Sink *base, Error *err) {
    IceSink *sink = (IceSink *)base;
    Names names;
    index_remove(ice_index_name(sink));
    bool going = sink->catalog.kind->list(&sink->catalog, &sink->arena, &names, err);
    for (size_t i = 0; going && i < names.count; i++) {
        IceTable table = {sink, .name = names.items[i]};
        arena_reset(&sink->scratch);
        going = release_table(&table, err);
        ice_close_table(&table);
    }
    return going;
}
