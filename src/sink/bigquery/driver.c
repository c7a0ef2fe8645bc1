/* Opening, and copies. A copy goes into the log under a new generation, which the view does not
 * show yet. A barrier then hides the older ones, and the view is moved on. */
#include <inttypes.h>

#include "base/fault.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "sink/bigquery/bigquery.h"

enum { LOADER_WIDTH = 4, COMMIT_INTERVAL_MS = 1000 };

struct Loader {
    BqSink *sink;
    BqWriter writer;
    size_t place;
    bool is_split; /* the last batch is of a keyless table, and is in more than one request */
};

static void close_sink(Sink *base) {
    BqSink *sink = (BqSink *)base;
    for (BqTable *table = sink->tables; table != NULL && table < sink->tables + sink->table_count;
         table++) {
        json_decref(table->log);
        json_decref(table->view);
        json_decref(table->record);
    }
    json_decref(sink->dataset);
    bq_writer_close(&sink->writer);
    bq_service_close(&sink->service);
    arena_free(&sink->arena);
    free(sink);
}

static bool find_dataset(BqSink *sink, Error *err) {
    const BqAddress *address = &sink->service.address;
    sink->dataset = bq_call(bq_client(sink), &(BqCall){"GET"}, err);
    if (sink->dataset == NULL && bq_client(sink)->status == BQ_NOT_FOUND && err->hint[0] == '\0')
        error_hint(err,
                   "Check the project and dataset in the address, or run: bq mk --dataset %s:%s",
                   address->project, address->dataset);
    return sink->dataset != NULL;
}

static Sink *open_sink(const Node *node, const Owner *owner, Error *err) {
    BqSink *sink = memory_zeroed(sizeof *sink);
    sink->base.driver = sink_driver_of(node);
    sink->node = node;
    sink->owner = owner;
    sink->owner_label = arena_printf(&sink->arena, "%016" PRIx64, hash64(slice_of(owner->uid), 0));
    sink->service.is_in_doubt = owner->attempt > 0;
    bq_writer_init(&sink->writer, &sink->service, BQ_MAX_CLIENTS);
    if (bq_service_open(&sink->service, &sink->arena, node->address.secret, owner->stop, err) &&
        find_dataset(sink, err))
        return &sink->base;
    close_sink(&sink->base);
    return NULL;
}

static bool goes_on(const BqTable *table) {
    const Target *target = table->target;
    return target->state->phase == PHASE_LIVE && target->exists && !target->needs_rebuild;
}

static void count_unfit_defaults(const BqTable *table) {
    const Reshape *reshape = table->target->reshape;
    Arena arena = {0};
    for (size_t i = 0; reshape != NULL && i < table->table->column_count; i++) {
        Value value;
        BqFit fit;
        bq_fill_of(&arena, &table->table->columns[i], &table->columns[i], &value, &fit);
        if (fit != BQ_FITS && reshape->former_names[i] == NULL)
            target_count_substitution(table->target, table->table->columns[i].name,
                                      "its default is outside what BigQuery holds");
    }
    arena_free(&arena);
}

/* One that is to be copied keeps its view as it is until then. */
static bool alter_table(void *context, BqClient *client, size_t index, Error *err) {
    BqSink *sink = context;
    BqTable *table = &sink->tables[index];
    if (!goes_on(table))
        return true;
    count_unfit_defaults(table);
    if (!bq_put_log(sink, client, table, NULL, err))
        return false;
    fault_point("after_alter");
    return bq_view_is_anothers(table) || bq_put_view(sink, client, table, err);
}

/* Only a job can rename a table, so it is copied to one of the new name. */
static bool follow_rename(BqSink *sink, BqTable *table, Error *err) {
    Target *target = table->target;
    if (target->reshape == NULL || target->reshape->former == NULL ||
        text_equal(bq_table_name(sink, target->reshape->former), table->name))
        return true;
    if (table->log != NULL && !text_equal(bq_label(table->log, BQ_LABEL_OWNER), sink->owner_label))
        return target_name_is_taken(target, err);
    target->exists = true; /* or it would be said to have gone */
    return true;
}

