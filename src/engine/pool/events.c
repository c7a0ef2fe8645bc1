/* Passes an input's changes through its node, whose memos commit with what it gives. A copy waits
 * on a shelf, so that it can be passed in the order of its times. */
#include "client/pg_value.h"
#include "data/keys.h"
#include "engine/pool/intake.h"
#include "store/memos.h"

static const OperatorDriver *gate_of(const Intake *intake) {
    return node_is_output(intake->node->own) ? NULL : operator_driver_of(intake->node->own);
}

static bool load_formulas(Intake *intake, Arena *arena, Formulas *formulas, Error *err) {
    const OperatorDriver *gate = gate_of(intake);
    *formulas = (Formulas){0};
    return gate == NULL || gate->formulas == FORMULAS_NONE ||
           formulas_load(intake->tap.db, arena, gate->formulas,
                         config_text(&intake->node->own->config, "table"), formulas, err);
}

/* That of incidents, which are not the input's rows. */
static Table *name_own_table(Arena *arena, const Table *input, const Table *given) {
    Table *table = ARENA_NEW(arena, Table, 1);
    Link key = {0};
    *table = (Table){.schema = input->schema,
                     .name = "bucket_incidents",
                     .src = "bucket_incidents",
                     .label = arena_printf(arena, "the incidents of %s", input->label),
                     .in_default_schema = input->in_default_schema,
                     .schema_is_database = input->schema_is_database,
                     .identity_count = given->identity_count};
    for (size_t i = 0; i < given->column_count; i++) {
        Column column = given->columns[i];
        column.sql_type = column.sql_type ? column.sql_type : pg_type_of(column.kind);
        column.comparable = "";
        table_add_column(arena, table, column);
        if (column.identity > 0)
            ARENA_PUSH(arena, key.columns, key.count, i);
    }
    table_set_key(table, key.columns, key.count);
    return table;
}

static void open_gate(Intake *intake, Input *input, const Formulas *formulas, Findings *findings) {
    Arena *arena = &intake->arena;
    const OperatorDriver *gate = gate_of(intake);
    const char *pipeline = intake->tap.journal.pipeline;
    Table *table = ARENA_NEW(arena, Table, 1);
    *table = *input->target->table;
    table->has_source_key = table->key_count > 0;
    Setup setup = {arena, intake->node->own, intake->node->stint->is_sample ? NULL : formulas,
                   findings, true};
    input->gated = table;
    input->given = gate->open(&setup, table, &input->gate);
    input->books = (Books){intake->tap.db, true, pipeline,
                           pools_writer_name(arena, pipeline, input->target->state->id),
                           memos_start_censuses(arena)};
    const char *time = gate->time_column ? gate->time_column(input->gate) : NULL;
    int found = -1;
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].born_as != NULL &&
            strcmp(table->columns[i].born_as, time ? time : "ts") == 0)
            found = (int)i;
    if (found >= 0)
        ARENA_PUSH(arena, input->order.columns, input->order.count, (size_t)found);
    if (input->given == table)
        return;
    Layout layout = *input->layout;
    input->given = layout.table = name_own_table(arena, table, input->given);
    layout.own_count = layout.table->column_count;
    input->text = layout_text(arena, &layout);
}

bool events_open(Intake *intake, Findings *findings, Error *err) {
    const OperatorDriver *gate = gate_of(intake);
    Formulas *formulas = ARENA_NEW(&intake->arena, Formulas, 1);
    if (!load_formulas(intake, &intake->arena, formulas, err))
        return false;
    intake->formulas_hash = formulas_hash(formulas, 0);
    for (Input *input = intake->inputs; input < intake->inputs + intake->input_count; input++) {
        const Table *table = input->gated = input->given = input->target->table;
        if (gate != NULL)
            open_gate(intake, input, formulas, findings);
        for (size_t i = 0; i < table->key_count; i++)
            ARENA_PUSH(&intake->arena, input->order.columns, input->order.count, table->key[i]);
        if (gate != NULL && gate->inspect != NULL &&
            !gate->inspect(input->gate, &(Turn){&intake->arena, .books = &input->books}, findings,
                           err))
            return false;
    }
    return true;
}

ShelfRow *events_to_shelve(Arena *arena, Buffer *scratch, Input *input, const Batch *batch) {
    ShelfRow *rows = ARENA_NEW(arena, ShelfRow, batch->row_count);
    int first = atomic_fetch_add(&input->next_number, (int)batch->row_count);
    for (size_t row = 0; row < batch->row_count; row++) {
        rows[row].origin = input->order.count
                               ? link_value(arena, scratch, batch->table, input->order,
                                            batch_new_image(batch, row), true)
                               : slice_of("-");
        rows[row].number = first + (int)row;
        scratch->size_bytes = 0;
        changes_encode_image(scratch, batch->table, batch->after, row);
        rows[row].data = (Slice){arena_text(arena, buffer_slice(scratch)), scratch->size_bytes};
    }
    return rows;
}

