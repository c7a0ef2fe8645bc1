/* CEL over the rows of a table: parsed once, compiled against its columns, evaluated by batch. */
#pragma once

#include <jansson.h>

#include "data/batch.h"

/* Neither changes once it is made, so threads share them. Their arena owns them. */
typedef struct Expr Expr;
typedef struct Program Program;

/* Fails with ERR_CONFIG. The message says where in the text. */
MUST_USE const Expr *expr_parse(Arena *arena, Slice text, Error *err);
/* For expr_eval_json: as the standard has it, an unknown function fails only when it is called. */
MUST_USE const Expr *expr_parse_unchecked(Arena *arena, Slice text, Error *err);
/* The names that it reads and does not bind itself, each once. The int of type(x) == int is not
 * among them. */
const char *const *expr_names(const Expr *expr, size_t *count);
bool expr_mentions(const Expr *expr, const char *name);

/* Names stand for the table's columns. Fails with ERR_CONFIG on an unknown name, suggesting a near
 * one, and on operands that no row could make fit. The table must outlive the program. */
MUST_USE const Program *expr_compile(Arena *arena, const Expr *expr, const Table *table,
                                     Error *err);
/* The kind of column that holds its results. TYPE_JSON for lists, maps and what varies by row. */
TypeKind program_kind(const Program *program);

/* The images of some rows of one batch. */
typedef struct {
    const Vector *columns;
    const uint32_t *rows;
    size_t row_count;
} ImageSet;

/* Sets each of those rows of *results, with blobs in arena or borrowed from the images. On
 * ERR_DATA, *done is how many rows were set before the one that failed. */
MUST_USE bool program_run(const Program *program, ImageSet images, Arena *arena, Vector *results,
                          size_t *done, Error *err);
/* The same for a condition: matches[row] is whether it is true, and NULL is not. */
MUST_USE bool program_test(const Program *program, ImageSet images, bool *matches, size_t *done,
                           Error *err);

/* Appends the value as JSON. Names stand for the members of row, an object or NULL. */
MUST_USE bool expr_eval_json(const Expr *expr, const json_t *row, Buffer *out, Error *err);
/* Compact, with each number in its shortest form, as a result that is a list or a map has it. */
const char *expr_json_text(Arena *arena, const json_t *json);
