/* CEL over change events, whose names are op, ts, src, before, after and schema. A field such as
 * after.x is a typed read of that column; a map is built only where the whole of it is used. No
 * error at run time quotes a value, since a later step may be there to hide it. */
#pragma once

#include "data/view.h"
#include "expr/expr.h"

typedef struct {
    const Table *table;  /* NULL if it is not known: all is then checked, but cannot be run */
    bool has_bare_names; /* x is after.x, and a column hides a variable other than the two rows */
    bool gives_json;     /* whatever the type of its results */
    bool is_for_inserts; /* op is the constant 'i' */
} EventScope;

/* It does not change once it is made, so threads share it. */
typedef struct EventProgram EventProgram;

typedef struct {
    TypeKind kind; /* of the column that holds its results */
    bool may_be_bool;
    bool is_constant;
    bool mentions_after, mentions_before, mentions_op;
    bool mentions_time; /* ts or now() */
    int copied;         /* the column that it only names, as after.x does; else -1 */
    uint64_t inputs;    /* changes when its names come to stand for other columns */
} EventFacts;

/* Fails with ERR_SCHEMA on an unknown column, and adds those that it met to *unknown, which may be
 * NULL. Any other mistake is ERR_CONFIG. A branch that src or has() rules out for this table is
 * not held against it. The table must outlive the program. */
MUST_USE const EventProgram *event_compile(Arena *arena, const Expr *expr, EventScope scope,
                                           ColumnNames *unknown, Error *err);
const EventFacts *event_facts(const EventProgram *program);
/* A Table.recipe that follows those inputs too. */
uint64_t event_mix_inputs(uint64_t recipe, const EventFacts *facts);

/* The rows of a view, as events. */
typedef struct {
    Arena *arena; /* for results, and for what is needed on the way */
    const View *view;
    const int64_t *times_ms; /* the batch's; may be NULL */
    bool deletes_have_after; /* it is their old row; otherwise it is empty */
    bool is_lenient;         /* a row that fails has an unsent result, or matches */
} Events;

/* Sets those rows of *results, a view_new_vector. A null result is CELL_NULL. Both fail with
 * ERR_DATA. */
MUST_USE bool event_run(const EventProgram *program, Events events, Vector *results, Error *err);
/* matches[row] is whether it is true, and NULL is not. */
MUST_USE bool event_test(const EventProgram *program, Events events, bool *matches, Error *err);

/* The view's rows of one op, or of all the others. */
View event_rows_of(Arena *arena, const View *view, Op op, bool is_wanted);
/* The view with the old values of its updates and deletes, as far as they are known. */
View event_old_rows(Arena *arena, const View *view);
