/* A reader gives all its rows at each run: the answer to a query, or the contents of files. */
#pragma once

#include "client/db.h"
#include "data/batch.h"
#include "plan/driver.h"

typedef struct {
    Arena *arena; /* owns the table and the state */
    const Node *node;
    Db *db; /* the node's database, in a transaction that only reads; NULL unless it has_database */
    const Event *stop;
    Findings *warnings;
} ReaderSetup;

typedef struct {
    void *context;
    BatchVisitor *take; /* the rows are OP_SNAPSHOT */
    /* For a row that cannot be read. err is ERR_DATA, and names the place. True to go on. */
    bool (*refuse)(void *context, const char *place, Slice text, Error *err);
} Reception;

typedef struct {
    Driver base;
    bool has_database;
    bool is_complete; /* its sinks are to hold these rows, and no older ones */
    /* Finds the columns. It leaves nothing open. */
    const Table *(*describe)(const ReaderSetup *setup, void **state, Error *err);
    /* May be called again. Stops as soon as the reception fails. */
    bool (*read)(const ReaderSetup *setup, void *state, const Reception *reception, Error *err);
    /* Where the row of that version is from, such as file:line. NULL if rows have no places. */
    const char *(*place)(const void *state, Arena *arena, Version version);
} ReaderDriver;

static inline const ReaderDriver *reader_driver_of(const Node *node) {
    return (const ReaderDriver *)node->driver;
}
