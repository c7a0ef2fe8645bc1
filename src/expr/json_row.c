/* Evaluates an expression once, over a row that is given as JSON. */
#include "base/json.h"
#include "expr/compile.h"
#include "expr/dict.h"
#include "expr/document.h"

/* A map whose keys end in a NUL, with NULL columns for its nulls. */
static Datum read_row(Eval *eval, const json_t *json) {
    Datum row = datum_from_json(eval, slice_of(json ? json_text(eval->arena, json) : "{}"));
    if (row.kind != KIND_MAP)
        return datum_failed(row) ? row : datum_error("the row is not a JSON object");
    const Dict *columns = row.dict;
    for (size_t i = 0; i < columns->count; i++) {
        columns->keys[i].data = arena_text(eval->arena, datum_slice(columns->keys[i]));
        if (columns->values[i].kind == KIND_NULL)
            columns->values[i].kind = KIND_SQL_NULL;
    }
    return row;
}

bool expr_eval_json(const Expr *expr, const json_t *row, Buffer *out, Error *err) {
    Arena arena = {0};
    Eval eval = {.arena = &arena};
    Datum result = read_row(&eval, row);
    if (!datum_failed(result)) {
        const Term *root = compile_for_row(&eval, expr, result.dict);
        result = root ? term_eval(&eval, root) : eval_exceeded(&eval);
    }
    if (!datum_failed(result) && datum_to_json(&eval, eval_start_text(&eval), result))
        buffer_add_slice(out, buffer_slice(&eval.text));
    bool succeeded = eval_check(&eval, result, err);
    eval_free(&eval);
    arena_free(&arena);
    return succeeded;
}

const char *expr_json_text(Arena *arena, const json_t *json) {
    Arena scratch = {0};
    Eval eval = {.arena = &scratch};
    Buffer out = {0};
    const char *text = json_text(arena, json);
    Datum value = datum_from_json(&eval, slice_of(text));
    if (!datum_failed(value) && datum_to_json(&eval, &out, value))
        text = arena_text(arena, buffer_slice(&out));
    buffer_free(&out);
    eval_free(&eval);
    arena_free(&scratch);
    return text;
}
