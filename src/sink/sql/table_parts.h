/* What the files of TableSink share. */
#pragma once

#include "client/catalog.h"
#include "sink/sql/sql_sink.h"
#include "sink/sql/table_sink.h"

enum { PART_ROWS, PART_LEDGER, PART_COUNT };
enum { LEDGER_INPUT, LEDGER_ORIGIN, LEDGER_STAMP }; /* they follow the key */

struct TableSink {
    SqlSink *sql; /* its arena owns all of this */
    TableSinkSpec spec;
    TableSinkFacts facts;
    const char *name; /* as the definition has it */
    const char *book;
    TableFacts found;
    const char *stamp;
    bool made_table; /* this input or another */
    bool is_new_table, is_sole;
    bool is_alone;     /* no other input is in the book */
    const char *given; /* JSON: the key and types that this input had last; or "" */
    bool amends;       /* it writes back to the very rows that it reads */

    Table tables[PART_COUNT]; /* the rows' has the spec's columns, with the table's own types */
    Target targets[PART_COUNT];
    SqlTable parts[PART_COUNT];
    TableState state;

    bool has_ledger; /* a sole writer has one only while it copies over older rows */
    bool is_copying, only_sweeps;
    int64_t stamp_of_rows; /* marks the ledger's rows of this copy, or this write */
    Changes changes;
};

/* table_target.c */
/* Makes sink->parts[part] stand for sink->tables[part]. */
void table_sink_place(TableSink *sink, size_t part);
MUST_USE bool table_sink_find_table(TableSink *sink, Error *err);
/* Settles the columns and the key. */
MUST_USE bool table_sink_fit_table(TableSink *sink, Error *err);
MUST_USE bool table_sink_has_rows(TableSink *sink, bool *has_rows, Error *err);

/* The column's type in this database. */
MUST_USE bool table_sink_choose_type(TableSink *sink, Column *column, Error *err);
MUST_USE bool table_sink_describe(TableSink *sink, Error *err);

/* table_follow.c: a table that a sink made follows its input. */
/* What to keep as given. */
const char *table_sink_given(TableSink *sink);
/* Makes an empty one anew if its key has changed. */
MUST_USE bool table_sink_follow_key(TableSink *sink, Error *err);
MUST_USE bool table_sink_follow_input(TableSink *sink, Error *err);

/* table_amend.c */
/* An update of those rows, one for each key, that are there and still have some old values. */
typedef struct {
    const SqlTable *part;
    ColumnList written, guarded;
    const Image *images, *olds; /* an old value that is unsent matches any */
    size_t count;
} Amendment;
MUST_USE bool table_sink_amend(TableSink *sink, const Amendment *amendment, Error *err);

/* table_append.c: leaves the rows to the caller, unless *is_written. They have been cast. */
MUST_USE bool table_sink_append_by_copy(TableSink *sink, Arena *arena, const View *view,
                                        bool *is_written, Error *err);

/* table_book.c */
/* Locks the table's entries. */
MUST_USE bool table_sink_open_book(TableSink *sink, Error *err);
/* Forgets those whose table or ledger is gone, and sets made_table, is_alone and given. */
MUST_USE bool table_sink_read_book(TableSink *sink, Error *err);
MUST_USE bool table_sink_enter_book(TableSink *sink, Error *err);
/* Makes an empty ledger for the sink's key, in place of any that there is. */
MUST_USE bool table_sink_new_ledger(TableSink *sink, Error *err);
MUST_USE bool table_sink_drop_ledger(TableSink *sink, Error *err);
