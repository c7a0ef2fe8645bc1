/* An operator maps the changes of one table to those of another, a view at a time. */
#pragma once

#include "data/view.h"
#include "expr/expr.h"
#include "plan/driver.h"
#include "store/books.h"
#include "store/formulas.h"

typedef struct {
    Arena *arena;
    const Node *node;
    const Formulas *formulas; /* the node's; NULL where no store is at hand */
    Findings *findings;
    bool is_running; /* else it is checked, and data in the store may yet be put right */

    /* For an operator that learns its columns from its rows. */
    json_t
        *lesson; /* an object, which the store keeps while the settings up to here are the same */
    Wishes *wishes; /* for its output. If a later node adds one, the graph is built again */

    bool keeps_before; /* in a route: something after it reads old rows */
} Setup;

typedef enum {
    ROWS_CHANGED,
    ROWS_SURVIVING, /* present rows, whose key a delete has named */
    ROWS_COPIED,
    ROWS_REPLAYED
} RowSort;

/* The rows that are on their way through a graph. */
typedef struct {
    Arena *arena; /* for what is new in a view */
    const Event *stop;
    RowSort sort;
    bool is_echo;           /* this track's own writes have caused them */
    const Uint128 *origins; /* by the batch's row: which source row it is. Only if a node is_gate */
    const Batch *batch;
    const Books *books; /* in the open transaction; NULL if nothing is to be written */
    int64_t epoch;      /* rises with each copy */
    Findings *warnings; /* with books: of what has happened */
} Turn;

typedef struct {
    Driver base;
    FormulaSort formulas; /* which of the store's definitions it takes, by its option "table" */
    bool learns;          /* its columns; see apply */
    bool is_gate;         /* it lets events through, so what follows holds no copy of the source */

    /* Gives the output's table, and the state in the arena. With problems, or an input that is
     * partial, it adds what it finds and gives what it can tell; apply is not called then. No close
     * need follow unless apply has. */
    const Table *(*open)(const Setup *setup, const Table *input, void **state);
    /* Changes the view. Fails with ERR_DATA on a row, after which fewer rows may be tried. One that
     * learns may add to its lesson and fail with ERR_SCHEMA; all is then opened and run again. */
    bool (*apply)(void *state, const Turn *turn, View *view, Error *err);

    /* These may be NULL. */
    /* Of one that is_gate or has no output: changes when it is to see the existing rows afresh. */
    uint64_t (*identity)(const void *state);
    /* The source's column by which it needs a copy to be ordered, or NULL. */
    const char *(*time_column)(const void *state);
    /* Before each run's first turn. With warnings, it is the first of all; else it fails with
     * ERR_OUTDATED if it would warn otherwise now. */
    bool (*inspect)(void *state, const Turn *turn, Findings *warnings, Error *err);
    bool (*end_copy)(void *state, const Turn *turn, Error *err);
    /* Of a workspace's step: whether its expressions mention before. */
    bool (*reads_before)(const Config *config);
    void (*close)(void *state);
} OperatorDriver;

static inline const OperatorDriver *operator_driver_of(const Node *node) {
    return (const OperatorDriver *)node->driver;
}

/* The path of something in the node's config. */
const char *setup_path(const Setup *setup, const char *fmt, ...) PRINTF(2);
/* Asks for a column that the table lacks, if its columns are not fixed. */
void setup_wish_for(const Setup *setup, const Table *table, const char *name);
/* The column's index, or -1, which is a problem at path unless the table is partial. */
int setup_find_column(const Setup *setup, const Table *table, const char *name, const char *path);
/* The expression in that option. NULL if it has a problem, which is added, or the input's columns
 * are not all known. */
const Program *setup_compile(const Setup *setup, const Table *input, const char *option);
/* A table like input, with no key and no columns yet. */
Table *setup_new_table(const Setup *setup, const Table *input);
/* The same, with its columns. */
Table *setup_copy_table(const Setup *setup, const Table *input);

static inline ImageSet view_image_set(const View *images) {
    return (ImageSet){images->columns, images->rows, images->row_count};
}
