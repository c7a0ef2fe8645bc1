/* Calculated columns, which users declare in x_calc_columns. */
#pragma once

#include "client/db.h"

enum { MAX_FORMULAS = 1000 };

typedef enum { FORMULAS_NONE, FORMULAS_CALC, FORMULAS_BUCKETS } FormulaSort;

typedef struct {
    const char *name, *text;
} Formula;

typedef struct {
    const Formula *items; /* in order of name */
    size_t count;
} Formulas;

/* db is any connection to the store. */
MUST_USE bool formulas_load(Db *db, Arena *arena, const char *table_name, Formulas *formulas,
                            Error *err);
uint64_t formulas_hash(const Formulas *formulas, uint64_t seed);
