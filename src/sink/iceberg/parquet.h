/* Parquet files of flat columns, in Iceberg's types. */
#pragma once

#include <zstd.h>

#include "base/buffer.h"
#include "data/table.h"

__extension__ typedef __int128 Int128 __attribute__((aligned(8)));

typedef struct {
    const char *name;
    int id;
    TypeKind kind; /* never TYPE_INT16, nor one after TYPE_TEXT */
    int precision, scale;
    bool is_required;
} PqField;

/* Dates and timestamps count from 1970. */
typedef union {
    int64_t integer;
    double real;
    Int128 scaled; /* a decimal, times ten to its scale */
    Slice bytes;
} PqCell;

typedef struct {
    bool *present;
    PqCell *cells;
} PqVector;

enum { PQ_MAX_ROWS = 1024 };

typedef struct {
    size_t count;      /* up to PQ_MAX_ROWS */
    PqVector *columns; /* by field */
} PqRows;

/* With room for so many rows, and none in it. */
PqRows pq_rows_new(Arena *arena, size_t field_count, size_t row_count);

/* What is known of a column's values. A bound that is too long is cut, and still is a bound. */
typedef struct {
    int64_t size_bytes, null_count, nan_count;
    bool has_values;                    /* other than NULL and NaN */
    PqCell lowest, highest;             /* of a number */
    Buffer lowest_start, highest_start; /* of text or bytes */
} PqStats;

/* Appends it in Iceberg's form. False if there is none. */
bool pq_add_bound(Buffer *out, const PqField *field, const PqStats *stats, bool is_upper);

typedef struct PqWriter PqWriter;

/* Borrows its arguments. Writers of one thread may share the compressor. */
PqWriter *pq_writer_new(const PqField *fields, size_t count, ZSTD_CCtx *compressor);
void pq_writer_free(PqWriter *writer);
void pq_write(PqWriter *writer, const PqRows *rows);
/* The memory that the row group takes so far. */
size_t pq_held_bytes(const PqWriter *writer);

/* Takes the file's next bytes. */
typedef bool PqOutput(void *context, Slice bytes, Error *err);
MUST_USE bool pq_end_group(PqWriter *writer, PqOutput *output, void *context, Error *err);
MUST_USE bool pq_end_file(PqWriter *writer, PqOutput *output, void *context, Error *err);
/* Of the groups that have ended. */
const PqStats *pq_stats(const PqWriter *writer, size_t field);

typedef struct {
    /* Appends exactly so many bytes. */
    bool (*read)(void *context, uint64_t offset, size_t size_bytes, Buffer *out, Error *err);
    void *context;
    uint64_t size_bytes;
} PqInput;

/* May change the rows, which it borrows for the call. */
typedef bool PqVisitor(void *context, PqRows *rows, Error *err);
/* Gives these fields of every row, in order. A field that the file lacks is NULL. */
MUST_USE bool pq_read(const PqInput *input, const PqField *fields, size_t count, PqVisitor *visit,
                      void *context, Error *err);
