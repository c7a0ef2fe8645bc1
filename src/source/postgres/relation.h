/* Reads Relation messages: which of a table's columns each field of its changes is. */
#pragma once

#include "source/postgres/postgres.h"

enum { FIELD_IGNORED = -1 };

typedef struct {
    const PgColumn **items;
    size_t count;
} PgColumnList;

typedef struct {
    uint32_t oid;
    StreamTable wanted;
    PgColumnList present, earlier; /* the table's columns, now and as the log may have them */

    /* From its last Relation message. */
    bool is_present; /* it has just the columns that the table has now */
    bool is_known;   /* or those that it had at some time since the earlier ones */
    bool sends_whole_rows;
    int *columns; /* for each field: the table's column, or FIELD_IGNORED */
    size_t field_count;
    int last_number; /* columns with higher numbers had not been added yet */
} PgRelation;

void pg_relation_init(Arena *arena, PgRelation *relation, const StreamTable *wanted);
/* in is past the message's oid. */
void pg_relation_read(PgRelation *relation, Scanner *in);
