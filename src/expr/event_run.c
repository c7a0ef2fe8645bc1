/* Lines up what an event's program reads of a view, and runs it. */
#include "expr/event_slot.h"
#include "expr/program.h"

typedef struct {
    const EventProgram *program;
    Events events;
} Run;

View event_rows_of(Arena *arena, const View *view, Op op, bool is_wanted) {
    uint32_t *rows = arena_alloc(arena, view->row_count * sizeof *rows);
    View some = *view;
    some.rows = rows;
    some.row_count = 0;
    for (size_t i = 0; i < view->row_count; i++)
        if ((view->ops[view->rows[i]] == op) == is_wanted)
            rows[some.row_count++] = view->rows[i];
    return some;
}

static void copy_cell(Vector *to, const Vector *from, size_t row) {
    to->states[row] = from->states[row];
    if (from->states[row] == CELL_PRESENT)
        to->values[row] = from->values[row];
}

static Vector old_vector(Arena *arena, const View *view, size_t column) {
    Vector old = view_new_vector(arena, view);
    for (size_t i = 0; i < view->row_count; i++) {
        uint32_t row = view->rows[i];
        if (view->ops[row] == OP_DELETE)
            copy_cell(&old, &view->columns[column], row);
        else if (view->ops[row] == OP_UPDATE && view->before != NULL)
            copy_cell(&old, &view->before[column], row);
    }
    return old;
}

View event_old_rows(Arena *arena, const View *view) {
    Vector *columns = ARENA_NEW(arena, Vector, view->table->column_count);
    for (size_t i = 0; i < view->table->column_count; i++)
        columns[i] = old_vector(arena, view, i);
    View old = *view;
    old.columns = columns;
    return old;
}

static bool lacks_after(const Events *events, size_t row) {
    return events->view->ops[row] == OP_DELETE && !events->deletes_have_after;
}

static Vector after_vector(const Events *events, size_t column) {
    const View *view = events->view;
    Vector after = view->columns[column];
    for (size_t i = 0; !events->deletes_have_after && i < view->row_count; i++) {
        uint32_t row = view->rows[i];
        if (view->ops[row] != OP_DELETE)
            continue;
        if (after.states == view->columns[column].states)
            after.states =
                memcpy(arena_alloc(events->arena, view->capacity), after.states, view->capacity);
        after.states[row] = CELL_UNSENT;
    }
    return after;
}

/* before has what was sent. An old row that stands in for after had all its columns, so there a gap
 * is no answer. */
static Vector presence_vector(const Events *events, Slot slot) {
    const View *view = events->view;
    bool is_after = slot.kind == SLOT_HAS_AFTER;
    bool is_optional = view->table->columns[slot.column].is_optional;
    Vector cells =
        is_after ? view->columns[slot.column] : old_vector(events->arena, view, slot.column);
    Vector answers = view_new_vector(events->arena, view);
    for (size_t i = 0; i < view->row_count; i++) {
        uint32_t row = view->rows[i];
        CellState state = cells.states[row];
        if (is_after && lacks_after(events, row))
            vector_set(&answers, row, (Value){.integer = false});
        else if (!is_after || state != CELL_UNSENT)
            vector_set(
                &answers, row,
                (Value){.integer = state == CELL_PRESENT || (state == CELL_NULL && !is_optional)});
    }
    return answers;
}

static Vector op_vector(const Events *events) {
    static const char letters[] = {
        [OP_SNAPSHOT] = 'r', [OP_INSERT] = 'i', [OP_UPDATE] = 'u', [OP_DELETE] = 'd'};
    const View *view = events->view;
    Value names[COUNT_OF(letters)];
    for (size_t op = 0; op < COUNT_OF(letters); op++)
        names[op] = value_of_bytes(events->arena, (Slice){&letters[op], 1});
    Vector ops = view_new_vector(events->arena, view);
    for (size_t i = 0; i < view->row_count; i++)
        vector_set(&ops, view->rows[i], names[view->ops[view->rows[i]]]);
    return ops;
}

static Vector time_vector(const Events *events) {
    const View *view = events->view;
    Vector times = view_new_vector(events->arena, view);
    for (size_t i = 0; i < view->row_count; i++) {
        uint32_t row = view->rows[i];
        int64_t ms = events->times_ms ? events->times_ms[view_former_row(view, row, NULL)] : 0;
        vector_set(&times, row, (Value){.integer = ms});
    }
    return times;
}

static Vector slot_vector(const Events *events, Slot slot) {
    switch (slot.kind) {
    case SLOT_AFTER:
        return after_vector(events, slot.column);
    case SLOT_BEFORE:
        return old_vector(events->arena, events->view, slot.column);
    case SLOT_OP:
        return op_vector(events);
    case SLOT_TS:
        return time_vector(events);
    default:
        return presence_vector(events, slot);
    }
}

static const char *explain_gap(const void *context, size_t index, size_t row) {
    const Run *run = context;
    const Events *events = &run->events;
    if (events->is_lenient)
        return "";
    Slot slot = run->program->slots[index];
    Op op = events->view->ops[row];
    const char *name = events->view->table->columns[slot.column].name;
    if (slot.kind == SLOT_BEFORE && op < OP_UPDATE)
        return arena_printf(events->arena,
                            "before.%s is read, but %s has no old row; ask op or has() first", name,
                            op == OP_INSERT ? "an insert" : "a copied row");
    if (slot.kind != SLOT_BEFORE && lacks_after(events, row))
        return arena_printf(events->arena,
                            "after.%s is read, but a delete has no new row; write op == 'd' || "
                            "before it, or ask has() first",
                            name);
    return arena_printf(events->arena,
                        "the source did not send the old value of \"%s\"; set REPLICA IDENTITY "
                        "FULL on the table in PostgreSQL, or binlog_row_image = FULL in MySQL",
                        name);
}

static const Program *line_up(const Run *run, ImageSet *images) {
    const Events *events = &run->events;
    Vector *vectors = ARENA_NEW(events->arena, Vector, run->program->slot_count);
    for (size_t i = 0; i < run->program->slot_count; i++)
        vectors[i] = slot_vector(events, run->program->slots[i]);
    *images = (ImageSet){vectors, events->view->rows, events->view->row_count};
    return program_in_manner(events->arena, run->program->program,
                             (Manner){true, events->is_lenient, explain_gap, run});
}

bool event_run(const EventProgram *program, Events events, Vector *results, Error *err) {
    if (events.view->row_count == 0)
        return true;
    Run run = {program, events};
    ImageSet images;
    size_t done;
    const Program *ready = line_up(&run, &images);
    return program_run(ready, images, events.arena, results, &done, err);
}

bool event_test(const EventProgram *program, Events events, bool *matches, Error *err) {
    if (events.view->row_count == 0)
        return true;
    Run run = {program, events};
    ImageSet images;
    size_t done;
    const Program *ready = line_up(&run, &images);
    return program_test(ready, images, matches, &done, err);
}
