/* The selected tables as information_schema has them. */
#pragma once

#include "plan/selection.h"
#include "source/mysql/origin.h"

typedef struct {
    Table table;             /* without an id or an origin, and its columns without numbers */
    MyTable *detail;         /* the table's */
    MyDefinition definition; /* its columns are in the table's order */
    uint64_t defaults;       /* a hash of those of its columns */
    const char *engine;
    Pick pick;
    bool is_versioned, is_skipped;
} MyEntry;

typedef struct {
    MyEntry *entries; /* in the order of their names */
    size_t count;
    const char **skipped; /* see Survey */
    size_t skipped_count;
} MyCatalog;

/* choice.c: the entries, with just their names and engines. */
MUST_USE bool my_choose_tables(MySource *source, MyCatalog *catalog, Findings *findings,
                               Error *err);
/* catalog.c */
/* In the findings' arena. Tables that earlier has are taken to be readable, and unless it is NULL
 * there are no sizes. */
MUST_USE bool my_read_catalog(MySource *source, const MyCatalog *earlier, MyCatalog *catalog,
                              Findings *findings, Error *err);
/* By its exact name; or NULL. */
MyEntry *my_catalog_find(const MyCatalog *catalog, MyName name);
int my_entry_order(const void *a, const void *b);
/* Waits a little for any DDL on the table to end. It need not exist. is_denied may be NULL. */
MUST_USE bool my_touch(MySource *source, MyName name, bool *is_denied, Error *err);
