/* Makes one column's pages. A page is plain, or refers to a dictionary while the values are few. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/memory.h"
#include "sink/iceberg/parquet_parts.h"

enum {
    PAGE_ROWS = 20000,
    PAGE_BYTES = 256 << 10,
    ZSTD_LEVEL = 1,
    FEWEST_FOR_DICTIONARY = 32,
    MAX_ENTRIES = 4096,
    SLOT_COUNT = 2 * MAX_ENTRIES,
    MAX_DICTIONARY_BYTES = 256 << 10,
};

typedef struct PqIndex {
    uint16_t slots[SLOT_COUNT];       /* an entry, plus one */
    uint32_t starts[MAX_ENTRIES + 1]; /* in the dictionary */
} PqIndex;

static void add_packed(Buffer *out, const uint8_t *values, size_t count, unsigned width) {
    size_t size_bytes = (count + 7) / 8 * width;
    uint8_t *bytes = memset(buffer_extend(out, size_bytes), 0, size_bytes);
    if (width >= 8)
        memcpy(bytes, values, count * (width / 8));
    for (size_t i = 0; width < 8 && i < count; i++)
        bytes[i * width / 8] |= (uint8_t)(values[i] << i * width % 8);
}

static bool is_repeated(Slice values, size_t each) {
    return memcmp(values.data, values.data + each, values.size_bytes - each) == 0;
}

/* One run, of a repeated value or of packed ones; the compression does the rest. width is a power
 * of two, and each value has as many whole bytes as that takes. */
static void add_run(Buffer *out, Slice values, unsigned width) {
    size_t each = (width + 7) / 8, count = values.size_bytes / each;
    bool repeats = is_repeated(values, each);
    buffer_add_leb128(out, repeats ? count << 1 : (count + 7) / 8 << 1 | 1);
    if (repeats)
        buffer_add(out, values.data, each);
    else
        add_packed(out, (const uint8_t *)values.data, count, width);
}

static Slice entry_of(const PqChunk *chunk, size_t entry) {
    const uint32_t *starts = chunk->index->starts;
    return (Slice){chunk->dictionary.data + starts[entry], starts[entry + 1] - starts[entry]};
}

/* -1 if it is new, and there is no room. */
static int find_entry(PqChunk *chunk, Slice value, size_t most_entries) {
    PqIndex *index = chunk->index;
    for (uint64_t hash = hash64(value, 0);; hash++) {
        uint16_t *slot = &index->slots[hash % SLOT_COUNT];
        if (*slot != 0 && !slice_equal(entry_of(chunk, *slot - 1U), value))
            continue;
        if (*slot != 0)
            return *slot - 1;
        if (chunk->entry_count >= most_entries ||
            chunk->dictionary.size_bytes + value.size_bytes > MAX_DICTIONARY_BYTES)
            return -1;
        buffer_add_slice(&chunk->dictionary, value);
        *slot = (uint16_t)++chunk->entry_count;
        index->starts[*slot] = (uint32_t)chunk->dictionary.size_bytes;
        return *slot - 1;
    }
}

/* Appends two bytes for each of the page's values. False if the dictionary does not pay. */
static bool look_up(PqChunk *chunk, Buffer *entries) {
    size_t width = pq_form_of(chunk->field).width_bytes, rows = chunk->present.size_bytes;
    size_t had_count = chunk->entry_count, had_bytes = chunk->dictionary.size_bytes;
    size_t most = had_count + rows / 2 < MAX_ENTRIES ? had_count + rows / 2 : MAX_ENTRIES;
    if (chunk->index == NULL)
        chunk->index = memory_zeroed(sizeof *chunk->index);
    Slice plain = buffer_slice(&chunk->plain);
    int entry = 0;
    for (size_t at = 0; entry >= 0 && at < plain.size_bytes;) {
        uint32_t length = 0;
        if (width == 0)
            memcpy(&length, plain.data + at, sizeof length);
        Slice value = {plain.data + at, width ? width : sizeof length + length};
        /* In a copy, our own columns have one value throughout. */
        size_t count = at == 0 && is_repeated(plain, value.size_bytes)
                           ? plain.size_bytes / value.size_bytes
                           : 1;
        entry = find_entry(chunk, value, most);
        for (at += count * value.size_bytes; count > 0; count--)
            buffer_add(entries, &(uint16_t){(uint16_t)entry}, sizeof(uint16_t));
    }
    if (entry >= 0)
        return true;
    chunk->is_diverse = true;
    chunk->entry_count = had_count;
    chunk->dictionary.size_bytes = had_bytes;
    return false;
}

