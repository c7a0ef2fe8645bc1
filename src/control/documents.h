/* Reading what a view holds. */
#pragma once

#include "store/views.h"

#define FILTER_OPERATORS "eq|ne|lt|le|gt|ge|null"

typedef struct {
    const char *column;
    const char *operator; /* one of those. null takes true or false */
    const char *value;
} DocumentFilter;

typedef struct {
    const char *const *key; /* a value, as text, for each column of the key; or NULL for all */
    size_t key_count;
    int64_t limit; /* 0 for none */
    /* Borrows one JSON object, which has no line break. */
    bool (*visit)(void *context, Slice document, Error *err);
    void *context;
    const Event *stop;
    bool is_after;                 /* those that follow the key, rather than the one that has it */
    const DocumentFilter *filters; /* all must hold */
    size_t filter_count;
    /* A list, which has a document's key as texts while it is visited; or NULL. */
    json_t *visited_key;
} DocumentQuery;

/* name is that of its table, its id, or its pipeline's id. store may be NULL, and then has none. */
MUST_USE bool documents_find_view(Store *store, Arena *arena, const char *name, ViewRecord *view,
                                  Error *err);
/* Visits them in the order of their keys, as they were at one moment. Text is ordered by its bytes.
 * A key of the wrong length fails with ERR_USAGE; one that is no value of its type is missing. */
MUST_USE bool documents_read(const Store *store, const ViewRecord *view, const DocumentQuery *query,
                             Error *err);
