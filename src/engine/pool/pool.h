/* A pool is where a node keeps rows in the store. Legs fill it as they would a destination, and
 * another reads it as it would a source: its shelves are the tables, and its journal is the log. */
#pragma once

#include "engine/stint.h"
#include "store/journal.h"

/* For a session of the leg that starts there. */
const Node *pool_source_node(Arena *arena, const Stint *stint);
/* For one of a leg that ends at that node. The detail of each target's table is its Layout. */
const Node *pool_sink_node(Arena *arena, const Stint *stint, const Node *end);

/* The rest is for the pool's own files. tap.c: */
typedef struct {
    Node base;
    const Stint *stint;
    const Node *own;
} PoolNode;

/* One thread's connection to a pool. */
typedef struct {
    const PoolNode *node;
    Store *store;
    Db *db;
    Journal journal;
    uint64_t prepared_count; /* the store's connection_count then */
} Tap;

Tap tap_open(const PoolNode *node, const Event *stop);
void tap_close(Tap *tap);
/* Each begins a transaction, which store_end is to end. One that reads sees one moment, and fails
 * with ERR_OUTDATED unless the journal has that revision, or that is -1. */
MUST_USE bool tap_begin_reading(Tap *tap, int64_t revision, JournalState *state, Error *err);
MUST_USE bool tap_begin_writing(Tap *tap, Error *err);
/* Outside a transaction. */
MUST_USE bool tap_look(Tap *tap, JournalState *state, Error *err);
/* Set when the journal has grown. May be NULL. */
Event *tap_news(const Tap *tap);

/* entries.c: what a journal holds. An entry starts with its sort, since an edit can change that of
 * the pool. The decoders take what follows. One of a pool of rows is a list of marks. */
enum { ENTRY_OF_MARKS = 'M', ENTRY_OF_EVENTS = 'E' };

typedef struct {
    uint32_t table_id;
    Slice link; /* the up of a row that has come, changed or gone */
    Slice
        key; /* of a root that was there before: an image with just that link's columns; or empty */
} Mark;

void mark_encode(Buffer *entry, const Mark *mark);
Mark mark_decode(Scanner *in);
/* One of events is a batch with the names and kinds of its columns, since those may change. */
void events_encode(Buffer *entry, uint32_t table_id, Batch *batch);
/* The batch is in changes. NULL if the entry is damaged. */
Batch *events_decode(Changes *changes, Slice entry, uint32_t *table_id);
