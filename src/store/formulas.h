/* What users declare for a table: calculated columns in x_calc_columns, and buckets in x_buckets.
 */
#pragma once

#include "client/db.h"

enum { MAX_FORMULAS = 1000 };

typedef enum { FORMULAS_NONE, FORMULAS_CALC, FORMULAS_BUCKETS } FormulaSort;

typedef struct {
    const char *name, *text;
    const char *type; /* of a bucket */
} Formula;

typedef struct {
    const Formula *items; /* in order of name */
    size_t count;
} Formulas;

/* db is any connection to the store. */
MUST_USE bool formulas_load(Db *db, Arena *arena, FormulaSort sort, const char *table_name,
                            Formulas *formulas, Error *err);
uint64_t formulas_hash(const Formulas *formulas, uint64_t seed);

/* Adds it, or replaces the one of its name. */
MUST_USE bool formulas_put(Db *db, FormulaSort sort, const char *table_name, const Formula *formula,
                           Error *err);
/* Each has its table_name, name, text and type. table_name and name may be NULL, for any. */
MUST_USE bool formulas_list(Db *db, Arena *arena, FormulaSort sort, const char *table_name,
                            const char *name, Rows *rows, Error *err);
MUST_USE bool formulas_remove(Db *db, FormulaSort sort, const char *table_name, const char *name,
                              Error *err);
