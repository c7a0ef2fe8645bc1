/* Values in PostgreSQL's binary form. TYPE_OTHER travels as text in a binary frame. */
#pragma once

#include "data/batch.h"

/* Sets a column's kind, precision and scale from its type under any domains. */
void pg_type_column(Column *column, uint32_t type_oid, int64_t modifier, bool is_enum);
/* The built-in type whose binary form the kind is written in. */
uint32_t pg_oid_of(TypeKind kind);
const char *pg_type_of(TypeKind kind);

/* False if the bytes are malformed. */
MUST_USE bool pg_value_decode(Arena *arena, TypeKind kind, Slice bytes, Value *value);
/* Appends a length and the value, or the mark for NULL if the cell is not present. */
void pg_cell_encode(Buffer *out, TypeKind kind, Image image, size_t column);

/* Builds a one-dimensional array, to send as a binary parameter. */
void pg_array_begin(Buffer *out, TypeKind kind, size_t count);
/* The whole array of one column of the images. */
void pg_array_encode(Buffer *out, TypeKind kind, const Image *images, size_t count, size_t column);
/* An expression that unnests parameter number, an array of the column's values, to its type. */
const char *pg_unnest_sql(Arena *arena, const Column *column, size_t number);
