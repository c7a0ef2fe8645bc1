#include "engine/pool/intake.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/fault.h"
#include "base/memory.h"
#include "base/text.h"
#include "store/migrations.h"

enum {
    ENTRY_BYTES = 1 << 20,
    MOST_JOURNAL_BYTES = 1 << 30,
    CHECK_BYTES = 16 << 20,
    ROOM_POLL_MS = 200
};

struct Loader {
    Intake *intake;
    Tap tap;
    Arena arena;
    Buffer scratch;
};

static const char *pipeline_of(const Intake *intake) {
    return intake->tap.journal.pipeline;
}

static Sink *open_intake(const Node *node, const Owner *owner, Error *err) {
    Intake *intake = memory_zeroed(sizeof *intake);
    (void)err;
    *intake = (Intake){{sink_driver_of(node)},
                       (const PoolNode *)node,
                       owner,
                       tap_open((const PoolNode *)node, owner->stop)};
    intake->unchecked_bytes = CHECK_BYTES;
    return &intake->base;
}

static void close_intake(Sink *sink) {
    Intake *intake = (Intake *)sink;
    tap_close(&intake->tap);
    buffer_free(&intake->entry);
    buffer_free(&intake->bytes);
    arena_free(&intake->scratch);
    arena_free(&intake->arena);
    free(intake);
}

/* It tells the layout, so that a copy is not resumed in another. */
static const char *shelf_name(Intake *intake, const Input *input, uint32_t generation) {
    return arena_printf(&intake->arena, SHELF_PREFIX "%s_%" PRIu32 "_%" PRIu32 "_%08" PRIx32,
                        intake->owner->uid, input->record.table_id, generation,
                        (uint32_t)hash64(slice_of(input->text), 0));
}

static bool read_records(Intake *intake, Error *err) {
    PoolRecord *records;
    size_t count;
    if (!pools_list(intake->tap.db, &intake->arena, pipeline_of(intake), intake->node->own->id,
                    &records, &count, err))
        return false;
    for (Input *input = intake->inputs; input < intake->inputs + intake->input_count; input++) {
        Target *target = input->target;
        const PoolRecord *record = &input->record;
        input->record = (PoolRecord){target->state->id, intake->node->own->id, "", "", ""};
        for (size_t i = 0; i < count; i++)
            if (records[i].table_id == target->state->id)
                input->record = records[i];
        bool has_run = version_generation(record->high_water) == target->state->generation &&
                       record->staged[0] == '\0';
        target->exists = record->layout[0] != '\0';
        target->published_generation = record->generation;
        target->copy_survives =
            intake->is_of_events
                ? has_run
                : text_equal(record->staged, shelf_name(intake, input, target->state->generation));
        target->needs_copy = !intake->is_of_events && !text_equal(record->layout, input->text);
    }
    return true;
}

static bool inspect(Sink *sink, Target *targets, size_t count, Findings *findings, Error *err) {
    Intake *intake = (Intake *)sink;
    JournalState state;
    intake->inputs = ARENA_NEW(&intake->arena, Input, count);
    intake->input_count = count;
    for (size_t i = 0; i < count; i++) {
        Input *input = &intake->inputs[i];
        input->target = &targets[i];
        input->layout = targets[i].table->detail;
        input->text = layout_text(&intake->arena, input->layout);
        targets[i].name =
            arena_printf(&intake->arena, "the state of \"%s\"", intake->node->own->id);
        intake->is_of_events = input->layout->up.count == 0;
    }
    return tap_begin_reading(&intake->tap, -1, &state, err) &&
           store_end(intake->tap.store,
                     (!intake->is_of_events || events_open(intake, findings, err)) &&
                         read_records(intake, err),
                     err);
}

/* Events need no new copy for new columns. */
static bool follow_layouts(Intake *intake, Error *err) {
    for (Input *input = intake->inputs;
         intake->is_of_events && input < intake->inputs + intake->input_count; input++) {
        if (!input->target->exists || text_equal(input->record.layout, input->text))
            continue;
        input->record.layout = input->text;
        if (!pools_put(intake->tap.db, pipeline_of(intake), &input->record, err) ||
            !journal_revise(&intake->tap.journal, err))
            return false;
    }
    return true;
}

