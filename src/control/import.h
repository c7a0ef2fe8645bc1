/* Loads CSV files into a table of the store's database, in one transaction and with no pipeline. */
#pragma once

#include "data/table.h"
#include "plan/option.h"
#include "store/store.h"

typedef struct {
    const char *table;
    Config source;     /* CsvSource's, which has passed its checks */
    const json_t *key; /* a list of columns; may be NULL */
    /* Told of each row that is left out. Without it, such a row fails the import. */
    void (*skip)(void *context, const char *place, const char *reason);
    void *context;
    const Event *stop;
} ImportRequest;

typedef struct {
    const Table *table; /* as it was read */
    bool made_table;
    uint64_t row_count, skipped_count;
    Findings warnings;
} ImportResult;

/* The arena owns the result, whose warnings are there even after a failure. */
MUST_USE bool control_import(const Store *store, Arena *arena, const ImportRequest *request,
                             ImportResult *result, Error *err);
