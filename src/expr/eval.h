/* The state of one evaluation, and the budget that each row has. One thread uses it. */
#pragma once

#include "data/batch.h"
#include "expr/bounds.h"
#include "expr/datum.h"

typedef struct Document Document;
typedef struct Matcher Matcher;

#define EVAL_HIDDEN "<value>"

/* Says why a cell is unsent. The text must outlast the row. */
typedef const char *GapExplainer(const void *context, size_t column, size_t row);

/* How a program deals with rows that fail. */
typedef struct {
    bool hides_values;         /* no message quotes one */
    bool is_lenient;           /* such a row has an unsent result, or matches */
    GapExplainer *explain_gap; /* may be NULL */
    const void *context;
} Manner;

/* Zeroed, and with an arena, it is ready. */
typedef struct {
    Arena *arena;        /* holds the row's values */
    size_t others_bytes; /* what the arena held before */
    size_t steps;
    /* The limit that the row passed. It outranks any result, so code that has no way to fail may
     * give a wrong answer once this is set. */
    const char *excess;
    bool keeps_digits; /* a number in JSON is a double only if that is written the same again */
    Manner manner;
    Image image;
    Document *documents;               /* the row's JSON columns, as far as they have been parsed */
    Buffer text;                       /* for any function to use until it returns */
    Matcher *matcher;                  /* made by the first pattern that is matched */
    int64_t now_us;                    /* 0 until now() is called */
    Datum variables[EXPR_MAX_NESTING]; /* of the macros that are running, outermost first */
} Eval;

/* Leaves the arena to its owner. */
void eval_free(Eval *eval);

/* Counts work, and asks for room to allocate size_bytes. Allocations of a bounded size need not
 * ask first: the next call notices them. */
MUST_USE bool eval_spend(Eval *eval, size_t steps, size_t size_bytes);
/* The same for reading that many bytes. */
MUST_USE bool eval_scan(Eval *eval, size_t size_bytes);
/* Counts one step into a value, at that depth. */
MUST_USE bool eval_descend(Eval *eval, int depth);
/* Room that the caller is going to fill, or NULL if a limit is passed. */
void *eval_alloc(Eval *eval, size_t size_bytes);

/* What to return when one of those has failed. */
static inline Datum eval_exceeded(const Eval *eval) {
    return datum_error(eval->excess);
}

Datum eval_fail(Eval *eval, const char *fmt, ...) PRINTF(2);
/* The datum as a message shows it: printable, and cut short if it is long, or else hidden. */
const char *eval_quote(Eval *eval, Datum datum);
/* A string of what eval->text holds. */
Datum eval_take_text(Eval *eval);

/* eval->text, emptied. */
static inline Buffer *eval_start_text(Eval *eval) {
    eval->text.size_bytes = 0;
    return &eval->text;
}

/* Fails with ERR_DATA if a limit was passed or the result is an error. */
MUST_USE static inline bool eval_check(const Eval *eval, Datum result, Error *err) {
    if (eval->excess != NULL)
        return error_set(err, ERR_DATA, "%s", eval->excess);
    return !datum_failed(result) || error_set(err, ERR_DATA, "%s", result.data);
}