static bool attach(Sink *sink, Position *position, Error *err) {
    Intake *intake = (Intake *)sink;
    *position = 0;
    return tap_begin_writing(&intake->tap, err) &&
           store_end(intake->tap.store, read_records(intake, err) && follow_layouts(intake, err),
                     err);
}

static Shelf staged_shelf(const Input *input) {
    return layout_shelf(input->layout, input->record.staged);
}

static bool copy_begin(Sink *sink, Target *target, uint32_t *generation, Error *err) {
    Intake *intake = (Intake *)sink;
    Input *input = &intake->inputs[target->table->index];
    PoolRecord *record = &input->record;
    Db *db = intake->tap.db;
    const char *former = record->staged;
    *generation = record->generation > *generation ? record->generation : *generation;
    record->staged = shelf_name(intake, input, *generation + 1);
    Shelf shelf = staged_shelf(input);
    return tap_begin_writing(&intake->tap, err) &&
           store_end(intake->tap.store,
                     shelf_drop(db, former, err) && shelf_create(db, &shelf, err) &&
                         pools_put(db, pipeline_of(intake), record, err),
                     err);
}

static Loader *loader_open(Sink *sink, Error *err) {
    Intake *intake = (Intake *)sink;
    Loader *loader = memory_zeroed(sizeof *loader);
    (void)err;
    *loader = (Loader){intake, tap_open(intake->node, intake->owner->stop)};
    return loader;
}

static bool loader_write(Loader *loader, const Batch *batch, Error *err) {
    Input *input = &loader->intake->inputs[batch->table->index];
    Shelf shelf = staged_shelf(input);
    arena_reset(&loader->arena);
    const ShelfRow *rows =
        loader->intake->is_of_events
            ? events_to_shelve(&loader->arena, &loader->scratch, input, batch)
            : rows_to_shelve(&loader->arena, &loader->scratch, input->layout, batch);
    return tap_begin_writing(&loader->tap, err) &&
           store_end(loader->tap.store,
                     shelf_put(loader->tap.db, &loader->arena, &shelf, rows, batch->row_count,
                               false, err),
                     err);
}

static bool loader_flush(Loader *loader, Error *err) {
    (void)loader, (void)err;
    return true;
}

static bool loader_seal(Loader *loader, Target *target, Error *err) {
    Shelf shelf = staged_shelf(&loader->intake->inputs[target->table->index]);
    return shelf.link_count == 0 ||
           (tap_begin_writing(&loader->tap, err) &&
            store_end(loader->tap.store, shelf_index(loader->tap.db, &shelf, err), err));
}

static void loader_close(Loader *loader) {
    tap_close(&loader->tap);
    buffer_free(&loader->scratch);
    arena_free(&loader->arena);
    free(loader);
}

bool intake_flush(Intake *intake, bool is_last, Error *err) {
    if (intake->entry.size_bytes < (is_last ? 1 : ENTRY_BYTES))
        return true;
    bool added = journal_add(&intake->tap.journal, buffer_slice(&intake->entry), err);
    intake->unchecked_bytes += intake->entry.size_bytes;
    buffer_clear(&intake->entry);
    return added;
}

static bool end_and_tell(Intake *intake, bool succeeded, Error *err) {
    if (!store_end(intake->tap.store, succeeded && intake_flush(intake, true, err), err))
        return false;
    if (tap_news(&intake->tap) != NULL)
        event_set(tap_news(&intake->tap));
    return true;
}

static bool publish_input(Intake *intake, Input *input, Error *err) {
    PoolRecord *record = &input->record;
    Db *db = intake->tap.db;
    if (intake->is_of_events
            ? !events_take_copy(intake, input, err)
            : !shelf_drop(db, record->shelf, err) || !journal_revise(&intake->tap.journal, err))
        return false;
    record->shelf = record->staged;
    record->staged = "";
    record->layout = input->text;
    record->generation = input->target->state->generation;
    return pools_put(db, pipeline_of(intake), record, err);
}

