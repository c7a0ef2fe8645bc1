/* Rows as JSON objects of their values' text, for people and for the store. */
#pragma once

#include <jansson.h>

#include "data/batch.h"

/* The caller owns these. Unsent columns are left out. */
json_t *row_to_json(const Table *table, Image image);
/* In the key's order. Of a keyless table, the whole row. */
json_t *key_to_json(const Table *table, Image image);
/* Sets the key of a row's new image. It goes by order, so names may have changed. */
MUST_USE bool key_from_json(Batch *batch, size_t row, const char *text);

/* For the store: a value that its text does not tell, such as a number in a loose column or text
 * that is not UTF-8, is a list of that text and its bytes. One that was not sent is false. */
json_t *row_to_exact_json(const Table *table, Image image);
/* From that back to what row_to_json gives. NULL if it is no JSON. */
json_t *row_show_exact(const char *text);
/* Sets a row's new image from that, by its columns' names. One that is missing is NULL. */
MUST_USE bool row_from_json(Batch *batch, size_t row, const char *text);

/* For programs: numbers and booleans as such, bytes in base64, and the rest as text. An image with
 * no columns is null. */
void row_json_add_image(Buffer *out, const Table *table, const Vector *columns, size_t row);
void row_json_add_value(Buffer *out, TypeKind kind, const Value *value);
void row_json_add_string(Buffer *out, Slice text);
