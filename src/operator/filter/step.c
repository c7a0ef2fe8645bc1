/* A workspace's filter, over events. docs/transforms.md has what becomes of each. */
#include "operator/filter/sift.h"
#include "plan/rules.h"

static const Option OPTIONS[] = {
    {"expr", OPTION_TEXT, "EXPR", NULL, "The condition that a change must meet",
     .is_required = true},
    {0},
};

typedef struct {
    const EventProgram *program;
    bool asks_deletes;    /* as it is written */
    bool retracts;        /* it says which rows belong downstream */
    bool asks_old_rows;   /* before it retracts one */
    bool mirrors_inserts; /* a delete passes only if the insert of its row did */
} Sift;

static const EventProgram *compile(const Setup *setup, const Config *config, EventScope scope,
                                   const char *path) {
    const EventProgram *program = rules_compile(setup, config_text(config, "expr"), scope, path);
    if (program == NULL || event_facts(program)->may_be_bool)
        return program;
    findings_at(setup->findings,
                scope.table ? "dsl.row-expression-type-unsupported" : "dsl.illegal-expression",
                path, "the expression gives neither true nor false");
    findings_hint(setup->findings, "Compare it with something, as in: %samount > 0",
                  scope.has_bare_names ? "" : "after.");
    return NULL;
}

static void check(const Config *config, const char *path, Findings *findings) {
    size_t known = findings->count;
    compile(&(Setup){findings->arena, .findings = findings}, config, (EventScope){0},
            arena_printf(findings->arena, "%s/expr", path));
    if (findings->count > known && config_text(config, "expr")[0] == '=')
        findings_hint(findings, "Leave out the =, which only a map's rules start with.");
}

/* Without a key, a delete removes any one row that looks like its own, so it must not follow an
 * insert that was dropped. That can be told where the row, and nothing else, decided. */
static bool can_mirror_inserts(const Setup *setup, EventScope scope, const EventFacts *facts) {
    if (scope.table->has_source_key || !facts->mentions_after || facts->mentions_time)
        return false;
    Findings ignored = {setup->arena};
    scope.is_for_inserts = true;
    const EventProgram *program =
        rules_compile(&(Setup){setup->arena, .findings = &ignored},
                      config_text(&setup->node->config, "expr"), scope, "");
    return program != NULL && (!facts->mentions_op || !event_facts(program)->is_constant);
}

const Table *sift_open(const Setup *setup, const Table *input, bool has_bare_names, void **state) {
    EventScope scope = {input, has_bare_names};
    Sift *sift = *state = ARENA_NEW(setup->arena, Sift, 1);
    sift->program = compile(setup, &setup->node->config, scope, setup_path(setup, "expr"));
    if (sift->program == NULL)
        return input;
    const EventFacts *facts = event_facts(sift->program);
    sift->retracts = facts->mentions_after && !facts->is_constant;
    sift->asks_old_rows = facts->mentions_op || facts->mentions_before;
    sift->asks_deletes = sift->asks_old_rows || !sift->retracts;
    sift->mirrors_inserts = can_mirror_inserts(setup, scope, facts);
    Table *output = ARENA_NEW(setup->arena, Table, 1);
    *output = *input;
    output->recipe = event_mix_inputs(input->recipe, facts);
    return output;
}

static const Table *open_step(const Setup *setup, const Table *input, void **state) {
    return sift_open(setup, input, false, state);
}

static bool test_deletes(const Sift *sift, Events events, bool *matches, Error *err) {
    View deletes = event_rows_of(events.arena, events.view, OP_DELETE, true);
    events.view = &deletes;
    for (size_t i = 0; i < deletes.row_count; i++)
        matches[deletes.rows[i]] = true;
    if (sift->asks_deletes && !event_test(sift->program, events, matches, err))
        return false;
    if (!sift->mirrors_inserts || deletes.row_count == 0)
        return true;
    bool *arrived = arena_alloc(events.arena, deletes.capacity);
    deletes.ops = memset(arena_alloc(events.arena, deletes.capacity), OP_INSERT, deletes.capacity);
    if (!event_test(sift->program, events, arrived, err))
        return false;
    for (size_t i = 0; i < deletes.row_count; i++)
        matches[deletes.rows[i]] &= arrived[deletes.rows[i]];
    return true;
}

