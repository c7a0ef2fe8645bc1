/* The sink that fills a pool. Each write is a transaction of its own, with the journal's entries
 * and the highest version that each input has taken, so a replay changes nothing. */
#pragma once

#include "engine/pool/layout.h"
#include "engine/pool/pool.h"
#include "plan/operator.h"
#include "store/pools.h"

typedef struct {
    Target *target;
    const Layout *layout; /* of the rows that it is given */
    const char *text;     /* that of the rows that the pool gives, as it is stored */
    PoolRecord record;

    /* Of events. */
    void *gate; /* the state of the node's operator; NULL if that is an output */
    const Table *gated, *given;
    Link order; /* of a copy */
    atomic_int next_number;
    Books books;
} Input;

typedef struct {
    Sink base;
    const PoolNode *node;
    const Owner *owner;
    Tap tap;
    Arena arena, scratch;
    Input *inputs;
    size_t input_count;
    bool is_of_events;
    uint64_t formulas_hash;
    Buffer entry, bytes;
    size_t unchecked_bytes; /* added since the journal's size was last looked at */
} Intake;

/* intake.c: part of a transaction. Unless is_last, only an entry that has grown large is added. */
MUST_USE bool intake_flush(Intake *intake, bool is_last, Error *err);

/* rows.c */
/* For a batch of a copy. They last as long as the arena. */
ShelfRow *rows_to_shelve(Arena *arena, Buffer *scratch, const Layout *layout, const Batch *batch);
MUST_USE bool rows_take(Intake *intake, Input *input, const Batch *batch, size_t first_row,
                        Error *err);
/* Visits a shelf's rows in order, in batches of version 0. It may use the connection meanwhile. */
MUST_USE bool rows_scan(Db *db, const Shelf *shelf, const Table *table, BatchVisitor *visit,
                        void *context, Error *err);

/* events.c */
MUST_USE bool events_open(Intake *intake, Findings *findings, Error *err);
ShelfRow *events_to_shelve(Arena *arena, Buffer *scratch, Input *input, const Batch *batch);
/* Part of a transaction: passes a finished copy through the node, if that is still to do. */
MUST_USE bool events_take_copy(Intake *intake, Input *input, Error *err);
MUST_USE bool events_take(Intake *intake, Input *input, Batch *batch, size_t first_row, Error *err);