/* Once a log and its view have been dropped, two pipelines can come to the same generation. */
static bool check_generation(const BqSink *sink, const BqTable *table, Error *err) {
    const TableState *state = table->target->state;
    if (state->phase == PHASE_PENDING || !bq_log_is_anothers(sink, table) ||
        bq_labelled_generation(table) != state->generation)
        return true;
    error_set(err, ERR_CONFIG,
              "%s has been made anew by another pipeline, and lacks this one's rows", table->name);
    return error_hint(err, "Delete this pipeline, and start it again with --on-full-load append.");
}

static bool attach(Sink *base, Position *position, Error *err) {
    BqSink *sink = (BqSink *)base;
    *position = 0;
    for (BqTable *table = sink->tables; table < sink->tables + sink->table_count; table++) {
        if (table->is_reformed && target_is_shared(table->target) && !bq_view_is_anothers(table) &&
            table->target->state->phase == PHASE_COPYING)
            return target_cannot_be_rebuilt(table->target, err);
        if (!follow_rename(sink, table, err) || !check_generation(sink, table, err))
            return false;
    }
    return bq_crew_run(&sink->writer.sender.crew, sink->table_count, alter_table, sink, err);
}

/* After a copy that replaces them, no row is older than its columns. */
static void forget_fills(BqTable *table) {
    for (size_t i = 0; !target_is_shared(table->target) && i < table->table->column_count; i++) {
        table->columns[i].since = 0;
        table->columns[i].fill = NULL;
    }
}

static bool rehearse(Sink *base, Error *err) {
    BqSink *sink = (BqSink *)base;
    buffer_add_text(sink->owner->script,
                    "-- Calls to the API do the work of these; no job is run.\n");
    for (BqTable *table = sink->tables; table < sink->tables + sink->table_count; table++) {
        if (!goes_on(table))
            forget_fills(table);
        if (!bq_put_log(sink, bq_client(sink), table, NULL, err) ||
            (!(goes_on(table) && bq_view_is_anothers(table)) &&
             !bq_put_view(sink, bq_client(sink), table, err)))
            return false;
    }
    return true;
}

/* For some time after a table has been dropped or emptied, BigQuery may take rows for it and lose
 * them. So a barrier, which has nothing to hide here, is sent until one is seen to stay. */
static bool await_keeping(BqSink *sink, const BqTable *table, uint32_t generation, Error *err) {
    BqBackoff backoff = {BQ_LATE_PATIENCE_MS};
    for (bool is_empty = true;;) {
        if (!bq_write_barrier(sink, bq_client(sink), table, (BqScope){generation, generation},
                              err) ||
            !bq_is_empty(bq_client(sink), table, &is_empty, err))
            return false;
        if (!is_empty)
            return true;
        error_set(err, ERR_TRANSIENT, "%s was dropped or emptied, and does not keep rows yet",
                  table->name);
        if (!bq_back_off(bq_client(sink), &backoff, err))
            return false;
    }
}

/* The label is raised before a row is sent, so only a log without one has to be read. */
static bool copy_begin(Sink *base, Target *target, uint32_t *generation, Error *err) {
    BqSink *sink = (BqSink *)base;
    BqTable *table = &sink->tables[target->table->index];
    Version highest = 0;
    table->former_generation = *generation;
    if (table->is_reformed && target_is_shared(target))
        return target_cannot_be_rebuilt(target, err);
    if (bq_labelled_generation(table) == 0 && !bq_highest_listed(sink, table, &highest, err))
        return false;
    if (bq_labelled_generation(table) == 0 && bq_has_buffer(table->log))
        log_warning("%s has rows in BigQuery's streaming buffer, whose versions may not be listed "
                    "yet; if they outrank this copy's, its view will be wrong",
                    table->name);
    uint32_t held[] = {version_generation(highest), bq_present_scope(table).generation};
    for (size_t i = 0; i < COUNT_OF(held); i++)
        *generation = held[i] > *generation ? held[i] : *generation;
    if (*generation >= VERSION_MAX_GENERATION)
        return true;
    /* The tables that a first run has only just made need no such care. */
    bool was_used = table->record != NULL || table->former_generation > 0;
    return bq_put_log(sink, bq_client(sink), table, generation, err) &&
           (!table->is_empty || !was_used || await_keeping(sink, table, *generation, err));
}

