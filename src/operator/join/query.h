/* A join's SELECT, as a tree. */
#pragma once

#include <jansson.h>

#include "data/table.h"
#include "plan/findings.h"

#define SQL_NOT_PARSABLE "dsl.join-sql-not-parsable"
#define SQL_UNSUPPORTED "dsl.join-sql-unsupported"
#define SQL_INVALID "actuation.join-sql-invalid"

enum { SQL_MAX_BYTES = 64 * 1024, SQL_MAX_NESTING = 64, SQL_MAX_HEIGHT = 500, SQL_MAX_TABLES = 64 };

typedef enum {
    SQL_COLUMN,
    SQL_STAR, /* only as a whole item of the select list */
    SQL_NUMBER,
    SQL_STRING,
    SQL_TRUTH, /* its variant is 0 or 1 */
    SQL_NULL,
    SQL_AND, /* this and the next take any number of operands */
    SQL_OR,
    SQL_NOT,
    SQL_IS_NULL,
    SQL_IS_TRUE,
    SQL_COMPARE,    /* its variant is the set of Orders for which it holds */
    SQL_ARITHMETIC, /* its variant is the operator's character */
    SQL_IN,
    SQL_BETWEEN,
    SQL_LIKE,
    SQL_CASE, /* conditions and results in turn, and then the ELSE; with variant 1, after a subject
               */
    SQL_COALESCE,
    SQL_CAST, /* its variant is a text's greatest length, or 0 */
    SQL_CONCAT,
    SQL_UPPER,
    SQL_LOWER,
    SQL_LENGTH,
    SQL_SUBSTRING,
} SqlForm;

typedef struct SqlValue {
    SqlForm form;
    int variant;
    struct SqlValue **operands;
    size_t count;
    const char *qualifier; /* of a column or a star; may be NULL */
    const char *text;      /* a column's name, or a literal */
    const Column *type;    /* of a cast */
    const char *at;        /* in the SQL */
    int height;
} SqlValue;

typedef struct {
    SqlValue *value;
    const char *name; /* may be NULL */
} SqlItem;

typedef enum { SQL_FROM, SQL_INNER, SQL_LEFT, SQL_RIGHT } SqlJoin;

typedef struct {
    const char *alias; /* of the step's from */
    const char *name; /* by which columns are qualified. NULL for the alias, until it is resolved */
    SqlJoin join;
    SqlValue *on;
    const char *at;
} SqlRelation;

typedef struct {
    const char *sql, *path;
    Findings *findings;
    bool has_failed;
    SqlItem *items;
    size_t item_count;
    SqlRelation *relations; /* as they are written */
    size_t relation_count;
    SqlValue *where; /* may be NULL */
} Query;

/* parser.c. In the findings' arena. NULL, with a problem added at path. */
Query *query_parse(const char *sql, const char *path, Findings *findings);

/* query.c */
/* Adds a problem at that place in the SQL. Only the first is added, and gives true. */
bool query_fail(Query *query, const char *code, const char *at, const char *fmt, ...) PRINTF(4);
void query_refuse(Query *query, const char *at, const char *construct, const char *hint);
enum { NAME_UNKNOWN = -1, NAME_AMBIGUOUS = -2 };
/* Its index: spelled just so, or else in another case. Names may be NULL. */
int query_find_name(const char *name, const char *const *names, size_t count);
/* The index of the relation that qualifies a column or a star, or -1 with a problem. */
int query_find_relation(Query *query, const SqlValue *column);

/* tree.c. Gives each relation its alias's spelling and its name. See join_tree. */
json_t *query_resolve(Query *query, const char *const *aliases, size_t alias_count);
