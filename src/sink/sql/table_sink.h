/* TableSink: writes one path of a blueprint to a table, inside the caller's transactions.
 *
 * It removes only rows that came from its own input. A book in the table's database lists the
 * inputs that write to each table. A sole writer takes every row for its own. Others keep a ledger
 * beside the table, which has for each key the input and the source row that it last came from. */
#pragma once

#include "client/db.h"
#include "data/view.h"
#include "plan/driver.h"

extern const Driver table_sink_driver;

typedef struct TableSink TableSink;

typedef struct {
    const Node *node;
    const Table *table;   /* the columns to write, with the key that they have by themselves */
    bool key_is_sources;  /* that key stands for the source's, one to one */
    const Table *source;  /* if that is the very table to write to; else NULL */
    bool keeps_rows;      /* it removes none, and so has no ledger */
    bool replaces;        /* without a key, a copy takes the place of all the table's rows */
    bool is_in_store;     /* else the caller has made the book: _zb_writers, of WRITERS_COLUMNS */
    const char *pipeline; /* tells it from those of other stores too */
    int64_t input;
    const int64_t *inputs; /* all of this pipeline that write to the table */
    size_t input_count;
} TableSinkSpec;

/* What the sink has found out. */
typedef struct {
    const char *claim; /* changes when none of the table's rows can be from this input */
    uint64_t basis;    /* changes when they have to be written again */
    bool appends;
    bool follows_source; /* its keys are the source's; else the last row of a key wins */
    bool needs_origins;
} TableSinkFacts;

/* Part of a transaction. Creates or adapts the table, and enters the book. It borrows db, and what
 * the spec points to, but not for closing. */
TableSink *table_sink_open(Db *db, const TableSinkSpec *spec, Error *err);
void table_sink_close(TableSink *sink);
const TableSinkFacts *table_sink_facts(const TableSink *sink);
/* Fails with ERR_OUTDATED if the table or the book has changed. With lock, the book then stays as
 * it is until the transaction ends. */
MUST_USE bool table_sink_check(TableSink *sink, bool lock, Error *err);

/* source has the view's rows as they came from the feed. origins identifies each row of the view in
 * the source, if that is needed. After ERR_DATA the caller can roll back to a savepoint, and go on.
 */
MUST_USE bool table_sink_write(TableSink *sink, const View *view, const View *source,
                               const Uint128 *origins, Error *err);
/* The input's rows that are not written before the end are then removed. With only_sweep, those
 * that are written are merely kept. */
MUST_USE bool table_sink_begin_copy(TableSink *sink, bool only_sweep, Error *err);
MUST_USE bool table_sink_end_copy(TableSink *sink, Error *err);

/* Part of a transaction: takes the pipeline out of the book and the ledgers. */
MUST_USE bool table_sinks_release(Db *db, bool is_in_store, const char *pipeline, Error *err);