static bool copy_publish(Sink *sink, const Refusals *refusals, Error *err) {
    Intake *intake = (Intake *)sink;
    (void)refusals;
    if (!tap_begin_writing(&intake->tap, err))
        return false;
    bool going = true;
    for (Input *input = intake->inputs; going && input < intake->inputs + intake->input_count;
         input++)
        going = input->target->state->phase != PHASE_COPYING || publish_input(intake, input, err);
    return end_and_tell(intake, going, err);
}

/* The journal may be read only once this leg has settled, or if it is to end, after that. */
static bool await_room(Intake *intake, Error *err) {
    JournalState state;
    while (intake->unchecked_bytes >= CHECK_BYTES && !intake->node->stint->once &&
           intake->owner->is_settled) {
        if (!tap_look(&intake->tap, &state, err) || !event_check_stop(intake->owner->stop, err))
            return false;
        if (state.size_bytes < MOST_JOURNAL_BYTES)
            intake->unchecked_bytes = 0;
        else
            event_wait(intake->owner->stop, NULL, ROOM_POLL_MS);
    }
    return true;
}

static bool take_batch(Intake *intake, Batch *batch, Error *err) {
    Input *input = &intake->inputs[batch->table->index];
    PoolRecord *record = &input->record;
    const Leg *leg = intake->node->stint->leg;
    if (intake->is_of_events && !events_take_copy(intake, input, err))
        return false;
    /* A repair's rows have no ordinal, and a pool of rows gives other versions in a replay. */
    Version last = batch->versions[batch->row_count - 1];
    bool counts = version_ordinal(last) > 0 && (!leg->is_pool || leg->is_of_events);
    bool is_stored = intake->is_of_events || input->target->state->phase == PHASE_LIVE;
    size_t first = 0;
    while (counts && is_stored && first < batch->row_count &&
           batch->versions[first] <= record->high_water)
        first++;
    if (first == batch->row_count)
        return true;
    record->high_water = counts ? last : record->high_water;
    arena_reset(&intake->scratch);
    return (intake->is_of_events ? events_take(intake, input, batch, first, err)
                                 : rows_take(intake, input, batch, first, err)) &&
           (!counts || !is_stored ||
            pools_put_high_water(intake->tap.db, pipeline_of(intake), record, err));
}

static bool take_changes(Sink *sink, const Changes *changes, Error *err) {
    Intake *intake = (Intake *)sink;
    if (!await_room(intake, err) || !tap_begin_writing(&intake->tap, err))
        return false;
    bool going = true;
    for (size_t i = 0; going && i < changes->batch_count; i++)
        going = take_batch(intake, changes->batches[i], err);
    fault_point("before_pool_commit");
    return end_and_tell(intake, going, err);
}

static bool commit(Sink *sink, Position position, Error *err) {
    (void)sink, (void)position, (void)err;
    return true;
}

static bool scan(Sink *sink, const Target *target, BatchVisitor *visit, void *context, Error *err) {
    Intake *intake = (Intake *)sink;
    const Input *input = &intake->inputs[target->table->index];
    Shelf shelf = layout_shelf(input->layout, input->record.shelf);
    JournalState state;
    return tap_begin_reading(&intake->tap, -1, &state, err) &&
           store_end(intake->tap.store,
                     rows_scan(intake->tap.db, &shelf, target->table, visit, context, err), err);
}

static bool highest_version(Sink *sink, const Target *target, Version *version, Error *err) {
    (void)err;
    *version = ((Intake *)sink)->inputs[target->table->index].record.high_water;
    return true;
}

static const SinkDriver DRIVER = {
    .base = {"pool", ROLE_SINK},
    .open = open_intake,
    .close = close_intake,
    .inspect = inspect,
    .attach = attach,
    .copy_begin = copy_begin,
    .loader_open = loader_open,
    .loader_write = loader_write,
    .loader_flush = loader_flush,
    .loader_seal = loader_seal,
    .loader_close = loader_close,
    .copy_publish = copy_publish,
    .write = take_changes,
    .commit = commit,
    .scan = scan,
    .highest_version = highest_version,
};

const Node *pool_sink_node(Arena *arena, const Stint *stint, const Node *end) {
    PoolNode *node = ARENA_NEW(arena, PoolNode, 1);
    *node = (PoolNode){{end->id, &DRIVER.base, stint->store->address}, stint, end};
    return &node->base;
}
