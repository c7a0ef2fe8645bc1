/* What PostgreSQL or SQLite says of one table that a user has named. */
#pragma once

#include "client/db.h"
#include "data/table.h"

/* A unique index of plain columns, over all rows. */
typedef struct {
    size_t *columns;
    const char **collations; /* in SQLite */
    size_t count;
    bool is_primary, is_deferrable;
} UniqueKey;

typedef struct {
    bool is_required;      /* NOT NULL */
    bool is_generated;     /* computed from the others */
    const char *base_type; /* in PostgreSQL: without domain or length, so a cast cuts nothing */
} ColumnFacts;

typedef struct {
    bool exists;
    bool is_table; /* and no view, or the like */
    bool is_partitioned, has_row_id;
    bool has_references;     /* by a foreign key, either way */
    size_t constraint_count; /* unique and exclusion indexes of any kind */
    Table table;             /* with no key. Of a missing one, the names that it would get */
    const char *sql_name;    /* quoted, with the schema */
    const char *from;        /* without tables that merely inherit from it */
    ColumnFacts *columns;
    UniqueKey *uniques; /* the primary key first */
    size_t unique_count;
    /* The numbers of the fields of a PostgreSQL row, and then the highest that it has had. */
    int *layout;
    size_t layout_count;
} TableFacts;

/* name is name or schema.name, each perhaps in double quotes. In SQLite a dot is part of it. */
const char *catalog_sql_name(Arena *arena, DbKind kind, const char *name);
/* Fails with ERR_CONFIG if the database cannot have such a name. */
MUST_USE bool catalog_check_name(DbKind kind, const char *name, Error *err);
/* The name less its schema and quotes. */
const char *catalog_bare_name(Arena *arena, DbKind kind, const char *name);
MUST_USE bool catalog_describe(Db *db, Arena *arena, const char *name, TableFacts *facts,
                               Error *err);
/* Cheap, and changes when the description would. "" for a missing table. */
MUST_USE bool catalog_stamp(Db *db, Arena *arena, const char *name, const char **stamp, Error *err);
Column catalog_sqlite_column(const char *name, const char *declared);
/* As the database compares names; or -1. */
int catalog_find_column(DbKind kind, const Table *table, const char *name);
/* Whether the index has just these columns, in any order. */
bool catalog_key_is(const UniqueKey *unique, const size_t *columns, size_t count);

/* SQL for the stamp of the PostgreSQL table whose row of pg_class is c. */
#define CATALOG_PG_STAMP                                                                           \
    "concat_ws(' ', c.oid, c.relnamespace, c.relname, c.relnatts,"                                 \
    " (SELECT string_agg(attnum || ':' || xmin, ',' ORDER BY attnum) FROM pg_attribute"            \
    "  WHERE attrelid = c.oid AND attnum > 0),"                                                    \
    " (SELECT string_agg(indexrelid || ':' || indisvalid, ',' ORDER BY indexrelid) FROM pg_index"  \
    "  WHERE indrelid = c.oid AND indisunique))"