/* Of the changes that do not match, those whose row may be downstream. */
static bool find_retracted(const Sift *sift, Events events, const bool *matches, View *retracted,
                           Error *err) {
    Arena *arena = events.arena;
    const View *view = events.view;
    uint32_t *rows = arena_alloc(arena, view->row_count * sizeof *rows);
    *retracted = *view;
    retracted->rows = rows;
    retracted->row_count = 0;
    for (size_t i = 0; sift->retracts && i < view->row_count; i++)
        if (!matches[view->rows[i]] && sift_retracts(view->table, view->ops[view->rows[i]]))
            rows[retracted->row_count++] = view->rows[i];
    if (!sift->asks_old_rows || retracted->row_count == 0)
        return true;

    bool *had_matched = memset(arena_alloc(arena, view->capacity), true, view->capacity);
    View updates = event_rows_of(arena, retracted, OP_UPDATE, true);
    View old = event_old_rows(arena, &updates);
    events.view = &old;
    events.is_lenient = true;
    if (!event_test(sift->program, events, had_matched, err))
        return false;
    size_t count = retracted->row_count;
    retracted->row_count = 0;
    for (size_t i = 0; i < count; i++)
        if (had_matched[rows[i]])
            rows[retracted->row_count++] = rows[i];
    return true;
}

/* A delete carries the old row, as far as it is known, and of the one that was refused only the
 * key. */
static Vector with_old_cells(Arena *arena, const View *view, const View *retracted, size_t index) {
    Vector vector = view->columns[index];
    bool identifies = view->table->columns[index].identity > 0;
    vector.states = memcpy(arena_alloc(arena, view->capacity), vector.states, view->capacity);
    for (size_t i = 0; i < retracted->row_count; i++) {
        uint32_t row = retracted->rows[i];
        bool has_old = view->before != NULL && view->ops[row] == OP_UPDATE;
        CellState state = has_old ? view->before[index].states[row] : CELL_UNSENT;
        if (state != CELL_UNSENT || !identifies)
            vector.states[row] = (uint8_t)state;
        if (state != CELL_PRESENT)
            continue;
        size_t size_bytes = view->capacity * sizeof(Value);
        if (vector.values == view->columns[index].values)
            vector.values = memcpy(arena_alloc(arena, size_bytes), vector.values, size_bytes);
        vector.values[row] = view->before[index].values[row];
    }
    return vector;
}

static void retract(Arena *arena, View *view, const View *retracted, bool *is_kept) {
    Vector *columns = ARENA_NEW(arena, Vector, view->table->column_count);
    for (size_t i = 0; i < view->table->column_count; i++)
        columns[i] = with_old_cells(arena, view, retracted, i);
    uint8_t *ops = memcpy(arena_alloc(arena, view->capacity), view->ops, view->capacity);
    for (size_t i = 0; i < retracted->row_count; i++) {
        ops[retracted->rows[i]] = OP_DELETE;
        is_kept[retracted->rows[i]] = true;
    }
    view->columns = columns;
    view->ops = ops;
}

bool sift_apply(void *state, const Turn *turn, View *view, Error *err) {
    const Sift *sift = state;
    Arena *arena = turn->arena;
    bool *matches = arena_alloc(arena, view->capacity);
    View images = view_of_images(arena, view), retracted;
    Events events = {arena, view, turn->batch ? turn->batch->times_ms : NULL};
    if (!event_test(sift->program, (Events){arena, &images, events.times_ms}, matches, err) ||
        (images.row_count < view->row_count && !test_deletes(sift, events, matches, err)) ||
        !find_retracted(sift, events, matches, &retracted, err))
        return error_wrap(err, "transform.expression-failed");
    if (retracted.row_count > 0)
        retract(arena, view, &retracted, matches);
    uint32_t *rows = arena_alloc(arena, view->row_count * sizeof *rows);
    size_t kept = 0;
    for (size_t i = 0; i < view->row_count; i++) {
        rows[kept] = view->rows[i];
        kept += matches[view->rows[i]];
    }
    view->rows = rows;
    view->row_count = kept;
    return true;
}

/* With op and after, the old row says whether an update that fails has anything to retract. */
static bool reads_before(const Config *config) {
    Arena arena = {0};
    Error err;
    const Expr *expr = expr_parse(&arena, slice_of(config_text(config, "expr")), &err);
    bool reads = expr != NULL && (expr_mentions(expr, "before") ||
                                  (expr_mentions(expr, "op") && expr_mentions(expr, "after")));
    arena_free(&arena);
    return reads;
}

const OperatorDriver step_filter = {
    .base = {"filter", ROLE_OPERATOR, .options = OPTIONS, .check = check},
    .open = open_step,
    .apply = sift_apply,
    .reads_before = reads_before,
};
