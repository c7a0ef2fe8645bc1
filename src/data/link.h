/* Some columns of a row as bytes that are equal if the values are, whatever their kinds, and that
 * sort as the values do: numbers by value, text by its bytes, NULL last. They are stored. */
#pragma once

#include "data/batch.h"

typedef struct {
    size_t *columns;
    size_t count;
} Link;

/* Appends them whole. False if one is NULL. */
bool link_add(Buffer *out, const Table *table, Link link, Image image);
/* Short enough for an index: the end of a long one becomes its hash. It has no data if a value is
 * NULL, unless keeps_null. */
Slice link_value(Arena *arena, Buffer *scratch, const Table *table, Link link, Image image,
                 bool keeps_null);
/* Whether values of the two can be equal. */
bool link_can_match(const Column *a, const Column *b);
int link_compare(Slice a, Slice b);
