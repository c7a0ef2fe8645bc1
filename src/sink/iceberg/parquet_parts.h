/* What the Parquet files' writer and reader share. The numbers are those of parquet.thrift. */
#pragma once

#include "sink/iceberg/parquet.h"
#include "sink/iceberg/thrift.h"

#define PQ_MAGIC "PAR1"

typedef enum {
    PQ_BOOLEAN,
    PQ_INT32,
    PQ_INT64,
    PQ_INT96,
    PQ_FLOAT,
    PQ_DOUBLE,
    PQ_BYTE_ARRAY,
    PQ_FIXED
} PqType;

typedef enum {
    PQ_PLAIN,
    PQ_PLAIN_DICTIONARY = 2,
    PQ_RLE,
    PQ_DELTA = 5,
    PQ_DELTA_LENGTHS,
    PQ_DELTA_BYTES,
    PQ_DICTIONARY,
    PQ_SPLIT,
} PqEncoding;

enum { PQ_DATA_PAGE, PQ_DICTIONARY_PAGE = 2, PQ_DATA_PAGE_V2 };
enum { PQ_REQUIRED, PQ_OPTIONAL };

/* How a column's values are stored. */
typedef struct {
    PqType type;
    size_t width_bytes; /* 0 for a byte array */
} PqForm;

/* parquet_values.c */
PqForm pq_form_of(const PqField *field);
/* Appends the present cells, in the plain encoding but with a byte for each boolean. */
void pq_add_plain(Buffer *out, const PqField *field, const PqVector *vector, size_t count);
void pq_stats_add(PqStats *stats, const PqField *field, const PqVector *vector, size_t count);
void pq_stats_merge(PqStats *stats, const PqField *field, const PqStats *more);
void pq_stats_free(PqStats *stats);
/* As pq_add_bound, but in Parquet's form. */
bool pq_add_plain_bound(Buffer *out, const PqField *field, const PqStats *stats, bool is_upper);

/* parquet_chunk.c: one column of the row group that is being written. */
typedef struct {
    const PqField *field;
    Buffer present, plain; /* of the page: a bool for each row, and the values */
    Buffer pages;          /* those that have ended */
    size_t raw_bytes;      /* their size before compression */
    PqStats stats;

    Buffer dictionary; /* plain values */
    struct PqIndex *index;
    size_t entry_count;
    bool is_diverse; /* so further pages do without the dictionary */
} PqChunk;

typedef struct {
    ZSTD_CCtx *compressor;
    Buffer page, packed;
} PqPress;

void pq_chunk_add(PqChunk *chunk, PqPress *press, const PqVector *vector, size_t count);
size_t pq_chunk_held_bytes(const PqChunk *chunk);
/* Ends its last page, and appends the page of its dictionary to out, if it has one. */
void pq_chunk_end(PqChunk *chunk, PqPress *press, Buffer *out);
/* Leaves it ready for the next group. */
void pq_chunk_clear(PqChunk *chunk);

/* parquet_decode.c: each reads its input as values are asked for, and sets in.failed. */
typedef struct {
    Scanner in;
    unsigned width; /* in bits */
    uint64_t left;  /* of the run */
    uint64_t value; /* which it repeats; or else the next bit of */
    Slice packed;
    bool repeats;
} PqRuns;

typedef struct {
    Scanner in;
    uint64_t left, per_miniblock, miniblock_count;
    uint64_t last, lowest_delta;
    Slice widths; /* of the block's miniblocks that are yet to come */
    PqRuns miniblock;
    bool has_begun;
} PqDeltas;

typedef struct {
    const PqField *field;
    PqForm form;
    PqEncoding encoding;
    Scanner in;
    PqRuns runs;
    PqDeltas deltas, prefixes;
    Buffer previous;
    size_t next; /* of a page that is split into streams */
    const PqCell *dictionary;
    size_t entry_count;
} PqDecoder;

uint64_t pq_runs_next(PqRuns *runs);
/* False if it is not known here. */
MUST_USE bool pq_decoder_start(PqDecoder *decoder, int64_t encoding, Slice values);
/* Fills the present cells, which borrow from the page, the dictionary or the arena. */
MUST_USE bool pq_decode(PqDecoder *decoder, Arena *arena, PqVector *vector, size_t count);
