/* An operator maps the changes of one table to those of another, a view at a time. */
#pragma once

#include "data/view.h"
#include "expr/expr.h"
#include "plan/driver.h"
#include "store/formulas.h"

typedef struct {
    Arena *arena;
    const Node *node;
    const Formulas *formulas; /* the node's; NULL where no store is at hand */
    Findings *findings;
    bool is_running; /* else it is checked, and data in the store may yet be put right */
} Setup;

typedef struct {
    Driver base;
    const char *formulas_option; /* names the option that chooses its formulas; may be NULL */

    /* Gives the output's table, and the state in the arena. With problems, or an input that is
     * partial, it adds what it finds and gives what it can tell; apply is not called then. */
    const Table *(*open)(const Setup *setup, const Table *input, void **state);
    /* Changes the view, with what is new in arena. Fails with ERR_DATA on a row. */
    bool (*apply)(const void *state, Arena *arena, View *view, Error *err);
} OperatorDriver;

static inline const OperatorDriver *operator_driver_of(const Node *node) {
    return (const OperatorDriver *)node->driver;
}

/* The path of something in the node's config. */
const char *setup_path(const Setup *setup, const char *fmt, ...) PRINTF(2);
/* The column's index, or -1, which is a problem at path unless the table is partial. */
int setup_find_column(const Setup *setup, const Table *table, const char *name, const char *path);
/* A table like input, with no key and no columns yet. */
Table *setup_new_table(const Setup *setup, const Table *input);
/* The same, with its columns. */
Table *setup_copy_table(const Setup *setup, const Table *input);

static inline ImageSet view_image_set(const View *images) {
    return (ImageSet){images->columns, images->rows, images->row_count};
}
