/* Compiled expressions, run over the rows of batches. */
#include "expr/program.h"

#include "expr/cell.h"
#include "expr/compile.h"
#include "expr/lanes.h"

struct Program {
    const Term *root;
    TypeKind kind;
    bool has_lanes;
    bool borrows; /* it only names a column, whose blobs are the results just as they are */
    Manner manner;
};

/* One call's way through its rows. */
typedef struct {
    const Program *program;
    ImageSet images;
    size_t done;
    Arena scratch;
    Eval eval;
    Lanes lanes;
} Pass;

const Program *expr_compile(Arena *arena, const Expr *expr, const Table *table, Error *err) {
    Eval eval = {.arena = arena, .others_bytes = arena->used_bytes};
    const Term *root = compile_for_table(&eval, expr, table, err);
    eval_free(&eval);
    return root ? program_of(arena, root, cell_type_for(root->kinds)) : NULL;
}

const Program *program_of(Arena *arena, const Term *root, TypeKind kind) {
    bool is_own_kind = kind == cell_type_for(root->kinds);
    Program *program = ARENA_NEW(arena, Program, 1);
    *program = (Program){
        .root = root,
        .kind = kind,
        .has_lanes = is_own_kind && lanes_can_eval(root),
        .borrows = is_own_kind && root->form == FORM_COLUMN && type_is_blob(root->column->kind) &&
                   root->column->kind != TYPE_UUID,
    };
    return program;
}

const Program *program_in_manner(Arena *arena, const Program *program, Manner manner) {
    Program *copy = ARENA_NEW(arena, Program, 1);
    *copy = *program;
    copy->manner = manner;
    return copy;
}

TypeKind program_kind(const Program *program) {
    return program->kind;
}

static void pass_start(Pass *pass, const Program *program, ImageSet images) {
    *pass = (Pass){.program = program,
                   .images = images,
                   .eval = {.arena = &pass->scratch,
                            .manner = program->manner,
                            .image.columns = images.columns}};
}

static bool pass_finish(Pass *pass, size_t *done) {
    eval_free(&pass->eval);
    arena_free(&pass->scratch);
    *done = pass->done;
    return pass->done == pass->images.row_count;
}

/* The next row's result, if it needs no evaluation of its own. */
static inline bool take_shortcut(Pass *pass, Value *value) {
    const Program *program = pass->program;
    ImageSet rest = {pass->images.columns, pass->images.rows + pass->done,
                     pass->images.row_count - pass->done};
    if (program->has_lanes) {
        size_t lane = pass->done % LANE_COUNT;
        if (lane == 0)
            lanes_eval(program->root, rest, &pass->lanes);
        double real = pass->lanes.values[lane];
        *value = program->kind == TYPE_BOOL ? (Value){.integer = real != 0} : value_of_real(real);
        return !pass->lanes.has_gap[lane];
    }
    Image image = {rest.columns, rest.rows[0]};
    if (!program->borrows || image_state(image, program->root->index) != CELL_PRESENT)
        return false;
    *value = *image_value(image, program->root->index);
    return true;
}

/* The next row's result, which lasts until this is called again. */
static inline bool eval_row(Pass *pass, Datum *result, Error *err) {
    Eval *eval = &pass->eval;
    if (pass->scratch.used_bytes > 0) {
        arena_reset(&pass->scratch);
        eval->documents = NULL;
    }
    eval->steps = 0;
    eval->excess = NULL;
    eval->image.row = pass->images.rows[pass->done];
    *result = term_eval(eval, pass->program->root);
    if (eval->manner.is_lenient)
        return eval->excess == NULL && !datum_failed(*result);
    return eval_check(eval, *result, err);
}

static bool run_row(Pass *pass, Arena *arena, Vector *results, Error *err) {
    Value value;
    if (take_shortcut(pass, &value)) {
        vector_set(results, pass->images.rows[pass->done], value);
        return true;
    }
    Datum result;
    return eval_row(pass, &result, err) &&
           (cell_write(&pass->eval, result, pass->program->kind, arena, results) ||
            error_set(err, ERR_DATA, "%s", pass->eval.excess));
}

bool program_run(const Program *program, ImageSet images, Arena *arena, Vector *results,
                 size_t *done, Error *err) {
    Pass pass;
    pass_start(&pass, program, images);
    while (pass.done < images.row_count &&
           (run_row(&pass, arena, results, err) || program->manner.is_lenient))
        pass.done++;
    return pass_finish(&pass, done);
}

static bool test_row(Pass *pass, bool *matches, Error *err) {
    Value value;
    if (pass->program->kind == TYPE_BOOL && take_shortcut(pass, &value)) {
        *matches = value.integer != 0;
        return true;
    }
    Datum result;
    if (!eval_row(pass, &result, err))
        return *matches = pass->program->manner.is_lenient;
    *matches = result.kind == KIND_BOOL && result.integer;
    return datum_is(result, K_BOOL | K_NULL | K_SQL_NULL) || pass->program->manner.is_lenient ||
           error_set(err, ERR_DATA, "the condition gave a value of type %s, not bool",
                     kind_name(result.kind));
}

bool program_test(const Program *program, ImageSet images, bool *matches, size_t *done,
                  Error *err) {
    Pass pass;
    pass_start(&pass, program, images);
    while (pass.done < images.row_count && test_row(&pass, &matches[images.rows[pass.done]], err))
        pass.done++;
    return pass_finish(&pass, done);
}
