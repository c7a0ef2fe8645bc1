#include "expr/eval.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "expr/pattern.h"

enum { MESSAGE_BYTES = 256, QUOTE_BYTES = 60, FAILURE_STEPS = 20 };

void eval_free(Eval *eval) {
    buffer_free(&eval->text);
    matcher_free(eval->matcher);
}

bool eval_spend(Eval *eval, size_t steps, size_t size_bytes) {
    if (eval->excess != NULL)
        return false;
    eval->steps += steps;
    if (eval->arena->used_bytes - eval->others_bytes + size_bytes > EXPR_MAX_MEMORY_BYTES)
        eval->excess = "the expression needs more than the limit of 128 MiB of memory";
    else if (eval->steps > EXPR_MAX_STEPS)
        eval->excess = "the expression takes more than the limit of 10,000,000 steps";
    return eval->excess == NULL;
}

bool eval_scan(Eval *eval, size_t size_bytes) {
    return eval_spend(eval, size_bytes / EXPR_BYTES_PER_STEP, 0);
}

bool eval_descend(Eval *eval, int depth) {
    if (depth > EXPR_MAX_DEPTH)
        eval->excess = "a value is nested deeper than the limit of 1,000 levels";
    return eval_spend(eval, 1, 0);
}

void *eval_alloc(Eval *eval, size_t size_bytes) {
    return eval_spend(eval, 1, size_bytes) ? arena_alloc(eval->arena, size_bytes) : NULL;
}

Datum eval_fail(Eval *eval, const char *fmt, ...) {
    if (!eval_spend(eval, FAILURE_STEPS, 0))
        return eval_exceeded(eval);
    char message[MESSAGE_BYTES];
    va_list args;
    va_start(args, fmt);
    vsnprintf(message, sizeof message, fmt, args);
    va_end(args);
    return datum_error(arena_strdup(eval->arena, message));
}

const char *eval_quote(Eval *eval, Datum datum) {
    if (eval->manner.hides_values)
        return EVAL_HIDDEN;
    bool is_string = datum.kind == KIND_STRING;
    if (is_string && datum.size > QUOTE_BYTES)
        datum.size = QUOTE_BYTES + 1;
    Buffer *text = eval_start_text(eval);
    buffer_add_text(text, is_string ? "\"" : "");
    datum_format(text, datum);
    if (text->size_bytes > QUOTE_BYTES) {
        text->size_bytes = QUOTE_BYTES;
        buffer_add_text(text, "...");
    }
    buffer_add_text(text, is_string ? "\"" : "");
    char *quote = arena_text(eval->arena, buffer_slice(text));
    text_make_printable(quote);
    return quote;
}

Datum eval_take_text(Eval *eval) {
    Slice text = buffer_slice(&eval->text);
    if (!eval_spend(eval, 1 + text.size_bytes / EXPR_BYTES_PER_STEP, text.size_bytes))
        return eval_exceeded(eval);
    return datum_string((Slice){arena_text(eval->arena, text), text.size_bytes});
}
