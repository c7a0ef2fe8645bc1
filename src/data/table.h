/* The shape of a source table. A Table does not change once it is built, so threads share it. */
#pragma once

#include "data/naming.h"

/* value.h says how each kind is held. */
typedef enum {
    TYPE_BOOL,
    TYPE_INT16,
    TYPE_INT32,
    TYPE_INT64,
    TYPE_FLOAT32,
    TYPE_FLOAT64,
    TYPE_DATE,
    TYPE_TIME,
    TYPE_TIMESTAMP,
    TYPE_TIMESTAMPTZ,
    TYPE_DECIMAL, /* this and all that follow are held in a Blob */
    TYPE_UUID,
    TYPE_BYTES,
    TYPE_TEXT,
    TYPE_JSON,
    TYPE_JSONB, /* JSON that the source has normalised */
    TYPE_OTHER, /* any other type, in the source's own text form */
} TypeKind;

typedef struct {
    const char *name;
    int number; /* the source's own id for the column, which outlasts a rename */
    TypeKind kind;
    int precision, scale;   /* of a decimal; precision 0 is unbounded */
    const char *sql_type;   /* as PostgreSQL spells it, with its schema if it is not built in */
    const char *comparable; /* a cast that PostgreSQL needs before it compares two values, or "" */
    const char *fill;       /* as text: its value in rows that are older than it; NULL for NULL */
    const void *detail;     /* the source driver's own */
    const char *declared;   /* its type in SQLite, if that is not the usual one for its kind */
    const char
        *native_type;    /* in MySQL, with any character set and collation, if it is from there */
    const char *born_as; /* in a graph: its name in the source, if it is from there */
    int key_part;        /* the part of the source's key that it comes from, from 1; else 0 */
    int identity;   /* in a route: the part of the rows' present key that it is, from 1; else 0 */
    bool blurs_key; /* different values of its key_part may have become the same */
    bool is_key;
    bool feeds_derived;
    bool is_derived;  /* computed from the row's other columns, and absent from the log */
    bool is_loose;    /* of TYPE_JSON: each value stands for one of any kind; see loose.h */
    bool is_exact;    /* a cast to it may not round */
    bool is_optional; /* in a document, it is left out where it is NULL */
} Column;

/* What a PostgreSQL destination needs before it can have a column of a type not built in. */
typedef struct {
    const char *id;         /* this and label_ids are the source's own, and outlast a rename */
    const char *schema;     /* unquoted */
    const char *sql_name;   /* quoted, with the schema */
    const char *create_sql; /* creates the type, or its extension */
    const char **label_ids;
    const char **labels; /* of an enum, in order */
    size_t label_count;
} UserType;

/* Columns that later nodes ask of a table whose own are found only as its rows come. */
typedef struct {
    const char **names;
    size_t count;
} Wishes;

typedef struct {
    const char **names;
    size_t count;
} ColumnNames;

typedef struct {
    size_t index;   /* among the tables that the pipeline carries */
    const char *id; /* the source's own, which outlasts a rename */
    const char *schema, *name;
    const char *label; /* schema.name, for people */
    bool in_default_schema;
    bool schema_is_database; /* so a destination that has both puts it in its default schema */
    Column *columns;
    size_t column_count;
    size_t *key; /* column indexes. Without any, the table is a multiset of rows */
    size_t key_count;
    ColumnNames *unique_keys; /* further ones, over whole columns of all rows */
    size_t unique_key_count;
    size_t identity_count; /* in a route: the parts of the rows' key, though columns may be gone */
    UserType *user_types;  /* each after those that it is built from */
    size_t user_type_count;
    bool refers_to_tables; /* a column's type or values name other tables */
    bool is_timeseries;
    bool has_source_key, is_answer; /* in a graph: of the table or reader that its rows come from */
    bool inserts_replace;           /* an insert may have the key of a row, and take its place */
    bool is_partial;       /* while a plan is checked: it may have columns that are not listed, */
    bool has_untyped;      /* or some whose kind is not known */
    Wishes *wishes;        /* NULL if its columns are fixed */
    bool needs_exact_copy; /* as a keyless one does, from a source that copies loosely */
    const char *src;       /* in a route: its name in expressions, and in what steps take from */
    const Naming *naming;  /* in the destination; may be NULL */
    uint64_t recipe; /* of what a route or a pool gives: changes when that is made in another way */
    uint64_t estimated_rows;
    const char *origin; /* the source's record of the table, stored so that it can tell a change */
    const void *detail; /* the source driver's own */
} Table;

static inline bool type_is_blob(TypeKind kind) {
    return kind >= TYPE_DECIMAL;
}

/* The column's index, or -1. */
int table_find_column(const Table *table, const char *name);
bool table_has_derived(const Table *table);
/* For a table that is being built, whose columns only these two have allocated. */
void table_add_column(Arena *arena, Table *table, Column column);
/* Replaces the column of that name, or adds one. Gives its index. */
size_t table_put_column(Arena *arena, Table *table, Column column);
void table_set_key(Table *table, size_t *key, size_t count);
/* Gives a column a number that follows from its name, if it has 0 or that of an earlier one. */
void table_number_apart(Table *table, size_t index);
