/* PostgreSQL's arrays, which are held as TYPE_OTHER in their text form. */
#pragma once

#include "data/value.h"

/* False if the column is no array. Elements of a type that is not built in are TYPE_OTHER. */
bool array_element_kind(const Column *column, TypeKind *kind);
/* The column of an array's elements, under the same name and number. */
Column array_element_column(Arena *arena, const Column *array);

typedef enum {
    ARRAY_OPEN, /* once for each dimension */
    ARRAY_CLOSE,
    ARRAY_NULL,
    ARRAY_ELEMENT,
    ARRAY_END,
    ARRAY_MALFORMED
} ArrayToken;

typedef struct {
    Scanner in;
    char delimiter;
    size_t depth;
    bool has_begun;
    Buffer unescaped;
} ArrayReader;

/* Bounds, as in [0:1]={a,b}, are passed over. */
ArrayReader array_reader_of(const Column *column, Slice text);
/* An element's text lasts until the next call. */
ArrayToken array_next(ArrayReader *reader, Slice *element);
void array_reader_free(ArrayReader *reader);
