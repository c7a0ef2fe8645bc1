/* Compiled expressions, run over the rows of batches. */
#include "expr/cell.h"
#include "expr/compile.h"

struct Program {
    const Term *root;
    TypeKind kind;
    bool borrows; /* it only names a column, whose blobs are the results just as they are */
};

const Program *expr_compile(Arena *arena, const Expr *expr, const Table *table, Error *err) {
    Eval eval = {.arena = arena, .others_bytes = arena->used_bytes};
    const Term *root = compile_for_table(&eval, expr, table, err);
    eval_free(&eval);
    if (root == NULL)
        return NULL;
    Program *program = ARENA_NEW(arena, Program, 1);
    *program = (Program){.root = root, .kind = cell_type_for(root->kinds)};
    program->borrows = root->form == FORM_COLUMN && type_is_blob(root->column->kind) &&
                       root->column->kind != TYPE_UUID;
    return program;
}

TypeKind program_kind(const Program *program) {
    return program->kind;
}

/* The result lasts until the next row's is asked for. */
static inline bool eval_row(Eval *eval, const Program *program, size_t row, Datum *result,
                            Error *err) {
    if (eval->arena->used_bytes > 0) {
        arena_reset(eval->arena);
        eval->documents = NULL;
    }
    eval->steps = 0;
    eval->image.row = row;
    *result = term_eval(eval, program->root);
    return eval_check(eval, *result, err);
}

bool program_run(const Program *program, ImageSet images, Arena *arena, Vector *results,
                 size_t *done, Error *err) {
    Arena scratch = {0};
    Eval eval = {.arena = &scratch, .image.columns = images.columns};
    size_t count = 0;
    for (Datum result; count < images.row_count; count++) {
        Image image = {images.columns, images.rows[count]};
        if (program->borrows && image_state(image, program->root->index) == CELL_PRESENT) {
            vector_set(results, image.row, *image_value(image, program->root->index));
            continue;
        }
        if (!eval_row(&eval, program, image.row, &result, err))
            break;
        if (!cell_write(&eval, result, program->kind, arena, results)) {
            error_set(err, ERR_DATA, "%s", eval.excess);
            break;
        }
    }
    eval_free(&eval);
    arena_free(&scratch);
    *done = count;
    return count == images.row_count;
}

bool program_test(const Program *program, ImageSet images, bool *matches, size_t *done,
                  Error *err) {
    Arena scratch = {0};
    Eval eval = {.arena = &scratch, .image.columns = images.columns};
    size_t count = 0;
    for (Datum result; count < images.row_count; count++) {
        if (!eval_row(&eval, program, images.rows[count], &result, err))
            break;
        if (!datum_is(result, K_BOOL | K_NULL | K_SQL_NULL)) {
            error_set(err, ERR_DATA, "the condition gave a value of type %s, not bool",
                      kind_name(result.kind));
            break;
        }
        matches[images.rows[count]] = result.kind == KIND_BOOL && result.integer;
    }
    eval_free(&eval);
    arena_free(&scratch);
    *done = count;
    return count == images.row_count;
}