static Turn turn_of(Intake *intake, Input *input, RowSort sort) {
    Findings *warnings = ARENA_NEW(&intake->scratch, Findings, 1);
    warnings->arena = &intake->scratch;
    return (Turn){&intake->scratch,
                  intake->owner->stop,
                  sort,
                  .books = &input->books,
                  .epoch = input->target->state->generation,
                  .warnings = warnings};
}

static const Uint128 *origins_of(Intake *intake, const Batch *events) {
    const Table *table = events->table;
    Uint128 *origins = ARENA_NEW(&intake->scratch, Uint128, events->row_count);
    for (size_t row = 0; row < events->row_count; row++) {
        Image image = batch_new_image(events, row);
        intake->bytes.size_bytes = 0;
        link_add(&intake->bytes, table, (Link){table->key, table->key_count}, image);
        origins[row] = table->key_count > 0 ? hash128(buffer_slice(&intake->bytes))
                                            : row_hash(table, image, &intake->bytes);
    }
    return origins;
}

static bool pass(Intake *intake, Input *input, Batch *batch, RowSort sort, Error *err) {
    Arena *arena = &intake->scratch;
    const uint32_t *former;
    Batch *events = view_events_of(arena, batch, &former);
    View view = {input->gated, events->after, events->ops, NULL, 0, events->row_count};
    uint32_t *rows = arena_alloc(arena, events->row_count * sizeof *rows);
    for (uint32_t row = 0; row < events->row_count; row++) {
        if (events->ops[row] != OP_TRUNCATE)
            rows[view.row_count++] = row;
        /* So a gate knows the halves of a keyless update. */
        if (former != NULL && row > 0 && former[row] == former[row - 1] &&
            batch->table->key_count == 0)
            events->ops[row] = OP_UPDATE;
    }
    view.rows = rows;
    Turn turn = turn_of(intake, input, sort);
    turn.batch = events;
    turn.origins = input->gate ? origins_of(intake, events) : NULL;
    if (input->gate != NULL && !gate_of(intake)->apply(input->gate, &turn, &view, err))
        return error_wrap(err, "node \"%s\"", intake->node->own->id);
    for (size_t i = 0; i < turn.warnings->count; i++)
        finding_log(&turn.warnings->items[i]);
    Batch *given = batch_new(arena, input->given);
    for (size_t i = 0; i < view.row_count; i++) {
        uint32_t from = view.rows[i];
        bool is_own = view.columns == events->after;
        size_t row = batch_add_row(
            given,
            view.ops[from] == OP_UPDATE && input->given->key_count > 0 ? OP_UPDATE : OP_INSERT, 0,
            0);
        given->times_ms[row] = is_own ? events->times_ms[from] : 0;
        for (size_t j = 0; j < input->given->column_count; j++)
            if ((given->after[j].states[row] = view.columns[j].states[from]) == CELL_PRESENT)
                given->after[j].values[row] = view.columns[j].values[from];
    }
    if (given->row_count > 0)
        events_encode(&intake->entry, input->record.table_id, given);
    return intake_flush(intake, true, err);
}

typedef struct {
    Intake *intake;
    Input *input;
} Copying;

static bool pass_copied(void *context, Batch *batch, Error *err) {
    const Copying *copying = context;
    arena_reset(&copying->intake->scratch);
    return pass(copying->intake, copying->input, batch, ROWS_COPIED, err);
}

bool events_take_copy(Intake *intake, Input *input, Error *err) {
    PoolRecord *record = &input->record;
    const TableState *state = input->target->state;
    const OperatorDriver *gate = gate_of(intake);
    Db *db = intake->tap.db;
    if (record->staged[0] == '\0' || state->phase != PHASE_COPYING)
        return true;
    if (!rows_scan(db, &(Shelf){record->staged}, input->target->table, pass_copied,
                   &(Copying){intake, input}, err))
        return false;
    Turn turn = turn_of(intake, input, ROWS_COPIED);
    if ((gate != NULL && gate->end_copy != NULL && !gate->end_copy(input->gate, &turn, err)) ||
        !shelf_drop(db, record->staged, err))
        return false;
    record->staged = "";
    record->layout = input->text;
    record->high_water = version_make(state->generation, 0, 0);
    return pools_put(db, intake->tap.journal.pipeline, record, err) &&
           journal_revise(&intake->tap.journal, err);
}

bool events_take(Intake *intake, Input *input, Batch *batch, size_t first_row, Error *err) {
    Formulas formulas;
    if (!load_formulas(intake, &intake->scratch, &formulas, err))
        return false;
    if (formulas_hash(&formulas, 0) != intake->formulas_hash)
        return error_set(err, ERR_OUTDATED, "the buckets of \"%s\" have changed",
                         intake->node->own->id);
    return pass(
        intake, input,
        batch_slice(&intake->scratch, batch, batch->table, first_row, batch->row_count - first_row),
        ROWS_CHANGED, err);
}
