/* The plain form of values, and their bounds. */
#include <math.h>

#include "base/hash.h"
#include "sink/iceberg/parquet_parts.h"

/* A position delete's bounds tell which file it is about only if they are whole. */
enum { BOUND_BYTES = 32, PATH_BOUND_BYTES = 4096, FIRST_RESERVED_ID = 2147483447 };

PqRows pq_rows_new(Arena *arena, size_t field_count, size_t row_count) {
    PqRows rows = {0, ARENA_NEW(arena, PqVector, field_count)};
    for (size_t i = 0; i < field_count; i++)
        rows.columns[i] = (PqVector){ARENA_NEW(arena, bool, row_count),
                                     arena_alloc(arena, row_count * sizeof(PqCell))};
    return rows;
}

static size_t decimal_width(int precision) {
    Uint128 limit = 1;
    size_t width = 1;
    for (int i = 0; i < precision; i++)
        limit *= 10;
    while ((limit - 1) >> (8 * width - 1) != 0)
        width++;
    return width;
}

PqForm pq_form_of(const PqField *field) {
    switch (field->kind) {
    case TYPE_BOOL:
        return (PqForm){PQ_BOOLEAN, 1};
    case TYPE_INT32:
    case TYPE_DATE:
        return (PqForm){PQ_INT32, 4};
    case TYPE_FLOAT32:
        return (PqForm){PQ_FLOAT, 4};
    case TYPE_FLOAT64:
        return (PqForm){PQ_DOUBLE, 8};
    case TYPE_DECIMAL:
        return field->precision <= 9    ? (PqForm){PQ_INT32, 4}
               : field->precision <= 18 ? (PqForm){PQ_INT64, 8}
                                        : (PqForm){PQ_FIXED, decimal_width(field->precision)};
    case TYPE_UUID:
        return (PqForm){PQ_FIXED, 16};
    default:
        return type_is_blob(field->kind) ? (PqForm){PQ_BYTE_ARRAY, 0} : (PqForm){PQ_INT64, 8};
    }
}

static void add_big_endian(Buffer *out, Int128 scaled, size_t width) {
    uint64_t halves[] = {__builtin_bswap64((uint64_t)(scaled >> 64)),
                         __builtin_bswap64((uint64_t)scaled)};
    if (width == sizeof halves)
        buffer_add(out, halves, sizeof halves); /* inlined */
    else
        buffer_add(out, (const char *)halves + sizeof halves - width, width);
}

void pq_add_plain(Buffer *out, const PqField *field, const PqVector *vector, size_t count) {
    PqForm form = pq_form_of(field);
    for (size_t row = 0; row < count; row++) {
        const PqCell *cell = &vector->cells[row];
        if (!vector->present[row])
            continue;
        if (form.type == PQ_BYTE_ARRAY) {
            buffer_add(out, &cell->bytes.size_bytes, sizeof(uint32_t));
            buffer_add_slice(out, cell->bytes);
        } else if (field->kind == TYPE_UUID) {
            buffer_add_slice(out, cell->bytes);
        } else if (form.type == PQ_FIXED) {
            add_big_endian(out, cell->scaled, form.width_bytes);
        } else if (form.type == PQ_FLOAT) {
            buffer_add(out, &(float){(float)cell->real}, sizeof(float));
        } else { /* the low bytes come first */
            memcpy(buffer_reserve(out, sizeof(int64_t)), cell, sizeof(int64_t));
            out->size_bytes += form.width_bytes;
        }
    }
}

static bool is_real(const PqField *field) {
    return field->kind == TYPE_FLOAT32 || field->kind == TYPE_FLOAT64;
}

static size_t bound_limit(const PqField *field) {
    return field->id >= FIRST_RESERVED_ID ? PATH_BOUND_BYTES : BOUND_BYTES;
}

static inline bool bytes_precede(Slice a, Slice b) {
    if (a.size_bytes > 0 && b.size_bytes > 0 && a.data[0] != b.data[0])
        return (uint8_t)a.data[0] < (uint8_t)b.data[0];
    int order = memcmp(a.data, b.data, a.size_bytes < b.size_bytes ? a.size_bytes : b.size_bytes);
    return order < 0 || (order == 0 && a.size_bytes < b.size_bytes);
}

static inline bool precedes(const PqField *field, const PqCell *a, const PqCell *b) {
    return field->kind == TYPE_DECIMAL ? a->scaled < b->scaled
           : type_is_blob(field->kind) ? bytes_precede(a->bytes, b->bytes)
           : is_real(field)            ? a->real < b->real
                                       : a->integer < b->integer;
}

