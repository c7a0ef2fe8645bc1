/* What a blueprint keeps in the database of its sinks, so that it commits with their rows. */
#pragma once

#include "client/db.h"

typedef struct Censuses Censuses;

typedef struct {
    Db *db;
    bool is_in_store;
    const char *pipeline;
    const char *writer; /* tells the pipeline from those of other stores too */
    Censuses *censuses; /* see memos.h */
} Books;
