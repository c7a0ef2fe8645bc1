/* Avro's container files, in which Iceberg lists its files. Values are held as JSON: bytes as
 * strings that need not be UTF-8, and a record as an object whose keys are its fields' ids, since
 * writers differ in the names. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

/* The schema may have records, arrays, unions with null first, and int, long, boolean, string and
 * bytes. A missing value is written as null, or else as zero or empty. */
void avro_add(Buffer *out, const json_t *schema, const json_t *value);
/* Appends a whole file around so many values. header is an object of strings. */
void avro_add_file(Buffer *out, const json_t *schema, const json_t *header, Slice values,
                   size_t count);

/* Borrows the value for the call. */
typedef bool AvroVisitor(void *context, json_t *value, Error *err);
/* Reads a file by the schema that it holds. header may be NULL; the caller releases it. */
MUST_USE bool avro_read(Slice file, json_t **header, AvroVisitor *visit, void *context, Error *err);