static Loader *loader_open(Sink *base, Error *err) {
    (void)err;
    Loader *loader = memory_zeroed(sizeof *loader);
    loader->sink = (BqSink *)base;
    bq_writer_init(&loader->writer, &loader->sink->service, LOADER_WIDTH);
    return loader;
}

static void loader_close(Loader *loader) {
    bq_writer_close(&loader->writer);
    free(loader);
}

static bool loader_flush(Loader *loader, Error *err) {
    if (bq_sender_flush(&loader->writer.sender, err))
        return true;
    if (err->code != ERR_DATA || !loader->is_split)
        return false;
    err->code = ERR_CONFIG;
    return error_hint(err,
                      "Make the destination take the row. In a keyless table, it cannot be set "
                      "aside from so large a batch.");
}

/* When a row is refused, the rest of its batch comes again. In a keyless table those would be new
 * rows, so there a batch goes in one request, which is stored whole or not at all. */
static bool loader_write(Loader *loader, const Batch *batch, Error *err) {
    BqSender *sender = &loader->writer.sender;
    bool is_whole = sender->makes_few = batch->table->key_count == 0;
    size_t earlier_count = sender->count;
    if (is_whole)
        loader->place = SIZE_MAX;
    if (!bq_write_copied(loader->sink, &loader->writer, batch, is_whole, &loader->place, err))
        return false;
    loader->is_split = is_whole && earlier_count == 0 && sender->count > 1;
    return !bq_sender_is_full(sender) || loader_flush(loader, err);
}

/* A first copy's barrier hides nothing, but with it a live log is empty only if it was emptied. */
static bool publish_table(void *context, BqClient *client, size_t index, Error *err) {
    BqSink *sink = context;
    BqTable *table = &sink->tables[index];
    if (table->target->state->phase != PHASE_COPYING)
        return true;
    fault_point("before_barrier");
    if (!bq_write_barrier(sink, client, table, bq_own_scope(table), err))
        return false;
    fault_point("after_barrier");
    forget_fills(table);
    return bq_view_is_anothers(table) || bq_put_view(sink, client, table, err);
}

static bool copy_publish(Sink *base, const Refusals *refusals, Error *err) {
    (void)refusals;
    BqSink *sink = (BqSink *)base;
    return bq_commit(base, 0, err) &&
           bq_crew_run(&sink->writer.sender.crew, sink->table_count, publish_table, sink, err);
}

const SinkDriver sink_bigquery = {
    .base = {"bigquery_sink", ROLE_SINK, BQ_ADDRESS_FORM, sink_naming_options, bq_is_address,
             bq_resolve_address, .resolve_guest = bq_resolve_guest},
    .hashes_rows = true,
    .commit_interval_ms = COMMIT_INTERVAL_MS,
    .open = open_sink,
    .close = close_sink,
    .inspect = bq_inspect,
    .attach = attach,
    .rehearse = rehearse,
    .copy_begin = copy_begin,
    .loader_open = loader_open,
    .loader_write = loader_write,
    .loader_flush = loader_flush,
    .loader_close = loader_close,
    .copy_publish = copy_publish,
    .write = bq_write,
    .try_write = bq_try_write,
    .commit = bq_commit,
    .scan = bq_scan,
    .approximate = bq_approximate,
    .highest_version = bq_highest_version,
};
