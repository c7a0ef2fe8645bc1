/* MySQL's types and values. A value is the same whether it was selected or logged. */
#pragma once

#include "client/mysql.h"
#include "data/changes.h"
#include "plan/driver.h"

/* As information_schema.columns has them; "" for NULL. */
typedef struct {
    const char *name, *column_type, *charset, *collation;
} MyColumnFacts;

/* Sets the name, the kind, the types and the detail. Fails with ERR_CONFIG if it cannot be carried.
 */
MUST_USE bool my_column_describe(Arena *arena, const MyColumnFacts *facts, Column *column,
                                 Error *err);
/* Of two native types: whether altering a column from one to the other keeps its kind and every
 * value. */
bool my_type_keeps_values(const char *former, const char *native_type);
/* What to select, for an expression of the column's type such as its quoted name. */
const char *my_column_select(Arena *arena, const Column *column, const char *expression);
/* SQL that equals the value when it is compared with the column, through an index. */
const char *my_column_literal(Arena *arena, const Column *column, Value value);
/* Whether it compares with such literals in the order in which it sorts. */
bool my_column_has_ranges(const Column *column);

/* What one thread needs to read values. */
typedef struct MyDecoder MyDecoder;

/* For the columns of those tables. The connection is borrowed for this call. Substitutions are
 * counted through the owner, unless it is NULL. */
MyDecoder *my_decoder_open(My *my, const Table *const *tables, size_t count, const Owner *owner,
                           Error *err);
/* Readies it for layouts, which know a character set only by the number of a collation. */
MUST_USE bool my_decoder_learn_collations(MyDecoder *decoder, My *my, Error *err);
/* Does nothing to NULL. */
void my_decoder_close(MyDecoder *decoder);

/* Fills a row's new image from what my_column_select gave for each column. A field that is not of
 * its column's type is ERR_SCHEMA, and a key that would need a substitute is ERR_DATA. */
MUST_USE bool my_decode_selected(MyDecoder *decoder, const Slice *fields, Batch *batch, size_t row,
                                 Error *err);

/* How the rows of a table are logged. */
typedef struct MyLayout MyLayout;

/* From what follows the names in a table map. Fails with ERR_CONFIG if that lacks the full
 * metadata. */
MyLayout *my_layout_read(MyDecoder *decoder, Arena *arena, Slice description, Error *err);
const char *const *my_layout_names(const MyLayout *layout, size_t *count);
/* columns has for each name the index of the table's column, or -1. Columns that no name has get
 * their fill. Fails with ERR_SCHEMA if a field is not of its column's kind. */
MUST_USE bool my_layout_bind(MyLayout *layout, const Table *table, const int *columns, Error *err);
/* Adds the changes of a rows event of any type, whose body is without the header and checksum. Each
 * takes the next version after *version, and an update or delete has its whole old row. Fails with
 * ERR_CONFIG if a row is not logged whole. */
MUST_USE bool my_decode_rows(MyDecoder *decoder, const MyLayout *layout, uint8_t event_type,
                             Slice body, Version *version, Changes *changes, Error *err);
