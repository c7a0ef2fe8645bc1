/* Filter: which rows belong downstream. It never asks about an old row: a change that does not
 * match becomes a delete, which is harmless where the row never arrived. In a route, as a table's
 * selector, it is a step whose names are bare. */
#include "operator/filter/sift.h"

static const Option OPTIONS[] = {
    {"expr", OPTION_TEXT, "EXPR", NULL, "The condition that a row must meet", .is_required = true},
    {0},
};

static const Table *open_filter(const Setup *setup, const Table *input, void **state) {
    if (input->src != NULL)
        return sift_open(setup, input, true, state);
    const Program *program = setup_compile(setup, input, "expr");
    *state = (void *)program;
    if (program != NULL && program_kind(program) != TYPE_BOOL &&
        program_kind(program) != TYPE_JSON) {
        findings_at(setup->findings, "dsl.illegal-expression", setup_path(setup, "expr"),
                    "the condition of \"%s\": it gives neither true nor false", setup->node->id);
        findings_hint(setup->findings, "Compare it with something, as in: amount > 0");
    }
    return input;
}

static bool apply(void *state, const Turn *turn, View *view, Error *err) {
    if (view->table->src != NULL)
        return sift_apply(state, turn, view, err);
    Arena *arena = turn->arena;
    View images = view_of_images(arena, view);
    bool *matches = arena_alloc(arena, view->capacity);
    size_t done, kept = 0;
    if (!program_test(state, view_image_set(&images), matches, &done, err))
        return false;
    uint8_t *ops = arena_alloc(arena, view->capacity);
    uint32_t *rows = arena_alloc(arena, view->row_count * sizeof *rows);
    for (size_t i = 0; i < view->row_count; i++) {
        uint32_t row = view->rows[i];
        Op op = view->ops[row];
        bool is_match = op_has_new_image(op) && matches[row];
        ops[row] = (uint8_t)(is_match ? op : OP_DELETE);
        if (is_match || op == OP_DELETE || sift_retracts(view->table, op))
            rows[kept++] = row;
    }
    view->ops = ops;
    view->rows = rows;
    view->row_count = kept;
    return true;
}

const OperatorDriver operator_filter = {
    .base = {"Filter", ROLE_OPERATOR, .options = OPTIONS},
    .open = open_filter,
    .apply = apply,
};