/* A byte more than the limit is kept, which tells that the value is longer. */
static void set_bound(const PqField *field, PqCell *bound, Buffer *start, const PqCell *cell) {
    *bound = *cell;
    if (field->kind <= TYPE_DECIMAL)
        return;
    size_t most = bound_limit(field) + 1;
    start->size_bytes = 0;
    buffer_add(start, cell->bytes.data,
               cell->bytes.size_bytes < most ? cell->bytes.size_bytes : most);
    bound->bytes = buffer_slice(start);
}

static void widen(PqStats *stats, const PqField *field, const PqCell *lowest,
                  const PqCell *highest) {
    if (!stats->has_values || precedes(field, lowest, &stats->lowest))
        set_bound(field, &stats->lowest, &stats->lowest_start, lowest);
    if (!stats->has_values || precedes(field, &stats->highest, highest))
        set_bound(field, &stats->highest, &stats->highest_start, highest);
    stats->has_values = true;
}

void pq_stats_add(PqStats *stats, const PqField *field, const PqVector *vector, size_t count) {
    const PqCell *lowest = NULL, *highest = NULL;
    for (size_t row = 0; row < count; row++) {
        const PqCell *cell = &vector->cells[row];
        if (!vector->present[row])
            stats->null_count++;
        else if (field->kind > TYPE_DECIMAL && highest != NULL &&
                 cell->bytes.data == highest->bytes.data &&
                 cell->bytes.size_bytes == highest->bytes.size_bytes)
            continue;
        else if (is_real(field) && isnan(cell->real))
            stats->nan_count++;
        else if (lowest == NULL)
            lowest = highest = cell;
        else if (precedes(field, highest, cell))
            highest = cell;
        else if (precedes(field, cell, lowest))
            lowest = cell;
    }
    if (lowest != NULL)
        widen(stats, field, lowest, highest);
}

void pq_stats_merge(PqStats *stats, const PqField *field, const PqStats *more) {
    stats->size_bytes += more->size_bytes;
    stats->null_count += more->null_count;
    stats->nan_count += more->nan_count;
    if (more->has_values)
        widen(stats, field, &more->lowest, &more->highest);
}

void pq_stats_free(PqStats *stats) {
    buffer_free(&stats->lowest_start);
    buffer_free(&stats->highest_start);
    *stats = (PqStats){0};
}

static bool continues_character(char c) {
    return ((uint8_t)c & 0xc0) == 0x80;
}

/* An upper bound that is cut is raised in its last byte, if that stays valid UTF-8. */
static bool add_cut(Buffer *out, const PqField *field, Slice bytes, bool is_upper) {
    bool is_text = field->kind == TYPE_TEXT;
    if (bytes.size_bytes <= bound_limit(field)) {
        buffer_add_slice(out, bytes);
        return true;
    }
    for (size_t size = bound_limit(field); size > 0; size--) {
        uint8_t last = (uint8_t)bytes.data[size - 1];
        bool is_highest = is_text ? last == 0x7f || last == 0xbf : last == 0xff;
        if ((is_text && continues_character(bytes.data[size])) || (is_upper && is_highest))
            continue;
        buffer_add(out, bytes.data, size - 1);
        buffer_add_char(out, (char)(last + is_upper));
        return true;
    }
    return false;
}

bool pq_add_plain_bound(Buffer *out, const PqField *field, const PqStats *stats, bool is_upper) {
    PqCell cell = is_upper ? stats->highest : stats->lowest;
    /* Readers do not agree on the order of UUIDs. */
    if (!stats->has_values || field->kind == TYPE_UUID)
        return false;
    if (field->kind > TYPE_DECIMAL)
        return add_cut(out, field, cell.bytes, is_upper);
    if (is_real(field) && cell.real == 0)
        cell.real = is_upper ? 0.0 : -0.0;
    pq_add_plain(out, field, &(PqVector){&(bool){true}, &cell}, 1);
    return true;
}

bool pq_add_bound(Buffer *out, const PqField *field, const PqStats *stats, bool is_upper) {
    if (field->kind != TYPE_DECIMAL || !stats->has_values)
        return pq_add_plain_bound(out, field, stats, is_upper);
    Int128 scaled = is_upper ? stats->highest.scaled : stats->lowest.scaled;
    size_t width = 1;
    while ((scaled < 0 ? ~scaled : scaled) >> (8 * width - 1) != 0)
        width++;
    add_big_endian(out, scaled, width);
    return true;
}