static PqEncoding add_values(PqChunk *chunk, Buffer *page, Buffer *entries) {
    entries->size_bytes = 0;
    if (chunk->field->kind == TYPE_BOOL) {
        add_packed(page, (const uint8_t *)chunk->plain.data, chunk->plain.size_bytes, 1);
        return PQ_PLAIN;
    }
    /* Some readers take no dictionary's page after a plain one. */
    chunk->is_diverse |=
        chunk->plain.size_bytes == 0 ||
        (chunk->entry_count == 0 && chunk->present.size_bytes < FEWEST_FOR_DICTIONARY);
    if (chunk->is_diverse || !look_up(chunk, entries)) {
        buffer_add_slice(page, buffer_slice(&chunk->plain));
        return PQ_PLAIN;
    }
    unsigned width = 1;
    while (chunk->entry_count > 1U << width)
        width *= 2;
    if (width <= 8) {
        entries->size_bytes /= 2;
        for (size_t i = 0; i < entries->size_bytes; i++)
            entries->data[i] = entries->data[2 * i];
    }
    buffer_add_char(page, (char)width);
    add_run(page, buffer_slice(entries), width);
    return PQ_DICTIONARY;
}

static void add_page(PqChunk *chunk, PqPress *press, Buffer *out, Slice raw, int type, size_t count,
                     PqEncoding encoding) {
    size_t most = ZSTD_compressBound(raw.size_bytes), start = out->size_bytes;
    buffer_clear(&press->packed);
    size_t size_bytes = ZSTD_compressCCtx(press->compressor, buffer_reserve(&press->packed, most),
                                          most, raw.data, raw.size_bytes, ZSTD_LEVEL);
    memory_check(ZSTD_isError(size_bytes) ? NULL : press); /* with that room, it lacked memory */
    ThriftOut header = {out, 0};
    thrift_i32(&header, 1, type);
    thrift_i32(&header, 2, (int64_t)raw.size_bytes);
    thrift_i32(&header, 3, (int64_t)size_bytes);
    ThriftOut details = thrift_struct(&header, type == PQ_DATA_PAGE ? 5 : 7);
    thrift_i32(&details, 1, (int64_t)count);
    thrift_i32(&details, 2, encoding);
    for (int id = 3; type == PQ_DATA_PAGE && id <= 4; id++)
        thrift_i32(&details, id, PQ_RLE);
    thrift_end(&details);
    thrift_end(&header);
    chunk->raw_bytes += out->size_bytes - start + raw.size_bytes;
    buffer_add(out, press->packed.data, size_bytes);
}

static void end_page(PqChunk *chunk, PqPress *press) {
    Buffer *page = &press->page;
    if (chunk->present.size_bytes == 0)
        return;
    buffer_clear(page);
    if (!chunk->field->is_required) {
        buffer_extend(page, sizeof(uint32_t));
        add_run(page, buffer_slice(&chunk->present), 1);
        memcpy(page->data, &(size_t){page->size_bytes - sizeof(uint32_t)}, sizeof(uint32_t));
    }
    PqEncoding encoding = add_values(chunk, page, &press->packed);
    add_page(chunk, press, &chunk->pages, buffer_slice(page), PQ_DATA_PAGE,
             chunk->present.size_bytes, encoding);
    buffer_clear(&chunk->present);
    buffer_clear(&chunk->plain);
}

void pq_chunk_add(PqChunk *chunk, PqPress *press, const PqVector *vector, size_t count) {
    buffer_add(&chunk->present, vector->present, count);
    pq_add_plain(&chunk->plain, chunk->field, vector, count);
    pq_stats_add(&chunk->stats, chunk->field, vector, count);
    if (chunk->present.size_bytes >= PAGE_ROWS || chunk->plain.size_bytes >= PAGE_BYTES)
        end_page(chunk, press);
}

size_t pq_chunk_held_bytes(const PqChunk *chunk) {
    return chunk->present.capacity_bytes + chunk->plain.capacity_bytes + chunk->pages.size_bytes +
           chunk->dictionary.capacity_bytes + (chunk->index ? sizeof *chunk->index : 0);
}

void pq_chunk_end(PqChunk *chunk, PqPress *press, Buffer *out) {
    end_page(chunk, press);
    if (chunk->entry_count > 0)
        add_page(chunk, press, out, buffer_slice(&chunk->dictionary), PQ_DICTIONARY_PAGE,
                 chunk->entry_count, PQ_PLAIN);
}

void pq_chunk_clear(PqChunk *chunk) {
    buffer_free(&chunk->present);
    buffer_free(&chunk->plain);
    buffer_free(&chunk->pages);
    buffer_free(&chunk->dictionary);
    pq_stats_free(&chunk->stats);
    free(chunk->index);
    *chunk = (PqChunk){chunk->field};
}
