/* What the SQL clients share: parameters, results and quoting. Statements use $1, $2, ... */
#pragma once

#include <stdlib.h>

#include "base/buffer.h"

typedef struct {
    enum { PARAM_NULL, PARAM_INT, PARAM_TEXT, PARAM_BYTES } kind;
    int64_t integer;
    Slice bytes;
} Param;

typedef struct {
    const Param *items;
    size_t count;
} Params;

#define PARAMS(...) ((Params){(const Param[]){__VA_ARGS__}, COUNT_OF(((Param[]){__VA_ARGS__}))})
#define NO_PARAMS ((Params){NULL, 0})

static inline Param param_int(int64_t value) {
    return (Param){.kind = PARAM_INT, .integer = value};
}

/* NULL gives SQL NULL. */
static inline Param param_text(const char *text) {
    return text ? (Param){.kind = PARAM_TEXT, .bytes = slice_of(text)} : (Param){0};
}

static inline Param param_bytes(Slice bytes) {
    return (Param){.kind = PARAM_BYTES, .bytes = bytes};
}

/* A whole answer, owned by an arena. Every cell ends in a NUL; that of SQL NULL has NULL data. */
typedef struct {
    size_t count, column_count;
    Slice *cells;
} Rows;

/* A cell that the answer does not have reads as NULL. */
static inline Slice rows_cell(const Rows *rows, size_t row, size_t column) {
    bool exists = row < rows->count && column < rows->column_count;
    return exists ? rows->cells[row * rows->column_count + column] : (Slice){NULL, 0};
}

static inline bool rows_is_null(const Rows *rows, size_t row, size_t column) {
    return rows_cell(rows, row, column).data == NULL;
}

/* "" for NULL. */
static inline const char *rows_text(const Rows *rows, size_t row, size_t column) {
    const char *text = rows_cell(rows, row, column).data;
    return text ? text : "";
}

static inline int64_t rows_int(const Rows *rows, size_t row, size_t column) {
    return strtoll(rows_text(rows, row, column), NULL, 10);
}

static inline bool rows_bool(const Rows *rows, size_t row, size_t column) {
    char first = rows_text(rows, row, column)[0];
    return first == 't' || first == '1';
}

/* "name" and 'text', by the standard's rules, which PostgreSQL (as we set it) and SQLite follow. */
const char *sql_name(Arena *arena, const char *name);
const char *sql_literal(Arena *arena, const char *text);
/* "schema"."name", or "name" if schema is NULL. */
const char *sql_qualified(Arena *arena, const char *schema, const char *name);
/* Between two marks, with a backslash before each mark and backslash inside. */
const char *sql_backslashed(Arena *arena, char mark, const char *text);
