/* What a statement in the binlog does to tables. */
#pragma once

#include "base/arena.h"

typedef enum {
    STATEMENT_HARMLESS,
    STATEMENT_BEGIN,
    STATEMENT_COMMIT,
    STATEMENT_ROLLBACK,
    STATEMENT_SAVEPOINT,
    STATEMENT_ROLLBACK_TO,
    STATEMENT_XA_START,
    STATEMENT_XA_END,
    STATEMENT_XA_COMMIT,
    STATEMENT_XA_ROLLBACK,
    STATEMENT_DDL,
    STATEMENT_WRITE, /* it may have changed rows that are not logged; also one that is not known */
} StatementKind;

typedef struct {
    const char *schema, *name;
} MyName;

typedef struct MyAction MyAction;

typedef struct {
    StatementKind kind;
    const char *verb;       /* its first word, for people; never any of its values */
    const char *xid;        /* of an XA statement, as it is logged: X'..',X'..',1 */
    bool opens_transaction; /* MySQL's CREATE TABLE ... START TRANSACTION, which rows follow */
    MyName truncated;       /* name is NULL unless it is a TRUNCATE */
    MyAction *actions;      /* of any other DDL, in order */
    size_t action_count;
    MyName *mentions; /* of a write: all that may be the name of a table, view or routine */
    size_t mention_count;
} MyStatement;

/* schema is the session's default, or "". sql_mode is the session's, as it is logged. text is in
 * UTF-8 if is_utf8, and else in some other character set. */
MyStatement my_statement_parse(Arena *arena, Slice text, const char *schema, uint64_t sql_mode,
                               bool is_utf8);
/* For a TRUNCATE that may be of another table than it seems: makes it call for a copy instead. */
void my_statement_doubt_truncation(Arena *arena, MyStatement *statement);
